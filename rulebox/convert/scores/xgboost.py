"""XGBoost's classifiers, from the JSON or UBJSON that it saves."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from rulebox.convert.estimator_view import EstimatorView, Record, state_of
from rulebox.convert.nodes import Nodes
from rulebox.convert.pipelines import Inputs, trace
from rulebox.convert.scores.assembly import Ensemble, require_size
from rulebox.convert.scores.boosting import as_categories, as_codes, codes_on, log_odds
from rulebox.convert.scores.ubjson import read_ubjson
from rulebox.convert.stages import REFUSED, Absent, Column, Narrow
from rulebox.rules import Floats, InputError, RuleSet, Sum, Value

_OBJECTIVES = ("binary:logistic", "reg:logistic", "multi:softprob", "multi:softmax")
_ROUNDING = (
    "Every row reaches the same leaves as in XGBoost. XGBoost adds them up in float32 and the "
    "rules in float64, so a row within that rounding of a cut-off or a tie may get the other class."
)


def xgboost_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    try:
        with np.errstate(all="ignore"):
            return _converted(model, steps, _learner(model))
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
        raise InputError(
            "the XGBoost model is damaged, or from a release that rulebox cannot read; load it in "
            "XGBoost and save it again with save_model('model.json')"
        ) from None


def _learner(model: EstimatorView) -> dict[str, Any]:
    if model.name != "Booster":
        model.require_fitted("_Booster")
        model = state_of(model.attributes["_Booster"])
    saved: Any = model.attributes["handle"]
    # A pickle holds a bytearray.
    held: Any = saved.arguments[0] if isinstance(saved, Record) and saved.arguments else saved[:]
    content = bytes(held)
    document = json.loads(content) if re.match(rb'{\s*"', content) else read_ubjson(content)
    learner: dict[str, Any] = document.get("Model", document)["learner"]
    return learner


def _converted(
    model: EstimatorView, steps: Sequence[EstimatorView], learner: dict[str, Any]
) -> RuleSet:
    settings, objective = learner["learner_model_param"], str(learner["objective"]["name"])
    is_regressor = "regressor" in learner["attributes"].get("scikit_learn", "")
    if objective not in _OBJECTIVES or is_regressor or int(settings.get("num_target", 1)) != 1:
        raise _unlike(f"has the objective {objective!r}, and does not give each row one class")
    count = max(int(settings["num_class"]), 1)
    require_size(0, count)
    trees, groups, notes = _trees(model, learner, count)
    inputs = _inputs(model, steps, learner, trees)
    ensemble = Ensemble(model, inputs, trees, takes_nan=True)
    bases = _narrow([*map(float, settings["base_score"].strip("[]").split(","))])
    if count == 1:
        one = np.float32(1)
        bases = _narrow(-np.log(one / bases.astype(np.float32) - one))
    classes: list[Value] = list(range(max(count, 2)))
    terms: list[list[Any]] = [[] for _ in range(count)]
    for (tree,), group in zip(ensemble.trees, groups, strict=True):
        terms[group].append(tree)
    parts = zip(classes[-count:], np.broadcast_to(bases, count).tolist(), terms, strict=True)
    sums = [Sum(label, base + 0.0, tuple(own)) for label, base, own in parts]
    named = model if model.name != "Booster" else EstimatorView("xgboost.XGBoost", {})
    return ensemble.rules(named, classes, sums, [_ROUNDING, *notes], **log_odds(count))


def _unlike(problem: str) -> InputError:
    return InputError(f"the XGBoost model {problem}; fit rules to its answers with rulebox imitate")


def _narrow(numbers: Any) -> Floats:
    return np.asarray(numbers, dtype=np.float32).astype(np.float64)


def _trees(
    model: EstimatorView, learner: dict[str, Any], count: int
) -> tuple[list[Nodes], list[int], list[str]]:
    """The trees that predict uses, the sum that each adds to, and what to say of the others."""
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise _unlike("is linear")
    saved = booster.get("gbtree", booster)["model"]
    used, notes = len(saved["trees"]), []
    require_size(sum(len(tree["left_children"]) for tree in saved["trees"]) // 2, used)
    attributes = learner["attributes"]
    if "best_iteration" in attributes:
        rounds = int(attributes["best_iteration"]) + 1
        parallel = int(saved["gbtree_model_param"].get("num_parallel_tree", 1))
        if model.name == "Booster" and "scikit_learn" not in attributes:
            notes = [f"Like Booster.predict, the rules go on past the best round, {rounds:,}."]
        elif 0 < rounds * parallel * count < used:
            used = rounds * parallel * count
            notes = [f"Like predict, the rules stop at the best round, {rounds:,}."]
    # DART weighs its trees.
    weights = _narrow(booster.get("weight_drop", np.ones(used)))[:used].tolist()
    trees = [_nodes(*pair) for pair in zip(saved["trees"][:used], weights, strict=True)]
    return trees, [*map(int, saved["tree_info"][:used])], notes


def _nodes(tree: dict[str, Any], weight: float) -> Nodes:
    if int(tree["tree_param"].get("size_leaf_vector", 1)) > 1:
        raise _unlike("has leaves of several values")
    left, right, column = (
        np.array(tree[name], dtype=np.int64)
        for name in ("left_children", "right_children", "split_indices")
    )
    missing_left = np.array(tree["default_left"], dtype=bool).reshape(len(left))
    conditions = _narrow(tree["split_conditions"]).reshape(len(left))
    # A value goes left if it is below its condition.
    threshold, codes = np.nextafter(conditions, -np.inf), {}
    by_category = (tree.get(f"categories_{part}", ()) for part in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*by_category, strict=True):
        # The listed categories go right.
        left[node], right[node], missing_left[node] = right[node], left[node], ~missing_left[node]
        threshold[node] = 0.0
        codes[int(node) % len(left)] = [*map(int, tree["categories"][start : start + size])]
    # Pruning leaves nodes behind that nothing points to.
    is_split = (left != -1) & (column != 2**31 - 1)
    rows = np.abs(_narrow(tree["sum_hessian"]))
    values = (conditions * weight)[:, None]
    return Nodes(
        is_split,
        left.tolist(),
        right.tolist(),
        column,
        threshold,
        missing_left,
        rows,
        values,
        codes,
    )


def _inputs(
    model: EstimatorView,
    steps: Sequence[EstimatorView],
    learner: dict[str, Any],
    trees: Sequence[Nodes],
) -> Inputs:
    names = learner.get("feature_names") or ()
    named = {"feature_names_in_": np.array(names, dtype=object)} if len(names) else {}
    width = int(learner["learner_model_param"]["num_feature"])
    inputs = trace(steps, EstimatorView(model.path, named), width)
    booster = learner["gradient_booster"]
    encodings = booster.get("gbtree", booster)["model"].get("cats", {}).get("enc", [])
    columns = list(inputs.columns)
    for at, codes in codes_on(trees).items():
        if encodings and len(encodings[at]["values"]):
            columns[at] = as_categories(columns[at], _names(encodings[at]), REFUSED)
        else:
            columns[at] = as_codes(columns[at], codes, -1.0)
    marker = math.nan if model.attributes.get("missing") is None else model.number("missing")
    return replace(inputs, columns=[_as_read(column, marker) for column in columns])


def _names(encoding: dict[str, Any]) -> list[Value]:
    values = [*map(int, encoding["values"])]
    if "offsets" not in encoding:
        return list(values)
    if not all(0 <= byte < 128 for byte in values):
        raise InputError(
            "XGBoost cuts the names of categories short when they are not ASCII, so the model no "
            "longer holds them; put an OrdinalEncoder before it in a Pipeline"
        )
    return [bytes(values[start:end]).decode() for start, end in pairwise(encoding["offsets"])]


def _as_read(column: Column, marker: float) -> Column:
    """What a sparse matrix leaves out is missing to XGBoost, and not zero."""
    markers = {0.0} if column.sparse else set()
    markers |= set() if math.isnan(marker) else {float(np.float32(marker))}
    return column.then(Narrow(), *map(Absent, sorted(markers)))
