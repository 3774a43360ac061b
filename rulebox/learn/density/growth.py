"""How far to grow the boxes, and what that accepts of rows they were not made from."""

import numpy as np
from scipy.special import ndtri

from rulebox.learn.arrays import Mask
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.learn.boxes.rounding import accepted_once_rounded
from rulebox.learn.calibration import conformal_rank, conformal_threshold, rows_needed
from rulebox.learn.density.combinations import BoxMaker, Modes
from rulebox.learn.density.folds import held_out_folds

# Rounding moves a bound by up to this many scales, so less growth could leave a box empty.
LEAST_GROWTH = 0.25
_HELD_OUT_ROWS = 5_000
_HALVINGS = 6
# Accepting this much more of the held-out rows than was asked is close enough.
_SURPLUS = 0.005


class HeldOut:
    """Rows of each fold, with the boxes that the same numbers of modes give on the other rows."""

    def __init__(
        self, maker: BoxMaker, modes: Modes, coverage: float, random: np.random.Generator
    ) -> None:
        rows = self._rows = maker.rows
        self._encoding = maker.encoding
        self._coverage = coverage
        enough = max(_HELD_OUT_ROWS, 10 * rows_needed(coverage))
        self._folds = [
            (BoxMaker(rows[train], maker.encoding, maker.fitting).boxes(modes), rows[held])
            for train, held in held_out_folds(rows, enough, random)
        ]
        self._entries = [boxes.first_entry(rows) for boxes, rows in self._folds]

    def calibrate(self, boxes: GrowingBoxes) -> tuple[float, Mask]:
        """The growth that reaches the coverage with rounded bounds, and the rows it accepts."""
        entries = np.concatenate([np.empty(0), *self._entries])
        # No growth takes in a row with an unseen category.
        reachable = entries[entries < np.inf]
        if len(reachable) < rows_needed(self._coverage):
            # Too few to go by: take in every row, and as much as a normal variable would need.
            furthest = np.append(reachable, boxes.first_entry(self._rows)).max()
            growth = float(max(max(furthest, 0) + LEAST_GROWTH, ndtri((1 + self._coverage) / 2)))
            return growth, self.accepted(growth)
        exact = float(min(conformal_threshold(entries, self._coverage), reachable.max()))
        wanted = min(conformal_rank(len(entries), self._coverage), len(reachable))
        return self._bisect(max(exact, LEAST_GROWTH), wanted, _SURPLUS * len(entries))

    def _bisect(self, growth: float, wanted: int, surplus: float) -> tuple[float, Mask]:
        """From the growth that exact bounds need, find one that suits the rounded bounds."""
        low, high = max(growth / 2, LEAST_GROWTH), growth + 2 * LEAST_GROWTH
        enough = None
        for _ in range(_HALVINGS):
            accepted = self.accepted(growth)
            if accepted.sum() < wanted:
                low = growth
            else:
                high, enough = growth, accepted
                if accepted.sum() <= wanted + surplus:
                    break
            growth = (low + high) / 2
        return high, self.accepted(high) if enough is None else enough

    def accepted(self, growth: float) -> Mask:
        """Which held-out rows the rounded boxes accept. Those well inside need no second look."""
        parts = [np.empty(0, dtype=bool)]
        for (boxes, rows), entries in zip(self._folds, self._entries, strict=True):
            inside = entries < growth - 2 * LEAST_GROWTH
            inside[~inside] = accepted_once_rounded(boxes, growth, self._encoding, rows[~inside])
            parts.append(inside)
        return np.concatenate(parts)
