"""The growth that gives a coverage once bounds are rounded, and what held-out rows say of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulebox.learn.boxes.encoding import Encoding, Floats, Mask, Rows
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.learn.boxes.rounding import rounded
from rulebox.learn.calibration import conformal_threshold

# Rounding moves a row's entry by less than this, apart from whole numbers, which keep theirs.
_REACH = 0.5
_HALVINGS = 7
# Rows that all lie at the base still get a box with an inside.
_LEAST_GROWTH = 0.5


@dataclass(frozen=True)
class Fold:
    """Boxes, and rows that they were not fitted to."""

    boxes: GrowingBoxes
    held_out: Rows


def calibrate(folds: Sequence[Fold], coverage: float, encoding: Encoding) -> tuple[float, Mask]:
    """The least growth whose rounded boxes reach the coverage, and the held-out rows accepted."""
    entries = [fold.boxes.first_entry(fold.held_out) for fold in folds]
    start = _threshold(np.concatenate(entries), coverage)
    growths = start + np.linspace(-_REACH, _REACH, 2**_HALVINGS)

    def accepted(growth: float) -> Mask:
        return np.concatenate(
            [rounded(f.boxes, growth, encoding).first_entry(f.held_out) <= 0 for f in folds]
        )

    reachable = np.isfinite(np.concatenate(entries))
    low, high = 0, len(growths) - 1
    while low < high:
        middle = (low + high) // 2
        missed = np.where(reachable, ~accepted(growths[middle]), np.inf)
        low, high = (middle + 1, high) if _threshold(missed, coverage, 0.0) else (low, middle)
    growth = max(growths[high], _LEAST_GROWTH)
    return growth, accepted(growth)


def _threshold(scores: Floats, coverage: float, otherwise: float = 3.0) -> float:
    finite = scores[np.isfinite(scores)]
    if not finite.size:
        return otherwise
    return min(conformal_threshold(scores, coverage), float(finite.max()))
