"""A converter refuses, by name, whatever setting or key it does not understand."""

import json
import lzma
import pickle
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rulebox import load_rules, to_rules
from rulebox.convert import converters, pipelines, refusals
from rulebox.convert.estimator_view import Record
from tests.convert.sources import fitted, forest, lgbm, table, xgb

RELEASES = Path(__file__).with_name("releases")
X, Y = table("complete")


def test_every_supported_class_lists_its_settings():
    models = {key for key in converters._CONVERTERS if not key.startswith("rulebox.")}
    steps = {*pipelines._TRANSFORMERS, *pipelines._SEARCHES, *pipelines._THRESHOLDS}
    steps |= {*pipelines._PIPELINES, pipelines._UNION, pipelines._CALIBRATION}
    assert (models | steps) - refusals._UNDERSTOOD.keys() == {"xgboost.Booster", "lightgbm.Booster"}


def nested():
    columns = make_column_transformer((StandardScaler(), ["ash", "hue"]))
    search = GridSearchCV(forest(), {"max_depth": [2]}, cv=2)
    return make_pipeline(columns, FixedThresholdClassifier(search)).fit(X, Y == 2)


PARTS = {
    "Pipeline": lambda model: model,
    "ColumnTransformer": lambda model: model[0],
    "StandardScaler": lambda model: model[0].transformers_[0][1],
    "FixedThresholdClassifier": lambda model: model[1],
    "GridSearchCV": lambda model: model[1].estimator_,
    "RandomForestClassifier": lambda model: model[1].estimator_.best_estimator_,
}


def as_if_new(estimator, value):
    """Give it a setting as the constructor of a later release would."""
    estimator.__dict__ = {"novelty": None, **vars(estimator), "_sklearn_version": "2.0.0"}
    estimator.novelty = value


@pytest.fixture(scope="module")
def whole():
    return nested()


@pytest.mark.parametrize("part", PARTS)
def test_a_new_setting_anywhere_is_refused_unless_it_is_switched_off(part, whole):
    model = deepcopy(whole)
    for off in (None, False, "deprecated"):
        as_if_new(PARTS[part](model), off)
        assert to_rules(model).predict(X).tolist() == whole.predict(X).tolist()
    as_if_new(PARTS[part](model), 0.5)
    with pytest.raises(ValueError, match=f"the {part} uses 'novelty'"):
        to_rules(model)


@pytest.mark.parametrize(
    "name", ["logistic", "hist", "xgboost", "lightgbm", "pyod forest", "pyod histograms"]
)
def test_each_library_is_held_to_it_but_what_an_owner_attaches_is_harmless(name, tmp_path):
    original, rows = fitted(name)
    model = deepcopy(original)
    model.threshold, model.team, model.shape = 0.3, "risk", [1, 2]
    (path := tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    for rules in (to_rules(model), load_rules(path)):
        assert (rules.predict(rows) == to_rules(original).predict(rows)).all()
        assert "'threshold' (0.3), which its library ignores" in rules.provenance.notes[-1]
    as_if_new(model, "on")
    with pytest.raises(ValueError, match="'novelty'"):
        to_rules(model)


def test_a_setting_given_beside_the_named_ones_is_checked_too():
    with pytest.raises(ValueError, match="'pred_early_stop'"):
        to_rules(lgbm(pred_early_stop=True).fit(X, Y))
    with pytest.raises(ValueError, match="'pred_early_stop'"):
        to_rules(lgbm().fit(X, Y).set_params(pred_early_stop=True))
    with pytest.raises(ValueError, match="'novelty'"):
        to_rules(xgb(novelty=3, verbosity=0).fit(X, Y))
    for model in (lgbm(pred_early_stop=False, lambda_l1=1), xgb(eta=0.5, silent=True, verbosity=0)):
        assert (to_rules(clone(model).fit(X, Y)).predict(X) == model.fit(X, Y).predict(X)).all()


def saved(pattern):
    return lzma.decompress(max(RELEASES.glob(pattern)).read_bytes()).decode()


@pytest.mark.parametrize(
    "place",
    [
        "",
        "learner",
        "learner learner_model_param",
        "learner objective reg_loss_param",
        "learner gradient_booster",
        "learner gradient_booster model",
        "learner gradient_booster model gbtree_model_param",
        "learner gradient_booster model trees 3",
        "learner gradient_booster model trees 3 tree_param",
    ],
)
def test_a_new_key_in_xgboosts_file_is_refused(place, tmp_path):
    part = document = json.loads(saved("xgboost-*/plain.json.xz"))
    for key in place.split():
        part = part[int(key) if key.isdecimal() else key]
    part["novelty"] = [0.5]
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="XGBoost model uses 'novelty'"):
        load_rules(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("\nlabel_index", "\nnovelty\nlabel_index", "'novelty'"),
        ("\nshrinkage", "\nnovelty=1 2\nshrinkage", "'novelty'"),
        ("sigmoid:1", "sigmoid:1 novelty", "'novelty'"),
        ("version=v4", "version=v5", "the version 'v5'"),
        ("decision_type=2", "decision_type=18", "the decision_type 18"),
    ],
)
def test_a_new_key_in_lightgbms_file_is_refused(old, new, named, tmp_path):
    (tmp_path / "model.txt").write_text(saved("lightgbm-*/plain.txt.xz").replace(old, new, 1))
    with pytest.raises(ValueError, match=f"LightGBM model uses {named}"):
        load_rules(tmp_path / "model.txt")


def test_a_new_field_in_a_trees_nodes_is_refused():
    from numpy.lib.recfunctions import append_fields

    model = pickle.loads(pickle.dumps(fitted("hist")[0]))
    tree = model._predictors[0][0]
    tree.nodes = append_fields(tree.nodes, "novelty", np.ones(len(tree.nodes)), usemask=False)
    with pytest.raises(ValueError, match="'novelty'"):
        to_rules(model)


def test_what_was_attached_before_the_fit_is_a_setting_only_in_an_untested_release():
    attributes = {"novelty": [1, 2]} | vars(fitted("logistic")[0][-1])
    name = "sklearn.linear_model.LogisticRegression"
    to_rules(Record(name, (), attributes | {"_sklearn_version": "1.10.0"}))
    with pytest.raises(ValueError, match="'novelty'"):
        to_rules(Record(name, (), attributes | {"_sklearn_version": "2.0.0"}))
