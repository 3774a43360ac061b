"""The one way from training rows to calibrated rules, for boxes, spheres and density boxes.

A learner gives a `FittedShape`, and that gives each row a distance. The stages, from outside in:

1. `_learn_groups` finds the checks, which take some columns for themselves, and splits by group.
2. `_learn_group` puts them in time order, if they have one, and tests all below on later blocks.
   Any windows are added there, to the rules that come from below.
3. `_screen` adds the user's formulas, and draws the rows that count and those that shape a rule.
4. `_calibrate` fits every fold, sets the threshold on held-out rows, and runs the finished rules.
5. `_fit` finds relations and calls the learner. Whatever is learned here is tested by the folds.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rulebox.learn.arrays import Floats, Mask, Positions, place_in_class, thin_series
from rulebox.learn.backtest import backtest, drift_notes, miss_notes, price_notes, shift_values
from rulebox.learn.calibration import (
    align,
    calibration_notes,
    estimate_coverage,
    find_thresholds,
    most_coverage,
    rows_needed,
    within_reach,
)
from rulebox.learn.checks.search import FoundChecks, find_checks, find_later_breaks
from rulebox.learn.column_kinds import judge_time_text, list_date_parts
from rulebox.learn.derived import add_formulas, add_relations, keep_used_features
from rulebox.learn.encoding import EncodedRows, FitData, learn_encoding
from rulebox.learn.folds import Fold, complete_times, deal_folds, later_folds
from rulebox.learn.groups import learn_by_group
from rulebox.learn.parameters import Settings, limit_of_sides, list_measured, name_limits
from rulebox.learn.screening import Sample, draw_sample, find_originals, wild_rows
from rulebox.learn.series import find_dependence, room_for_chance, room_for_drift
from rulebox.learn.training import (
    Dates,
    Learned,
    Remark,
    Training,
    bare_rules,
    date_names,
    in_fixed_order,
    number_names,
)
from rulebox.learn.windows import add_windows, put_in_series, settings_for_rows
from rulebox.measure.rows import as_times
from rulebox.measure.statistics import row_hashes
from rulebox.rules import Coverage, InputError, counted, listed

# A shape is fitted to this many rows of a class, or to enough for so many to fall outside the
# rules. Further rows only calibrate it.
_ROWS_TO_FIT, _MISSES_TO_FIT = 10_000, 20
# A fit to fewer rows has no scale, so its distances can be of any size.
_FEWEST_TO_REFIT = 3
_FEWEST_IN_TIME, _FEWEST_LATER_MISSES = 20, 5
# Neighbours in time look like a cluster, so several rules must catch this much more than one.
_LEAST_GAIN = 0.03
_HISTORY_VALUES = 250_000
# Finished rules must accept this share of what the coverage asks, of the rows that shaped them.
_LEAST_KEPT = 0.9
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class FittedShape(Protocol):
    """Regions that grow with one threshold for each class."""

    def distances(self, rows: EncodedRows) -> Floats:
        """Rows by classes: the least threshold that admits the row, or infinity."""

    def widened(self, room: Floats) -> "FittedShape":
        """The shape with each number column's width multiplied by its ``room``."""

    def finish(self, thresholds: Floats, names: Sequence[str]) -> Learned:
        """The regions with short numbers, and their features in the order of ``names``."""


# For a fold, the last argument is the shape that was fitted to all the rows.
Learner = Callable[[FitData, Settings, FittedShape | None], FittedShape]
# `find_later_breaks` for the whole table, if it has checks.
_LaterBreaks = Callable[[str | None], Mask] | None
# Measures the final rules on later blocks, given the way to learn from earlier rows.
_Test = Callable[[Callable[[Training], Learned], Learned], Coverage | None]


def learn_rules(learner: Learner, training: Training, settings: Settings, time: Any) -> Learned:
    """``time`` is each row's time, or None, or `Dates` that are not among the columns."""
    settings = replace(settings, limits=name_limits(settings.limits, training.given_names))
    dated = [] if training.are_chosen else _list_dated_columns(training, settings, time)
    if settings.window or settings.alarm:
        return _learn_in_series(learner, training, settings, time, dated)
    undated = 0
    if isinstance(time, Dates):
        training = replace(training, dates=time)
    elif time is not None:
        times, undated = complete_times(time, len(training.codes))
        training = replace(training, times=times)
    elif not settings.independent:
        training = replace(training, dates=_find_dates(training, settings))
    learned = _learn_groups(learner, training, settings, dated)
    if undated:
        note = f"The time is missing in {counted(undated, 'row')}, taken to be the earliest."
        return learned.with_notes(note)
    return learned


def _list_dated_columns(training: Training, settings: Settings, time: Any) -> list[str]:
    """Dates that would pass for categories, and parts of dates that would pass for measurements."""
    columns = training.columns

    def read_times() -> Iterator[NDArray[Any]]:
        yield from _find_dates(training, settings).columns.values()
        if time is not None:
            yield as_times(time, columns.rows)

    taken = {*settings.by, *list_measured(vars(settings), columns.names), *columns.for_checks}
    numbers = {name: columns[name] for name in number_names(columns) if name not in taken}
    found = set(list_date_parts(numbers, read_times))
    for name in (n for n in columns.names if columns[n].dtype == object and n not in taken):
        texts = (value for value in dict.fromkeys(columns[name]) if isinstance(value, str))
        if judge_time_text(texts) in ("date", "period"):
            found.add(name)
    return [name for name in columns.names if name in found]


def _learn_groups(
    learner: Learner, whole: Training, settings: Settings, dated: Sequence[str]
) -> Learned:
    """The checks, which hold for all groups, and then the rules of each. Neither uses ``dated``."""
    training = whole.select(name for name in whole.given_names if name not in dated)
    dates = {*dated, *date_names(training.columns)} - list_measured(vars(settings), whole.names)
    if dates and dates | set(settings.by) >= set(whole.given_names):
        raise InputError(
            f"there is no column to learn from beside the dates in {listed(sorted(dates))}, and "
            "a range of dates would reject every later row; add one, such as a duration"
        )
    found = find_checks(training, settings) if settings.checks else FoundChecks()
    shaped = _leave_to_checks(training, found, settings)
    later_breaks = cache(partial(find_later_breaks, training, settings)) if found.checks else None
    learn = partial(_learn_group, learner, later_breaks)
    learned = learn_by_group(learn, shaped, settings) if settings.by else learn(shaped, settings)
    if dated:
        learned = learned.with_notes(
            f"The rules do not use {listed(dated)}, since later rows will have other dates."
        )
    return _add_checks(learned, found, shaped, whole)


def _learn_in_series(
    learner: Learner, training: Training, settings: Settings, time: Any, dated: Sequence[str]
) -> Learned:
    """Rules with windows or an alarm. Without a ``time``, the rows are in order."""
    timed, kept = put_in_series(training, settings, time)
    learned = replace(_learn_groups(learner, timed, settings, dated), alarm=settings.alarm)
    if time is None or isinstance(time, Dates):
        return learned
    name, rows = getattr(time, "name", None), len(training.codes)
    learned = replace(
        learned,
        set_aside=kept[learned.set_aside],
        time=(name,) if isinstance(name, str) and name else (),
        times=(as_times(time, rows),),
    )
    if len(kept) == rows:
        return learned
    return learned.with_notes(f"Left out for want of a time: {counted(rows - len(kept), 'row')}.")


def _leave_to_checks(training: Training, found: FoundChecks, settings: Settings) -> Training:
    """What the learner sees: no dates, no keys, and no column whose values are listed."""
    names, columns = training.given_names, training.columns
    needed = {*settings.by, *list_measured(vars(settings), names)}
    # A column of few values still has a mean and a movement, and can shift a relation.
    listed_columns = () if settings.window or settings.relations else found.listed_columns
    dates = set(date_names(columns))
    for taken in ({*columns.for_checks, *listed_columns}, set(columns.for_checks), dates):
        kept = tuple(name for name in names if name not in taken or name in needed)
        if set(kept) - set(settings.by):
            break
    shaped = training.select(kept)
    if not found.checks:
        return shaped
    return replace(shaped, broken=found.broken, positions=np.arange(columns.rows))


def _add_checks(learned: Learned, found: FoundChecks, shaped: Training, whole: Training) -> Learned:
    derived = [feature.name for feature in learned.derived]
    before, after = (*shaped.given_names, *derived), (*whole.given_names, *derived)
    regions = [(label, region.rearranged(before, after)) for label, region in learned.regions]
    return replace(learned, regions=regions, checks=found.checks).with_notes(*found.notes)


def _find_dates(training: Training, settings: Settings) -> Dates:
    """A data frame's index of timestamps, and the columns of ISO dates."""
    columns, found = training.columns, {}
    if columns.index is not None and columns.index.dtype.kind == "M":
        found["(index)"] = as_times(columns.index, columns.rows)
    for name, column in columns.arrays.items():
        if columns.for_checks.get(name) == "date":
            found[name] = column.astype("M8[s]").astype("M8[us]")
        first = next(filter(None, column), None) if column.dtype == object else None
        if name not in settings.by and isinstance(first, str) and _ISO_DATE.match(first):
            with suppress(InputError):
                found[name] = as_times(column, columns.rows)
    return Dates(found)


def _learn_group(
    learner: Learner, later_breaks: _LaterBreaks, training: Training, settings: Settings
) -> Learned:
    if training.times is not None:
        # Sorted in full, so that the order in which the rows were given does not matter.
        order = np.lexsort((training.codes, row_hashes(training.columns), training.times))
        return _learn_in_time(learner, later_breaks, training, settings, order)
    original = find_originals(training)
    kept = np.flatnonzero(original == np.arange(len(original)))
    distinct = training if len(kept) == len(original) else training.take(kept)
    notes: tuple[Remark, ...] = ()
    if not settings.independent and settings.growth is None:
        for source, timed, ordered in _list_orders(training, distinct):
            assert timed.times is not None
            dependence = find_dependence(distinct, ordered)
            if dependence.columns and later_folds(timed.times, timed.codes):
                order = np.argsort(timed.times, kind="stable")
                note = Remark(
                    "In {subject}, rows resemble their neighbours in {columns}, "
                    "so the rules were calibrated and tested on later blocks of rows. If that "
                    "order means nothing, pass --independent (independent=True in Python).",
                    columns=dependence.columns,
                    subject=source,
                )
                learned = _learn_in_time(learner, later_breaks, timed, settings, order)
                return learned.with_notes(note)
            if dependence.stepped:
                wording = (
                    "In {subject}, the level of {columns} jumps a few times. Each level is taken "
                    "as a kind of normal row, and the coverage says nothing of a new one."
                )
                notes = (Remark(wording, columns=dependence.stepped, subject=source),)
    learned = _calibrate(learner, _screen(distinct, settings), distinct, settings)
    if distinct is training:
        return learned.with_notes(*notes)
    copies = (
        f"Exact copies of other training rows were counted once, which leaves {len(kept):,} of "
        f"the {len(original):,} rows."
    )
    set_aside = np.flatnonzero(np.isin(original, kept[learned.set_aside]))
    return replace(learned, notes=(copies, *learned.notes, *notes), set_aside=set_aside)


def _list_orders(
    training: Training, distinct: Training
) -> Iterator[tuple[str, Training, Positions | None]]:
    """Each order to try: its name, the rows with its times, and the order of the distinct ones."""
    for name, dates in training.dates.columns.items():
        try:
            times, _ = complete_times(dates, len(dates))
        except InputError:
            continue
        timed = replace(training, times=times, dates=Dates({name: times}))
        order = np.argsort(distinct.dates.columns[name], kind="stable")
        yield f"the order of {name!r}", timed, order
    row_numbers = np.arange(1.0, len(training.codes) + 1)
    yield "the order given", replace(training, times=row_numbers, dates=Dates()), None


def _learn_in_time(
    learner: Learner,
    later_breaks: _LaterBreaks,
    training: Training,
    settings: Settings,
    order: Positions,
) -> Learned:
    """Each later block is tried on rules and checks that were learned without it."""
    training = training.take(order)

    def test(learn: Callable[[Training], Learned], final: Learned) -> Coverage | None:
        if settings.trial_checks is not None:
            return None
        broken = training.breaks_a_check
        if later_breaks:
            dates = next(iter(training.dates.columns), None)
            broken = broken | later_breaks(dates)[training.positions]
        return backtest(learn, final, training, broken, settings)

    learned = (_learn_with_windows if settings.window else _learn_rows)(
        learner, training, settings, test
    )
    return replace(learned, set_aside=np.sort(order[learned.set_aside]))


def _learn_rows(learner: Learner, training: Training, settings: Settings, test: _Test) -> Learned:
    """Rules on single rows, which are in time order."""
    assert training.times is not None
    sample = _screen(training, settings)
    plain = _calibrate_without_time(learner, sample, training, settings)
    too_few = training.is_normal.sum() < _FEWEST_IN_TIME
    if too_few or not later_folds(training.times, training.codes):
        return plain.with_notes(
            "There are too few rows, or different times, to test on later rows. Coverage was "
            "measured without regard to time, and may be lower on later rows."
        )
    learned = _choose_rule_count(learner, sample, training, settings)
    if settings.growth is not None:
        return learned

    def learn(earlier: Training) -> Learned:
        return _choose_rule_count(learner, _screen(earlier, settings), earlier, settings)

    later = test(learn, learned)
    # Misses that have nothing to do with time, as from limits, show without it too.
    expected = min(settings.coverage, plain.coverage.estimate if plain.coverage else 1)
    return replace(learned, coverage=later).with_notes(
        *drift_notes(sample.training.take(_take_history(sample))),
        *_note_width(learned, plain, sample, training),
        *miss_notes(later, expected),
    )


def _calibrate_without_time(
    learner: Learner, sample: Sample, training: Training, settings: Settings
) -> Learned:
    timeless = replace(sample, training=replace(sample.training, times=None))
    return _calibrate(learner, timeless, training, settings)


def _note_width(
    learned: Learned, plain: Learned, sample: Sample, training: Training
) -> Iterator[Remark]:
    """Name the columns in which rules catch far less than the ``plain`` ones that ignore time."""
    faults, moved = shift_values(training.columns.take(_take_history(sample)))
    caught, plainly = (~bare_rules(each, training).accepts(faults) for each in (learned, plain))
    return price_notes(caught, plainly, moved, faults)


def _learn_with_windows(
    learner: Learner, training: Training, settings: Settings, test: _Test
) -> Learned:
    assert settings.window is not None
    if (rows := int(training.is_normal.sum())) < (needed := _FEWEST_IN_TIME + 4 * settings.window):
        raise InputError(
            f"a window of {settings.window} rows needs {needed} normal rows to learn from, not "
            f"{rows}; give more rows or a shorter window"
        )

    def learn(earlier: Training, with_notes: bool = False) -> Learned:
        own = settings_for_rows(earlier, settings)
        sample = _screen(earlier, own)
        single = _choose_rule_count(learner, sample, earlier, own)
        # If every column drifts, these rules lose all their ranges.
        if with_notes and set(number_names(earlier.columns)) - set(own.drifting):
            plain = _calibrate_without_time(learner, sample, earlier, own)
            single = single.with_notes(*_note_width(single, plain, sample, earlier))
        return add_windows(single, sample, settings, own.drifting)

    learned = learn(training, with_notes=True)
    later = test(learn, learned)
    return replace(learned, coverage=later).with_notes(*miss_notes(later, settings.coverage))


def _choose_rule_count(
    learner: Learner, sample: Sample, training: Training, settings: Settings
) -> Learned:
    """Rules that are mere stretches of time must grow wide, and then one rule catches as much."""
    several = _calibrate(learner, sample, training, settings)
    if settings.max_rules == 1 or max(Counter(label for label, _ in several.regions).values()) == 1:
        return several
    single = _calibrate(learner, sample, training, replace(settings, max_rules=1))
    faults, _ = shift_values(training.columns.take(_take_history(sample)))
    passed = [bare_rules(each, training).accepts(faults).mean() for each in (single, several)]
    # Rules that later rows fall between also catch more, by rejecting what is normal.
    held = [each.coverage.estimate if each.coverage else 0.0 for each in (single, several)]
    falls_short = held[1] < min(held[0], settings.coverage) - (1 - settings.coverage)
    return single if falls_short or passed[0] - passed[1] <= _LEAST_GAIN else several


def _take_history(sample: Sample) -> Positions:
    """Usable rows, evenly spread and in time order."""
    rows = np.sort(sample.positions[sample.usable])
    return thin_series(rows, _HISTORY_VALUES // len(sample.training.columns.names))


def _screen(training: Training, settings: Settings) -> Sample:
    ordered = replace(training, columns=in_fixed_order(training.columns))
    return draw_sample(add_formulas(ordered, settings.derive), settings)


@dataclass(frozen=True)
class _Fit:
    """A shape, and the distances of the rows that shaped it and of those ``held`` out.

    ``fitted`` and ``held`` are places in the sample. ``history`` has the columns of this fit, and
    rows only if they have times.
    """

    shape: FittedShape
    rows: EncodedRows
    fitted: Positions
    own: Floats
    held: Positions
    held_distances: Floats
    history: Training


def _fit(
    learner: Learner, sample: Sample, settings: Settings, fold: Fold, final: FittedShape | None
) -> _Fit:
    training, positions = sample.training, sample.positions
    fitted = fold.train[sample.usable[fold.train]]
    fitted = fitted[_leading_rows(training.codes[positions[fitted]], settings)]
    history = fitted[:0] if training.times is None else _take_history(sample)
    parts = [positions[fitted], positions[fold.held], sample.outliers, history]
    table = training.take(np.concatenate(parts))
    own, held, outliers, history = np.split(
        np.arange(len(table.codes)), np.cumsum([len(part) for part in parts[:-1]])
    )
    if settings.relations:
        table = add_relations(table, own)
        relations = table.columns.select(table.derived.keys() - training.derived.keys())
        ordinary = ~wild_rows(relations.take(own), table.codes[own])
        own, fitted = own[ordinary], fitted[ordinary]
    if settings.drifting and set(number_names(table.columns)) - set(settings.drifting):
        steady = (name for name in table.columns.names if name not in settings.drifting)
        table = replace(table, columns=table.columns.select(steady))
    encoding = learn_encoding(table.columns, own, limit_of_sides(sample.limits, table.columns))
    rows = encoding.encode(table.columns, table.codes)
    data = FitData(rows[own], rows[outliers], encoding, table.labels, table.derived)
    shape, table = learner(data, settings, final), table.take(history)
    if len(history):
        shape = shape.widened(room_for_drift(table, encoding.numbers, settings.coverage))
    own_distances, held_distances = shape.distances(data.rows), shape.distances(rows[held])
    return _Fit(shape, data.rows, fitted, own_distances, fold.held, held_distances, table)


def _leading_rows(codes: Positions, settings: Settings) -> Mask:
    most = max(_ROWS_TO_FIT, _MISSES_TO_FIT * rows_needed(settings.coverage))
    return place_in_class(codes) < most


def _make_folds(sample: Sample, settings: Settings) -> tuple[Fold, list[Fold]]:
    """The rows of the final fit, and of each refit, as places in the sample."""
    times, codes = sample.training.times, sample.training.codes[sample.positions]
    places = np.arange(len(codes))
    final = Fold(places, places[:0])
    folds = [] if times is None else later_folds(times[sample.positions], codes)
    if not folds:
        leading = _leading_rows(codes, settings)
        final = Fold(places[leading], places[~leading])
        dealt = deal_folds(codes[leading])
        folds = [Fold(final.train[train], final.train[held]) for train, held in dealt]
    return final, [fold for fold in folds if sample.usable[fold.train].sum() >= _FEWEST_TO_REFIT]


def _calibrate(learner: Learner, sample: Sample, training: Training, settings: Settings) -> Learned:
    """``training`` holds the rows of the sample as they were given, for the finished rules."""
    last, folds = _make_folds(sample, settings)
    final = _fit(learner, sample, settings, last, None)
    places, distances = [final.held], [final.held_distances]
    for fold in folds:
        refit = _fit(learner, sample, settings, fold, final.shape)
        places.append(refit.held)
        distances.append(align(refit.held_distances, refit.own, final.own))
    tried, held = np.concatenate(places), np.concatenate(distances)
    codes = training.codes[sample.positions[tried]]
    broken = training.breaks_a_check[sample.positions]
    held[broken[tried]] = np.inf

    if settings.growth is not None:
        learned = _finish(final, final.shape, np.array([settings.growth]), sample, settings)
        hits = np.count_nonzero(held <= settings.growth)
        return learned.with_notes(
            f"The growth was set to {settings.growth:g}, not calibrated to a coverage. It accepted "
            f"{hits:,} of {counted(len(held), 'held-out row')}."
        )

    # A wild row counts as a miss, but must not stretch the rules to where it lies.
    reachable = within_reach(np.where(sample.usable[tried, None], held, np.inf), final.own)
    least = _find_least_thresholds(final, len(tried), settings)
    thresholds = np.maximum(find_thresholds(reachable, codes, settings), least)
    shape, own = final.shape, final.own
    if len(final.history.codes):
        numbers = number_names(final.history.columns)
        shape = shape.widened(room_for_chance(final.history, numbers, settings.coverage))
        own = shape.distances(final.rows)
    learned = _finish(final, shape, thresholds, sample, settings)

    inside = bare_rules(learned, training).accepts(training.columns.take(sample.positions))
    _check_accepted(inside[final.fitted], settings.coverage)
    # Each row is judged at the threshold that the others set.
    by_others = np.maximum(find_thresholds(reachable, codes, settings, spare=1), least)
    accepted = np.asarray((held <= by_others).any(axis=1))
    # Rounding can take in more rows than the threshold does, or fewer. The estimate says so.
    excess = np.sort((own - thresholds).min(axis=1))
    if (count := inside[final.fitted].sum()) != np.count_nonzero(excess <= 0):
        accepted = (held - thresholds).min(axis=1) <= excess[count - 1]
    coverage = estimate_coverage(
        settings.coverage, accepted, training.labels, codes, inside & ~broken
    )
    notes = calibration_notes(
        codes if len(codes) else final.rows.classes,
        training.labels,
        settings,
        in_time=sample.training.times is not None,
    )
    return replace(learned, coverage=coverage if len(codes) else None).with_notes(*notes)


def _find_least_thresholds(final: _Fit, tried: int, settings: Settings) -> Floats:
    """The rules accept at least the coverage of their own rows, whatever the folds say."""
    few_misses = tried * (1 - settings.coverage) < _FEWEST_LATER_MISSES
    if final.history.times is not None and few_misses:
        # So few later rows can be one calm spell, and say less than the earlier rows do.
        settings = replace(settings, coverage=most_coverage(settings.coverage))
    return find_thresholds(final.own, final.rows.classes, settings).clip(settings.least_threshold)


def _finish(
    final: _Fit, shape: FittedShape, thresholds: Floats, sample: Sample, settings: Settings
) -> Learned:
    table = final.history
    learned = keep_used_features(shape.finish(thresholds, table.names), table)
    learned = replace(learned, notes=(*sample.notes, *learned.notes), set_aside=sample.set_aside)
    if not settings.relations or any(each.explains for each in table.derived.values()):
        return learned
    if table.times is None:
        return learned.with_notes("No linear relation between the columns was found.")
    return learned.with_notes(
        "No linear relation between the columns was found that holds on later rows."
    )


def _check_accepted(inside: Mask, coverage: float) -> None:
    if inside.mean() < _LEAST_KEPT * coverage:
        raise InputError(
            f"the rules would accept only {inside.sum():,} of the {len(inside):,} rows that they "
            f"were fitted to, against a coverage of {100 * coverage:g}%, so none were made; "
            "try another method, or leave out formulas and relations"
        )
