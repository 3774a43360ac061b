import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import rulebox
from tests.learn.samples import orders

pytestmark = pytest.mark.usefixtures("brief_tuning")

FEATURES = ["sepal_length", "sepal_width", "petal_length", "petal_width"]


@pytest.mark.parametrize(
    ("options", "estimator", "labels"),
    [
        ("--ignore species", "BoxDetector", {"normal"}),
        ("--label species", "BoxClassifier", {"setosa", "versicolor", "virginica"}),
        ("--label species --target setosa", "BoxDetector", {"setosa"}),
        ("--label species --target setosa --method sphere", "SphereDetector", {"setosa"}),
        ("--label species --target setosa --method density-box", "DensityBoxDetector", {"setosa"}),
        ("--label species --method sphere", "SphereClassifier", {*load_iris().target_names}),
        ("--label species --method galaxy", "GalaxyClassifier", {*load_iris().target_names}),
    ],
)
def test_the_options_choose_the_estimator_and_both_files_hold_its_rules(
    cli, iris, options, estimator, labels
):
    for output in ("model.pkl", "rules.json"):
        assert cli("fit", "iris.csv", *options.split(), "-o", output).code == 0
    model = pickle.loads(Path("model.pkl").read_bytes())
    assert type(model) is getattr(rulebox, estimator)
    assert set(model.rules_.labels) == labels
    assert model.rules_ == rulebox.load_rules("model.pkl") == rulebox.load_rules("rules.json")
    assert len(model.predict(iris[FEATURES])) == 150


def test_the_printed_coverage_and_false_alarms_are_the_stored_estimate(cli, iris):
    ran = cli("fit", "iris.csv", "--label", "species", "--coverage", 0.9, "-o", "m.json")
    coverage = rulebox.load_rules("m.json").provenance.coverage
    text = " ".join(ran.out.split())
    assert f"90% was asked for; {coverage.estimate:.1%} of {coverage.rows} held-out rows" in text
    assert f"about {round(100_000 * (1 - coverage.estimate)):,} false alarms" in text
    assert "would need" not in text
    for each in coverage.by_class:
        assert f"{each.label} {each.estimate:.1%} of {each.rows} held-out rows" in text


def test_the_coverage_comes_before_the_checks_and_a_long_list_keeps_the_broken_ones(cli):
    table = orders(400)
    table.loc[:1, "total"] += 1
    table.to_csv("orders.csv", index=False)
    out = cli("fit", "orders.csv", "--coverage", 0.99, "--max-rules", 1, "-o", "m.json").out
    checks = rulebox.load_rules("m.json").checks
    assert out.index("Coverage:") < out.index(f"It found {len(checks)} checks")
    assert "A coverage of 99.9% would need 999 held-out rows." in out
    assert "total = net + tax + freight, to within 0.005 (2)" in out
    assert f"and {len(checks) - 10} more" in out and len(out.splitlines()) <= 30


def test_the_left_out_share_is_that_of_a_model_that_never_saw_the_class(cli, iris):
    ran = cli("fit", "iris.csv", "--label", "species", "--method", "sphere", "-o", "m.pkl")
    known, unknown = iris[:100], iris[100:]
    model = rulebox.SphereClassifier().fit(known[FEATURES], known.species)
    share = np.mean(model.predict(unknown[FEATURES]) == "unknown")
    assert re.search(rf"virginica +{share:.1%} of 50 rows rejected", ran.out)


@pytest.mark.parametrize(("options", "named"), [(["--id", "key"], "k7"), ([], "8")])
def test_rows_set_aside_are_listed_by_key_or_number(cli, iris, options, named):
    table = iris[:50][FEATURES].assign(**{"key": [f"k{n}" for n in range(50)]} if options else {})
    table.loc[7, FEATURES] = [6.3, 2.2, 2.4, 0.9]
    table.to_csv("dirty.csv", index=False)
    ran = cli("fit", "dirty.csv", "--contamination", 0.02, *options, "-o", "m.pkl")
    assert ran.out.split("Set aside as suspect: 1 row")[1].split()[-1] == named


def test_a_limit_bounds_the_rules_whatever_its_column_is_called(cli, iris):
    iris[:50][FEATURES].rename(columns={"sepal_length": "a=b"}).to_csv("t.csv", index=False)
    assert cli("fit", "t.csv", "--limit", "a=b = :5.6", "-o", "m.json").code == 0
    conditions = [c for c in rulebox.load_rules("m.json").conditions if c.feature == "a=b"]
    assert max((c.high, c.high_is_limit) for c in conditions) == (5.6, True)


def test_the_printed_count_of_conditions_keeps_to_the_budget(cli):
    random = np.random.default_rng(0)
    rows = random.normal(size=(600, 8))
    rows[:, 0] += 20 * random.integers(3, size=600)
    pd.DataFrame(rows, columns=list("abcdefgh")).to_csv("modes.csv", index=False)
    printed = cli("fit", "modes.csv", "--max-conditions", 10, "-o", "rules.json").out
    assert "3 rules with 10 conditions" in printed


def test_a_sample_trains_on_that_many_rows_chosen_by_the_seed(cli, iris):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        cli("fit", "iris.csv", "--sample", 60, "--seed", seed, "-o", f"{name}.json")
    a, b, c = (rulebox.load_rules(f"{name}.json").provenance for name in "abc")
    assert (a.rows, a.data_hash) == (60, b.data_hash)
    assert a.data_hash != c.data_hash


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target setosa", "needs --label"),
        ("--label specie", "'species'"),
        ("--label species --target rose", "'setosa'"),
        ("--label sepal_length", "not classes"),
        ("--method forest", "choose from"),
        ("--method galaxy", "give --label without --target"),
        ("--label species --method galaxy --coverage 0.9", "cannot honour --coverage"),
        ("--label species --method density-box", "name it with --target"),
        ("--ignore species --method sphere --limit petal_width=0:1", "cannot honour --limit"),
        ("--coverage 95", "such as 0.95"),
        ("--param depth=3", "max_rules"),
        ("--param max_rules=many", "whole number"),
        ("--limit petal_width=0,1:0,6", "decimal points"),
        ("--limit petal_width", "COL=LOW:HIGH"),
        ("--limit petal_width=0: --limit petal_width=:1", "twice"),
        ("--limit stem=0:1", "'stem'"),
        ("-o model.sql", "end -o in .pkl or .json"),
        ("-o absent/m.pkl", "does not exist"),
    ],
)
def test_bad_options_give_one_message_and_write_nothing(cli, iris, options, cause):
    output = () if options.startswith("-o") else ("-o", "m.pkl")
    ran = cli("fit", "iris.csv", *output, *options.split())
    assert (ran.code, ran.err.count("Error: ")) == (2, 1)
    assert cause in ran.err
    assert [path.name for path in Path().iterdir()] == ["iris.csv"]


@pytest.mark.parametrize("labels", ["--ignore status", "--label status --target ok"])
def test_fit_says_when_relations_would_help(cli, labels):
    net, tax = np.random.default_rng(0).uniform(1, 900, (2, 300)).round(2)
    table = pd.DataFrame({"net": net, "tax": tax, "total": (net + tax).round(2), "status": "ok"})
    table.to_csv("bills.csv", index=False)
    fit = f"fit bills.csv {labels} --method sphere --no-checks -o model.json".split()
    said = " ".join(cli(*fit).out.split())
    assert re.search(r"--relations would help: .*total.* and rules with relations 0%", said)
    related = cli(*fit, "--relations")
    assert related.code == 0 and "would help" not in related.out
