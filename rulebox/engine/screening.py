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

A row's rule and reason depend only on how the spheres rank, and its margin on the best alone. So
where no two spheres nearly tie, one distance in the fixed order gives them all.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.engine import expression as ex
from rulebox.engine.interpreter import Block, Layout
from rulebox.engine.lowering import Program
from rulebox.engine.regions import LoweredSphere
from rulebox.rules import Floats
from rulebox.rules.limits import MAX_VALUE

# Stand-ins for some steps, and the rows for which they cannot be trusted.
Estimate = tuple[dict[ex.Expression, NDArray[Any]], NDArray[np.bool_]]

# Covers products that underflow, at the largest weights and values allowed.
_UNDERFLOW = 1e-140
_MARGIN_ROUNDING = 64 * 2.0**-53
# With fewer, to rank the spheres costs more than to take every distance in the fixed order.
_FEWEST_FEATURES, _FEWEST_SPHERES = 32, 6


class Screen:
    """Estimates the distances of all spheres at once."""

    def __init__(self, program: Program, layout: Layout, spheres: list[LoweredSphere]) -> None:
        rules, names = program.rules, layout.position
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
        self._spheres, self._program, self._layout = spheres, program, layout
        self.ranking_pays = len(names) >= _FEWEST_FEATURES and len(spheres) >= _FEWEST_SPHERES

    def _distances(self, matrix: Floats) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """The estimates, a bound on each row's error, and the rows that are plainly in range."""
        quadratic = self._squares @ np.square(matrix)
        distances = self._pulls @ matrix
        distances += quadratic[self._shared]
        distances += self._constants
        error = self._relative_error * (quadratic[-2] + self._constants.max()) + _UNDERFLOW
        # NaN fails this test, so missing values go the exact way too.
        return distances, error, quadratic[-1] < MAX_VALUE**2 / 2

    def _steps(self, distances: Floats) -> dict[ex.Expression, NDArray[Any]]:
        in_range = np.ones(distances.shape[1], dtype=bool)
        steps: dict[ex.Expression, NDArray[Any]] = {}
        for lowered, row in zip(self._spheres, distances, strict=True):
            steps[lowered.total], steps[lowered.guard.in_range] = row, in_range
        return steps

    def rank(self, matrix: Floats) -> Estimate:
        """As `estimate`, for every answer about a row, with its margin exact."""
        distances, error, settled = self._distances(matrix)
        trial = Block(self._layout, matrix, self._steps(distances))
        margins = np.array([trial.run(lowered.margin) for lowered in self._spheres])
        nearness = np.array([trial.run(each) for each in self._program.nearness])
        # A root moves by at most error / root, and a nearness by no more than its margin.
        doubt = (error * np.sqrt(-self._margin_slopes / distances)).max(axis=0)
        doubt = 2 * doubt + _MARGIN_ROUNDING * (1 + np.abs(margins).max(axis=0))
        settled &= np.abs(distances - self._thresholds).min(axis=0) > error
        settled &= _apart(distances, 2 * error) & _apart(margins, doubt)
        doubt += _MARGIN_ROUNDING * np.abs(nearness).max(axis=0)
        settled &= (margins.max(axis=0) >= 0) | _apart(nearness, doubt)
        best = np.where(settled, margins.argmax(axis=0), -1)
        for at in np.unique(best[settled]):
            rows = np.flatnonzero(best == at)
            distances[at, rows] = trial.subset(rows).run(self._spheres[at].sum)
        return self._steps(distances), ~settled

    def estimate(self, matrix: Floats) -> Estimate:
        """Stand-ins for the costly steps of a features by rows matrix, and the unsettled rows."""
        distances, error, settled = self._distances(matrix)
        gaps = distances - self._thresholds
        settled &= np.abs(gaps).min(axis=0) > error
        steps = self._steps(distances)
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


def _apart(values: Floats, doubt: Floats) -> NDArray[np.bool_]:
    """Whether each column's values all differ by more than its doubt."""
    return np.asarray(np.diff(np.sort(values, axis=0), axis=0).min(axis=0, initial=np.inf) > doubt)


def _at_most_one(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray(flags.sum(axis=0, dtype=np.int32) <= 1)


def screen_for(program: Program, layout: Layout) -> Screen | None:
    """A screen, if the rules are Euclidean spheres without conditions."""
    spheres = [
        region
        for region in program.regions
        if isinstance(region, LoweredSphere) and region.sphere.metric == "euclidean"
    ]
    plain = len(spheres) == len(program.rules) and not program.rules.conditions
    return Screen(program, layout, spheres) if plain and not program.rules.checks else None
