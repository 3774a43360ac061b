"""Shares with their 95% intervals: of some rows, pooled, and one against another."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from rulebox.rules import Acceptance, Coverage

Key = TypeVar("Key")
CheckAnswer: TypeAlias = Literal["concern", "no concern", "cannot judge"]

Z_95 = NormalDist().inv_cdf(0.975)
# A report makes many tests, so each may mistake chance for a defect only this often.
FALSE_CONCERNS = 0.005
_STORED_DIGITS = 6


@dataclass(frozen=True)
class Estimate:
    """A value between 0 and 1, and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, stored: Coverage | Acceptance) -> "Estimate":
        return cls(stored.estimate, stored.low, stored.high)

    @property
    def stored(self) -> tuple[float, float, float]:
        """The value and its two limits, rounded as a rule file keeps them."""
        value, low, high = (round(n, _STORED_DIGITS) for n in (self.value, self.low, self.high))
        return value, low, high

    @property
    def complement(self) -> "Estimate":
        return Estimate(1 - self.value, 1 - self.high, 1 - self.low)


class Proportion(NamedTuple):
    """So many ``hits`` among so many ``rows``."""

    hits: int
    rows: int

    @property
    def share(self) -> Estimate:
        return share(self.hits, self.rows)

    @property
    def complement(self) -> "Proportion":
        return Proportion(self.rows - self.hits, self.rows)


class Effect(NamedTuple):
    """The ``size`` of a defect as measured, and the ``most`` that its 95% interval allows.

    It is ``clear`` if chance is an unlikely cause.
    """

    size: float
    most: float
    clear: bool

    def answer(self, matters: float, large: float) -> CheckAnswer:
        """A concern is clear and ``matters``. No concern needs a ``large`` one to be ruled out."""
        if self.size >= matters:
            return "concern" if self.clear else "cannot judge"
        return "no concern" if self.most < large else "cannot judge"


def share(hits: float, rows: float) -> Estimate:
    """A share with Wilson's interval, which stays inside [0, 1] and is sound for small counts."""
    if not rows:
        return Estimate(0.0, 0.0, 1.0)
    centre = (hits + Z_95**2 / 2) / (rows + Z_95**2)
    half = Z_95 * math.sqrt(hits * (rows - hits) / rows + Z_95**2 / 4) / (rows + Z_95**2)
    low = centre - half if hits else 0.0
    high = centre + half if hits < rows else 1.0
    return Estimate(hits / rows, low, high)


def stored_share(accepted: NDArray[np.bool_]) -> tuple[int, float, float, float]:
    """The rows, the share accepted and its limits, as `Acceptance` and `Coverage` take them."""
    return len(accepted), *share(int(accepted.sum()), len(accepted)).stored


def share_among(hits: float, rows: float, comparisons: int) -> Estimate:
    """One of several shares whose intervals all hold together with 95% confidence."""
    if comparisons == 1 or not rows:
        return share(hits, rows)
    return jeffreys_share(hits, rows, comparisons)


def clearly_below(bar: float, counts: Mapping[Key, tuple[float, float]]) -> list[Key]:
    """Of several counts of hits and rows, those whose whole interval lies below the bar."""
    return [key for key, count in counts.items() if share_among(*count, len(counts)).high < bar]


def jeffreys_share(hits: float, rows: float, comparisons: int) -> Estimate:
    """A share whose interval allows for the comparisons. Wilson's is too narrow that far out."""
    # Slow to import, and of no use to a command that compares no shares.
    from scipy.special import betaincinv

    misses, tail = rows - hits, 0.025 / comparisons
    low = float(betaincinv(hits + 0.5, misses + 0.5, tail)) if hits > 0 else 0.0
    high = float(betaincinv(hits + 0.5, misses + 0.5, 1 - tail)) if misses > 0 else 1.0
    return Estimate(hits / rows, low, high)


def pool_shares(
    weighted: Sequence[tuple[float, Estimate]],
    total: float | None = None,
    *,
    together: bool = False,
) -> Estimate:
    """The mean of shares, each after its weight. Any weight short of ``total`` has a share of 0.

    The intervals of independent shares add in quadrature (the MOVER method). Those of shares that
    move ``together`` simply add.
    """
    if total is None:
        total = sum(weight for weight, _ in weighted)
    mean = min(sum(weight * each.value for weight, each in weighted) / total, 1.0)
    below = [weight * (each.value - each.low) for weight, each in weighted]
    above = [weight * (each.high - each.value) for weight, each in weighted]
    order = 1 if together else 2
    down, up = (float(np.linalg.norm(side, order)) / total for side in (below, above))
    return Estimate(mean, max(mean - down, 0.0), min(mean + up, 1.0))


def ratio_interval(top: Estimate, bottom: Estimate) -> tuple[float, float]:
    """Limits for the ratio of two independent shares, recovered from their own (MOVER-R)."""
    inverse = _least_ratio(bottom, top)
    return _least_ratio(top, bottom), 1 / inverse if inverse else math.inf


def _least_ratio(top: Estimate, bottom: Estimate) -> float:
    product = top.value * bottom.value
    above = top.low * (2 * top.value - top.low)
    below = bottom.high * (2 * bottom.value - bottom.high)
    return above / (product + math.sqrt(max(product**2 - above * below, 0))) if above else 0.0


def paired_change_interval(added: int, removed: int, rows: int) -> tuple[float, float]:
    """Limits for the change in a share of the same rows, from the hits added and removed.

    It is Wald's interval with one row added each way (Bonett and Price).
    """
    up, down = (added + 1) / (rows + 2), (removed + 1) / (rows + 2)
    half = Z_95 * math.sqrt((up + down - (up - down) ** 2) / (rows + 2))
    return max(up - down - half, -1.0), min(up - down + half, 1.0)
