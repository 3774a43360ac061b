"""A rule set's answers for a table, computed a block of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from rulebox.engine import expression as ex
from rulebox.engine.columns import Columns, columns_for, given_times, object_array
from rulebox.engine.expression import lower_formula
from rulebox.engine.interpreter import Block, Layout, contiguous
from rulebox.engine.lowering import Program
from rulebox.engine.screening import Estimate, Screen, screen_for
from rulebox.engine.windows import RowOrder, SeriesNumbers, window_columns
from rulebox.rules import Floats, OrderedList
from rulebox.rules.errors import require
from rulebox.rules.features import Feature
from rulebox.rules.ruleset import RuleSet
from rulebox.rules.values import Value

_MOST_ROWS = 2**14
# A plain sum of trees works on a byte for each row, so it takes more of them at once.
_TREE_BLOCKS = 4
_VALUES_PER_BLOCK = 2**23
# numpy copies rows shorter than its buffer before it broadcasts. errstate restores the size.
_BUFFER = 2**9
_FEW_REJECTED = 0.25


class Coded(NamedTuple):
    """An answer as its few ``values``, and the position of each row's among them."""

    values: NDArray[Any]
    positions: NDArray[np.intp]

    def expand(self) -> NDArray[Any]:
        return self.values.take(self.positions)


@dataclass(frozen=True)
class Decisions:
    """Everything that is decided about each row.

    ``rule`` is the id of the deciding rule, or of the nearest. ``reason`` and the ``feature`` that
    it blames are empty for an accepted row. ``reasons`` has that reason and any after it, by the
    name of each answer. ``score`` is NaN for a row, or a model, without one. ``coded`` has the
    label and the reasons again, by name, for work that is done once for each distinct value.
    """

    accepted: NDArray[np.bool_]
    label: NDArray[Any]
    rule: NDArray[np.int64]
    reason: NDArray[np.object_]
    feature: NDArray[np.object_]
    margin: NDArray[np.float64]
    score: NDArray[np.float64]
    reasons: dict[str, NDArray[np.object_]]
    coded: dict[str, Coded]


class Evaluator:
    """Runs the program of one rule set on tables."""

    def __init__(self, rules: RuleSet) -> None:
        self._rules = rules
        self.program = Program(rules)
        read = {feature.name for feature in (*rules.used_features, *rules.derived_features)}
        features = [feature for feature in rules.features if feature.name in read]
        self._layout = Layout(features, rules.named_values, self.program.scope.repeated_tests)
        self._labels = label_array([*rules.labels, rules.rejected_label])
        self._per_row = len(features) + 2 * len(rules) + len(rules.planes)
        self._block_rows = min(_MOST_ROWS, max(64, _VALUES_PER_BLOCK // self._per_row))

    def accepts(self, X: Any) -> NDArray[np.bool_]:
        return self._run_tests(X, [self.program.accepts], bool)[:, 0]

    def predict(self, X: Any) -> NDArray[Any]:
        return self.label(X) if self._rules.answer == "label" else self.source_numbers(X)

    def label(self, X: Any) -> NDArray[Any]:
        """Each row's label. That of a regressor only says whether the row has a value."""
        if len(self._rules.labels) == 1:
            return self._labels.take(~self.accepts(X))
        return self._labels.take(self._run_tests(X, [self.program.label], np.intp)[:, 0])

    def margin(self, X: Any) -> NDArray[np.float64]:
        return self._run_ranked(X, [self.program.margin])[:, 0]

    def score(self, X: Any) -> NDArray[np.float64]:
        require(self.program.sums, "these rules have no score; margin() ranks their rows")
        sums = self.sums(X)
        return sums if len(self.program.sums) > 1 else sums[:, 0]

    def alarms(self, X: Any) -> NDArray[np.bool_]:
        columns = columns_for(self._rules, X)
        order = self.order(columns, given_times(self._rules, X))
        return order.alarms(~self.accepts(columns), self._rules.alarm)

    def order(self, columns: Columns, times: Sequence[NDArray[Any]] = ()) -> RowOrder:
        """The series of rows that `columns_for` gave."""
        return RowOrder.of(SeriesNumbers(self._rules.selectors).of(columns), times)

    def add_windows(self, columns: Columns, times: Sequence[NDArray[Any]]) -> Columns:
        rules = self._rules
        sources = with_derived(rules.derived_features, columns)
        windows = window_columns(rules.used_features, sources, self.order(columns, times))
        return replace(columns, arrays={**columns.arrays, **windows}, matrix=None)

    def source_numbers(self, X: Any) -> NDArray[np.float64]:
        """The last sum as the source model shows it, such as a value or a probability."""
        last, link = self.sums(X)[:, -1], self._rules.scoring and self._rules.scoring.link
        return link.of(last) if link else last

    def sums(self, X: Any) -> NDArray[np.float64]:
        """Rows by the program's sums, with NaN for a row that has no score."""
        totals = [each.total for each in self.program.sums]
        fit = _VALUES_PER_BLOCK // (self._per_row * self._block_rows)
        blocks = min(max(fit, 1), _TREE_BLOCKS) if self._rules.leaves else 1
        found = self.run(X, [self.program.has_score, *totals], np.float64, blocks)
        return np.where(found[:, :1], found[:, 1:], np.nan)

    def inside(self, X: Any) -> NDArray[np.bool_]:
        """Rows by rules: whether the rule accepts the row."""
        tests = [self.program.gate.test(region.inside) for region in self.program.regions]
        return self._run_tests(X, tests, bool)

    def broken(self, X: Columns) -> NDArray[np.bool_]:
        """Rows by checks: whether the row breaks the check."""
        tests = self.program.gate.tests
        return ~self.run(X, tests, bool) if tests else np.zeros((len(X), 0), dtype=bool)

    def counted_by(self, X: Any) -> NDArray[np.bool_]:
        """Rows by rules: whether the row counts as support. In a list, only its first rule's."""
        inside = self.inside(X)
        if isinstance(self._rules.body, OrderedList):
            inside &= inside.cumsum(axis=1) == 1
        return inside

    @property
    def score_columns(self) -> dict[str, Callable[[Floats], Floats]]:
        """The columns that a table gets from `Decisions.score`, by name, and how each is made."""
        if (scoring := self._rules.scoring) is None:
            return {}
        columns: dict[str, Callable[[Floats], Floats]]
        columns = dict.fromkeys(self.program.numbers, np.asarray)
        if scoring.link:
            columns["value" if scoring.regression else "source_score"] = scoring.link.of
        return columns

    def rule_margins(self, X: Any) -> NDArray[np.float64]:
        """Rows by rules: each rule's own margin."""
        margins = [self.program.gate.margin(region.margin) for region in self.program.regions]
        return self.run(X, margins, np.float64)

    def decide(self, X: Any) -> Decisions:
        program = self.program
        outputs = [program.accepts, program.label, program.rule, program.margin, program.score]
        outputs += program.reasons.values()
        accepted, label, rule, margin, score, *codes = self._run_ranked(X, outputs).T
        distinct = np.unique(codes)
        positions = np.searchsorted(distinct, codes)
        given = [self._layout.reasons[int(code)] for code in distinct]
        texts = object_array(reason.text for reason in given)
        coded = {name: Coded(texts, positions[at]) for at, name in enumerate(program.reasons)}
        reasons = {name: each.expand() for name, each in coded.items()}
        coded["label"] = Coded(self._labels, label.astype(np.intp))
        return Decisions(
            accepted=accepted.astype(bool),
            label=coded["label"].expand(),
            rule=rule.astype(np.int64),
            reason=reasons["reason"],
            feature=object_array(reason.feature for reason in given).take(positions[0]),
            margin=margin,
            score=score,
            reasons=reasons,
            coded=coded,
        )

    def run(
        self, X: Any, outputs: Sequence[ex.Expression], dtype: type, blocks: int = 1
    ) -> NDArray[Any]:
        """Rows by outputs: the results of any expressions from ``program``."""
        columns = columns_for(self._rules, X)
        results: NDArray[Any] = np.empty((len(outputs), columns.rows), dtype=dtype)
        with _block_arithmetic():
            for rows in _slices(columns.rows, blocks * self._block_rows):
                block = Block(self._layout, contiguous(self._matrix(columns, rows)))
                for result, output in zip(results, outputs, strict=True):
                    result[rows] = block.run(output)
        return results.T

    def terms(self, X: Any, node: ex.Distance | ex.Dot) -> NDArray[np.float64]:
        """Rows by features: the terms of a sum from ``program``, unguarded."""
        matrix = self._matrix(columns_for(self._rules, X), slice(None))
        with np.errstate(all="ignore"):
            return Block(self._layout, matrix).terms(node, slice(None)).T

    def _matrix(self, columns: Columns, rows: slice) -> NDArray[np.float64]:
        if derived := self._rules.derived_features:
            columns, rows = with_derived(derived, columns.take(rows)), slice(None)
        return self._layout.matrix(columns, rows)

    @cached_property
    def _screen(self) -> Screen | None:
        with np.errstate(all="ignore"):
            return screen_for(self.program, self._layout)

    def _run_tests(self, X: Any, outputs: Sequence[ex.Expression], dtype: type) -> NDArray[Any]:
        """`run`, for outputs that need no margin's exact value."""
        columns = columns_for(self._rules, X)
        if self._screen is None:
            return self.run(columns, outputs, dtype)
        return self._run_screened(self._screen.estimate, columns, outputs, dtype)

    def _run_ranked(self, X: Any, outputs: Sequence[ex.Expression]) -> NDArray[np.float64]:
        """`run`, for outputs that need the exact value of the best margin only."""
        columns = columns_for(self._rules, X)
        if self._screen and self._screen.ranking_pays:
            return self._run_screened(self._screen.rank, columns, outputs, np.float64)
        if self.program.accepts in outputs and columns.rows > self._block_rows:
            return self._run_screened(self._as_if_accepted, columns, outputs, float, contiguous)
        return self.run(columns, outputs, np.float64)

    def _as_if_accepted(self, matrix: NDArray[np.float64]) -> Estimate:
        """Reasons take many small steps, so a block's few rejected rows wait for the others'."""
        steps: dict[ex.Expression, NDArray[Any]] = {}
        rejected = ~Block(self._layout, matrix, steps).run(self.program.accepts)
        if np.count_nonzero(rejected) > len(rejected) * _FEW_REJECTED:
            return steps, np.zeros_like(rejected)
        return steps | {self.program.accepts: np.ones_like(rejected)}, rejected

    def _run_screened(
        self,
        estimate: Callable[[NDArray[np.float64]], Estimate],
        columns: Columns,
        outputs: Sequence[ex.Expression],
        dtype: type,
        arrange: Callable[[NDArray[np.float64]], NDArray[np.float64]] = np.asarray,
    ) -> NDArray[Any]:
        """Run on estimates, then again exactly on the rows that they do not settle."""
        results: NDArray[Any] = np.empty((len(outputs), columns.rows), dtype=dtype)
        unsettled = [np.arange(0)]
        with _block_arithmetic():
            for rows in _slices(columns.rows, self._block_rows):
                matrix = arrange(self._matrix(columns, rows))
                steps, doubtful = estimate(matrix)
                if 2 * np.count_nonzero(doubtful) > len(doubtful):  # The estimates do not pay here.
                    rest = slice(rows.start, None)
                    results[:, rest] = self.run(columns.take(rest), outputs, dtype).T
                    break
                unsettled.append(rows.start + np.flatnonzero(doubtful))
                block = Block(self._layout, matrix, steps)
                for result, output in zip(results, outputs, strict=True):
                    result[rows] = block.run(output)
        if len(again := np.concatenate(unsettled)):
            results[:, again] = self.run(columns.take(again), outputs, dtype).T
        return results.T


def with_derived(features: Sequence[Feature], columns: Columns) -> Columns:
    """The columns, and one more for each of the features that has a formula."""
    derivations = {f.name: lower_formula(f.formula) for f in features if f.formula is not None}
    if not derivations:
        return columns
    names = dict.fromkeys(name for each in derivations.values() for name in each.inputs)
    layout, inputs = Layout([Feature(name, "number") for name in names]), columns.select(names)
    derived = dict(zip(derivations, np.empty((len(derivations), columns.rows)), strict=True))
    with np.errstate(all="ignore"):
        for rows in _slices(columns.rows, _MOST_ROWS):
            matrix = contiguous(layout.matrix(inputs, rows))
            block, complete = Block(layout, matrix), not np.isnan(matrix).any()
            for name, (own, checked, _) in derivations.items():
                values = derived[name][rows]
                values[:] = block.run(checked)
                if not complete:
                    positions = [layout.position[each] for each in own]
                    values[np.isnan(matrix[positions]).any(axis=0)] = np.nan
    return Columns({**columns.arrays, **derived}, columns.rows, columns.index)


@contextmanager
def _block_arithmetic() -> Iterator[None]:
    """Tests run on whole blocks, so arithmetic also meets rows that a guard sets aside."""
    with np.errstate(all="ignore"):
        np.setbufsize(_BUFFER)
        yield


def _slices(rows: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, rows, step))


def evaluator(rules: RuleSet) -> Evaluator:
    """The rule set's own evaluator, whose program is lowered only once."""
    return cast(Evaluator, rules._evaluator)


def label_array(labels: Sequence[Value]) -> NDArray[Any]:
    """Labels in the narrowest dtype that keeps each one's type."""
    types = set(map(type, labels))
    return np.array(labels, dtype=None if len(types) == 1 else object)
