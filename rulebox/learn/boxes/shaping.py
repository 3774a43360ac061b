"""A growing box for each cell of one class."""

import numpy as np
from scipy.special import ndtri

from rulebox.learn.arrays import Floats, Positions, column_means
from rulebox.learn.boxes.encoding import Encoding, Rows
from rulebox.learn.boxes.growing import GrowingBoxes, level_entries

# A side follows its rows from this normal score outward: about the last third of them.
_TAIL_START = 0.5
# This share of a side's scale comes from its column's spread, not from its own few rows.
_POOLED = 0.18
# Sparse cells start to grow later: by this much for each e-fold fewer rows, or more volume.
_SIZE_DELAY = 0.4
_VOLUME_DELAY = 0.2


def cell_boxes(rows: Rows, cells: Positions, encoding: Encoding) -> GrowingBoxes:
    """Boxes whose every side, at a growth g, cuts off about the normal tail beyond g."""
    sizes = np.bincount(cells)
    class_mean = column_means(rows.numbers, 0.0)
    lines = [_tail_lines(rows.numbers[cells == cell], class_mean) for cell in range(len(sizes))]
    base, slope = np.stack(lines, axis=1)
    scale = (1 - _POOLED) * slope + _POOLED * np.tile(encoding.spread, 2)
    log_volume = np.log(np.add(*np.hsplit(scale, 2))).sum(axis=1)
    bulk = (log_volume - log_volume.min()) / np.sqrt(max(1, len(encoding.numbers)))
    delay = _SIZE_DELAY * np.log(sizes.max() / sizes) + _VOLUME_DELAY * bulk
    return GrowingBoxes(
        base=base - (delay - delay.min())[:, None] * scale,
        scale=scale,
        level_entry=level_entries(encoding, rows, cells),
        classes=np.full(len(sizes), rows.classes[0]),
    )


def _tail_lines(numbers: Floats, class_mean: Floats) -> Floats:
    """The intercept and slope of each side's tail on a normal quantile plot.

    Unlike a mean and a standard deviation, these follow skewed, flat and piled-up columns.
    """
    ordered = np.sort(numbers, axis=0)
    present = len(numbers) - np.isnan(numbers).sum(axis=0)
    lines = np.zeros((2, 2, len(class_mean)))
    lines[0] = -class_mean, class_mean
    for count in np.unique(present[present > 0]):
        values = ordered[:count, present == count]
        scores = ndtri((np.arange(count) + 0.5) / count)
        scores = scores[-max(2, int(np.sum(scores > _TAIL_START))) :]
        tails = np.array([-values[: len(scores)][::-1], values[-len(scores) :]])
        centred = scores - scores.mean()
        # From the first row of the tail, so that equal values give exactly no slope.
        rise = tails - tails[:, :1]
        slope = centred @ rise / (centred @ centred or 1.0)
        intercept = tails[:, 0] + rise.mean(axis=1) - slope * scores.mean()
        lines[:, :, present == count] = intercept, slope
    return lines.reshape(2, -1)
