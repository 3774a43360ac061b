"""The user's own database: read and never changed, with no password shown."""

import math
import sqlite3
import tempfile
import traceback
from contextlib import closing
from urllib.parse import quote

import duckdb
import pytest

from rulebox import to_sql, verify_exports
from rulebox.files.databases import engine
from rulebox.rules import Box, Categories
from rulebox.rules.errors import InputError
from rulebox.rules.features import Feature
from rulebox.rules.rulefile import rules_hash
from rulebox.verify import sql as sql_check
from tests.export.engines import SERVERS, on, table_of
from tests.export.samples import box
from tests.generated import hard_rows, random_rules, rule_set

RULES = box(("width", 5.1, 6.0))
PASSWORD = "s3cr@t/wörd"


def on_table(result):
    return [(check.rows, check.mismatches) for check in result.checks if " on " in check.subject]


def database_file(folder, dialect, *statements):
    path = folder / "plant #1.db"
    with closing({"sqlite": sqlite3, "duckdb": duckdb}[dialect].connect(path)) as connection:
        for statement in statements:
            connection.execute(statement)
        connection.commit()
    return path


@on(*SERVERS)
@pytest.mark.parametrize("seed", [3, 5])
def test_a_table_on_a_server_is_streamed_in_batches(db, monkeypatch, seed):
    monkeypatch.setattr(engine, "_CELLS_PER_BATCH", 800)
    monkeypatch.setattr(sql_check, "CELLS_PER_QUERY", 2000)
    rules = random_rules(seed)
    rows = hard_rows(rules, seed)
    result = verify_exports(rules, table=table_of(db, rules, rows), **db.target)
    assert result.passed and not result.warnings and on_table(result) == [(len(rows), 0)] * 3
    assert result.checks[-1].rows == result.hard_rows


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_a_database_file_is_read_and_left_as_it_was(tmp_path, dialect):
    path = database_file(
        tmp_path,
        dialect,
        "CREATE TABLE parts (day TEXT, W DOUBLE)",
        "INSERT INTO parts VALUES ('mon', 5.1), ('tue', 7), ('tue', NULL)",
    )
    before, options = path.read_bytes(), {"table": "main.parts", "columns": {"width": "w"}}
    assert on_table(verify_exports(RULES, db=path, **options)) == [(3, 0)] * 3
    result = verify_exports(RULES, db=f"{dialect}:///{path}", where="day = 'tue'", **options)
    assert result.passed and on_table(result) == [(2, 0)] * 3
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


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


def among(*categories):
    region = Box((Categories("code", categories),))
    return rule_set([("ok", region)], [Feature("code", "category", "text")])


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


def stored(db, tmp_path, *statements):
    """Where to find the table that some statements make."""
    if db.dialect not in SERVERS:
        return database_file(tmp_path, db.dialect, *statements)
    for statement in statements:
        db.run(statement)
    return db.target["db"]


@on("sqlite", "duckdb", *SERVERS)
def test_a_number_column_cannot_hold_a_leading_zero(db, tmp_path):
    url = stored(db, tmp_path, "CREATE TABLE zips (code INT)", "INSERT INTO zips VALUES ('007')")
    result = verify_exports(among("007", "8"), db=url, table="zips")
    assert not result.passed and "cannot hold '007'." in result.unfit_columns[0]


@on("sqlite", "duckdb", *SERVERS)
def test_a_row_that_differs_is_shown_with_its_key(db, tmp_path):
    url = stored(
        db,
        tmp_path,
        "CREATE TABLE lots (day INT, width FLOAT8, lot CHAR(2), n INT, PRIMARY KEY (lot, n))",
        "INSERT INTO lots VALUES (8, 5.5, 'A1', 1), (9, 5.9, 'B2', 4)",
        to_sql(RULES, dialect=db.dialect, form="view", table="lots"),
    )
    narrower = box(("width", 5.1, 5.6))
    edited = verify_exports(narrower, db=url, table="lots", sql=to_sql(RULES, dialect=db.dialect))
    assert "lots, lot=B2, n=4: accepted, but the rules reject it" in str(edited)
    assert "lots_scored, day=9: " in str(verify_exports(narrower, db=url, table="lots_scored"))


@on("mysql")
def test_a_year_column_is_warned_of_and_the_remedy_works(db):
    rules, table = box(("made", 1995.4, 2000.0)), db.table({"made": "YEAR"}, [[1995], [1996]])
    assert "admits the year" in verify_exports(rules, table=table, **db.target).warnings[0]
    db.run(f"CREATE VIEW {table}_years AS SELECT made + 0 AS made FROM {table}")
    result = verify_exports(rules, table=f"{table}_years", **db.target)
    assert result.passed and not result.warnings


@on("postgres")
def test_a_url_may_list_several_hosts(db, tmp_path):
    hosts = [quote(str(host), safe="") for host in (tmp_path, db.url.rpartition("=")[2])]
    assert verify_exports(RULES, db=f"postgresql://owner@{hosts[0]}:5432,{hosts[1]}:5432/postgres")


@on("spark")
def test_spark_reads_a_scratch_folder_with_an_odd_name(db, tmp_path, monkeypatch):
    (folder := tmp_path / "my files [1] 100%").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    assert verify_exports(RULES, sql=to_sql(RULES, dialect="spark"), **db.target).passed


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


@on(*SERVERS)
def test_a_missing_table_or_column_is_named(db):
    with pytest.raises(InputError, match="nowhere"):
        verify_exports(RULES, table="nowhere", **db.target)
    with pytest.raises(InputError, match="no column 'width'; it has 'id', 'widht'"):
        verify_exports(RULES, table=db.table({"widht": "float"}, [[1.0]]), **db.target)


@on(*SERVERS)
def test_an_edited_filter_fails_on_the_real_rows_that_it_gets_wrong(db):
    table = db.table({"width": "float"}, [[5.1], [5.2], [math.nan]])
    sql = to_sql(RULES, dialect=db.dialect).replace("5.1", "5.15")
    (stored, hard) = verify_exports(RULES, sql=sql, table=table, **db.target).checks
    assert [difference.row for difference in stored.differences] == [{"width": 5.1}]
    assert hard.mismatches


@on(*SERVERS)
def test_an_account_that_may_only_select_is_enough(db):
    table = db.table({"width": "float"}, [[5.5]])
    if db.dialect == "postgres":
        db.run(f"CREATE USER reader PASSWORD '{PASSWORD}'")
        db.run("REVOKE TEMPORARY ON DATABASE postgres FROM PUBLIC")
        db.run(f"GRANT SELECT ON {table} TO reader")
    else:
        db.run("CREATE USER reader@localhost IDENTIFIED BY '" + PASSWORD + "'")
        db.run(f"GRANT SELECT ON {table} TO reader@localhost")
    url = db.url.format(f"reader:{quote(PASSWORD, safe='')}")
    result = verify_exports(RULES, db=url, table=table)
    assert result.passed and "s3cr" not in repr(result)


@on(*SERVERS)
def test_nothing_is_written_even_by_sql_that_tries(db):
    log = db.table({"n": "integer"}, [[0]])
    insert = f"INSERT INTO {log} VALUES (1, 1)"
    body = {
        "postgres": f"LANGUAGE sql AS '{insert} RETURNING 1'",
        "mysql": f"DETERMINISTIC BEGIN {insert}; RETURN 1; END",
    }
    db.run(f"CREATE FUNCTION logged() RETURNS INTEGER {body[db.dialect]}")
    tables = "SELECT count(*) FROM information_schema.tables"
    before = db.run(tables)
    assert verify_exports(RULES, **db.target).passed
    with pytest.raises(InputError, match=r"(?i)read.only"):
        verify_exports(RULES, sql="logged() = 1", **db.target)
    assert db.run(tables) == before and db.run(f"SELECT * FROM {log}") == [(0, 0)]


@on(*SERVERS)
@pytest.mark.parametrize(
    "password", ["s3cr3t", "s3cr@3t", "s3cr/3t", "s3cr%3t", "s3cr#3t", "s3cr 3t"]
)
def test_a_wrong_or_badly_escaped_password_is_never_shown(db, password):
    with pytest.raises(InputError, match=r"cannot connect|URL is not one") as refusal:
        verify_exports(RULES, db=db.url.format(f"stranger:{password}"))
    shown = "".join(traceback.format_exception(refusal.value, limit=0))
    assert "s3cr" not in shown and "3t" not in shown.replace(db.url.rpartition("=")[2], "")


@on(*SERVERS)
def test_a_password_among_the_options_of_a_url_is_never_shown(db):
    with pytest.raises(InputError, match=r"its \?") as refusal:
        verify_exports(RULES, db=db.url.format("stranger") + "&password=s3&cr3t=1")
    assert "cr3t" not in str(refusal.value)


@pytest.mark.parametrize(
    ("db", "message"),
    [
        ("oracle://me:s3cr3t@/plant", "not one that rulebox can read"),
        ("user=me password=s3cr3t", "no database file;"),
        ("absent.db", "no database file absent.db"),
        (__file__, "not a SQLite or DuckDB file"),
    ],
    ids=range(4),
)
def test_what_is_no_database_is_refused_and_not_created(db, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message) as refusal:
        verify_exports(RULES, db=db)
    assert "s3cr3t" not in str(refusal.value) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_an_installed_view_is_checked_by_its_own_answers(tmp_path, dialect):
    view = to_sql(RULES, dialect=dialect, form="view", table="parts", reasons=True)
    rows = "INSERT INTO parts VALUES (5.1), (5.9), (7), (NULL)"
    path = database_file(tmp_path, dialect, "CREATE TABLE parts (width DOUBLE)", rows, view)
    result = verify_exports(RULES, db=path, table="parts_scored", sql=view)
    assert result.passed and on_table(result) == [(4, 0)] and not result.notes
    newer = verify_exports(box(("width", 5.1, 5.5)), db=path, table="parts_scored")
    found = [(d.row["width"], d.answer) for d in newer.checks[0].differences]
    assert found == [(5.9, "accepted"), (7, "reason")]


@on(*SERVERS)
def test_stored_answers_on_a_server_are_compared_with_the_rules(db):
    kinds = {"width": "DOUBLE PRECISION", "rulebox_accepted": "INT", "rulebox_reason": "TEXT"}
    table = db.table(kinds, [[5.5, 1, None], [None, 0, "width is missing"], [7.0, 1, None]])
    assert on_table(verify_exports(RULES, table=table, **db.target)) == [(3, 1)]


@on("mysql")
def test_a_bit_column_is_read_as_booleans(db):
    flag = Feature("ok", "category", "boolean")
    rules = rule_set([("good", Box((Categories("ok", (True,)),)))], [flag])
    table = db.table({"ok": "BIT(1)"}, [[1], [0], [None]])
    assert on_table(verify_exports(rules, table=table, **db.target)) == [(3, 0)] * 3


MOVED = box(("width", 5.1, 6.5))


def installed(db, tmp_path, rules, edit=lambda sql: sql):
    """A table whose rows both rule sets answer alike, with a view. Gives its name and the db."""
    if db.dialect in SERVERS:
        table = db.table({"width": "float"}, [[5.5], [9.0]])
        db.run(edit(to_sql(rules, dialect=db.dialect, form="view", table=table)))
        return table, db.target["db"]
    view = edit(to_sql(rules, dialect=db.dialect, form="view", table="parts"))
    rows = "CREATE TABLE parts (width DOUBLE)", "INSERT INTO parts VALUES (5.5), (9)"
    return "parts", database_file(tmp_path, db.dialect, *rows, view)


@on("sqlite", "duckdb", *SERVERS)
def test_a_view_of_other_rules_is_named_as_stale_though_its_rows_agree(db, tmp_path):
    table, url = installed(db, tmp_path, RULES)
    view = f"{table}_scored"
    current = verify_exports(RULES, db=url, table=view)
    assert current.passed and not current.warnings and "hash" not in str(current)
    stale = verify_exports(MOVED, db=url, table=view)
    assert (stale.passed, stale.mismatches, stale.stale_views) == (False, 0, (view,))
    assert f"FAILED: The view {view} is stale" in str(stale)
    assert rules_hash(RULES)[:16] in stale.warnings[0]
    beside = verify_exports(MOVED, db=url, table=table)
    assert beside.passed and beside.warnings == stale.warnings


@on("sqlite")
def test_a_view_without_a_hash_is_judged_by_its_rows(db, tmp_path):
    _, url = installed(db, tmp_path, RULES, lambda sql: sql.rpartition("WHERE")[0])
    result = verify_exports(MOVED, db=url, table="parts_scored")
    assert result.passed and "No hash was found in the view parts_scored" in result.notes[0]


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
