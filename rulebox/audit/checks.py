"""What one rule makes of each of some rows, feature by feature."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from rulebox.rules.columns import Columns, is_missing
from rulebox.rules.interpreter import sum_pairwise
from rulebox.rules.limits import MAX_VALUE
from rulebox.rules.regions import (
    Box,
    Categories,
    Condition,
    Frozen,
    Interval,
    Missing,
    Sphere,
    Value,
    admits_missing,
)
from rulebox.rules.ruleset import RuleSet

Floats: TypeAlias = NDArray[np.float64]
Problem: TypeAlias = Literal["missing", "out of range", "category", "present", "below", "above"]
_T = TypeVar("_T")

_PROBLEMS = np.array(["missing", "out of range", "category", "present", "below", "above", None])
_MISSING, _OUT_OF_RANGE, _CATEGORY, _PRESENT, _BELOW, _ABOVE, _MET = range(len(_PROBLEMS))
# The order of a main reason. Equal ranks go by excess, then by the order of the features.
_RANKS = np.array([0, 1, 2, 2, 3, 3, 4])


class Check(Frozen, frozen=True, gc=False):
    """One value of a row against one condition.

    Attributes
    ----------
    feature : str
    value : bool, int, float, str or None
        The row's value; None where it is missing.
    problem : {"missing", "out of range", "category", "present", "below", "above"} or None
        None if the condition is met. "present" fails a condition that asks for a missing value.
    bound : float or None
        The side of an interval that the value crossed, or is closest to.
    excess : float or None
        How far the value is beyond that side, in units of margin. Inside, it is zero or less.
    condition : Interval, Categories, Missing or None
        None for a sphere, which has no conditions but needs a usable value.
    """

    feature: str
    value: Value | None
    problem: Problem | None
    bound: float | None
    excess: float | None
    condition: Condition | None


class Share(Frozen, frozen=True, gc=False):
    """One feature's part of a row's distance from a centre. A Euclidean one is taken squared."""

    feature: str
    value: float
    centre: float
    share: float


class Findings(NamedTuple):
    """One entry for each row, in each list."""

    failed: Sequence[tuple[Check, ...]]
    met: Sequence[tuple[Check, ...]]
    distance: Sequence[float | None]
    shares: Sequence[tuple[Share, ...]]


class Axes(NamedTuple):
    """The features that a sphere uses."""

    names: list[str]
    centre: Floats
    weights: Floats

    @classmethod
    def of(cls, rules: RuleSet, sphere: Sphere) -> "Axes":
        used = np.flatnonzero(sphere.weights)
        names = [rules.features[at].name for at in used.tolist()]
        return cls(names, np.array(sphere.centre)[used], np.array(sphere.weights)[used])


def box_findings(rules: RuleSet, box: Box, rows: Columns) -> Findings:
    """Failed conditions with the weightiest first, and met ones with the tightest first."""
    nothing = [()] * rows.rows
    if not box.conditions:
        return Findings(nothing, nothing, [None] * rows.rows, nothing)
    by_feature = {condition.feature: condition for condition in box.conditions}
    conditions = [by_feature[f.name] for f in rules.used_features if f.name in by_feature]
    judged = [_judge(condition, rows[condition.feature]) for condition in conditions]
    problems, bounds, excesses = (np.column_stack(part) for part in zip(*judged, strict=True))
    values = np.column_stack([plain_values(rows[c.feature]) for c in conditions])
    order = np.lexsort((-excesses, _RANKS[problems]))
    fails = np.take_along_axis(problems, order, axis=1) != _MET
    names = objects(condition.feature for condition in conditions)

    def checks(chosen: NDArray[np.bool_]) -> list[tuple[Check, ...]]:
        at = np.nonzero(chosen)[0], order[chosen]
        fields = values[at], _PROBLEMS[problems[at]], *map(plain_values, (bounds[at], excesses[at]))
        return by_row(Check, [names[at[1]], *fields, objects(conditions)[at[1]]], chosen)

    return Findings(checks(fails), checks(~fails), [None] * rows.rows, nothing)


def _judge(condition: Condition, column: NDArray[Any]) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Each value's problem, with its bound and excess, which are NaN where there is none."""
    bound = excess = np.full(len(column), np.nan)
    if isinstance(condition, Interval):
        low, high = limits_of(condition)
        usable = np.abs(column) <= MAX_VALUE
        under, over = (low - column) / condition.low_scale, (column - high) / condition.high_scale
        # The comparison decides the side, since a tiny gap may round to zero when it is scaled.
        upper = (column > high) | (over > under)
        bound = np.where(upper, high, low)
        sided = usable & np.isfinite(bound)
        bound, excess = (np.where(sided, v, np.nan) for v in (bound, np.maximum(under, over)))
        problem = np.where(usable, _BELOW + upper, _OUT_OF_RANGE)
    else:
        problem = np.full(len(column), _PRESENT if isinstance(condition, Missing) else _CATEGORY)
    problem[is_missing(column)] = _MISSING
    problem[holds(condition, column)] = _MET
    return problem, bound, excess


def holds(condition: Condition, column: NDArray[Any]) -> NDArray[np.bool_]:
    passes = np.zeros(len(column), dtype=bool)
    if isinstance(condition, Interval):
        low, high = limits_of(condition)
        passes = (column >= max(low, -MAX_VALUE)) & (column <= min(high, MAX_VALUE))
    elif isinstance(condition, Categories):
        values = column.tolist()
        usable = {
            v for v in set(values) if v is not None and (isinstance(v, str) or abs(v) <= MAX_VALUE)
        }
        admitted = usable - set(condition.values) if condition.excluded else set(condition.values)
        passes = np.fromiter(map(admitted.__contains__, values), dtype=bool, count=len(values))
    return passes | is_missing(column) if admits_missing(condition) else passes


def limits_of(interval: Interval) -> tuple[float, float]:
    low, high = interval.low, interval.high
    return -np.inf if low is None else low, np.inf if high is None else high


def sphere_findings(rules: RuleSet, sphere: Sphere, rows: Columns) -> Findings:
    """Each feature's share of the distance, largest first, or the values that leave it unknown."""
    axes = Axes.of(rules, sphere)
    names, values = objects(axes.names), rows.select(axes.names).numbers()
    unusable = ~(np.abs(values) <= MAX_VALUE)
    known = np.asarray(~unusable.any(axis=1))

    offsets = np.abs(np.where(unusable, 0.0, values - axes.centre) * axes.weights)
    terms = np.square(offsets) if sphere.metric == "euclidean" else offsets
    total = sum_pairwise(terms.T.copy())
    at = np.nonzero(known)[0][:, None], np.argsort(-terms[known], axis=1, kind="stable")
    parts = terms[at] / np.where(total, total, 1.0)[at[0]]
    fields = [names[at[1]], values[at], axes.centre[at[1]], parts]
    shares = by_row(Share, fields, np.broadcast_to(known[:, None], values.shape))
    distance = np.where(known, np.sqrt(total) if sphere.metric == "euclidean" else total, np.nan)

    row, column = np.nonzero(unusable)
    problems = np.where(np.isnan(values[row, column]), _MISSING, _OUT_OF_RANGE)
    order = np.lexsort((problems, row))
    blank = np.full(len(row), None)
    found = [names[column], plain_values(values[row, column]), _PROBLEMS[problems]]
    failed = by_row(Check, [*(field[order] for field in found), blank, blank, blank], unusable)
    return Findings(failed, [()] * rows.rows, plain_values(distance).tolist(), shares)


def by_row(
    make: Callable[..., _T], fields: Sequence[NDArray[Any]], chosen: NDArray[np.bool_]
) -> list[tuple[_T, ...]]:
    """Records from flat fields, grouped so that each row has one for each of its chosen cells."""
    records = map(make, *(field.ravel().tolist() for field in fields))
    return [tuple(islice(records, count)) for count in chosen.sum(axis=1).tolist()]


def plain_values(column: NDArray[Any]) -> NDArray[np.object_]:
    """Python values, with None for NaN."""
    if column.dtype == object:
        return column
    values = column.astype(object)
    values[np.isnan(column)] = None
    return values


def objects(values: Iterable[object]) -> NDArray[np.object_]:
    return np.fromiter(values, dtype=object)
