"""`fit` finds the checks that a table keeps, and claims none that it does not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from rulebox import BoxClassifier, BoxDetector, SphereDetector, to_rules, verify_exports
from rulebox.engine.columns import infer_columns
from rulebox.learn.checks.search import find_checks
from rulebox.learn.column_kinds import judge_code, mark_codes
from rulebox.learn.parameters import Settings
from rulebox.learn.training import Training
from rulebox.rules import DateOrder, Equation
from tests.learn.samples import START, cents, later, orders


def payments(rows, seed=0):
    rng = np.random.default_rng(seed)
    kind = rng.choice(["sale", "refund"], rows, p=[0.85, 0.15])
    X = pd.DataFrame({"kind": kind, "rail": rng.choice(["card", "bank"], rows)})
    X["gross"] = cents(rng.lognormal(3.5, 1, rows)) * np.where(kind == "sale", 1, -1)
    X["fee"] = cents(np.where(X.rail == "card", 0.029 * X.gross + 0.3, 0.25))
    X["rebate"] = np.where(rng.random(rows) < 0.4, cents(rng.uniform(0.5, 4, rows)), np.nan)
    X["payout"] = cents(X.gross - X.fee + X.rebate.fillna(0))
    X["state"] = rng.choice(["open", "settled"], rows, p=[0.2, 0.8])
    opened = later(rng, START, 4000, rows)
    X["opened"] = opened.astype(str)
    X["closed"] = pd.Series(later(rng, opened, 50, rows).astype(str)).mask(X.state == "open")
    return X


def unrelated(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([60, 200, 1000]))
    makers = [
        lambda: rng.normal(10, 3, rows).round(1),
        lambda: cents(rng.lognormal(2, 1, rows)),
        lambda: rng.poisson(rng.uniform(0.3, 9), rows),
        lambda: rng.integers(2, size=rows),
        lambda: rng.choice(list("abcde"), rows, p=rng.dirichlet(np.ones(5))),
        lambda: np.where(rng.random(rows) < 0.3, np.nan, rng.random(rows)),
        lambda: later(rng, START, 8000, rows),
    ]
    return pd.DataFrame({f"c{at}": makers[rng.integers(7)]() for at in range(10)})


def mined(X, coverage=0.99):
    columns = mark_codes(infer_columns(X, dates=True), ())
    training = Training(columns, ("normal",), np.zeros(len(X), np.intp), columns.names, True)
    return find_checks(training, Settings(0, coverage))


def sentences(X, coverage=0.99):
    return {check.sentence.split(":")[0] for check in mined(X, coverage).checks}


ORDER_CHECKS = {
    "off is 0, 0.05 or 0.2",
    "vat is 0, 7 or 19",
    "price is positive",
    "net = price * qty - price * qty * off, to within 0.0051",
    "tax = net * vat / 100, to within 0.0051",
    "total = net + tax + freight, to within 0.005",
    "sent is not before placed",
    "arrived is not before the day of sent",
    "sku settles shelf",
    "Where country is 'DE' or 'FR', freight is 0",
}


@pytest.mark.parametrize("rows", [400, 3000])
def test_each_kind_is_found_and_none_that_follows_from_others(rows):
    checks = mined(orders(rows)).checks
    assert {check.sentence.split(":")[0] for check in checks} >= ORDER_CHECKS
    assert [sum(isinstance(c, kind) for c in checks) for kind in (Equation, DateOrder)] == [3, 2]


def test_checks_are_found_within_a_category():
    assert sentences(payments(2000)) >= {
        "Where kind is 'sale', gross is positive",
        "Where kind is 'refund', gross is negative",
        "Where rail is 'card', fee = gross * 0.029 + 0.3, to within 0.0051",
        "Where rail is 'bank', fee is 0.25",
        "gross = payout + fee - rebate, to within 0.005",
        "Where state is 'open', closed is missing",
        "Where state is 'settled', closed is not missing",
        "closed is not before opened",
    }


def test_a_sum_is_checked_where_one_of_its_parts_is_left_empty():
    X = payments(1000)
    rules = BoxDetector().fit(X).rules_
    assert not rules.accepts(X.assign(payout=X.payout + 0.02)).any()


def test_a_few_bad_rows_hide_no_check_and_count_against_the_coverage():
    X = orders(3000)
    X.loc[:4, "total"] *= 100
    X.loc[5:8, "vat"] = 16
    X.loc[9:11, "sent"] = START
    X.loc[12:13, "shelf"] = "guns"
    rules = BoxDetector(coverage=0.99).fit(X).rules_
    broken = {check.sentence.split(":")[0]: check.broken for check in rules.checks}
    assert broken.keys() >= ORDER_CHECKS and not rules.accepts(X[:14]).any()
    assert (broken["vat is 0, 7 or 19"], broken["sent is not before placed"]) == (4, 3)
    assert 0.985 <= rules.provenance.coverage.estimate <= 1 - 14 / 3000
    assert rules.accepts(orders(3000, seed=1)).mean() >= 0.985
    assert {"vat", "off", "sku", "placed"}.isdisjoint(f.name for f in rules.tested_features)


def test_a_check_that_costs_more_than_the_coverage_allows_is_named_and_left_out():
    X = orders(2000)
    X.loc[:29, "total"] += 1
    found = mined(X, coverage=0.999)
    assert not any(check.column == "total" for check in found.checks if check.inputs)
    (note,) = (note for note in found.notes if "1.5% of the rows break this" in note)
    assert "total =" in note


@pytest.mark.parametrize(("coverage", "sign"), [(0.99, "positive"), (0.999, "not negative")])
def test_zeros_that_the_coverage_cannot_spare_pass_the_check_of_a_sign(coverage, sign):
    X = orders(2000)[["net", "tax"]]
    X.loc[:2, "net"] = 0
    assert f"net is {sign}" in sentences(X.assign(total=cents(X.net + X.tax)), coverage)


def test_contamination_sets_aside_the_rows_that_break_a_check_first():
    X = orders(600)
    X.loc[:5, "total"] += 1
    assert set(range(6)) <= set(BoxDetector(contamination=0.02).fit(X).set_aside_)


def test_money_in_32_bits_and_moved_columns_give_the_same_checks():
    X = orders(800)
    narrow = X.astype(dict.fromkeys(["price", "off", "net", "tax", "freight", "total"], "float32"))
    assert sentences(narrow) >= ORDER_CHECKS
    assert mined(X[X.columns[::-1]].sample(frac=1)).checks == mined(X).checks


@pytest.mark.slow
def test_none_is_claimed_among_unrelated_columns():
    assert [check.sentence for seed in range(100) for check in mined(unrelated(seed)).checks] == []


def test_two_smooth_readings_keep_no_equation():
    rng = np.random.default_rng(0)
    level, flow = rng.uniform(20, 30, 1000), rng.uniform(0, 40, 1000)
    X = pd.DataFrame({"upper": level, "flow": flow, "lower": 0.999 * level - 0.002 * flow})
    assert sentences(X.round(2)) == set()


def test_checks_can_be_turned_off_and_serve_spheres_classes_and_groups():
    X = orders(400).drop(columns=["placed", "sent", "arrived"])
    assert BoxDetector(checks=False).fit(X).rules_.checks == ()
    wrong = X.assign(total=X.total + 1)
    for model in (SphereDetector(), BoxDetector(by="country"), BoxClassifier()):
        rules = model.fit(X, X.qty > 4 if isinstance(model, BoxClassifier) else None).rules_
        assert rules.accepts(X).mean() > 0.9 and not rules.accepts(wrong).any()


def test_a_set_of_values_behind_a_scaler_is_stated_in_raw_units():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=300), "volts": rng.choice([110, 140, 230], 300)})
    model = make_pipeline(MinMaxScaler(), BoxDetector()).fit(X)
    assert [check.sentence for check in to_rules(model).checks] == ["volts is 110, 140 or 230"]
    assert verify_exports(model, X, engines=["sqlite"]).passed


@pytest.mark.parametrize(
    ("name", "low", "high", "kind"),
    [
        ("policy_number", 410_000, 415_000, "identifier"),
        ("x", 410_000, 415_000, "identifier"),
        ("StoreID", 1, 60, "key"),
        ("payment type", 1, 5, "category"),
        ("number_of_calls", 0, 9, None),
        ("page_number", 1, 300, None),
        ("salary", 100_000, 200_000, None),
        ("paid", 0, 2, None),
    ],
)
def test_a_code_is_told_by_its_name_and_its_values(name, low, high, kind):
    values = np.random.default_rng(0).integers(low, high, 300).astype(float)
    assert judge_code(name, values) == kind
    assert judge_code(name, values + 0.5) is None


@pytest.mark.parametrize("given", ["time", "order", "groups"])
def test_a_check_that_later_rows_broke_counts_against_the_coverage(given):
    rng, rows = np.random.default_rng(0), 1000
    X = pd.DataFrame({"net": cents(rng.uniform(5, 90, rows)), "rate": rng.choice([0, 7, 19], rows)})
    X["tax"] = cents(X.net * 0.1)
    X["wave"] = np.sin(np.arange(rows) / 6) + rng.normal(0, 0.1, rows)
    # The last block has a new rate. Only a check that was found before it would mind.
    X.loc[900:, "rate"] = rng.choice([0, 7, 16], 100)
    by = "shop" if given == "groups" else None
    if by:
        X = X.assign(shop=np.resize(["a", "b"], rows)).sort_values("shop", kind="stable")
    model = BoxDetector(coverage=0.99, max_rules=1, by=by)
    rules = model.fit(X, time=X.index if given == "time" else None).rules_
    *earlier, last = (block.estimate for block in rules.provenance.coverage.by_block)
    assert rules.checks and min(earlier) > 0.93
    assert last == pytest.approx(np.mean(X.rate.loc[range(900, rows)] != 16), abs=0.04)


def test_a_column_whose_values_are_listed_can_still_be_in_a_relation():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"setting": rng.choice([0, 50, 80], 400), "load": rng.normal(0, 30, 400)})
    X["flow"] = X.setting + X.load + rng.normal(size=400)
    rules = BoxDetector(relations=True, max_rules=1).fit(X).rules_
    assert [check.sentence for check in rules.checks] == ["setting is 0, 50 or 80"]
    assert not rules.accepts(X.assign(flow=X.flow + 10)).any()
