"""Cut-offs, adverse classes and the wrappers that move a threshold, against scikit-learn."""

import json
import pickle
from functools import partial

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import f1_score, fbeta_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.tree import DecisionTreeClassifier

import rulebox
from rulebox.engine.evaluator import evaluator
from rulebox.rules import decode_rules, encode_rules
from tests.convert.sources import SOURCES, encoded, fitted, table


@pytest.mark.parametrize("name", ["forest", "forest, impure", "boosting", "hist", "lightgbm"])
def test_a_cut_off_is_a_probability_and_a_row_exactly_on_it_reaches_it(name):
    model, X = fitted(name)
    chances = model.predict_proba(X)[:, 1]
    inner = np.unique(chances[(chances > 0) & (chances < 1)])
    for cutoff in inner[:: max(1, len(inner) // 4)]:
        found = rulebox.to_rules(model, cutoff=cutoff).predict(X)
        # Libraries compute exp in their own ways, so only a forest's share is exact.
        clear = np.abs(chances - cutoff) > (-1 if name.startswith("forest") else 1e-15)
        assert found[clear].tolist() == (chances >= cutoff)[clear].tolist()


def test_a_detectors_cut_off_is_in_its_own_units():
    model, X = fitted("isolation")
    cutoff = np.sort(model.score_samples(X))[40]
    accepted = rulebox.to_rules(model, cutoff=cutoff).accepts(X)
    assert accepted.tolist() == (model.score_samples(X) >= cutoff).tolist()
    model, X = fitted("pyod forest")
    cutoff = np.sort(model.decision_function(X))[140]
    accepted = rulebox.to_rules(model, cutoff=cutoff).accepts(X)
    assert accepted.tolist() == (model.decision_function(X) <= cutoff).tolist()


@pytest.mark.parametrize(
    ("name", "cutoff", "message"),
    [
        ("isolation", 0.5, "between -1 and 0"),
        ("boosting", 50, "between 0 and 1"),
        ("boosting", float("nan"), "finite number"),
        ("extra trees", 0.5, "largest of 3 scores"),
    ],
)
def test_a_cut_off_that_cannot_be_meant_is_refused(name, cutoff, message):
    with pytest.raises(ValueError, match=message):
        rulebox.to_rules(fitted(name)[0], cutoff=cutoff)


WRAPPERS = {
    "fixed": lambda model: FixedThresholdClassifier(model, threshold=0.3),
    "auto": FixedThresholdClassifier,
    "first class": lambda model: FixedThresholdClassifier(model, threshold=0.8, pos_label="bad"),
    "tuned": lambda model: TunedThresholdClassifierCV(model, cv=2, thresholds=9),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", ["forest, impure", "hist", "logistic"])
def test_a_wrappers_threshold_is_followed_live_and_from_a_file(name, wrapper, tmp_path):
    X, y = table(SOURCES[name][1])
    model = WRAPPERS[wrapper](SOURCES[name][0]()).fit(X, np.where(y == 2, "good", "bad"))
    rules = rulebox.to_rules(model)
    assert rules.predict(X).tolist() == model.predict(X).tolist()
    (path := tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    assert encode_rules(rulebox.load_rules(path)) == encode_rules(rules)


CALIBRATED = {
    "tree": (lambda: DecisionTreeClassifier(max_depth=3, random_state=0), "gaps", 2, 0),
    "huber": (
        lambda: encoded(SGDClassifier("modified_huber", alpha=0.1, random_state=0)),
        "mixed",
        2,
        0,
    ),
    **{name: SOURCES[name] for name in ("forest, impure", "ada", "ridge", "xgboost", "lightgbm")},
}


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("name", CALIBRATED)
def test_a_calibration_gives_the_probability_and_the_cut_off(name, method, tmp_path):
    make, kind, _, _ = CALIBRATED[name]
    X, y = table(kind)
    frozen = FrozenEstimator(make().fit(X[::2], y[::2] == 2))
    model = CalibratedClassifierCV(frozen, method=method, cv=2).fit(X[1::2], y[1::2] == 2)
    rules, chances = rulebox.to_rules(model), model.predict_proba(X)[:, 1]
    bound = 1e-4 if name == "xgboost" else 1e-12
    np.testing.assert_allclose(rules.scoring.link.of(rules.score(X)), chances, 0, bound)
    assert rules.predict(X).tolist() == model.predict(X).tolist()
    moved = FixedThresholdClassifier(FrozenEstimator(model), threshold=0.3001).fit(X, y == 2)
    for each in (rulebox.to_rules(model, cutoff=0.3001), rulebox.to_rules(moved)):
        assert each.predict(X).tolist() == (chances >= 0.3001).tolist()
    (path := tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    assert rulebox.load_rules(path) == rules == decode_rules(encode_rules(rules))


@pytest.mark.parametrize(("name", "adverse"), [("hist", 0), ("hist", 1), ("extra trees", 1)])
def test_an_adverse_class_keeps_its_label_and_gains_reasons(name, adverse):
    model, X = fitted(name)
    decided = evaluator(rulebox.to_rules(model, adverse=adverse)).decide(X)
    assert decided.label.tolist() == model.predict(X).tolist()
    assert (decided.label != adverse).tolist() == decided.accepted.tolist()
    assert set(decided.feature[~decided.accepted]) <= set(X.columns)
    assert len(set(decided.feature[~decided.accepted])) > 1


def cost(truth, answers, pos_label=1):
    return -np.mean((answers == pos_label) != (truth == pos_label))


@pytest.mark.parametrize(
    "scoring",
    [
        "recall",
        "f1",
        "f1_macro",
        "balanced_accuracy",
        make_scorer(f1_score, pos_label=2),
        make_scorer(partial(f1_score, pos_label=2)),
        make_scorer(partial(fbeta_score, beta=2)),
        make_scorer(cost),
    ],
)
def test_a_tuned_threshold_is_on_the_class_that_its_metric_takes_as_positive(scoring, tmp_path):
    X, y = table("complete")
    model = TunedThresholdClassifierCV(SOURCES["logistic"][0](), scoring=scoring, thresholds=9)
    model.set_params(cv=2).fit(X, np.where(y == 2, 2, 1))
    rules = rulebox.to_rules(model)
    assert rules.predict(X).tolist() == model.predict(X).tolist()
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    if getattr(scoring, "_score_func", None) is cost:
        with pytest.raises(ValueError, match="pos_label"):
            rulebox.load_rules(tmp_path / "model.pkl")
    else:
        assert rulebox.load_rules(tmp_path / "model.pkl") == rules


def test_an_edit_by_hand_withholds_what_was_true_of_the_model_but_a_new_cut_off_does_not():
    X, y = table("complete")
    tree = rulebox.to_rules(DecisionTreeClassifier(max_depth=2).fit(X, y))
    document = json.loads(encode_rules(tree))
    document["rules"][0]["region"]["conditions"][0]["high"] = -1.0
    edited = decode_rules(json.dumps(document))
    assert all(rule.support for rule in tree.rules)
    assert not any(rule.support for rule in edited.rules) and not edited.provenance.notes
    score = decode_rules(encode_rules(rulebox.to_rules(fitted("hist")[0])))
    moved = rulebox.to_rules(score, cutoff=0.3)
    assert moved.provenance.notes[:-1] == score.provenance.notes and not moved.provenance.edits
    by_hand = encode_rules(score).replace('"cutoff": 0.0', '"cutoff": 1.0')
    assert decode_rules(by_hand).provenance.is_stale
