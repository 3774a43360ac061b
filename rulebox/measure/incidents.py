"""Incidents, which are unbroken alarms: finding them, and scoring them against labelled faults."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns
from rulebox.engine.evaluator import evaluator
from rulebox.engine.windows import RowOrder, SeriesNumbers
from rulebox.measure.drift import trace_formula
from rulebox.measure.rows import Rows
from rulebox.measure.statistics import evenly_spaced
from rulebox.rules import MAX_VALUE, Floats, RuleSet, Value

Mask = NDArray[np.bool_]

INCIDENT_KEY = (
    "A fault is an unbroken run of faulty rows, and is caught if an alarm stands on one of them. "
    "The delay is the median, in rows. A false incident is an unbroken alarm that touches no "
    "fault. The control charts have the same alarm as the rules."
)
# An incident is traced on so many of its rejected rows, against so many accepted ones.
_TRACED_ROWS, _USUAL_ROWS = 500, 2_000
# A feature is not named if it is behind under this share of the rejections that the main one is.
_DRIVING_SHARE = 0.1
# Control charts are run on a table of up to so many values.
_MOST_CHARTED = 20_000_000
_WEEK = np.timedelta64(7, "D")


@dataclass(frozen=True)
class IncidentScore:
    """One method's alarms against the faults, each of which is an unbroken run of faulty rows.

    Attributes
    ----------
    name : str
    faults, caught : int
        The faults, and those on some row of which an alarm stood.
    delay : float or None
        The median number of rows from the start of a caught fault to its alarm.
    false_incidents : int
        The unbroken alarms that touch no fault.
    normal_under_alarm : float
        The share of normal rows on which an alarm stood. One that never ends catches every fault.
    """

    name: str
    faults: int
    caught: int
    delay: float | None
    false_incidents: int
    normal_under_alarm: float


@dataclass(frozen=True)
class Incident:
    """An unbroken alarm of one ``machine``, with the real ``columns`` behind it.

    One that ``began_earlier`` stood before the first row that was judged, and one that
    ``is_standing`` reaches the machine's last row. ``reason`` is the commonest.
    """

    machine: tuple[Value | None, ...]
    start: Any
    end: Any
    rows: int
    began_earlier: bool
    is_standing: bool
    columns: list[str]
    reason: str


class RowLog:
    """Each row's series, time and answer, a batch at a time and in any order.

    If ``for_charts``, it also keeps the rows themselves, unless there are too many.
    """

    def __init__(self, rules: RuleSet, for_charts: bool = False) -> None:
        self._rules, self._numbers = rules, SeriesNumbers(rules.selectors)
        self._series = [np.empty(0, dtype=np.int32)]
        self._rejected = [np.empty(0, dtype=bool)]
        self._times: list[NDArray[Any]] = []
        self._kept: list[Rows] = []
        self._room = _MOST_CHARTED if for_charts else 0

    def add(self, rows: Rows) -> None:
        self._series.append(self._numbers.of(rows.columns))
        self._rejected.append(~self._rules.accepts(rows.columns))
        if rows.times is not None:
            self._times.append(rows.times)
        self._room -= rows.columns.rows * len(rows.columns.names)
        self._kept = [*self._kept, Rows(rows.columns, rows.positions)] if self._room > 0 else []

    def count_rejected(self, among: Mask) -> int:
        return int(np.concatenate(self._rejected)[among].sum())

    def count_shortest_series(self, among: Mask) -> int:
        """The fewest rows of any series that is ``among`` some rows."""
        series = np.concatenate(self._series)
        return int(np.bincount(series)[series[among]].min())

    def _alarms(self) -> tuple[RowOrder, Mask]:
        times = [np.concatenate(self._times)] if self._times else []
        order = RowOrder.of(np.concatenate(self._series), times)
        return order, order.alarms(np.concatenate(self._rejected), self._rules.alarm)

    def score(self, is_fault: Mask, is_normal: Mask) -> list[IncidentScore]:
        """The rules' score, and that of control charts which are set up on the normal rows."""
        order, alarms = self._alarms()
        methods = {"These rules": alarms}
        if self._kept and is_normal.any():
            columns = Rows.concatenate(self._kept).columns
            methods |= chart_alarms(self._rules, columns, is_normal, order)
        return [score_alarms(n, each, is_fault, is_normal, order) for n, each in methods.items()]

    def find_incidents(self, is_judged: Mask, read: Callable[[Any], Rows]) -> list[Incident]:
        """Those among some rows, the earliest first. ``read`` gives the rows at some positions."""
        order, alarms = self._alarms()
        runs = list(zip(*find_runs(alarms & is_judged, order), strict=True))
        if not runs:
            return []
        series, times, rejected = map(np.concatenate, (self._series, self._times, self._rejected))
        # An alarm also rests on the rejections just before it.
        reach = self._rules.alarm[1] - 1 if self._rules.alarm else 0
        causes = []
        for start, stop in runs:
            own = order.positions[start - min(reach, order.places[start]) : stop]
            causes.append(own[rejected[own]][evenly_spaced(rejected[own].sum(), _TRACED_ROWS)])
        usual = np.flatnonzero(~rejected)[evenly_spaced(int(np.sum(~rejected)), _USUAL_ROWS)]
        positions = np.unique(np.concatenate([usual, *causes]))
        columns = read(positions).columns
        decided, keys = evaluator(self._rules).decide(columns), self._numbers.keys
        incidents = []
        for (start, stop), cause in zip(runs, causes, strict=True):
            first, last, at = (
                order.positions[start],
                order.positions[stop - 1],
                positions.searchsorted(cause),
            )
            peers = columns.take(positions.searchsorted(usual[series[usual] == series[first]]))
            incidents.append(
                Incident(
                    machine=keys[series[first]],
                    start=times[first],
                    end=times[last],
                    rows=int(stop - start),
                    began_earlier=bool(order.places[start] and alarms[order.positions[start - 1]]),
                    is_standing=bool(stop == len(order.places) or not order.places[stop]),
                    columns=_trace(self._rules, columns.take(at), decided.feature[at], peers),
                    reason=Counter(decided.reason[at].tolist()).most_common(1)[0][0],
                )
            )
        return sorted(incidents, key=lambda each: (each.start, repr(each.machine)))


def _trace(rules: RuleSet, rejected: Columns, blamed: NDArray[Any], usual: Columns) -> list[str]:
    """The real columns behind the features that some rows were rejected for, the main one first."""
    formulas = {feature.name: feature for feature in rules.derived_features}
    sources = [rules.windows[name].of if name in rules.windows else name for name in blamed]
    counts, found = Counter(sources).most_common(), []
    for name, rows in counts:
        if name in formulas and rows >= _DRIVING_SHARE * counts[0][1]:
            found += trace_formula(
                rules, formulas[name], rejected.take(np.array(sources) == name), usual
            )
        elif name and rows >= _DRIVING_SHARE * counts[0][1]:
            found.append(name)
    return list(dict.fromkeys(found))


def find_runs(marked: Mask, order: RowOrder) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each unbroken run of marked rows starts and stops, as places in ``order.positions``."""
    ordered = marked[order.positions]
    goes_on = ordered & np.roll(ordered, 1) & (order.places > 0)
    return np.flatnonzero(ordered & ~goes_on), np.flatnonzero(ordered & ~np.roll(goes_on, -1)) + 1


def score_alarms(
    name: str, alarms: Mask, is_fault: Mask, is_normal: Mask, order: RowOrder
) -> IncidentScore:
    """A row may be neither a fault nor normal, as one without a label is."""

    def count_in(runs: tuple[Any, Any], marked: Mask) -> NDArray[np.intp]:
        totals = np.append(0, np.cumsum(marked[order.positions]))
        return np.asarray(totals[runs[1]] - totals[runs[0]])

    faults, incidents = find_runs(is_fault, order), find_runs(alarms, order)
    caught = faults[0][count_in(faults, alarms) > 0]
    raised = np.flatnonzero(alarms[order.positions])
    delays = raised[raised.searchsorted(caught)] - caught
    is_false = (count_in(incidents, is_fault) == 0) & (count_in(incidents, is_normal) > 0)
    return IncidentScore(
        name,
        faults=len(faults[0]),
        caught=len(caught),
        delay=float(np.median(delays)) if len(delays) else None,
        false_incidents=int(is_false.sum()),
        normal_under_alarm=float(alarms[is_normal].mean()) if is_normal.any() else 0.0,
    )


def incident_table(scores: Sequence[IncidentScore]) -> list[tuple[str, ...]]:
    """A header, and the cells of each method. `INCIDENT_KEY` explains them."""
    lines: list[tuple[str, ...]] = [
        ("Method", "Faults caught", "Delay", "False incidents", "Normal in alarm")
    ]
    for score in scores:
        caught = f"{score.caught:,} of {score.faults:,}"
        delay = "-" if score.delay is None else f"{score.delay:g}"
        false = f"{score.false_incidents:,}", f"{score.normal_under_alarm:.1%}"
        lines.append((score.name, caught, delay, *false))
    return lines


def count_weeks(times: NDArray[Any]) -> float | None:
    """How long rows at these times stand for. None unless they are dates."""
    if times.dtype.kind != "M" or len(distinct := np.unique(times[~np.isnat(times)])) < 2:
        return None
    return float((distinct[-1] - distinct[0]) / _WEEK * len(distinct) / (len(distinct) - 1))


def chart_alarms(
    rules: RuleSet, columns: Columns, fitted: Mask, order: RowOrder
) -> Iterator[tuple[str, Mask]]:
    """The alarms of two usual control charts, set up for each machine on its ``fitted`` rows.

    They watch every number column that the rules were given, and have the rules' own alarm.
    """
    names = [
        feature.name
        for feature in rules.column_features
        if feature.kind == "number" and not feature.is_date and feature.name in columns.arrays
    ]
    values = columns.select(names).numbers()
    values = np.where(np.abs(values) <= MAX_VALUE, values, np.nan)
    coverage = rules.provenance.coverage.requested if rules.provenance.coverage else 0.99
    series, rejected = SeriesNumbers(rules.selectors).of(columns), np.ones((2, len(values)), bool)
    for number in np.unique(series[fitted]):
        own = series == number
        rejected[:, own] = _run_charts(values[own], fitted[own], coverage)
    yield "3-sigma limits", order.alarms(rejected[0], rules.alarm)
    yield "Hotelling's T²", order.alarms(rejected[1], rules.alarm)


def _run_charts(values: Floats, fitted: Mask, coverage: float) -> tuple[Mask, Mask]:
    """The rows beyond three standard deviations in a column, and those beyond the limit of T²."""
    from scipy.special import fdtri

    usual = np.ma.masked_invalid(values[fitted])
    gaps = np.nan_to_num(values - usual.mean(axis=0).filled(np.nan))
    spreads = usual.std(axis=0).filled(0.0)
    # The mean of a constant can be off by rounding.
    varies = spreads > 1e-12 * np.abs(usual).max(axis=0).filled(0.0)
    beyond = (np.abs(gaps) > 3 * spreads + np.abs(gaps[fitted]).max(axis=0) * ~varies).any(axis=1)
    scaled, rows = gaps[:, varies] / spreads[varies], int(fitted.sum())
    variances, axes = np.linalg.eigh(scaled[fitted].T @ scaled[fitted] / rows)
    kept = variances > 1e-9
    if not 0 < (rank := int(kept.sum())) < rows:
        return beyond, np.zeros_like(beyond)
    distances = (np.square(scaled @ axes[:, kept]) / variances[kept]).sum(axis=1)
    limit = rank * (rows + 1) / (rows - rank) * fdtri(rank, rows - rank, coverage)
    return beyond, distances > limit
