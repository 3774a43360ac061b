"""An open table."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np
from numpy.typing import NDArray

from rulebox.files.tables.reading import Reading
from rulebox.rules.errors import InputError, listed


class Table:
    def __init__(self, path: Path, names: list[str], cells: list[tuple[str | None, ...]]) -> None:
        self.name = str(path)
        self.names = tuple(names)
        self.rows = len(cells)
        self.notes: list[str] = []
        self._path, self._cells = path, cells

    def digest(self) -> str:
        return hashlib.sha256(self._path.read_bytes()).hexdigest()

    def texts(self, name: str) -> NDArray[np.object_]:
        if name not in self.names:
            raise InputError(f"{self.name} has no column {name!r}; it has {listed(self.names)}")
        at = self.names.index(name)
        return np.array([row[at] for row in self._cells], dtype=object)


@contextmanager
def open_table(path: Path, reading: Reading | None = None) -> Iterator[Table]:
    path.stat()
    source = "read_parquet(?)" if path.suffix == ".parquet" else "read_csv(?, all_varchar=true)"
    with duckdb.connect() as connection:
        result = connection.execute(f"SELECT COLUMNS(*)::VARCHAR FROM {source}", [str(path)])
        yield Table(path, [column[0] for column in result.description], result.fetchall())
