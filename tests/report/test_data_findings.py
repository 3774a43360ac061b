"""Broken and shifted columns, training rows, gaps in the feed and frozen sensors."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rulebox import to_html, to_rules
from rulebox.measure import periods
from rulebox.measure import rows as batches
from rulebox.report.findings import findings
from rulebox.rules import Box, Categories, Coverage, Interval, derived_feature, parse_formula
from tests.generated import rule_set
from tests.report.cases import Page, answers, learned, measured

HOUR = np.timedelta64(3600, "s")
MONDAY = np.datetime64("2026-01-05T00:00", "s")


def readings(rows, seed, flags=0.06):
    rng = np.random.default_rng(seed)
    return {
        "heat": rng.normal(size=rows),
        "load": rng.normal(size=rows).round(1),
        "count": rng.poisson(1, rows).astype(float),
        "flag": (rng.random(rows) < flags).astype(float),
        "line": rng.choice(["a", "b", "c"], rows).astype(object),
    }


TRAINING = readings(2000, 0)
WIDE = [Interval(name, -9.0, 9.0, or_missing=True) for name in ("load", "count", "flag")]
BOX = Box((Interval("heat", -2.6, 2.6), *WIDE, Categories("line", ("a", "b", "c"))))
RULES = learned([("normal", BOX)], TRAINING, coverage=Coverage(0.99, 2000, 0.99, 0.985, 0.994))


def hours(rows):
    return MONDAY + np.arange(rows) * HOUR


@pytest.mark.parametrize("reference", [None, TRAINING], ids=["stored", "rows"])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("load", lambda X: X["load"] + 0.8),
        ("load", lambda X: X["load"] / 3),
        ("count", lambda X: X["count"] + 1),
        ("flag", lambda X: readings(600, 2, flags=0.4)["flag"]),
        ("line", lambda X: np.where(X["heat"] > -0.5, "a", X["line"])),
    ],
)
def test_a_column_that_shifts_inside_the_rules_is_named(name, change, reference):
    X = readings(600, 1)
    assert answers(RULES, X, reference=reference)[1]["drift"].answer == "no concern"
    found = answers(RULES, X | {name: change(X)}, reference=reference)[1]["drift"]
    assert found.answer == "concern" and f"is large for {name} (" in found.text


def test_the_index_against_reference_rows_is_that_of_their_deciles():
    X = readings(600, 1) | {"heat": readings(600, 1)["heat"] + 0.5}
    edges = np.sort(TRAINING["heat"])[199:1800:200]
    now = np.bincount(np.searchsorted(edges, X["heat"])) / 600
    top = measured(RULES, X, reference=TRAINING).column_shifts[0]
    assert (top.name, top.index) == (
        "heat",
        pytest.approx(sum((now - 0.1) * np.log(now / 0.1)), rel=0.02),
    )


@pytest.mark.parametrize(("name", "value"), [("load", np.nan), ("load", 0.0), ("line", "a")])
def test_an_empty_or_constant_column_is_broken(name, value):
    verdict, found = answers(RULES, readings(200, 1) | {name: np.full(200, value)})
    assert verdict == "concerns" and f"The column {name} " in found["broken-input"].text


@pytest.mark.parametrize(
    ("column", "value", "answer"),
    [(0, np.nan, "concern"), (0, 0.0, "concern"), (1, 0.0, "cannot judge")],
)
def test_without_a_reference_a_column_is_broken_if_the_model_relies_on_it(column, value, answer):
    X = np.random.default_rng(0).normal(size=(300, 2))
    rules = to_rules(make_pipeline(StandardScaler(), LogisticRegression()).fit(X, X[:, 0] > 0))
    X[:, column] = value
    assert answers(rules, X)[1]["broken-input"].answer == answer


@pytest.mark.parametrize(
    ("trained", "tested", "move", "answer"),
    [
        (0.15, 0.0, 0, "no concern"),
        (0.15, 0.0, 1.5, "concern"),
        (0.6, 0.6, 0, "no concern"),
        (0.6, 0.0, 0, "cannot judge"),
    ],
)
def test_faults_among_the_training_rows_are_no_shift(trained, tested, move, answer):
    def with_faults(rows, seed, share):
        X, faulty = readings(rows, seed), np.arange(rows) < share * rows
        return X | {"heat": X["heat"] + 9 * faulty}, np.where(faulty, "outlier", "normal")

    coverage = RULES.provenance.coverage
    rules = learned([("normal", BOX)], *with_faults(2000, 0, trained), coverage)
    X, y = with_faults(1000, 1, tested)
    assert answers(rules, X | {"load": X["load"] + move}, y)[1]["drift"].answer == answer


def test_a_rare_flag_may_be_constant_in_a_few_rows():
    assert answers(RULES, readings(40, 1, flags=0))[1]["broken-input"].answer == "no concern"


def test_part_of_the_training_table_is_known_by_its_stored_quantiles():
    part = {name: column[:1500] for name, column in TRAINING.items()}
    assert answers(RULES, part, ["normal"] * 1500)[1]["training-rows"].finding.id == "training-rows"
    assert answers(RULES, readings(1500, 1), ["normal"] * 1500)[1]["training-rows"].finding is None


def newness(training, X):
    rules = learned([("normal", Box(tuple(Interval(n, -9.0, 9.0) for n in training)))], training)
    return answers(rules, X, ["normal"] * len(X["x0"]))[1]["training-rows"].answer


@pytest.mark.parametrize("seed", range(3))
def test_rounded_rows_are_shown_to_be_new_by_the_ends_of_their_columns(seed):
    table = np.random.default_rng(seed).normal(size=(10, 2000)).round(2)
    training, new, old = (
        {f"x{at}": column[rows] for at, column in enumerate(table)}
        for rows in (slice(1000), slice(1000, None), slice(500))
    )
    assert (newness(training, new), newness(training, old)) == ("no concern", "cannot judge")


def test_a_small_part_of_a_large_training_table_is_not_taken_for_new():
    column = np.random.default_rng(0).normal(size=3000)
    assert newness({"x0": column}, {"x0": column[:100]}) == "cannot judge"


def test_a_sound_unlabelled_run_says_what_it_shows():
    X, time = readings(1440, 1), hours(1440)
    assert [each.id for each in findings(measured(RULES, X, time=time))] == ["no-labels"]
    page = Page(to_html(RULES, X, time=time, dialect="sqlite", lime=False))
    assert "No lasting shift in the rejection rate In 60 days" in page.text["verdict"]
    assert [*page.text][:4] == ["verdict", "summary", "monitoring", "owner-and-purpose"]


@pytest.mark.parametrize("slots", [100_000, 200])
@pytest.mark.parametrize("unit", ["s", "D"])
def test_frozen_sensors_and_a_missing_week_are_found_in_any_order(monkeypatch, slots, unit):
    monkeypatch.setattr(periods, "_MOST_SLOTS", slots)
    monkeypatch.setattr(batches, "_BATCH_ROWS", 500)
    X, time = readings(1440, 1), hours(1440).astype(f"datetime64[{unit}]")
    for name in ("heat", "load"):
        X[name][240:360] = X[name][240]
    kept = np.random.default_rng(0).permutation(np.r_[:720, 888:1440])
    found = answers(RULES, {name: X[name][kept] for name in X}, time=time[kept])[1]
    assert "Nothing changed in heat and load from 2026-01-15" in found["frozen-column"].text
    assert "no row from 2026-02-03" in found["feed-gap"].text
    assert found["frozen-column"].answer == found["feed-gap"].answer == "concern"


def test_nights_weekends_and_a_usual_rest_are_no_finding_but_a_lost_week_among_them_is():
    time = MONDAY + np.arange(42 * 96) * HOUR // 4
    day, hour = np.divmod(np.arange(len(time)) // 4, 24)
    X = readings(len(time), 1)
    X["load"] = np.where(hour < 12, 0.0, X["heat"])
    rules = learned([("normal", BOX)], X)
    working = (day % 7 < 5) & (hour >= 8) & (hour < 17)
    for kept, gap in ((day >= 0, False), (working, False), (working & (day // 7 != 2), True)):
        found = answers(rules, {name: X[name][kept] for name in X}, time=time[kept])[1]
        assert found["frozen-column"].answer == "no concern"
        assert found["feed-gap"].answer == ("concern" if gap else "no concern")


def test_a_machine_that_falls_silent_has_a_gap_while_the_others_report():
    boxes = [Box((Categories("line", (name,), selects=True), BOX.conditions[0])) for name in "abc"]
    X, time = readings(2000, 1), hours(2000)
    X["line"][1500:] = np.resize(["a", "b"], 500)
    found = answers(learned([("normal", box) for box in boxes], TRAINING), X, time=time)[1]
    assert "There is no row for 'c' from 2026-03-0" in found["feed-gap"].text


@pytest.mark.parametrize(("column", "move"), [("power", 2.0), ("flow", -5.0), ("flow", 5.0)])
def test_a_shift_through_a_relation_names_the_column_that_moved(column, move):
    gap = derived_feature(
        "flow - 2.5 * power", parse_formula("flow - 2.5 * power", ["flow", "power"])
    )
    rules = rule_set([("ok", Box((Interval(gap.name, -2.0, 2.0),)))], ["flow", "power", gap])
    rng = np.random.default_rng(0)
    X = {"flow": rng.normal(50, 8, 1440)}
    X["power"] = 0.4 * X["flow"] + rng.normal(0, 0.3, 1440)
    X[column][1000:] += move
    shift = answers(rules, X, time=hours(1440))[1]["lasting-shift"]
    assert f"Main reasons: {column} (" in shift.text and gap.name not in shift.text
