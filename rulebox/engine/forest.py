"""The weights that rows reach in many trees, with numpy."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.engine import expression as ex
from rulebox.rules.limits import MAX_VALUE
from rulebox.rules.trees import LEAF, else_children
from rulebox.rules.values import Floats

# Trying every split on every row beats following each row while its leaf's number fits a byte,
# and there are enough rows to pay for a call to numpy at each split.
_MOST_LEAVES_TO_TRY = 256
_FEWEST_ROWS_TO_TRY = 1024
_PAIRS_AT_ONCE = 2**15


class Forest:
    """Each test becomes ``gauge <= threshold``, where a gauge is a column, maybe negated.

    A test of any other kind has a gauge of its own, which is 0 where it holds.
    """

    def __init__(self, trees: Sequence[ex.Tree]) -> None:
        self._trees = trees
        self._gauges: dict[tuple[str | ex.Expression, float] | ex.Expression, int] = {}
        tests = trees[0].tests
        used = {node for tree in trees for node in tree.nodes} - {LEAF}
        self._comparisons = {node: self._comparison(tests[node]) for node in used}
        self._small = max(len(tree.weights) for tree in trees) <= _MOST_LEAVES_TO_TRY

    def _comparison(self, test: ex.Expression) -> tuple[int, float]:
        gauge: tuple[str | ex.Expression, float] | ex.Expression = test
        threshold = 0.0
        if isinstance(test, ex.Between) and test.low == -MAX_VALUE:
            gauge, threshold = (test.feature, 1.0), test.high
        elif isinstance(test, ex.Between) and test.high == MAX_VALUE:
            gauge, threshold = (test.feature, -1.0), -test.low
        elif isinstance(test, ex.AtMost) and isinstance(test.right, ex.Number):
            gauge, threshold = (test.left, 1.0), test.right.value
        return self._gauges.setdefault(gauge, len(self._gauges)), threshold

    def weights(self, run: Callable[[ex.Expression], NDArray[Any]], rows: int) -> Iterator[Floats]:
        """Each tree's weight for each row."""
        gauges = np.empty((max(len(self._gauges), 1), rows))
        for gauge, at in self._gauges.items():
            if isinstance(gauge, tuple):
                value, sign = gauge
                np.multiply(
                    run(ex.Column(value) if isinstance(value, str) else value), sign, gauges[at]
                )
                gauges[at, gauges[at] < -MAX_VALUE] = np.nan
            else:
                gauges[at] = ~run(gauge)
        tried = self._small and rows >= _FEWEST_ROWS_TO_TRY
        return self._tried(gauges) if tried else self._followed(gauges)

    def _tried(self, gauges: Floats) -> Iterator[Floats]:
        """From the last node back, each split picks one of the leaves that its sides reached."""
        columns = list(gauges)
        for tree in self._trees:
            reached: list[Any] = []
            leaf = len(tree.weights)
            for node in reversed(tree.nodes):
                if node == LEAF:
                    leaf -= 1
                    reached.append(leaf)
                    continue
                gauge, threshold = self._comparisons[node]
                picked = (columns[gauge] <= threshold).view(np.uint8)
                # The first side's leaves have the lower numbers.
                first, second = reached.pop(), reached.pop()
                picked *= second - first
                reached.append(np.subtract(second, picked, out=picked))
            yield np.take(tree.weights, reached[0])

    @cached_property
    def _arrays(self) -> tuple[NDArray[Any], ...]:
        nodes = np.concatenate([tree.nodes for tree in self._trees])
        sizes = [len(tree.nodes) for tree in self._trees]
        roots = np.cumsum([0, *sizes[:-1]])
        otherwise = np.concatenate([else_children(tree.nodes) for tree in self._trees])
        otherwise += np.repeat(roots, sizes)
        # No test holds at a leaf, so a row stays there.
        compared = (self._comparisons.get(node, (0, np.nan)) for node in nodes.tolist())
        gauge, threshold = map(np.array, zip(*compared, strict=True))
        weights = np.zeros(len(nodes))
        weights[nodes == LEAF] = np.concatenate([tree.weights for tree in self._trees])
        children = np.column_stack([otherwise, np.arange(len(nodes)) + 1]).ravel()
        return roots, gauge, threshold, children, nodes != LEAF, weights

    def _followed(self, gauges: Floats) -> Iterator[Floats]:
        """Every row goes down several trees at once, a level at a time."""
        roots, gauge, threshold, children, is_split, weights = self._arrays
        rows = gauges.shape[1]
        start, cells, step = gauge * rows, gauges.ravel(), max(1, _PAIRS_AT_ONCE // rows)
        for first in range(0, len(roots), step):
            reached = np.repeat(roots[first : first + step], rows)
            moving = np.flatnonzero(is_split.take(reached))
            while len(moving):
                at, row = reached.take(moving), moving % rows
                for _ in range(4):
                    holds = cells.take(start.take(at) + row) <= threshold.take(at)
                    at = children.take(2 * at + holds)
                reached[moving] = at
                moving = moving[is_split.take(at)]
            yield from weights.take(reached).reshape(-1, rows)
