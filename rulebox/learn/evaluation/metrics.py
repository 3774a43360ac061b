"""Measures of one model on one set of test rows.

Classes are integer codes here. ``UNKNOWN`` is both the truth of a row whose class was not in
training and the answer for a rejected row. A measure that the rows leave undefined is left out.
"""

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve

from rulebox.learn.arrays import Floats, Mask, Positions

UNKNOWN = -1
# Every ROC curve is sampled at the same shares of unknown rows accepted, so that curves average.
ROC_GRID = np.linspace(0.0, 1.0, 201)


def acceptance_measures(known: Mask, accepted: Mask, scores: Floats) -> dict[str, float]:
    """Measure how well known rows are told from the others; a higher score means known."""
    measures = {"coverage": float(accepted[known].mean())}
    if not known.all():
        measures["auroc"] = float(roc_auc_score(known, scores))
        measures["rejection_rate"] = float((~accepted[~known]).mean())
    return measures


def label_measures(truth: Positions, answers: Positions) -> dict[str, float]:
    """Measure the labels given, with every unknown class counted as one more class."""
    codes, support = np.unique(truth, return_counts=True)
    f_scores = np.array([_f_score(truth == code, answers == code) for code in codes])
    known, right = truth != UNKNOWN, truth == answers
    measures = {
        "weighted_f": float(np.average(f_scores, weights=support)),
        "macro_f": float(f_scores.mean()),
        "known_accuracy": float(right[known].mean()),
    }
    if not known.all():
        measures["rejection_f"] = _f_score(~known, answers == UNKNOWN)
    if (answered := known & (answers != UNKNOWN)).any():
        measures["accepted_accuracy"] = float(right[answered].mean())
    return measures


def sampled_roc(known: Mask, scores: Floats) -> Floats:
    """Give the share of known rows accepted at each share of ``ROC_GRID``."""
    unknown_accepted, known_accepted, _ = roc_curve(known, scores)
    return np.asarray(np.interp(ROC_GRID, unknown_accepted, known_accepted))


def _f_score(actual: Mask, claimed: Mask) -> float:
    return float(2 * (actual & claimed).sum() / (actual.sum() + claimed.sum()))
