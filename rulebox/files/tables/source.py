"""A file's cells as Arrow columns, Parquet's among them, read again and again in bounded memory."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import get_ident
from typing import Any, Literal, TypeVar
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.parquet import ParquetFile, read_metadata, read_schema

from rulebox.rules import InputError

T = TypeVar("T")
U = TypeVar("U")

_CELLS_PER_BATCH, _FEWEST_ROWS, _MOST_ROWS = 2_500_000, 512, 2**17
# Their files also hold deleted and superseded rows, which only the format's own log tells apart.
_LOGS = {
    "_delta_log": "a Delta",
    "metadata/*.metadata.json*": "an Iceberg",
    ".hoodie": "a Hudi",
    "snapshot/snapshot-*": "a Paimon",
}


@dataclass(frozen=True)
class Source:
    """``read`` gives the columns at some positions, a batch at a time. ``parts`` are its files."""

    schema: pa.Schema
    rows: int
    read: Callable[[list[int]], Iterator[pa.Table]]
    form: Literal["text", "workbook", "typed"] = "typed"
    notes: Sequence[str] = ()
    delimiter: str | None = None
    parts: Sequence[Path] = ()
    # The positions of the columns that the file declares to be categories.
    categories: Sequence[int] = ()
    # The positions of rows of only separators, which get an answer but teach nothing.
    empty_rows: Sequence[int] = ()
    # Whether the cells came out of a database, where SQL will meet them as they are.
    is_database: bool = False


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def overlapped(work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """As `map`, but a second thread works on each item while this one makes the next."""
    with ThreadPoolExecutor(1) as pool:
        started = []
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > 1:
                yield started.pop(0).result()
        yield from (last.result() for last in started)


def stored(folder: Path, schema: pa.Schema, batches: Iterable[pa.Table]) -> Source:
    """Keep cells that are slow to parse in a scratch file."""
    path = folder / "cells"
    with path.open("wb") as file, pa.ipc.new_stream(file, schema) as writer:
        rows = sum(overlapped(lambda batch: writer.write(batch) or len(batch), batches))

    def read(positions: list[int]) -> Iterator[pa.Table]:
        with pa.OSFile(str(path)) as file:
            yield from (pa.table(batch.select(positions)) for batch in pa.ipc.open_stream(file))

    return Source(schema, rows, read)


def duckdb_connection() -> Any:
    return _connection_of(get_ident())


@cache
def _connection_of(thread: int) -> Any:
    import duckdb

    settings: dict[str, Any] = {"autoload_known_extensions": False, "threads": 2}
    connection = duckdb.connect(config=settings)
    return connection.execute("SET enable_progress_bar = false; SET GLOBAL TimeZone = 'UTC'")


def as_text(arrays: Sequence[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    """Columns of any type as text. DuckDB spells those that Arrow spells oddly or not at all."""
    spelt: dict[int, pa.ChunkedArray] = {}
    for kind in {array.type for array in arrays}:
        # One cast for all the columns of a type, however wide the table is.
        alike = [at for at, array in enumerate(arrays) if array.type == kind]
        cells = pa.chunked_array([chunk for at in alike for chunk in arrays[at].chunks], kind)
        if not re.match("(large_)?string|u?int|decimal|bool|null", str(kind)):
            given = pa.table([cells.cast("float32") if kind == pa.float16() else cells], ["cell"])
            cells = duckdb_connection().from_arrow(given).select("cell::TEXT").to_arrow_table()[0]
        cells, rows = cells.cast(pa.string()), len(arrays[0])
        spelt |= {at: cells.slice(order * rows, rows) for order, at in enumerate(alike)}
    return [spelt[at] for at in range(len(arrays))]


def _data_files(folder: Path) -> list[Path]:
    """A data set's files, with part.2 before part.10, and without the markers that jobs leave."""
    files = [
        file
        for file in folder.rglob("*")
        if not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
        if file.is_file()
        and (file.suffix.lower() in (".parquet", ".pq") or first_bytes(file)[:4] == b"PAR1")
    ]
    for above in {folder, *(above for file in files for above in file.resolve().parents)}:
        for name in (name for log, name in _LOGS.items() if any(above.glob(log))):
            raise InputError(f"{name} table's files also hold deleted rows; export it to Parquet")
    if not files:
        raise InputError("it is a folder with no Parquet files in it; name a file")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def load_parquet(path: Path) -> Source:
    files = _data_files(path) if path.is_dir() else [path]

    def with_keys(rows: pa.Table, file: Path) -> pa.Table:
        """A key=value folder inside the data set is a column, which keeps its spelling."""
        for folder in file.relative_to(path).parts[:-1]:
            key, is_key, value = map(unquote, folder.partition("="))
            if is_key and key not in rows.schema.names:
                cell = None if value == "__HIVE_DEFAULT_PARTITION__" else value
                rows = rows.append_column(key, pa.repeat(pa.scalar(cell, pa.string()), len(rows)))
        return rows

    def read(positions: list[int]) -> Iterator[pa.Table]:
        wanted = blank.select(positions)
        names = wanted.schema.names if len(set(blank.schema.names)) == blank.num_columns else None
        size = min(max(_CELLS_PER_BATCH // (len(positions) or 1), _FEWEST_ROWS), _MOST_ROWS)
        for file in files:
            with _naming(file), ParquetFile(file, pre_buffer=False, buffer_size=2**16) as source:
                for batch in source.iter_batches(size, columns=names, use_threads=False):
                    rows = with_keys(pa.table(batch), file)
                    yield _united([wanted, rows]).select(names) if names else rows.select(positions)

    with _naming(path):
        blank = _united([with_keys(pa.Table.from_batches([], read_schema(f)), f) for f in files])
        return Source(
            blank.schema, sum(read_metadata(f).num_rows for f in files), read, parts=files
        )


def _united(tables: list[pa.Table]) -> pa.Table:
    """Files may lack a column, or hold it in a narrower type."""
    alike = all(table.schema == tables[0].schema for table in tables)
    return pa.concat_tables(tables, promote_options="none" if alike else "permissive")


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        cause = str(error).strip(". \n")
        raise InputError(f"{file.name}: {cause}; mend the file or export it again") from None
