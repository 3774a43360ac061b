"""The one step from a rule set to expressions.

Ties, missing values and the order of arithmetic are decided here and in the regions that this
step asks, and nowhere else.
"""

from functools import cached_property
from itertools import chain

from rulebox.rules import expression as ex
from rulebox.rules.blame import Peers, nearness
from rulebox.rules.conditions import selects
from rulebox.rules.derivation import derivation
from rulebox.rules.disjoint import labels_are_disjoint
from rulebox.rules.regions import LoweredScore
from rulebox.rules.regions.lowered import BEYOND, Branch, Scope, first_of, greatest, least
from rulebox.rules.ruleset import Plane, RuleSet, Vote

_NOBODY = ex.Number(-1)


class Program:
    """The expressions for a rule set's answers. Each is built when first asked for."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        conditions = chain.from_iterable(rule.region.conditions for rule in rules.rules)
        self.scope = Scope(rules.features, conditions, rules.shared_conditions, rules.penalty)
        self.derived = {
            feature.name: derivation(feature.formula)
            for feature in rules.derived_features
            if feature.formula is not None
        }
        if rules.scoring is not None:
            outcomes = [rule.region.scored_as for rule in rules.rules]
            self.scope.score = LoweredScore(self.scope, rules.scoring, outcomes)
        self.regions = tuple(
            rule.region.lower(self.scope, position, rule.id)
            for position, rule in enumerate(rules.rules)
        )

    @cached_property
    def accepts(self) -> ex.Expression:
        if self.scope.score and not self.scope.score.rejected:
            return ex.Step("accepted", self.has_score)
        any_rule = ex.AnyOf(tuple(region.own_test for region in self.regions))
        return ex.Step("accepted", self.scope.after_shared(any_rule))

    @cached_property
    def has_score(self) -> ex.Expression:
        """The conditions of a score's rules, which are the same in all."""
        own = () if self.scope.shared else self.regions[0].tests.values()
        return self.scope.after_shared(ex.AllOf(tuple(own)))

    @cached_property
    def score(self) -> ex.Expression:
        """The only sum, or the largest."""
        assert self.scope.score is not None
        best = greatest(self.scope.score.sums)
        return ex.Step("score", first_of([(self.has_score, best)], ex.Nothing()))

    def answers(self, reasons: bool) -> dict[str, ex.Expression]:
        """What an export gives for each row, by the name of its column after ``rulebox_``."""
        return {
            "accepted": self.accepts,
            "label": self.label,
            **({"rule": self.rule, "reason": self.reason} if reasons else {}),
            **({"score": self.score} if self.scope.score else {}),
        }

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
    def nearness(self) -> list[ex.Expression]:
        """For each rule, how well it explains a rejected row. Only such rows may reach these."""
        return [*map(nearness, self.rules.rules, self.regions)]

    @cached_property
    def rule(self) -> ex.Expression:
        """The id of the rule that decides an accepted row, or is nearest to a rejected one."""
        ids = [ex.Number(rule.id) for rule in self.rules.rules]
        if len(ids) == 1:
            return ids[0]

        def first(tests: list[ex.Expression]) -> ex.Expression:
            return first_of(list(zip(tests, ids, strict=True))[:-1], ids[-1])

        best = ex.Step("nearness", first_of([(self.accepts, BEYOND)], greatest(self.nearness)))
        nearest = first([ex.Equal(each, best) for each in self.nearness])
        winners = self._wins
        if self.rules.overlap == "margin":
            winners = [ex.Equal(region.margin, self.margin) for region in self.regions]
        return ex.Step("rule", first_of([(self.accepts, first(winners))], nearest))

    @cached_property
    def reason(self) -> ex.Expression:
        """The main reason why the nearest rule rejects a row."""
        worst_term = self._worst_term()
        branches: list[Branch] = [(self.accepts, ex.Reason("", ""))]
        for peers in dict.fromkeys(self.peers):
            branches.append((ex.AnyOf(peers.chosen), peers.reason(worst_term)))
        return first_of(branches[:-1], branches[-1][1])

    @cached_property
    def peers(self) -> list[Peers]:
        """For each rule, those that are for the same rows."""
        groups: dict[object, list[int]] = {}
        for position, region in enumerate(self.regions):
            groups.setdefault(tuple(filter(selects, region.tests)), []).append(position)
        found: dict[int, Peers] = {}
        for number, members in enumerate(groups.values(), start=1):
            regions = [self.regions[at] for at in members]
            peers = Peers(self.scope, number, regions, [self._chosen[at] for at in members])
            found |= dict.fromkeys(members, peers)
        return [found[at] for at in range(len(self.regions))]

    @cached_property
    def _chosen(self) -> list[ex.Expression]:
        return [ex.Equal(self.rule, ex.Number(rule.id)) for rule in self.rules.rules]

    def _worst_term(self) -> ex.Expression:
        """The largest term of the chosen rule's sum: one step serves all rules."""
        branches = [
            (ex.AllOf((chosen, region.guard.in_range)), term)
            for chosen, region in zip(self._chosen, self.regions, strict=True)
            if region.guard and (term := region.largest_term)
        ]
        return ex.Step("worst_term", first_of(branches, ex.Number(0.0)))

    @cached_property
    def _wins(self) -> list[ex.Expression]:
        """A test for each rule. The first that holds decides the row; none holds if rejected."""
        if self.rules.overlap == "first":
            return [region.inside for region in self.regions]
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
        distances = [first_of([(r.inside, r.total)], BEYOND) for r in self.regions]
        nearest = ex.Step("nearest", least(distances))
        return [ex.AllOf((r.inside, ex.Equal(r.total, nearest))) for r in self.regions]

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
        dot = ex.Dot(*self.scope.weighted(vote.origin, plane.weights))
        contested = [self.candidates[first], self.candidates[second]]
        if dot.features and not self._checked_by_every_rule(dot.features):
            contested.append(ex.InRange(dot.features))
        # A rounded sum keeps its sign, so this is exactly `dot + bias <= 0`.
        loses = ex.AtMost(dot if dot.features else ex.Number(0.0), ex.Number(0.0 - plane.bias))
        winner = first_of([(loses, ex.Number(second))], ex.Number(first))
        duel = first_of([(ex.AllOf(tuple(contested)), winner)], _NOBODY)
        return ex.Step(f"duel_{first + 1}_{second + 1}", duel)

    def _checked_by_every_rule(self, features: tuple[str, ...]) -> bool:
        guards = {region.guard for region in self.regions}
        return all(guard and set(features).issubset(guard.required) for guard in guards)

    @cached_property
    def _voted(self) -> ex.Expression:
        """The position of the label with the most votes, or -1 for a rejected row."""
        most = ex.Step("most_votes", greatest([ex.Number(0), *self.votes]))
        leaders = [(ex.Equal(votes, most), ex.Number(at)) for at, votes in enumerate(self.votes)]
        return ex.Step("voted", first_of(leaders, _NOBODY))
