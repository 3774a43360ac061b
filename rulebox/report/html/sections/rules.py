"""The rules themselves."""

from collections.abc import Iterator

from rulebox.report.dossier import Dossier
from rulebox.report.figures.choosing import leading_rules
from rulebox.report.html.blocks import Block, Folded, Text
from rulebox.report.html.rule_cards import rule_cards, within_lines
from rulebox.report.text.model_words import overlap_text
from rulebox.rules.regions import Box, Sphere
from rulebox.rules.ruleset import RuleSet
from rulebox.rules.wording import counted

_MOST_OPEN = 24
_OPEN_OF_MANY = 10
_MOST_LINES = 10_000


def rule_tables(dossier: Dossier) -> Iterator[Block]:
    rules = dossier.rules
    yield Text(" ".join(_how_to_read(rules)))
    first = list(rules.rules) if len(rules) <= _MOST_OPEN else leading_rules(rules, _OPEN_OF_MANY)
    leading = {rule.id for rule in first}
    rest = [rule for rule in rules.rules if rule.id not in leading]
    listed = within_lines([*first, *rest], _MOST_LINES)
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
    regions = [rule.region for rule in rules.rules]
    metrics = {region.metric for region in regions if isinstance(region, Sphere)}
    if any(isinstance(region, Box) for region in regions):
        yield "A row meets a rule if it passes every line of its table. A range includes its ends."
    if metrics:
        yield (
            "A row meets a sphere rule if it lies close enough to the centre. For each feature, "
            "subtract the centre from the value and multiply by the weight."
        )
    if "euclidean" in metrics:
        yield "The squared distance is the sum of the squares of those numbers."
    if "manhattan" in metrics:
        yield "The distance is the sum of those numbers without their signs."
    if len(rules.labels) > 1 and rules.provenance.task != "closed-set":
        yield overlap_text(rules)
    if rules.vote:
        yield "The rule file lists those classifiers."
    yield "Every number in the tables is exactly the one that runs."
