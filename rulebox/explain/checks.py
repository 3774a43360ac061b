"""What one rule makes of each of some rows, feature by feature, read off its expressions."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns, is_missing
from rulebox.engine.evaluator import evaluator, with_derived
from rulebox.engine.regions import LoweredRule, slacks
from rulebox.explain.formula_search import calculated
from rulebox.rules import (
    MAX_VALUE,
    Condition,
    Formula,
    Frozen,
    Interval,
    Missing,
    RuleSet,
    Shape,
    Value,
    formula_inputs,
    linear_terms,
    with_inputs,
)

Problem: TypeAlias = Literal["missing", "out of range", "category", "present", "below", "above"]
_T = TypeVar("_T")

_PROBLEMS = np.array(["missing", "out of range", "category", "present", "below", "above", None])
_MISSING, _OUT_OF_RANGE, _CATEGORY, _PRESENT, _BELOW, _ABOVE, _MET = range(len(_PROBLEMS))
# The order of a main reason. Equal ranks go by excess, then by the order of the features.
_RANKS = np.array([0, 1, 2, 2, 3, 3, 4])
_ANY = (-np.inf, np.inf)


class Input(Frozen, frozen=True, gc=False):
    """One column behind a derived feature, and what it should be if the others stay as they are.

    ``low`` and ``high`` are approximate. They are equal for a sphere's centre, None for an open
    side, and both None unless the formula is a straight line in this column.
    """

    feature: str
    value: float | None
    low: float | None
    high: float | None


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
        None for a feature of a distance, which needs a usable value.
    everywhere : bool
        Whether there are several rules for the row, and the value fails in each.
    inputs : tuple of Input
        The columns behind a derived feature.
    """

    feature: str
    value: Value | None
    problem: Problem | None
    bound: float | None
    excess: float | None
    condition: Condition | None
    everywhere: bool = False
    inputs: tuple[Input, ...] = ()


class Share(Frozen, frozen=True, gc=False):
    """One feature's part of a row's distance from a centre. A Euclidean one is taken squared."""

    feature: str
    value: float | None
    centre: float
    share: float
    inputs: tuple[Input, ...] = ()


_Checks: TypeAlias = list[tuple[Check, ...]]


class Findings(NamedTuple):
    """One entry for each row, in each list."""

    failed: Sequence[tuple[Check, ...]]
    met: Sequence[tuple[Check, ...]]
    distance: Sequence[float | None]
    shares: Sequence[tuple[Share, ...]]


def findings(rules: RuleSet, position: int, rows: Columns, blamed: NDArray[np.object_]) -> Findings:
    """Failed checks from the ``blamed`` feature down, and met ones with the tightest first."""
    lowered = evaluator(rules).program.regions[position]
    rows = with_derived(rules.derived_features, rows)
    failed, met = _checks(rules, position, rows, blamed)
    if lowered.sum is None:
        return Findings(failed, met, [None] * rows.rows, [()] * rows.rows)
    unusable, distance, shares = _shares(rules, rules.rules[position].region, lowered, rows)
    return Findings([a + b for a, b in zip(failed, unusable, strict=True)], met, distance, shares)


def _checks(
    rules: RuleSet, position: int, rows: Columns, blamed: NDArray[np.object_]
) -> tuple[_Checks, _Checks]:
    program = evaluator(rules).program
    lowered, allowed = program.regions[position], program.peers[position].allowed
    conditions = list(lowered.tests)
    if not conditions:
        return [()] * rows.rows, [()] * rows.rows
    sides = [
        (at, s) for at, c in enumerate(conditions) if isinstance(c, Interval) for s in slacks(c)
    ]
    outputs = [*lowered.tests.values(), *(side for _, side in sides)]
    holds, gaps = np.hsplit(evaluator(rules).run(rows, outputs, np.float64), [len(conditions)])
    problems = np.column_stack([_fault(c, rows[c.feature]) for c in conditions])
    bounds, excesses = np.full((2, *problems.shape), np.nan)
    for (at, side), gap in zip(sides, gaps.T, strict=True):
        worst = (problems[:, at] >= _BELOW) & ~(-gap <= excesses[:, at])
        problems[worst, at] = _ABOVE if side.upper else _BELOW
        bounds[worst, at], excesses[worst, at] = side.bound, 0.0 - gap[worst]
    problems[holds == 1] = _MET
    values = np.column_stack([plain_values(rows[c.feature]) for c in conditions])
    names = objects(condition.feature for condition in conditions)
    everywhere = np.zeros(problems.shape, dtype=bool)
    common = [at for at, name in enumerate(names) if name in allowed and not holds[:, at].all()]
    everywhere[:, common] = ~evaluator(rules).run(
        rows, [allowed[name] for name in names[common]], bool
    )
    order = np.lexsort((-excesses, _RANKS[problems], ~everywhere, names != blamed[:, None]))
    fails = np.take_along_axis(problems, order, axis=1) != _MET
    spans = [c.span if isinstance(c, Interval) else _ANY for c in conditions]
    inputs = _inputs(rules, rows, names, spans)

    def checks(chosen: NDArray[np.bool_]) -> _Checks:
        at = np.nonzero(chosen)[0], order[chosen]
        fields = values[at], _PROBLEMS[problems[at]], *map(plain_values, (bounds[at], excesses[at]))
        rest = objects(conditions)[at[1]], everywhere[at], inputs[at]
        return by_row(Check, [names[at[1]], *fields, *rest], chosen)

    return checks(fails), checks(~fails)


def _fault(condition: Condition, column: NDArray[Any]) -> NDArray[np.intp]:
    """What to call each value if it fails the condition, before its side is known."""
    fault: Any = _PRESENT if isinstance(condition, Missing) else _CATEGORY
    if isinstance(condition, Interval):
        fault = np.where(np.abs(column) <= MAX_VALUE, _BELOW, _OUT_OF_RANGE)
    return np.where(is_missing(column), _MISSING, fault)


def _shares(
    rules: RuleSet, region: Shape, lowered: LoweredRule, rows: Columns
) -> tuple[_Checks, list[float | None], list[tuple[Share, ...]]]:
    """The values that leave a sum unknown, or else its size and each feature's share of it."""
    assert lowered.sum is not None
    axes = region.axes(rules.names)
    names, values = objects(axes.names), rows.select(axes.names).numbers()
    excused = np.isnan(values) & np.isin(axes.names, axes.may_be_missing)
    unusable = ~(np.abs(values) <= MAX_VALUE) & ~excused
    known = np.asarray(~unusable.any(axis=1))

    terms = np.abs(evaluator(rules).terms(rows, lowered.sum))[known]
    at = np.nonzero(known)[0][:, None], np.argsort(-terms, axis=1, kind="stable")
    whole = terms.sum(axis=1, keepdims=True)
    parts = np.take_along_axis(terms, at[1], axis=1) / np.where(whole, whole, 1.0)
    inputs = _inputs(rules, rows, names, [(centre, centre) for centre in axes.centre])
    fields = [names[at[1]], plain_values(values[at]), axes.centre[at[1]], parts, inputs[at]]
    shares = by_row(Share, fields, np.broadcast_to(known[:, None], values.shape))
    total = evaluator(rules).run(rows, [lowered.total], np.float64)[:, 0]
    distance = np.where(known, np.sqrt(total) if region.norm == "euclidean" else total, np.nan)

    row, column = np.nonzero(unusable)
    problems = np.where(np.isnan(values[row, column]), _MISSING, _OUT_OF_RANGE)
    order = np.lexsort((problems, row))
    blank, no = np.full(len(row), None), np.full(len(row), False)
    found = [names[column], plain_values(values[row, column]), _PROBLEMS[problems]]
    found += [blank, blank, blank, no, inputs[row, column]]
    failed = by_row(Check, [field[order] for field in found], unusable)
    return failed, plain_values(distance).tolist(), shares


def _inputs(
    rules: RuleSet, rows: Columns, names: Iterable[str], spans: Sequence[tuple[float, float]]
) -> NDArray[np.object_]:
    """Rows by ``names``: the columns behind each, given the span that it should lie in."""
    formulas = {feature.name: feature.formula for feature in rules.derived_features}
    found = np.empty((rows.rows, len(spans)), dtype=object)
    found.fill(())
    for at, (name, span) in enumerate(zip(names, spans, strict=True)):
        if formula := formulas.get(name):
            columns = (_solved(formula, rows, column, span) for column in formula_inputs(formula))
            found[:, at] = objects(zip(*columns, strict=True))
    return found


def _solved(formula: Formula, rows: Columns, name: str, span: tuple[float, float]) -> list[Input]:
    # With the other columns as unrelated constants, no part cancels by chance.
    others = {n: float(np.pi**at) for at, n in enumerate(formula_inputs(formula), 1) if n != name}
    ends = np.full((2, rows.rows), np.nan)
    if linear_terms(with_inputs(formula, others)):
        # On a straight line, the value at i is the intercept plus i times the slope.
        line = calculated(formula, {**rows.arrays, name: np.full(rows.rows, 1j)})
        ends = np.sort((np.array(span)[:, None] - line.real) / line.imag, axis=0)
        ends[~(np.abs(ends) <= MAX_VALUE)] = np.nan
    fields = (plain_values(field).tolist() for field in (rows[name], *ends))
    return [Input(name, *each) for each in zip(*fields, strict=True)]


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
