"""Columns whose values lie in groups with next to none between, as for two sizes of a part.

Scaled by its whole spread, such a column looks to k-means like any other, and its boxes are padded
until they meet. So it is scaled by the spread inside its groups.
"""

import numpy as np

from rulebox.learn.arrays import Floats
from rulebox.learn.boxes.encoding import Encoding, Rows

# A valley holds at most this share of the rows, and each of its sides at least the next.
_MOST_INSIDE = 0.005
_LEAST_BESIDE = 0.05
_FEWEST_BESIDE = 8
# Its width as a share of the column's, measured between the two least shares.
_LEAST_WIDTH = 0.12
# Among few rows it must be wider: so wide that a flat column has one this rarely.
_CHANCE = 1e-4
# The distance between the sides' means over the sum of their spreads. A flat column has 1.73 at
# any cut, and a bell or a long tail has less. With n rows beside, chance adds _DOUBT / sqrt(n).
_LEAST_SEPARATION = 1.8
_DOUBT = 1.0
# Groups of equal values have no spread, so they get this share of the column's.
_LEAST_NARROWING = 0.02


def group_spreads(rows: Rows, encoding: Encoding) -> tuple[Floats, int]:
    """The share of each column's spread that lies inside its groups, and the most groups in one."""
    shares, most = np.ones(len(encoding.numbers)), 1
    for at, column in enumerate(np.sort(rows.numbers, axis=0).T):
        present = column[~np.isnan(column)]
        least = max(_FEWEST_BESIDE, int(_LEAST_BESIDE * len(present)))
        groups = _groups(present, least, step=float(encoding.whole[at]))
        if len(groups) > 1:
            within = sum(len(group) * group.var() for group in groups) / len(present)
            shares[at] = max(np.sqrt(within / present.var()), _LEAST_NARROWING)
            most = max(most, len(groups))
    return shares, most


def _groups(ordered: Floats, least: int, step: float) -> list[Floats]:
    """``step`` is 1 for whole numbers, among which one unused value makes no valley."""
    inside = int(_MOST_INSIDE * len(ordered))
    middle = ordered[least - 1 : len(ordered) - least + 1]
    if len(middle) < inside + 2:
        return [ordered]
    widths = middle[inside + 1 :] - middle[: -inside - 1] - 2 * step
    start = int(widths.argmax())
    by_chance = 1 - (_CHANCE / len(middle)) ** (1 / (len(middle) - 1))
    if widths[start] <= max(_LEAST_WIDTH, by_chance) * (middle[-1] - middle[0]):
        return [ordered]
    cut = least + start + int(np.diff(middle[start : start + inside + 2]).argmax())
    low, high = ordered[:cut], ordered[cut:]
    spreads = sum(np.sqrt(side.var() + step**2 / 12) for side in (low, high))
    needed = _LEAST_SEPARATION + _DOUBT / np.sqrt(min(len(low), len(high)))
    if high.mean() - low.mean() <= needed * spreads:
        return [ordered]
    return [*_groups(low, least, step), *_groups(high, least, step)]
