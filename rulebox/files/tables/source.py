"""A file's cells as Arrow columns, which can be read again and again in bounded memory."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import get_ident
from typing import Any, Literal, TypeVar

import pyarrow as pa

T = TypeVar("T")
U = TypeVar("U")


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
