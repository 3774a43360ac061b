"""``rulebox fit --db``"""

import math

import numpy as np
import pandas as pd
import pytest

from rulebox import load_rules, to_sql
from rulebox.files.databases import engine
from tests.export.engines import SERVERS, database_file, on

pytestmark = pytest.mark.usefixtures("brief_tuning")

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "heat": RANDOM.normal(50, 5, 300),
        "Line speed": RANDOM.integers(100, 200, 300),
        "code": RANDOM.choice(["007", "Größe", 'a"b'], 300),
        "shift": np.repeat([1, 2], 150),
    }
)
KINDS = {"heat": "float", "Line speed": "integer", "code": "text", "shift": "integer"}


@on(*SERVERS)
@pytest.mark.parametrize("sample", [[], ["--sample", 100]])
def test_a_table_gives_the_rules_that_its_file_gives(cli, db, monkeypatch, sample):
    monkeypatch.setattr(engine, "_CELLS_PER_BATCH", 400)
    table = db.table(KINDS, ROWS.to_numpy().tolist())
    ROWS[ROWS["shift"] == 2].to_parquet("rows.parquet")
    options = "--ignore", "shift", *sample
    cli("fit", "rows.parquet", *options, "-o", "file.json")
    source = "--db", db.target["db"], "--table", table, "--where", "shift = 2 -- nights"
    ran = cli("fit", *source, *options, "--ignore", "id", "-o", "table.json")
    assert ran.code == 0, ran.err
    assert load_rules("table.json") == load_rules("file.json")
    assert ("a sample of 100 of the 150 rows" in ran.err) == bool(sample)


@on(*SERVERS)
def test_values_arrive_as_the_engine_compares_them(cli, db):
    narrow = {"postgres": "real", "mysql": "FLOAT"}[db.dialect]
    kinds = {"width": narrow, "price": "decimal(6, 2)", "day": "date", "open": "boolean"}
    rows = [
        [5.1, [1.25, None, 2.5][at % 3], f"2026-01-{at % 28 + 1:02}", at % 2 == 0]
        for at in range(90)
    ]
    rows[::2] = [[6.1, *row[1:]] for row in rows[::2]]
    table = db.table(kinds, rows)
    ran = cli("fit", "--db", db.target["db"], "--table", table, "--ignore", "id", "-o", "m.json")
    rules = load_rules("m.json")
    assert rules.names == ("width", "price", "open"), ran.out
    assert rules.features[0].reference.quantiles[0] == float(np.float32(5.1))
    assert math.isclose(rules.features[1].reference.missing_rate, 1 / 3)
    accepted = db.run(f"SELECT count(*) FROM {table} WHERE {to_sql(rules, dialect=db.dialect)}")
    assert accepted == [(90,)]


@on("postgres")
def test_a_condition_cannot_write_and_no_password_is_shown(cli, db):
    table = db.table({"heat": "float"}, [[1.0], [math.nan], [math.inf], [2.0]])
    db.run(f"CREATE SEQUENCE {table}_turns")
    source = "--db", db.target["db"], "--table", table, "--ignore", "id", "-o", "m.json"
    ran = cli("fit", *source, "--where", f"nextval('{table}_turns') > 0")
    assert ran.code == 2 and "read-only transaction" in ran.err
    assert cli("fit", *source).code == 0
    assert load_rules("m.json").features[0].reference.missing_rate == 0.25
    for url in db.url.format("stranger:" + "s3cret" * 60), "password=" + "s3cret" * 60:
        ran = cli("fit", "--db", url, "--table", table, "-o", "m.json")
        assert ran.code == 2 and "s3cret" not in ran.err + ran.out


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_a_database_file_is_read_and_never_overwritten(cli, tmp_path, dialect):
    values = ", ".join(f"({at / 7}, 'red')" for at in range(60))
    rows = "CREATE TABLE parts (w DOUBLE, colour TEXT)", f"INSERT INTO parts VALUES {values}"
    path = database_file(tmp_path, dialect, *rows)
    before, source = path.read_bytes(), ("--db", path, "--table", "parts")
    assert cli("fit", *source, "-o", "m.json").code == 0
    assert load_rules("m.json").provenance.rows == 60
    refusals = {
        "has no rows that meet --where": (*source, "--where", "w < 0", "-o", "n.json"),
        "the table parts has no such column": (*source, "--label", "kind", "-o", "n.json"),
        "absent": ("--db", path, "--table", "absent", "-o", "n.json"),
        "give either": ("--db", path, "-o", "n.json"),
        "--where goes with": ("rows.csv", "--where", "w > 0", "-o", "n.json"),
        "input": (*source, "-o", path),
    }
    for message, arguments in refusals.items():
        ran = cli("fit", *arguments)
        assert ran.code == 2 and message in ran.err
    assert path.read_bytes() == before


def test_every_command_reads_a_stored_table_as_it_reads_the_file(cli, tmp_path):
    rows = [(at, at % 17 / 4, at % 5, "bad" if at % 17 > 14 else "ok") for at in range(200)]
    values = ", ".join(map(repr, rows))
    create = "CREATE TABLE t (id INT, w DOUBLE, h DOUBLE, state TEXT)"
    path = database_file(tmp_path, "sqlite", create, f"INSERT INTO t VALUES {values}")
    lines = [",".join(map(str, row)) for row in [("id", "w", "h", "state"), *rows[:150]]]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    stored = "--db", path, "--table", "t", "--where", "id < 150"
    labels = "--label", "state", "--target", "ok"
    assert cli("fit", *stored, *labels, "--id", "id", "-o", "m.json").code == 0
    for command in (
        ("explain", "m.json", "--id", "id"),
        ("edit", "m.json", "--set", "w=:2", "-o", "e.json"),
        ("diff", "m.json", "e.json", *labels),
        ("imitate", "--predictions", "state", "--id", "id", "-o", "i.json"),
    ):
        assert cli(*command, *stored).out == cli(*command, tmp_path / "t.csv").out != ""
    assert len(cli("predict", "m.json", *stored).out.splitlines()) == 151
    assert cli("predict", "m.json", *stored[:-1], "id < 0").out.startswith("id,w,h,state,rulebox_")
    assert "also an input" in cli("predict", "m.json", *stored, "-o", path).err
    assert "either" in cli("predict", "m.json", "t.csv", *stored).err
    assert cli("report", "m.json", *stored, *labels, "--no-lime", "-o", "a.html").code == 0
    assert "150 rows" in (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "Source model" in cli("verify", "i.json", *stored, "--predictions", "state").out
