"""Lay SQL out for a reviewer, in trees shallow enough for every engine's parser."""

from collections.abc import Callable, Sequence

from rulebox.export.source_text import indented, is_short
from rulebox.rules import InputError

# SQLite allows a function 127 arguments. It and DuckDB stop at an expression 1,000 deep.
WIDEST = 100
# Stands for a line break inside a name or a string, which indenting must leave alone.
_KEPT_BREAK = "\0"


def verbatim(text: str) -> str:
    """Protect the user's own text from layout, until `finished` is called."""
    if _KEPT_BREAK in text:
        raise InputError(f"SQL cannot hold the NUL character in {text!r}; remove it")
    return text.replace("\n", _KEPT_BREAK)


def finished(sql: str) -> str:
    return sql.replace(_KEPT_BREAK, "\n")


def comment(text: str) -> str:
    # Spark substitutes ${...} even in a comment.
    return "-- " + text.replace("${", "$\\{")


def block(opening: str, body: str, closing: str = ")") -> str:
    return f"{opening}\n{indented(body, 2)}\n{closing}"


def listing(keyword: str, items: Sequence[str]) -> str:
    return f"{keyword}\n" + indented(",\n".join(items), 2)


def chain(operator: str, parts: Sequence[str], opening: str = "(") -> str:
    """Parts joined by an operator, one a line, in parentheses."""

    def join(group: Sequence[str], opening: str = "(") -> str:
        return block(opening, f"\n{operator} ".join(group))

    return join(_narrowed(parts, join), opening)


def call(function: str, arguments: Sequence[str]) -> str:
    if is_short(arguments):
        return f"{function}({', '.join(arguments)})"
    return block(f"{function}(", ",\n".join(arguments))


def extreme(function: str, values: Sequence[str]) -> str:
    """The least or greatest of any number of values."""

    def join(group: Sequence[str]) -> str:
        return call(function, group)

    return join(_narrowed(values, join))


def case(branches: Sequence[tuple[str, str]], otherwise: str) -> str:
    lines = [*(f"WHEN {test} THEN {value}" for test, value in branches), f"ELSE {otherwise}"]
    if is_short(lines):
        return f"CASE {' '.join(lines)} END"
    return block("CASE", "\n".join(lines), "END")


def _narrowed(parts: Sequence[str], join: Callable[[Sequence[str]], str]) -> Sequence[str]:
    while len(parts) > WIDEST:
        groups = [parts[at : at + WIDEST] for at in range(0, len(parts), WIDEST)]
        parts = [join(group) if len(group) > 1 else group[0] for group in groups]
    return parts
