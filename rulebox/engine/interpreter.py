"""Run expressions with numpy, on one block of rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import repeat
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from rulebox.engine import expression as ex
from rulebox.engine.columns import Columns
from rulebox.rules import LEAF, OPERATIONS, Floats
from rulebox.rules.features import Feature
from rulebox.rules.limits import MAX_VALUE
from rulebox.rules.scoring import else_children
from rulebox.rules.values import Value

Array = NDArray[Any]
Bounds = tuple[slice, Floats, Floats]

_UNSEEN = -1.0
# A long choice goes on with just the undecided rows once they are fewer than one in so many.
_FEW_LEFT = 8
_MOST_TESTS_KEPT = 2_000
# So many values, terms of a sum, or pairs of a row and a tree stay in the processor's cache.
_VALUES_AT_ONCE, _TERMS_AT_ONCE, _PAIRS_AT_ONCE = 2**15, 2**16, 2**15
# Trying every split on every row beats following each row while its leaf's number fits a byte,
# and there are enough rows to pay for a call to numpy at each split.
_MOST_LEAVES_TO_TRY = 256
_FEWEST_ROWS_TO_TRY = 1024
# With this many splits on a gauge, it pays to rank its values first, and compare bytes.
_FEWEST_SPLITS_TO_RANK = 200


class Forest:
    """Finds the weights that rows reach in many trees.

    Each test becomes ``gauge <= threshold``, where a gauge is a column, maybe negated. A test of
    any other kind has a gauge of its own, which is 0 where it holds.
    """

    def __init__(self, trees: Sequence[ex.TreeWeight]) -> None:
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

    def weights(self, run: Callable[[ex.Expression], Array], rows: int) -> Iterator[Floats]:
        """Each tree's weight for each row."""
        gauges = np.empty((max(len(self._gauges), 1), rows))
        for gauge, at in self._gauges.items():
            if isinstance(gauge, tuple):
                value, sign = gauge
                np.multiply(
                    run(ex.ColumnValue(value) if isinstance(value, str) else value),
                    sign,
                    gauges[at],
                )
                gauges[at, gauges[at] < -MAX_VALUE] = np.nan
            else:
                gauges[at] = ~run(gauge)
        if self._small and rows >= _FEWEST_ROWS_TO_TRY:
            return self._try_every_split(gauges)
        return self._follow_rows(gauges)

    @cached_property
    def _ranking(self) -> tuple[dict[int, Floats], dict[int, tuple[int, Array]]]:
        """Each busy gauge's thresholds in order, and the comparisons with a rank in their place."""
        used: dict[int, list[float]] = defaultdict(list)
        for tree in self._trees:
            for gauge, threshold in (self._comparisons[at] for at in tree.nodes if at != LEAF):
                used[gauge].append(threshold)
        ladders = {
            at: np.unique(own) for at, own in used.items() if len(own) >= _FEWEST_SPLITS_TO_RANK
        }
        comparisons = {}
        for node, (gauge, threshold) in self._comparisons.items():
            limit = np.array(threshold)
            if (ladder := ladders.get(gauge)) is not None:
                limit = np.array(ladder.searchsorted(limit), np.min_scalar_type(len(ladder)))
            comparisons[node] = gauge, limit
        return ladders, comparisons

    def _try_every_split(self, gauges: Floats) -> Iterator[Floats]:
        """From the last node back, each split picks one of the leaves that its sides reached."""
        columns, (ladders, comparisons) = list(gauges), self._ranking
        for gauge, ladder in ladders.items():
            columns[gauge] = ladder.searchsorted(columns[gauge]).astype(
                np.min_scalar_type(len(ladder))
            )
        for tree in self._trees:
            reached: list[Any] = []
            leaf = len(tree.weights)
            for node in reversed(tree.nodes):
                if node == LEAF:
                    leaf -= 1
                    reached.append(leaf)
                    continue
                gauge, threshold = comparisons[node]
                picked = (columns[gauge] <= threshold).view(np.uint8)
                # The first side's leaves have the lower numbers.
                first, second = reached.pop(), reached.pop()
                if not isinstance(gap := second - first, int) or gap > 1:
                    picked *= gap
                reached.append(np.subtract(second, picked, out=picked))
            yield np.take(tree.weights, reached[0])

    @cached_property
    def _arrays(self) -> tuple[Array, ...]:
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

    def _follow_rows(self, gauges: Floats) -> Iterator[Floats]:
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


class Layout:
    """Where each feature stands in a block, and the arrays that all blocks share."""

    def __init__(
        self,
        features: Sequence[Feature],
        named: Mapping[str, Iterable[Value]] | None = None,
        repeated_tests: Sequence[ex.Expression] = (),
    ) -> None:
        self.worth_keeping = frozenset(repeated_tests[:_MOST_TESTS_KEPT])
        self._names = tuple(feature.name for feature in features)
        self.position = {name: at for at, name in enumerate(self._names)}
        self._text_codes: dict[str, dict[Value | None, float]] = {
            feature.name: {None: np.nan} for feature in features if feature.category_type == "text"
        }
        for name, codes in self._text_codes.items():
            for value in named[name] if named else ():
                codes[value] = float(len(codes))
        self._coefficients: dict[ex.Node, tuple[Floats, Floats]] = {}
        self._bounds: dict[ex.AllOf, Bounds | None] = {}
        self._forests: dict[ex.Total, Forest | None] = {}
        self.reasons: dict[int, ex.Reason] = {}

    def matrix(self, columns: Columns, rows: slice) -> Floats:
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

    def pair_codes(self, node: ex.InPairs) -> tuple[Floats, Floats]:
        """The codes of the keys in ascending order, and those of their values."""
        keys, values = zip(*node.pairs, strict=True)
        codes = np.array([self.codes(node.key, keys), self.codes(node.feature, values)])
        order = codes[0].argsort()
        return codes[0, order], codes[1, order]

    def positions(self, features: tuple[str, ...]) -> slice | list[int]:
        """Where features stand in the matrix: a slice, which copies nothing, if they adjoin."""
        first = self.position[features[0]]
        if self._names[first : first + len(features)] == features:
            return slice(first, first + len(features))
        return [self.position[name] for name in features]

    def coefficients(self, node: ex.Distance | ex.Dot) -> tuple[Floats, Floats]:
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
            trees = [term for term in _all_terms(node) if isinstance(term, ex.TreeWeight)]
            self._forests[node] = Forest(trees) if trees else None
        return self._forests[node]

    def reason_code(self, reason: ex.Reason) -> int:
        # An address is unique without a counter that threads would have to share, and is small
        # enough to be exact as a float.
        self.reasons[id(reason)] = reason
        return id(reason)


def contiguous(matrix: Floats) -> Floats:
    """A features by rows matrix with each feature's values side by side in memory."""
    if matrix.flags.c_contiguous:
        return matrix
    copy, step = np.empty(matrix.shape), max(64, _VALUES_AT_ONCE // len(matrix))
    for start in range(0, matrix.shape[1], step):
        copy[:, start : start + step] = matrix[:, start : start + step]
    return copy


class Block:
    """Some rows, as a features by rows matrix, and the steps computed for them so far.

    A block may be a view of some rows of another, whose steps it then shares.
    """

    def __init__(
        self,
        layout: Layout,
        matrix: Array,
        steps: dict[ex.Expression, Array] | None = None,
        within: "tuple[Block, Array] | None" = None,
    ) -> None:
        self._layout = layout
        self._matrix = matrix
        self._steps = {} if steps is None else steps
        self._within = within
        self._in_range: dict[str, Array] = {}
        self._kept: dict[ex.Expression, Array] = {}
        self.rows: int = matrix.shape[1] if within is None else len(within[1])

    def run(self, node: ex.Expression) -> Array:
        """One result for each row. It may be shared, so it must not be written to."""
        result: Array = self._run(node)
        return result if result.ndim else np.broadcast_to(result, self.rows)

    def _run(self, node: ex.Expression) -> Any:
        match node:
            case ex.Step():
                return self._step(node)
            case ex.Number(value):
                return np.float64(value)
            case ex.Nothing():
                return np.float64(np.nan)
            case ex.Between(feature, low, high):
                column = self._column(feature)
                return (column >= low) & (column <= high)
            case ex.ByLargestTerm():
                return self._by_largest_term(node)
            case ex.Case():
                return self._case(node)
            case ex.Least((ex.Slack() as one, ex.Slack() as other)) if _scale_alike(one, other):
                # Division keeps order, so one serves both sides of an interval.
                gap = self._gap(one)
                return np.divide(np.minimum(gap, self._gap(other), out=gap), one.scale, out=gap)
            case ex.Slack():
                return self._slack(node)
            case ex.InRange(features):
                return self._all_in_range(features)
            case ex.IsMissing(feature):
                return np.isnan(self._column(feature))
            case ex.Equal(left, right):
                return self._run(left) == self._run(right)
            case ex.AtMost(left, right):
                return self._run(left) <= self._run(right)
            case ex.Below(left, right):
                return self._run(left) < self._run(right)
            case ex.ColumnValue(feature):
                return self._column(feature)
            case ex.Binary(op, left, right):
                return OPERATIONS[op](self._run(left), self._run(right))
            case ex.Abs(operand):
                return np.abs(self._run(operand))
            case ex.Power(base, exponent):
                return np.power(self._run(base), self._run(exponent))
            case ex.AllOf():
                return self._all_of(node)
            case ex.InPairs():
                keys, values = self._layout.pair_codes(node)
                places = keys[:-1].searchsorted(key := self._column(node.key))
                return (keys[places] == key) & (values[places] == self._column(node.feature))
            case ex.Among(subject=subject, numbers=numbers):
                return np.isin(self._run(subject), numbers)
            case ex.AnyOf(tests):
                return self._fold(np.logical_or, tests) if tests else np.False_
            case ex.Least(values):
                return self._fold(np.minimum, values)
            case ex.Greatest(values):
                return self._fold(np.maximum, values)
            case ex.Inside(test=test):
                return self._run(test)
            case ex.Count(tests):
                return reduce(np.add, map(self._run, tests), np.int32(0))
            case ex.InSet(feature, values, excluded):
                column = self._column(feature)
                listed = np.isin(column, self._layout.codes(feature, values))
                return (listed != excluded) & ~np.isnan(column)
            case ex.Distance() | ex.Dot():
                return self._reduce_terms(node, sum_pairwise)
            case ex.RadialMargin(distance, radius, squared):
                length = np.sqrt(self._run(distance)) if squared else self._run(distance)
                return 1.0 - length / radius if radius else 0.0 - length
            case ex.Total():
                return self._total(node)
            case ex.TreeWeight():
                return self._run(node.as_case())
            case ex.Label(position):
                return np.float64(position)
            case ex.Reason():
                return np.float64(self._layout.reason_code(node))
            case _:
                assert_never(node)

    def _column(self, feature: str) -> Array:
        column: Array = self._matrix[self._layout.position[feature]]
        return column if self._within is None else column.take(self._within[1])

    def _columns(self, features: tuple[str, ...], rows: slice) -> Array:
        picked = self._layout.positions(features)
        if self._within is None:
            return self._matrix[picked, rows]
        return self._matrix[:, self._within[1][rows]][picked]

    def subset(self, rows: Array) -> "Block":
        whole, mine = self._within or (self, None)
        return Block(
            self._layout, self._matrix, within=(whole, rows if mine is None else mine[rows])
        )

    def _step(self, step: ex.Step) -> Array:
        if step not in self._steps:
            if self._within is None:
                self._steps[step] = self.run(step.value)
            else:
                whole, rows = self._within
                self._steps[step] = whole._step(step)[rows]
        return self._steps[step]

    def _fold(self, combine: Callable[[Any, Any], Any], nodes: Sequence[ex.Expression]) -> Any:
        return reduce(combine, map(self._run_once, nodes))

    def _all_of(self, node: ex.AllOf) -> Any:
        if self._within is None and (bounds := self._layout.bounds(node)):
            positions, low, high = bounds
            columns = self._matrix[positions]
            inside = columns >= low
            inside &= columns <= high
            return inside.all(axis=0)
        return self._fold(np.logical_and, node.tests) if node.tests else np.True_

    def _run_once(self, node: ex.Expression) -> Any:
        result = self._kept.get(node)
        if result is None:
            result = self._run(node)
            if node in self._layout.worth_keeping:
                self._kept[node] = result
        return result

    def _all_in_range(self, features: tuple[str, ...]) -> Any:
        if len(features) > 1:
            return (np.abs(self._columns(features, slice(None))) <= MAX_VALUE).all(axis=0)
        (feature,) = features
        if feature not in self._in_range:
            self._in_range[feature] = np.abs(self._column(feature)) <= MAX_VALUE
        return self._in_range[feature]

    def _case(self, case: ex.Case) -> Any:
        result: Any = None
        pending: Any = None
        left = self.rows
        for done, (test, value) in enumerate((*case.branches, (None, case.otherwise))):
            if left * _FEW_LEFT < self.rows and len(case.branches) - done > _FEW_LEFT:
                rows, rest = np.flatnonzero(pending), ex.Case(case.branches[done:], case.otherwise)
                result[rows] = self.subset(rows)._case(rest)
                break
            taken = np.True_ if test is None else self._run(test)
            if pending is not None:
                taken = pending & taken
            elif not taken.ndim:
                taken = np.full(self.rows, taken)
            count = int(np.count_nonzero(taken))
            if count == self.rows:
                return self._run(value)
            if count:
                if pending is None:
                    result, pending = np.empty(self.rows), np.ones(self.rows, dtype=bool)
                rows = np.flatnonzero(taken)
                result[rows] = self.subset(rows)._run(value)
                left -= count
                if not left:
                    break
                pending ^= taken
        return result

    def _total(self, node: ex.Total) -> Any:
        forest = self._layout.forest(node)
        reached = forest.weights(self.run, self.rows) if forest else iter(())
        terms = (
            next(reached) if isinstance(t, ex.TreeWeight) else self._run(t)
            for t in _all_terms(node)
        )
        return reduce(np.add, terms) / node.divisor

    def _gap(self, slack: ex.Slack) -> Floats:
        column = self._column(slack.feature)
        return slack.bound - column if slack.upper else column - slack.bound

    def _slack(self, slack: ex.Slack) -> Any:
        gap = self._gap(slack)
        if slack.unscaled_below:
            return np.where(np.abs(gap) < slack.unscaled_below, gap, gap / slack.scale)
        return np.divide(gap, slack.scale, out=gap)

    def _by_largest_term(self, case: ex.ByLargestTerm) -> Array:
        largest = self._reduce_terms(case.distance, lambda terms: terms.argmax(axis=0))
        terms, places = np.unique(largest.astype(np.intp), return_inverse=True)
        branches = case.branches
        outcomes = (branches[at][1] if at < len(branches) else case.otherwise for at in terms)
        return np.array([self._run(outcome) for outcome in outcomes])[places]

    def terms(self, node: ex.Distance | ex.Dot, rows: slice) -> Array:
        centre, weights = self._layout.coefficients(node)
        terms: Array = self._columns(node.features, rows) - centre
        terms *= weights
        if isinstance(node, ex.Distance):
            (np.square if node.metric == "euclidean" else np.abs)(terms, out=terms)
            if node.may_be_missing:
                optional = np.array([[name in node.may_be_missing] for name in node.features])
                terms[optional & np.isnan(terms)] = 0.0
        return terms

    def _reduce_terms(self, node: ex.Distance | ex.Dot, combine: Callable[[Array], Array]) -> Array:
        result = np.empty(self.rows)
        width = max(16, _TERMS_AT_ONCE // len(node.weights))
        for start in range(0, self.rows, width):
            rows = slice(start, start + width)
            result[rows] = combine(self.terms(node, rows))
        return result


def _scale_alike(one: ex.Slack, other: ex.Slack) -> bool:
    return one.scale == other.scale and not (one.unscaled_below or other.unscaled_below)


def _all_terms(total: ex.Total) -> Sequence[ex.Expression]:
    """With those of the steps that it carries on, so that all its trees share one `Forest`."""
    match total.terms[0]:
        case ex.Step(value=ex.Total(divisor=1.0) as earlier):
            return (*_all_terms(earlier), *total.terms[1:])
    return total.terms


def sum_pairwise(terms: Array) -> Array:
    """Sum along the first axis in the order of `fold_pairwise`, overwriting ``terms``."""
    while len(terms) > 1:
        # An odd last term stays where it is, and so is carried up.
        terms[:-1:2] += terms[1::2]
        terms = terms[::2]
    total: Array = terms[0]
    return total
