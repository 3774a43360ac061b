from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris, make_moons
from sklearn.metrics import roc_auc_score

from rulebox import BoxDetector
from rulebox.engine.evaluator import evaluator
from rulebox.rules.errors import InputError
from tests.learn.samples import normal, notes

IRIS, SPECIES = load_iris(return_X_y=True)


def accepted(model, rows):
    return model.predict(rows) == 1


def conditions(model):
    return [condition for rule in model.rules_.rules for condition in rule.region.conditions]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rows", [25, 50])
def test_setosa_is_one_box_that_rejects_every_other_species(rows, seed):
    model = BoxDetector(random_state=seed).fit(
        np.random.default_rng(seed).permutation(IRIS[:50])[:rows]
    )
    assert len(model.rules_) == 1
    assert not accepted(model, IRIS[50:]).any()


@pytest.mark.parametrize("groups", [1, 2, 3, 5])
def test_each_separate_group_gets_one_box(groups):
    rows = normal(150 * groups) + 12 * (np.arange(150 * groups) % groups)[:, None]
    assert len(BoxDetector().fit(rows).rules_) == groups


def test_a_curve_gets_more_boxes_but_never_more_than_max_rules():
    rows, moon = make_moons(1200, noise=0.05, random_state=0)
    model = BoxDetector().fit(rows[moon == 0])
    assert len(model.rules_) > 3
    assert accepted(model, rows[moon == 1]).mean() < 0.02
    assert len(BoxDetector(max_rules=2).fit(rows[moon == 0]).rules_) <= 2


def test_the_largest_rule_comes_first():
    rows = normal(400) + 12 * (np.arange(400) >= 100)[:, None]
    first, second = BoxDetector().fit(rows).rules_.rules
    assert first.rows > 250 > second.rows


@pytest.mark.parametrize(("coverage", "tolerance"), [(0.2, 0.04), (0.8, 0.03), (0.95, 0.015)])
def test_new_rows_are_accepted_at_the_coverage_and_the_estimate_says_so(coverage, tolerance):
    models = [
        BoxDetector(coverage=coverage).fit(np.exp(normal(200, seed=s) / 2)) for s in range(12)
    ]
    future = np.exp(normal(4000, seed=99) / 2)
    reached = np.mean([accepted(model, future).mean() for model in models])
    estimated = np.mean([model.rules_.provenance.coverage.estimate for model in models])
    assert reached == pytest.approx(coverage, abs=tolerance)
    assert estimated == pytest.approx(reached, abs=tolerance)


def test_the_estimate_does_not_count_the_row_that_sets_the_bounds():
    assert BoxDetector().fit(normal(20)).rules_.provenance.coverage.estimate == 0.95


def test_a_large_table_is_sampled_and_still_reaches_a_high_coverage():
    model = BoxDetector(coverage=0.995).fit(normal(120_000, 2))
    assert model.rules_.provenance.coverage.rows == 50_000
    assert accepted(model, normal(100_000, 2, seed=1)).mean() == pytest.approx(0.995, abs=0.002)


def test_too_few_rows_for_the_coverage_are_noted():
    assert "needs at least 99 rows" in notes(BoxDetector(coverage=0.99).fit(normal(60)))


def with_faults(seed, faults=30):
    """Ten columns, and faults that are high in the first."""
    rows, is_outlier = normal(300 + faults, 10, seed), np.arange(300 + faults) >= 300
    rows[is_outlier, 0] = 3.5 + rows[is_outlier, 0] / 2
    return rows, is_outlier


def test_known_outliers_improve_the_ranking_and_leave_every_column_checked():
    rows, is_outlier = with_faults(0)
    future, faulty = with_faults(1, faults=300)
    plain = BoxDetector().fit(rows[~is_outlier])
    shown = BoxDetector().fit(rows, is_outlier=is_outlier)
    errors = [1 - roc_auc_score(~faulty, m.decision_function(future)) for m in (plain, shown)]
    assert errors[1] < errors[0] / 3
    assert not accepted(shown, 7 * np.vstack([np.eye(10), -np.eye(10)])).any()


def test_under_a_budget_known_outliers_choose_the_columns_and_the_others_are_named():
    rows, is_outlier = with_faults(0)
    model = BoxDetector(max_conditions=1).fit(rows, is_outlier=is_outlier)
    assert [condition.feature for condition in conditions(model)] == ["x0"]
    assert "no rule checks 'x1', 'x2'" in notes(model)


@pytest.mark.parametrize(("column", "fault"), [("line", "c"), ("line", None), ("b", np.nan)])
def test_outliers_known_by_a_category_or_a_gap_are_rejected(column, fault):
    table = pd.DataFrame(normal(230, 2), columns=["a", "b"])
    table["line"], table["shift"] = ["a", "b"] * 115, ["day"] * 2 + ["day", "day", "night"] * 76
    table.loc[200:, column] = fault
    model = BoxDetector().fit(table, is_outlier=table.index >= 200)
    assert not accepted(model, table[200:]).any()
    assert accepted(model, table[:200]).mean() > 0.9


def test_a_limit_caps_the_rules_and_the_other_bounds_make_up_the_coverage():
    model = BoxDetector(limits={"x0": (None, 1.9)}).fit(normal(3000))
    interval = conditions(model)[0]
    assert (interval.high, interval.high_is_limit, interval.low_is_limit) == (1.9, True, False)
    assert accepted(model, normal(20_000, seed=1)).mean() == pytest.approx(0.95, abs=0.012)
    (reason,) = evaluator(model.rules_).decide([[2.0, 0, 0]]).reason
    assert reason == "x0 is above the specification limit 1.9"


def test_a_limit_that_rules_out_the_coverage_is_noted():
    model = BoxDetector(limits={"x0": (-1, 1)}).fit(normal(1000))
    assert "no rules can reach a coverage of 95%" in notes(model)
    assert model.rules_.provenance.coverage.high < 0.75
    assert conditions(model)[1].high < 3.2


def test_a_limit_is_checked_however_small_the_budget():
    rows, is_outlier = with_faults(0)
    rows[-1, 7] = np.nan
    model = BoxDetector(limits={"x7": (-9, 9)}, max_conditions=2).fit(rows, is_outlier=is_outlier)
    probes = np.zeros((3, 10))
    probes[1:, 7] = 9.5, np.nan
    assert accepted(model, probes).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"limits": {"ph": (6, 8)}}, "'ph', which is not a number column"),
        ({"limits": {"x0": (8, 6)}}, "in that order"),
        ({"limits": {"x0": (np.nan, 6)}}, "in that order"),
        ({"limits": {"x0": (6, np.nan)}}, "in that order"),
        ({"limits": {"x0": 8}}, r"must be \(low, high\)"),
        ({"limits": [("x0", 6, 8)]}, "maps a column to"),
        ({"limits": {"x0": (50, 60)}}, "breaks a limit"),
        ({"coverage": 95}, "between 0 and 1"),
        ({"max_rules": 0}, "at least 1"),
        ({"max_conditions": 0}, "at least 1"),
        ({"max_conditions": 1, "limits": {"x0": (-9, 9), "x1": (-9, 9)}}, "at least 2, not 1"),
        ({"contamination": 2}, "from 0 to 0.5"),
    ],
)
def test_a_bad_setting_is_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        BoxDetector(**settings).fit(normal(30))


@pytest.mark.parametrize("wild", [-999, 1e9, np.inf])
def test_a_few_wild_values_do_not_stretch_the_rules(wild):
    rows = np.random.default_rng(0).random((500, 3))
    rows[:5, 1] = wild
    model = BoxDetector().fit(rows)
    assert all(c.low > -0.1 and c.high < 1.1 for c in conditions(model))
    assert "5 training rows with a wild value" in notes(model)


def test_contamination_sets_aside_a_cluster_of_faults_and_lists_it():
    rows = normal(500)
    rows[100:130] = 6 + rows[100:130] / 3
    faults = 6 + normal(200, seed=1) / 3
    assert accepted(BoxDetector().fit(rows), faults).mean() > 0.5
    model = BoxDetector(contamination=0.06).fit(rows)
    assert model.set_aside_.tolist() == list(range(100, 130))
    assert not accepted(model, faults).any()


def test_rows_set_aside_are_counted_among_all_rows_and_are_never_known_outliers():
    rows = normal(120)
    rows[:20] += 30
    rows[[40, 70], 0] = 6, -999
    model = BoxDetector(contamination=0.02).fit(rows, is_outlier=np.arange(120) < 20)
    assert model.set_aside_.tolist() == [40, 70]


def test_a_column_that_tells_no_boxes_apart_has_one_condition_for_all():
    rows = normal(400, 5)
    rows[::2, 0] += 20
    rules = BoxDetector().fit(rows).rules_
    assert len(rules) == 2
    assert [condition.feature for condition in rules.shared_conditions] == ["x1", "x2", "x3", "x4"]


@pytest.mark.parametrize("seed", range(3))
def test_pairs_of_categories_get_a_box_each_and_no_other_pair_passes(seed):
    machine, shift = np.random.default_rng(seed).integers([4, 2], size=(600, 2)).T
    table = pd.DataFrame({"machine": machine, "tool": machine, "shift": shift}).astype(str)
    model = BoxDetector().fit(table)
    assert len(model.rules_) == 4 and accepted(model, table).all()
    for step in (1, 2, 3):
        assert not accepted(model, table.assign(tool=((machine + step) % 4).astype(str))).any()


@pytest.mark.parametrize("budget", [1, 2, 5, 9, 14])
def test_max_conditions_is_never_passed(budget):
    rows = normal(450, 8) + 12 * (np.arange(450) % 3)[:, None]
    model = BoxDetector(max_conditions=budget).fit(rows)
    assert len(set(conditions(model))) <= budget
    assert accepted(model, rows).mean() > 0.9


@pytest.mark.parametrize("columns", [2, 6])
@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.85, 0.15), (0.4, 0.3, 0.3)])
def test_each_size_of_a_part_gets_a_box_and_the_sizes_between_are_rejected(shares, columns):
    random = np.random.default_rng(0)
    rows, between = random.normal(size=(2, 400, columns))
    rows[:, 0] += 10 * random.choice(len(shares), len(rows), p=shares)
    between[:, 0] = 5
    model = BoxDetector().fit(rows)
    assert len(model.rules_) == len(shares) and not accepted(model, between).any()
    assert len(BoxDetector(max_rules=1).fit(rows).rules_) == 1


@pytest.mark.parametrize("rows", [30, 1000])
@pytest.mark.parametrize("kind", ["normal", "uniform", "exponential", "flag", "count"])
def test_independent_bells_flats_tails_flags_and_counts_get_one_box(kind, rows):
    random = np.random.default_rng(0)
    draws = {"flag": partial(random.integers, 2), "count": partial(random.poisson, 1)}
    table = (draws.get(kind) or getattr(random, kind))(size=(rows, 6))
    assert len(BoxDetector().fit(table).rules_) == 1


def test_a_fault_between_many_kinds_of_normal_row_is_caught():
    X, digit = load_digits(return_X_y=True)
    train = np.random.default_rng(0).permutation(np.flatnonzero(digit != 2))[:800]
    margins = BoxDetector().fit(X[train]).decision_function(np.delete(X, train, axis=0))
    assert roc_auc_score(np.delete(digit, train) != 2, margins) > 0.85


def test_boxes_whose_rows_agree_on_a_column_share_its_condition():
    kinds = np.random.default_rng(1).integers(2, size=(800, 2))
    rules = BoxDetector().fit(normal(800, 2) + 15 * kinds).rules_
    assert (len(rules), len(rules.conditions)) == (4, 4)


def test_rare_flags_do_not_widen_the_other_columns():
    flags = np.random.default_rng(1).random((3000, 20)) < 0.005
    model = BoxDetector().fit(np.c_[normal(3000, 1), flags])
    assert not accepted(model, [[5.0] + [0] * 20]).any()
