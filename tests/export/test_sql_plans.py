"""What the engines do with the SQL: indexes, pruning and work that is not repeated."""

import pyarrow
import pyarrow.parquet
import pytest

from rulebox import to_sql
from rulebox.rules import Box, Interval
from tests import oracle
from tests.export.engines import on, selected, table_of
from tests.export.samples import box, forest, many_boxes, scattered, wide_sphere
from tests.generated import rule_set


def plan(db, query):
    explain = {"sqlite": "EXPLAIN QUERY PLAN", "postgres": "EXPLAIN VERBOSE"}
    return str(db.run(f"{explain.get(db.dialect, 'EXPLAIN')} {query}"))


@on("sqlite", "postgres", "mysql")
@pytest.mark.parametrize("kind", ["float", "INTEGER", "DECIMAL(9, 2)"])
@pytest.mark.parametrize("count", [1, 3])
def test_a_box_filter_uses_an_index(db, kind, count):
    table = db.table({"x": kind, "y": "float"}, [[at, at % 7] for at in range(5000)])
    db.run(f"CREATE INDEX {table}_by_x ON {table} (x)")
    db.run(f"ANALYZE {'TABLE' if db.dialect == 'mysql' else ''} {table}")
    boxes = [
        Box((Interval("x", 100.0 * at, 100.0 * at + 3), Interval("y", 0.5, None)))
        for at in range(count)
    ]
    rules = rule_set([("ok", region) for region in boxes], ["x", "y"])
    found = plan(db, f"SELECT * FROM {table} WHERE {to_sql(rules, dialect=db.dialect)}")
    used = {"sqlite": "USING INDEX", "postgres": "Index Cond", "mysql": "range"}[db.dialect]
    assert used in found and f"{table}_by_x" in found


@on("sqlite", "postgres")
def test_a_lookup_in_a_view_uses_the_index_of_its_table(db):
    table = db.table({"f0": "float"}, [[float(at)] for at in range(5000)])
    db.run(f"CREATE INDEX {table}_by_id ON {table} (id)")
    db.run(f"ANALYZE {table}")
    db.run(to_sql(wide_sphere(1, 2), dialect=db.dialect, form="view", table=table))
    assert f"{table}_by_id" in plan(db, f"SELECT * FROM {table}_scored WHERE id = 7")


@on("clickhouse")
@pytest.mark.parametrize("rules", [box(("f0", 0.0, 2.0)), many_boxes(3)], ids=["one", "many"])
def test_a_box_filter_skips_partitions_and_granules_in_clickhouse(db, rules):
    kinds, rows = dict.fromkeys(("f0", "f1", "f2"), "float"), [[at / 2] * 3 for at in range(40)]
    for layout in ("ORDER BY f0", "PARTITION BY f0 >= 10 ORDER BY id"):
        table = db.table(kinds, rows[:20], layout=layout)
        db.run(f"INSERT INTO {table} SELECT id, f0 + 100, f1, f2 FROM {table}")
        query = f"SELECT * FROM {table} WHERE {to_sql(rules, dialect='clickhouse')}"
        ((_, _, parts, *_),) = db.run(f"EXPLAIN ESTIMATE {query}")
        assert parts == 1


@on("duckdb", "spark", "trino")
@pytest.mark.parametrize("rules", [box(("f0", 0.0, 2.0)), many_boxes(140)], ids=["one", "many"])
def test_a_box_filter_skips_the_row_groups_of_a_parquet_file_that_it_cannot_match(
    db, tmp_path, rules
):
    path, values = tmp_path / "rows.parquet", [at / 10 for at in range(20)]
    columns = {name: values + [100 + value for value in values] for name in ("f0", "f1", "f2")}
    table = pyarrow.table(columns | {"id": range(40)})
    pyarrow.parquet.write_table(table, path, row_group_size=20, use_dictionary=False)
    # Reading the second row group would now fail.
    chunk = pyarrow.parquet.read_metadata(path).row_group(1).column(0)
    with path.open("r+b") as file:
        file.seek(chunk.data_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)
    expected = rules.accepts(columns).nonzero()[0].tolist()
    source = f"'{path}'" if db.dialect == "duckdb" else f"parquet.`{path}`"
    if db.dialect == "trino":
        source = db.external(tmp_path, "f0 DOUBLE, f1 DOUBLE, f2 DOUBLE, id BIGINT")
    assert expected and selected(db, rules, source) == expected


@on("sqlite", "duckdb")
def test_each_distance_is_computed_once_for_each_row(db):
    rules = wide_sphere(3, 4, "manhattan")
    table, calls = table_of(db, rules, scattered(rules, 10)), []

    def counted(u: float) -> float:
        calls.append(u)
        return abs(u)

    if db.dialect == "sqlite":
        db.connection.create_function("counted", 1, counted, deterministic=True)
    else:
        db.connection.create_function("counted", counted)
    db.run(
        to_sql(rules, dialect=db.dialect, form="select", table=table).replace("abs(", "counted(")
    )
    assert len(calls) == 10 * 4 * 3


@on("trino")
@pytest.mark.parametrize("rules", [forest(100, 3), wide_sphere(30, 14)], ids=["trees", "spheres"])
def test_large_rules_stay_within_the_size_of_a_java_method(db, rules):
    rows = scattered(rules, 20)
    wanted = [at for at, row in enumerate(rows) if oracle.accepts(rules, row)]
    assert 0 < len(wanted) < 20 and selected(db, rules, table_of(db, rules, rows)) == wanted


@on("postgres", "spark")
def test_the_plan_holds_each_distance_once(db):
    rules = wide_sphere(3, 4, "manhattan")
    table = table_of(db, rules, scattered(rules, 10))
    query = to_sql(rules, dialect=db.dialect, form="select", table=table)
    assert plan(db, query).count("abs(") == 4 * 3


@on("mysql")
def test_mysql_computes_each_distance_once_for_each_row(db):
    rules = wide_sphere(3, 4, "manhattan")
    table = table_of(db, rules, scattered(rules, 10))
    db.run(
        "CREATE FUNCTION counted(u DOUBLE) RETURNS DOUBLE DETERMINISTIC "
        "BEGIN SET @calls = @calls + 1; RETURN abs(u); END"
    )
    db.run("SET @calls = 0")
    db.run(to_sql(rules, dialect="mysql", form="select", table=table).replace("abs(", "counted("))
    assert db.run("SELECT @calls") == [(10 * 4 * 3,)]


@on("postgres")
def test_postgres_can_plan_many_spheres_on_a_table_of_few_distinct_values(db):
    rules = wide_sphere(16, 60)
    table = table_of(db, rules, scattered(rules, 4) * 200)
    db.run(f"ANALYZE {table}")
    found = plan(db, to_sql(rules, dialect="postgres", form="select", table=table, reasons=True))
    # The planner keys its cache by every mention of an outer column.
    assert found.partition("Cache Key:")[2].partition("Cache Mode")[0].count("source.") == 16
