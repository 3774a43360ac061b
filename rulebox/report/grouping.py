"""A column by which the rows are split into subgroups."""

import math
from collections.abc import Collection
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulebox.rules import InputError, Value, number_text


class Grouping(NamedTuple):
    """Each value is a group or, with ``cuts``, each band of numbers. A cut starts a band."""

    column: str
    cuts: tuple[float, ...] = ()

    @classmethod
    def parse(cls, text: str, columns: Collection[str]) -> "Grouping":
        """From ``COL`` or ``COL:CUT,CUT``. A column's own name may hold a colon."""
        column, colon, given = text.rpartition(":")
        if text in columns or not colon:
            return cls(text)
        try:
            cuts = sorted({float(cut) for cut in given.split(",")})
        except ValueError:
            cuts = [math.nan]
        if not all(map(math.isfinite, cuts)):
            raise InputError(
                f"--group {text!r} is neither a column nor a column with numbers to cut it at, "
                "such as age:30,50"
            )
        return cls(column, tuple(cuts))

    @property
    def bands(self) -> list[str]:
        if not (cuts := [number_text(cut) for cut in self.cuts]):
            return []
        between = (f"{low} to under {high}" for low, high in pairwise(cuts))
        return [f"under {cuts[0]}", *between, f"{cuts[-1]} or more"]

    def groups_of(self, values: NDArray[Any]) -> list[Value | None]:
        if not self.cuts:
            return list(values)
        numbers = values.astype(float)
        bands = np.array(self.bands, dtype=object)[np.digitize(numbers, self.cuts)]
        bands[np.isnan(numbers)] = None
        return list(bands)
