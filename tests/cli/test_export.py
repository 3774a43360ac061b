import csv
import io
import runpy
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rulebox import load_rules, save_rules, to_sql
from rulebox.rules import Box, Categories, Feature
from tests.export.samples import box
from tests.generated import rule_set

RULES = box(("a", 0.0, 1.0), ("a=b", 1.1, 1.9))


@pytest.fixture
def export(cli):
    save_rules(RULES, "model.json")
    return lambda *options: cli("export", "model.json", *options)


def test_sql_goes_to_standard_output_with_nothing_else(export):
    ran = export("--to", "sql", "--dialect", "mysql", "--column", "a=b=x=y", "--column", "a=z")
    assert (ran.code, ran.err) == (0, "")
    assert ran.out == to_sql(RULES, dialect="mysql", columns={"a=b": "x=y", "a": "z"})


def test_a_rule_file_is_exported_unchanged(export):
    assert export("--to", "json", "-o", "copy.json").code == 0
    assert load_rules("copy.json") == RULES


def test_predict_the_query_and_the_module_give_the_same_reasons(cli, export):
    rows = [(0.5, 1.5), (2.0, 1.5), (2.0, -9.0), (None, 9.0)]
    with Path("rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("a", "a=b"), *rows])
    predicted = csv.DictReader(io.StringIO(cli("predict", "model.json", "rows.csv").out))
    reasons = [row["rulebox_reason"] for row in predicted]
    assert reasons == ["", "a is above 1", "a=b is below 1.1", "a is missing"]

    export("--to", "python", "-o", "rules.py")
    reason = runpy.run_path("rules.py")["reason"]
    assert [reason({"a": a, "a=b": b}) for a, b in rows] == reasons

    options = ["--dialect", "sqlite", "--form", "select", "--table", "parts", "--reasons"]
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE parts (a REAL, `a=b` REAL)")
        connection.executemany("INSERT INTO parts VALUES (?, ?)", rows)
        assert [
            row[-1] for row in connection.execute(export("--to", "sql", *options).out)
        ] == reasons


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--to sql", "SQL needs --dialect"),
        ("--to sql --dialect sqlite --form view", "name it with --table"),
        ("--to sql --dialect sqlite --column c=d", "must be FEATURE=COLUMN"),
        ("--to sql --dialect sqlite --column a=c --column a=d", "maps 'a' twice"),
        ("--to python --reasons", "--reasons applies only to --to sql"),
        ("--to json -o model.json", "is also an input"),
        ("--to java", "'java' is not one of"),
    ],
)
def test_bad_options_give_one_message_and_no_output(export, options, message):
    ran = export(*options.split())
    assert (ran.code, ran.out) == (2, "") and message in ran.err


def test_a_filter_over_several_classes_points_to_the_query(cli):
    regions = [rule.region for rule in (*RULES.rules, *box(("a", 2.0, 3.0)).rules)]
    save_rules(rule_set(list(zip("pq", regions, strict=True)), ["a", "a=b"]), "model.json")
    options = ("export", "model.json", "--to", "sql", "--dialect", "sqlite")
    assert "--form select" in cli(*options).err
    assert not cli(*options, "--form", "where").err


@pytest.mark.parametrize(("values", "is_noted"), [(("no", "yes"), True), (("no", "red"), False)])
def test_export_says_how_to_load_the_table_and_run_a_filter(cli, values, is_noted):
    rules = rule_set([("ok", Box((Categories("k", values),)))], [Feature("k", "category", "text")])
    save_rules(rules, "model.json")
    ran = cli("export", "model.json", "--to", "sql", "--dialect", "duckdb", "-o", "filter.sql")
    assert ("store 'k' as text" in ran.err) == is_noted
    assert "SELECT * FROM your_table WHERE" in ran.err
