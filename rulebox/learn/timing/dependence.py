"""Noticing rows that depend on their neighbours, when no time was given."""

import numpy as np
from scipy.stats import rankdata

from rulebox.learn.arrays import Floats, Mask, Positions
from rulebox.learn.kmeans import cell_means
from rulebox.learn.screening import number_names
from rulebox.learn.training import Training
from rulebox.rules import listed

# Dependence that does not survive thinning to this many rows leaves enough independent ones.
_MOST_ROWS, _MOST_COLUMNS = 5_000, 200
# Several lags, as the rows of several machines may take turns.
_LAGS = 12
_LEAST_CORRELATION, _LEAST_DEVIATIONS = 0.5, 5.0
# In a table sorted by a measurement, rows are compared with those this far on, and not with all.
_NEARBY = 20


def dependence_notes(training: Training) -> tuple[str, ...]:
    if not (names := dependent_columns(training)):
        return ()
    return (
        f"Rows resemble their neighbours in {listed(names)}. If they are in time order, the "
        "coverage estimate is too high for later rows: name the time column with --time (time= in "
        "Python), so that the rules are calibrated on later blocks of time.",
    )


def dependent_columns(training: Training) -> list[str]:
    """The most dependent first. Sorting a table of independent rows does not count."""
    names = number_names(training.columns.select(training.given_names))[:_MOST_COLUMNS]
    rows = np.flatnonzero(training.codes < len(training.labels))
    sample = training.take(rows[:: 1 + len(rows) // _MOST_ROWS])
    if not names or len(sample.codes) <= 2 * _NEARBY:
        return []
    values, groups = sample.columns.select(names).numbers(), _stretches(sample)
    order = np.argsort(groups, kind="stable")
    values, groups = values[order], groups[order]
    ranks = rankdata(np.nan_to_num(values, nan=np.inf), axis=0)
    keys = _sort_keys(ranks, groups)
    centred = ranks - cell_means(ranks, groups)[groups]
    change = _bend if keys.any() else _change
    apart = _bend(centred, _NEARBY) if keys.any() else 2 * (centred**2).mean(axis=0)
    near = np.min([change(centred, lag) for lag in range(1, _LAGS + 1)], axis=0)
    likeness = np.where(keys | (apart < 1e-9), 0, 1 - near / np.maximum(apart, 1e-9))
    # A rare flag has only as much evidence as it has rows that are set.
    unusual = (ranks != np.median(ranks, axis=0)).sum(axis=0)
    unusual = np.minimum(unusual, len(ranks) - 2 * _NEARBY) / 3 if keys.any() else unusual
    least = np.maximum(_LEAST_CORRELATION, _LEAST_DEVIATIONS / np.sqrt(np.maximum(unusual, 1)))
    return [names[at] for at in np.argsort(-likeness, kind="stable") if likeness[at] >= least[at]]


def _stretches(sample: Training) -> Positions:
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
