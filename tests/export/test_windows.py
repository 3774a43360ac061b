"""Windows and alarms give the same answer on every row, in every target.

The evaluator that stands in for BigQuery has no window functions.
"""

import csv
import io
import math
import random
from itertools import cycle, pairwise

import pandas as pd
import pytest
from msgspec.structs import replace

from rulebox import diff_rules, explain_rows, to_dbt, to_python, to_sql, verify_exports
from rulebox.engine.evaluator import evaluator
from rulebox.explain.edits import edit_rules
from rulebox.report.describe.rows import check_text
from rulebox.rules import (
    Box,
    Categories,
    Feature,
    InputError,
    Interval,
    Operation,
    Reading,
    Tidying,
    Window,
    decode_rules,
    encode_rules,
)
from tests.export.engines import EMBEDDED, SERVERS, database_file, on, on_all_but
from tests.export.frames import scorer
from tests.export.scripts import moved, outcomes, rendered
from tests.generated import rule_set

WINDOWS = [Window("flow", "mean", 4), Window("flow", "movement", 4), Window("gap", "mean", 3)]
MEAN, MOVEMENT, GAP = (window.name for window in WINDOWS)
BOUNDS = {MEAN: (0.35, 0.61), MOVEMENT: (0.1, 0.53), GAP: (-0.4, 0.4)}
KINDS = {"taken": "integer", "machine": "text", "flow": "float", "level": "float"}


def box_of(machine):
    own = [Categories("machine", (machine,), selects=True), Interval("flow", 0.0, 1.0)]
    windows = (Interval(name, *span, or_missing=True) for name, span in BOUNDS.items())
    return "ok", Box((*own, *windows))


FEATURES = [
    Feature("machine", "category", "text", tidying=Tidying(trim=True, spellings=(("A1", "a"),))),
    Feature("flow", "number", tidying=Tidying(missing=("-999",))),
    "level",
    Feature("gap", "number", formula=Operation("-", "flow", "level")),
    *(Feature(window.name, "number", window=window) for window in WINDOWS),
]
RULES = replace(rule_set([box_of("a"), box_of("A")], FEATURES), time=("taken",), alarm=(2, 3))


def make_rows():
    """In time order. Tenths add up to a bound in some orders only."""
    draw, rows = random.Random(0), []
    values = [at / 10 for at in range(11)] * 4 + [None, -999.0, 1e200, 5e-324]
    for taken in range(120):
        for machine in (draw.choice(["a", "a ", "A1"]), "A", "other", None):
            flow = 0.5 if 50 < taken < 60 else draw.choice(values)
            time = taken if draw.random() > 0.03 else None
            rows.append(dict(zip(KINDS, (time, machine, flow, draw.random()), strict=True)))
    return rows


def by_hand(rows):
    """Whether each row is accepted, and whether an alarm stands."""
    past, answers = {}, []
    for row in rows:
        machine = {"a ": "a", "A1": "a"}.get(row["machine"], row["machine"])
        series = [] if row["taken"] is None else past.setdefault(machine, [])
        flow = row["flow"] if row["flow"] not in (None, -999, 1e200) else math.nan
        series.insert(0, [flow, flow - row["level"], False])
        flows, gaps = (([each[at] for each in series[:4]] + [math.nan] * 3) for at in (0, 1))
        steps = [abs(later - earlier) for later, earlier in pairwise(flows)]
        windows = {
            MEAN: (flows[0] + flows[1] + flows[2] + flows[3]) / 4,
            MOVEMENT: (steps[0] + steps[1] + steps[2]) / 3,
            GAP: (gaps[0] + gaps[1] + gaps[2]) / 3,
        }
        fails = [v < BOUNDS[name][0] or v > BOUNDS[name][1] for name, v in windows.items()]
        accepted = machine in ("a", "A") and 0 <= flow <= 1 and not any(fails)
        series[0][2] = not accepted
        answers.append((accepted, sum(each[2] for each in series[:3]) >= 2))
    return answers


IN_ORDER = make_rows()
ROWS, EXPECTED = zip(
    *random.Random(1).sample(list(zip(IN_ORDER, by_hand(IN_ORDER), strict=True)), len(IN_ORDER)),
    strict=True,
)
FRAME = pd.DataFrame(ROWS)


def pairs(accepted, alarms):
    return tuple(zip(map(bool, accepted), map(bool, alarms), strict=True))


def test_the_library_orders_rows_by_their_time_or_takes_them_as_given():
    assert len(set(EXPECTED)) == 4
    assert pairs(RULES.accepts(FRAME), RULES.alarms(FRAME)) == EXPECTED
    timed = [row for row in IN_ORDER if row["taken"] is not None]
    array = pd.DataFrame(timed).drop(columns="taken").to_numpy()
    assert list(pairs(RULES.accepts(array), RULES.alarms(array))) == by_hand(timed)
    stamps = pd.to_datetime(FRAME.taken * 600 + 1.79e9, unit="s", utc=True)
    # As text, the later rows of this zone would come first.
    zoned = [t.tz_convert("Etc/GMT+9" if t.hour > 20 else "UTC") for t in stamps]
    for taken in (stamps, [None if t is pd.NaT else t.isoformat() for t in zoned]):
        assert RULES.accepts(FRAME.assign(taken=taken)).tolist() == [a for a, _ in EXPECTED]
    unsortable = pd.DataFrame(timed).assign(taken="1/2/2026")
    assert RULES.accepts(unsortable).tolist() == RULES.accepts(array).tolist()


def test_the_python_scorer_takes_a_stream_and_refuses_one_out_of_order():
    module = {}
    exec(to_python(RULES), module)
    assert [(a.accepted, a.alarm) for a in module["stream"](iter(IN_ORDER))] == by_hand(IN_ORDER)
    assert "accepts" not in module
    with pytest.raises(ValueError, match="comes after a later one"):
        list(module["stream"](ROWS))


def test_polars_keeps_the_order_of_its_rows():
    polars = pytest.importorskip("polars")
    scored = scorer(RULES)(polars.DataFrame(ROWS).lazy()).collect()
    assert scored.columns == [*KINDS, "rulebox_accepted", "rulebox_label", "rulebox_alarm"]
    assert pairs(scored["rulebox_accepted"], scored["rulebox_alarm"]) == EXPECTED


def test_predict_carries_windows_across_its_batches(cli, tmp_path):
    (tmp_path / "rules.json").write_text(encode_rules(RULES))
    (tmp_path / "parts").mkdir()
    for start in range(0, len(FRAME), 70):
        FRAME[start : start + 70].to_parquet(tmp_path / "parts" / f"{start}.parquet", index=False)
    rows = list(csv.DictReader(io.StringIO(cli("predict", "rules.json", "parts").out)))
    answers = ([row[f"rulebox_{name}"] == "1" for row in rows] for name in ("accepted", "alarm"))
    assert pairs(*answers) == EXPECTED
    FRAME[:0].to_csv(tmp_path / "empty.csv", index=False)
    assert cli("predict", "rules.json", "empty.csv").out.endswith("rulebox_alarm\n")
    assert "There is no row" in cli("monitor", "rules.json", "empty.csv").out


def assert_scored(rows, added):
    found = sorted(rows, key=lambda row: row[0])
    assert {len(row) for row in found} == {1 + len(KINDS) + added}
    assert pairs([row[5] for row in found], [row[-1] for row in found]) == EXPECTED


def stored(db, rows):
    return db.table(KINDS, [list(row.values()) for row in rows])


@on_all_but("bigquery")
def test_a_select_agrees_and_adds_only_its_answers(db):
    table = stored(db, ROWS)
    select = to_sql(RULES, dialect=db.dialect, form="select", table=table, reasons=True)
    assert_scored(db.run(select), added=5)


CODED_RULES = replace(RULES, provenance=replace(RULES.provenance, reading=Reading(("-",))))


def with_text_times(rows):
    gaps = cycle(["NA", " n/a", "", "NaT", "null", "-", None])
    return [
        row | {"taken": next(gaps) if row["taken"] is None else iso_time(row["taken"])}
        for row in rows
    ]


def iso_time(minutes):
    return f"2026-01-05 {minutes // 60:02}:{minutes % 60:02}:00"


@on_all_but("bigquery")
def test_a_mark_in_a_text_column_is_no_time_in_sql(db):
    table = db.table(KINDS | {"taken": "text"}, [[*r.values()] for r in with_text_times(ROWS)])
    assert_scored(db.run(to_sql(CODED_RULES, dialect=db.dialect, form="select", table=table)), 3)


@on("sqlite")
def test_sqlite_orders_numbers_that_it_holds_as_text_and_stops_at_a_day_first(db):
    table = db.table(KINDS | {"taken": "text"}, [[*row.values()] for row in ROWS])
    assert_scored(db.run(select := to_sql(RULES, dialect="sqlite", form="select", table=table)), 3)
    db.run(f"UPDATE {table} SET taken = '14/03/2024' WHERE id = 5")
    with pytest.raises(db.error, match="store 14/03/2024 as an ISO time"):
        db.run(select)


def test_a_mark_in_a_text_column_is_no_time_on_any_other_route(cli, tmp_path):
    frame = pd.DataFrame(rows := with_text_times(ROWS))
    assert pairs(CODED_RULES.accepts(frame), CODED_RULES.alarms(frame)) == EXPECTED
    (tmp_path / "rules.json").write_text(encode_rules(CODED_RULES))
    frame.to_parquet(tmp_path / "rows.parquet")
    out = pd.read_csv(io.StringIO(cli("predict", "rules.json", "rows.parquet").out))
    assert pairs(out.rulebox_accepted, out.rulebox_alarm) == EXPECTED
    exec(to_python(CODED_RULES), module := {})
    answers = module["stream"](with_text_times(IN_ORDER))
    assert [(each.accepted, each.alarm) for each in answers] == by_hand(IN_ORDER)
    scored = scorer(CODED_RULES)(pytest.importorskip("polars").DataFrame(rows))
    assert pairs(scored["rulebox_accepted"], scored["rulebox_alarm"]) == EXPECTED


@on(*EMBEDDED, *SERVERS)
def test_a_view_agrees_and_tied_rows_come_back_once(db):
    db.run(to_sql(RULES, dialect=db.dialect, form="view", table=(table := stored(db, ROWS))))
    assert_scored(db.run(f"SELECT * FROM {table}_scored"), added=3)
    tied = to_sql(RULES, dialect=db.dialect, form="select", table=stored(db, ROWS[:50] * 2))
    assert len(db.run(tied)) == 100


@on_all_but("bigquery", "spark")
def test_the_self_check_passes_until_a_bound_or_the_alarm_moves(db):
    script = to_sql(RULES, dialect=db.dialect, form="self-check", reasons=db.dialect in EMBEDDED)
    assert outcomes(db, script) == [("PASS", None)]
    if db.dialect in EMBEDDED:
        [(verdict, place)] = outcomes(db, moved(script, db.dialect, 0.61, 0))
        assert verdict == "FAIL"
        assert f"{MEAN} at its upper bound" in place
        assert outcomes(db, script.replace("2 PRECEDING", "3 PRECEDING"))[0][0] == "FAIL"


@on(*EMBEDDED, *SERVERS)
def test_verify_tries_sequences(db):
    result = verify_exports(RULES, FRAME, **db.target)
    assert result.passed, str(result)
    assert {check.subject for check in result.checks} == {"stream", "select", "view"}


def test_each_bound_of_a_window_decides_a_row_though_a_relation_ties_its_column():
    spans = {"flow": (20.0, 80.0), "level": (20.0, 80.0), "gap": (-1.0, 1.0)}
    windows = [Window(name, kind, 4) for name in spans for kind in ("mean", "movement")]
    ranges = [(25.0, 75.0), (1.0, 9.0), (26.0, 74.0), (1.1, 8.0), (-0.3, 0.3), (0.05, 0.7)]
    box = [Interval(name, *span) for name, span in spans.items()]
    box += [Interval(w.name, *r, or_missing=True) for w, r in zip(windows, ranges, strict=True)]
    features = [
        "flow",
        "level",
        FEATURES[3],
        *(Feature(w.name, "number", window=w) for w in windows),
    ]
    rules = replace(rule_set([("ok", Box(tuple(box)))], features), time=("taken",))
    sql = to_sql(rules, dialect="duckdb", form="view", table="readings")
    found = verify_exports(rules, sql=sql)
    assert found.passed and found.flipped == found.boundaries
    for bound, by in (("75", 1e-12), ("8", -1e-12), ("0.7e0", 1e-12)):
        edited = sql.replace(f"AND {bound}", f"AND {float(bound) + by!r}e0")
        assert edited != sql and not verify_exports(rules, sql=edited).passed


def test_verify_notices_another_order_of_addition():
    sql = to_sql(RULES, dialect="duckdb", form="view", table="readings", where="line = 2")
    assert verify_exports(RULES, sql=sql, where="line = 2").passed
    edited = sql.replace(
        "rb_x1_0 + rb_x1_1 + rb_x1_2 + rb_x1_3", "rb_x1_3 + rb_x1_0 + (rb_x1_2 + rb_x1_1)"
    )
    assert not verify_exports(RULES, sql=edited, where="line = 2").passed


def test_verify_reads_a_stored_series_and_names_tied_times(tmp_path):
    values = ", ".join(repr(tuple(row.values())).replace("None", "NULL") for row in ROWS)
    path = database_file(
        tmp_path,
        "duckdb",
        "CREATE TABLE t (taken BIGINT, machine TEXT, flow DOUBLE, level DOUBLE)",
        f"INSERT INTO t VALUES {values}",
        "CREATE TABLE tied AS FROM t UNION ALL FROM t WHERE taken = 7 AND machine = 'A'",
        to_sql(RULES, dialect="duckdb", form="view", table="t"),
    )
    for table in ("t", "t_scored"):
        result = verify_exports(RULES, db=path, table=table)
        assert result.passed, str(result)
        assert result.checks[0].rows == len(ROWS)
    result = verify_exports(RULES, db=path, table="tied")
    assert not result.passed
    assert "1 row has the time of another, such as 7 for machine 'A'" in str(result)


@on(*EMBEDDED)
def test_dbt_scores_a_relation_and_checks_itself(db):
    files = to_dbt(RULES, dialect=db.dialect)
    assert db.run(rendered(files, files["tests/rulebox_rules_self_check.sql"])) == []
    scored = db.run(rendered(files, f"{{{{ rules_score('{stored(db, ROWS)}') }}}}"))
    assert [bool(row[-1]) for row in sorted(scored, key=lambda r: r[0])] == [a for _, a in EXPECTED]


@on(*EMBEDDED)
def test_windows_too_long_for_one_join_are_made_in_several(db):
    windows = [Window(name, "movement", 200) for name in "abcdef"]
    features = [*"abcdef", *(Feature(w.name, "number", window=w) for w in windows)]
    box = Box(tuple(Interval(w.name, 0.1, 2.0, or_missing=True) for w in windows))
    sql = to_sql(
        rule_set([("ok", box)], features),
        dialect=db.dialect,
        form="select",
        time="id",
        table=db.table(dict.fromkeys("abcdef", "float"), [[at % 2] * 5 + [0] for at in range(201)]),
    )
    assert sorted(row[0] for row in db.run(sql) if not row[7]) == [199, 200]


def test_sql_needs_a_query_and_a_time():
    for rules in (
        RULES,
        replace(rule_set([("ok", Box((Interval("x", 0.0),)))], ["x"]), alarm=(1, 2)),
    ):
        with pytest.raises(InputError, match="select or view"):
            to_sql(rules, dialect="sqlite")
        untimed = replace(rules, time=())
        with pytest.raises(InputError, match="--time"):
            to_sql(untimed, dialect="sqlite", form="select", table="t")
        assert "`at`" in to_sql(untimed, dialect="sqlite", form="select", table="t", time="at")
        assert verify_exports(untimed, engines="sqlite").passed


def test_the_rule_file_holds_windows_and_refuses_a_condition_that_a_first_row_would_fail():
    text = encode_rules(RULES)
    assert decode_rules(text) == RULES
    with pytest.raises(InputError, match="until the window is full"):
        decode_rules(text.replace('"or_missing": true', '"or_missing": false'))
    with pytest.raises(InputError, match="K from 1"):
        replace(RULES, alarm=(3, 2))


def test_reasons_edits_and_differences_know_windows():
    frozen = pd.DataFrame({"machine": "a", "flow": [0.5] * 4, "level": 0.5})
    *first, last = explain_rows(RULES, frozen)
    assert all(row.accepted for row in first)
    assert check_text(last.failed[0]).startswith("flow has not moved for 4 rows")
    low = frozen.assign(flow=[0.1, 0.3, 0.2, 0.4], level=0.2)
    assert "flow has averaged ≈0.25 over 4 rows, below 0.35" in check_text(
        explain_rows(RULES, low)[3].failed[0]
    )
    assert [evaluator(RULES).decide(rows).reason[3] for rows in (frozen, low)] == [
        "flow has not moved for 4 rows",
        "flow has averaged below 0.35 over 4 rows",
    ]
    assert list(edit_rules(RULES, dropped=["level"]).windows) == [MEAN, MOVEMENT]
    assert "alarm setting" in diff_rules(RULES, replace(RULES, alarm=(1, 3))).settings[0]
