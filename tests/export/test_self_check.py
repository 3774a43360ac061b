"""The two scripts that a user runs in their own engine."""

import math
from decimal import Decimal

import duckdb
import pytest

from rulebox import to_sql
from rulebox.rules import Box, Categories, Feature, InputError, Interval, Sphere
from tests.export.engines import EMBEDDED, case, on, on_all_but
from tests.export.samples import (
    AWKWARD_NAMES,
    box,
    forest,
    is_possible,
    many_boxes,
    named,
    wide_box,
)
from tests.export.scripts import BOUNDS, BOXES, moved, outcomes, statements
from tests.generated import SCORED, any_rules, rule_set

SCORES = range(SCORED, SCORED + 6)


@pytest.mark.parametrize(
    ("db", "seed"),
    [case(dialect, seed) for dialect in EMBEDDED for seed in (*range(-6, 12), *SCORES)]
    + [
        case(d, seed)
        for d in ("postgres", "mysql", "clickhouse", "bigquery")
        for seed in (-1, 0, 2, *SCORES[:2])
    ]
    + [case(dialect, seed) for dialect in ("spark", "trino") for seed in (4, SCORED)],
    indirect=["db"],
)
def test_the_self_check_passes(db, seed):
    script = to_sql(any_rules(seed), dialect=db.dialect, form="self-check", reasons=True)
    assert set(outcomes(db, script)) == {("PASS", None)}


@on()
def test_the_self_check_names_a_bound_that_moved_by_one_float(db):
    script = to_sql(BOXES, dialect=db.dialect, form="self-check")
    assert outcomes(db, script) == [("PASS", None)]
    edits = [(place, way) for place in BOUNDS for way in (-math.inf, math.inf)]
    for place, towards in edits[:2] if db.dialect in ("spark", "trino") else edits:
        assert outcomes(db, moved(script, db.dialect, BOUNDS[place], towards)) == [("FAIL", place)]


@on(*EMBEDDED)
def test_the_self_check_says_which_form_differs(db):
    script = to_sql(BOXES, dialect=db.dialect, form="self-check")
    ((verdict, _, _, *wrong),) = db.run(
        moved(script, db.dialect, BOUNDS["rule 1, x at its lower bound"], 0.0, count=1)
    )
    assert (verdict, wrong) == ("FAIL", [1, 0, 0])


@on(*EMBEDDED)
@pytest.mark.parametrize("towards", [0.0, math.inf])
def test_the_self_check_notices_a_sphere_that_grew_or_shrank_by_one_float(db, towards):
    sphere = Sphere("euclidean", 2.345, (0.3, -1.1, 7.0), (1.5, 0.7, 1.0))
    script = to_sql(rule_set([("ok", sphere)], "xyz"), dialect=db.dialect, form="self-check")
    assert outcomes(db, moved(script, db.dialect, 2.345, towards)) == [("FAIL", "rule 1, surface")]


@on_all_but("spark", "trino")
def test_the_self_check_notices_a_split_or_a_weight_that_moved_by_one_float(db):
    rules = forest(1, 2)
    script = to_sql(rules, dialect=db.dialect, form="self-check")
    (tree,) = rules.scoring.trees
    split = rules.scoring.splits[tree.nodes[0]][0]
    # The place holds the number too, which the edit must leave alone.
    marked = script.replace(f"the split of {split.feature} at {split.high!r}", "the root")
    assert outcomes(db, moved(marked, db.dialect, split.high, math.inf)) == [("FAIL", "the root")]
    weight = rules.score({name: [9.0] for name in rules.names}).item()
    ((verdict, _, _, *wrong),) = db.run(moved(script, db.dialect, weight, math.inf))
    assert verdict == "FAIL" and wrong[:2] == [0, 0]


@on("sqlite")
def test_a_score_too_long_for_a_filter_is_still_checked_as_a_select(db):
    script = to_sql(forest(801, 1), dialect="sqlite", form="self-check")
    assert "-- The forms where and outliers are not checked: the score adds 801" in script
    assert outcomes(db, script) == [("PASS", None)]


@on("sqlite")
def test_every_bound_of_many_boxes_is_guarded_despite_the_shortened_rows(db):
    rules = many_boxes(6)
    script = to_sql(rules, dialect="sqlite", form="self-check")
    for bound in (side for each in rules.conditions for side in (each.low, each.high)):
        for towards in (-math.inf, math.inf):
            assert outcomes(db, moved(script, "sqlite", bound, towards))[0][0] == "FAIL"


@on(*EMBEDDED)
def test_the_self_check_fails_if_rows_are_lost(db):
    script = to_sql(BOXES, dialect=db.dialect, form="self-check")
    for condition in ("rb_row > 0", "1 = 0"):
        assert outcomes(db, script.replace("AS scored", f"AS scored WHERE {condition}")) == [
            ("FAIL", None)
        ]


@on_all_but("spark", "trino")
def test_awkward_names_stay_text_in_the_self_check(db):
    names = [name for name in AWKWARD_NAMES[4::3] if is_possible(name, db.dialect)]
    script = to_sql(named([*names, "source"]), dialect=db.dialect, form="self-check")
    assert set(outcomes(db, script)) == {("PASS", None)}


@on("clickhouse")
def test_a_script_past_the_size_limit_comes_in_parts_that_hold_every_row(db):
    rules = wide_box(75)
    parts = statements(to_sql(rules, dialect="clickhouse", form="self-check"))
    found = [db.run(part)[0] for part in parts]
    assert len(parts) > 1 and {verdict for verdict, *_ in found} == {"PASS"}
    whole = duckdb.sql(to_sql(rules, dialect="duckdb", form="self-check")).fetchall()[0]
    assert sum(rows for _, _, rows, *_ in found) == whole[2]


def test_a_form_that_is_too_large_for_the_engine_is_named_and_the_others_are_checked():
    script = to_sql(many_boxes(300), dialect="athena", form="self-check", reasons=True)
    assert script.startswith("-- The form select is not checked: one expression reads 300 ")
    assert "wrong_in_where" in script and "wrong_in_outliers" in script
    assert max(len(part.encode()) for part in statements(script)) <= 262_144


def test_two_features_of_one_column_are_refused():
    with pytest.raises(InputError, match="a column for each feature"):
        to_sql(BOXES, dialect="duckdb", form="self-check", columns={"x": "y"})


def column_verdicts(db, rules, kinds, row):
    table = db.table(kinds, [row])
    script = to_sql(rules, dialect=db.dialect, form="column-check", table=table)
    return {name: (verdict, note) for verdict, name, _, note in db.run(script)}


@on()
def test_the_column_check_passes_fit_types_and_fails_text_for_a_number(db):
    kinds = {"x": "float", "n": "integer", "bad": "text", "kind": "text", "code": "integer"}
    kinds["on"] = "boolean"
    conditions = [Interval(name, 0.0, 1.0) for name in ("x", "n", "bad")]
    conditions += [Categories(name, ("007",)) for name in ("kind", "code")]
    features = ["x", "n", "bad", *(Feature(name, "category", "text") for name in ("kind", "code"))]
    rules = rule_set(
        [("ok", Box((*conditions, Categories("on", (True,)))))],
        [*features, Feature("on", "category", "boolean")],
    )
    found = column_verdicts(db, rules, kinds, [1.0, 1, "1", "a", 7, True])
    bad = "WARN" if db.dialect == "sqlite" else "FAIL"
    verdicts = dict.fromkeys(kinds, "PASS") | {"bad": bad, "code": "FAIL"}
    assert {name: verdict for name, (verdict, _) in found.items()} == verdicts
    assert "numbers" in found["bad"][1] and "hold '007'" in found["code"][1]


@on_all_but("sqlite", "bigquery")
def test_the_column_check_warns_of_float32_and_of_wide_decimals(db):
    single = "REAL" if db.dialect in ("postgres", "trino") else "FLOAT"
    kinds = {"single": single, "narrow": "DECIMAL(12, 3)", "wide": "DECIMAL(30, 18)"}
    rules = box(*((name, 0.0, 1.0) for name in kinds))
    found = column_verdicts(db, rules, kinds, [1.0, Decimal(1), Decimal(1)])
    assert found["narrow"] == ("PASS", "")
    assert found["single"][0] == found["wide"][0] == "WARN"
    assert "32-bit" in found["single"][1] and "15 digits" in found["wide"][1]


@on("sqlite", "postgres", "mysql")
def test_the_column_check_names_a_column_that_is_absent(db):
    found = column_verdicts(db, box(("x", 0.0, 1.0), ("y", 0.0, 1.0)), {"x": "float"}, [1.0])
    assert found["x"][0] == "PASS" and found["y"][0] == "FAIL" and "no such column" in found["y"][1]


@on("sqlite")
def test_the_column_check_takes_more_columns_than_one_union_can(db):
    kinds = {f"f{at}": "float" for at in range(600)}
    assert len(column_verdicts(db, wide_box(600), kinds, [1.0] * 600)) == 600
