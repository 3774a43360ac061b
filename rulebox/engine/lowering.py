"""The one step from a rule set to expressions: its test, label, margin and reason.

Ties, missing values and the order of arithmetic are decided here, with `regions`, `reasons` and
`scores`, and nowhere else.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, filterfalse
from typing import NamedTuple, assert_never

from rulebox.engine import expression as ex
from rulebox.engine.checks import Gate
from rulebox.engine.expression import (
    Branch,
    among,
    first_of,
    greatest,
    least,
    lower_formula,
    one_of,
)
from rulebox.engine.ranking import ALWAYS, REASONS, Causes, further_reasons, reword
from rulebox.engine.reasons import Peers, condition_cause
from rulebox.engine.regions import (
    BEYOND,
    CHECK_STRENGTH,
    Cause,
    LoweredCheck,
    LoweredRule,
    Scope,
    lower_region,
)
from rulebox.engine.scores import LoweredOutcome, LoweredScore, LoweredSum
from rulebox.rules import (
    Condition,
    InputError,
    OrderedList,
    Plane,
    Regions,
    Score,
    Task,
    Vote,
    labels_are_disjoint,
)
from rulebox.rules.features import selects
from rulebox.rules.ruleset import RuleSet

_ZERO, _ONE = ex.Number(0.0), ex.Number(1.0)
_NOBODY = ex.Number(-1)
_NOTHING = ex.Nothing()
_FIRST_RULE = "The first rule that the row is in, or -1."
_NEARNESS = (
    "The nearest rule has the highest log10(1 + support) - (tests - tests passed).\n"
    "A bound that no other rule goes beyond is left out."
)
_RULE = "Among this rule's reasons, a value that is a whole width past its bound is tested first."


class Precedence(NamedTuple):
    """How a rule stands among several that accept a row: the lowest ``rank`` is told first.

    ``distance`` and ``votes`` are the figures behind the rank, where there are any.
    """

    rank: ex.Expression
    distance: ex.Expression = _NOTHING
    votes: ex.Expression = _NOTHING


class Program:
    """The expressions for a rule set's answers. Each is built when first asked for.

    ``regions`` has those of each rule, and ``sums`` those of each sum of a score. With
    ``by_first_rule``, every answer starts from the first rule that holds, so none is tested twice.
    """

    def __init__(self, rules: RuleSet, by_first_rule: bool = False) -> None:
        self.rules, self.gate, self._by_first_rule = rules, Gate(rules), by_first_rule
        conditions = chain.from_iterable(rule.region.conditions for rule in rules.rules)
        self.scope = Scope(rules.features, conditions, rules.shared_conditions, rules.penalty)
        self.derived = {
            feature.name: lower_formula(feature.formula)
            for feature in rules.derived_features
            if feature.formula is not None
        }
        self._score: LoweredScore | None = None
        self.sums: list[LoweredSum] = []
        self.regions: list[LoweredRule]
        match body := rules.body:
            case Regions() | OrderedList():
                self.regions = [lower_region(self.scope, *each) for each in enumerate(body.rules)]
            case Score():
                self._score = score = LoweredScore(self.scope, body)
                self.sums = score.sums
                positions = range(len(body.outcomes))
                self.regions = (
                    [LoweredRule(self.scope, 0, body.outcomes[0].id, body.conditions)]
                    if rules.task is Task.REGRESS
                    else [LoweredOutcome(self.scope, at, body, score) for at in positions]
                )
            case _:
                assert_never(body)

    @cached_property
    def accepts(self) -> ex.Expression:
        if not self.rules.checks and not self._by_first_rule:
            return self._in_a_rule
        return ex.Step("accepted", self.gate.test(self._in_a_rule))

    @cached_property
    def _in_a_rule(self) -> ex.Expression:
        """Whether the rules alone accept a row, whatever checks it breaks."""
        if self._score and self._score.rejected is None:
            return ex.Step("accepted", self.has_score)
        if self._by_first_rule:
            return ex.AtMost(ex.Number(0), self._first_rule)
        name = "in_a_rule" if self.rules.checks else "accepted"
        any_rule = ex.AnyOf(tuple(region.own_test for region in self.regions))
        return ex.Step(name, self.scope.after_shared(any_rule))

    @cached_property
    def _first_rule(self) -> ex.Expression:
        tests = [(region.own_test, ex.Number(region.id)) for region in self.regions]
        found = first_of(tests, _NOBODY)
        if self.scope.shared:
            found = first_of([(self.scope.all_shared, found)], _NOBODY)
        return ex.Step("first_rule", found, remark=_FIRST_RULE)

    @cached_property
    def _first_rule_decides(self) -> bool:
        if any(region.joint_tests for region in self.regions):
            return False
        return self.rules.overlap == "first" or self._never_compete

    @cached_property
    def _with_reasons(self) -> "Program":
        """The program that says least in giving reasons."""
        if self._by_first_rule or len(self.regions) == 1 or not self._first_rule_decides:
            return self
        return Program(self.rules, by_first_rule=True)

    @property
    def has_score(self) -> ex.Expression:
        """Whether a row has a score."""
        return self._score.applies if self._score else ex.AnyOf(())

    @cached_property
    def score(self) -> ex.Expression:
        """The only sum, or the largest."""
        if not self.sums:
            return _NOTHING
        return self._if_scored("score", greatest([each.total for each in self.sums]))

    def _if_scored(self, name: str, number: ex.Expression) -> ex.Expression:
        return ex.Step(name, first_of([(self.has_score, number)], _NOTHING))

    @cached_property
    def numbers(self) -> dict[str, ex.Expression]:
        """The answers that are numbers, by name."""
        if self._score is None or (scoring := self.rules.scoring) is None:
            return {}
        numbers = {"score": self.score}
        if scoring.regression:
            numbers["value"] = self._if_scored("value", self._score.source_number)
        if self.rules.task is Task.REGRESS and not scoring.link:
            del numbers["score"]
        return numbers

    @cached_property
    def probability(self) -> ex.Expression:
        """That of the last sum's class, within its entry in `tolerances`."""
        link = self.rules.scoring.link if self.rules.scoring else None
        if self._score is None or not link or not link.is_probability or len(self.sums) > 2:
            raise InputError(
                f"the rules of this {self.rules.provenance.method} hold no probability of one "
                "class against another; leave out --probability (probability= in Python)"
            )
        return self._if_scored("probability", self._score.source_number)

    @cached_property
    def tolerances(self) -> dict[str, float]:
        """`Link.rounding` for each answer that a power goes into. All others are exact."""
        link = self.rules.scoring.link if self.rules.scoring else None
        return dict.fromkeys(("value", "probability"), link.rounding) if link else {}

    @property
    def idle_answers(self) -> tuple[str, ...]:
        """The answers that say nothing of a row, and that tables and exports leave out."""
        return ("label", "rule", "margin") if self.rules.task is Task.REGRESS else ()

    @property
    def direction(self) -> ex.Expression:
        """The sign of the contributions that push a row towards its answer."""
        return self._score.direction if self._score else _ONE

    @property
    def terms_to_accept(self) -> int:
        """The most terms that one sum adds in order to tell whether a row is accepted."""
        if self._score is None or self._score.rejected is None:
            return 0
        return max(each.length for each in self.sums)

    def leaf_numbers(self) -> Iterator[tuple[tuple[float, ...], ex.Expression]]:
        """For each tree of the first sum: its leaves' training rows, and the leaf a row reaches."""
        return self.sums[0].leaf_numbers() if self.sums else iter(())

    def answers(self, reasons: bool, probability: bool = False) -> dict[str, ex.Expression]:
        """What an export gives for each row, by the name of its column after ``rulebox_``."""
        if reasons and self._with_reasons is not self:
            return self._with_reasons.answers(reasons, probability)
        answers = {"accepted": self.accepts, "label": self.label}
        if reasons:
            answers |= {"rule": self.rule, **self.reasons}
        answers |= self.numbers
        if probability:
            answers["probability"] = self.probability
        return {name: each for name, each in answers.items() if name not in self.idle_answers}

    @cached_property
    def margin(self) -> ex.Expression:
        return self.gate.margin(self._rules_margin)

    @cached_property
    def _rules_margin(self) -> ex.Expression:
        return ex.Step("margin", greatest([region.margin for region in self.regions]))

    @cached_property
    def label(self) -> ex.Expression:
        rules = self.rules
        labels = {value: ex.Label(at, value) for at, value in enumerate(rules.labels)}
        rejected = ex.Label(len(labels), rules.rejected_label)
        if len(labels) == 1:
            return first_of([(self.accepts, labels[rules.labels[0]])], rejected)
        if self._by_first_rule:
            ids: dict[ex.Label, list[int]] = defaultdict(list)
            for rule in rules.rules:
                ids[labels[rule.label]].append(rule.id)
            by_rule = [(among(self._first_rule, own), label) for label, own in ids.items()]
            return self.gate.label(first_of(by_rule, rejected), rejected)
        if rules.vote is not None:
            winners = [
                (ex.Equal(self._vote_winner, ex.Number(x.position)), x) for x in labels.values()
            ]
            return self.gate.label(first_of(winners, rejected), rejected)
        answers = [labels[rule.label] for rule in rules.rules]
        wins = [region.inside for region in self.regions] if self._never_compete else self._wins
        return self.gate.label(first_of(list(zip(wins, answers, strict=True)), rejected), rejected)

    @cached_property
    def _never_compete(self) -> bool:
        """Whether no row is in rules of two labels, as in a tree. Then no margin is needed."""
        return len(self.rules.labels) == 1 or labels_are_disjoint(self.rules)

    @cached_property
    def nearness(self) -> list[ex.Expression]:
        """For each rule, how well it explains a rejected row."""
        found: list[ex.Expression] = []
        for rule, region, peers in zip(self.rules.rules, self.regions, self._peers, strict=True):
            value = first_of([(self._in_a_rule, ex.Number(0))], peers.nearness(region, rule.rows))
            found.append(ex.Step(f"nearness_{rule.id}", value, remark=_NEARNESS))
        return found

    @cached_property
    def rule(self) -> ex.Expression:
        """The id of the rule that decides an accepted row, or is nearest to a rejected one."""
        ids = [ex.Number(rule.id) for rule in self.rules.rules]
        if len(ids) == 1:
            return ids[0]
        if self._by_first_rule:
            deciding = self._first_rule
        elif self._first_rule_decides:
            deciding = one_of([(region.inside, ex.Number(region.id)) for region in self.regions])
        else:
            deciding = one_of(list(zip(self._wins, ids, strict=True)))
        best = ex.Step("nearness", greatest(self.nearness))
        tests = [ex.Equal(best, each) for each in self.nearness]
        nearest = one_of(list(zip(tests, ids, strict=True)))
        remark = "" if any(region.joint_tests for region in self.regions) else _RULE
        return ex.Step("rule", first_of([(self._in_a_rule, deciding)], nearest), remark=remark)

    @cached_property
    def reason(self) -> ex.Expression:
        """The main reason why a row is rejected."""
        return reword(self._main_reason, self.rules.reason_texts)

    @cached_property
    def reasons(self) -> dict[str, ex.Expression]:
        """The main reason and those after it, by the name of each one's column."""
        reasons = [self.reason]
        if self.rules.max_reasons > 1:
            reasons += further_reasons(self.rules, self._main_reason, self._causes())
        return dict(zip(REASONS, reasons, strict=False))

    def _causes(self) -> Causes:
        """Broken checks, and the conditions that the row's rule fails or else its joint test."""
        causes: dict[str, list[tuple[ex.Expression, Cause]]] = defaultdict(list)
        for check, (is_broken, reason) in zip(self.rules.checks, self.gate.reasons(), strict=True):
            causes[check.column].append((is_broken, Cause(CHECK_STRENGTH, reason)))
        for name, cause in self._score.causes.items() if self._score else ():
            causes[name].append((self.has_score, cause))
        users: dict[Condition, list[ex.Expression]] = defaultdict(list)
        for rule, region, chosen in zip(self.rules.rules, self.regions, self._chosen, strict=True):
            # Another machine's rule is no reason, even after a broken check.
            selected = [test for condition, test in region.tests.items() if selects(condition)]
            is_own = ex.AllOf((chosen, *selected)) if selected and self.rules.checks else chosen
            is_met = ex.Step(f"meets_{rule.id}", ex.AllOf((chosen, *region.tests.values())))
            for name, cause in region.joint_causes.items():
                causes[name].append((is_met, cause))
            for condition in filterfalse(selects, region.tests):
                users[condition].append(is_own)
        for condition, tests in users.items():
            is_used = ALWAYS if tests == self._chosen else ex.AnyOf(tuple(tests))
            window = self.scope.features[condition.feature].window
            cause = condition_cause(condition, self.scope.tests[condition], window)
            causes[condition.feature].append((is_used, cause))
        return causes

    @cached_property
    def _main_reason(self) -> ex.Expression:
        worst_term = self._worst_term()
        branches: list[Branch] = [*self.gate.reasons(), (self._in_a_rule, ex.Reason("", ""))]
        groups = list(dict.fromkeys(self._peers))
        for peers in groups:
            own = peers.reason(self.rule, worst_term)
            if own and len(groups) > 1:
                own = [(among(self.rule, [region.id for region in peers.regions]), one_of(own))]
            branches += own
        return one_of(branches)

    def checks(self, position: int) -> list[LoweredCheck]:
        """The check of each condition of one rule, in the order of the features."""
        checks = self._peers[position].checks
        return [checks[condition] for condition in self.regions[position].tests]

    @cached_property
    def precedence(self) -> list[Precedence]:
        """For each rule, how it stands among several that accept a row. Margins settle ties."""
        match overlap := self.rules.overlap:
            case "first":
                return [Precedence(ex.Number(at)) for at in range(len(self.regions))]
            case "nearest":
                return [Precedence(region.total, region.total) for region in self.regions]
            case "margin":
                return [Precedence(_ZERO)] * len(self.regions)
            case "vote":
                by_label = {
                    label: Precedence(ex.Binary("-", _ZERO, votes), votes=votes)
                    for label, votes in zip(self.rules.labels, self._votes, strict=True)
                }
                return [by_label[rule.label] for rule in self.rules.rules]
            case _:
                assert_never(overlap)

    @cached_property
    def _peers(self) -> list[Peers]:
        """For each rule, those that are for the same rows."""
        groups: dict[object, list[int]] = {}
        for position, region in enumerate(self.regions):
            groups.setdefault(tuple(filter(selects, region.tests)), []).append(position)
        found: dict[int, Peers] = {}
        for number, members in enumerate(groups.values(), start=1):
            peers = Peers(self.scope, number, [self.regions[at] for at in members])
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
        match overlap := self.rules.overlap:
            case "first":
                return [region.inside for region in self.regions]
            case "nearest":
                return self._nearest_wins()
            case "margin":
                margins = [region.margin_inside for region in self.regions]
                best = ex.Step("best_margin", greatest([_ZERO, *margins]))
                return [ex.Equal(margin, best) for margin in margins]
            case "vote":
                return self._vote_wins()
            case _:
                assert_never(overlap)

    def _vote_wins(self) -> list[ex.Expression]:
        """The best margin wins among the rules of the label that won the vote."""
        positions = {label: ex.Number(at) for at, label in enumerate(self.rules.labels)}
        contenders = [
            (ex.Equal(self._vote_winner, positions[rule.label]), region.margin_inside)
            for rule, region in zip(self.rules.rules, self.regions, strict=True)
        ]
        margins = [first_of([branch], ex.Number(-1.0)) for branch in contenders]
        best = ex.Step("winning_margin", greatest(margins))
        return [ex.AllOf((won, ex.Equal(margin, best))) for won, margin in contenders]

    def _nearest_wins(self) -> list[ex.Expression]:
        distances = [first_of([(r.inside, r.total)], BEYOND) for r in self.regions]
        nearest = ex.Step("nearest", least(distances))
        return [ex.AllOf((r.inside, ex.Equal(r.total, nearest))) for r in self.regions]

    @cached_property
    def _candidates(self) -> list[ex.Expression]:
        """For each label, whether one of its rules accepts the row."""
        inside: dict[object, list[ex.Expression]] = {label: [] for label in self.rules.labels}
        for rule, region in zip(self.rules.rules, self.regions, strict=True):
            inside[rule.label].append(region.inside)
        return [
            ex.Step(f"candidate_{at + 1}", ex.AnyOf(tuple(tests)))
            for at, tests in enumerate(inside.values())
        ]

    @cached_property
    def _votes(self) -> list[ex.Expression]:
        """For each label, the pairs it wins against other candidates, or -1 if it is not one."""
        vote = self.rules.vote
        won: list[list[ex.Expression]] = [[] for _ in self._candidates]
        if vote is not None:
            for plane in vote.planes:
                pair = [self.rules.labels.index(label) for label in (plane.first, plane.second)]
                winner = self._duel(vote, plane, *pair)
                for position in pair:
                    won[position].append(ex.Equal(winner, ex.Number(position)))
        counts = [ex.Count(tuple(tests)) if tests else ex.Number(0) for tests in won]
        return [
            ex.Step(f"votes_{at + 1}", first_of([(candidate, count)], _NOBODY))
            for at, (candidate, count) in enumerate(zip(self._candidates, counts, strict=True))
        ]

    def _duel(self, vote: Vote, plane: Plane, first: int, second: int) -> ex.Expression:
        """The position of the label that a plane votes for. It abstains without its features."""
        dot = ex.Dot(*self.scope.drop_unweighted(vote.origin, plane.weights))
        contested = [self._candidates[first], self._candidates[second]]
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
    def _vote_winner(self) -> ex.Expression:
        """The position of the label with the most votes, or -1 for a rejected row."""
        most = ex.Step("most_votes", greatest([ex.Number(0), *self._votes]))
        leaders = [(ex.Equal(votes, most), ex.Number(at)) for at, votes in enumerate(self._votes)]
        return ex.Step("voted", first_of(leaders, _NOBODY))
