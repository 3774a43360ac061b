"""What no rule should stretch to: wild values, suspect rows, and columns of identifiers."""

import math
from collections import Counter

import numpy as np
from scipy.spatial.distance import cdist

from rulebox.engine.columns import Columns
from rulebox.learn.arrays import Floats, Mask, Positions
from rulebox.measure.statistics import WILD_SHARE, middle_width, ordinary_range
from rulebox.rules import MAX_VALUE, InputError, counted, listed

_REFERENCE_ROWS = 500


def number_names(columns: Columns) -> tuple[str, ...]:
    return tuple(name for name in columns.names if columns[name].dtype != object)


def wild_rows(columns: Columns, classes: Positions) -> Mask:
    """The rows with a value that is infinite or far from their class, or with hardly any values."""
    groups = [np.flatnonzero(classes == code) for code in np.flatnonzero(np.bincount(classes))]
    apart, infinite = np.zeros((2, columns.rows), dtype=bool)
    names, absent = number_names(columns), np.zeros(columns.rows, dtype=np.int32)
    for name in names:
        column = np.ascontiguousarray(columns[name])
        absent += np.isnan(column)
        infinite |= np.abs(column) > MAX_VALUE
        # A class can be narrow by chance, so a gap must also be wide for the whole table.
        least_width = middle_width(column) if len(groups) > 1 else 0.0
        for rows in groups if len(groups) > 1 else [np.s_[:]]:
            low, high = ordinary_range(column[rows], least_width)
            apart[rows] |= (column[rows] < low) | (column[rows] > high)
    # One such row would otherwise make every column admit a missing value.
    blank = absent > max(1, len(names) / 2)
    for rows in groups:
        # What most rows do is not wild.
        apart[rows] &= apart[rows].mean() < 0.5
        blank[rows] &= blank[rows].sum() <= min(math.ceil(WILD_SHARE * len(rows)), len(rows) / 10)
    return np.asarray(apart | infinite | blank)


def excused_rows(wild: Mask, rows: int, coverage: float) -> Mask:
    """A long tail can look wild, so wild rows count as misses, for up to half of those allowed."""
    return np.asarray(wild & (wild.cumsum() > (1 - coverage) / 2 * rows))


def wild_notes(wild: Mask) -> tuple[str, ...]:
    if not wild.any():
        return ()
    return (
        f"The rules ignore {counted(int(wild.sum()), 'training row')} with a wild value (one "
        "that is infinite, or far apart from the rest of its column) or with most numbers missing.",
    )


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


def feature_scales(rows: Floats) -> Floats:
    """Each column's range without its wild values."""
    ordinary = (np.clip(column, *ordinary_range(column)) for column in rows.T)
    spans = np.maximum([np.ptp(column) for column in ordinary], 1e-6 * np.ptp(rows, axis=0))
    return np.where(spans > 0, spans, 1.0)


def suspect_rows(rows: Floats, codes: Positions, share: float, random: np.random.Generator) -> Mask:
    """Mark the share of scaled rows that are farthest from their neighbours in their own class."""
    suspect = np.zeros(len(rows), dtype=bool)
    if not share:
        return suspect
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
