"""Which rows train and which test, in the open-set and the one-class protocol."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from rulebox.learn.arrays import Mask, Positions
from rulebox.learn.folds import later_folds
from rulebox.learn.parameters import check_count
from rulebox.rules import InputError, counted

# Kept out of the one-class test rows even when no model sees them, so that runs with and without
# known outliers are measured on the same rows.
WITHHELD_OUTLIERS = 20


@dataclass(frozen=True)
class Split:
    """Positions of the training rows, the test rows and the outliers that training may see."""

    train: Positions
    test: Positions
    outliers: Positions = field(default_factory=lambda: np.empty(0, dtype=np.intp))


def splits_in_time(
    drawn: Split, times: NDArray[Any], codes: Positions, n_splits: int
) -> Iterator[Split]:
    """A draw's classes, cut at several times: known rows train before the cut and test after it.

    Rows of unknown classes test whenever they occur, and known outliers count only before the cut.
    """
    check_count("n_splits", n_splits, 1)
    is_known = np.isin(codes, codes[drawn.train])
    known, unknown = np.flatnonzero(is_known), drawn.test[~is_known[drawn.test]]
    if not (folds := later_folds(times[known], codes[known], n_splits)):
        raise InputError("over half of the rows have the last time, so there are no later ones")
    for train, _ in folds:
        seen = drawn.outliers[times[drawn.outliers] <= np.sort(times[known[train]])[-1]]
        yield Split(known[train], np.r_[np.delete(known, train), unknown], seen)


def one_class_splits(
    is_target: Mask,
    *,
    n_draws: int = 10,
    known_outliers: int = 0,
    times: NDArray[Any] | None = None,
    random_state: int | np.random.RandomState | None = 0,
) -> list[Split]:
    """Train on a random half of the target class; test on the rest and on the other classes."""
    check_count("n_draws", n_draws, 1)
    check_count("known_outliers", known_outliers, 0)
    targets, others = np.flatnonzero(is_target), np.flatnonzero(~is_target)
    if len(targets) < 4:
        raise InputError(
            f"the target class has {counted(len(targets), 'row')}, too few to both train and "
            "test on; give at least 4"
        )
    if len(others) <= known_outliers:
        raise InputError(
            f"{len(others)} rows are outside the target class, so there is no outlier to test on; "
            f"give at least {known_outliers + 1}"
        )
    withheld = max(known_outliers, min(WITHHELD_OUTLIERS, len(others) // 2))
    half = len(targets) // 2
    random = check_random_state(random_state)
    draws = [(random.permutation(targets), random.permutation(others)) for _ in range(n_draws)]
    if times is not None:
        # The faults that training may see are the earliest, and one draw says all.
        draws = [(targets, others[np.argsort(times[others], kind="stable")])]
    return [
        Split(normal[:half], np.r_[normal[half:], faulty[withheld:]], faulty[:known_outliers])
        for normal, faulty in draws
    ]
