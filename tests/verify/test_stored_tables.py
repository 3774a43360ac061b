"""The rows of a stored table, and the answers of an installed view."""

import math
import tempfile

import pytest

from rulebox import to_sql, verify_exports
from rulebox.files.databases import engine
from rulebox.rules.errors import InputError
from rulebox.rules.rulefile import rules_hash
from rulebox.verify import sql as sql_check
from tests.export.engines import SERVERS, database_file, on, stored, table_of
from tests.export.samples import box
from tests.generated import hard_rows, random_rules
from tests.verify.samples import RULES, on_table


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


@on("spark")
def test_spark_reads_a_scratch_folder_with_an_odd_name(db, tmp_path, monkeypatch):
    (folder := tmp_path / "my files [1] 100%").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    assert verify_exports(RULES, sql=to_sql(RULES, dialect="spark"), **db.target).passed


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
