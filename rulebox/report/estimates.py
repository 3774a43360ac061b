"""Shares and areas with their intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rulebox.measure.statistics import wilson_interval
from rulebox.report.blocks import Cell
from rulebox.report.wording import percent
from rulebox.rules import Acceptance, Coverage


@dataclass(frozen=True)
class Estimate:
    """A value between 0 and 1, and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def held_out(cls, share: Coverage | Acceptance) -> "Estimate":
        return cls(share.estimate, share.low, share.high)

    @property
    def interval(self) -> str:
        return f"{percent(self.low)} to {percent(self.high)}"

    @property
    def cell(self) -> Cell:
        return Cell(percent(self.value), self.interval)

    def text(self, of: str) -> str:
        """Such as ``95.5% of 44 rows (95% interval 84.9% to 98.7%)``."""
        return f"{percent(self.value)} of {of} (95% interval {self.interval})"


def share(hits: float, rows: float) -> Estimate:
    return Estimate(hits / rows if rows else 0.0, *wilson_interval(hits, rows))


def mean_share(shares: Sequence[Estimate]) -> Estimate:
    """The mean of independent shares. Their intervals add in quadrature (the MOVER method)."""
    mean = sum(each.value for each in shares) / len(shares)
    below = math.hypot(*(each.value - each.low for each in shares)) / len(shares)
    above = math.hypot(*(each.high - each.value for each in shares)) / len(shares)
    return Estimate(mean, max(mean - below, 0.0), min(mean + above, 1.0))
