"""scikit-learn's feature selectors. Few of them store which columns they keep."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.convert.estimator_view import EstimatorView, as_python
from rulebox.convert.nodes import read_nodes
from rulebox.convert.stages import TracedColumn
from rulebox.rules import Floats, InputError

Mask = NDArray[np.bool_]

_RELATIVE_THRESHOLD = re.compile(
    r"(?:\s*(\d*\.?\d+(?:[eE][-+]?\d{1,3})?)\s*\*)?\s*(mean|median)\s*"
)
_MODES = {
    "k_best": ("KBest", "k"),
    "percentile": ("Percentile", "percentile"),
    **{mode: (mode.title(), "alpha") for mode in ("fpr", "fdr", "fwe")},
}


def follow_selector(step: EstimatorView, columns: Sequence[TracedColumn]) -> Iterable[TracedColumn]:
    with np.errstate(all="ignore"):
        return compress(columns, SELECTORS[step.key](step, len(columns)).tolist())


def _stored(step: EstimatorView, width: int) -> Mask:
    mask: NDArray[Any] = step.get("support_", np.ndarray)
    if mask.shape != (width,) or mask.dtype != bool:
        raise step.damaged("support_")
    return mask


def _vector(step: EstimatorView, attribute: str, width: int) -> Floats:
    return np.array(step.numbers(attribute, width))


def _scores(step: EstimatorView, width: int) -> Floats:
    return np.nan_to_num(_vector(step, "scores_", width), nan=np.finfo(float).min, posinf=np.inf)


def _best(step: EstimatorView, width: int) -> Mask:
    count = width if isinstance(step.attributes.get("k"), str) else step.get("k", int)
    return _ranks(_scores(step, width)) >= width - min(count, width)


def _ranks(values: Floats) -> NDArray[np.intp]:
    return np.argsort(np.argsort(values, kind="stable"))


def _percentile(step: EstimatorView, width: int) -> Mask:
    share, scores = step.number("percentile"), _scores(step, width)
    if not 0 < share < 100:
        return np.full(width, share > 0)
    threshold = np.percentile(scores, 100 - share)
    mask: Mask = scores > threshold
    mask[np.flatnonzero(scores == threshold)[: int(width * share / 100) - mask.sum()]] = True
    return mask


def _false_discoveries(step: EstimatorView, width: int) -> Mask:
    values = _vector(step, "pvalues_", width)
    ordered = np.sort(values)
    passing = ordered[ordered <= step.number("alpha") / width * np.arange(1, width + 1)]
    return np.asarray(values <= passing.max(initial=-1.0))


def _by_mode(step: EstimatorView, width: int) -> Mask:
    if (mode := step.get("mode", str)) not in _MODES:
        raise step.damaged("mode")
    name, parameter = _MODES[mode]
    alike = EstimatorView(step.path, {**step.attributes, parameter: step.attributes.get("param")})
    return SELECTORS[f"sklearn.Select{name}"](alike, width)


def ranking_model(step: EstimatorView) -> EstimatorView:
    """The fitted model by which a SelectFromModel ranks the columns."""
    attribute = "estimator_"
    if attribute not in step.attributes and step.flag("prefit"):
        attribute = "estimator"
    step.require_fitted(attribute)
    return EstimatorView.of(step.attributes[attribute])


def _from_model(step: EstimatorView, width: int) -> Mask:
    model = ranking_model(step)
    known = step.get("importance_getter", object, "auto") == "auto" and model.path[:8] == "sklearn."
    if known and "coef_" in model.attributes and step.get("norm_order", object, 1) == 1:
        importances = np.abs(model.matrix("coef_", width)).sum(axis=0)
    elif known and re.match("RandomForest|ExtraTree|DecisionTree", model.name):
        importances = _impurity_decreases(model, width)
    else:
        raise InputError(
            f"rulebox cannot tell which columns a SelectFromModel of a {model.name} keeps; "
            "select them with a ColumnTransformer, or use rulebox imitate"
        )
    most = step.get("max_features_", int, step.get("max_features", object, width))
    if not isinstance(most, int):
        raise step.damaged("max_features")
    weak = importances < _threshold(step, model, importances)
    return np.asarray((_ranks(-importances) < most) & ~weak)


def _threshold(step: EstimatorView, model: EstimatorView, importances: Floats) -> float:
    given = step.get("threshold", object, 1e-5 if _is_all_l1(model) else "mean")
    if isinstance(given, str) and (found := _RELATIVE_THRESHOLD.fullmatch(given)):
        middle = np.mean(importances) if found[2] == "mean" else np.median(importances)
        return float(found[1] or 1) * float(middle)
    return given if isinstance(given, float) else step.number("threshold")


def _is_all_l1(model: EstimatorView) -> bool:
    """Whether the release that saved the model takes it to set useless weights to zero."""
    if "Lasso" in model.name or model.get("penalty", str, "") == "l1":
        return True
    if model.name.startswith("MultiTaskElasticNet"):
        is_asked = not model.is_older_than(1, 2) and model.is_older_than(1, 7)
    elif model.name.startswith("ElasticNet"):
        is_asked = not model.is_older_than(1, 2)
    else:
        is_asked = model.name.startswith("LogisticRegression") and not model.is_older_than(1, 8)
    ratio = "l1_ratio_" if model.name.endswith("CV") else "l1_ratio"
    stored = model.attributes.get(ratio)
    ratios = stored.ravel().tolist() if isinstance(stored, np.ndarray) else [as_python(stored)]
    return is_asked and all(
        isinstance(each, int | float) and np.isclose(each, 1.0) for each in ratios
    )


def _impurity_decreases(model: EstimatorView, width: int) -> Floats:
    total = np.zeros(width)
    trees = model.views("estimators_") if "estimators_" in model.attributes else [model]
    for tree in trees:
        nodes = read_nodes(tree, width, None, "weighted_n_node_samples")
        impurity = nodes.rows * read_nodes(tree, width, None, "impurity").rows
        gains = (impurity - impurity[nodes.left] - impurity[nodes.right])[nodes.is_split]
        found = np.bincount(nodes.column[nodes.is_split], gains, width)
        total += found / (found.sum() or 1.0)
    return np.asarray(total / (total.sum() or 1.0))


SELECTORS: dict[str, Callable[[EstimatorView, int], Mask]] = {
    "sklearn.RFE": _stored,
    "sklearn.RFECV": _stored,
    "sklearn.SequentialFeatureSelector": _stored,
    "sklearn.SelectKBest": _best,
    "sklearn.SelectPercentile": _percentile,
    "sklearn.SelectFdr": _false_discoveries,
    "sklearn.SelectFpr": lambda s, n: _vector(s, "pvalues_", n) < s.number("alpha"),
    "sklearn.SelectFwe": lambda s, n: _vector(s, "pvalues_", n) < s.number("alpha") / n,
    "sklearn.VarianceThreshold": lambda s, n: _vector(s, "variances_", n) > s.number("threshold"),
    "sklearn.GenericUnivariateSelect": _by_mode,
    "sklearn.SelectFromModel": _from_model,
}
