"""The one step from a rule set to expressions.

Ties, missing values and the order of arithmetic are decided here and in the two modules that this
one calls, and nowhere else.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, compress

from rulebox.rules import expression as ex
from rulebox.rules.disjoint import labels_are_disjoint
from rulebox.rules.lowered_regions import (
    LoweredBox,
    LoweredSphere,
    SphereGuard,
    condition_test,
    first_of,
    greatest,
    least,
)
from rulebox.rules.regions import Box, Sphere
from rulebox.rules.ruleset import Plane, RuleSet, Vote

_NOBODY = ex.Number(-1)


class Program:
    """The expressions for a rule set's answers. Each is built when first asked for."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        self._features = {feature.name: feature for feature in rules.features}
        self._order = {name: at for at, name in enumerate(self._features)}
        self._guards: dict[tuple[str, ...], SphereGuard] = {}
        # The leaves of a tree, and the boxes of a grid, repeat a few conditions many times.
        boxes = [rule.region for rule in rules.rules if isinstance(rule.region, Box)]
        uses = Counter(chain.from_iterable(box.conditions for box in boxes))
        self._tests = {c: condition_test(c, self._features[c.feature]) for c in uses}
        self.repeated_tests = [self._tests[c] for c, count in uses.most_common() if count > 1]
        self.regions = tuple(self._lower(at) for at in range(len(rules)))

    def _lower(self, position: int) -> LoweredBox | LoweredSphere:
        rule = self.rules.rules[position]
        if isinstance(rule.region, Box):
            conditions = sorted(rule.region.conditions, key=lambda c: self._order[c.feature])
            tests = {condition: self._tests[condition] for condition in conditions}
            return LoweredBox(position, rule.id, tests, self.rules.penalty)
        return self._lower_sphere(position, rule.id, rule.region)

    def _lower_sphere(self, position: int, rule_id: int, sphere: Sphere) -> LoweredSphere:
        distance = ex.Distance(*self._weighted(sphere.centre, sphere.weights), sphere.metric)
        if distance.features not in self._guards:
            self._guards[distance.features] = SphereGuard(len(self._guards) + 1, distance.features)
        guard = self._guards[distance.features]
        return LoweredSphere(position, rule_id, sphere, distance, guard, self.rules.penalty)

    def _weighted(
        self, centre: Sequence[float], weights: Sequence[float]
    ) -> tuple[tuple[str, ...], tuple[float, ...], tuple[float, ...]]:
        """Drop the features of zero weight: they take no place in the order of a sum."""
        return (
            tuple(compress(self._features, weights)),
            tuple(compress(centre, weights)),
            tuple(compress(weights, weights)),
        )

    @cached_property
    def accepts(self) -> ex.Expression:
        return ex.Step("accepted", ex.AnyOf(tuple(region.inside for region in self.regions)))

    @cached_property
    def margin(self) -> ex.Expression:
        return ex.Step("margin", greatest([region.margin for region in self.regions]))

    @cached_property
    def label(self) -> ex.Expression:
        rules = self.rules
        labels = {value: ex.Label(at, value) for at, value in enumerate(rules.labels)}
        rejected = ex.Label(len(labels), rules.rejected_label)
        if len(labels) == 1:
            return first_of([(self.accepts, labels[rules.labels[0]])], rejected)
        if rules.vote is not None:
            winners = [(ex.Equal(self._voted, ex.Number(x.position)), x) for x in labels.values()]
            return first_of(winners, rejected)
        # Where no two labels overlap, as in a tree, margins need not be computed at all.
        disjoint = labels_are_disjoint(rules)
        wins = [region.inside for region in self.regions] if disjoint else self._wins
        answers = [labels[rule.label] for rule in rules.rules]
        return first_of(list(zip(wins, answers, strict=True)), rejected)

    @cached_property
    def rule(self) -> ex.Expression:
        """The id of the rule that decides an accepted row, or is nearest to a rejected one."""
        ids = [ex.Number(rule.id) for rule in self.rules.rules]
        if len(ids) == 1:
            return ids[0]
        nearest: list[ex.Expression] = [
            ex.Equal(region.margin, self.margin) for region in self.regions
        ]
        branches = list(zip(nearest, ids, strict=True))[:-1]
        if self.rules.overlap != "margin":
            branches = [*zip(self._wins, ids, strict=True), *branches]
        return ex.Step("rule", first_of(branches, ids[-1]))

    @cached_property
    def reason(self) -> ex.Expression:
        """The main reason why the nearest rule rejects a row."""
        worst_term = self._worst_term()
        reasons = [region.reason(worst_term) for region in self.regions]
        branches = [(self.accepts, ex.Reason("", "")), *zip(self._chosen, reasons, strict=True)]
        return first_of(branches[:-1], reasons[-1])

    @cached_property
    def _chosen(self) -> list[ex.Expression]:
        return [ex.Equal(self.rule, ex.Number(rule.id)) for rule in self.rules.rules]

    def _worst_term(self) -> ex.Expression:
        """The largest term of the chosen sphere's distance: one step serves all spheres."""
        branches = [
            (ex.AllOf((chosen, region.guard.in_range)), greatest(region.terms))
            for chosen, region in zip(self._chosen, self.regions, strict=True)
            if isinstance(region, LoweredSphere)
        ]
        return ex.Step("worst_term", first_of(branches, ex.Number(0.0)))

    @cached_property
    def _wins(self) -> list[ex.Expression]:
        """A test for each rule. The first that holds decides the row; none holds if rejected."""
        if self.rules.overlap == "nearest":
            return self._nearest_wins()
        if self.rules.overlap == "margin":
            best = self.margin
            contends: list[ex.Expression] = [ex.AtMost(ex.Number(0.0), best)] * len(self.regions)
        else:
            positions = {label: ex.Number(at) for at, label in enumerate(self.rules.labels)}
            contends = [ex.Equal(self._voted, positions[rule.label]) for rule in self.rules.rules]
            margins = [
                first_of([(test, region.margin)], ex.Number(-1.0))
                for test, region in zip(contends, self.regions, strict=True)
            ]
            best = ex.Step("winning_margin", greatest(margins))
        return [
            ex.AllOf((test, ex.Equal(region.margin, best)))
            for test, region in zip(contends, self.regions, strict=True)
        ]

    def _nearest_wins(self) -> list[ex.Expression]:
        spheres = [region for region in self.regions if isinstance(region, LoweredSphere)]
        nearest = ex.Step("nearest", least([sphere.distance_if_inside for sphere in spheres]))
        return [ex.AllOf((s.inside, ex.Equal(s.distance, nearest))) for s in spheres]

    @cached_property
    def candidates(self) -> list[ex.Expression]:
        """For each label, whether one of its rules accepts the row."""
        inside: dict[object, list[ex.Expression]] = {label: [] for label in self.rules.labels}
        for rule, region in zip(self.rules.rules, self.regions, strict=True):
            inside[rule.label].append(region.inside)
        return [
            ex.Step(f"candidate_{at + 1}", ex.AnyOf(tuple(tests)))
            for at, tests in enumerate(inside.values())
        ]

    @cached_property
    def votes(self) -> list[ex.Expression]:
        """For each label, the pairs it wins against other candidates, or -1 if it is not one."""
        vote = self.rules.vote
        won: list[list[ex.Expression]] = [[] for _ in self.candidates]
        if vote is not None:
            for plane in vote.planes:
                pair = [self.rules.labels.index(label) for label in (plane.first, plane.second)]
                winner = self._duel(vote, plane, *pair)
                for position in pair:
                    won[position].append(ex.Equal(winner, ex.Number(position)))
        counts = [ex.Count(tuple(tests)) if tests else ex.Number(0) for tests in won]
        return [
            ex.Step(f"votes_{at + 1}", first_of([(candidate, count)], _NOBODY))
            for at, (candidate, count) in enumerate(zip(self.candidates, counts, strict=True))
        ]

    def _duel(self, vote: Vote, plane: Plane, first: int, second: int) -> ex.Expression:
        """The position of the label that a plane votes for. It abstains without its features."""
        dot = ex.Dot(*self._weighted(vote.origin, plane.weights))
        contested = [self.candidates[first], self.candidates[second]]
        if dot.features and not self._checked_by_every_rule(dot.features):
            contested.append(ex.InRange(dot.features))
        # A rounded sum keeps its sign, so this is exactly `dot + bias <= 0`.
        loses = ex.AtMost(dot if dot.features else ex.Number(0.0), ex.Number(0.0 - plane.bias))
        winner = first_of([(loses, ex.Number(second))], ex.Number(first))
        duel = first_of([(ex.AllOf(tuple(contested)), winner)], _NOBODY)
        return ex.Step(f"duel_{first + 1}_{second + 1}", duel)

    def _checked_by_every_rule(self, features: tuple[str, ...]) -> bool:
        spheres_only = all(isinstance(region, LoweredSphere) for region in self.regions)
        return spheres_only and all(set(features).issubset(guard) for guard in self._guards)

    @cached_property
    def _voted(self) -> ex.Expression:
        """The position of the label with the most votes, or -1 for a rejected row."""
        most = ex.Step("most_votes", greatest([ex.Number(0), *self.votes]))
        leaders = [(ex.Equal(votes, most), ex.Number(at)) for at, votes in enumerate(self.votes)]
        return ex.Step("voted", first_of(leaders, _NOBODY))
