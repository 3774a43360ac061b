"""Decide whether a column holds numbers, holds categories, or is no feature at all."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulebox.engine.columns import Role, nan_as_none
from rulebox.files.tables.categories import (
    learn_categories,
    map_distinct,
    missing_option,
    read_texts,
)
from rulebox.files.tables.notation import BOOLEANS, looks_like_number, unit_of, unix_ticks
from rulebox.files.tables.numbers import NumberReader, Numbers, quoted
from rulebox.files.tables.table import Cells, Column, Table
from rulebox.files.tables.times import DateReader, read_date_columns
from rulebox.learn.column_kinds import MOST_KEYS, judge_code, judge_time_text, list_date_parts
from rulebox.rules import MAX_WHOLE_CATEGORY, MISSING_MARKS, InputError, Tidying

MAX_CATEGORIES = 100
# Fewer distinct values than this say little about what a column is for.
FEW = 20

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|row|key|serial|no\.?|nr\.?|#)|.*[a-z](Id|ID)"
)
_TIME_NAME = re.compile(r"(?i)time|date|epoch|stamp|unix|(\b|_)(ts|dt|at|day|utc)(\b|_)")
# Three decimals could as well be a group of thousands.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})([.,]([0-9]{1,2}|[0-9]{4,9}))?")
_QUANTITY = re.compile(r"""[-+(<>~'="]*([$€£¥]?) ?(-?[\d.,' ]*\d) ?([^\d\s_]{0,6})""")
# Why a column is left out. `fit` can still order its rows by such a column.
DATES = "dates or times"


@dataclass(frozen=True)
class LeftOutColumn:
    """With a ``role``, checks could still use the column."""

    reason: str
    role: Role | None = None


Asked = Literal["number", "category", "feature"]


class ColumnTyper:
    """Turns the columns of some training rows into features.

    ``tidyings`` gathers what the rules must do to the cells of each column that became one.
    """

    def __init__(
        self,
        table: Table,
        cells: Cells,
        columns: dict[Column, Asked | None],
        times: NDArray[Any] | None = None,
    ) -> None:
        self._times = times
        self._table, self._cells, self._asked = table, cells, columns
        for column in (c for c in columns if columns[c] == "number" and c.holds == "text"):
            if unit := unit_of(filter(None, set(read_texts(table, cells, column)))):
                table.units[column] = unit
        self._reader = NumberReader(table, [c for c in columns if columns[c] != "category"])
        self._likely_codes: dict[float, dict[Column, float]] = defaultdict(dict)
        self._codes: dict[Column, Numbers] = {}
        self._trends: dict[Column, str] = {}
        self.tidyings: dict[str, Tidying] = {}

    def features(self, *, keep_date_parts: bool) -> dict[Column, NDArray[Any] | LeftOutColumn]:
        """Each column's values. One that an option asked for is left out only if it is empty."""
        found = {column: self._feature(column) for column in self._asked}
        for column in () if keep_date_parts else self._list_date_parts(found):
            found[column] = LeftOutColumn("part of a date")
            del self.tidyings[column.name]
            self._trends.pop(column, None)
        for column, trend in self._trends.items():
            self._table.note(
                ("trend", column),
                f"column {column.name!r} {trend} down the table, as a batch number or a time does. "
                f"If it is one, pass --ignore {column.name!r}, or the rules will reject every "
                "later row.",
            )
        for code, shares in self._likely_codes.items():
            column, share = next(iter(shares.items()))
            options = " ".join(missing_option(each, f"{code:.0f}") for each in shares)
            self._table.note(
                ("code", code),
                f"{code:.0f} fills {share:.0%} of column {column.name!r}, far from its other "
                f"values. If it means no value, pass {options} or it is learned as normal.",
            )
        return found

    def read_for_checks(self, column: Column, role: Role) -> NDArray[Any] | None:
        """The values of a column that is no feature of its own. None for unreadable dates."""
        if role == "date":
            reader = DateReader(self._table, column)
            try:
                seconds = reader.read(self._cells)
            except InputError as error:
                self._table.note(("dates", column), f"no check reads the dates. {error}.")
                return None
            self.tidyings[column.name] = reader.tidying(self._cells, seconds)
            return seconds
        if column in self._codes:
            self._keep_tidying(column, self._codes[column], None)
            return self._codes[column].values
        return self._text_categories(column)

    def _feature(self, column: Column) -> NDArray[Any] | LeftOutColumn:
        asked, numbers = self._asked[column], self._reader.read(self._cells, column)
        if asked is None and column.position in self._table.source.categories:
            asked = "category"
        if asked == "category" and column.holds == "text":
            # Only a text file leaves it open whether 10 is a number.
            if self._table.form != "typed" and self._spells_plain_numbers(column, numbers):
                return self._numbered_categories(column, numbers)
            return self._text_categories(column)
        if asked == "category" and self._holds_long_ids(column, numbers):
            return self._text_categories(column)
        if asked is None and (reason := _unfit_by_header(column)):
            kind = self._cells.arrays[column].type
            is_date = reason == DATES and (pa.types.is_timestamp(kind) or pa.types.is_date(kind))
            return LeftOutColumn(reason, "date" if is_date else None)
        present = numbers.values[~np.isnan(numbers.values)]
        if not len(present) and not numbers.texts:
            return LeftOutColumn("empty")
        if asked == "number":
            return self._numbers(
                column, numbers, self._reader.checked(self._cells, column, numbers)
            )
        if column.holds == "booleans" or (not len(present) and _are_booleans(numbers.texts)):
            return self._booleans(column, numbers)
        if asked == "category" and column.holds == "numbers":
            return self._numbered_categories(column, numbers)
        if asked is None and _are_lists(numbers, self._cells, column):
            return self._text_categories(column)
        if asked != "category" and self._holds_numbers(column, present, numbers.texts):
            name = repr(column.name)
            remedy = f". If the column is no measurement, pass --category {name} or --ignore {name}"
            if not len(present) and (unit := unit_of(set(numbers.texts))):
                remedy = f". To read the column without its {unit!r}, pass --number {name}{remedy}"
            values = self._reader.checked(self._cells, column, numbers, remedy)
            if asked is None and (left_out := self._unfit_numbers(column, values, present)):
                self._codes[column] = numbers
                return left_out
            if asked is None and judge_code(column.name, present) == "category":
                return self._numbered_categories(column, numbers)
            return self._numbers(column, numbers, values)
        if asked is None:
            texts = read_texts(self._table, self._cells, column).tolist()
            if left_out := _unfit_text(column, Counter(filter(None, texts))):
                return left_out
        return self._text_categories(column)

    def _holds_long_ids(self, column: Column, numbers: Numbers) -> bool:
        """Whether a float would round one of the column's whole numbers to its neighbour."""
        is_exact = not pa.types.is_floating(self._cells.arrays[column].type)
        is_long = bool((abs(numbers.values) >= MAX_WHOLE_CATEGORY).any())
        return column.holds == "numbers" and is_exact and is_long

    def _text_categories(self, column: Column) -> NDArray[np.object_]:
        values, self.tidyings[column.name] = learn_categories(self._table, self._cells, column)
        return values

    def _numbered_categories(self, column: Column, numbers: Numbers) -> NDArray[np.object_]:
        values = numbers.values
        whole = _are_whole(values) and np.nanmax(np.abs(values)) < MAX_WHOLE_CATEGORY
        self._keep_tidying(column, numbers, "integer" if whole else "float")
        return _as_objects(values, int if whole else float)

    def _booleans(self, column: Column, numbers: Numbers) -> NDArray[np.object_]:
        values = self._reader.checked(self._cells, column, numbers)
        self._keep_tidying(column, numbers, "boolean")
        return _as_objects(values, bool)

    def _numbers(
        self, column: Column, numbers: Numbers, values: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        self._keep_tidying(column, numbers, None)
        for code, share in _likely_codes(values).items():
            self._likely_codes[code][column] = share
        return values

    def _keep_tidying(self, column: Column, numbers: Numbers, category_type: str | None) -> None:
        tidying = self._reader.tidying(self._cells, column, numbers, category_type)
        self.tidyings[column.name] = tidying

    def _unfit_numbers(
        self, column: Column, values: NDArray[Any], present: NDArray[Any]
    ) -> LeftOutColumn | None:
        steps, trend = np.diff(values) / np.diff(self._cells.positions), _trend(present)
        if len(values) >= FEW and ((steps == 1).all() or (steps == -1).all()):
            return LeftOutColumn("counts the rows")
        code, named = judge_code(column.name, present), _TIME_NAME.search(column.name)
        if code == "key":
            return LeftOutColumn("identifier", "key")
        if _identifies(column, present):
            return LeftOutColumn("identifier")
        if ((trend or named) and unix_ticks(present)) or (named and _are_dates(present)):
            return LeftOutColumn(DATES, "stamp")
        if code == "identifier":
            return LeftOutColumn("identifier")
        if trend and not _is_cyclic(values, self._times):
            self._trends[column] = trend
        return None

    def _list_date_parts(self, found: dict[Column, NDArray[Any] | LeftOutColumn]) -> list[Column]:
        numbers = {
            column.name: values
            for column, values in found.items()
            if not self._asked[column] and isinstance(values, np.ndarray) and values.dtype != object
        }
        parts = list_date_parts(numbers, lambda: self._read_dates(found))
        return [column for column in found if column.name in parts]

    def _read_dates(self, found: dict[Column, NDArray[Any] | LeftOutColumn]) -> list[NDArray[Any]]:
        left_out = {c: each for c, each in found.items() if isinstance(each, LeftOutColumn)}
        columns = [column for column, each in left_out.items() if each.reason == DATES]
        times = [] if self._times is None else [self._times]
        return [*times, *read_date_columns(self._table, columns, self._cells.positions).values()]

    def _spells_plain_numbers(self, column: Column, numbers: Numbers) -> bool:
        """Whether no spelling, such as 007, or 1.10 beside 1.1, is lost if cells become numbers."""
        if numbers.texts:
            return False
        texts = set(read_texts(self._table, self._cells, column).tolist()) - {None}
        spelt = [text for text in texts if text.lower() not in MISSING_MARKS]
        distinct = len(np.unique(numbers.values[~np.isnan(numbers.values)]))
        return 0 < len(spelt) == distinct and all(map(_PLAIN_NUMBER.fullmatch, spelt))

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
    return {"dates": DATES, "other": "neither numbers nor text"}.get(column.holds)


def _are_whole(values: NDArray[np.float64]) -> bool:
    """Whether there are numbers, and none has a fraction."""
    return bool((values == np.floor(values)).any() and not (values > np.floor(values)).any())


def _are_lists(numbers: Numbers, cells: Cells, column: Column) -> bool:
    """Whether cells such as 205,310 list codes: their groups recur, where thousands would vary."""
    if numbers.grouped is None or numbers.texts or not _are_whole(numbers.values):
        return False
    texts = [text for text in cells.text(column).unique().to_pylist() if text.strip()]
    groups = Counter(group for text in texts for group in re.findall(r"\d+", text))
    listed = [re.findall(r"\d+", text) for text in texts if "," in text]
    # Round amounts such as 250,000 end in zeros, and other amounts start with fewer digits.
    are_codes = all(len(group) == 3 and group[0] != "0" for group in groups)
    recurring = sum(any(groups[group] > 1 for group in each) for each in listed)
    return are_codes and len(groups) <= FEW and 2 * recurring > len(listed)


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


def _as_objects(values: NDArray[np.float64], kind: type) -> NDArray[np.object_]:
    return map_distinct(nan_as_none(values), kind)


def _likely_codes(values: NDArray[np.float64]) -> dict[float, float]:
    """Whole values that recur far beyond all the others, with the share that each fills.

    Zero is never one: it is what a machine reads when it is off.
    """
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(distinct) <= FEW // 2:
        return {}
    spread, found = np.ptp(np.quantile(distinct[1:-1], [0.1, 0.9])), {}
    for end, beside in ((0, 1), (-1, -2)):
        code = float(distinct[end])
        apart = abs(code - distinct[beside]) > spread or code <= -9 < 0 <= distinct[beside]
        if apart and code and code.is_integer() and counts[end] >= max(3, len(values) / 200):
            found[code] = counts[end] / len(values)
    return found


def _trend(present: NDArray[np.float64]) -> str | None:
    """A clock that is set back now and then, or starts again for each machine, counts too."""
    up, down = (present[1:] > present[:-1]).sum(), (present[1:] < present[:-1]).sum()
    steady = len(present) >= FEW and max(up, down) > max(1, 50 * min(up, down))
    how = "nearly always" if up and down else "only"
    return f"{how} {'rises' if up > down else 'falls'}" if steady else None


def _is_cyclic(values: NDArray[np.float64], times: NDArray[Any] | None) -> bool:
    """Whether later rows go over the values of earlier ones again, as a time of day does.

    Without their times, that looks just like a clock that starts again for each machine.
    """
    if times is None:
        return False
    ordered = values[np.argsort(times, kind="stable")]
    earlier, later = np.array_split(ordered[~np.isnan(ordered)], 2)
    return bool(np.mean((later < earlier.min()) | (later > earlier.max())) < 0.05)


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


def _unfit_text(column: Column, counts: Counter[str]) -> LeftOutColumn | None:
    if kind := judge_time_text(counts):
        return LeftOutColumn(DATES, "date" if kind == "date" else None)
    cells = counts.total()
    never_repeats = len(counts) == cells and (cells >= FEW // 2 or _ID_NAME.fullmatch(column.name))
    if never_repeats or (len(counts) > FEW and 2 * len(counts) > cells):
        words = sum(len(text.split()) for text in counts) / len(counts)
        return LeftOutColumn("free text" if words > 2 else "identifier")
    if len(counts) > MAX_CATEGORIES:
        return LeftOutColumn(
            f"{len(counts):,} different values", "key" if len(counts) <= MOST_KEYS else None
        )
    return None
