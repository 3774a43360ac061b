"""Test many boxes at once by looking each value up in a grid, for the rows that it settles.

Each feature's range is cut into cells. A cell has two bits for each box: whether all of its values
meet the box's condition, and whether any might. A value's cell comes from one addition, whose
rounding keeps order, and a bound's cell from the same addition. So a value in a cell strictly
between those of two bounds lies between the bounds. A row is not settled if some box might hold
it and none surely does.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rulebox.engine import expression as ex
from rulebox.engine.interpreter import Block, Layout, by_feature
from rulebox.engine.lowering import Program
from rulebox.engine.screening import Estimate, Floats
from rulebox.rules.limits import MAX_VALUE

# Fewer rows than cells would not repay the making of the grid.
CELLS = 2**13
_MOST_BOXES, _MOST_FEATURES = 32, 256
# A look-up costs about as much as testing this many conditions.
_CONDITIONS_PER_LOOKUP = 4
_ROWS_IN_CACHE = 2**12


class Grid:
    def __init__(
        self, program: Program, layout: Layout, boxes: Sequence[Sequence[ex.Between]]
    ) -> None:
        self._program, self._layout, self._count = program, layout, len(boxes)
        self._all = np.min_scalar_type(4 ** len(boxes) - 1).type(4 ** len(boxes) - 1)
        ranges: dict[str, list[tuple[int, ex.Between]]] = {}
        for box, tests in enumerate(boxes):
            for test in tests:
                ranges.setdefault(test.feature, []).append((box, test))
        names = tuple(sorted(ranges, key=layout.position.__getitem__))
        self._positions = layout.positions(names)
        shifts, firsts, self._tables = zip(*(self._axis(ranges[n]) for n in names), strict=True)
        self._shifts, self._firsts = np.array(shifts)[:, None], firsts

    def _axis(self, ranges: list[tuple[int, ex.Between]]) -> tuple[float, int, NDArray[np.uint64]]:
        """What to add to a value, the bit pattern of the sum in the first cell, and the cells."""
        bounds = np.array([(test.low, test.high) for _, test in ranges])
        closed = bounds[np.abs(bounds) < MAX_VALUE]
        low, high = (closed.min(), closed.max()) if len(closed) else (0.0, 0.0)
        room = (high - low) or max(abs(low), 1.0)
        width = 2.0 ** np.ceil(np.log2(max(2 * room / CELLS, 1e-300)))
        start = (low + high - width * CELLS) / 2
        # From 2**52 widths upwards, neighbouring floats are one width apart.
        shift = 1.5 * 2**52 * width - start
        first = int((start + shift).view(np.int64))
        # The first and last cells also hold what is missing or far away, on either side.
        edges = np.clip(np.maximum(bounds + shift, 0.0).view(np.int64) - first, 0, CELLS - 1)
        table, cells, bit = np.full(CELLS, self._all), np.arange(CELLS), type(self._all)
        for (box, _), (below, above) in zip(ranges, edges, strict=True):
            possible = (below <= cells) & (cells <= above)
            possible[[0, -1]] = possible[0] or possible[-1]
            table[(cells <= below) | (above <= cells)] &= ~bit(1 << box)
            table[~possible] &= ~bit(1 << box + self._count)
        return shift, first, table

    def estimate(self, matrix: Floats) -> Estimate:
        """Which rows of a features by rows matrix are accepted, and which are unsettled."""
        sums, bits = np.empty((len(self._tables), matrix.shape[1])), self._all
        for start in range(0, matrix.shape[1], _ROWS_IN_CACHE):
            rows = slice(start, start + _ROWS_IN_CACHE)
            np.add(matrix[self._positions, rows], self._shifts, out=sums[:, rows])
        for table, first, cells in zip(
            self._tables, self._firsts, sums.view(np.int64), strict=True
        ):
            cells -= first
            bits &= table.take(cells, mode="clip")
        accepted = bits & (2**self._count - 1) != 0
        unsettled = (bits != 0) ^ accepted
        if self._program.scope.shared:
            accepted &= Block(self._layout, by_feature(matrix)).run(self._program.scope.all_shared)
        return {self._program.accepts: accepted}, unsettled


def grid_for(program: Program, layout: Layout) -> Grid | None:
    """A grid, if the rules are boxes of plain ranges and testing them one by one costs more."""
    boxes = [_ranges(region.own_test) for region in program.regions]
    tests = {test for ranges in boxes for test in ranges}
    features = len({test.feature for test in tests})
    fits = all(boxes) and len(boxes) <= _MOST_BOXES and features <= _MOST_FEATURES
    pays = len(tests) >= _CONDITIONS_PER_LOOKUP * features
    return Grid(program, layout, boxes) if fits and pays else None


def _ranges(box: ex.Expression) -> list[ex.Between]:
    match box:
        case ex.Step(value=ex.Inside(test=ex.AllOf(tests))):
            ranges = [test for test in tests if isinstance(test, ex.Between)]
            return ranges if len(ranges) == len(tests) else []
    return []
