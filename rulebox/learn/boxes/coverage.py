"""The growth that gives a coverage once bounds are rounded, and what held-out rows say of it."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from rulebox.learn.arrays import Mask
from rulebox.learn.boxes.encoding import Encoding, Rows
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.learn.boxes.rounding import accepted_once_rounded
from rulebox.learn.calibration import conformal_rank

# The growths to try, about the one that would do for unrounded bounds.
_NUDGES = np.linspace(-1.5, 0.5, 255)
# Where no held-out row could enter at all, as when there is one training row.
_BLIND_GROWTH = 3.0
_LEAST_GROWTH = -3.0


@dataclass(frozen=True)
class Refit:
    """Boxes, and rows that they were not fitted to."""

    boxes: GrowingBoxes
    held_out: Rows


def calibrate(folds: Sequence[Refit], coverage: float, encoding: Encoding) -> tuple[float, Mask]:
    """The least growth whose rounded boxes reach the coverage.

    If limits or unseen categories put that out of reach, the growth takes in nearly all the other
    rows: stretching to the very last one would gain little.

    Also gives the held-out rows that are accepted when the growth is set by the other rows alone.
    """
    entries = np.concatenate([fold.boxes.first_entry(fold.held_out) for fold in folds])
    reachable = np.sort(entries[entries < np.inf])
    if not reachable.size:
        return _BLIND_GROWTH, np.zeros(len(entries), dtype=bool)

    @cache
    def accepted(growth: float) -> Mask:
        return np.concatenate(
            [accepted_once_rounded(f.boxes, growth, encoding, f.held_out) for f in folds]
        )

    def growth_set_by(rows: int) -> float:
        rank = conformal_rank(rows, coverage)
        if rank > len(reachable):
            rank = conformal_rank(len(reachable), (1 + coverage) / 2)
        growths = max(reachable[rank - 1], _LEAST_GROWTH) + _NUDGES
        first = bisect_left(growths, rank, hi=len(growths) - 1, key=lambda g: accepted(g).sum())
        return float(growths[first])

    return growth_set_by(len(entries)), accepted(growth_set_by(max(1, len(entries) - 1)))
