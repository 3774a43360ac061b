"""Every target reads an untidy cell as the rules' tidying says."""

import json
import math

import pytest
from msgspec.structs import replace

from rulebox import to_polars, to_python, to_sql
from rulebox.export.sql.dialects import DIALECTS
from rulebox.rules import (
    Box,
    Categories,
    Feature,
    InputError,
    Interval,
    Missing,
    Sphere,
    Tidying,
    decode_rules,
    derived_feature,
    encode_rules,
    parse_formula,
)
from tests.export.engines import on, selected
from tests.generated import rule_set

CODED = Feature("x", "number", tidying=Tidying(missing=("-999", "0", "inf")))
FROM_TEXT = Feature("x", "number", tidying=Tidying(("NA", "-999"), from_text=True, unit="%"))
FLAG = Feature("x", "category", "boolean", tidying=Tidying(("?",), from_text=True))
LOT = Feature("x", "category", "integer", tidying=Tidying(("-1", "NA"), from_text=True))
SPELT = Tidying(missing=("-",), trim=True, spellings=(("e\u0301", "é"), ("b\t", "b")))
SITE = Feature("x", "category", "text", tidying=SPELT)
SITES = {" é ": "é", "e\u0301": "é", "b\t": "b", "b": "b", "\tb": "\tb", "- ": None, " ": None}

# A feature, the type of its column, a condition, and the value of each cell.
CASES = {
    "codes": (CODED, "float", Interval("x", None, 2.0), {-999.0: None, -0.0: None, 1.0: 1.0}),
    "text": (
        FROM_TEXT,
        "text",
        Interval("x", None, 2.0),
        {"1.5": 1.5, "1.5 %": 1.5, "10%": 10.0, " NA": None, "": None, "-999.0": None},
    ),
    "typed": (FROM_TEXT, "float", Interval("x", 0.1, 2.0), {0.1: 0.1, 0.09: 0.09, -999.0: None}),
    "flags": (FLAG, "text", Categories("x", (True,)), {"True ": True, "false": False, "?": None}),
    "booleans": (FLAG, "boolean", Categories("x", (False,)), {True: True, False: False}),
    "lots": (
        LOT,
        "text",
        Categories("x", (2,), True),
        {"1.0": 1, "2.0": 2, "-1": None, "NA": None},
    ),
    "listed": (SITE, "text", Categories("x", ("é", "b")), SITES),
    "excluded": (SITE, "text", Categories("x", ("b",), True), SITES),
}


def rules_of(feature, condition):
    """Rules whose answer tells a missing value from one that fails."""
    return rule_set([("ok", Box((condition,))), ("gap", Box((Missing("x"),)))], [feature])


def right_labels(case):
    feature, _, condition, values = CASES[case]
    plain = rules_of(replace(feature, tidying=None), condition)
    labels = plain.predict({"x": [*values.values()]}).tolist()
    assert len(set(labels)) > 1
    return labels


@pytest.mark.parametrize("case", CASES)
def test_the_library_and_the_python_file_tidy_alike(case):
    feature, _, condition, values = CASES[case]
    rules, module = decode_rules(encode_rules(rules_of(feature, condition))), {}
    exec(to_python(rules), module)
    assert rules.predict({"x": [*values]}).tolist() == right_labels(case)
    assert [module["predict"]({"x": cell}) for cell in values] == right_labels(case)


@pytest.mark.parametrize("case", CASES)
def test_polars_tidies_alike(case):
    polars = pytest.importorskip("polars")
    feature, _, condition, values = CASES[case]
    module = {}
    exec(to_polars(rules_of(feature, condition)), module)
    scored = module["score"](polars.DataFrame({"x": [*values]}))
    assert scored["rulebox_label"].to_list() == right_labels(case)


@on()
def test_every_engine_tidies_alike(db):
    for case, (feature, kind, condition, values) in CASES.items():
        table = db.table({"x": kind}, [[cell] for cell in values])
        sql = to_sql(rules_of(feature, condition), dialect=db.dialect, form="select", table=table)
        assert [row[-1] for row in sorted(db.run(sql))] == right_labels(case), case


@on("sqlite", "duckdb", "postgres", "mysql")
def test_a_code_is_missing_in_a_sphere_and_in_a_formula(db):
    double = derived_feature("double", parse_formula("2 * x", ["x"]))
    table = db.table({"x": "float"}, [[-999.0], [0.0], [1.0], [math.nan]])
    for region, features, accepted in (
        (Sphere("euclidean", 4.0, (0.5,), (1.0,)), [CODED], [2]),
        (Sphere("euclidean", 1.0, (5.0,), (1.0,), may_be_missing=("x",)), [CODED], [0, 1, 3]),
        (Box((Interval("double", None, 5.0),)), [CODED, double], [2]),
    ):
        assert selected(db, rule_set([("ok", region)], features), table) == accepted


@on("sqlite", "mysql")
def test_an_engine_that_casts_any_word_to_zero_rejects_it(db):
    rules = rule_set([("ok", Box((Interval("x", -1.0, 2.0, or_missing=True),)))], [FROM_TEXT])
    table = db.table({"x": "text"}, [["oops"], ["n/a"], [None], ["1"], ["1 %"]])
    assert selected(db, rules, table) == [1, 2, 3, 4]


@on("sqlite", "duckdb", "postgres", "mysql")
@pytest.mark.parametrize("cell", ["1,5", "1,234.5", "-1 234"])
def test_a_query_stops_at_a_number_in_a_notation_that_it_cannot_read(db, cell):
    table = db.table({"x": "text"}, [["1"], [cell]])
    for feature in [FROM_TEXT] if db.dialect == "mysql" else [FROM_TEXT, "x", CODED]:
        rules = rule_set([("ok", Box((Interval("x", -2000.0, 2000.0),)))], [feature])
        message = f"store {cell} as a plain number" if db.dialect == "sqlite" else None
        with pytest.raises(db.error, match=message):
            db.run(to_sql(rules, dialect=db.dialect, form="select", table=table))


@on("sqlite")
@pytest.mark.parametrize(
    ("feature", "condition", "cells"),
    [
        ("x", Interval("x", 0.0, 2.0, or_missing=True), ["1", " n/A", "NaN", "3"]),
        (Feature("x", "category", "integer"), Categories("x", (1,)), ["1", "1.0", 1, "2"]),
        (Feature("x", "category", "float"), Categories("x", (2.0,)), ["2", "2.0", 2, "1"]),
        (Feature("x", "category", "boolean"), Categories("x", (True,)), ["True", "true", 1, "0"]),
    ],
)
def test_sqlite_reads_an_imported_file_for_rules_with_no_tidying(db, feature, condition, cells):
    table = db.table({"x": "text"}, [[cell] for cell in cells])
    assert selected(db, rule_set([("ok", Box((condition,)))], [feature]), table) == [0, 1, 2]


@on("sqlite")
def test_a_range_that_admits_gaps_and_has_a_code_still_uses_an_index(db):
    table = db.table({"x": "float"}, [[1.0]])
    db.run(f"CREATE INDEX {table}_x ON {table} (x)")
    rules = rule_set([("ok", Box((Interval("x", -1.0, 2.0, or_missing=True),)))], [CODED])
    test = to_sql(rules, dialect="sqlite")
    plan = db.run(f"EXPLAIN QUERY PLAN SELECT * FROM {table} WHERE {test}")
    assert "USING INDEX" in str(plan) and "SCAN" not in str(plan)


@on("duckdb", "postgres")
def test_yes_and_no_that_were_loaded_as_booleans_stop_the_query(db):
    answer = Feature("x", "category", "text")
    rules = rule_set([("ok", Box((Categories("x", ("yes",)),)))], [answer])
    assert selected(db, rules, db.table({"x": "text"}, [["yes"], ["no"]])) == [0]
    with pytest.raises(db.error, match=r"(?i)length\(boolean\)"):
        selected(db, rules, db.table({"x": "boolean"}, [[True], [False]]))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_code_outside_a_range_leaves_the_filter_as_it_was(dialect):
    def body(feature):
        sql = to_sql(
            rule_set([("ok", Box((Interval("x", 1.0, 2.0),)))], [feature]), dialect=dialect
        )
        return sql[sql.index("\n(") :]

    assert body(CODED) == body("x")


def test_the_codes_of_a_file_of_version_2_count_everywhere_and_its_text_stays():
    document = json.loads(encode_rules(rules_of("x", Interval("x", None, 2.0))))
    document["version"], document["provenance"]["reading"] = 2, {"missing": ["-999"]}
    rules = decode_rules(json.dumps(document))
    assert rules.predict({"x": [-999, 1]}).tolist() == ["gap", "ok"]
    assert "<> -999" in to_sql(rules, dialect="postgres")
    assert json.loads(encode_rules(rules)) == document


@pytest.mark.parametrize(
    ("feature", "tidying", "problem"),
    [
        (CODED, Tidying(trim=True), "for text categories"),
        (CODED, Tidying(unit="%"), "needs from_text"),
        (CODED, Tidying(missing=("",)), "empty text"),
        (CODED, Tidying(spellings=(("a", "b"),), from_text=True), "not a number"),
        (FLAG, Tidying(missing=("0",)), "false or true"),
        (SITE, Tidying(from_text=True), "for numbers"),
        (SITE, Tidying(spellings=(("a", "b"), ("b", "c"))), "not a tidy text"),
    ],
)
def test_a_tidying_that_does_not_fit_its_feature_is_refused(feature, tidying, problem):
    with pytest.raises(InputError, match=problem):
        rules_of(replace(feature, tidying=tidying), Interval("x"))
