"""How many rows each class and each rule accepts, and how often each rule is wrong."""

from collections import Counter
from collections.abc import Iterator

from rulebox.report.blocks import Block, Cell, Heading, Table
from rulebox.report.describe.model import block_table, group_table, held_out_table
from rulebox.report.estimates import share
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.evidence.tally import Tally
from rulebox.report.privacy import pooled
from rulebox.report.wording import class_name, count_text, label_order, percent
from rulebox.rules import Value, value_text


def acceptance(evidence: Evidence) -> Iterator[Block]:
    tally = evidence.tally
    if tally is not None:
        yield Heading("By answer")
        yield from _answers(tally)
        if tally.labelled and tally.can_reject:
            yield Heading("By true label")
            yield from _true_labels(tally, evidence.options.private)
        # The rules of a score are just its answers.
        if not evidence.rules.scoring:
            yield Heading("By rule")
            yield from _rules(tally)
    measured = (table(evidence.rules) for table in (held_out_table, group_table, block_table))
    if tables := [*filter(None, measured)]:
        yield Heading("In training")
        yield "The share of rows that was accepted when the rules were last measured."
        yield from tables


def _answers(tally: Tally) -> Iterator[Block]:
    rules, counts = tally.rules, tally.by("answer")
    names = {rules.rejected_label: f"{value_text(rules.rejected_label)} (rejected)"}
    names = names if tally.can_reject else {}
    names |= {label: value_text(label) for label in tally.key.classes}
    shares = {answer: counts[answer] / tally.rows for answer in names}
    rows = [
        (names[answer], f"{counts[answer]:,}", Cell(percent(part), bar=part))
        for answer, part in shares.items()
    ]
    yield Table(("Answer", "Rows", "Share"), rows)


def _true_labels(tally: Tally, private: bool) -> Iterator[Block]:
    rejected = tally.rules.rejected_label
    totals = tally.by("label")
    known = [label for label in totals if label is None or tally.key.expected(label) != rejected]
    name_of = pooled(totals, private, keep=known)
    rows: Counter[tuple[bool, Value]] = Counter()
    accepted: Counter[tuple[bool, Value]] = Counter()
    for (label, answer), count in tally.by("label", "answer").items():
        if label is not None:
            line = tally.key.expected(label) == rejected, name_of[label]
            rows[line] += count
            accepted[line] += count * (answer != rejected)
    lines = [
        (
            value_text(line[1]),
            "rejected" if line[0] else "accepted",
            f"{rows[line]:,}",
            share(accepted[line], rows[line]).cell,
        )
        for line in sorted(rows, key=lambda line: (line[0], label_order(line[1])))
    ]
    head = ("True label", "Should be", "Rows", Cell("Accepted", "95% interval"))
    yield Table(head, lines, "llr", layout="inline")


def _rules(tally: Tally) -> Iterator[Block]:
    rules = tally.rules
    decided = tally.decided
    labelled, wrong = tally.rule_errors()
    ordered = sorted(rules.rules, key=lambda rule: -decided[rule.id])
    overlap = any(tally.inside[rule.id] != decided[rule.id] for rule in ordered)
    columns: dict[str | Cell, list[str | Cell]] = {
        "Rule": [Cell(str(rule.id), class_name(rule.label), style="cited") for rule in ordered],
        "Training rows": [count_text(rule.rows) if rule.support else "–" for rule in ordered],
    }
    if overlap:
        columns["Rows that meet it"] = [f"{tally.inside[rule.id]:,}" for rule in ordered]
    columns["Rows it decides"] = [f"{decided[rule.id]:,}" for rule in ordered]
    if tally.labelled:
        columns[Cell("Error", "95% interval")] = [
            share(wrong[rule.id], labelled[rule.id]).cell
            if labelled[rule.id]
            else Cell("–", "no rows")
            for rule in ordered
        ]
    yield (
        "The busiest rules come first."
        + " A row may meet several rules, but only one decides it." * overlap
        + " A rule's error is the share of the rows it decides that get the wrong answer."
        * bool(tally.labelled)
    )
    lines = list(zip(*columns.values(), strict=True))
    yield Table(list(columns), lines, layout="inline")
