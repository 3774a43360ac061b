"""Formulas over number columns: ``+ - * /`` and constants, which every engine rounds alike."""

from collections.abc import Iterator, Mapping
from typing import Literal, TypeAlias

from rulebox.rules.values import Frozen

Operator: TypeAlias = Literal["+", "-", "*", "/"]


class Operation(Frozen, frozen=True):
    op: Operator
    left: "Formula"
    right: "Formula"


# Text names a column, and a float is a constant.
Formula: TypeAlias = str | float | Operation


def formula_parts(formula: Formula) -> Iterator[Formula]:
    """The formula and all within it, with columns and constants in reading order."""
    pending = [formula]
    while pending:
        yield (part := pending.pop())
        if isinstance(part, Operation):
            pending += [part.right, part.left]


def formula_inputs(formula: Formula) -> tuple[str, ...]:
    return tuple(dict.fromkeys(part for part in formula_parts(formula) if isinstance(part, str)))


def with_inputs(formula: Formula, replacements: Mapping[str, Formula]) -> Formula:
    if isinstance(formula, Operation):
        sides = (with_inputs(side, replacements) for side in (formula.left, formula.right))
        return Operation(formula.op, *sides)
    return replacements.get(formula, formula) if isinstance(formula, str) else formula


def linear_formula(coefficients: Mapping[str, float]) -> Formula:
    """The columns times their coefficients, added from left to right."""

    def term(name: str, coefficient: float) -> Formula:
        return name if coefficient == 1 else Operation("*", float(coefficient), name)

    first, *others = coefficients.items()
    total = term(*first)
    for name, coefficient in others:
        total = Operation("-" if coefficient < 0 else "+", total, term(name, abs(coefficient)))
    return total


def linear_terms(formula: Formula) -> tuple[dict[str, float], float] | None:
    """Each column's coefficient and the constant, up to rounding. None if it is not linear."""
    if not isinstance(formula, Operation):
        return ({formula: 1.0}, 0.0) if isinstance(formula, str) else ({}, formula)
    left, right = linear_terms(formula.left), linear_terms(formula.right)
    if left is None or right is None:
        return None
    if formula.op in "+-":
        sign = 1 if formula.op == "+" else -1
        both = {n: left[0].get(n, 0.0) + sign * right[0].get(n, 0.0) for n in left[0] | right[0]}
        return both, left[1] + sign * right[1]
    if formula.op == "*" and not left[0]:
        left, right = right, left
    if right[0] or (formula.op == "/" and not right[1]):
        return None
    factor = right[1] if formula.op == "*" else 1 / right[1]
    return {name: weight * factor for name, weight in left[0].items()}, left[1] * factor
