"""The sphere paper's local classifier, which labels a row that several classes accept.

Rows are min-max scaled here. ``candidates`` is rows by classes, or a stack of such arrays, and
an answer is the position of a class, or ``UNKNOWN``.
"""

from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.svm import SVC

from rulebox.evaluation.results import UNKNOWN
from rulebox.learn.arrays import Floats, Mask, Positions
from rulebox.rules import InputError, counted

# The planes grow with the square of the classes.
MOST_CLASSES = 200
MOST_COEFFICIENTS = 20_000_000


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
