"""Put a source model's classes, settings, notes, trees and sums together as a rule set."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
from msgspec.structs import replace

from rulebox.convert.axes import (
    Admitted,
    Axis,
    CategoryAxis,
    NumberAxis,
    RawSplits,
    Sides,
    Sources,
    raw_splits,
)
from rulebox.convert.estimator_view import EstimatorView, as_python, is_plain
from rulebox.convert.nodes import Nodes
from rulebox.convert.pipelines import Inputs
from rulebox.convert.precision import in_fitted_precision
from rulebox.convert.refusals import REGRESSORS
from rulebox.convert.stages import Monotone
from rulebox.rules import (
    LEAF,
    WEIGHT_RANGE,
    Condition,
    Floats,
    InputError,
    Interval,
    Link,
    Outcome,
    Provenance,
    RuleSet,
    Score,
    Scoring,
    Split,
    Sum,
    Tree,
    Value,
    limits,
    listed,
)

NORMAL, OUTLIER = "normal", "outlier"
# The one class of a regressor: a row has a value, or is rejected.
PREDICTED = "predicted"
FLOAT32_COLUMNS = "float32_columns"

TO_THE_BIT = "Every row reaches the same leaves as in the {0}, and gets the same score to the bit."
VALUE_WITHIN_ROUNDING = "The {0} adds its terms in another way, so its value differs by rounding."
WITHIN_ROUNDING = (
    "The terms are added in another order than in the {0}. Its score differs by rounding, so a "
    "row that close to a cut-off or a tie may get the other class."
)


def classes_of(model: EstimatorView, attribute: str = "classes_") -> list[Value]:
    if model.get("n_outputs_", int, 1) != 1:
        raise several_outputs(model)
    if model.key in REGRESSORS:
        return [PREDICTED]
    model.require_fitted(attribute)
    classes = [label for label in model.values(attribute) if label is not None]
    if len(set(map(type, classes))) != 1:
        raise model.damaged(attribute)
    return classes


def as_value(link: Link | None = None) -> dict[str, Any]:
    """How to read the score of a regressor."""
    of = ""
    if link:
        of = "the logarithm of " if link.kind == "exp" else "the log-odds of "
    return {"meaning": f"{of}the predicted value", "link": link, "regression": True}


def several_outputs(model: EstimatorView) -> InputError:
    return InputError(
        f"the {model.name} predicts several outputs, and a row has one answer; "
        "fit one model for each output"
    )


def unused_label(classes: Sequence[Any]) -> Value:
    if isinstance(classes[0], str):
        label = "unknown"
        while label in classes:
            label += "_"
        return label
    number: int = min(classes) - 1 if -1 in classes else -1
    return float(number) if isinstance(classes[0], float) else number


def settings_of(model: EstimatorView, names: Iterable[str] | None = None) -> dict[str, object]:
    """The settings that are plain values, which leaves out a random generator, for one."""
    if names is None:
        given = (name for name, value in model.attributes.items() if value is not None)
        names = sorted(n for n in given if type(n) is str and is_plain(n) and n == n.strip("_"))
    settings = {name: as_python(model.attributes.get(name, ...)) for name in names}
    return {
        name: value
        for name, value in settings.items()
        if is_plain(value) and not (isinstance(value, int | float) and not abs(value) < 2**63)
    }


def precision_of(inputs: Inputs) -> dict[str, object]:
    """The positions of the columns that the source model must be given as float32, if any."""
    return {FLOAT32_COLUMNS: inputs.in_float32} if inputs.in_float32 else {}


def step_notes(inputs: Inputs, axes: Sequence[Axis], bounds: bool = True) -> Iterator[str]:
    """Where the steps before a model keep its rules from agreeing with it on every row."""
    if inputs.in_float32:
        yield (
            f"{listed([inputs.names[at] for at in inputs.in_float32])} were scaled in float32 for "
            "the fit, and the bounds follow that arithmetic. Given float64 there, the pipeline "
            "itself can move a row that lies on a bound."
        )
    elif inputs.are_scaled and bounds:
        yield (
            "The bounds are those of float64 rows, before scaling. scikit-learn scales float32 "
            "less precisely, which can move a row that lies on a bound."
        )
    if bounds and any(column.has(Monotone) for column in inputs.columns):
        yield (
            "Behind a logarithm or another curve, the bounds are those of float64 rows. Machines "
            "round such a function differently, which can move a row that lies on a bound."
        )
    if any(axis.feature.formula is not None for axis in axes):
        yield (
            "Principal components are formulas, which add in another order than scikit-learn does. "
            "A row within rounding of a bound on one of them may go the other way."
        )
    encoded = [axis for axis in axes if isinstance(axis, CategoryAxis)]
    if strict := [axis.feature.name for axis in encoded if axis.refuses_unseen]:
        yield (
            f"scikit-learn raises an error on an unseen category of {listed(strict)}. "
            "A rule that tests such a column rejects the row; other rules do not look at it."
        )
    spelt: dict[str, list[str]] = defaultdict(list)
    for axis in encoded:
        spelt[listed(axis.spellings).replace("nan", "NaN")].append(axis.feature.name)
    for spelling, names in spelt.items():
        yield (
            "scikit-learn tells NaN, None and the empty string apart. In "
            f"{listed(names)} the rules treat all three as it treats {spelling}."
        )


class Assembly:
    """Collects the splits that the trees of one score share. ``takes_nan`` is the model's habit."""

    def __init__(self, inputs: Inputs, sources: Sources, takes_nan: bool) -> None:
        self._inputs, self.axes = inputs, sources.axes
        self.usable = sources.usable(takes_nan)
        self._splits: dict[tuple[int, Admitted], int] = {}

    def split(self, axis: int, admitted: Admitted) -> int:
        return self._splits.setdefault((axis, admitted), len(self._splits))

    def _conditions(self, axis: int, admitted: Admitted) -> Split:
        return tuple(filter(None, self.axes[axis].conditions(admitted)))

    def _needed(self) -> Iterable[Condition]:
        """What a row must meet to have a score at all."""
        for at, admitted in self.usable.items():
            axis = self.axes[at]
            found = self._conditions(at, admitted)
            if len(found) > 1:
                yield _hull(found)
            elif found:
                yield found[0]
            elif isinstance(axis, NumberAxis):
                yield Interval(axis.feature.name, or_missing=True)

    def rules(
        self,
        model: EstimatorView,
        classes: Sequence[Value] | None,
        sums: Sequence[Sum],
        notes: Iterable[str],
        **scoring: Any,
    ) -> RuleSet:
        """The rule set. A model without ``classes`` is a detector, whose normal rows score high."""
        is_regressor = scoring.get("regression", False)
        if classes is not None and len(classes) != max(len(sums), 1 if is_regressor else 2):
            raise InputError(
                f"the {model.name} has {len(classes)} classes for {len(sums)} scores: it is "
                "damaged, or was fitted on one class; fit it again"
            )
        needed = tuple(self._needed())
        outcomes: tuple[Outcome, ...] = (Outcome(1, NORMAL, 1),)
        task: Literal["one-class", "closed-set", "regression"] = "one-class"
        if classes is not None:
            task = "regression" if is_regressor else "closed-set"
            outcomes = tuple(Outcome(at + 1, label, at) for at, label in enumerate(classes))
        splits = tuple(self._conditions(*key) for key in self._splits)
        used = [self.axes[at] for at in self.usable]
        return RuleSet(
            provenance=Provenance(
                model.name,
                task,
                settings_of(model) | precision_of(self._inputs),
                notes=(*notes, *step_notes(self._inputs, used, bounds=any(splits))),
            ),
            rejected_label=OUTLIER if classes is None else unused_label(classes),
            features=tuple(axis.feature for axis in self.axes),
            body=Score(Scoring(splits=splits, sums=tuple(sums), **scoring), needed, outcomes),
        )


class Ensemble(Assembly):
    """A score of trees. ``trees`` has, for each source tree, one for each column of its values."""

    def __init__(
        self, model: EstimatorView, inputs: Inputs, trees: Sequence[Nodes], takes_nan: bool
    ) -> None:
        require_size(sum(tree.values.size for tree in trees) // 2, len(trees))
        width = len(inputs.columns)
        if not trees or not all(_is_sound(tree, width) for tree in trees):
            raise model.damaged("trees")
        inputs = in_fitted_precision(inputs, trees)
        sources, found = raw_splits(trees, inputs)
        super().__init__(inputs, sources, takes_nan)
        self.trees = [self._trees(*pair) for pair in zip(trees, found, strict=True)]

    def _trees(self, tree: Nodes, splits: RawSplits) -> list[Tree]:
        nodes, leaves, pending = [], [], [0]
        while pending:
            if (node := pending.pop()) not in splits:
                nodes.append(LEAF)
                leaves.append(node)
                continue
            axis, sides = splits[node]
            ways = self._ways(axis, sides, (tree.left[node], tree.right[node]))
            if len(ways) == 2:
                nodes.append(self.split(axis, ways[0][0]))
            pending += [child for _, child in reversed(ways)] or [tree.left[node]]
        whole = Tree(tuple(nodes), (), tuple(tree.rows[leaves].astype(float).tolist()))
        return [replace(whole, weights=weights_of(column)) for column in tree.values[leaves].T]

    def _ways(
        self, axis: int, sides: Sides, children: tuple[int, int]
    ) -> list[tuple[Admitted, int]]:
        """The sides that some row can take, with the one that is shorter to test first."""
        usable = self.usable[axis]
        ways = [(side.within(usable), child) for side, child in zip(sides, children, strict=True)]
        return sorted((way for way in ways if way[0].outcomes), key=lambda way: way[0].wordiness)

    def interleaved(self, labels: Sequence[Value], bases: Sequence[float]) -> list[Sum]:
        """Deal the trees out to the sums in turn, as a booster grows them."""
        count = len(bases)
        return [
            Sum(label, base, tuple(each[0] for each in self.trees[at::count]))
            for at, (label, base) in enumerate(zip(labels[-count:], bases, strict=False))
        ]


def _hull(ranges: Split) -> Interval:
    """One interval round some, since a feature has one condition. Between them the model raises."""
    intervals = [each for each in ranges if isinstance(each, Interval)]
    ends = [end for each in intervals for end in each.span]
    low, high = (end if math.isfinite(end) else None for end in (min(ends), max(ends)))
    return replace(intervals[0], low=low, high=high)


def weights_of(values: Floats) -> tuple[float, ...]:
    """The values as weights, with zero for one too small for a rule file to hold."""
    return tuple(np.where(np.abs(values) < WEIGHT_RANGE[0], 0.0, values).tolist())


def require_size(leaves: int, trees: int) -> None:
    if leaves > limits.MAX_LEAVES or trees > limits.MAX_TERMS:
        raise InputError(
            f"the model has {trees:,} trees with {leaves:,} leaf weights, past the limits of "
            f"{limits.MAX_TERMS:,} and {limits.MAX_LEAVES:,}; fit a smaller one, or use rulebox "
            "imitate"
        )


def _is_sound(tree: Nodes, width: int) -> bool:
    """With no second parent for any node, and none for the root, a walk from the root must end."""
    size, is_split = len(tree.is_split), tree.is_split
    parts = (tree.left, tree.right, tree.column, tree.threshold, tree.rows, tree.values)
    if not size or any(len(part) != size for part in parts):
        return False
    children = np.array([tree.left, tree.right])[:, is_split].ravel()
    return bool(
        len(np.unique(children)) == len(children)
        and ((children > 0) & (children < size)).all()
        and ((tree.column >= 0) & (tree.column < width) & ~np.isnan(tree.threshold))[is_split].all()
    )
