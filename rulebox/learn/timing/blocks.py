"""Blocks of time, each held out from a fit to the rows before it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.learn.arrays import Positions
from rulebox.learn.calibration import FOLDS, Fold, deal_folds
from rulebox.learn.training import Training


def block_numbers(times: NDArray[Any], classes: Positions, count: int = 2 * FOLDS) -> Positions:
    """Cut each class into blocks of about as many rows. Rows of one time stay together."""
    numbers = np.empty(len(times), dtype=np.intp)
    for code in np.unique(classes):
        own = times[classes == code]
        numbers[classes == code] = np.sort(own).searchsorted(own) * count // len(own)
    return numbers


def later_folds(times: NDArray[Any], classes: Positions, count: int = FOLDS) -> list[Fold]:
    """The first half is never held out: rules from less say little about rules from all."""
    numbers = block_numbers(times, classes, 2 * count)
    later = np.unique(numbers[numbers >= count])
    return [Fold(np.flatnonzero(numbers < at), np.flatnonzero(numbers == at)) for at in later]


def folds_among(training: Training, positions: Positions) -> list[Fold]:
    """Folds of some training rows, which come in random order: in time, if there is any."""
    classes = training.codes[positions]
    later = [] if training.times is None else later_folds(training.times[positions], classes)
    return later or deal_folds(classes)
