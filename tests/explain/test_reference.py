"""Contributions measured from the average of reference rows, and what is claimed without them."""

import json
import pickle
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, RobustScaler, StandardScaler

import rulebox
from rulebox import explain_rows, feature_importance, load_rules, save_rules, to_rules
from rulebox.rules import decode_rules, encode_rules

NUMBERS = ["income", "debt", "age", "years"]


@cache
def applicants():
    rng = np.random.default_rng(0)
    rows = 400
    X = pd.DataFrame(
        {
            "income": rng.lognormal(10.5, 0.5, rows).round(),
            "debt": rng.gamma(2, 0.1, rows).round(2),
            "age": rng.integers(20, 70, rows).astype(float),
            "years": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(0, 20, rows)),
            "home": rng.choice(["rent", "own", "gift"], rows, p=[0.8, 0.15, 0.05]).astype(object),
        }
    )
    risk = 6 * X["debt"] - X["income"] / 30_000 - X["age"] / 40 + 1.5 * (X["home"] == "rent")
    return X, (risk + rng.logistic(size=rows) > 0).to_numpy(int)


@cache
def lender(kind):
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), MinMaxScaler()), NUMBERS),
        (OneHotEncoder(sparse_output=False), ["home"]),
    )
    models = {
        "plane": LogisticRegression(C=30),
        "booster": HistGradientBoostingClassifier(max_iter=15, max_depth=3),
    }
    return make_pipeline(steps, models[kind]).fit(*applicants())


def amounts(rules, X):
    rows = explain_rows(rules, X, changes=False)
    return pd.DataFrame([{c.feature: c.amount for c in row.score.contributions} for row in rows])


def test_a_plane_is_measured_from_the_average_applicant():
    (X, _), model = applicants(), lender("plane")
    rules = to_rules(model, adverse=1, reference=X[:300])
    terms = model[0].transform(X) * model[1].coef_
    expected = pd.DataFrame(terms[:, :4], columns=NUMBERS).assign(home=terms[:, 4:].sum(axis=1))
    expected -= expected[:300].mean()
    assert amounts(rules, X)[X.columns].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-9)
    declined = [row for row in explain_rows(rules, X, changes=False) if not row.accepted]
    assert len({row.main_feature for row in declined}) > 2
    assert all(row.main_feature == expected.loc[row.row].idxmax() for row in declined)


@pytest.mark.parametrize("kind", ["plane", "booster"])
def test_a_reference_moves_the_baseline_and_no_score(kind):
    X, _ = applicants()
    plain = to_rules(lender(kind), adverse=1)
    rules = decode_rules(encode_rules(to_rules(plain, reference=X[:100])))
    assert (rules.score(X) == plain.score(X)).all() and not rules.provenance.is_stale
    (row,) = explain_rows(rules, X[-1:], changes=False)
    assert row.score.baseline == pytest.approx(plain.score(X[:100]).mean())
    assert row.score.baseline + amounts(rules, X[-1:]).sum(axis=1)[0] == pytest.approx(
        row.score.value
    )
    assert amounts(rules, X[:100]).mean().to_numpy() == pytest.approx(0, abs=1e-12)
    assert to_rules(to_rules(plain, reference=X[200:]), reference=X[:100]) == rules
    stored, counted = (feature_importance(rules, rows).overall for rows in (None, X[:100]))
    assert [s.share for s in stored.scores] == pytest.approx([s.share for s in counted.scores])
    assert ("Saabas" in explain_rows(rules, X[:1], changes=False).method) == (kind == "booster")


@pytest.mark.parametrize(
    ("steps", "is_known"),
    [
        ([StandardScaler()], True),
        ([], False),
        ([MinMaxScaler()], False),
        ([RobustScaler()], False),
        ([StandardScaler(with_mean=False)], False),
    ],
)
def test_without_a_reference_only_a_model_that_keeps_its_means_names_a_reason(steps, is_known):
    X, y = applicants()
    X = X[NUMBERS].assign(income=X["income"] / 10_000)
    model = make_pipeline(SimpleImputer(), *steps, LogisticRegression(max_iter=500)).fit(X, y)
    found, wanted = (
        [row.main_feature for row in explain_rows(rules, X, changes=False) if not row.accepted]
        for rules in (to_rules(model, adverse=1), to_rules(model, adverse=1, reference=X))
    )
    assert all(wanted) and found == (wanted if is_known else [None] * len(wanted))


def test_categories_of_a_plane_have_no_average_without_a_reference():
    X, _ = applicants()
    rules = to_rules(lender("plane"), adverse=1)
    module = {}
    exec(rulebox.to_python(rules), module)
    assert {*map(module["reason"], X.to_dict("records"))} == {"", "the score is too high"}
    assert feature_importance(rules, X).rejections is None


def test_the_rules_keep_the_statistics_of_the_reference(tmp_path):
    X, _ = applicants()
    X.to_csv(tmp_path / "rows.csv", index=False)
    rules = to_rules(lender("booster"), adverse=1, reference=tmp_path / "rows.csv")
    assert rules == to_rules(lender("booster"), adverse=1, reference=X)
    kept = {feature.name: feature.reference for feature in rules.features}
    assert (rules.provenance.reference_rows, rules.provenance.rows) == (400, None)
    assert dict(kept["home"].counts) == X["home"].value_counts().to_dict()
    assert kept["years"].missing_rate == X["years"].isna().mean()
    assert kept["age"].quantiles[-1] == X["age"].max()
    rejected = sum(each.rejection_rate for each in kept.values())
    assert rejected == pytest.approx(1 - rules.accepts(X).mean())

    recounted, moved = rulebox.recount(rules, X[:50]), to_rules(rules, cutoff=0.3)
    assert (recounted.features, recounted.scoring) == (rules.features, rules.scoring)
    assert moved.scoring.sums == rules.scoring.sums
    assert {feature.reference.rejection_rate for feature in moved.features} == {None}


def test_an_edit_by_hand_outdates_the_averages(tmp_path):
    save_rules(to_rules(lender("plane"), reference=applicants()[0]), path := tmp_path / "r.json")
    document = json.loads(path.read_text())
    assert document["version"] == 3 and load_rules(path).names_reasons
    document["scoring"]["sums"][0]["terms"][0]["weight"] *= 2
    path.write_text(json.dumps(document))
    assert not load_rules(path).names_reasons


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda X: X[:0], "has no rows"),
        (lambda X: X.assign(home="boat"), "no row of the reference a score"),
        (lambda X: X.drop(columns="age"), "the rules need 'age'"),
    ],
)
def test_a_useless_reference_is_refused(spoil, cause):
    with pytest.raises(ValueError, match=cause):
        to_rules(lender("plane"), reference=spoil(applicants()[0]))


@pytest.fixture
def files(cli):
    X, y = applicants()
    X.assign(default=y).to_csv("all.csv", index=False)
    X.to_parquet("all.parquet")
    X[:40].to_csv("some.csv", index=False, sep="|")
    for kind in ("plane", "booster"):
        Path(f"{kind}.pkl").write_bytes(pickle.dumps(lender(kind)))


def test_the_commands_store_the_reference_and_no_answer_depends_on_its_batch(cli, files):
    opening = ["plane.pkl", "--adverse", 1, "--reference", "all.parquet"]
    assert cli("export", *opening, "--to", "json", "-o", "rules.json").code == 0
    assert load_rules("rules.json") == load_rules("plane.pkl", adverse=1, reference="all.csv")
    whole, part = (
        [line.split(",")[-4:] for line in ran.out.splitlines()]
        for ran in (
            cli("predict", "rules.json", "all.csv"),
            cli("predict", *opening, "some.csv", "--delimiter", "|"),
        )
    )
    assert whole[:41] == part and any("debt adds most" in line[0] for line in part)
    assert "--reference DATA" in cli("predict", "plane.pkl", "all.csv", "--adverse", 1).err
    assert cli("predict", *opening, "some.csv", "-o", "all.parquet").code == 2


@pytest.mark.parametrize("kind", ["plane", "booster"])
def test_a_change_keeps_to_its_directions_and_to_the_values_of_the_reference(kind):
    X, _ = applicants()
    rules = to_rules(lender(kind), adverse=1, reference=X)
    declined = X[~rules.accepts(X)][:15]
    free, held = (
        [edit for row in found if row.change for edit in row.change.edits]
        for found in (
            explain_rows(rules, declined, fixed="home"),
            explain_rows(rules, declined, fixed="home", only_up="debt", only_down="age"),
        )
    )
    assert any(edit.feature == "debt" and edit.to < edit.value for edit in free) and held
    for edit in held:
        assert X[edit.feature].min() <= edit.to <= X[edit.feature].max()
        assert edit.feature != "debt" or edit.to > edit.value
        assert edit.feature != "age" or (edit.to < edit.value and edit.to.is_integer())


def test_a_report_suggests_no_change_to_a_group_column(cli, files):
    options = ["--adverse", 1, "--reference", "all.csv", "--no-lime", "--only-up", "income"]
    cli("report", "plane.pkl", "all.csv", *options, "--group", "debt:0.2", "-o", "audit.html")
    changes = re.findall(r"Smallest change found[^<]*", Path("audit.html").read_text("utf-8"))
    assert changes and not re.search("debt|lower income", " ".join(changes))


def test_a_report_without_a_reference_blames_no_column_for_a_score():
    X, _ = applicants()
    X = X.assign(home=np.where(np.arange(len(X)) % 50, X["home"], "boat"))
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(X)) // 40, unit="D")
    page = rulebox.to_html(to_rules(lender("plane"), adverse=1), X, time=days, lime=False)
    assert "the whole score (" in page and "was the main reason among" not in page
