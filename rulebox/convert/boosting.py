"""scikit-learn's AdaBoost and two gradient boosters, and what every booster shares."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.convert.assembly import TO_THE_BIT, WITHIN_ROUNDING, Ensemble, as_value, classes_of
from rulebox.convert.estimator_view import EstimatorView, is_plain
from rulebox.convert.nodes import Nodes, read_nodes, read_shares
from rulebox.convert.pipelines import Inputs, trace
from rulebox.convert.refusals import IMITATE, REGRESSORS, not_understood, refuse_unknown
from rulebox.convert.stages import Encode, Narrow, TracedColumn, is_number
from rulebox.convert.transformers import follow_ordinal_encoder
from rulebox.rules import Floats, InputError, Link, RuleSet, Value

_EVEN_VOTES = (1, 3, 1)
_HIST_FIELDS = ("is_leaf", "left", "right", "feature_idx", "num_threshold", "count", "value")
# All but the first are names that the log loss has had.
_LOSSES = (
    *("exponential", "log_loss", "deviance", "auto"),
    *("binary_crossentropy", "categorical_crossentropy"),
)
_LOG_LINK_LOSSES = ("poisson", "gamma")
_REGRESSION_LOSSES = (
    *("squared_error", "absolute_error", "huber", "quantile", *_LOG_LINK_LOSSES),
    *("ls", "lad", "least_squares", "least_absolute_deviation"),
)


def log_odds(sums: int, slope: float = 1.0, *, strict: bool = True) -> dict[str, Any]:
    """How to read the scores of a classifier that takes probabilities from them."""
    if sums > 1:
        return {"meaning": "the class's raw score, of which the largest is the most probable"}
    return {
        "meaning": "the log-odds of the class" + (f", over {slope:g}" if slope != 1 else ""),
        "cutoff": 0.0,
        "strict": strict,
        "link": Link("logistic", slope),
    }


def as_categories(column: TracedColumn, names: Sequence[Value], unseen: float) -> TracedColumn:
    """A column that a booster encodes by itself: each name as its position."""
    if not all(map(is_plain, names)):
        raise InputError("the model has categories that are not text, numbers or booleans")
    codes: dict[Value | None, float] = {name: float(at) for at, name in enumerate(names)}
    return column.then(Encode(codes | {math.nan: math.nan}, unseen, narrow=False))


def as_codes(column: TracedColumn, known: Iterable[int], unseen: float) -> TracedColumn:
    """A column of whole numbers that a booster takes for categories as they are."""
    if isinstance(column.reader, Encode):
        return column
    codes: dict[Value | None, float] = {code: float(code) for code in sorted(set(known))}
    return column.then(Encode(codes | {math.nan: math.nan}, unseen, narrow=False))


def codes_on(trees: Sequence[Nodes]) -> dict[int, set[int]]:
    """For each column that is split by category, the codes that any split names."""
    found: dict[int, set[int]] = {}
    for tree in trees:
        for node, codes in tree.codes.items():
            found.setdefault(int(tree.column[node]), set()).update(codes)
    return found


def set_bits(words: NDArray[Any]) -> list[int]:
    bits = np.unpackbits(np.ascontiguousarray(words, "<u4").view(np.uint8), bitorder="little")
    return [*map(int, np.flatnonzero(bits))]


def ada_boost_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    classes, members = classes_of(model), model.views("estimators_")
    if odd := [tree.name for tree in members if tree.key != "sklearn.DecisionTreeClassifier"]:
        raise InputError(
            f"an {model.name} converts only if it boosts a DecisionTreeClassifier, and not a "
            f"{odd[0]}. {IMITATE}"
        )
    inputs = trace(steps, model, model.width).then(Narrow())
    weights = model.matrix("estimator_weights_", None)[0]
    if len(weights) < len(members) or len(classes) < 2:
        raise model.damaged("estimator_weights_")
    is_real, trees = model.get("algorithm", str, "") == "SAMME.R", []
    for member, weight in zip(members, weights.tolist(), strict=False):
        tree = read_shares(member, len(inputs.columns), len(classes))
        votes = _log_votes(tree.values) if is_real else _votes(model, tree.values) * weight
        # Of two classes' votes, each is the negative of the other, or one of them is zero.
        votes = (votes[:, 1:] - votes[:, :1]) / 2 if len(classes) == 2 else votes
        trees.append(replace(tree, values=votes))
    ensemble = Ensemble(model, inputs, trees, takes_nan=False)
    sums = ensemble.side_by_side(classes[1:] if len(classes) == 2 else classes)
    is_exact = not is_real and not model.is_older_than(*_EVEN_VOTES)
    notes = [(TO_THE_BIT if is_exact else WITHIN_ROUNDING).format(model.name)]
    divisor = float(weights.sum()) / (2 if len(classes) == 2 else 1)
    return ensemble.rules(model, classes, sums, notes, divisor=divisor, **log_odds(len(sums)))


def _votes(model: EstimatorView, shares: Floats) -> Floats:
    """1 for each leaf's own class. The others share -1, or in older releases get nothing."""
    count = shares.shape[1]
    against = 0.0 if model.is_older_than(*_EVEN_VOTES) else -1 / (count - 1)
    return np.where(shares.argmax(axis=1)[:, None] == np.arange(count), 1.0, against)


def _log_votes(shares: Floats) -> Floats:
    logs, count = np.log(shares.clip(min=np.finfo(float).eps)), shares.shape[1]
    return np.asarray((count - 1) * (logs - 1.0 / count * logs.sum(axis=1, keepdims=True)))


def gradient_boosting_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    model.require_fitted("estimators_")
    classes = classes_of(model)
    inputs = trace(steps, model, model.width).then(Narrow())
    rate = model.number("learning_rate")
    trees = [
        read_nodes(tree, len(inputs.columns), 1, "weighted_n_node_samples")
        for tree in model.views("estimators_")
    ]
    trees = [replace(tree, values=rate * tree.values) for tree in trees]
    ensemble = Ensemble(model, inputs, trees, takes_nan=False)
    slope = 2.0 if _loss(model) == "exponential" else 1.0
    sums = ensemble.interleaved(classes, (_start(model, len(classes)) / slope).tolist())
    reading = log_odds(len(sums), slope, strict=model.is_older_than(1, 4))
    if model.key in REGRESSORS:
        reading = as_value()
    return ensemble.rules(model, classes, sums, [TO_THE_BIT.format(model.name)], **reading)


def _loss(model: EstimatorView) -> str:
    loss = model.attributes.get("loss")
    known = _REGRESSION_LOSSES if model.key in REGRESSORS else _LOSSES
    if not isinstance(loss, str) or loss not in known:
        name = loss if isinstance(loss, str) else EstimatorView.of(loss).name
        raise not_understood(model.name, f"the loss {name!r}")
    return loss


def _start(model: EstimatorView, classes: int) -> Floats:
    from scipy.special import logit

    start = model.attributes.get("init_")
    if isinstance(start, str):
        return np.zeros(classes if classes > 2 else 1)
    prior = EstimatorView.of(start)
    if prior.key == "sklearn.DummyRegressor" and model.key in REGRESSORS:
        return prior.matrix("constant_", 1).ravel()
    if prior.key != "sklearn.DummyClassifier" or prior.get("strategy", str) != "prior":
        raise InputError(
            f"the {model.name} starts from the answers of a {prior.name}; fit it without init, or "
            "use rulebox imitate"
        )
    tiny = np.finfo(float).eps
    shares = np.clip(prior.numbers("class_prior_", classes), tiny, 1 - tiny)
    if model.is_older_than(1, 4):
        return np.asarray(np.log(shares if classes > 2 else shares[1:] / (1 - shares[1:])))
    centred = np.log(shares / np.exp(np.log(shares).mean()))
    return np.asarray(centred if classes > 2 else logit(shares[1:]))


def hist_boosting_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    classes = classes_of(model)
    model.require_fitted("_predictors")
    if _loss(model) == "exponential":
        raise not_understood(model.name, "the loss 'exponential'")
    rounds = (model.holding(trees=r) for r in model.get("_predictors", list))
    trees = [_hist_nodes(tree) for each in rounds for tree in each.views("trees")]
    inputs = _hist_inputs(model, trace(steps, model, model.width))
    ensemble = Ensemble(model, inputs, trees, takes_nan=True)
    sums = ensemble.interleaved(
        classes, model.matrix("_baseline_prediction", None).ravel().tolist()
    )
    notes = [TO_THE_BIT.format(model.name)]
    reading = log_odds(len(sums))
    if model.key in REGRESSORS:
        reading = as_value(Link("exp") if _loss(model) in _LOG_LINK_LOSSES else None)
    return ensemble.rules(model, classes, sums, notes, **reading)


def _hist_nodes(tree: EstimatorView) -> Nodes:
    nodes: NDArray[Any] = tree.get("nodes", np.ndarray)
    needed = {*_HIST_FIELDS, "missing_go_to_left", "is_categorical", "bitset_idx"}
    if nodes.ndim != 1 or not needed <= set(nodes.dtype.names or ()):
        raise tree.damaged("nodes")
    fields = {name: nodes[name] for name in nodes.dtype.names or ()}
    refuse_unknown(tree.name, fields, {*needed, "gain", "depth", "bin_threshold"})
    is_leaf, left, right, column, threshold, rows, values = (nodes[name] for name in _HIST_FIELDS)
    codes = {}
    for node in np.flatnonzero((is_leaf == 0) & (nodes["is_categorical"] != 0)).tolist():
        sets = tree.matrix("raw_left_cat_bitsets", 8)
        (at,) = tree.positions("nodes", [nodes["bitset_idx"][node]], len(sets))
        codes[node] = set_bits(sets[at])
    return Nodes(
        is_leaf == 0,
        left.astype(int).tolist(),
        right.astype(int).tolist(),
        column.astype(np.int64),
        threshold.astype(float),
        nodes["missing_go_to_left"] != 0,
        rows,
        values.astype(float)[:, None],
        codes,
    )


def _whole_numbers(mapper: EstimatorView, known: object) -> list[int]:
    values = mapper.values("bin_thresholds_", known)
    return [int(value) for value in values if is_number(value)]


def _hist_inputs(model: EstimatorView, inputs: Inputs) -> Inputs:
    """Category columns are encoded, and since 1.4 moved to the front. An unseen one is missing."""
    flags = model.each("is_categorical_", len(inputs.columns))
    marked = [(column, flag is True) for column, flag in zip(inputs.columns, flags, strict=True)]
    categories = [column for column, is_category in marked if is_category]
    if not categories:
        return inputs
    if (inner := model.attributes.get("_preprocessor")) is None:
        mapper = EstimatorView.of(model.attributes.get("_bin_mapper"))
        known = mapper.each("bin_thresholds_", len(marked))
        columns = [
            as_codes(column, _whole_numbers(mapper, each), math.nan) if flag else column
            for (column, flag), each in zip(marked, known, strict=True)
        ]
        return replace(inputs, columns=columns)
    match EstimatorView.of(inner).get("transformers_", list):
        case [("encoder", encoder, _), *_]:
            encoded = follow_ordinal_encoder(EstimatorView.of(encoder), categories)
            return replace(inputs, columns=[*encoded, *(c for c, flag in marked if not flag)])
    raise model.damaged("_preprocessor")
