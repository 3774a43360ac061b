"""The LIME comparison as a document."""

from collections.abc import Iterator

from rulebox.audit.lime_comparison import LimeComparison
from rulebox.report.text.document import Block, Bullets, Heading
from rulebox.report.text.lime_words import findings, row_table, summary_table, truth_text
from rulebox.report.text.numbers import quoted
from rulebox.report.text.rows import RowNames
from rulebox.rules.ruleset import RuleSet
from rulebox.rules.wording import counted

_MOST_ROWS = 3


def comparison_blocks(
    rules: RuleSet, comparison: LimeComparison, names: RowNames, *, everything: bool
) -> Iterator[Block]:
    rows = comparison.rows
    rejected = sum(not row.reasons.accepted for row in rows)
    yield f"Exact reasons against LIME on {counted(len(rows), 'row')}, {rejected:,} rejected."
    yield summary_table(comparison)
    yield Heading("Findings")
    yield Bullets(findings(comparison))
    shown = rows if everything else rows[:_MOST_ROWS]
    for row in shown:
        answer = "accepted" if row.reasons.accepted else "rejected"
        yield Heading(f"{names.title(row.row)}: {answer} as {quoted(row.reasons.label)}")
        yield row_table(rules, row, None if everything else comparison.top)
    yield Heading("How to read this")
    key = [
        comparison.score,
        f"Default: {comparison.default.settings}",
        f"Tuned: {comparison.tuned.settings} Its weights are slopes, not conditions.",
        f"{truth_text(rules)} ✓ marks a term of LIME's on such a feature.",
    ]
    if len(shown) < len(rows):
        key.append(f"--all shows all {len(rows):,} rows, with all of LIME's terms.")
    yield Bullets(key)
