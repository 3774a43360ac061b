import pytest

from rulebox import to_sql
from rulebox.rules import Box, Interval
from rulebox.rules.errors import InputError
from tests.export.engines import (
    EMBEDDED,
    assert_all_forms_agree,
    assert_filters_agree,
    case,
    on,
    table_of,
)
from tests.export.samples import many_boxes, scattered, wide_box, wide_sphere
from tests.generated import rule_set


@on(*EMBEDDED)
@pytest.mark.parametrize(
    "make", [lambda: wide_box(1500), lambda: many_boxes(1100)], ids=["1500 features", "1100 boxes"]
)
@pytest.mark.slow
def test_large_box_models_run_in_every_form(db, make):
    rules = make()
    rows = scattered(rules, 6)
    assert 0 < sum(rules.accepts([[*row.values()] for row in rows])) < len(rows)
    # DuckDB takes several seconds to plan megabytes of reasons.
    assert_all_forms_agree(db, rules, rows, with_reasons=db.dialect == "sqlite")


@on("sqlite")
@pytest.mark.slow
def test_a_sphere_as_wide_as_a_table_stays_within_the_depth_of_the_parser(db):
    rules = wide_sphere(1990)
    assert_all_forms_agree(db, rules, scattered(rules, 2))


@pytest.mark.parametrize(
    ("db", "features"),
    [case("postgres", 990), case("mysql", 900), case("spark", 500)],
    indirect=["db"],
)
def test_wide_boxes_and_many_boxes_filter_on_the_other_engines(db, features):
    for rules in (wide_box(features), many_boxes(300 if db.dialect == "spark" else 1100)):
        rows = scattered(rules, 4)
        assert_filters_agree(db, rules, rows, table_of(db, rules, rows))


@pytest.mark.parametrize(
    ("dialect", "limit"), [("sqlite", 2000), ("postgres", 1600), ("mysql", 1000)]
)
def test_more_columns_than_the_engine_allows_are_refused_with_the_limit(dialect, limit):
    assert to_sql(wide_box(limit), dialect=dialect)
    with pytest.raises(
        InputError, match=f"needs {limit + 1:,} columns, and the limit .* {limit:,}"
    ):
        to_sql(wide_box(limit + 1), dialect=dialect)
    with pytest.raises(InputError, match=f"needs {limit + 2:,} columns"):
        to_sql(wide_box(limit), dialect=dialect, form="select", table="t")


def test_more_working_columns_than_the_engine_allows_are_refused_with_the_limit():
    with pytest.raises(InputError, match=r"1,702 working columns, .* PostgreSQL is 1,600"):
        to_sql(wide_sphere(1, 1699), dialect="postgres", form="select", table="t")


@on("postgres")
def test_reasons_with_more_steps_than_columns_are_spelt_out(db):
    rules = wide_box(810)
    assert_all_forms_agree(db, rules, scattered(rules, 2))


@pytest.mark.slow
def test_a_query_longer_than_a_mysql_packet_is_refused_with_the_limit():
    names = [f"{at:060}" for at in range(1000)]
    # Conditions that all rules share would be written only once.
    boxes = [Box(tuple(Interval(name, 1 / 3, at + 2 / 3) for name in names)) for at in range(135)]
    with pytest.raises(InputError, match="limit in MySQL or MariaDB is 16,777,216"):
        to_sql(rule_set([("ok", region) for region in boxes], names), dialect="mysql")
