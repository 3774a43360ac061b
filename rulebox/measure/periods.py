"""Rejections counted by day, week or month, and judged as a control chart."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from statistics import NormalDist, median
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.evaluator import Decisions
from rulebox.measure.shares import Estimate, share
from rulebox.rules import InputError, RuleSet

Every: TypeAlias = Literal["day", "week", "month"]

_MOST_PERIODS = 4_000
# Without --every, the longest spans that are drawn by day and by week.
_DAYS_BY_DAY, _DAYS_BY_WEEK = 120, 840
# The band is the usual three standard deviations wide, on the binomial's own tails.
_SIGMAS = 3.0
# A period scores its standard deviations past the expected rate, less an allowance, as in a CUSUM
# chart. Deviations are capped, so that it takes three days or two longer periods to reach the sum.
_MOST_DEVIATIONS = {"day": 3.0, "week": 4.0, "month": 4.0}
_ALLOWANCE = 0.5
_LASTING_SUM = 7.0
_FEWEST_PERIODS_FOR_SCATTER = 8
_MEDIAN_DEVIATION = NormalDist().inv_cdf(0.75)


@dataclass(frozen=True)
class Period:
    """``blamed`` counts the rejected rows by the feature that was their main reason."""

    start: date
    rows: int
    blamed: Counter[str]

    @property
    def rejected(self) -> int:
        return self.blamed.total()

    @property
    def rate(self) -> float:
        return self.rejected / self.rows


def merge_periods(periods: Sequence[Period]) -> Period:
    blamed = sum((period.blamed for period in periods), Counter[str]())
    return Period(periods[0].start, sum(period.rows for period in periods), blamed)


class Calendar:
    """Counts rows by day, a batch at a time."""

    def __init__(self) -> None:
        self.undated = 0
        self._rows: Counter[date] = Counter()
        self._blamed: dict[date, Counter[str]] = defaultdict(Counter)

    def __bool__(self) -> bool:
        return bool(self._rows or self.undated)

    def add(self, times: NDArray[Any], decisions: Decisions) -> None:
        if times.dtype.kind != "M":
            raise InputError(
                "the time column holds plain numbers, which have no days, weeks or months; "
                "give a column of dates or timestamps"
            )
        days = times.astype("datetime64[D]")
        dated = ~np.isnat(days)
        self.undated += int(np.count_nonzero(~dated))
        self._rows.update(days[dated].tolist())
        rejected = dated & ~decisions.accepted
        pairs = zip(days[rejected].tolist(), decisions.feature[rejected].tolist(), strict=True)
        for (day, feature), count in Counter(pairs).items():
            self._blamed[day][feature] += count

    def fitting_period(self) -> Every:
        days = (max(self._rows) - min(self._rows)).days if self._rows else 0
        if days <= _DAYS_BY_DAY:
            return "day"
        return "week" if days <= _DAYS_BY_WEEK else "month"

    def periods(self, every: Every) -> list[Period]:
        """The periods that have rows, in order."""
        days = defaultdict(list)
        for day in sorted(self._rows):
            start = _start(day, every)
            days[start].append(Period(start, self._rows[day], self._blamed[day]))
        if not days:
            raise InputError("the time column is empty; name another")
        if len(days) > _MOST_PERIODS:
            raise InputError(
                f"the rows span {len(days):,} {every}s, and a chart holds {_MOST_PERIODS:,}; "
                "choose a longer period with --every, or give fewer rows"
            )
        return [*map(merge_periods, days.values())]


def _start(day: date, every: Every) -> date:
    back = {"day": 0, "week": day.weekday(), "month": day.day - 1}[every]
    return day - timedelta(days=back)


@dataclass(frozen=True)
class LastingShift:
    """A run of periods, by their positions, that rejects more or fewer rows than expected."""

    first: int
    last: int
    upward: bool


@dataclass(frozen=True)
class ControlChart:
    """``baseline`` is how many first periods gave the ``expected`` rate: 0 if the rules did.

    ``scatter`` is how many times more the rate varies from one period to the next than it would
    for independent rows. ``bands`` holds the lowest and highest rate to expect in each period.
    """

    every: Every
    periods: Sequence[Period]
    expected: Estimate
    baseline: int
    scatter: float
    bands: Sequence[tuple[float, float]]
    shifts: Sequence[LastingShift]

    def during(self, shift: LastingShift) -> Period:
        return merge_periods(self.periods[shift.first : shift.last + 1])

    def side(self, at: int) -> int:
        """1 for a period above its band, -1 below it, and 0 inside."""
        rate, (low, high) = self.periods[at].rate, self.bands[at]
        return (rate > high) - (rate < low)


def control_chart(rules: RuleSet, calendar: Calendar, every: Every | None) -> ControlChart:
    every = every or calendar.fitting_period()
    periods = calendar.periods(every)
    scatter, baseline = _scatter(periods), 0
    if (coverage := rules.provenance.coverage) and coverage.rows:
        expected = Estimate.of(coverage).complement
    else:
        baseline = math.ceil(len(periods) / 4)
        first = merge_periods(periods[:baseline])
        expected = share(first.rejected / scatter**2, first.rows / scatter**2)
    shifts = [
        *_lasting_shifts(periods, expected.high, scatter, every, upward=True),
        *_lasting_shifts(periods, expected.low, scatter, every, upward=False),
    ]
    bands = _bands(periods, expected, scatter)
    shifts.sort(key=lambda shift: shift.first)
    return ControlChart(every, periods, expected, baseline, scatter, bands, shifts)


def _scatter(periods: Sequence[Period]) -> float:
    """How many times more the rate varies than for independent rows, as in Laney's p' chart.

    It takes the median of the steps between periods, which is blind to a shift.
    """
    if len(periods) < _FEWEST_PERIODS_FOR_SCATTER:
        return 1.0
    # After this transform, the variance of a rate is 1 / rows whatever its level.
    levels = [(2 * math.asin(math.sqrt(period.rate)), 1 / period.rows) for period in periods]
    steps = [abs(b - a) / math.sqrt(u + v) for (a, u), (b, v) in pairwise(levels)]
    return max(1.0, median(steps) / _MEDIAN_DEVIATION)


def _bands(
    periods: Sequence[Period], expected: Estimate, scatter: float
) -> list[tuple[float, float]]:
    from scipy.stats import binom

    tail = NormalDist().cdf(-_SIGMAS)
    rows = np.ceil(np.array([period.rows for period in periods]) / scatter**2)
    low = binom.ppf(tail, rows, expected.low) / rows
    high = binom.isf(tail, rows, expected.high) / rows
    return list(zip(low.tolist(), high.tolist(), strict=True))


def _lasting_shifts(
    periods: Sequence[Period], expected: float, scatter: float, every: Every, *, upward: bool
) -> Iterator[LastingShift]:
    """The run with the highest sum of scores, and then the same on either side of it."""
    sign = 1 if upward else -1
    deviations = [sign * _deviation(period, expected) / scatter for period in periods]
    most = _MOST_DEVIATIONS[every]
    scores = (np.clip(deviations, -most, most) - _ALLOWANCE).tolist()
    spans = [range(len(periods))]
    while spans:
        span = spans.pop()
        total, first, last = _best_run(scores, span)
        if total < _LASTING_SUM:
            continue
        # A period at either end that is likelier at the expected rate only happens to lie there.
        rate = merge_periods(periods[first : last + 1]).rate
        inner = [
            at
            for at in range(first, last + 1)
            if abs(_deviation(periods[at], rate)) <= abs(_deviation(periods[at], expected))
        ]
        if inner and sum(scores[inner[0] : inner[-1] + 1]) >= _LASTING_SUM:
            first, last = inner[0], inner[-1]
        yield LastingShift(first, last, upward)
        spans += [range(span.start, first), range(last + 1, span.stop)]


def _best_run(scores: Sequence[float], span: range) -> tuple[float, int, int]:
    best, total, first = (0.0, 0, 0), 0.0, span.start
    for at in span:
        if total <= 0:
            total, first = 0.0, at
        total += scores[at]
        best = max(best, (total, first, at))
    return best


def _deviation(period: Period, rate: float) -> float:
    """The signed root of the binomial deviance: standard deviations, even for a few rejections."""
    counts = [(period.rejected, rate), (period.rows - period.rejected, 1 - rate)]
    deviance = 2 * sum(
        count * math.log(count / (period.rows * chance)) if chance else math.inf
        for count, chance in counts
        if count
    )
    return math.copysign(math.sqrt(max(deviance, 0.0)), period.rate - rate)
