"""The smallest change that puts a rejected row inside one rule.

Each column is first moved to meet its own condition. A sphere then has a closed form, formulas take
a solver, and a score is searched by trial, in `scores`.
"""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, assert_never

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.checks import mended
from rulebox.engine.columns import (
    Columns,
    group_positions,
    is_missing,
    nan_as_none,
    object_array,
    records_by_row,
    with_date_texts,
)
from rulebox.engine.evaluator import evaluator
from rulebox.explain.edits import feature_named
from rulebox.explain.scores import ScoreSearch, scales_of
from rulebox.rules import (
    MAX_VALUE,
    Axes,
    Categories,
    Condition,
    Feature,
    Floats,
    Formula,
    Frozen,
    InputError,
    Interval,
    Operation,
    OrderedList,
    Regions,
    RuleSet,
    Score,
    Shape,
    Sphere,
    Value,
    admits_missing,
    calculate,
    formula_inputs,
    listed,
)

_Values: TypeAlias = dict[str, NDArray[Any]]
_Names: TypeAlias = Iterable[str] | str | None

# So dear is a fixed axis that it moves only when nothing else would do, which is then refused.
_FIXED_UNIT = 1e-12
# A sphere's surface is irrational, so values on it are moved inwards to this many digits of the
# sphere's reach. They can then be printed, and typed back in, exactly.
_SURFACE_DIGITS = 4


# An imaginary step this small gives a formula's slope to full precision, with no subtraction.
_STEP = 1e-20j
# A value that has to be filled in anyway moves almost for free.
_FILLED_PRICE = 1e-3
# Rounds off the corners of a Manhattan distance, from outside, as a share of the radius.
_SMOOTHING = 1e-4
# The solver's time grows with the cube of the columns that it may move.
_MOST_MOVED = 80


class Attempt(NamedTuple):
    """The settings of one run of a `FormulaSearch`.

    A move is rounded to ``digits`` of its column's unit, and a ``wary`` attempt aims far enough
    inside to allow for that. One made ``afresh`` sets out from a typical row, in case a pole lies
    between this one and the region. One that ``keeps_divisors`` cannot slide into a pole, where
    the moves get ever smaller and none arrives.
    """

    digits: int
    wary: bool = False
    afresh: bool = False
    keeps_divisors: bool = False


# Each is for the rows that the last left outside.
_ATTEMPTS = (
    Attempt(4),
    Attempt(5, wary=True),
    Attempt(8, wary=True),
    Attempt(4, wary=True, keeps_divisors=True),
    Attempt(4, wary=True, afresh=True),
    Attempt(12),
)


class Edit(Frozen, frozen=True, gc=False):
    """One value of a row, and what to set it to. None stands for a missing value."""

    feature: str
    value: Value | None
    to: Value | None


class Change(Frozen, frozen=True, gc=False):
    """Edits that put a rejected row inside ``rule``, after which the rules answer ``label``.

    The rule is that of the row's reasons. ``size`` is in the measure that `Reasons.measure` states.
    """

    rule: int
    label: Value
    size: float
    edits: tuple[Edit, ...]


class ChangeLimits(NamedTuple):
    """The columns that a change may not touch, may only raise, and may only lower."""

    fixed: tuple[str, ...] = ()
    only_up: tuple[str, ...] = ()
    only_down: tuple[str, ...] = ()

    @property
    def directions(self) -> dict[str, float]:
        """1 or -1 for each column that may move one way only."""
        return dict.fromkeys(self.only_up, 1.0) | dict.fromkeys(self.only_down, -1.0)

    def with_groups(self, rules: RuleSet, groups: Iterable[str]) -> "ChangeLimits":
        """These limits, with the group columns fixed too: nobody is told to leave their group."""
        named = {name.strip().casefold() for name in groups}
        columns = [f.name for f in rules.used_features if f.name.strip().casefold() in named]
        return self._replace(fixed=tuple(dict.fromkeys([*self.fixed, *columns])))


NO_LIMITS = ChangeLimits()


def change_limits(
    rules: RuleSet, fixed: _Names, only_up: _Names, only_down: _Names
) -> ChangeLimits:
    """The limits that a user names. A fixed derived feature stands for its inputs."""
    up, down = _features_named(rules, only_up), _features_named(rules, only_down)
    for feature in (*up, *down):
        if feature.kind != "number" or feature.formula is not None:
            raise InputError(
                f"--only-up and --only-down take a column of numbers, and {feature.name!r} is not "
                "one; keep it as it is with --fixed"
            )
    both = [feature for feature in up if feature in down]
    kept = rules.columns_behind([*_features_named(rules, fixed), *both])
    kept += [f for f in rules.used_features if f.window and f.window.of in {k.name for k in kept}]
    return ChangeLimits(
        tuple(feature.name for feature in kept),
        tuple(feature.name for feature in up if feature not in kept),
        tuple(feature.name for feature in down if feature not in kept),
    )


def _features_named(rules: RuleSet, names: _Names) -> list[Feature]:
    if names is None:
        return []
    asked = [names] if isinstance(names, str) else dict.fromkeys(names)
    return [feature_named(rules, name) for name in asked]


def measure_text(rules: RuleSet, limits: ChangeLimits) -> str:
    """Sentences on how the size of a change is measured."""
    spreads = [f.reference and f.reference.sd for f in rules.used_features if f.kind == "number"]
    remarks = ["A mean or a movement counts as a value of its own."] if rules.windows else []
    if is_score := isinstance(rules.body, Score):
        remarks.append("It is searched for, so a smaller one may exist.")
    if is_score and not all(spreads):
        unit = "over the spread that the model gives its column"
    elif not any(spreads):
        unit = "in its own units"
    elif all(spreads):
        unit = "in standard deviations"
    else:
        unit = "in standard deviations (in its own units if it never varied)"
    for verb, names in zip(("touches", "lowers", "raises"), limits, strict=True):
        if names:
            remarks.append(f"No change {verb} {listed(names)}.")
    measure = (
        f"The size of a change adds up each number's move {unit}, "
        "and 1 for any other edit, such as changing a category or filling in a missing value."
    )
    return " ".join([measure, *remarks])


class Changer:
    """Finds changes for the rows of one rule set, within the ``limits``."""

    def __init__(self, rules: RuleSet, limits: ChangeLimits) -> None:
        self._rules = rules
        self.has_limits, self._directions = any(limits), limits.directions
        # A row does not become another machine's.
        self._fixed = {*limits.fixed, *rules.selectors}
        self._features = rules.by_name
        self._run, self._lowered = evaluator(rules).run, evaluator(rules).program.regions
        numbers = [feature for feature in rules.features if feature.kind == "number"]
        self._units = {feature.name: _unit(feature) for feature in numbers}
        self._typical = {feature.name: _typical_value(feature) for feature in numbers}
        match rules.body:
            case Regions() | OrderedList():
                self._move = self._move_into_region
            case Score(scoring):
                self._scales = scales_of(rules, scoring)
                self._units |= {name: scale.unit for name, scale in self._scales.items()}
                self._typical |= {name: scale.typical for name, scale in self._scales.items()}
                self._move = self._move_score
            case _:
                assert_never(rules.body)

    def into(self, position: int, rows: Columns) -> list[Change | None]:
        """A change for each rejected row, or None where no way into the rule is found."""
        rules, rule = self._rules, self._rules.rules[position]
        start = Columns(self._meet_conditions(position, self._keep_checks(rows)), rows.rows)
        changed = Columns({**start.arrays, **self._move(position, rows, start)}, rows.rows)
        changed = self._keep_checks(changed)
        edited, costs = self._differences(rows, changed)
        # The rules have the last word: a change that they still reject is never offered.
        allowed = self._inside(position, changed) & ~evaluator(rules).broken(changed).any(axis=1)
        allowed &= ~edited[:, [name in self._fixed for name in rows.names]].any(axis=1)
        for name in self._directions.keys() & rows.names:
            # A missing value may be filled in with any number, but none may be cleared.
            allowed &= np.isnan(rows[name]) | (
                self._directions[name] * changed[name] >= self._directions[name] * rows[name]
            )
        labels, sizes = evaluator(rules).label(changed).tolist(), costs.sum(axis=1).tolist()
        before, after = with_date_texts(rules, rows), with_date_texts(rules, changed)
        found = zip(allowed, labels, sizes, _edits(before, after, edited, costs), strict=True)
        return [
            Change(rule.id, label, size, edits) if is_allowed else None
            for is_allowed, label, size, edits in found
        ]

    def _keep_checks(self, rows: Columns) -> Columns:
        """The rows, with the column of each broken check set to what it should hold."""
        tests = evaluator(self._rules).program.gate.tests
        for check, test in zip(self._rules.checks, tests, strict=True):
            broken = ~self._run(rows, [test], bool)[:, 0]
            if broken.any() and check.column not in self._fixed:
                column = rows[check.column].copy()
                column[broken] = mended(check, rows.take(broken))
                rows = Columns({**rows.arrays, check.column: column}, rows.rows)
        return rows

    def _inside(self, position: int, rows: Columns) -> NDArray[np.bool_]:
        return self._run(rows, [self._lowered[position].inside], bool)[:, 0]

    def _differences(self, old: Columns, new: Columns) -> tuple[NDArray[np.bool_], NDArray[Any]]:
        """Rows by columns: which values were edited, and at what cost."""
        edited = np.zeros((old.rows, len(old.names)), dtype=bool)
        costs = np.ones(edited.shape)
        for at, (name, before) in enumerate(old.arrays.items()):
            if (after := new[name]) is before:
                continue
            edited[:, at] = (before != after) & ~(is_missing(before) & is_missing(after))
            if self._features[name].kind == "number":
                is_move = (np.abs(before) <= MAX_VALUE) & ~np.isnan(after)
                moves = np.abs(after - before) / self._units[name]
                costs[is_move, at] = moves[is_move]
        return edited, np.where(edited, costs, 0.0)

    def _meet_conditions(self, position: int, rows: Columns) -> _Values:
        """The columns, each changed on its own to meet its condition."""
        tests = self._lowered[position].tests
        conditions = [c for c in tests if self._features[c.feature].formula is None]
        met = self._run(rows, [tests[condition] for condition in conditions], bool)
        values = dict(rows.arrays)
        for condition, holds in zip(conditions, met.T, strict=True):
            if not holds.all() and condition.feature not in self._fixed:
                column = rows[condition.feature]
                values[condition.feature] = np.where(holds, column, self._target(condition, column))
        return values

    def _target(self, condition: Condition, column: NDArray[Any]) -> Any:
        """What each value becomes if it fails the condition."""
        feature = self._features[condition.feature]
        if isinstance(condition, Interval):
            usable = np.abs(column) <= MAX_VALUE
            return np.clip(np.where(usable, column, self._typical[feature.name]), *condition.span)
        if isinstance(condition, Categories):
            named = set(condition.values)
            known = (v for v in self._known[feature.name] if (v in named) != condition.excluded)
            return object_array([next(known, None)])
        return np.nan if feature.kind == "number" else None

    def _move_into_region(self, position: int, given: Columns, start: Columns) -> _Values:
        region = self._rules.rules[position].region
        if any(self._features[name].formula for name in region.features(self._rules.names)):
            return self._move_formulas(position, start)
        if isinstance(region, Sphere):
            return self._move_into_sphere(position, region, start)
        return {}

    def _move_into_sphere(self, position: int, region: Sphere, rows: Columns) -> _Values:
        """The sphere's axes, moved inside it."""
        axes = region.axes(self._rules.names)
        given = rows.select(axes.names).numbers()
        units = np.array([self._units[name] for name in axes.names])
        start = np.where(np.abs(given) <= MAX_VALUE, given, axes.centre)
        directions = np.array([self._directions.get(name, 0.0) for name in axes.names])
        is_held = np.array([name in self._fixed for name in axes.names]) | (
            directions * (axes.centre - start) < 0
        )
        moved = _nearest_in_sphere(region, axes, start, np.where(is_held, _FIXED_UNIT, 1) * units)
        # Floats may be too sparse for a tiny region, which then holds only its centre.
        tried = Columns({**rows.arrays, **dict(zip(axes.names, moved.T, strict=True))}, rows.rows)
        moved[~self._inside(position, tried)] = axes.centre
        moved[np.isnan(given) & np.isin(axes.names, axes.may_be_missing)] = np.nan
        return dict(zip(axes.names, moved.T, strict=True))

    def _move_formulas(self, position: int, rows: Columns) -> _Values:
        """The columns behind formulas and axes, moved together, one row at a time."""
        region = self._rules.rules[position].region
        search = FormulaSearch(self._rules, region, self._fixed, self._directions)
        given = rows.select(search.names).numbers()
        moved = given.copy()
        values = dict(zip(search.names, moved.T, strict=True))
        tests = self._lowered[position].tests
        plain = [test for c, test in tests.items() if self._features[c.feature].formula is None]
        hopeful = self._run(rows, plain, bool).all(axis=1)
        for attempt in _ATTEMPTS if search.names else ():
            outside = ~self._inside(position, Columns({**rows.arrays, **values}, rows.rows))
            for row in np.flatnonzero(outside & hopeful):
                moved[row] = search.move(given[row], attempt)
        return values

    def _move_score(self, position: int, given: Columns, start: Columns) -> _Values:
        """The columns, moved until the score has the rule's outcome, one row at a time."""
        search = ScoreSearch(
            self._rules, position, self._scales, self._known, self._fixed, self._directions
        )
        values = {name: column.copy() for name, column in start.arrays.items()}
        for at in range(given.rows):
            for name, value in search.move(given.row(at), start.row(at)).items():
                values[name][at] = value
        return values

    @cached_property
    def _known(self) -> dict[str, dict[Value, object]]:
        """Every category that the rules have heard of, with the commonest first."""
        known: dict[str, dict[Value, object]] = {}
        for feature in self._rules.features:
            known[feature.name] = dict(feature.reference.counts if feature.reference else ())
            if feature.category_type == "boolean":
                known[feature.name] |= dict.fromkeys((False, True))
        for condition in self._rules.conditions:
            if isinstance(condition, Categories):
                known[condition.feature] |= dict.fromkeys(condition.values)
        return known


def _edits(
    before: Columns, after: Columns, edited: NDArray[np.bool_], costs: NDArray[Any]
) -> list[tuple[Edit, ...]]:
    """Each row's edits, with the largest first."""
    row, column = np.nonzero(edited)
    order = np.lexsort((-costs[row, column], row))
    row, column, names = row[order], column[order], object_array(before.names)
    old, new = np.empty(len(row), dtype=object), np.empty(len(row), dtype=object)
    for at, cells in group_positions(column):
        old[cells] = nan_as_none(before[names[at]][row[cells]])
        new[cells] = nan_as_none(after[names[at]][row[cells]])
    return records_by_row(Edit, [names[column], old, new], edited)


def _nearest_in_sphere(sphere: Sphere, axes: Axes, points: Floats, units: Floats) -> Floats:
    """Rows by axes: the points, moved inside the sphere by the fewest ``units`` in all."""
    _, centre, weights, radius, _ = axes
    offsets = np.abs(points - centre) * weights
    keep = _keep_euclidean if sphere.metric == "euclidean" else _keep_manhattan
    kept = keep(offsets, 1 / (weights * units), sphere.threshold * (1 - 1e-9))
    surface = centre + np.sign(points - centre) * kept / weights
    return np.where(kept < offsets, _round_towards(surface, centre, radius / weights), points)


def _keep_euclidean(offsets: Floats, prices: Floats, threshold: float) -> Floats:
    """The offsets within the threshold that give up least, at a price for each unit given up.

    At the optimum each is ``min(offset, level * price)`` for one level. The sum of their squares
    is the least, over k, of the sum with all but k offsets capped, so the level is the greatest
    that any k allows.
    """
    order = np.argsort(offsets / prices, axis=1)
    squares = np.square(np.take_along_axis(offsets, order, axis=1))
    capped = np.square(np.take_along_axis(prices, order, axis=1))[:, ::-1].cumsum(axis=1)[:, ::-1]
    level = ((threshold - _sums_before(squares)) / capped).max(axis=1, keepdims=True)
    return np.asarray(np.minimum(offsets, np.sqrt(level) * prices))


def _keep_manhattan(offsets: Floats, prices: Floats, threshold: float) -> Floats:
    """The same for a plain sum: the dearest offsets are kept until the threshold is spent."""
    order = np.lexsort((offsets, -prices))
    left = threshold - _sums_before(np.take_along_axis(offsets, order, axis=1))
    return np.clip(np.take_along_axis(left, np.argsort(order), axis=1), 0.0, offsets)


def _sums_before(terms: Floats) -> Floats:
    sums = np.zeros_like(terms)
    np.cumsum(terms[:, :-1], axis=1, out=sums[:, 1:])
    return sums


def _round_towards(values: Floats, centre: Floats, reach: Floats) -> Floats:
    places: Floats = _SURFACE_DIGITS - 1 - np.floor(np.log10(np.where(reach, reach, 1.0)))
    # Powers of ten above 1 are exact and those below are not, so only the first kind is used.
    up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
    steps = values * up / down
    below, above = np.floor(steps) * down / up, np.ceil(steps) * down / up
    return np.where(values > centre, np.fmax(below, centre), np.fmin(above, centre))


def _unit(feature: Feature) -> float:
    return (feature.reference and feature.reference.sd) or 1.0


def _typical_value(feature: Feature) -> float:
    return feature.reference.median if feature.reference and feature.quantiles else 1.0


class FormulaSearch:
    """Finds real columns that satisfy a region with derived features, which no closed form does.

    It moves the columns ``names`` by the fewest units in all, only in their ``directions``, and
    leaves ``fixed`` ones alone.
    With linear formulas the problem is convex, so the least is found. Otherwise it is a local one.
    Of very many columns, only those that bear most on the failing tests are moved.
    """

    def __init__(
        self, rules: RuleSet, region: Shape, fixed: Collection[str], directions: Mapping[str, float]
    ) -> None:
        features = rules.by_name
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
        self._directions = np.array([directions.get(name, 0.0) for name in self.names])
        self._divides = np.isin(self.names, [n for f in self._formulas for n in _divisors(f)])
        self._units = np.array([_unit(column) for column in columns])
        spans = [intervals.get(name, Interval(name)).span for name in self.names]
        self._spans = np.array(spans).T
        centre = dict(zip(self._axes.names, self._axes.centre, strict=True))
        typical = [centre.get(column.name, _typical_value(column)) for column in columns]
        self._typical = np.clip(typical, *self._spans)

    def move(self, row: Floats, attempt: Attempt) -> Floats:
        """Move a row that already meets the conditions on its own columns, and round it."""
        from scipy.optimize import Bounds, minimize

        digits, wary, afresh, keeps_divisors = attempt
        filled = ~(np.abs(row) <= MAX_VALUE) & (self._needed | ~np.isnan(row))
        start = np.where(filled, self._typical, row)
        # Beside a division by zero there is no smallest move, so such a zero is replaced too.
        columns = dict(zip(self.names, start, strict=True))
        divides_by_zero = [
            not np.isfinite(calculate(formula, columns)) and not np.isnan(start[uses]).any()
            for formula, uses in zip(self._formulas, self._uses, strict=True)
        ]
        filled |= (start == 0) & self._free & self._uses[divides_by_zero].any(axis=0)
        start[filled] = self._typical[filled]
        absent = self._uses[:, np.isnan(start)].any(axis=1)
        free = np.flatnonzero(self._free & ~np.isnan(start) & ~(keeps_divisors & self._divides))
        if not len(free):
            return row
        if len(free) > _MOST_MOVED:
            room, slopes = self._linearise(start, free, 0.0, absent)
            pull = np.abs(slopes[room < 0] / room[room < 0, None]).sum(axis=0)
            free = np.sort(free[np.argsort(-pull, kind="stable")[:_MOST_MOVED]])
        units, origin = self._units[free], start[free]
        places = digits - 1 - np.floor(np.log10(units)).astype(int)
        # Each move is a rise less a fall, which makes their total size linear.
        signs = np.vstack([np.eye(len(free)), -np.eye(len(free))])

        def slacks(moves: Floats) -> tuple[Floats, Floats]:
            return self._linearise(start, free, moves @ signs, absent)

        low, high = (self._spans[:, free] - origin) / units
        is_barred = signs @ np.where(filled, 0.0, self._directions)[free] < 0
        most = np.where(is_barred, 0.0, np.concatenate([high, -low]))
        guess = np.zeros(len(signs))
        if afresh:
            guess = np.clip(signs @ ((self._typical[free] - origin) / units), 0, most)
        slopes = np.abs(slacks(guess)[1])
        scales = np.where(slopes.any(axis=1), slopes.sum(axis=1), 1.0)
        leeway = 2 * (slopes @ (10.0**-places / units)) / scales if wary else 0.0
        prices = np.tile(np.where(filled[free], _FILLED_PRICE, 1.0), 2)
        inside = {
            "type": "ineq",
            "fun": lambda moves: slacks(moves)[0] / scales - leeway,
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

    def _linearise(self, row: Floats, free: Any, shifts: Any, absent: Any) -> tuple[Floats, Floats]:
        """The slacks once the ``free`` columns shift by so many units, and their slopes there."""
        units = self._units[free]
        points = np.tile(row[:, None], len(free)).astype(complex)
        points[free] += (units * shifts)[:, None] + np.diag(units * _STEP)
        found = self._slacks(points, absent)
        return found.real[:, 0], found.imag / _STEP.imag

    def _slacks(self, points: Any, absent: Any) -> Any:
        """Tests by points, for columns by points. A point is inside where none is below zero."""
        columns = dict(zip(self.names, points, strict=True))
        values = np.array([calculate(formula, columns) for formula in self._formulas])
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


def _divisors(formula: Formula) -> set[str]:
    """The columns that stand anywhere under a division."""
    if not isinstance(formula, Operation):
        return set()
    under = formula_inputs(formula.right) if formula.op == "/" else ()
    return {*under, *_divisors(formula.left), *_divisors(formula.right)}
