import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from rulebox import BoxClassifier, BoxDetector

X, Y = load_iris(return_X_y=True)
EXACT_SHARE = dict.fromkeys(
    ["check_outliers_train", "check_outliers_fit_predict"],
    "expects exactly the share `contamination` to be rejected; coverage rejects its share too",
)


@estimator_checks.parametrize_with_checks(
    [BoxDetector(), BoxClassifier()],
    expected_failed_checks=lambda model: EXACT_SHARE if isinstance(model, BoxDetector) else {},
)
def test_scikit_learn_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", EXACT_SHARE)
def test_the_inapplicable_checks_fail_only_on_the_number_of_outliers(name):
    with pytest.raises(AssertionError, match="number of predicted outliers"):
        getattr(estimator_checks, name)("BoxDetector", BoxDetector())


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
