"""Which rows shape the rules and which only count: wild values, rare gaps, suspects and copies."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from rulebox.engine.columns import Columns, is_missing, object_array
from rulebox.learn.arrays import Floats, Mask, Positions, place_in_class
from rulebox.learn.calibration import most_coverage, rows_needed
from rulebox.learn.encoding import coordinates, learn_encoding
from rulebox.learn.parameters import (
    Settings,
    beyond_limits,
    limit_notes,
    limit_of_sides,
    side_limits,
)
from rulebox.learn.training import Remark, Training, date_names, number_names
from rulebox.measure.statistics import (
    WILD_SHARE,
    is_compact,
    middle_width,
    ordinary_range,
    row_hashes,
)
from rulebox.rules import MAX_VALUE, MAX_WHOLE_CATEGORY, InputError, counted, listed

# A large table still gives enough rows for this many to fall outside the rules.
_MISSES = 200
_FEWEST_OF_A_CLASS = 500
_MOST_OUTLIERS = 10_000
# Far values that the coverage cannot spare may widen their column's range this many times.
_MOST_WIDENING = 100
# The rarest gaps are rejected, for up to this share of the misses that the coverage allows.
_GAP_MISSES = 0.25
_REFERENCE_ROWS = 500
# A row that occurs more often is a usual state of the process, and keeps its weight.
_MOST_COPIES = 20
# Fewer copies, or more distinct rows, leave the coverage as it is.
_LEAST_SHARE = 0.02
_MOST_DISTINCT = 50_000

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


@dataclass(frozen=True)
class Sample:
    """The normal rows to fit and calibrate on, as ``positions`` in random order.

    All of them count in the coverage, and only the ``usable`` ones shape a rule. ``training`` holds
    every row, and the columns that rules may use. ``outliers`` and ``set_aside`` are positions too.
    """

    training: Training
    positions: Positions
    usable: Mask
    outliers: Positions
    set_aside: Positions
    limits: Mapping[str, tuple[float, float]]
    notes: tuple[str | Remark, ...]


def draw_sample(training: Training, settings: Settings) -> Sample:
    codes, normal, coverage = training.codes, training.is_normal, settings.coverage
    random = np.random.default_rng(settings.seed)
    limits = side_limits(settings.limits, training.columns.select(training.names))
    # Later rows have later dates.
    dates = set(date_names(training.columns)) - limits.keys()
    if training.times is not None:
        dates.update(training.dates.columns)
    columns = training.columns.select(n for n in training.columns.names if n not in dates)
    notes: tuple[str | Remark, ...]
    columns, notes = without_identifiers(columns, coverage)
    beyond = beyond_limits(columns, limit_of_sides(limits, columns))
    far, void = _find_far_values(columns, codes)
    wild = np.logical_or.reduce([void, *far.values()]) & normal & ~beyond
    _require_every_class(training, ~wild & ~beyond)
    # Rows that break a check are the first suspects.
    broken, most = training.breaks_a_check & normal, round(settings.contamination * normal.sum())
    suspect = broken & (broken.cumsum() <= most)
    share = settings.contamination - suspect.sum() / normal.sum() if most > suspect.sum() else 0.0
    suspect |= _find_suspects(columns, training, ~wild & ~beyond, share, random)
    counts = normal & ~suspect
    if spared := _spare_columns(columns, far, void, counts, coverage):
        wild &= np.logical_or.reduce([void, *(far[name] for name in far if name not in spared)])
        notes += (
            f"Too many rows have a far value in {listed(sorted(spared))} to reject them all at "
            "this coverage, so the rules take them as normal. If they are faults, set them aside "
            "with --contamination (contamination= in Python).",
        )
    usable = counts & ~wild & ~beyond
    # A small class keeps its rows, even if they all break a check.
    keeps = np.bincount(codes[usable & ~broken], minlength=len(training.classes)) > 0
    usable &= ~broken | ~keeps[codes]
    _require_every_class(training, usable)
    notes += _wild_notes(wild & counts) + limit_notes(beyond[counts], coverage)

    order = random.permutation(np.flatnonzero(counts))
    early = np.arange(len(order)) < max(settings.sample_rows, _MISSES * rows_needed(coverage))
    positions = order[early | (place_in_class(codes[order]) < _FEWEST_OF_A_CLASS)]
    usable = usable[positions]
    gapped, strict = _find_rare_gaps(columns, positions[usable], codes, coverage)
    usable[usable] = ~gapped
    if strict:
        notes += (
            Remark(
                "Hardly any training row lacks a value in {columns}, so the rules reject a gap "
                "there. Such rows count against the coverage.",
                columns=strict,
            ),
        )
    outliers = random.permutation(np.flatnonzero(~normal & ~beyond))[:_MOST_OUTLIERS]
    screened, set_aside = replace(training, columns=columns), np.flatnonzero(suspect)
    return Sample(screened, positions, usable, outliers, set_aside, limits, notes)


def _require_every_class(training: Training, usable: Mask) -> None:
    counts = np.bincount(
        training.codes[usable & training.is_normal], minlength=len(training.labels)
    )
    if empty := [training.classes[code] for code in np.flatnonzero(counts == 0)]:
        raise InputError(
            f"every training row of {listed(empty)} holds an infinite value or breaks a limit; "
            "correct those values or the limits"
        )


def wild_rows(columns: Columns, classes: Positions) -> Mask:
    """The rows with a value that is infinite or far from their class, or with hardly any values."""
    far, void = _find_far_values(columns, classes)
    return np.asarray(np.logical_or.reduce([void, *far.values()]))


def _find_far_values(columns: Columns, classes: Positions) -> tuple[dict[str, Mask], Mask]:
    """The rows that are far from their class in each column, and the infinite or blank ones."""
    groups = [np.flatnonzero(classes == code) for code in np.flatnonzero(np.bincount(classes))]
    far, infinite = {}, np.zeros(columns.rows, dtype=bool)
    names, absent = number_names(columns), np.zeros(columns.rows, dtype=np.int32)
    for name in names:
        column = np.ascontiguousarray(columns[name])
        if len(groups) == 1 and is_compact(column):
            continue
        absent += np.isnan(column)
        infinite |= np.abs(column) > MAX_VALUE
        # A class can be narrow by chance, so a gap must also be wide for the whole table.
        least_width = middle_width(column) if len(groups) > 1 else 0.0
        apart = np.zeros(columns.rows, dtype=bool)
        for rows in groups if len(groups) > 1 else [np.s_[:]]:
            low, high = ordinary_range(column[rows], least_width)
            apart[rows] = (column[rows] < low) | (column[rows] > high)
        if apart.any():
            far[name] = apart
    # One such row would otherwise make every column admit a missing value.
    blank = absent > max(1, len(names) / 2)
    anywhere = np.logical_or.reduce([np.zeros_like(blank), *far.values()])
    for rows in groups:
        # What most rows do is not wild.
        if anywhere[rows].mean() >= 0.5:
            for apart in far.values():
                apart[rows] = False
        blank[rows] &= blank[rows].sum() <= min(math.ceil(WILD_SHARE * len(rows)), len(rows) / 10)
    return far, np.asarray(infinite | blank)


def _spare_columns(
    columns: Columns, far: Mapping[str, Mask], void: Mask, counts: Mask, coverage: float
) -> list[str]:
    """The columns whose far values must be normal, if the coverage is to be met.

    A placeholder such as -999 never is, nor a value so far out that its column would see nothing.
    """
    spared: list[str] = []
    allowed = max((most_coverage(coverage) - coverage) * counts.sum(), 2)
    for name in sorted(far, key=lambda name: -np.count_nonzero(far[name] & counts)):
        wild = np.logical_or.reduce([void, *(far[each] for each in far if each not in spared)])
        if np.count_nonzero(wild & counts) <= allowed:
            break
        present = counts & ~void & ~np.isnan(columns[name])
        values, apart = columns[name][present], far[name][present]
        varied = 2 * len(np.unique(values[apart])) > apart.sum() > 1
        if varied and not apart.all() and np.ptp(values) <= _MOST_WIDENING * np.ptp(values[~apart]):
            spared.append(name)
    return spared


def _wild_notes(wild: Mask) -> tuple[str, ...]:
    if not wild.any():
        return ()
    return (
        f"The rules ignore {counted(int(wild.sum()), 'training row')} with a wild value (one "
        "that is infinite, or far apart from the rest of its column) or with most numbers missing. "
        "Such rows count against the coverage.",
    )


def _find_rare_gaps(
    columns: Columns, rows: Positions, codes: Positions, coverage: float
) -> tuple[Mask, list[str]]:
    """Which of the rows have a gap in a column that is hardly ever blank, and those columns.

    A rule admits a gap in each column apart, so a few stray blanks would let in a blank row.
    """
    gaps = {name: is_missing(columns[name][rows]) for name in columns.names}
    rare, names, sizes = np.zeros(len(rows), dtype=bool), [], np.bincount(codes[rows])
    allowed = min(math.ceil(_GAP_MISSES * (1 - coverage) * len(rows)), len(rows) // 10)
    for name, gap in sorted(gaps.items(), key=lambda pair: np.count_nonzero(pair[1])):
        refused = np.bincount(codes[rows[rare | gap]], minlength=len(sizes))
        if gap.any() and refused.sum() <= allowed and (2 * refused <= sizes).all():
            rare |= gap
            names.append(name)
    return rare, sorted(names)


def _find_suspects(
    columns: Columns, training: Training, usable: Mask, share: float, random: np.random.Generator
) -> Mask:
    """The share of normal rows that are farthest from their neighbours in their own class."""
    suspect, normal = np.zeros(columns.rows, dtype=bool), training.is_normal
    if share:
        # A rare mix of categories would outweigh the numbers, so those decide if there are any.
        table = columns.select(number_names(columns) or columns.names).take(normal)
        encoding, codes = learn_encoding(table, usable[normal]), training.codes[normal]
        points = coordinates(encoding.encode(table, codes), encoding)
        suspect[normal] = _farthest_rows(points / _ordinary_spans(points), codes, share, random)
    return suspect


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


def judge_time_text(distinct: Sequence[str]) -> Literal["date", "period", "clock"] | None:
    """What a column's texts are, if most are times. A clock gives a time of day or a duration."""
    first = distinct[:1000]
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


def _ordinary_spans(rows: Floats) -> Floats:
    """Each column's range without its wild values."""
    ordinary = (np.clip(column, *ordinary_range(column)) for column in rows.T)
    spans = np.maximum([np.ptp(column) for column in ordinary], 1e-6 * np.ptp(rows, axis=0))
    return np.where(spans > 0, spans, 1.0)


def _farthest_rows(
    rows: Floats, codes: Positions, share: float, random: np.random.Generator
) -> Mask:
    suspect = np.zeros(len(rows), dtype=bool)
    remoteness, usual = np.empty((2, len(rows)))
    for code in np.unique(codes):
        members = codes == code
        remoteness[members] = _remoteness(rows[members], share, random)
        usual[members] = np.median(remoteness[members])
    # A wide class is not suspect for being wide, and every class keeps its closer half.
    unusual = np.flatnonzero(remoteness > usual)
    ratios = remoteness[unusual] / (usual[unusual] + np.median(remoteness) + 1e-24)
    suspect[unusual[np.argsort(-ratios, kind="stable")[: round(share * len(rows))]]] = True
    return suspect


def _remoteness(rows: Floats, share: float, random: np.random.Generator) -> Floats:
    reference = rows[random.permutation(len(rows))[:_REFERENCE_ROWS]]
    # Look past more neighbours than there are faults, or a cluster of them would vouch for itself.
    rank = min(math.ceil(min(2 * share, 0.5) * len(reference)) + 1, len(reference) - 1)
    blocks = np.array_split(rows, math.ceil(len(rows) / 4096))
    return np.concatenate(
        [np.partition(cdist(b, reference, "sqeuclidean"), rank, axis=1)[:, rank] for b in blocks]
    )


def find_originals(training: Training) -> Positions:
    """For each row, the position of the row that it copies, as after a join, or else its own.

    A row that is held out while its copy trains is no test, and the rules come out too tight. But
    in a table of counts or categories rows repeat by chance, future rows will too, and all of them
    count. Such a table also has many rows that differ in just one column, which tells it apart.
    """
    columns, own = training.columns, np.arange(len(training.codes))
    leading = np.sort(row_hashes(columns.take(slice(2 * _MOST_DISTINCT))))
    if np.count_nonzero(np.diff(leading)) >= _MOST_DISTINCT:
        return own
    hashes = row_hashes(columns) + training.codes.astype(np.uint64)
    _, first, group, counts = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) > (1 - _LEAST_SHARE) * len(own):
        return own
    copied = (counts > 1) & (counts <= _MOST_COPIES) & ~_has_neighbour(training, first)
    if 2 * copied.sum() <= (counts > 1).sum():
        return own
    return np.where(copied[group], first[group], own)


def _has_neighbour(training: Training, rows: Positions) -> Mask:
    """Whether another of the rows has the same class, and differs in only one column."""
    table = training.columns.take(rows)
    factors = np.random.default_rng(0).integers(2**62, size=len(table.names), dtype=np.uint64)
    parts = [
        row_hashes(table.select([name])) * (2 * factor + np.uint64(1))
        for name, factor in zip(table.names, factors, strict=True)
    ]
    whole = sum(parts, training.codes[rows].astype(np.uint64))
    found = np.zeros(len(rows), dtype=bool)
    for part in parts:
        _, group, counts = np.unique(whole - part, return_inverse=True, return_counts=True)
        found |= counts[group] > 1
    return found
