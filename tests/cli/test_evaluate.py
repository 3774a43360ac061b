import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import IsolationForest

import rulebox

pytestmark = pytest.mark.usefixtures("brief_tuning")

QUICK = ("--label", "species", "--draws", 1)
OPEN_SET = (*QUICK, "--folds", 2)
ONE_CLASS = (*QUICK, "--target", "setosa")


@pytest.fixture(autouse=True)
def small_forest(monkeypatch):
    """The baseline's hundred trees would take most of the time."""
    forest = partial(IsolationForest, n_estimators=10)
    monkeypatch.setattr("rulebox.evaluation.baselines.IsolationForest", forest)


def methods(ran):
    assert ran.code == 0, ran.err
    return {method["name"]: method for method in json.loads(ran.out)["methods"]}


def test_json_holds_the_figures_that_the_library_gives(cli, iris):
    options = ("--method", "sphere", "--coverage", 0.8, "--known-outliers", 5, "--seed", 3)
    found = methods(cli("evaluate", "iris.csv", *ONE_CLASS, *options, "--format", "json"))
    expected = rulebox.evaluate(
        {"sphere": rulebox.SphereDetector(coverage=0.8, random_state=3)},
        iris.drop(columns="species"),
        iris.species,
        target="setosa",
        known_outliers=5,
        n_draws=1,
        random_state=3,
    )
    assert {n: m["mean"] for n, m in found.items()} == {m.name: m.mean for m in expected.methods}


def test_a_fault_that_only_a_check_of_dates_can_see_is_caught(cli):
    rng = np.random.default_rng(0)
    made = pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.integers(300, size=300), "D")
    is_fault = np.arange(300) % 10 == 0
    waits = pd.to_timedelta(np.where(is_fault, -1, 1) * rng.integers(1, 9, size=300), "D")
    table = {"made": made, "sent": made + waits, "weight": rng.normal(size=300)}
    pd.DataFrame(table | {"state": np.where(is_fault, "bad", "ok")}).to_csv("o.csv", index=False)
    options = ("--label", "state", "--target", "ok", "--draws", 1, "--format", "json")
    found = methods(cli("evaluate", "o.csv", *options))
    assert {"box", "sphere", "density-box"} <= found.keys()
    assert found["box"]["mean"]["auroc"] > 0.95 > 0.8 > found["kNN"]["mean"]["auroc"]


def test_the_table_shows_every_suitable_method_beside_always_unknown(cli, iris):
    ran = cli("evaluate", "iris.csv", *OPEN_SET)
    lines = [" ".join(line.split()) for line in ran.out.splitlines()]
    assert lines[0] == "33% of the classes are left out of training. Means of 2 splits."
    assert [line.split()[0] for line in lines[4:8]] == ["box", "sphere", "galaxy", "Baselines"]
    assert "always unknown 0.500 ± 0.000 0.0% 100.0% - -" in lines
    assert "always unknown 0.0% - 0.333 0.222 0.667" in lines
    assert max(map(len, ran.out.splitlines())) <= 80


def test_categories_and_missing_values_skip_only_the_methods_that_cannot_take_them(cli, iris):
    iris.iloc[::9, 0] = np.nan
    iris.assign(site=["north", "south", None] * 50).to_csv("mixed.csv", index=False)
    ran = cli("evaluate", "mixed.csv", *OPEN_SET, "--format", "json")
    assert list(methods(ran))[:3] == ["box", "sphere", "nearest row"]
    assert methods(ran)["sphere"]["mean"]["coverage"] > 0.9
    assert "skipped galaxy: " in ran.err and "'site'" in ran.err

    asked = cli("evaluate", "mixed.csv", *OPEN_SET, "--method", "box", "--method", "galaxy")
    assert (asked.code, asked.out) == (2, "")
    assert "Error: galaxy: " in asked.err


def test_a_method_that_cannot_honour_an_option_is_skipped_unless_asked_for(cli, iris):
    ran = cli("evaluate", "iris.csv", *OPEN_SET, "--param", "softening=0.2", "--format", "json")
    assert [name for name, m in methods(ran).items() if not m["is_baseline"]] == ["galaxy"]
    assert "skipped box" in ran.err


@pytest.mark.parametrize(
    ("name", "options", "content"),
    [
        ("plot.PNG", OPEN_SET, b"\x89PNG"),
        ("plot.svg", OPEN_SET, b"Rows of left-out classes accepted"),
        ("plot.svg", (*OPEN_SET, "--openness", 0), b"Accuracy"),
        ("plot.pdf", ONE_CLASS, b"%PDF"),
    ],
)
def test_the_plot_and_the_table_go_to_their_files(cli, iris, name, options, content):
    ran = cli("evaluate", "iris.csv", *options, "--method", "box", "--plot", name, "-o", "t.txt")
    assert (ran.code, ran.out) == (0, "")
    assert content in Path(name).read_bytes()
    assert "always unknown" in Path("t.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((*ONE_CLASS, "--openness", 0.5), "without --target"),
        ((*ONE_CLASS, "--method", "galaxy"), "learns several classes"),
        ((*ONE_CLASS, "--known-outliers", 100), "no outlier to test on"),
        ((*QUICK, "--known-outliers", 5), "name it with --target"),
        ((*QUICK, "--target", "rose"), "rose"),
        ((*QUICK, "--openness", 50), "share of the classes"),
        ((*QUICK, "--coverage", 95), "coverage is a share"),
        ((*QUICK, "--method", "forest"), "no method 'forest'"),
        ((*QUICK, "--method", "galaxy", "--coverage", 0.9), "cannot honour --coverage"),
        ((*QUICK, "--param", "depth=3"), "NAME=VALUE"),
        ((*QUICK, "--plot", "plot.jpg"), ".png, .svg or .pdf"),
        ((*QUICK, "--plot", "a.svg", "-o", "a.svg"), "its own file"),
        ((*QUICK, "-o", "iris.csv"), "also an input"),
        (("--label", "kind"), "kind"),
    ],
)
def test_bad_input_gets_one_message(cli, iris, options, cause):
    ran = cli("evaluate", "iris.csv", *options)
    assert (ran.code, ran.out, ran.err.count("Error: ")) == (2, "", 1)
    assert cause in ran.err.partition("Error: ")[2]
    pd.testing.assert_frame_equal(pd.read_csv("iris.csv"), iris)


def test_limits_reach_the_method_that_takes_them(cli, iris):
    limit = ("--limit", "sepal_length=:5", "--format", "json")
    found = methods(cli("evaluate", "iris.csv", *ONE_CLASS, *limit))
    assert "sphere" not in found and found["box"]["mean"]["coverage"] < 0.8


def test_a_parameter_set_twice_is_refused(cli, iris):
    twice = ("--method", "box", "--coverage", 0.9, "--param", "coverage=0.5")
    assert "already set" in cli("evaluate", "iris.csv", *ONE_CLASS, *twice).err
