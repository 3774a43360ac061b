import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from sklearn.tree import DecisionTreeClassifier

from rulebox import compare_lime
from rulebox.rules import Box, Categories, Interval, Sphere
from rulebox.rules.features import Feature
from tests.generated import rule_set

NUMBERS = ["a", "b", "c", "d"]
RULES = rule_set(
    [("ok", Box((*(Interval(n, -2.0, 2.0) for n in NUMBERS), Categories("line", ("x", "y")))))],
    [*NUMBERS, Feature("line", "category", "text")],
)
QUICK = {"max_rows": 6, "n_seeds": 2, "n_samples": 600}


@pytest.fixture(scope="module")
def parts():
    """The first five rows each break one condition, in the order of the features."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-1.5, 1.5, (200, 4)), columns=NUMBERS)
    frame["line"] = rng.choice(["x", "y"], 200)
    for at, value in enumerate([3.0, -3.0, 2.5, -2.5, "z"]):
        frame.iloc[at, at] = value
    return frame.set_axis([f"p{at}" for at in range(200)])


@pytest.fixture(scope="module")
def comparison(parts):
    return compare_lime(RULES, parts, **QUICK)


def test_rejected_rows_are_compared_first_against_their_failed_conditions(comparison):
    assert {row.row: row.true_features for row in comparison.rows[:5]} == {
        at: (name,) for at, name in enumerate([*NUMBERS, "line"])
    }
    assert comparison.rows[5].reasons.accepted
    assert (comparison.conditions, comparison.chance) == (5, 0.2)


def test_tuned_lime_finds_the_broken_condition_and_its_direction(comparison):
    tops = {row.row: row.tuned.terms[0] for row in comparison.rows}
    assert [tops[at].condition for at in range(5)] == [*NUMBERS, "line=z"]
    assert [tops[at].weight > 0 for at in range(5)] == [False, True, False, True, False]
    assert comparison.tuned.top_is_true > comparison.default.top_is_true
    assert comparison.tuned.stability > 0.9


def test_the_summary_follows_from_the_rows(parts):
    found = compare_lime(RULES, parts, max_rows=12, n_seeds=1, n_samples=300, top=2)
    runs = [(row.default, row.true_features) for row in found.rows]
    terms = [term for run, _ in runs for term in run.terms[:2]]
    for_, against = ({t.condition for t in terms if (t.weight > 0) == up} for up in (True, False))
    summary = found.default
    assert summary.top_is_true == np.mean([run.terms[0].feature in true for run, true in runs])
    assert summary.overlap == np.mean(
        [true[0] in [t.feature for t in r.terms[:2]] for r, true in runs]
    )
    assert summary.local_fit == pytest.approx(np.mean([run.local_fit for run, _ in runs]))
    assert (summary.conditions, summary.conflicting) == (len(for_ | against), len(for_ & against))
    assert summary.stability is None


def test_results_do_not_depend_on_the_order_of_the_rows(parts, comparison):
    shuffled = compare_lime(RULES, parts.sample(frac=1, random_state=1), **QUICK)
    pd.testing.assert_frame_equal(shuffled.to_pandas(), comparison.to_pandas())
    assert [(r.default, r.tuned) for r in shuffled.rows] == [
        (r.default, r.tuned) for r in comparison.rows
    ]
    assert replace(shuffled.default, seconds_per_row=0) == replace(
        comparison.default, seconds_per_row=0
    )


def test_rows_with_a_missing_number_are_counted_but_a_missing_category_is_compared(parts):
    gappy = parts.copy()
    gappy.iloc[10:13, 0], gappy.iloc[20, 4] = np.nan, None
    found = compare_lime(RULES, gappy, **QUICK)
    assert found.skipped == 3
    assert {row.row: row.tuned.terms[0].condition for row in found.rows}[20] == "line=missing"


def test_a_constant_column_does_not_drown_out_the_tuned_set_up(parts):
    box = Box((Interval("a", -2.0, 2.0), Interval("volts", 4.99, 5.01, 0.01, 0.01)))
    found = compare_lime(
        rule_set([("ok", box)], ["a", "volts"]), parts.assign(volts=5.0), max_rows=1
    )
    assert (found.tuned.top_is_true, round(found.tuned.local_fit, 2)) == (1, 1)


def test_a_count_on_its_lowest_value_does_not_drown_out_the_tuned_set_up(parts):
    box = Box(
        (Interval("a", -2.0, 2.0), Interval("children", 0.0, 1.0, 0.001, 0.001, low_margin=3.0))
    )
    rows = parts.assign(children=((parts["a"].abs() < 1) & (parts["b"] > 0)) * 0.5)
    found = compare_lime(rule_set([("ok", box)], ["a", "children"]), rows, max_rows=1)
    assert found.tuned.top_is_true == 1


def test_a_tree_is_explained_by_the_class_shares_of_its_leaves(parts):
    tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    tree.fit(parts[NUMBERS], (parts["b"] > 0) & (parts["c"] > 0))
    found = compare_lime(tree, parts, **QUICK)
    assert "leaf" in found.score
    for row in found.rows:
        weights = {term.feature: term.weight for term in row.tuned.terms}
        assert (weights["b"] > 0) == (weights["c"] > 0) == row.reasons.label


def test_a_spheres_true_features_make_up_half_its_distance():
    rules = rule_set([("ok", Sphere("euclidean", 9.0, (0.0,) * 4, (1.0,) * 4))], NUMBERS)
    X = np.vstack([[[2, 3, 0.5, 2.5]], np.random.default_rng(0).uniform(-1, 1, (30, 4))])
    assert compare_lime(rules, X, max_rows=1, n_samples=100).rows[0].true_features == ("b", "d")


def test_what_lime_cannot_do_is_refused_with_the_cause(parts):
    with pytest.raises(ValueError, match="at least two different rows"):
        compare_lime(RULES, parts[:1])
    with pytest.raises(ValueError, match="max_rows must be a whole number of at least 1"):
        compare_lime(RULES, parts, max_rows=0)
    wide = Sphere("euclidean", 1.0, (0.0,) * 1001, (1.0,) * 1001)
    with pytest.raises(ValueError, match="1 to 1,000 features"):
        compare_lime(rule_set([("ok", wide)], map(str, range(1001))), np.eye(1001)[:3])
