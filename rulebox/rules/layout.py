"""How a rule set's features, categories and reasons are held as numbers while numpy runs it."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.rules import expression as ex
from rulebox.rules.columns import Columns
from rulebox.rules.conditions import Categories, Condition
from rulebox.rules.features import Feature
from rulebox.rules.forest import Forest
from rulebox.rules.values import Value

_UNSEEN = -1.0
_MOST_TESTS_KEPT = 2_000
_VALUES_IN_CACHE = 2**15

Bounds = tuple[slice, NDArray[np.float64], NDArray[np.float64]]


class Layout:
    def __init__(
        self,
        features: Sequence[Feature],
        conditions: Sequence[Condition] = (),
        repeated_tests: Sequence[ex.Expression] = (),
    ) -> None:
        self.worth_keeping = frozenset(repeated_tests[:_MOST_TESTS_KEPT])
        self.position = {feature.name: at for at, feature in enumerate(features)}
        self._text_codes: dict[str, dict[Value | None, float]] = {
            feature.name: {None: np.nan} for feature in features if feature.category_type == "text"
        }
        for condition in conditions:
            if isinstance(condition, Categories) and condition.feature in self._text_codes:
                codes = self._text_codes[condition.feature]
                for value in condition.values:
                    codes.setdefault(value, float(len(codes)))
        self._coefficients: dict[ex.Node, tuple[NDArray[np.float64], NDArray[np.float64]]] = {}
        self._bounds: dict[ex.AllOf, Bounds | None] = {}
        self._forests: dict[ex.Total, Forest | None] = {}
        self.reasons: dict[int, ex.Reason] = {}

    def matrix(self, columns: Columns, rows: slice) -> NDArray[np.float64]:
        """Some rows as a features by rows matrix, with a code for each text category."""
        if columns.matrix is not None:
            return columns.matrix[rows].T
        count = len(range(columns.rows)[rows])
        matrix = np.empty((len(self.position), count))
        for name, position in self.position.items():
            values: Any = columns[name][rows]
            if name in self._text_codes:
                values = list(map(self._text_codes[name].get, values.tolist(), repeat(_UNSEEN)))
            matrix[position] = values
        return matrix

    def codes(self, feature: str, values: Sequence[Value]) -> list[float]:
        codes = self._text_codes.get(feature)
        return [float(value) if codes is None else codes[value] for value in values]

    def positions(self, features: tuple[str, ...]) -> slice | list[int]:
        """Where features stand in the matrix: a slice, which copies nothing, if they adjoin."""
        first, last = self.position[features[0]], self.position[features[-1]]
        if last - first + 1 == len(features):
            return slice(first, last + 1)
        return [self.position[name] for name in features]

    def coefficients(
        self, node: ex.Distance | ex.Dot
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        if node in self._coefficients:
            return self._coefficients[node]
        centre = node.centre if isinstance(node, ex.Distance) else node.origin
        arrays = np.array(centre)[:, None], np.array(node.weights)[:, None]
        if len(centre) > 1:
            self._coefficients[node] = arrays
        return arrays

    def bounds(self, node: ex.AllOf) -> Bounds | None:
        """For a box of plain ranges on adjoining features, what compares them all in one go."""
        if node not in self._bounds:
            ranges = [test for test in node.tests if isinstance(test, ex.Between)]
            self._bounds[node] = None
            if len(ranges) == len(node.tests) > 1 and not self.worth_keeping.issuperset(ranges):
                positions = self.positions(tuple(test.feature for test in ranges))
                if isinstance(positions, slice):
                    low = np.array([[test.low] for test in ranges])
                    high = np.array([[test.high] for test in ranges])
                    self._bounds[node] = positions, low, high
        return self._bounds[node]

    def forest(self, node: ex.Total) -> Forest | None:
        if node not in self._forests:
            trees = [term for term in node.terms if isinstance(term, ex.Tree)]
            self._forests[node] = Forest(trees) if trees else None
        return self._forests[node]

    def reason_code(self, reason: ex.Reason) -> int:
        # An address is unique without a counter that threads would have to share, and is small
        # enough to be exact as a float.
        self.reasons[id(reason)] = reason
        return id(reason)


def by_feature(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """A features by rows matrix with each feature's values side by side in memory."""
    if matrix.flags.c_contiguous:
        return matrix
    copy, step = np.empty(matrix.shape), max(64, _VALUES_IN_CACHE // len(matrix))
    for start in range(0, matrix.shape[1], step):
        copy[:, start : start + step] = matrix[:, start : start + step]
    return copy
