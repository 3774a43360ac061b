"""SQL as text: its layout, and literals that each engine reads back exactly."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import TypeAlias

from rulebox.export.source_text import indented, is_short
from rulebox.rules import THRESHOLD_RANGE, InputError, RuleSet, Value, number_text, value_text

# SQLite allows a function 127 arguments. It and DuckDB stop at an expression 1,000 deep.
WIDEST = 100
# Stands for a line break inside a name or a string, which indenting must leave alone.
_KEPT_BREAK = "\0"

_EXACT_INTEGERS = 2**53
_EXACT_IN_FLOAT32 = 2**24


Types: TypeAlias = Mapping[str, type]
Rows: TypeAlias = Sequence[Sequence[str]]
# From the type of each column by name, and rows of literals, to what can follow FROM. Rows are
# written tightly, since there are thousands and a query's size is limited.
InlineRows: TypeAlias = Callable[[Types, Rows], str]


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
    return block(f"{function}(", filled(arguments))


def filled(items: Sequence[str]) -> str:
    """A list in which short items share lines."""
    lines: list[list[str]] = [[]]
    for item in items:
        if lines[-1] and not is_short([*lines[-1], item]):
            lines.append([])
        lines[-1].append(item)
    return ",\n".join(map(", ".join, lines))


def extreme(function: str, values: Sequence[str]) -> str:
    """The least or greatest of any number of values."""

    def join(group: Sequence[str]) -> str:
        return call(function, group)

    return join(_narrowed(values, join))


def case(branches: Sequence[tuple[str, str]], otherwise: str, subject: str = "") -> str:
    """With a ``subject``, each branch has a value to compare it with in place of a test."""
    opening = f"CASE {subject}".rstrip()
    lines = [*(f"WHEN {test} THEN {value}" for test, value in branches), f"ELSE {otherwise}"]
    # One choice of two stays on its line, up to where the second opens a block.
    opens_block = otherwise.partition("\n")[0].endswith("(")
    if is_short(lines) or (len(branches) == 1 and is_short(branches[0]) and opens_block):
        return f"{opening} {' '.join(lines)} END"
    return block(opening, "\n".join(lines), "END")


def _narrowed(parts: Sequence[str], join: Callable[[Sequence[str]], str]) -> Sequence[str]:
    while len(parts) > WIDEST:
        groups = [parts[at : at + WIDEST] for at in range(0, len(parts), WIDEST)]
        parts = [join(group) if len(group) > 1 else group[0] for group in groups]
    return parts


def standard_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def backticked_name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def bracketed_name(name: str) -> str:
    return "[" + name.replace("]", "]]") + "]"


def backslashed_name(name: str) -> str:
    return _backslashed(name, "`")


def _backslashed(text: str, quote: str) -> str:
    escapes = {"\\": "\\\\", quote: f"\\{quote}", "\n": "\\n", "\r": "\\r"}
    return quote + text.translate(str.maketrans(escapes)) + quote


def exponent_double(number: float) -> str:
    """Without an exponent, a literal would be a decimal."""
    text = number_text(number)
    return text.replace("e+", "e") if "e" in text else f"{text}e0"


def plain_double(number: float) -> str:
    """For an engine in which a literal with a point is a double."""
    return repr(number).replace("e+", "e")


def whole_or_double(number: float) -> str:
    """A whole number that even a 32-bit float holds means the same beside any column."""
    is_plain = number.is_integer() and abs(number) <= _EXACT_IN_FLOAT32
    return str(int(number)) if is_plain else exponent_double(number)


def bigquery_double(number: float) -> str:
    return f"CAST({plain_double(number)} AS FLOAT64)"


def snowflake_double(number: float) -> str:
    return f"'{postgres_bound(number)}'::FLOAT"


def oracle_double(number: float) -> str:
    """A literal's exponent lies between -130 and 125. Text without a point suits any locale."""
    if number == 0 or 1e-130 <= abs(number) < 1e126:
        return f"{exponent_double(number)}d"
    digits, exponent = f"{number:.16e}".split("e")
    return f"TO_BINARY_DOUBLE('{digits.replace('.', '')}e{int(exponent) - 16}')"


def redshift_double(number: float) -> str:
    """A bare number would first be read as a decimal of at most 38 digits."""
    return f"'{postgres_bound(number)}'::float8"


def postgres_double(number: float) -> str:
    """A cast binds more tightly than a sign, and a bare zero has none."""
    text = postgres_bound(number)
    return f"'{text}'::float8" if text.startswith("-") else f"{text}::float8"


def postgres_bound(number: float) -> str:
    """A bare number keeps the index of an integer or NUMERIC column.

    Against a real or double column, PostgreSQL reads it as a double.
    """
    return number_text(number).replace("e+", "e")


def sqlite_double(number: float) -> str:
    """Before 3.53, SQLite misreads some shortest forms, and numbers with a large exponent."""
    if abs(number) > THRESHOLD_RANGE[1]:
        # Only stand-ins for "beyond any real value" are this large, so any reading will do.
        return exponent_double(number)
    if number and not 1e-60 <= abs(number) <= 1e60:
        return _scaled_integer(number)
    gap = abs(number) - math.nextafter(abs(number), 0) or math.ulp(0.0)
    close = abs(Fraction(repr(number)) - Fraction(number)) <= Fraction(gap) * 49 / 100
    return plain_double(number) if close else f"{number:.16e}"


def _scaled_integer(number: float) -> str:
    fraction, exponent = math.frexp(number)
    whole, exponent = int(fraction * _EXACT_INTEGERS), exponent - 53
    times, rest = divmod(abs(exponent), 62)
    powers = [f"(1 << {shift})" for shift in [62] * times + [rest]]
    return "(" + (" * " if exponent > 0 else " / ").join([f"{whole}.0", *powers]) + ")"


def standard_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def mysql_text(text: str) -> str:
    """Two backslashes are one, or under NO_BACKSLASH_ESCAPES two, so only the first is taken."""
    pieces = ", LEFT('\\\\', 1), ".join(map(standard_text, text.split("\\")))
    return f"CONCAT({pieces})" if "\\" in text else pieces


def mysql_bytes(text: str) -> str:
    """Hexadecimal wherever the connection's character set or SQL mode could change a byte."""
    plain = text.isascii() and text.isprintable() and "\\" not in text
    return standard_text(text) if plain else f"x'{text.encode().hex()}'"


def postgres_text(text: str) -> str:
    """An E string means the same whatever ``standard_conforming_strings`` is."""
    return "E" + standard_text(text.replace("\\", "\\\\")) if "\\" in text else standard_text(text)


def redshift_text(text: str) -> str:
    return standard_text(text.replace("\\", "\\\\"))


def backslashed_text(text: str) -> str:
    return _backslashed(text, "'")


def bigquery_bytes(text: str) -> str:
    escaped = backslashed_text(text).encode().decode("ascii", "backslashreplace")
    return f"b{escaped}"


def sqlserver_text(text: str) -> str:
    """A backslash would swallow a line break after it, and sqlcmd acts on lines and on ``$(``."""
    pieces = [
        f"NCHAR({ord(piece)})" if at % 2 else f"N{standard_text(piece)}"
        for at, piece in enumerate(re.split(r"([\r\n]|\$(?=\())", text))
    ]
    return f"CONCAT({', '.join(pieces)})" if len(pieces) > 1 else pieces[0]


def spark_text(text: str) -> str:
    """Spark substitutes ``${...}`` before it parses."""
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("$", "\\u0024") + "'"


def column_labels(rules: RuleSet) -> list[Value]:
    """The labels, with the rejected one last, in the one type that a SQL column can have."""
    labels = [*rules.labels, rules.rejected_label]
    types = set(map(type, labels))
    if len(types) == 1:
        return labels
    if types == {bool, int}:
        return [int(label) for label in labels]
    if str not in types and all(float(label) == label for label in labels):
        return [float(label) for label in labels]
    texts: list[Value] = [value_text(label) for label in labels]
    if texts[-1] in texts[:-1]:
        raise InputError(
            f"in a SQL column, {texts[-1]!r} would be both a class and the label of rejected "
            "rows; rename one"
        )
    return texts


def standard_rows(types: Types, rows: Rows) -> str:
    return block("(VALUES", _tuples(rows), f") AS rb_rows ({', '.join(types)})")


def sqlite_rows(types: Types, rows: Rows) -> str:
    opening = f"(WITH rb_rows ({', '.join(types)}) AS (VALUES"
    return block(opening, _tuples(rows), ") SELECT * FROM rb_rows)")


def clickhouse_rows(types: Types, rows: Rows) -> str:
    names = {int: "Int64", str: "String", bool: "Bool"}
    structure = ", ".join(f"{name} Nullable({names[kind]})" for name, kind in types.items())
    return block(f"values('{structure}',", _tuples(rows))


def bigquery_rows(types: Types, rows: Rows) -> str:
    names = {int: "INT64", str: "STRING", bool: "BOOL"}
    fields = ", ".join(f"{name} {names[kind]}" for name, kind in types.items())
    return block(f"UNNEST(ARRAY<STRUCT<{fields}>>[", _tuples(rows), "])")


def selected_rows(*, origin: str = "", casts: Mapping[type, str] | None = None) -> InlineRows:
    """For an engine with no list of rows. With ``casts``, no NULL leaves a type in doubt."""

    def write(types: Types, rows: Rows) -> str:
        first, *others = rows
        named = [
            f"CAST({cell} AS {casts[kind]}) AS {name}" if casts else f"{cell} AS {name}"
            for cell, (name, kind) in zip(first, types.items(), strict=True)
        ]
        lines = [", ".join(named), *map(",".join, others)]
        selects = "\nUNION ALL ".join(f"SELECT {line}{origin}" for line in lines)
        return block("(", selects, ") rb_rows")

    return write


def _tuples(rows: Rows) -> str:
    return ",\n".join(f"({','.join(row)})" for row in rows)
