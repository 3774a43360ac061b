"""Rules on rows in time order: their coverage on later blocks, and what it costs them."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from rulebox.engine.columns import Columns, columns_for
from rulebox.engine.windows import RowOrder
from rulebox.learn.arrays import Floats, Mask, Positions
from rulebox.learn.folds import FOLDS, later_folds
from rulebox.learn.parameters import Settings
from rulebox.learn.series import drifts
from rulebox.learn.training import Learned, Remark, Training, bare_rules, number_names
from rulebox.measure.incidents import count_weeks, find_runs
from rulebox.measure.rows import time_text
from rulebox.measure.shares import share as share_of
from rulebox.rules import (
    MAX_VALUE,
    Acceptance,
    Coverage,
    FalseIncidents,
    InputError,
)

# Rejections are too few to show how they cluster, so this many rows nearest the bounds stand in.
_FEWEST_NEAR = 25
_BATCHES = 20
# Faults are imitated by moving one value of a normal row by so many standard deviations.
_MOVES = (0.5, 1, 2, 3, 4, 6, 8)
_FAULTS = 2_800
# Rules are too wide in a column if they catch under this share of what rules that ignore time
# would, and lose so many faults that it is not chance.
_LEAST_KEPT, _FEWEST_LOST = 0.5, 10
# In standard deviations, from one block to the next.
_NOTABLE_DRIFT = 0.5


def backtest(
    learn: Callable[[Training], Learned],
    final: Learned,
    training: Training,
    broken: Mask,
    settings: Settings,
) -> Coverage | None:
    """Try each later block on what is learned before it. None if no block could be tried.

    The ``broken`` rows are rejected by a check. The earlier half is never held out, and may hold
    most cases of a rare state that the ``final`` rules reject. New rows cannot be expected to fare
    better than the training rows do, so the interval and the false incidents allow for those too.
    """
    assert training.times is not None
    counts = training.is_normal
    counts[final.set_aside] = False

    def judge(learned: Learned, rows: Positions) -> Floats:
        rules = bare_rules(learned, training)
        margins = rules.margin(columns_for(rules, training.columns).take(rows))
        return np.where(broken[rows], margins.clip(max=-1), margins)

    tried = []
    for train, held in later_folds(training.times, training.codes):
        if len(held := held[counts[held]]):
            # The earliest rows alone can lack what a learner needs.
            with suppress(InputError):
                tried.append((held, judge(learn(training.take(train)), held)))
    if not tried:
        return None
    rows, margins = map(np.concatenate, zip(*tried, strict=True))
    blocks = np.repeat(np.arange(len(tried)), [len(held) for held, _ in tried])
    by_block = tuple(
        Acceptance(_span(training.times[held]), *_share(own, np.zeros(len(own), dtype=np.intp)))
        for held, own in tried
    )
    by_class = tuple(
        Acceptance(label, *_share(margins[own], blocks[own]))
        for code, label in enumerate(training.labels)
        if len(training.labels) > 1 and (own := training.codes[rows] == code).any()
    )
    whole = judge(final, np.flatnonzero(counts))
    incidents = None
    if settings.window or settings.alarm:
        as_in_training = math.ceil(_count_incidents(whole, settings) * len(rows) / len(whole))
        count = max(_count_incidents(margins, settings), as_in_training)
        weeks = count_weeks(training.times[rows])
        incidents = FalseIncidents(count, weeks and float(f"{weeks:.6g}"))
    size, estimate, low, high = _share(margins, blocks)
    if np.mean(whole >= 0) < estimate:
        low = min(low, _share(whole, np.arange(len(whole)) * 2 * FOLDS // len(whole))[2])
    share = size, estimate, low, high
    return Coverage(
        settings.coverage, *share, by_class, by_block=by_block, false_incidents=incidents
    )


def _count_incidents(margins: Floats, settings: Settings) -> int:
    order = RowOrder.of(np.zeros(len(margins), dtype=np.intp))
    return len(find_runs(order.alarms(margins < 0, settings.alarm), order)[0])


def _share(margins: Floats, blocks: Positions) -> tuple[int, float, float, float]:
    """Wilson's interval, on the number of independent rows that these are worth."""
    share, rows = float(np.mean(margins >= 0)), len(margins)
    near = margins <= np.sort(margins)[min(_FEWEST_NEAR, rows // 4)]
    batches = np.arange(rows) * min(_BATCHES, rows) // rows
    worth = rows / max(1, _clustering(near, batches), _clustering(margins < 0, blocks))
    _, low, high = share_of(share * worth, worth).stored
    return rows, round(share, 6), low, high


def _clustering(marked: Mask, groups: Positions) -> float:
    """How many rows are worth one independent row, from how much the groups' shares differ.

    A variance from few groups is unsure, which Student's t allows for (Korn and Graubard).
    """
    sizes, share = np.bincount(groups), marked.mean()
    count = np.count_nonzero(sizes)
    if count < 2 or share in (0, 1):
        return 1.0
    spread = ((np.bincount(groups, marked) - share * sizes) ** 2).sum() * count / (count - 1)
    doubt = (stdtrit(count - 1, 0.975) / ndtri(0.975)) ** 2
    return float(min(doubt * spread / (len(marked) * share * (1 - share)), sizes.max()))


def _span(times: NDArray[Any]) -> str:
    """The times are in order."""
    return " to ".join(dict.fromkeys(map(time_text, times[[0, -1]])))


def shift_values(normal: Columns) -> tuple[Columns, Positions]:
    """Normal rows with one number moved, or one category swapped, and which column that was."""
    random = np.random.default_rng(0)
    rows, others = (normal.take(random.integers(normal.rows, size=_FAULTS)) for _ in range(2))
    which = random.permutation(_FAULTS) % len(normal.names)
    moves = random.choice(_MOVES, _FAULTS) * random.choice((-1, 1), _FAULTS)
    arrays = dict(others.arrays)
    for name in number_names(normal):
        present = rows[name][np.abs(rows[name]) <= MAX_VALUE]
        arrays[name] = rows[name] + moves * (present.std() if len(present) else 0.0)
    changed = {n: np.where(which == at, arrays[n], rows[n]) for at, n in enumerate(normal.names)}
    return Columns(changed, _FAULTS), which


def drift_notes(history: Training) -> Iterator[Remark]:
    numbers = [name for name in number_names(history.columns) if name not in history.derived]
    drift = dict(zip(numbers, drifts(history, numbers), strict=True))
    if names := sorted((n for n in drift if drift[n] >= _NOTABLE_DRIFT), key=lambda n: -drift[n]):
        yield Remark(
            "Drift in {columns}: from one block of time to the next, the level moves by "
            "as much as {:.1f} standard deviations. The rules "
            "leave room for that, but if it goes on, later coverage may fall outside the interval. "
            "Retrain regularly, or leave such columns out.",
            columns=names,
            figures=[drift[names[0]]],
        )


def price_notes(caught: Mask, plainly: Mask, moved: Positions, faults: Columns) -> Iterator[Remark]:
    names = faults.names
    now, before = (np.bincount(moved, each, len(names)) for each in (caught, plainly))
    wide = (now < _LEAST_KEPT * before) & (before - now >= _FEWEST_LOST)
    if caught.mean() < _LEAST_KEPT * plainly.mean():
        wide |= now < _LEAST_KEPT * before
    # A category has no width.
    wide &= np.isin(names, number_names(faults))
    if wide.any():
        own = wide[moved]
        yield Remark(
            "To hold on later rows, the rules are too wide to catch much in {columns}. They reject "
            "{:.0%} of rows with one such value moved by up to {} standard deviations, where "
            "rules that ignore time reject {:.0%}. Give a longer history, "
            "leave out columns that drift, or ask for less coverage.",
            columns=sorted(compress(names, wide)),
            figures=[caught[own].mean(), max(_MOVES), plainly[own].mean()],
        )


def miss_notes(later: Coverage | None, expected: float) -> Iterator[str]:
    if later is None:
        yield "No rules could be learned from the earlier rows alone, so coverage was not measured."
    elif 1 - later.estimate > 2 * (1 - expected) + 2 / later.rows:
        worst = min(later.by_block, key=lambda block: block.estimate)
        yield (
            f"Later rows held states that earlier ones lacked: {worst.estimate:.1%} of the block "
            f"{worst.label} was accepted. If that happens again, coverage will be less than was "
            "asked for, and may fall outside the interval."
        )
