"""The expressions of checks, which stand before the rules, and the values that mend a row."""

import math
from collections.abc import Sequence
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from rulebox.engine import expression as ex
from rulebox.engine.columns import Columns, object_array
from rulebox.engine.expression import Branch, any_of, first_of, lower_formula
from rulebox.engine.regions import BEYOND, blame, unless, when_missing
from rulebox.rules import (
    DAY,
    MAX_VALUE,
    Check,
    DateOrder,
    Equation,
    Lookup,
    OneOf,
    Present,
    RuleSet,
    Sign,
    Value,
    Where,
    calculate,
)

# A listed fraction also matches this share either side, so that a 32-bit 0.3 is 0.3.
LISTED_SLACK = 1e-7


class Gate:
    """A rule set's checks. Each method wraps an answer of the rules, for rows that break one."""

    def __init__(self, rules: RuleSet) -> None:
        self._checks, self._penalty = rules.checks, rules.penalty
        self.tests = [
            ex.Step(f"check_{at + 1}", ex.Inside(len(rules) + at, lower_holds(check)))
            for at, check in enumerate(rules.checks)
        ]
        self._all_hold = ex.Step("checked", ex.AllOf(tuple(self.tests)))

    def test(self, inside: ex.Expression) -> ex.Expression:
        return ex.AllOf((self._all_hold, inside)) if self.tests else inside

    def label(self, label: ex.Expression, rejected: ex.Expression) -> ex.Expression:
        return first_of([(self._all_hold, label)], rejected) if self.tests else label

    def margin(self, margin: ex.Expression) -> ex.Expression:
        if not self.tests:
            return margin
        ceiling = first_of([(self._all_hold, BEYOND)], ex.Number(-self._penalty))
        return ex.Least((margin, ceiling))

    def reasons(self) -> list[Branch]:
        """The first check that a row breaks is its main reason."""
        branches = []
        for check, test in zip(self._checks, self.tests, strict=True):
            reason: ex.Expression = blame(check.column, check.reason)
            if isinstance(check, OneOf) and not check.or_missing:
                reason = first_of([when_missing(check.column)], reason)
            branches.append(unless([test], reason))
        return branches


def lower_holds(check: Check) -> ex.Expression:
    """The test that a row keeps the check, or is not one that it is about."""
    name = check.column
    ways: list[ex.Expression] = [ex.IsMissing(each) for each in (name, *check.inputs)]
    match check:
        case Present():
            ways = [_negated(ex.IsMissing(name))]
        case OneOf(values=values, or_missing=or_missing):
            ways = [*_among(name, values), *(ways if or_missing else ())]
        case Sign(negative=negative, or_zero=or_zero):
            least = 0.0 if or_zero else math.ulp(0.0)
            span = (-MAX_VALUE, 0.0 - least) if negative else (least, MAX_VALUE)
            ways.insert(0, ex.Between(name, *span))
        case Equation(tolerance=tolerance):
            gap = ex.Abs(lower_formula(check.gap).checked)
            ways.insert(0, ex.AtMost(gap, ex.Number(tolerance)))
        case DateOrder(earlier=earlier, by_day=by_day):
            start, end = ex.ColumnValue(earlier), ex.ColumnValue(name)
            next_day = ex.Binary("+", end, ex.Number(DAY))
            ways.insert(0, ex.Below(start, next_day) if by_day else ex.AtMost(start, end))
        case Lookup(key=key, pairs=pairs):
            matches = tuple(
                ex.AllOf((_is_among(key, keys), _is_among(name, [value])))
                for value, keys in check.keys_by_value.items()
            )
            is_exact = not any(_is_fraction(value) for pair in pairs for value in pair)
            is_paired = ex.InPairs(matches, key, name, pairs) if is_exact else ex.AnyOf(matches)
            ways = [is_paired, _negated(_is_among(key, list(dict(pairs)))), ex.IsMissing(name)]
        case _:
            assert_never(check)
    if check.where:
        ways.insert(0, _negated(lower_where(check.where)))
    return any_of(ways)


def lower_where(where: Where) -> ex.Expression:
    return _is_among(where.column, where.values) if where.values else ex.IsMissing(where.column)


def _negated(test: ex.Expression) -> ex.Expression:
    return ex.Equal(ex.Count((test,)), ex.Number(0))


def _is_among(name: str, values: Sequence[Value]) -> ex.Expression:
    return any_of(_among(name, values))


def _is_fraction(value: Value) -> bool:
    return isinstance(value, float) and not value.is_integer()


def _among(name: str, values: Sequence[Value]) -> list[ex.Expression]:
    """Tests, of which one holds where the column has one of the values."""
    exact = tuple(value for value in values if not _is_fraction(value))
    tests: list[ex.Expression] = [ex.InSet(name, exact, False)] if exact else []
    for value in map(float, filter(_is_fraction, values)):
        slack = abs(value) * LISTED_SLACK
        low, high = (float(f"{end:.12g}") for end in (value - slack, value + slack))
        tests.append(ex.Between(name, low, high))
    return tests


def mended(check: Check, rows: Columns) -> NDArray[Any]:
    """For rows that break a check, what its column should hold: its own value if nothing says."""
    column = rows[check.column]
    is_number = column.dtype != object
    match check:
        case Present() | Sign(or_zero=False):
            return column
        case Sign():
            return np.zeros(rows.rows)
        case OneOf(values=values) if is_number and values:
            listed = np.array(values, dtype=np.float64)
            return np.asarray(listed[np.abs(np.nan_to_num(column)[:, None] - listed).argmin(1)])
        case OneOf(values=values):
            first = values[0] if values else None
            return np.full(rows.rows, np.nan) if is_number else object_array([first] * rows.rows)
        case Equation(formula=formula):
            return np.asarray(np.round(calculate(formula, rows.arrays), check.decimals))
        case DateOrder(earlier=earlier, by_day=by_day):
            return rows[earlier] // DAY * DAY if by_day else rows[earlier]
        case Lookup(key=key, pairs=pairs):
            found = map(dict(pairs).get, rows[key].tolist(), column.tolist())
            return np.fromiter(found, dtype=column.dtype)
        case _:
            assert_never(check)
