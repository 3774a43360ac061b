"""Holding rows out, the threshold that gives a coverage on them, and the estimate to report."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from rulebox.learn.arrays import Floats, Mask, Positions, place_in_class
from rulebox.measure.shares import stored_share
from rulebox.rules import Acceptance, Coverage, Value

FOLDS = 5
# A large table gives this many rows, or enough for 200 of them to fall outside the rules.
_ROWS = 50_000
_MISSES = 200
_FEWEST_OF_A_CLASS = 500


class Fold(NamedTuple):
    """The positions of the rows to fit to, and of the rows that are held out from that fit."""

    train: Positions
    held: Positions


def thinned(order: Positions, codes: Positions, coverage: float) -> Positions:
    """The first of the rows in ``order``, as many as calibration has use for."""
    size = max(_ROWS, _MISSES * rows_needed(coverage))
    early = np.arange(len(order)) < size
    return order[early | (place_in_class(codes[order]) < _FEWEST_OF_A_CLASS)]


def deal_folds(classes: Positions) -> list[Fold]:
    """Hold out every row once, except a class's only row. The rows come in random order."""
    alone = np.bincount(classes)[classes] == 1
    return numbered_folds(np.where(alone, -1, (place_in_class(classes) + classes) % FOLDS))


def numbered_folds(numbers: Positions) -> list[Fold]:
    """The folds, from the number of each row's. A row numbered -1 is never held out."""
    held = (numbers == number for number in np.unique(numbers[numbers >= 0]))
    return [Fold(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held]


def conformal_threshold(scores: Floats, coverage: float) -> float:
    """The held-out score that a new row stays at or below with probability ``coverage``.

    With too few rows for that, this is the largest score: see `rows_needed`.
    """
    rank = conformal_rank(len(scores), coverage)
    return float(np.partition(scores, rank - 1)[rank - 1])


def conformal_rank(rows: int, coverage: float) -> int:
    """How many of the held-out rows to accept."""
    return min(math.ceil((rows + 1) * _exact(coverage)), rows)


def rows_needed(coverage: float) -> int:
    """The fewest held-out rows that can support a coverage: 19 for 0.95."""
    return math.ceil(_exact(coverage) / (1 - _exact(coverage)))


def _exact(share: float) -> Fraction:
    # As a float, 0.95 / 0.05 falls just short of 19.
    return Fraction(str(float(share)))


def shortfall_notes(rows: int, coverage: float) -> tuple[str, ...]:
    if rows >= rows_needed(coverage):
        return ()
    return (
        f"A coverage of {100 * coverage:g}% needs at least {rows_needed(coverage):,} rows to "
        f"calibrate on. With {rows:,}, the rules may accept fewer new rows than that.",
    )


def estimate_coverage(
    requested: float,
    accepted: Mask,
    classes: Sequence[Value] = (),
    codes: Positions | None = None,
    own: Mask | None = None,
) -> Coverage:
    """Summarise which held-out rows were accepted; ``codes`` gives their places in classes.

    Those rows met refits, and the final rules can differ from all of them. So the interval also
    allows for ``own``, the training rows that the final rules accept: new rows may do as well as
    those, and cannot be expected to do better.
    """
    by_class = tuple(
        Acceptance(label, *stored_share(accepted[codes == code]))
        for code, label in enumerate(classes)
        if len(classes) > 1 and np.any(codes == code)
    )
    rows, estimate, low, high = stored_share(accepted)
    if own is not None:
        # Laplace's rule, since a few rows that all pass do not show that every row will.
        share = round((int(own.sum()) + 1) / (len(own) + 2), 6)
        low, high = min(low, stored_share(own)[2]), max(high, share)
    return Coverage(float(requested), rows, estimate, low, high, by_class)
