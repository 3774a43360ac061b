"""Where checks, dates, windows, groups and regressors meet."""

import json
import pickle
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from rulebox import BoxDetector, compare_lime, evaluate, save_rules, to_html
from rulebox.learn.parameters import list_measured
from rulebox.report.blocks import render
from rulebox.report.describe.lime import comparison_blocks
from rulebox.rules import InputError


def orders(start="2026-01-01", rows=200, seed=0):
    random = np.random.default_rng(seed)
    ordered = pd.date_range(start, periods=rows, freq="10min", tz="Europe/Paris")
    net, tax = random.uniform(10, 90, (2, rows)).round(2)
    shipped = ordered + pd.to_timedelta(random.integers(1, 300, rows), "min")
    total = (net + tax).round(2)
    return pd.DataFrame(
        {"ordered": ordered, "shipped": shipped, "net": net, "tax": tax, "total": total}
    )


LATER = orders("2026-06-01", seed=1)


@pytest.fixture(scope="module")
def rules():
    table = orders()
    table.loc[::10, "shipped"] = pd.NaT
    return BoxDetector(max_rules=1).fit(table).rules_


@pytest.mark.parametrize(
    "parameters",
    [
        {"checks": False},
        {"limits": {2: (0, 100)}},
        {"derive": {"wait": "shipped - ordered"}},
        {"derive": {"wait": "shipped - ordered"}, "window": 4},
    ],
)
def test_a_date_never_gets_a_range(parameters):
    model = BoxDetector(max_rules=1, **parameters).fit(orders())
    assert {"ordered", "shipped"}.isdisjoint(each.feature for each in model.rules_.conditions)
    assert model.rules_.accepts(LATER).mean() > 0.85


def test_dates_alone_are_refused():
    with pytest.raises(InputError, match="would reject every later row"):
        BoxDetector().fit(orders()[["ordered", "shipped"]])


def test_a_formula_names_whole_columns_only():
    assert list_measured({"derive": {"a": "width*2"}}, ["id", "width"]) == {"width"}


def test_evaluate_tries_the_order_of_dates_as_fit_finds_it(cli):
    table = orders().assign(status="ok")
    table.loc[::10, "status"] = "bad"
    table.loc[::10, "shipped"] -= pd.Timedelta("1D")
    X, y = table.drop(columns="status"), table.status
    result = evaluate(BoxDetector(max_rules=1), X, y, target="ok", n_draws=1, baselines=["kNN"])
    assert result["BoxDetector"].mean["auroc"] > 0.95
    table.to_csv("orders.csv", index=False)
    options = "--label", "status", "--target", "ok", "--method", "box", "--draws", "1"
    lines = cli("evaluate", "orders.csv", *options).out.splitlines()
    assert "100.0%" in next(line for line in lines if line.startswith("box")).split()[5]


def test_fit_by_two_columns_without_a_window(cli):
    table = orders().assign(line=["A", "B"] * 100, site=["N", "N", "S", "S"] * 50)
    table.to_csv("orders.csv", index=False)
    ran = cli("fit", "orders.csv", "--by", "line", "--by", "site", "-o", "m.pkl")
    assert ran.code == 0 and "B / S" in ran.out
    cli("edit", "m.pkl", "orders.csv", "--rule", "1", "--set", "net=0:1", "-o", "new.json")
    assert "line 'A', site 'N'" in cli("diff", "m.pkl", "new.json").out


def test_lime_is_set_against_the_broken_check(rules):
    table = LATER[rules.accepts(LATER)].reset_index(drop=True)
    table.loc[0, ["net", "tax", "total"]] = 50, 50, 101
    comparison = compare_lime(rules, table, max_rows=1, n_seeds=1, n_samples=50)
    assert set(comparison.rows[0].true_features) == {"net", "tax", "total"}
    assert "total is 101" in (text := render(comparison_blocks(rules, comparison, str)))
    assert "allowed" not in text


def test_an_empty_date_column_is_broken(rules, cli):
    save_rules(rules, "m.json")
    LATER.assign(shipped=None).to_csv("new.csv", index=False)
    cli("report", "m.json", "new.csv", "--no-lime", "--findings", "f.json", "-o", "r.html")
    found = json.loads(Path("f.json").read_text())["findings"]
    assert any(each["id"] == "broken-input" and "shipped" in each["text"] for each in found)


def test_a_report_without_rows_warns_of_a_check_that_lists_a_rare_key():
    customer = np.append(np.arange(599) % 12, 12)
    table = orders(rows=600).iloc[:, 2:]
    table["customer"] = [f"c{number}" for number in customer]
    table["town"] = [f"t{number % 3}" for number in customer]
    model = BoxDetector(max_rules=1).fit(table)
    assert "Checks list values of customer that" in to_html(model.rules_, rows=False)


def test_the_monitor_clears_only_what_could_have_raised_an_alarm(cli):
    def answers(model, table):
        Path("m.pkl").write_bytes(pickle.dumps(model))
        table.to_csv("new.csv", index=False)
        ran = cli("monitor", "m.pkl", "new.csv", "--time", "ordered", "--format", "json")
        return {c["answer"] for c in json.loads(ran.out)["checks"] if c["id"] == "incident"}

    table = orders()
    assert answers(Ridge().fit(table[["net", "tax"]], table.total), table) == {"cannot judge"}
    model = BoxDetector(max_rules=1, coverage=0.99, window=5, alarm=(3, 3)).fit(table)
    assert answers(model, table[:6]) == {"cannot judge"}
    assert answers(model, table[:7]) == {"no concern"}
    table.loc[3, "ordered"] = pd.NaT
    assert "cannot judge" in answers(model, table[:20])


def test_verify_compares_the_scores_of_a_stored_table(cli):
    table = orders()[["net", "tax", "total"]]
    Path("m.pkl").write_bytes(pickle.dumps(Ridge().fit(table[["net", "tax"]], table.total)))
    with closing(sqlite3.connect("shop.db")) as db:
        table.assign(saved=0.0).to_sql("orders", db, index=False)
    stored = "--db", "shop.db", "--table", "orders"
    assert cli("verify", "m.pkl", *stored).code == 0
    assert cli("verify", "m.pkl", *stored, "--scores", "saved").code == 1


def test_dates_are_neither_counted_as_tested_nor_told_in_seconds(cli):
    table = orders()
    table.to_csv("orders.csv", index=False)
    options = "--derive", "wait = shipped - ordered", "--max-rules", "1"
    assert "on 3 features" in cli("fit", "orders.csv", "--max-rules", "1", "-o", "m.json").out
    assert cli("fit", "orders.csv", *options, "-o", "m.json").code == 0
    table.assign(shipped=table.ordered + pd.Timedelta("1D")).to_csv("late.csv", index=False)
    assert "- wait is 86400, above" in cli("explain", "m.json", "late.csv", "--row", "1").out


def test_a_part_of_the_training_table_is_not_cleared_as_new():
    table = (orders().iloc[:, 2:4] // 10).assign(turn=np.arange(200) % 7)
    rules = BoxDetector(max_rules=1).fit(table).rules_
    page = to_html(rules, table[:100], ["normal"] * 100, lime=False, dialect="sqlite")
    assert "Nothing shows that these rows are new" in page
