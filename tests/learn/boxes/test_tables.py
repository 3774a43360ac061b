"""Both box learners on the kinds of column that real tables have."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from rulebox import BoxClassifier, BoxDetector
from rulebox.rules import Categories, Missing
from rulebox.rules.rulefile import encode_rules

pytestmark = [
    pytest.mark.parametrize("kind", [BoxDetector, BoxClassifier]),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]
ROWS = 240
Y = np.arange(ROWS) % 2


def table(seed=0, **columns):
    random = np.random.default_rng(seed)
    return pd.DataFrame({"a": random.normal(8 * Y), "b": random.normal(size=ROWS), **columns})


def conditions(rules, name):
    return [c for rule in rules.rules for c in rule.region.conditions if c.feature == name]


def bounds(rules, name):
    return [bound for c in conditions(rules, name) for bound in (c.low, c.high)]


@pytest.mark.parametrize("scale", [1e-9, 1e-3, 1, 1e6, 1e12])
def test_bounds_are_short_decimals_that_fit_the_rows_at_any_scale(kind, scale):
    rules = kind().fit(table() * [1, scale], Y).rules_
    assert all(bound == float(f"{bound:.2g}") for bound in bounds(rules, "b"))
    assert all(1.5 < abs(bound) / scale < 4 for bound in bounds(rules, "b"))
    assert rules.accepts(table(1) * [1, scale]).mean() > 0.9


def test_a_small_spread_round_a_huge_value_is_kept(kind):
    rules = kind().fit(table() + np.array([0, 1e12]), Y).rules_
    assert all(1.5 < abs(bound - 1e12) < 4 for bound in bounds(rules, "b"))


def test_whole_numbers_get_whole_bounds(kind):
    rules = kind().fit(table(count=np.random.default_rng(1).poisson(6, ROWS)), Y).rules_
    assert all(bound.is_integer() for bound in bounds(rules, "count"))


def test_an_amount_that_was_never_negative_gets_no_negative_bound(kind):
    amount = np.random.default_rng(1).exponential(1000, ROWS)
    rules = kind().fit(table(amount=amount), Y).rules_
    assert min(bounds(rules, "amount")) == 0


@pytest.mark.parametrize("constant", [0, 7, 0.1, -3.14159e-9, 1e12])
@pytest.mark.slow
def test_a_constant_is_checked_and_does_not_flatten_the_margin(kind, constant):
    rules = kind().fit(table(c=constant), Y).rules_
    future = table(1, c=constant)
    assert rules.accepts(future).mean() > 0.9
    assert not rules.accepts(future.assign(c=2 * constant or 1)).any()
    plain = kind().fit(table(), Y).rules_
    ranked, without = (roc_auc_score(future.b.abs() < 1, r.margin(future)) for r in (rules, plain))
    assert ranked > max(without - 0.02, 0.7)


@pytest.mark.parametrize("distinct", [1, 2, 6])
def test_duplicate_rows_are_all_accepted_and_nothing_far_from_them(kind, distinct):
    rows = table().iloc[np.arange(ROWS) % distinct]
    rules = kind().fit(rows, Y).rules_
    assert rules.accepts(rows).all()
    assert not rules.accepts(rows + 20).any()


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("rows", [1, 2, 3, 5])
def test_a_tiny_table_gives_rules_that_accept_it(kind, rows):
    rules = kind().fit(table()[:rows], Y[:rows]).rules_
    assert rules.accepts(table()[:rows]).all()
    assert not rules.accepts(table()[:rows] + 1000).any()


def test_text_booleans_and_categoricals_become_category_conditions(kind):
    rows = table(line=np.array(["x", "y"])[Y], ok=True, grade=pd.Categorical(np.arange(ROWS) % 3))
    rules = kind().fit(rows, Y).rules_
    assert {c.values for c in conditions(rules, "line")} == {("x",), ("y",)}
    assert set(conditions(rules, "ok")) == {Categories("ok", (True,))}
    assert {c.values for c in conditions(rules, "grade")} == {(0, 1, 2)}
    for strange in ({"line": "z"}, {"line": None}, {"ok": False}, {"grade": 3}):
        assert not rules.accepts(rows.assign(**strange)).any()


def test_a_table_of_categories_alone_gives_rules(kind):
    rows = pd.DataFrame({"line": np.array(["x", "y"])[Y], "lid": np.array(["p", "q"])[Y]})
    rules = kind(contamination=0.01).fit(rows, Y).rules_
    assert rules.accepts(rows).all()
    assert not rules.accepts(rows.assign(lid=rows.lid[::-1].to_numpy())).any()


def test_missing_values_are_admitted_only_in_columns_that_had_them(kind):
    rows = table(line="x", empty=np.nan)
    rows.loc[::7, ["b", "line"]] = None
    rules = kind().fit(rows, Y).rules_
    assert rules.accepts(rows.assign(b=np.nan)).mean() > 0.9
    assert rules.accepts(rows[::7]).mean() > 0.9
    assert not rules.accepts(rows.assign(a=np.nan)).any()
    assert set(conditions(rules, "empty")) == {Missing("empty")}


def test_a_column_of_identifiers_is_left_out_with_a_note(kind):
    rules = kind().fit(table(serial=[f"part {n}" for n in range(ROWS)]), Y).rules_
    assert not conditions(rules, "serial")
    assert "do not use 'serial'" in rules.provenance.notes[0]


def test_one_seed_gives_one_rule_file_from_pandas_polars_and_any_memory_order(kind):
    rows = table(c=np.random.default_rng(1).exponential(size=ROWS))
    forms = [rows, pl.DataFrame(rows.to_dict("list"))]
    assert len({encode_rules(kind().fit(form, Y).rules_) for form in forms}) == 1
    arrays = [np.ascontiguousarray(rows), np.asfortranarray(rows)]
    assert len({encode_rules(kind().fit(array, Y).rules_) for array in arrays}) == 1


def test_one_blank_row_does_not_let_blank_rows_in(kind):
    rows = table(c=np.arange(ROWS) % 7.0)
    rows.loc[0] = np.nan
    rows.loc[2:12, "b"] = np.nan
    rules = kind().fit(rows, Y).rules_
    assert rules.accepts(rows.loc[[0, 2]]).tolist() == [False, True]
    assert "most numbers missing" in rules.provenance.notes[0]


def test_rows_that_often_lack_most_numbers_are_normal(kind):
    rows = table(c=np.arange(ROWS) % 7.0)
    rows.loc[:39, ["b", "c"]] = np.nan
    assert kind().fit(rows, Y).rules_.accepts(rows[:40]).mean() > 0.8
