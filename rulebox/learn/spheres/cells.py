"""First spheres: each class cut into k-means cells that share the class's shape."""

import numpy as np

from rulebox.learn.arrays import Floats, Positions
from rulebox.learn.kmeans import FEWEST_IN_CELL, cell_means, k_means
from rulebox.learn.spheres.geometry import Spheres

# Small cells say little of a class's shape, so its overall variance counts as this many rows.
PRIOR_ROWS = 3


def count_cells(rows: Floats, most: int, random: np.random.Generator) -> int:
    """Choose among 1, 2, 4, ... ``most`` cells by the Bayesian information criterion."""
    if len(rows) <= rows.shape[1]:
        # The criterion needs more rows than features. So few rows are best kept nearly apart.
        return max(1, min(most, len(rows) // 2))
    most = max(1, min(most, len(rows) // FEWEST_IN_CELL))
    counts = sorted({most, *(2**power for power in range(most.bit_length()))})
    return min(counts, key=lambda count: _information_cost(rows, k_means(rows, count, random)))


def cell_spheres(
    rows: Floats,
    codes: Positions,
    counts: dict[int, int],
    random: np.random.Generator,
) -> Spheres:
    """Put a sphere on each cell. All have one volume, so that one radius can serve them all."""
    centres, weights, classes = [], [], []
    for code in np.unique(codes).tolist():
        members = rows[codes == code]
        cells = k_means(members, counts[code], random)
        log_variances = np.log(_shrunk_variances(members, cells))
        for centre in cell_means(members, cells):
            centres.append(centre)
            weights.append(np.exp(log_variances.mean() - log_variances))
            classes.append(code)
    return Spheres(np.array(centres), np.array(weights), np.array(classes, dtype=np.intp))


def _information_cost(rows: Floats, cells: Positions) -> float:
    n_rows, n_features = rows.shape
    sizes = np.bincount(cells)
    misfit = n_rows / 2 * np.log(_shrunk_variances(rows, cells)).sum()
    membership = -(sizes * np.log(sizes / n_rows)).sum()
    return float(misfit + membership + len(sizes) * n_features * np.log(n_rows) / 2)


def _shrunk_variances(rows: Floats, cells: Positions) -> Floats:
    """Pull the variances within cells halfway to their mean, so that no feature is decisive."""
    squares = ((rows - cell_means(rows, cells)[cells]) ** 2).sum(axis=0)
    variances = (squares + PRIOR_ROWS * rows.var(axis=0)) / (len(rows) + PRIOR_ROWS)
    return np.asarray((variances + variances.mean()) / 2 + 1e-24)
