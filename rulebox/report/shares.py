"""A count out of a total, with its interval, and how both are written."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rulebox.report.text import numbers
from rulebox.rules.statistics import wilson_interval


@dataclass(frozen=True)
class Estimate:
    """A value between 0 and 1, and its 95% interval."""

    value: float
    low: float
    high: float

    def differs_from(self, other: "Estimate") -> bool:
        return self.high < other.low or other.high < self.low


def share(hits: float, rows: float) -> Estimate:
    return Estimate(hits / rows if rows else 0.0, *wilson_interval(hits, rows))


def mean_share(shares: Sequence[Estimate]) -> Estimate:
    """The mean of independent shares. Their intervals add in quadrature (the MOVER method)."""
    mean = sum(each.value for each in shares) / len(shares)
    below = math.hypot(*(each.value - each.low for each in shares)) / len(shares)
    above = math.hypot(*(each.high - each.value for each in shares)) / len(shares)
    return Estimate(mean, max(mean - below, 0.0), min(mean + above, 1.0))


def percent(value: float) -> str:
    return numbers.percent(value, places=0 if value in (0, 1) else 1)


def interval_text(low: float, high: float) -> str:
    return f"{percent(low)} to {percent(high)}"
