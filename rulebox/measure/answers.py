"""Right and wrong answers: the label that a user names, and the answer that each row should get."""

import re
import unicodedata
from collections.abc import Collection
from decimal import Decimal

from rulebox.rules import Value, value_text

_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)([.,][0-9]+)?(e[-+][0-9]{1,3})?")


def names_label(given: object, label: Value) -> bool:
    """Whether what a user gave is the label, however either encodes its accents.

    On a command line, ``1`` and ``true`` arrive as text.
    """
    if isinstance(label, str):
        return unicodedata.normalize("NFC", str(given)) == unicodedata.normalize("NFC", label)
    if not isinstance(given, str):
        return bool(given == label)
    text = given.strip()
    if isinstance(label, bool) and text.lower() == str(label).lower():
        return True
    try:
        # A float would round a long whole number.
        number = int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        return False
    return number == label


def find_label(given: Value, labels: Collection[Value]) -> Value | None:
    """The label that a user means, if any. Failing a closer one, 1 finds '1.0', but not '001'."""
    for label in labels:
        if label == given:
            return label
    for label in labels:
        if names_label(given, label):
            return label
    if (number := _decimal(value_text(given))) is None:
        return None
    same = [label for label in labels if isinstance(label, str) and _decimal(label) == number]
    return same[0] if len(same) == 1 else None


def _decimal(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if _DECIMAL.fullmatch(text) else None
