"""Which rule a rejected row is told about, and the main reason why that rule rejects it.

A reader must be able to check both against the rules. So they compare values with the rules' own
bounds and with the widths between those, and never use the scales that margins are measured in.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from decimal import Context, Decimal
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

from rulebox.engine import expression as ex
from rulebox.engine.expression import Branch, among, any_of, first_of, greatest, least, one_of
from rulebox.engine.regions import (
    MISMATCH_STRENGTH,
    MISSING_STRENGTH,
    NEAR_ZERO,
    OUT_OF_RANGE_STRENGTH,
    TINY,
    Cause,
    Fault,
    LoweredCheck,
    LoweredRule,
    Scope,
    blame,
    is_point,
    lower_check,
    unless,
    when_missing,
    when_out_of_range,
)
from rulebox.rules import (
    MAX_VALUE,
    SCALE_RANGE,
    Condition,
    Interval,
    Missing,
    Window,
    admits_missing,
    number_text,
)
from rulebox.rules.features import selects

_ZERO, _ONE = ex.Number(0), ex.Number(1.0)
# More widths than any value in range can lie outside.
_FARTHEST = ex.Number(1e250)
_OUTSIDE = (
    "How far a value lies outside every rule, in widths from the lowest bound to the highest."
)
# What stands for the width of a point or of an open range: three standard deviations each way.
_SCALES_IN_A_WIDTH = 6
# Naming its rules makes a failure's line about a third longer.
_MOSTLY_SHARED = 0.75
# The caller's own context might keep fewer digits than a bound has.
_DECIMALS = Context(prec=40)


class _Failure(NamedTuple):
    """One way in which a feature can fail. It is equal in rules that test and word it alike."""

    fault: Fault
    feature: int
    is_slight: bool = False
    detail: Hashable = None

    def place(self) -> tuple[int, bool, int]:
        return self.fault, self.is_slight, self.feature


class Allowed:
    """The numbers that at least one of some intervals on a feature allows, as separate spans."""

    def __init__(self, intervals: Sequence[Interval], window: Window | None = None) -> None:
        self._window = window
        self.feature, self._intervals = intervals[0].feature, intervals
        self._low_limits = {each.low for each in intervals if each.low_is_limit}
        self._high_limits = {each.high for each in intervals if each.high_is_limit}
        self.spans: list[tuple[float, float]] = []
        for low, high in sorted(interval.span for interval in intervals):
            if self.spans and low <= math.nextafter(self.spans[-1][1], math.inf):
                self.spans[-1] = self.spans[-1][0], max(self.spans[-1][1], high)
            else:
                self.spans.append((low, high))
        self.low, self.high = self.spans[0][0], self.spans[-1][1]

    @property
    def has_bounds(self) -> bool:
        return self.spans != [(-math.inf, math.inf)]

    @property
    def width(self) -> float:
        """From the lowest bound to the highest, as a reader would subtract them."""
        scale = max(max(each.low_scale, each.high_scale) for each in self._intervals)
        is_open = math.isinf(self.high - self.low)
        if is_open or is_point(Interval(self.feature, self.low, self.high, scale, scale)):
            width = _two_digits(_SCALES_IN_A_WIDTH * scale)
        else:
            width = _add_decimals(self.high, -self.low)
        return min(max(width, SCALE_RANGE[0]), SCALE_RANGE[1])

    def holds(self) -> list[ex.Expression]:
        """A test for each span."""
        return [_between(self.feature, *span) for span in self.spans]

    def widths_outside(self) -> ex.Expression:
        """How far a value in range lies from the nearest span, given that it lies in none."""
        value, gaps = ex.ColumnValue(self.feature), []
        for span in self.spans:
            # Some engines cannot read the tiny bound that stands for "above 0".
            low, high = (0.0 if abs(bound) < TINY else bound for bound in span)
            sides: list[ex.Expression] = []
            if math.isfinite(low):
                sides.append(ex.Binary("-", ex.Number(low), value))
            if math.isfinite(high):
                sides.append(ex.Binary("+" if high < 0 else "-", value, ex.Number(abs(high))))
            if min(abs(low), abs(high)) < NEAR_ZERO:
                # Floats are so dense here that a gap, once divided, could round to zero.
                sides.append(ex.Number(TINY))
            gaps.append(greatest(sides))
        return ex.Binary("/", least(gaps), ex.Number(self.width), may_underflow=False)

    def failure(self) -> ex.Expression:
        """The reason for a value that lies in no span."""
        branches: list[Branch] = []
        if math.isfinite(self.low):
            branches.append(self.when_below(self.low, self.low))
        for (_, high), (low, _) in pairwise(self.spans):
            gap = f"is above {number_text(high)} and below {number_text(low)}"
            branches.append((_is_below(self.feature, low), blame(self.feature, gap)))
        if math.isfinite(self.high):
            branches.append(self.when_above(self.high, self.high))
        return one_of(branches)

    def when_below(self, threshold: float, bound: float) -> Branch:
        is_limit = bound in self._low_limits
        return _is_below(self.feature, threshold), self._blame("below", bound, is_limit)

    def when_above(self, threshold: float, bound: float) -> Branch:
        is_limit = bound in self._high_limits
        test = ex.Below(ex.Number(threshold), ex.ColumnValue(self.feature))
        return test, self._blame("above", bound, is_limit)

    def catchment(self, interval: Interval) -> tuple[float, float]:
        """The numbers whose nearest allowed value lies in one of the intervals."""
        low, high = interval.span
        for (_, end), (start, _) in pairwise(self.spans):
            if interval.low == start:
                low = _add_decimals(end, start) / 2
            if interval.high == end:
                high = _add_decimals(end, start) / 2
        return -math.inf if low == self.low else low, math.inf if high == self.high else high

    def _blame(self, side: str, bound: float, is_limit: bool) -> ex.Expression:
        noun = "the specification limit " if is_limit else ""
        if (window := self._window) is None:
            return blame(self.feature, f"is {side} {noun}{number_text(bound)}")
        # The words are of the feature behind the window.
        beyond, still = (
            ex.Reason(blame(window.of, words).text, self.feature)
            for words in (window.deed(f"{side} {number_text(bound)}"), window.stillness)
        )
        if window.statistic == "movement" and side == "below":
            return first_of([(ex.Between(self.feature, 0.0, 0.0), still)], beyond)
        return beyond


class Peers:
    """Rules that are for the same rows: all of them, or those of one machine."""

    def __init__(self, scope: Scope, number: int, regions: Sequence[LoweredRule]) -> None:
        self._scope, self.regions = scope, regions
        # Keeps the names of different machines' steps apart.
        self._suffix = f"_{number}" if number > 1 else ""
        self._selectors = [*filter(selects, regions[0].tests)]
        found: dict[str, list[Condition]] = defaultdict(list)
        for condition in chain.from_iterable(region.tests for region in regions):
            if not selects(condition):
                found[condition.feature].append(condition)
        # The features that every rule tests, with their distinct conditions.
        self._common = {
            name: list(dict.fromkeys(conditions))
            for name, conditions in found.items()
            if len(conditions) == len(regions)
        }
        self._allowed = {
            name: Allowed(intervals, scope.features[name].window)
            for name, conditions in self._common.items()
            if (intervals := [each for each in conditions if isinstance(each, Interval)])
        }
        self._required = [
            name for name, each in self._common.items() if not any(map(admits_missing, each))
        ]

    @cached_property
    def checks(self) -> dict[Condition, LoweredCheck]:
        """The check of each distinct condition of these rules."""
        scope, allowed = self._scope, {}
        if len(self.regions) > 1:
            for name, conditions in self._common.items():
                any_rule = ex.AnyOf(tuple(scope.tests[condition] for condition in conditions))
                allowed[name] = ex.Step(f"allowed_{scope.order[name]}{self._suffix}", any_rule)
        distinct = dict.fromkeys(chain.from_iterable(region.tests for region in self.regions))
        return {c: lower_check(c, scope.tests[c], allowed.get(c.feature)) for c in distinct}

    def nearness(self, region: LoweredRule, support: float) -> ex.Expression:
        """How well a rule explains a rejected row. Only such rows may reach it.

        Each failed test costs 1, and each tenfold of support earns 1, since a person compares a
        row with what is usual. A near miss of a distance or a score earns up to 1.
        """
        tests = [test for c in self._own(region) if (test := self._nearly_holds(c))]
        tests += region.joint_tests
        total: ex.Expression = ex.Number(round(math.log10(1 + support), 2))
        if tests:
            failed = ex.Binary("-", ex.Number(len(tests)), ex.Count(tuple(tests)))
            total = ex.Binary("-", total, failed)
        if region.joint_tests:
            # An engine folds a constant margin even where no row reaches it: never divide by 0.
            miss = ex.Binary("+", _ONE, ex.Abs(region.margin))
            total = ex.Binary("+", total, ex.Binary("/", _ONE, miss))
        if not self._selectors:
            return total
        selected = ex.AllOf(tuple(self._scope.tests[each] for each in self._selectors))
        return first_of([(selected, total)], ex.Number(-1e300))

    def _own(self, region: LoweredRule) -> list[Condition]:
        """The conditions of a rule that not all of its peers have."""
        return [
            condition
            for condition in region.tests
            if not selects(condition) and self._common.get(condition.feature) != [condition]
        ]

    def _nearly_holds(self, condition: Condition) -> ex.Expression | None:
        """The test, with a number that no rule allows taken as the nearest that one does.

        None if every row passes, or fails as it does in every rule.
        """
        name = condition.feature
        if not isinstance(condition, Interval) or name not in self._allowed:
            return self._scope.tests[condition]
        low, high = self._allowed[name].catchment(condition)
        holds_all = (low, high) == (-math.inf, math.inf)
        if holds_all and (condition.or_missing or name in self._required):
            return None
        return _within(condition, low, high)

    def reason(self, nearest: ex.Expression, worst_term: ex.Expression) -> list[Branch]:
        """The branches of a rejected row's reason, of which the last needs no test.

        The selector comes first, then what fails in every rule, then what fails in the rule whose
        id is ``nearest``.
        """
        branches: list[Branch] = []
        for selector in self._selectors:
            if not admits_missing(selector):
                branches.append(when_missing(selector.feature))
            no_rules = blame(selector.feature, "has an unseen value, or one with no rules")
            branches.append(unless([self._scope.tests[selector]], no_rules))
        branches += map(when_missing, self._required)
        branches += self._failing_everywhere()
        branches += self._failing_in(nearest, worst_term)
        return branches

    def _failing_everywhere(self) -> Iterator[Branch]:
        """Out of range, then a category, then the number that is most widths from any allowed."""
        for name, allowed in self._allowed.items():
            # Infinity is plainly past a bound, but a formula is out of range where it has no value.
            is_closed = math.isfinite(allowed.low) and math.isfinite(allowed.high)
            if not is_closed or self._scope.features[name].formula is not None:
                yield when_out_of_range(name)
        for name, conditions in self._common.items():
            if name not in self._allowed:
                tests = [self._scope.tests[condition] for condition in conditions]
                listed = [each for each in conditions if not isinstance(each, Missing)]
                yield unless(tests, _mismatch((listed or conditions)[0]))
        bounded = [each for each in self._allowed.values() if each.has_bounds]
        outside = [*map(self._outside, bounded)]
        if bounded:
            furthest = ex.Step(f"furthest{self._suffix}", greatest(outside))
            found = [
                (ex.Equal(furthest, widths), allowed.failure())
                for widths, allowed in zip(outside, bounded, strict=True)
            ]
            yield ex.Below(_ZERO, furthest), one_of(found)

    def _outside(self, allowed: Allowed) -> ex.Expression:
        name, tests = allowed.feature, allowed.holds()
        if name not in self._required:
            tests.append(ex.IsMissing(name))
        branches = [(any_of(tests), _ZERO), (ex.InRange((name,)), allowed.widths_outside())]
        step = f"outside_{self._scope.order[name] + 1}{self._suffix}"
        return ex.Step(step, first_of(branches, _FARTHEST), remark=_OUTSIDE)

    def _failing_in(self, nearest: ex.Expression, worst_term: ex.Expression) -> Iterator[Branch]:
        """What fails in the nearest rule, though another allows it.

        If the rules share most of their bounds, each failure is listed once, with its rules.
        Otherwise it is shorter to list each rule with its failures.
        """
        failures = {region.id: self._failures(region) for region in self.regions}
        shared: dict[_Failure, list[int]] = defaultdict(list)
        for rule_id, own in failures.items():
            for failure in own:
                shared[failure].append(rule_id)
        if len(shared) < _MOSTLY_SHARED * sum(map(len, failures.values())):
            for failure in sorted(shared, key=_Failure.place):
                ids = shared[failure]
                test, reason = failures[ids[0]][failure]
                yield ex.AllOf((among(nearest, ids), test)), reason
            failures = {}
        for region in self.regions:
            is_nearest, own = among(nearest, [region.id]), failures.get(region.id, {})
            branches = [own[failure] for failure in sorted(own, key=_Failure.place)]
            if (joint := region.joint_reason(worst_term)) is not None:
                branches.append((is_nearest, joint))
            if branches:
                yield is_nearest, one_of(branches)

    def _failures(self, region: LoweredRule) -> dict[_Failure, Branch]:
        own, found = self._own(region), {}
        for condition in own:
            name = condition.feature
            at = self._scope.order[name]
            if not admits_missing(condition) and name not in self._required:
                found[_Failure(Fault.MISSING, at)] = when_missing(name)
            if not isinstance(condition, Interval):
                mismatch = unless([self._scope.tests[condition]], _mismatch(condition))
                found[_Failure(Fault.MISMATCH, at, detail=condition)] = mismatch
                continue
            if name not in self._allowed:
                found[_Failure(Fault.OUT_OF_RANGE, at)] = when_out_of_range(name)
            for is_slight in (False, True) if len(own) > 1 else (True,):
                for bounds, branch in self._past_bounds(condition, is_slight).items():
                    found[_Failure(Fault.PAST_A_BOUND, at, is_slight, bounds)] = branch
        return found

    def _past_bounds(self, interval: Interval, is_slight: bool) -> dict[Hashable, Branch]:
        """The branches for a value outside an interval, each under all that it depends on.

        Unless it ``is_slight``, the value is more than the interval's width outside.
        """
        alone = Allowed([interval], self._scope.features[interval.feature].window)
        reach = 0.0 if is_slight else alone.width
        lowest, highest = _add_decimals(alone.low, -reach), _add_decimals(alone.high, reach)
        # A value that no rule allows has had its reason, so only bounds within those can fail.
        allowed = self._allowed.get(interval.feature)
        sides: dict[Hashable, Branch] = {}
        if lowest > (allowed.low if allowed else -MAX_VALUE):
            key = "below", lowest, alone.low, interval.low_is_limit
            sides[key] = alone.when_below(lowest, alone.low)
        if highest < (allowed.high if allowed else MAX_VALUE):
            key = "above", highest, alone.high, interval.high_is_limit
            sides[key] = alone.when_above(highest, alone.high)
        if sides and interval.or_missing:
            # Several engines put NaN above every number.
            within = _within(interval, lowest, highest)
            return {(lowest, highest, *sides): unless([within], one_of([*sides.values()]))}
        return sides


def condition_cause(
    condition: Condition, holds: ex.Expression, window: Window | None = None
) -> Cause:
    """A missing value is the strongest cause, and a number is as strong as its widths outside."""
    name = condition.feature
    branches: list[Branch] = [(holds, ex.Number(0.0))]
    if not admits_missing(condition):
        branches.append((ex.IsMissing(name), MISSING_STRENGTH))
    if not isinstance(condition, Interval):
        return Cause(first_of(branches, MISMATCH_STRENGTH), _failure(condition))
    if (alone := Allowed([condition])).has_bounds:
        branches.append((ex.InRange((name,)), alone.widths_outside()))
    return Cause(first_of(branches, OUT_OF_RANGE_STRENGTH), _failure(condition, window))


def _failure(condition: Condition, window: Window | None = None) -> ex.Expression:
    """The reason for any value that fails a condition."""
    name, branches = condition.feature, []
    if not admits_missing(condition):
        branches.append(when_missing(name))
    if not isinstance(condition, Interval):
        return first_of(branches, _mismatch(condition))
    alone, out_of_range = Allowed([condition], window), when_out_of_range(name)
    if not alone.has_bounds:
        return one_of([*branches, out_of_range])
    return first_of([*branches, out_of_range], alone.failure())


def _mismatch(condition: Condition) -> ex.Reason:
    missing = isinstance(condition, Missing)
    return blame(condition.feature, "is not missing" if missing else "is not an accepted category")


def _is_below(feature: str, threshold: float) -> ex.Expression:
    return ex.Below(ex.ColumnValue(feature), ex.Number(threshold))


def _between(feature: str, low: float, high: float) -> ex.Between:
    return ex.Between(feature, max(low, -MAX_VALUE), min(high, MAX_VALUE))


def _within(interval: Interval, low: float, high: float) -> ex.Expression:
    """The test of an interval, with other bounds."""
    test = _between(interval.feature, low, high)
    return ex.AnyOf((test, ex.IsMissing(interval.feature))) if interval.or_missing else test


def _add_decimals(first: float, second: float) -> float:
    """The sum of two numbers as they are written: 0.1 and 0.2 make 0.3."""
    return float(_DECIMALS.add(Decimal(repr(first)), Decimal(repr(second))))


def _two_digits(number: float) -> float:
    return float(f"{number:.2g}")
