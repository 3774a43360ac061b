"""Rows as points: one float for each used feature, with a category held as its place in a pool."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.checks import lower_where, mended
from rulebox.engine.columns import Columns
from rulebox.engine.evaluator import evaluator, with_derived
from rulebox.rules import (
    MAX_VALUE,
    MAX_WHOLE_CATEGORY,
    Box,
    Categories,
    Check,
    Equation,
    Feature,
    Floats,
    Interval,
    Linear,
    Lookup,
    OneOf,
    Present,
    RuleSet,
    Score,
    Scoring,
    Shape,
    Sign,
    Task,
    Tidying,
    Value,
    calculate,
)

_HALVINGS = 12
_NEWTON_STEPS = 30
_NUDGE = 1e-6
# How far from the middle of an interval, as a share of the way to its bound, is near enough.
_NEAR_ENOUGH = 0.7
_MENDING_ROUNDS = 3
_EQUATION_STEPS = 10
_MIDDLES_TRIED = 32
# Stands for the least positive amount, and is well within an equation's tolerance of zero.
_LEAST_AMOUNT = 1e-6
# In seconds: from 1971 to 2037, which every engine's timestamps can hold.
DATE_RANGE = (4e7, 2.1e9)

Points = NDArray[np.float64]

# Beyond this a number stands for "any", and a model that computes in float32 may refuse it.
HUGE = 1e30


def slopes(measure: Callable[[Floats], Floats], point: Floats, units: Floats) -> Floats:
    """Measures by axes: how each changes near a point, for a move of one unit."""
    found = (measure(point + np.diag(units) * _NUDGE) - measure(point[None])).T / _NUDGE
    return np.where(np.abs(found) < MAX_VALUE, found, 0.0)


def settled(space: "Space", point: Floats, region: Shape, held: Any = False) -> Floats:
    """A point well inside the region, by Newton's method from one that ignores the formulas.

    ``held`` marks the axes that keep their values.
    """

    def excess(points: Floats) -> Floats:
        strain, slack = _strain(space, points, region), 0.0 if region.norm else _NEAR_ENOUGH
        return np.asarray(strain - strain.clip(-slack, slack))

    units = np.where(held, 0.0, space.units(region))
    # A formula may have no slope, or no value, at a round point such as zero.
    point = point + units * np.linspace(1e-3, 2e-3, len(units))
    for _ in range(_NEWTON_STEPS):
        left = excess(point[None])[0]
        step = np.linalg.lstsq(slopes(excess, point, units), -left)[0] * units
        tried = point + step * 0.5 ** np.arange(_HALVINGS)[:, None]
        errors = np.square(excess(tried)).sum(axis=1)
        if not errors.min() < np.square(left).sum():
            break
        point = tried[errors.argmin()]
    return point


def drawn_in(space: "Space", points: Floats, region: Shape) -> Floats:
    """The points, each moved towards the region's middle until it is inside."""
    middle, moves = space.middle(region), space.units(region) > 0
    for _ in range(_HALVINGS):
        outside = np.abs(_strain(space, points, region)).max(axis=1, initial=0) > 1
        if not outside.any():
            break
        points = np.where(outside[:, None] & moves, (points + middle) / 2, points)
    return points


def within_checks(space: "Space", points: Floats, region: Shape, held: Any = False) -> Floats:
    """The points, moved inside the region until they keep the checks, as far as they can.

    ``held`` marks the axes, of all points or of each, that keep their values.
    """
    checks, given, left = space.rules.checks, points, math.inf
    is_free = ~np.broadcast_to(held, points.shape)
    for _ in range(_MENDING_ROUNDS if checks else 0):
        broken = evaluator(space.rules).broken(space.columns(points))
        # What a round did not lessen, a held value or a bound prevents.
        if not 0 < broken.sum() < left:
            break
        points, left = points.copy(), broken.sum()
        for check, rows in zip(checks, broken.T, strict=True):
            if rows.any() and not isinstance(check, Equation):
                points[rows, space.axis[check.column]] = _mended(space, points[rows], check)
        points = np.where(is_free, space.clipped(points, region), given)
        rows = broken.any(axis=1)
        points[rows] = _onto_equations(space, points[rows], region, is_free[rows])
    return points


def _mended(space: "Space", points: Floats, check: Check) -> Floats:
    """The coordinate of the check's column that keeps the check."""
    axis, pool = space.axis[check.column], space.pools.get(check.column)
    if isinstance(check, Present):
        return np.full(len(points), space.anywhere(Box(()), 1)[0, axis])
    if isinstance(check, Sign):
        sizes = np.maximum(np.abs(points[:, axis]) / 2, 0.0 if check.or_zero else 0.01)
        return -sizes if check.negative else sizes
    values = mended(check, space.columns(points))
    if pool is None:
        return values
    return np.array([pool.index(value) if value in pool else np.nan for value in values])


def _onto_equations(
    space: "Space", points: Floats, region: Shape, is_free: NDArray[np.bool_]
) -> Floats:
    """Newton's steps on all equations at once, since mending one alone breaks the next."""
    equations = [check for check in space.rules.checks if isinstance(check, Equation)]
    if not equations:
        return points
    applies = _applies(space, points)
    low, high = _room(space, points, region, applies)
    names = list(dict.fromkeys(name for e in equations for name in (e.column, *e.inputs)))
    axes = [space.axis[name] for name in names]
    values, low, high = points[:, axes], low[:, axes], high[:, axes]
    low, high = (np.where(is_free[:, axes], end, values) for end in (low, high))
    widths = space.widths(region)[axes] * (low < high)
    for _ in range(_EQUATION_STEPS):
        gaps = np.zeros((len(points), len(equations)))
        slope = np.zeros((*gaps.shape, len(names)))
        for at, equation in enumerate(equations):
            given = dict(zip(names, values.T, strict=True))
            for name in (equation.column, *equation.inputs):
                gap = calculate(equation.gap, given | {name: given[name] + 1e-20j})
                gap = np.where(applies[equation] & np.isfinite(gap), gap, 0) / equation.tolerance
                gaps[:, at], slope[:, at, names.index(name)] = gap.real, gap.imag * 1e20
        if np.abs(gaps).max() < 1e-3:
            break
        # A column that is pressed against a bound leaves the rest to the others.
        step = _least_step(slope, gaps, widths)
        is_stuck = np.where(step > 0, values >= high, values <= low)
        values = np.clip(values + _least_step(slope, gaps, widths * ~is_stuck), low, high)
    points = points.copy()
    points[:, axes] = values
    return points


def _least_step(slope: Floats, gaps: Floats, widths: Floats) -> Floats:
    """For each point, the shortest move that closes its gaps, measured in ``widths``."""
    scaled = np.nan_to_num(slope * widths[:, None]).clip(-HUGE, HUGE)
    sizes = np.linalg.norm(scaled, axis=2, keepdims=True).clip(1 / HUGE)
    scaled = scaled / sizes
    # The small ridge lets equations repeat or contradict one another.
    squares = scaled @ scaled.transpose(0, 2, 1) + 1e-9 * np.eye(gaps.shape[1])
    shares = np.linalg.solve(squares, -gaps[..., None].clip(-HUGE, HUGE) / sizes)
    return np.asarray(np.nan_to_num((shares * scaled).sum(axis=1) * widths))


def _applies(space: "Space", points: Floats) -> dict[Check, NDArray[np.bool_]]:
    """For each check, the points that it is about."""
    checks = space.rules.checks
    found = dict.fromkeys(checks, np.ones(len(points), dtype=bool))
    if tests := {check: lower_where(check.where) for check in checks if check.where}:
        chosen = evaluator(space.rules).run(space.columns(points), [*tests.values()], bool)
        found.update(zip(tests, chosen.T, strict=True))
    return found


def _room(
    space: "Space", points: Floats, region: Shape, applies: dict[Check, NDArray[np.bool_]]
) -> tuple[Floats, Floats]:
    """The least and greatest values that the region and the signs leave to each point."""
    low, high = (space.clipped(np.full(points.shape, end), region) for end in (-np.inf, np.inf))
    # A column whose values are listed has no room between them.
    is_listed = np.zeros(points.shape, dtype=bool)
    for check, rows in applies.items():
        axis = space.axis[check.column]
        if isinstance(check, Sign):
            least = 0.0 if check.or_zero else _LEAST_AMOUNT
            if check.negative:
                high[rows, axis] = high[rows, axis].clip(max=0.0 - least)
            else:
                low[rows, axis] = low[rows, axis].clip(min=least)
        elif isinstance(check, OneOf | Lookup):
            is_listed[rows] |= np.isin(space.names, [check.column, *check.inputs])
        if check.where:
            is_listed[rows, space.axis[check.where.column]] = True
    return np.where(is_listed, points, low), np.where(is_listed, points, high)


def _strain(space: "Space", points: Floats, region: Shape) -> Floats:
    """Points by tests: 0 well inside the region, and beyond ±1 where a point may be outside."""
    bounded = [each for each in region.conditions if isinstance(each, Interval)]
    names, centre, weights, radius, _ = region.axes(space.rules.names)
    own, joint = (space.values(points, each) for each in ([c.feature for c in bounded], names))
    low, high = np.array([each.span for each in bounded]).reshape(-1, 2).T
    scales = [min(each.low_scale, each.high_scale) for each in bounded]
    half = np.where(np.isfinite(high - low) & (high > low), (high - low) / 2, scales)
    gaps = (own - np.clip(own, low + half, high - half)) / half
    offsets = (joint - centre) * weights / (radius or 1.0) * len(names)
    return np.asarray(np.nan_to_num(np.hstack([gaps, offsets])).clip(-MAX_VALUE, MAX_VALUE))


class Space:
    def __init__(self, rules: RuleSet, suspects: Sequence[float | str] = ()) -> None:
        """``suspects`` are values to try in every feature that can hold them, with either sign."""
        self.rules = rules
        self.suspects = [sign * v for v in suspects if isinstance(v, float) for sign in (1, -1)]
        categories = [*suspects, *self.suspects, *(int(v) for v in self.suspects if v.is_integer())]
        self.rng = np.random.default_rng(0)
        self.names = [feature.name for feature in rules.used_features]
        self.axis = {name: at for at, name in enumerate(self.names)}
        self.checked_axes = [self.axis[feature.name] for feature in rules.checked_features]
        self._dates = [self.axis[f.name] for f in rules.used_features if f.is_date]
        named = rules.named_values
        self.pools: dict[str, list[Value]] = {}
        self.unseen: dict[str, list[Value]] = {}
        for feature in rules.used_features:
            if feature.kind == "category":
                known = list(dict.fromkeys([*named[feature.name], *_counted(feature)]))
                self.unseen[feature.name] = _unseen(
                    feature, known, [*categories, *_untidy(rules, feature)]
                )
                self.pools[feature.name] = known + self.unseen[feature.name]
        self._derived = {feature.name: feature for feature in rules.derived_features}
        self._score = rules.body if isinstance(rules.body, Score) else None
        self.splits = self._score.scoring.splits if self._score else ()
        self.trees = self._score.scoring.trees if self._score else ()
        self._scored_spans = _scored_spans(self._score.scoring) if self._score else {}
        # What crossing a bound can do at best: change the label (1), or reject the row (2).
        self.strongest_flip = 1 if rules.task is Task.CLASSIFY else 2
        self._middles: dict[Shape, Points] = {}
        self._low, self._high = self._span()

    def columns(self, points: Points) -> Columns:
        if self._dates:
            points = points.copy()
            points[:, self._dates] = np.floor(points[:, self._dates].clip(*DATE_RANGE))
        if not self.pools:
            return Columns.from_matrix(points, self.names)
        arrays: dict[str, NDArray[Any]] = dict(zip(self.names, points.T, strict=True))
        for name, pool in self.pools.items():
            places = np.nan_to_num(arrays[name], nan=-1).astype(np.intp)
            arrays[name] = np.array([*pool, None], dtype=object)[places]
        return Columns(arrays, len(points))

    def axes(self, region: Shape) -> list[int]:
        names = [name for name in region.features(self.rules.names) if name in self.axis]
        if self._score:
            return [*self.axis.values()]
        if derived := self.derived(region):
            names += [column.name for column in self.rules.columns_behind(derived)]
        return [self.axis[name] for name in dict.fromkeys(names)]

    def derived(self, region: Shape) -> list[Feature]:
        """Those that bound the region. A score's only have to exist."""
        bounded = self._derived and not self._score
        names = region.features(self.rules.names) if bounded else []
        return [self._derived[name] for name in names if name in self._derived]

    def intervals(self, region: Shape) -> list[Interval]:
        """Those on columns, and not on derived features."""
        return [c for c in region.conditions if isinstance(c, Interval) and c.feature in self.axis]

    def values(self, points: Points, names: Sequence[str]) -> Points:
        """Points by number features, derived or not."""
        derived = [self._derived[name] for name in names if name in self._derived]
        return with_derived(derived, self.columns(points)).select(names).numbers()

    def widths(self, region: Shape) -> Points:
        """How far each axis can move inside the region."""
        low, high = self.clipped(np.array([self._low, self._high]), region)
        reach = self.extent(region)[1]
        return np.where(reach > 0, reach, high - low)

    def units(self, region: Shape) -> Points:
        """A natural size for a move along each of the region's number axes, and 0 for others."""
        low, high = self.clipped(np.array([self._low, self._high]), region)
        reach, units = self.extent(region)[1], np.zeros(len(self.names))
        numbers = [axis for axis in self.axes(region) if self.names[axis] not in self.pools]
        units[numbers] = np.where(reach > 0, reach, (high - low) / 2)[numbers]
        return units

    def extent(self, region: Shape) -> tuple[Points, Points]:
        """The centre of a joint test, and its reach along each axis, which is 0 if unused.

        A region of no radius is given the reach that it would have at a radius of 1.
        """
        axes = region.axes(self.rules.names)
        centre, reach = np.zeros((2, len(self.names)))
        real = np.array([name in self.axis for name in axes.names], dtype=bool)
        used = [self.axis[name] for name in axes.names if name in self.axis]
        centre[used], reach[used] = axes.centre[real], (axes.radius or 1.0) / axes.weights[real]
        return centre, np.minimum(reach, MAX_VALUE)

    def clipped(self, points: Points, region: Shape) -> Points:
        """The nearest points that meet a box's intervals."""
        points = points.copy()
        for interval in self.intervals(region):
            along = points[..., self.axis[interval.feature]]
            low = -MAX_VALUE if interval.low is None else interval.low
            np.clip(along, low, MAX_VALUE if interval.high is None else interval.high, out=along)
        return points

    def middle(self, region: Shape) -> Points:
        point: Points = self._inside(region, np.full((1, len(self.names)), 0.5))[0]
        if not self.derived(region) and not self.rules.checks:
            return point
        if region not in self._middles:
            if self.derived(region):
                tried = settled(self, point, region)[None]
            else:
                # The very middle may have a listed value or a category that the checks rule out.
                tried = np.vstack([point, self.anywhere(region, _MIDDLES_TRIED)])
            tried = within_checks(self, tried, region)
            strain = np.abs(_strain(self, tried, region)).max(axis=1, initial=0)
            broken = evaluator(self.rules).broken(self.columns(tried)).sum(axis=1)
            self._middles[region] = tried[np.lexsort([strain, broken])[0]]
        return self._middles[region].copy()

    def scattered(self, region: Shape, count: int) -> Points:
        """Points inside a region. In a box they favour corners, where other rules reach least."""
        shares = self.rng.beta(0.3, 0.3, (count, len(self.names))) * 0.98 + 0.01
        points = self._inside(region, shares)
        points = drawn_in(self, points, region) if self.derived(region) else points
        return within_checks(self, points, region)

    def anywhere(self, region: Shape, count: int) -> Points:
        """Points that meet a region's conditions on columns, spread evenly."""
        return self._inside(region, self.rng.random((count, len(self.names))))

    def scored_points(self, count: int) -> Points:
        """Points that have a score, if any has: some as ordinary as can be, some far out."""
        if not self._score:
            return np.empty((0, len(self.names)))
        region = Box(self._score.conditions)
        middle, far = self.middle(region), self.anywhere(region, count)
        numbers = [name not in self.pools for name in self.names]
        sizes = self.rng.random((count, 1))
        points = np.where(numbers, middle + (far - middle) * sizes, far)
        spans = {name: span for name, span in self._scored_spans.items() if name not in self.axis}
        if not spans:
            return points
        # Nothing says where the columns of a mix, such as a principal component, usually lie.
        low, high = np.array([*spans.values()]).T
        shares = self.rng.uniform(-1, 1, (count, len(low)))
        targets = (low + high) / 2 + (high - low) * sizes * shares
        units = self.units(region)
        inverse = np.linalg.pinv(slopes(lambda at: self.values(at, [*spans]), middle, units))
        misses = np.nan_to_num(targets - self.values(points, [*spans])).clip(-HUGE, HUGE)
        return np.asarray(points + misses @ inverse.T * units)

    def _inside(self, region: Shape, shares: Points) -> Points:
        low, high = self.clipped(np.array([self._low, self._high]), region)
        points = self.clipped(low + shares * (high - low), region)
        for name, pool in self.pools.items():
            seen = len(pool) - len(self.unseen[name])
            points[:, self.axis[name]] = np.floor(shares[:, self.axis[name]] * seen)
        if (axes := region.axes(self.rules.names)).names:
            centre, reach = self.extent(region)
            offsets = (2 * shares - 1) * reach * (axes.radius > 0) / len(axes.names)
            points = np.where(reach > 0, centre + offsets, points)
        for condition in region.conditions:
            if (axis := self.axis.get(condition.feature)) is None:
                continue
            if isinstance(condition, Categories):
                places = self._admitted(condition)
                points[:, axis] = np.take(places, (shares[:, axis] * len(places)).astype(np.intp))
            elif not isinstance(condition, Interval):
                points[:, axis] = np.nan
        return points

    def _admitted(self, condition: Categories) -> list[float]:
        values, pool = set(condition.values), self.pools[condition.feature]
        places = [at for at, value in enumerate(pool) if (value in values) != condition.excluded]
        seen = [at for at in places if at < len(pool) - len(self.unseen[condition.feature])]
        return [*map(float, seen or places[:1])] or [math.nan]

    def _span(self) -> tuple[Points, Points]:
        """For each number feature, a range somewhat wider than all that the rules say of it."""
        low, high = np.full(len(self.names), np.nan), np.full(len(self.names), np.nan)
        for region in (rule.region for rule in self.rules.rules):
            centre, reach = self.extent(region)
            marks = np.where(reach > 0, centre + np.array([-reach, reach]), np.nan)
            for interval in self.intervals(region):
                marks[:, self.axis[interval.feature]] = interval.low, interval.high
            marks[np.abs(marks) > HUGE] = np.nan
            low, high = np.fmin(low, np.fmin(*marks)), np.fmax(high, np.fmax(*marks))
        for name, span in self._scored_spans.items():
            if name in self.axis:
                low[self.axis[name]], high[self.axis[name]] = span
        computed = (*self.rules.derived_features, *self.rules.checked_features)
        for feature in self.rules.columns_behind(computed):
            at = self.axis[feature.name]
            if np.isnan(low[at]) and feature.reference and feature.reference.quantiles:
                low[at], high[at] = feature.reference.quantiles[0], feature.reference.quantiles[-1]
            listed = self.rules.named_values[feature.name] if feature.kind == "number" else ()
            if np.isnan(low[at]) and listed:
                low[at], high[at] = min(map(float, listed)), max(map(float, listed))
        for at in self._dates:
            low[at], high[at] = 1.70e9, 1.71e9
        low, high = np.nan_to_num(low), np.nan_to_num(high)
        room = np.where(high > low, high - low, np.maximum(np.abs(low), 1.0)) / 2
        return low - room, high + room


def _scored_spans(scoring: Scoring) -> dict[str, tuple[float, float]]:
    """The range of each feature's splits, and that in which its weight can move the answer."""
    marks: dict[str, list[float]] = defaultdict(list)
    for condition in chain.from_iterable(scoring.splits):
        if isinstance(condition, Interval):
            marks[condition.feature] += [bound for bound in condition.span if abs(bound) < HUGE]
    gap = 1 + abs(scoring.cutoff or 0.0) + max(abs(each.base) for each in scoring.sums)
    for term in scoring.terms:
        if isinstance(term, Linear):
            reach = min(3 * term.spread if term.spread else gap / abs(term.weight), HUGE / 4)
            marks[term.feature] += [term.origin - reach, term.origin + reach]
    return {name: (min(found), max(found)) for name, found in marks.items() if found}


def _counted(feature: Feature) -> list[Value]:
    counts = feature.reference.counts if feature.reference else ()
    return [value for value, _ in counts if storable(feature, value)]


def _untidy(rules: RuleSet, feature: Feature) -> list[Value]:
    """Cells that the feature's tidying turns into another category, or into none."""
    tidying = rules.tidyings.get(feature.name, Tidying())
    whole = [int(code) for code in tidying.codes if code.is_integer()]
    return [*tidying.meanings, *(f" {cell}" for cell in tidying.meanings), *tidying.codes, *whole]


def storable(feature: Feature, value: Any) -> bool:
    """Whether a database column of the feature's own type can hold a category."""
    match feature.category_type:
        case "text":
            return type(value) is str and "\0" not in value
        case "integer":
            return type(value) is int and abs(value) < MAX_WHOLE_CATEGORY
        case "boolean":
            return type(value) is bool
    return type(value) is float


def _unseen(feature: Feature, known: Sequence[Any], suspects: Sequence[Value]) -> list[Value]:
    """Values that no rule names, above all those that a careless comparison takes for known."""
    values: list[Value]
    match feature.category_type:
        case "text":
            values = ["unseen", " ", *(v for k in known[:3] for v in (k.swapcase(), f"{k} "))]
        case "integer":
            values = [min(known, default=0) - 1, max(known, default=0) + 1]
        case "float":
            values = [0.5, *(math.nextafter(k, math.inf) for k in known[:3]), math.inf]
        case _:
            values = [False, True]
    values += [value for value in suspects if storable(feature, value)]
    return [value for value in dict.fromkeys(values) if value not in known]
