"""What boxes are tuned and pruned on: their own rows, and rivals that they should reject."""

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
_STRAY_WEIGHT = 0.2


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
        """Known outliers are blurred, or a few would be learnt by heart.

        Without them, each row is a rival of the other classes. Strays, which are own rows with
        noise added, then stand for the unknown classes that none of these resembles.
        """
        own = self.own[_positions(len(self.own), size, random)]
        if len(self.outliers):
            outliers = self.outliers[_positions(len(self.outliers), size, random)]
            outliers = self._blurred(outliers, _BLUR * (20 / len(self.outliers)) ** 0.25, random)
            return Batch(own + outliers, size, np.repeat([0, 1 / size], size))
        count = size // 2
        strays = replace(self._blurred(own[:count], 1.0, random), classes=np.full(count, _STRAY))
        weights = np.repeat([(1 - _STRAY_WEIGHT) / size, _STRAY_WEIGHT / count], [size, count])
        return Batch(own + strays, size, weights)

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
