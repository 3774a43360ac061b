"""The stage before the rules that makes windows, and the one after them that raises alarms.

A series is the rows of one machine, in time order. A row without a time belongs to none.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.engine import expression as ex
from rulebox.engine.columns import Columns
from rulebox.rules import MAX_VALUE, Feature, Floats, Window

# A value this small counts as zero. PostgreSQL refuses a mean that underflows.
NEGLIGIBLE = 1e-60
# So many rows stay in the processor's cache while a window's terms are added to them.
_BLOCK_ROWS = 2**14


class SeriesNumbers:
    """Numbers the series of rows that come in batches, from the values of the columns ``by``."""

    def __init__(self, by: Sequence[str]) -> None:
        self._by = by
        self._numbers: dict[tuple[Any, ...], int] = {}

    @property
    def keys(self) -> list[tuple[Any, ...]]:
        """The values of each series, by its number."""
        return list(self._numbers)

    def of(self, columns: Columns) -> NDArray[np.int32]:
        if not self._by:
            self._numbers[()] = 0
            return np.zeros(columns.rows, dtype=np.int32)
        known, keys = self._numbers, zip(*(columns[n].tolist() for n in self._by), strict=True)
        return np.fromiter((known.setdefault(k, len(known)) for k in keys), np.int32, columns.rows)


@dataclass(frozen=True)
class RowOrder:
    """Of ``rows`` rows, the ``positions`` of those with a time: series by series, earliest first.

    For each of them, ``places`` counts the rows before it in its series, and ``is_tied`` says
    whether the last of those has the same time. Tied rows keep the order in which they came.
    """

    rows: int
    positions: NDArray[np.intp]
    places: NDArray[np.intp]
    is_tied: NDArray[np.bool_]

    @classmethod
    def of(cls, series: NDArray[Any], times: Sequence[NDArray[Any]] = ()) -> "RowOrder":
        """``times`` has an array for each time column. With none, the rows are in order."""
        positions = np.lexsort((*reversed(times), series))
        for time in times:
            if time.dtype.kind in "fM" and np.isnan(time).any():
                positions = positions[~np.isnan(time)[positions]]
        starts = np.diff(series[positions], prepend=-1) != 0
        places = np.arange(len(positions))
        places -= np.maximum.accumulate(np.where(starts, places, 0))
        is_tied = ~starts if times else np.zeros_like(starts)
        for time in times:
            ordered = time[positions]
            is_tied[1:] &= ordered[1:] == ordered[:-1]
        return cls(len(series), positions, places, is_tied)

    def window(self, window: Window, values: Floats) -> Floats:
        """Each row's value of a window over these ``values``, or NaN until it is full."""
        ordered = window_values(window, values[self.positions])
        ordered[self.places < window.rows - 1] = np.nan
        result = np.full(self.rows, np.nan)
        result[self.positions] = ordered
        return result

    def alarms(
        self, rejected: NDArray[np.bool_], alarm: tuple[int, int] | None
    ) -> NDArray[np.bool_]:
        """Whether enough of the last rows were rejected. Without an ``alarm``, one is enough."""
        if alarm is None:
            return rejected
        least, span = alarm
        totals = np.append(0, np.cumsum(rejected[self.positions]))
        first = np.arange(len(self.positions)) - np.minimum(self.places, span - 1)
        result = np.zeros(self.rows, dtype=bool)
        result[self.positions] = totals[1:] - totals[first] >= least
        return result


def window_values(window: Window, values: Floats) -> Floats:
    """A window at each of the values of one series, which is NaN if any in it is unusable."""
    sizes = np.abs(values)
    terms = np.where(sizes <= MAX_VALUE, np.where(sizes <= NEGLIGIBLE, 0.0, values), np.nan)
    if window.statistic == "movement":
        terms = np.abs(np.diff(terms, prepend=np.nan))
    totals, count = np.full(len(terms), np.nan), window.terms
    for start in range(count - 1, len(terms), _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, len(terms))
        block = totals[start:stop]
        block[:] = terms[start:stop]
        # From the latest row back. Another order would round differently.
        for back in range(1, count):
            block += terms[start - back : stop - back]
        block /= count
    return totals


def window_columns(
    features: Iterable[Feature], columns: Columns, order: RowOrder
) -> dict[str, Floats]:
    """The column of each window among the features. ``columns`` holds what they are windows of."""
    return {f.name: order.window(f.window, columns[f.window.of]) for f in features if f.window}


def window_input(name: str) -> ex.Expression:
    """What a feature's value counts as in a window."""
    zero = ex.Between(name, -NEGLIGIBLE, NEGLIGIBLE), ex.Number(0.0)
    return ex.Case((zero, (ex.InRange((name,)), ex.ColumnValue(name))), ex.Nothing())
