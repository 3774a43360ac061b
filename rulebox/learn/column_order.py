"""One order for a table's columns, so that a file with its columns moved gives the same rules.

Learners draw random numbers column by column, and break ties by position.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.learn.training import Learned
from rulebox.rules.columns import Columns
from rulebox.rules.regions import Box, Region, Sphere

_ROWS = 1_000


def in_fixed_order(columns: Columns) -> Columns:
    """Sorted by the pattern of their values, which new names or units do not change."""
    return columns.select(sorted(columns.names, key=lambda name: (_pattern(columns[name]), name)))


def _pattern(column: NDArray[Any]) -> list[int]:
    values = column[:_ROWS]
    if column.dtype != object:
        return list(np.unique(values, return_inverse=True)[1].tolist())
    codes: dict[object, int] = {}
    return [codes.setdefault(value, len(codes)) for value in values.tolist()]


def in_given_order(learned: Learned, fixed: Sequence[str], given: Sequence[str]) -> Learned:
    place = {name: at for at, name in enumerate(given)}
    picks = np.argsort([place[name] for name in fixed]).tolist()

    def restored(region: Region) -> Region:
        if isinstance(region, Box):
            return Box(tuple(sorted(region.conditions, key=lambda c: place[c.feature])))
        centre, weights = (
            tuple(part[at] for at in picks) for part in (region.centre, region.weights)
        )
        return Sphere(region.metric, region.threshold, centre, weights)

    return replace(learned, regions=[(label, restored(each)) for label, each in learned.regions])
