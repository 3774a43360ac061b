"""What SphereDetector and SphereClassifier do: draw the rows, fit spheres, calibrate radii."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from rulebox.learn.arrays import Floats, Positions, round_significant
from rulebox.learn.calibration import (
    FOLDS,
    conformal_threshold,
    estimate_coverage,
    rows_needed,
    shortfall_notes,
)
from rulebox.learn.parameters import Settings
from rulebox.learn.spheres.sampling import Sample, draw_sample
from rulebox.learn.spheres.shapes import (
    LEAST_DISTANCE,
    WEIGHT_DIGITS,
    Fitted,
    count_spheres,
    fit_spheres,
)
from rulebox.learn.timing.blocks import folds_among
from rulebox.learn.timing.drift import room_for_chance
from rulebox.learn.training import Learned, Training
from rulebox.rules import (
    MAX_VALUE,
    THRESHOLD_RANGE,
    Categories,
    Condition,
    Missing,
    Sphere,
    Value,
    listed,
)

_MOST_STRETCH = 5


def learn_spheres(training: Training, settings: Settings) -> Learned:
    labels, random = training.labels, np.random.default_rng(settings.seed)
    sample = draw_sample(training, settings, random)
    rows = sample.rows
    usable = rows[rows.usable]
    # Counted once: distances to different numbers of spheres would not be on one scale.
    counts = count_spheres(sample, settings.max_rules)
    fitted = fit_spheres(usable, sample, counts, random)

    distances, tried = np.empty((len(rows), len(labels))), np.zeros(len(rows), dtype=bool)
    for train, held in folds_among(training, rows.positions):
        if len(others := rows[train[rows.usable[train]]]):
            refit = fit_spheres(others, sample, counts, random)
            distances[held], tried[held] = refit.class_distances(rows[held], len(labels)), True
    held_out, held_codes = distances[tried], rows.codes[tried]
    # Repeated rows share one distance, which can fall just outside a radius from other fits.
    final = fitted.class_distances(rows, len(labels))
    own = _thresholds(final[rows.usable], usable.codes, settings)
    thresholds = np.maximum(_thresholds(held_out, held_codes, settings), own)
    if len(usable) < FOLDS:
        # A fit to one or two rows has no scale, so its distances can be of any size.
        thresholds = np.minimum(thresholds, round_significant(_MOST_STRETCH**2 * own, 4))
    accepted = np.asarray((held_out <= thresholds).any(axis=1))
    inside = np.asarray((final <= thresholds).any(axis=1))
    return Learned(
        regions=list(_regions(fitted, thresholds, sample, training, settings.coverage)),
        overlap="nearest" if len(labels) > 1 else "margin",
        coverage=estimate_coverage(settings.coverage, accepted, labels, held_codes, inside),
        notes=(*sample.notes, *_calibration_notes(held_codes, labels, settings)),
        set_aside=sample.set_aside,
    )


def _thresholds(distances: Floats, codes: Positions, settings: Settings) -> Floats:
    """Each class's squared radius, rounded up to a short number."""
    shared = _threshold(distances.min(axis=1), settings.coverage)
    thresholds = np.full(distances.shape[1], shared)
    if settings.radii == "per-class":
        for code in np.unique(codes):
            own = distances[codes == code, code]
            # A class too small to calibrate alone gets no less than the shared radius.
            least = shared if len(own) < rows_needed(settings.coverage) else 0.0
            thresholds[code] = max(least, _threshold(own, settings.coverage))
    # Rounding to four digits takes away at most 0.05%.
    padded = np.clip(thresholds * 1.0006, LEAST_DISTANCE, THRESHOLD_RANGE[1] / 2)
    return round_significant(padded, 4)


def _threshold(distances: Floats, coverage: float) -> float:
    """If new categories put the coverage out of reach, take in nearly all of the other rows."""
    reachable = distances[distances < MAX_VALUE]
    if not reachable.size:
        return 0.0
    threshold = conformal_threshold(distances, coverage)
    return (
        threshold if threshold < MAX_VALUE else conformal_threshold(reachable, (1 + coverage) / 2)
    )


def _regions(
    fitted: Fitted, thresholds: Floats, sample: Sample, training: Training, coverage: float
) -> Iterator[tuple[Value, Sphere]]:
    spheres, names = fitted.spheres, training.given_names
    room = room_for_chance(training, sample.axes, coverage)
    weights = round_significant(np.sqrt(spheres.weights) / room, WEIGHT_DIGITS)
    optional = set(compress(sample.axes, sample.may_be_missing))
    for at, code in enumerate(spheres.classes):
        admitted = {
            name: list(compress(values, admits[at]))
            for (name, values), admits in zip(sample.categories.items(), fitted.admits, strict=True)
        }
        sphere = Sphere(
            "euclidean",
            float(thresholds[code]),
            tuple(spheres.centres[at].tolist()),
            tuple(weights[at].tolist()),
            tuple(_one_of(name, admitted[name]) for name in names if name in admitted),
            tuple(name for name in names if name in optional),
        )
        yield training.labels[code], sphere.rearranged(sample.axes, names)


def _one_of(name: str, values: list[Value | None]) -> Condition:
    present = tuple(sorted(value for value in values if value is not None))
    return Categories(name, present, or_missing=None in values) if present else Missing(name)


def _calibration_notes(
    codes: Positions, labels: tuple[Value, ...], settings: Settings
) -> tuple[str, ...]:
    needed = rows_needed(settings.coverage)
    sizes = np.bincount(codes, minlength=len(labels))
    small = [label for label, size in zip(labels, sizes, strict=True) if size < needed]
    if settings.radii == "per-class" and small and len(codes) >= needed:
        return (
            f"A class needs {needed:,} rows to calibrate a radius of its own. With fewer, "
            f"{listed(small)} got at least the shared radius, and may be accepted less often.",
        )
    return shortfall_notes(len(codes), settings.coverage)
