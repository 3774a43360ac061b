"""Read columns as numbers, and say what is wrong with a cell that is none."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulebox.files.tables.delimited import MOST_UNIT_ROWS
from rulebox.files.tables.notation import (
    BOOLEANS,
    Notation,
    is_ambiguous,
    is_plain_number,
    possible_marks,
    shown_notation,
    value_under,
)
from rulebox.files.tables.source import as_numpy, as_text
from rulebox.files.tables.table import Cells, Column, Table
from rulebox.rules import TRUTHS, InputError, Tidying, Value, number_text

_SURVEYED_CELLS = 50_000
_LONGEST_QUOTE = 40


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
        values = as_numpy(plain, np.float64)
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

    def read_checked(self, cells: Cells, column: Column) -> NDArray[np.float64]:
        return self.checked(cells, column, self.read(cells, column))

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
        has_comma = column.holds == "text" and self.notation.mark == ","
        self._table.has_separators |= has_comma or numbers.grouped is not None
        if has_comma:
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
