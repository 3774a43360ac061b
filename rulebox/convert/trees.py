"""Convert scikit-learn's tree to boxes, and its forests and pyod's detectors to sums of trees."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, product

import numpy as np
from numpy.typing import NDArray

from rulebox.convert.assembly import (
    NORMAL,
    TO_THE_BIT,
    Ensemble,
    as_value,
    classes_of,
    precision_of,
    settings_of,
    step_notes,
    unused_label,
)
from rulebox.convert.axes import EVERYTHING, Admitted, Axis, RawSplits, raw_splits
from rulebox.convert.estimator_view import EstimatorView
from rulebox.convert.nodes import Nodes, read_nodes, read_shares
from rulebox.convert.pipelines import Inputs, trace
from rulebox.convert.precision import in_fitted_precision
from rulebox.convert.refusals import REGRESSORS, check_settings
from rulebox.convert.stages import Monotone, Narrow, Rescale, cutoff_where, last_passing
from rulebox.rules import (
    Box,
    Categories,
    Condition,
    Floats,
    InputError,
    Link,
    Provenance,
    Regions,
    Rule,
    RuleSet,
    Value,
    limits,
)

_THREADS = " With n_jobs, its own last bits vary from run to run."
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
    if any(column.has(Rescale, Monotone) for column in inputs.columns):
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
    nodes: Nodes, axes: Sequence[Axis], splits: RawSplits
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
        (classes[at], _round_count(float(counts[at]))) for at in np.flatnonzero(counts).tolist()
    )


def _round_count(count: float) -> int | float:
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


def forest_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    """The mean of some trees, or one tree as a score."""
    classes = classes_of(model)
    inputs = trace(steps, model, model.width).then(Narrow())
    is_alone = model.name.startswith("DecisionTree")
    model.require_fitted("tree_" if is_alone else "estimators_")
    members = [model] if is_alone else model.views("estimators_")
    width, reading = len(inputs.columns), as_value()
    if model.key in REGRESSORS:
        trees = [read_nodes(tree, width, 1, "weighted_n_node_samples") for tree in members]
    else:
        trees = [read_shares(tree, width, len(classes)) for tree in members]
        meaning = "the mean over the trees of the class's share in the row's leaf"
        reading = {"meaning": meaning, "link": Link("probability")}
    since = (1, 6) if model.name.startswith("Extra") else (1, 3 if is_alone else 4)
    ensemble = Ensemble(model, inputs, trees, takes_nan=not model.is_older_than(*since))
    return ensemble.rules(
        model,
        classes,
        ensemble.side_by_side(classes),
        [TO_THE_BIT.format(model.name) + ("" if is_alone else _THREADS)],
        divisor=float(len(trees)),
        **reading,
    )


def isolation_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    model.require_fitted("estimators_")
    inputs = trace(steps, model, model.width)
    takes_nan = not model.is_older_than(1, 6)
    return _isolation(model, model, inputs, Link("isolation"), model.number("offset_"), takes_nan)


def pyod_forest_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    threshold = _pyod_threshold(model)
    forest = EstimatorView.of(model.attributes.get("detector_"))
    check_settings(forest)
    link = Link("pyod-isolation", forest.number("offset_"))
    return _isolation(model, forest, trace(steps, model, forest.width), link, threshold, False)


def _isolation(
    model: EstimatorView,
    forest: EstimatorView,
    inputs: Inputs,
    link: Link,
    threshold: float,
    takes_nan: bool,
) -> RuleSet:
    width, members = len(inputs.columns), forest.views("estimators_")
    subsets = forest.each("estimators_features_", len(members))
    trees = []
    for member, subset in zip(members, subsets, strict=True):
        columns = np.arange(width)
        if forest.get("_max_features", int, width) != width:
            columns = np.array(forest.positions("estimators_features_", subset, width), dtype=int)
        tree = read_nodes(member, len(columns), 1)
        column = np.append(columns, 0)[np.where(tree.is_split, tree.column, -1)]
        lengths = _depths(tree) + _mean_path_lengths(tree.rows) - 1.0
        trees.append(replace(tree, column=column, values=lengths[:, None]))
    usual = _mean_path_lengths(np.array([forest.number("_max_samples")]))[0]
    if not usual:
        raise InputError(f"the {model.name} was fitted on one row; fit it on more")
    ensemble = Ensemble(model, inputs.then(Narrow()), trees, takes_nan)
    return ensemble.rules(
        model,
        None,
        ensemble.interleaved([NORMAL], [0.0]),
        [TO_THE_BIT.format(model.name)],
        meaning="how deep the row lies in the trees, where 1 is the depth of a typical row",
        divisor=len(trees) * float(usual),
        link=link,
        **cutoff_where(lambda scores: link.reaches(scores, threshold)),
    )


def _depths(tree: Nodes) -> Floats:
    """The root's is 1."""
    depths, level = np.zeros(len(tree.left)), np.array([0])
    children = np.array([tree.left, tree.right])
    for depth in range(1, limits.MAX_TREE_DEPTH + 2):
        depths[level] = depth
        if not len(level := children[:, level[tree.is_split[level]]].ravel()):
            break
    return depths


def _mean_path_lengths(rows: Floats) -> Floats:
    """How deep a tree that is not grown would go on, in scikit-learn's order of arithmetic."""
    many = rows.clip(min=3)
    harmonic = 2.0 * (np.log(many - 1.0) + np.euler_gamma) - 2.0 * (many - 1.0) / many
    return np.select([rows <= 1, rows == 2], [0.0, 1.0], harmonic)


def _pyod_threshold(model: EstimatorView) -> float:
    model.require_fitted("threshold_")
    if not isinstance(model.get("contamination", object), int | float):
        raise InputError(
            f"the {model.name} leaves its cut-off to a thresholder, which decides anew for each "
            "batch; fit it with a number as its contamination"
        )
    return model.number("threshold_")


def histogram_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    threshold, link = _pyod_threshold(model), Link("negated")
    heights, edges = _by_column(model, "hist_"), _by_column(model, "bin_edges_")
    if [len(each) + 1 for each in heights] != [*map(len, edges)] or not all(map(len, heights)):
        raise model.damaged("hist_")
    trees = [
        _histogram(model, at, *pair) for at, pair in enumerate(zip(heights, edges, strict=True))
    ]
    ensemble = Ensemble(model, trace(steps, model, len(trees)), trees, takes_nan=False)
    note = (
        "Every float64 row falls in the same bins as in the HBOS. pyod adds the features in "
        "another order, so its score can differ in the last bits."
    )
    return ensemble.rules(
        model,
        None,
        ensemble.interleaved([NORMAL], [0.0]),
        [note],
        meaning="the sum of the logarithms of the row's density in each feature's histogram",
        link=link,
        **cutoff_where(lambda scores: link.reaches(scores, threshold)),
    )


def _by_column(model: EstimatorView, attribute: str) -> list[Floats]:
    """With n_bins="auto" the columns differ in length, and are a list."""
    stored = model.attributes.get(attribute)
    columns = list(stored.T) if isinstance(stored, np.ndarray) and stored.ndim == 2 else stored
    if not isinstance(columns, list) or len(columns) > limits.MAX_FEATURES:
        raise model.damaged(attribute)
    views = (EstimatorView(model.path, {attribute: column}) for column in columns)
    return [view.matrix(attribute, None)[0] for view in views]


def _histogram(model: EstimatorView, column: int, heights: Floats, edges: Floats) -> Nodes:
    """A tree that tries each bin in turn. Further out than ``tol`` of a bin is as the rarest."""
    densities, tolerance = np.log2(heights + model.number("alpha")), model.number("tol")
    under, over = (edges[1] - edges[0]) * tolerance, (edges[-1] - edges[-2]) * tolerance
    first = last_passing(lambda values: ~(edges[0] - values <= under), 1)
    last = last_passing(lambda values: values - edges[-1] <= over, 1)
    thresholds = np.concatenate([first, edges[1:-1], last])
    weights = np.concatenate([[densities.min()], densities, [densities.min()]])
    splits, leaves = np.arange(len(thresholds)), np.arange(len(weights)) + len(thresholds)
    blank = np.zeros(len(splits) + len(leaves))
    return Nodes(
        is_split=np.arange(len(blank)) < len(splits),
        left=[*leaves[:-1].tolist(), *[-1] * len(leaves)],
        right=[*splits[1:].tolist(), int(leaves[-1]), *[-1] * len(leaves)],
        column=np.full(len(blank), column),
        threshold=np.append(thresholds, blank[leaves]),
        missing_left=None,
        rows=np.concatenate([blank[splits], [0.0], heights * np.diff(edges), [0.0]]),
        values=np.append(blank[splits], weights)[:, None],
    )
