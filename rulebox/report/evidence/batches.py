"""Batches of rows: from a caller's arrays, and as a random sample."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns, columns_for, plain_values
from rulebox.files.tables.rows import Rows
from rulebox.measure.times import as_times
from rulebox.rules import InputError, RuleSet, Value

_BATCH_ROWS = 100_000
_BESIDE_COLUMNS = [each.name for each in fields(Rows) if each.name != "columns"]


def array_batches(
    rules: RuleSet, X: Any, y: Any, groups: Any, predictions: Any, time: Any = None
) -> Iterator[Rows] | None:
    if X is None:
        if any(each is not None for each in (y, groups, predictions, time)):
            raise InputError("y, groups, predictions and time describe the rows of X; pass X too")
        return None
    columns = _features(rules, X)
    rows = Rows(
        columns,
        np.arange(columns.rows),
        labels=_per_row("y", y, columns.rows),
        predictions=_per_row("predictions", predictions, columns.rows),
        ids=None if columns.index is None else columns.index.to_numpy(),
        groups=_groups(groups, columns.rows),
        times=None if time is None else as_times(time, columns.rows),
    )
    starts = range(0, columns.rows, _BATCH_ROWS)
    return (taken(rows, slice(start, start + _BATCH_ROWS)) for start in starts)


def group_columns(groups: Any) -> dict[str, Any]:
    """By name, from one column or from a frame or mapping of several."""
    if isinstance(groups, Mapping) or hasattr(groups, "columns"):
        return {str(name): groups[name] for name in getattr(groups, "columns", groups)}
    return {} if groups is None else {str(getattr(groups, "name", None) or "Group"): groups}


def _groups(groups: Any, rows: int) -> NDArray[np.object_] | None:
    columns: list[Any] = [_per_row("groups", c, rows) for c in group_columns(groups).values()]
    return np.column_stack(columns) if columns else None


def _features(rules: RuleSet, X: Any) -> Columns:
    """With the unused features too where possible, since the training hash covers them."""
    try:
        return columns_for(rules, X, rules.column_features)
    except InputError:
        return columns_for(rules, X)


def _per_row(name: str, values: Any, rows: int) -> NDArray[np.object_] | None:
    """Plain Python values, with None for those that are missing."""
    if values is None:
        return None
    array = np.asarray(values, dtype=object)
    if array.shape != (rows,):
        raise InputError(
            f"{name} must hold one value for each of the {rows:,} rows of X, "
            f"but its shape is {array.shape}"
        )
    # A date or an interval, say, can still name a group.
    plain = [v if isinstance(v, Value | None) else str(v) for v in plain_values(array)]
    return np.array(plain, dtype=object)


class Reservoir:
    """Keeps the ``most`` rows with the smallest random keys, so any first few are a sample too."""

    def __init__(self, most: int) -> None:
        self.seen = 0
        self._most = most
        self._keys = np.empty(0)
        self._kept: list[Rows] = []

    @property
    def rows(self) -> Rows:
        return self._kept[0]

    def offer(self, rows: Rows, keys: NDArray[np.float64], among: NDArray[np.intp]) -> None:
        """Consider the rows at the positions ``among``. ``keys`` has one entry for every row."""
        self.seen += len(among)
        if len(self._keys) == self._most:
            among = among[keys[among] < self._keys[-1]]
        if len(among):
            among = among[np.argsort(keys[among])[: self._most]]
            together = np.concatenate([self._keys, keys[among]])
            order = np.argsort(together)[: self._most]
            self._keys = together[order]
            self._kept = [taken(concatenated([*self._kept, taken(rows, among)]), order)]


def taken(rows: Rows, at: NDArray[Any] | slice) -> Rows:
    return Rows(rows.columns.take(at), **_beside([rows], lambda arrays: arrays[0][at]))


def concatenated(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    tables = [part.columns for part in parts]
    arrays = {name: np.concatenate([table[name] for table in tables]) for name in tables[0].names}
    return Rows(Columns(arrays, sum(map(len, tables))), **_beside(parts, np.concatenate))


def _beside(parts: Sequence[Rows], combine: Callable[[list[Any]], Any]) -> dict[str, Any]:
    present = [name for name in _BESIDE_COLUMNS if getattr(parts[0], name) is not None]
    return {name: combine([getattr(part, name) for part in parts]) for name in present}
