import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import is_classifier
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score

from rulebox import (
    BoxClassifier,
    BoxDetector,
    DensityBoxDetector,
    SphereClassifier,
    SphereDetector,
    save_rules,
    to_python,
    to_sql,
)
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
    ],
)
def test_labels_and_the_unknown_label_keep_their_types(classes, unknown, brief_tuning):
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


@pytest.mark.parametrize("learner", [BoxDetector, SphereDetector, SphereClassifier])
def test_copies_of_rows_change_neither_the_rules_nor_what_is_set_aside(learner):
    rows = np.random.default_rng(0).normal(size=(60, 8))
    once, thrice = (
        learner(contamination=0.05).fit(np.tile(rows, (n, 1)), np.arange(60 * n) % 2)
        for n in (1, 3)
    )
    assert [r.region for r in thrice.rules_.rules] == [r.region for r in once.rules_.rules]
    assert thrice.rules_.provenance.coverage == once.rules_.provenance.coverage
    assert thrice.set_aside_.tolist() == [at + n for n in (0, 60, 120) for at in once.set_aside_]
    assert "leaves 60 of the 180 rows" in thrice.rules_.provenance.notes[0]


@pytest.mark.parametrize("columns", [1, 2, 4])
def test_rows_that_repeat_by_chance_all_count(columns):
    counts = np.random.default_rng(0).poisson(3, size=(400, columns))
    assert BoxDetector().fit(counts).rules_.provenance.coverage.rows == 400


def test_masked_values_are_missing():
    model = BoxDetector().fit(X.to_numpy())
    rows = np.ma.array(X.to_numpy()[[70, 70]], mask=[[0, 0, 0, 0], [0, 1, 0, 0]])
    assert model.predict(rows).tolist() == [1, -1]
    assert model.rules_.accepts(rows).tolist() == [True, False]


def test_a_lazy_frame_and_an_estimator_in_place_of_rules_get_their_remedies():
    model = BoxDetector().fit(X)
    with pytest.raises(ValueError, match=r"X\.collect"):
        model.rules_.accepts(pl.from_dict(X.to_dict("list")).lazy())
    for write in (to_python, partial(to_sql, dialect="sqlite"), partial(save_rules, path="r.json")):
        with pytest.raises(ValueError, match=r"to_rules\(model\)"):
            write(model)


@pytest.mark.parametrize(
    "learner", [BoxDetector, BoxClassifier, DensityBoxDetector, SphereDetector, SphereClassifier]
)
@pytest.mark.slow
def test_the_order_of_the_columns_changes_no_rule(learner):
    known = {"y": CODES} if is_classifier(learner()) else {"is_outlier": CODES != 1}
    first, second = (
        learner().fit(table, **known).rules_.to_pandas()
        for table in (X, X[X.columns[[2, 0, 3, 1]]])
    )
    assert first.feature.tolist() != second.feature.tolist()
    assert sorted(first.to_csv(index=False).splitlines()) == sorted(
        second.to_csv(index=False).splitlines()
    )


def test_boolean_classes_work_with_scikit_learns_metrics():
    """An array that holds -1 too cannot be boolean, and the metrics refuse one of objects."""
    X = np.random.default_rng(0).normal(size=(120, 2)) + np.repeat([[0], [9]], 60, axis=0)
    model, y = BoxClassifier(), np.repeat([False, True], 60)
    assert cross_val_score(model, X, y, cv=2, scoring="accuracy", error_score="raise").min() > 0.8
    assert model.fit(X, y).predict([[0, 0], [9, 9], [99, 99]]).tolist() == [False, True, -1]
    assert repr((model.classes_.tolist(), model.rules_.labels)) == "([False, True], (False, True))"
