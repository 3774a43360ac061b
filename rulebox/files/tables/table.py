"""An open table: its columns, its rows as typed, and the notes made while reading them."""

import hashlib
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import duckdb
import numpy as np
from numpy.typing import NDArray

from rulebox.files.read_options import ReadOptions
from rulebox.files.tables.formats import load
from rulebox.files.tables.scratch import LoadedFile, ScratchDatabase, first_line, open_scratch
from rulebox.files.tables.typed import parquet_files
from rulebox.rules import InputError

ADDED_COLUMNS = tuple(
    f"rulebox_{name}" for name in ("accepted", "label", "rule", "reason", "margin")
)

_CELLS_PER_BATCH = 2_000_000
# DuckDB scans whole vectors, in groups of sixty.
_VECTOR_ROWS = 2048
_MOST_VECTORS = 60
# A query's cost grows faster than its length.
_EXPRESSIONS_PER_QUERY = 256

Holds = Literal["text", "numbers", "booleans", "dates", "other"]
_HOLDS: dict[Holds, str] = {
    "text": r"VARCHAR|ENUM\(.*\)",
    "numbers": r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d,]+\)",
    "booleans": "BOOLEAN",
    "dates": r"DATE|TIME[\w ]*|INTERVAL",
}


@dataclass(frozen=True)
class Column:
    """``header`` is as typed, ``name`` is without spaces round it, and ``sql`` is as stored."""

    name: str
    header: str
    sql: str
    type: str

    @property
    def added_by_predict(self) -> bool:
        return self.name.lower() in ADDED_COLUMNS

    @property
    def holds(self) -> Holds:
        return next((k for k, types in _HOLDS.items() if re.fullmatch(types, self.type)), "other")


@dataclass(frozen=True)
class RowSelection:
    """Some rows of a table, in order: what follows FROM in SQL, and their positions from 0."""

    sql: str
    positions: NDArray[np.int64]


class Table:
    def __init__(
        self,
        name: str,
        path: Path,
        scratch: ScratchDatabase,
        loaded: LoadedFile,
        options: ReadOptions,
    ):
        types = scratch.types("cells")
        self.name = name
        self.columns = tuple(
            Column(header.strip(), header, f"c{at}", types[f"c{at}"])
            for at, header in loaded.headers.items()
        )
        self.names = tuple(column.name for column in self.columns)
        self.rows: int = scratch.rows("SELECT count(*) FROM cells")[0][0]
        self.notes = list(loaded.notes)
        self.scratch = scratch
        self.options = options
        self.form = loaded.form
        self.delimiter = loaded.delimiter
        self._path = path
        self._noted: set[object] = set()

    def digest(self) -> str:
        """The SHA-256 of the file, or of a folder's files one after another."""
        digest = hashlib.sha256()
        for path in parquet_files(self._path) if self._path.is_dir() else [self._path]:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    def note(self, topic: object, sentence: str) -> None:
        """Tell the user, unless there is a note on this topic already."""
        if topic not in self._noted:
            self._noted.add(topic)
            self.notes.append(sentence)

    def between(self, start: int, stop: int) -> RowSelection:
        stop = min(stop, self.rows)
        sql = f"cells WHERE rowid >= {start} AND rowid < {stop}"
        return RowSelection(sql, np.arange(start, stop))

    def batches(self) -> Iterator[RowSelection]:
        vectors = _CELLS_PER_BATCH // (len(self.columns) * _VECTOR_ROWS)
        step = _VECTOR_ROWS * min(max(vectors, 1), _MOST_VECTORS)
        return (self.between(start, start + step) for start in range(0, self.rows, step))

    def sample(self, rows: int | None, seed: int) -> RowSelection:
        """Every row, or a seeded sample, which stands until the next one is drawn."""
        if rows is None or rows >= self.rows:
            return self.between(0, self.rows)
        positions = np.sort(np.random.default_rng(seed).choice(self.rows, rows, replace=False))
        self.scratch.register("drawn", {"position": positions})
        self.scratch.rows(
            "CREATE OR REPLACE TABLE sampled AS "
            "FROM cells WHERE rowid IN (SELECT position FROM drawn) ORDER BY rowid"
        )
        return RowSelection("sampled", positions)

    def select(self, selection: RowSelection, expressions: Sequence[str]) -> list[NDArray[Any]]:
        named = [f"{sql} AS e{at}" for at, sql in enumerate(expressions)]
        arrays = []
        for at in range(0, len(named), _EXPRESSIONS_PER_QUERY):
            some = ", ".join(named[at : at + _EXPRESSIONS_PER_QUERY])
            arrays += self.scratch.arrays(f"SELECT {some} FROM {selection.sql}")
        return arrays

    def texts(
        self, selection: RowSelection, columns: Sequence[Column]
    ) -> list[NDArray[np.object_]]:
        """Cells as they were typed, with '' for an empty one."""
        return self.select(selection, [f"coalesce({c.sql}::VARCHAR, '')" for c in columns])


@contextmanager
def open_table(path: Path, options: ReadOptions | None = None) -> Iterator[Table]:
    """Open a file, a folder of Parquet files, or standard input as ``-``."""
    options = options or ReadOptions()
    name = "standard input" if str(path) == "-" else str(path)
    with open_scratch() as scratch:
        try:
            source = _rereadable(path, scratch)
            loaded = load(scratch, source, options)
        except InputError as error:
            raise InputError(f"cannot read {name}: {error}") from None
        try:
            yield Table(name, source, scratch, loaded, options)
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise InputError(f"cannot work through {name}: {first_line(error)}") from None


def _rereadable(path: Path, scratch: ScratchDatabase) -> Path:
    """The path itself, or a copy of what comes through a pipe."""
    if str(path) != "-" and (path.is_file() or path.is_dir()):
        return path
    if str(path) != "-" and not path.exists():
        raise InputError("no such file or folder; check the path")
    if str(path) == "-" and sys.stdin.isatty():
        raise InputError("nothing is piped in; pipe a table, or name a file")
    copy = scratch.folder / "input"
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy
