import json
import math
import random
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

import rulebox
from rulebox.export.hard_rows.rows import hard_rows
from rulebox.export.hard_rows.space import Space
from rulebox.rules import (
    Box,
    Categories,
    Feature,
    InputError,
    Interval,
    Operation,
    Sphere,
    decode_rules,
    derived_feature,
    encode_rules,
    formula_text,
    linear_formula,
    linear_terms,
    parse_formula,
)
from tests.generated import FORMULAS, rule_set

COLUMNS = ["a", "b", "c", "d", "a-b", "flow (l/min)", "2nd", "7", 'say "x"', "größe"]
RELATION = "pressure - 0.82 * flow"


def plant(formula=RELATION):
    relation = derived_feature(RELATION, parse_formula(formula, ["pressure", "flow"]))
    box = Box((Interval("flow", 100.0, 200.0), Interval(RELATION, 3.1, 4.4)))
    return rule_set([("ok", box)], ["pressure", "unused", "flow", relation])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("a-b", '"a-b"'),
        ("a - b", "a - b"),
        ("a−b×2÷c", "a - b * 2 / c"),
        ("flow (l/min)/2nd", '"flow (l/min)" / "2nd"'),
        ('7 * "7" + `a`', '7 * "7" + a'),
        ('"say ""x""" * größe', '"say ""x""" * größe'),
        ("a - (b - c) - (d * a)", "a - (b - c) - d * a"),
        ("-a * -.5e1", "-1 * a * -5"),
    ],
)
def test_formulas_are_read_as_people_type_them(typed, meant):
    formula = parse_formula(typed, COLUMNS)
    assert formula_text(formula) == meant
    assert parse_formula(meant, COLUMNS) == formula


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("", "a column or a number must come next"),
        ("a +", "a column or a number must come next"),
        ("(a + b", "a closing bracket must come next"),
        ("a b", r"one of \+ - \* / must come before 'b'"),
        ("a ** 2", r"goes on with '\*\* 2'"),
        ("a * 0,5", "numbers such as 0.5"),
        ("sqrt(a)", r"goes on with 'sqrt\(a\)'"),
        ("__import__('os').getcwd()", "only columns, numbers"),
        ("grösse", "not one of the number columns; the closest is 'größe'"),
        ("1 + 2", "it uses no column"),
        ("a / (1 - 1)", "it divides by zero"),
        ("a * 1e999", "a constant is 0 or"),
        ("a*a*a*a*a*a", "could overflow"),
        pytest.param("+".join("a" * 202), "longer than 200 operations", id="long"),
        pytest.param("(" * 100_000, "longer than 200 operations", id="deep"),
        (3, "a formula is text"),
    ],
)
def test_a_bad_formula_is_refused_with_its_cause(typed, message):
    with pytest.raises(InputError, match=message):
        parse_formula(typed, COLUMNS)


def test_any_text_is_parsed_or_refused():
    rng, parsed = random.Random(0), 0
    pieces = [*COLUMNS, *'+-*/()"`. e0', "1", "2.5", " ", "\0"]
    for _ in range(3000):
        try:
            formula = parse_formula("".join(rng.choices(pieces, k=rng.randint(1, 6))), COLUMNS)
        except InputError:
            continue
        parsed += 1
        assert parse_formula(formula_text(formula), COLUMNS) == formula
    assert parsed > 100


def test_linear_formulas_give_back_their_coefficients():
    coefficients = {"a": 1.0, "b": -0.82, "c": 3.0}
    assert formula_text(linear_formula(coefficients)) == "a - 0.82 * b + 3 * c"
    assert linear_terms(linear_formula(coefficients)) == (coefficients, 0.0)
    assert linear_terms(parse_formula("(a - 2) / 4 - b", "ab")) == ({"a": 0.25, "b": -1.0}, -0.5)
    curved = [text for text in FORMULAS if linear_terms(parse_formula(text, "abcd")) is None]
    assert curved == ["b * c", "a / d", "1 / (a - b)", "-d * (a + 0.25 * b) / (c * c)"]


def test_a_derived_feature_needs_no_column_and_ignores_one_of_its_name():
    rules = plant()
    assert [feature.name for feature in rules.used_features] == ["pressure", "flow"]
    assert rules.accepts(np.array([[126.5, 0, 150], [129, 0, 150]])).tolist() == [True, False]
    assert not rules.accepts({"pressure": [129], "flow": [150], RELATION: [4.0]})[0]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (["a", derived_feature("f", "z")], r"needs the number columns 'z'"),
        ([Feature("a", "category", "text"), derived_feature("f", "a")], "number columns 'a'"),
        (["a", derived_feature("f", "a"), derived_feature("g", "f")], "number columns 'f'"),
        ([derived_feature("f", "a"), "a"], "come after the others"),
        (["a", derived_feature("f", Operation("*", "a", math.nan))], "a constant is 0 or"),
    ],
)
def test_a_rule_set_refuses_a_formula_that_it_cannot_compute(features, message):
    with pytest.raises(InputError, match=message):
        rule_set([("ok", Box(()))], features)


def test_a_file_has_the_earliest_version_that_holds_it():
    def version(rules):
        assert decode_rules(encode_rules(rules)) == rules
        return json.loads(encode_rules(rules))["version"]

    sphere = Sphere("euclidean", 1.0, (0.0, 0.0), (1.0, 0.0))
    later = [replace(sphere, may_be_missing=("a",)), replace(sphere, conditions=(Interval("b"),))]
    assert [version(rule_set([("ok", each)], "ab")) for each in (sphere, *later)] == [1, 2, 2]
    assert version(plant()) == 2


def test_a_condition_that_all_boxes_need_is_exported_once():
    shared = (Interval("a", 0.125, 7.5), Categories("kind", ("red",)))
    boxes = [("ok", Box((*shared, Interval("b", at + 0.0, at + 0.5)))) for at in range(3)]
    rules = rule_set(boxes, ["a", "b", Feature("kind", "category", "text")])
    assert rules.shared_conditions == shared
    sql = rulebox.to_sql(rules, dialect="postgres")
    assert (sql.count("0.125"), sql.count("'red'"), sql.count('"b" BETWEEN')) == (1, 1, 3)


@pytest.mark.parametrize("formula", [RELATION, "pressure / flow", "pressure * flow * pressure"])
def test_hard_rows_lie_either_side_of_a_formulas_bounds(formula):
    hard = hard_rows(Space(plant(formula)), 10_000)
    assert hard.flipped == hard.boundaries == 2 + 2 * 12


def test_verify_notices_a_coefficient_that_is_slightly_off():
    rules = plant()
    sql = rulebox.to_sql(rules, dialect="sqlite")
    assert rulebox.verify_exports(rules, sql=sql, engines="sqlite").passed
    edited = sql.replace("0.82", "0.820000000001")
    assert not rulebox.verify_exports(rules, sql=edited, engines="sqlite").passed
    with closing(sqlite3.connect(":memory:")) as db:
        query = f"SELECT count(*) FROM (SELECT 126.5 AS pressure, 150 AS flow) WHERE {sql}"
        assert db.execute(query).fetchone() == (1,)


def test_importance_lime_and_diff_speak_of_the_columns():
    rng = np.random.default_rng(0)
    flow = rng.uniform(110, 190, 200)
    X = {"flow": flow, "pressure": 0.82 * flow + rng.normal(3.75, 0.5, 200)}
    importance = rulebox.feature_importance(plant(), X)
    assert {score.feature for score in importance.overall.scores} == {"flow", RELATION}
    shares = {score.feature: score.share for score in importance.by_column.scores}
    assert shares["flow"] > shares["pressure"] > 0 and sum(shares.values()) == pytest.approx(1)
    compared = rulebox.compare_lime(plant(), X, max_rows=1, n_seeds=1, n_samples=200)
    assert compared.rows[0].true_features == ("pressure", "flow")
    changed = rulebox.diff_rules(plant(), plant("pressure - 0.9 * flow"))
    assert changed.settings == (
        f"The feature {RELATION!r} was pressure - 0.82 * flow and is pressure - 0.9 * flow.",
    )
