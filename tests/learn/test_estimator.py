import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_iris

from rulebox import SphereClassifier, SphereDetector
from rulebox.rules.rulefile import encode_rules

X, CODES = load_iris(return_X_y=True, as_frame=True)
FAR = X.head(1) + 100


@pytest.mark.parametrize(
    ("classes", "unknown"),
    [
        (["a", "b", "c"], "unknown"),
        ([0, 2, 5], -1),
        ([-3, -1, 4], -4),
        ([1.0, 2.0, 3.0], -1.0),
        ([False, True, True], -1),
    ],
)
def test_labels_and_the_unknown_label_keep_their_types(classes, unknown):
    model = SphereClassifier().fit(X, np.array(classes)[CODES])
    answers = model.predict(pd.concat([X.head(1), FAR])).tolist()
    assert [(a, type(a)) for a in answers] == [(a, type(a)) for a in (classes[0], unknown)]
    assert model.classes_.tolist() == sorted(set(classes))


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (np.array(["a", "b", "unknown"])[CODES], "set unknown_label"),
        (np.array([0.5, 1.5, 2.5])[CODES], "continuous measurements"),
        (np.array(["a", "b", None])[CODES], "50 of the labels are missing"),
        (CODES[:10], "150 rows but y has 10"),
    ],
)
def test_unusable_labels_are_refused_with_their_cause(labels, cause):
    with pytest.raises(ValueError, match=cause):
        SphereClassifier().fit(X, labels)


@pytest.mark.parametrize("mask", [[True] * 150, [False] * 3, [-1] * 150])
def test_an_unusable_outlier_mask_is_refused(mask):
    with pytest.raises(ValueError, match="outlier"):
        SphereDetector().fit(X, is_outlier=mask)


def test_pandas_and_polars_give_the_same_rule_file():
    files = {encode_rules(SphereDetector().fit(t).rules_) for t in (X, pl.DataFrame(dict(X)))}
    assert len(files) == 1


def test_a_class_unseen_in_training_scores_as_right_when_rejected():
    model = SphereClassifier().fit(X, CODES)
    assert (model.score(FAR, [9]), model.score(FAR, [0])) == (1.0, 0.0)


def test_a_pickle_names_only_the_public_class_path():
    content = pickle.dumps(SphereDetector().fit(X))
    assert b"rulebox." not in content
    assert pickle.loads(content).predict(FAR).tolist() == [-1]


def test_a_newer_pickled_state_is_refused_by_version():
    state = SphereDetector().fit(X).__getstate__() | {"version": 2}
    with pytest.raises(ValueError, match="format version 2"):
        SphereDetector().__setstate__(state)


def test_a_mask_passed_as_y_is_warned_of():
    with pytest.warns(UserWarning, match=r"ignores y.*is_outlier=mask"):
        SphereDetector().fit(X, CODES != 0)
