"""How a score reads in text and in the report."""

import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from rulebox import plot_rules, to_html, to_rules
from rulebox.report.describe.model import model_text
from rulebox.report.findings import findings
from rulebox.rules import InputError
from tests.convert.sources import fitted, hist, lgbm, table, xgb
from tests.generated import random_scored_rules
from tests.report.cases import Page, measured


def holds(test, row):
    name, _, requirement = test.partition(": ")
    if not requirement:
        return True
    side, bound = re.fullmatch(r"at (most|least) (\S+)", requirement).groups()
    return row[name] <= float(bound) if side == "most" else row[name] >= float(bound)


def added_by_hand(lines, row):
    """Follow the printed instructions: at each level, the first line that holds."""
    total = 0.0
    for term, test, amount in lines:
        if term:
            level = 0
        if level == test.count("│ ") and holds(test.lstrip("│ "), row):
            total += float(amount or 0)
            level = None if amount else level + 1
    return total


def test_a_reader_gets_the_score_from_the_listed_trees():
    model, X = fitted("boosting")
    page = Page(to_html(to_rules(model)))
    start = float(re.search(r"starts at (\S+)\. ", page.text["the-rules"])[1])
    lines = [row for row in page.rows["the-rules"][1:] if len(row) == 3]
    found = [start + added_by_hand(lines, row) for row in X.to_dict("records")]
    assert found == pytest.approx(model.decision_function(X), abs=1e-12)
    assert "holds every term" in page.text["sign-off"]


def test_the_cut_off_is_given_as_the_user_gave_it():
    rules = to_rules(fitted("hist")[0], cutoff=0.3, adverse=1)
    text = " ".join(model_text(rules).split())
    assert "at or above ≈-0.8473 is 1 (rejected); any other is 0." in text
    assert "probability of class 1, that cut-off is 0.3." in text


def test_a_long_score_is_not_listed_and_the_sign_off_says_so(monkeypatch):
    monkeypatch.setattr("rulebox.report.describe.scores.MOST_SCORE_LINES", 20)
    rules = to_rules(fitted("boosting")[0])
    page = Page(to_html(rules))
    assert "otherwise" not in page.text["the-rules"] + model_text(rules, everything=True)
    assert f"does not list the score's {rules.scoring.leaves} weights" in page.text["sign-off"]


def test_an_adverse_class_is_judged_as_a_detector_in_its_own_words():
    model, X = fitted("logistic, pca")
    y = (table("mixed")[1] == 2).astype(int)
    page = Page(to_html(to_rules(model, adverse=1), X, y, lime=False))
    missed = int((model.predict(X)[y == 1] == 0).sum())
    assert f"{missed} of {y.sum()} class 1 rows accepted" in page.text["verdict"]
    assert not re.search(r"\bfault|false alarms:|\bas 1\b", " ".join(page.text.values()), re.I)
    assert "Whether these rows were kept out of training" in page.text["verdict"]
    assert "cut-off" in page.figures[0][1] and "Adds to the score" in page.figures[1][1]


def test_roc_areas_are_those_of_the_source_and_its_categories_are_not_new():
    from sklearn.metrics import roc_auc_score

    model, X = fitted("hist, ordinal")
    y, rules = (table("mixed")[1] == 2).astype(int), to_rules(model)
    area = roc_auc_score(y, model.decision_function(X))
    figures = Page(to_html(rules, X, y, lime=False)).figures
    assert any(f"{area:.3f} (1)" in alt for alt, _ in figures)
    assert "new-categories" not in [each.id for each in findings(measured(rules, X, y))]


def test_a_weighted_feature_is_drawn_as_its_own_line():
    model, X = fitted("logistic")
    rules = to_rules(model)
    ax = plot_rules(rules, X, features=["hue"], ax=Figure().add_subplot())
    (term,) = (each for each in rules.scoring.terms if each.feature == "hue")
    values, added = ax.lines[-1].get_data()
    assert len(values) > 5 and added == pytest.approx((values - term.origin) * term.weight)
    with pytest.raises(InputError, match="pass X"):
        plot_rules(rules)


def test_the_frame_of_a_score_has_every_weight():
    rules = to_rules(fitted("boosting")[0])
    leaves = rules.to_pandas().query("term > 0")["weight"].dropna()
    assert np.array_equal(leaves, np.concatenate([tree.weights for tree in rules.scoring.trees]))


@pytest.mark.parametrize("seed", range(25))
def test_any_score_is_described_without_its_bookkeeping(seed):
    rules = random_scored_rules(seed)
    for text in (model_text(rules), model_text(rules, everything=True), rules._repr_html_()):
        assert " sum" in text and "score rule" not in text


@pytest.mark.parametrize(
    "make",
    [
        lambda: ensemble.RandomForestClassifier(20, random_state=0),
        lambda: ensemble.IsolationForest(n_estimators=20, random_state=0),
        hist,
        xgb,
        lgbm,
    ],
    ids=["forest", "isolation", "hist", "xgboost", "lightgbm"],
)
def test_the_leaves_give_the_training_rows_away(make):
    X, y = make_classification(600, 6, flip_y=0.2, random_state=0)
    rules = to_rules(make().fit(X[:300], y[:300]))
    assert measured(rules, X[:300]).holds_training_rows
    assert not measured(rules, X[300:]).holds_training_rows


def test_a_summary_spends_no_line_on_what_an_imputer_fills_in():
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(0)
    numbers = [f"x{at}" for at in range(9)]
    X = pd.DataFrame(rng.exponential(size=(300, 9)), columns=numbers)
    X["home"] = rng.choice(["owner", "rent"], 300, p=[0.7, 0.3])
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), ["home"]),
    )
    model = make_pipeline(steps, LogisticRegression()).fit(X, X.x0 > 1)
    table = model_text(to_rules(model)).partition("Adds")[2].partition("most telling")[0]
    assert all(table.count(name) == 1 for name in X.columns)
    assert "('owner')" in table and "('rent')" in table and "missing" not in table
