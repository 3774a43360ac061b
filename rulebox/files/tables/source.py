"""A file's cells as Arrow columns that can be read again and again, and their conversions.

Arrow's own conversions to and from numpy's or Python's values import pandas if it is installed,
which takes half a second. Those here do not, so a typed table is read and written without it.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from threading import get_ident
from typing import Any, Literal, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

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
    # Whether the cells came out of a database, where SQL will meet them as they are.
    is_database: bool = False


def overlapped(work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """As `map`, but a second thread works on each item while this one makes the next."""
    with ThreadPoolExecutor(1) as pool:
        started = []
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > 1:
                yield started.pop(0).result()
        yield from (last.result() for last in started)


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, of which a second thread makes the next while this one works on the last."""
    # It must end by itself: Python ignores a Ctrl-C while it closes an abandoned generator.
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(list, islice(items, 1))
        while made := coming.result():
            coming = pool.submit(list, islice(items, 1))
            yield made[0]


def stored(folder: Path, schema: pa.Schema, batches: Iterable[pa.Table]) -> Source:
    """Keep cells that are slow to parse in a scratch file."""
    path = folder / "cells"
    with path.open("wb") as file, pa.ipc.new_stream(file, schema) as writer:
        rows = sum(overlapped(lambda batch: writer.write(batch) or len(batch), batches))

    def read(positions: list[int]) -> Iterator[pa.Table]:
        with pa.OSFile(str(path)) as file:
            for batch in pa.ipc.open_stream(file):
                yield pa.Table.from_batches([batch.select(positions)])

    return Source(schema, rows, read)


def number_array(values: NDArray[Any], present: NDArray[np.bool_] | None = None) -> pa.Array:
    """Integers or floats, with a null wherever one is not ``present``."""
    bits = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    buffers = [bits, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def text_array(texts: Iterable[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def as_numpy(numbers: pa.ChunkedArray, dtype: type) -> NDArray[Any]:
    """A copy that may be written to. Only floats may have nulls, which become NaN."""
    if numbers.null_count:
        numbers = numbers.fill_null(number_array(np.array([np.nan]))[0])
    return np.concatenate([np.empty(0, dtype), *map(np.from_dlpack, numbers.chunks)], dtype=dtype)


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
