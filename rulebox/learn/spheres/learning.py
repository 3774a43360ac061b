"""What SphereDetector and SphereClassifier do: clean the rows, fit spheres, calibrate radii."""

import numpy as np

from rulebox.learn.arrays import Floats, Positions, round_significant
from rulebox.learn.calibration import (
    FOLDS,
    conformal_threshold,
    estimate_coverage,
    numbered_folds,
    rows_needed,
    shortfall_notes,
)
from rulebox.learn.parameters import Settings
from rulebox.learn.screening import suspect_rows
from rulebox.learn.spheres.geometry import Spheres
from rulebox.learn.spheres.rows import complete_rows, count_rows
from rulebox.learn.spheres.scaling import feature_scales, wild_values
from rulebox.learn.spheres.shapes import (
    LEAST_DISTANCE,
    WEIGHT_DIGITS,
    count_spheres,
    fit_spheres,
    sample_classes,
)
from rulebox.learn.training import Learned, Training
from rulebox.rules import THRESHOLD_RANGE, Sphere, Value, listed

_MOST_STRETCH = 5


def learn_spheres(training: Training, settings: Settings) -> Learned:
    labels, random = training.labels, np.random.default_rng(settings.seed)
    complete = complete_rows(training)
    normal = complete.codes < len(labels)
    rows, codes = complete.rows[normal], complete.codes[normal]
    suspect = suspect_rows(rows / feature_scales(rows), codes, settings.contamination, random)
    rows, codes, wild_notes = _without_wild(rows[~suspect], codes[~suspect], training.columns.names)

    spheres, held_out = _cross_fit(rows, codes, complete.rows[~normal], settings, random)
    # The only row of a class has no sphere of its own to be measured against.
    judged = np.isfinite(held_out[np.arange(len(codes)), codes])
    held_out, held_codes = held_out[judged], codes[judged]
    # Repeated rows share one distance, which can fall just outside a radius from other fits.
    own = _thresholds(spheres.class_distances(rows, len(labels)), codes, settings)
    thresholds = np.maximum(_thresholds(held_out, held_codes, settings), own)
    if len(rows) < FOLDS:
        # A fit to one or two rows has no scale, so its distances can be of any size.
        thresholds = np.minimum(thresholds, round_significant(_MOST_STRETCH**2 * own, 4))
    # New rows will have gaps as often as these did, and each will be a false alarm.
    incomplete = np.delete(training.codes, complete.positions)
    incomplete = incomplete[incomplete < len(labels)]
    accepted = np.pad((held_out <= thresholds).any(axis=1), (0, len(incomplete)))
    tried_codes = np.concatenate([held_codes, incomplete])
    return Learned(
        regions=_regions(spheres, thresholds, training),
        overlap="nearest" if len(labels) > 1 else "margin",
        coverage=estimate_coverage(settings.coverage, accepted, labels, tried_codes),
        notes=(*complete.notes, *wild_notes, *_calibration_notes(held_codes, labels, settings)),
        set_aside=complete.positions[normal][suspect],
    )


def _without_wild(
    rows: Floats, codes: Positions, names: tuple[str, ...]
) -> tuple[Floats, Positions, tuple[str, ...]]:
    wild = wild_values(rows, codes)
    kept = ~wild.any(axis=1)
    # In a wide table, every row of a small class can be wild in some column.
    kept |= np.bincount(codes, kept)[codes] < np.bincount(codes)[codes] / 2
    if kept.all():
        return rows, codes, ()
    columns = listed(sorted(names[at] for at in np.flatnonzero(wild[~kept].any(axis=0))))
    note = (
        f"{count_rows(int((~kept).sum()), 'wild')} left out, for a value in {columns} far from "
        "all the others. The coverage does not count such rows."
    )
    return rows[kept], codes[kept], (note,)


def _cross_fit(
    rows: Floats,
    codes: Positions,
    outliers: Floats,
    settings: Settings,
    random: np.random.Generator,
) -> tuple[Spheres, Floats]:
    """Fit to all rows, and give each row's class distances under a fit that did not see it."""
    sample = sample_classes(codes, np.arange(len(codes)), random)
    # Counted once: distances to different numbers of spheres would not be on one scale.
    counts = count_spheres(rows[sample], codes[sample], settings.max_rules, random)
    spheres = fit_spheres(rows[sample], codes[sample], outliers, counts, random)

    folds = np.empty(len(codes), dtype=np.intp)
    folds[np.lexsort((random.random(len(codes)), codes))] = np.arange(len(codes)) % FOLDS
    held_out = np.full((len(codes), len(counts)), np.inf)
    for train, held in numbered_folds(folds):
        if len(sample := sample_classes(codes, train, random)):
            others = fit_spheres(rows[sample], codes[sample], outliers, counts, random)
            held_out[held] = others.class_distances(rows[held], len(counts))
    return spheres, held_out


def _thresholds(distances: Floats, codes: Positions, settings: Settings) -> Floats:
    """Each class's squared radius, rounded up to a short number."""
    shared = conformal_threshold(distances.min(axis=1), settings.coverage) if len(codes) else 0.0
    thresholds = np.full(distances.shape[1], shared)
    if settings.radii == "per-class":
        for code in np.unique(codes):
            own = distances[codes == code, code]
            # A class too small to calibrate alone gets no less than the shared radius.
            least = shared if len(own) < rows_needed(settings.coverage) else 0.0
            thresholds[code] = max(least, conformal_threshold(own, settings.coverage))
    # Rounding to four digits takes away at most 0.05%.
    padded = np.clip(thresholds * 1.0006, LEAST_DISTANCE, THRESHOLD_RANGE[1] / 2)
    return round_significant(padded, 4)


def _regions(
    spheres: Spheres, thresholds: Floats, training: Training
) -> list[tuple[Value, Sphere]]:
    labels, place = training.labels, {name: at for at, name in enumerate(training.columns.names)}
    order = [place[name] for name in training.given_names]
    weights = round_significant(np.sqrt(spheres.weights[:, order]), WEIGHT_DIGITS).tolist()
    parts = zip(spheres.classes, spheres.centres[:, order].tolist(), weights, strict=True)
    return [
        (labels[code], Sphere("euclidean", float(thresholds[code]), tuple(centre), tuple(weight)))
        for code, centre, weight in parts
    ]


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
