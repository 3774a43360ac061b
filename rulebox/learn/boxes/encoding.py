"""A table as the box learners see it: sides for numbers, and levels for everything else.

A number column gives two sides, its negation and itself, so that a lower and an upper bound are
both "at most". A level is a category, or whether a number is present.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns, is_missing
from rulebox.learn.arrays import Floats, Mask, Positions, column_means
from rulebox.learn.screening import number_names
from rulebox.rules import MAX_VALUE, InputError, Value

PRESENT = True
# The least spread: far enough above the smallest valid scale for any fraction we take of it.
_LEAST_SPREAD = 1e-90
_MOST_INDICATORS = 100
# A column of two equal categories then has half the variance of a number. No rarer level than this
# weighs more for being rare.
_LEVEL_WEIGHT, _RARE_LEVEL = 0.7, 0.1
# A column is nearly constant if less than this share of it differs from one value.
_RARE = 0.05


@dataclass(frozen=True)
class Rows:
    """Encoded rows. A missing number is -inf on both sides, where it exceeds no bound.

    No box may accept a row that is not ``usable``. ``classes`` holds the class codes.
    """

    sides: Floats
    levels: Positions
    usable: Mask
    classes: Positions

    def __len__(self) -> int:
        return len(self.sides)

    def __getitem__(self, rows: Positions | Mask | slice) -> "Rows":
        return Rows(self.sides[rows], self.levels[rows], self.usable[rows], self.classes[rows])

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(
            *(np.concatenate([getattr(r, f.name) for r in (self, other)]) for f in fields(self))
        )

    @cached_property
    def numbers(self) -> Floats:
        """The number columns, with NaN where missing."""
        upper = self.sides[:, self.sides.shape[1] // 2 :]
        return np.where(np.isfinite(upper), upper, np.nan)


@dataclass(frozen=True)
class Encoding:
    """What the training rows say about each column.

    ``spread``, ``whole`` and ``step`` have an entry for each number column. A step is the least
    that a value is likely to differ by: 1 for whole numbers, and 0 for most others. The next three
    have an entry for each side: the furthest training value, the specification limit, and where the
    values plainly end, as a flag does at 1. The last two may be infinite.
    ``levels`` lists each column's levels, with None for missing. They are numbered in one run
    across the columns, and the number after the last stands for any other.
    """

    names: tuple[str, ...]
    numbers: tuple[str, ...]
    spread: Floats
    whole: Mask
    step: Floats
    extreme: Floats
    limit: Floats
    wall: Floats
    levels: Mapping[str, tuple[Value | None, ...]]

    @cached_property
    def level_slices(self) -> dict[str, slice]:
        ends = np.cumsum([len(levels) for levels in self.levels.values()]).tolist()
        return {
            name: slice(end - len(levels), end)
            for (name, levels), end in zip(self.levels.items(), ends, strict=True)
        }

    @property
    def other_level(self) -> int:
        return sum(map(len, self.levels.values()))

    @cached_property
    def number_columns(self) -> Positions:
        """The position in ``names`` of each number column."""
        return np.flatnonzero(np.isin(self.names, self.numbers))

    @cached_property
    def side_columns(self) -> Positions:
        return np.tile(self.number_columns, 2)

    @cached_property
    def level_columns(self) -> Positions:
        columns = np.flatnonzero(np.isin(self.names, list(self.levels)))
        return np.repeat(columns, [len(levels) for levels in self.levels.values()])

    @property
    def limited(self) -> Mask:
        """The columns that have a specification limit."""
        return np.isin(np.arange(len(self.names)), self.side_columns[np.isfinite(self.limit)])

    def sides_of(self, columns: Mask) -> Mask:
        return columns[..., self.side_columns]

    def levels_of(self, columns: Mask) -> Mask:
        """The levels of the columns, which never include the one that stands for any other."""
        levels = columns[..., self.level_columns]
        return np.concatenate([levels, np.zeros((*levels.shape[:-1], 1), dtype=bool)], axis=-1)

    def encode(self, columns: Columns, classes: Positions, usable: Mask) -> Rows:
        values = columns.select(self.numbers).numbers()
        levels = np.empty((columns.rows, len(self.levels)), dtype=np.intp)
        for at, (name, span) in enumerate(self.level_slices.items()):
            column = columns[name]
            if name in self.numbers:
                levels[:, at] = span.start + np.isnan(column)
            else:
                number = {level: span.start + i for i, level in enumerate(self.levels[name])}
                other = self.other_level
                levels[:, at] = [number.get(value, other) for value in column.tolist()]
        return Rows(as_sides(values), levels, usable, classes)


def as_sides(values: Floats) -> Floats:
    clipped = np.clip(values, -MAX_VALUE, MAX_VALUE)
    sides = np.ascontiguousarray(np.hstack([-clipped, clipped]))
    sides[np.isnan(sides)] = -np.inf
    return sides


def learn_encoding(columns: Columns, usable: Mask, limit: Floats | None = None) -> Encoding:
    """Describe the numbers by the usable rows, and list the levels of all the rows."""
    if not usable.any():
        raise InputError(
            "every training row holds an infinite value or breaks a limit; "
            "correct those values or the limits, or leave their column out"
        )
    numbers = number_names(columns)
    sides = as_sides(columns.select(numbers).numbers()[usable])
    values = np.ma.masked_invalid(sides[:, len(numbers) :])
    whole = np.ma.filled(values == np.rint(values), True).all(axis=0)
    extreme = sides.max(axis=0)
    # A constant has no spread, so it gets one that is small beside its value or its step.
    nominal = np.where(whole, 0.1, 0.01 * np.abs(values.mean(axis=0).filled(0)))
    varies = extreme[len(numbers) :] > -extreme[: len(numbers)]
    spread = np.where(varies, values.std(axis=0).filled(0), nominal)
    levels = {name: _levels(columns[name]) for name in columns.names}
    return Encoding(
        names=columns.names,
        numbers=numbers,
        spread=np.maximum(spread, _LEAST_SPREAD),
        whole=np.asarray(whole),
        step=np.maximum(whole, [_rare_step(column.compressed()) for column in values.T]),
        extreme=extreme,
        limit=np.full(len(extreme), np.inf) if limit is None else limit,
        wall=np.full(len(extreme), np.inf),
        levels={name: found for name, found in levels.items() if found},
    )


def _rare_step(values: Floats) -> float:
    """How far a nearly constant column usually departs from its value, when it does."""
    if not len(values):
        return 0.0
    gaps = np.abs(values - np.median(values))
    departures = gaps[gaps > 0]
    return float(np.median(departures)) if 0 < len(departures) < _RARE * len(values) else 0.0


def _levels(column: NDArray[Any]) -> tuple[Value | None, ...]:
    if column.dtype != object:
        return (PRESENT, None) if is_missing(column).any() else ()
    return (*sorted(set(column.tolist()) - {None}), None)


def coordinates(rows: Rows, encoding: Encoding) -> Floats:
    """Points whose distances compare rows: standardised numbers, and a mark for common levels."""
    numbers = (rows.numbers - column_means(rows.numbers, 0.0)) / encoding.spread
    counts = np.bincount(rows.levels.ravel(), minlength=encoding.other_level + 1)
    common = np.argsort(-counts, kind="stable")[: min(_MOST_INDICATORS, np.count_nonzero(counts))]
    # As in correspondence analysis, so that columns which go together outweigh any single one.
    weights = _LEVEL_WEIGHT / np.sqrt(np.maximum(counts / len(rows), _RARE_LEVEL))
    indicators = [weights[level] * (rows.levels == level).any(axis=1) for level in common]
    return np.column_stack([np.nan_to_num(numbers), *indicators])
