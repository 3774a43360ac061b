"""Coverage as it would have been: rules learned from earlier rows, tried on the next block."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from rulebox.learn.arrays import Floats, Mask, Positions
from rulebox.learn.timing.blocks import later_folds
from rulebox.learn.training import Learned, Training, bare_rules
from rulebox.measure.shares import share as share_of
from rulebox.rules import Acceptance, Coverage, InputError, number_text

# Rejections are too few to show how they cluster, so this many rows nearest the bounds stand in.
_FEWEST_NEAR = 25
_BATCHES = 20


def backtest(
    learn: Callable[[Training], Learned], training: Training, counts: Mask, requested: float
) -> Coverage | None:
    """``counts`` marks the rows that should be accepted. None if no block could be tried."""
    assert training.times is not None
    tried = list(_tried_blocks(learn, training, counts))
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
    return Coverage(requested, *_share(margins, blocks), by_class, by_block=by_block)


def _tried_blocks(
    learn: Callable[[Training], Learned], training: Training, counts: Mask
) -> Iterator[tuple[Positions, Floats]]:
    assert training.times is not None
    for train, held in later_folds(training.times, training.codes):
        if len(held := held[counts[held]]):
            # The earliest rows alone can lack what a learner needs.
            with suppress(InputError):
                earlier = training.take(train)
                yield held, bare_rules(learn(earlier), earlier).margin(training.columns.take(held))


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
    ends = times[[0, -1]]
    if times.dtype.kind == "M":
        texts = [text.replace("T", " ") for text in np.datetime_as_string(ends, "auto")]
    else:
        texts = [each if isinstance(each, str) else number_text(each) for each in ends.tolist()]
    return " to ".join(dict.fromkeys(texts))
