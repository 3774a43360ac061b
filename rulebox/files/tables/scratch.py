"""The DuckDB database that holds a table's cells, in a scratch folder and in bounded memory."""

import glob
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import duckdb
import numpy as np
from numpy.typing import NDArray

from rulebox.rules import MAX_FEATURES, InputError

MAX_COLUMNS = MAX_FEATURES + 1_000

_MEMORY_MB = 400
_MEMORY_MB_PER_COLUMN = 4
# Each thread holds its own buffers, so more of them would not fit in the memory above.
_THREADS = 2


@dataclass(frozen=True)
class LoadedFile:
    """A file's rows, which are now the table ``cells``, with columns c0, c1 and so on.

    ``headers`` are the column names as typed, by position in ``cells``.
    """

    headers: dict[int, str]
    form: Literal["text", "workbook", "typed"]
    delimiter: str | None = None
    notes: tuple[str, ...] = ()


class ScratchDatabase:
    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self._connection = connection
        self.folder = folder

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._connection.execute(sql).fetchall()

    def arrays(self, sql: str) -> list[NDArray[Any]]:
        """Each column of a query. One that holds NULL is a masked array."""
        return [np.asanyarray(a) for a in self._connection.execute(sql).fetchnumpy().values()]

    def types(self, relation: str) -> dict[str, str]:
        return {name: kind for name, kind, *_ in self.rows(f"DESCRIBE FROM {relation}")}

    def register(self, name: str, arrays: dict[str, NDArray[Any]]) -> None:
        self._connection.register(name, arrays)

    def make_room(self, columns: int) -> None:
        """Allow for the buffers that DuckDB keeps for each column."""
        if columns > MAX_COLUMNS:
            raise InputError(
                f"it has {columns:,} columns, and a table may have {MAX_COLUMNS:,}; "
                "save only the columns that you need"
            )
        self.rows(f"SET memory_limit = '{max(_MEMORY_MB, columns * _MEMORY_MB_PER_COLUMN)}MB'")


@contextmanager
def open_scratch() -> Iterator[ScratchDatabase]:
    with tempfile.TemporaryDirectory(prefix="rulebox-") as folder:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "checkpoint_threshold": "1TB",
            "force_compression": "uncompressed",
            "fsync_mode": "none",
            "memory_limit": f"{_MEMORY_MB}MB",
            "temp_directory": str(Path(folder, "spill")),
            "threads": _THREADS,
        }
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            connection.execute("PRAGMA disable_checkpoint_on_shutdown")
            # A file is written once, where spilled memory would be written again at every pass.
            connection.execute(
                f"ATTACH {literal(str(Path(folder, 'cells')))} AS scratch "
                "(TYPE duckdb, RECOVERY_MODE no_wal_writes); USE scratch"
            )
            yield ScratchDatabase(connection, Path(folder))


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def file_literal(path: Path) -> str:
    """A path for DuckDB to read, which would otherwise take ``[``, ``*`` and ``?`` as patterns."""
    return literal(glob.escape(str(path.absolute())))


def first_line(error: Exception) -> str:
    """A DuckDB error without its kind and its advice on SQL options."""
    return str(error).partition("\n")[0].split(" Error: ", 1)[-1].rstrip(". ")
