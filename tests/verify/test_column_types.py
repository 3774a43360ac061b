"""A stored column whose type changes answers is warned of, or fails."""

import pytest

from rulebox import to_sql, verify_exports
from rulebox.rules import Box, Categories
from rulebox.rules.errors import InputError
from rulebox.rules.features import Feature
from tests.export.engines import SERVERS, database_file, on, stored
from tests.export.samples import box
from tests.generated import rule_set
from tests.verify.samples import RULES, on_table


def among(*categories):
    region = Box((Categories("code", categories),))
    return rule_set([("ok", region)], [Feature("code", "category", "text")])


def test_text_in_a_number_column_is_warned_of_and_read_as_predict_reads_it(tmp_path):
    statements = "CREATE TABLE parts (width TEXT)", "INSERT INTO parts VALUES ('5.5'), ('NA')"
    result = verify_exports(RULES, db=database_file(tmp_path, "sqlite", *statements), table="parts")
    assert result.passed and on_table(result) == [(2, 0)] * 3
    assert result.warnings[0].startswith("'width' is TEXT.")


@on(*SERVERS)
@pytest.mark.parametrize(
    ("kind", "warning"),
    [
        ("FLOAT(24)", "32-bit"),
        ("DECIMAL(30, 20)", "15 digits"),
        ("DECIMAL(9, 2)", None),
        ("INT", None),
    ],
)
def test_column_types_that_change_answers_are_warned_of(db, kind, warning):
    table = db.table({"width": kind}, [[5], [6]] if kind == "INT" else [[5.1], [5.5]])
    result = verify_exports(RULES, table=table, **db.target)
    assert result.passed
    assert [warning in text for text in result.warnings] == ([True] if warning else [])


@on(*SERVERS)
@pytest.mark.parametrize(("kind", "warning"), [("CHAR(5)", "spaces"), ("INT", "spelling")])
def test_column_types_that_change_categories_are_warned_of(db, kind, warning):
    code = Feature("code", "category", "text")
    rules = rule_set([("ok", Box((Categories("code", ("7", "8")),)))], [code])
    result = verify_exports(rules, table=db.table({"code": kind}, [["7"], ["8"]]), **db.target)
    assert result.passed and warning in result.warnings[0]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [(("yes", "no"), "BOOLEAN"), (("31/01/2024",), "DATE"), (("9:30",), "TIME")],
)
def test_a_type_that_duckdb_guessed_and_that_loses_categories_fails(tmp_path, cells, kind):
    (csv := tmp_path / "parts.csv").write_text("\n".join(["code", *cells]))
    rules = among(*cells)
    guessed = f"CREATE TABLE parts AS FROM '{csv}'"
    as_text = f"CREATE TABLE texts AS FROM read_csv('{csv}', all_varchar = true)"
    path = database_file(tmp_path, "duckdb", guessed, as_text)
    result = verify_exports(rules, db=path, table="parts")
    assert not result.passed
    assert f"FAILED: The column 'code' is {kind}, which cannot hold {cells[0]!r}" in str(result)
    assert verify_exports(rules, db=path, table="texts").passed


@on("sqlite", "duckdb", *SERVERS)
def test_a_number_column_cannot_hold_a_leading_zero(db, tmp_path):
    url = stored(db, tmp_path, "CREATE TABLE zips (code INT)", "INSERT INTO zips VALUES ('007')")
    result = verify_exports(among("007", "8"), db=url, table="zips")
    assert not result.passed and "cannot hold '007'." in result.unfit_columns[0]


@on("mysql")
def test_a_year_column_is_warned_of_and_the_remedy_works(db):
    rules, table = box(("made", 1995.4, 2000.0)), db.table({"made": "YEAR"}, [[1995], [1996]])
    assert "admits the year" in verify_exports(rules, table=table, **db.target).warnings[0]
    db.run(f"CREATE VIEW {table}_years AS SELECT made + 0 AS made FROM {table}")
    result = verify_exports(rules, table=f"{table}_years", **db.target)
    assert result.passed and not result.warnings


@on("postgres")
def test_integers_beyond_doubles_are_warned_of_where_a_bound_lies_among_them(db):
    table = db.table({"width": "BIGINT"}, [[2**53 + 1]])
    assert not verify_exports(RULES, table=table, **db.target).warnings
    result = verify_exports(box(("width", 0.0, 2.0**53)), table=table, **db.target)
    assert not result.passed and "beyond 2^53" in result.warnings[0]


@on("postgres")
@pytest.mark.parametrize("kind", ["text", "boolean"])
def test_a_column_that_the_sql_cannot_run_on_is_named(db, kind):
    with pytest.raises(InputError, match=f"'width' of t.* is {kind}, but the rules need numbers"):
        verify_exports(RULES, table=db.table({"width": kind}, [[None]]), **db.target)


@on("mysql")
def test_a_bit_column_is_read_as_booleans(db):
    flag = Feature("ok", "category", "boolean")
    rules = rule_set([("good", Box((Categories("ok", (True,)),)))], [flag])
    table = db.table({"ok": "BIT(1)"}, [[1], [0], [None]])
    assert on_table(verify_exports(rules, table=table, **db.target)) == [(3, 0)] * 3


@on("sqlite", "duckdb", *SERVERS)
@pytest.mark.parametrize("kind", ["TEXT", "BOOLEAN", "FLOAT8"])
def test_verify_and_the_column_check_give_one_verdict(db, tmp_path, kind):
    create = f"CREATE TABLE of_{kind.lower()} (width {kind}, code {kind})"
    url, table = stored(db, tmp_path, create), f"of_{kind.lower()}"
    if db.dialect not in SERVERS:
        db.run(create)
    for rules in RULES, among("yes"):
        [(grade, *_)] = db.run(to_sql(rules, dialect=db.dialect, form="column-check", table=table))
        try:
            result = verify_exports(rules, db=url, table=table)
        except InputError:
            assert grade == "FAIL"
        else:
            has_warning = any(" is " in text for text in result.warnings)
            assert (result.passed, has_warning) == (grade != "FAIL", grade == "WARN")
