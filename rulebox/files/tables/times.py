"""Read columns as the times that order rows, and as the dates that checks compare."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulebox.engine.columns import ISO_DATE, date_seconds
from rulebox.files.tables.notation import unix_ticks
from rulebox.files.tables.numbers import NumberReader, quoted
from rulebox.files.tables.source import duckdb_connection
from rulebox.files.tables.table import Cells, Column, Table, column_named
from rulebox.rules import MISSING_MARKS, InputError, Tidying

_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H.%M.%S", " %I:%M %p", " %I:%M:%S %p")
_MOST_DATE_COLUMNS = 3
# The date that a time of day is read with.
_DAY_OF_A_CLOCK = np.datetime64("1900-01-01", "us")
_NAMED_MONTHS = ("%d/%b", "%d/%B", "%b/%d", "%B/%d")
_PARSED = r"""coalesce(
    CASE WHEN regexp_matches(cell, '^\d{4}\D') THEN
        try_cast(regexp_replace(cell, '^(\d+)\.(\d+)\.', '\1-\2-') AS TIMESTAMPTZ)::TIMESTAMP END,
    try_strptime(trim(regexp_replace(cell, '^(\w+)[-./ ]+(\w+)[-./, ]+(\d+)[T, ]*', '\1/\2/\3 ')),
        $1))"""


def read_time(table: Table, names: Sequence[str]) -> NDArray[Any]:
    """As `read_times`, from the columns that --time names, the coarsest first.

    A date and its hour or time of day make a timestamp. Other columns only give an order.
    """
    first, *others = (column_named(table, name, "--time") for name in names)
    parts = [read_times(table, first), *(_finer_times(table, column) for column in others)]
    if not others:
        return parts[0]
    if [part.dtype.kind for part in parts] == ["M", "m"]:
        return np.asarray(parts[0] + parts[1])
    keys = np.array([np.unique(part, return_inverse=True)[1] for part in parts])
    ranks = np.unique(keys, axis=1, return_inverse=True)[1].ravel()
    return np.where(np.any([np.isnan(part) for part in parts], axis=0), np.nan, ranks + 1.0)


def _finer_times(table: Table, column: Column) -> NDArray[Any]:
    """A later time column: timedelta64[us] if it holds hours or times of day."""
    kind = table.source.schema.types[column.position]
    times = read_times(table, column)
    if pa.types.is_time(kind):
        return times.astype(f"m8[{kind.unit}]").astype("m8[us]")
    if times.dtype.kind == "M":
        since = times - _DAY_OF_A_CLOCK
        return times if (since >= np.timedelta64(1, "D")).any() else since
    hours = np.unique(times[~np.isnan(times)])
    if len(hours) and hours[0] >= 0 and hours[-1] <= 24 and hours[-1] - hours[0] < 24:
        return np.asarray((times * 3.6e9).round().astype("m8[us]"))
    return times


class DateReader:
    """Reads a column as a date feature: whole seconds since 1970, with NaN where missing."""

    def __init__(self, table: Table, column: Column) -> None:
        self._table, self._column = table, column
        self._codes = table.missing_texts(column)
        self._every_time: NDArray[Any] | None = None

    def read(self, cells: Cells) -> NDArray[np.float64]:
        table, column = self._table, self._column
        array = cells.arrays[column]
        if column.holds == "text":
            text = pc.utf8_trim_whitespace(cells.text(column))
            gaps = pa.array(["", *MISSING_MARKS, *map(str.lower, self._codes)])
            array = pc.if_else(pc.is_in(pc.utf8_lower(text), gaps), None, text)
            if pc.all(pc.match_substring_regex(array, f"^{ISO_DATE.pattern}$")).as_py() is False:
                return self._read_other_spelling(cells)
            with suppress(pa.ArrowInvalid):
                array = array.cast(pa.timestamp("us"))
        if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
            return date_seconds(column.name, np.asarray(array.cast(pa.timestamp("us"), safe=False)))
        if column.holds != "text" and array.null_count < len(array):
            raise InputError(
                f"{table.name}: column {column.name!r} must hold dates, not {array.type}"
            )
        try:
            return date_seconds(column.name, np.array(array.to_pylist(), dtype=object))
        except InputError as error:
            raise InputError(f"{table.name}: {error}") from None

    def tidying(self, cells: Cells, seconds: NDArray[np.float64]) -> Tidying:
        """What rules must do to the cells, to get the values that were read here."""
        gaps = cells.text(self._column).filter(pa.array(np.isnan(seconds))).unique().to_pylist()
        words = Tidying(missing=tuple(filter(None, map(str.strip, (*self._codes, *gaps))))).words
        return Tidying(missing=tuple(dict.fromkeys(words)), date=True)

    def _read_other_spelling(self, cells: Cells) -> NDArray[np.float64]:
        """The whole column is read, since any row may show whether the day comes first."""
        table, column = self._table, self._column
        if self._every_time is None:
            self._every_time = read_times(table, column)
        times = self._every_time[cells.positions]
        # A time of day alone is read as one of 1 January 1900.
        is_date = times.dtype.kind == "M" and (times.astype("M8[D]") > _DAY_OF_A_CLOCK).any()
        if table.source.is_database or not is_date:
            raise InputError(
                f"{table.name}: column {column.name!r} must hold dates, or text such as "
                "2024-03-14 15:30; convert it"
            )
        table.note(
            "date notation",
            f"dates such as those in column {column.name!r} are not written as 2024-03-14. "
            "Exports need them stored as dates, or written in that way.",
        )
        return date_seconds(column.name, times)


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
    missing = {"nat", *MISSING_MARKS, *map(str.lower, table.missing_texts(column))}
    texts = cells.mapped(
        column, lambda c: None if c.strip().lower() in missing else c.strip() or None
    )
    readings = (
        [_parse(texts, "try_strptime(cell, $1)", [spelt])]
        if spelt
        else [_parse(texts, _PARSED, _formats(order)) for order in ("%d/%m", "%m/%d")]
    )
    unread = [np.flatnonzero(np.isnat(times) & texts.astype(bool)) for times in readings]
    whole = [times for times, rows in zip(readings, unread, strict=True) if not len(rows)]
    if whole and np.array_equal(whole[0], whole[-1], equal_nan=True):
        return whole[0]
    row = np.argmax(texts.astype(bool)) if whole else min(unread, key=len)[0]
    fault = "could have its day or its month first" if whole else "is not a time that rulebox knows"
    remedy = "spell out its format, as in --time-format '%d/%m/%Y %H:%M'"
    if not whole and not any(map(str.isdigit, texts[row])):  # Such as a row of totals.
        remedy = f"delete the row, or pass --missing {quoted(texts[row])} if it means no time"
    raise InputError(f"{table.place(int(row), column)}: {quoted(texts[row])} {fault}; {remedy}")


def read_date_columns(
    table: Table, columns: Sequence[Column], positions: NDArray[np.int64]
) -> dict[str, NDArray[Any]]:
    """The times of some rows in the first few of the columns, where those can be read."""
    dates = {}
    for column in columns[:_MOST_DATE_COLUMNS]:
        with suppress(InputError):
            dates[column.name] = read_times(table, column)[positions]
    return dates


def _formats(order: str) -> list[str]:
    days = [f"{day}/{year}" for day in (order, *_NAMED_MONTHS) for year in ("%y", "%Y")]
    return [day + clock for day in days for clock in _CLOCKS] + [
        "%Y-%m",
        *map(str.strip, _CLOCKS[1:]),
    ]


def _parse(texts: NDArray[np.object_], sql: str, formats: list[str]) -> NDArray[np.datetime64]:
    import duckdb

    with duckdb_connection().cursor() as cursor:
        cursor.register("given", pa.table({"cell": pa.array(texts, pa.large_string())}))
        try:
            times = cursor.sql(f"SELECT {sql} FROM given", params=[formats]).to_arrow_table()[0]
        except duckdb.InvalidInputException as error:
            raise InputError(f"--time-format: {str(error).split(' Error: ')[-1]}") from None
    return np.asarray(times.cast(pa.timestamp("us"), safe=False))
