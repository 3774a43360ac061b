"""Euclidean distances by matrix product, for the rows where its error cannot change an answer.

With ``a = weight**2``, a distance is ``Q - 2 P + K``, where ``Q = sum(a x x)``,
``P = sum(a c x)`` and ``K = sum(a c c)``. Since ``2 |a c x| <= a x x + a c c``, the magnitudes of
all terms add up to at most ``2 (Q + K)``, and so does the distance. In any order of summation,
fused or not, n features then leave an error of at most ``(n + 6) u * 2 (Q + K)`` with
``u = 2**-53``, both here and in the fixed order. The two differ by at most twice that; the bound
used is twice as large again, to cover its own rounding. A row that is closer than the bound to a
surface or to a tie is not settled here.

Where the best margin wins, ``1 - distance / threshold`` stands in for each margin. It has the same
sign and order, and rows whose two best are so close that a square root could tie them are left too.
"""

import numpy as np
from numpy.typing import NDArray

from rulebox.rules import expression as ex
from rulebox.rules.limits import MAX_VALUE
from rulebox.rules.lowering import Program
from rulebox.rules.regions.sphere import LoweredSphere

Floats = NDArray[np.float64]

# Covers products that underflow, at the largest weights and values allowed.
_UNDERFLOW = 1e-140
_MARGIN_ROUNDING = 64 * 2.0**-53


class Screen:
    def __init__(self, program: Program, spheres: list[LoweredSphere]) -> None:
        rules = program.rules
        names = {feature.name for feature in (*rules.used_features, *rules.derived_features)}
        used = [feature.name in names for feature in rules.features]
        centres = np.array([lowered.sphere.centre for lowered in spheres])[:, used]
        squares = np.array([lowered.sphere.weights for lowered in spheres])[:, used] ** 2
        # Spheres of one class often share their weights, and then share Q.
        distinct = {row.tobytes(): row for row in squares}
        positions = {key: at for at, key in enumerate(distinct)}
        self._shared = [positions[row.tobytes()] for row in squares]
        # Two more rows give an upper bound on every Q, and the plain sum of squares.
        self._squares = np.array([*distinct.values(), squares.max(axis=0), np.ones(len(names))])
        self._pulls = -2 * squares * centres
        self._constants = (squares * centres * centres).sum(axis=1, keepdims=True)
        self._thresholds = np.array([[lowered.sphere.threshold] for lowered in spheres])
        self._relative_error = 8 * (len(names) + 6) * 2.0**-53
        self._ranks_by = rules.overlap if len(rules.labels) > 1 else None
        self._margin_slopes = -1 / np.where(self._thresholds > 0, self._thresholds, 1)
        self._spheres = spheres

    def estimate(self, matrix: Floats) -> tuple[dict[ex.Expression, Floats], NDArray[np.bool_]]:
        """Stand-ins for the costly steps of a features by rows matrix, and the unsettled rows."""
        quadratic = self._squares @ np.square(matrix)
        distances = self._pulls @ matrix
        distances += quadratic[self._shared]
        distances += self._constants
        error = self._relative_error * (quadratic[-2] + self._constants.max()) + _UNDERFLOW
        gaps = distances - self._thresholds
        # NaN fails both tests, so missing values go the exact way too.
        settled = (quadratic[-1] < MAX_VALUE**2 / 2) & (np.abs(gaps).min(axis=0) > error)
        steps: dict[ex.Expression, Floats] = {
            lowered.total: row for lowered, row in zip(self._spheres, distances, strict=True)
        }
        if self._ranks_by == "nearest":
            # Spheres that reject the row are moved out of the running.
            contenders = np.maximum(distances, np.copysign(np.inf, gaps))
            settled &= _at_most_one(contenders - contenders.min(axis=0) <= 2 * error)
        elif self._ranks_by == "margin":
            margins = np.multiply(gaps, self._margin_slopes, out=gaps)
            best = margins.max(axis=0)
            doubt = _MARGIN_ROUNDING - 2 * error * self._margin_slopes.min()
            settled &= (best < 0) | _at_most_one(margins >= best - doubt)
            steps.update(zip((lowered.margin for lowered in self._spheres), margins, strict=True))
        return steps, ~settled


def _at_most_one(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray(flags.sum(axis=0, dtype=np.int32) <= 1)


def screen_for(program: Program) -> Screen | None:
    """A screen that serves ``accepts``, ``inside`` and ``label``, if the rules can have one."""
    spheres = [
        region
        for region in program.regions
        if isinstance(region, LoweredSphere) and region.sphere.metric == "euclidean"
    ]
    plain = len(spheres) == len(program.rules) and not program.rules.conditions
    return Screen(program, spheres) if plain else None
