"""How far to grow the boxes, and what that accepts of rows they were not made from."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from rulebox.learn.boxes.encoding import Encoding, Mask
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.learn.boxes.rounding import rounded
from rulebox.learn.calibration import conformal_threshold, rows_needed
from rulebox.learn.density.combinations import BoxMaker, Modes
from rulebox.learn.density.folds import held_out_folds

# Rounding moves a bound by up to this many scales, so less growth could leave a box empty.
LEAST_GROWTH = 0.25
_HELD_OUT_ROWS = 5_000
_RAISES = 5
# In a whole-number column with a smaller range, such as a flag, one step changes the meaning.
_LEAST_RANGE_TO_STEP = 3


def grown(boxes: GrowingBoxes, growth: float, encoding: Encoding) -> GrowingBoxes:
    """The boxes as they will be written, which accept the rows whose entry is at most zero.

    A whole-number bound lies at least a step from where it started. Otherwise a cluster of equal
    values would lie on its bounds, where every row's margin is zero whatever its other values.
    """
    ranges = encoding.extreme.reshape(2, -1).sum(axis=0)
    steps = np.tile(encoding.whole & (ranges >= _LEAST_RANGE_TO_STEP), 2)
    least_reach = np.where(steps, np.ceil(boxes.base + 0.5) - boxes.base, 0)
    scale = np.maximum(boxes.scale, least_reach / growth)
    return rounded(replace(boxes, scale=scale), growth, encoding)


class HeldOut:
    """Rows of each fold, with the boxes that the same numbers of modes give on the other rows."""

    def __init__(
        self, maker: BoxMaker, modes: Modes, coverage: float, random: np.random.Generator
    ) -> None:
        rows, self._encoding, self._coverage = maker.rows, maker.encoding, coverage
        enough = max(_HELD_OUT_ROWS, 10 * rows_needed(coverage))
        self._folds = [
            (BoxMaker(rows[train], maker.encoding, maker.fitting).boxes(modes), rows[held])
            for train, held in held_out_folds(rows, enough, random)
        ]
        self._entries = [boxes.first_entry(rows) for boxes, rows in self._folds]

    def calibrate(self) -> tuple[float, Mask]:
        """The growth that reaches the coverage with rounded bounds, and the rows it accepts."""
        entries = np.concatenate([np.empty(0), *self._entries])
        # No growth takes in a row with an unseen category.
        reachable = entries[entries < np.inf]
        if not len(reachable):
            growth = max(float(ndtri((1 + self._coverage) / 2)), LEAST_GROWTH)
            return growth, self.accepted(growth)
        exact = min(conformal_threshold(entries, self._coverage), reachable.max())
        wanted = np.count_nonzero(entries <= exact)
        for raised in np.linspace(0, LEAST_GROWTH, _RAISES + 1):
            growth = max(float(exact + raised), LEAST_GROWTH)
            accepted = self.accepted(growth)
            if accepted.sum() >= wanted:
                break
        return growth, accepted

    def accepted(self, growth: float) -> Mask:
        """Which held-out rows the rounded boxes accept. Those well inside need no second look."""
        parts = [np.empty(0, dtype=bool)]
        for (boxes, rows), entries in zip(self._folds, self._entries, strict=True):
            inside = entries < growth - 2 * LEAST_GROWTH
            inside[~inside] = grown(boxes, growth, self._encoding).first_entry(rows[~inside]) <= 0
            parts.append(inside)
        return np.concatenate(parts)
