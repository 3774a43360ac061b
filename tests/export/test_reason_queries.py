"""The query with reasons: how long it is, and that each of its layouts gives the right answers."""

import re

import numpy as np
import pytest
from sklearn.datasets import load_wine

from rulebox import BoxDetector, to_sql
from rulebox.rules import Box, Feature, InputError, Interval, parse_formula
from tests.export.engines import DATABASES, assert_all_forms_agree, on
from tests.export.samples import scattered, wide_box
from tests.generated import hard_rows, rule_set


def with_reasons(rules, dialect):
    return to_sql(rules, dialect=dialect, form="select", table="t", reasons=True)


def random_boxes(count, features, classes=1, decimals=2):
    """Fewer decimals make the boxes share more of their bounds."""
    rng, names = np.random.default_rng(0), [f"feature_{at}" for at in range(features)]
    rules = []
    for at in range(count):
        lows = rng.uniform(0, 3, features).round(decimals).tolist()
        sides = zip(names, lows, strict=True)
        box = Box(tuple(Interval(name, low, round(low + 2, 2), 0.37, 0.37) for name, low in sides))
        rules.append((f"class {at % classes}", box))
    return rule_set(rules, names)


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_default_boxes_take_at_most_six_times_the_filter(dialect):
    rules = BoxDetector(independent=True).fit(load_wine(as_frame=True).data).rules_
    assert len(with_reasons(rules, dialect)) <= 6 * len(to_sql(rules, dialect=dialect))


def test_no_scale_of_a_margin_appears_in_the_reasons():
    assert not re.search(r"/ 0\.37\b", with_reasons(random_boxes(6, 3), "sqlite"))
    assert re.search(r"/ 0\.37\b", with_reasons(random_boxes(6, 3, classes=2), "sqlite"))


@on(*DATABASES)
@pytest.mark.parametrize(("decimals", "layout"), [(0, "rb_rule IN ("), (2, "rb_rule = 1 THEN")])
def test_failures_agree_whether_listed_by_feature_or_by_rule(db, decimals, layout):
    rules = random_boxes(8, 3, decimals=decimals)
    assert layout in with_reasons(rules, db.dialect)
    assert_all_forms_agree(db, rules, hard_rows(rules)[::3])


@on("clickhouse")
def test_eleven_classes_of_four_boxes_run_with_reasons(db):
    rules = random_boxes(44, 13, classes=11)
    centres = [{c.feature: c.low + 1 for c in rule.region.conditions} for rule in rules.rules[::9]]
    assert_all_forms_agree(db, rules, centres + scattered(rules, 6))


@on("trino")
def test_a_long_list_of_reasons_is_compiled_in_parts(db):
    rules = random_boxes(12, 24, decimals=0)
    assert "COALESCE" in with_reasons(rules, "trino")
    assert_all_forms_agree(db, rules, scattered(rules, 8))


def test_more_columns_than_trino_can_compile_are_refused_with_the_limit():
    assert with_reasons(wide_box(120), "trino")
    with pytest.raises(InputError, match="reads 260 columns, and the limit in Trino is 250"):
        with_reasons(wide_box(130), "trino")


def test_a_formula_is_worked_out_once():
    ratio = Feature("ratio", "number", formula=parse_formula("a / b", ["a", "b"]))
    boxes = [Box((Interval("ratio", low, low + 2), Interval("a", low, 9.0))) for low in (1.0, 2.0)]
    rules = rule_set([("ok", box) for box in boxes], ["a", "b", ratio])
    assert with_reasons(rules, "duckdb").count('/ "b"') == 1


def test_a_whole_bound_is_plain_only_where_a_float32_holds_it():
    rules = rule_set([("ok", Box((Interval("x", 3.0, 2.0**24 + 1),)))], "x")
    assert '"x" BETWEEN 3 AND 16777217e0' in to_sql(rules, dialect="duckdb")
