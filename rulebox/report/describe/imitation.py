"""An ordered list of rules, and where an imitation differs from its model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rulebox.measure.answers import label_order
from rulebox.measure.shares import share
from rulebox.measure.statistics import agreement_text
from rulebox.report.blocks import Block, Cell, Content, Heading, TableBlock
from rulebox.report.describe.rules import condition_text
from rulebox.report.wording import joined, percent, quoted, share_cell
from rulebox.rules import Answers, Rule, RuleSet, Value, counted, value_text

if TYPE_CHECKING:
    from rulebox.learn.imitation import ShortImitation

_MOST_CLASSES = 12


def short_imitation(imitation: "ShortImitation", fewest_rows: int = 0) -> Iterator[Block]:
    """Set out the imitation. It is withheld if a rule holds under ``fewest_rows``."""
    if (short := imitation.rules) is None:
        yield "None was made: that takes 20 rows or more, and more than one answer among them."
        return
    if any(rule.rows < fewest_rows for rule in short.rules):
        yield f"It is withheld, since one of its rules holds fewer than {fewest_rows} rows."
        return
    yield (
        f"These rules imitate the model's answers on {counted(imitation.rows, 'row')} of this "
        "data. They are not the model, and no answer, reason or export uses them. The first that a "
        f"row meets gives its class. {agreement_text(short.provenance.fidelity)}"
    )
    yield ordered_rules(short)
    yield from _by_answer(short.provenance.fidelity)


def ordered_rules(rules: RuleSet) -> TableBlock:
    """Every rule, in the order in which they are tried."""
    columns: dict[str, Sequence[Content]] = {
        "Rule": [str(rule.id) for rule in rules.rules],
        "Class": [value_text(rule.label) for rule in rules.rules],
    }
    if any(rule.support for rule in rules.rules):
        columns["Rows"] = [f"{rule.rows:,.0f}" for rule in rules.rules]
    if fidelity := rules.provenance.fidelity:
        columns["Held out: differ"] = [_differences_text(fidelity, rule) for rule in rules.rules]
    align = "rl".ljust(len(columns), "r") + "l"
    columns["Conditions"] = [
        [f"{each.feature}: {condition_text(each)}" for each in rule.region.conditions]
        or ["every other row"]
        for rule in rules.rules
    ]
    return TableBlock(list(columns), list(zip(*columns.values(), strict=True)), align, "rule")


def _differences_text(fidelity: Sequence[Answers], rule: Rule) -> str:
    own = [each for each in fidelity if each.rule == rule.id]
    differ = sum(each.rows for each in own if not each.agree)
    return f"{differ:,} of {sum(each.rows for each in own):,}"


def fidelity_blocks(rules: RuleSet) -> Iterator[Block]:
    if fidelity := rules.provenance.fidelity:
        yield Heading("Where the imitation differs")
        yield from _by_answer(fidelity)


def _by_answer(fidelity: Sequence[Answers]) -> Iterator[Block]:
    """Agreement for each of the model's answers, since a rare one hides in the total."""
    given: dict[Value, Counter[Value]] = {}
    for each in fidelity:
        given.setdefault(each.source, Counter())[each.label] += each.rows
    worst = sorted(given, key=lambda label: given[label][label] - given[label].total())
    lines = []
    for label in sorted(worst[:_MOST_CLASSES], key=label_order):
        counts = given[label]
        others = [
            f"{value_text(other)} ({n:,})" for other, n in counts.most_common() if other != label
        ]
        agreement = share_cell(share(counts[label], counts.total()))
        lines.append((value_text(label), f"{counts.total():,}", agreement, ", ".join(others[:3])))
    head = "Model's answer", "Held-out rows", Cell("Agree", "95% interval"), "Otherwise, most often"
    yield TableBlock(head, lines, "lrrl", "inline")
    if hidden := len(given) - len(lines):
        yield f"Not shown: {counted(hidden, 'class', 'classes')} with fewer differences."
    commonest = max(given, key=lambda label: given[label].total())
    rows = sum(each.rows for each in fidelity)
    yield (
        f"For scale, always answering {quoted(commonest)} would agree on "
        f"{percent(given[commonest].total() / rows)}."
    )


def differing_rows(names: Sequence[object], id: str | None, rows: int) -> str:
    """``names`` are the numbers of the rows that differ, or their values in the column ``id``."""
    if not names:
        return f"They agree on all {rows:,} rows of the table."
    which = joined(map(str, names), 8)
    return (
        f"In the whole table they differ on {len(names):,} of {rows:,} rows: {id or 'row'} {which}."
    )
