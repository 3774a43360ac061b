"""The one error that stands for bad input."""

from collections.abc import Iterable


class InputError(ValueError):
    """Input that rulebox cannot use. The message names the cause and the remedy."""


def listed(values: Iterable[object], most: int = 8) -> str:
    """Quote values for a message, cutting a long list short."""
    quoted = [repr(value) for value in values]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
