"""From rows in the user's units to tuned spheres with short numbers."""

import numpy as np

from rulebox.learn.arrays import Floats, Positions, round_significant, round_to_power
from rulebox.learn.spheres.cells import cell_spheres, count_cells
from rulebox.learn.spheres.geometry import Spheres
from rulebox.learn.spheres.scaling import feature_scales
from rulebox.learn.spheres.tuning import tune
from rulebox.rules import MAX_VALUE

# More rows than this in a class no longer change its few spheres. They still set the radius.
MOST_ROWS_PER_CLASS = 2000
# A squared distance below this, with features scaled to their range, is only rounding.
LEAST_DISTANCE = 1e-18
WEIGHT_DIGITS = 3


def sample_classes(codes: Positions, eligible: Positions, random: np.random.Generator) -> Positions:
    """Pick the positions of the rows that shape the spheres."""
    classes = (eligible[codes[eligible] == code] for code in range(codes.max() + 1))
    return np.concatenate([random.permutation(each)[:MOST_ROWS_PER_CLASS] for each in classes])


def count_spheres(
    rows: Floats, codes: Positions, most: int, random: np.random.Generator
) -> dict[int, int]:
    scaled = (rows - np.median(rows, axis=0)) / feature_scales(rows)
    return {c: count_cells(scaled[codes == c], most, random) for c in np.unique(codes).tolist()}


def fit_spheres(
    rows: Floats,
    codes: Positions,
    outliers: Floats,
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
    exponents = np.floor(np.log10(typical_term / weights / 100))
    centres = round_to_power(origin + scales * spheres.centres[kept], exponents)
    return Spheres(np.clip(centres, -MAX_VALUE, MAX_VALUE), weights**2, spheres.classes[kept])
