"""Cutting one class into cells, each of which will get a box."""

from collections.abc import Iterator

import numpy as np

from rulebox.learn.boxes.encoding import Encoding, Floats, Positions, Rows

_FEWEST_IN_CELL = 3
_LLOYD_STEPS = 8
_POWER_STEPS = 6
_MOST_INDICATORS = 100


def coordinates(rows: Rows, encoding: Encoding) -> Floats:
    """Points whose distances compare rows: standardised numbers, and a 0/1 for common levels."""
    numbers = (rows.numbers - column_means(rows.numbers, 0.0)) / encoding.spread
    counts = np.bincount(rows.levels.ravel(), minlength=encoding.other_level + 1)
    common = np.argsort(-counts, kind="stable")[: min(_MOST_INDICATORS, np.count_nonzero(counts))]
    indicators = [(rows.levels == level).any(axis=1) for level in common]
    return np.column_stack([np.nan_to_num(numbers), *indicators])


def column_means(values: Floats, otherwise: Floats | float) -> Floats:
    """The mean of each column's present values, or ``otherwise`` if it has none."""
    present = ~np.isnan(values)
    counts = present.sum(axis=0)
    means = np.where(present, values, 0).sum(axis=0) / np.maximum(counts, 1)
    return np.where(counts > 0, means, otherwise)


def partitions(points: Floats) -> Iterator[Positions]:
    """Each point's cell, for one cell, then two, and so on while a cell can be split.

    This is k-means started by halving the widest cell. It has no random start, so that fits to
    overlapping rows find much the same cells and can share one calibration.
    """
    cells = np.zeros(len(points), dtype=np.intp)
    while True:
        yield cells
        members = [np.flatnonzero(cells == cell) for cell in range(cells.max() + 1)]
        members.sort(key=lambda rows: -len(rows) * points[rows].var(axis=0).sum())
        halves = (rows[_far_half(points[rows])] for rows in members)
        for half in halves:
            split = cells.copy()
            split[half] = len(members)
            if _all_filled(split, len(members) + 1):
                cells = _settled(points, split)
                break
        else:
            return


def _far_half(points: Floats) -> Positions:
    """The points on one side of their mean, along their main axis."""
    centred = points - points.mean(axis=0)
    along = centred[:, centred.var(axis=0).argmax()]
    for _ in range(_POWER_STEPS):
        along = centred @ (along @ centred)
        along /= np.abs(along).max() or 1.0
    return np.flatnonzero(along > 0)


def _all_filled(cells: Positions, count: int) -> bool:
    return bool(np.bincount(cells, minlength=count).min() >= _FEWEST_IN_CELL)


def _settled(points: Floats, cells: Positions) -> Positions:
    count = cells.max() + 1
    for _ in range(_LLOYD_STEPS):
        member = (cells == np.arange(count)[:, None]).astype(np.float64)
        centres = member @ points / member.sum(axis=1, keepdims=True)
        nearest = (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        if np.array_equal(nearest, cells) or not _all_filled(nearest, count):
            break
        cells = nearest
    return cells
