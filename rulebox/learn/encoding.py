"""A table as a learner sees it: sides for numbers, and levels for everything else.

A number column gives two sides, its negation and itself, so that a lower and an upper bound are
both "at most". A level is a category, or whether a number is present.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns
from rulebox.learn.arrays import Floats, Mask, Positions, column_means
from rulebox.learn.training import Derived, number_names
from rulebox.rules import MAX_VALUE, Categories, Condition, Missing, Value

PRESENT = True
# Far enough above the smallest valid scale for any fraction that we take of it.
_LEAST_SPREAD = 1e-90
_MOST_INDICATORS = 100
# A column of two equal categories then has half the variance of a number. No rarer level than this
# weighs more for being rare.
_LEVEL_WEIGHT, _RARE_LEVEL = 0.7, 0.1


@dataclass(frozen=True)
class EncodedRows:
    """Encoded rows. A missing number is -inf on both sides, where it exceeds no bound."""

    sides: Floats
    levels: Positions
    classes: Positions

    def __len__(self) -> int:
        return len(self.sides)

    def __getitem__(self, rows: Positions | Mask | slice) -> "EncodedRows":
        return EncodedRows(self.sides[rows], self.levels[rows], self.classes[rows])

    def __add__(self, other: "EncodedRows") -> "EncodedRows":
        return EncodedRows(
            np.concatenate([self.sides, other.sides]),
            np.concatenate([self.levels, other.levels]),
            np.concatenate([self.classes, other.classes]),
        )

    @cached_property
    def numbers(self) -> Floats:
        """The number columns, with NaN where missing."""
        upper = self.sides[:, self.sides.shape[1] // 2 :]
        return np.where(np.isfinite(upper), upper, np.nan)


@dataclass(frozen=True)
class Encoding:
    """What the rows to fit say about each column. The numbers come before the categories.

    ``spread``, ``varies`` and ``whole`` have an entry for each number column. ``limit`` holds the
    specification limit of each side, or infinity. ``levels`` lists the levels of each column that
    has any, with None for missing. They are numbered in one run across the columns.
    """

    numbers: tuple[str, ...]
    categories: tuple[str, ...]
    spread: Floats
    varies: Mask
    whole: Mask
    limit: Floats
    levels: Mapping[str, tuple[Value | None, ...]]

    @property
    def names(self) -> tuple[str, ...]:
        return self.numbers + self.categories

    @cached_property
    def level_slices(self) -> dict[str, slice]:
        ends = np.cumsum([len(levels) for levels in self.levels.values()]).tolist()
        return {
            name: slice(end - len(levels), end)
            for (name, levels), end in zip(self.levels.items(), ends, strict=True)
        }

    @cached_property
    def side_columns(self) -> Positions:
        """The position in ``names`` of each side's column."""
        return np.tile(np.arange(len(self.numbers)), 2)

    @cached_property
    def level_columns(self) -> Positions:
        """The position in ``names`` of each level's column."""
        sizes = [len(self.levels.get(name, ())) for name in self.names]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def is_category(self) -> Mask:
        """For each level, whether it belongs to a category column."""
        return self.level_columns >= len(self.numbers)

    @property
    def limited(self) -> Mask:
        """The columns that have a specification limit."""
        return np.isin(np.arange(len(self.names)), self.side_columns[np.isfinite(self.limit)])

    def encode(self, columns: Columns, classes: Positions) -> EncodedRows:
        levels = np.empty((columns.rows, len(self.levels)), dtype=np.intp)
        for at, (name, span) in enumerate(self.level_slices.items()):
            if columns[name].dtype == object:
                number = {level: span.start + i for i, level in enumerate(self.levels[name])}
                levels[:, at] = [number[value] for value in columns[name].tolist()]
            else:
                levels[:, at] = span.start + np.isnan(columns[name])
        return EncodedRows(as_sides(columns.select(self.numbers).numbers()), levels, classes)

    def count_levels(self, rows: EncodedRows, cells: Positions) -> Floats:
        """Cells by levels: how many rows of the cell have the level."""
        shape = cells.max() + 1, len(self.level_columns)
        places = (cells[:, None] * shape[1] + rows.levels).ravel()
        return np.bincount(places, minlength=shape[0] * shape[1]).reshape(shape).astype(np.float64)


@dataclass(frozen=True)
class FitData:
    """What a learner fits a shape to. ``rows`` come in random order, and all are to be accepted.

    Their classes are positions in ``labels``, of which a fold may lack some.
    """

    rows: EncodedRows
    outliers: EncodedRows
    encoding: Encoding
    labels: tuple[Value, ...]
    derived: Mapping[str, Derived]


def as_sides(values: Floats) -> Floats:
    clipped = np.clip(values, -MAX_VALUE, MAX_VALUE)
    sides = np.ascontiguousarray(np.hstack([-clipped, clipped]))
    sides[np.isnan(sides)] = -np.inf
    return sides


def learn_encoding(
    columns: Columns, fitted: Mask | Positions | slice, limit: Floats | None = None
) -> Encoding:
    """Describe the numbers by the ``fitted`` rows, and list the levels of all the rows."""
    numbers = number_names(columns)
    categories = tuple(name for name in columns.names if columns[name].dtype == object)
    values = np.ascontiguousarray(columns.select(numbers).numbers()[fitted])
    values = np.clip(values, -MAX_VALUE, MAX_VALUE)
    whole = ~(np.abs(values - np.rint(values)) > 0).any(axis=0)
    varies = np.fmax.reduce(values) > np.fmin.reduce(values)
    mean = column_means(values, 0.0)
    deviation = np.sqrt(column_means((values - mean) ** 2, 0.0))
    # A constant has no spread, so it gets one that is small beside its value or its step.
    nominal = np.where(whole, 0.1, 0.01 * np.abs(mean))
    levels = {name: _list_levels(columns[name]) for name in numbers + categories}
    return Encoding(
        numbers=numbers,
        categories=categories,
        spread=np.maximum(np.where(varies, deviation, nominal), _LEAST_SPREAD),
        varies=varies,
        whole=np.asarray(whole),
        limit=np.full(2 * len(numbers), np.inf) if limit is None else limit,
        levels={name: found for name, found in levels.items() if found},
    )


def _list_levels(column: NDArray[Any]) -> tuple[Value | None, ...]:
    if column.dtype != object:
        return (PRESENT, None) if np.isnan(column).any() else ()
    return (*sorted(set(column.tolist()) - {None}), None)


def standardise(rows: EncodedRows, encoding: Encoding) -> Floats:
    """The numbers, from their mean and in their spread. NaN where missing."""
    return (rows.numbers - column_means(rows.numbers, 0.0)) / encoding.spread


def coordinates(rows: EncodedRows, encoding: Encoding) -> Floats:
    """Points whose distances compare rows: standardised numbers, and marks for the categories."""
    counts = encoding.count_levels(rows, np.zeros(len(rows), dtype=np.intp))[0]
    counts *= encoding.is_category
    common = np.argsort(-counts, kind="stable")[: min(_MOST_INDICATORS, np.count_nonzero(counts))]
    # As in correspondence analysis, so that columns which go together outweigh any single one.
    weights = _LEVEL_WEIGHT / np.sqrt(np.maximum(counts / len(rows), _RARE_LEVEL))
    places = np.searchsorted(np.unique(encoding.level_columns), encoding.level_columns[common])
    indicators = weights[common] * (rows.levels[:, places] == common)
    return np.ascontiguousarray(np.hstack([np.nan_to_num(standardise(rows, encoding)), indicators]))


def admit_categories(name: str, levels: list[Value | None]) -> Condition:
    """The condition that admits these levels of a category column."""
    values = tuple(level for level in levels if level is not None)
    return Categories(name, values, or_missing=None in levels) if values else Missing(name)
