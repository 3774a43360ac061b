"""The sphere learner: a scaled sphere on each k-means cell of each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward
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
from rulebox.learn.encoding import EncodedRows, FitData, admit_categories
from rulebox.learn.kmeans import FEWEST_IN_CELL, cell_means, partitions
from rulebox.learn.parameters import Settings
from rulebox.learn.pipeline import FittedShape
from rulebox.learn.spheres.tuning import Spheres, tune
from rulebox.learn.training import Learned
from rulebox.rules import MAX_VALUE, THRESHOLD_RANGE, InputError, Sphere, listed

# More rows than this in a class no longer change its few spheres.
_MOST_ROWS_PER_CLASS = 5_000
# A squared distance below this, between scaled rows, is only rounding.
_LEAST_DISTANCE = 1e-18
_WEIGHT_DIGITS = 3
# A column's range counts as this many units at most, or one rare value would outweigh all else.
_MOST_UNITS = 20
# The unit of a sum that is exact but for rounding is this many times its tolerance.
_EXACT_UNIT = 100
# A sphere refuses a category if it would hold this many such rows by chance, and holds under this
# share of that.
_FEWEST_EXPECTED, _LEAST_OF_EXPECTED = 5.0, 0.1
# Small cells say little of a class's shape, so its overall variance counts as this many rows.
_PRIOR_ROWS = 3


@dataclass(frozen=True)
class SphereShape:
    """Spheres in the user's units, over the number columns that are ``axes``.

    ``admits`` is spheres by levels. A missing value adds nothing to a distance.
    """

    spheres: Spheres
    axes: Mask
    admits: Mask
    data: FitData

    def distances(self, rows: EncodedRows) -> Floats:
        spheres, numbers = self.spheres, rows.numbers[:, self.axes]
        absent = np.isnan(numbers)
        nearest = np.full((len(self.data.labels), len(rows)), np.inf)
        for at, (centre, code) in enumerate(zip(spheres.centres, spheres.classes, strict=True)):
            filled = np.where(absent, centre, numbers) if absent.any() else numbers
            squares = cdist(centre[None], filled, "sqeuclidean", w=spheres.weights[at])[0]
            squares[~self.admits[at, rows.levels].all(axis=1)] = np.inf
            np.minimum(nearest[code], squares, out=nearest[code])
        return np.asarray(np.sqrt(nearest.T))

    def widened(self, room: Floats) -> "SphereShape":
        weights = round_significant(np.sqrt(self.spheres.weights) / room[self.axes], _WEIGHT_DIGITS)
        return replace(self, spheres=replace(self.spheres, weights=weights**2))

    def finish(self, thresholds: Floats, names: Sequence[str]) -> Learned:
        spheres, encoding = self.spheres, self.data.encoding
        # Rounding to four digits takes away at most 0.05%.
        padded = np.clip(thresholds**2 * 1.0006, _LEAST_DISTANCE, THRESHOLD_RANGE[1] / 2)
        squared_radii = round_significant(padded, 4)
        weights = round_significant(np.sqrt(spheres.weights), _WEIGHT_DIGITS)
        axes = tuple(compress(encoding.numbers, self.axes))
        absent = np.isnan(self.data.rows.numbers)
        optional = set(compress(encoding.numbers, absent.any(axis=0) & self.axes))
        categories = [name for name in names if name in encoding.categories]
        regions = []
        for at, code in enumerate(spheres.classes):
            conditions = []
            for name in categories:
                admitted = self.admits[at, encoding.level_slices[name]]
                levels = list(compress(encoding.levels[name], admitted))
                conditions.append(admit_categories(name, levels))
            sphere = Sphere(
                "euclidean",
                float(squared_radii[code]),
                tuple(spheres.centres[at].tolist()),
                tuple(weights[at].tolist()),
                tuple(conditions),
                tuple(name for name in names if name in optional),
            )
            regions.append((self.data.labels[code], sphere.rearranged(axes, names)))
        notes = []
        if empty := sorted(compress(encoding.numbers, np.all(absent, axis=0))):
            notes.append(f"The rules do not use {listed(empty)}: it has no values.")
        if gappy := sorted(optional - self.data.derived.keys()):
            notes.append(
                f"Training rows lack values in {listed(gappy)}. A value that is missing there adds "
                "nothing to the distance, and one missing in any other column rejects the row."
            )
        if len(self.data.labels) > 1:
            return Learned(regions, overlap="nearest", notes=tuple(notes))
        return Learned(regions, notes=tuple(notes))


def fit_spheres(data: FitData, settings: Settings, final: FittedShape | None = None) -> SphereShape:
    """Give spheres class by class, with the fullest of a class first."""
    axes = _choose_axes(data)
    numbers = data.rows.numbers[:, axes]
    shaping = place_in_class(data.rows.classes) < _MOST_ROWS_PER_CLASS
    origin, scales = _choose_units(numbers[shaping], data, axes)
    scaled = (numbers - origin) / scales
    points, codes = scaled[shaping], data.rows.classes[shaping]
    spheres = _cell_spheres(points, codes, settings.max_rules)
    # Against synthetic outliers alone, tuning ranks real faults no better.
    if len(data.outliers) or len(np.unique(codes)) > 1:
        own = spheres.centres[spheres.nearest_own(points, codes)[0]]
        faults = np.nan_to_num((data.outliers.numbers[:, axes] - origin) / scales).clip(-1e6, 1e6)
        random = np.random.default_rng(settings.seed)
        spheres = tune(spheres, np.where(np.isnan(points), own, points), codes, faults, random)

    nearest, distances = spheres.nearest_own(scaled, data.rows.classes)
    served = np.bincount(nearest, minlength=len(spheres.classes))
    kept = [at for at in np.lexsort((-served, spheres.classes)) if served[at]]
    counts = data.encoding.count_levels(data.rows, nearest)[kept]
    admits = _admit_levels(counts, served[kept], spheres.classes[kept], data, axes)

    weights = round_significant(np.sqrt(spheres.weights[kept]) / scales, _WEIGHT_DIGITS)
    # A centre keeps the digits that move a typical row's term of the distance by 1% or more.
    typical_term = np.sqrt(max(np.median(distances), _LEAST_DISTANCE) / len(scales))
    exponents = np.floor(np.log10(typical_term / weights / 100))
    centres = round_to_power(origin + scales * spheres.centres[kept], exponents)
    short = Spheres(np.clip(centres, -MAX_VALUE, MAX_VALUE), weights**2, spheres.classes[kept])
    return SphereShape(short, axes, admits, data)


def _choose_axes(data: FitData) -> Mask:
    """The number columns that the distance is measured on."""
    names, absent = data.encoding.numbers, np.isnan(data.rows.numbers)
    filled = set(compress(names, ~np.all(absent, axis=0)))
    gappy = set(compress(names, np.any(absent, axis=0)))
    # A column beside its own relation would count twice. It stays where the relation can be absent.
    replaced = {
        derived.explains
        for derived in data.derived.values()
        if derived.explains and gappy.isdisjoint(set(derived.inputs) - {derived.explains})
    }
    # If most columns left, the distance would see little of where a row lies along the relations.
    if 2 * len(replaced) <= len(filled - data.derived.keys()):
        filled -= replaced
    if not filled:
        raise InputError(
            "spheres measure distances, so they need a column of numbers; use a box method"
        )
    return np.array([name in filled for name in names])


def _choose_units(numbers: Floats, data: FitData, axes: Mask) -> tuple[Floats, Floats]:
    """Each axis's origin and unit: its standard deviation, or its range if classes differ."""
    tolerances = {name: derived.tolerance for name, derived in data.derived.items()}
    tolerance = np.array([tolerances.get(name, 0.0) for name in data.encoding.numbers])[axes]
    origin = column_means(numbers, 0.0)
    deviations = numbers - origin
    spans = np.ptp(np.nan_to_num(deviations), axis=0)
    varies = spans > 1e-14 * np.abs(origin)
    scales = np.where(varies, spans, np.where(origin == 0, 1.0, np.abs(origin) / 100))
    if len(data.labels) == 1:
        scales = np.maximum(np.sqrt(column_means(deviations**2, 0.0)), scales / _MOST_UNITS)
    exact = ~varies & (tolerance > 0)
    scales = np.maximum(np.where(exact, 0.0, scales), _EXACT_UNIT * tolerance)
    return origin, np.maximum(scales, 1e-60)


def _admit_levels(
    counts: Floats, sizes: Positions, classes: Positions, data: FitData, axes: Mask
) -> Mask:
    """The levels seen anywhere, less the categories that clearly keep away from a sphere."""
    encoding = data.encoding
    expected = np.outer(sizes, counts.sum(axis=0)) / sizes.sum()
    avoided = (expected >= _FEWEST_EXPECTED) & (counts < _LEAST_OF_EXPECTED * expected)
    for code in np.unique(classes):
        # Whatever occurs in a class keeps the sphere in which it occurs most.
        own = counts[classes == code]
        avoided[classes == code] &= (own < own.max(axis=0)) | (own == 0)
    unused = np.isin(encoding.level_columns, np.flatnonzero(~axes))
    return np.asarray(unused | (counts.any(axis=0) & ~(avoided & encoding.is_category)))


def _cell_spheres(points: Floats, codes: Positions, most: int) -> Spheres:
    """Put a sphere on each cell. All have one volume, so that one radius can serve them all."""
    centres, weights, classes = [], [], []
    for code in np.unique(codes).tolist():
        members = points[codes == code]
        cells = _choose_cells(members, most)
        log_variances = np.log(_shrunk_variances(members, cells))
        for centre in _centres(members, cells):
            centres.append(centre)
            weights.append(np.exp(log_variances.mean() - log_variances))
            classes.append(code)
    return Spheres(np.array(centres), np.array(weights), np.array(classes, dtype=np.intp))


def _choose_cells(rows: Floats, most: int) -> Positions:
    """As many cells as the Bayesian information criterion asks for."""
    filled = np.where(np.isnan(rows), column_means(rows, 0.0), rows)
    if len(rows) > rows.shape[1]:
        tried = islice(partitions(filled), max(1, min(most, len(rows) // FEWEST_IN_CELL)))
        return min(tried, key=lambda cells: _information_cost(rows, cells))
    # The criterion needs more rows than features. So few rows are best kept nearly apart, and
    # Ward's merging can leave a row in a cell of its own.
    if (count := min(most, len(rows) // 2)) <= 1:
        return np.zeros(len(rows), dtype=np.intp)
    return np.asarray(fcluster(ward(filled), count, "maxclust") - 1, dtype=np.intp)


def _centres(rows: Floats, cells: Positions) -> Floats:
    if not np.isnan(rows).any():
        return cell_means(rows, cells)
    overall = column_means(rows, 0.0)
    return np.array([column_means(rows[cells == at], overall) for at in range(cells.max() + 1)])


def _information_cost(rows: Floats, cells: Positions) -> float:
    n_rows, n_features = rows.shape
    sizes = np.bincount(cells)
    misfit = n_rows / 2 * np.log(_shrunk_variances(rows, cells)).sum()
    membership = -(sizes * np.log(sizes / n_rows)).sum()
    return float(misfit + membership + len(sizes) * n_features * np.log(n_rows) / 2)


def _shrunk_variances(rows: Floats, cells: Positions) -> Floats:
    """Pull the variances within cells halfway to their mean, so that no feature is decisive."""
    within = column_means((rows - _centres(rows, cells)[cells]) ** 2, 1.0)
    overall = column_means((rows - column_means(rows, 0.0)) ** 2, 1.0)
    variances = (len(rows) * within + _PRIOR_ROWS * overall) / (len(rows) + _PRIOR_ROWS)
    return np.asarray((variances + variances.mean()) / 2 + 1e-24)
