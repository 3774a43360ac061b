import numpy as np
import pytest
from sklearn.metrics import f1_score

from rulebox.evaluation.results import (
    ROC_GRID,
    UNKNOWN,
    acceptance_measures,
    label_measures,
    sampled_roc,
)


def test_measures_match_a_worked_example():
    truth = np.array([0, 0, 0, 1, UNKNOWN, UNKNOWN])
    answers = np.array([0, 1, UNKNOWN, 1, UNKNOWN, 0])
    scores = np.array([5.0, 4.0, 1.0, 3.0, 0.0, 2.0])
    assert label_measures(truth, answers) == pytest.approx(
        {
            "weighted_f": (3 * 2 / 5 + 2 / 3 + 2 * 1 / 2) / 6,
            "macro_f": (2 / 5 + 2 / 3 + 1 / 2) / 3,
            "rejection_f": 1 / 2,
            "known_accuracy": 2 / 4,
            "accepted_accuracy": 2 / 3,
        }
    )
    assert acceptance_measures(truth != UNKNOWN, answers != UNKNOWN, scores) == {
        "coverage": 3 / 4,
        "rejection_rate": 1 / 2,
        "auroc": 7 / 8,
    }


@pytest.mark.parametrize("average", ["weighted", "macro"])
def test_f_scores_match_scikit_learn(average):
    truth, answers = np.random.default_rng(0).choice([-1, 0, 0, 1, 2, 2, 2], (2, 300))
    expected = f1_score(truth, answers, average=average)
    assert label_measures(truth, answers)[f"{average}_f"] == pytest.approx(expected)


def test_undefined_measures_are_left_out():
    truth, rejected = np.array([0, 1]), np.full(2, UNKNOWN)
    assert label_measures(truth, rejected) == {"weighted_f": 0, "macro_f": 0, "known_accuracy": 0}
    assert acceptance_measures(truth >= 0, rejected >= 0, np.zeros(2)) == {"coverage": 0}


def test_the_area_under_the_sampled_curve_is_the_auroc():
    known = np.arange(900) < 500
    scores = np.random.default_rng(0).normal(known.astype(float)).round(1)
    auroc = acceptance_measures(known, known, scores)["auroc"]
    assert np.trapezoid(sampled_roc(known, scores), ROC_GRID) == pytest.approx(auroc, abs=0.003)
