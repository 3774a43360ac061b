"""Which rows train and which test, in the open-set and the one-class protocol."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d

from rulebox.learn.arrays import Mask, Positions
from rulebox.learn.parameters import check_count
from rulebox.learn.timing.blocks import later_folds
from rulebox.rules import InputError, counted

# Kept out of the one-class test rows even when no model sees them, so that runs with and without
# known outliers are measured on the same rows.
WITHHELD_OUTLIERS = 20


class LeavePClassesOut(BaseCrossValidator):
    """Cross-validation in which whole classes appear only in the test rows.

    Each draw leaves out ``p`` classes and cuts the other rows into stratified folds. A test set is
    one fold plus every row of the classes left out. No combination of classes is drawn twice, so
    there are fewer than ``n_draws`` draws when there are fewer combinations.

    Parameters
    ----------
    p : int
        Number of classes left out. Over the number of classes, it is the openness.
    n_splits : int, default=5
        Folds in each draw.
    n_draws : int, default=10
        Most combinations of classes to draw.
    random_state : int, RandomState or None, default=0
        Seeds the draws and the folds.

    Examples
    --------
    >>> from rulebox import LeavePClassesOut
    >>> y = [0, 0, 1, 1, 2, 2]
    >>> LeavePClassesOut(1, n_splits=2).get_n_splits(y=y)
    6
    """

    def __init__(
        self,
        p: int,
        *,
        n_splits: int = 5,
        n_draws: int = 10,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        check_count("p", p, 0)
        check_count("n_splits", n_splits, 2)
        check_count("n_draws", n_draws, 1)
        self.p = p
        self.n_splits = n_splits
        self.n_draws = n_draws
        self.random_state = random_state

    def split(
        self, X: Any, y: ArrayLike | None = None, groups: Any = None
    ) -> Iterator[tuple[Positions, Positions]]:
        """Yield the training and test positions of each fold of each draw; ``groups`` is unused."""
        codes = self._class_codes(y)
        check_consistent_length(X, codes)
        random = check_random_state(self.random_state)
        for left_out in self._draw_classes(int(codes.max()) + 1, random):
            kept = random.permutation(np.flatnonzero(~np.isin(codes, left_out)))
            if len(kept) < self.n_splits:
                raise InputError(
                    f"leaving out {counted(self.p, 'class', 'classes')} can leave "
                    f"{counted(len(kept), 'row')}, too few for {self.n_splits} folds; "
                    "leave out fewer classes, or drop the smallest ones"
                )
            # Dealing rows out class by class stratifies, however small a class is.
            dealt = kept[np.argsort(codes[kept], kind="stable")]
            for fold in range(self.n_splits):
                trains = np.zeros(len(codes), dtype=bool)
                trains[kept] = True
                trains[dealt[fold :: self.n_splits]] = False
                yield np.flatnonzero(trains), np.flatnonzero(~trains)

    def get_n_splits(self, X: Any = None, y: ArrayLike | None = None, groups: Any = None) -> int:
        """Count the splits. Without ``y``, assume enough classes for every draw."""
        if y is None:
            return self.n_splits * (self.n_draws if self.p else 1)
        return self.n_splits * self._count_draws(int(self._class_codes(y).max()) + 1)

    def _class_codes(self, y: ArrayLike | None) -> Positions:
        if y is None:
            raise InputError("LeavePClassesOut splits by class; pass the labels as y")
        classes, codes = np.unique(column_or_1d(y), return_inverse=True)
        if self.p >= len(classes):
            raise InputError(
                f"leaving out {self.p} of {len(classes)} classes leaves none to learn; "
                "leave out fewer"
            )
        return np.asarray(codes, dtype=np.intp)

    def _count_draws(self, n_classes: int) -> int:
        return min(self.n_draws, math.comb(n_classes, self.p))

    def _draw_classes(self, n_classes: int, random: np.random.RandomState) -> list[tuple[int, ...]]:
        # Draw until distinct: there can be far too many combinations to list.
        drawn: dict[tuple[int, ...], None] = {}
        while len(drawn) < self._count_draws(n_classes):
            drawn[tuple(sorted(random.permutation(n_classes)[: self.p].tolist()))] = None
        return list(drawn)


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
