"""Which rows are held out from a fit: at random, by blocks of time, or by whole classes."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d

from rulebox.learn.arrays import Positions, place_in_class
from rulebox.learn.parameters import check_count
from rulebox.measure.rows import as_times
from rulebox.rules import InputError, counted

FOLDS = 5


class Fold(NamedTuple):
    """The positions of the rows to fit to, and of the rows that are held out from that fit."""

    train: Positions
    held: Positions


def deal_folds(classes: Positions) -> list[Fold]:
    """Hold out every row once, except a class's only row. The rows come in random order."""
    alone = np.bincount(classes)[classes] == 1
    numbers = np.where(alone, -1, (place_in_class(classes) + classes) % FOLDS)
    held = (numbers == number for number in np.unique(numbers[~alone]))
    return [Fold(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held]


def later_folds(times: NDArray[Any], classes: Positions, count: int = FOLDS) -> list[Fold]:
    """Blocks of time, each held out from a fit to the rows before it.

    Each class is cut into blocks of about as many rows, and rows of one time stay together. The
    first half is never held out: rules from less say little about rules from all.
    """
    numbers = np.empty(len(times), dtype=np.intp)
    for code in np.unique(classes):
        own = times[classes == code]
        numbers[classes == code] = np.sort(own).searchsorted(own) * 2 * count // len(own)
    later = np.unique(numbers[numbers >= count])
    return [Fold(np.flatnonzero(numbers < at), np.flatnonzero(numbers == at)) for at in later]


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


def complete_times(time: Any, rows: int) -> tuple[NDArray[Any], int]:
    """The times, with the earliest for any that is missing, and how many were."""
    times = as_times(time, rows)
    missing = np.isnan(times) if times.dtype.kind in "fM" else np.zeros(rows, dtype=bool)
    if missing.mean() >= 0.5:
        raise InputError(f"{missing.sum():,} of the {rows:,} rows have no time; fill it in")
    return np.where(missing, np.sort(times)[0], times), int(missing.sum())
