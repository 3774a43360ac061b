"""A few rejected rows, with their exact reasons."""

from collections.abc import Iterator

import numpy as np

from rulebox.audit.reasons import explain_rows
from rulebox.files.tables.reader import Rows
from rulebox.report.dossier import Dossier
from rulebox.report.html.blocks import Block, Bullets, Card, Cards, Text
from rulebox.report.sampling import row_names, taken
from rulebox.report.text.numbers import cut_short, quoted
from rulebox.report.text.row_words import describe_row
from rulebox.rules.evaluation import evaluator
from rulebox.rules.ruleset import RuleSet

_EXAMPLES = 6
_MOST_REASONS = 8


def rejections(dossier: Dossier) -> Iterator[Block]:
    rules, tally = dossier.rules, dossier.tally
    if tally is None or not tally.rejected.seen or dossier.request.private:
        return
    rows = _varied(rules, tally.rejected.rows)
    reasons = explain_rows(rules, rows.columns)
    labels = [None] * len(reasons) if rows.labels is None else rows.labels.tolist()
    which = "Every rejected row is shown."
    if len(reasons) < tally.rejected.seen:
        which = (
            f"These {len(reasons)} of the {tally.rejected.seen:,} rejected rows were drawn at "
            "random, with different main reasons where possible."
        )
    cards = []
    names = row_names(rows, dossier.request.id_name)
    for name, label, row in zip(names, labels, reasons, strict=True):
        words = describe_row(rules, row)
        lines = cut_short(words.reasons, _MOST_REASONS)
        blocks = [Text(words.verdict), Bullets(lines), Text(" ".join(words.afterword), "aside")]
        cards.append(Card(name, "" if label is None else f"True label {quoted(label)}", blocks))
    yield Text(f"{which} The main reason comes first. A number marked ≈ is shortened.")
    yield Cards(cards)
    yield Text(reasons.measure, "aside")


def _varied(rules: RuleSet, rejected: Rows) -> Rows:
    """The first row of each main reason, then any others, in the data's order."""
    blamed = evaluator(rules).decide(rejected.columns).feature.tolist()
    firsts = [blamed.index(feature) for feature in dict.fromkeys(blamed)]
    chosen = np.array([*dict.fromkeys([*firsts, *range(len(blamed))])][:_EXAMPLES])
    return taken(rejected, chosen[np.argsort(rejected.positions[chosen])])
