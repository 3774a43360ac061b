"""The one error that stands for bad input."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Input that rulebox cannot use. The message names the cause and the remedy."""


def listed(values: Iterable[object], most: int = 8) -> str:
    """Quote values for a message, cutting a long list short."""
    quoted = [repr(value) for value in values]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def require(holds: object, message: str) -> None:
    if not holds:
        raise InputError(message)


@contextmanager
def concerning(part: str) -> Iterator[None]:
    """Put the name of a part before the message of any error in it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{part}: {error}") from None


def require_distinct(what: str, values: Iterable[object]) -> None:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise InputError(f"{what} must be distinct, but these repeat: {listed(repeated)}")
