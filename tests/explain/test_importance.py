import math

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from rulebox import DensityBoxDetector, feature_importance
from rulebox.rules import Box, Categories, Interval, Sphere
from rulebox.rules.features import Feature, Reference
from tests.generated import as_columns, hard_rows, random_rules, rule_set


def spread(name, sd=2.0):
    quantiles = (0.0, 0.1, 0.5, 2.5, 5.0, 7.5, 9.5, 9.9, 10.0)
    return Feature(name, "number", None, Reference(sd=sd, quantiles=quantiles))


def order(ranking):
    return [score.feature for score in ranking.scores]


def values(ranking):
    return {score.feature: score.value for score in ranking.scores}


def test_petals_matter_most_for_iris_setosa_as_in_the_box_paper():
    X, y = load_iris(return_X_y=True, as_frame=True)
    importance = feature_importance(
        DensityBoxDetector(random_state=0).fit(X, is_outlier=y != 0).rules_
    )
    assert set(order(importance.overall)[:2]) == {"petal length (cm)", "petal width (cm)"}


def test_a_width_is_clipped_to_the_reference_range_and_counted_in_standard_deviations():
    box = Box((Interval("open", 6.0), Interval("point", 3.0, 3.0), Interval("wide", -90.0, 90.0)))
    rules = rule_set([("x", box)], [spread("wide"), spread("open"), spread("point")])
    overall = feature_importance(rules).overall
    assert overall.measure == "width"
    assert list(values(overall).items()) == [("point", 0.0), ("open", 2.0), ("wide", 5.0)]
    assert [score.share for score in overall.scores] == pytest.approx([6 / 9, 2 / 9, 1 / 9])


def test_leaving_out_a_condition_that_admits_every_row_changes_nothing():
    first = ("x", Box((Interval("a", 1.0, 2.0), Interval("b", 1.0, 5.0))))
    loose = Interval("a", -1.0, 11.0)
    with_it, without = (
        rule_set([first, ("x", Box((*extra, Interval("b", 6.0))))], [spread("a"), spread("b")])
        for extra in ([loose], [])
    )
    assert feature_importance(with_it) == feature_importance(without)


def test_each_class_is_ranked_by_its_own_rules():
    first = Box((Interval("a", 1.0, 2.0), Interval("b", 0.0, 9.0)))
    second = Box((Interval("b", 4.0, 5.0),))
    rules = rule_set([("x", first), ("y", second)], [spread("a"), spread("b")])
    x, y = feature_importance(rules).by_class
    assert (x.label, order(x), y.label, order(y)) == ("x", ["a", "b"], "y", ["b", "a"])
    assert (y.scores[1].share, y.scores[1].value) == (0.0, None)


def test_a_category_that_few_rows_have_counts_as_narrow():
    counts = Reference(counts=(("usual", 95), ("rare", 5)))
    features = [Feature(name, "category", "text", counts) for name in ("loose", "tight")]
    box = Box((Categories("loose", ("rare",), excluded=True), Categories("tight", ("rare",))))
    widths = values(feature_importance(rule_set([("x", box)], features)).overall)
    assert widths == pytest.approx({"tight": 0.125, "loose": 3.92}, abs=0.01)


def test_spheres_rank_the_features_on_which_their_centres_differ():
    spheres = [
        (x, Sphere("euclidean", 1.0, (5.0, c), (9.0, 0.5))) for x, c in (("x", 0.0), ("y", 8.0))
    ]
    overall = feature_importance(rule_set(spheres, ["same", "apart"])).overall
    assert (overall.measure, values(overall)) == ("centres", {"apart": 4.0, "same": 0.0})


def test_a_lone_sphere_ranks_the_features_on_which_it_stands_apart_from_the_rows():
    sphere = Sphere("euclidean", 1.0, (5.0, 9.0), (1.0, 1.0))
    overall = feature_importance(rule_set([("x", sphere)], [spread("a"), spread("b")])).overall
    assert (overall.measure, values(overall)) == ("distance", pytest.approx({"b": 20, "a": 4}))


def test_a_tree_is_ranked_by_usage_until_data_gives_its_widths():
    X, y = load_iris(return_X_y=True, as_frame=True)
    tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, y)
    assert feature_importance(tree).overall.measure == "usage"
    with_data = feature_importance(tree, X)
    assert (with_data.overall.measure, with_data.rejections) == ("width", None)
    assert "the 150 rows given" in with_data.overall.meaning


def test_rejections_are_shared_out_by_main_reason_and_true_class():
    rules = rule_set([("x", Box((Interval("a", 0.0, 1.0), Interval("b", 0.0, 1.0))))], "ab")
    X = [[0, 0], [5, 2], [9, 0], [0, 3], [2, np.nan], [7, 0]]
    importance = feature_importance(rules, X, pd.Series(["x", "x", "bad", "bad", "bad", None]))
    assert values(importance.rejections) == {"a": 3, "b": 2}
    assert [score.share for score in importance.rejections.scores] == [0.6, 0.4]
    by_class = {ranking.label: values(ranking) for ranking in importance.rejections_by_class}
    assert by_class == {"bad": {"b": 2, "a": 1}, "x": {"a": 1, "b": 0}}
    assert set(importance.to_pandas()["measure"]) == {"width", "rejections"}


@pytest.mark.parametrize("seed", range(24))
def test_shares_are_finite_and_add_up_for_rules_of_any_shape(seed):
    rules = random_rules(seed)
    for X in (None, as_columns(hard_rows(rules, seed))):
        importance = feature_importance(rules, X)
        for ranking in (importance.overall, *importance.by_class):
            assert round(sum(score.share for score in ranking.scores), 9) in (0, 1)
            assert all(math.isfinite(score.value or 0) for score in ranking.scores)


@pytest.mark.parametrize(("X", "message"), [(None, "pass X too"), ([[1.0]], "one label for each")])
def test_labels_must_match_the_rows(X, message):
    with pytest.raises(ValueError, match=message):
        feature_importance(rule_set([("x", Box((Interval("a", 0.0),)))], "a"), X, ["x", "y"])
