"""Find the scalers and curves that were fitted on float32, and follow their arithmetic in float32.

scikit-learn works in the type of the table. float32 moves a value by a float or two, which decides
its side of a cut that lies on a measured value, or halfway between two. Three scalers record the
type. StandardScaler and the curves do not, but the cuts that follow them show which it was.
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
    Indicate,
    Monotone,
    Narrow,
    Precision,
    Rescale,
    TracedColumn,
    last_at_most,
    last_passing,
    to_float32,
)
from rulebox.rules import Floats

# Signs of float32 must number this many, and more for each sign against it.
_FEWEST_SIGNS, _SIGNS_PER_DOUBT = 2, 10
_MOST_COLUMNS = 20
# A measurement has up to this many digits. Few floats are that short by chance.
_MEASURED_DIGITS = 5
# Halfway between two float32 values lies a number of about 25 significant bits.
_HALFWAY_BITS = (12, 32)
_NEARBY = (0.9989, 0.9996, 1.0003, 1.0013)
# How many steps of a measurement a tree's two values may each lie from its cut, and how likely the
# cut is to come of some pair that is further apart.
_REACH, _FURTHER = 4, 0.1
_MOST_MIDPOINTS = 200


def in_fitted_precision(inputs: Inputs, trees: Sequence[Nodes]) -> Inputs:
    """The same columns, with each scaler and curve working in the type that it was fitted on."""
    by_step: dict[Precision, list[int]] = defaultdict(list)
    for at, column in enumerate(inputs.columns):
        is_raw = isinstance(column.source, int) and not column.has(Indicate)
        if is_raw and isinstance(column.reader, Rescale | Monotone) and column.reader.precision:
            by_step[column.reader.precision].append(at)
    columns, thresholds = list(inputs.columns), _thresholds(trees if by_step else ())
    for step, positions in by_step.items():
        if step.is_float32 is None:
            positions = _shown_narrow(columns, positions, thresholds)
        for at in () if step.is_float32 is False else positions:
            columns[at] = _narrowed(columns[at])
    return replace(inputs, columns=columns)


def _shown_narrow(
    columns: Sequence[TracedColumn], positions: list[int], thresholds: dict[int, Floats]
) -> list[int]:
    """Those of one step's columns that the cuts after it show to have been float32."""
    stages = (stage for at in positions for stage in columns[at].stages)
    for bins in dict.fromkeys(stage for stage in stages if isinstance(stage, Bin)):
        if _evidence_of_lengths(bins.edges)[0]:
            return positions
    tested = [at for at in positions if at in thresholds and not columns[at].has(Bin)]
    busiest = sorted(tested, key=lambda at: -len(thresholds[at]))[:_MOST_COLUMNS]
    evidence = {at: _evidence(columns[at], thresholds[at]) for at in busiest}

    def is_enough(signs: float, doubts: float) -> bool:
        return signs >= _FEWEST_SIGNS + _SIGNS_PER_DOUBT * doubts

    if evidence and is_enough(*np.sum([*evidence.values()], axis=0)):
        return positions
    # numpy's functions, unlike a scaler, keep the type of each column of a data frame.
    curved = (at for at in busiest if isinstance(columns[at].reader, Monotone))
    return [at for at in curved if is_enough(*evidence[at])]


def _narrowed(column: TracedColumn) -> TracedColumn:
    """In float32, up to an encoder or a step that says that it was given float64."""
    stages = list(column.stages)
    for at, stage in enumerate(stages):
        if isinstance(stage, Encode):
            break
        if isinstance(stage, Rescale | Monotone):
            if stage.precision and stage.precision.is_float32 is False:
                break
            stages[at] = replace(stage, narrow=True)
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
    if not column.has(Narrow):
        return _evidence_of_lengths(thresholds)
    # XGBoost cuts just below a value that it saw. scikit-learn's trees cut between two.
    seen, wide = np.nextafter(thresholds, np.inf), column.without_placeholders()
    seen = seen[seen == to_float32(seen)]
    if not len(seen):
        return _evidence_of_midpoints(wide, thresholds), 0
    as_narrow, as_wide = _plausibility(_narrowed(wide), seen), _plausibility(wide, seen)
    signs = float(np.sum(as_narrow > as_wide))
    # The outermost cuts may lie beyond all the values.
    doubts = float(np.sum(((as_narrow == 0) | (as_narrow < as_wide))[1:-1]))
    # Unrounded values leave few signs. But had they been scaled in float64, some would be out of
    # float32's reach, as some of their neighbours are. Three such doubts not met are one sign.
    unrounded = last_at_most(wide.apply, seen[as_narrow == 1])
    neighbours = wide.apply(to_float32(np.outer(unrounded, _NEARBY).ravel()))
    expected = np.sum(_plausibility(_narrowed(wide), neighbours) == 0) / len(_NEARBY)
    return signs + float(expected) / 3, doubts


def _evidence_of_midpoints(column: TracedColumn, thresholds: Floats) -> float:
    """The log odds, to base 10, that cuts lie halfway between measurements scaled in float32.

    Unrounded values leave no sign. But then hardly any row lies on a cut, so the type is no matter.
    """
    thresholds = thresholds[:: len(thresholds) // _MOST_MIDPOINTS + 1]
    raw = last_at_most(column.apply, thresholds)[:, None]
    size = np.abs(raw[np.isfinite(raw)]).max(initial=1e-30)
    away = np.arange(_REACH)
    chances = 1 / (away[:, None] + away + 1.0) ** 2
    # For each way to work, how likely each cut is. The coarsest measurements that give it count.
    likelihoods = np.zeros((3, len(thresholds)))
    for decimals in np.arange(_MEASURED_DIGITS + 1) - np.floor(np.log10(size)):
        steps = np.floor(raw * 10**decimals) + np.append(-away, away + 1)
        measured = np.round(steps / 10**decimals, int(decimals))
        ways = (_narrowed(column), measured), (column, measured), (column, to_float32(measured))
        scaled = np.array([each.apply(values.ravel()) for each, values in ways])
        below, above = np.split(scaled.reshape(3, len(raw), -1), 2, axis=2)
        is_cut = below[..., :, None] / 2 + above[..., None, :] / 2 == thresholds[:, None, None]
        likelihoods += (is_cut * chances).sum(axis=(2, 3)) * ~likelihoods.any(axis=0)
    narrow, *wide = np.log10(likelihoods + _FURTHER).sum(axis=1)
    return float(narrow - max(wide))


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
    middle = first / 2 + last / 2
    nearest = to_float32(middle)
    decimal = np.array([float(f"{value:.{_MEASURED_DIGITS}g}") for value in middle.tolist()])
    is_short = (column.apply(decimal) == seen) | (column.apply(to_float32(decimal)) == seen)
    return np.select([is_short, column.apply(nearest) == seen], [2.0, 1.0], 0.0)
