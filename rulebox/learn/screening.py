"""Which rows shape the rules and which only count: wild values, rare gaps, suspects and copies."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from rulebox.engine.columns import Columns, is_missing
from rulebox.learn.arrays import Floats, Mask, Positions, place_in_class
from rulebox.learn.calibration import most_coverage, rows_needed
from rulebox.learn.column_kinds import without_identifiers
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
from rulebox.rules import MAX_VALUE, InputError, counted, listed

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
