"""The expressions of a score: its sums, what each feature adds to them, and its outcomes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from rulebox.engine import expression as ex
from rulebox.engine.expression import first_of, greatest, least, one_of
from rulebox.engine.regions import BEYOND, TINY, Cause, LoweredRule, Scope, blame
from rulebox.rules import Condition, Interval, Linear, Link, Means, Score, Scoring, Split, Tree
from rulebox.rules.scoring import MAX_EXPONENT, contribution_trees

_ZERO, _ONE = ex.Number(0.0), ex.Number(1.0)
# Engines parse a sum as deep as it is long, so a long one is carried on from step to step.
_TERMS_PER_STEP = 100
# DuckDB plans a step in the time of its size times its length, and trees are large.
_FEWEST_TREES_PER_STEP = 20
# Each step holds the one before, and our own walks recurse through them.
_MOST_STEPS = 50


class LoweredSum:
    """One sum of a score. Its ``total`` is safe to compute for every row."""

    def __init__(
        self, scope: Scope, scoring: Scoring, position: int, splits: tuple[ex.Expression, ...]
    ) -> None:
        self._scope, self._scoring, self._position, self._splits = scope, scoring, position, splits
        self._sum = scoring.sums[position]
        self.label, self.divisor, self.cutoff = self._sum.label, scoring.divisor, scoring.cutoff
        self.length = len(self._sum.terms)
        terms = [self._lower_term(term) for term in self._sum.terms]
        if self._sum.base:
            terms.insert(0, ex.Number(self._sum.base))
        size = _TERMS_PER_STEP
        if not any(isinstance(term, Linear) for term in self._sum.terms):
            size = max(_FEWEST_TREES_PER_STEP, math.isqrt(2 * len(terms)))
        self.total = _add_in_steps(f"score_{position + 1}", terms, size, divisor=scoring.divisor)

    def _lower_term(self, term: Tree | Linear) -> ex.Expression:
        if isinstance(term, Tree):
            return ex.TreeWeight(self._splits, term.nodes, term.weights)
        product = ex.Dot((term.feature,), (term.origin,), (term.weight,))
        return first_of([(ex.InRange((term.feature,)), product)], _ZERO)

    @property
    def baseline(self) -> float:
        """The total before any feature is looked at."""
        return self._scoring.baselines[self._position]

    def leaf_numbers(self) -> Iterator[tuple[tuple[float, ...], ex.Expression]]:
        """For each tree: the training rows of each leaf, and which leaf a row reaches, from 0."""
        for term in self._sum.terms:
            if isinstance(term, Tree):
                numbers = tuple(map(float, range(len(term.weights))))
                yield term.rows, ex.Total((ex.TreeWeight(self._splits, term.nodes, numbers),))

    @cached_property
    def parts(self) -> dict[str, list[ex.Expression]]:
        """For each feature, in order, the terms of its contribution."""
        order = self._scope.order
        feature_of = [order[split[0].feature] for split in self._scoring.splits]
        parts: dict[int, list[ex.Expression]] = defaultdict(list)
        for term in self._sum.terms:
            if isinstance(term, Linear):
                parts[order[term.feature]].append(self._lower_term(term))
                continue
            means = Means.of(term.nodes, term.weights, term.rows)
            for feature, nodes, weights in contribution_trees(term.nodes, means, feature_of):
                parts[feature].append(ex.TreeWeight(self._splits, tuple(nodes), tuple(weights)))
        for average in self._sum.averages:
            if average.mean:
                parts[order[average.feature]].append(ex.Number(-average.mean))
        return {name: parts[at] for name, at in order.items() if at in parts}

    @cached_property
    def contributions(self) -> dict[str, ex.Expression]:
        """What each feature adds to the total, before the divisor."""
        return {name: ex.Total(tuple(terms)) for name, terms in self.parts.items()}


class LoweredScore:
    """The sums of a score, the test that it ``applies`` to a row, and those of its outcomes."""

    def __init__(self, scope: Scope, score: Score) -> None:
        scoring = score.scoring
        self._scope, self._scoring = scope, scoring
        answered = {outcome.position for outcome in score.outcomes}
        self.rejected = next((at for at in range(scoring.outcomes) if at not in answered), None)
        own = [c for c in scope.in_order(score.conditions) if c not in scope.shared]
        self.applies = scope.after_shared(ex.AllOf(tuple(map(scope.test_of, own))))
        self._formulas: dict[str, ex.Expression] = {}
        splits = tuple(map(self._lower_split, scoring.splits))
        self.sums = [LoweredSum(scope, scoring, at, splits) for at in range(len(scoring.sums))]

    def _lower_split(self, split: Split) -> ex.Expression:
        tests = tuple(map(self._lower_condition, split))
        return tests[0] if len(tests) == 1 else ex.AnyOf(tests)

    def _lower_condition(self, condition: Condition) -> ex.Expression:
        """The test of a condition. A formula is computed once, and not at each split on it."""
        name, scope = condition.feature, self._scope
        is_derived = scope.features[name].formula is not None
        match condition:
            case Interval(low=None, high=float(high), or_missing=False) if is_derived:
                value = first_of([(ex.InRange((name,)), ex.ColumnValue(name))], BEYOND)
                step = self._formulas.setdefault(name, ex.Step(f"value_{scope.order[name]}", value))
                return ex.AtMost(step, ex.Number(high))
        return scope.test_of(condition)

    @cached_property
    def source_number(self) -> ex.Expression:
        """The last sum as the source model shows it: a regressor's value, or a probability."""
        link, number = self._scoring.link, self.sums[-1].total
        if link and link.then:
            link, number = link.then, ex.Step("uncalibrated", _lower_link(link, number))
        return _lower_link(link, number) if link else number

    def comparisons(self, outcome: int) -> list[ex.Below | ex.AtMost]:
        """What must be below what for the outcome. A tie goes to the earlier sum."""
        totals = [each.total for each in self.sums]
        cutoff, strict = self._scoring.cutoff, self._scoring.strict
        if cutoff is None:
            own = totals[outcome]
            earlier = [ex.Below(total, own) for total in totals[:outcome]]
            return [*earlier, *(ex.AtMost(total, own) for total in totals[outcome + 1 :])]
        if outcome == 1:
            return [(ex.Below if strict else ex.AtMost)(ex.Number(cutoff), totals[0])]
        return [(ex.AtMost if strict else ex.Below)(totals[0], ex.Number(cutoff))]

    def wins(self, outcome: int) -> ex.Expression:
        return ex.AllOf(tuple(self.comparisons(outcome)))

    @cached_property
    def direction(self) -> ex.Expression:
        """1 where adding to the largest sum pushes a row towards its own outcome, and else -1."""
        if self._scoring.cutoff is None:
            return ex.Number(1.0)
        return first_of([(self.wins(1), ex.Number(1.0))], ex.Number(-1.0))

    @property
    def _is_low_adverse(self) -> bool:
        return self._scoring.cutoff is not None and self.rejected == 0

    @cached_property
    def _pushes(self) -> dict[str, ex.Expression]:
        """Each feature's contribution to the sum that rejects a row, and 0 for other rows."""
        if self.rejected is None or not self._scoring.ranks_features:
            return {}
        total = self.sums[self.rejected if self._scoring.cutoff is None else 0]
        needed = ex.Step("adverse", self.wins(self.rejected))
        return {
            name: _add_in_steps(f"push_{at}", terms, _TERMS_PER_STEP, only_if=needed)
            for at, (name, terms) in enumerate(total.parts.items(), start=1)
        }

    @cached_property
    def reason(self) -> ex.Expression:
        """The feature that pushes hardest towards the rejected outcome."""
        if self.rejected is None:
            return ex.Reason("", "")
        extreme, problem, unranked = greatest, "adds most to the score", "the score is too high"
        if self._scoring.cutoff is None:
            unranked = "the adverse class has the highest score"
        elif self._is_low_adverse:
            extreme, problem = least, "does most to lower the score"
            unranked = "the score is too low"
        if not self._scoring.ranks_features:
            return ex.Reason(unranked, "")
        if not (pushes := self._pushes):
            return ex.Reason("the score is the same for every row", "")
        hardest = ex.Step("hardest_push", extreme([*pushes.values()]), is_barrier=True)
        return one_of(
            [(ex.Equal(push, hardest), blame(name, problem)) for name, push in pushes.items()]
        )

    @property
    def causes(self) -> dict[str, Cause]:
        """How hard each feature pushes a row that has a score towards the rejected outcome."""
        if self._is_low_adverse:
            return {
                name: Cause(ex.Binary("-", _ZERO, push), blame(name, "also lowers the score"))
                for name, push in self._pushes.items()
            }
        return {n: Cause(p, blame(n, "also adds to the score")) for n, p in self._pushes.items()}


class LoweredOutcome(LoweredRule):
    """The expressions of one answer of a score: a row has a score, and this outcome wins."""

    def __init__(self, scope: Scope, position: int, score: Score, lowered: LoweredScore) -> None:
        outcome = score.outcomes[position]
        super().__init__(scope, position, outcome.id, score.conditions)
        self._score = lowered
        self._comparisons = lowered.comparisons(outcome.position)
        tests = tuple(self._comparisons)
        self._require(ex.AllOf(tests) if len(tests) > 1 else tests[0])

    @cached_property
    def margin(self) -> ex.Expression:
        gap = least([ex.Binary("-", each.right, each.left) for each in self._comparisons])
        return self._joint_margin(first_of([(self.joint, gap)], least([gap, ex.Number(-TINY)])))

    def joint_reason(self, worst_term: ex.Expression) -> ex.Expression:
        return self._score.reason


def _lower_link(link: Link, number: ex.Expression) -> ex.Expression:
    """What `Link.of` gives before any calibration, for a value or a probability."""
    if link.kind == "probability":
        return number
    if link.kind == "curve":
        return _lower_curve(link.points, number)
    if link.kind == "exp":
        return _lower_exp(number)
    if link.kind == "odds":
        share = _clip(number, link.least_share, 1.0 - link.least_share)
        odds = ex.Power(
            ex.Binary("/", ex.Binary("-", _ONE, share), share), ex.Number(link.constant)
        )
        against: ex.Expression = ex.Binary("*", ex.Number(math.exp(-link.offset)), odds)
    else:
        scaled = number if link.constant == 1 else ex.Binary("*", ex.Number(link.constant), number)
        against = _lower_exp(ex.Binary("-", ex.Number(0.0 - link.offset), scaled))
    return ex.Binary("/", _ONE, ex.Binary("+", _ONE, against))


def _lower_exp(exponent: ex.Expression) -> ex.Expression:
    # Not EXP, which ClickHouse only approximates.
    return ex.Power(ex.Number(math.e), _clip(exponent, -MAX_EXPONENT, MAX_EXPONENT))


def _clip(number: ex.Expression, low: float, high: float) -> ex.Expression:
    return least([greatest([number, ex.Number(low)]), ex.Number(high)])


def _lower_curve(points: Sequence[tuple[float, float]], number: ex.Expression) -> ex.Expression:
    branches: list[ex.Branch] = [
        (ex.Below(number, ex.Number(points[0][0])), ex.Number(points[0][1]))
    ]
    for (start, low), (end, high) in pairwise(points):
        line: ex.Expression = ex.Number(low)
        if high > low:
            run = ex.Binary("-", number, ex.Number(start))
            line = ex.Binary(
                "+", line, ex.Binary("*", ex.Number((high - low) / (end - start)), run)
            )
        branches.append((ex.Below(number, ex.Number(end)), line))
    return first_of(branches, ex.Number(points[-1][1]))


def _add_in_steps(
    name: str,
    terms: Sequence[ex.Expression],
    size: int,
    only_if: ex.Expression | None = None,
    divisor: float = 1.0,
) -> ex.Expression:
    """The total, in steps of about ``size`` terms. It is zero for a row that fails ``only_if``."""

    def step(name: str, total: ex.Total) -> ex.Step:
        return ex.Step(name, total if only_if is None else first_of([(only_if, total)], _ZERO))

    carried: tuple[ex.Expression, ...] = ()
    size = max(size, len(terms) // _MOST_STEPS)
    while len(terms) > size + 1:
        total = ex.Total((*carried, *terms[:size]))
        terms = terms[size:]
        carried = (step(f"{name}_before_{len(terms)}", total),)
    return step(name, ex.Total((*carried, *terms) or (_ZERO,), divisor))
