"""Numbers, values and conditions as people read them. Nothing here is rounded."""

from collections.abc import Callable
from typing import assert_never

from rulebox.rules.conditions import Categories, Condition, Interval, Missing
from rulebox.rules.values import Value


def number_text(number: float) -> str:
    """The shortest text that reads back as exactly this number."""
    return repr(float(number) + 0.0).removesuffix(".0")


def value_text(value: Value) -> str:
    return number_text(value) if isinstance(value, float) else str(value)


def counted(count: float, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def requirement_text(condition: Condition, number: Callable[[float], str] = number_text) -> str:
    """What a condition asks of its feature, such as ``4.1 to 6`` or ``at most 2, or missing``."""
    match condition:
        case Missing():
            return "missing"
        case Interval():
            text = _interval_text(condition, number)
        case Categories(values=values, excluded=excluded):
            names = ", ".join(repr(v) if isinstance(v, str) else value_text(v) for v in values)
            one, several = ("not ", "none of ") if excluded else ("", "one of ")
            text = (one if len(values) == 1 else several) + names if values else "any value"
        case _:
            assert_never(condition)
    return f"{text}, or missing" if condition.or_missing else text


def _interval_text(interval: Interval, number: Callable[[float], str]) -> str:
    low, high = (
        None if bound is None else number(bound) + (" (limit)" if is_limit else "")
        for bound, is_limit in (
            (interval.low, interval.low_is_limit),
            (interval.high, interval.high_is_limit),
        )
    )
    if low is None:
        return "any number" if high is None else f"at most {high}"
    if high is None:
        return f"at least {low}"
    return f"exactly {low}" if low == high else f"{low} to {high}"


def printable(text: str) -> str:
    """Text on one line, with every control or invisible character spelt out as an escape."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def printable_lines(text: str) -> str:
    """As `printable`, but line breaks stay."""
    return "\n".join(map(printable, text.split("\n")))
