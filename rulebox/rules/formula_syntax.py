"""Formulas as people type and read them. The text is only ever parsed."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Literal, NamedTuple, NoReturn, cast

from rulebox.engine.derivation import derivation
from rulebox.rules.errors import InputError
from rulebox.rules.formula import Formula, Operation, Operator
from rulebox.rules.limits import MAX_FORMULA_OPERATIONS
from rulebox.rules.wording import number_text

_NUMBER = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?(?![\w.])")
_QUOTED = re.compile(r'"(?:[^"]|"")+"|`(?:[^`]|``)+`')
_WORD = re.compile(r"[\w.]+")
_SIGNS = {**{sign: sign for sign in "+-*/()"}, "−": "-", "×": "*", "÷": "/"}
_LEVELS = ("+-", "*/")
_MOST_TOKENS = 4 * MAX_FORMULA_OPERATIONS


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
    return formula.op in _LEVELS[1] if isinstance(formula, Operation) else len(_LEVELS)


def parse_formula(text: str, columns: Collection[str]) -> Formula:
    """``columns`` are the number columns. Their names need no quotes, whatever they hold."""
    if not isinstance(text, str):
        raise InputError(f"a formula is text, such as 'torque * rpm', not {text!r}")
    try:
        formula = _Parser(_tokens(text, columns)).whole()
        derivation(formula)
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


class _Parser:
    def __init__(self, tokens: Iterator[_Token]) -> None:
        self._left = [_Token("end", ""), *reversed([*islice(tokens, _MOST_TOKENS + 1)])]
        if len(self._left) > _MOST_TOKENS + 1:
            raise InputError(f"it is longer than {MAX_FORMULA_OPERATIONS} operations")

    def whole(self) -> Formula:
        formula = self._chain()
        if self._left[-1].kind != "end":
            self._expected("one of + - * /")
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
                self._expected("a closing bracket")
            return formula
        if self._left[-1].kind not in ("number", "column"):
            self._expected("a column or a number")
        kind, text = self._left.pop()
        return float(text) if kind == "number" else text

    def _expected(self, what: str) -> NoReturn:
        kind, text = self._left[-1]
        raise InputError(f"{what} must come " + ("next" if kind == "end" else f"before {text!r}"))
