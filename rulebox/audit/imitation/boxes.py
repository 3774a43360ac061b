"""Find a box that holds rows which gain by it, and few which lose.

Every step rests on one sum: the gains of the rows in each bin, from which the best condition on
every column follows at once.
"""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulebox.audit.imitation.bins import BINS, MISSING, OTHER, VALUES, Mask
from rulebox.rules import Floats

# The bins that each tested column admits.
BinnedBox: TypeAlias = dict[int, Mask]

_LONGEST_BOX = 5
# Beside a condition's price: that of a second bound, and that of each category that it names.
_SECOND_BOUND = 0.5
_NAMED_CATEGORY = 0.25


class BinnedRows:
    """``codes`` is columns by rows. A condition must gain ``price`` rows to be worth reading."""

    def __init__(self, codes: NDArray[np.intp], is_category: Mask, price: float) -> None:
        self.codes, self.is_category, self.price = codes, is_category, price
        self._cells = np.ascontiguousarray(codes.T) + BINS * np.arange(len(codes))

    def inside(self, box: BinnedBox, ignoring: int | None = None) -> Mask:
        inside = np.ones(self.codes.shape[1], dtype=bool)
        for column, admitted in box.items():
            if column != ignoring:
                inside &= admitted[self.codes[column]]
        return inside

    def worth(self, gains: Floats) -> Floats:
        """What the best condition on each column would keep of the gains."""
        return self._options(gains, slice(None))[0].max(axis=0)  # type: ignore[no-any-return]

    def grown(self, gains: Floats, starts: int) -> Iterator[BinnedBox]:
        """Boxes from different first conditions. Losses count in full only once gains lead."""
        for first in np.argsort(-self.worth(balanced(gains)), kind="stable")[:starts].tolist():
            box = {first: self._condition(balanced(gains), first)}
            while len(box) < _LONGEST_BOX:
                held = gains * self.inside(box)
                if not (held < 0).any() or not self._extended(box, balanced(held)):
                    break
            yield self.refitted(box, gains)

    def refitted(self, box: BinnedBox, gains: Floats, *, may_grow: bool = True) -> BinnedBox:
        """Each condition set anew given the others, or dropped if it does not earn its price."""
        box = dict(box)
        for column in list(box):
            held = gains * self.inside(box, ignoring=column)
            box[column] = self._condition(held, column)
            if len(box) > 1 and -held[~box[column][self.codes[column]]].sum() < self.price:
                del box[column]
        if may_grow and len(box) < _LONGEST_BOX:
            self._extended(box, gains * self.inside(box))
        return box

    def _extended(self, box: BinnedBox, held: Floats) -> bool:
        worth = self.worth(held)
        worth[list(box)] = -np.inf
        column = int(worth.argmax())
        if worth[column] - held.sum() < self.price * -held.min(initial=0.0) or not (held < 0).any():
            return False
        box[column] = self._condition(held, column)
        return True

    def _options(self, gains: Floats, columns: slice) -> tuple[Floats, Floats, Floats]:
        """Forms by columns: what each form of condition keeps. Then bins' sums, and running sums.

        The forms are: up to a value, from a value, between two, these categories, all but these.
        """
        rows = np.flatnonzero(gains)
        cells = self._cells[rows, columns] - BINS * (columns.start or 0)
        width = cells.shape[1]
        weights = np.repeat(gains[rows], width)
        sums = (
            np.bincount(cells.ravel(), weights, width * BINS)
            .reshape(width, BINS)
            .astype(np.float64)
        )
        running = np.zeros((width, VALUES + 1))
        np.cumsum(sums[:, :VALUES], axis=1, out=running[:, 1:])
        total, each = running[:, -1], self.price * _NAMED_CATEGORY
        forms = np.full((5, width), -np.inf)
        forms[0], forms[1] = running.max(axis=1), total - running.min(axis=1)
        rises = running - np.minimum.accumulate(running, axis=1)
        forms[2] = rises.max(axis=1) - self.price * _SECOND_BOUND
        if (named := self.is_category[columns]).any():
            forms[:3, named] = -np.inf
            forms[3, named] = (sums[named, :VALUES] - each).clip(min=0).sum(axis=1)
            left_out = (sums[named, :VALUES] + each).clip(max=0).sum(axis=1)
            forms[4, named] = total[named] + sums[named, OTHER] - left_out
        return forms + sums[:, MISSING].clip(min=0), sums, running

    def _condition(self, gains: Floats, column: int) -> Mask:
        forms, (sums,), (running,) = self._options(gains, slice(column, column + 1))
        admitted, each = np.zeros(BINS, dtype=bool), self.price * _NAMED_CATEGORY
        match int(forms.argmax()):
            case 0:
                admitted[: _peak(running)] = True
            case 1:
                admitted[_peak(-running) : VALUES] = True
            case 2:
                end = _peak(running - np.minimum.accumulate(running))
                admitted[_peak(-running[: end + 1]) : end] = True
            case 3:
                admitted[:VALUES] = sums[:VALUES] > each
            case _:
                admitted[: OTHER + 1] = [*(sums[:VALUES] >= -each), True]
        admitted[MISSING] = sums[MISSING] > 0
        return admitted


def _peak(heights: Floats) -> int:
    """The middle of the first flat top, which leaves new rows room on both sides.

    A top that reaches an end is taken at that end, so that no needless bound is written.
    """
    first = int(heights.argmax())
    length = int(np.append(heights[first:] < heights[first], True).argmax())
    if first + length == len(heights) == VALUES + 1:
        return VALUES
    return first and first + length // 2


def balanced(gains: Floats) -> Floats:
    """Losses scaled down to cancel the gains, so that any purer part of the rows stands out."""
    won, lost = gains[gains > 0].sum(), -gains[gains < 0].sum()
    return np.where(gains < 0, gains * (won / lost), gains) if lost > won else gains
