"""How few rows it takes to give one of them away."""

from collections.abc import Collection, Mapping
from typing import TypeVar

# The usual least cell size in published statistics.
FEWEST_ROWS = 5
POOLED = "(the smallest, together)"

Key = TypeVar("Key")


def pooled(
    counts: Mapping[Key, int], private: bool, keep: Collection[Key] = ()
) -> dict[Key, Key | str]:
    """The name to show for each value. In a private report the rare ones share a name.

    A pool that is itself too small takes in the next smallest value, since leaving it out would
    not help: it could be worked out from the total.
    """
    names: dict[Key, Key | str] = {value: value for value in counts}
    pool = 0
    for value in sorted(counts, key=counts.__getitem__) if private else ():
        if value not in keep and (counts[value] < FEWEST_ROWS or 0 < pool < FEWEST_ROWS):
            names[value] = POOLED
            pool += counts[value]
    return names
