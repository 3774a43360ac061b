"""Plain trees."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.tree import DecisionTreeClassifier

from rulebox import to_rules
from rulebox.rules import Box, Interval, Missing
from tests.convert.edges import NUMBERS, assert_same_leaves, edge_rows, table
from tests.generated import neighbours


def rows_round_thresholds(tree, X):
    """Made from the tree alone: each threshold, the float32 values by it, and halfway between."""
    paths = tree.decision_path(X).toarray()
    rows = []
    for node in np.flatnonzero(tree.tree_.children_left >= 0):
        threshold = tree.tree_.threshold[node]
        near = np.float32(threshold)
        steps = [float(np.nextafter(near, np.float32(to))) for to in (-np.inf, near, np.inf)]
        centres = [threshold, *steps, (steps[0] + steps[1]) / 2, (steps[1] + steps[2]) / 2]
        for value in (value for centre in centres for value in neighbours(centre)):
            rows.append(X[paths[:, node].argmax()].copy())
            rows[-1][tree.tree_.feature[node]] = value
    return np.array(rows)


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_rules_agree_where_the_raw_thresholds_do_not(splitter):
    X, y = load_wine(return_X_y=True)
    tree = DecisionTreeClassifier(splitter=splitter, random_state=0).fit(X, y)
    rows = rows_round_thresholds(tree, X)
    assert_same_leaves(tree, to_rules(tree), rows)
    root = rows[:, tree.tree_.feature[0]] <= tree.tree_.threshold[0]
    assert (root != tree.decision_path(rows).toarray()[:, 1]).any()


@pytest.mark.parametrize("missing", [0.0, 0.2])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"splitter": "random"},
        {"max_leaf_nodes": 12},
        {"ccp_alpha": 0.01},
        {"class_weight": "balanced", "max_depth": 4},
    ],
    ids=str,
)
def test_edge_rows_and_missing_values_reach_the_same_leaf(settings, missing):
    X, y = table(missing=missing)
    tree = DecisionTreeClassifier(random_state=0, **settings).fit(X[NUMBERS], y)
    rules = to_rules(tree)
    rows = edge_rows(tree, rules, X[NUMBERS])
    assert rows.isna().any(axis=None)
    assert_same_leaves(tree, rules, rows)
    # With missing values, scikit-learn 1.6 grows leaves that not even a training row reaches.
    # In later versions the two counts are equal.
    assert len(set(tree.apply(X[NUMBERS]))) <= len(rules) <= tree.get_n_leaves()


def test_a_split_on_missingness_alone_is_a_missing_condition():
    tree = DecisionTreeClassifier().fit([[1.0], [2.0], [np.nan], [np.nan]], [0, 0, 1, 1])
    regions = [rule.region for rule in to_rules(tree).rules]
    assert regions == [Box((Interval("x0"),)), Box((Missing("x0"),))]


def test_a_tree_without_splits_is_one_rule_without_conditions():
    rules = to_rules(DecisionTreeClassifier().fit([[1.0], [2.0]], ["a", "a"]))
    assert [rule.region for rule in rules.rules] == [Box(())]
    assert rules.predict([[7.0], [np.nan]]).tolist() == ["a", "a"]


@pytest.mark.parametrize(
    ("labels", "rejected"),
    [
        (["a", "b"], "unknown"),
        (["a", "unknown"], "unknown_"),
        ([0, 7], -1),
        ([-1, 1], -2),
        ([1.0, 2.0], -1.0),
        ([False, True], -1),
    ],
)
def test_labels_keep_their_type(labels, rejected):
    rules = to_rules(DecisionTreeClassifier().fit([[0.0], [1.0]], labels))
    answers = rules.predict([[0.0], [1.0], [np.inf]]).tolist()
    assert repr(answers) == repr([*labels, rejected])


def test_support_counts_each_leafs_training_rows_by_class():
    X, y = load_iris(return_X_y=True)
    rules = to_rules(DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y))
    assert [rule.support for rule in rules.rules] == [
        ((0, 50),),
        ((1, 49), (2, 5)),
        ((1, 1), (2, 45)),
    ]
    assert (rules.provenance.rows, rules.provenance.parameters["max_depth"]) == (150, 2)


def test_negative_sample_weights_keep_the_trees_labels():
    X, y = np.zeros((3, 1)), [0, 1, 1]
    tree = DecisionTreeClassifier().fit(X, y, sample_weight=[-1.0, 2.0, 2.0])
    assert to_rules(tree).predict(X).tolist() == tree.predict(X).tolist()


def test_features_name_the_columns_of_an_array():
    X, y = load_iris(return_X_y=True)
    tree = DecisionTreeClassifier(random_state=0).fit(X, y)
    rules = to_rules(tree, features=["a", "b", "c", "d"])
    shuffled = pd.DataFrame(X, columns=list("abcd"))[list("dcba")]
    assert rules.predict(shuffled).tolist() == tree.predict(X).tolist()


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (["a", "b"], "fitted on 4 columns"),
        (["a", "b", "c", "a"], "these repeat: 'a'"),
        (["a", "b", "c", ""], "needs a name"),
        ("abcd", "a list of column names"),
    ],
)
def test_unfit_feature_names_are_refused(features, message):
    tree = DecisionTreeClassifier().fit(*load_iris(return_X_y=True))
    with pytest.raises(ValueError, match=message):
        to_rules(tree, features=features)


def test_features_cannot_rename_named_columns():
    X, y = table()
    tree = DecisionTreeClassifier().fit(X[NUMBERS], y)
    assert to_rules(tree, features=NUMBERS) == to_rules(tree)
    with pytest.raises(ValueError, match="already names its columns"):
        to_rules(tree, features=NUMBERS[::-1])
