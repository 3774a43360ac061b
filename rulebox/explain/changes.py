"""The smallest change that puts a rejected row inside one rule."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns, is_missing
from rulebox.engine.evaluator import evaluator
from rulebox.explain.checks import by_row, objects, plain_values
from rulebox.explain.edits import feature_named
from rulebox.explain.formula_search import Attempt, FormulaSearch, typical_value, unit_of
from rulebox.explain.score_search import ScoreSearch, scales_of
from rulebox.rules import (
    MAX_VALUE,
    Axes,
    Categories,
    Condition,
    Floats,
    Frozen,
    Interval,
    RuleSet,
    Sphere,
    Value,
    listed,
)

_Values: TypeAlias = dict[str, NDArray[Any]]

# Each is for the rows that the last left outside.
_ATTEMPTS = (
    Attempt(4),
    Attempt(5, wary=True),
    Attempt(8, wary=True),
    Attempt(4, wary=True, keeps_divisors=True),
    Attempt(4, wary=True, afresh=True),
    Attempt(12),
)
# So dear is a fixed axis that it moves only when nothing else would do, which is then refused.
_FIXED_UNIT = 1e-12
# A sphere's surface is irrational, so values on it are moved inwards to this many digits of the
# sphere's reach. They can then be printed, and typed back in, exactly.
_SURFACE_DIGITS = 4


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


def fixed_columns(rules: RuleSet, names: Iterable[str] | str | None) -> tuple[str, ...]:
    """The columns that the user keeps out of changes. A derived feature stands for its inputs."""
    asked = [names] if isinstance(names, str) else () if names is None else names
    return tuple(f.name for f in rules.columns_behind(feature_named(rules, n) for n in asked))


def measure_text(rules: RuleSet, fixed: Collection[str] = ()) -> str:
    spreads = [f.reference and f.reference.sd for f in rules.used_features if f.kind == "number"]
    unit = "in standard deviations" if any(spreads) else "in its own units"
    if any(spreads) and not all(spreads):
        unit += " (in its own units if it never varied)"
    if rules.scoring:
        unit = "over the spread that the model gives its column"
    return (
        f"The size of a change adds up each number's move {unit}, "
        "and 1 for any other edit, such as changing a category or filling in a missing value."
        + " It is searched for, so a smaller one may exist." * bool(rules.scoring)
        + f" No change touches {listed(list(fixed))}." * bool(fixed)
    )


class Changer:
    def __init__(self, rules: RuleSet, fixed: Collection[str]) -> None:
        self._rules = rules
        self.has_fixed = bool(fixed)
        # A row does not become another machine's.
        self._fixed = {*fixed, *filter(None, [rules.selector])}
        self._features = {feature.name: feature for feature in rules.features}
        self._run, self._lowered = evaluator(rules).run, evaluator(rules).program.regions
        self._scales = scales_of(rules) if rules.scoring else {}

    def into(self, position: int, rows: Columns) -> list[Change | None]:
        """A change for each rejected row, or None where no way into the rule is found."""
        rules, rule = self._rules, self._rules.rules[position]
        values = self._meeting_conditions(position, rows)
        if rules.scoring:
            values = self._rescored(position, rows, Columns(values, rows.rows))
        elif any(self._features[name].formula for name in rule.region.features(rules.names)):
            values |= self._searched(position, Columns(values, rows.rows))
        elif isinstance(rule.region, Sphere):
            values |= self._moved_inside(position, rule.region, Columns(values, rows.rows))
        changed = Columns(values, rows.rows)
        edited, costs = self._differences(rows, changed)
        # The rules have the last word: a change that they still reject is never offered.
        allowed = self._inside(position, changed)
        allowed &= ~edited[:, [name in self._fixed for name in rows.names]].any(axis=1)
        labels, sizes = rules.predict(changed).tolist(), costs.sum(axis=1).tolist()
        found = zip(allowed, labels, sizes, _edits(rows, changed, edited, costs), strict=True)
        return [
            Change(rule.id, label, size, edits) if is_allowed else None
            for is_allowed, label, size, edits in found
        ]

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
                scale = self._scales.get(name)
                unit = scale.unit if scale else unit_of(self._features[name])
                moves = np.abs(after - before) / unit
                costs[is_move, at] = moves[is_move]
        return edited, np.where(edited, costs, 0.0)

    def _meeting_conditions(self, position: int, rows: Columns) -> _Values:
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
            scale = self._scales.get(feature.name)
            typical = scale.typical if scale else typical_value(feature)
            return np.clip(np.where(usable, column, typical), *condition.span)
        if isinstance(condition, Categories):
            named = set(condition.values)
            known = (v for v in self._known[feature.name] if (v in named) != condition.excluded)
            return objects([next(known, None)])
        return np.nan if feature.kind == "number" else None

    def _moved_inside(self, position: int, region: Sphere, rows: Columns) -> _Values:
        """The axes of a joint test, moved to pass it."""
        axes = region.axes(self._rules.names)
        given = rows.select(axes.names).numbers()
        units = np.array([unit_of(self._features[name]) for name in axes.names])
        units[[name in self._fixed for name in axes.names]] *= _FIXED_UNIT
        start = np.where(np.abs(given) <= MAX_VALUE, given, axes.centre)
        moved = nearest_in_sphere(region, axes, start, units)
        # Floats may be too sparse for a tiny region, which then holds only its centre.
        tried = Columns({**rows.arrays, **dict(zip(axes.names, moved.T, strict=True))}, rows.rows)
        moved[~self._inside(position, tried)] = axes.centre
        moved[np.isnan(given) & np.isin(axes.names, axes.may_be_missing)] = np.nan
        return dict(zip(axes.names, moved.T, strict=True))

    def _searched(self, position: int, rows: Columns) -> _Values:
        """The columns behind formulas and axes, moved together, one row at a time."""
        search = FormulaSearch(self._rules, self._rules.rules[position].region, self._fixed)
        given = rows.select(search.names).numbers()
        moved = given.copy()
        values = dict(zip(search.names, moved.T, strict=True))
        tests = self._lowered[position].tests
        plain = [test for c, test in tests.items() if self._features[c.feature].formula is None]
        hopeful = self._run(rows, plain, bool).all(axis=1)
        for attempt in _ATTEMPTS if search.names else ():
            outside = ~self._inside(position, Columns({**rows.arrays, **values}, rows.rows))
            for row in np.flatnonzero(outside & hopeful):
                moved[row] = search.moved(given[row], attempt)
        return values

    def _rescored(self, position: int, given: Columns, start: Columns) -> _Values:
        """The columns, moved until the score has the rule's outcome, one row at a time."""
        search = ScoreSearch(self._rules, position, self._scales, self._known, self._fixed)
        values = {name: column.copy() for name, column in start.arrays.items()}
        for at in range(given.rows):
            for name, value in search.moved(given.row(at), start.row(at)).items():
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
    row, column, names = row[order], column[order], objects(before.names)
    old, new = np.empty(len(row), dtype=object), np.empty(len(row), dtype=object)
    for at, cells in groups(column):
        old[cells] = plain_values(before[names[at]][row[cells]])
        new[cells] = plain_values(after[names[at]][row[cells]])
    return by_row(Edit, [names[column], old, new], edited)


def groups(keys: NDArray[Any]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each distinct key, with the positions that hold it."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(map(int, distinct), np.split(order, starts)[1:], strict=True)


def nearest_in_sphere(sphere: Sphere, axes: Axes, points: Floats, units: Floats) -> Floats:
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
    capped = np.square(prices)[order][:, ::-1].cumsum(axis=1)[:, ::-1]
    level = ((threshold - _sums_before(squares)) / capped).max(axis=1, keepdims=True)
    return np.asarray(np.minimum(offsets, np.sqrt(level) * prices))


def _keep_manhattan(offsets: Floats, prices: Floats, threshold: float) -> Floats:
    """The same for a plain sum: the dearest offsets are kept until the threshold is spent."""
    order = np.lexsort((offsets, np.broadcast_to(-prices, offsets.shape)))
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
