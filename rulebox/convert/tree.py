"""A DecisionTreeClassifier as one box for each leaf, in the units of the pipeline's input."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, product

import numpy as np
from numpy.typing import NDArray

from rulebox.convert.axes import EVERYTHING, Admitted, Axis, Sides
from rulebox.convert.estimator_view import EstimatorView
from rulebox.convert.nodes import Nodes, read_nodes
from rulebox.convert.pipelines import trace
from rulebox.convert.precision import in_fitted_precision
from rulebox.convert.sources import raw_splits
from rulebox.convert.stages import Narrow
from rulebox.convert.summary import classes_of, precision_of, settings_of, step_notes, unused_label
from rulebox.rules import (
    Box,
    Categories,
    Condition,
    InputError,
    Provenance,
    Regions,
    Rule,
    RuleSet,
    Value,
    limits,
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
    classes = classes_of(model)
    inputs = trace(steps, model, model.width).then(Narrow())
    nodes = read_nodes(model, len(inputs.columns), len(classes))
    if (size := (len(nodes.left) + 1) // 2) > limits.MAX_RULES:
        raise InputError(
            f"the tree has {size:,} leaves, past the limit of "
            f"{limits.MAX_RULES:,} rules; fit it with max_leaf_nodes or max_depth"
        )
    inputs = in_fitted_precision(inputs, [nodes])
    sources, (splits,) = raw_splits([nodes], inputs)
    axes = sources.axes
    rules: list[Rule] = []
    leaves = list(_leaves(nodes, axes, splits))
    for leaf, boxes in leaves:
        label = classes[int(nodes.values[leaf].argmax())]
        support = _support(classes, nodes.values[leaf], int(nodes.rows[leaf]))
        for at, box in enumerate(boxes):
            rules.append(Rule(len(rules) + 1, label, box, () if at else support))
    tested = [axes[at] for at in sorted({source for source, _ in splits.values()})]
    rows = "row"
    if inputs.are_scaled:
        rows = "float32 row" if inputs.in_float32 else "float64 row"
    exact = (
        f"The rules agree with the tree on every {rows} that "
        "scikit-learn accepts. It compares in float32, so each bound is the exact value at which a "
        "row changes side."
    )
    notes = (exact, *step_notes(inputs, tested), *_leaf_notes(nodes, len(leaves), rules))
    return RuleSet(
        provenance=Provenance(
            model.name,
            "closed-set",
            settings_of(model, _PARAMETERS) | precision_of(inputs),
            int(nodes.rows[0]),
            notes=notes,
        ),
        rejected_label=unused_label(classes),
        features=tuple(axis.feature for axis in axes),
        body=Regions(tuple(rules)),
    )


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
