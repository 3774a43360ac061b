"""Specification limits: checking them, and finding the training rows that are past one."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from rulebox.engine.columns import Columns
from rulebox.learn.arrays import Floats, Mask
from rulebox.learn.screening import number_names
from rulebox.rules import MAX_VALUE, InputError, counted, listed


def side_limits(limits: Any, columns: Columns) -> dict[str, tuple[float, float]]:
    """Check the ``limits`` parameter, and give each limited column's lowest and highest value."""
    if limits is None:
        return {}
    if not isinstance(limits, Mapping):
        raise InputError(
            f"limits maps a column to (low, high), as {{'ph': (6, 8)}}, not {limits!r}"
        )
    numbers = number_names(columns)
    checked = {}
    for key, pair in limits.items():
        by_position = isinstance(key, Integral) and 0 <= int(key) < len(columns.names)
        name = columns.names[key] if by_position else key
        if name not in numbers:
            raise InputError(
                f"there is a limit on {name!r}, which is not a number column; "
                f"choose from {listed(numbers)}"
            )
        checked[name] = _low_and_high(name, pair)
    return checked


def _low_and_high(name: str, pair: Any) -> tuple[float, float]:
    problem = InputError(
        f"the limits of {name!r} must be (low, high), in that order and within ±1e50, "
        f"with None for an open side, not {pair!r}"
    )
    try:
        low, high = pair
        low, high = float(-np.inf if low is None else low), float(np.inf if high is None else high)
    except (TypeError, ValueError, OverflowError):
        raise problem from None
    if isinstance(pair, str) or not max(low, -MAX_VALUE) <= min(high, MAX_VALUE):
        raise problem
    return low, high


def limit_of_sides(limits: Mapping[str, tuple[float, float]], columns: Columns) -> Floats:
    pairs = [limits.get(name, (-np.inf, np.inf)) for name in number_names(columns)]
    low, high = np.reshape(pairs, (-1, 2)).T
    return np.concatenate([-low, high])


def beyond_limits(columns: Columns, limit: Floats) -> Mask:
    beyond = np.zeros(columns.rows, dtype=bool)
    for name, (low, high) in zip(number_names(columns), limit.reshape(2, -1).T, strict=True):
        if min(low, high) < np.inf:
            beyond |= (columns[name] < -low) | (columns[name] > high)
    return beyond


def limit_notes(beyond: Mask, coverage: float) -> tuple[str, ...]:
    if not beyond.any():
        return ()
    rows = f"{counted(int(beyond.sum()), 'training row')} ({beyond.mean():.1%})"
    if beyond.mean() < 1 - coverage:
        return (f"The limits reject {rows}, which the coverage allows for.",)
    return (f"The limits reject {rows}, so no rules can reach a coverage of {100 * coverage:g}%.",)
