"""Columns that are no measurements: codes, identifiers, dates and the parts of dates."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns, object_array
from rulebox.learn.arrays import Floats
from rulebox.learn.training import number_names
from rulebox.rules import MAX_WHOLE_CATEGORY, MISSING_MARKS, InputError, listed

# A column of codes with more values than this is no category, and with more again no key.
FEW_CODES, MOST_KEYS = 20, 1_000
_CODE_WORDS = {"id", "uuid", "guid", "key", "code", "type", "status", "sku", "mcc"}
_CODE_WORDS |= {"zip", "zipcode", "postcode"}
# These also end the names of counts, which are small.
_NUMBER_WORDS = {"number", "no", "nr", "num", "ref", "account", "phone"}
_CALENDAR_NAME = re.compile(r"(?i)((?!.*per[\W_]).*[\W_])?(year|quarter|month|week)|day")
_CALENDAR_ROWS = 1_000
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?"
    rf"|\d\d?[-. ]+{_MONTH}[-., ]+\d{{2,4}}|{_MONTH}\.? \d\d?,? \d{{4}}"
    r"|(\d+ days?,? )?\d\d?:\d\d(:[\d.]+)?)"
    r"([T, ].*)?",
    re.IGNORECASE,
)
_CLOCK = re.compile(r"(\d+ days?,? )?\d\d?:.*")
# A month, a quarter or a week of one year. Later rows have others, as they have other dates.
_YEAR, _MONTH_NUMBER = r"(19|20)\d\d", "(0[1-9]|1[0-2])"
_MONTH_NAME = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_PERIOD = re.compile(
    rf"{_YEAR}([-/M]{_MONTH_NUMBER}|[- ]?(Q[1-4]|W[0-5]\d|{_MONTH_NAME}))"
    rf"|({_MONTH_NUMBER}|[1-9])[-/]{_YEAR}|Q[1-4][-/ ]{_YEAR}|{_MONTH_NAME}[-/. ]*({_YEAR}|\d\d)",
    re.IGNORECASE,
)


def judge_code(name: str, column: Floats) -> Literal["category", "key", "identifier"] | None:
    """What whole numbers are if they name things: a few, many that repeat, or one for each row."""
    values = column[~np.isnan(column)]
    if not len(values) or (values != np.floor(values)).any() or np.isinf(values).any():
        return None
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)] or [""]
    is_named = words[-1] in _CODE_WORDS or words[0] == "id"
    is_named |= words[-1] in _NUMBER_WORDS and values.min() >= 100
    if not is_named and values.min() < 1e5:
        return None
    distinct = np.unique(values)
    if not is_named:
        return "identifier" if _are_serial_numbers(distinct, len(values)) else None
    if len(distinct) <= min(FEW_CODES, len(values) - 1) and abs(values).max() < MAX_WHOLE_CATEGORY:
        return "category"
    return "key" if len(distinct) <= min(MOST_KEYS, len(values) / 2) else "identifier"


def _are_serial_numbers(distinct: Floats, rows: int) -> bool:
    """Long numbers that hardly repeat, and fill a narrow range evenly as no measurement does."""
    low, width = distinct[0], np.ptp(distinct)
    if len(distinct) < max(100, 0.9 * rows) or width > 0.2 * low:
        return False
    unevenness = np.abs((distinct - low) / width - np.linspace(0, 1, len(distinct))).max()
    return bool(unevenness < min(0.1, 2 / math.sqrt(len(distinct))))


def mark_codes(columns: Columns, measured: Collection[str]) -> Columns:
    """The columns, with each code that is not ``measured`` made a category or kept for checks."""
    arrays, roles = dict(columns.arrays), dict(columns.for_checks)
    for name in (n for n in number_names(columns) if n not in roles and n not in measured):
        if (kind := judge_code(name, columns[name])) == "category":
            arrays[name] = as_whole_categories(columns[name])
        elif kind is not None:
            roles[name] = "key"
    return Columns(arrays, columns.rows, columns.index, for_checks=roles)


def judge_time_text(distinct: Iterable[str]) -> Literal["date", "period", "clock"] | None:
    """What a column's texts are, if most are times. A clock gives a time of day or a duration."""
    first = list(islice((text for text in distinct if text.lower() not in MISSING_MARKS), 1000))
    periods = [text for text in first if _PERIOD.fullmatch(text)]
    dates = [text for text in first if _DATE.fullmatch(text)]
    if 2 * len({*periods, *dates}) <= len(first):
        return None
    if not all(map(_CLOCK.fullmatch, dates)):
        return "date"
    return "period" if periods else "clock"


def list_date_parts(
    numbers: Mapping[str, Floats], read_times: Callable[[], Iterable[NDArray[Any]]]
) -> list[str]:
    """Columns such as a month's number, whose later values the rules would all reject."""
    parts, unsure = [], []
    for name, values in numbers.items():
        if not _could_be_date_part(values[:_CALENDAR_ROWS]):
            continue
        distinct = np.unique(values[~np.isnan(values)])
        # The months of a whole year hold no surprise, and can tell the seasons apart.
        if not _could_be_date_part(distinct) or distinct.tolist() == list(range(1, 13)):
            continue
        if len(distinct) > 1:
            unsure.append(name)
        elif len(distinct) and _CALENDAR_NAME.fullmatch(name):
            parts.append(name)
    dates = [times for times in read_times() if times.dtype.kind == "M"] if unsure else []
    return parts + [n for n in unsure if any(_follows_calendar(numbers[n], d) for d in dates)]


def _could_be_date_part(values: Floats) -> bool:
    """Whether every value that is present is a year, or every one a whole number from 1 to 53."""
    are_years = not ((values < 1900) | (values > 2200)).any()
    are_small = not ((values < 1) | (values > 53)).any()
    return (are_years or are_small) and not (values > np.floor(values)).any()


def _follows_calendar(values: Floats, times: NDArray[np.datetime64]) -> bool:
    """Whether each value is the year, the quarter, the month or the day of its row's time.

    The times may be in UTC and the values local, so each zone is tried, with its summer time.
    """
    known = np.flatnonzero(~np.isnan(values) & ~np.isnat(times))
    rows = known[:: len(known) // _CALENDAR_ROWS + 1]
    local = times[rows] + np.arange(-12, 15).astype("m8[h]")[:, None]
    years, months, days = (local.astype(f"M8[{unit}]") for unit in "YMD")
    month = (months - years).astype(int)
    parts = (years.astype(int) + 1970, month // 3 + 1, month + 1, (days - months).astype(int) + 1)
    agrees = np.array(parts) == values[rows]
    in_some_zone = (agrees[:, 1:] | agrees[:, :-1]).all(axis=2).any()
    # A value that seldom changes could agree by chance, as a quantity of 1 does in January.
    return bool(in_some_zone and len(np.unique(values[rows])) > 1)


def as_whole_categories(column: Floats) -> NDArray[np.object_]:
    return object_array(None if math.isnan(value) else int(value) for value in column.tolist())


def without_identifiers(columns: Columns, coverage: float) -> tuple[Columns, tuple[str, ...]]:
    """Leave out category columns in which new rows will too often hold a new category."""
    left_out = []
    for name, column in sorted(columns.arrays.items()):
        if column.dtype == object:
            # The share of rows alone in their category estimates the share of new categories.
            alone = list(Counter(column.tolist()).values()).count(1)
            if alone >= max(5, (1 - coverage) / 2 * columns.rows):
                left_out.append(name)
    if not left_out:
        return columns, ()
    why = "too many of the categories occur only once"
    if len(left_out) == len(columns.names):
        raise InputError(
            f"no column can be used: in {listed(left_out)}, {why}; group the rare ones"
        )
    kept = columns.select(name for name in columns.names if name not in left_out)
    return kept, (f"The rules do not use {listed(left_out)}: {why}.",)
