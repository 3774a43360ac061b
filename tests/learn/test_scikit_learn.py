"""The learners keep scikit-learn's conventions, alone, in a pipeline and in a search."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone, is_outlier_detector
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from rulebox import BoxClassifier, BoxDetector, GalaxyClassifier, SphereClassifier, SphereDetector

pytestmark = pytest.mark.usefixtures("brief_tuning")

X, Y = load_iris(return_X_y=True)
EXACT_SHARE = dict.fromkeys(
    ["check_outliers_train", "check_outliers_fit_predict"],
    "expects exactly the share `contamination` to be rejected; coverage rejects its share too",
)


@estimator_checks.parametrize_with_checks(
    [
        BoxDetector(),
        BoxClassifier(),
        SphereDetector(),
        SphereClassifier(),
        GalaxyClassifier(),
        GalaxyClassifier(local_classifier=KNeighborsClassifier(1)),
    ],
    expected_failed_checks=lambda model: EXACT_SHARE if is_outlier_detector(model) else {},
)
@pytest.mark.slow
def test_scikit_learn_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [BoxDetector, SphereDetector])
@pytest.mark.parametrize("name", EXACT_SHARE)
def test_the_inapplicable_checks_fail_only_on_the_number_of_outliers(name, kind):
    with pytest.raises(AssertionError, match="number of predicted outliers"):
        getattr(estimator_checks, name)(kind.__name__, kind())


@pytest.mark.parametrize(
    ("model", "name", "values"),
    [
        (SphereClassifier(), "coverage", [0.3, 0.95]),
        (GalaxyClassifier(), "softening", [-0.8, 0.1]),
    ],
)
def test_a_searched_pipeline_survives_clone_and_pickle(model, name, values):
    key = f"{type(model).__name__.lower()}__{name}"
    search = clone(GridSearchCV(make_pipeline(StandardScaler(), model), {key: values}, cv=2))
    restored = pickle.loads(pickle.dumps(search.fit(X, Y)))
    assert restored.best_params_ == {key: values[1]}
    assert restored.predict(X).tolist() == search.predict(X).tolist()


def test_a_detector_is_searched_in_a_pipeline_with_its_known_outliers():
    pipeline = make_pipeline(StandardScaler(), SphereDetector())
    order = np.random.default_rng(0).permutation(150)
    rows, truth = X[order], np.where(Y[order] == 0, 1, -1)
    search = GridSearchCV(pipeline, {"spheredetector__coverage": [0.3, 0.95]}, scoring="f1", cv=2)
    search.fit(rows, truth, spheredetector__is_outlier=truth == -1)
    assert search.best_params_ == {"spheredetector__coverage": 0.95}
    assert search.best_score_ > 0.9


@pytest.mark.parametrize(
    ("model", "y", "scoring"),
    [(BoxClassifier(), Y, None), (BoxDetector(), np.ones(len(Y)), "accuracy")],
)
def test_a_grid_search_over_a_pipeline_finds_the_better_coverage(model, y, scoring):
    pipeline = make_pipeline(StandardScaler(), model)
    name = f"{pipeline.steps[-1][0]}__coverage"
    search = GridSearchCV(pipeline, {name: [0.3, 0.95]}, scoring=scoring, cv=3).fit(X, y)
    assert search.best_params_ == {name: 0.95}


def test_a_pipeline_scales_the_known_outliers_too():
    pipeline = make_pipeline(StandardScaler(), BoxDetector())
    pipeline.fit(X, boxdetector__is_outlier=Y != 0)
    assert (pipeline.predict(X[Y != 0]) == -1).all()
    assert (pipeline.predict(X[Y == 0]) == 1).mean() > 0.9


@pytest.mark.parametrize("kind", [BoxDetector, BoxClassifier])
def test_a_pickle_and_a_refitted_clone_have_the_same_rules(kind):
    model = kind(contamination=0.02, limits={"x0": (4.0, None)}).fit(X, Y)
    for copy in (pickle.loads(pickle.dumps(model)), clone(model).fit(X, Y)):
        assert copy.rules_ == model.rules_
        assert copy.set_aside_.tolist() == model.set_aside_.tolist()
