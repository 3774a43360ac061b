"""Regressors through the commands, and saved scores in verify."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble

import rulebox
from rulebox.engine.columns import columns_for
from rulebox.export.hard_rows.rows import TrialRows
from rulebox.rules import decode_rules, encode_rules
from rulebox.verify.results import Findings, RunningCheck
from rulebox.verify.source_model import SavedAnswers, compare_numbers
from tests.convert.sources import converted, fitted


def saved(name, folder, **columns):
    model, X = fitted(name)
    (folder / f"{name}.pkl").write_bytes(pickle.dumps(model))
    X.assign(**columns).to_csv(folder / "rows.csv", index=False)
    return folder / f"{name}.pkl", folder / "rows.csv"


def test_predict_writes_the_value_and_explain_adds_it_up(cli, tmp_path):
    model, X = fitted("value forest")
    files = saved("value forest", tmp_path)
    assert "178 with a value" in cli("predict", *files, "-o", "out.csv").err
    written = pd.read_csv("out.csv", converters={"rulebox_value": float})
    assert [*written][-3:] == ["rulebox_accepted", "rulebox_reason", "rulebox_value"]
    assert written["rulebox_value"].tolist() == model.predict(X).tolist()
    (row,) = rulebox.explain_rows(converted("value forest"), X[:1])
    parts = row.score.baseline + sum(each.amount for each in row.score.contributions)
    assert parts == pytest.approx(model.predict(X[:1])[0])
    assert f"Its value is ≈{parts:.4g}" in cli("explain", *files, "--row", "1").out


def test_diff_says_how_far_the_values_move(cli, tmp_path):
    (old, _), (new, rows) = saved("value tree", tmp_path), saved("value forest", tmp_path)
    X = fitted("value tree")[1]
    shifts = fitted("value forest")[0].predict(X) - fitted("value tree")[0].predict(X)
    ran = cli("diff", old, new, rows)
    assert ran.code == 1 and f"move by ≈{np.abs(shifts).mean():.4g} on average" in ran.out
    assert cli("diff", old, old, rows).code == 0


@pytest.mark.parametrize("name", ["value forest", "value tweedie"])
def test_a_cut_off_makes_a_filter_that_keeps_the_value(name):
    (_, X), rules = fitted(name), decode_rules(encode_rules(converted(name)))
    values = rules.predict(X)
    cutoff = np.sort(values)[60]
    low_out = rulebox.to_rules(rules, cutoff=cutoff)
    high_out = rulebox.to_rules(rules, cutoff=cutoff, adverse="high")
    assert low_out.accepts(X).tolist() == (values >= cutoff).tolist()
    assert high_out.accepts(X).tolist() == (values < cutoff).tolist()
    assert low_out.predict(X).tolist() == np.where(values < cutoff, "low", "high").tolist()
    assert "rulebox_value" in rulebox.to_sql(low_out, dialect="duckdb", form="view", table="t")
    with pytest.raises(ValueError, match="until --cutoff"):
        rulebox.to_rules(rules, adverse="high")


def source_numbers(name):
    model, X = fitted(name)
    if name.startswith("value"):
        return model.predict(X)
    return model.score_samples(X) if name == "isolation" else model.predict_proba(X)[:, 1]


@pytest.mark.parametrize("name", ["value ridge", "value xgboost", "xgboost", "isolation"])
def test_saved_scores_may_be_rounded_but_not_wrong(name):
    def mismatches(numbers):
        tally = RunningCheck("Source", "scores", lambda: None)
        compare_numbers(tally, trial, numbers.tolist())
        return tally.mismatches

    rules, X, numbers = converted(name), fitted(name)[1], source_numbers(name)
    trial = TrialRows.of(rules, columns_for(rules, X), ["a row"] * len(X))
    short = np.array([float(f"{number:.5g}") for number in numbers])
    for given in (numbers, numbers.astype(np.float32), numbers.astype(float).round(3), short):
        assert mismatches(given) == 0
    assert mismatches(numbers + 1e-3 * (np.arange(len(X)) == 7)) == 1
    assert mismatches(numbers.round()) > len(X) / 2


def test_verify_fails_on_scores_that_differ_where_every_label_agrees(cli, tmp_path):
    chances = source_numbers("logistic")
    wrong = 0.5 + (chances - 0.5) * 0.99
    files = saved("logistic", tmp_path, right=chances, wrong=wrong)
    assert cli("verify", *files, "--scores", "right", "--engine", "sqlite").code == 0
    failed = cli("verify", *files, "--scores", "wrong", "--engine", "sqlite")
    assert failed.code == 1 and "the probability is" in failed.out
    assert "were read as" not in failed.out
    with pytest.raises(ValueError, match="no single number"):
        rulebox.verify_exports(converted("ada, three"), fitted("ada, three")[1], scores=chances)


@pytest.mark.parametrize("name", ["logistic", "xgboost", "forest"])
def test_saved_probabilities_may_be_of_the_first_class_if_all_of_them_are(name):
    def compared(*batches):
        findings = Findings(lambda done, total: None)
        answers = SavedAnswers(rules, findings)
        for numbers in batches:
            answers.compare(trial, None, numbers.astype(object))
        answers.conclude()
        [tally] = findings.tallies.values()
        return tally.mismatches, " ".join(findings.notes)

    model, X = fitted(name)[:2]
    first, second = model.predict_proba(X).T
    labels = model.classes_.tolist()
    for adverse in (None, *labels):
        rules = rulebox.to_rules(model, adverse=adverse)
        trial = TrialRows.of(rules, columns_for(rules, X), ["a row"] * len(X))
        mismatches, note = compared(first, first.astype(float).round(4))
        assert mismatches == 0 and f"probability of class {labels[0]!r}" in note
    assert compared(second) == (0, "")
    assert compared(first + 1e-3 * (np.arange(len(X)) == 7)) == (1, note)
    assert compared(first, second)[0] > 0.9 * len(X)


def test_many_rows_of_a_forest_with_many_splits_get_the_same_values():
    """So many splits on one column are compared by rank, here in more than a byte."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    forest = ensemble.RandomForestRegressor(12, max_depth=7, random_state=0)
    forest.fit(X[:600], rng.normal(size=600))
    on_splits = np.concatenate([tree.tree_.threshold for tree in forest])
    X = np.vstack([X, np.column_stack([on_splits, on_splits[::-1]])])
    assert rulebox.to_rules(forest).predict(X).tolist() == forest.predict(X).tolist()
