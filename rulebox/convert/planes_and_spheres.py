"""Convert linear classifiers to weights, and models that measure from centres to spheres."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rulebox.convert.assembly import (
    NORMAL,
    OUTLIER,
    PREDICTED,
    VALUE_WITHIN_ROUNDING,
    WITHIN_ROUNDING,
    Assembly,
    as_value,
    classes_of,
    require_size,
    settings_of,
    several_outputs,
    unused_label,
    weights_of,
)
from rulebox.convert.axes import Admitted, CategoryAxis, NumberAxis, Sources
from rulebox.convert.boosting import log_odds
from rulebox.convert.estimator_view import EstimatorView
from rulebox.convert.pipelines import Inputs, trace
from rulebox.convert.precision import in_fitted_precision
from rulebox.convert.refusals import IMITATE, REGRESSORS
from rulebox.convert.stages import Bin, Impute, Mix, Rescale, TracedColumn, is_number
from rulebox.convert.transformers import (
    mix_columns,
    require_scaled_only,
    slope_of,
    unfold_mix,
    value_at,
)
from rulebox.rules import (
    LEAF,
    THRESHOLD_RANGE,
    WEIGHT_RANGE,
    Floats,
    InputError,
    Linear,
    Link,
    Metric,
    Provenance,
    Regions,
    Rule,
    RuleSet,
    Sphere,
    Sum,
    Tree,
    Value,
    limits,
)

ENVELOPE, KMEANS = "EllipticEnvelope", ("KMeans", "MiniBatchKMeans")
# The threshold of a sphere that only competes with others for the nearest centre.
_BOUNDLESS = THRESHOLD_RANGE[1]

_CHOICES_PER_TREE = 100

Parts = Sequence[tuple[TracedColumn, float]]


def envelope_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    """One sphere. With the precision as ``F Fᵀ``, the distance is a plain one over ``x F``."""
    model.require_fitted("offset_")
    inputs, width = trace(steps, model, model.width), model.width
    try:
        factor = _factor(model, width)
    except np.linalg.LinAlgError:
        raise model.damaged("covariance_") from None
    axes = mix_columns("axis", inputs.columns, factor.T, model.numbers("location_", width))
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
    return _spheres(model, inputs, list(range(len(centres))), centres, _BOUNDLESS)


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


def plane_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    """A model whose value, or score for each class, is its ``coef_`` and ``intercept_``."""
    weights = _dense(model, "coef_", model.width)
    labelled = model
    if model.key in REGRESSORS:
        if len(weights) > 1:
            raise several_outputs(model)
        reading = as_value(Link("exp") if _has_log_link(model) else None)
        return _planes(model, steps, [PREDICTED], weights, _intercepts(model, 1), reading)
    if model.name.startswith("Ridge"):
        labelled = EstimatorView.of(model.attributes.get("_label_binarizer"))
        if labelled.get("y_type_", str).startswith("multilabel"):
            raise several_outputs(model)
    classes, reading = classes_of(labelled), _plane_reading(model, len(weights))
    return _planes(model, steps, classes, weights, _intercepts(model, len(weights)), reading)


def _has_log_link(model: EstimatorView) -> bool:
    if model.name != "TweedieRegressor":
        return model.name in ("PoissonRegressor", "GammaRegressor")
    if (link := model.get("link", str)) != "auto":
        return link == "log"
    # Before 1.1, the power is kept in the family.
    if "power" in model.attributes:
        return model.number("power") > 0
    return EstimatorView.of(model.attributes.get("family")).number("_power") > 0


def _plane_reading(model: EstimatorView, sums: int) -> dict[str, Any]:
    loss = model.get("loss", str, "")
    if model.name.startswith(("Logistic", "LinearDiscriminant")) or loss in ("log", "log_loss"):
        # Told to, old releases take a softmax of the score and its negative.
        return log_odds(sums, 2.0 if model.get("multi_class", str, "") == "multinomial" else 1.0)
    reading: dict[str, Any] = {"meaning": "the model's decision_function for the class"}
    if sums == 1:
        reading |= {"cutoff": 0.0, "strict": model.name != "SVC"}
    if sums == 1 and loss == "modified_huber":
        reading["link"] = Link("curve", points=((-1.0, 0.0), (1.0, 1.0)))
    return reading


def support_vector_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    """With a linear kernel, the support vectors add up to one plane."""
    if not isinstance(kernel := model.attributes.get("kernel"), str) or kernel != "linear":
        raise InputError(f"an {model.name} converts only with kernel='linear'. {IMITATE}")
    vectors = _dense(model, "support_vectors_", model.width)
    shares = _dense(model, "dual_coef_", len(vectors))
    if len(shares) > 1:
        raise InputError(
            f"an {model.name} of several classes holds a vote between each pair; fit a LinearSVC"
        )
    # Not by a matrix product, whose last bits vary from machine to machine.
    weights = (shares.T * vectors).sum(axis=0, keepdims=True)
    return plane_rules(EstimatorView(model.path, {**model.attributes, "coef_": weights}), steps)


def _dense(model: EstimatorView, attribute: str, width: int) -> Floats:
    """A matrix, which a model that was fitted on a sparse one may keep in that form."""
    stored = EstimatorView.of(model.attributes.get(attribute))
    if stored.key not in ("scipy.csr_matrix", "scipy.csr_array"):
        return model.matrix(attribute, width)
    values = stored.matrix("data", None)[0]
    columns = stored.positions("indices", stored.attributes.get("indices"), width)
    starts = stored.positions("indptr", stored.attributes.get("indptr"), len(values) + 1)
    counts = np.diff(starts)
    if (counts < 0).any() or not counts.sum() == len(values) == len(columns):
        raise model.damaged(attribute)
    limits.check_file_size(8 * len(counts) * width)
    dense = np.zeros((len(counts), width))
    np.add.at(dense, (np.repeat(np.arange(len(counts)), counts), np.array(columns)), values)
    return dense


def _intercepts(model: EstimatorView, count: int) -> Floats:
    stored = model.matrix("intercept_", None).ravel()
    if len(stored) not in (1, count):
        raise model.damaged("intercept_")
    return stored + np.zeros(count)


def centroid_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    """Planes between the centres, since the row's own square is in every squared distance."""
    classes = classes_of(model)
    centres = model.matrix("centroids_", model.width)
    priors = np.full(len(classes), 1 / len(classes))
    if "class_prior_" in model.attributes:
        priors = np.array(model.numbers("class_prior_", len(classes)))
    is_fair = bool(np.isclose(priors, 1 / len(classes)).all())
    if len(centres) != len(classes):
        raise model.damaged("centroids_")
    if (metric := model.get("metric", str)) == "manhattan" and is_fair:
        inputs = trace(steps, model, model.width)
        return _spheres(model, inputs, classes, centres, _BOUNDLESS, "manhattan")
    if metric != "euclidean":
        raise InputError(
            f"the {model.name} converts with the Euclidean metric, or the Manhattan one and equal "
            "priors; fit rules to this one's answers with rulebox imitate"
        )
    spreads, start = np.ones(model.width), np.zeros(len(classes))
    if not is_fair:
        spreads = np.array(model.numbers("within_class_std_dev_", model.width))
        start = 2 * np.log(priors)
    middle, offsets = centres.mean(axis=0), centres - centres.mean(axis=0)
    pulls = offsets / np.where(spreads, spreads, 1.0) ** 2
    weights, constants = 2 * pulls, start - (pulls * (offsets + 2 * middle)).sum(axis=1)
    reading: dict[str, Any] = {"meaning": "larger the nearer the row is to the class's centre"}
    if len(classes) == 2:
        weights, constants = weights[1:] - weights[:1], constants[1:] - constants[:1]
        reading |= {"cutoff": 0.0, "strict": True}
    return _planes(model, steps, classes, weights, constants, reading)


def _planes(
    model: EstimatorView,
    steps: Sequence[EstimatorView],
    classes: Sequence[Value],
    weights: Floats,
    constants: Floats,
    reading: dict[str, Any],
) -> RuleSet:
    require_size(weights.size, 0)
    inputs = trace(steps, model, model.width)
    # float32 only rounds a weighed number, but it can move one into another bin.
    if any(column.has(Bin) for column in inputs.columns):
        inputs = in_fitted_precision(inputs, ())
    planes = [
        unfold_mix(Mix("", inputs.columns, row, constant))
        for row, constant in zip(weights.tolist(), constants.tolist(), strict=True)
    ]
    inputs = replace(inputs, columns=[*planes[0][0]])
    weighed = {at for at, c in enumerate(inputs.columns) if any(plane[c] for plane, _ in planes)}
    assembly = Assembly(inputs, Sources(inputs, weighed), takes_nan=False)
    sums = [
        _sum(assembly, label, *plane)
        for label, plane in zip(classes[-len(planes) :], planes, strict=False)
    ]
    rounding = VALUE_WITHIN_ROUNDING if model.key in REGRESSORS else WITHIN_ROUNDING
    notes = [rounding.format(model.name)]
    if any(column.has(Rescale) for column in inputs.columns):
        notes.append("The weights are in the units of the columns before they are scaled.")
    columns = [inputs.columns[at] for at in weighed]
    is_centred = all(map(_is_centred, columns)) and len({c.source for c in columns}) == len(columns)
    return assembly.rules(model, classes, sums, notes, needs_reference=not is_centred, **reading)


def _is_centred(column: TracedColumn) -> bool:
    """Whether the column is a number less its training mean, which is then its weight's origin."""
    match [stage for stage in column.stages if not isinstance(stage, Impute)]:
        case [Rescale(is_at_mean=True) as scale]:
            return scale is column.stages[-1]
    return False


def _sum(assembly: Assembly, label: Value, weights: dict[TracedColumn, float], base: float) -> Sum:
    by_source: dict[object, list[tuple[TracedColumn, float]]] = defaultdict(list)
    for column, weight in weights.items():
        if weight:
            by_source[column.source].append((column, weight))
    terms: list[Tree | Linear] = []
    for at in filter(by_source.__contains__, assembly.usable):
        axis, parts = assembly.axes[at], by_source[at]
        if isinstance(axis, CategoryAxis):
            added = sum(weight * axis.transformed(column)[0] for column, weight in parts)
            amounts = _amounts(assembly, at, np.asarray(added)[: axis.outcome_count])
            terms += _choices(assembly, at, {bits: w for bits, w in amounts.items() if w})
            continue
        bins = [part for part in parts if axis.has_bins and part[0].has(Bin)]
        plain = [part for part in parts if not (axis.has_bins and part[0].has(Bin))]
        line, start, jumps = _line(axis, plain)
        base += start
        if abs(line.weight) >= WEIGHT_RANGE[0]:
            terms.append(line)
        jumps += sum(weight * column.apply(axis.special_values) for column, weight in bins)
        amounts = _amounts(assembly, at, jumps)
        if not axis.has_bins:
            terms += _choices(assembly, at, {bits: w for bits, w in amounts.items() if w}, 1e9)
        elif len(points := _join_equal(amounts)) > 1:
            terms += _choices(assembly, at, points)
        else:
            base += sum(points.values())
    return Sum(label, base, tuple(terms))


def _line(axis: NumberAxis, parts: Parts) -> tuple[Linear, float, Floats]:
    """The weight on a number, the sum at its origin, and what each special value adds to those."""
    name, stages = axis.feature.name, [stage for column, _ in parts for stage in column.stages]
    scale = next((stage for stage in stages if isinstance(stage, Rescale)), None)
    fills = [s.fill for s in stages if isinstance(s, Impute)]
    centre, middle = (scale.centre, scale.middle) if scale else (0.0, 0.0)
    origin = centre or next((float(fill) for fill in fills if is_number(fill)), 0.0) or middle
    slope = sum(weight * slope_of(column, name) for column, weight in parts)
    start = sum(weight * value_at(column, origin) for column, weight in parts)
    special = axis.special_values
    on_the_line, jumps = np.nan_to_num(special, nan=origin), np.zeros(len(special))
    for column, weight in parts:
        jumps += weight * (column.apply(special) - column.without_placeholders().apply(on_the_line))
    jumps[1] = 0.0
    spread = scale.divisor / scale.factor if scale else None
    return Linear(name, origin, slope, spread), start, jumps


def _amounts(assembly: Assembly, axis: int, added: Floats) -> dict[int, float]:
    """What each outcome of an axis adds, by its bit, if the model takes that outcome at all."""
    usable = assembly.usable[axis].outcomes
    return {1 << at: amount for at, amount in enumerate(weights_of(added)) if usable >> at & 1}


def _join_equal(amounts: dict[int, float]) -> dict[int, float]:
    """The outcomes that add the same amount as one, such as a bin and the gaps that it fills."""
    together: dict[float, int] = defaultdict(int)
    for bits, amount in amounts.items():
        together[amount] |= bits
    return dict(sorted((bits, amount) for amount, bits in together.items()))


def _choices(
    assembly: Assembly, axis: int, amounts: dict[int, float], usual: float = 0.0
) -> Iterator[Tree]:
    """Trees that try sets of outcomes in turn. ``usual`` weighs the rows that are in none."""
    usable, chosen = assembly.usable[axis].outcomes, list(amounts.items())
    for first in range(0, len(chosen), _CHOICES_PER_TREE):
        sets, weights = zip(*chosen[first : first + _CHOICES_PER_TREE], strict=True)
        nodes = [node for bits in sets for node in (assembly.split(axis, Admitted(bits)), LEAF)]
        others = usual or float(usable.bit_count() - sum(bits.bit_count() for bits in sets))
        yield Tree((*nodes, LEAF), (*weights, 0.0), (*[1.0] * len(weights), others))
