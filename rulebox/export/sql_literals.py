"""Names, numbers and text, written so that each engine reads back exactly what was meant."""

import math
import re
import sys
from fractions import Fraction

from rulebox.rules import THRESHOLD_RANGE, InputError, RuleSet, Value, number_text, value_text

_EXACT_INTEGERS = 2**53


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


def normal_double(number: float) -> str:
    """For an engine that would read a subnormal number as zero."""
    if 0 < abs(number) < sys.float_info.min:
        raise InputError(
            f"the rules hold the number {number!r}, and this engine has none between 0 and "
            f"{sys.float_info.min!r}; move that bound with rulebox edit"
        )
    return exponent_double(number)


def bigquery_double(number: float) -> str:
    return f"CAST({exponent_double(number)} AS FLOAT64)"


def snowflake_double(number: float) -> str:
    return f"'{postgres_bound(number)}'::FLOAT"


def oracle_double(number: float) -> str:
    return f"{exponent_double(number)}d"


def postgres_double(number: float) -> str:
    return f"'{postgres_bound(number)}'::float8"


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
    return exponent_double(number) if close else f"{number:.16e}"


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
