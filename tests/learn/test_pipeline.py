"""What the pipeline does for every learner: each normal row counts in the coverage."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from rulebox import (
    BoxClassifier,
    BoxDetector,
    DensityBoxDetector,
    SphereDetector,
    feature_importance,
    verify_exports,
)
from rulebox.engine.columns import infer_columns
from rulebox.evaluation.advice import try_shorter_rules
from rulebox.learn.boxes.shape import BoxShape
from rulebox.rules import InputError

DETECTORS = pytest.mark.parametrize(
    "learner", [BoxDetector, SphereDetector, partial(DensityBoxDetector, bandwidth=2)]
)


def normal(rows, columns=4, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def fit_and_try(model, rows, train):
    """The rules, the coverage that they state, and the share of the other rows that they accept."""
    rules = model.fit(rows[:train]).rules_
    return rules, rules.provenance.coverage.estimate, rules.accepts(rows[train:]).mean()


@DETECTORS
def test_far_values_that_the_coverage_cannot_spare_are_normal(learner):
    rows = normal(5000)
    rows[:, 0] += np.random.default_rng(1).choice([0, -40, 40], 5000, p=[0.92, 0.04, 0.04])
    rules, stated, reached = fit_and_try(learner(), rows, 1000)
    assert [stated, reached] == pytest.approx([0.95, 0.95], abs=0.02)
    assert "far value in 'x0'" in rules.provenance.notes[0]


@DETECTORS
@pytest.mark.parametrize("wild", [-999, 1e9 * (2 + normal(5000)[:, 0] ** 2)], ids=["code", "junk"])
def test_wild_rows_that_stay_rejected_count_against_the_coverage(learner, wild):
    rows = normal(5000)
    rows[:, 0] = np.where(np.random.default_rng(1).random(5000) < 0.04, wild, rows[:, 0])
    rules, stated, reached = fit_and_try(learner(coverage=0.99), rows, 1000)
    assert stated == pytest.approx(reached, abs=0.015) and stated < 0.97
    assert not rules.accepts([[12, 0, 0, 0]]).any()


@DETECTORS
def test_a_stray_blank_in_each_column_does_not_let_a_blank_row_in(learner):
    rows = normal(1000)
    rows[[100, 300, 500, 700], range(4)] = np.nan
    model = learner().fit(rows)
    assert model.predict([[np.nan] * 4, [0] * 4]).tolist() == [-1, 1]
    assert "so the rules reject a gap there" in model.rules_.provenance.notes[0]


@DETECTORS
def test_gaps_that_come_and_go_count_against_the_coverage(learner):
    shares = []
    for seed in range(4):
        rows = normal(2300, 60, seed)
        rows[np.random.default_rng([1, seed]).random(rows.shape) < 0.004] = np.nan
        shares.append(fit_and_try(learner(), rows, 300)[1:])
    stated, reached = np.mean(shares, axis=0)
    assert stated == pytest.approx(reached, abs=0.03) and stated < 0.93


def test_rows_of_no_group_count_as_rejected_and_are_made_up_for():
    rows = pd.DataFrame(normal(1000, 2), columns=["a", "b"])
    half = BoxDetector(by="m").fit(rows.assign(m=["x", None] * 500)).rules_.provenance.coverage
    (group,) = half.by_group
    assert (half.rows, group.rows) == (1000, 500)
    assert half.estimate * half.rows == pytest.approx(group.estimate * group.rows)
    rows["m"] = np.where(rows.index % 50, "x", None)
    rules = BoxDetector(by="m").fit(rows).rules_
    assert rules.provenance.coverage.estimate == pytest.approx(0.95, abs=0.006)


def test_rules_that_reject_their_own_rows_are_never_made(monkeypatch):
    monkeypatch.setattr(BoxShape, "choose_growth", lambda self, exact: 0.1)
    with pytest.raises(InputError, match="would accept only 0 of the 200 rows"):
        BoxDetector().fit(normal(200))


def test_rules_that_accept_none_of_their_rows_fail_verification(monkeypatch):
    monkeypatch.setattr(BoxShape, "choose_growth", lambda self, exact: 0.1)
    monkeypatch.setattr("rulebox.learn.pipeline._LEAST_KEPT", 0)
    result = verify_exports(BoxDetector().fit(normal(200)), engines="sqlite")
    assert not result.passed and "accept none of their own training rows" in str(result)


def test_random_flags_split_no_box_and_have_no_importance():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.integers(2, size=(800, 2)), columns=["paperless", "app"])
    rows["income"] = random.uniform(10, 100, 800).round()
    rows["paperless"] = rows.paperless == 1
    rules = BoxClassifier().fit(rows, rows.income > 55).rules_
    assert len(rules) == 2
    shares = {each.feature: each.share for each in feature_importance(rules).overall.scores}
    assert shares == {"income": 1, "paperless": 0, "app": 0}


def test_long_rules_are_told_what_shorter_ones_would_give_up():
    rows = normal(300, 45)
    shorter = try_shorter_rules(BoxDetector().fit(rows), infer_columns(rows))
    assert (shorter.budget, shorter.features) == (20, 20) and shorter.caught < shorter.caught_now
    assert try_shorter_rules(BoxDetector().fit(rows[:, :9]), infer_columns(rows[:, :9])) is None
