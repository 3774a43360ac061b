"""What is said of a rule set differently for each body. That of a score is in `scores`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import assert_never

from rulebox.explain.changes import Change
from rulebox.explain.reasons import Candidate, RowReasons
from rulebox.report.blocks import Block, Bullets, Card, Cards, Folded, Heading, TableBlock, Text
from rulebox.report.describe.rule_summary import (
    fidelity_blocks,
    ordered_rules,
    rule_summary,
    worked_example,
)
from rulebox.report.describe.rules import (
    Sharing,
    by_support,
    describe_shapes,
    formula_blocks,
    has_axes,
    leading_rules,
    rule_cards,
    within_lines,
)
from rulebox.report.describe.scores import ScorePresentation, ValuePresentation
from rulebox.report.wording import (
    answer_name,
    answer_text,
    class_name,
    joined,
    short_number,
    task_words,
    told_apart,
)
from rulebox.rules import (
    OrderedList,
    Regions,
    Rule,
    RuleSet,
    Score,
    Task,
    Value,
    Vote,
    counted,
    number_text,
    quoted,
)

_NOTEBOOK_RULES = 12
_NOTEBOOK_LINES = 800
_OVERLAPS = {
    "margin": "the one with the most room to spare wins",
    "nearest": "the nearest centre wins",
    "vote": "linear classifiers vote between them",
    "first": "the first in order wins",
}

_MOST_OPEN = 24
_OPEN_OF_MANY = 10
_MOST_LINES = 10_000


class RegionsPresentation:
    """How rules in no order read: on a screen, in a report, and as the answer to a row."""

    ranking_limit = "The margin ranks rows. It is not a probability."
    which_rule = "one"

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules

    def size_text(self) -> str:
        """Such as ``2 boxes and 1 sphere``."""
        kinds = Counter((rule.region.noun, rule.region.plural) for rule in self.rules.rules)
        return joined(counted(count, *nouns) for nouns, count in sorted(kinds.items()))

    def answer_sentences(self) -> Iterator[str]:
        rules = self.rules
        rejected = quoted(rules.rejected_label)
        labels = joined([quoted(label) for label in rules.labels])
        match rules.task:
            case Task.CLASSIFY | Task.REGRESS:
                yield (
                    f"A row takes the class of the {self.which_rule} rule that it meets. The "
                    f"classes are {labels}."
                )
            case Task.DETECT | Task.FILTER:
                which = "the rule" if len(rules) == 1 else "any rule"
                if rules.checks:
                    which += " that keeps every check"
                yield f"A row inside {which} is {labels}; every other row is {rejected}."
            case Task.CLASSIFY_WITH_UNKNOWN:
                classes = f"{len(rules.labels):,} classes ({labels})"
                broken = ", or that breaks a check," if rules.checks else ""
                yield f"It knows {classes}; a row in no rule{broken} is {rejected}."
                yield self._overlap_text()
            case _:
                assert_never(rules.task)

    def _overlap_text(self) -> str:
        return f"Where rules of several classes accept a row, {_OVERLAPS[self.rules.overlap]}."

    def summary(self, ranked: Sequence[str]) -> Iterator[Block]:
        """What suits one screen. ``ranked`` names the features, with those to show first."""
        # The leaves of a tree are read one at a time.
        return rule_summary(self.rules, ranked, may_compare=self.rules.task is not Task.CLASSIFY)

    def in_full(self) -> Iterator[Block]:
        yield from describe_shapes(self.rules)
        yield from formula_blocks(self.rules)
        yield rule_cards(self.rules, by_support(self.rules))

    def in_a_notebook(self) -> Iterator[Block]:
        rules = self.rules
        shown = within_lines(rules, rules.rules[:_NOTEBOOK_RULES], _NOTEBOOK_LINES)
        yield from formula_blocks(rules)
        yield rule_cards(rules, shown)
        if hidden := len(rules) - len(shown):
            yield Text(f"{counted(hidden, 'more rule')}: see to_pandas().", "aside")

    def in_a_report(self) -> Iterator[Block]:
        rules = self.rules
        yield " ".join(self._how_to_read())
        yield from formula_blocks(rules)
        shown, folded = self._listed_rules()
        if example := list(worked_example(rules, shown)):
            yield from (*example, Heading("Each rule"))
        if 0 < len(shown) < len(rules):
            first = f"The first {len(shown)} of the {len(rules):,} rules"
            yield Text(f"{first} are the best supported by label.", "aside")
        if shown:
            yield rule_cards(rules, shown)
        if folded:
            cards = rule_cards(rules, folded, before=shown)
            yield Folded(counted(len(folded), "more rule"), [cards])
        if unlisted := len(rules) - len(shown) - len(folded):
            yield Text(
                f"The report holds up to {_MOST_LINES:,} lines of rules, which leaves out "
                f"{counted(unlisted, 'rule')}. The rule file holds every rule in full, and the "
                "record gives the command that writes it.",
                "warning",
            )
        yield from fidelity_blocks(rules)
        if rules.vote and self._lists_vote():
            yield from _vote_blocks(rules, rules.vote)

    def _how_to_read(self) -> Iterator[str]:
        yield from describe_shapes(self.rules)
        if Sharing(self.rules).families:
            yield "Conditions that rules share are listed once, after the rules."
        yield from self._how_to_choose()
        if not self._lists_vote():
            yield "The rule file lists those classifiers."
        yield "Every number in the tables is exactly the one that runs."

    def _how_to_choose(self) -> Iterator[str]:
        if self.rules.task is Task.CLASSIFY_WITH_UNKNOWN:
            yield self._overlap_text()

    def _listed_rules(self) -> tuple[list[Rule], list[Rule]]:
        """The rules that the page shows at once, and those that it folds away. Paper has both."""
        rules = self.rules
        first = list(rules.rules)
        if len(rules) > _MOST_OPEN:
            first = leading_rules(rules, _OPEN_OF_MANY)
        leading = {rule.id for rule in first}
        rest = [rule for rule in rules.rules if rule.id not in leading]
        listed = within_lines(rules, [*first, *rest], _MOST_LINES)
        return listed[: len(first)], listed[len(first) :]

    def _lists_vote(self) -> bool:
        return len(self.rules.planes) * len(self.rules.features) <= _MOST_LINES

    def what_is_signed(self) -> Block:
        """Whether the printed report holds all of the model."""
        listed = sum(map(len, self._listed_rules()))
        if listed == len(self.rules) and self._lists_vote():
            held = "the rule" if listed == 1 else f"all {listed:,} rules"
            return f"The printed report holds {held}."
        held = f"{listed:,} of the {counted(len(self.rules), 'rule')}"
        if not self._lists_vote():
            held += ", and not the vote between them"
        return Text(f"The report holds {held}. Keep the rule file with it.", "warning")

    def sql_form(self) -> str:
        """The simplest form of SQL that gives the whole answer. A filter gives no labels."""
        return "where" if len(self.rules.labels) == 1 else "select"

    def record(self) -> dict[str, object]:
        """The body's keys in a JSON document."""
        return {"overlap": self.rules.overlap, "rules": by_support(self.rules)}

    def outlier_limit(self) -> str:
        return task_words(self.rules).limit

    def unusual_values(self, optional: Sequence[str]) -> Iterator[str]:
        """What becomes of missing, huge and new values. ``optional`` features may be missing."""
        rules = self.rules
        if optional:
            yield (
                f"Some rules allow a missing value in {joined(optional)}, and their tables say so. "
                "Anywhere else, a missing value fails each rule that uses the feature."
            )
        else:
            yield "A missing value fails each rule that uses the feature. Nothing is filled in."
        yield (
            "Infinity, and any number beyond ±1e50, fails each rule that uses the feature. A row "
            f"that fails every rule is rejected as {answer_name(rules, rules.rejected_label)}."
        )
        if rules.derived_features:
            yield (
                "A formula is missing if one of its columns is. Division by zero fails each rule "
                "that uses the formula."
            )
        if any(feature.kind == "category" for feature in rules.used_features):
            yield (
                "Categories must match exactly, in case and spaces. A new one fails a list of "
                "allowed categories, and passes a list of excluded ones."
            )

    def row_story(
        self, rule: Rule, row: RowReasons, reasons: Sequence[str], most: int | None
    ) -> Iterator[Block]:
        """A row's answer, its ``reasons``, and why its rule won if several accept it."""
        yield " ".join([f"{answer_text(self.rules, row.label)}.", *self._verdict(rule, row)])
        yield Bullets(reasons)
        if row.candidates:
            yield Text(self._contest_text(row, most), "aside")

    def _verdict(self, rule: Rule, row: RowReasons) -> Iterator[str]:
        rules, named = self.rules, f"rule {rule.id}"
        if not row.accepted and len(rules) > 1:
            whose = f"{quoted(rule.label)}, " if len(rules.labels) > 1 else ""
            named += f" ({whose}the nearest)"
        if broken := sum(check.check is not None for check in row.failed):
            yield f"It breaks {counted(broken, 'check')}."
        if failures := sum(check.condition is not None for check in row.failed):
            conditions = counted(len(rule.region.conditions), "condition")
            yield f"It fails {failures:,} of {conditions} of {named}."
            named = "that rule"
        if rule.region.norm is None:
            if row.accepted:
                yield f"It meets every condition of {named}."
        elif row.distance is None:
            yield f"Its distance from {named} cannot be measured."
        else:
            distance, radius = told_apart(row.distance, rule.region.axes(rules.names).radius)
            side = "beyond" if is_too_far(rules, rule, row) else "within"
            yield f"It lies {distance} from the centre of {named}, {side} the radius of {radius}."

    def no_change_text(self, row: RowReasons) -> str:
        return f"No change was found that puts it inside rule {row.rule}."

    def change_text(self, rule: Rule, change: Change, edits: str) -> str:
        inside = f"inside rule {change.rule}, "
        if change.label != rule.label:
            inside += "where it overlaps another, "
        return (
            f"Smallest change (size {change.size:.3g}): {edits}. "
            f"It is then {inside}and accepted as {answer_name(self.rules, change.label)}."
        )

    def _contest_text(self, row: RowReasons, most: int | None) -> str:
        """Why the row's rule won, among several that accept it."""
        best: dict[Value, Candidate] = {}
        for candidate in row.candidates:
            best.setdefault(candidate.label, candidate)
        if len(best) == 1:
            others = [str(candidate.rule) for candidate in row.candidates[1:]]
            noun = "rule" if len(others) == 1 else "rules"
            return f"It is also inside {noun} {joined(others, most)}."
        rivals = list(best.values())
        if self.rules.overlap == "vote":
            why, figures = "it has the most votes", [each.votes or 0.0 for each in rivals]
            texts = [counted(each.votes or 0, "vote") for each in rivals]
        elif self.rules.overlap == "nearest":
            why, figures = "its centre is nearest", [each.distance or 0.0 for each in rivals]
            texts = _figure_texts("distance", figures)
        else:
            why, figures = "its margin is the greatest", [each.margin for each in rivals]
            texts = _figure_texts("margin", figures)
        if figures[0] == figures[1]:
            why = "it comes first among those that tie"
        pairs = zip(rivals, texts, strict=True)
        named = [f"{quoted(each.label)} (rule {each.rule}, {text})" for each, text in pairs]
        return (
            f"{len(rivals):,} classes accept it: {joined(named, most)}. "
            f"{quoted(rivals[0].label)} wins because {why}."
        )


class ListPresentation(RegionsPresentation):
    """How an ordered list reads."""

    which_rule = "first"

    def summary(self, ranked: Sequence[str]) -> Iterator[Block]:
        if has_axes(self.rules):
            yield from super().summary(ranked)
            return
        yield Heading("Rules, in order")
        yield from formula_blocks(self.rules)
        yield ordered_rules(self.rules)

    def _how_to_choose(self) -> Iterator[str]:
        yield "Read them in order: the first that a row meets decides it, and counts it."

    def _verdict(self, rule: Rule, row: RowReasons) -> Iterator[str]:
        if row.accepted and not rule.region.features(self.rules.names):
            yield f"It meets no rule before rule {rule.id}, which takes every other row."
        else:
            yield from super()._verdict(rule, row)

    def _contest_text(self, row: RowReasons, most: int | None) -> str:
        return f"Rule {row.rule} is the first that it meets."


def present(rules: RuleSet) -> RegionsPresentation | ScorePresentation:
    """The words for a rule set's body."""
    match rules.body:
        case Regions():
            return RegionsPresentation(rules)
        case OrderedList():
            return ListPresentation(rules)
        case Score() if rules.task is Task.REGRESS:
            return ValuePresentation(rules, rules.body)
        case Score():
            return ScorePresentation(rules, rules.body)
        case _:
            assert_never(rules.body)


def is_too_far(rules: RuleSet, rule: Rule, row: RowReasons) -> bool:
    """Whether a row is rejected for its distance from the rule's centre."""
    # A root can round a distance just past the limit back onto the radius.
    radius = rule.region.axes(rules.names).radius
    return (
        row.distance is not None and not row.accepted and (row.distance > radius or not row.failed)
    )


def _figure_texts(noun: str, figures: Sequence[float]) -> list[str]:
    """The figures, with enough digits to tell the first two apart."""
    texts = [*told_apart(*figures[:2]), *map(short_number, figures[2:])]
    return [f"{noun} {text}" for text in texts]


def _vote_blocks(rules: RuleSet, vote: Vote) -> Iterator[Block]:
    cards = []
    for plane in vote.planes:
        terms = zip(rules.names, vote.origin, plane.weights, strict=True)
        lines = [
            (name, number_text(at), number_text(weight)) for name, at, weight in terms if weight
        ]
        table = TableBlock(("Feature", "Origin", "Weight"), lines, layout="rule")
        title = f"{class_name(plane.first)} or {class_name(plane.second)}"
        cards.append(Card(title, f"bias {number_text(plane.bias)}", [table]))
    yield Heading("The vote")
    yield (
        "For each pair of classes, add up (value − origin) × weight over the features, and add the "
        "bias. The first class gets the vote if the result is above 0, and otherwise the second."
    )
    yield Folded(counted(len(cards), "pair of classes", "pairs of classes"), [Cards(cards)])
