"""Values such as a -999, which lie far apart from the rest of their column."""

import math

import numpy as np
from numpy.typing import NDArray

from rulebox.rules.limits import MAX_VALUE

Floats = NDArray[np.float64]

# A value is wild when it is among this share at one end of its column, and beyond a gap this many
# times as wide as all the values before it. A long tail has no such gap.
WILD_SHARE = 0.05
_WILD_GAP = 3.0
_FEWEST_TO_JUDGE = 10


def _ordered(column: Floats) -> Floats:
    ordered = np.sort(column)
    return ordered[ordered.searchsorted(-MAX_VALUE) : ordered.searchsorted(MAX_VALUE, "right")]


def middle_width(column: Floats) -> float:
    """The width of the middle half of a column."""
    ordered = _ordered(column)
    quarter = len(ordered) // 4
    return float(ordered[-quarter - 1] - ordered[quarter]) if len(ordered) else 0.0


def ordinary_range(column: Floats, least_width: float = 0.0) -> tuple[float, float]:
    """The values outside this range are wild. No width counts as less than ``least_width``."""
    ordered = _ordered(column)
    if len(ordered) < _FEWEST_TO_JUDGE:
        return -np.inf, np.inf
    tail = max(math.ceil(WILD_SHARE * len(ordered)), min(3, len(ordered) // 8))
    low, high = ordered[tail], ordered[-tail - 1]
    if low == high:
        # A nearly constant column has no width, but its other values show what a usual step is.
        steps = np.abs(np.unique(ordered[ordered != low]) - low)
        usual = np.sort(steps)[(len(steps) - 1) // 2] if len(steps) > 2 else max(abs(low), 5.0)
        least_width = max(least_width, float(usual))
    return (
        -_last_before_gap(-ordered[tail::-1], -high, least_width),
        _last_before_gap(ordered[-tail - 1 :], low, least_width),
    )


def _last_before_gap(tail: Floats, start: float, least_width: float) -> float:
    gaps = np.diff(tail) > _WILD_GAP * np.maximum(tail[:-1] - start, least_width)
    return float(tail[gaps.argmax()] if gaps.any() else tail[-1])
