"""The array types of the learners, and arithmetic that all of them need."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Positions = NDArray[np.intp]
Mask = NDArray[np.bool_]
_Value = TypeVar("_Value", bound=np.generic)


def column_means(values: Floats, otherwise: Floats | float) -> Floats:
    """The mean of each column's present values, or ``otherwise`` if it has none."""
    present = ~np.isnan(values)
    counts = present.sum(axis=0)
    means = np.where(present, values, 0).sum(axis=0) / np.maximum(counts, 1)
    return np.where(counts > 0, means, otherwise)


def place_in_class(classes: Positions) -> Positions:
    """How many earlier rows share each row's class."""
    sizes, place = np.bincount(classes), np.empty(len(classes), dtype=np.intp)
    starts = np.repeat(sizes.cumsum() - sizes, sizes)
    place[np.argsort(classes, kind="stable")] = np.arange(len(classes)) - starts
    return place


def round_to_power(values: Floats, exponent: Floats) -> Floats:
    """The nearest multiples of ten to the ``exponent``."""
    # Powers of ten are exact as floats only above 1, so a small one divides by its reciprocal.
    up, down = 10.0 ** np.maximum(exponent, 0), 10.0 ** np.maximum(-exponent, 0)
    steps = values * down / up
    return np.where(np.abs(steps) < 1e15, np.rint(steps) * up / down, values) + 0.0


def round_significant(values: Floats, digits: int) -> Floats:
    exponent = np.floor(np.log10(np.where(values == 0, 1, np.abs(values))))
    return round_to_power(values, exponent + 1 - digits)


def thin_series(series: NDArray[_Value], most: int) -> NDArray[_Value]:
    """At most ``most`` values at one stride, which keeps their lags. This is no fair sample."""
    return series[:: 1 + len(series) // most]


@dataclass
class Adam:
    """Running means of the gradient and its square, which forget at the two given rates.

    A gradient well below ``least_gradient`` moves nothing.
    """

    mean_rate: float
    square_rate: float
    least_gradient: float
    _steps: int = 0
    _mean: Floats | float = 0.0
    _square: Floats | float = 0.0

    def direction(self, gradient: Floats) -> Floats:
        """The way uphill, about one unit long in each coordinate."""
        self._steps += 1
        self._mean += self.mean_rate * (gradient - self._mean)
        self._square += self.square_rate * (gradient**2 - self._square)
        mean = self._mean / (1 - (1 - self.mean_rate) ** self._steps)
        square = self._square / (1 - (1 - self.square_rate) ** self._steps)
        return np.asarray(mean / (np.sqrt(square) + self.least_gradient))
