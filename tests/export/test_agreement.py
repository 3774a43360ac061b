import json
import math
from pathlib import Path

import pytest
from msgspec.structs import replace

from rulebox import load_rules
from rulebox.rules import Box, Interval, OrderedList, derived_feature, parse_formula
from tests.export.engines import assert_all_forms_agree, case, on
from tests.generated import (
    hard_rows,
    random_derived_rules,
    random_rules,
    random_scored_rules,
    rule_set,
)

FROZEN = Path(__file__).parents[1] / "frozen" / "v2"
KINDS = ["BoxClassifier", "GalaxyClassifier", "formulas", "forest", "imitation", "plane", "tree"]
SEEDS = {"sqlite": 48, "duckdb": 48, "postgres": 30, "mysql": 30, "spark": 6}
SEEDS |= {"clickhouse": 18, "trino": 6, "bigquery": 18}


@pytest.mark.parametrize(
    ("db", "seed"),
    [case(dialect, seed) for dialect, count in SEEDS.items() for seed in range(count)],
    indirect=["db"],
)
def test_every_form_of_sql_agrees_with_the_oracle_on_hard_rows(db, seed):
    rules = random_rules(seed)
    assert_all_forms_agree(db, rules, hard_rows(rules, seed))


@pytest.mark.parametrize(
    ("db", "seed"),
    [case(dialect, seed) for dialect, count in SEEDS.items() for seed in range(count // 2 + 1)],
    indirect=["db"],
)
def test_formulas_and_spheres_with_conditions_agree_with_the_oracle(db, seed):
    rules = random_derived_rules(seed)
    assert_all_forms_agree(db, rules, hard_rows(rules, seed))


@pytest.mark.parametrize(
    ("db", "seed"),
    [
        case(dialect, seed)
        for dialect, count in SEEDS.items()
        for seed in range(count // 3 + 2)
        # Trino takes most of a minute to plan this one's long sums.
        if (dialect, seed) != ("trino", 2)
    ],
    indirect=["db"],
)
def test_scores_agree_with_the_oracle_to_the_bit(db, seed):
    rules = random_scored_rules(seed)
    assert_all_forms_agree(db, rules, hard_rows(rules, seed))


@pytest.mark.parametrize(
    ("db", "seed"),
    [case(dialect, 3 * seed) for dialect, count in SEEDS.items() for seed in range(count // 6)],
    indirect=["db"],
)
def test_an_ordered_list_agrees_with_the_oracle(db, seed):
    rules = random_rules(seed)
    rules = replace(rules, body=OrderedList(rules.rules))
    assert_all_forms_agree(db, rules, hard_rows(rules, seed))


@on()
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_fitted_model_agrees_with_the_oracle(db, kind):
    rules = load_rules(FROZEN / f"{kind}.json")
    # A text column holds no NaN.
    columns = json.loads((FROZEN / f"{kind}.answers").read_text().replace("NaN", "null"))["rows"]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    assert_all_forms_agree(db, rules, rows, view_reasons=True)


@on()
def test_a_bound_next_to_zero_leaves_zero_out(db):
    box = Box((Interval("a", 5e-324, None), Interval("b", None, -5e-324, or_missing=True)))
    values = [None, math.nan, math.inf, -1.0, -5e-324, -0.0, 0.0, 5e-324, 1.0]
    rows = [{"a": a, "b": b} for a in values for b in values]
    assert_all_forms_agree(db, rule_set([("ok", box)], "ab"), rows)


@on()
def test_a_formula_over_integer_columns_neither_overflows_nor_truncates(db):
    features = [derived_feature(text, parse_formula(text, "ab")) for text in ("a * b", "a / b")]
    box = Box((Interval("a * b", 1.0, None), Interval("a / b", 0.4, 0.6)))
    rules = rule_set([("ok", box)], ["a", "b", *features])
    pairs = [(1, 2), (2**40, 2**41), (-(2**62), -(2**63)), (1, 0), (0, 0), (3, 2), (None, 2)]
    rows = [{"a": a, "b": b} for a, b in pairs]
    assert rules.accepts({"a": [a for a, _ in pairs], "b": [b for _, b in pairs]}).sum() == 3
    assert_all_forms_agree(db, rules, rows, a="integer", b="integer")
