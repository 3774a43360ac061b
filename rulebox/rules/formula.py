"""Formulas over number columns, their limits, and their text, which is only ever parsed.

A formula holds ``+ - * /`` and constants, which every engine rounds alike.
"""

import math
import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias, cast

from rulebox.rules.errors import InputError, require
from rulebox.rules.limits import MAX_FORMULA_OPERATIONS, MAX_NESTED_PRODUCTS, MAX_VALUE
from rulebox.rules.values import Frozen, number_text

Operator: TypeAlias = Literal["+", "-", "*", "/"]


OPERATIONS: dict[Operator, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}


# A quotient this large counts as a division by zero.
LARGEST_QUOTIENT = 1e100
_LARGEST_DIVISOR = 1e170
_LARGEST_STEP = 1e290

_NUMBER = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?(?![\w.])")
_QUOTED = re.compile(r'"(?:[^"]|"")+"|`(?:[^`]|``)+`')
_WORD = re.compile(r"[\w.]+")
_SIGNS = {**{sign: sign for sign in "+-*/()"}, "−": "-", "×": "*", "÷": "/"}
_LEVELS = ("+-", "*/")
_MOST_TOKENS = 4 * MAX_FORMULA_OPERATIONS


class Operation(Frozen, frozen=True):
    """One step of arithmetic on two formulas."""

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


def calculate(formula: Formula, values: Mapping[str, Any]) -> Any:
    """A formula's value by plain arithmetic, on complex numbers too. No answer rests on it."""
    if isinstance(formula, Operation):
        sides = calculate(formula.left, values), calculate(formula.right, values)
        return OPERATIONS[formula.op](*sides)
    return values[formula] if isinstance(formula, str) else formula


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
    if isinstance(formula, str):
        return {formula: 1.0}, 0.0
    if not isinstance(formula, Operation):
        return {}, formula
    left, right = linear_terms(formula.left), linear_terms(formula.right)
    if left is None or right is None:
        return None
    if formula.op == "*" and not left[0]:
        left, right = right, left
    (terms, constant), (other_terms, other_constant) = left, right
    if formula.op in "+-":
        combine = OPERATIONS[formula.op]
        names = terms | other_terms
        both = {name: combine(terms.get(name, 0.0), other_terms.get(name, 0.0)) for name in names}
        return both, combine(constant, other_constant)
    if other_terms or (formula.op == "/" and not other_constant):
        return None
    factor = other_constant if formula.op == "*" else 1 / other_constant
    return {name: weight * factor for name, weight in terms.items()}, constant * factor


def check_formula(formula: Formula) -> None:
    """Refuse a formula that some engine could overflow, whatever guards it."""
    most = MAX_FORMULA_OPERATIONS
    parts = list(islice(formula_parts(formula), 2 * most + 2))
    require(len(parts) <= 2 * most + 1, f"it is longer than {most} operations")
    require(formula_inputs(formula), "it uses no column")
    _check_size(formula)


class _Size(NamedTuple):
    """``largest`` bounds the magnitude, and ``products`` counts those nested within."""

    largest: float
    products: int = 0
    constant: float | None = None


def _check_size(formula: Formula) -> _Size:
    if isinstance(formula, str):
        return _Size(MAX_VALUE)
    if not isinstance(formula, Operation):
        usable = type(formula) is float and (not formula or 1e-50 <= abs(formula) <= MAX_VALUE)
        require(
            usable, f"a constant is 0 or a float from 1e-50 to 1e50 in size, unlike {formula!r}"
        )
        return _Size(abs(formula), constant=formula)
    op, left, right = formula.op, _check_size(formula.left), _check_size(formula.right)
    require(op != "/" or right.largest, "it divides by zero")
    if left.constant is not None and right.constant is not None:
        return _check_size(OPERATIONS[op](left.constant, right.constant))
    products = max(left.products, right.products)
    if op in "*/":
        products += 1
    if op in "+-":
        largest = left.largest + right.largest
    elif op == "*":
        largest = left.largest * right.largest
    elif right.constant is not None:
        largest = left.largest / right.largest
    else:
        largest = LARGEST_QUOTIENT if right.largest <= _LARGEST_DIVISOR else math.inf
    require(
        largest <= _LARGEST_STEP and products <= MAX_NESTED_PRODUCTS,
        "it multiplies and divides so often that a database could overflow; use a shorter one",
    )
    return _Size(largest, products)


def formula_text(formula: Formula) -> str:
    """Text that parses back to the same formula."""
    if isinstance(formula, float):
        return number_text(formula)
    if not isinstance(formula, Operation):
        plain = formula.isidentifier() and _WORD.fullmatch(formula)
        return formula if plain else '"' + formula.replace('"', '""') + '"'
    left, right = formula_text(formula.left), formula_text(formula.right)
    left = f"({left})" if _level(formula.left) < _level(formula) else left
    right = f"({right})" if _level(formula.right) <= _level(formula) else right
    return f"{left} {formula.op} {right}"


def _level(formula: Formula) -> int:
    """How tightly a formula's outermost operation binds."""
    if not isinstance(formula, Operation):
        return 2
    return 1 if formula.op in "*/" else 0


def parse_formula(text: str, columns: Collection[str]) -> Formula:
    """Parse a formula over the number ``columns``, whose names need no quotes."""
    if not isinstance(text, str):
        raise InputError(f"a formula is text, such as 'torque * rpm', not {text!r}")
    try:
        formula = _FormulaParser(_tokens(text, columns)).whole()
        check_formula(formula)
    except InputError as error:
        shown = text if len(text) <= 200 else text[:200] + "..."
        raise InputError(f"cannot use the formula {shown!r}: {error}") from None
    return formula


class _Token(NamedTuple):
    kind: Literal["sign", "number", "column", "end"]
    text: str


def _tokens(text: str, columns: Collection[str]) -> Iterator[_Token]:
    while text := text.lstrip():
        name = max((name for name in columns if _starts(text, name)), key=len, default="")
        number = _NUMBER.match(text)
        if quoted := _QUOTED.match(text):
            name, length = quoted[0][1:-1].replace(text[0] * 2, text[0]), quoted.end()
            yield _Token("column", name if name in columns else _no_column(name, columns))
        elif number and number.end() >= len(name):
            length = number.end()
            yield _Token("number", number[0])
        elif name and name not in _SIGNS:
            length = len(name)
            yield _Token("column", name)
        elif text[0] in _SIGNS and not text.startswith(("**", "//")):
            length = 1
            yield _Token("sign", _SIGNS[text[0]])
        elif (word := _WORD.match(text)) and not text[word.end() :].startswith("("):
            _no_column(word[0], columns)
        else:
            raise InputError(
                f"it may hold only columns, numbers such as 0.5, + - * / and brackets, but goes "
                f"on with {text[:20]!r}"
            )
        text = text[length:]


def _starts(text: str, name: str) -> bool:
    """Whether the text starts with the name, and not with a longer word."""
    return text.startswith(name) and not re.match(r"\w\w", text[len(name) - 1 : len(name) + 1])


def _no_column(name: str, columns: Collection[str]) -> NoReturn:
    close = get_close_matches(name, list(columns), n=1)
    hint = f"; the closest is {close[0]!r}" if close else ""
    raise InputError(f"{name!r} is not one of the number columns{hint}")


class _FormulaParser:
    def __init__(self, tokens: Iterator[_Token]) -> None:
        self._left = [_Token("end", ""), *reversed([*islice(tokens, _MOST_TOKENS + 1)])]
        if len(self._left) > _MOST_TOKENS + 1:
            raise InputError(f"it is longer than {MAX_FORMULA_OPERATIONS} operations")

    def whole(self) -> Formula:
        formula = self._chain()
        if self._left[-1].kind != "end":
            self._fail_expecting("one of + - * /")
        return formula

    def _take(self, signs: str) -> str:
        kind, text = self._left[-1]
        return self._left.pop().text if kind == "sign" and text in signs else ""

    def _chain(self, level: int = 0) -> Formula:
        formula = self._operand() if level else self._chain(1)
        while sign := self._take(_LEVELS[level]):
            right = self._operand() if level else self._chain(1)
            formula = Operation(cast(Operator, sign), formula, right)
        return formula

    def _operand(self) -> Formula:
        if self._take("-"):
            operand = self._operand()
            return -operand if isinstance(operand, float) else Operation("*", -1.0, operand)
        if self._take("("):
            formula = self._chain()
            if not self._take(")"):
                self._fail_expecting("a closing bracket")
            return formula
        if self._left[-1].kind not in ("number", "column"):
            self._fail_expecting("a column or a number")
        kind, text = self._left.pop()
        return float(text) if kind == "number" else text

    def _fail_expecting(self, what: str) -> NoReturn:
        kind, text = self._left[-1]
        raise InputError(f"{what} must come " + ("next" if kind == "end" else f"before {text!r}"))
