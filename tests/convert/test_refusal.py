"""A model that has no exact rules is refused by name, alike when live and when saved."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import AdaBoostClassifier, IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    PowerTransformer,
    StandardScaler,
)
from sklearn.svm import SVC, SVR, LinearSVC, OneClassSVM
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier

from rulebox import BoxDetector, imitate, load_rules, to_rules
from rulebox.rules import limits
from tests.convert.sources import bins, log1p

X = np.random.default_rng(0).integers(0, 6, (60, 2)).astype(float)
Y = (X[:, 0] % 2 + X[:, 1] // 3).astype(int)


class TunedTree(DecisionTreeClassifier):
    pass


class TunedBoxes(BoxDetector):
    pass


class TunedScaler(StandardScaler):
    pass


def tree_after(*steps, rows=X, labels=Y):
    return make_pipeline(*steps, DecisionTreeClassifier(random_state=0)).fit(rows, labels)


def nested(depth):
    model = tree_after()
    for _ in range(depth):
        model = Pipeline([("inner", model)])
    return model


def holding_itself():
    model = tree_after()
    model.steps.insert(0, ("again", model))
    return model


def with_a_cycle():
    tree = tree_after()[-1]
    tree.tree_.children_left[0] = 0
    return tree


def filled_with(fill, *before):
    model = tree_after(*before, SimpleImputer())
    model[-2].statistics_ = np.array([fill, fill], dtype=object)
    return model


def search(**settings):
    return GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1]}, cv=2, **settings)


REFUSALS = {
    "OneClassSVM .*imitate": lambda: OneClassSVM(),
    "IsolationForest is not fitted": IsolationForest,
    "DecisionTreeRegressor predicts several": lambda: DecisionTreeRegressor().fit(X, X),
    "LinearRegression predicts several": lambda: LinearRegression().fit(X, X),
    "LinearRegression is not fitted": LinearRegression,
    "DecisionTreeRegressor is not fitted": DecisionTreeRegressor,
    "ExtraTreeClassifier": lambda: ExtraTreeClassifier().fit(X, Y),
    "TunedTree": lambda: TunedTree().fit(X, Y),
    "TunedBoxes": lambda: TunedBoxes().fit(X),
    "TunedScaler": lambda: tree_after(TunedScaler()),
    "KernelPCA": lambda: tree_after(make_column_transformer((KernelPCA(2), [0, 1]))),
    "FunctionTransformer": lambda: tree_after(FunctionTransformer(np.sin)),
    "StandardScaler .* not a supported model": lambda: StandardScaler().fit(X),
    "SimpleImputer .* before a BoxDetector": lambda: make_pipeline(
        SimpleImputer(), BoxDetector()
    ).fit(X),
    "several outputs": lambda: tree_after(labels=np.c_[Y, Y]),
    "both as a number and as a category": lambda: tree_after(
        make_column_transformer((OneHotEncoder(), [0, 1]), ("passthrough", [0, 1]))
    ),
    "encode the raw column": lambda: tree_after(StandardScaler(), OneHotEncoder()),
    "before the scaler": lambda: tree_after(StandardScaler(), SimpleImputer(missing_values=0)),
    "dtype at float64": lambda: tree_after(OrdinalEncoder(dtype=np.float32), StandardScaler()),
    "tells .* apart in 'c'": lambda: tree_after(
        OneHotEncoder(), rows=pd.DataFrame({"c": ["", np.nan, "a"]}), labels=[0, 1, 0]
    ),
    "not valid text": lambda: tree_after(labels=np.array(["\udce9", "b"] * 30, dtype=object)),
    "refit=True": lambda: search(refit=False).fit(X, Y),
    "GridSearchCV is not fitted": search,
    "StandardScaler is not fitted": lambda: make_pipeline(StandardScaler(), tree_after()),
    "fit the pipeline as a whole": lambda: make_pipeline(
        StandardScaler().fit(X[:, :1]), tree_after()
    ),
    "nested 32 deep": lambda: nested(limits.MAX_NESTING),
    "limit of 1,000 steps": holding_itself,
    "with the text 'a'": lambda: filled_with("a"),
    "no valid 'statistics_'": lambda: filled_with("a", OrdinalEncoder()),
    "'statistics_': it is damaged": lambda: filled_with(10**400),
    "no valid 'nodes'": with_a_cycle,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_the_refusal_names_the_cause(message, tmp_path):
    model = REFUSALS[message]()
    joblib.dump(model, tmp_path / "model")
    with pytest.raises(ValueError, match=message):
        to_rules(model)
    with pytest.raises(ValueError, match=message):
        load_rules(tmp_path / "model")


def twice(column, rows):
    steps = make_column_transformer((bins("onehot-dense"), [0]), ("passthrough", [column]))
    y = (X[:, 0] == 0) | (X[:, 0] == 2) | (X[:, 0] == 5)
    return tree_after(steps, rows=rows, labels=y), rows


def after(*steps, rows=X, y=Y > 0):
    return make_pipeline(*steps).fit(rows, y), rows


def calibrated(**settings):
    return CalibratedClassifierCV(LinearSVC(), cv=2, **settings)


# By the remedy that is named: a model that is refused, and one that follows the remedy.
REMEDIES = {
    "ensemble=False": (lambda: after(calibrated()), lambda: after(calibrated(ensemble=False))),
    "kernel='linear'": (lambda: after(SVC()), lambda: after(SVC(kernel="linear"))),
    "fit a LinearSVC": (lambda: after(SVC(kernel="linear"), y=Y), lambda: after(LinearSVC(), y=Y)),
    "boosts a DecisionTreeClassifier": (
        lambda: after(AdaBoostClassifier(LinearSVC(), n_estimators=2)),
        lambda: after(AdaBoostClassifier(n_estimators=2)),
    ),
    "transform the column in the table": (
        lambda: after(log1p(), LogisticRegression()),
        lambda: after(LogisticRegression(), rows=np.log1p(X)),
    ),
    "save the steps after it": (
        lambda: after(FunctionTransformer(np.sin), StandardScaler(), LinearSVC()),
        lambda: (
            after(FunctionTransformer(np.sin), StandardScaler(), LinearSVC())[0][1:],
            np.sin(X),
        ),
    ),
    "on float64 columns": (
        lambda: after(PowerTransformer(), DecisionTreeClassifier(), rows=X.astype(np.float32)),
        lambda: after(PowerTransformer(), DecisionTreeClassifier()),
    ),
    "second copy of the column": (lambda: twice(0, X), lambda: twice(1, X[:, [0, 0]])),
}


@pytest.mark.parametrize("remedy", REMEDIES)
def test_a_model_opens_once_the_remedy_is_followed(remedy):
    refused, mended = REMEDIES[remedy]
    with pytest.raises(ValueError, match=remedy):
        to_rules(refused()[0])
    model, rows = mended()
    assert to_rules(model).predict(rows).tolist() == model.predict(rows).tolist()


def test_a_regressor_that_is_refused_can_be_imitated_in_bands():
    model = SVR().fit(X, X[:, 0])
    with pytest.raises(ValueError, match=r"cut into a few bands.*imitate"):
        to_rules(model)
    bands = np.digitize(model.predict(X), [1.5, 3.5])
    assert np.mean(imitate(X, bands).predict(X) == bands) > 0.9


@pytest.mark.parametrize(
    "limit",
    [
        "MAX_FEATURES",
        "MAX_RULES",
        "MAX_TREE_CONDITIONS",
        "MAX_ENCODED_CATEGORIES",
        "MAX_TRANSFORMED_COLUMNS",
    ],
)
def test_a_model_past_a_limit_is_refused(limit, monkeypatch):
    model = tree_after(OneHotEncoder())
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(ValueError, match=r"(limit of|1 to) 1 |with 1 conditions"):
        to_rules(model)


@pytest.mark.parametrize("path", ["model.pkl", Path("model.pkl")])
def test_a_path_is_pointed_to_load_rules(path):
    with pytest.raises(ValueError, match="load_rules"):
        to_rules(path)


def test_a_tree_with_categories_of_its_own_is_refused():
    tree = DecisionTreeClassifier()
    if "categorical_features" not in tree.get_params():
        pytest.skip("trees take categories from scikit-learn 1.10 on")
    tree.set_params(categorical_features=[0]).fit(np.array([[0], [1], [2]]), [0, 1, 0])
    with pytest.raises(ValueError, match="uses categorical_features"):
        to_rules(tree)
