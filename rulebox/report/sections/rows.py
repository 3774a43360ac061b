"""Single rows: a few rejected ones with their exact reasons, and LIME's estimates of those."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from rulebox import compare_lime
from rulebox.audit import explain_rows
from rulebox.files.tables import Rows
from rulebox.report.blocks import Block, Cards, Text
from rulebox.report.describe.lime import comparison_blocks
from rulebox.report.describe.rows import row_card
from rulebox.report.evidence.batches import taken
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.wording import quoted, row_title
from rulebox.rules import InputError, evaluator, term_count

_EXAMPLES = 6
_LIME_ROWS = 10
# LIME runs the rules on thousands of points for each row, so a large model gets fewer rows.
_LIME_ROWS_IF_LARGE = 4
_LARGE_TERMS = 600


def rejections(evidence: Evidence) -> Iterator[Block]:
    rules, tally = evidence.rules, evidence.tally
    if tally is None or (rows := example_rows(evidence)) is None:
        return
    fixed = evidence.options.fixed
    reasons = explain_rows(rules, rows.columns, fixed=fixed)
    labels = [None] * len(reasons) if rows.labels is None else rows.labels.tolist()
    which = "Every rejected row is shown."
    if len(reasons) < tally.rejected.seen:
        which = (
            f"These {len(reasons)} of the {tally.rejected.seen:,} rejected rows were drawn at "
            "random, with different main reasons where possible."
        )
    truths = ["" if label is None else f"True label {quoted(label)}" for label in labels]
    cards = [
        row_card(rules, title_of(evidence, rows, at), row, rows.columns, truths[at], fixed=fixed)
        for at, row in enumerate(reasons)
    ]
    yield (
        f"{which} Rows count from 1 below the header. The main reason comes first, and a number "
        "marked ≈ is shortened."
    )
    yield Cards(cards)
    yield Text(reasons.measure, "aside")


def example_rows(evidence: Evidence) -> Rows | None:
    """The first rejected row of each main reason, then any others, in the data's order."""
    rules, tally = evidence.rules, evidence.tally
    if tally is None or not tally.rejected.seen or evidence.options.private:
        return None
    rejected = tally.rejected.rows
    blamed = evaluator(rules).decide(rejected.columns).feature.tolist()
    firsts = [blamed.index(feature) for feature in dict.fromkeys(blamed)]
    chosen = np.array([*dict.fromkeys([*firsts, *range(len(blamed))])][:_EXAMPLES])
    return taken(rejected, chosen[np.argsort(rejected.positions[chosen])])


def title_of(evidence: Evidence, rows: Rows, at: int) -> str:
    key = None if rows.ids is None else rows.ids[at]
    return row_title(int(rows.positions[at]), evidence.options.id_name, key)


def lime(evidence: Evidence) -> Iterator[Block]:
    rules, tally, options = evidence.rules, evidence.tally, evidence.options
    if tally is None or not options.lime or len(rules.used_features) < 2:
        return
    sample = tally.sample.rows
    large = term_count(rules) + 10 * len(rules.used_features) > _LARGE_TERMS
    most = _LIME_ROWS_IF_LARGE if large else _LIME_ROWS
    try:
        comparison = compare_lime(
            rules, sample.columns, max_rows=most, n_seeds=2, random_state=options.seed
        )
    except InputError as error:
        yield f"The comparison could not be made: {error}."
        return
    yield (
        "LIME is a common way to estimate a model's reasons. These rules need no estimate, so "
        "their exact reasons can score LIME's."
    )
    title = None if options.private else partial(title_of, evidence, sample)
    yield from comparison_blocks(rules, comparison, title)
