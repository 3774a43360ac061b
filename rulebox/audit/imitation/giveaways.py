"""Columns that hold the answer, such as the true label or the model's own score.

Rules that read one agree well and explain nothing. The rows cannot say whether the model was given
it, so it is warned of, and never dropped.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.audit.imitation.bins import BINS, VALUES, bins_of
from rulebox.rules import Columns, Feature, RuleSet, Value, is_missing

# The share of the mistakes of the commonest answer that a column alone must mend to be suspect:
# any column, and one with no more values than there are classes.
_NEARLY_ALL = 0.95
_LIKE_A_LABEL = 0.4


def giveaway_warnings(
    rules: RuleSet, columns: Columns, classes: Sequence[Value], codes: NDArray[np.intp]
) -> list[str]:
    """A score hides a label from the search, so once the rules read one, all are named."""

    def warnings_of(features: Sequence[Feature]) -> list[str]:
        found = (_warning(each.name, columns[each.name], classes, codes) for each in features)
        return list(filter(None, found))

    return warnings_of(rules.used_features) and warnings_of(rules.features)


def _warning(
    name: str, column: NDArray[Any], classes: Sequence[Value], codes: NDArray[np.intp]
) -> str | None:
    right, guessed = _right_alone(name, column, codes), int(np.bincount(codes).max())
    mended = (right - guessed) / max(len(codes) - guessed, 1)
    values = set(column[~is_missing(column)].tolist())
    names_the_classes = isinstance(classes[0], str) and values >= set(classes)
    if mended >= _NEARLY_ALL:
        suspicion = "the model's score or a copy of its answer"
    elif names_the_classes or (len(values) <= len(classes) and mended >= _LIKE_A_LABEL):
        suspicion = "the true label"
    else:
        return None
    return (
        f"{name!r} may give the answer away: alone, it tells the prediction on {right:,} of "
        f"{len(codes):,} rows, so it could be {suspicion}. Unless the model was given it, "
        "leave it out (--ignore) and imitate again."
    )


def _right_alone(name: str, column: NDArray[Any], codes: NDArray[np.intp]) -> int:
    """The rows that one column gets right: by category, or in as many ranges as classes."""
    classes = int(codes.max()) + 1
    cells = bins_of(name, column).codes(column) * classes + codes
    counts = np.bincount(cells, minlength=BINS * classes).reshape(BINS, classes)
    if column.dtype == object:
        # A value that is seen once would be right by definition.
        return int(counts[counts.sum(axis=1) > 1].max(axis=1, initial=0).sum())
    running = np.cumsum(np.vstack([np.zeros(classes, dtype=np.intp), counts[:VALUES]]), axis=0)
    best = np.zeros(VALUES + 1, dtype=np.intp)
    for _ in range(classes):
        best = (running + np.maximum.accumulate(best[:, None] - running, axis=0)).max(axis=1)
    return int(best[-1] + counts[VALUES:].max(axis=1).sum())
