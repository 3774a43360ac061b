"""How each column moves over time, and the room that its bounds need for that.

The room is given column by column, so that a steady sensor does not pay for a drifting one.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from rulebox.learn.arrays import Floats, column_means
from rulebox.learn.screening import wild_rows
from rulebox.learn.timing.blocks import later_folds
from rulebox.learn.training import Training
from rulebox.rules import MAX_VALUE

_MOST_VALUES = 1_000_000
# A column that was constant until it moved would otherwise get no bound at all.
_MOST_DRIFT = 4.0
# A bound lies this far out in its column's tail. It rests on about a third of the independent
# values, as half of the rows are held out and only their extremes count.
_TAIL, _SHARE_THAT_COUNTS = 0.001, 1 / 3
_FEWEST_DEGREES = 5


def drifts(training: Training, names: Sequence[str]) -> Floats:
    """How far a block's mean usually lies from that of the rows before it, in their deviations."""
    moves, variances = np.zeros((2, len(names)))
    if training.times is None or not names:
        return moves
    sample, values = _ordinary_sample(training, names)
    assert sample.times is not None
    for train, held in later_folds(sample.times, sample.codes):
        for code in np.unique(sample.codes[held]):
            before, after = (values[part[sample.codes[part] == code]] for part in (train, held))
            move, variance = _move(before, after)
            moves += len(after) * move
            variances += len(after) * variance
    variances = np.maximum(variances, moves / _MOST_DRIFT**2)
    return np.asarray(np.sqrt(moves.clip(0) / variances.clip(1e-300)))


def room_for_drift(training: Training, names: Sequence[str]) -> Floats:
    """A factor on each column's width, for every fit, so that later blocks calibrate it."""
    return np.hypot(1, drifts(training, names))


def room_for_chance(training: Training, names: Sequence[str], coverage: float) -> Floats:
    """A further factor once calibration is done: a slow column has shown few of its excursions.

    It is Student's t for the independent values that the column is worth, against that for its
    rows, and so 1 for a column whose values do not depend on their neighbours.
    """
    if training.times is None or not names:
        return np.ones(len(names))
    sample, values = _ordinary_sample(training, names)
    for code in np.unique(sample.codes):
        own = values[sample.codes == code]
        values[sample.codes == code] = own - column_means(own, 0.0)
    series = np.nan_to_num(values[np.argsort(sample.codes, kind="stable")])
    degrees = _SHARE_THAT_COUNTS * len(series)
    quantile = 1 - max(_TAIL, (1 - coverage) / 10)
    worth = np.maximum(degrees / _memory(series), _FEWEST_DEGREES)
    return np.asarray(stdtrit(worth, quantile) / stdtrit(max(degrees, _FEWEST_DEGREES), quantile))


def _ordinary_sample(training: Training, names: Sequence[str]) -> tuple[Training, Floats]:
    rows = np.flatnonzero(training.codes < len(training.labels))
    sample = training.take(rows[:: 1 + len(rows) * len(names) // _MOST_VALUES])
    if not (wild := wild_rows(sample.columns, sample.codes)).all():
        sample = sample.take(np.flatnonzero(~wild))
    values = np.clip(sample.columns.select(names).numbers(), -MAX_VALUE, MAX_VALUE)
    # From one of the values, so that a constant does not move by rounding.
    return sample, values - np.nan_to_num(np.fmax.reduce(values))


def _move(before: Floats, after: Floats) -> tuple[Floats, Floats]:
    """The squared move of the mean, less what chance gives, and the variance before it."""
    old = column_means(before, 0.0)
    new = column_means(after, old)
    variance, own = column_means((before - old) ** 2, 0.0), column_means((after - new) ** 2, 0.0)
    return (new - old) ** 2 - variance / max(len(before), 1) - own / len(after), variance


def _memory(centred: Floats) -> Floats:
    """How many rows say as much about a variance as one independent row (Bartlett's formula)."""
    power = np.abs(np.fft.rfft(centred, 2 * len(centred), axis=0)) ** 2
    covariances = np.fft.irfft(power, axis=0)[: len(centred)]
    correlations = covariances[1:] / covariances[0].clip(1e-300)
    # Beyond the first lag without any, the estimates are noise.
    early = np.logical_and.accumulate(correlations > 0, axis=0)
    return np.asarray(1 + 2 * np.sum(correlations**2, axis=0, where=early))
