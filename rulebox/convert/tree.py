"""A DecisionTreeClassifier as one box for each leaf, in the units of the pipeline's input."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.convert.axes import EVERYTHING, Admitted, Axis, CategoryAxis, Sides, Splits, axis_for
from rulebox.convert.estimator_view import EstimatorView, is_plain, plain
from rulebox.convert.nodes import Nodes, read_nodes
from rulebox.convert.pipelines import Inputs, trace
from rulebox.convert.stages import Column, Scale
from rulebox.rules import (
    Box,
    Categories,
    Condition,
    InputError,
    Provenance,
    Rule,
    RuleSet,
    Value,
    limits,
    listed,
)

_PARAMETERS = (
    "criterion",
    "splitter",
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "random_state",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "class_weight",
    "ccp_alpha",
)


def tree_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    model.require_fitted("tree_")
    classes = _classes(model)
    inputs = trace(steps, model, model.width)
    nodes = read_nodes(model, len(inputs.columns), len(classes))
    axes, splits = _raw_splits(nodes, inputs)
    rules: list[Rule] = []
    leaves = list(_leaves(nodes, axes, splits))
    for leaf, boxes in leaves:
        label = classes[int(nodes.values[leaf].argmax())]
        support = _support(classes, nodes.values[leaf], nodes.rows[leaf])
        for at, box in enumerate(boxes):
            rules.append(Rule(len(rules) + 1, label, box, () if at else support))
    tested = [axes[at] for at in sorted({source for source, _ in splits.values()})]
    notes = (*_agreement_notes(inputs, tested), *_leaf_notes(nodes, len(leaves), rules))
    return RuleSet(
        provenance=Provenance(
            model.name, "closed-set", _parameters(model), nodes.rows[0], notes=notes
        ),
        rejected_label=_unused_label(classes),
        features=tuple(axis.feature for axis in axes),
        rules=tuple(rules),
    )


def _classes(model: EstimatorView) -> list[Value]:
    if model.number("n_outputs_") != 1:
        raise InputError(
            f"the {model.name} predicts several outputs, and a rule has one label; "
            "fit one tree for each output"
        )
    classes = [label for label in model.values("classes_") if label is not None]
    if len(set(map(type, classes))) != 1:
        raise model.damaged("classes_")
    return classes


def _raw_splits(nodes: Nodes, inputs: Inputs) -> tuple[list[Axis], dict[int, tuple[int, Sides]]]:
    """An axis for each input, and for each split its input and the raw values on either side."""
    by_column: dict[int, list[int]] = defaultdict(list)
    for node in np.flatnonzero(nodes.is_split).tolist():
        by_column[int(nodes.column[node])].append(node)
    given: dict[int, list[Column]] = defaultdict(list)
    tested: dict[int, list[Column]] = defaultdict(list)
    for position, column in enumerate(inputs.columns):
        given[column.source].append(column)
        if position in by_column:
            tested[column.source].append(column)
    axes = [axis_for(name, given[at], tested[at]) for at, name in enumerate(inputs.names)]
    splits: dict[int, tuple[int, Sides]] = {}
    for position, group in by_column.items():
        column = inputs.columns[position]
        missing_left = None if nodes.missing_left is None else nodes.missing_left[group]
        sides = axes[column.source].sides(Splits(column, nodes.threshold[group], missing_left))
        splits |= {node: (column.source, pair) for node, pair in zip(group, sides, strict=True)}
    return axes, splits


def _leaves(
    nodes: Nodes, axes: Sequence[Axis], splits: dict[int, tuple[int, Sides]]
) -> Iterator[tuple[int, list[Box]]]:
    """Each leaf that some row can reach, from left to right, with the boxes that make it up."""

    @cache
    def conditions(source: int, admitted: Admitted) -> list[Condition | None]:
        return axes[source].conditions(admitted)

    size = count = 0
    pending: list[tuple[int, dict[int, Admitted]]] = [(0, {})]
    while pending:
        node, path = pending.pop()
        if len(path) ** 2 > 2 * limits.MAX_TREE_CONDITIONS:
            # The leaves that branch off so long a path already hold too many.
            raise _too_large()
        if node in splits:
            source, (left, right) = splits[node]
            for child, side in ((nodes.right[node], right), (nodes.left[node], left)):
                admitted = side.within(path.get(source, EVERYTHING))
                if admitted.outcomes:
                    pending.append((child, path | {source: admitted}))
            continue
        choices = [conditions(*pair) for pair in sorted(path.items())]
        boxes = math.prod(map(len, choices))
        values = sum(len(c.values) for c in chain(*choices) if isinstance(c, Categories))
        count, size = count + boxes, size + boxes * (len(path) + values)
        if count > limits.MAX_RULES or size > limits.MAX_TREE_CONDITIONS:
            raise _too_large()
        if boxes:
            yield node, [Box(tuple(filter(None, chosen))) for chosen in product(*choices)]


def _too_large() -> InputError:
    return InputError(
        f"the tree is past the limit of {limits.MAX_RULES:,} rules, with "
        f"{limits.MAX_TREE_CONDITIONS:,} conditions and listed categories in all; "
        "fit it with max_leaf_nodes or max_depth"
    )


def _support(
    classes: Sequence[Value], weights: NDArray[np.float64], rows: int
) -> tuple[tuple[Value, int | float], ...]:
    # Releases differ in storing counts or shares, and either may be weighted.
    weights = weights.clip(min=0)
    counts = weights / (weights.sum() or 1.0) * rows
    return tuple(
        (classes[at], _tidied(float(counts[at]))) for at in np.flatnonzero(counts).tolist()
    )


def _tidied(count: float) -> int | float:
    return round(count) if count > 0.5 and abs(count - round(count)) < 1e-6 else count


def _unused_label(classes: Sequence[Any]) -> Value:
    if isinstance(classes[0], str):
        label = "unknown"
        while label in classes:
            label += "_"
        return label
    number: int = min(classes) - 1 if -1 in classes else -1
    return float(number) if isinstance(classes[0], float) else number


def _parameters(model: EstimatorView) -> dict[str, object]:
    """The settings that are plain values, which leaves out a random generator, for one."""
    settings = {name: plain(model.attributes.get(name, ...)) for name in _PARAMETERS}
    return {
        name: value
        for name, value in settings.items()
        if is_plain(value) and not (isinstance(value, int | float) and not abs(value) < 2**63)
    }


def _agreement_notes(inputs: Inputs, axes: Sequence[Axis]) -> Iterator[str]:
    scaled = any(isinstance(stage, Scale) for column in inputs.columns for stage in column.stages)
    yield (
        f"The rules agree with the tree on every {'float64 ' * scaled}row that scikit-learn "
        "accepts. It compares in float32, so each bound is the exact value at which a row changes "
        "side."
    )
    if scaled:
        yield (
            "The bounds are in raw units. scikit-learn scales float32 input less precisely, which "
            "can move a row that lies on a bound, as rounded measurements often do."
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


def _leaf_notes(nodes: Nodes, reached: int, rules: Sequence[Rule]) -> Iterator[str]:
    if any(isinstance(count, float) for rule in rules for _, count in rule.support):
        yield "The tree weighs its rows, so a leaf's rows are split among the classes by weight."
    if len(rules) > reached:
        yield (
            "An imputer takes a number for missing, so some leaves are several rules. The tree "
            "counts rows by leaf: the first rule of a leaf carries the support of them all."
        )
    if unreachable := int((~nodes.is_split).sum()) - reached:
        yield f"Leaves that no row can reach are left out: {unreachable:,}."
