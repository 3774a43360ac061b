"""Cutting points into cells, each of which will get a rule.

scikit-learn's KMeans adds up its threads in no fixed order, so a seed would not fix the rules.
"""

from collections.abc import Iterator

import numpy as np

from rulebox.learn.arrays import Floats, Positions

FEWEST_IN_CELL = 3
_ROUNDS, _ROUNDS_AFTER_SPLIT = 12, 8
_POWER_STEPS = 6
_SEED_CANDIDATES = 4


def k_means(rows: Floats, count: int, random: np.random.Generator) -> Positions:
    """Number the cell of each row, with fewer cells than ``count`` if rows repeat."""
    rows = rows - rows.mean(axis=0)
    cells = _nearest(rows, _seed_centres(rows, count, random))
    return _settled(rows, np.unique(cells, return_inverse=True)[1], _ROUNDS, 0)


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
            if np.bincount(split, minlength=len(members) + 1).min() >= FEWEST_IN_CELL:
                cells = _settled(points, split, _ROUNDS_AFTER_SPLIT, FEWEST_IN_CELL)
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


def cell_means(points: Floats, cells: Positions) -> Floats:
    member = (cells == np.arange(cells.max() + 1)[:, None]).astype(np.float64)
    return np.asarray(member @ points / member.sum(axis=1, keepdims=True))


def _nearest(points: Floats, centres: Floats) -> Positions:
    return np.asarray((points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1))


def _settled(points: Floats, cells: Positions, rounds: int, fewest: int) -> Positions:
    """Lloyd's rounds, which stop short of leaving a cell fewer than ``fewest`` points."""
    for _ in range(rounds):
        nearest = _nearest(points, cell_means(points, cells))
        sizes = np.bincount(nearest, minlength=cells.max() + 1)
        if np.array_equal(nearest, cells) or sizes.min() < fewest:
            break
        cells = (np.cumsum(sizes > 0) - 1)[nearest]
    return cells


def _seed_centres(rows: Floats, count: int, random: np.random.Generator) -> Floats:
    """Greedy k-means++: of a few rows drawn far from the centres so far, add the most useful."""
    chosen = [int(random.integers(len(rows)))]
    gaps = ((rows - rows[chosen[0]]) ** 2).sum(axis=1)
    while len(chosen) < count and gaps.any():
        drawn = random.choice(len(rows), _SEED_CANDIDATES, p=gaps / gaps.sum())
        trials = np.minimum(gaps, [((rows - rows[row]) ** 2).sum(axis=1) for row in drawn])
        best = trials.sum(axis=1).argmin()
        chosen.append(int(drawn[best]))
        gaps = trials[best]
    return rows[chosen]
