"""Columns as bins, and a set of bins as a condition in the user's units."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulebox.rules import (
    MAX_VALUE,
    MAX_WHOLE_CATEGORY,
    SCALE_RANGE,
    Categories,
    Condition,
    Floats,
    Interval,
    Missing,
    Value,
    is_missing,
)

Mask: TypeAlias = NDArray[np.bool_]

# A column's bins are its values in order, then the two below. OTHER is a number out of range, which
# no condition admits, or a category too rare to be named.
VALUES = 160
OTHER, MISSING, BINS = VALUES, VALUES + 1, VALUES + 2
# Cuts are closer in the tails, where a detector's thresholds lie.
_LEVELS = (1 - np.cos(np.linspace(0, np.pi, 2 * VALUES - 1))) / 2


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
