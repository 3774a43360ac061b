"""Changes that leave fixed columns alone, and changes through derived features."""

import numpy as np
import pytest
from scipy.optimize import linprog

from rulebox import explain_rows
from rulebox.explain import changes
from rulebox.rules import (
    Box,
    Categories,
    Feature,
    InputError,
    Interval,
    Sphere,
    derived_feature,
    linear_formula,
    parse_formula,
)
from tests import oracle
from tests.generated import as_columns, hard_rows, random_rules, rule_set

YOUNG = Box((Interval("age", 18.0, 30.0), Interval("amount", 0.0, 5000.0)))
OLDER = Box((Interval("age", 31.0, 70.0), Interval("amount", 0.0, 2000.0)))
LOANS = rule_set([("good", YOUNG), ("good", OLDER)], ["age", "amount"])


def plant(region, formula="pressure - 0.82 * flow"):
    load = derived_feature("load", parse_formula(formula, ["pressure", "flow"]))
    return rule_set([("ok", region)], ["pressure", "flow", load])


def edits(reasons):
    return {edit.feature: edit.to for edit in reasons.change.edits}


def test_a_fixed_column_moves_the_whole_story_to_a_rule_that_can_be_reached():
    (free,) = explain_rows(LOANS, [[32, 3000]])
    assert (free.rule, free.main_feature, edits(free)) == (1, "age", {"age": 30})
    (held,) = explain_rows(LOANS, [[32, 3000]], fixed="age")
    assert (held.rule, held.main_feature, edits(held)) == (2, "amount", {"amount": 2000})


def test_there_is_no_change_when_only_a_fixed_column_would_do():
    (reasons,) = explain_rows(LOANS, [[80, 100]], fixed=["age"])
    assert (reasons.rule, reasons.main_feature, reasons.change) == (2, "age", None)


def test_an_unknown_fixed_column_is_refused_by_name():
    with pytest.raises(InputError, match="no feature 'Age'; they have 'age'"):
        explain_rows(LOANS, [[32, 3000]], fixed=["Age"])


@pytest.mark.parametrize(("metric", "limit", "b"), [("euclidean", 25.0, 3), ("manhattan", 5.0, 1)])
def test_the_other_axes_of_a_sphere_make_up_for_a_fixed_one(metric, limit, b):
    rules = rule_set([("x", Sphere(metric, limit, (0.0, 0.0), (1.0, 1.0)))], "ab")
    near, far = explain_rows(rules, [[4.0, 3.5], [6.0, 1.0]], fixed="a")
    assert edits(near) == {"b": pytest.approx(b, abs=0.002)} and far.change is None


@pytest.mark.parametrize("seed", range(12))
def test_no_change_touches_a_fixed_column(seed):
    rules = random_rules(seed)
    rows, name = hard_rows(rules, seed), rules.used_features[0].name
    free, held = (explain_rows(rules, as_columns(rows), fixed=each) for each in (None, name))
    for row, before, after in zip(rows, free, held, strict=True):
        if before.change and name not in edits(before):
            assert after.rule == before.rule and after.change
        if after.change:
            assert name not in edits(after) and after.change.rule == after.rule
            assert oracle.inside(rules, rules.rules[after.rule - 1], row | edits(after))


@pytest.mark.parametrize("seed", range(12))
def test_no_change_moves_a_column_against_its_direction(seed):
    rules = random_rules(seed)
    numbers = [f.name for f in rules.used_features if f.kind == "number"]
    rows, up, down = hard_rows(rules, seed), numbers[::2], numbers[1::2]
    found = explain_rows(rules, as_columns(rows), only_up=up, only_down=down)
    for row, before, after in zip(rows, explain_rows(rules, as_columns(rows)), found, strict=True):

        def obeys(change):
            moves = [e for e in change.edits if e.feature in numbers and e.value is not None]
            return all(e.to is not None and (e.to > e.value) == (e.feature in up) for e in moves)

        if before.change and obeys(before.change):
            assert after.rule == before.rule and after.change
        if after.change:
            assert obeys(after.change)
            assert oracle.inside(rules, rules.rules[after.rule - 1], row | edits(after))


def test_a_column_with_one_direction_leaves_the_way_back_to_the_others():
    assert edits(explain_rows(LOANS, [[32, 3000]], only_up="age")[0]) == {"amount": 2000}
    assert edits(explain_rows(LOANS, [[32, 3000]], only_down="age")[0]) == {"age": 30}
    assert explain_rows(LOANS, [[80, 100]], only_up="age", only_down="age")[0].change is None
    ball = rule_set([("x", Sphere("euclidean", 25.0, (0.0, 0.0), (1.0, 1.0)))], "ab")
    above, below = explain_rows(ball, [[4.0, 3.5], [-6.0, 0.0]], only_up="a")
    assert edits(above) == {"b": pytest.approx(3, abs=0.002)}
    assert edits(below) == {"a": pytest.approx(-5, abs=0.002)}
    relation = plant(Box((Interval("load", 3.1, 4.4),)))
    high, low = explain_rows(relation, [[9.1, 2.5], [4.0, 2.5]], only_up="pressure")
    assert (edits(high), [*edits(low)]) == ({"flow": 5.732}, ["pressure"])
    with pytest.raises(InputError, match="take a column of numbers, and 'load' is not"):
        explain_rows(relation, [[9.1, 2.5]], only_up="load")


def test_a_row_is_never_moved_to_another_machine():
    own = Box((Categories("machine", ("A",), selects=True), Interval("x", 0.0, 1.0)))
    other = Box((Categories("machine", ("B",), selects=True), Interval("x", 8.0, 9.0)))
    rules = rule_set([("ok", own), ("ok", other)], [Feature("machine", "category", "text"), "x"])
    known, unseen = explain_rows(rules, {"machine": ["A", "C"], "x": [8.5, 8.5]})
    assert edits(known) == {"x": 1.0} and unseen.change is None


def test_a_broken_relation_is_told_and_mended_in_real_columns():
    rules = plant(Box((Interval("load", 3.1, 4.4),)))
    (reasons,) = explain_rows(rules, [[9.1, 2.5]])
    pressure, flow = reasons.failed[0].inputs
    assert (pressure.value, pressure.low, pressure.high) == pytest.approx((9.1, 5.15, 6.45))
    assert (flow.low, flow.high) == pytest.approx((4.7 / 0.82, 6 / 0.82))
    assert edits(reasons) == {"pressure": pytest.approx(6.45, abs=0.003)}
    (held,) = explain_rows(rules, [[9.1, 2.5]], fixed="pressure")
    assert edits(held) == {"flow": 5.732}


@pytest.mark.parametrize(
    "formula", ["pressure * flow", "pressure / flow", "flow * flow - pressure"]
)
@pytest.mark.parametrize(
    "region",
    [
        Box((Interval("load", 3.1, 4.4), Interval("flow", 0.0, 50.0))),
        Sphere("euclidean", 1.0, (0.0, 3.0, 4.0), (0.0, 0.2, 2.0)),
        Sphere("manhattan", 1.0, (0.0, 3.0, 4.0), (0.0, 0.2, 2.0)),
    ],
    ids=["box", "euclidean", "manhattan"],
)
def test_every_row_finds_a_way_in_through_a_curved_formula(region, formula):
    rules = plant(region, formula)
    rows = [(90.0, 2.5), (-3.0, 9.0), (0.0, 0.0), (None, 2.0), (5.0, np.inf), (None, None)]
    rows = [{"pressure": pressure, "flow": flow} for pressure, flow in rows]
    for row, reasons in zip(rows, explain_rows(rules, as_columns(rows)), strict=True):
        assert oracle.accepts(rules, row | edits(reasons))


@pytest.mark.parametrize("seed", range(5))
def test_a_linear_programme_finds_no_smaller_way_through_relations(seed):
    rng = np.random.default_rng(seed)
    weights, row = rng.normal(size=(3, 5)).round(2), rng.normal(0, 3, 5)
    formulas = [linear_formula(dict(zip("abcde", each, strict=True))) for each in weights.tolist()]
    derived = [derived_feature(f"r{at}", formula) for at, formula in enumerate(formulas)]
    box = Box(tuple(Interval(feature.name, -0.5, 0.5) for feature in derived))
    (reasons,) = explain_rows(rule_set([("x", box)], [*"abcde", *derived]), [row])
    sides = np.vstack([weights, -weights])
    best = linprog(np.ones(10), np.hstack([sides, -sides]), 0.5 - sides @ row)
    assert reasons.change.size == pytest.approx(best.fun, abs=0.05)
    assert len(edits(reasons)) == np.count_nonzero(best.x)


@pytest.mark.parametrize("columns", [50, 300])
@pytest.mark.slow
def test_tight_relations_are_mended_by_no_more_than_broke_them(columns, monkeypatch):
    rng, names = np.random.default_rng(0), [f"x{at}" for at in range(columns)]
    weights = np.zeros((15, columns))
    for each in weights:
        each[rng.choice(20, 4, replace=False)] = rng.uniform(0.1, 1, 4).round(2)
    terms = ({n: w for n, w in zip(names, each, strict=True) if w} for each in weights.tolist())
    derived = [derived_feature(f"r{at}", linear_formula(each)) for at, each in enumerate(terms)]
    scales = (1.0,) * columns + tuple(np.geomspace(3, 300, 15).tolist())
    sphere = Sphere("euclidean", 1.3 * columns, (0.0,) * len(scales), scales)
    rules = rule_set([("x", sphere)], [*names, *derived])
    rows = rng.normal(size=(4, columns)) @ (np.eye(columns) - np.linalg.pinv(weights) @ weights)
    assert rules.accepts(rows).all()
    rows[:, :20] += 0.3
    sizes = [reasons.change.size for reasons in explain_rows(rules, rows)]
    assert max(sizes) < 20 * 0.3
    # Rounding often spoils the first attempt, so the next must be nearly as good.
    monkeypatch.setattr(changes, "_ATTEMPTS", changes._ATTEMPTS[1:2])
    assert [r.change.size for r in explain_rows(rules, rows)] == pytest.approx(sizes, rel=0.05)


def test_a_value_that_may_be_missing_is_left_missing():
    sphere = Sphere("euclidean", 1.0, (0.0, 0.0), (1.0, 1.0), may_be_missing=("a",))
    (reasons,) = explain_rows(rule_set([("x", sphere)], "ab"), [[None, 5.0]])
    assert edits(reasons).keys() == {"b"}
