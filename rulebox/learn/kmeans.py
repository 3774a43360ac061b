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
        gaps = cell_means(points, cells)[cells]
        gaps -= points
        widths = np.bincount(cells, np.square(gaps, out=gaps).sum(axis=1))
        for cell in np.argsort(-widths, kind="stable"):
            members = np.flatnonzero(cells == cell)
            half = members[_far_half(points[members])]
            if min(len(half), len(members) - len(half)) >= FEWEST_IN_CELL:
                cells = cells.copy()
                cells[half] = len(widths)
                cells = _settle(points, cells)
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
    sizes = np.bincount(cells)[:, None]
    member = (cells == np.arange(len(sizes))[:, None]).astype(np.float64)
    return np.asarray(member @ points / sizes)


def _nearest(points: Floats, centres: Floats) -> Positions:
    closeness = points @ centres.T
    closeness -= (centres**2).sum(axis=1) / 2
    return np.asarray(closeness.argmax(axis=1))


def _settle(points: Floats, cells: Positions) -> Positions:
    """Lloyd's rounds, which stop short of leaving a cell too few points."""
    for _ in range(_ROUNDS_AFTER_SPLIT):
        centres = cell_means(points, cells)
        nearest = _nearest(points, centres)
        fewest = np.bincount(nearest, minlength=len(centres)).min()
        if fewest < FEWEST_IN_CELL or (nearest == cells).all():
            break
        cells = nearest
    return cells
