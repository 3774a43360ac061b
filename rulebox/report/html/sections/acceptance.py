"""How many rows each class and each rule accepts, and how often each rule is wrong."""

from collections import Counter
from collections.abc import Iterator

from rulebox.report.dossier import Dossier
from rulebox.report.html.blocks import (
    Block,
    Cell,
    Heading,
    Table,
    Text,
    estimate_cell,
    estimate_head,
    long_table,
)
from rulebox.report.privacy import pooled
from rulebox.report.shares import Estimate, percent, share
from rulebox.report.tally import Tally
from rulebox.report.words import class_name, count_text, label_order
from rulebox.rules.regions import Value
from rulebox.rules.wording import value_text


def acceptance(dossier: Dossier) -> Iterator[Block]:
    tally = dossier.tally
    if tally is not None:
        yield Heading("By answer")
        yield from _answers(tally)
        if tally.labelled and tally.can_reject:
            yield Heading("By true label")
            yield from _true_labels(tally, dossier.request.private)
        yield Heading("By rule")
        yield from _rules(tally)
    coverage = dossier.rules.provenance.coverage
    if coverage is not None and len(coverage.by_class) > 1:
        yield Heading("In training")
        yield Text("The share of each class that was accepted when its rows were held out.")
        rows = [
            (value_text(c.label), f"{c.rows:,}", estimate_cell(Estimate(c.estimate, c.low, c.high)))
            for c in coverage.by_class
        ]
        yield from long_table(
            Table(("Class", "Held-out rows", estimate_head("Accepted")), rows, layout="inline")
        )


def _answers(tally: Tally) -> Iterator[Block]:
    rules, counts = tally.truth.rules, tally.by("answer")
    names = {rules.rejected_label: f"{value_text(rules.rejected_label)} (rejected)"}
    names = names if tally.can_reject else {}
    names |= {label: value_text(label) for label in tally.truth.classes}
    shares = {answer: counts[answer] / tally.rows for answer in names}
    rows = [
        (names[answer], f"{counts[answer]:,}", Cell(percent(part), bar=round(100 * part)))
        for answer, part in shares.items()
    ]
    yield from long_table(Table(("Answer", "Rows", "Share"), rows))


def _true_labels(tally: Tally, private: bool) -> Iterator[Block]:
    rejected = tally.truth.rules.rejected_label
    totals = tally.by("label")
    known = [label for label in totals if label is None or tally.truth.expected(label) != rejected]
    name_of = pooled(totals, private, keep=known)
    rows: Counter[tuple[bool, Value]] = Counter()
    accepted: Counter[tuple[bool, Value]] = Counter()
    for (label, answer), count in tally.by("label", "answer").items():
        if label is not None:
            key = tally.truth.expected(label) == rejected, name_of[label]
            rows[key] += count
            accepted[key] += count * (answer != rejected)
    lines = [
        (
            value_text(key[1]),
            "rejected" if key[0] else "accepted",
            f"{rows[key]:,}",
            estimate_cell(share(accepted[key], rows[key])),
        )
        for key in sorted(rows, key=lambda key: (key[0], label_order(key[1])))
    ]
    head = ("True label", "Should be", "Rows", estimate_head("Accepted"))
    yield from long_table(Table(head, lines, words=2, layout="inline"))


def _rules(tally: Tally) -> Iterator[Block]:
    rules = tally.truth.rules
    decided = tally.decided
    labelled: Counter[int] = Counter()
    wrong: Counter[int] = Counter()
    for (label, answer, rule_id), count in tally.by("label", "answer", "rule").items():
        if answer != rules.rejected_label and label is not None:
            labelled[rule_id] += count
            wrong[rule_id] += count * (tally.truth.expected(label) != answer)
    ordered = sorted(rules.rules, key=lambda rule: -decided[rule.id])
    overlap = any(tally.inside[rule.id] != decided[rule.id] for rule in ordered)
    columns: dict[str | Cell, list[str | Cell]] = {
        "Rule": [Cell(str(rule.id), class_name(rule.label)) for rule in ordered],
        "Training rows": [count_text(rule.rows) if rule.support else "–" for rule in ordered],
    }
    if overlap:
        columns["Rows that meet it"] = [f"{tally.inside[rule.id]:,}" for rule in ordered]
    columns["Rows it decides"] = [f"{decided[rule.id]:,}" for rule in ordered]
    if tally.labelled:
        columns[estimate_head("Error")] = [
            estimate_cell(share(wrong[rule.id], labelled[rule.id]))
            if labelled[rule.id]
            else Cell("–", "no rows")
            for rule in ordered
        ]
    yield Text(
        "The busiest rules come first."
        + " A row may meet several rules, but only one decides it." * overlap
        + " A rule's error is the share of the rows it decides that get the wrong answer."
        * bool(tally.labelled)
    )
    lines = list(zip(*columns.values(), strict=True))
    yield from long_table(Table(list(columns), lines, layout="inline"))
