"""scikit-learn's forests, and the detectors of pyod that are sums."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulebox.convert.bisection import cutoff_where, last_passing
from rulebox.convert.estimator_view import EstimatorView
from rulebox.convert.nodes import Nodes, read_nodes
from rulebox.convert.pipelines import Inputs, trace
from rulebox.convert.scores.assembly import TO_THE_BIT, Ensemble
from rulebox.convert.settings import check_settings
from rulebox.convert.stages import Narrow
from rulebox.convert.summary import NORMAL, classes_of
from rulebox.rules import Floats, InputError, Link, RuleSet, Sum, limits


def forest_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    classes = classes_of(model)
    inputs = trace(steps, model, model.width).then(Narrow())
    trees = [
        read_nodes(tree, len(inputs.columns), len(classes), "weighted_n_node_samples")
        for tree in model.views("estimators_")
    ]
    if model.is_older_than(1, 4):
        # Those releases store counts.
        trees = [replace(tree, values=_shares(tree.values)) for tree in trees]
    since = (1, 6) if model.name.startswith("Extra") else (1, 4)
    ensemble = Ensemble(model, inputs, trees, takes_nan=not model.is_older_than(*since))
    sums = [
        Sum(label, 0.0, tuple(each[at] for each in ensemble.trees))
        for at, label in enumerate(classes)
    ]
    return ensemble.rules(
        model,
        classes,
        sums,
        [TO_THE_BIT.format(model.name) + " With n_jobs, its own last bits vary from run to run."],
        meaning="the mean over the trees of the class's share in the row's leaf",
        divisor=float(len(trees)),
        link=Link("probability"),
    )


def _shares(counts: Floats) -> Floats:
    totals = counts.sum(axis=1, keepdims=True)
    return np.asarray(counts / np.where(totals, totals, 1.0))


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


@np.errstate(all="ignore")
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
