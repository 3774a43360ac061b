import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import load_breast_cancer
from sklearn.tree import DecisionTreeClassifier

from rulebox import to_rules
from rulebox.measure import rows as batches
from rulebox.measure import tally
from rulebox.measure.answers import AnswerKey, Confusion, roc_curves
from rulebox.measure.groups import POOLED, Grouping, pool_rare
from rulebox.measure.ranking import roc_curve
from rulebox.measure.shares import pool_shares, share
from rulebox.report.wording import percent
from rulebox.rules import Box, Interval
from rulebox.rules.errors import InputError
from tests.report.cases import learned, part_rules, parts


def counted(rules, X, y=None, groups=None, target=None):
    counts = tally.Tally(AnswerKey(rules, target), 0, [Grouping("site")] if groups else [])
    for rows in batches.array_batches(rules, X, y, groups, None):
        counts.add(rows)
    counts.check()
    return counts


@pytest.mark.parametrize("seed", range(5))
def test_the_roc_area_is_scikit_learns_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    positive, weights = rng.random(80) < 0.3, rng.integers(1, 9, 80).astype(float)
    scores = np.round(rng.normal(positive, 1))
    expected = metrics.roc_auc_score(positive, scores, sample_weight=weights)
    assert roc_curve(scores, positive, weights).area.value == pytest.approx(expected)


def test_the_roc_interval_holds_the_true_area_about_19_times_in_20():
    rng, positive = np.random.default_rng(0), np.arange(100) < 30
    true_area = 0.7602  # Of two unit normals whose means are 1 apart.
    areas = [roc_curve(rng.normal(positive), positive, np.ones(100)).area for _ in range(400)]
    assert 0.92 < np.mean([area.low <= true_area <= area.high for area in areas]) < 0.985


def test_a_perfect_area_from_few_rows_keeps_a_wide_interval():
    area = roc_curve(np.arange(6.0), np.arange(6) > 2, np.ones(6)).area
    assert area.value == area.high == 1 and area.low < 0.7


def test_a_mean_of_equal_shares_is_surer_than_each():
    one = share(80, 100)
    mean = pool_shares([(1, one)] * 4)
    assert mean.value == pytest.approx(0.8)
    assert mean.high - mean.low == pytest.approx((one.high - one.low) / 2)


def test_only_none_and_all_read_as_0_and_100_percent():
    assert [*map(percent, (0, 1e-6, 0.5, 0.99999, 1))] == ["0%", "<0.1%", "50.0%", ">99.9%", "100%"]


def test_a_trees_metrics_and_roc_are_scikit_learns():
    X, y = load_breast_cancer(return_X_y=True)
    tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X[::2], y[::2])
    X, y = X[1::2], y[1::2]
    counts = counted(to_rules(tree), X, y)
    confusion, answers = Confusion.of(counts.key, counts.by("label", "answer")), tree.predict(X)
    assert confusion.accuracy.value == pytest.approx(metrics.accuracy_score(y, answers))
    assert confusion.balanced_accuracy.value == pytest.approx(
        metrics.balanced_accuracy_score(y, answers)
    )
    assert confusion.precision(1).value == pytest.approx(metrics.precision_score(y, answers))
    assert confusion.baseline.value == pytest.approx(max(y.mean(), 1 - y.mean()))
    curves = roc_curves(counts.key, counts.by_expected)
    assert curves.rejection is None
    assert curves.by_class[1].area.value == pytest.approx(
        metrics.roc_auc_score(y, tree.predict_proba(X)[:, 1])
    )


def test_a_class_that_was_not_learned_is_right_when_rejected():
    boxes = [("a", Box((Interval("x", 0.0, 1.0),))), ("b", Box((Interval("x", 2.0, 3.0),)))]
    rules = learned(boxes, {"x": [0.5, 2.5]}, ["a", "b"])
    counts = counted(rules, {"x": [0.5, 9, 2.5, 9, 0.5, 9]}, ["a", "a", "b", "c", "d", None])
    assert Confusion.of(counts.key, counts.by("label", "answer")).counts == {
        ("a", "a"): 1,
        ("a", "unknown"): 1,
        ("b", "b"): 1,
        ("unknown", "unknown"): 1,
        ("unknown", "a"): 1,
    }


def test_every_row_is_counted_and_the_batch_size_changes_nothing(monkeypatch):
    monkeypatch.setattr(tally, "_SAMPLE_ROWS", 100)
    X = parts(3_000, start=-5.0)
    y = ["outlier"] * 3 + ["normal"] * 2_997
    whole = counted(part_rules(), X, y)
    monkeypatch.setattr(batches, "_BATCH_ROWS", 37)
    pieces = counted(part_rules(), X, y)
    for counts in (whole, pieces):
        assert (counts.rows, counts.accepted, counts.inside[1]) == (3_000, 2_000, 2_000)
        assert counts.overall.blamed == {"width": 1_000}
        sample = counts.sample.rows
        assert len(sample.columns) == 100 and sample.positions.max() > 2_000
        assert np.array_equal(sample.columns["width"], X["width"][sample.positions])
    assert whole.outcomes == pieces.outcomes and whole.fingerprint() == pieces.fingerprint()
    assert np.array_equal(whole.sample.rows.positions, pieces.sample.rows.positions)
    # The three outliers are far too rare for the general sample.
    assert roc_curves(pieces.key, pieces.by_expected).rejection.area.value == 1


def test_a_target_names_the_normal_rows():
    counts = counted(part_rules(), parts(4), [1, 1, 1, -1], target=1)
    assert {answer: kept.seen for answer, kept in counts.by_expected.items()} == {
        "normal": 3,
        "outlier": 1,
    }


@pytest.mark.parametrize(
    ("y", "target", "message"),
    [
        (["good", "bad"], None, "name the normal one with --target"),
        (["good", "bad"], "Good", "no row has the label 'Good'; the labels are 'bad', 'good'"),
        ([None, float("nan")], None, "every label is missing"),
        (["normal"], None, "one value for each of the 2 rows"),
    ],
)
def test_labels_that_cannot_be_judged_are_refused(y, target, message):
    with pytest.raises(InputError, match=message):
        counted(part_rules(), parts(2), y, target=target)


def test_a_key_column_is_refused_as_groups():
    with pytest.raises(InputError, match="group column has over 10,000 different values"):
        counted(part_rules(), parts(10_001), groups=range(10_001))


def test_a_lone_small_group_is_pooled_with_the_next_so_the_total_cannot_reveal_it():
    counts = {"a": 90, "b": 1, "c": 30}
    assert pool_rare(counts, private=True) == {"a": "a", "b": POOLED, "c": POOLED}
    assert pool_rare(counts, private=False) == {"a": "a", "b": "b", "c": "c"}
