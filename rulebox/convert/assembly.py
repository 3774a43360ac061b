"""Put a source model's classes, settings, notes, trees and sums together as a rule set."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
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
from rulebox.convert.stages import Monotone, Rescale
from rulebox.rules import (
    LEAF,
    MAX_VALUE,
    WEIGHT_RANGE,
    Condition,
    Feature,
    Floats,
    Formula,
    InputError,
    Interval,
    Link,
    Operation,
    Outcome,
    Provenance,
    RuleSet,
    Score,
    Scoring,
    Split,
    Sum,
    Tree,
    Value,
    derived_feature,
    formula_text,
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


def with_parameters(rules: RuleSet, parameters: dict[str, Any]) -> RuleSet:
    was = rules.provenance
    return replace(rules, provenance=replace(was, parameters={**was.parameters, **parameters}))


def precision_of(inputs: Inputs) -> dict[str, object]:
    """The positions of the columns that the source model must be given as float32, if any."""
    return {FLOAT32_COLUMNS: inputs.in_float32} if inputs.in_float32 else {}


def step_notes(inputs: Inputs, axes: Sequence[Axis], bounds: bool = True) -> Iterator[str]:
    """Where the steps before a model keep its rules from agreeing with it on every row."""
    if inputs.in_float32:
        yield (
            f"{listed([inputs.names[at] for at in inputs.in_float32])} were float32 in the fit, "
            "and the bounds follow that arithmetic. Given float64 there, the pipeline "
            "itself can move a row that lies on a bound."
        )
    elif bounds and any(column.has(Rescale, Monotone) for column in inputs.columns):
        yield (
            "The bounds are those of float64 rows, in raw units. scikit-learn transforms float32 "
            "less precisely, which can move a row that lies on a bound."
        )
    if bounds and any(column.has(Monotone) for column in inputs.columns):
        yield (
            "Machines round a logarithm or another curve differently, which can move a row that "
            "lies on a bound."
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

    def _needed(self) -> tuple[list[Condition], list[Feature]]:
        """What a row must meet to have a score at all, and the formulas that this takes."""
        needed, gaps = list[Condition](), list[tuple[Feature, Interval]]()
        for at, admitted in self.usable.items():
            axis, found = self.axes[at], self._conditions(at, admitted)
            ranges = sorted(each.span for each in found if isinstance(each, Interval))
            if not found and isinstance(axis, NumberAxis):
                needed.append(Interval(axis.feature.name, or_missing=True))
            elif len(found) < 2:
                needed += found
            else:
                low, high = (e if math.isfinite(e) else None for e in (ranges[0][0], ranges[-1][1]))
                needed.append(replace(found[0], low=low, high=high))
                gaps += (_outside(axis.feature, a[1], b[0]) for a, b in pairwise(ranges))
        return [*needed, *(test for _, test in gaps)], [formula for formula, _ in gaps]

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
        needed, formulas = self._needed()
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
            features=(*(axis.feature for axis in self.axes), *formulas),
            body=Score(Scoring(splits=splits, sums=(*sums,), **scoring), (*needed,), outcomes),
        )


class Ensemble(Assembly):
    """A score of trees. ``trees`` has, for each source tree, one for each column of its values."""

    def __init__(
        self, model: EstimatorView, inputs: Inputs, trees: Sequence[Nodes], takes_nan: bool
    ) -> None:
        require_size(sum(tree.values.size for tree in trees) // 2, len(trees))
        width = len(inputs.columns)
        if not trees or not all(tree.is_sound(width) for tree in trees):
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

    def side_by_side(self, labels: Sequence[Value]) -> list[Sum]:
        """A sum for each column of the trees' values, as a forest has for each class."""
        return [
            Sum(label, 0.0, tuple(each[at] for each in self.trees))
            for at, label in enumerate(labels)
        ]

    def interleaved(self, labels: Sequence[Value], bases: Sequence[float]) -> list[Sum]:
        """Deal the trees out to the sums in turn, as a booster grows them."""
        count = len(bases)
        return [
            Sum(label, base, tuple(each[0] for each in self.trees[at::count]))
            for at, (label, base) in enumerate(zip(labels[-count:], bases, strict=False))
        ]


def _outside(feature: Feature, below: float, above: float) -> tuple[Feature, Interval]:
    """A formula, and a test of it that fails where the feature lies between two values.

    A feature has one interval, which cannot leave out a gap such as the -1 of ``log1p``.
    """
    ends = math.nextafter(below, math.inf), math.nextafter(above, -math.inf)
    first, last = (end if abs(end) >= 1 / MAX_VALUE else 0.0 for end in ends)

    def less(end: float) -> Formula:
        value = feature.formula or feature.name
        return Operation("+" if end < 0 else "-", value, abs(end)) if end else value

    formula = Operation("/", less(last), less(first))
    name, low = formula_text(formula), None if first == last else math.ulp(0.0)
    reason = f"{feature.name!r} has a value for which the model's logarithm or power is undefined"
    return (
        replace(derived_feature(name, formula), reason_text=reason),
        Interval(name, low, or_missing=True),
    )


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
