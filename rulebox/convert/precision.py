"""Find the scalers that were fitted on float32, and follow their arithmetic in float32.

scikit-learn scales a float32 table in float32. That moves a value by a float or two, which decides
its side of a split, because a booster cuts on the very values that it was fitted on. Three scalers
record the type. StandardScaler does not, but the splits that follow it show which it was.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulebox.convert.nodes import Nodes
from rulebox.convert.pipelines import Inputs
from rulebox.convert.stages import (
    Bin,
    Encode,
    Floats,
    Indicate,
    Monotone,
    Narrow,
    Rescale,
    Scaler,
    TracedColumn,
    last_at_most,
    last_passing,
    to_float32,
)
from rulebox.convert.transformers import in_float32

# Signs of float32 must number this many, and more for each sign against it.
_FEWEST_SIGNS, _SIGNS_PER_DOUBT = 2, 10
_MOST_COLUMNS = 20
# A measurement has up to this many digits. Few floats are that short by chance.
_MEASURED_DIGITS = 5
# Halfway between two float32 values lies a number of about 25 significant bits.
_HALFWAY_BITS = (12, 32)
_NEARBY = (0.9989, 0.9996, 1.0003, 1.0013)


def in_fitted_precision(inputs: Inputs, trees: Sequence[Nodes]) -> Inputs:
    """The same columns, with each scaler working in the type that it was fitted on."""
    scalers = [_first_scaler(column) for column in inputs.columns]
    narrow = {scaler for scaler in scalers if scaler and scaler.fitted_on_float32}
    unknown = {at: s for at, s in enumerate(scalers) if s and s.fitted_on_float32 is None}
    tested: dict[Scaler, list[tuple[TracedColumn, Floats]]] = defaultdict(list)
    for at, thresholds in _thresholds(trees if unknown else ()).items():
        if at in unknown:
            tested[unknown[at]].append((inputs.columns[at], thresholds))
    for scaler, splits in tested.items():
        busiest = sorted(splits, key=lambda pair: -len(pair[1]))[:_MOST_COLUMNS]
        signs, doubts = np.sum([_evidence(*pair) for pair in busiest], axis=0)
        if signs >= _FEWEST_SIGNS + _SIGNS_PER_DOUBT * doubts:
            narrow.add(scaler)
    columns = [
        _narrowed(column) if scaler in narrow else column
        for column, scaler in zip(inputs.columns, scalers, strict=True)
    ]
    for column in columns:
        scales = [stage for stage in column.stages if isinstance(stage, Rescale)]
        is_narrow = any(s.narrow or (s.scaler and s.scaler.fitted_on_float32) for s in scales)
        if is_narrow and column.has(Monotone):
            raise in_float32("pipeline")
    return replace(inputs, columns=columns)


def _first_scaler(column: TracedColumn) -> Scaler | None:
    """The scaler that is given a column's raw numbers, if one is."""
    is_raw = isinstance(column.source, int) and not column.has(Encode, Indicate, Bin)
    return column.reader.scaler if is_raw and isinstance(column.reader, Rescale) else None


def _narrowed(column: TracedColumn) -> TracedColumn:
    stages = (
        replace(stage, narrow=True) if isinstance(stage, Rescale) else stage
        for stage in column.stages
    )
    return replace(column, stages=tuple(stages))


def _thresholds(trees: Sequence[Nodes]) -> dict[int, Floats]:
    """Each column's distinct thresholds, in order."""
    found: dict[int, set[float]] = defaultdict(set)
    for tree in trees:
        splits = tree.is_split & (np.abs(tree.threshold) > 1e-30) & (np.abs(tree.threshold) < 1e30)
        pairs = zip(tree.column[splits].tolist(), tree.threshold[splits].tolist(), strict=True)
        for column, threshold in pairs:
            found[column].add(threshold)
    return {column: np.array(sorted(thresholds)) for column, thresholds in found.items()}


def _evidence(column: TracedColumn, thresholds: Floats) -> tuple[float, float]:
    """How many of a column's thresholds speak for float32, and how many against."""
    if not any(isinstance(stage, Narrow) for stage in column.stages):
        return _evidence_of_lengths(thresholds)
    # XGBoost cuts just below a value that it saw. scikit-learn's trees cut between two.
    seen = np.nextafter(thresholds, np.inf)
    seen = seen[seen == to_float32(seen)]
    if not len(seen):
        return 0, 0
    wide = column.without_placeholders()
    as_narrow, as_wide = _plausibility(_narrowed(wide), seen), _plausibility(wide, seen)
    signs = float(np.sum(as_narrow > as_wide))
    # The outermost cuts may lie beyond all the values.
    doubts = float(np.sum(((as_narrow == 0) | (as_narrow < as_wide))[1:-1]))
    # Unrounded values leave few signs. But had they been scaled in float64, some would be out of
    # float32's reach, as some of their neighbours are. Three such doubts not met are one sign.
    unrounded = last_at_most(wide.apply, seen[as_narrow == 1])
    with np.errstate(all="ignore"):
        neighbours = wide.apply(to_float32(np.outer(unrounded, _NEARBY).ravel()))
    expected = np.sum(_plausibility(_narrowed(wide), neighbours) == 0) / len(_NEARBY)
    return signs + float(expected) / 3, doubts


def _evidence_of_lengths(thresholds: Floats) -> tuple[float, float]:
    """A model that compares in float64 cuts halfway between values, and so keeps their length."""
    fractions = np.frexp(thresholds)[0]
    # LightGBM moves the halfway point up by one float.
    very_short, short = (
        np.abs(fractions - np.round(fractions * 2**bits) / 2**bits) <= 2**-52
        for bits in _HALFWAY_BITS
    )
    return float(np.sum(short & ~very_short)), float(np.sum(~short))


def _plausibility(column: TracedColumn, seen: Floats) -> Floats:
    """2 where a short decimal is scaled to the value, 1 where some float32 is, and 0 if none."""
    last = last_at_most(column.apply, seen)
    first = last_passing(lambda values: column.apply(values) < seen, len(seen))
    with np.errstate(all="ignore"):
        middle = first / 2 + last / 2
        nearest = to_float32(middle)
        decimal = np.array([float(f"{value:.{_MEASURED_DIGITS}g}") for value in middle.tolist()])
        is_short = (column.apply(decimal) == seen) | (column.apply(to_float32(decimal)) == seen)
    return np.select([is_short, column.apply(nearest) == seen], [2.0, 1.0], 0.0)
