import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV

from rulebox import GalaxyClassifier, LeavePClassesOut
from rulebox.evaluation.protocols import one_class_splits
from rulebox.rules.errors import InputError


def splits(y, p, **options):
    return list(LeavePClassesOut(p, **options).split(y, y))


def left_out(y, train):
    return frozenset(y) - frozenset(y[train])


def test_each_draw_tests_every_known_row_once_and_the_left_out_classes_every_time():
    y = np.repeat(list("abcdef"), 10)
    found = splits(y, 2, n_draws=3)
    assert len(found) == 15
    for start in (0, 5, 10):
        draw = found[start : start + 5]
        (absent,) = {left_out(y, train) for train, _ in draw}
        times_tested = np.bincount(np.concatenate([test for _, test in draw]))
        assert len(absent) == 2
        assert times_tested.tolist() == [5 if label in absent else 1 for label in y]
        for train, test in draw:
            assert sorted([*train, *test]) == list(range(60))
            assert np.unique(y[train], return_counts=True)[1].tolist() == [8] * 4


@pytest.mark.parametrize(("n_classes", "p", "draws"), [(4, 0, 1), (4, 2, 6), (40, 20, 10)])
def test_no_combination_is_drawn_twice(n_classes, p, draws):
    y = np.repeat(np.arange(n_classes), 5)
    found = splits(y, p)
    assert len({left_out(y, train) for train, _ in found}) == draws
    assert len(found) == 5 * draws == LeavePClassesOut(p).get_n_splits(y, y)


def test_the_seed_fixes_the_splits():
    y = np.repeat(np.arange(8), 5)
    first, again, other = ([t.tolist() for t, _ in splits(y, 3, random_state=s)] for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("p", "y", "message"),
    [
        (-1, [0, 1], "at least 0"),
        (0.5, [0, 1], "whole number"),
        (2, [0, 1] * 9, "none to learn"),
        (1, [0, 0, 1, 1], "too few for 5 folds"),
        (1, None, "pass the labels"),
    ],
)
def test_impossible_splits_are_refused(p, y, message):
    with pytest.raises(InputError, match=message):
        splits(y, p)


def test_a_grid_search_over_left_out_classes_prefers_spheres_that_reject():
    X, y = load_iris(return_X_y=True)
    cv = LeavePClassesOut(1, n_splits=2)
    search = GridSearchCV(GalaxyClassifier(), {"softening": [50.0, 0.0]}, cv=cv).fit(X, y)
    assert search.best_params_ == {"softening": 0.0}


def test_one_class_splits_test_the_same_rows_with_and_without_known_outliers():
    is_target = np.arange(160) < 60
    plain, shown = (one_class_splits(is_target, known_outliers=n) for n in (0, 20))
    assert len({tuple(sorted(split.train)) for split in plain}) == 10
    for without, split in zip(plain, shown, strict=True):
        assert split.test.tolist() == without.test.tolist()
        assert (len(split.train), len(split.outliers), len(without.outliers)) == (30, 20, 0)
        assert is_target[split.train].all() and not is_target[split.outliers].any()
        assert sorted([*split.train, *split.outliers, *split.test]) == list(range(160))


def test_scarce_outliers_are_not_all_withheld():
    is_target = np.arange(50) < 44
    assert (~is_target[one_class_splits(is_target)[0].test]).sum() == 3
