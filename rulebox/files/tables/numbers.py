"""Read columns as numbers or as times, and say what is wrong with a cell that is neither."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulebox.files.tables.delimited import MOST_UNIT_ROWS
from rulebox.files.tables.notation import (
    BOOLEANS,
    Notation,
    is_ambiguous,
    possible_marks,
    shown_notation,
    unix_ticks,
    value_under,
)
from rulebox.files.tables.source import as_text, duckdb_connection
from rulebox.files.tables.table import Cells, Column, Table
from rulebox.rules import MISSING_MARKS, InputError, number_text

_SURVEYED_CELLS = 50_000
_LONGEST_QUOTE = 40

_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H.%M.%S", " %I:%M %p", " %I:%M:%S %p")
_NAMED_MONTHS = ("%d/%b", "%d/%B", "%b/%d", "%B/%d")
_PARSED = r"""coalesce(
    CASE WHEN regexp_matches(cell, '^\d{4}\D') THEN
        try_cast(regexp_replace(cell, '^(\d+)\.(\d+)\.', '\1-\2-') AS TIMESTAMPTZ)::TIMESTAMP END,
    try_strptime(trim(regexp_replace(cell, '^(\w+)[-./ ]+(\w+)[-./, ]+(\d+)[T, ]*', '\1/\2/\3 ')),
        $1))"""


@dataclass(frozen=True)
class Numbers:
    """A column's values, with NaN where a cell is missing or ``unread``.

    ``unread`` holds the indices of the cells that are not numbers and ``texts`` what they say.
    ``tidied`` gives examples of cells that a database would not take, by how they were read.
    """

    values: NDArray[np.float64]
    unread: NDArray[np.intp]
    texts: list[str]
    tidied: dict[str, str]


class NumberReader:
    """Reads in the notation that the first rows show. A later cell in another is not read."""

    def __init__(self, table: Table, columns: Sequence[Column]) -> None:
        self._table = table
        self._missing = {text.strip() for text in table.options.missing or ()}
        self.notation = _notation(table, columns)

    def read(self, cells: Cells, column: Column) -> Numbers:
        """Arrow reads the plain cells, and then each other text is read once."""
        array = _without_unit(self._table, cells, column)
        if column.holds == "text" or pa.types.is_decimal(array.type):
            # A decimal goes through text, because that rounds it to the nearest float.
            notation = self.notation if column.holds == "text" else Notation()
            plain = notation.plain_numbers(array := as_text([array])[0])
        elif column.holds in ("numbers", "booleans"):
            plain = array.cast(pa.float64(), safe=False)
        else:
            plain = pa.chunked_array([pa.nulls(len(array), pa.float64())])
        values = plain.to_numpy().copy()
        if plain.null_count == array.null_count:
            return Numbers(values, np.arange(0), [], self._blank_codes(values))
        left = np.flatnonzero(np.array(plain.is_null()) & np.array(array.is_valid()))
        texts: list[str] = as_text([array.take(left)])[0].to_pylist()
        read = {
            text: math.nan if text.strip() in self._missing else self.notation.number(text)
            for text in dict.fromkeys(texts)
        }
        values[left] = np.array([read[text] for text in texts], dtype=np.float64)
        unread = left[np.array([read[text] is None for text in texts], dtype=bool)]
        tidied = {
            "as missing" if math.isnan(value) else f"as {number_text(value)}": text
            for text, value in list(read.items())[:100]
            if value is not None and text.strip()
        }
        tidied |= self._blank_codes(values)
        return Numbers(values, unread, [text for text in texts if read[text] is None], tidied)

    def _blank_codes(self, values: NDArray[np.float64]) -> dict[str, str]:
        tidied = {}
        for text in self._missing:
            if (code := self.notation.number(text)) is not None and (values == code).any():
                values[values == code] = np.nan
                tidied["as missing"] = text
        return tidied

    def checked(
        self, cells: Cells, column: Column, numbers: Numbers, remedy: str = ""
    ) -> NDArray[np.float64]:
        """The values of a column that must hold numbers. True and false alone count as 1 and 0."""
        values = numbers.values
        truths = [BOOLEANS.get(text.strip().lower()) for text in numbers.texts]
        if truths and not np.isin(values[~np.isnan(values)], (0, 1)).all():
            truths[0] = None
        if None in truths:
            first = truths.index(None)
            row = int(cells.positions[numbers.unread[first]]) + 1
            if (
                row <= MOST_UNIT_ROWS
                and self._table.form != "typed"
                and np.isnan(values[:row]).all()
            ):
                top = cells.positions[numbers.unread[numbers.unread < np.argmax(~np.isnan(values))]]
                if 0 < (rows := top.max(initial=-1) + 1) <= MOST_UNIT_ROWS:
                    rows += self._table.options.skip_rows or 0
                    remedy = f". If the row holds units, pass --skip-rows {rows}{remedy}"
            raise InputError(
                f"{self._table.name}, row {row:,}, column {column.name!r}: "
                + self._fault(numbers.texts[first])
                + remedy
            )
        values[numbers.unread] = truths
        self._note_tidying(column, numbers)
        return values

    def _fault(self, text: str) -> str:
        cell, marks = quoted(text), possible_marks(text)
        if not marks:
            return (
                f"{cell} is not a number; mend the cell, or pass --missing {cell} if it means none"
            )
        unsettled = self._table.options.decimal is None
        if unsettled and is_ambiguous(text):
            point, comma = (number_text(value_under(mark, text)) for mark in ".,")
            return f"{cell} is ambiguous; pass --decimal . for {point}, or --decimal , for {comma}"
        return (
            f"{cell} does not fit the decimal mark {self.notation.mark!r}; write every number one "
            "way" + (f", or pass --decimal {marks[0]} if that is the mark" if unsettled else "")
        )

    def _note_tidying(self, column: Column, numbers: Numbers) -> None:
        table = self._table
        if column.holds == "text" and table.form == "typed":
            table.note(
                "numbers as text",
                f"column {column.name!r} is stored as text and was read as numbers. "
                "Exported SQL needs such columns to have a number type.",
            )
        if column.holds == "text" and self.notation.mark == ",":
            table.note("decimal", "numbers were read with a decimal comma (1,5 is 1.5).")
        for how, text in numbers.tidied.items():
            table.note(
                ("tidied", how == "as missing"),
                f"cells such as {text!r} in column {column.name!r} were read {how}. Exported SQL "
                f"needs them stored as {'NULL' if how == 'as missing' else 'numbers'}.",
            )


def _without_unit(table: Table, cells: Cells, column: Column) -> pa.ChunkedArray:
    if (unit := table.units.get(column)) is None:
        return cells.arrays[column]
    text, mark = as_text([cells.arrays[column]])[0], re.sub(r"[!-/:-@[-`{-~]", r"\\\g<0>", unit)
    bare = pc.replace_substring_regex(text, rf"^\s*([-+−]?){mark}\s*|\s*{mark}\s*$", r"\1")
    if pc.any(pc.match_substring_regex(text.filter(pc.equal(text, bare)), r"\d")).as_py():
        table.note(
            ("unit", column),
            f"numbers in column {column.name!r} that lack its unit were taken to be in {unit}.",
        )
    return bare


def _notation(table: Table, columns: Sequence[Column]) -> Notation:
    if table.options.decimal is None:
        own = [column for column in table.columns if not column.added_by_predict]
        # Those who separate cells by semicolons often write 1234 as 1.234.
        usual = Notation(sure=table.source.delimiter != ";")
        notation = _shown(table, columns) or _shown(table, own)
        mark = table.usual_decimal if table.form == "text" else None
        if mark and (notation is None or notation.mark == mark):
            notation = Notation(mark, grouped=True)
        notation = notation or usual
    else:
        notation = Notation(table.options.decimal, grouped=True)
    # 1.234 may be a true number among text cells. A sheet's are written with the mark, if given.
    all_one_mark = table.form == "text" or (table.form == "workbook" and table.options.decimal)
    return notation if all_one_mark or notation.mark == "." else replace(notation, grouped=False)


def _shown(table: Table, columns: Sequence[Column]) -> Notation | None:
    texts = [column for column in columns if column.holds == "text"]
    rows = min(max(20, _SURVEYED_CELLS // max(len(texts), 1)), table.rows)
    cells = table.take(texts, np.arange(rows))
    head = as_text([_without_unit(table, cells, column) for column in texts])
    return shown_notation(filter(None, cells.to_pylist()) for cells in head)


def quoted(text: str) -> str:
    text = text.strip()
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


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
