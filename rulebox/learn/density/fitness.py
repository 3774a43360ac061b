"""The search's fitness: the AUC of held-out training rows against outliers.

The search asks hundreds of times, so this avoids making boxes. How far a row lies from a cluster
is worked out once, as a 16-bit number of ticks, and a box's entry is the greatest of its clusters'
lines in those tables. Category columns have no bandwidth and take no part.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulebox.learn.arrays import Floats
from rulebox.learn.boxes.encoding import Rows
from rulebox.learn.density.clusters import MISSING
from rulebox.learn.density.combinations import BY_INSTANCES, BoxMaker, Modes
from rulebox.learn.density.folds import held_out_folds

Ticks = NDArray[np.int16]

TICKS_PER_SCALE = 128
# About 128 scales. The difference of two such numbers still fits in 16 bits.
_FAR = 2**14 - 1
_MOST_TRAINING_ROWS = 600
_HELD_OUT_ROWS = 200
_OUTLIER_ROWS = 200
# Synthetic outliers reach this share of a column's range past each end.
_SURROUND = 0.1


class Fitness:
    """Without known outliers, it uses rows drawn uniformly around the normal ones."""

    def __init__(self, maker: BoxMaker, known_outliers: Rows, random: np.random.Generator) -> None:
        rows = maker.rows
        outliers = (
            known_outliers[random.permutation(len(known_outliers))[:_OUTLIER_ROWS]].numbers
            if len(known_outliers)
            else _uniform_rows(maker, random)
        )
        self._folds = [
            Contest(
                BoxMaker(rows[train[:_MOST_TRAINING_ROWS]], maker.encoding, maker.fitting),
                rows[held].numbers,
                outliers,
            )
            for train, held in held_out_folds(rows, _HELD_OUT_ROWS, random)
        ]
        self._known: dict[Modes, float] = {}

    def __call__(self, modes: Modes) -> float:
        if modes not in self._known:
            wins, pairs = np.sum([fold.wins_and_pairs(modes) for fold in self._folds], axis=0)
            self._known[modes] = float(wins / pairs)
        return self._known[modes]


def _uniform_rows(maker: BoxMaker, random: np.random.Generator) -> Floats:
    low, high = np.hsplit(np.nan_to_num(maker.encoding.extreme, neginf=0), 2)
    shares = random.uniform(-_SURROUND, 1 + _SURROUND, (_OUTLIER_ROWS, len(low)))
    return np.asarray(shares * (high + low) - low)


@dataclass(frozen=True)
class _Distances:
    """Clusters by rows: how far each row is below the mean, above it, and from it either way.

    ``own`` is how far each training row is above the mean of its own cluster.
    """

    below: Ticks
    above: Ticks
    apart: Ticks
    own: Ticks


class Contest:
    """One fold's held-out rows and the outliers, ranked by the boxes of the other rows."""

    def __init__(self, maker: BoxMaker, normal: Floats, outliers: Floats) -> None:
        self._maker = maker
        self._normal_rows = len(normal)
        self._columns = np.vstack([normal, outliers]).T.copy()
        self._distances: dict[tuple[int, int], _Distances] = {}

    def wins_and_pairs(self, modes: Modes) -> tuple[float, int]:
        """In how many pairs the normal row enters a box before the outlier. A tie counts half."""
        entries = self.entries(modes)
        normal, outliers = np.sort(entries[: self._normal_rows]), entries[self._normal_rows :]
        twice = normal.searchsorted(outliers, "left") + normal.searchsorted(outliers, "right")
        return int(twice.sum()) / 2, len(normal) * len(outliers)

    def entries(self, modes: Modes) -> Ticks:
        """The growth, in ticks, at which each row first falls inside a box."""
        combinations = self._maker.combinations(modes)
        tables = [self._table(*pair) for pair in enumerate(modes)]
        entries = np.full((len(combinations), self._columns.shape[1]), -_FAR, dtype=np.int16)
        in_every_box = entries[0].copy()
        if self._maker.fitting == BY_INSTANCES:
            own = np.column_stack([table.own for table in tables])
            lows, highs = (combinations.greatest(side).T[:, :, None] for side in (-own, own))
            for table, picks, low, high in zip(
                tables, combinations.clusters, lows, highs, strict=True
            ):
                np.maximum(entries, table.below.take(picks, axis=0) - low, out=entries)
                np.maximum(entries, table.above.take(picks, axis=0) - high, out=entries)
        else:
            varies = np.ptp(combinations.clusters, axis=1)
            for table, picks, differs in zip(tables, combinations.clusters, varies, strict=True):
                if differs:
                    np.maximum(entries, table.apart.take(picks, axis=0), out=entries)
                else:
                    np.maximum(in_every_box, table.apart[picks[0]], out=in_every_box)
        return np.asarray(np.maximum(entries.min(axis=0), in_every_box))

    def _table(self, at: int, count: int) -> _Distances:
        if (at, count) not in self._distances:
            clusters, column = self._maker.clusters(at, count), self._columns[at]
            above = _ticks((column - clusters.mean[:, None]) / clusters.scale[:, None])
            sides = np.array([-above, above])
            sides[:, MISSING] = _FAR
            sides[:, :, np.isnan(column)] = -_FAR if MISSING in clusters.of_row else _FAR
            own = self._maker.rows.numbers[:, at] - clusters.mean[clusters.of_row]
            self._distances[at, count] = _Distances(
                sides[0], sides[1], sides.max(axis=0), _ticks(own / clusters.scale[clusters.of_row])
            )
        return self._distances[at, count]


def _ticks(scales: Floats) -> Ticks:
    ticks = np.rint(scales * TICKS_PER_SCALE).clip(-_FAR, _FAR)
    return np.where(np.isnan(ticks), 0, ticks).astype(np.int16)
