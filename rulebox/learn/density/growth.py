"""How far to grow the boxes, and what that accepts of rows they were not made from."""

import numpy as np
from scipy.special import ndtri

from rulebox.learn.boxes.encoding import Mask
from rulebox.learn.boxes.rounding import rounded
from rulebox.learn.calibration import conformal_threshold, rows_needed
from rulebox.learn.density.combinations import BoxMaker, Modes
from rulebox.learn.density.folds import held_out_folds

_HELD_OUT_ROWS = 5_000
# With less growth, rounding could move a bound past the values that its cluster was made from.
_LEAST_GROWTH = 0.25


class HeldOut:
    """Rows of each fold, with the boxes that the same numbers of modes give on the other rows."""

    def __init__(
        self, maker: BoxMaker, modes: Modes, coverage: float, random: np.random.Generator
    ) -> None:
        self._encoding = maker.encoding
        self._coverage = coverage
        enough = max(_HELD_OUT_ROWS, 10 * rows_needed(coverage))
        self._folds = [
            (
                BoxMaker(maker.rows[train], maker.encoding, maker.fitting).boxes(modes),
                maker.rows[held],
            )
            for train, held in held_out_folds(maker.rows, enough, random)
        ]

    def calibrated_growth(self) -> float:
        entries = np.concatenate([[], *(boxes.first_entry(rows) for boxes, rows in self._folds)])
        reachable = entries[entries < np.inf]
        if not len(reachable):
            return float(ndtri((1 + self._coverage) / 2))
        # No growth takes in a row with an unseen category.
        growth = min(conformal_threshold(entries, self._coverage), reachable.max())
        return max(float(growth), _LEAST_GROWTH)

    def accepted(self, growth: float) -> Mask:
        """Which held-out rows are accepted once the bounds are rounded."""
        entries = (
            rounded(boxes, growth, self._encoding).first_entry(rows) for boxes, rows in self._folds
        )
        return np.asarray(np.concatenate([[], *entries]) <= 0)
