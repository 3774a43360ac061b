"""Checks, dates, windows, tidying and several reasons, in one rule set."""

import json
import re
import sqlite3

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from sklearn.linear_model import LinearRegression

from rulebox import (
    BoxDetector,
    diff_rules,
    recount,
    to_dbt,
    to_python,
    to_rules,
    to_sql,
    verify_exports,
)
from rulebox.engine.evaluator import evaluator
from rulebox.explain.edits import edit_rules
from rulebox.files.tables.table import open_table
from rulebox.files.tables.training import read_training
from rulebox.rules import (
    Box,
    Categories,
    DateOrder,
    Equation,
    Feature,
    InputError,
    Interval,
    Link,
    Operation,
    Sign,
    Sphere,
    Tidying,
    Window,
    decode_rules,
    encode_rules,
    parse_formula,
)
from tests.export.engines import EMBEDDED, database_file, on
from tests.export.frames import scorer
from tests.export.scripts import outcomes, rendered
from tests.generated import rule_set
from tests.learn.samples import orders

MEAN = Window("flow", "mean", 2)
FEATURES = [
    *(Feature(name, "number", tidying=Tidying(("NA",), date=True)) for name in ("made", "sent")),
    Feature("machine", "category", "text", tidying=Tidying(trim=True)),
    Feature(
        "flow", "number", tidying=Tidying(("-999",), from_text=True), reason_text="It's {{off}}"
    ),
    "level",
    Feature(MEAN.name, "number", window=MEAN),
]
CHECKS = (DateOrder(column="sent", earlier="made"), Sign(column="flow"))


def box_of(machine, most):
    own = Categories("machine", (machine,), selects=True)
    return "ok", Box(
        (own, Interval("level", 0.0, most), Interval(MEAN.name, 1.0, 2.0, or_missing=True))
    )


RULES = rule_set(
    [box_of("a", 1.0), box_of("b", 2.0)],
    FEATURES,
    checks=CHECKS,
    time=("made",),
    alarm=(2, 2),
    max_reasons=3,
)
# The time is also a date that a check reads. Each row has its reasons and its alarm after it.
CASES = [
    (
        "2024-03-03",
        "2024-03-02",
        "a",
        9.0,
        5.0,
        "sent is before made",
        "flow has averaged above 2 over 2 rows",
        "level is above 1",
        True,
    ),
    ("2024-03-01", "2024-03-02", "a", 1.0, 0.5, "", "", "", False),
    (
        "2024-03-02",
        "2024-03-02",
        "a ",
        9.0,
        0.5,
        "flow has averaged above 2 over 2 rows",
        "",
        "",
        False,
    ),
    ("2024-03-01", "2024-02-01", "new", 1.0, 5.0, "sent is before made", "", "", False),
    ("NA", "2024-03-02", "a", 9.0, 0.5, "", "", "", False),
]
NAMES = ["made", "sent", "machine", "flow", "level"]
FRAME = pd.DataFrame([case[:5] for case in CASES], columns=NAMES)
ANSWERS = [case[5:] for case in CASES]


def test_the_library_python_and_polars_give_each_answer():
    reasons = evaluator(RULES).decide(FRAME).reasons.values()
    assert list(zip(*reasons, RULES.alarms(FRAME), strict=True)) == ANSWERS
    module, order = {}, [4, 1, 2, 0, 3]
    exec(to_python(RULES), module)
    streamed = module["stream"](FRAME.iloc[order].to_dict("records"))
    found = [(each.reason, each.reason_2, each.reason_3, each.alarm) for each in streamed]
    assert found == [ANSWERS[at] for at in order]
    polars = pytest.importorskip("polars")
    scored = scorer(RULES)(polars.DataFrame(FRAME.to_dict("list")), reasons=True)
    assert [row[-4:] for row in scored.rows()] == ANSWERS


def test_sqlite_takes_a_mark_for_no_time():
    connection = sqlite3.connect(":memory:")
    FRAME.to_sql("t", connection, index=False)
    rows = connection.execute(
        to_sql(RULES, dialect="sqlite", form="select", table="t", reasons=True)
    )
    assert {row[:2]: row[-4:] for row in rows} == {case[:2]: case[5:] for case in CASES}
    connection.close()


@on(*EMBEDDED)
def test_verify_the_self_check_and_dbt_pass_under_other_names(db):
    columns = {"made": "made at", "flow": "Flow rate"}
    result = verify_exports(RULES, FRAME, columns=columns, **db.target)
    assert result.passed and result.flipped > result.boundaries / 2, str(result)
    script = to_sql(RULES, dialect=db.dialect, form="self-check", columns=columns, reasons=True)
    assert outcomes(db, script) == [("PASS", None)]
    files = to_dbt(RULES, dialect=db.dialect, columns=columns)
    assert db.run(rendered(files, files["tests/rulebox_rules_self_check.sql"])) == []


def test_verify_reads_a_table_whose_time_is_checked(tmp_path):
    path = database_file(
        tmp_path,
        "duckdb",
        "CREATE TABLE rulebox_values (made DATE, sent DATE, machine TEXT, flow REAL, level REAL)",
        f"INSERT INTO rulebox_values VALUES {', '.join(repr(case[:5]) for case in CASES[:4])}",
        "CREATE TABLE other AS SELECT *, 0 AS rulebox_alarm FROM rulebox_values",
    )
    result = verify_exports(replace(RULES, max_reasons=1), db=path, table="rulebox_values")
    assert result.passed and result.checks[0].rows == 4, str(result)
    plain = rule_set([("ok", Box((Interval("level", 0.0, 1.0),)))], ["level"])
    assert verify_exports(plain, db=path, table="other").mismatches == 2


def test_a_fit_with_an_alarm_checks_the_dates_and_its_own_time():
    X = orders(300)[["price", "placed", "sent"]].drop_duplicates("placed")
    rules = BoxDetector(alarm=(2, 3), max_rules=1).fit(X, time=X.placed).rules_
    assert "sent is not before placed" in [check.sentence for check in rules.checks]
    view = to_sql(rules, dialect="sqlite", form="view", table="t")
    assert set(re.findall(r"`(\w+)`", re.search("ORDER BY .*", view)[0])) == {"placed"}


def test_a_gap_in_a_column_between_those_of_a_formula_breaks_nothing():
    names, formula = [*"abcd"], parse_formula("d + c", [*"abcd"])
    box = Box((Interval("b", 0.0, 1.0, or_missing=True),))
    checks = (Equation(column="a", formula=formula, tolerance=0.5),)
    assert rule_set([("ok", box)], names, checks=checks).accepts([[3.0, np.nan, 1.0, 2.0]])[0]
    sums = [
        Feature(text, "number", formula=parse_formula(text, names))
        for text in ("a + b + c + d", "a + d + c")
    ]
    box = Box(tuple(Interval(each.name, 0.0, 9.0, or_missing=True) for each in sums))
    assert rule_set([("ok", box)], [*names, *sums]).accepts([[3.0, np.nan, 1.0, 2.0]])[0]


def test_a_sphere_may_weigh_both_a_formula_and_a_window():
    double = Feature("double", "number", formula=Operation("*", 2.0, "flow"))
    sphere = Sphere("euclidean", 1.0, (0.0, 20.0, 10.0), (0.0, 1.0, 1.0), (), (MEAN.name,))
    rules = rule_set([("ok", sphere)], ["flow", double, FEATURES[-1]])
    assert rules.accepts({"flow": [10.0] * 9}).all()


def test_a_dropped_column_takes_its_checks_and_its_windows():
    edited = edit_rules(RULES, dropped=["flow"])
    assert [feature.name for feature in edited.used_features] == [
        "made",
        "sent",
        "machine",
        "level",
    ]
    assert (edited.time, edited.alarm, edited.max_reasons) == (("made",), (2, 2), 3)


def test_a_column_that_may_be_missing_is_dropped_from_a_sphere():
    sphere = Sphere("euclidean", 1.0, (0.0, 0.0), (1.0, 1.0), may_be_missing=("b",))
    edited = edit_rules(rule_set([("ok", sphere)], ["a", "b"]), dropped=["b"])
    assert edited.accepts({"a": [0.5, 2.0]}).tolist() == [True, False]


def test_diff_tells_of_other_reasons():
    assert diff_rules(RULES, to_rules(RULES, max_reasons=2, reason_texts={})).settings == (
        "The max reasons setting was 3 and is 2.",
        "Features whose reasons are worded in another way: 'flow'.",
    )


def test_no_answer_of_an_export_is_learned_from(tmp_path):
    path = tmp_path / "scored.csv"
    path.write_text(
        "a,rulebox_value,rulebox_probability,rulebox_reason_2\n1.5,2.5,0.1,x\n2,3,0.2,y\n"
    )
    with open_table(path) as table:
        assert read_training(table).columns.names == ("a",)


REGRESSOR = to_rules(LinearRegression().fit([[0.0], [1.0]], [0.0, 1.0]))


def test_a_regressor_is_recounted_with_its_true_values():
    assert recount(REGRESSOR, [[0.5], [np.nan]], [0.4, 0.7]).rules[0].rows == 1


@pytest.mark.parametrize(
    ("rules", "keys", "problem"),
    [
        (REGRESSOR, {"alarm": [1, 2]}, "a regressor cannot have"),
        (RULES, {"time": [MEAN.name]}, "the time is a column"),
        (RULES, {"provenance": {"method": "", "task": "one-class", "reference_rows": -1}}, "count"),
    ],
)
def test_a_file_whose_keys_do_not_fit_together_is_refused(rules, keys, problem):
    with pytest.raises(InputError, match=problem):
        decode_rules(json.dumps(json.loads(encode_rules(rules)) | keys))


def test_a_link_that_version_2_lacks_needs_version_3():
    scoring = replace(
        REGRESSOR.scoring,
        regression=False,
        needs_reference=False,
        cutoff=0.5,
        link=Link("odds", 2.0),
    )
    provenance = replace(REGRESSOR.provenance, task="one-class", measured_on=None)
    rules = replace(REGRESSOR, provenance=provenance, body=replace(REGRESSOR.body, scoring=scoring))
    assert json.loads(encode_rules(rules))["version"] == 3
