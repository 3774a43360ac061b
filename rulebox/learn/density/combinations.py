"""The combinations of clusters that training rows occupy, and the box fitted to each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.learn.arrays import Positions
from rulebox.learn.boxes.encoding import PRESENT, Encoding, Rows
from rulebox.learn.boxes.growing import GrowingBoxes, level_entries
from rulebox.learn.density.clusters import MISSING, Clusters, natural_clusters
from rulebox.rules import InputError

BY_INSTANCES, UNFITTED, BY_DENSITY = FITTINGS = (1, 2, 3)
MOST_BOXES = 20_000
MOST_CONDITIONS = 1_000_000

Modes = tuple[int, ...]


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

    def __init__(self, rows: Rows, encoding: Encoding, fitting: int) -> None:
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
        level_entry = level_entries(self.encoding, self.rows, combinations.of_row)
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
        boxes = GrowingBoxes(base, np.tile(scale, 2), level_entry, np.zeros(len(base), np.intp))
        return boxes[np.argsort(-np.bincount(combinations.of_row), kind="stable")]


def _check_size(boxes: int, columns: int) -> None:
    if boxes > MOST_BOXES or boxes * columns > MOST_CONDITIONS:
        raise InputError(
            f"the rows fall into {boxes:,} boxes of {columns:,} conditions, and the limit is "
            f"{MOST_BOXES:,} boxes and {MOST_CONDITIONS:,} conditions in all; train on a sample, "
            "give a wider bandwidth, or use BoxDetector (--method box)"
        )
