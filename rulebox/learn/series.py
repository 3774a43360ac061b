"""Rows that depend on their neighbours: noticing them, and the room that their columns need.

The room is given column by column, so that a steady sensor does not pay for a drifting one.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit
from scipy.stats import rankdata

from rulebox.learn.arrays import Floats, Mask, Positions, column_means, thin_series
from rulebox.learn.folds import later_folds
from rulebox.learn.kmeans import cell_means
from rulebox.learn.training import Training, number_names
from rulebox.rules import MAX_VALUE

# Dependence that does not survive thinning to this many rows leaves enough independent ones.
_MOST_ROWS, _MOST_COLUMNS = 5_000, 200
# Several lags, as the rows of several machines may take turns.
_LAGS = 12
_LEAST_CORRELATION, _LEAST_DEVIATIONS = 0.5, 5.0
# In a table sorted by a measurement, rows are compared with those this far on, and not with all.
_NEARBY = 20
# Fewer jumps of level than this make kinds of row, if they leave only this share of the likeness
# that would count. More are batches, and the next batch will have a level of its own.
_MOST_STEPS, _LEFT_BY_STEPS = 5, 0.7
# A column that was constant until it moved would otherwise get no bound at all.
_MOST_DRIFT = 4.0
# A bound lies this far out in its column's tail. It rests on about a third of the independent
# values, as half of the rows are held out and only their extremes count.
_TAIL, _SHARE_THAT_COUNTS = 0.001, 1 / 3
_FEWEST_DEGREES = 5
# From the middle of the earlier range, in halves of that range.
_LEAST_EXCURSION = 1.75


class Dependence(NamedTuple):
    """The columns in which rows resemble their neighbours, the most alike first.

    In the ``stepped`` ones that is only because their level changes at a few places, as in a table
    of one product after another.
    """

    columns: list[str]
    stepped: list[str]


def find_dependence(training: Training, order: Positions | None = None) -> Dependence:
    """Look at the rows in ``order``, or as they are.

    It does not count that independent rows were sorted, or that kinds of them take turns.
    """
    names = number_names(training.columns.select(training.given_names))[:_MOST_COLUMNS]
    rows = np.flatnonzero(training.is_normal) if order is None else order[training.is_normal[order]]
    sample = training.take(thin_series(rows, _MOST_ROWS))
    if not names or len(sample.codes) <= 2 * _NEARBY:
        return Dependence([], [])
    values, groups = sample.columns.select(names).numbers(), _number_groups(sample)
    order = np.argsort(groups, kind="stable")
    values, groups = values[order], groups[order]
    ranks = rankdata(np.nan_to_num(values, nan=np.inf), axis=0)
    keys = _sort_keys(ranks, groups)
    # A rare flag has only as much evidence as it has rows that are set.
    unusual = (ranks != np.median(ranks, axis=0)).sum(axis=0)
    unusual = np.minimum(unusual, len(ranks) - 2 * _NEARBY) / 3 if keys.any() else unusual
    least = np.maximum(_LEAST_CORRELATION, _LEAST_DEVIATIONS / np.sqrt(np.maximum(unusual, 1)))
    centred, is_sorted = _centre(ranks, groups), bool(keys.any())
    by_lag = _measure_likeness(centred, is_sorted)
    found = Dependence([], [])
    for at in np.argsort(-by_lag.max(axis=0), kind="stable"):
        if keys[at] or by_lag[:, at].max() < least[at]:
            continue
        period = by_lag[:, at].argmax() + 1
        column = _centre(centred[:, [at]], groups * period + np.arange(len(groups)) % period)
        if _measure_likeness(column, is_sorted).max() < least[at]:
            continue
        level = _centre(column, _number_levels(column[:, 0], groups))
        only_steps = _measure_likeness(level, is_sorted).max() < least[at] * _LEFT_BY_STEPS
        (found.stepped if only_steps else found.columns).append(names[at])
    return found


def _centre(values: Floats, groups: Positions) -> Floats:
    groups = np.unique(groups, return_inverse=True)[1]
    return np.asarray(values - cell_means(values, groups)[groups])


def _measure_likeness(centred: Floats, is_sorted: bool) -> Floats:
    """Lags by columns: about the correlation of rows that far apart."""
    change = _bend if is_sorted else _change
    apart = _bend(centred, _NEARBY) if is_sorted else 2 * (centred**2).mean(axis=0)
    near = np.array([change(centred, lag) for lag in range(1, _LAGS + 1)])
    return np.where(apart < 1e-9, 0, 1 - near / np.maximum(apart, 1e-9))


def _number_levels(column: Floats, groups: Positions) -> Positions:
    """Split the groups where the column's level jumps, if it does so only a few times."""
    sums = np.append(0, column.cumsum())
    jumps = np.abs(sums[2 * _NEARBY :] - 2 * sums[_NEARBY:-_NEARBY] + sums[: -2 * _NEARBY])
    by_chance = _LEAST_DEVIATIONS * np.sqrt(_NEARBY * np.mean(np.diff(column) ** 2))
    starts = np.diff(groups, prepend=0) > 0
    for _ in range(_MOST_STEPS * (groups[-1] + 1)):
        if jumps[at := jumps.argmax()] <= by_chance:
            return starts.cumsum()
        starts[at + _NEARBY] = True
        jumps[max(0, at - _NEARBY) : at + _NEARBY] = 0
    return groups


def _number_groups(sample: Training) -> Positions:
    """Number the classes, split by any category whose rows all lie together."""
    groups = sample.codes
    for column in sample.columns.arrays.values():
        if column.dtype == object:
            codes = np.unique(column.astype(str), return_inverse=True)[1]
            both = np.unique(groups * len(codes) + codes, return_inverse=True)[1]
            if np.count_nonzero(np.diff(both)) == both.max() < len(both) // _NEARBY:
                groups = both
    return np.unique(groups, return_inverse=True)[1]


def _sort_keys(ranks: Floats, groups: Positions) -> Mask:
    """The columns that only rise or only fall, between rows that tie in the keys before them."""
    steps, keys = np.diff(ranks, axis=0)[np.diff(groups) == 0], np.zeros(ranks.shape[1], dtype=bool)
    while (ordered := (steps > 0).any(axis=0) != (steps < 0).any(axis=0)).any():
        keys |= ordered
        steps = steps[(steps[:, ordered] == 0).all(axis=1)]
        if len(steps) < _NEARBY:
            break
    return keys


def _bend(values: Floats, lag: int) -> Floats:
    """Blind to the steady rise that sorting gives to every related column."""
    return _change(values[lag:] - values[:-lag], lag)


def _change(values: Floats, lag: int) -> Floats:
    return np.asarray(((values[lag:] - values[:-lag]) ** 2).mean(axis=0))


def drifts(history: Training, names: Sequence[str]) -> Floats:
    """How far a block's mean usually lies from that of the rows before it, in their deviations.

    A ``history`` holds ordinary rows, in time order.
    """
    moves, variances = np.zeros((2, len(names)))
    for before, after in _pair_blocks(history, names):
        old = column_means(before, 0.0)
        new = column_means(after, old)
        variance, own = (column_means(d**2, 0.0) for d in (before - old, after - new))
        by_chance = variance / len(before) + own / len(after)
        moves += len(after) * ((new - old) ** 2 - by_chance)
        variances += len(after) * variance
    variances = np.maximum(variances, moves / _MOST_DRIFT**2)
    return np.asarray(np.sqrt(moves.clip(0) / variances.clip(1e-300)))


def room_for_drift(history: Training, names: Sequence[str], coverage: float) -> Floats:
    """A factor on each column's width, for every fit, so that later blocks calibrate it.

    It allows for a level that moves, and for one sensor's long excursion past its earlier range,
    which would otherwise set the width of all the columns.
    """
    reaches = [np.zeros((1, len(names)))]
    for before, after in _pair_blocks(history, names):
        low, high = np.fmin.reduce(before), np.fmax.reduce(before)
        half = np.where(high > low, (high - low) / 2, np.inf)
        reaches.append(np.nan_to_num(np.abs(after - (low + high) / 2) / half))
    furthest = -np.sort(-np.vstack(reaches), axis=0)
    excursion = furthest[int((1 - coverage) * len(furthest))]
    # Room for lesser ones would hide from calibration what chance does to any column.
    excursion[excursion < _LEAST_EXCURSION] = 1
    return np.asarray(np.maximum(np.hypot(1, drifts(history, names)), excursion))


def room_for_chance(history: Training, names: Sequence[str], coverage: float) -> Floats:
    """A further factor once calibration is done: a slow column has shown few of its excursions.

    It is Student's t for the independent values that the column is worth, against that for its
    rows, and so 1 for a column whose values do not depend on their neighbours.
    """
    values = _read_values(history, names)
    for code in np.unique(history.codes):
        own = values[history.codes == code]
        values[history.codes == code] = own - column_means(own, 0.0)
    series = np.nan_to_num(values[np.argsort(history.codes, kind="stable")])
    degrees = _SHARE_THAT_COUNTS * len(series)
    quantile = 1 - max(_TAIL, (1 - coverage) / 10)
    worth = np.maximum(degrees / _memory(_early_correlations(series)), _FEWEST_DEGREES)
    return np.asarray(stdtrit(worth, quantile) / stdtrit(max(degrees, _FEWEST_DEGREES), quantile))


def _read_values(history: Training, names: Sequence[str]) -> Floats:
    values = np.clip(history.columns.select(names).numbers(), -MAX_VALUE, MAX_VALUE)
    # From one of the values, so that a constant does not move by rounding.
    return np.asarray(values - np.nan_to_num(np.fmax.reduce(values)))


def _pair_blocks(history: Training, names: Sequence[str]) -> Iterator[tuple[Floats, Floats]]:
    """For each later block of each class, the values before it and its own."""
    assert history.times is not None
    values, codes = _read_values(history, names), history.codes
    for train, held in later_folds(history.times, codes):
        for code in np.unique(codes[held]):
            yield values[train[codes[train] == code]], values[held[codes[held] == code]]


class Worth(NamedTuple):
    """The independent values that a series is worth for its ``level``, and for a bound's tail."""

    level: float
    degrees: float


def count_independent(values: Floats) -> Worth:
    correlations = _early_correlations((values - values.mean())[:, None])
    degrees = _SHARE_THAT_COUNTS * len(values) / _memory(correlations)[0]
    return Worth(len(values) / (1 + 2 * correlations.sum()), max(degrees, _FEWEST_DEGREES))


def _memory(correlations: Floats) -> Floats:
    """How many rows say as much about a variance as one independent row (Bartlett's formula)."""
    return np.asarray(1 + 2 * np.square(correlations).sum(axis=0))


def _early_correlations(centred: Floats) -> Floats:
    """Lags by columns. From the first lag without any, the estimates are noise and count as 0."""
    power = np.abs(np.fft.rfft(centred, 2 * len(centred), axis=0)) ** 2
    covariances = np.fft.irfft(power, axis=0)[: len(centred)]
    correlations = covariances[1:] / covariances[0].clip(1e-300)
    return np.asarray(correlations * np.logical_and.accumulate(correlations > 0, axis=0))
