"""Small models of each library, made in ways that every release since 2021 understands.

Run as a script, it saves them with their own answers. It must run on Python 3.9, without rulebox.
"""

import json
import lzma
import pickle
import re
import shutil
import tempfile
import warnings
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from scipy.sparse import csr_matrix
from sklearn import ensemble, linear_model, model_selection, preprocessing, svm
from sklearn import feature_selection as selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.covariance import EllipticEnvelope
from sklearn.decomposition import PCA
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

NUMBERS = ["heat", "load", "stops"]


def table(rows, seed):
    """Rounded measurements, and a number that each column has a say in."""
    rng = np.random.RandomState(seed)  # Its numbers never change between releases of numpy.
    X = pd.DataFrame(
        {
            "heat": rng.normal(50, 2, rows).round(1),
            "load": rng.normal(0, 1, rows).round(1),
            "stops": rng.randint(4, size=rows).astype(float),
            "wear": np.where(rng.rand(rows) < 0.25, np.nan, rng.normal(0, 1, rows).round(1)),
            "size": rng.choice([10, 20, 30, 40, 50], rows),
            "site": rng.choice(["north", "south", "east", "west"], rows).astype(object),
        }
    )
    X["town"] = X["site"].map({"north": "Nîmes", "south": "東京", "east": "Bonn", "west": "Åre"})
    X["code"] = X["size"] * 1000
    X["gap"] = X["stops"].mask(X["wear"].isna())
    signal = (X["heat"] - 50) / 2 - X["load"] + 2 * (X["stops"] == 0) + X["wear"].fillna(-2)
    signal += 2 * X["size"].isin([20, 50]) - 2 * (X["site"] == "south")
    return X, (signal + rng.normal(0, 0.5, rows)).to_numpy()


TRAINING, SIGNAL = table(400, 0)
ROWS = table(80, 1)[0]
TWO, THREE = (SIGNAL > 0.3).astype(int), np.digitize(SIGNAL, [-0.7, 1.2])
AMOUNTS = np.exp(SIGNAL / 4)


@dataclass
class Case:
    """A fitted model, and ``rows`` as its library takes them. rulebox is given `ROWS`."""

    model: object
    rows: object
    columns: list
    options: dict = field(default_factory=dict)
    before: object = None
    refusal: str = ""
    own_file: str = ""


def fitted(model, columns=NUMBERS, y=TWO, form=lambda X: X, fit=None, **more):
    model.fit(form(TRAINING[columns]), y, **fit or {})
    return Case(model, form(ROWS[columns]), columns, **more)


def as_categories(*names, ordered=False):
    kinds = {n: pd.CategoricalDtype(sorted(set(TRAINING[n])), ordered) for n in names}
    return lambda X: X.astype(kinds)


def as_unsigned(X):
    return X.assign(code=X["code"].astype(np.uint16).astype("category"))


def in_float32(X):
    return X.astype(np.float32)


def release(library):
    version = import_module(library).__version__
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def encoded(model, sparse=False):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    steps = (numbers, [*NUMBERS, "wear"]), (OneHotEncoder(handle_unknown="ignore"), ["site"])
    return make_pipeline(make_column_transformer(*steps, sparse_threshold=float(sparse)), model)


def calibrated(model, method):
    return CalibratedClassifierCV(model, method=method, cv=2, ensemble=False)


def xgboost_cases():
    import xgboost

    def make(kind=xgboost.XGBClassifier, **settings):
        usual = {"n_estimators": 5, "max_depth": 3, "n_jobs": 1, "verbosity": 0}
        return kind(**{**usual, "tree_method": "hist", **settings})

    gaps, version = [*NUMBERS, "wear"], release("xgboost")
    yield "plain", fitted(make(), gaps, own_file="json")
    yield "three", fitted(make(tree_method="exact", gamma=1), gaps, THREE, own_file="json")
    yield "dart", fitted(make(booster="dart", rate_drop=0.5), gaps, own_file="json")
    yield "forest", fitted(make(xgboost.XGBRFClassifier), gaps, THREE, own_file="json")
    yield "marker", fitted(make(missing=2), gaps, own_file="json" if version < (2, 0) else "")
    yield "sparse", fitted(make(), form=csr_matrix, options={"zeros_missing": True})
    yield "encoded", fitted(encoded(make(), sparse=True), [*gaps, "site"])
    columns = make_column_transformer(
        (OneHotEncoder(), ["site"]), remainder="passthrough", sparse_threshold=1
    )
    filled = make_pipeline(columns, SimpleImputer(strategy="constant", fill_value=0), make())
    yield "filled", fitted(filled, [*gaps, "site"])
    scaled = make_pipeline(StandardScaler(), make(n_estimators=12, max_depth=4))
    yield "float32", fitted(scaled, gaps, form=in_float32)
    yield "calibrated", fitted(calibrated(make(), "sigmoid"), gaps)
    for name in ("reg:squarederror", "count:poisson", "reg:tweedie", "reg:pseudohubererror"):
        model = make(xgboost.XGBRegressor, objective=name)
        yield name[name.index(":") + 1 :], fitted(model, gaps, AMOUNTS, own_file="json")
    stopping = {"early_stopping_rounds": 2}
    fit = {"eval_set": [(TRAINING[NUMBERS][:60], np.roll(THREE[:60], 1))], "verbose": False}
    if version < (1, 6):
        stopping, fit = {}, {**fit, **stopping}
        words = np.array(["low", "mid", "high"])[THREE]
        yield "words", fitted(make(), gaps, words, own_file="json")
        yield "from-one", fitted(make(), gaps, TWO + 1, own_file="json")
    model = make(n_estimators=20, num_parallel_tree=2, **stopping)
    yield "stopped", fitted(model, y=THREE, fit=fit, own_file="json")
    for name in ("size", "site", "town") if version >= (1, 6) else ():
        model = make(enable_categorical=True)
        case = fitted(model, [name, *NUMBERS], form=as_categories(name), own_file="ubj")
        if version < (3, 1):
            case.refusal, case.before = "--before", OrdinalEncoder().fit(TRAINING[[name]])
        elif version < (3, 4) and name == "town":
            case.refusal = "not ASCII"
        yield name, case
    if version >= (3, 4):
        model = make(enable_categorical=True)
        yield "unsigned", fitted(model, ["code", *NUMBERS], form=as_unsigned, own_file="ubj")


def lightgbm_cases():
    import lightgbm

    def make(kind=lightgbm.LGBMClassifier, **settings):
        usual = {"n_estimators": 5, "num_leaves": 6, "learning_rate": 0.5, "n_jobs": 1}
        return kind(**{**usual, "verbose": -1, **settings})

    gaps, kinds = [*NUMBERS, "wear"], [*NUMBERS, "size", "town"]
    yield "plain", fitted(make(), gaps, own_file="txt")
    yield "words", fitted(make(), gaps, np.array(["low", "mid", "high"])[THREE])
    yield "zeros", fitted(make(zero_as_missing=True), gaps)
    yield "dart", fitted(make(boosting_type="dart", skip_drop=0), gaps)
    yield "forest", fitted(make(boosting_type="rf", subsample=0.7, subsample_freq=1), gaps)
    yield "encoded", fitted(encoded(make(), sparse=True), [*gaps, "site"], THREE)
    model = make(min_data_per_group=5)
    yield "categories", fitted(model, kinds, form=as_categories("size", "town"), own_file="txt")
    yield "ordered", fitted(make(), kinds, form=as_categories("size", "town", ordered=True))
    fit = {"categorical_feature": ["stops"]}
    yield "undeclared", fitted(make(), kinds[:-1], form=as_categories("size"), fit=fit)
    yield "float32", fitted(make_pipeline(StandardScaler(), make()), gaps, form=in_float32)
    yield "calibrated", fitted(calibrated(make(), "sigmoid"), gaps)
    for name in ("regression", "tweedie"):
        model = make(lightgbm.LGBMRegressor, objective=name)
        yield name, fitted(model, gaps, AMOUNTS, own_file="txt")


def sklearn_cases():
    tree = DecisionTreeClassifier(max_depth=4, random_state=0)
    mixed, few = [*NUMBERS, "wear", "site"], {"n_estimators": 3, "random_state": 0}

    def after(*steps):
        return make_pipeline(*steps, sklearn.clone(tree))

    yield "tree", fitted(encoded(sklearn.clone(tree)), mixed, THREE)
    yield (
        "ordinal",
        fitted(after(OrdinalEncoder(), SimpleImputer(strategy="constant", fill_value=-5)), ["gap"]),
    )
    yield "forest", fitted(ensemble.RandomForestClassifier(max_depth=3, **few))
    yield "extra", fitted(ensemble.ExtraTreesClassifier(max_depth=3, **few), y=THREE)
    boosting = ensemble.GradientBoostingClassifier(learning_rate=0.5, **few)
    yield "boosting", fitted(boosting)
    hist = ensemble.HistGradientBoostingClassifier(
        max_iter=3, max_depth=3, learning_rate=0.5, categorical_features=[2]
    )
    yield "hist", fitted(hist, [*NUMBERS, "wear"])
    yield "isolation", fitted(ensemble.IsolationForest(max_samples=16, **few))
    yield "envelope", fitted(EllipticEnvelope(contamination=0.3, random_state=0))
    yield "logistic", fitted(encoded(linear_model.LogisticRegression()), mixed)
    searched = linear_model.LogisticRegressionCV(Cs=2, cv=2)
    yield "searched", fitted(make_pipeline(preprocessing.RobustScaler(), PCA(2), searched))
    yield "centroids", fitted(make_pipeline(preprocessing.MaxAbsScaler(), NearestCentroid()))
    yield "grid", fitted(model_selection.GridSearchCV(tree, {"max_depth": [2, 3]}, cv=2))
    yield "float32", fitted(after(preprocessing.MinMaxScaler()), form=in_float32)
    rankers = {
        "net": linear_model.ElasticNetCV(l1_ratio=[1.0], cv=2),
        "saga": linear_model.LogisticRegression(penalty="elasticnet", l1_ratio=1, solver="saga")
        if release("sklearn") < (1, 8)
        else linear_model.LogisticRegression(l1_ratio=1, solver="saga"),
    }
    for name, ranker in rankers.items():
        yield name, fitted(after(StandardScaler(), selection.SelectFromModel(ranker)))
    eliminator = selection.RFE(tree, n_features_to_select=2)
    yield "selected", fitted(after(selection.SelectKBest(k=3), eliminator), [*NUMBERS, "size"])
    yield from later_sklearn_cases(after, mixed, few)
    if release("sklearn") >= (1, 5):
        model = linear_model.LogisticRegression()
        tuned = model_selection.TunedThresholdClassifierCV(model, scoring="f1", cv=2)
        yield "tuned", fitted(tuned, y=TWO + 1)
    if release("sklearn") >= (1, 6):
        # Whether an unseen category joins the rare ones changed in 1.8.
        model = after(OneHotEncoder(handle_unknown="warn", min_frequency=5))
        model.fit(pd.DataFrame({"stops": [0.0] * 9 + [1.0] * 9 + [2.0]}), [0] * 18 + [1])
        yield "unseen", Case(model, ROWS[["stops"]], ["stops"])


def later_sklearn_cases(after, mixed, few):
    """Calibrations, other classifiers, bins, curves and regressors."""
    forest = ensemble.RandomForestClassifier(max_depth=3, **few)
    hist = ensemble.HistGradientBoostingClassifier(max_iter=3, max_depth=3)
    yield "sigmoid-forest", fitted(calibrated(forest, "sigmoid"))
    yield "sigmoid-hist", fitted(calibrated(hist, "sigmoid"))
    yield "isotonic-hist", fitted(calibrated(hist, "isotonic"))
    yield (
        "isotonic-ridge",
        fitted(calibrated(linear_model.RidgeClassifier(solver="svd"), "isotonic")),
    )
    yield "svc", fitted(encoded(svm.SVC(kernel="linear"), sparse=True), mixed)
    sgd = linear_model.SGDClassifier("modified_huber", alpha=0.1, random_state=0)
    yield "sgd", fitted(encoded(sgd), mixed)
    yield "ada", fitted(ensemble.AdaBoostClassifier(**few))
    if release("sklearn") < (1, 6):
        yield "samme", fitted(ensemble.AdaBoostClassifier(algorithm="SAMME", **few))
    bins = preprocessing.KBinsDiscretizer(4)
    yield "scorecard", fitted(make_pipeline(bins, linear_model.LogisticRegression()))
    curves = preprocessing.PowerTransformer(), preprocessing.QuantileTransformer(n_quantiles=20)
    yield "curves", fitted(after(*curves))
    log = preprocessing.FunctionTransformer(np.log1p)
    yield (
        "log",
        fitted(after(log, make_union(SimpleImputer(), MissingIndicator())), ["heat", "gap"]),
    )
    if release("sklearn") >= (1, 3):
        y = THREE if release("sklearn") >= (1, 4) else TWO
        yield "targets", fitted(after(preprocessing.TargetEncoder()), ["site", "gap"], y)
    regressors = {
        "forest": ensemble.RandomForestRegressor(max_depth=3, **few),
        "boosting": ensemble.GradientBoostingRegressor(**few),
        "hist": ensemble.HistGradientBoostingRegressor("poisson", max_iter=3, max_depth=3),
        "linear": linear_model.LinearRegression(),
        "tweedie": linear_model.TweedieRegressor(power=1.5),
    }
    for name, model in regressors.items():
        yield f"value-{name}", fitted(model, y=AMOUNTS)


def imblearn_cases():
    from imblearn import over_sampling, pipeline, under_sampling

    samplers = over_sampling.SMOTE(random_state=0), under_sampling.TomekLinks()
    model = pipeline.make_pipeline(StandardScaler(), *samplers, linear_model.LogisticRegression())
    yield "resampled", fitted(model)
    yield "calibrated", fitted(calibrated(model, "isotonic"))


def pyod_cases():
    from pyod.models.hbos import HBOS
    from pyod.models.iforest import IForest

    forest = IForest(n_estimators=3, max_samples=16, contamination=0.3, random_state=0)
    yield "forest", fitted(forest, y=None, form=np.asarray)
    yield "histograms", fitted(HBOS(contamination=0.3), y=None, form=np.asarray)


CASES = {
    "xgboost": xgboost_cases,
    "lightgbm": lightgbm_cases,
    "sklearn": sklearn_cases,
    "pyod": pyod_cases,
    "imblearn": imblearn_cases,
}


def save(library, folder):
    """Write each model, compressed, and answers.json with what its library says of `ROWS`."""
    answers = {}
    for name, case in CASES[library]():
        files = {f"{name}.pkl.xz": pickle.dumps(case.model, protocol=4)}
        if case.own_file:
            with tempfile.TemporaryDirectory() as scratch:
                path = Path(scratch, f"{name}.{case.own_file}")
                getattr(case.model, "booster_", case.model).save_model(str(path))
                files[f"{path.name}.xz"] = path.read_bytes()
        answers[name] = {"files": list(files), **_answers(case)}
        if case.before is not None:
            answers[name]["before"] = f"{name}.before.xz"
            files[f"{name}.before.xz"] = pickle.dumps(case.before, protocol=4)
        for file, content in files.items():
            (folder / file).write_bytes(lzma.compress(content, preset=1))
    lines = [f"{json.dumps(name)}: {json.dumps(each)}" for name, each in answers.items()]
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _answers(case):
    found = {"columns": case.columns, "options": case.options, "refusal": case.refusal}
    labels = case.model.predict(case.rows)
    if labels.dtype.kind == "f":
        return {**found, "values": labels.astype(float).round(5).tolist()}
    found["labels"] = labels.tolist()
    if len(getattr(case.model, "classes_", ())) == 2 and hasattr(case.model, "predict_proba"):
        chances = case.model.predict_proba(case.rows)[:, 1].astype(float)
        found["chances"] = chances.round(5).tolist()
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for library in filter(find_spec, CASES):
        module = import_module("pyod.version" if library == "pyod" else library)
        folder = Path(__file__).with_name(f"{library}-{module.__version__}")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        save(library, folder)
        print("Wrote", folder.name)
