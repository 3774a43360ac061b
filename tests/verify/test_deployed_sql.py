"""`verify` can fail: each of these edits to deployed SQL changes the answer on very few rows."""

import math

import pytest

from rulebox import to_sql, verify_exports
from rulebox.export.sql.dialects import DIALECTS
from rulebox.rules import Box, Categories, Interval, Sphere
from rulebox.rules.errors import InputError
from rulebox.rules.features import Feature
from tests.export.databases import CONNECTABLE
from tests.export.engines import EMBEDDED, SERVERS, on
from tests.export.samples import box
from tests.generated import rule_set

BOXES = rule_set(
    [
        ("a", Box((Interval("x", 1.1, 1.9), Interval("y", 0.25, 7.5)))),
        ("b", Box((Interval("x", 1.5, 3.25), Interval("y", 4.5, 8.5)))),
    ],
    ["x", "y"],
)
SPHERE = rule_set([("ok", Sphere("euclidean", 2.3, (10.0, -3.0), (0.3, 1.7)))], ["x", "y"])


def edited(rules, dialect, old, new, **options):
    sql = to_sql(rules, dialect=dialect, **options)
    assert old in sql
    return sql.replace(old, new)


def differences(result):
    (check,) = result.checks
    assert check.mismatches and not result.passed
    return check.differences


@on(*EMBEDDED, *SERVERS)
@pytest.mark.parametrize("form", ["where", "outliers", "select", "view"])
def test_an_export_passes_as_it_stands_and_as_windows_saves_it(db, form):
    sql = to_sql(SPHERE, dialect=db.dialect, form=form, table="lab.parts")
    for text in (sql, "\ufeff" + sql.removesuffix(";").replace("\n", "\r\n") + "; -- done\r\n"):
        result = verify_exports(SPHERE, sql=text, **db.target)
        assert result.passed and result.checks[0].subject == f"deployed {form}"


@on(*CONNECTABLE)
@pytest.mark.parametrize("towards", [0, 9])
def test_a_bound_moved_by_one_ulp_is_caught(db, towards):
    moved = math.nextafter(1.9, towards)
    sql = edited(BOXES, db.dialect, "1.9", f"{moved:.17f}")
    found = differences(verify_exports(BOXES, sql=sql, **db.target))
    (difference,) = (each for each in found if each.origin == "rule 1, x at its upper bound")
    assert (difference.row["x"], difference.found) == (max(1.9, moved), towards == 9)


@on(*EMBEDDED, *SERVERS)
@pytest.mark.parametrize("new", ["< 2.3", "<= 2.3000000000000003"])
def test_less_than_for_at_most_and_a_radius_one_ulp_wider_are_caught(db, new):
    literal = DIALECTS[db.dialect].double
    operator, number = new.split()
    sql = edited(SPHERE, db.dialect, f"<= {literal(2.3)}", f"{operator} {literal(float(number))}")
    found = differences(verify_exports(SPHERE, sql=sql, **db.target))
    assert {(d.origin, d.expected) for d in found} == {("rule 1, surface", operator == "<")}


@on(*EMBEDDED, *SERVERS)
def test_a_plain_not_is_caught_losing_null_rows(db):
    sql = f"NOT ({to_sql(BOXES, dialect=db.dialect)})"
    found = differences(verify_exports(BOXES, sql=sql, form="outliers", **db.target))
    assert all(any(v is None or v != v for v in d.row.values()) for d in found)


def test_a_filter_written_by_hand_is_checked():
    rules = box(("x", 1.0, 2.0))
    assert verify_exports(rules, sql="where x >= 1 AND x <= 2;", engines=["sqlite"]).passed
    found = differences(verify_exports(rules, sql="x >= 1 AND x < 2", engines=["sqlite"]))
    assert [difference.row for difference in found] == [{"x": 2.0}]


def test_a_query_with_a_wrong_label_or_lost_rows_is_caught():
    sql = edited(BOXES, "duckdb", "THEN 'b'", "THEN 'B'", form="select", table="parts")
    assert {d.answer for d in differences(verify_exports(BOXES, sql=sql))} == {"label"}
    sql = to_sql(BOXES, dialect="duckdb", form="select", table="parts") + " WHERE x IS NOT NULL"
    assert differences(verify_exports(BOXES, sql=sql)) == ()


@pytest.mark.parametrize("form", ["outliers", "select"])
def test_sql_with_mapped_columns_and_a_restriction_needs_the_same_options(form):
    options = {"columns": {"x": "width"}, "where": "day = 'mon'"}
    sql = to_sql(BOXES, dialect="sqlite", form=form, table="parts", **options)
    result = verify_exports(BOXES, sql=sql, table="parts", **options)
    assert result.passed and "parts was not read" in result.notes[0]
    with pytest.raises(InputError, match=r"no such column.*give the same options"):
        verify_exports(BOXES, sql=sql)


def test_the_export_of_another_model_is_named_as_such():
    result = verify_exports(BOXES, sql=to_sql(SPHERE, dialect="sqlite"))
    assert not result.passed and "hash of another rule set" in result.warnings[0]


@pytest.mark.parametrize(
    ("sql", "options", "message"),
    [
        ("-- nothing\n", {}, "is empty"),
        ("x > 1", {}, "no header that names its dialect"),
        ("SELECT * FROM parts", {}, "not of the form select"),
        ("x > 1", {"form": "view"}, "not of the form view"),
        ("x >", {"engines": ["duckdb"]}, "does not run.*Parser Error"),
        ("1 = 1); SELECT (1", {"engines": ["duckdb"]}, "one statement"),
        (to_sql(BOXES, dialect="postgres"), {}, "give that server with --db"),
        (to_sql(BOXES, dialect="postgres"), {"engines": ["sqlite"]}, "would misread it"),
    ],
    ids=range(8),
)
def test_sql_that_cannot_be_checked_is_refused(sql, options, message):
    with pytest.raises(InputError, match=message):
        verify_exports(BOXES, sql=sql, **options)


def test_sql_of_a_model_with_other_columns_is_refused_as_another_models():
    with pytest.raises(InputError, match="hash of another rule set"):
        verify_exports(box(("x", 1.0, 2.0)), sql=to_sql(BOXES, dialect="sqlite"))


def test_a_view_file_is_not_taken_for_the_installed_view():
    result = verify_exports(BOXES, sql=to_sql(BOXES, dialect="sqlite", form="view", table="parts"))
    assert result.passed and "not the view that is installed" in str(result)
    assert repr(result) == "<Verification passed: checks=1, mismatches=0, warnings=0>"


@on(*EMBEDDED)
def test_an_edit_far_from_every_bound_is_caught_at_its_own_values(db):
    sql = to_sql(BOXES, dialect=db.dialect) + " OR y BETWEEN -9000 AND -7e3"
    found = differences(verify_exports(BOXES, sql=sql, **db.target))
    assert all(-9000 <= difference.row["y"] <= -7000 for difference in found)

    site = Feature("site", "category", "text")
    rules = rule_set([("ok", Box((Categories("site", ("a",)),)))], [site])
    sql = to_sql(rules, dialect=db.dialect) + " OR site = 'O''Hare' -- it's new"
    (difference,) = differences(verify_exports(rules, sql=sql, **db.target))
    assert difference.row == {"site": "O'Hare"}
