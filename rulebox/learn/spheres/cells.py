"""First spheres: each class cut into k-means cells that share the class's shape.

Rows are scaled here, and hold NaN where a value is missing.
"""

from itertools import islice

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward

from rulebox.learn.arrays import Floats, Positions, column_means
from rulebox.learn.kmeans import FEWEST_IN_CELL, cell_means, partitions
from rulebox.learn.spheres.geometry import Spheres

# Small cells say little of a class's shape, so its overall variance counts as this many rows.
PRIOR_ROWS = 3


def count_cells(rows: Floats, most: int) -> int:
    """Choose the number of cells by the Bayesian information criterion."""
    if len(rows) <= rows.shape[1]:
        # The criterion needs more rows than features. So few rows are best kept nearly apart.
        return max(1, min(most, len(rows) // 2))
    tried = islice(partitions(_filled(rows)), max(1, min(most, len(rows) // FEWEST_IN_CELL)))
    return 1 + int(np.argmin([_information_cost(rows, cells) for cells in tried]))


def cell_spheres(rows: Floats, codes: Positions, counts: dict[int, int]) -> Spheres:
    """Put a sphere on each cell. All have one volume, so that one radius can serve them all."""
    centres, weights, classes = [], [], []
    for code in np.unique(codes).tolist():
        members = rows[codes == code]
        cells = _cut(_filled(members), counts[code])
        log_variances = np.log(_shrunk_variances(members, cells))
        for centre in _centres(members, cells):
            centres.append(centre)
            weights.append(np.exp(log_variances.mean() - log_variances))
            classes.append(code)
    return Spheres(np.array(centres), np.array(weights), np.array(classes, dtype=np.intp))


def _cut(rows: Floats, count: int) -> Positions:
    if count > 1 and len(rows) <= rows.shape[1]:
        # Ward's merging can leave a row in a cell of its own, as halving cannot.
        return np.asarray(fcluster(ward(rows), count, "maxclust") - 1, dtype=np.intp)
    return list(islice(partitions(rows), count))[-1]


def _filled(rows: Floats) -> Floats:
    return np.where(np.isnan(rows), column_means(rows, 0.0), rows)


def _centres(rows: Floats, cells: Positions) -> Floats:
    if not np.isnan(rows).any():
        return cell_means(rows, cells)
    overall = column_means(rows, 0.0)
    return np.array([column_means(rows[cells == at], overall) for at in range(cells.max() + 1)])


def _information_cost(rows: Floats, cells: Positions) -> float:
    n_rows, n_features = rows.shape
    sizes = np.bincount(cells)
    misfit = n_rows / 2 * np.log(_shrunk_variances(rows, cells)).sum()
    membership = -(sizes * np.log(sizes / n_rows)).sum()
    return float(misfit + membership + len(sizes) * n_features * np.log(n_rows) / 2)


def _shrunk_variances(rows: Floats, cells: Positions) -> Floats:
    """Pull the variances within cells halfway to their mean, so that no feature is decisive."""
    within = column_means((rows - _centres(rows, cells)[cells]) ** 2, 1.0)
    overall = column_means((rows - column_means(rows, 0.0)) ** 2, 1.0)
    variances = (len(rows) * within + PRIOR_ROWS * overall) / (len(rows) + PRIOR_ROWS)
    return np.asarray((variances + variances.mean()) / 2 + 1e-24)
