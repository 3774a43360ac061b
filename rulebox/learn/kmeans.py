"""Cutting points into cells, each of which will get a rule.

scikit-learn's KMeans adds up its threads in no fixed order, so a seed would not fix the rules.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from rulebox.learn.arrays import Floats, Positions

FEWEST_IN_CELL = 3
_ROUNDS_AFTER_SPLIT = 8
_POWER_STEPS = 6


def partitions(points: Floats) -> Iterator[Positions]:
    """Each point's cell, for one cell, then two, and so on while a cell can be split.

    This is k-means started by halving the widest cell. It has no random start, so that fits to
    overlapping rows find much the same cells and can share one calibration.
    """
    cells = np.zeros(len(points), dtype=np.intp)
    while True:
        yield cells
        members = [np.flatnonzero(cells == cell) for cell in range(cells.max() + 1)]
        widths = np.bincount(cells, ((points - cell_means(points, cells)[cells]) ** 2).sum(axis=1))
        members = [members[cell] for cell in np.argsort(-widths, kind="stable")]
        halves = (rows[_far_half(points[rows])] for rows in members)
        for half in halves:
            split = cells.copy()
            split[half] = len(members)
            if np.bincount(split, minlength=len(members) + 1).min() >= FEWEST_IN_CELL:
                cells = _settle(points, split, _ROUNDS_AFTER_SPLIT, FEWEST_IN_CELL)
                break
        else:
            return


def cut_cells(points: Floats, count: int, most_points: int) -> Positions:
    """At most ``count`` cells of the first points. Any further point joins the nearest."""
    first = points[:most_points]
    *_, cells = islice(partitions(first), count)
    return np.concatenate([cells, _nearest(points[most_points:], cell_means(first, cells))])


def _far_half(points: Floats) -> Positions:
    """The points on one side of their mean, along their main axis."""
    centred = points - points.mean(axis=0)
    variances = centred.var(axis=0)
    # Standardised columns tie, and rounding must not pick between them.
    along = centred[:, np.argmax(variances >= variances.max() * (1 - 1e-9))]
    for _ in range(_POWER_STEPS):
        along = centred @ (along @ centred)
        along /= np.abs(along).max() or 1.0
    return np.flatnonzero(along > 0)


def cell_means(points: Floats, cells: Positions) -> Floats:
    member = (cells == np.arange(cells.max() + 1)[:, None]).astype(np.float64)
    return np.asarray(member @ points / member.sum(axis=1, keepdims=True))


def _nearest(points: Floats, centres: Floats) -> Positions:
    return np.asarray((points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1))


def _settle(points: Floats, cells: Positions, rounds: int, fewest: int) -> Positions:
    """Lloyd's rounds, which stop short of leaving a cell fewer than ``fewest`` points."""
    for _ in range(rounds):
        nearest = _nearest(points, cell_means(points, cells))
        sizes = np.bincount(nearest, minlength=cells.max() + 1)
        if np.array_equal(nearest, cells) or sizes.min() < fewest:
            break
        cells = (np.cumsum(sizes > 0) - 1)[nearest]
    return cells
