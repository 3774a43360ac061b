"""The box paper's boxes: the modes of each column, its clusters, and their combinations."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ckmeans import ckmeans
from numpy.typing import NDArray

from rulebox.learn.arrays import Floats, Positions
from rulebox.learn.boxes.growing import CombinedBoxes, GrowingBoxes, level_entries
from rulebox.learn.encoding import PRESENT, EncodedRows, Encoding
from rulebox.rules import InputError

# With the cluster of missing values, a cluster's number fits in a byte.
MOST_MODES = 255
_STEPS_PER_BANDWIDTH = 8
_MOST_STEPS = 2**18
# A change in density below this share of its peak is rounding error.
_FLAT = 1e-11

MISSING = 0
# A cluster of equal values has no deviation, so it gets this share of its column's.
_LEAST_DEVIATION = 0.1
_DENSITY_RANGE = (0.5, 2.0)

BY_INSTANCES, UNFITTED, BY_DENSITY = FITTINGS = (1, 2, 3)
MOST_CONDITIONS = 1_000_000

Modes = tuple[int, ...]


def _weights(shape: Callable[[Floats], Floats], reach: float) -> Floats:
    """A shape on [-1, 1], stretched to ``reach`` bandwidths and sampled at the grid's steps."""
    steps = reach * _STEPS_PER_BANDWIDTH
    return shape(np.arange(-int(steps), int(steps) + 1) / steps)


# Each reach gives its kernel a variance of 1, so that a bandwidth smooths alike under all four.
KERNELS = {
    "gaussian": _weights(lambda u: np.exp(-((8 * u) ** 2) / 2), 8),
    "uniform": _weights(np.ones_like, math.sqrt(3)),
    "triangular": _weights(lambda u: 1 - np.abs(u), math.sqrt(6)),
    "cosine": _weights(lambda u: np.cos(np.pi / 2 * u), 1 / math.sqrt(1 - 8 / math.pi**2)),
}


class Density:
    """The present values of one column, ready to be smoothed at any bandwidth."""

    def __init__(self, column: Floats, spread: float, kernel: str) -> None:
        self._values, self._counts = np.unique(column[~np.isnan(column)], return_counts=True)
        self._kernel = KERNELS[kernel]
        self._modes: dict[float, int] = {}
        self.silverman = float(1.06 * spread * max(self._counts.sum(), 1) ** -0.2)

    def modes(self, bandwidth: float) -> int:
        if bandwidth not in self._modes:
            most = min(len(self._values), MOST_MODES)
            self._modes[bandwidth] = min(_peaks(self._on_grid(bandwidth)), most) if most > 1 else 1
        return self._modes[bandwidth]

    def _on_grid(self, bandwidth: float) -> Floats:
        """The estimate, up to a factor. A value is shared between the grid points beside it."""
        offsets = self._values - self._values[0]
        positions = offsets / max(bandwidth / _STEPS_PER_BANDWIDTH, offsets[-1] / _MOST_STEPS)
        left = positions.astype(np.intp)
        to_right = (positions - left) * self._counts
        mass = np.bincount(left + 1, to_right)
        mass[:-1] += np.bincount(left, self._counts - to_right)
        return np.convolve(mass, self._kernel)


def _peaks(density: Floats) -> int:
    """Count a flat top once, and a flat step not at all."""
    slopes = np.concatenate([[density.max()], density[1:] - density[:-1], [-density.max()]])
    rising = slopes[np.abs(slopes) > _FLAT * slopes[0]] > 0
    return int(np.count_nonzero(rising[:-1] > rising[1:]))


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


@dataclass(frozen=True)
class Combinations:
    """``clusters`` is number columns by combinations. ``of_row`` gives each row's combination."""

    clusters: NDArray[np.uint8]
    of_row: Positions

    def __len__(self) -> int:
        return int(self.clusters.shape[1])

    def greatest(self, values: NDArray[Any]) -> NDArray[Any]:
        """From one line of values for each row, the greatest values in each combination."""
        order = np.argsort(self.of_row)
        starts = np.searchsorted(self.of_row[order], np.arange(len(self)))
        return np.asarray(np.maximum.reduceat(values[order], starts))


def occupied(columns: Sequence[Clusters], rows: int) -> Combinations:
    """Found from the rows, since the full product of the clusters can be astronomical."""
    # The spare byte keeps a key from being empty when no column holds numbers.
    keys = np.column_stack([*(column.of_row for column in columns), np.zeros(rows, np.uint8)])
    as_bytes = keys.view(f"V{keys.shape[1]}")[:, 0]
    _, first, of_row = np.unique(as_bytes, return_index=True, return_inverse=True)
    return Combinations(np.ascontiguousarray(keys[first, :-1].T), of_row)


class BoxMaker:
    """Makes boxes from one set of rows, for any number of modes in each number column."""

    def __init__(self, rows: EncodedRows, encoding: Encoding, fitting: int) -> None:
        self.rows = rows
        self.encoding = encoding
        self.fitting = fitting
        self._clusters: dict[tuple[int, int], Clusters] = {}

    def clusters(self, at: int, count: int) -> Clusters:
        if (at, count) not in self._clusters:
            self._clusters[at, count] = natural_clusters(
                self.rows.numbers[:, at],
                count,
                self.encoding.spread[at],
                by_density=self.fitting == BY_DENSITY,
            )
        return self._clusters[at, count]

    def combinations(self, modes: Modes) -> Combinations:
        return occupied([self.clusters(*pair) for pair in enumerate(modes)], len(self.rows))

    def boxes(self, modes: Modes) -> GrowingBoxes:
        """One box for each occupied combination, the fullest first."""
        combinations = self.combinations(modes)
        _check_size(len(combinations), len(self.encoding.names))
        mean, scale = np.empty((2, len(combinations), len(modes)))
        counts = self.encoding.count_levels(self.rows, combinations.of_row)
        level_entry = level_entries(counts, counts.sum(axis=0) / len(self.rows), self.encoding)
        for at, (name, picks) in enumerate(
            zip(self.encoding.numbers, combinations.clusters, strict=True)
        ):
            clusters = self.clusters(at, modes[at])
            mean[:, at], scale[:, at] = clusters.mean[picks], clusters.scale[picks]
            if name in self.encoding.levels:
                present = self.encoding.levels[name].index(PRESENT)
                level = self.encoding.level_slices[name].start + present
                level_entry[picks == MISSING, level] = np.inf
        base = np.hstack([-mean, mean])
        if self.fitting == BY_INSTANCES:
            furthest = combinations.greatest(self.rows.sides)
            base = np.where(np.isfinite(furthest), furthest, base)
        checked = np.ones((len(base), len(self.encoding.names)), dtype=bool)
        classes = np.zeros(len(base), dtype=np.intp)
        kind = GrowingBoxes if self.fitting == BY_INSTANCES else CombinedBoxes
        boxes = kind(base, np.tile(scale, 2), level_entry, checked, classes)
        return boxes[np.argsort(-np.bincount(combinations.of_row), kind="stable")]


def _check_size(boxes: int, columns: int) -> None:
    if boxes * columns > MOST_CONDITIONS:
        raise InputError(
            f"the rows fall into {boxes:,} boxes of {columns:,} conditions, and the limit is "
            f"{MOST_CONDITIONS:,} conditions in all; train on a sample, "
            "give a wider bandwidth, or use BoxDetector (--method box)"
        )
