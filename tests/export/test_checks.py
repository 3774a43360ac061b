"""Every target holds a row to the checks alike, however its dates and amounts are stored."""

import json
import math
import re
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from rulebox import diff_rules, explain_rows, to_polars, to_python, to_sql, verify_exports
from rulebox.engine.evaluator import evaluator
from rulebox.explain.edits import edit_rules
from rulebox.export.hard_rows.rows import hard_rows
from rulebox.export.hard_rows.space import Space
from rulebox.export.sql.dialects import DIALECTS
from rulebox.rules import (
    Box,
    DateOrder,
    Equation,
    Feature,
    InputError,
    Interval,
    Lookup,
    OneOf,
    Present,
    Sign,
    Sphere,
    Tidying,
    Where,
    decode_rules,
    encode_rules,
    parse_formula,
)
from tests.export.engines import on, selected
from tests.generated import rule_set

DATES = [Feature(name, "number", tidying=Tidying(("NA",), date=True)) for name in ("made", "sent")]
TEXTS = [Feature(name, "category", "text") for name in ("pay", "zone", "town")]
FEATURES = ["net", "tax", "total", "tip", "rate", *TEXTS, *DATES]
CHECKS = (
    Present(column="made"),
    OneOf(column="rate", values=(0.0, 0.07, 19.0)),
    Sign(column="net", or_zero=True),
    Equation(column="total", formula=parse_formula("net + tax", ["net", "tax"]), tolerance=0.005),
    DateOrder(column="sent", earlier="made"),
    Lookup(column="town", key="zone", pairs=(("a", "Ayr"), ("b", "Ayr"), ("c", "Cork"))),
    OneOf(column="tip", values=(0.0,), where=Where("pay", ("cash",))),
)
BOXES = [
    ("ok", Box((Interval("net", -5.0, 50.0), Interval("total", 0.0, 70.0, or_missing=True)))),
    ("ok", Box((Interval("net", 60.0, 90.0), Interval("tax", 0.0, 20.0)))),
]
RULES = rule_set(BOXES, FEATURES, checks=CHECKS)
GOOD = {"net": 10.1, "tax": 1.2, "total": 11.3, "tip": 0.0, "rate": 0.07, "pay": "cash"}
GOOD |= {"zone": "a", "town": "Ayr", "made": "2024-03-10 02:50:00", "sent": "2024-03-10T03:05"}
# A change to the good row, and its reason.
CASES = [
    ({}, ""),
    ({"total": 12.3}, "total is not net + tax"),
    ({"total": 11.31}, "total is not net + tax"),
    ({"total": None, "sent": None, "town": None}, ""),
    ({"net": -1.2, "total": 0.0}, "net is negative"),
    ({"net": 55.0, "total": 56.2}, "net is above 50 and below 60"),
    ({"rate": 0.08}, "rate is not 0, 0.07 or 19"),
    ({"rate": float(np.float32(0.07))}, ""),
    ({"rate": None}, "rate is missing"),
    ({"made": "NA"}, "made is missing"),
    ({"made": ""}, "made is missing"),
    ({"sent": "2024-03-10 02:49:59.9"}, "sent is before made"),
    ({"sent": "2024-03-10"}, "sent is before made"),
    ({"made": "2024-03-10 02:50:00.9", "sent": "2024-03-10 02:50:00.1"}, ""),
    ({"made": "2024-03-10T11:00:00+09:00", "sent": "2024-03-10T02:00:00Z"}, ""),
    ({"made": "2024-03-10T02:00:00Z", "sent": "2024-03-10T10:59:59+09:00"}, "sent is before made"),
    ({"town": "Cork"}, "town does not match zone"),
    ({"zone": "new", "town": "Cork"}, ""),
    ({"tip": 2.0}, "tip is not 0, where pay is 'cash'"),
    ({"tip": 2.0, "pay": "card"}, ""),
    ({"tip": 2.0, "pay": None}, ""),
]
ROWS = [GOOD | change for change, _ in CASES]
REASONS = [reason for _, reason in CASES]
COLUMNS = {name: [row[name] for row in ROWS] for name in GOOD}
KINDS = {name: "text" if isinstance(value, str) else "float" for name, value in GOOD.items()}


def module_of(source):
    module = {}
    exec(source, module)
    return module


def test_the_library_and_the_python_file_give_each_reason():
    rules = decode_rules(encode_rules(RULES))
    assert rules == RULES and json.loads(encode_rules(rules))["version"] == 3
    assert evaluator(rules).decide(COLUMNS).reason.tolist() == REASONS
    assert (rules.margin(COLUMNS) >= 0).tolist() == [not reason for reason in REASONS]
    assert [*map(module_of(to_python(rules))["reason"], ROWS)] == REASONS


def test_polars_gives_each_reason_on_text_and_on_times():
    polars = pytest.importorskip("polars")
    score = module_of(to_polars(RULES))["score"]
    assert score(polars.DataFrame(COLUMNS), reasons=True)["rulebox_reason"].to_list() == REASONS
    times = {"made": [datetime(2024, 3, 1, 9)] * 2, "sent": [date(2024, 3, 2), date(2024, 3, 1)]}
    frame = polars.DataFrame([GOOD] * 2).with_columns(polars.DataFrame(times))
    assert score(frame)["rulebox_accepted"].to_list() == RULES.accepts(frame).tolist() == [1, 0]


@on()
def test_every_engine_gives_each_reason(db):
    table = db.table(KINDS, [[*row.values()] for row in ROWS])
    sql = to_sql(RULES, dialect=db.dialect, form="select", table=table, reasons=True)
    assert [row[-1] for row in sorted(db.run(sql))] == REASONS
    assert selected(db, RULES, table) == [at for at, why in enumerate(REASONS) if not why]
    assert selected(db, RULES, table, "outliers") == [at for at, why in enumerate(REASONS) if why]


@on("sqlite", "duckdb", "postgres", "mysql")
def test_dates_and_decimals_in_their_own_types_compare_alike(db):
    stamp = "DATETIME" if db.dialect == "mysql" else "TIMESTAMP"
    types = KINDS | dict.fromkeys(("net", "tax", "total", "rate"), "DECIMAL(10, 2)")
    changes = [
        {"made": "2024-03-10 14:00:00", "sent": "2024-03-10"},
        {"made": "2024-03-11 00:00:00", "sent": "2024-03-10"},
        {"made": "2024-03-10 14:00:00", "sent": None},
        {"made": "2024-03-10 14:00:00", "sent": "2024-03-12", "total": 11.29},
    ]
    rows = [[*(GOOD | change).values()] for change in changes]
    table = db.table(types | {"made": stamp, "sent": "DATE"}, rows)
    by_day = [replace(c, by_day=True) if isinstance(c, DateOrder) else c for c in CHECKS]
    rules = replace(RULES, checks=tuple(by_day))
    assert selected(db, rules, table) == [0, 2]
    assert selected(db, RULES, table) == [2]
    if db.dialect in ("postgres", "mysql"):
        assert verify_exports(rules, **db.target, table=table).passed


@on("duckdb", "postgres")
def test_the_zone_of_the_session_moves_no_time(db):
    """In New York, there was no 02:50 on that day."""
    table = db.table(KINDS, [[*GOOD.values()]])
    db.run("SET TimeZone = 'America/New_York'")
    try:
        assert selected(db, RULES, table) == [0]
    finally:
        db.run("RESET TimeZone")


def test_the_library_takes_timestamps_dates_and_decimals():
    made = [datetime(2024, 3, 1, 9), datetime(2024, 3, 2, 1, tzinfo=UTC), pd.Timestamp(0), pd.NaT]
    rows = [GOOD | {"made": at, "sent": date(2024, 3, 2), "net": Decimal("10.10")} for at in made]
    assert RULES.accepts(pd.DataFrame(rows)).tolist() == [True, False, True, False]
    assert [*map(module_of(to_python(RULES))["accepts"], rows)] == [True, False, True, False]
    with pytest.raises(InputError, match="'sent' must hold dates"):
        RULES.accepts(pd.DataFrame([GOOD | {"sent": "soon"}]))


def test_hard_rows_try_every_check_and_still_reach_the_bounds_of_the_rules():
    verification = verify_exports(RULES)
    assert verification.passed and verification.flipped > 0.8 * verification.boundaries
    sql = to_sql(RULES, dialect="duckdb")
    for old, new in (
        ("<= 0.005e0", "<= 0.0051e0"),
        ("'Cork'", "'Ayr'"),
        ("AND 50\n", "AND 50.001e0\n"),
    ):
        assert old in sql and not verify_exports(RULES, sql=sql.replace(old, new)).passed


def order_rules(region):
    """Three equations that share columns, so that mending one alone breaks another."""
    names = ["count", "price", "net", "rate", "tax", "total"]
    sums = {"total": "net + tax", "net": "price * count", "tax": "net * rate / 100"}
    checks = [OneOf(column="rate", values=(7.0, 19.0)), Sign(column="price")]
    checks += [
        Equation(column=name, formula=parse_formula(text, names), tolerance=0.005)
        for name, text in sums.items()
    ]
    return rule_set([("ok", region)], names, checks=tuple(checks))


@pytest.mark.slow
def test_a_bound_behind_several_equations_cannot_move_by_one_float_unseen():
    spans = {"count": (1.5, 4.5), "price": (0.0, 75.0), "net": (11.0, 170.0)}
    spans |= {"tax": (1.25, 24.0), "total": (12.5, 190.0)}
    rules = order_rules(Box(tuple(Interval(name, *span) for name, span in spans.items())))
    found = verify_exports(rules, engines="sqlite")
    # The other bounds rule out both ends of total, a price of 0, and so the check of its sign.
    assert found.passed and "4 bounds could not be tested" in found.notes[0]
    assert "price at its lower bound" in found.notes[0]
    sql = to_sql(rules, dialect="duckdb")
    for bound, to in ((170, math.inf), (24, 0), (75, math.inf), (1.25, 0), (11, math.inf)):
        edited = re.sub(rf" {bound}(e0)?\b", f" {math.nextafter(bound, to)!r}e0", sql)
        assert edited != sql and not verify_exports(rules, sql=edited).passed


def test_hard_rows_reach_a_sphere_whose_every_column_is_in_an_equation():
    centre, weights = (3.0, 30.0, 90.0, 19.0, 17.1, 107.1), (1.0, 0.1, 0.03, 0.0, 0.1, 0.03)
    rules = order_rules(Sphere("euclidean", 1.0, centre, weights))
    trial = hard_rows(Space(rules), 999).trial
    rows = trial.columns.take(trial.origins == "rule 1, surface")
    margins = rules.margin(rows)
    assert ((margins < 0) & (margins > -1e-12)).sum() >= 10


def test_checks_stand_before_spheres_of_several_classes():
    weights = (1.0, 0.0, 1.0, 1.0, *[0.0] * 6)
    spheres = [
        (label, Sphere("euclidean", 400.0, (centre, 0.0, centre, *[0.0] * 7), weights))
        for label, centre in (("low", 10.0), ("high", 30.0))
    ]
    rules = rule_set(spheres, FEATURES, checks=CHECKS, overlap="nearest")
    assert rules.predict(COLUMNS).tolist()[:2] == ["low", "unknown"]
    assert verify_exports(rules).passed


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_names_each_check(dialect):
    sql = to_sql(RULES, dialect=dialect, form="select", table="t", reasons=True)
    assert all(check.sentence in sql for check in CHECKS)


def test_a_row_is_told_its_own_values_and_a_change_that_works():
    found = explain_rows(RULES, COLUMNS)
    assert {row.failed[0].fault for row in found if row.failed} >= {
        "total is 12.30, but its parts add up to 11.30",
        "sent is 2024-03-10 02:49:59, but it must not be before made, which is 2024-03-10 02:50:00",
        "town is 'Cork', but zone 'a' has 'Ayr'",
        "tip is 2, but it must be 0, as pay is 'cash'",
    }
    assert [(edit.feature, edit.to) for edit in found[1].change.edits] == [("total", 11.3)]
    for row, told in zip(ROWS, found, strict=True):
        if told.change:
            changed = row | {edit.feature: edit.to for edit in told.change.edits}
            assert RULES.accepts(pd.DataFrame([changed])).all()


def test_a_check_is_dropped_by_its_number_or_with_its_column_and_diff_says_so():
    assert edit_rules(RULES, dropped=["check 5"]).checks == CHECKS[:4] + CHECKS[5:]
    edited = edit_rules(RULES, dropped=["tax", "zone"])
    assert {"tax", "zone"}.isdisjoint(feature.name for feature in edited.used_features)
    assert diff_rules(RULES, edited).settings == tuple(
        f"Check removed: {CHECKS[at].sentence}." for at in (3, 5)
    )
    grown = replace(CHECKS[5], pairs=(*CHECKS[5].pairs, ("d", "Cork")))
    (told,) = diff_rules(RULES, replace(RULES, checks=(*CHECKS[:5], grown, CHECKS[6]))).settings
    assert told.endswith("It now lists ('d', 'Cork').")


@pytest.mark.parametrize(
    ("check", "problem"),
    [
        (Sign(column="pay"), "not a number column"),
        (DateOrder(column="sent", earlier="paid"), "not one of the columns"),
        (OneOf(column="pay", values=(1,)), "of type text"),
        (OneOf(column="net"), "allows no value"),
        (Lookup(column="town", key="zone", pairs=(("a", "x"), ("a", "y"))), "distinct"),
        (Equation(column="net", formula="tax", tolerance=0.0), "tolerance"),
    ],
)
def test_a_check_that_does_not_fit_its_columns_is_refused(check, problem):
    with pytest.raises(InputError, match=f"check 1: .*{problem}"):
        replace(RULES, checks=(check,))
