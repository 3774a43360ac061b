import pytest

from rulebox import to_sql
from rulebox.export.sql.dialects import DIALECTS
from rulebox.rules import Box, Interval
from rulebox.rules.errors import InputError
from tests.export.engines import assert_all_forms_agree, on, selected
from tests.export.samples import AWKWARD_NAMES, box, is_possible, named, wide_sphere
from tests.export.warehouses import WAREHOUSES
from tests.generated import hard_rows, rule_set


@on()
def test_awkward_names_labels_and_categories_stay_text(db):
    names = [name for name in AWKWARD_NAMES if is_possible(name, db.dialect)]
    for some in (names[::2], names[1::2]) if db.dialect in WAREHOUSES else (names,):
        rows = hard_rows(rules := named(some))
        assert_all_forms_agree(db, rules, rows[: len(rules)] + rows[::40])


@on()
def test_a_label_cannot_end_its_comment_or_start_a_variable(db):
    labels = ["x\nOR 1 = 1", "x\rOR 1 = 1", "x\\", "*/ OR 1 = 1 /*", "${env:HOME}", "😀"]
    boxes = [Box((Interval("x", float(at), at + 0.5),)) for at in range(len(labels))]
    rules = rule_set(list(zip(labels, boxes, strict=True)), ["x"])
    assert_all_forms_agree(db, rules, [{"x": at / 4} for at in range(-2, 26)])


@on()
@pytest.mark.parametrize("form", ["where", "outliers", "select"])
@pytest.mark.parametrize("rules", [box(("f0", 0.0, 2.0)), wide_sphere(1)], ids=["box", "sphere"])
def test_a_misspelt_column_is_an_error(db, rules, form):
    table = db.table({"f0": "float"}, [[1.0]])
    sql = to_sql(rules, dialect=db.dialect, form=form, table=table, columns={"f0": "widht"})
    with pytest.raises(db.error, match="widht"):
        db.run(sql if form == "select" else f"SELECT id FROM {table} WHERE {sql}")


@on()
def test_features_map_to_columns_of_other_names(db):
    rules = box(("width (cm)", 1.0, 2.0), ("A", 0.0, 1.0), ("a", 0.0, 1.0))
    table = db.table({"w": "float", "a": "float", "b": "float"}, [[1.5, 1, 1], [1.5, 1, 2.0]])
    assert selected(db, rules, table, columns={"width (cm)": "w", "A": "b"}) == [0]


@pytest.mark.parametrize(
    ("dialect", "name", "problem"),
    [
        *((dialect, "WIDTH", "only in letter case") for dialect in DIALECTS),
        *((dialect, "a\0b", "NUL") for dialect in DIALECTS),
        ("sqlite", "True", "SQL constant"),
        ("postgres", "ö" * 32, "63 bytes"),
        ("mysql", "x" * 65, "64 characters"),
        ("mysql", "x ", "ends in a space"),
        ("mysql", "😀", "emoji"),
        ("bigquery", "width (cm)", "punctuation"),
        ("bigquery", "x" * 301, "300 characters"),
        ("snowflake", "x" * 256, "255 characters"),
        ("sqlserver", "a\\\nb", "line break"),
        ("sqlserver", "$(x)", "sqlcmd"),
        ("redshift", "ö" * 64, "127 bytes"),
        ("oracle", 'x"y', "double quote"),
        ("spark", "${x}", "starts a variable"),
    ],
)
def test_a_name_that_the_engine_would_misread_is_refused_by_name(dialect, name, problem):
    with pytest.raises(InputError, match=problem) as refusal:
        to_sql(box(("width", 0.0, 1.0), (name, 0.0, 1.0)), dialect=dialect)
    assert repr(name) in str(refusal.value) and "--column" in str(refusal.value)


@pytest.mark.parametrize("name", ["rulebox_label", "RB_distance_1"])
def test_a_feature_cannot_share_a_name_with_a_column_that_the_query_makes(name):
    with pytest.raises(InputError, match=f"makes a column '{name}'"):
        to_sql(wide_sphere(2, 2), dialect="duckdb", form="select", table="t", columns={"f0": name})


@pytest.mark.parametrize(
    ("table", "written"),
    [
        ("lab.parts", '"lab"."parts"'),
        ('"a.b".`c``d`', '"a.b"."c`d"'),
        ('t; DROP TABLE "t', '"t; DROP TABLE ""t"'),
    ],
)
def test_a_table_name_is_split_at_its_dots_and_quoted(table, written):
    sql = to_sql(box(("x", 0.0, 1.0)), dialect="postgres", form="select", table=table)
    assert f"FROM {written} AS source" in sql


@pytest.mark.parametrize("table", ["", "a..b", "a.", '"a'])
def test_a_malformed_table_name_is_refused(table):
    with pytest.raises(InputError, match="is not a table name"):
        to_sql(box(("x", 0.0, 1.0)), dialect="postgres", form="select", table=table)
