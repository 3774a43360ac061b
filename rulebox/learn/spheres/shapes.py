"""From rows in the user's units to tuned spheres with short numbers."""

import numpy as np
from numpy.typing import NDArray

from rulebox.learn.spheres.cells import cell_spheres, count_cells
from rulebox.learn.spheres.dirt import feature_scales
from rulebox.learn.spheres.geometry import Spheres
from rulebox.learn.spheres.tuning import tune
from rulebox.rules.limits import MAX_VALUE

# More rows than this in a class no longer change its few spheres. They still set the radius.
MOST_ROWS_PER_CLASS = 2000
# A squared distance below this, with features scaled to their range, is only rounding.
LEAST_DISTANCE = 1e-18
WEIGHT_DIGITS = 3


def sample_classes(
    codes: NDArray[np.intp], eligible: NDArray[np.bool_], random: np.random.Generator
) -> NDArray[np.intp]:
    """Pick the positions of the rows that shape the spheres."""
    classes = (np.flatnonzero(eligible & (codes == code)) for code in range(codes.max() + 1))
    return np.concatenate([random.permutation(each)[:MOST_ROWS_PER_CLASS] for each in classes])


def count_spheres(
    rows: NDArray[np.float64], codes: NDArray[np.intp], most: int, random: np.random.Generator
) -> dict[int, int]:
    scaled = (rows - np.median(rows, axis=0)) / feature_scales(rows)
    return {c: count_cells(scaled[codes == c], most, random) for c in np.unique(codes).tolist()}


def fit_spheres(
    rows: NDArray[np.float64],
    codes: NDArray[np.intp],
    outliers: NDArray[np.float64],
    counts: dict[int, int],
    random: np.random.Generator,
) -> Spheres:
    """Give spheres in the user's units, class by class, with the fullest of a class first."""
    origin, scales = np.median(rows, axis=0), feature_scales(rows)
    scaled = (rows - origin) / scales
    faults = np.clip((outliers - origin) / scales, -1e6, 1e6)
    spheres = tune(cell_spheres(scaled, codes, counts, random), scaled, codes, faults, random)

    nearest, distances = spheres.nearest_own(scaled, codes)
    served = np.bincount(nearest, minlength=len(spheres.classes))
    kept = [at for at in np.lexsort((-served, spheres.classes)) if served[at]]

    weights = round_significant(np.sqrt(spheres.weights[kept]) / scales, WEIGHT_DIGITS)
    # A centre keeps the digits that move a typical row's term of the distance by 1% or more.
    typical_term = np.sqrt(max(np.median(distances), LEAST_DISTANCE) / rows.shape[1])
    centres = _round_within(origin + scales * spheres.centres[kept], typical_term / weights / 100)
    return Spheres(np.clip(centres, -MAX_VALUE, MAX_VALUE), weights**2, spheres.classes[kept])


def round_significant(values: NDArray[np.float64], digits: int) -> NDArray[np.float64]:
    return _round_within(values, values / 10 ** (digits - 1))


def _round_within(values: NDArray[np.float64], step: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round to the power of ten at or below ``step``."""
    exponent = np.floor(np.log10(step))
    # Only positive powers of ten are exact, so one of these two is always 1.
    up, down = 10 ** np.maximum(-exponent, 0), 10 ** np.maximum(exponent, 0)
    steps = values * up / down
    return np.where(np.abs(steps) < 1e15, np.round(steps) * down / up, values) + 0.0
