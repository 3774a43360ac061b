import pytest

from rulebox import to_sql
from rulebox.export.sql.dialects import DIALECTS
from rulebox.rules import Box, Interval
from rulebox.rules.errors import InputError
from rulebox.rules.rulefile import rules_hash
from tests.export.engines import assert_all_forms_agree, on, on_all_but, selected
from tests.export.samples import box, wide_sphere
from tests.generated import rule_set

TWO_BOXES = rule_set(
    [
        ("low", Box((Interval("x", 0.0, 1.5), Interval("y", None, 2.0)))),
        ("high", Box((Interval("x", 3.0, 4.0),))),
    ],
    ["x", "y", "unused"],
)


def test_a_filter_has_the_hash_a_comment_for_each_rule_and_one_condition_a_line():
    assert to_sql(TWO_BOXES, dialect="postgres").splitlines()[1:] == [
        f"-- Rule set SHA-256: {rules_hash(TWO_BOXES)}",
        "-- For PostgreSQL, form where: true for the rows that the rules accept.",
        "(",
        "  ( -- Rule 1: label 'low', support 10",
        '    "x" BETWEEN 0 AND 1.5',
        '    AND "y" BETWEEN -1e50 AND 2',
        "  )",
        "  OR ( -- Rule 2: label 'high', support 10",
        '    "x" BETWEEN 3 AND 4',
        "  )",
        ")",
    ]


@on()
@pytest.mark.parametrize(("form", "expected"), [("where", [(1,)]), ("outliers", [(2,)])])
def test_a_predicate_can_be_followed_by_and_on_the_same_line(db, form, expected):
    rows = [[1.0, 1.0], [3.5, 1.0], [9.0, 1.0], [None, 1.0]]
    table = db.table({"x": "float", "y": "float"}, rows)
    predicate = to_sql(TWO_BOXES, dialect=db.dialect, form=form)
    assert db.run(f"SELECT id FROM {table} WHERE {predicate} AND id IN (1, 2)") == expected


@on()
def test_a_rule_with_no_condition_accepts_every_row(db):
    assert_all_forms_agree(db, rule_set([("ok", Box(()))], ["x"]), [{"x": 1.0}, {"x": None}])


@on()
def test_where_restricts_the_rows_of_every_form(db):
    rules = wide_sphere(1)
    rows = [["mon", 1.0], ["tue", 1.0], ["tue", 9.0], ["wed", 9.0], [None, None]]
    table = db.table({"day": "text", "f0": "float"}, rows)
    where = "day = 'tue' OR day = 'sun' -- the night shift"
    assert selected(db, rules, table, where=where) == [1]
    assert selected(db, rules, table, "outliers", where=where) == [2]
    query = to_sql(rules, dialect=db.dialect, form="select", table=table, where=where)
    assert sorted(db.run(query)) == [(1, "tue", 1.0, 1, "c0"), (2, "tue", 9.0, 0, "outlier")]


@on_all_but("bigquery")
def test_a_view_stands_beside_its_table_and_adds_only_the_answers(db):
    schema = {"sqlite": "ATTACH ':memory:' AS lab", "clickhouse": "CREATE DATABASE lab"}
    db.run(schema.get(db.dialect, "CREATE SCHEMA lab"))
    db.table({"f0": "float", "type": "text"}, [[9.0, "a"]], name="lab.parts")
    db.run(to_sql(wide_sphere(1), dialect=db.dialect, form="view", table="lab.parts", reasons=True))
    answers = "rulebox_accepted, rulebox_label, rulebox_rule, rulebox_reason"
    reason = "f0 adds most to the distance from the centre"
    for columns in ("*", f"id, f0, type, {answers}"):
        rows = db.run(f"SELECT {columns} FROM lab.parts_scored")
        assert rows == [(0, 9.0, "a", 0, "outlier", 1, reason)]


def test_long_sql_for_postgres_advises_against_its_compiler():
    assert "\n-- On a large table, SET jit = off" in to_sql(wide_sphere(16, 20), dialect="postgres")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_same_rules_give_the_same_text(dialect):
    options = {"dialect": dialect, "form": "select", "table": "t", "reasons": True}
    assert to_sql(wide_sphere(4, 5), **options) == to_sql(wide_sphere(4, 5), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dialect": "db2"}, "no SQL dialect 'db2'; choose one of 'sqlite'"),
        ({"form": "update"}, "no SQL form 'update'"),
        ({"form": "view"}, "name it with --table"),
        ({"form": "column-check"}, "name it with --table"),
        ({"form": "self-check", "table": "t"}, "use the form column-check"),
        ({"form": "self-check", "where": "x > 1"}, "leave out --where"),
        ({"reasons": True}, "use select or view"),
        ({"where": " "}, "condition is empty"),
        ({"columns": {"z": "a"}}, "no feature 'z'"),
        ({"columns": {"x": ""}}, "is empty"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        to_sql(box(("x", 0.0, 1.0)), **{"dialect": "duckdb"} | options)
