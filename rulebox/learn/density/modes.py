"""How many modes a kernel density estimate of one column has."""

import math
from collections.abc import Callable

import numpy as np

from rulebox.learn.arrays import Floats

# With the cluster of missing values, a cluster's number fits in a byte.
MOST_MODES = 255
_STEPS_PER_BANDWIDTH = 8
_MOST_STEPS = 2**18
# A change in density below this share of its peak is rounding error.
_FLAT = 1e-11


def _weights(shape: Callable[[Floats], Floats], reach: float) -> Floats:
    """A shape on [-1, 1], stretched to ``reach`` bandwidths and sampled at the grid's steps."""
    steps = reach * _STEPS_PER_BANDWIDTH
    return shape(np.arange(-int(steps), int(steps) + 1) / steps)


# Each reach gives its kernel a variance of 1, so that a bandwidth smooths alike under all four.
KERNELS = {
    "gaussian": _weights(lambda u: np.exp(-((8 * u) ** 2) / 2), 8),
    "uniform": _weights(np.ones_like, math.sqrt(3)),
    "triangular": _weights(lambda u: 1 - np.abs(u), math.sqrt(6)),
    "cosine": _weights(lambda u: np.cos(np.pi / 2 * u), 1 / math.sqrt(1 - 8 / math.pi**2)),
}


class Density:
    """The present values of one column, ready to be smoothed at any bandwidth."""

    def __init__(self, column: Floats, spread: float, kernel: str) -> None:
        self._values, self._counts = np.unique(column[~np.isnan(column)], return_counts=True)
        self._kernel = KERNELS[kernel]
        self._modes: dict[float, int] = {}
        self.silverman = float(1.06 * spread * max(self._counts.sum(), 1) ** -0.2)

    def modes(self, bandwidth: float) -> int:
        if bandwidth not in self._modes:
            most = min(len(self._values), MOST_MODES)
            self._modes[bandwidth] = min(_peaks(self._on_grid(bandwidth)), most) if most > 1 else 1
        return self._modes[bandwidth]

    def _on_grid(self, bandwidth: float) -> Floats:
        """The estimate, up to a factor. A value is shared between the grid points beside it."""
        offsets = self._values - self._values[0]
        positions = offsets / max(bandwidth / _STEPS_PER_BANDWIDTH, offsets[-1] / _MOST_STEPS)
        left = positions.astype(np.intp)
        to_right = (positions - left) * self._counts
        mass = np.bincount(left + 1, to_right)
        mass[:-1] += np.bincount(left, self._counts - to_right)
        return np.convolve(mass, self._kernel)


def _peaks(density: Floats) -> int:
    """Count a flat top once, and a flat step not at all."""
    slopes = np.concatenate([[density.max()], density[1:] - density[:-1], [-density.max()]])
    rising = slopes[np.abs(slopes) > _FLAT * slopes[0]] > 0
    return int(np.count_nonzero(rising[:-1] > rising[1:]))
