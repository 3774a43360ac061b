"""The rules themselves: their tables, the features that matter, and their limits."""

from collections.abc import Iterator, Sequence

from rulebox.report.blocks import Block, Bullets, Card, Cards, Folded, Heading, Table, Text
from rulebox.report.describe.imitation import fidelity_blocks, short_imitation
from rulebox.report.describe.importance import importance_tables
from rulebox.report.describe.model import overlap_text
from rulebox.report.describe.rule_summary import worked_example
from rulebox.report.describe.rules import (
    Sharing,
    describe_shapes,
    formula_blocks,
    leading_rules,
    rule_cards,
    within_lines,
)
from rulebox.report.describe.scores import answer_sentences, score_in_full
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.privacy import FEWEST_ROWS
from rulebox.report.wording import class_name, joined, percent, quoted
from rulebox.rules import Rule, RuleSet, Vote, admits_missing, counted, number_text

_MOST_OPEN = 24
_OPEN_OF_MANY = 10
_MOST_LINES = 10_000


def listed_rules(rules: RuleSet) -> tuple[list[Rule], list[Rule]]:
    """The rules that the page shows at once, and those that it folds away. Paper has both."""
    first = list(rules.rules) if len(rules) <= _MOST_OPEN else leading_rules(rules, _OPEN_OF_MANY)
    leading = {rule.id for rule in first}
    rest = [rule for rule in rules.rules if rule.id not in leading]
    listed = within_lines(rules, [*first, *rest], _MOST_LINES)
    return listed[: len(first)], listed[len(first) :]


def lists_vote(rules: RuleSet) -> bool:
    return not rules.vote or len(rules.vote.planes) * len(rules.features) <= _MOST_LINES


def the_rules(evidence: Evidence) -> Iterator[Block]:
    rules = evidence.rules
    if rules.scoring:
        yield " ".join(answer_sentences(rules, rules.scoring))
        yield from score_in_full(rules, rules.scoring)
        return
    yield " ".join(_how_to_read(rules))
    yield from formula_blocks(rules)
    shown, folded = listed_rules(rules)
    if example := list(worked_example(rules, shown)):
        yield from (*example, Heading("Each rule"))
    if 0 < len(shown) < len(rules):
        yield Text(
            f"The first {len(shown)} of the {len(rules):,} rules are the best supported by label.",
            "aside",
        )
    if shown:
        yield rule_cards(rules, shown)
    if folded:
        yield Folded(counted(len(folded), "more rule"), [rule_cards(rules, folded, before=shown)])
    if unlisted := len(rules) - len(shown) - len(folded):
        yield Text(
            f"The report holds up to {_MOST_LINES:,} lines of rules, which leaves out "
            f"{counted(unlisted, 'rule')}. The rule file holds every rule in full: rulebox export "
            "MODEL --to json.",
            "warning",
        )
    yield from fidelity_blocks(rules)
    if rules.vote and lists_vote(rules):
        yield from _vote(rules, rules.vote)


def _vote(rules: RuleSet, vote: Vote) -> Iterator[Block]:
    cards = []
    for plane in vote.planes:
        terms = zip(rules.names, vote.origin, plane.weights, strict=True)
        lines = [
            (name, number_text(at), number_text(weight)) for name, at, weight in terms if weight
        ]
        table = Table(("Feature", "Origin", "Weight"), lines, layout="rule")
        title = f"{class_name(plane.first)} or {class_name(plane.second)}"
        cards.append(Card(title, f"bias {number_text(plane.bias)}", [table]))
    yield Heading("The vote")
    yield (
        "For each pair of classes, add up (value − origin) × weight over the features, and add the "
        "bias. The first class gets the vote if the result is above 0, and otherwise the second."
    )
    yield Folded(counted(len(cards), "pair of classes", "pairs of classes"), [Cards(cards)])


def _how_to_read(rules: RuleSet) -> Iterator[str]:
    yield from describe_shapes(rules)
    if Sharing(rules).families:
        yield "Each rule shows what tells it apart. What rules share stands once, after them."
    if rules.overlap == "first":
        yield "Read them in order: the first that a row meets decides it, and counts it."
    elif len(rules.labels) > 1 and rules.provenance.task != "closed-set":
        yield overlap_text(rules)
    if not lists_vote(rules):
        yield "The rule file lists those classifiers."
    yield "Every number in the tables is exactly the one that runs."


def imitation(evidence: Evidence) -> Iterator[Block]:
    if tally := evidence.tally:
        fewest = FEWEST_ROWS * evidence.options.private
        yield from short_imitation(evidence.rules, tally.sample.rows.columns, fewest)


def importance(evidence: Evidence) -> Iterator[Block]:
    if len(scores := evidence.importance.overall.scores) > 1:
        yield from importance_tables(evidence.importance, scores, every_class=True)


def limits(evidence: Evidence) -> Iterator[Block]:
    rules = evidence.rules
    yield Heading("Missing and unusual values")
    yield Bullets(list(_unusual_values(rules)))
    yield from _missing_rates(evidence)
    yield Heading("Limits of the method")
    yield Bullets(list(_method_limits(rules)))
    if rules.provenance.notes:
        yield Heading("Notes from training")
        yield Bullets(rules.provenance.notes)


def _unusual_values(rules: RuleSet) -> Iterator[str]:
    admitted = {c.feature for r in rules.rules for c in r.region.conditions if admits_missing(c)}
    admitted.update(*(rule.region.axes(rules.names).may_be_missing for rule in rules.rules))
    names = [feature.name for feature in rules.tested_features if feature.name in admitted]
    yield "An empty cell, NULL and NaN all count as missing. No row is dropped from the results."
    if rules.scoring:
        yield from _unusual_in_a_score(rules, names)
        return
    if names:
        yield (
            f"Some rules allow a missing value in {joined(names)}, and their tables say so. "
            "Anywhere else, a missing value fails each rule that uses the feature."
        )
    else:
        yield "A missing value fails each rule that uses the feature. Nothing is filled in."
    yield (
        "Infinity, and any number beyond ±1e50, fails each rule that uses the feature. A row that "
        f"fails every rule is rejected as {quoted(rules.rejected_label)}."
    )
    if rules.derived_features:
        yield (
            "A formula is missing if one of its columns is. Division by zero fails each rule that "
            "uses the formula."
        )
    if any(feature.kind == "category" for feature in rules.used_features):
        yield (
            "Categories must match exactly, in case and spaces. A new one fails a list of allowed "
            "categories, and passes a list of excluded ones."
        )


def _unusual_in_a_score(rules: RuleSet, optional: Sequence[str]) -> Iterator[str]:
    if optional:
        yield f"A row that lacks {joined(optional)} is still scored, as in the source model."
    yield (
        "A row on which the source model would raise an error has no score, nor has one with a "
        f"number beyond ±1e50. It is rejected as {quoted(rules.rejected_label)}."
    )
    if any(feature.kind == "category" for feature in rules.used_features):
        yield (
            "Categories must match exactly, in case and spaces. Unless a condition lists the "
            "allowed ones, a new or misspelt category is scored without a warning."
        )


def _missing_rates(evidence: Evidence) -> Iterator[Block]:
    tally, features = evidence.tally, evidence.rules.used_features
    rates = {}
    if all(feature.reference for feature in features):
        rates["Missing in training"] = [f.reference.missing_rate for f in features if f.reference]
    if tally is not None:
        rates["Missing in this data"] = [
            tally.overall.missing[f.name] / tally.rows for f in features
        ]
    rows = [
        (feature.name, *map(percent, shares))
        for feature, *shares in zip(features, *rates.values(), strict=True)
        if any(shares)
    ]
    if rows:
        yield Table(["Feature", *rates], rows)
    elif tally is not None:
        yield Text("No value that the rules use is missing in this data.", "aside")


def _method_limits(rules: RuleSet) -> Iterator[str]:
    yield (
        "The rules describe the training rows, including their gaps and biases. They show what "
        "goes together, not what causes what."
    )
    if rules.provenance.task == "closed-set":
        yield "The rules label a row however unlike the training rows it is. They find no outliers."
    elif rules.scoring and rules.provenance.task != "one-class":
        yield "A row is scored however unlike the training rows it is. No outlier is found."
    else:
        yield "A rejected row is unusual, not necessarily wrong. An accepted one may be faulty."
    if rules.provenance.coverage is not None:
        yield "Coverage is an average over rows like those in training. Drift can undo it."
    yield from dict.fromkeys(rule.region.blind_spot for rule in rules.rules)
    if rules.derived_features:
        yield "A formula checks how its own columns fit together, and no other relation."
    used = {feature.name for feature in rules.used_features}
    if unused := [feature.name for feature in rules.column_features if feature.name not in used]:
        yield f"No rule looks at {joined(unused)}. Any value there goes unnoticed."
    if rules.scoring:
        yield "A score ranks rows. Nothing here checks that it is right as a probability."
    else:
        yield "The margin ranks rows. It is not a probability."
