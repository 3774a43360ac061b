"""The rows for which a rule set's score has one outcome."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import ClassVar

from rulebox.engine import expression as ex
from rulebox.rules.conditions import Condition, Interval
from rulebox.rules.regions.lowered import (
    BEYOND,
    TINY,
    Branch,
    Lowered,
    Scope,
    blame,
    first_of,
    greatest,
    least,
)
from rulebox.rules.regions.shape import Parameter, Shape
from rulebox.rules.scoring import Linear, Scoring, Tree
from rulebox.rules.trees import Means, by_feature

_ZERO = ex.Number(0.0)
# Engines parse a sum as deep as it is long, so a long one is carried on from step to step.
_TERMS_PER_STEP = 100
# Each step holds the one before, and our own walks recurse through them.
_MOST_STEPS = 50


class Scored(Shape, frozen=True, tag="scored"):
    """Rows whose `Scoring` has this ``outcome``. The ``conditions`` say which rows have a score."""

    outcome: int
    conditions: tuple[Condition, ...] = ()

    noun: ClassVar[str] = "score rule"
    plural: ClassVar[str] = "score rules"
    blind_spot: ClassVar[str] = (
        "A score adds up all its features, so one odd value can be outweighed by the others."
    )

    @property
    def scored_as(self) -> int:
        return self.outcome

    def lower(self, scope: Scope, position: int, rule_id: int) -> "LoweredOutcome":
        return LoweredOutcome(scope, position, rule_id, self)

    @property
    def reading(self) -> str:
        return "A row's score is a sum of terms, added in order, and it alone decides the answer."

    def parameters(self, names: Sequence[str]) -> list[Parameter]:
        return [Parameter(None, "outcome", self.outcome)]


class LoweredScore:
    """The sums that all the rules share. They are safe to compute for every row.

    ``accepted`` are the outcomes that have a rule.
    """

    def __init__(self, scope: Scope, scoring: Scoring, accepted: Collection[object]) -> None:
        self._scope, self._scoring = scope, scoring
        self.rejected = [at for at in range(scoring.outcomes) if at not in accepted]
        self._formulas: dict[str, ex.Expression] = {}
        tests = ([*map(self._test, split)] for split in scoring.splits)
        self._splits = tuple(each[0] if len(each) == 1 else ex.AnyOf(tuple(each)) for each in tests)
        self._parts: dict[int, dict[str, list[ex.Expression]]] = {}
        self._contributions: dict[int, dict[str, ex.Expression]] = {}
        self.sums = [
            _in_steps(
                f"score_{at + 1}",
                [ex.Number(each.base)] * bool(each.base) + [*map(self._term, each.terms)],
                divisor=scoring.divisor,
            )
            for at, each in enumerate(scoring.sums)
        ]

    def _test(self, condition: Condition) -> ex.Expression:
        """A formula is computed once, and not at each of the many splits on it."""
        name, scope = condition.feature, self._scope
        match condition:
            case Interval(low=None, high=float(high), or_missing=False) if scope.features[
                name
            ].formula:
                value = first_of([(ex.InRange((name,)), ex.Column(name))], BEYOND)
                step = self._formulas.setdefault(name, ex.Step(f"value_{scope.order[name]}", value))
                return ex.AtMost(step, ex.Number(high))
        return scope.test_of(condition)

    def _term(self, term: Tree | Linear) -> ex.Expression:
        if isinstance(term, Tree):
            return ex.Tree(self._splits, term.nodes, term.weights)
        product = ex.Dot((term.feature,), (term.origin,), (term.weight,))
        return first_of([(ex.InRange((term.feature,)), product)], _ZERO)

    def leaf_number(self, tree: Tree) -> ex.Expression:
        """Which leaf a row reaches, from 0."""
        numbers = tuple(map(float, range(len(tree.weights))))
        return ex.Total((ex.Tree(self._splits, tree.nodes, numbers),))

    def contests(self, outcome: int) -> list[tuple[ex.Expression, ex.Expression, bool]]:
        """What must be below what for the outcome, and whether strictly."""
        cutoff, strict = self._scoring.cutoff, self._scoring.strict
        if cutoff is None:
            own = self.sums[outcome]
            return [(s, own, at < outcome) for at, s in enumerate(self.sums) if at != outcome]
        if outcome:
            return [(ex.Number(cutoff), self.sums[0], strict)]
        return [(self.sums[0], ex.Number(cutoff), not strict)]

    def wins(self, outcome: int) -> ex.Expression:
        return ex.AllOf(tuple(map(_comparison, self.contests(outcome))))

    def _parts_of(self, position: int) -> dict[str, list[ex.Expression]]:
        """For each feature, in order, the terms of its contribution to one sum."""
        if position not in self._parts:
            names = [*self._scope.features]
            feature_of = [self._scope.order[split[0].feature] for split in self._scoring.splits]
            parts: dict[int, list[ex.Expression]] = defaultdict(list)
            for term in self._scoring.sums[position].terms:
                if isinstance(term, Linear):
                    parts[self._scope.order[term.feature]].append(self._term(term))
                    continue
                means = Means.of(term.nodes, term.weights, term.rows)
                for feature, nodes, weights in by_feature(term.nodes, means, feature_of):
                    parts[feature].append(ex.Tree(self._splits, tuple(nodes), tuple(weights)))
            self._parts[position] = {names[at]: parts[at] for at in sorted(parts)}
        return self._parts[position]

    def contributions(self, position: int) -> dict[str, ex.Expression]:
        """What each feature adds to one sum, before the divisor."""
        if position not in self._contributions:
            parts = self._parts_of(position)
            self._contributions[position] = {n: ex.Total(tuple(parts[n])) for n in parts}
        return self._contributions[position]

    @cached_property
    def reason(self) -> ex.Expression | None:
        """The feature that pushes hardest towards the rejected outcome, if there is one."""
        if not self.rejected:
            return None
        (outcome,) = self.rejected
        single = self._scoring.cutoff is not None
        extreme = least if single and not outcome else greatest
        problem = "does most to lower the score" if extreme is least else "adds most to the score"
        if not (parts := self._parts_of(0 if single else outcome)):
            return ex.Reason("the score is the same for every row", "")
        needed = ex.Step("adverse", self.wins(outcome))
        pushes = [
            _in_steps(f"push_{at + 1}", terms, lambda total: first_of([(needed, total)], _ZERO))
            for at, terms in enumerate(parts.values())
        ]
        hardest = ex.Step("hardest_push", extreme(pushes))
        branches: list[Branch] = [
            (ex.Equal(push, hardest), blame(name, problem))
            for name, push in zip(parts, pushes, strict=True)
        ]
        return first_of(branches[:-1], branches[-1][1])


class LoweredOutcome(Lowered):
    def __init__(self, scope: Scope, position: int, rule_id: int, region: Scored) -> None:
        super().__init__(scope, position, rule_id, region.conditions)
        assert scope.score is not None
        self._shared_score = scope.score
        self._contests = scope.score.contests(region.outcome)
        tests = tuple(map(_comparison, self._contests))
        self._wins = ex.AllOf(tests) if len(tests) > 1 else tests[0]
        self._require(self._wins)

    @cached_property
    def margin(self) -> ex.Expression:
        gap = least([ex.Binary("-", high, low) for low, high, _ in self._contests])
        return self._joint_margin(first_of([(self._wins, gap)], least([gap, ex.Number(-TINY)])))

    def _joint_reason(self, worst_term: ex.Expression) -> ex.Expression | None:
        return self._shared_score.reason or ex.Reason("", "")


def _comparison(contest: tuple[ex.Expression, ex.Expression, bool]) -> ex.Expression:
    low, high, strict = contest
    return ex.Below(low, high) if strict else ex.AtMost(low, high)


def _in_steps(
    name: str,
    terms: Sequence[ex.Expression],
    guarded: Callable[[ex.Expression], ex.Expression] = lambda total: total,
    divisor: float = 1.0,
) -> ex.Expression:
    carried: tuple[ex.Expression, ...] = ()
    size = max(_TERMS_PER_STEP, len(terms) // _MOST_STEPS)
    while len(terms) > size + 1:
        total = ex.Total((*carried, *terms[:size]))
        terms = terms[size:]
        carried = (ex.Step(f"{name}_before_{len(terms)}", guarded(total)),)
    return ex.Step(name, guarded(ex.Total((*carried, *terms) or (_ZERO,), divisor)))
