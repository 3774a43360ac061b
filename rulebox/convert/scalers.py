"""scikit-learn's four scalers, as stages."""

import math
from collections.abc import Sequence

import numpy as np

from rulebox.convert.estimator_view import EstimatorView
from rulebox.convert.stages import Column, Encode, Scale, Scaler
from rulebox.rules import InputError


def standard(scaler: EstimatorView, columns: Sequence[Column]) -> list[Column]:
    centre = "mean_" if scaler.flag("with_mean") else None
    return _divided(scaler, columns, centre, scaler.flag("with_std"))


def robust(scaler: EstimatorView, columns: Sequence[Column]) -> list[Column]:
    centre = "center_" if scaler.flag("with_centering") else None
    return _divided(scaler, columns, centre, scaler.flag("with_scaling"))


def max_abs(scaler: EstimatorView, columns: Sequence[Column]) -> list[Column]:
    return _divided(scaler, columns, None, True, (-1.0, 1.0) if scaler.flag("clip") else None)


def min_max(scaler: EstimatorView, columns: Sequence[Column]) -> list[Column]:
    clip = _feature_range(scaler) if scaler.flag("clip") else None
    factors = _statistic(scaler, "scale_", len(columns), above=0.0)
    offsets = _statistic(scaler, "min_", len(columns))
    lows, highs = (_statistic(scaler, end, len(columns)) for end in ("data_min_", "data_max_"))
    middles = [low / 2 + high / 2 for low, high in zip(lows, highs, strict=True)]
    shared = _precision(scaler)
    return [
        scaled(column, Scale(0.0, 1.0, factor, offset, clip, middle, shared))
        for column, factor, offset, middle in zip(columns, factors, offsets, middles, strict=True)
    ]


def scaled(column: Column, scale: Scale) -> Column:
    if any(isinstance(stage, Encode) and stage.narrow for stage in column.stages):
        raise InputError(
            "scaling an encoder's float32 or float16 output cannot be followed exactly; "
            "leave the encoder's dtype at float64"
        )
    return column.then(scale)


def _divided(
    scaler: EstimatorView,
    columns: Sequence[Column],
    centre: str | None,
    divides: bool,
    clip: tuple[float, float] | None = None,
) -> list[Column]:
    count = len(columns)
    centres = _statistic(scaler, centre, count) if centre else [0.0] * count
    divisors = _statistic(scaler, "scale_", count, above=0.0) if divides else [1.0] * count
    shared = _precision(scaler)
    return [
        # A sparse matrix is multiplied by the reciprocal, which rounds differently.
        scaled(column, Scale(factor=_reciprocal(scaler, divisor), clip=clip, scaler=shared))
        if column.sparse and divides
        else scaled(column, Scale(shift, divisor, clip=clip, scaler=shared))
        for column, shift, divisor in zip(columns, centres, divisors, strict=True)
    ]


def _precision(scaler: EstimatorView) -> Scaler:
    if scaler.name == "StandardScaler":  # Its statistics are float64, whatever it was fitted on.
        return Scaler(None, casts=not scaler.is_older_than(1, 8))
    statistics = (scaler.attributes.get(name) for name in ("center_", "scale_"))
    types = [array.dtype for array in statistics if isinstance(array, np.ndarray)]
    return Scaler(np.dtype(np.float32) in types)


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
            ends = EstimatorView(scaler.path, {"low": low, "high": high})
            return ends.number("low"), ends.number("high")
    raise scaler.damaged("feature_range")
