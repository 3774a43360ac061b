"""The one in-memory table: named columns of numbers or of categories."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.rules.features import CATEGORY_TYPES, Feature


@dataclass(frozen=True, eq=False)
class Columns:
    """Rows held by column. Whatever takes ``X`` also takes one of these.

    A number column is float64, with NaN where missing. A category column has dtype object and
    holds plain Python values of one type, with None where missing. ``index`` is the caller's
    pandas index, if there was one. ``matrix`` holds the same rows when they came as one numeric
    array, so that wide tables need not be put together again.
    """

    arrays: Mapping[str, NDArray[Any]]
    rows: int
    index: Any = None
    matrix: NDArray[np.float64] | None = None

    @classmethod
    def from_matrix(
        cls, matrix: NDArray[np.float64], names: Sequence[str], index: Any = None
    ) -> "Columns":
        return cls(dict(zip(names, matrix.T, strict=True)), len(matrix), index, matrix)

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[name]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.arrays)

    def features(self) -> tuple[Feature, ...]:
        return tuple(_feature(name, array) for name, array in self.arrays.items())

    def take(self, rows: NDArray[Any] | slice) -> "Columns":
        """The rows picked by a mask, by positions or by a slice."""
        index = None if self.index is None else self.index[rows]
        if self.matrix is not None:
            return Columns.from_matrix(self.matrix[rows], self.names, index)
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        return Columns(arrays, len(np.broadcast_to(0, self.rows)[rows]), index)

    def row(self, at: int) -> dict[str, Any]:
        """One row's Python values, by name."""
        return {name: array.item(at) for name, array in self.arrays.items()}

    def select(self, names: Iterable[str]) -> "Columns":
        names = tuple(names)
        if names == self.names:
            return self
        return Columns({name: self.arrays[name] for name in names}, self.rows, self.index)

    def numbers(self) -> NDArray[np.float64]:
        """A rows by columns matrix, for a table of number columns. Do not write to it."""
        if self.matrix is not None:
            return self.matrix
        stacked = np.array(list(self.arrays.values()), dtype=np.float64)
        return stacked.reshape(len(self.arrays), self.rows).T


def is_missing(column: NDArray[Any]) -> NDArray[np.bool_]:
    missing: NDArray[np.bool_] = (
        np.equal(column, np.array(None)) if column.dtype == object else np.isnan(column)
    )
    return missing


def _feature(name: str, column: NDArray[Any]) -> Feature:
    if column.dtype != object:
        return Feature(name, "number")
    first = next((value for value in column if value is not None), "")
    return Feature(name, "category", CATEGORY_TYPES[type(first)])
