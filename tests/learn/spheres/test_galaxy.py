import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, load_wine, make_blobs
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from rulebox import GalaxyClassifier, to_rules
from rulebox.learn.spheres.bounding import SOFTENINGS, softened_answers
from rulebox.rules.errors import InputError

X, Y = load_iris(return_X_y=True)


def algorithm_3(train, labels, test, softening, metric, local):
    """The paper's Algorithms 1 to 3, line by line. Gives the answers and the candidates."""
    scaler = MinMaxScaler().fit(train)
    train, test = scaler.transform(train), scaler.transform(test)
    order = {"euclidean": 2, "manhattan": 1}[metric]
    models = {}
    for label in sorted(set(labels)):
        centre = train[labels == label].mean(axis=0)
        radius = max(np.linalg.norm(row - centre, order) for row in train[labels == label])
        models[label] = centre, radius * (1 + softening)
    answers, filtered, trained = [], [], {}
    for row in test:
        scores = {c: 1 - np.linalg.norm(row - at, order) / r for c, (at, r) in models.items()}
        candidates = tuple(label for label in models if scores[label] >= 0)
        if len(candidates) > 1:
            if candidates not in trained:
                theirs = np.isin(labels, candidates)
                trained[candidates] = clone(local).fit(train[theirs], labels[theirs])
            answers.append(trained[candidates].predict([row])[0])
        else:
            answers.append(candidates[0] if candidates else -1)
        filtered.append(candidates)
    return answers, filtered


def crowded(n_classes):
    rows, labels = make_blobs(500, n_features=3, centers=n_classes, cluster_std=4, random_state=1)
    rows *= [1e-6, 1, 1e7]
    return rows[:200], labels[:200], np.vstack([rows[200:], rows[:50] * 2])


def five_digits():
    rows, labels = load_digits(return_X_y=True)
    known = labels[:800] % 2 == 1
    return rows[:800][known], labels[:800][known], rows[800:1200]


@pytest.mark.parametrize(
    ("data", "softening", "metric", "local"),
    [
        (crowded(2), 0.0, "euclidean", None),
        (crowded(6), 0.0, "euclidean", None),
        (crowded(6), -0.3, "manhattan", None),
        (crowded(6), 0.2, "euclidean", SVC(kernel="linear", C=30)),
        (crowded(4), 0.0, "euclidean", SVC(kernel="linear", class_weight="balanced")),
        (crowded(4), 0.1, "manhattan", KNeighborsClassifier(3)),
        (five_digits(), -0.1, "euclidean", None),
    ],
)
def test_answers_match_a_literal_algorithm_3(data, softening, metric, local):
    train, labels, test = data
    expected, filtered = algorithm_3(*data, softening, metric, local or SVC(kernel="linear"))
    model = GalaxyClassifier(softening=softening, metric=metric, local_classifier=local)
    model.fit(train, labels)
    assert {0, 1, 2} <= set(map(len, filtered))
    assert model.predict(test).tolist() == expected
    assert [tuple(model.classes_[row]) for row in model.candidate_classes(test)] == filtered


def test_acceptance_is_one_at_the_centre_and_zero_at_the_farthest_row():
    model = GalaxyClassifier().fit([[0.0], [1.0], [5.0], [20.0], [24.0]], [0, 0, 0, 1, 1])
    scores = model.acceptance_scores([[2.0], [5.0], [8.0]])
    assert scores == pytest.approx(np.array([[1, -9], [0, -7.5], [-1, -6]]))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("load", [load_wine, load_digits])
def test_the_row_that_sets_a_radius_is_inside_it(load, metric):
    rows, labels = load(return_X_y=True)
    candidates = GalaxyClassifier(metric=metric).fit(rows, labels).candidate_classes(rows)
    assert candidates[np.arange(len(labels)), labels].all()


def test_a_class_of_equal_rows_accepts_exactly_that_row():
    model = GalaxyClassifier().fit([[0.1]] * 3 + [[5.0], [6.0]], list("aaabb"))
    assert model.predict([[0.1], [0.11]]).tolist() == ["a", "unknown"]


def test_the_search_sees_the_answers_that_each_softening_gives():
    rows, labels, _ = crowded(5)
    train, test = np.flatnonzero(labels[:150] != 2), np.arange(150, 200)
    searched = softened_answers(rows, labels, train, test)
    for softening, answers in zip(SOFTENINGS, searched, strict=True):
        model = GalaxyClassifier(softening=softening).fit(rows[train], labels[train])
        assert model.predict(rows[test]).tolist() == answers.tolist()


def test_auto_shrinks_crowded_classes_and_grows_distant_ones():
    digits, labels, _ = five_digits()
    distant = make_blobs(60, n_features=20, centers=4, random_state=0)
    assert GalaxyClassifier(softening="auto").fit(digits, labels).softening_ <= -0.2
    assert GalaxyClassifier(softening="auto").fit(*distant).softening_ >= 0.2


def test_auto_counts_acceptance_errors_with_two_classes():
    # At 0, the row at 10 stretches class 0 over all of class 1. At -0.2 only that row is lost.
    rows = [[0.0]] * 9 + [[10.0]] + [[-7.0]] * 5
    assert GalaxyClassifier(softening="auto").fit(rows, [0] * 10 + [1] * 5).softening_ == -0.2


def test_another_local_classifier_predicts_and_pickles_but_is_not_exported():
    model = GalaxyClassifier(local_classifier=KNeighborsClassifier()).fit(X, Y)
    rows = np.vstack([X, [np.nan] * 4, [np.inf] * 4])
    answers = pickle.loads(pickle.dumps(model)).predict(rows)
    assert np.mean(answers[:150] == Y) > 0.95
    assert answers[150:].tolist() == [-1, -1]
    assert not hasattr(model, "rules_")
    with pytest.raises(InputError, match="KNeighborsClassifier"):
        to_rules(model)
    assert len(to_rules(model.set_params(local_classifier=None).fit(X, Y))) == 3


def test_incomplete_rows_are_counted_and_change_no_sphere():
    table = pd.DataFrame(np.vstack([X, [50, np.nan, 1, 1]]), columns=list("abcd"))
    clean, holed = GalaxyClassifier().fit(X, Y), GalaxyClassifier().fit(table, [*Y, 0])
    assert [r.region for r in holed.rules_.rules] == [r.region for r in clean.rules_.rules]
    assert holed.rules_.provenance.notes[0].startswith("1 incomplete row was left out")


def test_too_many_classes_for_pairwise_votes_are_refused():
    with pytest.raises(InputError, match="201 classes on 1 feature are too many"):
        GalaxyClassifier().fit(np.arange(603.0)[:, None], np.arange(603) // 3)


@pytest.mark.parametrize(
    "setting",
    [
        {"softening": -1},
        {"softening": "best"},
        {"softening": np.nan},
        {"metric": "cosine"},
        {"local_classifier": "svm"},
        {"local_classifier": SVC},
    ],
)
def test_a_bad_parameter_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        GalaxyClassifier(**setting).fit(X, Y)
