"""Convert XGBoost's models, from the JSON or Universal Binary JSON that it saves."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from itertools import pairwise
from typing import Any

import numpy as np

from rulebox.convert.assembly import (
    PREDICTED,
    Ensemble,
    as_value,
    classes_of,
    require_size,
    several_outputs,
)
from rulebox.convert.boosting import as_categories, as_codes, codes_on, log_odds
from rulebox.convert.estimator_view import EstimatorView, Record, state_of
from rulebox.convert.nodes import Nodes
from rulebox.convert.pipelines import Inputs, trace
from rulebox.convert.refusals import (
    IMITATE,
    REGRESSORS,
    check_settings,
    not_understood,
    refuse_unknown,
)
from rulebox.convert.stages import REFUSED, Absent, Encode, Impute, Narrow, TracedColumn, to_float32
from rulebox.rules import InputError, Link, RuleSet, Sum, Value, limits, listed

_NUMBERS = {
    marker.encode(): np.dtype(f">{code}")
    for marker, code in zip("iUIlLdD", ("i1", "u1", "i2", "i4", "i8", "f4", "f8"), strict=True)
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}

_OBJECTIVES = ("binary:logistic", "reg:logistic", "multi:softprob", "multi:softmax")
_VALUE_LINKS = {
    **dict.fromkeys(("reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:quantileerror")),
    **dict.fromkeys(("reg:pseudohubererror", "reg:absoluteerror")),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), Link("exp")),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), Link("logistic", 1.0)),
}
_BY_NUMBER, _BY_CATEGORY = 0, 1
# The types of whole-number categories. The binary format writes unsigned ones as if signed.
_SIGNED_TYPES, _UNSIGNED_BITS = (9, 11, 13, 15), {10: 8, 12: 16, 14: 32, 16: 64}
# The keys of each part of a model that are followed, or only describe the training. The owner may
# write anything among the learner's "attributes".
_KEYS = {
    "document": "learner version",
    "learner": "attributes feature_names feature_types gradient_booster learner_model_param "
    "objective",
    "learner_model_param": "base_score boost_from_average num_class num_feature num_target",
    "objective": "name poisson_regression_param pseudo_huber_param pseduo_huber_param "
    "quantile_loss_param reg_loss_param softmax_multiclass_param tweedie_regression_param",
    "poisson_regression_param": "max_delta_step",
    "pseudo_huber_param": "huber_slope",
    "quantile_loss_param": "quantile_alpha",
    "tweedie_regression_param": "tweedie_variance_power",
    "reg_loss_param": "scale_pos_weight",
    "softmax_multiclass_param": "num_class",
    "gradient_booster": "gbtree model name weight_drop",
    "gbtree": "model name",
    "model": "cats gbtree_model_param iteration_indptr tree_info trees weight_drop",
    "gbtree_model_param": "num_feature num_output_group num_parallel_tree num_roots num_trees "
    "size_leaf_vector",
    "cats": "enc feature_segments sorted_idx",
    "enc": "offsets type values",
    "trees": "base_weights categories categories_nodes categories_segments categories_sizes "
    "default_left id leaf_child_counts left_children loss_changes parents right_children "
    "split_conditions split_indices split_type sum_hessian tree_param",
    "tree_param": "max_depth num_deleted num_feature num_nodes num_roots size_leaf_vector",
}
# Stands for a zero that a sparse matrix stores, until float32 rounds it to the zero that it is.
_STORED_ZERO = 1e-200
_ROUNDING = (
    "Every row reaches the same leaves as in XGBoost. XGBoost adds them up in float32 and the "
    "rules in float64, so {0}."
)
_OTHER_CLASS = "a row within that rounding of a cut-off or a tie may get the other class"


def read_ubjson(content: bytes) -> Any:
    """Parse Universal Binary JSON, or raise ValueError or LookupError. Typed arrays are numpy's."""
    reader = _UbjsonReader(content)
    return reader.value(reader.take(1), 0)


class _UbjsonReader:
    def __init__(self, content: bytes) -> None:
        self._stream = BytesIO(content)
        self._values = 0

    def take(self, size: int) -> bytes:
        if size < 0 or len(taken := self._stream.read(size)) != size:
            raise ValueError("it is cut short")
        return taken

    def value(self, marker: bytes, depth: int) -> Any:
        self._values += 1
        if depth > limits.MAX_NESTING or self._values > limits.MAX_LEAVES:
            raise ValueError("it holds too many values")
        if marker in _NUMBERS:
            return self._numbers(marker, 1).item()
        if marker == b"S":
            return self._text(self.take(1))
        if marker == b"[":
            return self._array(depth + 1)
        if marker != b"{":
            return _CONSTANTS[marker]
        entries = {}
        while (marker := self.take(1)) != b"}":
            key = self._text(marker)
            entries[key] = self.value(self.take(1), depth + 1)
        return entries

    def _numbers(self, marker: bytes, count: int) -> Any:
        kind = _NUMBERS[marker]
        return np.frombuffer(self.take(count * kind.itemsize), kind)

    def _count(self, marker: bytes) -> int:
        return int(self._numbers(marker, 1).item())

    def _text(self, marker: bytes) -> str:
        return self.take(self._count(marker)).decode()

    def _array(self, depth: int) -> Any:
        marker = self.take(1)
        if marker == b"$":
            kind, _ = self.take(1), self.take(1)
            return self._numbers(kind, self._count(self.take(1)))
        if marker == b"#":
            return [self.value(self.take(1), depth) for _ in range(self._count(self.take(1)))]
        items = []
        while marker != b"]":
            items.append(self.value(marker, depth))
            marker = self.take(1)
        return items


def xgboost_rules(
    model: EstimatorView, steps: Sequence[EstimatorView], zeros_missing: bool = False
) -> RuleSet:
    """The model as a score. ``zeros_missing`` says that it is given a sparse matrix."""
    try:
        return _convert(model, steps, _document(model), zeros_missing)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
        raise InputError(
            "the XGBoost model is damaged, or from a release that rulebox cannot read; load it in "
            "XGBoost and save it again with save_model('model.json')"
        ) from None


def _document(model: EstimatorView) -> dict[str, Any]:
    if model.name != "Booster":
        model.require_fitted("_Booster")
        model = state_of(model.attributes["_Booster"])
    saved: Any = model.attributes["handle"]
    # A pickle holds a bytearray.
    held: Any = saved.arguments[0] if isinstance(saved, Record) and saved.arguments else saved[:]
    content = bytes(held)
    document = json.loads(content) if re.match(rb'{\s*"', content) else read_ubjson(content)
    # A pickle also holds the "Config" of the training.
    saved_model: dict[str, Any] = document.get("Model", document)
    return saved_model


def _check_keys(name: str, part: object) -> None:
    """Refuse any key that is not understood, in a part of the document or below it."""
    for each in part if isinstance(part, list) else [part]:
        if isinstance(each, dict):
            refuse_unknown("XGBoost model", each, _KEYS[name].split())
            for key in sorted(each.keys() & _KEYS.keys()):
                _check_keys(key, each[key])


def _estimator(model: EstimatorView, learner: dict[str, Any]) -> EstimatorView | None:
    """The estimator round the booster. Before 2.0, a model file kept all its attributes."""
    if model.name != "Booster":
        return model
    if "scikit_learn" not in learner["attributes"]:
        return None
    kept = json.loads(learner["attributes"]["scikit_learn"])
    # Releases before 1.4 name the class as "type".
    usual = "regressor" if str(kept.pop("type", "")).endswith("Regressor") else "classifier"
    if (kind := kept.get("_estimator_type", usual)) not in ("classifier", "regressor"):
        raise _unlike(f"is a {kind!r}, and gives a row neither a class nor a value")
    estimator = EstimatorView(f"xgboost.XGB{kind.title()}", kept)
    check_settings(estimator)
    return estimator


def _classes(classifier: EstimatorView | None, count: int) -> list[Value]:
    """The labels that predict gives. They count from 0, but before 1.6 could be any."""
    positions: list[Value] = list(range(max(count, 2)))
    attributes = classifier.attributes if classifier else {}
    encoder = attributes.get("_le")
    encoded = encoder if isinstance(encoder, dict) else EstimatorView.of(encoder).attributes
    if (labels := encoded.get("classes_", attributes.get("classes_"))) is None:
        return positions
    classes = classes_of(EstimatorView("xgboost.XGBClassifier", {"classes_": np.asarray(labels)}))
    return positions if encoder is None and classes == positions else classes


def _convert(
    model: EstimatorView,
    steps: Sequence[EstimatorView],
    document: dict[str, Any],
    zeros_missing: bool,
) -> RuleSet:
    learner = document["learner"]
    settings, objective = learner["learner_model_param"], str(learner["objective"]["name"])
    estimator, count = _estimator(model, learner), max(int(settings["num_class"]), 1)
    is_regressor = estimator.key in REGRESSORS if estimator else objective not in _OBJECTIVES
    if objective not in (_VALUE_LINKS if is_regressor else _OBJECTIVES):
        raise _unlike(f"has the objective {objective!r}, which rulebox does not follow")
    if int(settings.get("num_target", 1)) != 1:
        raise several_outputs(EstimatorView("XGBoost model", {}))
    reading = as_value(_VALUE_LINKS[objective]) if is_regressor else log_odds(count)
    require_size(0, count)
    trees, groups, notes = _trees(learner, count, stops_early=estimator is not None)
    _check_keys("document", document)
    inputs = _inputs(model, steps, document, trees)
    marker = math.nan
    if estimator and estimator.attributes.get("missing") is not None:
        marker = estimator.number("missing")
    columns = [_as_read(column, marker, zeros_missing) for column in inputs.columns]
    inputs = replace(inputs, columns=columns)
    if zeros_missing:
        notes.append("A zero is missing to this model, as it is in a sparse matrix.")
    ensemble = Ensemble(model, inputs, trees, takes_nan=True)
    bases = to_float32([*map(float, settings["base_score"].strip("[]").split(","))])
    if link := reading.get("link"):
        one, shown = np.float32(1), bases.astype(np.float32)
        bases = to_float32(np.log(shown) if link.kind == "exp" else -np.log(one / shown - one))
    classes: list[Value] = [PREDICTED] if is_regressor else _classes(estimator, count)
    terms: list[list[Any]] = [[] for _ in range(count)]
    for (tree,), group in zip(ensemble.trees, groups, strict=True):
        terms[group].append(tree)
    parts = zip(classes[-count:], np.broadcast_to(bases, count).tolist(), terms, strict=True)
    sums = [Sum(label, base + 0.0, tuple(own)) for label, base, own in parts]
    named = model if model.name != "Booster" else EstimatorView("xgboost.XGBoost", {})
    rounding = _ROUNDING.format("its value differs by rounding" if is_regressor else _OTHER_CLASS)
    return ensemble.rules(named, classes, sums, [rounding, *notes], **reading)


def _unlike(problem: str) -> InputError:
    return InputError(f"the XGBoost model {problem}. {IMITATE}")


def _trees(
    learner: dict[str, Any], count: int, stops_early: bool
) -> tuple[list[Nodes], list[int], list[str]]:
    """The trees that predict uses, the sum that each adds to, and what to say of the others."""
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise _unlike("is linear")
    if booster["name"] not in ("gbtree", "dart"):
        raise not_understood("XGBoost model", f"the booster {booster['name']!r}")
    saved = booster.get("gbtree", booster)["model"]
    used, notes = len(saved["trees"]), []
    require_size(sum(len(tree["left_children"]) for tree in saved["trees"]) // 2, used)
    attributes = learner["attributes"]
    if "best_iteration" in attributes:
        rounds = int(attributes["best_iteration"]) + 1
        best = _trees_until(rounds, saved, attributes, count)
        if 0 < best < used and not stops_early:
            notes = [f"Like Booster.predict, the rules go on past the best round, {rounds:,}."]
        elif 0 < best < used:
            used = best
            notes = [f"Like predict, the rules stop at the best round, {rounds:,}."]
    # DART weighs its trees. Releases since 3.3 call it "gbtree" too, and 3.4 moved the weights.
    weights = booster.get("weight_drop", saved.get("weight_drop", ()))
    if booster["name"] == "dart" and not len(weights):
        raise ValueError("it has no weights")
    weights = to_float32(weights if len(weights) else np.ones(used))[:used].tolist()
    trees = [_nodes(*pair) for pair in zip(saved["trees"][:used], weights, strict=True)]
    return trees, [*map(int, saved["tree_info"][:used])], notes


def _trees_until(rounds: int, saved: dict[str, Any], attributes: dict[str, str], count: int) -> int:
    """How many trees the first rounds grew. Each grows one or several for each sum."""
    if "iteration_indptr" in saved:
        starts = saved["iteration_indptr"]
        return int(starts[min(rounds, len(starts) - 1)])
    if "num_parallel_tree" in saved["gbtree_model_param"]:
        return rounds * count * int(saved["gbtree_model_param"]["num_parallel_tree"])
    return count * int(attributes.get("best_ntree_limit", rounds))


def _nodes(tree: dict[str, Any], weight: float) -> Nodes:
    if int(tree["tree_param"].get("size_leaf_vector", 1)) > 1:
        raise _unlike("has leaves of several values")
    left, right, column = (
        np.array(tree[name], dtype=np.int64)
        for name in ("left_children", "right_children", "split_indices")
    )
    if kinds := set(map(int, tree.get("split_type", ()))) - {_BY_NUMBER, _BY_CATEGORY}:
        raise not_understood("XGBoost model", f"the split_type {min(kinds)}")
    missing_left = np.array(tree["default_left"], dtype=bool).reshape(len(left))
    conditions = to_float32(tree["split_conditions"]).reshape(len(left))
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
    rows = np.abs(to_float32(tree["sum_hessian"]))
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
    document: dict[str, Any],
    trees: Sequence[Nodes],
) -> Inputs:
    learner = document["learner"]
    names = [*learner.get("feature_names", ())]
    width = int(learner["learner_model_param"]["num_feature"])
    inputs = trace(steps, model.with_names(names), width)
    booster = learner["gradient_booster"]
    encodings = booster.get("gbtree", booster)["model"].get("cats", {}).get("enc", [])
    columns, unnamed = list(inputs.columns), []
    for at, codes in sorted(codes_on(trees).items()):
        if encodings and len(encodings[at]["values"]):
            categories = _category_names(encodings[at], [*map(int, document["version"])])
            columns[at] = as_categories(columns[at], categories, REFUSED)
            continue
        # An array holds the codes themselves. A data frame's categories became their positions.
        if names and not isinstance(columns[at].reader, Encode):
            unnamed.append(names[at])
        columns[at] = as_codes(columns[at], codes, -1.0)
    if unnamed:
        raise InputError(
            f"the XGBoost model holds the positions of the categories of {listed(unnamed)}, and "
            "not their values, as releases before 3.1 do; fit it with a later one, or fit an "
            "OrdinalEncoder on those columns of the training frame, with the categories in "
            "pandas' order, save it, and add --before FILE (before= in Python)"
        )
    return replace(inputs, columns=columns)


def _category_names(encoding: dict[str, Any], release: list[int]) -> list[Value]:
    values = [*map(int, encoding["values"])]
    if "offsets" not in encoding:
        if (kind := int(encoding["type"])) in _UNSIGNED_BITS:
            return [value % 2 ** _UNSIGNED_BITS[kind] for value in values]
        if kind not in _SIGNED_TYPES:
            raise not_understood("XGBoost model", f"categories of the type {kind}")
        return list(values)
    text = bytes(value % 256 for value in values)
    if not text.isascii() and release < [3, 4]:
        raise InputError(
            "before 3.4, XGBoost cuts the names of categories short when they are not ASCII, so "
            "the model no longer holds them; fit it with a later release, or put an "
            "OrdinalEncoder before it in a Pipeline"
        )
    return [text[start:end].decode() for start, end in pairwise(encoding["offsets"])]


def _as_read(column: TracedColumn, marker: float, zeros_missing: bool) -> TracedColumn:
    """The column in float32, with NaN for the marker and for what a sparse matrix leaves out."""
    if column.sparse or zeros_missing:
        stages = (
            replace(stage, fill=_STORED_ZERO)
            if isinstance(stage, Impute) and stage.stored and stage.fill == 0
            else stage
            for stage in column.stages
        )
        column = replace(column, stages=(*stages, Absent(0.0)))
    column = column.then(Narrow())
    return column if math.isnan(marker) else column.then(Absent(float(np.float32(marker))))
