"""The expressions of one rule: its test, its margin and its ranked checks."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import compress
from typing import NamedTuple, assert_never

from msgspec.structs import replace

from rulebox.engine import expression as ex
from rulebox.engine.expression import Branch, first_of, greatest, least, one_of
from rulebox.rules import (
    MAX_VALUE,
    Box,
    Categories,
    Condition,
    Feature,
    Interval,
    Missing,
    Region,
    Rule,
    Sphere,
)
from rulebox.rules.features import selects

# The margin of a value out of range: below any that a value in range can have.
OUT_OF_RANGE = ex.Number(-1e250)
# The margin under a rule that is for other rows: below even that.
_NOT_SELECTED = ex.Number(-1e260)
# Above any real slack or distance, so it never wins a `Least`.
BEYOND = ex.Number(1e300)
# Dividing a smaller gap could round to zero and lose its sign. Only beside a bound near zero are
# floats dense enough to have such gaps.
TINY = 1e-100
NEAR_ZERO = 1e-80
_ALWAYS, _NEVER = ex.AllOf(()), ex.AnyOf(())


class Fault(IntEnum):
    """How a value can fail, in the order in which a main reason is looked for."""

    MISSING = 0
    OUT_OF_RANGE = 1
    MISMATCH = 2
    PAST_A_BOUND = 3


class Rank(IntEnum):
    """The ranks of checks. To each but the last, the value's `Fault` is added."""

    FAILS_IN_EVERY_RULE = 0
    FAILS = len(Fault)
    FAILS_A_DISTANCE = 2 * len(Fault)
    MET = 3 * len(Fault)


class LoweredCheck(NamedTuple):
    """One value of a row against a ``condition`` or, with none, against what a distance needs.

    A row is told of the feature of its main reason first, then of the lowest ``rank``, and then
    of the least ``slack``: the room to the nearer bound, or `BEYOND` if there is no such number.
    """

    feature: str
    condition: Condition | None
    rank: ex.Expression
    slack: ex.Expression = BEYOND
    is_upper: ex.Expression = _NEVER


class Cause(NamedTuple):
    """How much one feature does to reject a row, and the ``reason`` to give where that is above 0.

    Both are safe to compute for every row.
    """

    strength: ex.Expression
    reason: ex.Expression


# The strengths of values that fail with no distance to a bound. Any such distance is weaker.
CHECK_STRENGTH = ex.Number(4e200)
MISSING_STRENGTH = ex.Number(3e200)
OUT_OF_RANGE_STRENGTH = ex.Number(2e200)
MISMATCH_STRENGTH = ex.Number(1e200)


def lower_check(
    condition: Condition, holds: ex.Expression, allowed: ex.Expression | None
) -> LoweredCheck:
    """The check of a condition. ``allowed`` tests whether some other rule takes the value."""
    name = condition.feature

    def failure(rank: Rank) -> ex.Expression:
        branches: list[Branch] = [(ex.IsMissing(name), ex.Number(rank + Fault.MISSING))]
        if not isinstance(condition, Interval):
            return first_of(branches, ex.Number(rank + Fault.MISMATCH))
        branches.append((ex.InRange((name,)), ex.Number(rank + Fault.PAST_A_BOUND)))
        return first_of(branches, ex.Number(rank + Fault.OUT_OF_RANGE))

    met = (holds, ex.Number(Rank.MET.value))
    if allowed is None:
        rank = first_of([met], failure(Rank.FAILS))
    else:
        rank = first_of([met, (allowed, failure(Rank.FAILS))], failure(Rank.FAILS_IN_EVERY_RULE))
    if not isinstance(condition, Interval) or not (sides := slacks(condition)):
        return LoweredCheck(name, condition, rank)
    slack = first_of([(ex.InRange((name,)), least(sides))], BEYOND)
    if len(sides) == 2:
        return LoweredCheck(name, condition, rank, slack, ex.Below(sides[1], sides[0]))
    return LoweredCheck(name, condition, rank, slack, _ALWAYS if sides[0].upper else _NEVER)


def blame(feature: str, problem: str) -> ex.Reason:
    # A reason ends up in spreadsheets, where a name such as =A1 would start a formula.
    name = feature if feature[0].isalnum() else f"column {feature}"
    return ex.Reason(f"{name} {problem}", feature)


def when_missing(feature: str) -> Branch:
    return ex.IsMissing(feature), blame(feature, "is missing")


def unless(tests: Sequence[ex.Expression], reason: ex.Expression) -> Branch:
    """The branch taken when none of the tests holds."""
    return ex.Equal(ex.Count(tuple(tests)), ex.Number(0)), reason


def _is_ordinary(feature: str) -> ex.AnyOf:
    return ex.AnyOf((ex.InRange((feature,)), ex.IsMissing(feature)))


def when_out_of_range(feature: str) -> Branch:
    reason = blame(feature, "is out of range (infinite or beyond 1e50)")
    return unless(_is_ordinary(feature).tests, reason)


class Scope:
    """What the regions of one rule set share, so that it is computed once."""

    def __init__(
        self,
        features: Sequence[Feature],
        conditions: Iterable[Condition],
        shared: Iterable[Condition],
        penalty: float,
    ) -> None:
        self.features = {feature.name: feature for feature in features}
        self.order = {name: at for at, name in enumerate(self.features)}
        self.penalty = penalty
        # The leaves of a tree repeat a few conditions many times.
        uses = Counter(conditions)
        self.tests = {c: _test(c, self.features[c.feature]) for c in uses}
        self.repeated_tests = [self.tests[c] for c, count in uses.most_common() if count > 1]
        self._guards: dict[object, Guard] = {}
        self.shared = {c: self.tests[c] for c in self.in_order(shared)}
        self.all_shared = ex.Step("shared", ex.Inside(None, ex.AllOf((*self.shared.values(),))))

    def test_of(self, condition: Condition) -> ex.Expression:
        return self.tests.get(condition) or _test(condition, self.features[condition.feature])

    def in_order(self, conditions: Iterable[Condition]) -> list[Condition]:
        return sorted(conditions, key=lambda condition: self.order[condition.feature])

    def after_shared(self, test: ex.Expression) -> ex.Expression:
        """The conditions that are the same in every rule, and the test."""
        return ex.AllOf((self.all_shared, test)) if self.shared else test

    def guard(self, features: tuple[str, ...], optional: frozenset[str] = frozenset()) -> "Guard":
        if (features, optional) not in self._guards:
            self._guards[features, optional] = Guard(len(self._guards) + 1, features, optional)
        return self._guards[features, optional]

    def drop_unweighted(
        self, centre: Sequence[float], weights: Sequence[float]
    ) -> tuple[tuple[str, ...], tuple[float, ...], tuple[float, ...]]:
        """Drop the features of zero weight: they take no place in the order of a sum."""
        return (
            tuple(compress(self.features, weights)),
            tuple(compress(centre, weights)),
            tuple(compress(weights, weights)),
        )


class LoweredRule:
    """The expressions of a rule of conditions alone. A subclass adds a joint test.

    ``sum`` is the arithmetic of that test, whose terms explain a row. It is safe where ``guard``
    holds, and ``total`` is its value there. ``own_test`` is ``inside`` without the conditions that
    all rules share, and ``own_tests`` are the tests that it joins.
    """

    sum: ex.Distance | ex.Dot | None = None
    guard: "Guard | None" = None
    total: ex.Expression = BEYOND
    joint: ex.Expression = _ALWAYS
    joint_tests: tuple[ex.Expression, ...] = ()
    is_squared = False

    def __init__(
        self, scope: Scope, position: int, rule_id: int, conditions: Iterable[Condition]
    ) -> None:
        self._scope, self._position, self.id = scope, position, rule_id
        self._penalty = scope.penalty
        ordered = scope.in_order(conditions)
        self.tests: Mapping[Condition, ex.Expression] = {c: scope.tests[c] for c in ordered}
        self.own_tests = tuple(test for c, test in self.tests.items() if c not in scope.shared)
        inside = ex.Inside(position, ex.AllOf(self.own_tests))
        self.own_test: ex.Expression = ex.Step(f"inside_{rule_id}", inside)
        self.inside = scope.after_shared(self.own_test)

    @cached_property
    def _bounded(self) -> list[Interval]:
        return [c for c in self.tests if isinstance(c, Interval) and slacks(c) and not is_point(c)]

    def _require(self, joint: ex.Expression) -> None:
        """Add a joint test to the conditions."""
        self.joint, self.joint_tests = joint, (joint,)
        self.own_tests += (joint,)
        test = ex.AllOf(self.own_tests) if len(self.own_tests) > 1 else joint
        self.own_test = ex.Inside(self._position, test)
        self.inside = self._scope.after_shared(self.own_test)

    def _joint_margin(self, joint: ex.Expression) -> ex.Expression:
        return ex.Step(
            f"margin_{self.id}", least([*map(self._condition_margin, self.tests), joint])
        )

    def joint_reason(self, worst_term: ex.Expression) -> ex.Expression | None:
        """Why the joint test fails. ``worst_term`` is the chosen rule's `largest_term`."""
        return None

    @property
    def joint_causes(self) -> dict[str, Cause]:
        """What each feature does to fail the joint test."""
        return {}

    @cached_property
    def terms(self) -> list[ex.Expression]:
        """Each term of ``sum`` on its own."""
        return []

    @property
    def largest_term(self) -> ex.Expression | None:
        """The term of ``sum`` that a rejection is blamed on."""
        return None

    @cached_property
    def margin(self) -> ex.Expression:
        """The worst side."""
        scores = [self._condition_margin(condition) for condition in self.tests]
        return ex.Step(f"margin_{self.id}", least([*scores, *self._ceiling()]))

    def _condition_margin(self, condition: Condition) -> ex.Expression:
        failed = _NOT_SELECTED if selects(condition) else ex.Number(-self._penalty)
        if not isinstance(condition, Interval):
            return first_of([(self.tests[condition], BEYOND)], failed)
        name = condition.feature
        # Like a category, a point that is met does not constrain: it would hold every margin at 0.
        met: list[Branch] = []
        if is_point(condition):
            met.append((self.tests[condition], BEYOND))
        elif condition.low_margin or condition.high_margin:
            met.append((_between(condition), least(_slacks_when_met(condition) or [BEYOND])))
        return first_of(
            [
                *met,
                (ex.InRange((name,)), least(slacks(condition) or [BEYOND])),
                (ex.IsMissing(name), BEYOND if condition.or_missing else failed),
            ],
            OUT_OF_RANGE,
        )

    @cached_property
    def margin_inside(self) -> ex.Expression:
        """The margin of a row that the rule accepts, and a number below 0 for any other."""
        if self.joint_tests:
            return self.margin
        sides: list[ex.Expression] = []
        for interval in self._bounded:
            own = _slacks_when_met(interval)
            if interval.or_missing:
                sides.append(first_of([(ex.IsMissing(interval.feature), BEYOND)], least(own)))
            else:
                sides += own
        value = first_of([(self.inside, least([*sides, *self._ceiling()]))], ex.Number(-1.0))
        return ex.Step(f"margin_inside_{self.id}", value)

    def _ceiling(self) -> list[ex.Expression]:
        """A box that no side constrains scores the penalty, above zero."""
        if not all(interval.or_missing for interval in self._bounded):
            return []
        ceiling = ex.Number(self._penalty)
        gaps = tuple(ex.IsMissing(interval.feature) for interval in self._bounded)
        return [first_of([(ex.AllOf(gaps), ceiling)], BEYOND) if gaps else ceiling]


def _test(condition: Condition, feature: Feature) -> ex.Expression:
    present: ex.Expression
    match condition:
        case Missing():
            return ex.IsMissing(feature.name)
        case Interval():
            present = _between(condition)
        case Categories():
            present = ex.InSet(feature.name, condition.values, condition.excluded)
            if condition.excluded and feature.category_type in ("integer", "float"):
                present = ex.AllOf((ex.InRange((feature.name,)), present))
        case _:
            assert_never(condition)
    return ex.AnyOf((present, ex.IsMissing(feature.name))) if condition.or_missing else present


def _between(interval: Interval) -> ex.Between:
    low, high = interval.span
    return ex.Between(interval.feature, max(low, -MAX_VALUE), min(high, MAX_VALUE))


def is_point(interval: Interval) -> bool:
    if interval.low is None or interval.high is None:
        return False
    # Not only zero width: behind a scaler, several neighbouring floats map to one point.
    return interval.high - interval.low <= 1e-9 * min(interval.low_scale, interval.high_scale)


def slacks(interval: Interval) -> list[ex.Slack]:
    sides = ((interval.low, interval.low_scale, False), (interval.high, interval.high_scale, True))
    return [
        ex.Slack(interval.feature, bound, scale, upper, TINY if abs(bound) < NEAR_ZERO else 0.0)
        for bound, scale, upper in sides
        if bound is not None
    ]


def _slacks_when_met(interval: Interval) -> list[ex.Slack]:
    low, high = interval.low, interval.high
    if low is not None and interval.low_margin:
        low -= interval.low_margin * interval.low_scale
    if high is not None and interval.high_margin:
        high += interval.high_margin * interval.high_scale
    return slacks(replace(interval, low=low, high=high))


class Guard:
    """What sums over the same features share: the checks that come before any arithmetic."""

    def __init__(self, number: int, features: tuple[str, ...], optional: frozenset[str]) -> None:
        self._number = number
        self.features = features
        self.required = tuple(name for name in features if name not in optional)
        tests: list[ex.Expression] = [ex.InRange(self.required)] if self.required else []
        tests += [_is_ordinary(name) for name in features if name in optional]
        self.in_range = ex.Step(
            f"in_range_{number}", ex.AllOf(tuple(tests)) if optional else tests[0]
        )

    @cached_property
    def incomplete(self) -> ex.Expression:
        tests = tuple(ex.IsMissing(name) for name in self.required)
        return ex.Step(f"incomplete_{self._number}", ex.AnyOf(tests))

    @cached_property
    def reason(self) -> ex.Expression:
        """Why a row is not in range, for rows that are not."""
        branches = [*map(when_missing, self.required), *map(when_out_of_range, self.features)]
        unusable = one_of(branches)
        reason = first_of([(self.in_range, ex.Reason("", ""))], unusable)
        return ex.Step(f"unusable_{self._number}", reason)

    @cached_property
    def checks(self) -> list[LoweredCheck]:
        """For each feature, whether its value lets the distance be measured."""
        required, met, checks = set(self.required), ex.Number(Rank.MET.value), []
        missing = ex.Number(Rank.FAILS_A_DISTANCE + Fault.MISSING)
        out_of_range = ex.Number(Rank.FAILS_A_DISTANCE + Fault.OUT_OF_RANGE)
        for name in self.features:
            branches: list[Branch] = [
                (ex.InRange((name,)), met),
                (ex.IsMissing(name), missing if name in required else met),
            ]
            checks.append(LoweredCheck(name, None, first_of(branches, out_of_range)))
        return checks

    @cached_property
    def far_reasons(self) -> list[ex.Reason]:
        return [blame(name, "adds most to the distance from the centre") for name in self.features]

    @cached_property
    def further_reasons(self) -> list[ex.Expression]:
        """For each feature, its reason where it is not the main one."""
        return [
            first_of(
                [when_missing(name), when_out_of_range(name)],
                blame(name, "also adds to the distance from the centre"),
            )
            for name in self.features
        ]


class LoweredSphere(LoweredRule):
    """The expressions of a rule with a limit on its distance from a centre."""

    sum: ex.Distance
    guard: Guard

    def __init__(self, scope: Scope, position: int, rule_id: int, sphere: Sphere) -> None:
        super().__init__(scope, position, rule_id, sphere.conditions)
        self.sphere = sphere
        self.is_squared = sphere.metric == "euclidean"
        optional = frozenset(sphere.may_be_missing)
        self.sum = ex.Distance(
            *scope.drop_unweighted(sphere.centre, sphere.weights), sphere.metric, optional
        )
        self.guard = scope.guard(self.sum.features, optional)
        guarded = first_of([(self.guard.in_range, self.sum)], BEYOND)
        self.total = ex.Step(f"distance_{rule_id}", guarded)
        self._near: ex.Expression = ex.AtMost(self.total, ex.Number(sphere.threshold))
        self._require(self._near)

    @cached_property
    def margin(self) -> ex.Expression:
        score = ex.RadialMargin(self.total, self.sphere.radius, self.is_squared)
        # A root can round a distance just past the threshold back onto the surface.
        outside = least([score, ex.Number(-TINY)])
        branches = [
            (self._near, score),
            (self.guard.in_range, outside),
            (self.guard.incomplete, ex.Number(-self._penalty)),
        ]
        return self._joint_margin(first_of(branches, OUT_OF_RANGE))

    @cached_property
    def terms(self) -> list[ex.Expression]:
        whole = self.sum
        parts = zip(whole.features, whole.centre, whole.weights, strict=True)
        optional = whole.may_be_missing
        return [ex.Distance((f,), (c,), (w,), whole.metric, optional & {f}) for f, c, w in parts]

    @property
    def largest_term(self) -> ex.Expression:
        return greatest(self.terms)

    def joint_reason(self, worst_term: ex.Expression) -> ex.Expression:
        reasons = self.guard.far_reasons
        largest = [ex.Equal(term, worst_term) for term in self.terms]
        branches = tuple(zip(largest, reasons, strict=True))[:-1]
        far = ex.ByLargestTerm(branches, reasons[-1], self.sum) if branches else reasons[-1]
        return first_of([(self.guard.in_range, far)], self.guard.reason)

    @property
    def joint_causes(self) -> dict[str, Cause]:
        """A term counts if it is more than an even share of what the sphere allows."""
        guard, threshold, zero = self.guard, self.sphere.threshold, ex.Number(0.0)
        share, causes = ex.Number(threshold / len(self.terms)), {}
        for name, term, reason in zip(
            guard.features, self.terms, guard.further_reasons, strict=True
        ):
            branches: list[Branch] = [
                (self._near, zero),
                (guard.in_range, first_of([(ex.Below(share, term), term)], zero)),
                (ex.InRange((name,)), zero),
                (ex.IsMissing(name), MISSING_STRENGTH if name in guard.required else zero),
            ]
            causes[name] = Cause(first_of(branches, OUT_OF_RANGE_STRENGTH), reason)
        return causes


def lower_region(scope: Scope, position: int, rule: Rule) -> LoweredRule:
    region = rule.region
    assert isinstance(region, Region)
    match region:
        case Box():
            return LoweredRule(scope, position, rule.id, region.conditions)
        case Sphere():
            return LoweredSphere(scope, position, rule.id, region)
        case _:
            assert_never(region)
