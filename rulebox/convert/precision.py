"""Find the scalers that were fitted on float32, and follow their arithmetic in float32.

scikit-learn scales a float32 table in float32. That moves a value by a float or two, which decides
its side of a split, because a booster cuts on the very values that it was fitted on. Three scalers
record the type. StandardScaler does not, but the splits that follow it show which it was.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rulebox.convert.bisection import Floats, last_passing
from rulebox.convert.nodes import Nodes
from rulebox.convert.pipelines import Inputs
from rulebox.convert.stages import Column, Encode, Indicate, Narrow, Scale, Scaler, to_float32

# Splits that only float32 explains must number this many, and more for each that speaks against.
_FEWEST_SIGNS, _SIGNS_PER_DOUBT = 8, 10
# A measurement has up to this many digits. Few floats are that short by chance.
_MEASURED_DIGITS = 5
# Halfway between two float32 values lies a number of about 25 significant bits.
_HALFWAY_BITS = (12, 32)


def in_fitted_precision(inputs: Inputs, trees: Sequence[Nodes]) -> Inputs:
    """The same columns, with each scaler working in the type that it was fitted on."""
    scalers = [_first_scaler(column) for column in inputs.columns]
    narrow = {scaler for scaler in scalers if scaler and scaler.fitted_on_float32}
    unknown = {at: s for at, s in enumerate(scalers) if s and s.fitted_on_float32 is None}
    votes: dict[Scaler, list[int]] = defaultdict(list)
    for at, thresholds in _thresholds(trees if unknown else ()).items():
        if at in unknown:
            votes[unknown[at]] += _votes(inputs.columns[at], thresholds)
    for scaler, cast in votes.items():
        if cast.count(1) >= _FEWEST_SIGNS + _SIGNS_PER_DOUBT * cast.count(-1):
            narrow.add(scaler)
    columns = [
        _narrowed(column) if scaler in narrow else column
        for column, scaler in zip(inputs.columns, scalers, strict=True)
    ]
    return replace(inputs, columns=columns)


def _first_scaler(column: Column) -> Scaler | None:
    """The scaler that is given a column's raw numbers, if one is."""
    is_raw = isinstance(column.source, int) and not any(
        isinstance(stage, Encode | Indicate) for stage in column.stages
    )
    return column.reader.scaler if is_raw and isinstance(column.reader, Scale) else None


def _narrowed(column: Column) -> Column:
    stages = (
        replace(stage, narrow=True) if isinstance(stage, Scale) else stage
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


def _votes(column: Column, thresholds: Floats) -> list[int]:
    """For each threshold: 1 if it speaks for float32, -1 if against, and 0 if it cannot tell."""
    if not any(isinstance(stage, Narrow) for stage in column.stages):
        return _votes_by_length(thresholds)
    # XGBoost cuts just below a value that it saw. Its outermost cuts may lie beyond them all.
    seen = np.nextafter(thresholds[1:-1], np.inf)
    seen = seen[seen == to_float32(seen)]
    if not len(seen):
        return []
    wide = column.without_placeholders()
    as_narrow, as_wide = _plausibility(_narrowed(wide), seen), _plausibility(wide, seen)
    return [*map(int, np.where(as_narrow == 0, -1, np.sign(as_narrow - as_wide)))]


def _votes_by_length(thresholds: Floats) -> list[int]:
    """A model that compares in float64 cuts halfway between values, and so keeps their length."""
    fractions = np.frexp(thresholds)[0]

    def fits(bits: int) -> NDArray[np.bool_]:
        # LightGBM moves the halfway point up by one float.
        return np.asarray(np.abs(fractions - np.round(fractions * 2**bits) / 2**bits) <= 2**-52)

    very_short, short = map(fits, _HALFWAY_BITS)
    return [*map(int, np.where(very_short, 0, np.where(short, 1, -1)))]


def _plausibility(column: Column, seen: Floats) -> Floats:
    """2 where a short decimal is scaled to the value, 1 where some float32 is, and 0 if none."""
    last = last_passing(lambda values: column.apply(values) <= seen, len(seen))
    first = last_passing(lambda values: column.apply(values) < seen, len(seen))
    with np.errstate(all="ignore"):
        middle = first / 2 + last / 2
        nearest = to_float32(middle)
        decimal = np.array([float(f"{value:.{_MEASURED_DIGITS}g}") for value in middle.tolist()])
        is_short = (column.apply(decimal) == seen) | (column.apply(to_float32(decimal)) == seen)
    return np.select([is_short, column.apply(nearest) == seen], [2.0, 1.0], 0.0)
