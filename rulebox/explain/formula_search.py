"""Real columns that satisfy a region with derived features, which no closed form gives."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from rulebox.rules import (
    MAX_VALUE,
    OPERATIONS,
    QUANTILE_LEVELS,
    Feature,
    Floats,
    Formula,
    Interval,
    Operation,
    RuleSet,
    Shape,
    admits_missing,
    formula_inputs,
)

# An imaginary step this small gives a formula's slope to full precision, with no subtraction.
_STEP = 1e-20j
# A value that has to be filled in anyway moves almost for free.
_FILLED_PRICE = 1e-3
# Rounds off the corners of a Manhattan distance, from outside, as a share of the radius.
_SMOOTHING = 1e-4
# The solver's time grows with the cube of the columns that it may move.
_MOST_MOVED = 80


def calculated(formula: Formula, values: Mapping[str, Any]) -> Any:
    """Plain arithmetic, on complex numbers too. It guides a search, and decides nothing."""
    if isinstance(formula, Operation):
        sides = calculated(formula.left, values), calculated(formula.right, values)
        return OPERATIONS[formula.op](*sides)
    return values[formula] if isinstance(formula, str) else formula


def _divisors(formula: Formula) -> set[str]:
    """The columns that stand anywhere under a division."""
    if not isinstance(formula, Operation):
        return set()
    under = formula_inputs(formula.right) if formula.op == "/" else ()
    return {*under, *_divisors(formula.left), *_divisors(formula.right)}


def unit_of(feature: Feature) -> float:
    return (feature.reference and feature.reference.sd) or 1.0


def typical_value(feature: Feature) -> float:
    quantiles = feature.reference.quantiles if feature.reference else ()
    return quantiles[QUANTILE_LEVELS.index(0.5)] if quantiles else 1.0


class Attempt(NamedTuple):
    """``digits`` are those of a column's unit that a move is rounded to.

    A ``wary`` attempt aims far enough inside to allow for that. One made ``afresh`` sets out from
    a typical row, in case a pole lies between this one and the region. One that
    ``keeps_divisors`` cannot slide into a pole, where the moves get ever smaller and none arrives.
    """

    digits: int
    wary: bool = False
    afresh: bool = False
    keeps_divisors: bool = False


class FormulaSearch:
    """Moves the columns ``names`` by the fewest units in all, and leaves ``fixed`` ones alone.

    With linear formulas the problem is convex, so the least is found. Otherwise it is a local one.
    Of very many columns, only those that bear most on the failing tests are moved.
    """

    def __init__(self, rules: RuleSet, region: Shape, fixed: Collection[str]) -> None:
        features = {feature.name: feature for feature in rules.features}
        self._axes, self._squared = region.axes(rules.names), region.norm == "euclidean"
        intervals = {c.feature: c for c in region.conditions if isinstance(c, Interval)}
        bounded = [c for name, c in intervals.items() if features[name].formula is not None]
        tested = [features[name] for name in (*(c.feature for c in bounded), *self._axes.names)]
        columns = rules.columns_behind(tested)
        self.names = [column.name for column in columns]
        self._formulas = [f.name if f.formula is None else f.formula for f in tested]
        self._low, self._high = np.reshape([c.span for c in bounded], (-1, 2)).T
        optional = {*self._axes.may_be_missing, *(c.feature for c in bounded if admits_missing(c))}
        self._uses = np.array([np.isin(self.names, formula_inputs(f)) for f in self._formulas])
        self._needed = self._uses[[f.name not in optional for f in tested]].any(axis=0)
        self._free = np.array([name not in fixed for name in self.names])
        self._divides = np.isin(self.names, [n for f in self._formulas for n in _divisors(f)])
        self._units = np.array([unit_of(column) for column in columns])
        spans = [intervals.get(name, Interval(name)).span for name in self.names]
        self._spans = np.array(spans).T
        centre = dict(zip(self._axes.names, self._axes.centre, strict=True))
        typical = [centre.get(column.name, typical_value(column)) for column in columns]
        self._typical = np.clip(typical, *self._spans)

    def moved(self, row: Floats, attempt: Attempt) -> Floats:
        """The row, which meets its own columns' conditions, moved and rounded."""
        from scipy.optimize import Bounds, minimize

        digits, wary, afresh, keeps_divisors = attempt
        filled = ~(np.abs(row) <= MAX_VALUE) & (self._needed | ~np.isnan(row))
        start = np.where(filled, self._typical, row)
        # Beside a division by zero there is no smallest move, so such a zero is replaced too.
        columns = dict(zip(self.names, start, strict=True))
        divides_by_zero = [
            not np.isfinite(calculated(formula, columns)) and not np.isnan(start[uses]).any()
            for formula, uses in zip(self._formulas, self._uses, strict=True)
        ]
        filled |= (start == 0) & self._free & self._uses[divides_by_zero].any(axis=0)
        start[filled] = self._typical[filled]
        absent = self._uses[:, np.isnan(start)].any(axis=1)
        free = np.flatnonzero(self._free & ~np.isnan(start) & ~(keeps_divisors & self._divides))
        if not len(free):
            return row
        if len(free) > _MOST_MOVED:
            room, slopes = self._linearised(start, free, 0.0, absent)
            pull = np.abs(slopes[room < 0] / room[room < 0, None]).sum(axis=0)
            free = np.sort(free[np.argsort(-pull, kind="stable")[:_MOST_MOVED]])
        units, origin = self._units[free], start[free]
        places = digits - 1 - np.floor(np.log10(units)).astype(int)
        # Each move is a rise less a fall, which makes their total size linear.
        signs = np.vstack([np.eye(len(free)), -np.eye(len(free))])

        def slacks(moves: Floats) -> tuple[Floats, Floats]:
            return self._linearised(start, free, moves @ signs, absent)

        low, high = (self._spans[:, free] - origin) / units
        most = np.concatenate([high, -low])
        guess = np.maximum(signs @ ((self._typical[free] - origin) / units), 0) * afresh
        slopes = np.abs(slacks(guess)[1])
        scales = np.where(slopes.any(axis=1), slopes.sum(axis=1), 1.0)
        room = wary * 2 * (slopes @ (10.0**-places / units)) / scales
        prices = np.tile(np.where(filled[free], _FILLED_PRICE, 1.0), 2)
        inside = {
            "type": "ineq",
            "fun": lambda moves: slacks(moves)[0] / scales - room,
            "jac": lambda moves: slacks(moves)[1] @ signs.T / scales[:, None],
        }
        best = minimize(
            lambda moves: (prices @ moves, prices),
            guess,
            jac=True,
            method="SLSQP",
            bounds=Bounds(0, most),
            constraints=inside,
            options={"ftol": 1e-9, "maxiter": 500},
        )
        shifts = best.x @ signs
        for at in np.flatnonzero(np.abs(shifts) > 1e-3 * 10.0**-digits):
            # Rounded onwards, so that the formula that asked for the move is met.
            onwards = np.sign(shifts[at]) * 0.499 * 10.0 ** -places[at]
            target = round(float(origin[at] + shifts[at] * units[at] + onwards), int(places[at]))
            start[free[at]] = np.clip(target + 0.0, *self._spans[:, free[at]])
        return start

    def _linearised(
        self, row: Floats, free: Any, shifts: Any, absent: Any
    ) -> tuple[Floats, Floats]:
        """The slacks once the ``free`` columns shift by so many units, and their slopes there."""
        units = self._units[free]
        points = np.tile(row[:, None], len(free)).astype(complex)
        points[free] += (units * shifts)[:, None] + np.diag(units * _STEP)
        found = self._slacks(points, absent)
        return found.real[:, 0], found.imag / _STEP.imag

    def _slacks(self, points: Any, absent: Any) -> Any:
        """Tests by points, for columns by points. A point is inside where none is below zero."""
        columns = dict(zip(self.names, points, strict=True))
        values = np.array([calculated(formula, columns) for formula in self._formulas])
        bounded, axes = np.split(values, [len(self._low)])
        tested, left_out = ~absent[: len(bounded)], absent[len(bounded) :]
        slacks = [
            (bounded - self._low[:, None])[tested & np.isfinite(self._low)],
            (self._high[:, None] - bounded)[tested & np.isfinite(self._high)],
        ]
        if len(axes):
            _, centre, weights, radius, _ = self._axes
            squares = np.square((axes - centre[:, None]) * weights[:, None])[~left_out]
            parts = squares.sum(axis=0, keepdims=True) if self._squared else squares
            lengths = np.sqrt(parts + (_SMOOTHING * radius / len(axes)) ** 2)
            slacks.append(radius - lengths.sum(axis=0, keepdims=True))
        return np.vstack(slacks)
