"""H-Galaxy: choosing the softening, from the training rows alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.evaluation.results import UNKNOWN, label_measures
from rulebox.evaluation.splitter import LeavePClassesOut
from rulebox.learn.arrays import Floats, Mask, Positions
from rulebox.learn.calibration import FOLDS
from rulebox.learn.spheres.bounding import BoundingSpheres, bound_classes
from rulebox.learn.spheres.overlaps import prepare_overlaps
from rulebox.rules import Metric

SOFTENINGS = tuple(tenths / 10 for tenths in range(-5, 6))
TRIALS = 10


def choose_softening(
    rows: Floats,
    labels: NDArray[Any],
    metric: Metric,
    classifier: Any,
    random_state: Any,
) -> float:
    """Take the best of ``SOFTENINGS``, and of equals the one nearest to no softening."""
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    n_left_out = len(sizes) // 2
    if len(sizes) < 3 or np.sort(sizes)[:-n_left_out].sum() < FOLDS:
        merits = -_acceptance_errors(rows, codes, metric)
    else:
        splitter = LeavePClassesOut(n_left_out, n_splits=FOLDS, random_state=random_state)
        splits = list(splitter.split(rows, codes))
        # Which classes are left out matters more than the fold, so spread the trials over draws.
        merits = np.zeros(len(SOFTENINGS))
        for train, test in splits[:: len(splits) // TRIALS]:
            truth = np.where(np.isin(codes[test], codes[train]), codes[test], UNKNOWN)
            if (truth != UNKNOWN).any():
                outcomes = softened_answers(rows, labels, train, test, metric, classifier)
                merits += [label_measures(truth, answers)["weighted_f"] for answers in outcomes]
    best = [s for s, merit in zip(SOFTENINGS, merits, strict=True) if merit == merits.max()]
    return min(best, key=abs)


def softened_answers(
    rows: Floats,
    labels: NDArray[Any],
    train: Positions,
    test: Positions,
    metric: Metric = "euclidean",
    classifier: Any = None,
) -> Positions:
    """Give the test rows' class codes under each softening, training only once."""
    codes = np.unique(labels, return_inverse=True)[1]
    spheres = bound_classes(rows[train], codes[train], metric)
    overlaps = prepare_overlaps(classifier, spheres.scaled(rows[train]), labels[train])
    scaled = spheres.scaled(rows[test])
    columns = overlaps.decide(scaled, _candidates(spheres, scaled))
    return np.where(columns == UNKNOWN, UNKNOWN, spheres.classes[columns])


def _candidates(spheres: BoundingSpheres, scaled: Floats) -> Mask:
    """Softenings by rows by classes."""
    # The slack keeps each class's farthest row inside its unsoftened sphere despite rounding.
    distances = spheres.distances(scaled) * (1 - 1e-9)
    return np.array([distances <= spheres.thresholds(softening) for softening in SOFTENINGS])


def _acceptance_errors(rows: Floats, codes: Positions, metric: Metric) -> Floats:
    """The paper's equation 8: rows outside their own sphere, and inside another."""
    spheres = bound_classes(rows, codes, metric)
    wrong = _candidates(spheres, spheres.scaled(rows)) != (codes[:, None] == spheres.classes)
    return np.asarray(wrong.sum(axis=(1, 2), dtype=np.float64))
