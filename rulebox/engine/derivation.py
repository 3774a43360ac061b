"""From a formula to expressions that no engine can overflow, underflow or divide by zero."""

import math
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from rulebox.engine import expression as ex
from rulebox.rules import limits
from rulebox.rules.errors import require
from rulebox.rules.formula import Formula, Operation, formula_inputs, formula_parts

# Stands for a value that is out of range.
_UNUSABLE = ex.Number(1e300)
# PostgreSQL refuses a product or a quotient that rounds to zero. Only beside a constant can it
# be told exactly when that happens, so elsewhere an operand this small counts as zero.
_VANISHING = 1e-150
# A quotient this large counts as a division by zero.
_LARGEST_QUOTIENT = 1e100
_LARGEST_DIVISOR = 1e170
_LARGEST_STEP = 1e290


class Derivation(NamedTuple):
    """``checked`` is safe on every row, and is out of range on those that have a missing input.

    ``value`` is the same number without the checks, for rows on which ``checked`` is in range.
    """

    inputs: tuple[str, ...]
    checked: ex.Expression
    value: ex.Expression


class _Part(NamedTuple):
    """``largest`` bounds the magnitude, and ``products`` counts those nested within."""

    value: ex.Expression
    largest: float
    products: int = 0


@lru_cache(maxsize=1024)
def derivation(formula: Formula) -> Derivation:
    """Raises an InputError for a formula past the limits that make it safe."""
    most = limits.MAX_FORMULA_OPERATIONS
    too_long = any(True for _ in islice(formula_parts(formula), 2 * most + 1, None))
    require(not too_long, f"it is longer than {most} operations")
    require(inputs := formula_inputs(formula), "it uses no column")
    guards: list[ex.Expression] = [ex.InRange(inputs)]
    checked = value = _lowered(formula, guards).value
    # Nested, because each guard relies on those before it, and AND has no order in SQL.
    for guard in reversed(guards):
        checked = ex.Case(((guard, checked),), _UNUSABLE)
    return Derivation(inputs, checked, value)


def _lowered(formula: Formula, guards: list[ex.Expression]) -> _Part:
    if isinstance(formula, str):
        return _Part(ex.Column(formula), limits.MAX_VALUE)
    if not isinstance(formula, Operation):
        return _constant(formula)
    op, left, right = formula.op, _lowered(formula.left, guards), _lowered(formula.right, guards)
    require(op != "/" or right.largest, "it divides by zero")
    if isinstance(left.value, ex.Number) and isinstance(right.value, ex.Number):
        return _constant(ex.OPERATIONS[op](left.value.value, right.value.value))
    value: ex.Expression = ex.Binary(op, left.value, right.value)
    products = max(left.products, right.products) + (op in "*/")
    varying = [side.value for side in (left, right) if not isinstance(side.value, ex.Number)]
    if op in "+-":
        largest = left.largest + right.largest
    elif op == "*":
        largest = left.largest * right.largest
    elif isinstance(right.value, ex.Number):
        largest = left.largest / right.largest
    else:
        largest = _LARGEST_QUOTIENT if right.largest <= _LARGEST_DIVISOR else math.inf
        room = ex.Binary("*", ex.Abs(right.value), ex.Number(_LARGEST_QUOTIENT))
        guards.append(ex.Below(ex.Abs(left.value), room))
    if op in "*/" and len(varying) == 2:
        operands = varying if op == "*" else varying[:1]
        tiny = tuple(ex.Below(ex.Abs(operand), ex.Number(_VANISHING)) for operand in operands)
        value = ex.Case(((ex.AnyOf(tiny), ex.Number(0.0)),), value)
    require(
        largest <= _LARGEST_STEP and products <= limits.MAX_NESTED_PRODUCTS,
        "it multiplies and divides so often that a database could overflow; use a shorter one",
    )
    return _Part(value, largest, products)


def _constant(number: float) -> _Part:
    usable = type(number) is float and (not number or 1e-50 <= abs(number) <= limits.MAX_VALUE)
    require(usable, f"a constant is 0 or a float from 1e-50 to 1e50 in size, unlike {number!r}")
    return _Part(ex.Number(number), abs(number))
