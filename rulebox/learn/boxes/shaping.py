"""A growing box for each cell, in which the columns that tell no cells apart are the same."""

import numpy as np
from scipy.special import ndtri

from rulebox.learn.arrays import Floats, Mask, Positions, column_means
from rulebox.learn.boxes.encoding import Encoding, Rows
from rulebox.learn.boxes.growing import GrowingBoxes, level_entries

# A side follows its rows from this normal score outward: about the last third of them.
_TAIL_START = 0.5
# This share of a side's scale comes from its column's spread, not from its own few rows.
_POOLED = 0.18
# A side's scale is at least this share of its column's step, so that one step is a growth of 4.
_LEAST_STEPS = 0.25
# The growth may exceed what normal columns would need by this much, before sides are stretched.
_MOST_EXTRA_GROWTH = 0.5
# Sparse cells start to grow later: by this much for each e-fold fewer rows, or more volume.
_SIZE_DELAY = 0.4
_VOLUME_DELAY = 0.2
# A row needs only one cell's conditions, but all the shared ones. So those of cells are tighter.
_CELL_DELAY = 0.5
# Beyond any usual growth: where a level enters a cell that surely does not have it.
_LATEST_LEVEL = 8.0


def one_box(rows: Rows, encoding: Encoding, coverage: float) -> GrowingBoxes:
    """A box whose every side, at a growth g, cuts off about the normal tail beyond g."""
    base, scale = _sides(rows.numbers, encoding, np.ones(len(encoding.numbers), bool), coverage)
    cells = np.zeros(len(rows), dtype=np.intp)
    return GrowingBoxes(
        base[None], scale[None], level_entries(encoding, rows, cells), rows.classes[:1]
    )


def cell_boxes(
    box: GrowingBoxes,
    rows: Rows,
    cells: Positions,
    telling: Mask,
    encoding: Encoding,
    coverage: float,
) -> GrowingBoxes:
    """Copies of the rows' `one_box`, each with its own cell's conditions on the telling columns."""
    sizes = np.bincount(cells)
    boxes = box[np.zeros(len(sizes), dtype=np.intp)]
    if len(sizes) == 1:
        return boxes
    used = telling[encoding.number_columns]
    numbers = rows.numbers[:, used]
    means = column_means(numbers, 0.0)
    lines = [
        _sides(numbers[cells == c], encoding, used, coverage, means) for c in range(len(sizes))
    ]
    base, scale = np.stack(lines, axis=1)
    bulk = np.log(np.add(*np.hsplit(scale, 2))).sum(axis=1) / np.sqrt(max(1, used.sum()))
    delay = _VOLUME_DELAY * bulk - _SIZE_DELAY * np.log(sizes)
    delay += _CELL_DELAY - np.average(delay, weights=sizes)
    sides, levels = encoding.sides_of(telling), encoding.levels_of(telling)
    boxes.base[:, sides], boxes.scale[:, sides] = base - delay[:, None] * scale, scale
    boxes.level_entry[:, levels] = _cell_levels(rows, cells, encoding)[:, levels]
    return boxes


def _cell_levels(rows: Rows, cells: Positions, encoding: Encoding) -> Floats:
    """A category that a cell lacks enters later, the more rows of it chance would have given."""
    entries = level_entries(encoding, rows, cells)
    counts = np.zeros(entries.shape)
    np.add.at(counts, (cells[:, None], rows.levels), 1)
    expected = np.outer(np.bincount(cells), counts.sum(axis=0) / len(rows))
    late = np.minimum(np.sqrt(2 * expected), _LATEST_LEVEL)
    return np.where((counts == 0) & np.isfinite(entries), np.maximum(entries, late), entries)


def _sides(
    numbers: Floats, encoding: Encoding, used: Mask, coverage: float, means: Floats | float = 0.0
) -> Floats:
    """The base and the scale of each side. ``means`` stand in for columns with no value here."""
    ordered = np.sort(numbers, axis=0)
    base, slope = _tail_lines(ordered, np.broadcast_to(means, used.sum()))
    spread, step = (np.tile(each[used], 2) for each in (encoding.spread, encoding.step))
    scale = np.maximum((1 - _POOLED) * slope + _POOLED * spread, _LEAST_STEPS * step)
    if used.any():
        scale *= stretches((np.hstack([-numbers, numbers]) - base) / scale, coverage)
    return np.array([base, scale])


def stretches(entries: Floats, coverage: float) -> Floats:
    """Widen the sides that a line does not fit, as of rare flags, until a usual growth will do.

    Otherwise the growth would have to reach their rows, and every other column would pay for it.
    """
    misses, sides = 1 - coverage, entries.shape[1]
    usual = _MOST_EXTRA_GROWTH - ndtri(misses / sides)
    late = entries > usual
    allowed = each = int(misses * len(entries))
    if late.any(axis=1).sum() <= allowed:
        return np.ones(sides)
    entries = np.where(late, entries, usual)[late.any(axis=1)]
    latest = -np.sort(-entries, axis=0)
    while (entries > latest[each]).any(axis=1).sum() > allowed:
        each //= 2
    return np.asarray(latest[each] / usual)


def _tail_lines(ordered: Floats, means: Floats) -> Floats:
    """The intercept and slope of each side's tail on a normal quantile plot.

    Unlike a mean and a standard deviation, these follow skewed, flat and piled-up columns.
    """
    present = len(ordered) - np.isnan(ordered).sum(axis=0)
    lines = np.zeros((2, 2, len(means)))
    lines[0] = -means, means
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
