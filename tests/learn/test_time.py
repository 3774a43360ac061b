"""``time=``: rules that hold on later rows, and dependent rows that come without it."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from rulebox import (
    BoxDetector,
    GalaxyClassifier,
    SphereClassifier,
    SphereDetector,
    evaluate,
    load_rules,
    to_html,
)
from rulebox.engine.columns import infer_columns
from rulebox.evaluation.protocols import Split, splits_in_time
from rulebox.learn.folds import later_folds
from rulebox.learn.series import drifts, find_dependence, room_for_chance
from rulebox.learn.training import Training
from rulebox.measure.rows import as_times
from rulebox.rules import InputError
from tests.learn.samples import notes
from tests.report.cases import Page

DETECTORS = [BoxDetector, SphereDetector]


def sensors(rows, memory=0.0, seed=0, names="abc"):
    """Stationary AR(1) columns of unit variance."""
    noise = np.random.default_rng(seed).normal(size=(rows + 500, len(names)))
    values = lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)[500:]
    return pd.DataFrame(values, columns=list(names))


def training(frame, codes=None, times=None):
    columns = infer_columns(frame)
    codes = np.zeros(len(frame), dtype=np.intp) if codes is None else np.asarray(codes)
    return Training(columns, tuple(range(codes.max() + 1)), codes, columns.names, times=times)


def dependent_columns(rows):
    return find_dependence(rows).columns


def test_a_fold_holds_only_rows_later_than_its_own_class_trained_on():
    times = np.random.default_rng(0).integers(40, size=300)
    classes = (times > 25).astype(np.intp)
    folds = later_folds(times, classes)
    assert len(folds) == 5
    for train, held in folds:
        for code in set(classes[held]):
            assert times[train][classes[train] == code].max() < min(
                times[held][classes[held] == code]
            )


@pytest.mark.parametrize("method", DETECTORS)
@pytest.mark.slow
def test_slow_sensors_keep_their_coverage_on_later_rows(method):
    timed, plain, caught = [], [], []
    for seed in range(3):
        rows = sensors(6000, 0.99, seed, "abcde")
        model = method(coverage=0.99, max_rules=2).fit(rows[:1000])
        assert "tested on later blocks" in notes(model) and "--independent" in notes(model)
        timed.append(model.rules_.accepts(rows[1000:]).mean())
        caught.append(1 - model.rules_.accepts(rows[1000:].assign(a=12.0)).mean())
        model = method(coverage=0.99, max_rules=2, independent=True).fit(rows[:1000])
        plain.append(model.rules_.accepts(rows[1000:]).mean())
        assert not model.rules_.provenance.coverage.by_block
    assert np.mean(plain) < 0.9 and np.mean(timed) > 0.96 and np.mean(caught) > 0.9


@pytest.mark.parametrize("method", DETECTORS)
def test_a_steady_column_does_not_pay_for_a_drifting_one(method):
    rows = sensors(1200)
    rows["b"] += np.arange(1200) / 50
    model = method(coverage=0.99, max_rules=1).fit(rows[:1000], time=np.arange(1000))
    assert "Drift in 'b':" in notes(model) and "too wide to catch much in 'b'." in notes(model)
    assert model.rules_.accepts(rows[1000:]).mean() > 0.97
    assert model.rules_.accepts(rows[800:1000].assign(a=5.0)).mean() < 0.05


@pytest.mark.parametrize("method", DETECTORS)
def test_each_block_is_judged_by_rules_that_never_saw_it(method):
    rows = sensors(500)
    rows.loc[400:, "a"] += 30
    model = method(max_rules=1).fit(rows, time=np.arange(500))
    coverage = model.rules_.provenance.coverage
    assert [block.label for block in coverage.by_block][::4] == ["250 to 299", "450 to 499"]
    assert coverage.by_block[3].estimate == 0 and coverage.by_block[1].estimate > 0.8
    assert coverage.high - coverage.low > 0.5
    assert "0.0% of the block 400 to 449 was accepted" in notes(model)


@pytest.mark.parametrize("method", DETECTORS)
def test_rules_that_coverage_makes_useless_say_so(method):
    rows = sensors(400) * np.geomspace(1, 3, 400)[:, None] + np.geomspace(1, 1e3, 400)[:, None]
    assert "too wide to catch much" in notes(method(max_rules=1).fit(rows, time=np.arange(400)))
    assert notes(method(max_rules=1).fit(sensors(400), time=np.arange(400))) == ""


@pytest.mark.parametrize("method", DETECTORS)
def test_the_order_of_rows_does_not_matter(method):
    rows, days = sensors(200, 0.5), np.datetime64("2026-01-01") + np.arange(200) // 4
    rows.loc[17, "a"] = 9
    order = np.random.default_rng(0).permutation(200)
    first = method(max_rules=1, contamination=0.005).fit(rows, time=days)
    second = method(max_rules=1, contamination=0.005).fit(rows.iloc[order], time=days[order])
    assert first.rules_.rules == second.rules_.rules
    assert first.set_aside_.tolist() == order[second.set_aside_].tolist() == [17]


def test_time_is_not_blamed_for_what_a_limit_rejects():
    model = BoxDetector(max_rules=1, limits={"a": (-1, 1)}).fit(sensors(600), time=np.arange(600))
    assert model.rules_.provenance.coverage.estimate < 0.75 and "Later rows" not in notes(model)


def test_one_episode_in_one_sensor_does_not_widen_the_others():
    rows = sensors(1000)
    rows.loc[900:914, "b"] += 6
    rules = BoxDetector(coverage=0.99, max_rules=1).fit(rows, time=np.arange(1000)).rules_
    assert rules.accepts(rows[900:915]).mean() > 0.5
    assert not rules.accepts(rows[:50].assign(a=5.0)).any()


def test_a_slow_whole_number_may_pass_the_value_on_which_it_lingered():
    rows = sensors(900).assign(a=50 + np.arange(900) // 100, lit=np.arange(900) // 70 % 2)
    rules = BoxDetector(max_rules=1).fit(rows, time=np.arange(900)).rules_
    bounds = {each.feature: (each.low, each.high) for each in rules.rules[0].region.conditions}
    assert bounds["a"][1] > 58 and bounds["lit"] == (0, 1)


def test_a_relation_that_stops_holding_is_left_out():
    rows = sensors(600, names="abcde")
    rows["b"] = 2 * rows.a + 0.1 * rows.b
    rows["d"] = np.where(np.arange(600) < 330, 3 * rows.c, 0) + 0.1 * rows.d
    found = [
        {frozenset(set(f.name) & set("abcd")) for f in model.rules_.derived_features}
        for time in (None, np.arange(600))
        for model in [SphereDetector(relations=True, max_rules=1).fit(rows, time=time)]
    ]
    assert found == [{frozenset("ab"), frozenset("cd")}, {frozenset("ab")}]


@pytest.mark.parametrize("method", DETECTORS)
def test_modes_that_recur_keep_their_rules(method):
    rows, time = sensors(600), np.arange(600)
    rows[["a", "b"]] += 20.0 * (time % 2)[:, None]
    rules = method(max_rules=2).fit(rows, time=time).rules_
    assert len(rules) == 2 and not rules.accepts(rows.assign(a=10.0, b=10.0)).any()


def test_a_block_has_no_say_in_the_number_of_rules_that_it_is_tried_on():
    rows, time = sensors(1000), np.arange(1000)
    rows[["a", "b"]] += np.where(time >= 900, 10.0, 20.0 * (time % 2))[:, None]
    model = SphereDetector(coverage=0.99, max_rules=3)
    earlier = model.fit(rows[:900], time=time[:900]).rules_
    rules = model.fit(rows, time=time).rules_
    # The last block falls between the two modes, which rules out several rules.
    assert len(rules) == 1
    assert rules.provenance.coverage.by_block[-1].estimate == earlier.accepts(rows[900:]).mean()


def test_classes_that_follow_one_another_are_each_tested_on_their_later_rows():
    rows, time = sensors(40), np.arange(40) // 10
    model = SphereClassifier(max_rules_per_class=1).fit(
        rows.assign(c=rows.c + 30 * (time < 2)), np.where(time < 2, "old", "new"), time=time
    )
    by_class = model.rules_.provenance.coverage.by_class
    assert [(each.label, each.rows) for each in by_class] == [("new", 10), ("old", 10)]


def test_only_columns_that_move_get_more_room():
    rows = sensors(2000).assign(b=sensors(2000, 0.99).a, c=0.1)
    timed = training(rows, times=np.arange(2000))
    assert drifts(timed, "abc") == pytest.approx([0, 0.9, 0], abs=0.4)
    steady, slow, constant = room_for_chance(timed, "abc", 0.99)
    assert steady < 1.01 and 1.3 < slow < 2 and constant == 1


def test_independent_rows_are_never_taken_for_a_series():
    for seed in range(20):
        random = np.random.default_rng(seed)
        rows = sensors(size := (40, 300, 2000)[seed % 3], seed=seed)
        rows = rows.assign(b=rows.a + 0.2 * rows.b, flag=random.random(size) < 0.01)
        rows = rows.assign(flag=rows.flag * 1.0, step=random.integers(3, size=size) * 1.0)
        lines = rows.assign(line=np.where(rows.step > 0, "x", "y"), c=rows.c + 9 * (rows.step > 0))
        for table in (rows, rows.sort_values("a"), rows.sort_values(["step", "c"])):
            assert dependent_columns(training(table)) == []
        by_line = lines.drop(columns="step").sort_values("line")
        assert dependent_columns(training(by_line.drop(columns="line"), by_line.line == "y")) == []
        assert size < 300 or dependent_columns(training(by_line)) == []


def test_kinds_of_row_that_take_turns_or_follow_one_another_are_no_series():
    rows = sensors(600)
    assert find_dependence(training(rows.assign(a=rows.a + 9 * (rows.index % 3)))) == ([], [])
    products = rows.assign(a=rows.a + 12 * (rows.index // 200))
    model = BoxDetector().fit(products)
    assert len(model.rules_) == 3 and "the level of 'a' jumps a few times" in notes(model)
    lots = np.random.default_rng(0).normal(0, 3, 20)[rows.index // 30]
    assert dependent_columns(training(rows.assign(a=rows.a + lots))) == ["a"]


def test_a_shuffled_series_is_put_in_the_order_of_its_dates(cli):
    rows = sensors(6000, 0.99).assign(taken=pd.date_range("2026-01-01", periods=6000, freq="h"))
    shuffled, later = rows[:1500].sample(frac=1, random_state=0), rows[1500:]
    shuffled.to_csv("rows.csv", index=False)
    assert "In the order of 'taken', rows resemble" in cli("fit", "rows.csv", "-o", "m.json").out
    assert "later" not in cli("fit", "rows.csv", "--independent", "-o", "plain.json").out
    assert load_rules("plain.json").accepts(later).mean() < 0.75
    assert load_rules("m.json").accepts(later).mean() > 0.92
    for table in (shuffled.set_index("taken"), shuffled.astype({"taken": str})):
        assert BoxDetector(max_rules=1).fit(table).rules_.accepts(later).mean() > 0.92
    refused = cli("fit", "rows.csv", "--independent", "--time", "taken", "-o", "m.json")
    assert "leave out --independent" in refused.err


def test_a_pump_that_ran_four_hours_leaves_rules_that_accept_the_rest():
    rows = sensors(1500, 0.8).assign(running=0.0, flow=0.0)
    rows.loc[900:903, ["running", "flow"]] = [[1, 4.1], [1, 4.4], [1, 3.9], [1, 4.2]]
    model = BoxDetector(coverage=0.99, relations=True, max_rules=1).fit(rows, time=rows.index)
    assert model.rules_.accepts(rows).mean() > 0.98
    assert model.rules_.provenance.coverage.estimate > 0.97


def test_a_series_is_noticed_beside_a_clock_and_among_machines_that_take_turns():
    rows = sensors(900).assign(b=sensors(900, 0.95).a)
    assert dependent_columns(training(rows)) == ["b"]
    assert dependent_columns(training(rows.assign(hours=np.arange(900) / 7))) == ["b"]
    turns = sensors(300, 0.95).to_numpy().ravel()
    assert dependent_columns(training(rows.assign(b=turns))) == ["b"]
    assert dependent_columns(training(rows.assign(b=rows.c + np.arange(900) / 150))) == ["b"]


@pytest.mark.parametrize(
    "time",
    [
        ["2026-01-06", "2026-01-05 10:00", "2026-02-01"],
        ["2026-01-05T10:00Z", "2026-01-05T11:00+02:00", "2026-01-05T10:01Z"],
        pd.Series(pd.to_datetime(["2026-01-06", "2026-01-05", "2026-02-01"], utc=True)),
        pd.Series(pd.PeriodIndex(["2026-02", "2026-01", "2026-03"], freq="M")),
        pd.to_timedelta([2, 1, 3], unit="h"),
        pd.Series([2, 1, 10], dtype="Int64"),
        ["2", "1", "10"],
        ["2026-W02", "2026-W01", "2026-W10"],
    ],
)
def test_times_sort_as_they_are_meant(time):
    assert np.argsort(as_times(time, 3)).tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("time", "message"),
    [
        (np.arange(5), "one value for each of the 30 rows"),
        (["01/02/2026"] * 30, "may not sort in time order"),
        ([f"lot {n}" for n in range(30)], "may not sort in time order"),
        ([None] * 20 + [1] * 10, "20 of the 30 rows have no time"),
    ],
)
def test_times_that_give_no_order_are_refused(time, message):
    with pytest.raises(InputError, match=message):
        SphereDetector().fit(sensors(30), time=time)


def test_too_little_time_is_said_and_a_method_without_folds_refuses_it():
    model = SphereDetector().fit(sensors(50), time=np.r_[np.nan, np.zeros(49)])
    assert "without regard to time" in notes(model) and "missing in 1 row" in notes(model)
    with pytest.raises(InputError, match="cannot calibrate on later rows"):
        GalaxyClassifier().fit(sensors(50), np.arange(50) % 2, time=np.arange(50))


def test_evaluation_in_time_tests_on_later_rows():
    times, codes = np.arange(100)[::-1], np.arange(100) % 10 // 9
    drawn = Split(np.array([0]), np.array([9, 19, 1]), np.array([29, 99]))
    splits = list(splits_in_time(drawn, times, codes, 2))
    assert [len(split.train) for split in splits] == [45, 68]
    assert [split.outliers.tolist() for split in splits] == [[99], [29, 99]]
    for split in splits:
        assert times[split.train].max() < times[split.test[:-2]].min()
        assert split.test[-2:].tolist() == [9, 19]

    rows, labels = sensors(300), np.arange(300) % 2
    rows = rows.assign(a=rows.a + 20 * labels, b=rows.b + 50 * (np.arange(300) > 200))
    options = {"n_splits": 2, "n_draws": 1, "baselines": False, "time": np.arange(300)}
    result = evaluate(SphereClassifier(max_rules_per_class=1), rows, labels, **options)
    assert result.in_time and 0.55 < result["SphereClassifier"].mean["coverage"] < 0.7


def in_month(month):
    at = pd.date_range(f"2024-{month}-01", periods=200, freq="3h")
    return sensors(200, seed=month).assign(at=at, year=at.year, month=at.month, d=at.day)


@pytest.mark.parametrize("detector", DETECTORS)
@pytest.mark.parametrize("form", ["timestamps", "text", "index", "time"])
def test_rules_from_a_frame_of_april_accept_may(detector, form):
    april, may = in_month(4), in_month(5)
    time = april.pop("at") if form == "time" else None
    if form == "text":
        april, may = (rows.assign(at=rows["at"].dt.strftime("%Y-%m-%d")) for rows in (april, may))
    elif form == "index":
        april = april.set_index("at")
    model = detector(max_rules=1).fit(april, time=time)
    assert {feature.name for feature in model.rules_.used_features} == {*"abc"}
    assert "'year', 'month', 'd', since later rows" in notes(model)
    assert model.rules_.accepts(may).mean() > 0.85


@pytest.mark.parametrize("spelling", ["%m/%d/%Y", "%d %B %Y", "%b-%Y", "%Y-%m", "%Y-W%W"])
def test_dates_in_other_spellings_are_no_categories_but_times_of_day_are(spelling):
    april, may = (
        rows[[*"abc"]].assign(
            when=rows["at"].dt.strftime(spelling), start=rows["at"].dt.strftime("%H:%M")
        )
        for rows in (in_month(4), in_month(5))
    )
    model = BoxDetector(max_rules=1).fit(april)
    assert {feature.name for feature in model.rules_.used_features} == {*"abc", "start"}
    assert "do not use 'when'" in notes(model)
    assert model.rules_.accepts(may).mean() > 0.85


def test_the_part_of_a_date_stays_if_it_is_asked_for(cli):
    rules = BoxDetector(max_rules=1, limits={"d": (1, 31)}).fit(in_month(4)).rules_
    assert {feature.name for feature in rules.used_features} == {*"abcd"}
    in_month(4).to_csv("april.csv", index=False)
    cli("fit", "april.csv", "--number", "d", "--max-rules", 1, "-o", "m.json")
    assert {feature.name for feature in load_rules("m.json").used_features} == {*"abcd"}


def test_a_dict_is_evaluated_without_its_dates_as_a_frame_is(brief_tuning):
    rows = pd.concat([in_month(month) for month in (4, 5, 6)], ignore_index=True)
    labels = np.arange(len(rows)) % 10 == 0
    rows = rows.assign(a=rows.a + 20 * labels, at=rows["at"].dt.strftime("%Y-%m-%d"))
    options = {"n_splits": 2, "n_draws": 1, "baselines": False, "time": np.arange(len(rows))}
    as_frame, as_dict = (
        evaluate(BoxDetector(max_rules=1), X, labels, target=False, **options)["BoxDetector"].mean
        for X in (rows, rows.to_dict("list"))
    )
    assert as_dict == as_frame and as_dict["coverage"] > 0.85


def test_a_frame_of_nothing_but_a_date_and_its_parts_is_refused():
    with pytest.raises(InputError, match="no column to learn from beside the dates"):
        BoxDetector().fit(in_month(4).drop(columns=[*"abc"]))


def test_the_commands_take_time_and_by_together(cli):
    rows = sensors(400, 0.5).assign(
        taken=pd.date_range("2026-01-13", periods=400, freq="h").strftime("%d/%m/%Y %H:%M"),
        machine=[*"AB"] * 200,
        state=["ok"] * 390 + ["hot"] * 10,
    )
    rows.loc[390:, "a"] += 15
    rows.sample(frac=1, random_state=0).to_csv("rows.csv", index=False)
    rows[:390].drop(columns="state").to_csv("normal.csv", index=False)
    options = "--time", "taken", "--method", "sphere", "--max-rules", 1
    ran = cli("fit", "normal.csv", *options, "-o", "m.json")
    assert "of 195 later rows accepted" in ran.out
    first = load_rules("m.json").provenance.coverage.by_block[0]
    assert first.label == "2026-01-21 03:00 to 2026-01-22 17:00"
    assert f"on rules learned before it: {first.estimate:.1%}, " in ran.out
    assert "Block of time" in Page(to_html(load_rules("m.json"))).text["acceptance"]
    ran = cli("fit", "normal.csv", *options, "--by", "machine", "-o", "m.json")
    assert "For each value of machine:" in ran.out and "By block of time" in ran.out
    options += "--label", "state", "--target", "ok"
    ran = cli("evaluate", "rows.csv", *options, "--by", "machine", "--folds=2", "--format=json")
    result = json.loads(ran.out)
    assert (result["in_time"], result["n_splits"]) == (True, 2)
