"""The plain values that a rule set is made of, and their exact text."""

from typing import Literal, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

Value: TypeAlias = bool | int | float | str
Metric: TypeAlias = Literal["euclidean", "manhattan"]
Floats: TypeAlias = NDArray[np.float64]


class Frozen(
    msgspec.Struct,
    frozen=True,
    omit_defaults=True,
    repr_omit_defaults=True,
    forbid_unknown_fields=True,
):
    """An immutable part of a rule set. Field order is key order in the rule file."""


def number_text(number: float) -> str:
    """The shortest text that reads back as exactly this number."""
    return repr(float(number) + 0.0).removesuffix(".0")


def value_text(value: Value) -> str:
    return number_text(value) if isinstance(value, float) else str(value)


def quoted(value: Value | None) -> str:
    """A value exactly, with text in quotes so that it stands out from the sentence."""
    if value is None:
        return "missing"
    return repr(value) if isinstance(value, str) else value_text(value)


def counted(count: float, noun: str, plural: str | None = None) -> str:
    """A count and its noun, such as ``1 row`` or ``2,000 rows``."""
    if count != 1:
        noun = plural or f"{noun}s"
    return f"{count:,} {noun}"


def printable(text: str) -> str:
    """Text on one line, with every control or invisible character spelt out as an escape."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def printable_lines(text: str) -> str:
    """As `printable`, but line breaks stay."""
    return "\n".join(map(printable, text.split("\n")))
