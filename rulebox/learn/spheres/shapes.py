"""From rows in the user's units to spheres with short numbers, and the categories of each."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from rulebox.learn.arrays import (
    Floats,
    Mask,
    Positions,
    column_means,
    place_in_class,
    round_significant,
    round_to_power,
)
from rulebox.learn.spheres.cells import cell_spheres, count_cells
from rulebox.learn.spheres.geometry import Spheres
from rulebox.learn.spheres.sampling import Rows, Sample
from rulebox.learn.spheres.tuning import tune
from rulebox.rules import MAX_VALUE

# More rows than this in a class no longer change its few spheres. They still set the radius.
MOST_ROWS_PER_CLASS = 5_000
# A squared distance below this, between scaled rows, is only rounding.
LEAST_DISTANCE = 1e-18
WEIGHT_DIGITS = 3
# A column's range counts as this many units at most, or one rare value would outweigh all else.
_MOST_UNITS = 20
# The unit of a sum that is exact but for rounding is this many times its tolerance.
_EXACT_UNIT = 100
# A sphere refuses a category if it would hold this many such rows by chance, and holds under this
# share of that.
_FEWEST_EXPECTED, _LEAST_OF_EXPECTED = 5.0, 0.1


@dataclass(frozen=True)
class Fitted:
    """Spheres in the user's units. For each category column, ``admits`` is spheres by values."""

    spheres: Spheres
    admits: list[Mask]
    may_be_missing: Mask

    def class_distances(self, rows: Rows, n_classes: int) -> Floats:
        """Rows by classes: the squared distance to the nearest sphere that admits the row."""
        absent = np.isnan(rows.numbers)
        numbers, spheres = np.clip(rows.numbers, -2 * MAX_VALUE, 2 * MAX_VALUE), self.spheres
        nearest = np.full((n_classes, len(rows)), np.inf)
        for at, (centre, code) in enumerate(zip(spheres.centres, spheres.classes, strict=True)):
            filled = np.where(absent, centre, numbers) if absent.any() else numbers
            distances = cdist(centre[None], filled, "sqeuclidean", w=spheres.weights[at])[0]
            for admits, places in zip(self.admits, rows.categories.T, strict=True):
                distances[~admits[at, places]] = np.inf
            np.minimum(nearest[code], distances, out=nearest[code])
        nearest[:, absent[:, ~self.may_be_missing].any(axis=1)] = np.inf
        return nearest.T


def count_spheres(sample: Sample, most: int) -> dict[int, int]:
    rows = _shaping(sample.rows[sample.rows.usable])
    origin, scales = _frame(rows, sample)
    scaled = (rows.numbers - origin) / scales
    return {c: count_cells(scaled[rows.codes == c], most) for c in np.unique(rows.codes).tolist()}


def fit_spheres(
    usable: Rows, sample: Sample, counts: dict[int, int], random: np.random.Generator
) -> Fitted:
    """Give spheres class by class, with the fullest of a class first."""
    rows = _shaping(usable)
    origin, scales = _frame(rows, sample)
    scaled, codes = (rows.numbers - origin) / scales, rows.codes
    spheres = cell_spheres(scaled, codes, counts)
    # Against decoys alone, tuning ranks real faults no better and makes the seed matter.
    if len(sample.outliers) or len(counts) > 1:
        own = spheres.centres[spheres.nearest_own(scaled, codes)[0]]
        faults = np.clip(np.nan_to_num((sample.outliers - origin) / scales), -1e6, 1e6)
        spheres = tune(spheres, np.where(np.isnan(scaled), own, scaled), codes, faults, random)

    nearest, distances = spheres.nearest_own((usable.numbers - origin) / scales, usable.codes)
    served = np.bincount(nearest, minlength=len(spheres.classes))
    kept = [at for at in np.lexsort((-served, spheres.classes)) if served[at]]
    admits = [
        _admitted(nearest, spheres.classes, places, len(values))[kept]
        for places, values in zip(usable.categories.T, sample.categories.values(), strict=True)
    ]

    weights = round_significant(
        np.sqrt(spheres.weights[kept]) / (scales * sample.room), WEIGHT_DIGITS
    )
    # A centre keeps the digits that move a typical row's term of the distance by 1% or more.
    typical_term = np.sqrt(max(np.median(distances), LEAST_DISTANCE) / len(scales))
    exponents = np.floor(np.log10(typical_term / weights / 100))
    centres = round_to_power(origin + scales * spheres.centres[kept], exponents)
    short = Spheres(np.clip(centres, -MAX_VALUE, MAX_VALUE), weights**2, spheres.classes[kept])
    return Fitted(short, admits, sample.may_be_missing)


def _shaping(rows: Rows) -> Rows:
    return rows[place_in_class(rows.codes) < MOST_ROWS_PER_CLASS]


def _frame(rows: Rows, sample: Sample) -> tuple[Floats, Floats]:
    """Each feature's origin and unit: its standard deviation, or its range if classes differ."""
    origin = column_means(rows.numbers, 0.0)
    deviations = rows.numbers - origin
    spans = np.ptp(np.nan_to_num(deviations), axis=0)
    varies = spans > 1e-14 * np.abs(origin)
    scales = np.where(varies, spans, np.where(origin == 0, 1.0, np.abs(origin) / 100))
    exact = ~varies & (sample.least_scales > 0)
    if not sample.rows.codes.any():
        scales = np.maximum(np.sqrt(column_means(deviations**2, 0.0)), scales / _MOST_UNITS)
    scales = np.maximum(np.where(exact, 0.0, scales), _EXACT_UNIT * sample.least_scales)
    return origin, np.maximum(scales, 1e-60)


def _admitted(nearest: Positions, classes: Positions, places: Positions, n_values: int) -> Mask:
    """Spheres by values: those seen anywhere, less those that clearly keep away from a sphere."""
    counts = np.zeros((len(classes), n_values))
    np.add.at(counts, (nearest, places), 1)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(places)
    avoided = (expected >= _FEWEST_EXPECTED) & (counts < _LEAST_OF_EXPECTED * expected)
    for code in np.unique(classes):
        # Whatever occurs in a class keeps the sphere in which it occurs most.
        own = counts[classes == code]
        avoided[classes == code] &= (own < own.max(axis=0)) | (own == 0)
    return np.asarray(counts.any(axis=0) & ~avoided)
