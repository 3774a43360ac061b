"""The exact float at which a comparison changes its answer."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.rules import MAX_VALUE

Floats = NDArray[np.float64]

_TOP = int(np.float64(MAX_VALUE).view(np.int64))


def last_passing(passes: Callable[[Floats], NDArray[np.bool_]], count: int) -> Floats:
    """For each of ``count`` tests that hold up to some value and not beyond, that value.

    It is +inf if the test holds for all values within ±1e50, and -inf if for none.
    """
    # Floats are ordered as their bit patterns are, so 64 halvings end on two neighbours.
    low, high = np.full(count, -_TOP), np.full(count, _TOP)
    none, every = ~passes(_floats(low)), passes(_floats(high))
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        passed = passes(_floats(middle))
        low, high = np.where(passed, middle, low), np.where(passed, high, middle)
    return np.select([none, every], [-np.inf, np.inf], _floats(low))


def last_at_most(rising: Callable[[Floats], Floats], ceilings: Floats) -> Floats:
    """For each ceiling, the last value at which a function that never falls is within it."""
    return last_passing(lambda values: rising(values) <= ceilings, len(ceilings))


def cutoff_where(holds: Callable[[Floats], NDArray[np.bool_]]) -> dict[str, Any]:
    """The ``cutoff`` above which a test of a score holds; ``strict`` if that is shorter."""
    last = float(last_passing(lambda scores: ~holds(scores), 1).clip(-MAX_VALUE, MAX_VALUE)[0])
    first = min(math.nextafter(last, math.inf), MAX_VALUE)
    strict = len(repr(last)) < len(repr(first))
    return {"cutoff": (last if strict else first) + 0.0, "strict": strict}


def _floats(ranks: NDArray[np.int64]) -> Floats:
    return np.copysign(np.abs(ranks).view(np.float64), ranks)
