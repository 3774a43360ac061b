"""scikit-learn's SimpleImputer, as stages."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rulebox.convert.estimator_view import EstimatorView, is_plain, plain
from rulebox.convert.stages import Column, Impute, Indicate, as_key, is_number
from rulebox.rules import Value


def simple_imputer(imputer: EstimatorView, columns: Sequence[Column]) -> list[Column]:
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


def _can_fill(column: Column, fill: Value | None) -> bool:
    """Text fits only a column that no earlier step has made into numbers."""
    if isinstance(fill, str):
        return column.reader is None
    return not isinstance(fill, int) or is_number(fill)


def _placeholders(imputer: EstimatorView) -> tuple[Value | None, ...]:
    placeholder: Any = plain(imputer.attributes.get("missing_values"))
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
