"""scikit-learn's models that measure a distance from centres, as spheres in raw units."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulebox.convert.estimator_view import EstimatorView
from rulebox.convert.mixes import mixes, require_scaled_only, slope_of, value_at
from rulebox.convert.pipelines import Inputs, trace
from rulebox.convert.sources import Sources
from rulebox.convert.summary import NORMAL, OUTLIER, settings_of, unused_label
from rulebox.rules import (
    THRESHOLD_RANGE,
    Floats,
    InputError,
    Metric,
    Provenance,
    Regions,
    Rule,
    RuleSet,
    Sphere,
    Value,
)

ENVELOPE, KMEANS = "EllipticEnvelope", ("KMeans", "MiniBatchKMeans")
# The threshold of a sphere that only competes with others for the nearest centre.
BOUNDLESS = THRESHOLD_RANGE[1]


def envelope_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    """With the precision as ``F Fᵀ``, the Mahalanobis distance is a plain one over ``x F``."""
    model.require_fitted("offset_")
    inputs, width = trace(steps, model, model.width), model.width
    try:
        with np.errstate(all="ignore"):
            factor = _factor(model, width)
    except np.linalg.LinAlgError:
        raise model.damaged("covariance_") from None
    axes = mixes("axis", inputs.columns, factor.T, model.numbers("location_", width))
    centre, threshold = np.zeros((1, len(axes))), -model.number("offset_")
    return _spheres(model, replace(inputs, columns=axes), [NORMAL], centre, threshold)


def _factor(model: EstimatorView, width: int) -> Floats:
    if model.attributes.get("precision_") is None:
        precision = np.linalg.pinv(model.matrix("covariance_", width), hermitian=True)
    else:
        precision = model.matrix("precision_", width)
    try:
        # Triangular, so that each axis is what one column adds to those before it.
        return np.linalg.cholesky(precision[::-1, ::-1])[::-1, ::-1].astype(float)
    except np.linalg.LinAlgError:
        sizes, directions = np.linalg.eigh(precision)
        return np.asarray(directions * np.sqrt(sizes.clip(min=0)))[:, sizes > 0]


def kmeans_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    centres = model.matrix("cluster_centers_", model.width)
    inputs = trace(steps, model, model.width)
    return _spheres(model, inputs, list(range(len(centres))), centres, BOUNDLESS)


def centroid_spheres(
    model: EstimatorView,
    steps: Sequence[EstimatorView],
    classes: Sequence[Value],
    centres: Floats,
    is_fair: bool,
) -> RuleSet:
    if not is_fair or model.get("metric", str) != "manhattan":
        raise InputError(
            f"the {model.name} converts with the Euclidean metric, or the Manhattan one and equal "
            "priors; fit rules to this one's answers with rulebox imitate"
        )
    inputs = trace(steps, model, model.width)
    return _spheres(model, inputs, classes, centres, BOUNDLESS, "manhattan")


def _spheres(
    model: EstimatorView,
    inputs: Inputs,
    labels: Sequence[Value],
    centres: Floats,
    threshold: float,
    metric: Metric = "euclidean",
) -> RuleSet:
    sources = Sources(inputs, range(len(inputs.columns)))
    features = [axis.feature for axis in sources.axes]
    raw, weights = np.zeros((len(centres), len(features))), [0.0] * len(features)
    for column, scaled in zip(inputs.columns, centres.T, strict=True):
        at = sources.position[column.source]
        name = features[at].name
        require_scaled_only(column, name, f"the {model.name}")
        if weights[at] or not 0 < (slope := slope_of(column, name)) < math.inf:
            raise InputError(f"the {model.name} is given {name!r} twice, or without any values")
        raw[:, at], weights[at] = (scaled - value_at(column, 0.0)) / slope, slope
    is_detector = model.name == ENVELOPE
    note = (
        f"The distance is added up in another order than in the {model.name}. "
        "A row within rounding of a surface or a tie may get the other answer."
    )
    return RuleSet(
        provenance=Provenance(
            model.name,
            "one-class" if is_detector else "closed-set",
            settings_of(model),
            notes=(note,),
        ),
        rejected_label=OUTLIER if is_detector else unused_label(labels),
        features=tuple(features),
        body=Regions(
            tuple(
                Rule(at + 1, label, Sphere(metric, threshold, tuple(centre), tuple(weights)))
                for at, (label, centre) in enumerate(zip(labels, raw.tolist(), strict=True))
            ),
            "margin" if is_detector else "nearest",
        ),
    )
