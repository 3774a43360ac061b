"""Search for a short ordered list of boxes that gives the rows their classes.

Every step rests on one sum: the gains of the rows in each bin, from which the best condition on
every column follows at once.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import is_missing
from rulebox.learn.arrays import Floats, Mask
from rulebox.rules import (
    MAX_VALUE,
    MAX_WHOLE_CATEGORY,
    SCALE_RANGE,
    Categories,
    Condition,
    Interval,
    Missing,
    Value,
)

# A column's bins are its values in order, then the two below. OTHER is a number out of range, which
# no condition admits, or a category too rare to be named.
VALUES = 160
OTHER, MISSING, BINS = VALUES, VALUES + 1, VALUES + 2
# Cuts are closer in the tails, where a detector's thresholds lie.
_LEVELS = (1 - np.cos(np.linspace(0, np.pi, 2 * VALUES - 1))) / 2

# The bins that each tested column admits.
BinnedBox: TypeAlias = dict[int, Mask]

_LONGEST_BOX = 5
# Beside a condition's price: that of a second bound, and that of each category that it names.
_SECOND_BOUND = 0.5
_NAMED_CATEGORY = 0.25

# How many first conditions, classes of a new rule, and last answers are tried.
_STARTS = 3
_CLASSES_TRIED = 4
_DEFAULTS_TRIED = 2
# The list is grown this far past its size and pruned back, since early choices are greedy.
_OVERGROWTH = 1.5
_ROUNDS = 2


@dataclass(frozen=True)
class NumberBins:
    """Bin ``i`` ends at ``highs[i]``, and the next one starts at ``lows[i]``."""

    name: str
    highs: Floats
    lows: Floats
    scale: float

    @classmethod
    def of(cls, name: str, column: Floats) -> "NumberBins":
        present = np.sort(column[np.abs(column) <= MAX_VALUE])
        distinct = np.unique(present)
        if len(distinct) <= VALUES:
            windows = zip(distinct[:-1].tolist(), distinct[1:].tolist(), strict=True)
            highs = [_shortest(low, math.nextafter(high, low)) for low, high in windows]
        else:
            marks = present[np.rint(_LEVELS * (len(present) - 1)).astype(np.intp)[::2]].tolist()
            highs = list(map(_shortest, marks[:-1], marks[1:]))
        last = np.searchsorted(distinct, highs, side="right") - 1
        last, first = np.unique(last, return_index=True)
        cuts = [(highs[at], row) for at, row in zip(first, last, strict=True)]
        cuts = [(high, row) for high, row in cuts if row + 1 < len(distinct)]
        lows = [
            _shortest(math.nextafter(distinct[row], math.inf), float(distinct[row + 1]))
            for _, row in cuts
        ]
        middle = present[len(present) // 20 : len(present) - len(present) // 20]
        spread = float(f"{middle.std() or present.std():.3g}") if len(present) else 0.0
        scale = max(spread, SCALE_RANGE[0]) if spread else 1.0
        return cls(name, np.array([high for high, _ in cuts]), np.array(lows), scale)

    def codes(self, column: Floats) -> NDArray[np.intp]:
        codes = np.where(np.abs(column) <= MAX_VALUE, np.searchsorted(self.highs, column), OTHER)
        return np.where(np.isnan(column), MISSING, codes)

    def condition(self, admitted: Mask) -> Condition:
        inside = np.flatnonzero(admitted[: len(self.highs) + 1])
        if not len(inside):
            return Missing(self.name)
        low = float(self.lows[inside[0] - 1]) if inside[0] else None
        high = float(self.highs[inside[-1]]) if inside[-1] < len(self.highs) else None
        return Interval(self.name, low, high, self.scale, self.scale, bool(admitted[MISSING]))


def _shortest(low: float, high: float) -> float:
    """The number from ``low`` to ``high`` with the fewest digits, as near the middle as it can."""
    if low <= 0 <= high:
        return 0.0
    middle = (low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next(number for number in rounded if low <= number <= high)


@dataclass(frozen=True)
class CategoryBins:
    name: str
    values: tuple[Value, ...]

    @classmethod
    def of(cls, name: str, column: NDArray[Any]) -> "CategoryBins":
        counts = Counter(filter(_can_be_named, column[~is_missing(column)].tolist()))
        return cls(name, tuple(sorted(counts, key=lambda v: (-counts[v], v))[:VALUES]))

    def codes(self, column: NDArray[Any]) -> NDArray[np.intp]:
        places: dict[object, int] = {value: at for at, value in enumerate(self.values)}
        places[None] = MISSING
        return np.array([places.get(value, OTHER) for value in column.tolist()], dtype=np.intp)

    def condition(self, admitted: Mask) -> Condition:
        excluded = bool(admitted[OTHER])
        named = sorted(v for at, v in enumerate(self.values) if admitted[at] != excluded)
        if not (named or excluded):
            return Missing(self.name)
        return Categories(self.name, tuple(named), excluded, bool(admitted[MISSING]))


def _can_be_named(value: Value) -> bool:
    return isinstance(value, str) or abs(value) < MAX_WHOLE_CATEGORY


Bins: TypeAlias = NumberBins | CategoryBins


def bins_of(name: str, column: NDArray[Any]) -> Bins:
    return (CategoryBins if column.dtype == object else NumberBins).of(name, column)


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

    def grow(self, gains: Floats, starts: int) -> Iterator[BinnedBox]:
        """Boxes from different first conditions. Losses count in full only once gains lead."""
        for first in np.argsort(-self.worth(balance(gains)), kind="stable")[:starts].tolist():
            box = {first: self._condition(balance(gains), first)}
            while len(box) < _LONGEST_BOX:
                held = gains * self.inside(box)
                if not (held < 0).any() or not self._extend(box, balance(held)):
                    break
            yield self.refit(box, gains)

    def refit(self, box: BinnedBox, gains: Floats, *, may_grow: bool = True) -> BinnedBox:
        """Each condition set anew given the others, or dropped if it does not earn its price."""
        box = dict(box)
        for column in list(box):
            held = gains * self.inside(box, ignoring=column)
            box[column] = self._condition(held, column)
            if len(box) > 1 and -held[~box[column][self.codes[column]]].sum() < self.price:
                del box[column]
        if may_grow and len(box) < _LONGEST_BOX:
            self._extend(box, gains * self.inside(box))
        return box

    def _extend(self, box: BinnedBox, held: Floats) -> bool:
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
        flat = np.bincount(cells.ravel(), weights, width * BINS)
        sums = flat.reshape(width, BINS).astype(np.float64)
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
    return first + length // 2 if first else 0


def balance(gains: Floats) -> Floats:
    """Losses scaled down to cancel the gains, so that any purer part of the rows stands out."""
    won, lost = gains[gains > 0].sum(), -gains[gains < 0].sum()
    return np.where(gains < 0, gains * (won / lost), gains) if lost > won else gains


class Entry(NamedTuple):
    label: int
    box: BinnedBox
    inside: Mask


def decision_list(rows: BinnedRows, classes: NDArray[np.intp], most: int) -> "DecisionList":
    """The list with the fewest disagreements and at most ``most`` conditions, each at its price."""
    found = []
    for default in _commonest(classes, _DEFAULTS_TRIED):
        listing = DecisionList(rows, classes, (), default)
        for _ in range(_ROUNDS):
            listing = listing.grow(round(most * _OVERGROWTH)).prune(most)
            found.append(listing)
    return min(found, key=lambda listing: listing.cost)


def promising_columns(
    parts: Iterable[BinnedRows], classes: NDArray[np.intp], most: int
) -> list[int]:
    """The positions, over all ``parts``, of the columns that best set some class apart."""
    sides = [balance(np.where(classes == at, 1.0, -1.0)) for at in _commonest(classes, most)]
    worth = np.hstack(
        [[part.worth(gains) - gains.sum().clip(0) for gains in sides] for part in parts]
    )
    # Each class has its pick in turn.
    picks = np.argsort(-worth, axis=1, kind="stable").T.ravel().tolist()
    return sorted(list(dict.fromkeys(picks))[:most])


def _commonest(classes: NDArray[np.intp], count: int) -> list[int]:
    sizes = np.bincount(classes)
    return [at for at in np.argsort(-sizes, kind="stable")[:count].tolist() if sizes[at]]


class DecisionList:
    """A row takes the class of the first entry that holds it, or else the ``default``."""

    def __init__(
        self, rows: BinnedRows, classes: NDArray[np.intp], entries: tuple[Entry, ...], default: int
    ) -> None:
        self.rows, self.classes, self.entries, self.default = rows, classes, entries, default
        self.size = sum(len(entry.box) for entry in entries)
        self.wrong = ~self._right_after(0)
        self.cost = int(self.wrong.sum()) + rows.price * self.size

    def _right_after(self, start: int) -> Mask:
        """Whether the entries from ``start`` on give each row its class."""
        right = self.classes == self.default
        for entry in reversed(self.entries[start:]):
            right = (right & ~entry.inside) | (entry.inside & (self.classes == entry.label))
        return np.asarray(right)

    def _gains(self, label: int, start: int, stop: int) -> Floats:
        """For each row, 1 or -1 if a box in place of ``entries[start:stop]`` mends or spoils it."""
        gains = (self.classes == label).astype(np.float64) - self._right_after(stop)
        for entry in self.entries[:start]:
            gains *= ~entry.inside
        return np.asarray(gains)

    def _with(
        self, start: int, stop: int, label: int = 0, box: BinnedBox | None = None
    ) -> "DecisionList":
        new = [Entry(label, box, self.rows.inside(box))] if box else []
        entries = (*self.entries[:start], *new, *self.entries[stop:])
        return DecisionList(self.rows, self.classes, entries, self.default)

    def _additions(self) -> Iterator["DecisionList"]:
        for label in _commonest(self.classes[self.wrong], _CLASSES_TRIED):
            has_rival = any(entry.label != label for entry in self.entries)
            places = [len(self.entries), 0] if has_rival else [len(self.entries)]
            for at in places:
                if ((gains := self._gains(label, at, at)) > 0).sum() > self.rows.price:
                    for box in self.rows.grow(gains, _STARTS):
                        yield self._with(at, at, label, box)

    def _removals(self) -> Iterator["DecisionList"]:
        for at, (label, box, _) in enumerate(self.entries):
            yield self._with(at, at + 1)
            gains = self._gains(label, at, at + 1)
            for dropped in box if len(box) > 1 else ():
                rest = {column: bins for column, bins in box.items() if column != dropped}
                yield self._with(at, at + 1, label, self.rows.refit(rest, gains, may_grow=False))

    def _refit(self, most: int) -> "DecisionList":
        best = self
        for at in reversed(range(len(self.entries))):
            label, box, _ = best.entries[at]
            gains = best._gains(label, at, at + 1)
            box = self.rows.refit(box, gains, may_grow=best.size < most)
            changed = best._with(at, at + 1), best._with(at, at + 1, label, box), best
            best = min(changed, key=lambda listing: listing.cost)
        return best

    def grow(self, most: int) -> "DecisionList":
        best = self
        while best.size < most:
            found = min(best._additions(), key=lambda listing: listing.cost, default=best)
            if (found := found._refit(most)).cost >= best.cost:
                break
            best = found
        return best

    def prune(self, most: int) -> "DecisionList":
        best = self
        while best.size > most:
            best = min(best._removals(), key=best._loss_for_each_condition)._refit(0)
        return best._refit(most)

    def _loss_for_each_condition(self, smaller: "DecisionList") -> float:
        return (smaller.cost - self.cost) / (self.size - smaller.size)
