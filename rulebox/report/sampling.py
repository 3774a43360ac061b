"""A random sample of rows that arrive in batches."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.files.tables.reader import Rows
from rulebox.rules.columns import Columns

_BESIDE_COLUMNS = [each.name for each in fields(Rows) if each.name != "columns"]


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
            self._kept = [taken(joined([*self._kept, taken(rows, among)]), order)]


def taken(rows: Rows, at: NDArray[Any] | slice) -> Rows:
    return Rows(rows.columns.take(at), **_beside([rows], lambda arrays: arrays[0][at]))


def joined(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    tables = [part.columns for part in parts]
    arrays = {name: np.concatenate([table[name] for table in tables]) for name in tables[0].names}
    return Rows(Columns(arrays, sum(map(len, tables))), **_beside(parts, np.concatenate))


def _beside(parts: Sequence[Rows], combine: Callable[[list[Any]], Any]) -> dict[str, Any]:
    present = [name for name in _BESIDE_COLUMNS if getattr(parts[0], name) is not None]
    return {name: combine([getattr(part, name) for part in parts]) for name in present}


def row_names(rows: Rows, id_name: str | None) -> list[str]:
    """Each row's number, counting from 1, after the user's own key for it if there is one."""
    keys = [None] * len(rows.positions) if rows.ids is None else rows.ids.tolist()
    return [
        f"Row {at + 1}" if key is None else f"{id_name} {key} (row {at + 1})"
        for key, at in zip(keys, rows.positions.tolist(), strict=True)
    ]
