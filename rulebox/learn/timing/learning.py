"""Any calibrated learner, on rows in time order: how many rules, and what to say of them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns
from rulebox.learn.arrays import Mask, Positions
from rulebox.learn.screening import excused_rows, number_names, wild_rows
from rulebox.learn.timing.backtest import backtest
from rulebox.learn.timing.blocks import later_folds
from rulebox.learn.timing.drift import drifts
from rulebox.learn.training import Learned, Training, bare_rules
from rulebox.measure.rows import as_times
from rulebox.measure.statistics import row_hashes
from rulebox.rules import MAX_VALUE, Coverage, InputError, counted, listed

# Faults are imitated by moving one value of a normal row by so many standard deviations.
_MOVES = (0.5, 1, 2, 3, 4, 6, 8)
_PROBES = 2_800
# More rules must catch this much more of them, since neighbours in time look like a cluster.
_LEAST_GAIN = 0.03
# Rules are too wide in a column if they catch under this share of what rules that ignore time
# would, and lose so many probes that it is not chance.
_LEAST_KEPT, _FEWEST_LOST = 0.5, 10
# In standard deviations, from one block to the next.
_NOTABLE_DRIFT = 0.5
_FEWEST_ROWS = 20


def complete_times(time: Any, rows: int) -> tuple[NDArray[Any], int]:
    """The times, with the earliest for any that is missing, and how many were."""
    times = as_times(time, rows)
    missing = np.isnan(times) if times.dtype.kind in "fM" else np.zeros(rows, dtype=bool)
    if missing.mean() >= 0.5:
        raise InputError(f"{missing.sum():,} of the {rows:,} rows have no time; fill it in")
    return np.where(missing, np.sort(times)[0], times), int(missing.sum())


def learn_in_order(learn: Callable[[Training], Learned], training: Training, time: Any) -> Learned:
    """Sort the rows, so that the order in which they were given does not matter."""
    times, undated = complete_times(time, len(training.codes))
    order = np.lexsort((training.codes, row_hashes(training.columns), times))
    learned = learn(replace(training, times=times).take(order))
    notes = learned.notes
    if undated:
        notes += (f"The time is missing in {counted(undated, 'row')}, taken to be the earliest.",)
    set_aside = None if learned.set_aside is None else np.sort(order[learned.set_aside])
    return replace(learned, notes=notes, set_aside=set_aside)


def learn_in_time(
    learn: Callable[[int | None, Training], Learned], training: Training, coverage: float
) -> Learned:
    """``learn`` takes a lower limit than its own on the rules of a class. Rows come in order."""
    assert training.times is not None
    plain = learn(None, replace(training, times=None))
    counts = training.codes < len(training.labels)
    if counts.sum() < _FEWEST_ROWS or not later_folds(training.times, training.codes):
        note = (
            "There are too few rows, or different times, to test on later rows. Coverage was "
            "measured without regard to time, and may be lower on later rows."
        )
        return replace(plain, notes=(*plain.notes, note))
    wild = wild_rows(training.columns, training.codes) & counts
    probes, moved = _probes(training.columns.take(counts & ~wild))

    def caught(learned: Learned) -> Mask:
        return ~bare_rules(learned, training).accepts(probes)

    most = max(Counter(label for label, _ in plain.regions).values())
    fits = {
        count: learn(count, training) for count in sorted({min(2**n, most) for n in range(most)})
    }
    shares = {count: caught(fit).mean() for count, fit in fits.items()}
    count = min(n for n, share in shares.items() if share >= max(shares.values()) - _LEAST_GAIN)
    counts &= ~excused_rows(wild, int(counts.sum()), coverage)
    counts[[] if fits[count].set_aside is None else fits[count].set_aside] = False
    later = backtest(partial(learn, count), training, counts, coverage)
    # Misses that have nothing to do with time, as from limits, show without it too.
    expected = min(coverage, plain.coverage.estimate if plain.coverage else 1)
    if count > 1 and later and _falls_short(later, expected):
        # The rules may be mere stretches of time, and later rows then fall between them.
        single = backtest(partial(learn, 1), training, counts, coverage)
        if single and not _falls_short(single, expected):
            count, later = 1, single
    chosen = fits[count]
    price = _price_notes(caught(chosen), caught(plain), moved, probes.names)
    notes = (*_drift_notes(training), *price, *_misses(later, expected))
    return replace(chosen, coverage=later, notes=(*chosen.notes, *notes))


def _probes(normal: Columns) -> tuple[Columns, Positions]:
    """Normal rows with one number moved, or one category swapped, and which column that was."""
    random = np.random.default_rng(0)
    rows, others = (normal.take(random.integers(normal.rows, size=_PROBES)) for _ in range(2))
    which = random.permutation(_PROBES) % len(normal.names)
    moves = random.choice(_MOVES, _PROBES) * random.choice((-1, 1), _PROBES)
    arrays = dict(others.arrays)
    for name in number_names(normal):
        present = rows[name][np.abs(rows[name]) <= MAX_VALUE]
        arrays[name] = rows[name] + moves * (present.std() if len(present) else 0.0)
    changed = {n: np.where(which == at, arrays[n], rows[n]) for at, n in enumerate(normal.names)}
    return Columns(changed, _PROBES), which


def _drift_notes(training: Training) -> Iterator[str]:
    numbers = number_names(training.columns.select(training.given_names))
    drift = dict(zip(numbers, drifts(training, numbers), strict=True))
    if names := sorted((n for n in drift if drift[n] >= _NOTABLE_DRIFT), key=lambda n: -drift[n]):
        yield (
            f"Drift in {listed(names)}: from one block of time to the next, the level moves by "
            f"{'up to ' * (len(names) > 1)}{drift[names[0]]:.1f} standard deviations. The rules "
            "leave room for that, but if it goes on, later coverage may fall outside the interval. "
            "Retrain regularly, or leave such columns out."
        )


def _price_notes(
    caught: Mask, plainly: Mask, moved: Positions, names: Sequence[str]
) -> Iterator[str]:
    now, before = (np.bincount(moved, each, len(names)) for each in (caught, plainly))
    wide = (now < _LEAST_KEPT * before) & (before - now >= _FEWEST_LOST)
    if caught.mean() < _LEAST_KEPT * plainly.mean():
        wide |= now < _LEAST_KEPT * before
    if wide.any():
        own = wide[moved]
        yield (
            "To hold on later rows, the rules are too wide to catch much in "
            f"{listed(sorted(compress(names, wide)))}. They reject {caught[own].mean():.0%} of "
            f"rows with one such value moved by up to {max(_MOVES)} standard deviations, where "
            f"rules that ignore time reject {plainly[own].mean():.0%}. Give a longer history, "
            "leave out columns that drift, or ask for less coverage."
        )


def _falls_short(later: Coverage, expected: float) -> bool:
    return 1 - later.estimate > 2 * (1 - expected) + 2 / later.rows


def _misses(later: Coverage | None, expected: float) -> Iterator[str]:
    if later is None:
        yield "No rules could be learned from the earlier rows alone, so coverage was not measured."
    elif _falls_short(later, expected):
        worst = min(later.by_block, key=lambda block: block.estimate)
        yield (
            f"Later rows held states that earlier ones lacked: {worst.estimate:.1%} of the block "
            f"{worst.label} was accepted. If that happens again, coverage will be less than was "
            "asked for, and may fall outside the interval."
        )
