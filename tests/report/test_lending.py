"""What a validator asks of a model of default: calibration, cut-offs, groups and new rows."""

from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from rulebox import save_rules, to_html, to_rules
from rulebox.explain.edits import edit_rules
from rulebox.measure.answers import adverse_label
from rulebox.report.blocks import Pictures
from rulebox.report.findings import findings
from rulebox.report.sections.performance import performance
from rulebox.rules import Interval
from tests.report.cases import Page, answers, measured


def loans(rows, seed, risk=lambda p: p):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3)).round(2)
    return X, np.where(rng.random(rows) < risk(expit(X @ [2.5, 1, 0] - 1.5)), "bad", "good")


TRAINING = loans(3000, 0)
MODEL = LogisticRegression().fit(*TRAINING)
RULES = to_rules(MODEL, adverse="bad")


def test_a_sound_model_is_green_only_with_evidence_that_the_rows_are_new():
    assert answers(RULES, *loans(2000, 1), reference=TRAINING[0])[0] == "supported"
    verdict, found = answers(RULES, *loans(2000, 1))
    assert (verdict, found["training-rows"].answer) == ("unproven", "cannot judge")
    assert all(each.finding.level == "note" for each in found.values() if each.finding)


def test_a_booster_on_its_own_coin_flips_is_never_green():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 4)).round(2), rng.integers(2, size=900)
    booster = GradientBoostingClassifier(n_estimators=30, learning_rate=0.5, subsample=0.6)
    rules = to_rules(booster.set_params(random_state=0).fit(X[:600], y[:600]))
    assert answers(rules, X[:600], y[:600])[1]["training-rows"].answer == "cannot judge"
    for rows in (slice(600), slice(200), slice(500, None)):
        found = answers(rules, X[rows], y[rows], reference=X[:600])[1]["training-rows"]
        assert (found.finding.id, found.finding.level) == ("training-rows", "warning")
    # A reference that is too small to be the training table shows nothing.
    found = answers(rules, X[:300], y[:300], reference=X[800:])[1]["training-rows"]
    assert found.answer == "cannot judge"


def test_a_reference_shorter_than_a_resampled_table_is_neither_asked_for_again_nor_trusted():
    X, y = loans(500, 0)
    model = GradientBoostingClassifier(n_estimators=3).fit(X.repeat(2, axis=0), y.repeat(2))
    found = answers(to_rules(model), *loans(300, 1), reference=X)[1]["training-rows"]
    assert found.answer == "cannot judge" and "--reference" not in found.text
    assert "It has 500 rows, but the model learned from at least 1,000." in found.text


@pytest.mark.parametrize(
    ("rows", "risk", "answer"),
    [
        (2000, lambda p: p, "no concern"),
        (40, lambda p: p, "cannot judge"),
        (1000, lambda p: p * 22 / 32, "concern"),
        (2000, lambda p: expit(logit(p) / 3 - 0.4), "concern"),
    ],
    ids=["sound", "few", "too high", "too sure"],
)
def test_calibration_has_three_answers(rows, risk, answer):
    assert answers(RULES, *loans(rows, 1, risk))[1]["miscalibrated"].answer == answer


@pytest.mark.parametrize("adverse", ["bad", "good", None])
@pytest.mark.parametrize(
    "model", [MODEL, RandomForestClassifier(5, max_depth=3, random_state=0).fit(*TRAINING)]
)
def test_the_statistics_are_the_sources_and_each_cut_off_gives_its_errors(model, adverse):
    X, y = loans(500, 1)
    scored, event = measured(to_rules(model, adverse=adverse), X, y).scored, adverse or "good"
    risks = model.predict_proba(X)[:, list(model.classes_).index(event)]
    assert scored.calibration.brier == pytest.approx(metrics.brier_score_loss(y == event, risks))
    assert scored.curve.area.value == pytest.approx(metrics.roc_auc_score(y == event, risks))
    for cutoff, alarms, misses in scored.cutoff_errors()[::4]:
        raised = to_rules(model, adverse=adverse, cutoff=cutoff).predict(X) == event
        assert (alarms.hits, misses.hits) == (sum(raised[y != event]), sum(~raised[y == event]))


def test_the_plain_ratio_of_acceptance_comes_first_and_the_adjusted_one_beside_it():
    """63% of the young are accepted and 89% of the old, each exactly as their labels say."""
    X, _ = loans(600, 1)
    good = np.r_[np.arange(300) < 189, np.arange(300) < 267]
    X[:, 0], y = np.where(good, -4, 4), np.where(good, "good", "bad")
    ages = {"age": np.repeat(["young", "old"], 300)}
    page = Page(to_html(RULES, X, y, groups=ages, dialect="sqlite", lime=False))
    assert (
        "63.0% of 'young' (300 rows) are accepted, against 89.0% of 'old': a ratio of 0.71"
        in page.text["verdict"]
    )
    head, _, young = page.rows["subgroups"][-3:]
    assert head[1:3] == ["Accepted, plain ratio", "Accepted, adjusted ratio"]
    assert [cell[:4] for cell in young[1:3]] == ["0.71", "1.00"]
    assert "probability of class 'good'" in page.text["scores-and-cut-offs"]
    assert "low-acceptance-ratio" in [each.id for each in findings(measured(RULES, X, None, ages))]


def test_a_group_of_one_row_gets_no_ratio_in_the_finding():
    good = np.r_[False, np.arange(12) < 7, np.arange(300) < 240]
    X = np.where(good[:, None], [-4.0, 0, 0], [4.0, 0, 0])
    groups = {"status": np.repeat(["odd", "widow", "married"], [1, 12, 300])}
    assert answers(RULES, X, None, groups)[1]["low-acceptance-ratio"].text == (
        "58.3% of 'widow' (12 rows) are accepted, against 80.0% of 'married': a ratio of 0.73. "
        "With so few rows, the true ratio could lie on either side of 0.8, the least that the "
        "four-fifths rule allows. There are too few rows of 'odd' to compare at all."
    )


def test_three_good_applicants_in_ten_rejected_is_the_top_concern():
    X, _ = loans(350, 1)
    X[:, 0], y = np.repeat([-4, 4], [174, 176]), np.repeat(["good", "bad"], [245, 105])
    top = findings(measured(RULES, X, y))[0]
    assert (top.id, top.level) == ("false-alarms", "warning")
    assert "71 of 245 'good' rows (29.0%). That is about 3 in 10" in top.text


def test_a_classifier_accepts_and_rejects_nothing_and_an_adverse_number_is_a_class(cli):
    X, y = TRAINING
    save_rules(to_rules(LogisticRegression().fit(X, (y == "bad").astype(int))), "rules.json")
    np.savetxt("rows.csv", [[4, 0, 0], [-4, 0, 0]], delimiter=",", header="x0,x1,x2", comments="")
    assert "accepted" not in cli("predict", "rules.json", "rows.csv").err
    assert "Rejected as class 1" in cli("explain", "rules.json", "rows.csv", "--adverse", "1").out


def test_an_edit_keeps_the_adverse_class_of_three():
    X = np.arange(90.0)[:, None]
    tree = DecisionTreeClassifier().fit(X, np.repeat(["good", "fair", "bad"], 30))
    edited = edit_rules(to_rules(tree, adverse="bad"), [Interval("x0", 0.0, 20.0)], rule_id=1)
    assert adverse_label(edited) == "bad"


def test_a_label_with_dollar_signs_is_drawn_as_text():
    X, y = loans(100, 1)
    y = np.where(y == "bad", "$1^ to $2", y)
    rules = to_rules(LogisticRegression().fit(X, y), adverse="$1^ to $2")
    (curve,) = (b for b in performance(measured(rules, X, y)) if isinstance(b, Pictures))
    figure = ElementTree.fromstring(b64decode(curve.items[0].source.split(",")[1]))
    assert "Rows of '$1^ to $2' rejected" in figure.itertext()
