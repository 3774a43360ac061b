"""Dialects whose engines cannot run here: what is parsed, what is documented, and what is said."""

import os
import re
import subprocess
from pathlib import Path

import duckdb
import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from rulebox import save_rules, to_rules, to_sql, verify_exports
from rulebox.export.sql.dialects import DIALECTS
from rulebox.export.sql.forms import FORMS
from rulebox.rules import (
    Box,
    Categories,
    Feature,
    InputError,
    Interval,
    derived_feature,
    parse_formula,
)
from tests.export.engines import (
    DATABASES,
    assert_all_forms_agree,
    assert_filters_agree,
    on,
    table_of,
)
from tests.export.samples import (
    AWKWARD_NAMES,
    box,
    forest,
    is_possible,
    many_boxes,
    named,
    wide_box,
    wide_sphere,
)
from tests.export.test_windows import RULES as WITH_WINDOWS
from tests.generated import SCORED, any_rules, rule_set

UNRUN = ["athena", "bigquery", "databricks", "oracle", "redshift", "snowflake", "sqlserver"]


def colours(*values, excluded=False):
    region = Box((Categories("colour", values, excluded, or_missing=True),))
    return rule_set([("ok", region)], [Feature("colour", "category", "text")])


def code(rules, dialect, **options):
    lines = to_sql(rules, dialect=dialect, **options).splitlines()
    return " ".join(line.partition("--")[0].strip() for line in lines).strip()


def test_every_dialect_is_run_by_the_tests_or_says_that_it_is_not():
    assert {name for name, dialect in DIALECTS.items() if dialect.unproven} == set(UNRUN)
    assert set(DIALECTS) - set(UNRUN) == set(DATABASES) - {"bigquery"}


@pytest.mark.parametrize("dialect", UNRUN)
def test_the_header_the_command_and_verify_point_to_the_self_check(cli, dialect):
    save_rules(rules := box(("x", 0.0, 1.0)), "model.json")
    ran = cli("export", "model.json", "--to", "sql", "--dialect", dialect)
    said = f"rulebox has not been run on {DIALECTS[dialect].title}: "
    assert f"\n-- {said}" in ran.out and "run the form self-check" in ran.out
    assert said in ran.err
    with pytest.raises(InputError, match=f"--dialect {dialect} --form self-check"):
        verify_exports(rules, sql=ran.out)


def test_the_report_says_that_a_dialect_was_never_run(cli):
    save_rules(box(("x", 0.0, 1.0)), "model.json")
    cli("report", "model.json", "--dialect", "snowflake", "-o", "report.html")
    said = "was not run. rulebox has not been run on Snowflake: it was written from the doc"
    assert said in Path("report.html").read_text(encoding="utf-8")


def test_athena_has_the_sql_of_trino():
    options = {"form": "select", "table": "t", "reasons": True}
    assert code(any_rules(4), "athena", **options) == code(any_rules(4), "trino", **options)


@on("spark")
@pytest.mark.parametrize("excluded", [False, True])
def test_databricks_compares_bytes_which_have_no_collation(db, excluded, monkeypatch):
    rules = colours("red", "größe", excluded=excluded)
    assert "AS BINARY) = CAST('' AS BINARY)" in code(rules, "databricks")
    rows = [{"colour": value} for value in ("RED", "red", "red ", "größe", " ", "", None)]
    plain = table_of(db, rules, rows)
    collated = f"(SELECT id, colour COLLATE UTF8_LCASE_RTRIM AS colour FROM {plain})"
    monkeypatch.setattr(db, "dialect", "databricks")
    assert_filters_agree(db, rules, rows, collated)
    assert_all_forms_agree(db, rules, rows)


@pytest.mark.parametrize("dialect", ["sqlserver", "redshift"])
def test_a_split_at_zero_needs_no_number_that_the_engine_lacks(dialect):
    X = np.tile([-1.0, 1.0], 30).reshape(-1, 1)
    booster = to_rules(HistGradientBoostingClassifier(max_iter=2).fit(X, X[:, 0] > 0))
    for rules in (booster, box(("x", 5e-324, 1.0), ("y", -1.0, -5e-324))):
        sql = code(rules, dialect, form="select", table="t", reasons=True)
        assert "5e-324" not in re.sub(r"'[xy] is [^']*'", "", sql)


def test_snowflake_takes_sql_of_over_a_megabyte():
    assert len(to_sql(many_boxes(3500), dialect="snowflake", form="select", table="t")) > 10**6


@pytest.mark.parametrize("number", [1e300, -1e250, 1.2345678901234567e126, 5e-324, 9.9e-131])
def test_oracle_reads_a_number_past_the_exponents_of_its_literals_from_text(number):
    text = re.fullmatch(r"TO_BINARY_DOUBLE\('(-?\d+e-?\d+)'\)", DIALECTS["oracle"].double(number))
    assert float(text[1]) == number


def test_redshifts_column_check_calls_no_function_of_the_leader_node():
    sql = code(box(("x", 0.0, 1.0)), "redshift", form="column-check", table="parts")
    assert "svv_columns" in sql and "current_schema" not in sql


@pytest.mark.warehouse
def test_microsofts_parser_reads_every_form(tmp_path, unavailable):
    shell, library = (os.environ.get(f"RULEBOX_TEST_{name}") for name in ("PWSH", "SCRIPTDOM"))
    if not shell or not library:
        unavailable("RULEBOX_TEST_PWSH and RULEBOX_TEST_SCRIPTDOM are not set")
    awkward = [name for name in [*AWKWARD_NAMES, "a]b"] if is_possible(name, "sqlserver")]
    sets = [
        *map(any_rules, [*range(-6, 12), *range(SCORED, SCORED + 5)]),
        named(awkward),
        colours("a\\\nGO\n", "$(x)"),
    ]
    for at, rules in enumerate(sets):
        for form in (*FORMS, "self-check", "column-check"):
            table = None if form == "self-check" else "lab.parts"
            reasons = form in ("select", "self-check")
            sql = to_sql(rules, dialect="sqlserver", form=form, table=table, reasons=reasons)
            lead = "SELECT * FROM parts WHERE\n" if form in ("where", "outliers") else ""
            (tmp_path / f"{form}-{at}.sql").write_text(lead + sql, encoding="utf-8")
    for form, table in (("view", "lab.parts"), ("self-check", None)):
        sql = to_sql(WITH_WINDOWS, dialect="sqlserver", form=form, table=table, reasons=True)
        (tmp_path / f"{form}-windows.sql").write_text(sql, encoding="utf-8")
    (tmp_path / "foreign.sql").write_text(
        to_sql(wide_sphere(2, 2), dialect="trino", form="select", table="t")
    )
    script = Path(__file__).with_name("parse_tsql.ps1")
    quiet = os.environ | {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    command = [shell, "-NoProfile", "-File", script, library, tmp_path]
    ran = subprocess.run(command, capture_output=True, text=True, env=quiet, check=True)
    assert {line.partition(":")[0] for line in ran.stdout.splitlines()} == {"foreign"}, ran.stdout


@pytest.mark.parametrize("seed", [-1, 0, 2, 4, SCORED, "windows"])
@pytest.mark.slow
def test_the_logic_of_snowflakes_self_check_passes_in_duckdb(seed):
    """DuckDB reads the same syntax, but for two words. That says nothing of Snowflake itself."""
    rules = WITH_WINDOWS if seed == "windows" else any_rules(seed)
    sql = to_sql(rules, dialect="snowflake", form="self-check", reasons=True)
    with duckdb.connect() as connection:
        connection.execute("CREATE MACRO exactly(text, collation_name) AS text")
        sql = sql.replace("::FLOAT", "::DOUBLE").replace("COLLATE(", "exactly(")
        assert connection.execute(sql.replace("\\'", "''")).fetchone()[0] == "PASS"


@pytest.mark.parametrize("dialect", ["snowflake", "oracle"])
def test_plain_names_are_in_upper_case_unless_they_are_given_in_quotes(dialect):
    rules = box(*((name, 0.0, 1.0) for name in ("width", "mass (g)", "a", "b")))
    options = {"form": "view", "columns": {"a": "depth", "b": '"Height"'}}
    sql = code(rules, dialect, table="lab.parts", **options)
    assert all(f'"{name}" BETWEEN' in sql for name in ("WIDTH", "mass (g)", "DEPTH", "Height"))
    assert 'VIEW "LAB"."PARTS_SCORED"' in sql and 'FROM "LAB"."PARTS"' in sql
    assert 'VIEW "LAB"."parts_scored"' in code(rules, dialect, table='lab."parts"', **options)


def test_oracle_never_compares_with_empty_text_which_is_null_there():
    sql = code(colours("red", excluded=True), "oracle", form="select", table="t", reasons=True)
    assert "NOT IN (NLSSORT('red', 'NLS_SORT=BINARY'))" in sql and "NLSSORT(''" not in sql
    assert 'FROM "T" source' in sql


@pytest.mark.parametrize("dialect", ["sqlserver", "redshift"])
def test_a_space_at_the_end_of_a_category_counts(dialect):
    sql = code(colours("red "), dialect)
    assert "'red .')" in sql and sql.count("'.'") == 3


@pytest.mark.parametrize("dialect", ["snowflake", "sqlserver", "redshift", "oracle", "trino"])
def test_no_test_is_a_value_where_the_engine_has_no_is_true(dialect):
    sql = code(many_boxes(3), dialect, form="self-check", reasons=True)
    assert "TRUE" not in sql and "CASE WHEN rb_first_rule >= 0 THEN 1 ELSE 0 END AS rb_acc" in sql


def quotients(count):
    text = " + ".join(["a / b"] * count)
    feature = derived_feature("sum", parse_formula(text, "ab"))
    return rule_set([("ok", Box((Interval("sum", 0.0, 1.0),)))], ["a", "b", feature])


@pytest.mark.parametrize(
    ("dialect", "make", "form", "message"),
    [
        ("sqlserver", lambda: quotients(10), "where", "CASE 12 deep, .* is 10; leave out"),
        ("sqlserver", lambda: box(("x", 1e-320, 1.0)), "where", "1e-320, .* rulebox edit"),
        ("sqlserver", lambda: wide_box(1025), "where", "SQL Server is 1,024; use fewer"),
        ("oracle", lambda: colours(*map(str, range(1001))), "where", "1,001 categories of 'colour"),
        ("sqlserver", lambda: forest(140, 7), "where", "constants, .* is 65,535; use fewer"),
        ("trino", lambda: forest(55, 6), "select", "Trino is 13,000; use fewer rules, trees"),
        ("clickhouse", lambda: forest(401, 1), "where", "ClickHouse is 400; use the form view"),
        ("athena", lambda: many_boxes(1200), "where", "Athena is 262,144; use fewer"),
        ("bigquery", lambda: many_boxes(900), "view", "view in BigQuery is 256,000; leave out"),
    ],
)
def test_sql_past_a_limit_is_refused_by_name_with_a_remedy(dialect, make, form, message):
    with pytest.raises(InputError, match=message):
        to_sql(make(), dialect=dialect, form=form, table="t")


def test_the_word_case_in_a_name_or_a_category_is_not_nesting():
    assert to_sql(named(["CASE " * 11 + "]' --"]), dialect="sqlserver")
