"""First spheres: each class cut into k-means cells that share the class's shape."""

import numpy as np
from numpy.typing import NDArray

from rulebox.learn.spheres.geometry import Spheres

ROWS_PER_CELL = 3
# Small cells say little of a class's shape, so its overall variance counts as this many rows.
PRIOR_ROWS = 3
LLOYD_ROUNDS = 12
SEED_CANDIDATES = 4


def count_cells(rows: NDArray[np.float64], most: int, random: np.random.Generator) -> int:
    """Choose among 1, 2, 4, ... ``most`` cells by the Bayesian information criterion."""
    if len(rows) <= rows.shape[1]:
        # The criterion needs more rows than features. So few rows are best kept nearly apart.
        return max(1, min(most, len(rows) // 2))
    most = max(1, min(most, len(rows) // ROWS_PER_CELL))
    counts = sorted({most, *(2**power for power in range(most.bit_length()))})
    return min(counts, key=lambda count: _information_cost(rows, _k_means(rows, count, random)))


def cell_spheres(
    rows: NDArray[np.float64],
    codes: NDArray[np.intp],
    counts: dict[int, int],
    random: np.random.Generator,
) -> Spheres:
    """Put a sphere on each cell. All have one volume, so that one radius can serve them all."""
    centres, weights, classes = [], [], []
    for code in np.unique(codes).tolist():
        members = rows[codes == code]
        cells = _k_means(members, counts[code], random)
        log_variances = np.log(_shrunk_variances(members, cells))
        for centre in _means(members, cells):
            centres.append(centre)
            weights.append(np.exp(log_variances.mean() - log_variances))
            classes.append(code)
    return Spheres(np.array(centres), np.array(weights), np.array(classes, dtype=np.intp))


def _information_cost(rows: NDArray[np.float64], cells: NDArray[np.intp]) -> float:
    n_rows, n_features = rows.shape
    sizes = np.bincount(cells)
    misfit = n_rows / 2 * np.log(_shrunk_variances(rows, cells)).sum()
    membership = -(sizes * np.log(sizes / n_rows)).sum()
    return float(misfit + membership + len(sizes) * n_features * np.log(n_rows) / 2)


def _shrunk_variances(rows: NDArray[np.float64], cells: NDArray[np.intp]) -> NDArray[np.float64]:
    """Pull the variances within cells halfway to their mean, so that no feature is decisive."""
    squares = ((rows - _means(rows, cells)[cells]) ** 2).sum(axis=0)
    variances = (squares + PRIOR_ROWS * rows.var(axis=0)) / (len(rows) + PRIOR_ROWS)
    return np.asarray((variances + variances.mean()) / 2 + 1e-24)


def _means(rows: NDArray[np.float64], cells: NDArray[np.intp]) -> NDArray[np.float64]:
    membership = cells == np.arange(cells.max() + 1)[:, None]
    return np.asarray(membership @ rows / membership.sum(axis=1, keepdims=True))


def _k_means(
    rows: NDArray[np.float64], count: int, random: np.random.Generator
) -> NDArray[np.intp]:
    """Number the cell of each row, with fewer cells than ``count`` if rows repeat.

    scikit-learn's KMeans adds up its threads in no fixed order, so a seed would not fix the rules.
    """
    rows = rows - rows.mean(axis=0)
    cells = _nearest(rows, _seed_centres(rows, count, random))
    for _ in range(LLOYD_ROUNDS):
        previous, cells = cells, _nearest(rows, _means(rows, cells))
        if np.array_equal(previous, cells):
            break
    return cells


def _nearest(rows: NDArray[np.float64], centres: NDArray[np.float64]) -> NDArray[np.intp]:
    nearest = ((centres**2).sum(axis=1) - 2 * rows @ centres.T).argmin(axis=1)
    return np.asarray((np.cumsum(np.bincount(nearest) > 0) - 1)[nearest], dtype=np.intp)


def _seed_centres(
    rows: NDArray[np.float64], count: int, random: np.random.Generator
) -> NDArray[np.float64]:
    """Greedy k-means++: of a few rows drawn far from the centres so far, add the most useful."""
    chosen = [int(random.integers(len(rows)))]
    gaps = ((rows - rows[chosen[0]]) ** 2).sum(axis=1)
    while len(chosen) < count and gaps.any():
        drawn = random.choice(len(rows), SEED_CANDIDATES, p=gaps / gaps.sum())
        trials = np.minimum(gaps, [((rows - rows[row]) ** 2).sum(axis=1) for row in drawn])
        best = trials.sum(axis=1).argmin()
        chosen.append(int(drawn[best]))
        gaps = trials[best]
    return rows[chosen]
