"""Columns that are weighted sums of others: PCA, and how such sums unfold into raw inputs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from rulebox.convert.estimator_view import EstimatorView
from rulebox.convert.stages import Column, Impute, Indicate, Mix, Scale
from rulebox.rules import Formula, InputError, Operation, limits, linear_formula

# A formula cannot hold a smaller constant.
_NEGLIGIBLE = 1e-50
_WIDEST_FORMULA = limits.MAX_FORMULA_OPERATIONS // 2


def pca(model: EstimatorView, columns: Sequence[Column]) -> list[Column]:
    components = model.matrix("components_", len(columns))
    if model.flag("whiten"):
        variances = np.array(model.numbers("explained_variance_", len(components)))
        components = components / np.sqrt(variances.clip(min=np.finfo(float).eps ** 2))[:, None]
    return mixes("pca", columns, components, model.numbers("mean_", len(columns)))


def mixes(
    stem: str, columns: Sequence[Column], weights: Iterable[Iterable[float]], centre: list[float]
) -> list[Column]:
    """A column for each row of weights, which is zero at the centre."""
    rows = [[*map(float, row)] for row in weights]
    return [
        Column(Mix(f"{stem}{at}", columns, row, -float(np.dot(row, centre))))
        for at, row in enumerate(rows)
    ]


def slope_of(column: Column, name: str) -> float:
    """How the column grows with an ordinary value of its source."""
    slope = 0.0 if isinstance(column.reader, Indicate) else 1.0
    for stage in column.stages:
        if isinstance(stage, Scale) and stage.clip is not None:
            raise InputError(
                f"a scaler with clip=True bends {name!r}, which a sum cannot follow; "
                "fit the pipeline with clip=False"
            )
        slope *= stage.factor / stage.divisor if isinstance(stage, Scale) else 1.0
    return slope


def unfolded(mix: Mix) -> tuple[dict[Column, float], float]:
    """The same sum over columns that each come from one input, and its constant."""
    weights: dict[Column, float] = defaultdict(float)
    constant = mix.offset
    pending = list(zip(mix.columns, mix.weights, strict=True))
    # A level at a time, so that stacked mixes cost their sizes and not the product of them.
    while pending:
        inner: dict[Column, float] = defaultdict(float)
        for column, weight in pending:
            if not isinstance(source := column.source, Mix):
                weights[column] += weight
                continue
            if not all(isinstance(stage, Scale | Impute) for stage in column.stages):
                raise InputError(f"{source.name} is encoded, which a sum cannot follow")
            slope = weight * slope_of(column, source.name)
            constant += weight * value_at(column, source.offset)
            for part, share in zip(source.columns, source.weights, strict=True):
                inner[part] += slope * share
        pending = list(inner.items())
    return weights, constant


def value_at(column: Column, raw: float) -> float:
    return float(column.without_placeholders().apply(np.array([raw]))[0])


def require_scaled_only(column: Column, name: str, user: str) -> None:
    if not all(isinstance(stage, Scale) for stage in column.stages):
        raise InputError(
            f"{name!r} is imputed or encoded before {user}, and a distance or a formula takes "
            "plain numbers only; fit rules to the model's answers with rulebox imitate"
        )


def formula_of(mix: Mix, names: Sequence[str]) -> Formula:
    weights, constant = unfolded(mix)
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
