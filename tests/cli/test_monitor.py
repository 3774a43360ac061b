"""The monitor, on a file and in databases."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from rulebox import save_rules, to_html
from rulebox.files.databases.connect import Recent, copy_table
from rulebox.rules import Box, Categories, Feature, Interval, Operation, Window
from rulebox.rules.features import Reference
from tests.export.engines import EMBEDDED, SERVERS, database_file, on
from tests.generated import rule_set

START = datetime(2026, 1, 1)
MEAN = Window("gap", "mean", 4)
FEATURES = [
    Feature("machine", "category", "text"),
    "flow",
    "power",
    Feature("gap", "number", formula=Operation("-", "power", "flow")),
    Feature(MEAN.name, "number", window=MEAN),
]
BOXES = [
    Box(
        (
            Categories("machine", (name,), selects=True),
            Interval(MEAN.name, -1.0, 1.0, or_missing=True),
        )
    )
    for name in "AB"
]
RULES = replace(rule_set([("ok", box) for box in BOXES], FEATURES), time=("taken",), alarm=(2, 3))


def readings(start=START):
    """A's power is high in hours 300 to 319, and B's from hour 390 to the end."""
    random, rows = np.random.default_rng(0), []
    for hour in range(400):
        for machine in "AB":
            is_high = 300 <= hour < 320 if machine == "A" else hour >= 390
            flow = round(random.normal(), 3)
            rows.append((start + timedelta(hours=hour), machine, flow, flow + 10 * is_high))
    frame = pd.DataFrame(rows, columns=["taken", "machine", "flow", "power"])
    return frame.sample(frac=1, random_state=0)


@pytest.fixture
def monitor(cli, tmp_path):
    save_rules(RULES, tmp_path / "rules.json")

    def run(*options, rows=None):
        if rows is not None:
            rows.to_csv(tmp_path / "rows.csv", index=False)
            options = ("rows.csv", *options)
        ran = cli("monitor", "rules.json", *options, "--format", "json")
        return ran.code, json.loads(ran.out) if ran.out else ran.err

    return run


def ids(result):
    return [finding["id"] for finding in result["findings"]]


def test_each_incident_has_its_start_end_machine_and_real_columns(monitor, cli):
    code, result = monitor(rows=readings())
    assert (code, result["rows"], result["verdict"]) == (0, 800, "failed")
    first, second = result["incidents"]
    assert first == {
        "machine": {"machine": "A"},
        "start": "2026-01-13T13:00:00",
        "end": "2026-01-14T11:00:00",
        "rows": 23,
        "began_earlier": False,
        "is_standing": False,
        "columns": ["power"],
        "reason": "gap has averaged above 1 over 4 rows",
    }
    assert (second["machine"], second["is_standing"]) == ({"machine": "B"}, True)
    text = cli("monitor", "rules.json", "rows.csv").out
    assert "standing" in text
    assert len(text.split()) < 120


@pytest.mark.parametrize(
    ("load", "swing", "fault", "columns"),
    [
        (-14, 5, 2, ["power", "flow"]),
        (-2, 0.1, 2, ["power", "flow"]),
        (0, 5, 90, ["power"]),
    ],
)
def test_rows_wholly_within_a_fault_never_blame_the_sound_column_alone(
    monitor, tmp_path, load, swing, fault, columns
):
    """Under a lighter load it is flow that lies further from its median, though power is wrong."""
    stored = Reference(sd=10.0, quantiles=(-30.0, -23.0, -16.0, -7.0, 0.0, 7.0, 16.0, 23.0, 30.0))
    features = [
        replace(f, reference=stored) if f.name in ("flow", "power") else f for f in RULES.features
    ]
    save_rules(replace(RULES, features=tuple(features)), tmp_path / "rules.json")
    rows = readings().query("machine == 'A'").sort_values("taken")[:48]
    rows = rows.assign(flow=load + swing * rows.flow, power=load + swing * rows.flow + fault)
    assert [each["columns"] for each in monitor(rows=rows)[1]["incidents"]] == [columns]


def test_the_exit_status_tells_a_standing_alarm_from_one_that_ended(monitor):
    rows = readings()
    ended, quiet = rows[rows.taken < "2026-01-16"], rows[rows.taken < "2026-01-12"]
    for table, codes in ((rows, [1, 1]), (ended, [1, 0]), (quiet, [0, 0])):
        assert [
            monitor("--fail-on", level, rows=table)[0] for level in ("warning", "failure")
        ] == codes
    assert monitor(rows=quiet)[1]["verdict"] == "supported"


def test_gaps_and_frozen_columns_count_from_since_on(monitor):
    rows = (
        readings().query("taken < '2026-01-12' and not '2026-01-03' < taken < '2026-01-04'").copy()
    )
    rows.loc[rows.taken.between("2026-01-06", "2026-01-08"), ["flow", "power"]] = 0.5
    assert sorted(ids(monitor(rows=rows)[1])) == ["feed-gap", "frozen-column"]
    assert ids(monitor("--since", "2026-01-07", rows=rows)[1]) == ["frozen-column"]
    assert ids(monitor("--since", "2026-01-09T01:00+01:00", rows=rows)[1]) == []
    assert ids(monitor("--since", "2026-02-01", rows=rows)[1]) == ["feed-gap"]
    assert "give a time such as" in monitor("--since", "yesterday", rows=rows)[1]
    assert "holds dates" in monitor("--since", "17", rows=rows)[1]


def test_a_feed_that_has_stopped_is_a_gap_when_since_is_an_age(monitor):
    now = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
    for silent, found in ((0, False), (12, True)):
        rows = readings(now - timedelta(hours=399 + silent))
        assert ("feed-gap" in ids(monitor("--since", "1d", rows=rows)[1])) == found


@on(*EMBEDDED, *SERVERS)
def test_a_database_gives_the_same_incidents_from_only_the_rows_needed(db, monitor, tmp_path):
    rows, since = readings(), "2026-01-14 02:00"
    values = ", ".join(repr((str(time), *rest)) for time, *rest in rows.to_numpy().tolist())
    statements = [
        f"CREATE TABLE fed (taken {'DATETIME' if db.dialect == 'mysql' else 'TIMESTAMP'}, "
        "machine VARCHAR(9), flow DOUBLE PRECISION, power DOUBLE PRECISION)",
        f"INSERT INTO fed VALUES {values}",
    ]
    if db.dialect in EMBEDDED:
        url = database_file(tmp_path, db.dialect, *statements)
    else:
        url = db.target["db"]
        for statement in statements:
            db.run(statement)
    stored = monitor("--db", url, "--table", "fed", "--since", since)[1]
    assert stored["incidents"] == monitor("--since", since, rows=rows)[1]["incidents"]
    assert [each["began_earlier"] for each in stored["incidents"]] == [True, False]
    recent = Recent(RULES, ["taken"], np.datetime64(since, "us"), 5)
    # Text is cut at the start of its day.
    extra = 4 if db.dialect == "sqlite" else 0
    assert copy_table(url, "fed", tmp_path / "copy", recent=recent) == stored["rows"] + 10 + extra
    assert ids(monitor("--db", url, "--table", "fed", "--since", "2027-01-01")[1]) == ["feed-gap"]


def test_the_report_counts_incidents_beside_control_charts():
    rows = readings()
    labels = np.where(rows.power - rows.flow > 5, "fault", "ok")
    page = to_html(RULES, rows, labels, lime=False)
    assert page.count("2 of 2<") == 3
    assert "3-sigma limits" in page
