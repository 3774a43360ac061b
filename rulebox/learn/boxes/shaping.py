"""A growing box for each cell of one class."""

import numpy as np

from rulebox.learn.boxes.cells import column_means
from rulebox.learn.boxes.encoding import Encoding, Floats, Positions, Rows
from rulebox.learn.boxes.growing import GrowingBoxes, level_entries

# This share of a side's scale comes from its column's spread, not from its own few rows.
_POOLED = 0.25
# A cell that holds 1/e as many rows as the largest starts to grow this much later.
_DELAY = 0.3


def cell_boxes(rows: Rows, cells: Positions, encoding: Encoding) -> GrowingBoxes:
    """Boxes that start at each cell's mean, and grow on each side as its rows spread there."""
    sizes = np.bincount(cells)
    class_mean = column_means(rows.numbers, 0.0)
    shapes = [_sides(rows.numbers[cells == cell], class_mean) for cell in range(len(sizes))]
    centre, spread = np.stack(shapes, axis=1)
    scale = (1 - _POOLED) * spread + _POOLED * np.tile(encoding.spread, 2)
    delay = _DELAY * np.log(sizes.max() / sizes)[:, None]
    return GrowingBoxes(
        base=centre - delay * scale,
        scale=scale,
        level_entry=level_entries(encoding, rows, cells),
        classes=np.full(len(sizes), rows.classes[0]),
    )


def _sides(numbers: Floats, class_mean: Floats) -> Floats:
    mean = column_means(numbers, class_mean)
    beyond = np.hstack([mean - numbers, numbers - mean])
    squares = column_means(np.where(beyond > 0, beyond**2, np.nan), 0.0)
    return np.array([np.concatenate([-mean, mean]), np.sqrt(squares)])
