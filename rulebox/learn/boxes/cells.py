"""Cutting a class into cells that a few columns tell apart.

k-means on all the columns gives the start. The cells then move to suit the columns that tell them
apart best, since only those get a condition for each box: this is a mixture of independent columns,
fitted with hard assignments, in which every other column is the same in each component.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import entr

from rulebox.learn.arrays import Floats, Mask, Positions, column_means
from rulebox.learn.boxes.encoding import Encoding, Rows
from rulebox.learn.kmeans import FEWEST_IN_CELL

_ROUNDS = 8
# No cell counts as narrower than this share of a column's spread, or a flag would decide all.
_LEAST_WIDTH = 0.2
# The variance of rounding to a whole number.
_STEP_VARIANCE = 1 / 12
# Knowing the cell must say this much about a column, in nats: about a tenth off its width.
_LEAST_GAIN = 0.1
_UNSEEN_LEVEL_ROWS = 0.1


class Mixture:
    """What cells of the same rows say about each column."""

    def __init__(self, rows: Rows, encoding: Encoding) -> None:
        self._encoding = encoding
        self._levels = rows.levels
        scaled = (rows.numbers - column_means(rows.numbers, 0.0)) / encoding.spread
        self._present = (~np.isnan(scaled)).astype(np.float64)
        self._values = np.nan_to_num(scaled)
        rounding = _STEP_VARIANCE * np.where(encoding.whole, 1 / encoding.spread, 0) ** 2
        self._floor = _LEAST_WIDTH**2 + np.minimum(rounding, 1)
        self._squares = self._values**2 + self._floor * self._present
        self._alone = self._entropies(np.zeros(len(rows), dtype=np.intp))

    def gains(self, cells: Positions) -> Floats:
        """How much a row's cell says about each column, in nats."""
        return self._alone - self._entropies(cells)

    def chance_gain(self, cells: Positions) -> float:
        """What the Bayesian information criterion charges for a column's bounds in each cell."""
        return float(cells.max() * np.log(len(cells)) / len(cells))

    def settled(self, cells: Positions, most: int, among: Mask) -> tuple[Positions, Mask]:
        """The cells once they suit at most so many columns, and those columns."""
        for _ in range(_ROUNDS):
            telling = self._telling(cells, most, among)
            fits = self._log_likelihoods(cells, telling)
            sizes = np.bincount(fits.argmax(axis=1), minlength=fits.shape[1])
            moved = fits[:, sizes >= min(FEWEST_IN_CELL, sizes.max())].argmax(axis=1)
            if np.array_equal(moved, cells):
                break
            cells = moved
        telling = self._telling(cells, most, among)
        # Boxes that differ in nothing but a list of categories say what one box would.
        telling &= telling.sum() > 1 or telling[self._encoding.number_columns].any()
        return cells * telling.any(), telling

    def _telling(self, cells: Positions, most: int, among: Mask) -> Mask:
        gains = np.where(among, self.gains(cells), 0)
        # Rounded, so that a change of units cannot reorder columns that gain the same.
        best = np.argsort(-gains.round(9), kind="stable")[:most]
        return np.isin(np.arange(len(gains)), best) & (gains > _LEAST_GAIN)

    def _moments(self, cells: Positions) -> tuple[Floats, Floats, Floats]:
        """The count, mean and variance of each number column in each cell."""
        member = (cells == np.arange(cells.max() + 1)[:, None]).astype(np.float64)
        counts = member @ self._present
        mean, square = (member @ v / np.maximum(counts, 1) for v in (self._values, self._squares))
        return counts, mean, np.maximum(square - mean**2, self._floor)

    def _level_counts(self, cells: Positions) -> Iterator[tuple[int, Positions, Floats]]:
        """For each column with levels: its position, each row's level, and each cell's counts."""
        slices = self._encoding.level_slices
        for (name, span), levels in zip(slices.items(), self._levels.T, strict=True):
            shape = cells.max() + 1, span.stop - span.start
            codes = levels - span.start
            counts = np.bincount(cells * shape[1] + codes, minlength=shape[0] * shape[1])
            yield self._encoding.names.index(name), codes, counts.reshape(shape).astype(np.float64)

    def _entropies(self, cells: Positions) -> Floats:
        totals = np.zeros(len(self._encoding.names))
        counts, _, variance = self._moments(cells)
        totals[self._encoding.number_columns] = (counts * np.log(variance)).sum(axis=0) / 2
        for column, _, counts in self._level_counts(cells):
            totals[column] += entr(counts).sum() - entr(counts.sum(axis=1)).sum()
        return totals / len(cells)

    def _log_likelihoods(self, cells: Positions, columns: Mask) -> Floats:
        """Of each row in each cell."""
        _, mean, variance = self._moments(cells)
        used = columns[self._encoding.number_columns]
        mean, variance = mean[:, used], variance[:, used]
        fits = np.log(np.bincount(cells)) + self._values[:, used] @ (mean / variance).T
        fits -= self._squares[:, used] @ (0.5 / variance).T
        fits -= self._present[:, used] @ (mean**2 / variance + np.log(variance)).T / 2
        for column, codes, counts in self._level_counts(cells):
            if columns[column]:
                smoothed = counts + _UNSEEN_LEVEL_ROWS
                fits += np.log(smoothed / smoothed.sum(axis=1, keepdims=True)).T[codes]
        return np.asarray(fits)
