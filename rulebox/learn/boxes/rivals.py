"""What boxes are chosen and tuned on: their own rows, and rivals that they should reject."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from rulebox.learn.arrays import Floats, Positions
from rulebox.learn.boxes.encoding import Encoding, Rows, as_sides

# The class of made-up rows, which no box owns.
_STRAY = -1
# Entries beyond this are as far out, or as far in, as matters.
FAR = 30.0
# A rival that enters this long after an own row is mostly told apart from it.
_WIDTH = 0.5
# Twenty outliers are blurred by this share of each column's spread, and more of them by less.
_BLUR = 0.3
# Strays stand for the faults and classes that nobody has shown. They weigh this much beside those.
_STRAY_WEIGHT_BESIDE_OUTLIERS = 0.3
_STRAY_WEIGHT_BESIDE_CLASSES = 0.2
# A stray is an own row, moved by a share of the gap between two others and by noise in each column.
# The first follows the columns that move together. A share of its categories come from another row.
_STRAY_SHIFT = 0.5
_STRAY_NOISE = 0.3
_STRAY_SWAPS = 0.3


@dataclass(frozen=True)
class Batch:
    """Rows of which the first ``owned`` have boxes. ``weights`` weighs each row as a rival."""

    rows: Rows
    owned: int
    weights: Floats


@dataclass(frozen=True)
class Contest:
    """Rows of the classes that have boxes, and known outliers, which may be none."""

    own: Rows
    outliers: Rows
    encoding: Encoding

    def draw(self, size: int, random: np.random.Generator) -> Batch:
        """Own rows and their rivals: the known outliers if there are any, or else each other."""
        if len(self.outliers):
            return self.against_outliers(size, random)
        own = self.own[_positions(len(self.own), size, random)]
        count, share = size // 2, _STRAY_WEIGHT_BESIDE_CLASSES
        strays = replace(self._blurred(own[:count], 1.0, random), classes=np.full(count, _STRAY))
        weights = np.repeat([(1 - share) / size, share / count], [size, count])
        return Batch(own + strays, size, weights)

    def against_outliers(self, size: int, random: np.random.Generator) -> Batch:
        """Known outliers, if any, are blurred, or a few would be learnt by heart."""
        own = self.own[_positions(len(self.own), size, random)]
        rows, weights = own + self._strays(own, random), [0, 1 / size]
        if len(self.outliers):
            outliers = self.outliers[_positions(len(self.outliers), size, random)]
            rows += self._blurred(outliers, _BLUR * (20 / len(self.outliers)) ** 0.25, random)
            share = _STRAY_WEIGHT_BESIDE_OUTLIERS
            weights = [0, share / size, (1 - share) / size]
        return Batch(rows, size, np.repeat(weights, size))

    def _strays(self, own: Rows, random: np.random.Generator) -> Rows:
        first, second = (own[random.permutation(len(own))] for _ in range(2))
        shift = _STRAY_SHIFT * np.nan_to_num(first.numbers - second.numbers)
        numbers = self._blurred(own, _STRAY_NOISE, random).numbers + shift
        is_category = ~np.isin(list(self.encoding.levels), self.encoding.numbers)
        swapped = is_category & (random.random(own.levels.shape) < _STRAY_SWAPS)
        levels = np.where(swapped, first.levels, own.levels)
        return Rows(as_sides(numbers), levels, own.usable, np.full(len(own), _STRAY))

    def _blurred(self, rows: Rows, share: float, random: np.random.Generator) -> Rows:
        noise = share * self.encoding.spread * random.standard_normal(rows.numbers.shape)
        return replace(rows, sides=as_sides(rows.numbers + noise))


def _positions(count: int, size: int, random: np.random.Generator) -> Positions:
    """Draw at random, with no position twice until all have been drawn."""
    return np.resize(random.choice(count, min(count, size), replace=False), size)


def confusion(own: Floats, rivals: Floats, width: float = _WIDTH) -> tuple[Floats, Floats]:
    """A smooth "the rival enters first", and its slope in the own row's entry."""
    confused = expit((own - rivals) / width)
    return confused, confused * (1 - confused) / width
