"""Decide whether a column holds numbers, holds categories, or is no feature at all."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulebox.files.tables.categories import map_distinct, read_categories, read_texts
from rulebox.files.tables.notation import (
    BOOLEANS,
    looks_like_number,
    unit_of,
    unix_ticks,
)
from rulebox.files.tables.numbers import NumberReader, Numbers, quoted
from rulebox.files.tables.table import Cells, Column, Table
from rulebox.rules import MAX_WHOLE_CATEGORY, MISSING_MARKS

MAX_CATEGORIES = 100
# Fewer distinct values than this say little about what a column is for.
FEW = 20

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|row|key|serial|no\.?|nr\.?|#)|.*[a-z](Id|ID)"
)
_TIME_NAME = re.compile(r"(?i)time|date|epoch|stamp|unix|(\b|_)(ts|dt|at|day|utc)(\b|_)")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?|\d{4}-(0\d|1[0-2])"
    rf"|\d\d?[-. ]+{_MONTH}[-., ]+\d{{2,4}}|{_MONTH}\.? \d\d?,? \d{{4}}"
    r"|(\d+ days?,? )?\d\d?:\d\d(:[\d.]+)?)"
    r"([T, ].*)?",
    re.IGNORECASE,
)
# Three decimals could as well be a group of thousands.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})([.,]([0-9]{1,2}|[0-9]{4,9}))?")
_QUANTITY = re.compile(r"""[-+(<>~'="]*([$€£¥]?) ?(-?[\d.,' ]*\d) ?([^\d\s_]{0,6})""")


@dataclass(frozen=True)
class LeftOut:
    reason: str


Asked = Literal["number", "category", "feature"]


class ColumnTyper:
    """Turns the columns of some training rows into features."""

    def __init__(self, table: Table, cells: Cells, columns: dict[Column, Asked | None]) -> None:
        self._table, self._cells, self._asked = table, cells, columns
        for column in (c for c in columns if columns[c] == "number" and c.holds == "text"):
            if unit := unit_of(filter(None, set(read_texts(table, cells, column)))):
                table.units[column] = unit
        self._reader = NumberReader(table, [c for c in columns if columns[c] != "category"])

    def feature(self, column: Column) -> NDArray[Any] | LeftOut:
        """The column's values. One that an option asked for is left out only if it is empty."""
        asked, numbers = self._asked[column], self._reader.read(self._cells, column)
        if asked is None and column.position in self._table.source.categories:
            asked = "category"
        # A float would round a long identifier to its neighbour's value.
        is_long = (
            column.holds == "numbers"
            and "float" not in (kind := str(self._cells.arrays[column].type))
            and kind != "double"
            and (abs(numbers.values) >= MAX_WHOLE_CATEGORY).any()
        )
        if asked == "category" and (column.holds == "text" or is_long):
            if self._spells_plain_numbers(column, numbers):
                return _numbered_categories(numbers.values)
            return read_categories(self._table, self._cells, column)
        if asked is None and (reason := _unfit_by_header(column)):
            return LeftOut(reason)
        present = numbers.values[~np.isnan(numbers.values)]
        if not len(present) and not numbers.texts:
            return LeftOut("empty")
        if asked == "number":
            return self._noting_codes(column, self._reader.checked(self._cells, column, numbers))
        if column.holds == "booleans" or (not len(present) and _are_booleans(numbers.texts)):
            return self._booleans(column, numbers)
        if asked == "category" and column.holds == "numbers":
            return _numbered_categories(numbers.values)
        if asked != "category" and self._holds_numbers(column, present, numbers.texts):
            name = repr(column.name)
            remedy = f". If the column is no measurement, pass --category {name} or --ignore {name}"
            if not len(present) and (
                unit := unit_of(set(numbers.texts) - set(self._table.options.missing or ()))
            ):
                remedy = f". To read the column without its {unit!r}, pass --number {name}{remedy}"
            values = self._reader.checked(self._cells, column, numbers, remedy)
            if asked is None and (reason := self._unfit_numbers(column, values, present)):
                return LeftOut(reason)
            return self._noting_codes(column, values)
        if asked is None:
            texts = read_texts(self._table, self._cells, column).tolist()
            if reason := _unfit_text(column, Counter(filter(None, texts))):
                return LeftOut(reason)
        return read_categories(self._table, self._cells, column)

    def _unfit_numbers(
        self, column: Column, values: NDArray[Any], present: NDArray[Any]
    ) -> str | None:
        steps, trend = np.diff(values) / np.diff(self._cells.positions), _trend(present)
        if len(values) >= FEW and ((steps == 1).all() or (steps == -1).all()):
            return "counts the rows"
        if _identifies(column, present):
            return "identifier"
        named = _TIME_NAME.search(column.name)
        if ((trend or named) and unix_ticks(present)) or (named and _are_dates(present)):
            return "dates or times"
        if trend:
            self._table.note(
                ("trend", column),
                f"column {column.name!r} {trend} down the table, as a batch number or a time does. "
                f"If it is one, pass --ignore {column.name!r}, or the rules will reject every "
                "later row.",
            )
        return None

    def _noting_codes(self, column: Column, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """A value that recurs far beyond all the others is likely to stand for none."""
        distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        for end, beside in ((0, 1), (-1, -2)) if len(distinct) > FEW // 2 else ():
            code, gap = distinct[end], abs(distinct[end] - distinct[beside])
            apart = (
                gap > np.ptp(np.quantile(distinct[1:-1], [0.1, 0.9]))
                or code <= -9 < 0 <= distinct[beside]
            )
            if apart and counts[end] >= max(3, len(values) / 200) and code.is_integer():
                self._table.note(
                    ("code", code),
                    f"{code:.0f} fills {counts[end] / len(values):.0%} of column {column.name!r}, "
                    f"far from its other values. If it means no value, pass --missing {code:.0f}, "
                    "or it is learned as normal.",
                )
        return values

    def _spells_plain_numbers(self, column: Column, numbers: Numbers) -> bool:
        """Whether no spelling, such as 007, or 1.10 beside 1.1, is lost if cells become numbers."""
        if numbers.texts:
            return False
        texts = set(read_texts(self._table, self._cells, column).tolist()) - {None}
        spelt = [text for text in texts if text.lower() not in MISSING_MARKS]
        distinct = len(np.unique(numbers.values[~np.isnan(numbers.values)]))
        return 0 < len(spelt) == distinct and all(map(_PLAIN_NUMBER.fullmatch, spelt))

    def _booleans(self, column: Column, numbers: Numbers) -> NDArray[np.object_]:
        if column.holds == "text" and self._table.form != "workbook":
            self._table.note(
                "booleans",
                f"cells such as {quoted(numbers.texts[0])} in column {column.name!r} were read as "
                "booleans. Exported SQL needs them stored as booleans, not as text.",
            )
        values = self._reader.checked(self._cells, column, numbers)
        return map_distinct(np.where(np.isnan(values), np.array(None), values), bool)

    def _holds_numbers(self, column: Column, present: NDArray[np.float64], odd: list[str]) -> bool:
        """Whether the column is meant as numbers, even if some cells cannot be read as such."""
        if column.holds != "text":
            return column.holds == "numbers"
        counts = Counter(odd)
        miswritten = {text: n for text, n in counts.items() if looks_like_number(text)}
        words = {text: n for text, n in counts.items() if text not in miswritten}
        whole = not miswritten and _are_whole(present)
        if whole and (self._is_zero_padded(column) or _are_codes(words)):
            return False
        most_cells = len(present) + sum(miswritten.values()) >= sum(words.values())
        distinct = len(np.unique(present)) + len(miswritten)
        return most_cells or distinct > 2 * len(words) or _are_quantities(words)

    def _is_zero_padded(self, column: Column) -> bool:
        text = self._cells.text(column)
        if cell := pc.min(text.filter(pc.match_substring_regex(text, r"^ *0\d+ *$"))).as_py():
            self._table.note(
                ("zeros", column),
                f"column {column.name!r} was not read as numbers, because {quoted(cell)} starts "
                f"with a zero as a code does; --number {column.name!r} reads it as numbers.",
            )
        return bool(cell)


def _unfit_by_header(column: Column) -> str | None:
    if not column.name or re.fullmatch(r"Unnamed: \d+|__index_level_\d+__", column.name):
        return "no name"
    if column.added_by_predict:
        return "written by rulebox"
    return {"dates": "dates or times", "other": "neither numbers nor text"}.get(column.holds)


def _are_whole(values: NDArray[np.float64]) -> bool:
    """Whether there are numbers, and none has a fraction."""
    return bool((values == np.floor(values)).any() and not (values > np.floor(values)).any())


def _are_booleans(texts: list[str]) -> bool:
    return all(text.strip().lower() in BOOLEANS for text in set(texts))


def _are_codes(words: dict[str, int]) -> bool:
    """Whether cells among whole numbers are like 'PC 17599', and too varied to be slips."""
    lettered = [text for text in words if re.match(r"\s*[^\W\d].*\d", text)]
    return len(lettered) > FEW


def _are_quantities(words: dict[str, int]) -> bool:
    """Whether cells are like $5, 12% or 3.5 kg. A few such as '36 months' make fair categories."""
    matches = [match for text in words if (match := _QUANTITY.fullmatch(text.strip()))]
    matches = [match for match in matches if looks_like_number(match[2])]
    units = {match[1] + match[3] for match in matches}
    is_amount = any(re.search("[$€£¥%]", unit) for unit in units)
    has_fraction = any(re.search("[.,]", match[2]) for match in matches)
    varied = len(matches) > (FEW // 2 if not (is_amount or has_fraction) else 3)
    return varied and len(units) <= 3 and len(matches) >= 0.8 * len(words)


def _numbered_categories(values: NDArray[np.float64]) -> NDArray[np.object_]:
    whole = _are_whole(values) and np.nanmax(np.abs(values)) < MAX_WHOLE_CATEGORY
    return map_distinct(np.where(np.isnan(values), np.array(None), values), int if whole else float)


def _trend(present: NDArray[np.float64]) -> str | None:
    """A clock that is set back now and then, or starts again for each machine, counts too."""
    up, down = (present[1:] > present[:-1]).sum(), (present[1:] < present[:-1]).sum()
    steady = len(present) >= FEW and max(up, down) > max(1, 50 * min(up, down))
    how = "nearly always" if up and down else "only"
    return f"{how} {'rises' if up > down else 'falls'}" if steady else None


def _are_dates(present: NDArray[np.float64]) -> bool:
    """As in 20240131, with or without a time of day."""
    return all(
        re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?\.0", str(v)) for v in present[:100]
    )


def _identifies(column: Column, present: NDArray[np.float64]) -> bool:
    if not _ID_NAME.fullmatch(column.name) or not _are_whole(present):
        return False
    distinct = len(np.unique(present))
    return distinct > FEW or distinct == len(present)


def _unfit_text(column: Column, counts: Counter[str]) -> str | None:
    values = [text for text in counts if text.lower() not in MISSING_MARKS]
    if 2 * sum(bool(_DATE.fullmatch(text)) for text in values[:1000]) > len(values[:1000]):
        return "dates or times"
    cells = counts.total()
    never_repeats = len(counts) == cells and (cells >= FEW // 2 or _ID_NAME.fullmatch(column.name))
    if never_repeats or (len(counts) > FEW and 2 * len(counts) > cells):
        words = sum(len(text.split()) for text in counts) / len(counts)
        return "free text" if words > 2 else "identifier"
    if len(counts) > MAX_CATEGORIES:
        return f"{len(counts):,} different values"
    return None
