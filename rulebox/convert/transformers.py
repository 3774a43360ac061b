"""Follow columns through scikit-learn's scalers, curves, bins, imputer, encoders and PCA."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rulebox.convert.estimator_view import EstimatorView, Record, as_python, is_plain
from rulebox.convert.refusals import IMITATE
from rulebox.convert.stages import (
    REFUSED,
    Array,
    Bin,
    Encode,
    Impute,
    Indicate,
    Mix,
    Monotone,
    Pick,
    Precision,
    Rescale,
    TracedColumn,
    as_key,
    is_number,
)
from rulebox.rules import (
    Floats,
    Formula,
    InputError,
    Operation,
    Value,
    limits,
    linear_formula,
    listed,
)

_IN_NO_COLUMN = -1.0
_NUMBER_TYPE = re.compile(
    r"u?int(8|16|32|64)?|float(16|32|64)?|bool_?|long|double|[iu][1248]|f[248]"
)

# numpy's functions that never fall, and the lowest value that each takes.
_RISING = {
    **dict.fromkeys(("log", "log2", "log10", "sqrt"), 0.0),
    **dict.fromkeys(("cbrt", "arcsinh"), -math.inf),
    "log1p": -1.0,
}
# QuantileTransformer keeps its normal scores this far from either end.
_LEAST_QUANTILE = 1e-7

# A formula cannot hold a smaller constant.
_NEGLIGIBLE = 1e-50
_WIDEST_FORMULA = limits.MAX_FORMULA_OPERATIONS // 2


def follow_standard_scaler(
    scaler: EstimatorView, columns: Sequence[TracedColumn]
) -> list[TracedColumn]:
    centre = "mean_" if scaler.flag("with_mean") else None
    return _follow_division(scaler, columns, centre, scaler.flag("with_std"))


def follow_robust_scaler(
    scaler: EstimatorView, columns: Sequence[TracedColumn]
) -> list[TracedColumn]:
    centre = "center_" if scaler.flag("with_centering") else None
    return _follow_division(scaler, columns, centre, scaler.flag("with_scaling"))


def follow_max_abs_scaler(
    scaler: EstimatorView, columns: Sequence[TracedColumn]
) -> list[TracedColumn]:
    return _follow_division(
        scaler, columns, None, True, (-1.0, 1.0) if scaler.flag("clip") else None
    )


def follow_min_max_scaler(
    scaler: EstimatorView, columns: Sequence[TracedColumn]
) -> list[TracedColumn]:
    clip = _feature_range(scaler) if scaler.flag("clip") else None
    factors = _statistic(scaler, "scale_", len(columns), above=0.0)
    offsets = _statistic(scaler, "min_", len(columns))
    lows, highs = (_statistic(scaler, end, len(columns)) for end in ("data_min_", "data_max_"))
    middles = [low / 2 + high / 2 for low, high in zip(lows, highs, strict=True)]
    shared = _precision(scaler)
    return [
        add_rescale(column, Rescale(0.0, 1.0, factor, offset, clip, middle, shared))
        for column, factor, offset, middle in zip(columns, factors, offsets, middles, strict=True)
    ]


def add_rescale(column: TracedColumn, scale: Rescale) -> TracedColumn:
    if any(isinstance(stage, Encode) and stage.narrow for stage in column.stages):
        raise InputError(
            "scaling an encoder's float32 or float16 output cannot be followed exactly; "
            "leave the encoder's dtype at float64"
        )
    return column.then(scale)


def _follow_division(
    scaler: EstimatorView,
    columns: Sequence[TracedColumn],
    centre: str | None,
    divides: bool,
    clip: tuple[float, float] | None = None,
) -> list[TracedColumn]:
    count = len(columns)
    centres = _statistic(scaler, centre, count) if centre else [0.0] * count
    divisors = _statistic(scaler, "scale_", count, above=0.0) if divides else [1.0] * count
    scale = partial(Rescale, clip=clip, precision=_precision(scaler), is_at_mean=centre == "mean_")
    return [
        # A sparse matrix is multiplied by the reciprocal, which rounds differently.
        add_rescale(column, scale(factor=_reciprocal(scaler, divisor)))
        if column.sparse and divides
        else add_rescale(column, scale(shift, divisor))
        for column, shift, divisor in zip(columns, centres, divisors, strict=True)
    ]


def _precision(scaler: EstimatorView) -> Precision:
    if scaler.name == "StandardScaler":  # Its statistics are float64, whatever it was fitted on.
        return Precision(casts=not scaler.is_older_than(1, 8))
    statistics = (scaler.attributes.get(name) for name in ("center_", "scale_"))
    types = [array.dtype for array in statistics if isinstance(array, np.ndarray)]
    return Precision(np.dtype(np.float32) in types)


def _reciprocal(scaler: EstimatorView, divisor: float) -> float:
    """In the precision that the scaler was fitted in."""
    with np.errstate(all="ignore"):
        return float(1 / scaler.get("scale_", np.ndarray).dtype.type(divisor))


def _statistic(
    scaler: EstimatorView, attribute: str, count: int, above: float = -math.inf
) -> list[float]:
    # NaN is what a column with no values gets. It turns every value of that column into NaN.
    numbers = scaler.numbers(attribute, count)
    if any(number <= above or number == math.inf for number in numbers):
        raise scaler.damaged(attribute)
    return numbers


def _feature_range(scaler: EstimatorView) -> tuple[float, float]:
    match scaler.attributes.get("feature_range"):
        case (low, high):
            ends = scaler.holding(low=low, high=high)
            return ends.number("low"), ends.number("high")
    raise scaler.damaged("feature_range")


def follow_function(step: EstimatorView, columns: Sequence[TracedColumn]) -> list[TracedColumn]:
    name = _numpy_name(step.attributes.get("func"))
    if name not in _RISING or step.get("kw_args", dict, {}):
        raise InputError(
            f"a {step.name} converts only with numpy's {listed(_RISING)}, since other code cannot "
            "be read as data; apply the function to the table, and save the steps after it, such "
            f"as pipeline[1:]. {IMITATE}"
        )
    curve = Monotone(getattr(np, name), Precision(), _RISING[name])
    return [_add_curve(step, column, curve) for column in columns]


def _numpy_name(function: object) -> str:
    match function:
        case np.ufunc(__name__=name) if getattr(np, name, None) is function:
            return name
        case Record(path, None) if path.startswith("numpy."):
            return path.rpartition(".")[2]
        case Record("numpy.core._ufunc_reconstruct", (str(module), str(name))):
            return name if module.startswith("numpy") else ""
    return ""


def follow_power_transformer(
    step: EstimatorView, columns: Sequence[TracedColumn]
) -> list[TracedColumn]:
    _require_float64(step, "lambdas_")
    curved, wide = [], Precision(is_float32=False)
    for column, power in zip(columns, step.numbers("lambdas_", len(columns)), strict=True):
        curve = Monotone(partial(_yeo_johnson, power, step.is_older_than(1, 8)), wide)
        if step.get("method", str) == "box-cox":
            curve = Monotone(partial(_box_cox, power), wide, math.ulp(0.0), REFUSED)
        curved.append(_add_curve(step, column, curve))
    if not step.flag("standardize"):
        return curved
    return follow_standard_scaler(EstimatorView.of(step.attributes.get("_scaler")), curved)


def _box_cox(power: float, values: Floats) -> Floats:
    from scipy.special import boxcox

    return np.asarray(boxcox(values, power))


def _yeo_johnson(power: float, is_old: bool, values: Floats) -> Floats:
    """Older releases subtract 1 from a power, which rounds differently."""

    def side(sizes: Floats, power: float) -> Floats:
        if abs(power) < math.ulp(1.0):
            return np.log1p(sizes)
        if is_old:
            return np.asarray((np.power(sizes + 1, power) - 1) / power)
        return np.asarray(np.expm1(power * np.log1p(sizes)) / power)

    return np.where(values >= 0, side(values, power), -side(-values, 2 - power))


def follow_quantile_transformer(
    step: EstimatorView, columns: Sequence[TracedColumn]
) -> list[TracedColumn]:
    _require_float64(step, "quantiles_")
    if any(column.sparse for column in columns):
        raise InputError(f"the {step.name} is given a sparse matrix; fit it on a dense one")
    quantiles = step.matrix("quantiles_", len(columns))
    levels = np.array(step.numbers("references_", len(quantiles)))
    is_normal, shared = step.get("output_distribution", str) == "normal", Precision()
    return [
        _add_curve(step, column, Monotone(partial(_quantile_of, own, levels, is_normal), shared))
        for column, own in zip(columns, quantiles.T, strict=True)
    ]


def _quantile_of(quantiles: Floats, levels: Floats, is_normal: bool, values: Array) -> Floats:
    from scipy.special import ndtri

    # From both sides, so that a value that repeats gets the middle of its levels.
    downwards = np.interp(-values, -quantiles[::-1], -levels[::-1])
    found = (0.5 * (np.interp(values, quantiles, levels) - downwards)).astype(values.dtype)
    if not is_normal:
        return np.select([values == quantiles[0], values == quantiles[-1]], [0.0, 1.0], found)
    ends = [values - _LEAST_QUANTILE < quantiles[0], values + _LEAST_QUANTILE > quantiles[-1]]
    least = _LEAST_QUANTILE - math.ulp(1.0)
    return np.asarray(
        ndtri(np.select(ends, [0.0, 1.0], found.astype(float)).clip(least, 1 - least))
    )


def _add_curve(step: EstimatorView, column: TracedColumn, curve: Monotone) -> TracedColumn:
    if any(isinstance(stage, Encode) and stage.narrow for stage in column.stages):
        raise _in_float32(step.name)
    return column.then(curve)


def _require_float64(step: EstimatorView, attribute: str) -> None:
    if step.get(attribute, np.ndarray).dtype != np.float64:
        raise _in_float32(step.name)


def _in_float32(step: str) -> InputError:
    return InputError(
        f"the {step} works in float32, whose rounding cannot be followed exactly; fit the "
        "pipeline on float64 columns, and leave each dtype at its default"
    )


def follow_bins(step: EstimatorView, columns: Sequence[TracedColumn]) -> Iterator[TracedColumn]:
    if step.attributes.get("dtype") is not None and _output_type(step) != np.float64:
        raise _in_float32(step.name)
    encoding = step.get("encode", str)
    for column, stored in zip(columns, step.each("bin_edges_", len(columns)), strict=True):
        edges = step.holding(bin_edges_=stored).matrix("bin_edges_", None)[0]
        if len(edges) > limits.MAX_BINS + 1:
            raise InputError(
                f"the {step.name} is past the limit of {limits.MAX_BINS:,} bins; fit it with fewer"
            )
        if not (edges[1:] >= edges[:-1]).all():
            raise step.damaged("bin_edges_")
        bins = Bin(edges[1:-1], nudges=step.is_older_than(1, 1))
        binned = replace(column, sparse=encoding == "onehot").then(bins)
        if encoding == "ordinal":
            yield binned
        else:
            yield from (binned.then(Pick(code)) for code in range(len(edges) - 1))


def follow_missing_indicator(
    step: EstimatorView, columns: Sequence[TracedColumn]
) -> Iterator[TracedColumn]:
    indicate, sparse = Indicate(_placeholders(step)), step.get("sparse", object)
    for at in step.positions("features_", step.attributes.get("features_"), len(columns)):
        is_sparse = sparse if isinstance(sparse, bool) else columns[at].sparse
        yield replace(columns[at], sparse=is_sparse).then(indicate)


def unexpected_gaps(step: EstimatorView, columns: Sequence[TracedColumn]) -> list[TracedColumn]:
    """The columns in which a MissingIndicator refuses a gap, since it saw none in the fit."""
    flagged = set(step.positions("features_", step.attributes.get("features_"), len(columns)))
    refusal = Indicate(_placeholders(step)), Impute((1.0,), REFUSED)
    others = [column.then(*refusal) for at, column in enumerate(columns) if at not in flagged]
    return others if step.flag("error_on_new") else []


def follow_imputer(imputer: EstimatorView, columns: Sequence[TracedColumn]) -> list[TracedColumn]:
    placeholders = _placeholders(imputer)
    statistics = imputer.values("statistics_")
    if len(statistics) != len(columns) or not all(map(_can_fill, columns, statistics)):
        raise imputer.damaged("statistics_")
    filled = [
        column.then(Impute(placeholders, _in_fitted_type(imputer, fill), column.sparse))
        for column, fill in zip(columns, statistics, strict=True)
        # A column that had no value to learn from is dropped.
        if fill == fill or imputer.flag("keep_empty_features")
    ]
    if not imputer.flag("add_indicator"):
        return filled
    indicator = EstimatorView.of(imputer.attributes.get("indicator_"))
    flagged = imputer.positions("indicator_", indicator.attributes.get("features_"), len(columns))
    return filled + [columns[at].then(Indicate(placeholders)) for at in flagged]


def _can_fill(column: TracedColumn, fill: Value | None) -> bool:
    """Text fits only a column that no earlier step has made into numbers."""
    if isinstance(fill, str):
        return column.reader is None
    return not isinstance(fill, int) or is_number(fill)


def _placeholders(imputer: EstimatorView) -> tuple[Value | None, ...]:
    placeholder: Any = as_python(imputer.attributes.get("missing_values"))
    if EstimatorView.of(placeholder).key in ("pandas.NA", "pandas.NAType"):
        return math.nan, None
    if not is_plain(placeholder) or (isinstance(placeholder, int) and not is_number(placeholder)):
        raise imputer.damaged("missing_values")
    return (as_key(placeholder),)


def _in_fitted_type(imputer: EstimatorView, fill: Value | None) -> Value | None:
    """Recent releases first cast a fill to the training type, such as float32."""
    dtype = imputer.attributes.get("_fill_dtype")
    if not isinstance(dtype, np.dtype) or dtype.kind not in "iuf" or not is_number(fill):
        return fill
    with np.errstate(all="ignore"):
        cast: Value = np.array(fill, dtype=float).astype(dtype).item()
    return cast


@dataclass(frozen=True)
class _Grouping:
    """One column's categories and the group of each. Infrequent ones share the last group."""

    categories: list[Value | None]
    groups: list[int]
    infrequent: int | None


def follow_one_hot_encoder(
    encoder: EstimatorView, columns: Sequence[TracedColumn]
) -> Iterator[TracedColumn]:
    # Older releases spell two attributes differently.
    sparse = encoder.flag("sparse_output" if "sparse_output" in encoder.attributes else "sparse")
    drop = "_drop_idx_after_grouping"
    dropped = encoder.each(drop if drop in encoder.attributes else "drop_idx_", len(columns))
    policy = encoder.get("handle_unknown", str)
    # Before 1.8, whatever its documentation says, "warn" does not join the infrequent categories.
    if policy == "warn" and encoder.is_older_than(1, 8):
        policy = "ignore"
    for at, (column, grouping) in enumerate(_groupings(encoder, columns)):
        unseen = REFUSED if policy == "error" else _IN_NO_COLUMN
        if policy in ("infrequent_if_exist", "warn") and grouping.infrequent is not None:
            unseen = grouping.infrequent
        codes = dict(zip(grouping.categories, grouping.groups, strict=True))
        encoded = replace(column, sparse=sparse).then(_encode(encoder, codes, unseen))
        count = max(grouping.groups, default=-1) + 1
        skipped = [] if dropped[at] is None else encoder.positions(drop, [dropped[at]], count)
        yield from (encoded.then(Pick(code)) for code in range(count) if code not in skipped)


def follow_ordinal_encoder(
    encoder: EstimatorView, columns: Sequence[TracedColumn]
) -> Iterator[TracedColumn]:
    refuses = encoder.get("handle_unknown", str) == "error"
    unseen = REFUSED if refuses else encoder.number("unknown_value")
    missing = encoder.get("_missing_indices", dict)
    missing_code = (
        np.nan if encoder.is_older_than(1, 1) else encoder.number("encoded_missing_value")
    )
    for at, (column, grouping) in enumerate(_groupings(encoder, columns)):
        # The missing category takes no part in grouping: it keeps its own position as its code.
        positions = [missing[at]] if at in missing else []
        kept = encoder.positions("_missing_indices", positions, len(grouping.categories))
        codes: dict[Value | None, float] = {
            category: missing_code if group in kept else group
            for category, group in zip(grouping.categories, grouping.groups, strict=True)
        }
        # A small dtype wraps or rounds large codes.
        with np.errstate(all="ignore"):
            stored = np.array([*codes.values()]).astype(_output_type(encoder)).astype(float)
        codes = dict(zip(codes, stored.tolist(), strict=True))
        yield replace(column, sparse=False).then(_encode(encoder, codes, unseen))


def follow_target_encoder(
    encoder: EstimatorView, columns: Sequence[TracedColumn]
) -> Iterator[TracedColumn]:
    """Each column gives one for each of the target's means: several if it has many classes."""
    means = encoder.matrix("target_mean_", None)[0].tolist()
    encodings = iter(encoder.each("encodings_", len(columns) * len(means)))
    for column, grouping in _groupings(encoder, columns):
        for mean in means:
            own = encoder.holding(encodings_=next(encodings))
            numbers = own.numbers("encodings_", len(grouping.categories))
            codes = dict(zip(grouping.categories, numbers, strict=True))
            yield replace(column, sparse=False).then(Encode(codes, mean, narrow=False))


def _groupings(
    encoder: EstimatorView, columns: Sequence[TracedColumn]
) -> Iterator[tuple[TracedColumn, _Grouping]]:
    mappings = encoder.each("_default_to_infrequent_mappings", len(columns))
    arrays = encoder.each("categories_", len(columns))
    for column, array, mapping in zip(columns, arrays, mappings, strict=True):
        if isinstance(column.reader, Rescale | Monotone) and not column.has(Bin):
            raise InputError(
                f"the {encoder.name} takes scaled values as its categories; encode the raw column"
            )
        categories = [as_key(value) for value in encoder.values("categories_", array)]
        if len(categories) > limits.MAX_ENCODED_CATEGORIES:
            raise InputError(
                f"the {encoder.name} has a column past the limit of "
                f"{limits.MAX_ENCODED_CATEGORIES:,} categories; group rare ones beforehand"
            )
        every = list(range(len(categories)))
        if mapping is None or not encoder.flag("_infrequent_enabled"):
            yield column, _Grouping(categories, every, None)
            continue
        groups = encoder.positions("_default_to_infrequent_mappings", mapping, len(categories))
        padded = (groups + every[len(groups) :])[: len(every)]
        yield column, _Grouping(categories, padded, max(groups, default=None))


def _encode(encoder: EstimatorView, codes: Mapping[Value | None, float], unseen: float) -> Encode:
    return Encode(codes, unseen, narrow=_output_type(encoder) in (np.float32, np.float16))


def _output_type(encoder: EstimatorView) -> np.dtype[Any]:
    given = encoder.attributes.get("dtype")
    name = given.name if isinstance(given, Record | np.dtype) else getattr(given, "__name__", given)
    name = name.rpartition(".")[2] if isinstance(name, str) else ""
    if not _NUMBER_TYPE.fullmatch(name):
        raise InputError(f"the {encoder.name} has an unusual dtype; leave it at float64")
    return np.dtype(name)


def follow_pca(model: EstimatorView, columns: Sequence[TracedColumn]) -> list[TracedColumn]:
    components = model.matrix("components_", len(columns))
    if model.flag("whiten"):
        variances = np.array(model.numbers("explained_variance_", len(components)))
        components = components / np.sqrt(variances.clip(min=np.finfo(float).eps ** 2))[:, None]
    return mix_columns("pca", columns, components, model.numbers("mean_", len(columns)))


def mix_columns(
    stem: str,
    columns: Sequence[TracedColumn],
    weights: Iterable[Iterable[float]],
    centre: list[float],
) -> list[TracedColumn]:
    """A column for each row of weights, which is zero at the centre."""
    rows = [[*map(float, row)] for row in weights]
    return [
        TracedColumn(Mix(f"{stem}{at}", columns, row, -float(np.dot(row, centre))))
        for at, row in enumerate(rows)
    ]


def slope_of(column: TracedColumn, name: str) -> float:
    """How the column grows with an ordinary value of its source."""
    slope = 0.0 if isinstance(column.reader, Indicate) else 1.0
    if slope and column.has(Monotone, Bin):
        raise InputError(
            f"{name!r} is curved or binned before it is weighed, and only + - * / are the same in "
            "every engine; transform the column in the table instead, or give the model nothing "
            "but its bins from a KBinsDiscretizer"
        )
    for stage in column.stages:
        if isinstance(stage, Rescale) and stage.clip is not None:
            raise InputError(
                f"a scaler with clip=True bends {name!r}, which a sum cannot follow; "
                "fit the pipeline with clip=False"
            )
        slope *= stage.factor / stage.divisor if isinstance(stage, Rescale) else 1.0
    return slope


def unfold_mix(mix: Mix) -> tuple[dict[TracedColumn, float], float]:
    """The same sum over columns that each come from one input, and its constant."""
    weights: dict[TracedColumn, float] = defaultdict(float)
    constant = mix.offset
    pending = list(zip(mix.columns, mix.weights, strict=True))
    # A level at a time, so that stacked mixes cost their sizes and not the product of them.
    while pending:
        inner: dict[TracedColumn, float] = defaultdict(float)
        for column, weight in pending:
            if not isinstance(source := column.source, Mix):
                weights[column] += weight
                continue
            if not all(isinstance(stage, Rescale | Impute) for stage in column.stages):
                raise InputError(f"{source.name} is encoded, which a sum cannot follow")
            slope = weight * slope_of(column, source.name)
            constant += weight * value_at(column, source.offset)
            for part, share in zip(source.columns, source.weights, strict=True):
                inner[part] += slope * share
        pending = list(inner.items())
    return weights, constant


def value_at(column: TracedColumn, raw: float) -> float:
    return float(column.without_placeholders().apply(np.array([raw]))[0])


def require_scaled_only(column: TracedColumn, name: str, user: str) -> None:
    if not all(isinstance(stage, Rescale) for stage in column.stages):
        raise InputError(
            f"{name!r} is imputed, encoded or curved before {user}, and a distance or a formula "
            "takes plain numbers only; fit rules to the model's answers with rulebox imitate"
        )


def formula_of(mix: Mix, names: Sequence[str]) -> Formula:
    weights, constant = unfold_mix(mix)
    coefficients: dict[str, float] = defaultdict(float)
    for column, weight in weights.items():
        assert isinstance(column.source, int)
        name = names[column.source]
        require_scaled_only(column, name, "it is mixed with other columns")
        coefficients[name] += weight * slope_of(column, name)
        constant += weight * value_at(column, 0.0)
    kept = {name: c for name, c in coefficients.items() if not abs(c) < _NEGLIGIBLE}
    if len(kept) > _WIDEST_FORMULA:
        raise InputError(
            f"{mix.name} mixes {len(kept):,} columns, past the limit of {_WIDEST_FORMULA} in a "
            "formula; fit rules to the model's answers with rulebox imitate"
        )
    formula = linear_formula(kept or dict.fromkeys(coefficients, 0.0))
    if abs(constant) < _NEGLIGIBLE:
        return formula
    return Operation("-" if constant < 0 else "+", formula, math.fabs(constant))
