"""Each feature's scale, and the values that lie too far out to count towards it."""

import math

import numpy as np

from rulebox.learn.arrays import Floats, Mask, Positions

# A value is detached when it lies this many times as far from the median as the next one in.
# Judging by the gap, not the distance, spares a long tail, whose rows are normal.
GAP = 5.0
MOST_DETACHED = 0.1
# More detached values than this in one column are taken for a mode, and can have a sphere.
MOST_WILD = 0.03
LEAST_ROWS = 5


def feature_scales(rows: Floats) -> Floats:
    """Give each feature's range without its detached values."""
    attached = ~_detached(rows, 0.0)
    spans = rows.max(0, where=attached, initial=-np.inf) - rows.min(
        0, where=attached, initial=np.inf
    )
    # Scaled values stay within a million, so that their squares can be subtracted.
    spans = np.maximum(spans, 1e-6 * np.ptp(rows, axis=0))
    constants = np.where(rows[0] == 0, 1.0, np.abs(rows[0]) / 100)
    return np.maximum(np.where(spans > 0, spans, constants), 1e-60)


def wild_values(rows: Floats, codes: Positions) -> Mask:
    """Mark the few values that are far from the rest of their class, such as a -999."""
    wild = np.zeros(rows.shape, dtype=bool)
    # A small class can be narrow by chance, so its values must also be far for the whole table.
    usual = _bulk(np.sort(_deviations(rows), axis=0)) if codes.any() else 0.0
    scales = feature_scales(rows)
    for code in np.unique(codes):
        members = rows[codes == code]
        # Among thousands of columns some value is detached by chance, and moves no distance.
        terms = (_deviations(members) / scales) ** 2
        detached = _detached(members, usual) & (terms > np.median(terms.sum(axis=1)))
        few = detached.sum(axis=0) <= math.ceil(MOST_WILD * len(detached))
        wild[codes == code] = detached & few
    return wild


def _detached(rows: Floats, usual: Floats | float) -> Mask:
    if len(rows) < LEAST_ROWS:
        return np.zeros(rows.shape, dtype=bool)
    deviations = _deviations(rows)
    ordered = np.sort(deviations, axis=0)
    tail = ordered[-1 - math.ceil(MOST_DETACHED * len(rows)) :]
    tail = np.maximum(tail, np.maximum(_bulk(ordered), usual))
    fences = np.where(tail[1:] > GAP * tail[:-1], tail[:-1], np.inf).min(axis=0)
    return np.asarray(deviations > fences)


def _deviations(rows: Floats) -> Floats:
    return np.asarray(np.abs(rows - np.median(rows, axis=0)))


def _bulk(ordered: Floats) -> Floats:
    """The median of each sorted column's deviations, not counting zeros: rare is not wild."""
    last = len(ordered) - 1
    middle = np.minimum(((ordered == 0).sum(axis=0) + last) // 2, last)
    return np.asarray(ordered[middle, np.arange(ordered.shape[1])])
