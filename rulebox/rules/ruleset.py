"""The rule set: the one thing that is saved, read and run.

It is checked as it is built. It keeps a digest of the rules that its support, coverage and
rejection rates were measured on, and drops those figures once the two disagree.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, filterfalse, repeat
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol, assert_never

import msgspec
import numpy as np
from msgspec.structs import fields, replace
from numpy.typing import NDArray

from rulebox.rules import limits
from rulebox.rules.bodies import (
    Body,
    OrderedList,
    Overlap,
    Plane,
    Regions,
    Rule,
    Score,
    Vote,
    body_records,
    conditions_part_labels,
)
from rulebox.rules.checks import Check, uncounted
from rulebox.rules.errors import InputError, listed, require, require_distinct
from rulebox.rules.features import (
    CATEGORY_TYPES,
    Categories,
    Condition,
    Feature,
    Interval,
    Tidying,
    Window,
    admits_missing,
    selects,
)
from rulebox.rules.formula import check_formula, formula_inputs
from rulebox.rules.provenance import MISSING_MARKS, RECOUNTED, Provenance, Reading, Task
from rulebox.rules.regions import Shape
from rulebox.rules.scoring import Average, Linear, Scoring
from rulebox.rules.values import Frozen, Value, counted, number_text, printable_lines

if TYPE_CHECKING:
    import pandas

TOO_DEEP = f"a rule file may nest its parameters {limits.MAX_NESTING} deep, and no deeper"


_UNRECORDED_EDIT = "The rules were changed outside rulebox, which has no record of how."
_WITHHELD = (
    "These rules were edited after they were measured, so their support and coverage are withheld.",
    "Recount them with: rulebox edit MODEL DATA -o NEW (recount in Python).",
)


class Evaluates(Protocol):
    """Gives the answers of one rule set."""

    def accepts(self, X: Any) -> NDArray[np.bool_]: ...
    def predict(self, X: Any) -> NDArray[Any]: ...
    def margin(self, X: Any) -> NDArray[np.float64]: ...
    def score(self, X: Any) -> NDArray[np.float64]: ...
    def alarms(self, X: Any) -> NDArray[np.bool_]: ...
    def add_windows(self, columns: Any, times: Any) -> Any: ...


class Services(NamedTuple):
    """What a rule set's methods need from the layers above. ``import rulebox`` supplies them."""

    evaluator: Callable[["RuleSet"], Evaluates]
    text: Callable[["RuleSet"], str]
    html: Callable[["RuleSet"], str]


class RuleSet(Frozen, frozen=True, dict=True, kw_only=True, omit_defaults=False):
    """Immutable rules in the user's own units, from which every export and report is made.

    Get one from `to_rules`, `load_rules` or an estimator's ``rules_``. Methods take a pandas or
    polars frame, whose columns are found by name, or an array, which goes by position.

    Attributes
    ----------
    body : Regions, OrderedList or Score
        What decides a row. ``rules``, ``overlap``, ``vote`` and ``scoring`` are read from it.
    task : Task
        What the answers mean.
    rules : tuple of Rule
        Each has an ``id``, a ``label``, a ``region`` and its training ``support``.
    checks : tuple
        What a row must keep to be accepted by any rule. Each has a ``sentence``.
    features : tuple of Feature
        The columns, and then any that are derived from them by a ``formula``.
    rejected_label : bool, int, float or str
        The answer for a row in no rule.
    overlap : {"margin", "nearest", "vote", "first"}
        Who wins when several rules accept a row: the best margin, the nearest centre, the
        planes in ``vote``, or the first. Ties go to the earlier rule or label.
    penalty : float
        The margin lost to a failed category or a missing value.
    scoring : Scoring or None
        For a model that adds up trees or weights, the sums. Each rule is then one outcome.
    time : tuple of str
        The columns that order the rows, for windows and the alarm. If ``X`` lacks them, its rows
        must be in time order within each machine.
    alarm : (int, int) or None
        ``(2, 3)`` raises an alarm while two of the last three rows were rejected.
    max_reasons : int
        How many reasons a rejected row gets at most, in `predict` and in every export.
    provenance : Provenance
    """

    provenance: Provenance
    rejected_label: Value
    penalty: float = 1.0
    features: tuple[Feature, ...]
    body: Body
    time: tuple[str, ...] = ()
    alarm: tuple[int, int] | None = None
    checks: tuple[Check, ...] = ()
    max_reasons: int = 1

    services: ClassVar[Services]

    def __post_init__(self) -> None:
        _check_rule_set(self)
        _withhold_if_stale(self)

    def __len__(self) -> int:
        return len(self.rules)

    def __repr__(self) -> str:
        return (
            f"<RuleSet from {self.provenance.method}: rules={len(self)}, "
            f"features={len(self.used_features)}, labels={len(self.labels)}>"
        )

    def __str__(self) -> str:
        return printable_lines(self.services.text(self))

    @cached_property
    def task(self) -> Task:
        """What the answers mean. The rule file records it in the provenance."""
        if self.provenance.task == "closed-set":
            return Task.CLASSIFY
        if self.provenance.task == "regression":
            return Task.REGRESS
        if len(self.labels) > 1:
            return Task.CLASSIFY_WITH_UNKNOWN
        return Task.DETECT if self.provenance.task == "one-class" else Task.FILTER

    @property
    def answer(self) -> Literal["label", "value"]:
        """The name of the answer that `predict` gives."""
        return "value" if self.task is Task.REGRESS else "label"

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self.body.rules

    @property
    def overlap(self) -> Overlap:
        match self.body:
            case Regions():
                return self.body.overlap
            case OrderedList():
                return "first"
            case Score():
                return "margin"
            case _:
                assert_never(self.body)

    @property
    def vote(self) -> Vote | None:
        return self.body.vote if isinstance(self.body, Regions) else None

    @property
    def scoring(self) -> Scoring | None:
        return self.body.scoring if isinstance(self.body, Score) else None

    def with_rules(self, rules: Iterable[Rule], **changes: Any) -> "RuleSet":
        """A copy with other rules in the same kind of body, and with any other fields changed."""
        return replace(self, body=self.body.with_rules(rules), **changes)

    @cached_property
    def labels(self) -> tuple[Value, ...]:
        """The labels that rules give, in order of first use."""
        return tuple(dict.fromkeys(rule.label for rule in self.rules))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the features, in order."""
        return tuple(feature.name for feature in self.features)

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        """The distinct conditions of all rules and splits, in order of first use."""
        splits = self.scoring.splits if self.scoring else ()
        groups = (*(rule.region.conditions for rule in self.rules), *splits)
        return tuple(dict.fromkeys(condition for group in groups for condition in group))

    @cached_property
    def selectors(self) -> tuple[str, ...]:
        """The features that name the machine. Rows that agree in them are one series."""
        return tuple(dict.fromkeys(c.feature for c in self.conditions if selects(c)))

    @cached_property
    def windows(self) -> dict[str, Window]:
        """The windows that a rule tests, by the name of their feature."""
        return {f.name: f.window for f in self.tested_features if f.window is not None}

    @property
    def needs_order(self) -> bool:
        """Whether some answer for a row depends on the rows before it."""
        return bool(self.windows or self.alarm)

    @cached_property
    def shared_conditions(self) -> tuple[Condition, ...]:
        """The conditions that are the same in every rule, if there are several rules."""
        if len(self) < 2:
            return ()
        first, *others = (rule.region.conditions for rule in self.rules)
        common = set(first)
        for conditions in others:
            if common:
                common.intersection_update(conditions)
        return tuple(condition for condition in first if condition in common)

    @cached_property
    def column_features(self) -> tuple[Feature, ...]:
        """The features that are not derived: the columns of an array, in order."""
        return tuple(
            feature
            for feature in self.features
            if feature.formula is None and feature.window is None
        )

    @cached_property
    def tested_features(self) -> tuple[Feature, ...]:
        """The features that a rule tests, derived or not."""
        tested = {name for rule in self.rules for name in rule.region.features(self.names)}
        if self.scoring:
            tested |= self.scoring.features
        return tuple(feature for feature in self.features if feature.name in tested)

    @cached_property
    def checked_features(self) -> tuple[Feature, ...]:
        """The columns that a check reads."""
        read = {name for check in self.checks for name in check.columns}
        return tuple(feature for feature in self.features if feature.name in read)

    @cached_property
    def blamed_features(self) -> tuple[Feature, ...]:
        """The features that a reason can name: those of the rules, and each check's column."""
        names = {f.name for f in self.tested_features} | {check.column for check in self.checks}
        return tuple(feature for feature in self.features if feature.name in names)

    @cached_property
    def named_values(self) -> dict[str, dict[Value, None]]:
        """For each feature, the values that a condition or a check lists, in order of first use."""
        lists = [(c.feature, c.values) for c in self.conditions if isinstance(c, Categories)]
        named: dict[str, dict[Value, None]] = {name: {} for name in self.names}
        for name, values in (*lists, *(each for c in self.checks for each in c.named_values())):
            named[name].update(dict.fromkeys(values))
        return named

    @cached_property
    def derived_features(self) -> tuple[Feature, ...]:
        """The derived features that a rule tests, or a window of which it tests."""
        return tuple(feature for feature in self._read_features if feature.formula is not None)

    @cached_property
    def _read_features(self) -> tuple[Feature, ...]:
        read = {f.name for f in self.tested_features} | {w.of for w in self.windows.values()}
        return tuple(feature for feature in self.features if feature.name in read)

    @cached_property
    def measured_features(self) -> list[Feature]:
        """The columns and windows that the rules read, apart from their checks."""
        return self.columns_behind(self._read_features)

    @cached_property
    def input_features(self) -> tuple[Feature, ...]:
        """The `used_features` that a table must hold: all but the windows."""
        return tuple(feature for feature in self.used_features if feature.window is None)

    @cached_property
    def used_features(self) -> tuple[Feature, ...]:
        """The columns and windows that can change an answer. No other column needs to exist."""
        needed = {feature.name for feature in self.measured_features}
        needed.update(feature.name for feature in self.checked_features)
        return tuple(feature for feature in self.features if feature.name in needed)

    @cached_property
    def tidyings(self) -> dict[str, Tidying]:
        """The tidying of each column that has one."""
        own = {feature.name: feature.tidying for feature in self.features if feature.tidying}
        reading = self.provenance.reading
        if own or reading is None or not reading.missing:
            return own
        # A file of version 2 holds its codes only in the provenance, for all columns.
        columns = [f.name for f in self.column_features if f.category_type != "boolean"]
        return dict.fromkeys(columns, Tidying(missing=reading.missing))

    @cached_property
    def time_gaps(self) -> tuple[str, ...]:
        """The texts, in lower case, that stand for no time in a time column."""
        told = [self.tidyings[name].missing for name in self.time if name in self.tidyings]
        gaps = Tidying(tuple(chain((self.provenance.reading or Reading()).missing, *told)))
        # A number's text may end in .0, or not.
        codes = (spell(code) for code in gaps.codes for spell in (number_text, repr))
        return tuple(sorted({"", "nat", *MISSING_MARKS, *map(str.lower, gaps.missing), *codes}))

    @cached_property
    def text_categories(self) -> dict[str, dict[str, None]]:
        """For each text feature, the categories that it was trained on or that a rule names."""
        known: dict[str, dict[str, None]] = {}
        for feature in self.features:
            if feature.category_type == "text":
                counts = feature.reference.counts if feature.reference else ()
                known[feature.name] = dict.fromkeys(str(value) for value, _ in counts)
                known[feature.name] |= dict.fromkeys(map(str, self.named_values[feature.name]))
        return known

    @property
    def names_reasons(self) -> bool:
        """Whether the rules can tell which feature does most to reject a row."""
        return self.scoring.ranks_features if self.scoring else True

    @cached_property
    def reason_texts(self) -> dict[str, str]:
        """The user's own wording of the reasons, for each feature that has one."""
        return {f.name: f.reason_text for f in self.features if f.reason_text is not None}

    @property
    def leaves(self) -> int:
        """How many leaves the trees of a score have."""
        return self.scoring.leaves if self.scoring else 0

    @property
    def planes(self) -> tuple[Plane, ...]:
        """The planes of a vote."""
        return self.vote.planes if self.vote else ()

    @cached_property
    def weighted_features(self) -> frozenset[str]:
        """The names of the features that a distance or a score multiplies by a weight."""
        names = {name for rule in self.rules for name in rule.region.axes(self.names).names}
        if self.scoring:
            names.update(term.feature for term in self.scoring.terms if isinstance(term, Linear))
        return frozenset(names)

    def listed_categories(self, name: str) -> set[Value] | None:
        """Every category of a feature that the source model knew, if the rules list them all.

        A tree that refuses new categories lists each old one in some leaf, and so does a score in
        its conditions. Learned regions list only those that they accept.
        """
        if self.task is not Task.CLASSIFY and not isinstance(self.body, Score):
            return None
        conditions = (c for rule in self.rules for c in rule.region.conditions)
        lists = [c for c in conditions if isinstance(c, Categories) and c.feature == name]
        if not lists or any(each.excluded for each in lists):
            return None
        return {value for each in lists for value in each.values}

    def columns_behind(self, features: Iterable[Feature]) -> list[Feature]:
        """The features, with each derived one replaced by its inputs."""
        named = dict(zip(self.names, self.features, strict=True))
        found: dict[str, Feature] = {}
        for feature in features:
            if feature.formula is None:
                found[feature.name] = feature
            else:
                found |= {name: named[name] for name in formula_inputs(feature.formula)}
        return list(found.values())

    @cached_property
    def _evaluator(self) -> Evaluates:
        return self.services.evaluator(self)

    def accepts(self, X: Any) -> NDArray[np.bool_]:
        """Whether any rule accepts each row."""
        return self._evaluator.accepts(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's label, or ``rejected_label``. A regressor gives its value, or NaN."""
        return self._evaluator.predict(X)

    def margin(self, X: Any) -> NDArray[np.float64]:
        """A finite score for ranking rows, which is ``>= 0`` exactly when a row is accepted."""
        return self._evaluator.margin(X)

    def score(self, X: Any) -> NDArray[np.float64]:
        """Each row's score, with a column for each class if each has a sum. NaN if it has none.

        Only a rule set with ``scoring`` has scores.
        """
        return self._evaluator.score(X)

    def alarms(self, X: Any) -> NDArray[np.bool_]:
        """Whether an alarm stands at each row. Without ``alarm``, every rejected row is one."""
        return self._evaluator.alarms(X)

    def to_pandas(self) -> "pandas.DataFrame":
        """One row for each condition of a box, and for each feature that a sphere uses.

        A score has one for its start, for each weighted feature and for each node of a tree.
        """
        import pandas

        return pandas.DataFrame(list(body_records(self.body, self.names)))

    def _repr_html_(self) -> str:
        return self.services.html(self)


class Document(Frozen, frozen=True, kw_only=True):
    """The keys of a rule file, in order. Each is an attribute of a `RuleSet`."""

    provenance: Provenance
    rejected_label: Value
    overlap: Overlap = "margin"
    penalty: float = 1.0
    features: tuple[Feature, ...]
    rules: tuple[Rule, ...]
    vote: Vote | None = None
    scoring: Scoring | None = None
    time: tuple[str, ...] = ()
    alarm: tuple[int, int] | None = None
    checks: tuple[Check, ...] = ()
    max_reasons: int = 1


def require_rule_set(given: object) -> None:
    if not isinstance(given, RuleSet):
        raise InputError(f"expected a RuleSet, not a {type(given).__name__}; pass to_rules(model)")


def labels_are_disjoint(rules: RuleSet) -> bool:
    """Whether no row can be accepted under two labels."""
    match rules.body:
        case Regions() | OrderedList():
            return conditions_part_labels(rules.rules)
        case Score():
            return True
        case _:
            assert_never(rules.body)


def _check_rule_set(rules: RuleSet) -> None:
    """Refuse an invalid rule set. Every interpreter relies on these checks and repeats none."""
    for what, count, most in (
        ("features", len(rules.features), limits.MAX_FEATURES),
        ("rules", len(rules.rules), limits.MAX_RULES),
    ):
        require(1 <= count <= most, f"a rule set has 1 to {most:,} {what}, not {count:,}")
    require_distinct("feature names", (feature.name for feature in rules.features))
    require_distinct("rule ids", (rule.id for rule in rules.rules))
    require(
        limits.within(limits.SCALE_RANGE, rules.penalty), "the penalty must be positive and finite"
    )
    require(
        type(rules.max_reasons) is int and 1 <= rules.max_reasons <= limits.MAX_REASONS,
        f"a row gets at most 1 to {limits.MAX_REASONS} reasons, not {rules.max_reasons!r}",
    )
    _check_nesting(rules.provenance.parameters)
    _check_labels(rules)
    for feature in rules.features:
        feature.check()
    _check_formulas(rules)
    features = {feature.name: feature for feature in rules.features}
    checked: set[Condition] = set()
    for rule in rules.rules:
        try:
            require(0 <= rule.id < 2**31, "an id is a whole number from 0 to 2^31 - 1")
            counts = [count for _, count in rule.support]
            require(all(0 <= count < 2**63 for count in counts), "its support is not a count")
            rule.region.check(rules.features)
            _check_conditions(rule.region, features, checked)
        except InputError as error:
            raise InputError(f"rule {rule.id}: {error}") from None
    rules.body.check(features)
    require(
        (rules.task is Task.REGRESS) == bool(rules.scoring and rules.scoring.outcomes == 1),
        'the task is "regression" exactly when the score has one sum and no cut-off',
    )
    _check_series(rules, features)
    require(not rules.checks or isinstance(rules.body, Regions), "only regions can have checks")
    for number, check in enumerate(rules.checks, start=1):
        try:
            check.check(features)
        except InputError as error:
            raise InputError(f"check {number}: {error}") from None


def _check_series(rules: RuleSet, features: dict[str, Feature]) -> None:
    check_alarm(rules.alarm)
    require_distinct("the time columns", rules.time)
    require(all(rules.time), "a time column needs a name")
    computed = features.keys() - {feature.name for feature in rules.column_features}
    require(computed.isdisjoint(rules.time), "the time is a column, and no formula or window")
    require(
        rules.task is not Task.REGRESS or not rules.needs_order,
        "a regressor cannot have windows or an alarm",
    )
    windows = {f.name: f.window for f in rules.features if f.window is not None}
    if not windows:
        return
    for name, window in windows.items():
        own, source = features[name], features.get(window.of)
        require(
            source is not None
            and source.window is None
            and own.kind == source.kind == "number"
            and (own.formula, own.tidying) == (None, None)
            and 2 <= window.rows <= limits.MAX_WINDOW_ROWS,
            f"the window {name!r} must be over 2 to {limits.MAX_WINDOW_ROWS} rows of a number "
            "feature, and have no formula or tidying",
        )
    for rule in rules.rules:
        axes = rule.region.axes(rules.names)
        strict = [c.feature for c in rule.region.conditions if not admits_missing(c)]
        if found := windows.keys() & {*strict, *(set(axes.names) - set(axes.may_be_missing))}:
            raise InputError(
                f"rule {rule.id}: {listed(sorted(found))} is missing until the window is full, so "
                'the rule must admit that; add "or_missing": true'
            )


def check_alarm(alarm: object) -> None:
    match alarm:
        case None:
            return
        case (bool(), _) | (_, bool()):
            pass
        case (int(least), int(span)) if 1 <= least <= span <= limits.MAX_ALARM_ROWS:
            return
    raise InputError(
        "an alarm is two whole numbers K and N, for K rejected rows of the last N, with K from 1 "
        f"to N and N at most {limits.MAX_ALARM_ROWS:,}; not {alarm!r}"
    )


def _check_nesting(value: object, depth: int = 1) -> None:
    if isinstance(value, dict | list):
        require(depth <= limits.MAX_NESTING, TOO_DEEP)
        for inner in value.values() if isinstance(value, dict) else value:
            _check_nesting(inner, depth + 1)


def _check_labels(rules: RuleSet) -> None:
    labels = [rule.label for rule in rules.rules]
    for label in (*labels, rules.rejected_label):
        plain = type(label) in CATEGORY_TYPES
        require(plain, f"a label is text, an integer, a float or a boolean, not {label!r}")
        require(isinstance(label, str) or abs(label) < 2**63, f"the label {label} is too large")
    require(len(set(map(type, labels))) == 1, f"the labels {listed(rules.labels)} mix types")
    require(
        rules.rejected_label not in labels,
        f"{rules.rejected_label!r} is both a class and the label of rejected rows; rename one",
    )


def _check_formulas(rules: RuleSet) -> None:
    columns = rules.column_features
    require(rules.features[: len(columns)] == columns, "derived features come after the others")
    numbers = {feature.name for feature in columns if feature.kind == "number"}
    for feature in rules.features:
        if feature.formula is not None:
            try:
                require(feature.kind == "number", "it must be a number feature")
                check_formula(feature.formula)
                absent = [name for name in formula_inputs(feature.formula) if name not in numbers]
                require(not absent, f"it needs the number columns {listed(absent)}")
            except InputError as error:
                raise InputError(f"the formula of {feature.name!r}: {error}") from None


def _check_conditions(region: Shape, features: dict[str, Feature], checked: set[Condition]) -> None:
    names = [condition.feature for condition in region.conditions]
    require_distinct(f"the features of a {region.noun}", names)
    for condition in filterfalse(checked.__contains__, region.conditions):
        require(condition.feature in features, f"{condition.feature!r} is not one of the features")
        condition.check(features[condition.feature])
        # Equal categories, such as 1 and True, may still differ in type.
        if isinstance(condition, Interval):
            checked.add(condition)


def as_measured(rules: RuleSet) -> RuleSet:
    """Declare that the figures in a rule set are those of its rules."""
    return replace(rules, provenance=replace(rules.provenance, measured_on=_digest(rules)))


def with_same_evidence(original: RuleSet, **changes: Any) -> RuleSet:
    """A copy under other names or in other units, which keeps its figures."""
    provenance = changes.pop("provenance", original.provenance)
    copy = replace(original, provenance=replace(provenance, measured_on=None), **changes)
    return as_measured(copy) if provenance.measured_on else copy


def fields_without_figures(rules: RuleSet, *edits: str) -> dict[str, Any]:
    """The fields of a rule set that an edit outdates, with only what is still true."""
    was = rules.provenance
    # Listing what stays, and not what goes, withholds any figure that is added later.
    provenance = Provenance(
        was.method,
        was.task,
        was.parameters,
        was.rows,
        was.data_hash,
        was.reference,
        edits=(*was.edits, *edits),
        reading=was.reading,
        reference_rows=was.reference_rows,
    )
    return {
        "provenance": provenance,
        "features": tuple(map(without_rejection_rate, rules.features)),
        "body": rules.body.with_rules(replace(rule, support=()) for rule in rules.rules),
        "checks": uncounted(rules.checks),
    }


def without_rejection_rate(feature: Feature) -> Feature:
    if feature.reference is None:
        return feature
    return replace(feature, reference=replace(feature.reference, rejection_rate=None))


def _withhold_if_stale(rules: RuleSet) -> None:
    """Drop the figures of a rule set that is being built, if they were measured on other rules."""
    measured_on = rules.provenance.measured_on
    if measured_on is not None and measured_on != _digest(rules):
        kept = fields_without_figures(rules, _UNRECORDED_EDIT)
        # The edit may have been to a weight.
        kept["body"] = _with_averages(kept["body"], repeat(()))
        for name, value in kept.items():
            msgspec.structs.force_setattr(rules, name, value)
        vars(rules).clear()


def with_reasons(
    rules: RuleSet, most: int | None = None, texts: Mapping[str, str] | None = None
) -> RuleSet:
    """A copy that gives up to ``most`` reasons, with the ``texts`` as all the wording there is."""
    if most is not None:
        rules = replace(rules, max_reasons=most)
    if texts is not None:
        if unknown := [name for name in texts if name not in rules.names]:
            raise InputError(
                f"the reason texts name {listed(unknown)}, but the rules' features are "
                f"{listed(rules.names)}"
            )
        worded = tuple(replace(f, reason_text=texts.get(f.name)) for f in rules.features)
        rules = replace(rules, features=worded)
    if not rules.names_reasons and (texts or most not in (None, 1)):
        raise InputError(
            f"this {rules.provenance.method} keeps no average row, so it cannot rank reasons; "
            "give typical rows with --reference DATA (reference= in Python)"
        )
    return rules


def with_averages(rules: RuleSet, averages: Iterable[tuple[Average, ...]]) -> RuleSet:
    """A copy whose sums, if it has any, measure their contributions from these averages."""
    return with_same_evidence(rules, body=_with_averages(rules.body, averages))


def _with_averages(body: Body, averages: Iterable[tuple[Average, ...]]) -> Body:
    if not isinstance(body, Score):
        return body
    return replace(body, scoring=body.scoring.with_averages(averages))


def check_edit(rules: RuleSet, dropped: Iterable[str], *, every_rule: bool) -> None:
    """Refuse an edit that the body does not allow."""
    if not isinstance(rules.body, Score):
        return
    if weighed := [name for name in dropped if name in rules.body.scoring.features]:
        raise InputError(
            f"{listed(weighed)} is part of the score, and cannot be taken out of it; fit the "
            "model again without it"
        )
    require(every_rule, "the rules of a score have the same conditions; leave out --rule")


def with_edits(rules: RuleSet, edited: Sequence[Rule], edits: Iterable[str]) -> RuleSet:
    """A copy with the ``edited`` rules, the sentences that record the edits, and no figures."""
    body = rules.body.with_rules(replace(rule, support=()) for rule in edited)
    if rules.vote is not None:
        # A column that no rule uses need not exist, so no plane may weigh it.
        used = {name for rule in edited for name in rule.region.features(rules.names)}
        planes = []
        for plane in rules.vote.planes:
            pairs = zip(rules.names, plane.weights, strict=True)
            planes.append(replace(plane, weights=tuple(w if n in used else 0.0 for n, w in pairs)))
        body = replace(body, vote=replace(rules.vote, planes=tuple(planes)))
    return replace(rules, **fields_without_figures(rules, *edits) | {"body": body})


def reason_remarks(rules: RuleSet) -> tuple[str, ...]:
    """What anyone who asks for the reasons must be told."""
    if rules.names_reasons:
        return ()
    return (
        "The model keeps no average row, so its reasons name no column. Give typical rows with "
        "--reference DATA.",
    )


def order_remarks(rules: RuleSet) -> tuple[str, ...]:
    """What any reader of an ordered list must be told."""
    if isinstance(rules.body, OrderedList):
        return ("The first rule that a row meets decides it.",)
    return ()


def series_remarks(rules: RuleSet) -> list[str]:
    """What any reader of rules with windows or an alarm must be told."""
    remarks = []
    if rules.needs_order:
        order = f"the order of {listed(rules.time)}" if rules.time else "time order"
        apart = f", apart for each {listed(rules.selectors)}" if rules.selectors else ""
        remarks.append(f"Rows are taken in {order}{apart}.")
    if rules.windows:
        remarks.append(
            "A mean or a movement is of the last rows, up to this one. Movement is the mean size "
            "of the step from row to row. Until such a window is full, its condition passes."
        )
    if rules.alarm:
        least, span = rules.alarm
        remarks.append(
            f"An alarm stands while the rules reject at least {least:,} of the last "
            f"{counted(span, 'row')}."
        )
    return remarks


def edit_remarks(rules: RuleSet) -> tuple[str, ...]:
    """What any reader of edited or recounted rules must be told."""
    provenance = rules.provenance
    if provenance.is_stale:
        return _WITHHELD
    if provenance.reference != RECOUNTED:
        return ()
    done = "edited after they were learned, and recounted" if provenance.edits else "recounted"
    rows = counted(provenance.rows or 0, "row")
    return (f"These rules were {done} on {rows}, which now count as their training rows.",)


def tidying_remarks(rules: RuleSet) -> list[str]:
    """A sentence for each thing that the rules do to the cells of the columns that they use."""
    columns: dict[str, list[str]] = {}
    for feature in rules.used_features:
        for fact in rules.tidyings.get(feature.name, Tidying()).facts():
            columns.setdefault(fact, []).append(feature.name)
    return [f"In {listed(names)}, {fact}." for fact, names in columns.items()]


def _digest(rules: RuleSet) -> str:
    """The SHA-256 of all that decides answers, which ties figures to the rules they describe."""
    # A field at its default is left out, so that adding one keeps the digests of older files.
    deciding = {
        field.name: getattr(rules, field.name)
        for field in fields(Document)
        if field.name not in ("provenance", "max_reasons")
        and getattr(rules, field.name) != field.default
    }
    deciding["features"] = [replace(f, reference=None, reason_text=None) for f in rules.features]
    deciding["rules"] = [replace(rule, support=()) for rule in rules.rules]
    if rules.checks:
        deciding["checks"] = uncounted(rules.checks)
    return hashlib.sha256(msgspec.json.encode(deciding, order="sorted")).hexdigest()
