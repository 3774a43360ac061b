"""Hard rows for rules with windows or an alarm: sequences, which are stored out of order."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns, columns_for, group_positions, typed_columns
from rulebox.engine.evaluator import evaluator
from rulebox.engine.windows import SeriesNumbers, window_values
from rulebox.export.hard_rows.boundaries import drawn
from rulebox.export.hard_rows.rows import ALARMS, TrialRows
from rulebox.export.hard_rows.space import DATE_RANGE, Points, Space, settled, within_checks
from rulebox.rules import Floats, Interval, Rule, RuleSet, Window

_MOST_BOUNDS = 200
# So many hard rows also follow one another with no gap, so that their values fill windows.
_UNBROKEN_ROWS = 100
# Each round of the search for a bound narrows it this many times, which ends at adjacent floats.
_CUTS, _ROUNDS = 64, 10
_FIRST_SECOND = 1.7e9


def hard_sequences(space: Space, hard: TrialRows, most: int) -> tuple[TrialRows, list[bool]]:
    """About ``most`` rows in order: windows on their bounds, and then the ``hard`` rows.

    With them comes, for each of those bounds, whether the answer flips there.
    """
    rules, parts, flips = space.rules, list[TrialRows](), list[bool]()
    if rules.windows:
        longest = max(window.rows for window in rules.windows.values())
        with np.errstate(all="ignore"):
            parts += _on_bounds(space, min(_MOST_BOUNDS, most // (4 * longest) + 1))
        flips += map(_ends_differ, parts)
        frozen = space.columns(np.tile(space.middle(rules.rules[0].region), (longest + 1, 1)))
        parts.append(TrialRows.of(rules, frozen, ["a row that does not move"] * frozen.rows))
        parts.append(hard.take(slice(min(_UNBROKEN_ROWS, most // 8))))
        hard = _between_gaps(hard)
    return reduce(TrialRows.followed_by, [*parts, hard]).take(slice(most)), flips


def _ends_differ(pair: TrialRows) -> bool:
    """Whether two sequences of one length, one after the other, end in different answers."""
    accepted = pair.rules.accepts(with_times(pair, ()).columns)
    return bool(accepted[len(pair) // 2 - 1] != accepted[-1])


def with_times(trial: TrialRows, time: Sequence[str]) -> TrialRows:
    """The rows with the windows, alarms and ``time`` columns that their order gives them."""
    rules = trial.rules
    cells = trial.columns.select(feature.name for feature in rules.input_features)
    run = evaluator(rules)
    order = run.order(typed_columns(rules, cells, rules.input_features))
    # Machines share their times, which only the series can then keep apart.
    places = np.empty(len(trial), dtype=np.intp)
    places[order.positions] = order.places
    cells = _with_rising_values(rules, cells, {*time, *rules.time}, places)
    columns = run.add_windows(typed_columns(rules, cells, rules.input_features), ())
    arrays = {
        **dict.fromkeys(time, places.astype(object)),
        **columns.arrays,
        **cells.arrays,
        ALARMS: order.alarms(~rules.accepts(columns), rules.alarm),
    }
    return replace(trial, columns=Columns(arrays, len(trial)), time=tuple(time))


def _with_rising_values(
    rules: RuleSet, cells: Columns, time: Collection[str], places: NDArray[np.intp]
) -> Columns:
    """The cells, with times that rise in any time column that a check reads.

    A row's other dates move with its time, so that it keeps or breaks the same checks.
    """
    arrays = dict(cells.arrays)
    dates = [feature.name for feature in rules.input_features if feature.is_date]
    for name in (f.name for f in rules.checked_features if f.name in time and f.kind == "number"):
        if name not in dates:
            arrays[name] = places + 1.0
            continue
        seconds = _FIRST_SECOND + 60.0 * places
        shifts = np.nan_to_num(seconds - arrays[name])
        for other in (each for each in dates if each not in time):
            arrays[other] = (arrays[other] + shifts).clip(*DATE_RANGE)
        arrays[name] = seconds
    return Columns(arrays, cells.rows)


def _between_gaps(hard: TrialRows) -> TrialRows:
    """A row without numbers before every few, so that no window fills and hides their answers."""
    rules = hard.rules
    run = min(window.rows for window in rules.windows.values()) - 1
    series = SeriesNumbers(rules.selectors).of(columns_for(rules, hard.columns))
    picks, is_gap = [], []
    for _, rows in group_positions(series):
        for start in range(0, len(rows), run):
            own = rows[start : start + run].tolist()
            picks += [own[0], *own]
            is_gap += [True] + [False] * len(own)
    spaced = hard.take(np.array(picks))
    arrays = {
        name: column if column.dtype == object else np.where(is_gap, np.nan, column)
        for name, column in spaced.columns.arrays.items()
    }
    origins = np.where(is_gap, "a row without numbers", spaced.origins)
    return replace(spaced, columns=Columns(arrays, len(spaced)), origins=origins)


def _on_bounds(space: Space, most: int) -> Iterator[TrialRows]:
    """For each bound of a window, two sequences that end either side of it."""
    rules = space.rules
    bounds: dict[tuple[object, str, float], tuple[Rule, str]] = {}
    for rule in rules.rules:
        machine = tuple(c for c in rule.region.conditions if c.feature in rules.selectors)
        for condition in rule.region.conditions:
            if isinstance(condition, Interval) and condition.feature in rules.windows:
                for side, bound in (("lower", condition.low), ("upper", condition.high)):
                    if bound is not None:
                        bounds.setdefault((machine, condition.feature, bound), (rule, side))
    listed = list(bounds.items())
    for at in drawn(space, len(listed), most):
        (_, name, bound), (rule, side) = listed[at]
        points = _straddle(space, rule, rules.windows[name], bound, is_upper=side == "upper")
        origins = [f"rule {rule.id}, {name} at its {side} bound"] * len(points)
        yield TrialRows.of(rules, space.columns(points), origins)


def _straddle(space: Space, rule: Rule, window: Window, bound: float, is_upper: bool) -> Points:
    """Two sequences that differ by a hair, in the level or the swing of one column."""
    rules, middle = space.rules, space.middle(rule.region)
    inputs = rules.columns_behind([rules.by_name[window.of]])
    axis = space.axis[inputs[0].name]
    unit = space.units(rule.region)[axis] or 1.0
    moved = np.array([middle, middle])
    moved[1, axis] += unit
    start, end = space.values(moved, [window.of])[:, 0]
    usual = {"mean": start, "movement": abs(end - start) / 10}
    # The last row swings away from the bound, so that no bound on single rows rejects it.
    signs = (-1.0) ** np.arange(window.rows)[::-1] * (-1 if is_upper else 1)
    swings = signs * space.rng.uniform(0.25, 0.75, window.rows)
    is_input = np.isin(space.names, [feature.name for feature in inputs])
    base = np.tile(middle, (window.rows, 1))
    for name, other in rules.windows.items():
        if other.of == window.of:
            usual[other.statistic] = middle[space.axis[name]]
        elif other.statistic == "movement" and other.of in {each.name for each in inputs[1:]}:
            # The other columns of a relation have windows too, and must not look frozen.
            base[:, space.axis[other.of]] += middle[space.axis[name]] * swings
    starts = space.values(base, [window.of])[:, 0]

    def sequences(sizes: Floats) -> Points:
        sought = usual | {window.statistic: sizes[:, None]}
        wanted = sought["mean"] + sought["movement"] * swings
        points = np.tile(base, (len(sizes), 1))
        points[:, axis] += (wanted - starts).ravel() * unit / (end - start)
        return points

    reach = 4 * usual["movement"] + abs(bound - usual[window.statistic])
    low, high = (bound - reach, bound + reach) if window.statistic == "mean" else (0.0, 8 * bound)
    for _ in range(_ROUNDS):
        sizes = np.linspace(low, high, _CUTS + 1)
        values = space.values(sequences(sizes), [window.of])[:, 0]
        found = window_values(window, values)[window.rows - 1 :: window.rows]
        past = max(1, int(np.argmax(found > bound if is_upper else found >= bound)))
        low, high = sizes[past - 1], sizes[past]
    points = sequences(np.array([low, high]))
    # In the last rows, the other columns follow so as to keep the relations and the checks.
    lasts = points[window.rows - 1 :: window.rows]
    if space.derived(rule.region):
        lasts[:] = [settled(space, point, rule.region, is_input) for point in lasts]
    lasts[:] = within_checks(space, lasts, rule.region, is_input)
    # A gap keeps the windows of the other columns empty, so that this one decides the last row.
    others = ~is_input & ~np.isin(space.names, [*space.pools])
    points[window.rows - 2 :: window.rows, others] = np.nan
    return np.where(np.isinf(points), np.nan, points)
