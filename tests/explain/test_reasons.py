import decimal
import math
import random

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from scipy.optimize import minimize

from rulebox import explain_rows
from rulebox.engine.evaluator import evaluator
from rulebox.rules import Box, Categories, Interval, Missing, Sphere
from rulebox.rules.features import Feature, Reference
from tests import oracle
from tests.generated import any_rules, as_columns, hard_rows, random_rules, rule_set

PART = rule_set(
    [("good", Box((Interval("width", 1.0, 2.0), Interval("depth", 10.0, 20.0, 5.0, 5.0))))],
    ["width", "depth"],
)


def same(stated, value):
    if not oracle.ordinary(value):
        return stated is None if oracle.missing(value) else abs(stated) > 1e50
    return stated == value


def problem_is_true(check, value):
    match check.problem:
        case "missing":
            return oracle.missing(value)
        case "out of range":
            return abs(value) > 1e50
        case "below":
            return value < check.bound == check.condition.low
        case "above":
            return value > check.bound == check.condition.high
        case "category":
            return isinstance(check.condition, Categories) and not oracle.missing(value)
        case "present":
            return isinstance(check.condition, Missing) and not oracle.missing(value)


@pytest.fixture(scope="module", params=range(-12, 36))
def explained(request):
    rules = any_rules(request.param)
    rows = hard_rows(rules, request.param)
    # Formulas are searched one row at a time.
    rows = rows[:: 12 if rules.derived_features else 1]
    return rules, list(zip(rows, explain_rows(rules, as_columns(rows)), strict=True))


def test_every_stated_reason_is_true_and_none_is_left_out(explained):
    rules, pairs = explained
    for row, reasons in pairs:
        rule, row = oracle.deciding_rule(rules, row), oracle.whole(rules, row)
        assert (reasons.rule, reasons.label) == (rule.id, oracle.predict(rules, row))
        assert reasons.accepted == oracle.accepts(rules, row)
        assert reasons.margin == oracle.margin(rules, row)
        assert (reasons.main_feature or "") == oracle.blamed_feature(rules, row)
        for check in reasons.failed:
            assert same(check.value, row[check.feature])
            assert problem_is_true(check, row[check.feature])
        met = {c for c in rule.region.conditions if oracle.holds(c, row[c.feature])}
        assert {check.condition for check in reasons.met} == met
        assert {c.condition for c in reasons.failed} - {None} == {*rule.region.conditions} - met
        everywhere = oracle.failing_everywhere(rules, row) if len(rules) > 1 else {}
        assert {check.feature for check in reasons.failed if check.everywhere} == {*everywhere}
        if isinstance(rule.region, Box):
            continue
        if terms := oracle.terms(rules, rule.region, row):
            total = sum(terms.values()) or 1
            expected = {name: term / total for name, term in terms.items()}
            assert {s.feature: s.share for s in reasons.shares} == pytest.approx(expected)
            assert (reasons.distance <= rule.region.radius) >= reasons.accepted
            assert reasons.distance >= rule.region.radius or reasons.accepted or reasons.failed
        else:
            assert reasons.failed
            assert reasons.distance is None


def test_every_suggested_change_leads_into_the_rule_of_the_reasons(explained):
    rules, pairs = explained
    for row, reasons in pairs:
        rule = rules.rules[reasons.rule - 1]
        if reasons.change is None:
            # Random formulas may leave a rule empty.
            assert reasons.accepted or excludes_categories(rule) or rules.derived_features
            continue
        edits = reasons.change.edits
        changed = row | {edit.feature: edit.to for edit in edits}
        assert all(same(e.value, row[e.feature]) and e.value != e.to for e in edits)
        assert reasons.change.rule == rule.id and oracle.inside(rules, rule, changed)
        assert oracle.predict(rules, changed) == reasons.change.label


def excludes_categories(rule):
    return any(getattr(c, "excluded", False) for c in getattr(rule.region, "conditions", ()))


def test_an_overlap_lists_every_accepting_rule_with_the_winner_first(explained):
    rules, pairs = explained
    for row, reasons in pairs:
        accepting = [rule.id for rule in rules.rules if oracle.inside(rules, rule, row)]
        listed = [candidate.rule for candidate in reasons.candidates]
        assert sorted(listed) == (accepting if len(accepting) > 1 else [])
        assert listed[:1] in ([], [reasons.rule])
        if listed and rules.overlap == "vote":
            assert reasons.candidates[0].votes == max(c.votes for c in reasons.candidates)


def test_a_row_with_two_failed_conditions_lists_both_by_weight():
    (reasons,) = explain_rows(PART, [[2.5, 0.0]])
    assert [(c.feature, c.value, c.problem, c.bound, c.excess) for c in reasons.failed] == [
        ("depth", 0.0, "below", 10.0, 2.0),
        ("width", 2.5, "above", 2.0, 0.5),
    ]
    assert [(e.feature, e.to) for e in reasons.change.edits] == [("depth", 10.0), ("width", 2.0)]


def test_a_row_is_told_about_the_rule_in_which_it_fails_least():
    three_near = Box(tuple(Interval(name, 1.0, 2.0) for name in "abc"))
    one_far = Box((Interval("a", 2.0, 3.0),))
    (reasons,) = explain_rows(rule_set([("x", three_near), ("x", one_far)], "abc"), [[0, 0, 0]])
    assert (reasons.rule, reasons.change.rule, reasons.change.size) == (2, 2, 2.0)


def test_a_row_is_compared_with_what_is_usual_and_not_with_a_rare_case():
    dark, lit = (
        Box((Interval("light", *span, 99.0, 99.0),)) for span in [(0.0, 5.0), (440.0, 500.0)]
    )
    rules = rule_set([("empty", lit), ("empty", dark)], ["light"], [55, 6359])
    decided = evaluator(rules).decide([[430.0]])
    assert (decided.rule[0], decided.reason[0]) == (2, "light is above 5 and below 440")


def test_a_value_past_every_rule_is_told_of_the_rule_with_the_last_bound():
    boxes = [Box((Interval("a", low, low + 1),)) for low in (0.0, 10.0)]
    decided = evaluator(rule_set([("x", box) for box in boxes], "a")).decide([[11.1], [-50], [9]])
    assert decided.rule.tolist() == [2, 1, 2]
    assert decided.reason.tolist() == ["a is above 11", "a is below 0", "a is above 1 and below 10"]


@pytest.mark.parametrize("gross", [4.0, 1000.0], ids=["another rule allows it", "none does"])
def test_a_gross_value_comes_before_a_marginal_one(gross):
    usual = Box(tuple(Interval(name, 0.0, 1.0) for name in "abcde"))
    other = Box(
        (*(Interval(name, 0.5, 5.0) for name in "ab"), *(Interval(n, 4.0, 5.0) for n in "cde"))
    )
    rules = rule_set([("x", usual), ("x", other)], "abcde")
    decided = evaluator(rules).decide([[1.01, gross, 0.5, 0.5, 0.5]])
    assert (decided.rule[0], decided.feature[0]) == (1, "b")


def test_the_callers_decimal_precision_moves_no_bound_of_a_reason():
    usual = Box((Interval("a", 0.0, 1.2345), Interval("b", 0.0, 1.0), Interval("c", 0.0, 1.0)))
    rare = Box((Interval("a", 0.0, 9.0), Interval("b", 0.0, 2.0), Interval("c", 5.0, 6.0)))
    rules = rule_set([("x", usual), ("x", rare)], "abc", [1000, 1])
    with decimal.localcontext(prec=2):
        assert evaluator(rules).decide([[1.21, 1.5, 0.5]]).reason[0] == "b is above 1"


def test_what_fails_in_every_rule_comes_first():
    first = Box((Interval("a", 0.0, 1.0), Interval("b", 0.0, 1.0)))
    second = Box((Interval("a", 8.0, 9.0), Interval("b", -1.0, 0.5), Interval("c", 5.0, 6.0)))
    rules = rule_set([("x", first), ("x", second)], "abc", [5000, 1])
    (reasons,) = explain_rows(rules, [[8.5, 1.1, 0.0]])
    assert [(c.feature, c.everywhere) for c in reasons.failed] == [("b", True), ("a", False)]
    assert evaluator(rules).decide([[8.5, 1.1, 0.0]]).reason.tolist() == ["b is above 1"]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("seed", range(5))
def test_no_optimiser_finds_a_smaller_way_into_a_sphere(metric, seed):
    rng = np.random.default_rng(seed)
    centre, weights, sds = rng.normal(size=5), rng.uniform(0.3, 3, 5), rng.uniform(0.3, 3, 5)
    features = [
        Feature(f"x{i}", "number", None, Reference(sd=s)) for i, s in enumerate(sds.tolist())
    ]
    sphere = Sphere(metric, 4.0, tuple(centre.tolist()), tuple(weights.tolist()))
    gaps = rng.uniform(0.5, 4, 5)
    (reasons,) = explain_rows(rule_set([("x", sphere)], features), [centre - gaps])
    power = 2 if metric == "euclidean" else 1
    best = minimize(
        lambda kept: ((gaps - kept) / sds).sum(),
        np.zeros(5),
        bounds=[(0, gap) for gap in gaps],
        constraints={"type": "ineq", "fun": lambda kept: 4 - ((kept * weights) ** power).sum()},
    )
    assert reasons.change.size == pytest.approx(best.fun, rel=2e-3)


def test_a_change_moves_only_the_features_that_are_far_out_and_to_short_numbers():
    rules = rule_set([("x", Sphere("euclidean", 2.0, (0.0,) * 3, (1.0,) * 3))], "abc")
    (edit,) = explain_rows(rules, [[0.1, 9.0, -0.2]])[0].change.edits
    assert (edit.feature, edit.to) == ("b", math.floor(math.sqrt(1.95) * 1000) / 1000)


def test_a_failed_category_is_changed_to_the_commonest_that_passes():
    counts = (("red", 50), ("blue", 30), ("green", 5))
    colour = Feature("colour", "category", "text", Reference(counts=counts))
    rules = rule_set([("x", Box((Categories("colour", ("green", "blue")),)))], [colour])
    assert explain_rows(rules, {"colour": ["red"]})[0].change.edits[0].to == "blue"


def test_reasons_do_not_depend_on_the_other_rows(monkeypatch):
    monkeypatch.setattr("rulebox.explain.reasons._CELLS_PER_BLOCK", 1)
    rules = random_rules(4)
    rows = hard_rows(rules)
    order = random.Random(0).sample(range(len(rows)), len(rows))
    whole = explain_rows(rules, as_columns(rows))
    shuffled = explain_rows(rules, as_columns([rows[at] for at in order]))
    assert len(rows) > 64
    assert [replace(r, row=order[r.row]) for r in shuffled] == [whole[at] for at in order]


def test_the_frame_keeps_the_callers_index():
    parts = pd.DataFrame({"width": [1.5, 3.0], "depth": [15.0, None]}, index=["p7", "p9"])
    frame = explain_rows(PART, parts).to_pandas()
    assert frame.index.tolist() == ["p7", "p9"]
    assert frame.loc["p9", "failed"] == {"depth": "missing", "width": "above"}
    assert frame.loc["p9", "change"] == {"depth": 10.0, "width": 2.0}


def test_no_rows_give_no_reasons():
    assert len(explain_rows(PART, np.empty((0, 2))).to_pandas()) == 0
