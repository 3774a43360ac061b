"""Learning with windows and alarms."""

import json

import numpy as np
import pandas as pd
import pytest

from rulebox import BoxDetector, SphereDetector, evaluate, load_rules, verify_exports
from rulebox.engine.windows import RowOrder
from rulebox.measure.incidents import IncidentScore, score_alarms
from rulebox.rules import InputError, Window, rules_hash

TIMES = pd.Series(pd.date_range("2026-01-01", periods=4000, freq="h"), name="taken")


def readings(seed=0):
    """Two steady sensors, and a level that wanders."""
    noise = np.random.default_rng(seed).normal(size=(len(TIMES), 3))
    return pd.DataFrame({"flow": noise[:, 0], "heat": noise[:, 1], "level": noise[:, 2].cumsum()})


@pytest.fixture(scope="module", params=[BoxDetector, SphereDetector])
def rules(request):
    model = request.param(coverage=0.99, window=10, alarm=(2, 3), max_rules=1)
    return model.fit(readings()[:1000], time=TIMES[:1000]).rules_


@pytest.mark.parametrize(
    ("column", "fault"),
    [
        ("flow", lambda values: values + 1.5),
        ("flow", lambda values: values * 3),
        ("flow", lambda values: values.iloc[0]),
        ("level", lambda values: values.iloc[0]),
        ("level", lambda values: values + 40),
    ],
    ids=["shift", "noise", "frozen", "frozen drifter", "jump"],
)
def test_a_fault_alarms_within_three_windows(rules, column, fault):
    rows = readings()[1000:1060].copy()
    assert not rules.alarms(rows).any()
    rows.loc[1030:, column] = fault(rows.loc[1030:, column])
    assert rules.alarms(rows)[30:].any()


def test_a_drifting_column_is_judged_by_its_movement_and_later_rows_are_covered(rules):
    assert Window("level", "movement", 10) in rules.windows.values()
    assert Window("level", "mean", 10) not in rules.windows.values()
    later = readings()[1000:]
    assert rules.accepts(later.assign(level=later.level + 1e4)).mean() > 0.985
    assert not rules.accepts(later.assign(level=np.nan)).any()
    assert rules.time == ("taken",)
    assert rules.provenance.coverage.false_incidents.weeks == pytest.approx(500 / 168, rel=1e-4)


def test_a_table_of_one_drifting_column_gets_rules():
    rules = SphereDetector(window=5, max_rules=1).fit(readings()[["level"]][:300]).rules_
    assert list(rules.windows.values()) == [Window("level", "movement", 5)]
    assert verify_exports(rules, engines="sqlite").passed


def test_the_order_of_storage_does_not_matter_and_the_budget_holds():
    model = BoxDetector(window=5, max_rules=1, max_conditions=5)
    order = np.random.default_rng(0).permutation(300)
    fits = [model.fit(readings().loc[at], time=TIMES[at]).rules_ for at in (range(300), order)]
    assert fits[0].rules == fits[1].rules
    assert len(fits[0].conditions) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 10}, "100 rows have the time of another, such as 0,"),
        ({"alarm": (2, 3)}, "tied times have no order"),
        ({"window": 1}, "at least 2"),
        ({"window": 201}, "at most 200"),
        ({"alarm": (4, 3)}, "K from 1"),
        ({"window": 5, "independent": True}, "leave out independent"),
    ],
)
def test_what_has_no_meaning_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        BoxDetector(**options).fit(readings()[:200], time=np.arange(200) // 2)


def test_incidents_are_counted_within_each_series():
    def marks(text):
        return np.array([mark == "x" for mark in text])

    faults, alarms = marks("..xxx..xxx..x."), marks("x...xx...x.x..")
    order = RowOrder.of(np.repeat([0, 1], [9, 5]))
    assert score_alarms("m", alarms, faults, ~faults, order) == IncidentScore(
        "m", faults=4, caught=2, delay=1.0, false_incidents=2, normal_under_alarm=3 / 7
    )


def test_evaluate_scores_incidents_beside_control_charts():
    rows, status = readings()[["flow", "heat"]][:900].copy(), np.full(900, "ok")
    for start in (600, 800):
        rows.loc[start : start + 39, "flow"], status[start : start + 40] = 0.1, "no"
    model = BoxDetector(coverage=0.99, window=10, alarm=(2, 3), max_rules=1)
    options = {"target": "ok", "n_splits": 2, "baselines": False}
    result = evaluate(model, rows, status, time=TIMES[:900], **options)
    assert result["BoxDetector"].mean["rejection_rate"] > 0.7
    assert [(score.name, score.caught) for score in result.incidents] == [
        ("BoxDetector", 2),
        ("3-sigma limits", 0),
        ("Hotelling's T²", 0),
    ]
    with pytest.raises(InputError, match="--time"):
        evaluate(model, rows, status, **options)


def test_the_commands_take_several_columns_for_the_time_and_the_machine(cli, tmp_path):
    times, parts = TIMES[:200], []
    for seed, (site, pump) in enumerate([("north", 1), ("south", 1), ("south", 2)]):
        rows = readings(seed)[["flow", "heat"]][:200]
        rows = rows.assign(flow=rows.flow + 20 * seed, power=2 * rows.flow + rows.heat / 20)
        parts.append(rows.assign(site=site, pump=pump, day=times.dt.date, hour=times.dt.hour))
    table = pd.concat(parts, ignore_index=True).drop(columns="heat").sample(frac=1, random_state=0)
    table.to_csv(tmp_path / "t.csv", index=False)
    fit = "fit", "t.csv", "--time", "day", "--time", "hour", "--window", "5", "--alarm", "2/3"
    assert "tied times have no order" in cli(*fit, "--by", "site", "-o", "m.json").err
    ran = cli(
        *fit, "--by", "site", "--by", "pump", "--relations", "--max-rules", "1", "-o", "m.json"
    )
    assert "false incidents a week" in ran.out, ran.err
    assert "south / 2" in ran.out
    rules = load_rules(tmp_path / "m.json")
    assert (rules.time, rules.selectors) == (("day", "hour"), ("site", "pump"))
    assert {w.of for w in rules.windows.values()} & {f.name for f in rules.derived_features}
    assert not rules.accepts(table.query("pump == 2").assign(site="north")).any()
    assert cli("predict", "m.json", "t.csv", "-o", "p.csv").code == 0
    scored = pd.read_csv(tmp_path / "p.csv")
    assert scored.rulebox_accepted.tolist() == rules.accepts(table).tolist()
    assert scored.rulebox_alarm.tolist() == rules.alarms(table).tolist()
    assert cli("edit", "m.json", "t.csv", "--drop", "power", "-o", "e.json").code == 0
    assert rules_hash(load_rules(tmp_path / "e.json")) != rules_hash(rules)
    assert cli("diff", "m.json", "e.json", "t.csv").code == 1
    assert json.loads(cli("explain", "m.json", "--format", "json").out)["alarm"] == [2, 3]
    assert "2 of the last 3 rows" in cli("explain", "m.json").out
    assert cli("explain", "m.json", "t.csv").code == 0
    assert cli("compare", "m.json", "t.csv", "--max-rows", "1").code == 0


def test_notes_on_time_spare_a_time_of_day_and_constant_text(cli, tmp_path):
    times = pd.date_range("2026-01-01", periods=960, freq="15min")
    rows = pd.DataFrame({"taken": times, "minute": 60 * times.hour + times.minute, "unit": "ppm"})
    rows = rows.assign(dust=readings().level[:960], wear=np.arange(960) ** 1.1)
    rows.to_csv(tmp_path / "t.csv", index=False)
    ran = cli("fit", "t.csv", "--time", "taken", "--max-rules", "1", "--no-checks", "-o", "m.json")
    assert "--ignore 'wear'" in ran.err
    assert "--ignore 'minute'" not in ran.err
    assert "too wide" in ran.out
    assert "'unit'" not in ran.out


def test_a_rare_state_that_the_later_blocks_lack_counts_among_the_false_incidents():
    rows = readings()[["flow", "heat"]][:1000].copy()
    for start in range(50, 500, 75):
        rows.loc[start : start + 1, "flow"] = 60.0
    rules = BoxDetector(coverage=0.99, alarm=(2, 3), max_rules=1).fit(rows).rules_
    coverage = rules.provenance.coverage
    assert coverage.rows == 500 and coverage.false_incidents.count == 3
    assert coverage.low < rules.accepts(rows).mean() < coverage.estimate
