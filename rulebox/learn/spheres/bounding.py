"""The sphere paper's steps: bounding spheres, their overlaps, and the choice of a softening.

Rows are min-max scaled here. ``candidates`` is rows by classes, or a stack of such arrays, and
an answer is the position of a class, or ``UNKNOWN``.
"""

from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.metrics import f1_score
from sklearn.svm import SVC

from rulebox.engine.interpreter import sum_pairwise
from rulebox.learn.arrays import Floats, Mask, Positions
from rulebox.learn.folds import FOLDS, LeavePClassesOut
from rulebox.learn.training import UNKNOWN
from rulebox.rules import THRESHOLD_RANGE, WEIGHT_RANGE, InputError, Metric, Sphere, counted

# The planes grow with the square of the classes.
MOST_CLASSES = 200
MOST_COEFFICIENTS = 20_000_000

SOFTENINGS = tuple(tenths / 10 for tenths in range(-5, 6))
TRIALS = 10


@dataclass(frozen=True)
class BoundingSpheres:
    """Class means in the user's units, with min-max scaling held as an origin and weights.

    A class's reach is the distance of its farthest row, squared for the Euclidean metric.
    """

    metric: Metric
    origin: Floats
    weights: Floats
    classes: Positions
    centres: Floats
    reaches: Floats

    def scaled(self, rows: Floats) -> Floats:
        scaled = rows - self.origin
        return np.multiply(scaled, self.weights, out=scaled)

    def distances(self, scaled: Floats) -> Floats:
        """Rows by classes, to within rounding. Only the search for a softening uses these."""
        metric = "sqeuclidean" if self.metric == "euclidean" else "cityblock"
        return np.asarray(cdist(scaled, self.scaled(self.centres), metric))

    def thresholds(self, softening: float) -> Floats:
        softened = self.reaches * (1 + softening) ** (2 if self.metric == "euclidean" else 1)
        return np.where(softened > 0, np.clip(softened, *THRESHOLD_RANGE), 0.0)

    def regions(self, softening: float) -> list[Sphere]:
        weights = tuple(self.weights.tolist())
        pairs = zip(self.thresholds(softening).tolist(), self.centres.tolist(), strict=True)
        return [Sphere(self.metric, limit, tuple(centre), weights) for limit, centre in pairs]


def bound_classes(rows: Floats, codes: Positions, metric: Metric) -> BoundingSpheres:
    spans = np.ptp(rows, axis=0)
    weights = 1 / np.where(spans * WEIGHT_RANGE[1] > 2, spans, 1.0)
    classes = np.unique(codes)
    centres, reaches = [], []
    for code in classes:
        members = rows[codes == code]
        # The mean of equal values can round to a number that is none of them.
        centres.append(np.clip(members.mean(axis=0), members.min(axis=0), members.max(axis=0)))
        # Summed as the rules sum it, so the row that sets a radius is inside it.
        terms = ((members - centres[-1]) * weights).T
        reaches.append(sum_pairwise(terms**2 if metric == "euclidean" else np.abs(terms)).max())
    origin = rows.min(axis=0)
    return BoundingSpheres(metric, origin, weights, classes, np.array(centres), np.array(reaches))


@dataclass(frozen=True)
class PairwiseVotes:
    """A linear SVM's planes, one for each pair of classes, positive towards the first.

    An SVM trains each pair on that pair's rows alone. Counting only the pairs of two candidates
    therefore gives the answer of an SVM trained on just the candidates.
    """

    pairs: list[tuple[int, int]]
    weights: Floats
    biases: Floats

    def decide(self, rows: Floats, candidates: Mask) -> Positions:
        first_wins = self.weights @ rows.T + self.biases[:, None] > 0
        votes = candidates.astype(np.intp)
        for (first, second), wins in zip(self.pairs, first_wins, strict=True):
            both = candidates[..., first] & candidates[..., second]
            votes[..., first] += both & wins
            votes[..., second] += both & ~wins
        return np.where(candidates.any(axis=-1), votes.argmax(axis=-1), UNKNOWN)


@dataclass(frozen=True)
class Refits:
    """Any classifier, with the rows to train it on for each set of candidates that turns up."""

    classifier: Any
    rows: Floats
    labels: NDArray[Any]

    def decide(self, rows: Floats, candidates: Mask) -> Positions:
        classes, columns = np.unique(self.labels, return_inverse=True)
        answers = np.where(candidates.any(axis=-1), candidates.argmax(axis=-1), UNKNOWN)
        for rivals in np.unique(candidates[candidates.sum(axis=-1) > 1], axis=0):
            theirs = rivals[columns]
            local = clone(self.classifier).fit(self.rows[theirs], self.labels[theirs])
            contested = np.nonzero((candidates == rivals).all(axis=-1))
            answers[contested] = np.searchsorted(classes, local.predict(rows[contested[-1]]))
        return answers


def prepare_overlaps(classifier: Any, rows: Floats, labels: NDArray[Any]) -> PairwiseVotes | Refits:
    """Train ahead of time where that gives the same answers; else keep the rows."""
    classifier = SVC(kernel="linear") if classifier is None else classifier
    if not _votes_by_pairs(classifier):
        return Refits(classifier, rows, labels)
    classes, columns = np.unique(labels, return_inverse=True)
    if len(classes) > MOST_CLASSES or comb(len(classes), 2) * rows.shape[1] > MOST_COEFFICIENTS:
        raise InputError(
            f"Galaxy keeps a plane for each pair of classes, for up to {MOST_CLASSES} classes and "
            f"{MOST_COEFFICIENTS:,} coefficients; {len(classes):,} classes on "
            f"{counted(rows.shape[1], 'feature')} are too many, so use "
            "SphereClassifier (--method sphere)"
        )
    pairs = list(combinations(range(len(classes)), 2))
    if not pairs:
        return PairwiseVotes(pairs, np.empty((0, rows.shape[1])), np.empty(0))
    svm = clone(classifier).fit(rows, columns)
    # With two classes, and only then, scikit-learn points the plane at the second.
    sign = -1.0 if len(classes) == 2 else 1.0
    return PairwiseVotes(pairs, sign * svm.coef_, sign * svm.intercept_)


def _votes_by_pairs(classifier: Any) -> bool:
    # Class weights and tie-breaking can depend on which other classes are present.
    return (
        type(classifier) is SVC
        and classifier.kernel == "linear"
        and classifier.class_weight is None
        and not classifier.break_ties
    )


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
                merits += [_weighted_f(truth, answers) for answers in outcomes]
    best = [s for s, merit in zip(SOFTENINGS, merits, strict=True) if merit == merits.max()]
    return min(best, key=abs)


def _weighted_f(truth: Positions, answers: Positions) -> float:
    return float(f1_score(truth, answers, average="weighted", zero_division=0))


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
