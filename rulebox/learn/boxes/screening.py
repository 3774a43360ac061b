"""Training rows that no rule should stretch to: wild values, and values past a limit."""

import math
from collections import Counter
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from rulebox.learn.boxes.encoding import Floats, Mask, Positions, number_names
from rulebox.rules.columns import Columns
from rulebox.rules.errors import InputError, listed
from rulebox.rules.limits import MAX_VALUE
from rulebox.rules.wild_values import WILD_SHARE, middle_width, tame_range
from rulebox.rules.wording import counted


def wild_rows(columns: Columns, classes: Positions) -> Mask:
    """The rows with a value that is infinite or far from their class, or with hardly any values."""
    groups = [np.flatnonzero(classes == code) for code in np.flatnonzero(np.bincount(classes))]
    apart, infinite = np.zeros((2, columns.rows), dtype=bool)
    names, absent = number_names(columns), np.zeros(columns.rows, dtype=np.int32)
    for name in names:
        column = np.ascontiguousarray(columns[name])
        absent += np.isnan(column)
        infinite |= np.abs(column) > MAX_VALUE
        # A class can be narrow by chance, so a gap must also be wide for the whole table.
        least_width = middle_width(column) if len(groups) > 1 else 0.0
        for rows in groups if len(groups) > 1 else [np.s_[:]]:
            low, high = tame_range(column[rows], least_width)
            apart[rows] |= (column[rows] < low) | (column[rows] > high)
    # One such row would otherwise make every column admit a missing value.
    blank = absent > max(1, len(names) / 2)
    for rows in groups:
        # What most rows do is not wild.
        apart[rows] &= apart[rows].mean() < 0.5
        blank[rows] &= blank[rows].sum() <= min(math.ceil(WILD_SHARE * len(rows)), len(rows) / 10)
    return np.asarray(apart | infinite | blank)


def wild_notes(wild: Mask) -> tuple[str, ...]:
    if not wild.any():
        return ()
    return (
        f"The rules ignore {counted(int(wild.sum()), 'training row')} with a wild value (one "
        "that is infinite, or far apart from the rest of its column) or with most numbers missing.",
    )


def without_identifiers(columns: Columns, coverage: float) -> tuple[Columns, tuple[str, ...]]:
    """Leave out category columns in which new rows will too often hold a new category."""
    left_out = []
    for name, column in sorted(columns.arrays.items()):
        if column.dtype == object:
            # The share of rows alone in their category estimates the share of new categories.
            alone = list(Counter(column.tolist()).values()).count(1)
            if alone >= max(5, (1 - coverage) / 2 * columns.rows):
                left_out.append(name)
    if not left_out:
        return columns, ()
    why = "too many of the categories occur only once"
    if len(left_out) == len(columns.names):
        raise InputError(
            f"no column can be used: in {listed(left_out)}, {why}; group the rare ones"
        )
    kept = columns.select(name for name in columns.names if name not in left_out)
    return kept, (f"The rules do not use {listed(left_out)}: {why}.",)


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
