"""Adam (Kingma and Ba, 2015), with which boxes and spheres are tuned."""

from dataclasses import dataclass

import numpy as np

from rulebox.learn.arrays import Floats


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
