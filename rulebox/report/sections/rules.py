"""The rules themselves: their tables, the features that matter, and their limits."""

from collections.abc import Iterator

from rulebox.report.blocks import Block, Bullets, Folded, Heading, Table, Text
from rulebox.report.describe.importance import importance_tables
from rulebox.report.describe.model import overlap_text
from rulebox.report.describe.rules import describe_shapes, leading_rules, rule_cards, within_lines
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.wording import joined, percent, quoted
from rulebox.rules import RuleSet, admits_missing, counted

_MOST_OPEN = 24
_OPEN_OF_MANY = 10
_MOST_LINES = 10_000


def the_rules(evidence: Evidence) -> Iterator[Block]:
    rules = evidence.rules
    yield " ".join(_how_to_read(rules))
    first = list(rules.rules) if len(rules) <= _MOST_OPEN else leading_rules(rules, _OPEN_OF_MANY)
    leading = {rule.id for rule in first}
    rest = [rule for rule in rules.rules if rule.id not in leading]
    listed = within_lines(rules, [*first, *rest], _MOST_LINES)
    shown, folded = listed[: len(first)], listed[len(first) :]
    if shown and rest:
        yield Text(
            f"These {len(shown)} of the {len(rules):,} rules are the best supported by label.",
            "aside",
        )
    if shown:
        yield rule_cards(rules, shown)
    if folded:
        yield Folded(counted(len(folded), "more rule"), [rule_cards(rules, folded)])
    if unlisted := len(rules) - len(listed):
        yield Text(
            f"There is no room here for {counted(unlisted, 'rule')}. The rule file holds every "
            "rule in full: rulebox export MODEL --to json.",
            "aside",
        )


def _how_to_read(rules: RuleSet) -> Iterator[str]:
    yield from describe_shapes(rules)
    if len(rules.labels) > 1 and rules.provenance.task != "closed-set":
        yield overlap_text(rules)
    if rules.vote:
        yield "The rule file lists those classifiers."
    yield "Every number in the tables is exactly the one that runs."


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
    names = [feature.name for feature in rules.used_features if feature.name in admitted]
    yield "An empty cell, NULL and NaN all count as missing. No row is dropped from the results."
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
    if any(feature.kind == "category" for feature in rules.used_features):
        yield (
            "Categories must match exactly, in case and spaces. A new one fails a list of allowed "
            "categories, and passes a list of excluded ones."
        )


def _missing_rates(evidence: Evidence) -> Iterator[Block]:
    tally, features = evidence.tally, evidence.rules.used_features
    rates = {}
    if all(feature.reference for feature in features):
        rates["Missing in training"] = [f.reference.missing_rate for f in features if f.reference]
    if tally is not None:
        rates["Missing in this data"] = [tally.missing[f.name] / tally.rows for f in features]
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
        yield "A tree labels a row however unlike the training rows it is. It finds no outliers."
    else:
        yield "A rejected row is unusual, not necessarily wrong. An accepted one may be faulty."
    if rules.provenance.coverage is not None:
        yield "Coverage is an average over rows like those in training. Drift can undo it."
    yield from dict.fromkeys(rule.region.blind_spot for rule in rules.rules)
    used = {feature.name for feature in rules.used_features}
    if unused := [feature.name for feature in rules.features if feature.name not in used]:
        yield f"No rule looks at {joined(unused)}. Any value there goes unnoticed."
    yield "The margin ranks rows. It is not a probability."
