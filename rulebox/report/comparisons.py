"""Intervals that allow for the number of comparisons, and ratios between shares."""

import math
from collections.abc import Sequence

import numpy as np

from rulebox.report.estimates import Estimate, share


def share_among(hits: float, rows: float, comparisons: int) -> Estimate:
    """One of several shares whose intervals all hold together with 95% confidence."""
    if comparisons == 1 or not rows:
        return share(hits, rows)
    return mixed_share([hits], [rows], [1], comparisons)


def mixed_share(
    hits: Sequence[float], rows: Sequence[float], weights: Sequence[float], comparisons: int
) -> Estimate:
    """A weighted mean of independent shares, whose intervals add in quadrature.

    They are Jeffreys intervals, since Wilson's are too narrow this far into the tail.
    """
    # Slow to import, and of no use to a command that compares no shares.
    from scipy.special import betaincinv

    yes, no = np.array(hits), np.subtract(rows, hits)
    tail, values = 0.025 / comparisons, yes / (yes + no)
    below = np.where(yes > 0, values - betaincinv(yes + 0.5, no + 0.5, tail), 0)
    above = np.where(no > 0, betaincinv(yes + 0.5, no + 0.5, 1 - tail) - values, 0)
    parts = np.divide(weights, sum(weights))
    mean = min(float(parts @ values), 1.0)
    low, high = mean - math.hypot(*parts * below), mean + math.hypot(*parts * above)
    return Estimate(mean, max(low, 0.0), min(high, 1.0))


def ratio_interval(top: Estimate, bottom: Estimate) -> tuple[float, float]:
    """Limits for the ratio of two independent shares, recovered from their own (MOVER-R)."""
    inverse = _least_ratio(bottom, top)
    return _least_ratio(top, bottom), 1 / inverse if inverse else math.inf


def _least_ratio(top: Estimate, bottom: Estimate) -> float:
    product = top.value * bottom.value
    above = top.low * (2 * top.value - top.low)
    below = bottom.high * (2 * bottom.value - bottom.high)
    return above / (product + math.sqrt(max(product**2 - above * below, 0))) if above else 0.0
