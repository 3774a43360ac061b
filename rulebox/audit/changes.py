"""The smallest change that gets a rejected row accepted."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulebox.audit.checks import by_row, objects, plain_values
from rulebox.rules import (
    MAX_VALUE,
    OUT_OF_RANGE_MARGIN,
    QUANTILE_LEVELS,
    Categories,
    Columns,
    Condition,
    Feature,
    Floats,
    Frozen,
    Interval,
    RuleSet,
    Value,
    evaluator,
)


class Edit(Frozen, frozen=True, gc=False):
    """One value of a row, and what to set it to. None stands for a missing value."""

    feature: str
    value: Value | None
    to: Value | None


class Change(Frozen, frozen=True, gc=False):
    """Edits that put a rejected row inside ``rule``, after which the rules answer ``label``.

    No rule can be reached at a smaller ``size``, in the measure that `Reasons.measure` states.
    """

    rule: int
    label: Value
    size: float
    edits: tuple[Edit, ...]


class _Repair(NamedTuple):
    """The columns that put rows inside a rule. ``edited`` and ``costs`` are rows by features."""

    names: list[str]
    values: list[NDArray[Any]]
    edited: NDArray[np.bool_]
    costs: Floats


def measure_text(rules: RuleSet) -> str:
    spreads = [_sd(f) for f in rules.used_features if f.kind == "number"]
    unit = "in standard deviations" if any(spreads) else "in its own units"
    if any(spreads) and not all(spreads):
        unit += " (in its own units if it never varied)"
    return (
        f"The size of a change adds up each number's move {unit}, "
        "and 1 for any other edit, such as changing a category or filling in a missing value."
    )


def _sd(feature: Feature) -> float | None:
    return feature.reference.sd if feature.reference else None


class Changer:
    def __init__(self, rules: RuleSet) -> None:
        self._rules = rules
        self._features = {feature.name: feature for feature in rules.features}
        self._units = {feature.name: _sd(feature) or 1.0 for feature in rules.features}
        self._run, self._lowered = evaluator(rules).run, evaluator(rules).program.regions
        self._choices: dict[Categories, list[Value | None]] = {}

    def smallest(self, rows: Columns, margins: Floats) -> list[Change | None]:
        """A change for each rejected row, or None where no rule names a way in.

        ``margins`` are those of the rows by each rule.
        """
        rules = self._rules
        sizes, chosen = self._cheapest(rows, margins)
        changed = {name: column.copy() for name, column in rows.arrays.items()}
        edits: list[tuple[Edit, ...]] = [()] * rows.rows
        for position, group in groups(chosen):
            before = rows.take(group)
            repair = self._repair(position, before)
            for name, values in zip(repair.names, repair.values, strict=True):
                changed[name][group] = values
            for row, found in zip(group.tolist(), _edits(before, repair), strict=True):
                edits[row] = found
        # The rules have the last word: a change that they still reject is never offered.
        labels = rules.predict(Columns(changed, rows.rows)).tolist()
        ids = [rule.id for rule in rules.rules]
        return [
            None
            if label == rules.rejected_label or size == np.inf
            else Change(ids[at], label, size, found)
            for at, label, size, found in zip(
                chosen.tolist(), labels, sizes.tolist(), edits, strict=True
            )
        ]

    def _cheapest(self, rows: Columns, margins: Floats) -> tuple[Floats, NDArray[np.intp]]:
        """Try each row's nearest rule, then only those whose margin leaves room to do better."""
        rules = self._rules
        chosen, sizes = margins.argmax(axis=1), np.empty(rows.rows)
        for position, group in groups(chosen):
            sizes[group] = self._repair(position, rows.take(group)).costs.sum(axis=1)
        for position, margin in enumerate(margins.T):
            least = -margin * self._rates[position]
            # These two margins may stand for a value to replace, which costs only 1.
            least[(margin == -rules.penalty) | (margin == OUT_OF_RANGE_MARGIN)] = 0.0
            if len(group := np.flatnonzero((least < sizes) & (chosen != position))):
                size = self._repair(position, rows.take(group)).costs.sum(axis=1)
                better = size < sizes[group]
                sizes[group[better]], chosen[group[better]] = size[better], position
        return sizes, chosen

    @cached_property
    def _rates(self) -> list[float]:
        """For each rule, the least that it can cost to gain one unit of margin."""
        rates = []
        for region in (rule.region for rule in self._rules.rules):
            intervals = (c for c in region.conditions if isinstance(c, Interval))
            steps = [min(c.low_scale, c.high_scale) / self._units[c.feature] for c in intervals]
            names, _, weights, radius, _ = region.axes(self._rules.names)
            steps += ((radius or 1.0) / weights / self._units_of(names)).tolist()
            rates.append(min(steps, default=0.0))
        return rates

    def _units_of(self, names: list[str]) -> Floats:
        return np.array([self._units[name] for name in names])

    def _repair(self, position: int, rows: Columns) -> _Repair:
        """Meet each condition on its own, and then the joint test."""
        region, lowered = self._rules.rules[position].region, self._lowered[position]
        edited = ~self._run(rows, [lowered.tests[c] for c in region.conditions], bool)
        costs = np.empty(edited.shape)
        values = {}
        for at, condition in enumerate(region.conditions):
            column = rows[condition.feature]
            targets, cost = self._into_condition(condition, column)
            values[condition.feature] = np.where(edited[:, at], targets, column)
            costs[:, at] = np.where(edited[:, at], cost, 0.0)
        if (axes := region.axes(self._rules.names)).names:
            given, units = rows.select(axes.names).numbers(), self._units_of(axes.names)
            usable = np.abs(given) <= MAX_VALUE
            start = np.where(usable, given, axes.centre)
            moved = region.nearest_inside(axes, start, units)
            values |= zip(axes.names, moved.T, strict=True)
            # Floats may be too sparse for a tiny region, which then holds only its centre.
            tried = Columns({**rows.arrays, **values}, rows.rows)
            moved[~self._run(tried, [lowered.inside], bool)[:, 0]] = axes.centre
            edited = np.hstack([edited, moved != given])
            costs = np.hstack([costs, np.where(usable, np.abs(moved - start) / units, 1.0)])
        return _Repair(list(values), list(values.values()), edited, costs)

    def _into_condition(self, condition: Condition, column: NDArray[Any]) -> tuple[Any, Any]:
        """What each value would become if it failed the condition, and at what cost."""
        feature = self._features[condition.feature]
        if isinstance(condition, Interval):
            usable = np.abs(column) <= MAX_VALUE
            quantiles = feature.reference.quantiles if feature.reference else ()
            typical = quantiles[QUANTILE_LEVELS.index(0.5)] if quantiles else 0.0
            targets = np.clip(np.where(usable, column, typical), *condition.span)
            moves = np.abs(targets - column) / self._units[feature.name]
            return targets, np.where(usable, moves, 1.0)
        if isinstance(condition, Categories):
            if condition not in self._choices:
                named = set(condition.values)
                known = (v for v in self._known[feature.name] if (v in named) != condition.excluded)
                self._choices[condition] = [*known, *[None] * condition.or_missing][:1]
            choice = self._choices[condition]
            return objects(choice or [None]), 1.0 if choice else np.inf
        return np.nan if feature.kind == "number" else None, 1.0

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


def _edits(before: Columns, repair: _Repair) -> list[tuple[Edit, ...]]:
    """Each row's edits, with the largest first."""
    row, column = np.nonzero(repair.edited)
    order = np.lexsort((-repair.costs[row, column], row))
    row, column = row[order], column[order]
    old, new = np.empty(len(row), dtype=object), np.empty(len(row), dtype=object)
    for at, cells in groups(column):
        old[cells] = plain_values(before[repair.names[at]][row[cells]])
        new[cells] = plain_values(repair.values[at][row[cells]])
    return by_row(Edit, [objects(repair.names)[column], old, new], repair.edited)


def groups(keys: NDArray[Any]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each distinct key, with the positions that hold it."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(map(int, distinct), np.split(order, starts)[1:], strict=True)
