"""Conditions on each feature's recent mean and movement, which all the rules of a fit then share.

The rules on single rows are learned first, and may use half of the misses that the coverage allows.
The windows divide the other half among them.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from rulebox.engine.evaluator import with_derived
from rulebox.engine.windows import RowOrder, SeriesNumbers, window_values
from rulebox.learn.arrays import (
    Floats,
    Mask,
    Positions,
    round_significant,
    round_to_power,
    thin_series,
)
from rulebox.learn.derived import add_formulas
from rulebox.learn.folds import later_folds
from rulebox.learn.parameters import Settings, side_limits
from rulebox.learn.screening import Sample
from rulebox.learn.series import count_independent
from rulebox.learn.training import Dates, Learned, Training, number_names
from rulebox.measure.rows import as_times, ties_text
from rulebox.measure.statistics import ordinary_range
from rulebox.rules import (
    MAX_VALUE,
    SCALE_RANGE,
    Box,
    Feature,
    InputError,
    Interval,
    Window,
    counted,
    listed,
)

_SHARE_OF_MISSES = 0.5
# A column drifts if all its rows are worth fewer independent values of its level than this. One
# that only takes a few values cannot.
_FEWEST_LEVELS = 10
# Bounds are set on so many evenly spaced windows at most, and on no fewer than the next.
_MOST_WINDOWS, _FEWEST_WINDOWS = 20_000, 20
# A mean pays if its range is at most this share of the one that single values would get.
_MOST_WIDTH = 0.9
# A window that later blocks would widen more than this says little, and is left out.
_MOST_WIDENING = 5
# Whatever else, a column is frozen if it moves by less than this share of the least that it has.
_FROZEN = 0.1


def put_in_series(training: Training, settings: Settings, time: Any) -> tuple[Training, Positions]:
    """The rows that have a time, with it, and their positions. Tied times are refused."""
    rows = len(training.codes)
    if time is None or isinstance(time, Dates):
        return replace(training, times=np.arange(1.0, rows + 1)), np.arange(rows)
    times, numbers = as_times(time, rows), SeriesNumbers(settings.by)
    series = numbers.of(training.columns)
    order = RowOrder.of(series, [times])
    if len(tied := order.positions[order.is_tied]):
        machine = dict(zip(settings.by, numbers.keys[series[tied[0]]], strict=True))
        raise InputError(
            f"{ties_text(times[tied], machine)}, which windows and alarms need; name the machine "
            "with --by, add a finer --time column, or remove the repeated rows"
        )
    if 2 * len(order.positions) <= rows:
        raise InputError(
            f"{rows - len(order.positions):,} of the {rows:,} rows have no time; fill it in"
        )
    # If the time is also among the columns, it is no measurement.
    named = {name: times for name in training.given_names if name == getattr(time, "name", None)}
    kept = np.sort(order.positions)
    return replace(training, times=times, dates=Dates(named)).take(kept), kept


def settings_for_rows(training: Training, settings: Settings) -> Settings:
    """The settings of the rules on single rows. The ``training`` rows are in time order."""
    limited = side_limits(settings.limits, add_formulas(training, settings.derive).columns)
    drifting = [
        name
        for name in number_names(training.columns)
        if name not in limited and name not in training.dates.columns
        if _drifts(_ordinary(training.columns[name], training.is_normal))
    ]
    budget = settings.max_conditions
    return replace(
        settings,
        coverage=round(1 - (1 - _SHARE_OF_MISSES) * (1 - settings.coverage), 12),
        max_conditions=None if budget is None else max(budget // 2, len(limited), 1),
        drifting=tuple(drifting),
    )


def add_windows(
    learned: Learned, sample: Sample, settings: Settings, drifting: Sequence[str]
) -> Learned:
    """The rules with their windows, and with no range for a ``drifting`` column."""
    training, length = sample.training, settings.window
    assert length is not None
    counts = training.is_normal
    counts[sample.set_aside] = False
    names = (*training.given_names, *(feature.name for feature in learned.derived))
    relations = [each for each in learned.derived if each.name not in training.derived]
    columns = with_derived(relations, training.columns)
    drifting = [name for name in drifting if name in columns.arrays]
    regions = [
        (label, region)
        if set(drifting).isdisjoint(region.features(names))
        else (label, Box(tuple(c for c in region.conditions if c.feature not in drifting)))
        for label, region in learned.regions
    ]
    regions = list(dict.fromkeys(regions))
    tested = {name for _, region in regions for name in region.features(names)}
    # An exact sum only varies by rounding.
    exact = {name for name, each in training.derived.items() if each.tolerance}
    steady = [n for n in names if n in tested - exact and columns[n].dtype != object]
    values = {name: _ordinary(columns[name], counts) for name in (*drifting, *steady)}
    misses = _SHARE_OF_MISSES * (1 - settings.coverage) / max(1, 2 * len(values))
    found = {
        window: condition
        for name, column in values.items()
        for window, condition in _fit_windows(name, column, length, misses)
        if window.name not in names
    }
    present = [Interval(n, or_missing=bool(np.isnan(columns[n][counts]).any())) for n in drifting]
    if settings.max_conditions is not None:
        used = {condition for _, region in regions for condition in region.conditions}
        room = max(0, settings.max_conditions - len(used))
        present = present[: room // 2]
        found = dict(list(found.items())[: room - len(present)])
    features = [Feature(window.name, "number", window=window) for window in found]
    all_names = (*names, *(feature.name for feature in features))
    shared = (*present, *found.values())
    regions = [
        (label, region.rearranged(names, all_names).with_conditions((*region.conditions, *shared)))
        for label, region in regions
    ]
    learned = replace(learned, regions=regions, derived=(*learned.derived, *features))
    return learned.with_notes(*_notes(drifting, list(found), length))


def _notes(drifting: Sequence[str], windows: Sequence[Window], length: int) -> Iterator[str]:
    if drifting:
        yield (
            f"The level of {listed(drifting)} drifts, so the rules judge only how it moves, and "
            "any relation. A slow rise or fall there will pass, unless you give the column a limit."
        )
    if not windows:
        yield f"No window of {counted(length, 'row')} held on later rows, so the rules have none."


def _ordinary(column: Floats, counts: Mask) -> Floats:
    """A column with NaN for each wild value and each row that is not normal."""
    low, high = ordinary_range(column[counts])
    is_usable = counts & (max(low, -MAX_VALUE) <= column) & (column <= min(high, MAX_VALUE))
    return np.where(is_usable, column, np.nan)


def _thinned(values: Floats) -> Floats:
    return thin_series(values[~np.isnan(values)], _MOST_WINDOWS)


def _drifts(column: Floats) -> bool:
    values = _thinned(column)
    if len(values) < _FEWEST_WINDOWS or len(np.unique(values)) < _FEWEST_LEVELS:
        return False
    return count_independent(values).level < _FEWEST_LEVELS


def _fit_windows(
    name: str, column: Floats, length: int, misses: float
) -> Iterator[tuple[Window, Interval]]:
    """Those of a feature's windows that pay. Each may reject the share ``misses`` of the rows."""
    mean, movement = Window(name, "mean", length), Window(name, "movement", length)
    means, steps = (_thinned(window_values(window, column)) for window in (mean, movement))
    if len(means) < _FEWEST_WINDOWS:
        return
    if not _drifts(column) and (band := _fit_band(means, misses)):
        single = _predict_band(_thinned(column), misses)
        if band.width <= _MOST_WIDTH * single.width:
            exponent = np.array(math.floor(math.log10(band.width / 25)))
            low, high = round_to_power(np.array(band), exponent).tolist()
            yield mean, _condition(mean, low, high, float(np.median(means)))
    # A mean of sizes is skewed, and its cube root is close to normal (Wilson and Hilferty).
    if band := _fit_band(np.cbrt(steps), misses):
        bounds = np.array([max(band.low**3, _FROZEN * steps.min()), band.high**3])
        low, high = round_significant(bounds.clip(SCALE_RANGE[0]), 2).tolist()
        usual = float(np.median(steps))
        yield movement, _condition(movement, low if steps.min() else None, high, usual)


def _condition(window: Window, low: float | None, high: float, usual: float) -> Interval:
    """A usual value has a margin of about 3 on each side."""
    high = min(high, MAX_VALUE)
    low = None if low is None else max(low, -MAX_VALUE) + 0.0
    reaches = np.array([high - usual if low is None else usual - low, high - usual])
    scales = round_significant(np.clip(reaches / 3, 1e-90, 1e90), 2).tolist()
    return Interval(window.name, low, high + 0.0, scales[0], scales[1], or_missing=True)


class Band(NamedTuple):
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low


def _predict_band(values: Floats, misses: float) -> Band:
    """Student's prediction interval, on the independent values that these are worth."""
    worth = count_independent(values)
    reach = stdtrit(worth.degrees, 1 - misses / 2) * values.std() * math.sqrt(1 + 1 / worth.level)
    return Band(float(values.mean() - reach), float(values.mean() + reach))


def _fit_band(values: Floats, misses: float) -> Band | None:
    """A band that holds these values and their later blocks. None if none is worth having."""
    # Values that differ only by the rounding of their sums would give bounds that rest on it.
    if np.ptp(values) <= 1e-9 * np.abs(values).max():
        return None
    reaches = []
    for train, held in later_folds(np.arange(len(values)), np.zeros(len(values), dtype=np.intp)):
        earlier = _predict_band(values[train], misses)
        reaches.append(np.abs(2 * values[held] - sum(earlier)) / max(earlier.width, 1e-200))
    widening = float(np.quantile(np.concatenate(reaches), 1 - misses, method="higher"))
    if widening > _MOST_WIDENING:
        return None
    band = _predict_band(values, misses)
    room = (max(widening, 1) - 1) * band.width / 2
    low = np.quantile(values, misses / 2, method="lower")
    high = np.quantile(values, 1 - misses / 2, method="higher")
    return Band(min(band.low - room, float(low)), max(band.high + room, float(high)))
