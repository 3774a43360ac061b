"""How well numbers pick out events: ROC curves, deciles, calibration and cut-offs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulebox.measure.shares import FALSE_CONCERNS, Z_95, Effect, Estimate, Proportion
from rulebox.rules import Floats, TwoWayScore

_NEAR_ZERO = 1e-12
_DECILES = 10
# With fewer rows than this for each, there are fewer bins.
_ROWS_PER_BIN = 10
_CUTOFF_PERCENTS = (1, 2, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98, 99)
# A score that is no probability is cut where these shares of the rows lie on its adverse side.
_CUTOFF_SHARES = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)


@dataclass(frozen=True)
class RocCurve:
    false_rate: Floats
    true_rate: Floats
    area: Estimate

    @property
    def separation(self) -> float:
        """Kolmogorov and Smirnov's statistic: the widest gap between the two kinds of row."""
        return float(np.abs(self.true_rate - self.false_rate).max())

    @property
    def mirrored(self) -> "RocCurve":
        """The curve of the other rows, by the same scores turned round."""
        return RocCurve(1 - self.true_rate[::-1], 1 - self.false_rate[::-1], self.area)


def roc_curve(
    scores: Floats, positive: NDArray[np.bool_], weights: Floats | None = None
) -> RocCurve:
    """How well higher scores pick out the positive rows. A tie counts as half right."""
    # Slow to import, and of no use to a report without labels.
    from sklearn import metrics

    false_rate, true_rate, _ = metrics.roc_curve(positive, scores, sample_weight=weights)
    area = min(float(metrics.auc(false_rate, true_rate)), 1.0)
    counts = int(positive.sum()), int((~positive).sum())
    low, high = (_area_limit(area, end, *counts) for end in (0.0, 1.0))
    return RocCurve(false_rate, true_rate, Estimate(area, low, high))


def _area_limit(area: float, end: float, positives: int, negatives: int) -> float:
    """The limit towards ``end`` of Newcombe's score interval, which has a width even at 1."""
    from scipy.optimize import brentq

    others = (positives + negatives) / 2 - 1

    def excess(limit: float) -> float:
        spread = 1 + others * ((1 - limit) / (2 - limit) + limit / (1 + limit))
        error = math.sqrt(limit * (1 - limit) * spread / (positives * negatives))
        return abs(limit - area) - Z_95 * error

    if area == end:
        return end
    # An area of exactly 0 or 1 has no error, and would pass for the limit itself.
    start = min(max(area, _NEAR_ZERO), 1 - _NEAR_ZERO)
    return float(brentq(excess, start, end))


class AreaChange(NamedTuple):
    """The ROC areas of two models on the same rows, and the standard error of their difference."""

    old: float
    new: float
    error: float
    fewest: int

    @property
    def interval(self) -> tuple[float, float]:
        change = self.new - self.old
        return change - Z_95 * self.error, change + Z_95 * self.error


def compare_areas(rankings: Sequence[tuple[Floats, Floats, NDArray[np.bool_]]]) -> AreaChange:
    """DeLong's paired comparison, of the mean area over several rankings of the same rows.

    Each holds the old scores, the new ones and the positive rows. ``fewest`` in the result counts
    the rows of the smallest side.
    """
    areas, influences = [], []
    for old, new, positive in rankings:
        (was, before), (now, after) = (_area_and_influence(s, positive) for s in (old, new))
        areas.append((was, now))
        influences.append(after - before)
    old_area, new_area = np.mean(areas, axis=0).tolist()
    error = float(np.linalg.norm(np.mean(influences, axis=0)))
    fewest = min(int(min(positive.sum(), (~positive).sum())) for *_, positive in rankings)
    return AreaChange(old_area, new_area, error, fewest)


def _area_and_influence(scores: Floats, positive: NDArray[np.bool_]) -> tuple[float, Floats]:
    """The ROC area, and how far each row moves it. Their squares add up to its variance."""

    def share_below(rows: Floats, others: Floats) -> Floats:
        ordered = np.sort(others)
        ends = ordered.searchsorted(rows, "left") + ordered.searchsorted(rows, "right")
        return ends / (2 * len(ordered))

    beaten = share_below(scores[positive], scores[~positive])
    beating = 1 - share_below(scores[~positive], scores[positive])
    area, influence = float(beaten.mean()), np.empty(len(scores))
    influence[positive] = (beaten - area) / len(beaten)
    influence[~positive] = (beating - area) / len(beating)
    return area, influence


class Decile(NamedTuple):
    """About a tenth of the rows, with their mean ``risk`` and the ``events`` among them."""

    risk: float
    events: Proportion


def deciles(risks: Floats, events: NDArray[np.bool_]) -> list[Decile]:
    """The rows in bins of rising risk. Rows that tie stay together, so there may be fewer."""
    count = min(max(len(risks) // _ROWS_PER_BIN, 1), _DECILES)
    edges = np.percentile(risks, np.linspace(0, 1, count + 1) * 100)[1:-1]
    bins = np.searchsorted(edges, risks)
    rows, hits, totals = (np.bincount(bins, weights) for weights in (None, events, risks))
    return [
        Decile(float(totals[at] / rows[at]), Proportion(int(hits[at]), int(rows[at])))
        for at in np.flatnonzero(rows)
    ]


@dataclass(frozen=True)
class Calibration:
    """Probabilities against what happened.

    ``overall`` is the factor by which the mean ``predicted`` is off, on the side of the rarer
    outcome. ``by_decile`` is the root mean square of the deciles' gaps, less what chance adds.
    """

    predicted: float
    events: Proportion
    brier: float
    overall: Effect
    by_decile: Effect


def calibration(probabilities: Floats, events: NDArray[np.bool_]) -> Calibration:
    rows, predicted = len(events), float(probabilities.mean())
    observed, brier = float(events.mean()), float(np.mean((events - probabilities) ** 2))
    # What the model expects of chance, or what was seen if that is more.
    error = math.sqrt(max(float(np.mean(probabilities * (1 - probabilities))), brier) / rows)
    said, seen = (predicted, observed) if observed <= 0.5 else (1 - predicted, 1 - observed)
    overall = Effect(
        _factor(said, seen),
        max(_factor(said, seen + side * Z_95 * error) for side in (-1, 1)),
        abs(said - seen) > NormalDist().inv_cdf(1 - FALSE_CONCERNS / 2) * error,
    )
    by_decile = _decile_gaps(deciles(probabilities, events), error)
    return Calibration(predicted, Proportion(int(events.sum()), rows), brier, overall, by_decile)


def _factor(first: float, second: float) -> float:
    low, high = sorted((first, second))
    return high / low if low > 0 else math.inf


def _decile_gaps(bins: Sequence[Decile], error: float) -> Effect:
    """It is clear by Hosmer and Lemeshow's test."""
    from scipy.special import chdtrc

    risk, hits, rows = np.array([(each.risk, *each.events) for each in bins]).T
    rate = hits / rows
    squares = (rate - risk) ** 2 - rate * (1 - rate) / np.maximum(rows - 1, 1)
    size = math.sqrt(max(float(np.average(squares, weights=rows)), 0.0))
    # A bin that expects a fraction of an event would make one event look impossible.
    variances = np.maximum(rows * risk * (1 - risk), 1)
    statistic = float(((hits - rows * risk) ** 2 / variances).sum())
    return Effect(size, size + Z_95 * error, bool(chdtrc(len(bins), statistic) < FALSE_CONCERNS))


class CutoffErrors(NamedTuple):
    """What moving the cut-off would do: other rows taken for the event, and events missed."""

    cutoff: float
    alarms: Proportion
    misses: Proportion


@dataclass(frozen=True)
class ScoredRows:
    """Each labelled row's score, and whether it is an event. ``left_out`` rows have no score, or
    a label that is neither answer.
    """

    kind: TwoWayScore
    scores: Floats
    events: NDArray[np.bool_]
    left_out: int

    @cached_property
    def _upward(self) -> Floats:
        """The upper answer's probability if the model has one, and else the score."""
        link = self.kind.link
        return link.of(self.scores) if link and link.is_probability else self.scores

    @cached_property
    def risks(self) -> Floats:
        """The event's probability, or the score turned towards it."""
        if self.kind.event == self.kind.upper:
            return self._upward
        return 1 - self._upward if self.kind.is_probability else -self._upward

    @cached_property
    def curve(self) -> RocCurve | None:
        if not 0 < self.events.sum() < len(self.events):
            return None
        # One less a tiny probability would tie with its neighbours.
        sign = 1 if self.kind.event == self.kind.upper else -1
        return roc_curve(sign * self._upward, self.events)

    @cached_property
    def deciles(self) -> list[Decile]:
        return deciles(self.risks, self.events)

    @cached_property
    def calibration(self) -> Calibration | None:
        if not (self.kind.is_probability and len(self.events)):
            return None
        return calibration(self.risks, self.events)

    def cutoff_errors(self) -> list[CutoffErrors]:
        """The errors at some round values of ``--cutoff``, each with other errors than the last."""
        kind, events = self.kind, self.events
        found: dict[tuple[int, int], CutoffErrors] = {}
        for cutoff in self._round_cutoffs():
            above = kind.link.reaches(self.scores, cutoff) if kind.link else self.scores >= cutoff
            raised = above if kind.event == kind.upper else ~above
            alarms = Proportion(int((raised & ~events).sum()), int((~events).sum()))
            misses = Proportion(int((events & ~raised).sum()), int(events.sum()))
            if 0 < raised.sum() < len(raised):
                found.setdefault((alarms.hits, misses.hits), CutoffErrors(cutoff, alarms, misses))
        return list(found.values())

    def _round_cutoffs(self) -> Sequence[float]:
        kind = self.kind
        if kind.is_probability:
            return [percent / 100 for percent in _CUTOFF_PERCENTS]
        shares = np.array(_CUTOFF_SHARES)
        cuts = np.quantile(self.scores, 1 - shares if kind.event == kind.upper else shares)
        return sorted({float(f"{cut:.3g}") for cut in (kind.link.of(cuts) if kind.link else cuts)})
