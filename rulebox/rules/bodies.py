"""The three bodies of a rule set: regions, an ordered list, and a score."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress, filterfalse
from typing import ClassVar, Literal, Self, TypeAlias, assert_never

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulebox.rules import limits
from rulebox.rules.errors import InputError, concerning, listed, require, require_distinct
from rulebox.rules.features import (
    CATEGORY_TYPES,
    Categories,
    Condition,
    Feature,
    Interval,
    admits_missing,
    requirement_text,
    selects,
)
from rulebox.rules.regions import Parameter, Region, Shape
from rulebox.rules.scoring import LEAF, Average, Linear, Scoring, else_children
from rulebox.rules.values import Frozen, Value

_PLANES_NEED_A_VOTE = "planes are given exactly when overlaps go to a vote"
_A_RULE_FOR_EACH_OUTCOME = (
    "a score has a rule for each of its outcomes, or for all but one, with the same conditions"
)

_CONDITION_FIELDS = ("feature", "low", "high", "values", "excluded")


class Scored(Shape, frozen=True, tag="scored"):
    """How a rule file and ``RuleSet.rules`` list one ``outcome`` of a `Score`."""

    outcome: int
    conditions: tuple[Condition, ...] = ()

    noun: ClassVar[str] = "score rule"
    plural: ClassVar[str] = "score rules"
    blind_spot: ClassVar[str] = (
        "A score adds up all its features, so one odd value can be outweighed by the others."
    )

    @property
    def reading(self) -> str:
        return "A row's score is a sum of terms, added in order, and it alone decides the answer."

    def parameters(self, names: Sequence[str]) -> list[Parameter]:
        return [Parameter(None, "outcome", self.outcome)]


# Training rows, by their class.
Support: TypeAlias = tuple[tuple[Value, int | float], ...]
Overlap: TypeAlias = Literal["margin", "nearest", "vote", "first"]


class Rule(Frozen, frozen=True):
    """A region and its label. ``support`` counts the training rows inside it, by their class."""

    id: int
    label: Value
    region: Region | Scored
    support: Support = ()

    @property
    def rows(self) -> int | float:
        """The training rows inside the rule, of any class."""
        return sum(count for _, count in self.support)


class Plane(Frozen, frozen=True):
    """Votes for ``first`` where ``sum((value - origin) * weight) + bias > 0``, else ``second``."""

    first: Value
    second: Value
    bias: float
    weights: tuple[float, ...]


class Vote(Frozen, frozen=True):
    """One plane for each pair of labels. ``origin`` and weights have one entry per feature."""

    origin: tuple[float, ...]
    planes: tuple[Plane, ...]


class Regions(Frozen, frozen=True):
    """Rules in no order. Where several accept a row, ``overlap`` says which decides it."""

    rules: tuple[Rule, ...]
    overlap: Literal["margin", "nearest", "vote"] = "margin"
    vote: Vote | None = None

    def with_rules(self, rules: Iterable[Rule]) -> Self:
        return replace(self, rules=tuple(rules))

    def check(self, features: Mapping[str, Feature]) -> None:
        _require_regions(self.rules)
        require((self.overlap == "vote") == (self.vote is not None), _PLANES_NEED_A_VOTE)
        if self.overlap == "nearest":
            metrics = {rule.region.norm for rule in self.rules}
            require(
                len(metrics) == 1 and None not in metrics,
                "overlaps go to the nearest centre only among spheres of one metric",
            )
        if self.vote is not None:
            self._check_vote(self.vote, features)

    def _check_vote(self, vote: Vote, features: Mapping[str, Feature]) -> None:
        labels = {rule.label for rule in self.rules}
        pairs = {frozenset((plane.first, plane.second)) for plane in vote.planes}
        require(
            len(pairs) == len(vote.planes) == math.comb(len(labels), 2)
            and all(len(pair) == 2 and pair <= labels for pair in pairs),
            "a vote needs one plane for each pair of labels",
        )
        names = list(features)
        limits.check_vector("the origin", vote.origin, len(names), limits.MAX_VALUE)
        tested = {name for rule in self.rules for name in rule.region.features(names)}
        usable = {name for name in tested if features[name].kind == "number"}
        for plane in vote.planes:
            most = limits.MAX_COEFFICIENT
            limits.check_vector("a plane's weights", plane.weights, len(names), most)
            limits.check_vector("a plane's bias", (plane.bias,), 1, most)
            require(
                usable.issuperset(compress(names, plane.weights)),
                "a plane may only weigh number features that a rule uses",
            )


class OrderedList(Frozen, frozen=True):
    """Rules that are tried in order. The first that accepts a row decides it, and counts it."""

    rules: tuple[Rule, ...]

    def with_rules(self, rules: Iterable[Rule]) -> Self:
        return replace(self, rules=tuple(rules))

    def check(self, features: Mapping[str, Feature]) -> None:
        _require_regions(self.rules)


class Outcome(Frozen, frozen=True):
    """The answer for the rows whose `Scoring` has the outcome at ``position``."""

    id: int
    label: Value
    position: int
    support: Support = ()


class Score(Frozen, frozen=True, dict=True):
    """Sums that decide every row that meets the ``conditions``. Any other row has no score.

    At most one outcome of the scoring is not among the ``outcomes``, and that is the rejection.
    """

    scoring: Scoring
    conditions: tuple[Condition, ...]
    outcomes: tuple[Outcome, ...]

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        """The outcomes, listed as rules."""
        return tuple(
            Rule(each.id, each.label, Scored(each.position, self.conditions), each.support)
            for each in self.outcomes
        )

    def answers(self, rejected: Value) -> list[Value]:
        """The answer for each outcome of the scoring."""
        labels = {outcome.position: outcome.label for outcome in self.outcomes}
        return [labels.get(at, rejected) for at in range(self.scoring.outcomes)]

    def with_rules(self, rules: Iterable[Rule]) -> "Score":
        """The same sums, with the outcomes and the conditions that are listed as ``rules``."""
        outcomes, conditions = [], set()
        for rule in rules:
            if not isinstance(rule.region, Scored):
                raise InputError(_A_RULE_FOR_EACH_OUTCOME)
            outcomes.append(Outcome(rule.id, rule.label, rule.region.outcome, rule.support))
            conditions.add(rule.region.conditions)
        require(len(conditions) == 1, _A_RULE_FOR_EACH_OUTCOME)
        return Score(self.scoring, conditions.pop(), tuple(outcomes))

    def check(self, features: Mapping[str, Feature]) -> None:
        with concerning("the score"):
            self.scoring.check(features)
        possible = range(self.scoring.outcomes)
        answered = {each.position for each in self.outcomes}.intersection(possible)
        require(
            len(possible) - 1 <= len(self.outcomes) == len(answered)
            and not any(map(selects, self.conditions)),
            _A_RULE_FOR_EACH_OUTCOME,
        )


Body: TypeAlias = Regions | OrderedList | Score


def body_of(
    rules: tuple[Rule, ...],
    overlap: Overlap = "margin",
    vote: Vote | None = None,
    scoring: Scoring | None = None,
) -> Body:
    """The body that these keys of a rule file describe."""
    require((overlap == "vote") == (vote is not None), _PLANES_NEED_A_VOTE)
    if scoring is not None:
        require(overlap == "margin", _A_RULE_FOR_EACH_OUTCOME)
        return Score(scoring, (), ()).with_rules(rules)
    if overlap == "first":
        return OrderedList(rules)
    return Regions(rules, overlap, vote)


def body_with_averages(body: Body, averages: Iterable[tuple[Average, ...]]) -> Body:
    if not isinstance(body, Score):
        return body
    return replace(body, scoring=body.scoring.with_averages(averages))


def check_rules(rules: Sequence[Rule], features: Mapping[str, Feature], rejected: Value) -> None:
    """Refuse rules that are not valid in any body."""
    most = limits.MAX_RULES
    require(1 <= len(rules) <= most, f"a rule set has 1 to {most:,} rules, not {len(rules):,}")
    require_distinct("rule ids", (rule.id for rule in rules))
    _check_labels([rule.label for rule in rules], rejected)
    in_order, checked = [*features.values()], set[Condition]()
    windows = {name for name, feature in features.items() if feature.window}
    for rule in rules:
        with concerning(f"rule {rule.id}"):
            require(0 <= rule.id < 2**31, "an id is a whole number from 0 to 2^31 - 1")
            require(all(0 <= n < 2**63 for _, n in rule.support), "its support is not a count")
            rule.region.check(in_order)
            _check_conditions(rule.region, features, checked)
            if windows:
                _check_windows(rule.region, [*features], windows)


def _check_labels(labels: Sequence[Value], rejected: Value) -> None:
    for label in (*labels, rejected):
        plain = type(label) in CATEGORY_TYPES
        require(plain, f"a label is text, an integer, a float or a boolean, not {label!r}")
        require(isinstance(label, str) or abs(label) < 2**63, f"the label {label} is too large")
    types = set(map(type, labels))
    require(len(types) == 1, f"the labels {listed(dict.fromkeys(labels))} mix types")
    require(
        rejected not in labels,
        f"{rejected!r} is both a class and the label of rejected rows; rename one",
    )


def _check_conditions(
    region: Shape, features: Mapping[str, Feature], checked: set[Condition]
) -> None:
    names = [condition.feature for condition in region.conditions]
    require_distinct(f"the features of a {region.noun}", names)
    for condition in filterfalse(checked.__contains__, region.conditions):
        require(condition.feature in features, f"{condition.feature!r} is not one of the features")
        condition.check(features[condition.feature])
        # Equal categories, such as 1 and True, may still differ in type.
        if isinstance(condition, Interval):
            checked.add(condition)


def _check_windows(region: Shape, names: Sequence[str], windows: set[str]) -> None:
    axes = region.axes(names)
    needed = {c.feature for c in region.conditions if not admits_missing(c)}
    found = windows & (needed | (set(axes.names) - set(axes.may_be_missing)))
    require(
        not found,
        f"{listed(sorted(found))} is missing until the window is full, so the rule must admit "
        'that; add "or_missing": true',
    )


def _require_regions(rules: Sequence[Rule]) -> None:
    are_regions = all(isinstance(rule.region, Region) for rule in rules)
    require(are_regions, 'a rule of the type "scored" needs a "scoring"')


def body_records(body: Body, names: Sequence[str]) -> Iterator[dict[str, object]]:
    """A body as flat records, for a data frame."""
    match body:
        case Regions() | OrderedList():
            for rule in body.rules:
                for part in _rule_records(rule, names) or [{}]:
                    yield {"rule": rule.id, "label": rule.label, "support": rule.rows, **part}
        case Score():
            yield from _score_records(body.scoring)
        case _:
            assert_never(body)


def _rule_records(rule: Rule, names: Sequence[str]) -> list[dict[str, object]]:
    conditions = [
        {k: v for k, v in msgspec.structs.asdict(c).items() if k in _CONDITION_FIELDS}
        | {"admits_missing": admits_missing(c)}
        for c in rule.region.conditions
    ]
    by_feature: dict[str | None, dict[str, object]] = defaultdict(dict)
    for feature, name, value, _ in rule.region.parameters(names):
        by_feature[feature][name] = value
    common = by_feature.pop(None, {})
    return conditions + [{"feature": name, **own, **common} for name, own in by_feature.items()]


def _score_records(scoring: Scoring) -> Iterator[dict[str, object]]:
    """A record for each start, weight and node. A test that fails leads to ``otherwise``."""
    tests = [", or ".join(map(requirement_text, split)) for split in scoring.splits]
    for total in scoring.sums:
        yield {"label": total.label, "term": 0, "weight": total.base}
        for number, term in enumerate(total.terms, start=1):
            place = {"label": total.label, "term": number}
            if isinstance(term, Linear):
                yield place | {
                    "feature": term.feature,
                    "origin": term.origin,
                    "weight": term.weight,
                }
                continue
            leaves = zip(term.weights, term.rows, strict=True)
            otherwise = else_children(term.nodes)
            for at, node in enumerate(term.nodes):
                if node == LEAF:
                    weight, rows = next(leaves)
                    yield place | {"node": at, "weight": weight, "support": rows}
                else:
                    split = {"feature": scoring.splits[node][0].feature, "test": tests[node]}
                    yield {**place, "node": at, **split, "otherwise": otherwise[at]}


def conditions_part_labels(rules: Sequence[Rule]) -> bool:
    """Whether their conditions keep rules of different labels from accepting the same row."""
    boxes = [rule.region for rule in rules]
    conditions: dict[str, dict[int, Condition]] = defaultdict(dict)
    for position, box in enumerate(boxes):
        for condition in box.conditions:
            conditions[condition.feature][position] = condition
    axes = {name: _Admitted(len(boxes), by_box) for name, by_box in conditions.items()}
    codes: dict[Value, int] = {}
    labels = np.array([codes.setdefault(rule.label, len(codes)) for rule in rules])
    for position, box in enumerate(boxes):
        rivals = np.flatnonzero(labels[:position] != labels[position])
        for condition in box.conditions:
            rivals = rivals[axes[condition.feature].meets(position, rivals)]
        if len(rivals):
            return False
    return True


class _Admitted:
    """What every box admits of one feature: a range of numbers, and a set of other outcomes."""

    def __init__(self, count: int, conditions: dict[int, Condition]) -> None:
        named = {v for c in conditions.values() if isinstance(c, Categories) for v in c.values}
        self._low = np.full(count, -np.inf)
        self._high = np.full(count, np.inf)
        # One column for each named category, one for any other category, and one for missing.
        self._outcomes = np.ones((count, len(named) + 2), dtype=bool)
        for position, condition in conditions.items():
            self._outcomes[position] = False
            self._outcomes[position, -1] = admits_missing(condition)
            if isinstance(condition, Interval):
                self._low[position], self._high[position] = condition.span
                continue
            self._low[position] = np.nan
            if isinstance(condition, Categories):
                listed = np.array([*map(set(condition.values).__contains__, named), False])
                self._outcomes[position, :-1] = listed != condition.excluded

    def meets(self, box: int, others: NDArray[np.intp]) -> NDArray[np.bool_]:
        low = np.maximum(self._low[others], self._low[box])
        high = np.minimum(self._high[others], self._high[box])
        shared = (self._outcomes[others] & self._outcomes[box]).any(axis=1)
        return np.asarray((low <= high) | shared)
