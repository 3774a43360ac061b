"""The user's own database is read and never changed, and no password is shown."""

import traceback
from urllib.parse import quote

import pytest

from rulebox import verify_exports
from rulebox.rules.errors import InputError
from tests.export.engines import SERVERS, database_file, on
from tests.verify.samples import RULES, on_table

PASSWORD = "s3cr@t/wörd"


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


@on("postgres")
def test_a_url_may_list_several_hosts(db, tmp_path):
    hosts = [quote(str(host), safe="") for host in (tmp_path, db.url.rpartition("=")[2])]
    assert verify_exports(RULES, db=f"postgresql://owner@{hosts[0]}:5432,{hosts[1]}:5432/postgres")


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
