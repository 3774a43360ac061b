"""One column cut at Jenks natural breaks, with a Gaussian for each cluster."""

from dataclasses import dataclass

import numpy as np
from ckmeans import ckmeans
from numpy.typing import NDArray

from rulebox.learn.arrays import Floats

MISSING = 0
# A cluster of equal values has no deviation, so it gets this share of its column's.
_LEAST_DEVIATION = 0.1
_DENSITY_RANGE = (0.5, 2.0)


@dataclass(frozen=True)
class Clusters:
    """Cluster 0 holds the missing values, and the others follow in ascending order.

    A cluster's interval is ``mean ± growth * scale``.
    """

    of_row: NDArray[np.uint8]
    mean: Floats
    scale: Floats


def natural_clusters(column: Floats, count: int, spread: float, *, by_density: bool) -> Clusters:
    """The ``count`` clusters with the least sum of squares, or fewer if the values are too few."""
    order = np.argsort(column)[: np.count_nonzero(~np.isnan(column))]
    of_row = np.full(len(column), MISSING, dtype=np.uint8)
    if not len(order):
        return Clusters(of_row, np.zeros(1), np.full(1, spread))
    # Sums of squares lose the differences between values that lie far from zero.
    origin = column[order[len(order) // 2]]
    values = (column[order] - origin) / spread
    sizes = np.array([len(cluster) for cluster in ckmeans(values, min(count, len(values)))])
    numbers = np.repeat(np.arange(len(sizes)), sizes)
    of_row[order] = numbers + 1
    mean = np.bincount(numbers, values) / sizes
    variance = np.bincount(numbers, (values - mean[numbers]) ** 2) / np.maximum(sizes - 1, 1)
    scale = np.maximum(np.sqrt(variance), _LEAST_DEVIATION)
    if by_density:
        # Rows per unit of width, against the same figure for all the column's clusters together.
        scale *= np.clip(sizes / scale * scale.sum() / sizes.sum(), *_DENSITY_RANGE)
    return Clusters(of_row, origin + spread * np.append(0, mean), spread * np.append(1, scale))
