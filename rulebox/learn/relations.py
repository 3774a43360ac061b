"""Relations between number columns, such as ``pressure - 0.82 * flow``.

That combinations of low variance make the best constraints is from Fariha et al., "Conformance
Constraint Discovery" (2021).
"""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from rulebox.learn.arrays import Floats, Mask, Positions, round_significant
from rulebox.learn.folds import Fold, later_folds
from rulebox.learn.kmeans import cell_means
from rulebox.learn.screening import wild_rows
from rulebox.learn.training import Training, number_names
from rulebox.measure.statistics import evenly_spaced
from rulebox.rules import MAX_VALUE

_MOST_INPUTS = 3
_MOST_DIGITS = 4
# A regression may leave this share of its column's variance at most.
_MOST_UNEXPLAINED = 0.75
# Each input must take away this share of what is left, and rounding may add this share back.
_LEAST_GAIN, _ROUNDING_LOSS = 0.05, 0.02
# Added to each unit variance, so that columns which copy each other can be told apart.
_RIDGE = 1e-9

MOST_COLUMNS = 1_000
_MOST_RELATIONS = 100
_FEWEST_ROWS, _MOST_ROWS = 20, 10_000
# Columns are left out, the emptiest first, until this share of the rows is complete.
_LEAST_COMPLETE = 0.5


class Regression(NamedTuple):
    """The residual is the sum of ``columns`` times ``coefficients``, of which the first is 1."""

    columns: list[int]
    coefficients: Floats
    unexplained: float


def short_regressions(centred: Floats, explainable: Mask) -> Iterator[Regression]:
    """The tightest first. A column once explained is no input again, so none repeats another."""
    spreads = centred.std(axis=0)
    scaled = centred / spreads
    correlations = scaled.T @ scaled / len(scaled) + _RIDGE * np.eye(len(spreads))
    # The best of many inputs explains something by chance, the more so in few rows.
    chance = math.log(len(scaled) * len(spreads) ** 2) / len(scaled)
    least_gain = max(_LEAST_GAIN, 1 - math.exp(-chance))
    free = np.ones(len(spreads), dtype=bool)
    best = {
        at: _forward_selection(correlations, at, free, least_gain)
        for at in np.flatnonzero(explainable).tolist()
    }
    while best:
        # Two columns explain each other equally well, and rounding must not pick between them.
        target = min(best, key=lambda at: round(math.log(best[at][0]), 4))
        unexplained, inputs = best.pop(target)
        if unexplained > _MOST_UNEXPLAINED:
            return
        slopes = np.linalg.solve(correlations[np.ix_(inputs, inputs)], correlations[inputs, target])
        columns = [target, *inputs]
        exact = np.r_[1.0, -slopes] * spreads[target] / spreads[columns]
        yield Regression(columns, _few_digits(exact, centred[:, columns]), unexplained)
        free[target] = False
        for at in [at for at, (_, used) in best.items() if target in used]:
            best[at] = _forward_selection(correlations, at, free, least_gain)


def _forward_selection(
    correlations: Floats, target: int, free: Mask, least_gain: float
) -> tuple[float, list[int]]:
    """Add the most useful input while one helps. Gives the variance left, and the inputs."""
    variances, shared = correlations.diagonal().copy(), correlations[target].copy()
    allowed = free & (np.arange(len(free)) != target)
    inputs: list[int] = []
    factors: list[Floats] = []
    while len(inputs) < _MOST_INPUTS:
        gains = np.where(allowed, shared**2 / np.maximum(variances, _RIDGE), 0.0)
        if (gain := gains.max()) < max(least_gain * variances[target], 10 * _RIDGE):
            break
        chosen = int(np.argmax(gains >= gain * (1 - _RIDGE)))
        # One step of a Cholesky factorisation takes the chosen column out of all the others.
        factor = correlations[chosen] - sum(earlier * earlier[chosen] for earlier in factors)
        factors.append(factor / math.sqrt(factor[chosen]))
        variances -= factors[-1] ** 2
        shared -= factors[-1] * factors[-1][target]
        allowed[chosen] = False
        inputs.append(chosen)
    return max(float(variances[target]), _RIDGE), inputs


def _few_digits(coefficients: Floats, centred: Floats) -> Floats:
    allowed = (1 + _ROUNDING_LOSS) * (centred @ coefficients).var() + _RIDGE * centred[:, 0].var()
    for digits in range(1, _MOST_DIGITS):
        if (centred @ (short := round_significant(coefficients, digits))).var() <= allowed:
            return short
    return round_significant(coefficients, _MOST_DIGITS)


def find_relations(training: Training) -> list[dict[str, float]]:
    """Columns with their coefficients, whose sum hardly varies within a class. The tightest first.

    The first column of each is the one explained, and has coefficient 1. Known outliers and wild
    rows take no part.
    """
    rows, names, values = _complete_sample(training)
    classes = np.unique(training.codes[rows], return_inverse=True)[1]
    if len(rows) - classes.max(initial=0) < _FEWEST_ROWS:
        return []
    centred = values - cell_means(values, classes)[classes]
    varies = centred.std(axis=0) > 1e-12 * np.abs(values).max(axis=0)
    names = [name for name, kept in zip(names, varies, strict=True) if kept]
    values, centred = values[:, varies], centred[:, varies]
    # A flag can shift a relation, but a band round a flag itself would read as nonsense.
    measured = ((values > values.min(axis=0)) & (values < values.max(axis=0))).any(axis=0)
    fits = islice(short_regressions(centred, measured), _MOST_RELATIONS)
    times = None if training.times is None else training.times[rows]
    later = [] if times is None else later_folds(times, classes)
    return [
        {names[at]: float(c) for at, c in zip(fit.columns, fit.coefficients, strict=True)}
        for fit in fits
        if not later or _holds_later(centred[:, fit.columns], later)
    ]


def _complete_sample(training: Training) -> tuple[Positions, list[str], Floats]:
    rows = np.flatnonzero(training.is_normal)
    rows = rows[evenly_spaced(len(rows), _MOST_ROWS)]
    numbers = [name for name in number_names(training.columns) if name not in training.derived]
    table = training.columns.select(numbers).take(rows)
    ordinary = ~wild_rows(table, training.codes[rows])
    rows, values = rows[ordinary], table.numbers()[ordinary]
    present = np.abs(values) <= MAX_VALUE
    fullest = np.argsort(-present.sum(axis=0), kind="stable")
    complete_so_far = np.logical_and.accumulate(present[:, fullest], axis=1).sum(axis=0)
    kept = np.sort(fullest[complete_so_far >= _LEAST_COMPLETE * len(rows)])
    complete = present[:, kept].all(axis=1)
    return rows[complete], [table.names[at] for at in kept], values[np.ix_(complete, kept)]


def _holds_later(values: Floats, folds: list[Fold]) -> bool:
    """Whether the others predict the first column in later blocks better than its mean does."""
    scaled, errors, alone = values.T / values.std(axis=0)[:, None], 0.0, 0.0
    for train, held in folds:
        before, after = scaled.take(train, axis=1), scaled.take(held, axis=1)
        mean = before.mean(axis=1, keepdims=True)
        before, after = before - mean, after - mean
        products = before[1:] @ before.T
        slopes = np.linalg.lstsq(products[:, 1:], products[:, 0], rcond=1e-14)[0]
        errors += np.square(after[0] - slopes @ after[1:]).sum()
        alone += np.square(after[0]).sum()
    return errors < _MOST_UNEXPLAINED * alone
