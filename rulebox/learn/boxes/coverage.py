"""The growth that gives a coverage once bounds are rounded, and what held-out rows say of it.

The boxes of two folds can differ so much that one growth means different things in each. So a
held-out row is measured by its standing: the share of those boxes' own rows that enter before it.
The final boxes then grow until they reach the same standing among their own rows. Few rows are
too coarse a measure for that, and then the standing is the growth itself.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulebox.learn.arrays import Floats, Mask
from rulebox.learn.boxes.encoding import Encoding, Rows
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.learn.boxes.rounding import accepted_once_tightened
from rulebox.learn.calibration import conformal_rank

# The growths to try, about the one that would do for unrounded bounds.
_NUDGES = np.linspace(-0.5, 0.5, 129)
# Rounding may go below that growth only if this many own rows lie outside, to show what it costs.
_FEWEST_OUTSIDE = 10
# Where no held-out row could enter at all, as when there is one training row.
_BLIND_GROWTH = 3.0
_LEAST_GROWTH = -3.0
# Beyond the own rows, a standing goes on changing with the growth.
_FURTHEST = 1e6
# Standings are shares if about this many own rows will be left outside.
_ENOUGH_OUTSIDE = 25


@dataclass(frozen=True)
class Refit:
    """Boxes, the rows that they were fitted to, and other rows."""

    boxes: GrowingBoxes
    own: Rows
    held_out: Rows


class _Standings:
    """Turns a growth into a standing among the own rows' entries, and back."""

    def __init__(self, fit: Refit, by_share: bool) -> None:
        self.entries = np.sort(_entries(fit.boxes, fit.own))
        growths, first = np.unique(self.entries, return_index=True)
        shares = first / max(1, len(self.entries) - 1) if by_share else growths
        self._growths = np.concatenate(
            [[growths[0] - _FURTHEST], growths, [growths[-1] + _FURTHEST]]
        )
        self._shares = np.concatenate([[shares[0] - _FURTHEST], shares, [shares[-1] + _FURTHEST]])
        held_out = _entries(fit.boxes, fit.held_out)
        self.held_out = np.where(held_out < np.inf, self.standing(held_out), np.inf)

    def standing(self, growths: Floats) -> Floats:
        return np.asarray(np.interp(growths, self._growths, self._shares))

    def growth(self, standing: float) -> float:
        return float(np.interp(standing, self._shares, self._growths))


def _entries(boxes: GrowingBoxes, rows: Rows) -> Floats:
    return np.maximum(boxes.first_entry(rows), _LEAST_GROWTH)


def calibrate(folds: Sequence[Refit], coverage: float, encoding: Encoding) -> tuple[float, Mask]:
    """The least growth at which the boxes of the last fold, once rounded, reach the coverage.

    If limits or unseen categories put that out of reach, the growth takes in nearly all the other
    rows: stretching to the very last one would gain little.

    Also gives the held-out rows that are accepted when the growth is set by the other rows alone.
    """
    by_share = (1 - coverage) * len(folds[-1].own) >= _ENOUGH_OUTSIDE
    scales = [_Standings(fold, by_share) for fold in folds]
    standings = np.concatenate([scale.held_out for scale in scales])
    reachable = np.sort(standings[standings < np.inf])
    if not reachable.size:
        return _BLIND_GROWTH, np.zeros(len(standings), dtype=bool)

    def standing_set_by(rows: int) -> float:
        rank = conformal_rank(rows, coverage)
        if rank > len(reachable):
            rank = conformal_rank(len(reachable), (1 + coverage) / 2)
        return float(reachable[rank - 1])

    final, scale = folds[-1], scales[-1]

    def inside(growth: float) -> int:
        return int(accepted_once_tightened(final.boxes, growth, encoding, final.own).sum())

    exact = scale.growth(standing_set_by(len(standings)))
    wanted = int(scale.entries.searchsorted(exact, "right"))
    growths = exact + _NUDGES[(_NUDGES >= 0) | (len(final.own) - wanted >= _FEWEST_OUTSIDE)]
    growth = float(growths[bisect_left(growths, wanted, hi=len(growths) - 1, key=inside)])
    reached = standing_set_by(max(1, len(standings) - 1))
    # Rounding can take in more rows than were wanted, and the estimate must say so.
    if (count := inside(growth)) > wanted:
        reached = max(reached, *scale.standing(scale.entries[count - 1 : count]))
    return growth, standings <= reached
