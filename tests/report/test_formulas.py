"""Derived features in text, figures, importance, LIME and diff."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from msgspec.structs import replace

from rulebox import compare_lime, diff_rules, plot_rules, recount, to_html
from rulebox.report.blocks import render
from rulebox.report.describe.differences import diff_blocks
from rulebox.report.describe.lime import comparison_blocks
from rulebox.report.describe.model import model_text
from rulebox.report.describe.rows import RowNames
from rulebox.report.findings import findings
from rulebox.rules import Box, Categories, Feature, Interval, Sphere, derived_feature, parse_formula
from tests.generated import rule_set
from tests.report.cases import Page, evidence_of

RELATION = "pressure - 0.8 * flow"
COLUMNS = ["flow", "pressure", "heat"]


def readings(rows=400, leak=0.0, seed=0):
    random = np.random.default_rng(seed)
    flow = random.uniform(0, 10, rows)
    pressure = 0.8 * flow + random.uniform(3.1, 3.9, rows) - leak
    return {"flow": flow, "pressure": pressure, "heat": random.uniform(1, 2, rows)}


def pump(text=RELATION, low=3.0, high=4.0):
    formulas = {text: text, "power": "flow * heat"}
    derived = [derived_feature(name, parse_formula(f, COLUMNS)) for name, f in formulas.items()]
    shared = Interval(text, low, high), Interval("power", high=25.0)
    boxes = [("normal", Box((Interval("flow", at, at + 5), *shared))) for at in (0.0, 5.0)]
    return rule_set(boxes, [*COLUMNS, *derived])


RULES = recount(pump(), readings())


@pytest.mark.parametrize("everything", [False, True])
def test_text_defines_each_formula_and_ranks_the_real_columns(everything):
    text = " ".join(model_text(RULES, everything=everything).split())
    assert "2 boxes on 3 features and 2 formulas of them" in text and "power flow * heat" in text
    assert text.count(f"{RELATION} 3 to 4") == 1 and "By column" in text
    assert "or missing" not in text


def test_the_report_draws_the_band_and_knows_its_training_rows():
    page = Page(to_html(RULES, readings(), lime=False))
    assert any(alt.startswith("The band of pressure") for alt, _ in page.figures)
    assert "By column" in page.text["importance"] and "No rule looks at" not in page.text["limits"]
    assert "These are the training rows" in page.text["summary"]


@pytest.mark.parametrize(
    "text", [RELATION, "2 * flow - 3 * pressure + 1", "heat - pressure + flow / 2"]
)
@pytest.mark.parametrize("X", [None, readings()])
def test_the_edges_of_a_band_are_where_the_formula_meets_its_bounds(text, X):
    ax = plot_rules(pump(text), X, features=[text], ax=Figure().add_subplot())
    (band,) = ax.collections
    x, y = band.get_paths()[0].vertices.T
    value = {
        ("flow", "pressure"): y - 0.8 * x,
        ("pressure", "flow"): 2 * y - 3 * x + 1,
        ("pressure - 0.5 * flow", "heat"): y - x,
    }[ax.get_xlabel(), ax.get_ylabel()]
    assert {*value.round(9)} == {3.0, 4.0}


def test_a_broken_relation_is_named_as_drift_by_its_columns():
    found = findings(evidence_of(RULES, readings(leak=0.5, seed=1)))
    assert any(each.id == "drift" and "rejected for pressure " in each.text for each in found)


def test_lime_is_scored_on_the_columns_of_the_tightest_relation():
    X = {"flow": [2.0, 3.0, 2.5], "pressure": [4.61, 5.41, 5.01], "heat": [1.0, 1.5, 2.0]}
    comparison = compare_lime(RULES, X, max_rows=2, n_seeds=1, n_samples=200)
    assert {row.true_features for row in comparison.rows} == {("pressure", "flow")}
    assert RELATION in " ".join(render(comparison_blocks(RULES, comparison, str)).split())


def test_a_diff_states_a_shared_move_once():
    new = pump(high=4.25)
    text = render(diff_blocks(RULES, new, diff_rules(RULES, new), RowNames(), everything=True))
    assert "In each of the 2 changed rules" in text and text.count("4.25") == 1


def test_a_sphere_shows_its_conditions_and_gaps():
    sphere = Sphere("euclidean", 4.0, (1.0, 2.0, 0.0), (1.0, 1.0, 0.0), may_be_missing=("b",))
    sphere = replace(sphere, conditions=(Categories("line", ("east",)),))
    rules = rule_set([("ok", sphere)], ["a", "b", Feature("line", "category", "text")])
    page = Page(to_html(rules))
    assert ["line", "'east'"] in page.rows["the-rules"]
    assert ["b", "2", "1", "adds nothing"] in page.rows["the-rules"]
    assert "Some rules allow a missing value in b" in page.text["limits"]
    assert "line: 'east'" in model_text(rules)
