"""The rule set: the one thing that is saved, read and run.

It is checked as it is built. It keeps a digest of the rules that its support, coverage and
rejection rates were measured on, and drops those figures once the two disagree.
"""

import hashlib
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import chain, repeat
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
    body_with_averages,
    check_rules,
    conditions_part_labels,
)
from rulebox.rules.checks import Check, uncounted
from rulebox.rules.errors import InputError, concerning, listed, require, require_distinct
from rulebox.rules.features import (
    Categories,
    Condition,
    Feature,
    Tidying,
    Window,
    check_features,
    selects,
    without_rejection_rate,
)
from rulebox.rules.formula import formula_inputs
from rulebox.rules.provenance import (
    MISSING_MARKS,
    Provenance,
    Reading,
    Task,
)
from rulebox.rules.scoring import Linear, Scoring
from rulebox.rules.values import Frozen, Value, counted, number_text, printable_lines

if TYPE_CHECKING:
    import pandas

_UNRECORDED_EDIT = "The rules were changed outside rulebox, which has no record of how."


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
    def by_name(self) -> dict[str, Feature]:
        """The features, by name."""
        return {feature.name: feature for feature in self.features}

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
        found: dict[str, Feature] = {}
        for feature in features:
            if feature.formula is None:
                found[feature.name] = feature
            else:
                found |= {name: self.by_name[name] for name in formula_inputs(feature.formula)}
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
    check_features(rules.features)
    check_rules(rules.rules, rules.by_name, rules.rejected_label)
    rules.body.check(rules.by_name)
    require(
        limits.within(limits.SCALE_RANGE, rules.penalty), "the penalty must be positive and finite"
    )
    require(
        type(rules.max_reasons) is int and 1 <= rules.max_reasons <= limits.MAX_REASONS,
        f"a row gets at most 1 to {limits.MAX_REASONS} reasons, not {rules.max_reasons!r}",
    )
    limits.check_nesting(rules.provenance.parameters)
    require(
        (rules.task is Task.REGRESS) == bool(rules.scoring and rules.scoring.outcomes == 1),
        'the task is "regression" exactly when the score has one sum and no cut-off',
    )
    _check_series(rules)
    require(not rules.checks or isinstance(rules.body, Regions), "only regions can have checks")
    for number, check in enumerate(rules.checks, start=1):
        with concerning(f"check {number}"):
            check.check(rules.by_name)


def _check_series(rules: RuleSet) -> None:
    limits.check_alarm(rules.alarm)
    require_distinct("the time columns", rules.time)
    require(all(rules.time), "a time column needs a name")
    computed = rules.by_name.keys() - {feature.name for feature in rules.column_features}
    require(computed.isdisjoint(rules.time), "the time is a column, and no formula or window")
    require(
        rules.task is not Task.REGRESS or not rules.needs_order,
        "a regressor cannot have windows or an alarm",
    )


def fields_without_figures(rules: RuleSet, *edits: str) -> dict[str, Any]:
    """The fields of a rule set that an edit outdates, with only what is still true."""
    return {
        "provenance": rules.provenance.without_figures(*edits),
        "features": tuple(map(without_rejection_rate, rules.features)),
        "body": rules.body.with_rules(replace(rule, support=()) for rule in rules.rules),
        "checks": uncounted(rules.checks),
    }


def _withhold_if_stale(rules: RuleSet) -> None:
    """Drop the figures of a rule set that is being built, if they were measured on other rules."""
    measured_on = rules.provenance.measured_on
    if measured_on is not None and measured_on != deciding_digest(rules):
        kept = fields_without_figures(rules, _UNRECORDED_EDIT)
        # The edit may have been to a weight, the cut-off or a label.
        kept["body"] = body_with_averages(kept["body"], repeat(()))
        kept["provenance"] = replace(kept["provenance"], notes=())
        for name, value in kept.items():
            msgspec.structs.force_setattr(rules, name, value)
        vars(rules).clear()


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


def tidying_remarks(rules: RuleSet) -> list[str]:
    """A sentence for each thing that the rules do to the cells of the columns that they use."""
    columns: dict[str, list[str]] = {}
    for feature in rules.used_features:
        for fact in rules.tidyings.get(feature.name, Tidying()).facts():
            columns.setdefault(fact, []).append(feature.name)
    return [f"In {listed(names)}, {fact}." for fact, names in columns.items()]


def deciding_digest(rules: RuleSet) -> str:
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
