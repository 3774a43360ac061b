import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from rulebox import BoxClassifier
from rulebox.rules.errors import InputError

IRIS, SPECIES = load_iris(return_X_y=True)


def blobs(sizes, seed=0):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(seed).normal(size=(len(y), 3)) + 10 * y[:, None], y


def test_a_class_that_was_never_seen_is_unknown():
    names = np.array(["setosa", "versicolor", "virginica"])[SPECIES]
    answers = BoxClassifier().fit(IRIS[50:], names[50:]).predict(IRIS)
    assert set(answers[:50]) == {"unknown"}
    assert (answers[50:] == names[50:]).mean() > 0.9


@pytest.mark.parametrize("absurd", [-1e5, 1e5, np.nan])
def test_one_absurd_value_in_any_column_makes_a_row_unknown(absurd):
    X, y = load_wine(return_X_y=True)
    rows = np.where(np.eye(X.shape[1], dtype=bool), absurd, X[:, None]).reshape(-1, X.shape[1])
    assert set(BoxClassifier().fit(X, y).predict(rows)) == {-1}


def test_a_class_in_two_places_gets_two_boxes_unless_that_is_forbidden():
    X, place = blobs([80] * 4)
    assert [r.label for r in BoxClassifier().fit(X, place % 2).rules_.rules] == [0, 0, 1, 1]
    assert len(BoxClassifier(max_rules_per_class=1).fit(X, place % 2).rules_) == 2


def test_digits_are_labelled_as_well_as_by_a_tree_and_ranked_despite_whole_bounds():
    X, y = load_digits(return_X_y=True)
    train = (np.arange(len(y)) % 2 == 0) & (y < 5)
    model = BoxClassifier(independent=True).fit(X[train], y[train])
    tree = DecisionTreeClassifier(max_leaf_nodes=len(model.rules_), random_state=0)
    tree.fit(X[train], y[train])
    X, y = X[~train], y[~train]
    answered = (y < 5) & model.rules_.accepts(X)
    assert model.score(X[answered], y[answered]) > tree.score(X[answered], y[answered])
    assert roc_auc_score(y < 5, model.rules_.margin(X)) > 0.88


def test_new_rows_are_accepted_at_the_coverage_which_is_estimated_for_each_class():
    models = [BoxClassifier().fit(*blobs([120, 60, 30], seed)) for seed in range(6)]
    future, _ = blobs([2000, 1000, 500], seed=99)
    assert 0.94 < np.mean([model.rules_.accepts(future).mean() for model in models]) < 0.98
    by_class = models[0].rules_.provenance.coverage.by_class
    assert [(each.label, each.rows) for each in by_class] == [(0, 120), (1, 60), (2, 30)]


def test_tiny_classes_get_a_rule_and_do_not_stretch_the_others():
    X, y = blobs([200, 1, 2, 3])
    model = BoxClassifier().fit(X, y)
    assert model.predict(X[200:]).tolist() == y[200:].tolist()
    assert all(c.high < 4 for c in model.rules_.rules[0].region.conditions)


def test_classes_of_one_row_each_give_rules_but_no_estimate():
    X, y = blobs([1, 1, 1])
    model = BoxClassifier().fit(X, y)
    assert model.predict(X).tolist() == [0, 1, 2]
    assert model.rules_.provenance.coverage is None


def test_flags_and_constants_leave_overlaps_to_the_other_columns():
    random = np.random.default_rng(0)
    y = np.arange(600) % 2
    X = np.column_stack([random.normal(3 * y), np.full(600, 7), random.integers(2, size=600)])
    assert BoxClassifier().fit(X, y).score(X, y) > 0.88


def test_limits_hold_for_every_class_and_may_not_shut_one_out():
    model = BoxClassifier(limits={"x0": (None, 7.5)}).fit(IRIS, SPECIES)
    assert max(rule.region.conditions[0].high for rule in model.rules_.rules) == 7.5
    with pytest.raises(InputError, match=r"every training row of 0 .* breaks a limit"):
        BoxClassifier(limits={"x2": (2.5, None)}).fit(IRIS, SPECIES)


def test_contamination_finds_mislabelled_rows():
    X, y = blobs([100, 100])
    y[[3, 150]] = 1, 0
    assert BoxClassifier(contamination=0.01).fit(X, y).set_aside_.tolist() == [3, 150]
