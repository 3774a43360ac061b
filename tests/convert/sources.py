"""Other people's models, fitted on a small table with gaps and categories."""

from functools import cache

import numpy as np
import pytest
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn import feature_selection as selection
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from rulebox import to_rules

NUMBERS = ["alcohol", "ash", "magnesium", "flavanoids", "hue"]
CATEGORIES = ["cellar", "barrel"]


@cache
def table(kind):
    """The wine data with noisy labels, so that trees grow deep."""
    rng = np.random.default_rng(0)
    X, y = load_wine(return_X_y=True, as_frame=True)
    X, y = X[NUMBERS].copy(), np.where(rng.random(len(y)) < 0.2, rng.integers(3, size=len(y)), y)
    if kind == "zeros":
        return X.mask(rng.random(X.shape) < 0.2 + 0.1 * y[:, None], 0.0), y
    if kind in ("mixed", "categorical"):
        X["cellar"] = np.array(["north", "south", "it's", "east"])[(y + rng.integers(2, size=178))]
        X["barrel"] = 10 * rng.integers(4, size=len(y)) * (y != 1)
        X["cellar"] = X["cellar"].astype(object).mask(rng.random(len(y)) < 0.1, np.nan)
    if kind != "complete":
        X[NUMBERS] = X[NUMBERS].mask(rng.random((len(y), 5)) < 0.05 + 0.1 * (y[:, None] == 2))
    return X.astype(dict.fromkeys(CATEGORIES, "category")) if kind == "categorical" else X, y


def library(name):
    return pytest.importorskip(name)


def xgb(kind="XGBClassifier", **settings):
    return getattr(library("xgboost"), kind)(**{"n_estimators": 8, "n_jobs": 1} | settings)


def lgbm(kind="LGBMClassifier", **settings):
    small = {"min_child_samples": 3, "min_data_per_group": 3, "cat_smooth": 1}
    usual = {"n_estimators": 8, "n_jobs": 1, "verbose": -1}
    return getattr(library("lightgbm"), kind)(**usual | small | settings)


def encoded(model, *, sparse=False):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer(
        (numbers, NUMBERS),
        (OneHotEncoder(handle_unknown="ignore"), CATEGORIES),
        sparse_threshold=float(sparse),
    )
    return make_pipeline(columns, model)


def ordinal(model):
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    columns = make_column_transformer((encoder, CATEGORIES), remainder="passthrough")
    return make_pipeline(columns, model)


def forest(**settings):
    return ensemble.RandomForestClassifier(6, random_state=0, **settings)


def hist(**settings):
    return ensemble.HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=4, **settings)


def boosting(**settings):
    return ensemble.GradientBoostingClassifier(n_estimators=8, random_state=0, **settings)


def isolation(**settings):
    return ensemble.IsolationForest(n_estimators=7, random_state=0, **settings)


def logistic(*steps):
    return make_pipeline(*steps, LogisticRegression())


def ada():
    tree = DecisionTreeClassifier(max_depth=2)
    return ensemble.AdaBoostClassifier(tree, n_estimators=6, random_state=0)


def bins(encode="onehot"):
    return preprocessing.KBinsDiscretizer(4, encode=encode, strategy="uniform")


def targets():
    """Folds in order, so that a fit is the same every time."""
    encoder = preprocessing.TargetEncoder()
    is_old = isinstance(encoder.get_params().get("shuffle"), bool)
    return encoder.set_params(**{"random_state": 0} if is_old else {"cv": KFold(5)})


def log1p():
    return preprocessing.FunctionTransformer(np.log1p)


def beside(model, numbers, categories="drop", again="drop"):
    """Steps for the numbers and the categories, and for a second look at one number."""
    steps = (make_pipeline(*numbers), NUMBERS), (categories, CATEGORIES), (again, ["hue"])
    return make_pipeline(make_column_transformer(*steps), model)


# By name: how to make it, its table, its number of classes (0 for a detector, 1 for a
# regressor), and the bound on a score's error.
XGBOOST, ROUNDING = 1e-5, 1e-11
SOURCES = {
    "isolation": (isolation, "gaps", 0, 0),
    "isolation, some features": (
        lambda: isolation(max_features=3, contamination=0.1),
        "complete",
        0,
        0,
    ),
    "isolation, encoded": (lambda: encoded(isolation(contamination=0.2)), "mixed", 0, 0),
    "forest": (forest, "gaps", 2, 0),
    "forest, impure": (lambda: forest(min_samples_leaf=3), "gaps", 2, 0),
    "forest, three": (lambda: encoded(forest(class_weight="balanced", max_depth=4)), "mixed", 3, 0),
    "extra trees": (lambda: ensemble.ExtraTreesClassifier(4, random_state=0), "gaps", 3, 0),
    "boosting": (boosting, "complete", 2, 0),
    "boosting, exponential": (lambda: boosting(loss="exponential"), "complete", 2, 0),
    "boosting, three": (lambda: encoded(boosting(n_iter_no_change=1)), "mixed", 3, 0),
    "hist": (hist, "gaps", 2, 0),
    "hist, categories": (lambda: hist(categorical_features=CATEGORIES), "mixed", 3, 0),
    "hist, ordinal": (lambda: ordinal(hist(categorical_features=[0, 1])), "mixed", 2, 0),
    "xgboost": (xgb, "gaps", 2, XGBOOST),
    "xgboost, pruned": (lambda: xgb(tree_method="exact", gamma=1), "gaps", 3, XGBOOST),
    "xgboost, categories": (lambda: xgb(enable_categorical=True), "categorical", 3, XGBOOST),
    "xgboost, sparse": (lambda: encoded(xgb(), sparse=True), "mixed", 2, XGBOOST),
    "xgboost, marker": (lambda: xgb(missing=0), "zeros", 2, XGBOOST),
    "xgboost, dart": (lambda: xgb(booster="dart", rate_drop=0.4), "gaps", 2, XGBOOST),
    "xgboost, parallel": (lambda: xgb(num_parallel_tree=2, subsample=0.7), "gaps", 3, XGBOOST),
    "lightgbm": (lgbm, "gaps", 2, 0),
    "lightgbm, complete": (lambda: lgbm(sigmoid=2), "zeros", 2, 0),
    "lightgbm, categories": (lgbm, "categorical", 3, 0),
    "lightgbm, zeros": (lambda: lgbm(zero_as_missing=True), "zeros", 2, 0),
    "lightgbm, encoded": (lambda: encoded(lgbm(), sparse=True), "mixed", 3, 0),
    "pyod forest": (
        lambda: library("pyod.models.iforest").IForest(7, random_state=0),
        "complete",
        0,
        0,
    ),
    "pyod histograms": (lambda: library("pyod.models.hbos").HBOS("auto"), "complete", 0, ROUNDING),
    "logistic": (lambda: logistic(MinMaxScaler()), "complete", 2, ROUNDING),
    "logistic, encoded": (lambda: encoded(LogisticRegression()), "mixed", 3, ROUNDING),
    "logistic, zeros": (
        lambda: logistic(SimpleImputer(missing_values=0), StandardScaler()),
        "zeros",
        2,
        ROUNDING,
    ),
    "logistic, pca": (lambda: encoded(logistic(PCA(4, whiten=True))), "mixed", 2, ROUNDING),
    "forest, pca": (lambda: make_pipeline(StandardScaler(), PCA(3), forest()), "complete", 2, 0),
    "forest, selected": (
        lambda: make_pipeline(selection.SelectKBest(k=2), forest()),
        "complete",
        3,
        0,
    ),
    "linear svc": (lambda: encoded(svm.LinearSVC()), "mixed", 3, ROUNDING),
    "svc, sparse": (lambda: encoded(svm.SVC(kernel="linear"), sparse=True), "mixed", 2, ROUNDING),
    "sgd": (lambda: encoded(linear_model.SGDClassifier(random_state=0)), "mixed", 2, ROUNDING),
    "ridge": (linear_model.RidgeClassifier, "complete", 2, ROUNDING),
    "discriminant": (LinearDiscriminantAnalysis, "complete", 3, ROUNDING),
    "ada": (ada, "complete", 2, 0),
    "ada, three": (lambda: encoded(ada()), "mixed", 3, 0),
    "scorecard": (
        lambda: beside(
            LogisticRegression(),
            [SimpleImputer(), log1p(), bins()],
            targets(),
            SimpleImputer(add_indicator=True),
        ),
        "mixed",
        2,
        ROUNDING,
    ),
    "scorecard, zeros": (
        lambda: logistic(SimpleImputer(missing_values=0), bins("ordinal")),
        "zeros",
        3,
        ROUNDING,
    ),
    "xgboost, bins": (lambda: make_pipeline(bins(), xgb()), "complete", 2, XGBOOST),
    "forest, bins": (
        lambda: beside(
            forest(),
            [SimpleImputer(), bins("ordinal")],
            targets(),
            "passthrough",
        ),
        "mixed",
        3,
        0,
    ),
    "boosting, indicators": (
        lambda: make_pipeline(make_union(SimpleImputer(), MissingIndicator()), boosting()),
        "gaps",
        2,
        0,
    ),
    "lightgbm, log": (lambda: make_pipeline(log1p(), StandardScaler(), lgbm()), "gaps", 2, 0),
    "hist, power": (lambda: make_pipeline(preprocessing.PowerTransformer(), hist()), "gaps", 2, 0),
    "forest, box-cox": (
        lambda: make_pipeline(preprocessing.PowerTransformer("box-cox"), forest()),
        "gaps",
        2,
        0,
    ),
    "xgboost, quantiles": (
        lambda: make_pipeline(
            preprocessing.QuantileTransformer(n_quantiles=50, output_distribution="normal"), xgb()
        ),
        "gaps",
        2,
        XGBOOST,
    ),
    "value tree": (lambda: DecisionTreeRegressor(max_depth=4, random_state=0), "gaps", 1, 0),
    "value forest": (
        lambda: ensemble.RandomForestRegressor(3, max_depth=4, random_state=0),
        "gaps",
        1,
        0,
    ),
    "value boosting": (
        lambda: encoded(
            ensemble.GradientBoostingRegressor(loss="huber", n_estimators=5, random_state=0)
        ),
        "mixed",
        1,
        0,
    ),
    "value hist": (lambda: ensemble.HistGradientBoostingRegressor(max_iter=5), "categorical", 1, 0),
    "value hist, gamma": (
        lambda: ensemble.HistGradientBoostingRegressor(loss="gamma", max_iter=5),
        "gaps",
        1,
        ROUNDING,
    ),
    "value xgboost": (lambda: xgb("XGBRegressor", max_depth=3), "gaps", 1, XGBOOST),
    "value lightgbm": (lambda: lgbm("LGBMRegressor", num_leaves=6), "categorical", 1, 0),
    "value ridge": (lambda: encoded(linear_model.Ridge()), "mixed", 1, ROUNDING),
    "value svr": (lambda: encoded(svm.SVR(kernel="linear")), "mixed", 1, ROUNDING),
    "value tweedie": (
        lambda: make_pipeline(bins(), linear_model.TweedieRegressor(power=1.5)),
        "complete",
        1,
        ROUNDING,
    ),
    "centroids": (lambda: encoded(NearestCentroid()), "mixed", 3, None),
    "centroids, priors": (lambda: NearestCentroid(priors=[0.8, 0.2]), "complete", 2, None),
}


@cache
def fitted(name):
    make, kind, classes, _ = SOURCES[name]
    X, y = table(kind)
    if name.startswith("pyod"):
        X = X.to_numpy()
    y = {1: y + np.linspace(1, 2, len(y)), 3: y}.get(classes, (y == 2).astype(int))
    return make().fit(X, y) if classes else make().fit(X), X


@cache
def converted(name):
    return to_rules(fitted(name)[0])


def source_scores(model, X):
    """The model's own numbers: those that the rules' sums are, or that their link gives."""
    if hasattr(model, "steps"):
        return source_scores(model[-1], model[:-1].transform(X))
    kind = type(model).__name__
    if kind == "XGBClassifier":
        return model.predict(X, output_margin=True)
    if kind == "LGBMClassifier":
        return model.predict(X, raw_score=True)
    if kind == "IsolationForest":
        return model.score_samples(X)
    return getattr(model, "decision_function", getattr(model, "predict_proba", None))(X)
