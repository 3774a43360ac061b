"""Read columns as numbers or as times, and say what is wrong with a cell that is neither."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulebox.engine.columns import ISO_DATE, date_seconds
from rulebox.files.tables.delimited import MOST_UNIT_ROWS
from rulebox.files.tables.notation import (
    BOOLEANS,
    Notation,
    is_ambiguous,
    is_plain_number,
    possible_marks,
    shown_notation,
    unix_ticks,
    value_under,
)
from rulebox.files.tables.source import as_text, duckdb_connection
from rulebox.files.tables.table import Cells, Column, Table, column_named
from rulebox.rules import MISSING_MARKS, TRUTHS, InputError, Tidying, Value, number_text

_SURVEYED_CELLS = 50_000
_LONGEST_QUOTE = 40

_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H.%M.%S", " %I:%M %p", " %I:%M:%S %p")
# The date that a time of day is read with.
_DAY_OF_A_CLOCK = np.datetime64("1900-01-01", "us")
_NAMED_MONTHS = ("%d/%b", "%d/%B", "%b/%d", "%B/%d")
_PARSED = r"""coalesce(
    CASE WHEN regexp_matches(cell, '^\d{4}\D') THEN
        try_cast(regexp_replace(cell, '^(\d+)\.(\d+)\.', '\1-\2-') AS TIMESTAMPTZ)::TIMESTAMP END,
    try_strptime(trim(regexp_replace(cell, '^(\w+)[-./ ]+(\w+)[-./, ]+(\d+)[T, ]*', '\1/\2/\3 ')),
        $1))"""


@dataclass(frozen=True)
class Numbers:
    """A column's values, with NaN where a cell is missing or ``unread``.

    ``unread`` holds the indices of the cells that are not numbers, and ``texts`` what they say.
    ``marks`` are the distinct texts, and ``codes`` the numbers, that were read as missing.
    ``grouped`` is a cell that only the file's notation makes a number, such as 1,234.5.
    """

    values: NDArray[np.float64]
    unread: NDArray[np.intp]
    texts: list[str]
    codes: list[float]
    marks: list[str] = field(default_factory=list)
    grouped: str | None = None


class NumberReader:
    """Reads in the notation that the first rows show. A later cell in another is not read."""

    def __init__(self, table: Table, columns: Sequence[Column]) -> None:
        self._table = table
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
            return Numbers(values, np.arange(0), [], self._blank_codes(values, column))
        left = np.flatnonzero(np.array(plain.is_null()) & np.array(array.is_valid()))
        texts: list[str] = as_text([array.take(left)])[0].to_pylist()
        meanings = self._given(column).meanings
        read = {text: self._number(text, meanings) for text in dict.fromkeys(texts)}
        values[left] = np.array([read[text] for text in texts], dtype=np.float64)
        found = {text: value for text, value in read.items() if value is not None}
        grouped = (text for text in found if possible_marks(text) and not is_plain_number(text))
        return Numbers(
            values,
            unread=left[np.array([text not in found for text in texts], dtype=bool)],
            texts=[text for text in texts if text not in found],
            codes=self._blank_codes(values, column),
            marks=[text for text, value in found.items() if text and math.isnan(value)],
            grouped=next((text for text in grouped if not math.isnan(found[text])), None),
        )

    def _number(self, text: str, meanings: Mapping[str, Value | None]) -> float | None:
        if text.strip() in meanings:
            meaning = meanings[text.strip()]
            return math.nan if meaning is None else float(meaning)
        if self._table.source.is_database and possible_marks(text) and not is_plain_number(text):
            return None
        return self.notation.number(text)

    def _given(self, column: Column) -> Tidying:
        """The rules' tidying of a column, with the codes of --missing in plain notation."""
        tidying, told = self._table.tidying(column), []
        for text in self._table.told_missing(column):
            code = self.notation.number(text)
            told.append(text if code is None or math.isnan(code) else number_text(code))
        return tidying.joined(Tidying(missing=tuple(told)))

    def _blank_codes(self, values: NDArray[np.float64], column: Column) -> list[float]:
        """Make missing each value that is a code, and give the codes that were there."""
        found = [code for code in self._given(column).codes if (values == code).any()]
        if column.holds == "booleans" or not found:
            return []
        values[np.isin(values, found)] = np.nan
        return found

    def tidying(
        self, cells: Cells, column: Column, numbers: Numbers, category_type: str | None
    ) -> Tidying:
        """What rules must do to a column's cells, to get the values that were read here."""
        table, given = self._table, self._given(column)
        unit = table.units.get(column)
        # SQL looks for the unit in a cell's text, and would find "in" in a stored infinity.
        if unit and any(unit.lower() in word for word in ("infinity", "nan", "e")):
            unit = None
        from_text = given.from_text
        if column.holds == "text":
            from_text |= table.form == "typed" or bool(unit or numbers.marks)
            from_text |= not _is_spelt_as_usual(cells, column, numbers, category_type)
        truths = {text.strip(" "): BOOLEANS[text.strip().lower()] for text in numbers.texts}
        if category_type == "boolean":
            truths = {text: truth for text, truth in truths.items() if text not in TRUTHS}
            # False is no code, whatever 0 means in the other columns.
            codes = [text for text in given.missing if self.notation.number(text) not in (0, 1)]
            given = msgspec.structs.replace(given, missing=tuple(codes) if from_text else ())
        marks = [text.strip(" ") for text in numbers.marks if text.strip(" ")]
        return given.joined(
            Tidying(tuple(marks), spellings=tuple(truths.items()), from_text=from_text, unit=unit)
        )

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
            position = int(cells.positions[numbers.unread[first]])
            raise InputError(
                f"{self._table.place(position, column)}: {self._fault(numbers.texts[first])}"
                f"{self._units_remedy(cells, numbers, position)}{remedy}"
            )
        values[numbers.unread] = truths
        self._note_notation(column, numbers)
        return values

    def _units_remedy(self, cells: Cells, numbers: Numbers, position: int) -> str:
        """Advice for words that stand above a column's first number."""
        has_value = ~np.isnan(numbers.values)
        if self._table.form == "typed" or has_value[: position + 1].any():
            return ""
        above = cells.positions[numbers.unread[numbers.unread < np.argmax(has_value)]]
        rows = above.max(initial=-1) + 1
        if not 0 < rows <= MOST_UNIT_ROWS:
            return ""
        rows += self._table.options.skip_rows or 0
        return f". If the row holds units, pass --skip-rows {rows}"

    def _fault(self, text: str) -> str:
        cell, marks = quoted(text), possible_marks(text)
        if not marks:
            return (
                f"{cell} is not a number; mend the cell, or pass --missing {cell} if it means none"
            )
        if self._table.source.is_database:
            return f"SQL cannot read {cell} as a number; store numbers, or convert it in a view"
        unsettled = self._table.options.decimal is None
        if unsettled and is_ambiguous(text):
            point, comma = (number_text(value_under(mark, text)) for mark in ".,")
            return f"{cell} is ambiguous; pass --decimal . for {point}, or --decimal , for {comma}"
        return (
            f"{cell} does not fit the decimal mark {self.notation.mark!r}; write every number one "
            "way" + (f", or pass --decimal {marks[0]} if that is the mark" if unsettled else "")
        )

    def _note_notation(self, column: Column, numbers: Numbers) -> None:
        advice = "Exported SQL needs them stored as numbers."
        if column.holds == "text" and self.notation.mark == ",":
            sentence = f"numbers were read with a decimal comma (1,5 is 1.5). {advice}"
            self._table.note("decimal", sentence)
        elif numbers.grouped:
            self._table.note(
                "grouped",
                f"cells such as {numbers.grouped!r} in column {column.name!r} were read as "
                f"{number_text(value_under(self.notation.mark, numbers.grouped))}. {advice}",
            )


def _is_spelt_as_usual(
    cells: Cells, column: Column, numbers: Numbers, category_type: str | None
) -> bool:
    """Whether a database that keeps the cells as text would still match them with the rules."""
    if category_type is None:
        return not numbers.texts
    spelt = set(cells.text(column).unique().to_pylist()) - {""}
    if category_type == "boolean":
        return spelt <= TRUTHS.keys()
    values = [*np.unique(numbers.values[~np.isnan(numbers.values)]).tolist(), *numbers.codes]
    return spelt <= {spell(value) for value in values for spell in (repr, number_text)}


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
    if table.source.is_database:
        return Notation()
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

    @property
    def _codes(self) -> list[str]:
        return [*self._table.told_missing(self._column), *self._table.tidying(self._column).missing]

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
        is_date = (
            times.dtype.kind == "M" and (times.astype("M8[D]") > np.datetime64("1900-01-01")).any()
        )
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
    codes = [*table.told_missing(column), *table.tidying(column).missing]
    missing = {"nat", *MISSING_MARKS, *map(str.lower, codes)}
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
        f"{table.place(int(row), column)}: {quoted(texts[row])} {fault}; "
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
