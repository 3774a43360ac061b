"""Contributions to a score, and changes that take a row across its cut-off."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingClassifier

from rulebox import compare_lime, explain_rows, save_rules, to_rules
from rulebox.explain.scores import scales_of
from rulebox.rules import Interval, Linear, Scored, Scoring, Sum, Tree
from tests import oracle
from tests.convert.sources import SOURCES, fitted, library, table
from tests.generated import as_columns, hard_rows, random_scored_rules, rule_set


def amounts(reasons, names):
    by_name = ({c.feature: c.amount for c in row.score.contributions} for row in reasons)
    return np.array([[each.get(name, 0.0) for name in names] for each in by_name])


def edits(reasons):
    return {edit.feature: edit.to for edit in reasons.change.edits}


def scored(terms, features, splits=()):
    scoring = Scoring(meaning="", cutoff=0.0, splits=splits, sums=(Sum("ok", 0.0, (*terms,)),))
    needed = tuple(Interval(name) for name in features)
    return rule_set([("ok", Scored(1, needed))], features, scoring=scoring)


@pytest.mark.parametrize("seed", range(10))
def test_contributions_and_main_reasons_are_the_oracles(seed):
    rules = random_scored_rules(seed)
    rows, scoring = hard_rows(rules, seed), rules.scoring
    for row, reasons in zip(
        rows, explain_rows(rules, as_columns(rows), changes=False), strict=True
    ):
        assert (reasons.main_feature or "") == (oracle.blamed_feature(rules, row) or "")
        assert (reasons.score and reasons.score.value) == oracle.score(rules, row)
        if reasons.score:
            (total,) = (each for each in scoring.sums if each.label == reasons.score.label)
            expected = {}
            for term in total.terms:
                for name, added in oracle.term_parts(scoring, term, oracle.whole(rules, row))[
                    1
                ].items():
                    expected[name] = expected.get(name, 0.0) + added
            found = {each.feature: each.amount for each in reasons.score.contributions}
            assert found == {name: added / scoring.divisor for name, added in expected.items()}


@pytest.mark.parametrize("name", [name for name in SOURCES if name != "centroids"])
def test_the_baseline_and_the_contributions_add_up_to_the_score(name):
    model, X = fitted(name)
    for row in explain_rows(model, X[::5], changes=False):
        parts = [row.score.baseline, *(each.amount for each in row.score.contributions)]
        assert sum(parts) == pytest.approx(row.score.value, rel=1e-12, abs=1e-12)


@pytest.mark.parametrize("name", ["xgboost", "xgboost, marker", "xgboost, categories"])
def test_contributions_are_those_of_xgboost_itself(name):
    model, X = fitted(name)
    rows = library("xgboost").DMatrix(X, missing=model.missing, enable_categorical=True)
    theirs = model.get_booster().predict(rows, pred_contribs=True, approx_contribs=True)
    theirs = theirs[np.arange(len(X)), model.predict(X)] if theirs.ndim == 3 else theirs
    reasons = explain_rows(model, X)
    assert amounts(reasons, X.columns) == pytest.approx(theirs[:, :-1], abs=1e-5)
    assert [row.score.baseline for row in reasons] == pytest.approx(theirs[:, -1], abs=1e-5)


@pytest.mark.parametrize("name", ["forest", "forest, impure", "extra trees"])
def test_contributions_follow_the_paths_and_node_values_of_scikit_learn(name):
    model, X = fitted(name)
    reasons, expected = explain_rows(model, X), np.zeros(X.shape)
    for tree in model.estimators_:
        leaves, nodes = tree.apply(X.to_numpy()), tree.tree_
        shares = nodes.value[:, 0] / nodes.value[:, 0].sum(axis=1, keepdims=True)
        splits = np.flatnonzero(nodes.children_left >= 0)
        parent = {
            side[at]: at for side in (nodes.children_left, nodes.children_right) for at in splits
        }
        for row, node in zip(reasons, leaves, strict=True):
            while node:
                step = shares[node] - shares[parent[node]]
                node = parent[node]
                expected[row.row, nodes.feature[node]] += step[row.score.label]
    assert amounts(reasons, X.columns) == pytest.approx(expected / len(model), abs=1e-12)


@pytest.mark.parametrize("seed", [0, 1, 2, 5, 6, 7])
def test_every_change_is_accepted_and_leaves_a_fixed_column_alone(seed):
    rules = random_scored_rules(seed)
    rows = [row for row in hard_rows(rules, seed) if not oracle.accepts(rules, row)][::4][:15]
    for fixed in (None, "a"):
        for row, reasons in zip(
            rows, explain_rows(rules, as_columns(rows), fixed=fixed), strict=True
        ):
            if reasons.change:
                changed = row | edits(reasons)
                assert (
                    oracle.predict(rules, changed) == reasons.change.label != rules.rejected_label
                )
                assert fixed not in edits(reasons) and None not in edits(reasons).values()


@pytest.mark.parametrize(
    "name",
    ["isolation, encoded", "hist, categories", "pyod histograms", "logistic, pca", "forest, pca"],
)
def test_the_source_model_itself_accepts_each_changed_row(name):
    model, X = fitted(name)
    rules = to_rules(model, adverse=1 if SOURCES[name][2] else None)
    rejected = X[~rules.accepts(X)][:6]
    changed = rejected.copy()
    for reasons in explain_rows(rules, rejected):
        for column, value in edits(reasons).items():
            cells = getattr(changed, "iloc", changed)
            cells[
                reasons.row,
                rules.names.index(column) if cells is changed else X.columns.get_loc(column),
            ] = value
    assert len({*model.predict(rejected)}) == 1
    assert {*model.predict(rejected)}.isdisjoint(model.predict(changed))


def test_a_linear_score_moves_the_column_that_counts_most_for_its_spread():
    rules = scored([Linear("a", 0.0, 1.0, 1.0), Linear("b", 0.0, 0.1, 50.0)], "ab")
    free, gap = explain_rows(rules, [[-3.0, 0.0], [5.0, None]])
    assert edits(free) == {"b": pytest.approx(30, abs=0.11)}
    assert (gap.score, gap.main_feature, edits(gap)) == (None, "b", {"b": 0.0})
    assert edits(explain_rows(rules, [[-3.0, 0.0]], fixed="b")[0]) == {"a": 0.0}
    assert explain_rows(rules, [[-3.0, 0.0]], fixed=["a", "b"])[0].change is None


def test_a_column_of_whole_numbers_stays_whole():
    stump = Tree((0, -1, -1), (-1.0, 1.0), (1.0, 1.0))
    rules = scored([stump], ["loans"], splits=((Interval("loans", high=2.5),),))
    assert edits(explain_rows(rules, [[0.0]])[0]) == {"loans": 3.0}


def test_of_very_many_columns_those_that_push_hardest_are_moved():
    names = [f"x{at}" for at in range(40)]
    rules = scored([Linear(name, 0.0, 1.0 + (name == "x39")) for name in names], names)
    assert edits(explain_rows(rules, [[0.0] * 39 + [-2.0]])[0]) == {"x39": 0.0}


def test_trying_every_cell_of_a_small_model_finds_little_that_is_smaller():
    X, y = table("complete")
    X = X[["alcohol", "flavanoids", "hue"]]
    model = GradientBoostingClassifier(n_estimators=15, random_state=0).fit(X, y == 2)
    rules = to_rules(model, adverse=True)
    scales, ratios = scales_of(rules, rules.scoring), []
    rejected = X[~rules.accepts(X)][:20]
    for row, reasons in zip(rejected.to_numpy(), explain_rows(rules, rejected), strict=True):
        values = ([own, *scales[name].cuts] for name, own in zip(X, row, strict=True))
        grid = np.array([*itertools.product(*values)])
        sizes = (np.abs(grid - row) / [scales[name].unit for name in X]).sum(axis=1)
        ratios.append(reasons.change.size / sizes[rules.accepts(grid)].min())
    assert min(ratios) >= 1 - 1e-9 and np.mean(ratios) < 1.1


def test_a_card_shows_a_sum_that_can_be_checked(cli):
    names = "abcdefgh"
    save_rules(scored([Linear(name, 0.0, 1.0) for name in names], names), "score.json")
    Path("rows.csv").write_text("a,b,c,d,e,f,g,h\n-9,1,-2,3,0.5,-4,5,0.25\n,1,1,1,1,1,1,1\n")
    out = " ".join(cli("explain", "score.json", "rows.csv").out.split())
    assert (
        "Rejected as 'outlier'. Its score for 'ok' is -5.25, below the cut-off of 0. Feature Value "
        "Adds Baseline 0 a -9 -9 f -4 -4 c -2 -2 d 3 +3 g 5 +5 3 other features +1.75 Score -5.25 "
        "Smallest change found (size 5.25)"
    ) in out
    assert "It has no score, since the model cannot take all its values. - a is missing" in out


def test_a_class_that_is_not_adverse_is_never_called_accepted(cli):
    model, X = fitted("forest, selected")
    save_rules(to_rules(model), "score.json")
    X[:1].to_csv("rows.csv", index=False)
    out = " ".join(cli("explain", "score.json", "rows.csv").out.split())
    assert "Classed as 0. Its score for 0 is" in out and "Accepted as" not in out


def test_behind_a_min_max_scaler_a_columns_zero_does_not_move_its_contribution():
    model, X = fitted("logistic")
    moved = X.assign(ash=X["ash"] + 2000)
    other = clone(model).fit(moved, model.predict(X))
    model = clone(model).fit(X, model.predict(X))
    for rows in zip(explain_rows(model, X[:5]), explain_rows(other, moved[:5]), strict=True):
        here, there = ({c.feature: c.amount for c in row.score.contributions} for row in rows)
        assert there == pytest.approx(here, abs=1e-6)


@pytest.mark.parametrize("name", ["logistic", "boosting, three", "isolation"])
def test_lime_is_scored_against_the_largest_contributions(name):
    model, X = fitted(name)
    comparison = compare_lime(model, X, max_rows=12, n_seeds=1, n_samples=1000)
    for row in comparison.rows:
        sizes = {c.feature: abs(c.amount) for c in row.reasons.score.contributions}
        true = sorted(sizes.pop(feature) for feature in row.true_features)
        assert true[0] >= max(sizes.values())
        assert sum(true) >= sum(sizes.values()) > sum(true) - 2 * true[0]
    assert comparison.default.top_is_true > comparison.chance
