"""The exact reasons beside LIME's estimates of them."""

from collections.abc import Iterator

from rulebox.audit.lime_comparison import LimeComparison, compare_lime
from rulebox.files.tables.reader import Rows
from rulebox.report.dossier import Dossier
from rulebox.report.html.blocks import (
    Block,
    Bullets,
    Card,
    Cards,
    Cell,
    Facts,
    Heading,
    Table,
    Text,
)
from rulebox.report.sampling import row_names, taken
from rulebox.report.text import lime_words
from rulebox.report.text.numbers import quoted
from rulebox.rules.errors import InputError
from rulebox.rules.statistics import term_count
from rulebox.rules.wording import counted

_ROWS = 10
# LIME runs the rules on thousands of points for each row, so a large model gets fewer rows.
_ROWS_IF_LARGE = 4
_LARGE_TERMS = 600
_ROWS_SHOWN = 3


def lime(dossier: Dossier) -> Iterator[Block]:
    rules, tally, request = dossier.rules, dossier.tally, dossier.request
    if tally is None or not request.lime or len(rules.used_features) < 2:
        return
    sample = tally.sample.rows
    large = term_count(rules) + 10 * len(rules.used_features) > _LARGE_TERMS
    most, seeds = (_ROWS_IF_LARGE, 2) if large else (_ROWS, 3)
    try:
        comparison = compare_lime(
            rules, sample.columns, max_rows=most, n_seeds=seeds, random_state=request.seed
        )
    except InputError as error:
        yield Text(f"The comparison could not be made: {error}.")
        return
    yield Text(
        "LIME is a common way to estimate a model's reasons. These rules need no estimate, so "
        f"their exact reasons can score LIME's, here on {counted(len(comparison.rows), 'row')}. "
        + lime_words.truth_text(rules)
    )
    yield Bullets(lime_words.findings(comparison))
    table = lime_words.summary_table(comparison)
    *steady, timings = ([str(cell) for cell in row] for row in table.rows)
    yield Table(table.header, [*steady, [Cell(text, style="timing") for text in timings]])
    default, tuned = comparison.default.settings, comparison.tuned.settings
    yield Text(f"{comparison.score} Default: {default} Tuned: {tuned}", "aside")
    if not request.private:
        yield from _side_by_side(dossier, comparison, sample)


def _side_by_side(dossier: Dossier, comparison: LimeComparison, sample: Rows) -> Iterator[Block]:
    cards = []
    for row in comparison.rows[:_ROWS_SHOWN]:
        (name,) = row_names(taken(sample, slice(row.row, row.row + 1)), dossier.request.id_name)
        verdict = "Accepted" if row.reasons.accepted else "Rejected"
        table = lime_words.row_table(dossier.rules, row)
        columns = zip(table.header, *table.rows, strict=True)
        body = Facts(
            [(str(head), [str(c) for c in cells if c]) for head, *cells in columns if any(cells)],
            across=True,
        )
        cards.append(Card(name, f"{verdict} as {quoted(row.reasons.label)}", [body]))
    yield Heading("Side by side")
    yield Text("LIME's terms are its largest weights. A tick marks a term on a true reason.")
    yield Cards(cards, wide=True)
