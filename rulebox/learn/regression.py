"""Short linear regressions of each column on a few others, from their covariance.

That combinations of low variance make the best constraints is from Fariha et al., "Conformance
Constraint Discovery" (2021).
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rulebox.learn.arrays import Floats, Mask, round_significant

_MOST_INPUTS = 3
_MOST_DIGITS = 4
# A regression may leave this share of its column's variance at most.
MOST_UNEXPLAINED = 0.75
# Each input must take away this share of what is left, and rounding may add this share back.
_LEAST_GAIN, _ROUNDING_LOSS = 0.05, 0.02
# Added to each unit variance, so that columns which copy each other can be told apart.
_RIDGE = 1e-9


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
        if unexplained > MOST_UNEXPLAINED:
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
