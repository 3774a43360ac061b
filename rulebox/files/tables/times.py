"""Read a column that puts rows in order of time."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rulebox.files.tables.notation import unix_ticks
from rulebox.files.tables.numbers import NumberReader, quoted
from rulebox.files.tables.source import duckdb_connection
from rulebox.files.tables.table import Column, Table
from rulebox.rules import MISSING_MARKS, InputError

_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H.%M.%S", " %I:%M %p", " %I:%M:%S %p")
_NAMED_MONTHS = ("%d/%b", "%d/%B", "%b/%d", "%B/%d")
_PARSED = r"""coalesce(
    CASE WHEN regexp_matches(cell, '^\d{4}\D') THEN
        try_cast(regexp_replace(cell, '^(\d+)\.(\d+)\.', '\1-\2-') AS TIMESTAMPTZ)::TIMESTAMP END,
    try_strptime(trim(regexp_replace(cell, '^(\w+)[-./ ]+(\w+)[-./, ]+(\d+)[T, ]*', '\1/\2/\3 ')),
        $1))"""


def read_times(table: Table, column: Column) -> NDArray[Any]:
    """Every row's time: datetime64[us] in UTC, or float64 for a column of other numbers."""
    cells = table.take([column], np.arange(table.rows))
    if pa.types.is_timestamp(kind := cells.arrays[column].type) or pa.types.is_date(kind):
        return np.asarray(cells.arrays[column].cast(pa.timestamp("us"), safe=False))
    if column.holds == "dates":  # Durations, periods and times of day only give an order.
        return np.asarray(cells.arrays[column].cast(f"int{kind.bit_width}"), dtype=np.float64)
    numbers, spelt = NumberReader(table, [column]).read(cells, column), table.options.time_format
    if not numbers.texts and not spelt:
        ticks = unix_ticks(numbers.values[~np.isnan(numbers.values)])
        return (
            (numbers.values * (1e6 / ticks)).round().astype("M8[us]") if ticks else numbers.values
        )
    missing = {"nat", *MISSING_MARKS, *map(str.lower, table.options.missing or ())}
    texts = cells.mapped(
        column, lambda c: None if c.strip().lower() in missing else c.strip() or None
    )
    readings = (
        [_parsed(texts, "try_strptime(cell, $1)", [spelt])]
        if spelt
        else [_parsed(texts, _PARSED, _formats(order)) for order in ("%d/%m", "%m/%d")]
    )
    unread = [np.flatnonzero(np.isnat(times) & texts.astype(bool)) for times in readings]
    whole = [times for times, rows in zip(readings, unread, strict=True) if not len(rows)]
    if whole and np.array_equal(whole[0], whole[-1], equal_nan=True):
        return whole[0]
    row = np.argmax(texts.astype(bool)) if whole else min(unread, key=len)[0]
    fault = "could have its day or its month first" if whole else "is not a time that rulebox knows"
    raise InputError(
        f"{table.name}, row {row + 1:,}, column {column.name!r}: {quoted(texts[row])} {fault}; "
        "spell out its format, as in --time-format '%d/%m/%Y %H:%M'"
    )


def _formats(order: str) -> list[str]:
    days = [f"{day}/{year}" for day in (order, *_NAMED_MONTHS) for year in ("%y", "%Y")]
    return [day + clock for day in days for clock in _CLOCKS] + [
        "%Y-%m",
        *map(str.strip, _CLOCKS[1:]),
    ]


def _parsed(texts: NDArray[np.object_], sql: str, formats: list[str]) -> NDArray[np.datetime64]:
    import duckdb

    with duckdb_connection().cursor() as cursor:
        cursor.register("given", pa.table({"cell": pa.array(texts, pa.large_string())}))
        try:
            times = cursor.sql(f"SELECT {sql} FROM given", params=[formats]).to_arrow_table()[0]
        except duckdb.InvalidInputException as error:
            raise InputError(f"--time-format: {str(error).split(' Error: ')[-1]}") from None
    return np.asarray(times.cast(pa.timestamp("us"), safe=False))
