"""Which rule a rejected row is told about, and the faults that no rule would let pass."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rulebox.rules import expression as ex
from rulebox.rules.conditions import Condition, Interval, admits_missing, selects
from rulebox.rules.regions.lowered import (
    BEYOND,
    Branch,
    Lowered,
    Scope,
    beyond_side,
    blame,
    first_of,
    greatest,
    least,
    mismatch,
    slacks,
    unless,
    when_missing,
    when_out_of_range,
)
from rulebox.rules.ruleset import Rule

_ZERO, _ONE = ex.Number(0.0), ex.Number(1.0)


def nearness(rule: Rule, region: Lowered) -> ex.Expression:
    """How well a rule explains a rejected row. Only such rows may reach it.

    Each failed check costs 1. A near miss earns up to 1 back, and so does each tenfold of support,
    since a person compares a row with what is usual, not with a rare case that it resembles.
    """
    start = round(math.log10(1 + rule.rows), 2) - len(region.checks)
    total: ex.Expression = ex.Number(start)
    if region.checks:
        total = ex.Binary("+", total, ex.Count(region.checks))
    total = ex.Binary("+", total, ex.Binary("/", _ONE, ex.Binary("-", _ONE, region.margin)))
    selectors = tuple(test for condition, test in region.tests.items() if selects(condition))
    return first_of([(ex.AllOf(selectors), total)], ex.Number(-1e300)) if selectors else total


class Peers:
    """Rules that are for the same rows: all of them, or those of one machine.

    ``chosen`` has, for each of the ``regions``, the test that the row is told about it.
    """

    def __init__(
        self, scope: Scope, number: int, regions: Sequence[Lowered], chosen: Sequence[ex.Expression]
    ) -> None:
        self._scope, self._number = scope, number
        self._regions, self.chosen = regions, tuple(chosen)
        self._selectors = [*filter(selects, regions[0].tests)]
        users: dict[str, dict[Condition, list[ex.Expression]]] = defaultdict(dict)
        for region, test in zip(regions, chosen, strict=True):
            for condition in region.tests:
                if not selects(condition):
                    users[condition.feature].setdefault(condition, []).append(test)
        # The features that every rule tests, with each distinct condition and who has it.
        self._common = {
            name: conditions
            for name, conditions in users.items()
            if sum(map(len, conditions.values())) == len(regions) > 1
        }

    @property
    def allowed(self) -> dict[str, ex.Expression]:
        """For each feature that every rule tests, whether any of them lets its value pass."""
        return {
            name: ex.AnyOf(tuple(self._scope.tests[condition] for condition in conditions))
            for name, conditions in self._common.items()
        }

    def reason(self, worst_term: ex.Expression) -> ex.Expression:
        """The selector, then what fails in every rule, then what fails in the chosen one."""
        branches: list[Branch] = []
        for selector in self._selectors:
            branches += [when_missing(selector.feature)] * (not admits_missing(selector))
            no_rules = blame(selector.feature, "has an unseen value, or one with no rules")
            branches.append(unless([self._scope.tests[selector]], no_rules))
        required = [n for n, each in self._common.items() if not any(map(admits_missing, each))]
        branches += map(when_missing, required)
        branches += self._failing_everywhere()
        shared = {name for name, conditions in self._common.items() if len(conditions) == 1}
        own = [region.reason(worst_term, frozenset(required), shared) for region in self._regions]
        branches += zip(self.chosen, own, strict=True)
        return first_of(branches[:-1], own[-1])

    def _failing_everywhere(self) -> Iterator[Branch]:
        """Out of range, category, and then the value that is furthest from any allowed."""
        ranges = {
            name: intervals
            for name, conditions in self._common.items()
            if (intervals := [c for c in conditions if isinstance(c, Interval)])
        }
        yield from map(when_out_of_range, ranges)
        for name, conditions in self._common.items():
            if name not in ranges:
                tests = [self._scope.tests[condition] for condition in conditions]
                yield unless(tests, self._as_chosen_rule_says(name))
        scores = {name: score for name in ranges if (score := _best_slack(ranges[name]))}
        if scores:
            worst = ex.Step(f"furthest_{self._number}", least([*scores.values()]))
            found: list[Branch] = [
                (ex.Equal(score, worst), self._as_chosen_rule_says(name))
                for name, score in scores.items()
            ]
            yield ex.Below(worst, _ZERO), first_of(found[:-1], found[-1][1])

    def _as_chosen_rule_says(self, feature: str) -> ex.Expression:
        """The reason for a present value that fails, in the bounds of the chosen rule."""
        branches: list[Branch] = [
            (ex.AnyOf(tuple(chosen)), _failure(condition))
            for condition, chosen in self._common[feature].items()
        ]
        return first_of(branches[:-1], branches[-1][1])


def _failure(condition: Condition) -> ex.Expression:
    if not isinstance(condition, Interval):
        return mismatch(condition)
    sides: list[Branch] = [
        (ex.Below(slack, _ZERO), beyond_side(condition, slack)) for slack in slacks(condition)
    ]
    return first_of(sides[:-1], sides[-1][1])


def _best_slack(intervals: Sequence[Interval]) -> ex.Expression | None:
    """Below zero where a value is in none of the intervals. None if they hold every number."""
    spans: list[list[float]] = []
    for low, high in sorted(interval.span for interval in intervals):
        if spans and low <= math.nextafter(spans[-1][1], math.inf):
            spans[-1][1] = max(spans[-1][1], high)
        else:
            spans.append([low, high])
    if spans == [[-math.inf, math.inf]]:
        return None
    name = intervals[0].feature
    scales = max(each.low_scale for each in intervals), max(each.high_scale for each in intervals)
    merged = [Interval(name, _bound(low), _bound(high), *scales) for low, high in spans]
    best = greatest([least(slacks(interval)) for interval in merged])
    return first_of([(ex.InRange((name,)), best)], BEYOND)


def _bound(side: float) -> float | None:
    return side if math.isfinite(side) else None
