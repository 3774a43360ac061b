"""Importance, diff, edits and recounts of a model that has a score."""

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rulebox import diff_rules, feature_importance, recount, to_rules
from rulebox.explain.edits import edit_rules
from rulebox.rules import Interval

X = np.random.default_rng(0).normal(size=(400, 3)) * [1, 100, 1] + [0, 0, 500]
Y = (X[:, 0] + 0.03 * X[:, 1] > 0).astype(int)


def boosted(trees=10, y=Y):
    return to_rules(GradientBoostingClassifier(n_estimators=trees, random_state=0).fit(X, y))


def plane(*steps, y=Y):
    return to_rules(make_pipeline(*steps, LogisticRegression(max_iter=5000)).fit(X, y))


@pytest.mark.parametrize("rows", [None, X], ids=["alone", "with rows"])
@pytest.mark.parametrize("make", [boosted, lambda: plane(StandardScaler())])
def test_importance_follows_the_effect_and_not_the_units_or_the_offset(make, rows):
    ranking = feature_importance(make(), rows).overall
    shares = {score.feature: score.share for score in ranking.scores}
    assert ranking.measure == "contribution"
    assert shares["x1"] > 2 * shares["x0"] > 6 * shares.get("x2", 0)


def test_weights_on_raw_columns_are_ranked_only_with_rows():
    rules = plane()
    assert not any(score.share for score in feature_importance(rules).overall.scores)
    ranked = {s.feature: s.value for s in feature_importance(rules, X).overall.scores}
    weight = rules.scoring.sums[0].terms[1].weight
    assert ranked["x1"] == pytest.approx(weight * np.abs(X[:, 1] - X[:, 1].mean()).mean())


def test_a_diff_sees_a_new_cut_off_more_trees_and_one_changed_leaf():
    old = boosted()
    assert not diff_rules(old, boosted()).differs
    moved = diff_rules(old, to_rules(old, cutoff=0.8), X)
    assert moved.settings[0].endswith(": 0.8).") and "probability of class " in moved.settings[0]
    assert [text.split(" was")[0] for text in moved.settings] == ["The cut-off"]
    assert {(flip.old, flip.new) for flip in moved.flips} == {(1, 0)}
    assert "The two share 10 trees." in " ".join(diff_rules(old, boosted(12)).settings)
    (total,) = old.scoring.sums
    tree = replace(total.terms[0], weights=(1.0, *total.terms[0].weights[1:]))
    sums = (replace(total, terms=(tree, *total.terms[1:])),)
    new = replace(old, body=replace(old.body, scoring=replace(old.scoring, sums=sums)))
    assert "The two share 9 trees." in " ".join(diff_rules(old, new).settings)


def test_a_diff_names_the_weight_and_the_importance_that_moved():
    other = (X[:, 0] * 3 - 0.01 * X[:, 1] > 0).astype(int)
    told = diff_rules(plane(StandardScaler()), plane(StandardScaler(), y=other)).settings
    assert any(text.startswith("The weight of 'x1' was 0.0") and "is -0.0" in text for text in told)
    assert any(text.startswith("Importance moved most for 'x") for text in told)


def test_an_edit_can_fence_a_score_in_but_cannot_take_a_feature_out_of_it():
    rules = boosted()
    fenced = recount(edit_rules(rules, [Interval("x0", -1.0, 1.0)]), X, Y)
    inside = np.abs(X[:, 0]) <= 1
    np.testing.assert_array_equal(fenced.score(X), np.where(inside, rules.score(X), np.nan))
    assert sum(rule.rows for rule in fenced.rules) == inside.sum()
    with pytest.raises(ValueError, match="'x0' is part of the score"):
        edit_rules(rules, dropped=["x0"])
