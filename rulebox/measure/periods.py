"""Rows over time: a control chart of their rejections, gaps in their feed and frozen columns."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from statistics import NormalDist, median
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns
from rulebox.engine.evaluator import Decisions
from rulebox.measure.shares import Z_95, Estimate, share
from rulebox.measure.statistics import watched_columns
from rulebox.rules import Coverage, Feature, Floats, InputError, RuleSet, Value

Every: TypeAlias = Literal["day", "week", "month"]
# The values of the columns that name a machine. Without any, all rows are one series.
Series: TypeAlias = tuple[Value | None, ...]
_Counts: TypeAlias = NDArray[np.int64]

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
# With many rows any rise is beyond chance. One that matters is of half again, or of five points.
_LEAST_FACTOR, _LEAST_RISE = 1.5, 0.05
LARGE_RISE = 0.25
# The power of a chart is that against a shift of so many periods, or twice that in a long chart.
_SHIFT_PERIODS = {"day": 7, "week": 4, "month": 3}
_SURE_DEVIATIONS = 2.3
_FEWEST_PERIODS_FOR_SCATTER = 5
_MEDIAN_DEVIATION = NormalDist().inv_cdf(0.75)

# A day is far from the others past so many days, or so many times the width of their middle half.
_FAR_DAYS, _FAR_WIDTHS = 90, 10
# Far days are slips in the dates if they hold this share of the rows at most, or lie decades off.
_STRAY_SHARE, _DECADES = 0.01, 7_300

_MOST_SLOTS, _MOST_SLOT_VALUES = 100_000, 2_000_000
_HOUR = 3_600_000_000
_DAY = 24 * _HOUR
_FEWEST_STEPS = 10
# A gap is so many usual steps long. Where steps vary, it is also so many of their spreads past one.
_GAP_STEPS, _GAP_SPREADS = 5, 16
# A pause is routine, as a night is, if the same hours of other weeks hold under this share of the
# rows that so long a time holds on average.
_ROUTINE_SHARE = 0.25
# A frozen run is this many times as long as nearly all others of its column.
_FROZEN_FACTOR = 10
_USUAL_MISSING = 0.01
_FEWEST_RUNS, _FEWEST_RESTS, _FEWEST_SLOTS = 20, 5, 3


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

    @property
    def strays(self) -> int:
        """The rows that are dated far from all the others, which no chart or period holds."""
        return self._rows.total() - sum(self._rows[day] for day in self._days())

    def _days(self) -> list[date]:
        days = sorted(self._rows)
        if not days:
            raise InputError("the time column is empty; name another")
        numbers, rows = np.array([(day.toordinal(), self._rows[day]) for day in days]).T
        return [
            day for day, stray in zip(days, _are_strays(numbers, rows), strict=True) if not stray
        ]

    def suitable_periods(self) -> list[Every]:
        """The period that suits the span, and then each shorter one that a chart can hold."""
        days = self._days()
        span = (days[-1] - days[0]).days
        every: list[Every] = list(get_args(Every))
        suited = every[: 1 + (span > _DAYS_BY_DAY) + (span > _DAYS_BY_WEEK)]
        return suited[::-1] if len(days) <= _MOST_PERIODS else suited[-1:]

    def periods(self, every: Every) -> list[Period]:
        """The periods that have rows, in order."""
        days = defaultdict(list)
        for day in self._days():
            start = _start(day, every)
            days[start].append(Period(start, self._rows[day], self._blamed[day]))
        if len(days) > _MOST_PERIODS:
            raise InputError(
                f"the rows span {len(days):,} {every}s, and a chart holds {_MOST_PERIODS:,}; "
                "choose a longer period with --every, or give fewer rows"
            )
        return [*map(merge_periods, days.values())]


def _are_strays(days: _Counts, rows: _Counts) -> NDArray[np.bool_]:
    """Which days, with so many rows each, are slips such as 1970 for a missing date."""
    distinct = np.unique(days)
    low, high = distinct[len(distinct) // 4], distinct[-1 - len(distinct) // 4]
    if len(distinct) < 4:
        low = high = days[np.argmax(rows)]
    distance = np.maximum(low - days, days - high)
    far = distance > max(_FAR_DAYS, _FAR_WIDTHS * (high - low))
    if rows[far].sum() > max(_STRAY_SHARE * rows.sum(), 1):
        far &= distance > _DECADES
    return np.asarray(far)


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
    """Periods against limits that other rows have set.

    ``baseline`` is how many first periods gave the ``expected`` rate, and so are not judged: 0 if
    the rules did. ``scatter`` is how many times more the rate varied there than it would for
    independent rows. ``bands`` holds the lowest and highest rate to expect in each period, or NaN.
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

    def within(self, shift: LastingShift, times: NDArray[Any]) -> NDArray[np.bool_]:
        """Which of the times fall in a shift."""
        inside = times >= np.datetime64(self.periods[shift.first].start)
        for after in self.periods[shift.last + 1 : shift.last + 2]:
            inside &= times < np.datetime64(after.start)
        return inside

    def side(self, at: int) -> int:
        """1 for a period above its band, -1 below it, and 0 inside."""
        rate, (low, high) = self.periods[at].rate, self.bands[at]
        return (rate > high) - (rate < low)

    @property
    def rises(self) -> list[LastingShift]:
        return [shift for shift in self.shifts if shift.upward]

    @property
    def spikes(self) -> list[int]:
        """The periods that lie above their band, and far above the expected rate."""
        far = self.expected.value + LARGE_RISE
        return [at for at, p in enumerate(self.periods) if self.side(at) > 0 and p.rate >= far]

    @property
    def shift_length(self) -> int:
        """The periods that a shift must last for `detectable` to hold."""
        judged, usual = len(self.periods) - self.baseline, _SHIFT_PERIODS[self.every]
        return 2 * usual if judged >= 8 * usual else min(usual, judged)

    @cached_property
    def detectable(self) -> float | None:
        """The least rate that would nearly always show as a lasting shift, if any would."""
        length = self.shift_length
        if length * (_MOST_DEVIATIONS[self.every] - _ALLOWANCE) < _LASTING_SUM:
            return None
        needed = _ALLOWANCE + _LASTING_SUM / length + _SURE_DEVIATIONS / math.sqrt(length)
        rows = _worth(median(p.rows for p in self.periods[self.baseline :]), self.scatter)
        tolerated = _tolerated(self.expected)
        rates = np.linspace(tolerated, 1, 1001).tolist()
        return next((r for r in rates if _deviation(r, rows, tolerated) >= needed), None)


def control_chart(rules: RuleSet, calendar: Calendar, every: Every | None) -> ControlChart:
    """Without ``every``, by the period that suits the span, unless that hides a rise."""
    tried = []
    for period in [every] if every else calendar.suitable_periods():
        tried.append(chart := _chart(rules, calendar.periods(period), period))
        if chart.rises:
            return chart
    return tried[0]


def _chart(rules: RuleSet, periods: Sequence[Period], every: Every) -> ControlChart:
    scatter, baseline = 1.0, 0
    rates = [feature.reference.rejection_rate for feature in rules.features if feature.reference]
    if (coverage := rules.provenance.coverage) and coverage.rows:
        expected, scatter = Estimate.of(coverage).complement, _training_scatter(coverage)
    elif (rows := rules.provenance.reference_rows) and rates and None not in rates:
        expected = share(min(sum(filter(None, rates)), 1.0) * rows, rows)
    else:
        baseline = math.ceil(len(periods) / 4)
        first, scatter = merge_periods(periods[:baseline]), _scatter(periods[:baseline])
        worth = _worth(first.rows, scatter)
        expected = share(first.rate * worth, worth)
    judged = range(baseline, len(periods))
    shifts = [
        *_lasting_shifts(periods, judged, _tolerated(expected), scatter, every, upward=True),
        *_lasting_shifts(periods, judged, expected.low, scatter, every, upward=False),
    ]
    bands = [(math.nan, math.nan)] * baseline + _bands(periods[baseline:], expected, scatter)
    shifts.sort(key=lambda shift: shift.first)
    return ControlChart(every, periods, expected, baseline, scatter, bands, shifts)


def _tolerated(expected: Estimate) -> float:
    """The highest rate that is no shift."""
    matters = min(expected.value * _LEAST_FACTOR, expected.value + _LEAST_RISE, 1.0)
    return max(expected.high, matters)


def _worth(rows: float, scatter: float) -> float:
    """How many independent rows these are worth."""
    return max(rows / scatter**2, 1.0)


def _training_scatter(coverage: Coverage) -> float:
    """The scatter of training rows in time order, by which the coverage's interval was widened."""
    below = coverage.estimate - coverage.low
    if not coverage.by_block or not coverage.low or not below:
        return 1.0
    worth = Z_95**2 * coverage.low * (1 - coverage.low) / below**2
    return math.sqrt(max(coverage.rows / worth, 1.0))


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
    rows = np.ceil([_worth(period.rows, scatter) for period in periods])
    low = binom.ppf(tail, rows, expected.low) / rows
    high = binom.isf(tail, rows, expected.high) / rows
    return list(zip(low.tolist(), high.tolist(), strict=True))


def _lasting_shifts(
    periods: Sequence[Period],
    judged: range,
    expected: float,
    scatter: float,
    every: Every,
    *,
    upward: bool,
) -> Iterator[LastingShift]:
    """The run with the highest sum of scores, and then the same on either side of it."""

    def deviation(at: int, rate: float) -> float:
        return _deviation(periods[at].rate, _worth(periods[at].rows, scatter), rate)

    sign = 1 if upward else -1
    deviations = [sign * deviation(at, expected) for at in range(len(periods))]
    most = _MOST_DEVIATIONS[every]
    scores = (np.clip(deviations, -most, most) - _ALLOWANCE).tolist()
    spans = [judged]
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
            if abs(deviation(at, rate)) <= abs(deviation(at, expected))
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


def _deviation(rate: float, rows: float, expected: float) -> float:
    """The signed root of the binomial deviance: standard deviations, even for a few rejections."""
    deviance = (
        2
        * rows
        * sum(
            seen * math.log(seen / chance) if chance > 0 else math.inf
            for seen, chance in ((rate, expected), (1 - rate, 1 - expected))
            if seen > 0
        )
    )
    return math.copysign(math.sqrt(max(deviance, 0.0)), rate - expected)


class Slots(NamedTuple):
    """Short spans of time that hold rows, by series and then in order. Times are in microseconds.

    ``low`` and ``high`` have a column for each sensor, in which a missing value is infinite.
    """

    series: _Counts
    first: _Counts
    last: _Counts
    rows: _Counts
    low: Floats
    high: Floats

    def take(self, at: NDArray[Any]) -> "Slots":
        return Slots._make(array[at] for array in self)

    def merged(self, starts: NDArray[np.intp]) -> "Slots":
        """One slot from each of the ``starts`` up to the next."""
        joins = np.minimum, np.minimum, np.maximum, np.add, np.minimum, np.maximum
        return Slots._make(j.reduceat(array, starts) for j, array in zip(joins, self, strict=True))


class Timeline:
    """When rows came, and the range of each number column then, a batch at a time.

    Each time has a slot of its own until there are too many. Then slots are widened, so that
    memory is bounded and the order of the rows does not matter.
    """

    def __init__(self, rules: RuleSet) -> None:
        self.sensors = [feature for feature in watched_columns(rules) if feature.kind == "number"]
        self._selectors = rules.selectors
        self._codes: dict[Series, int] = {}
        self._slots: Slots | None = None
        # A slot spans two to this power of microseconds.
        self._width = 0

    def add(self, times: NDArray[Any], columns: Columns) -> None:
        dated = ~np.isnat(times)
        if not dated.any():
            return
        columns, stamps = columns.take(dated), times[dated].astype("datetime64[us]").view(np.int64)
        keys = [columns[name].tolist() for name in self._selectors]
        names = zip(*keys, strict=True) if keys else [()] * columns.rows
        series = np.array([self._codes.setdefault(name, len(self._codes)) for name in names])
        values = columns.select(feature.name for feature in self.sensors).numbers()
        values = np.where(np.isnan(values), np.inf, values)
        slots = Slots(series, stamps, stamps, np.ones_like(stamps), values, values)
        if self._slots is not None:
            slots = Slots._make(map(np.concatenate, zip(self._slots, slots, strict=True)))
        slots = slots.take(np.lexsort((slots.first, slots.series)))
        most = min(_MOST_SLOTS, _MOST_SLOT_VALUES // max(len(self.sensors), 1))
        new_series = np.diff(slots.series, prepend=-1) != 0
        while True:
            spans = slots.first >> self._width
            starts = np.flatnonzero(new_series | (np.diff(spans, prepend=spans[0]) != 0))
            if len(starts) <= most + 2 * len(self._codes):
                break
            self._width += 1
        self._slots = slots.merged(starts)

    def by_series(self) -> dict[Series, Slots]:
        """The slots of each machine, or of the one series, without rows dated far from the rest."""
        if (slots := self._slots) is None:
            return {}
        slots = slots.take(~_are_strays(slots.first // _DAY, slots.rows))
        found = {name: slots.take(slots.series == code) for name, code in self._codes.items()}
        return {name: found[name] for name in sorted(found, key=repr) if len(found[name].rows)}


class Stretch(NamedTuple):
    """A time in which a ``series`` sent no row, or a ``column`` kept one value for ``rows``."""

    series: Series
    start: datetime
    end: datetime
    column: str | None = None
    rows: int = 0


def _moment(microseconds: int) -> datetime:
    return datetime(1970, 1, 1) + timedelta(microseconds=int(microseconds))


class FeedGaps(NamedTuple):
    """The ``gaps``, longest first. Any as long as ``shortest`` would show, but in the ``unjudged``
    series, which have too few times.
    """

    gaps: list[Stretch]
    shortest: timedelta | None
    unjudged: list[Series]


def feed_gaps(timeline: Timeline, until: datetime | None = None) -> FeedGaps:
    """The times without a row, apart from pauses that recur, such as nights and weekends.

    Rows are expected ``until`` that time, or else up to the last row of any machine.
    """
    every = timeline.by_series()
    judged = {name: slots for name, slots in every.items() if len(slots.rows) > _FEWEST_STEPS}
    end = max((int(slots.last[-1]) for slots in every.values()), default=0)
    if until is not None:
        end = max(end, int(np.datetime64(until, "us").astype(np.int64)))
    gaps, limits = [], []
    for name, slots in judged.items():
        # A machine that stops before the others do has a gap up to their end.
        starts, stops = slots.last, np.append(slots.first[1:], end)
        lower, usual, upper = np.quantile((stops - starts)[:-1], [0.25, 0.5, 0.75]).tolist()
        chance = max(_GAP_STEPS * usual, usual + _GAP_SPREADS * (upper - lower))
        limits.append(limit := max(chance, min(_HOUR, (end - int(slots.first[0])) / 100)))
        for at in np.flatnonzero(stops - starts > limit):
            if not _is_routine(slots, starts[at], stops[at], chance / usual - 1):
                gaps.append(Stretch(name, _moment(starts[at]), _moment(stops[at])))
    gaps.sort(key=lambda gap: gap.start - gap.end)
    shortest = timedelta(microseconds=max(limits)) if limits else None
    return FeedGaps(gaps, shortest, [name for name in every if name not in judged])


def _is_routine(slots: Slots, start: int, stop: int, fewest: float) -> bool:
    """Whether the same hours are mostly quiet in other weeks or, failing any, on other days."""
    first, last = slots.first[0], slots.last[-1]
    for cycle in (7 * _DAY, _DAY):
        moves = np.array([-3, -2, -1, 1, 2, 3]) * cycle * math.ceil((stop - start) / cycle)
        moves = moves[(start + moves >= first) & (stop + moves <= last)]
        if len(moves):
            after = slots.first.searchsorted(start + moves, "right")
            before = slots.first.searchsorted(stop + moves, "left")
            rows = median(int(slots.rows[a:b].sum()) for a, b in zip(after, before, strict=True))
            average = slots.rows.sum() * ((stop - start) / (last - first))
            return bool(rows < max(fewest, _ROUTINE_SHARE * average))
    return False


class FrozenColumns(NamedTuple):
    """The frozen ``runs``, longest first. One of ``shortest`` rows would show in any column but
    the ``unjudged``, which seldom change anyway.
    """

    runs: list[Stretch]
    shortest: int | None
    unjudged: list[str]


def frozen_columns(timeline: Timeline) -> FrozenColumns:
    """The times for which a number kept one value, or had none, far longer than it usually does."""
    runs = []
    limits: dict[str, int] = {}
    for name, slots in timeline.by_series().items():
        for at, feature in enumerate(timeline.sensors):
            found, limit = _frozen_runs(slots, at, feature)
            if limit is not None:
                limits[feature.name] = max(limit, limits.get(feature.name, 0))
            for first, last, rows in found:
                runs.append(Stretch(name, _moment(first), _moment(last), feature.name, rows))
    runs.sort(key=lambda run: run.start - run.end)
    unjudged = [feature.name for feature in timeline.sensors if feature.name not in limits]
    return FrozenColumns(runs, max(limits.values(), default=None), unjudged)


def _frozen_runs(
    slots: Slots, sensor: int, feature: Feature
) -> tuple[list[tuple[int, int, int]], int | None]:
    """Each frozen run's first time, last time and rows, and the fewest rows that one can have."""
    low, high = slots.low[:, sensor], slots.high[:, sensor]
    values = np.where(low == high, low, np.nan)
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    ends, held = np.append(starts[1:], len(values)), values[starts]
    lengths = np.where(np.isnan(held), 1, np.add.reduceat(slots.rows, starts))
    quantiles = feature.quantiles
    if len(starts) >= _FEWEST_RUNS:
        limit = _FROZEN_FACTOR * int(np.quantile(lengths, 0.99, method="lower"))
    elif quantiles and len(set(quantiles[2:-2])) == len(quantiles[2:-2]):
        # It hardly moves here, but took many values in training.
        limit = _FEWEST_RUNS
    else:
        return [], None
    long = (lengths >= limit) & (ends - starts >= _FEWEST_SLOTS)
    found = []
    for at in np.flatnonzero(long):
        same = held == held[at]
        # A value at which the column often rests, as a lamp does at night, is judged by its rests.
        rests = quantiles.count(held[at]) > 1 if quantiles else np.count_nonzero(long & same) > 2
        if held[at] == np.inf and feature.reference:
            rests = feature.reference.missing_rate >= _USUAL_MISSING
        if rests:
            others = np.sort(lengths[same])[:-1]
            if len(others) < _FEWEST_RESTS or lengths[at] < _FROZEN_FACTOR * others[-1]:
                continue
        found.append((slots.first[starts[at]], slots.last[ends[at] - 1], int(lengths[at])))
    reach = max(limit, _FEWEST_SLOTS * int(np.median(slots.rows)))
    return found, reach if reach <= slots.rows.sum() else None
