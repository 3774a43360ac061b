"""Numbers, column types, missing values and text, as each engine really treats them."""

import math
import random
import struct
from decimal import Decimal

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from rulebox import to_sql
from rulebox.export.sql.dialects import DIALECTS
from rulebox.rules import Box, Categories, Interval, Missing, Sphere
from rulebox.rules.features import Feature
from tests.export.engines import (
    assert_all_forms_agree,
    assert_filters_agree,
    on,
    on_all_but,
    selected,
    table_of,
)
from tests.export.samples import box
from tests.generated import hard_rows, neighbours, rule_set

FLOAT32 = {"duckdb": "FLOAT", "postgres": "REAL", "mysql": "FLOAT", "spark": "FLOAT"}
FLOAT32 |= {"clickhouse": "FLOAT", "trino": "REAL"}


@on()
def test_doubles_are_read_back_to_the_last_bit(db):
    rng = random.Random(0)
    count = 30_000 if db.dialect == "sqlite" else 300
    numbers = [88.059666, 0.1, -0.1, 5e-324, 2.2250738585072014e-308, 1e23, 1e50, 1e200, 2.0**63]
    numbers += [round(rng.uniform(-100, 100), 6) for _ in range(count)]
    bits = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(count // 10)]
    numbers += [number for number in bits if abs(number) <= 1e200]
    for start in range(0, len(numbers), 500):
        some = numbers[start : start + 500]
        assert db.run(f"SELECT {', '.join(map(DIALECTS[db.dialect].double, some))}") == [(*some,)]


@on()
def test_bounds_of_zero_of_tiny_numbers_and_of_no_width_are_exact(db):
    rules = box(
        ("a", 0.0, 0.0), ("b", 1.2e-6, 1.4e-6), ("c", 88.059666, 88.059666), ("d", -1.0, 0.0)
    )
    rows = hard_rows(rules)
    assert_all_forms_agree(db, rules, [*rows, rows[0] | {"a": -0.0}])


@on(*FLOAT32)
def test_a_float32_column_is_widened_before_it_is_compared(db):
    stored = float(np.float32(5.1))
    rows = [{"x": stored}, {"x": float(np.nextafter(np.float32(5.1), np.float32(6)))}]
    rules = box(("x", 5.1, 6.0))
    assert selected(db, rules, table_of(db, rules, rows, x=FLOAT32[db.dialect])) == [1]
    sphere = rule_set([("ok", Sphere("euclidean", (stored - 5) ** 2, (5.0,), (1.0,)))], ["x"])
    assert_all_forms_agree(db, sphere, rows, x=FLOAT32[db.dialect])


@on()
def test_integer_columns_neither_overflow_nor_divide_as_integers(db):
    regions = [
        ("a", Sphere("euclidean", 4e18, (0.0, 0.0), (1.0, 1.0))),
        (
            "b",
            Box((Interval("x", -5.0, 2.5, 2.0, 2.0), Interval("y", -1.0, 2**31 - 1.0, 3.0, 3.0))),
        ),
    ]
    values = [-(2**31), -6, -5, -1, 0, 2, 3, 2_000_000_000, 2_000_000_001, 2**31 - 1, None]
    rows = [{"x": x, "y": y} for x in values for y in values]
    assert_all_forms_agree(db, rule_set(regions, ["x", "y"]), rows, x="INTEGER", y="INTEGER")


@on_all_but("bigquery")
def test_narrow_decimal_columns_are_exact(db):
    low, high = math.nextafter(0.1, 1), 5.1
    regions = [
        ("a", Box((Interval("x", low, high),))),
        ("b", Sphere("manhattan", 0.3, (7.0,), (1.0,))),
    ]
    rules, texts = rule_set(regions, ["x"]), ["0.100", "0.101", "5.100", "5.101", "6.700", "7.300"]
    stored = float if db.dialect == "sqlite" else Decimal
    table = db.table({"x": "DECIMAL(4, 3)"}, [[stored(text)] for text in texts])
    assert_filters_agree(db, rules, [{"x": float(text)} for text in texts], table)


@on("sqlite")
@pytest.mark.parametrize(
    "region", [Box((Interval("x", 0.0, 2.0),)), Sphere("euclidean", 1.0, (1.0,), (1.0,))]
)
def test_the_text_columns_of_an_imported_csv_compare_as_numbers(db, region):
    table = db.table({"x": "TEXT"}, [["1.5"], ["10.5"], [""], ["NA"], ["2"], [None]])
    rules = rule_set([("ok", region)], ["x"])
    assert selected(db, rules, table) == [0, 4]
    assert selected(db, rules, table, "outliers") == [1, 2, 3, 5]


@on()
@pytest.mark.parametrize(
    ("condition", "accepted"),
    [
        (Interval("x", 0.0, None), [0]),
        (Interval("x", None, 2.0), [0]),
        (Interval("x", 0.0, 2.0, or_missing=True), [0, 1, 2]),
        (Missing("x"), [1, 2]),
    ],
)
def test_null_nan_and_infinity_fall_on_exactly_one_side(db, condition, accepted):
    table = db.table({"x": "float"}, [[1.0], [None], [math.nan], [math.inf], [-math.inf], [1e200]])
    rules = rule_set([("ok", Box((condition,)))], ["x"])
    assert selected(db, rules, table) == accepted
    assert selected(db, rules, table, "outliers") == sorted(set(range(6)) - set(accepted))


@on("duckdb", "spark")
@pytest.mark.parametrize("or_missing", [False, True])
def test_nan_hidden_from_parquet_statistics_is_still_missing(db, tmp_path, or_missing):
    rules = box(("x", 0.0, 3.0, 1.0, 1.0, or_missing), ("y", 0.0, 3.0, 1.0, 1.0, or_missing))
    columns = {"id": [0, 1, 2, 3], "x": [1.0, math.nan, 2.0, 1.0], "y": [1.0, 1.0, 2.0, math.nan]}
    path = tmp_path / "rows.parquet"
    pyarrow.parquet.write_table(pyarrow.table(columns), path)
    source = f"'{path}'" if db.dialect == "duckdb" else f"parquet.`{path}`"
    assert selected(db, rules, source) == ([0, 1, 2, 3] if or_missing else [0, 2])
    assert selected(db, rules, source, "outliers") == ([] if or_missing else [1, 3])


@on("duckdb", "spark")
@pytest.mark.parametrize("kind", ["float64", "float32"])
@pytest.mark.parametrize("zero", [-0.0, 0.0])
def test_parquet_statistics_that_tell_the_two_zeros_apart_lose_no_row(db, tmp_path, zero, kind):
    path = tmp_path / "rows.parquet"
    cells = pyarrow.array([zero, zero], kind)
    pyarrow.parquet.write_table(pyarrow.table({"id": [0, 1], "x": cells}), path)
    source = f"'{path}'" if db.dialect == "duckdb" else f"parquet.`{path}`"
    if db.dialect == "spark":  # Arrow widens the statistics to both zeros, and Spark does not.
        db.connection.sql(f"FROM {source} SELECT *").write.parquet(f"{path}.own")
        source = f"parquet.`{path}.own`"
    among = rule_set(
        [("ok", Box((Categories("x", (0.0, 1.5)),)))], [Feature("x", "category", "float")]
    )
    for rules in (box(("x", 0.0, 1.0)), box(("x", -1.0, 0.0)), among):
        assert selected(db, rules, source) == [0, 1]
        assert selected(db, rules, source, "outliers") == []


@on()
def test_the_most_extreme_rules_and_values_raise_no_overflow_or_underflow(db):
    regions = [
        ("a", Sphere("euclidean", 1e200, (0.0, 1e-300), (1e75, 1e-75))),
        ("b", Sphere("euclidean", 1e-200, (1e50, 0.0), (1e-75, 1.0))),
        ("c", Sphere("manhattan", 1e200, (0.0, -1e50), (1e-75, 1e75))),
        ("d", Box((Interval("x", 0.0, 1e50, 1e100, 1e-100), Interval("y", 1e-79, 1.0, 1e100)))),
    ]
    values = [0.0, 5e-324, -1e-300, 1e-170, 1e-90, 1.0, 1e50, -1e50, 1e200, *neighbours(1e-79)]
    rows = [{"x": x, "y": y} for x in values for y in values]
    assert_all_forms_agree(db, rule_set(regions, ["x", "y"]), rows)


@on()
def test_a_sum_keeps_its_order_and_is_not_fused(db):
    rng = random.Random(0)
    names = [f"f{at}" for at in range(7)]
    centre, weights = (tuple(rng.uniform(0.5, 2) for _ in names) for _ in range(2))
    rules = rule_set([("ok", Sphere("euclidean", 9.0, centre, weights))], names)
    # On the surface to within rounding, so that any other order moves some of them across it.
    rays = np.random.default_rng(0).normal(size=(400, 7))
    points = centre + 3 * rays / np.linalg.norm(rays, axis=1, keepdims=True) / weights
    assert (rules.accepts(points) != ((((points - centre) * weights) ** 2).sum(axis=1) <= 9)).any()
    rows = [dict(zip(names, point, strict=True)) for point in points.tolist()]
    assert_filters_agree(db, rules, rows, table_of(db, rules, rows))


@on()
@pytest.mark.parametrize("excluded", [False, True])
def test_categories_compare_byte_for_byte(db, excluded):
    listed = ("red", "größe", "a\\b", "it's", "${x}", "😀", "50%", "007")
    others = ["RED", "red ", "grosse", "a\b", "😁", "7", " ", "", None]
    colour = Feature("colour", "category", "text")
    rules = rule_set([("ok", Box((Categories("colour", listed, excluded),)))], [colour])
    rows = [{"colour": value} for value in (*listed, *others)]
    assert_filters_agree(db, rules, rows, table_of(db, rules, rows))


@on("duckdb", "postgres", "mysql")
def test_an_enum_column_takes_categories_that_it_does_not_list(db):
    kind = "ENUM ('red', 'blue')"
    if db.dialect == "postgres":
        db.run(f"CREATE TYPE paint AS {kind}")
        kind = "paint"
    colour = Feature("colour", "category", "text")
    region = Box((Categories("colour", ("red", "green"), or_missing=True),))
    rows = [{"colour": value} for value in ("red", "blue", None)]
    assert_all_forms_agree(db, rule_set([("ok", region)], [colour]), rows, colour=kind)


@on("sqlite", "duckdb")
def test_a_column_that_ignores_case_still_compares_exactly(db):
    colour = Feature("colour", "category", "text")
    rules = rule_set([("ok", Box((Categories("colour", ("red",)),)))], [colour])
    assert selected(db, rules, db.table({"colour": "TEXT COLLATE NOCASE"}, [["RED"], ["red"]])) == [
        1
    ]


@on("spark")
@pytest.mark.parametrize("excluded", [False, True])
def test_a_collation_in_spark_changes_no_category(db, excluded):
    condition = Categories("colour", ("red",), excluded, or_missing=not excluded)
    rules = rule_set([("ok", Box((condition,)))], [Feature("colour", "category", "text")])
    rows = [{"colour": value} for value in ("RED ", "red", " ", "")]
    plain = table_of(db, rules, rows)
    collated = f"(SELECT id, colour COLLATE UTF8_LCASE_RTRIM AS colour FROM {plain})"
    assert_filters_agree(db, rules, rows, collated)


@on("mysql")
@pytest.mark.parametrize("mode", ["DEFAULT", "'NO_BACKSLASH_ESCAPES'"])
def test_a_backslash_in_a_label_or_a_reason_is_the_same_in_any_mode(db, mode):
    rules = rule_set([("A\\B\\", Box((Interval("a\\n", 0.0, 1.0),)))], ["a\\n"])
    db.run(f"SET sql_mode = {mode}")
    try:
        assert_all_forms_agree(db, rules, [{"a\\n": 0.5}, {"a\\n": 2.0}])
    finally:
        db.run("SET sql_mode = DEFAULT")


@on("mysql")
def test_a_latin1_column_and_a_server_without_backslash_escapes_change_no_category(db):
    colour = Feature("colour", "category", "text")
    rules = rule_set([("ok", Box((Categories("colour", ("größe", "a\\b")),)))], [colour])
    table = db.table({"colour": "TEXT CHARACTER SET latin1"}, [["größe"], ["GRÖßE"], ["a\\b"]])
    db.run("SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES'")
    try:
        assert selected(db, rules, table) == [0, 2]
    finally:
        db.run("SET sql_mode = DEFAULT")


@on()
@pytest.mark.parametrize(
    ("labels", "rejected", "expected"),
    [
        ([0, 2, 5], -1, [0, 2, 5, -1]),
        ([0.1, 1 / 3, 2.0], -1.0, [0.1, 1 / 3, 2.0, -1.0]),
        ([True, False, True], -1, [1, 0, 1, -1]),
        ([0, 2, 5], "unknown", ["0", "2", "5", "unknown"]),
    ],
)
def test_labels_come_back_in_their_own_type_where_a_column_allows(db, labels, rejected, expected):
    spheres = [Sphere("euclidean", 0.25, (float(at),), (1.0,)) for at in range(3)]
    rules = rule_set(list(zip(labels, spheres, strict=True)), ["x"], rejected_label=rejected)
    table = db.table({"x": "float"}, [[0.0], [1.0], [2.0], [9.0]])
    rows = sorted(db.run(to_sql(rules, dialect=db.dialect, form="select", table=table)))
    assert [repr(row[-1]) for row in rows] == list(map(repr, expected))
    assert [repr(row[-2]) for row in rows] == ["1", "1", "1", "0"]
