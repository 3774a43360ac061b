import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.datasets import load_iris, make_blobs
from sklearn.ensemble import IsolationForest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from rulebox import BoxDetector, GalaxyClassifier, SphereDetector, evaluate
from rulebox.evaluation.protocols import classes_left_out
from rulebox.rules.errors import InputError

X, Y = load_iris(return_X_y=True)
QUICK = {"n_draws": 2, "n_splits": 2}


def test_a_detector_gets_the_one_class_protocol_and_its_baselines():
    result = evaluate(SphereDetector(), X, Y, target=0, n_draws=2)
    assert (result.protocol, result.openness, result.n_splits) == ("one-class", None, 2)
    names = ["IsolationForest", "OneClassSVM", "Gaussian", "Parzen", "kNN"]
    assert [m.name for m in result.methods if m.is_baseline] == [*names, "always unknown"]
    for name in ["SphereDetector", *names]:
        assert result[name].mean["auroc"] > 0.97
        assert result[name].mean["coverage"] > 0.7
        assert result[name].roc[-1] == (1, 1)
    assert result["always unknown"].mean == {"auroc": 0.5, "coverage": 0, "rejection_rate": 1}


def test_a_classifier_gets_the_open_set_protocol():
    blobs, y = make_blobs(240, n_features=8, centers=6, random_state=0)
    models = {"galaxy": GalaxyClassifier(softening=0.3), "closed": SVC()}
    result = evaluate(models, blobs, np.array(list("abcdef"))[y], **QUICK)
    assert (result.protocol, result.openness, result.n_splits) == ("open-set", 0.5, 4)
    assert result["galaxy"].mean["weighted_f"] > 0.97
    assert result["galaxy"].mean["rules"] == 3
    assert result["nearest row"].mean["auroc"] > 0.99
    assert result["closed"].mean["known_accuracy"] == 1
    assert result["closed"].mean["rejection_f"] == 0
    # Two thirds of the test rows are unknown, and their F is 0.8.
    assert result["always unknown"].mean["weighted_f"] == pytest.approx(2 / 3 * 0.8)


def test_a_left_out_class_named_like_the_unknown_label_is_not_an_answer():
    options = {"baselines": False, "n_splits": 2}
    plain, clashing = (evaluate(GalaxyClassifier(), X, y, **options) for y in (Y, Y - 1))
    assert plain == clashing


def test_openness_zero_has_nothing_to_reject():
    (scores,) = evaluate(GalaxyClassifier(), X, Y, openness=0, baselines=False).methods
    assert scores.roc == ()
    assert "auroc" not in scores.mean and scores.mean["known_accuracy"] > 0.85


@pytest.mark.parametrize(
    ("openness", "classes", "p"), [(0, 5, 0), (0.3, 10, 3), (0.5, 3, 1), (0.01, 4, 1), (0.99, 4, 3)]
)
def test_openness_becomes_a_whole_number_of_classes(openness, classes, p):
    assert classes_left_out(openness, classes) == p


def test_pipelines_and_searches_are_scored_by_the_rules_inside():
    piped = make_pipeline(StandardScaler(), GalaxyClassifier())
    searched = GridSearchCV(piped, {"galaxyclassifier__softening": [0.0]}, cv=2)
    models = {"bare": GalaxyClassifier(), "searched": searched}
    bare, wrapped = evaluate(models, X, Y, baselines=False, **QUICK).methods
    assert wrapped.mean == pytest.approx(bare.mean)


class Memoriser(OutlierMixin, BaseEstimator):
    """Accepts every row if it was shown exactly seven outliers and none of the rows asked about."""

    def fit(self, X, y=None, *, is_outlier=None):
        self.seen_, self.outliers_ = X[:, 0], np.sum(is_outlier)
        return self

    def score_samples(self, X):
        return np.zeros(len(X))

    def predict(self, X):
        return np.where((self.outliers_ == 7) & ~np.isin(X[:, 0], self.seen_), 1, -1)


def test_known_outliers_reach_a_detector_in_a_pipeline_and_are_not_tested():
    model, rows = make_pipeline(StandardScaler(), Memoriser()), np.arange(150.0)[:, None]
    (scores,) = evaluate(model, rows, Y, target=1, known_outliers=7, baselines=False).methods
    assert (scores.mean["coverage"], scores.mean["rejection_rate"]) == (1, 0)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_baselines_take_categories_and_missing_values(frame):
    size = np.where(np.arange(120) % 9, np.random.default_rng(0).normal(size=120), np.nan)
    table = frame({"size": size, "colour": ["red"] * 80 + ["blue"] * 40})
    result = evaluate(BoxDetector(), table, [1] * 80 + [-1] * 40, baselines=["kNN"], n_draws=2)
    assert result["kNN"].mean["auroc"] > 0.95
    assert result["BoxDetector"].mean["conditions"] >= 1


def test_results_convert_to_pandas_and_progress_counts_every_fit():
    calls = []
    result = evaluate(
        IsolationForest(n_estimators=5),
        *(X, Y),
        target=1,
        n_draws=2,
        baselines=["kNN"],
        progress=lambda *call: calls.append(call),
    )
    table = result.to_pandas()
    assert calls == [(1, 4), (2, 4), (3, 4), (4, 4)]
    assert table.index.tolist() == ["IsolationForest", "kNN"]
    assert table.loc["kNN", "auroc_sd"] == result["kNN"].sd["auroc"]


@pytest.mark.parametrize(
    ("estimator", "y", "options", "message"),
    [
        (SphereDetector(), Y, {}, "needs a target.*0, 1, 2"),
        (SphereDetector(), Y, {"target": 9}, "no row is of 9"),
        (SphereDetector(), Y, {"target": 0, "known_outliers": 100}, "no outlier to test on"),
        (SphereDetector(), Y, {"target": 0, "baselines": ["oracle"]}, "no baseline 'oracle'"),
        (GalaxyClassifier(), Y, {"target": 0}, "for detectors"),
        (GalaxyClassifier(), Y, {"openness": 1}, "share of the classes"),
        (GalaxyClassifier(), Y * 0, {}, "nothing to reject"),
        (GalaxyClassifier(), Y[1:], {}, "150 rows and 149 labels"),
        (GalaxyClassifier(), np.where(Y, Y, np.nan), {}, "50 rows have no label"),
        ({"a": GalaxyClassifier(), "b": SphereDetector()}, Y, {}, "evaluate them apart"),
        ("sphere", Y, {}, "pass an estimator"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(estimator, y, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(estimator, X, y, **options)
