import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from rulebox import save_rules, to_rules
from rulebox.rules import Box, Categories, Interval, Sphere
from rulebox.rules.features import Feature
from tests.generated import any_rules, rule_set

PART = rule_set(
    [("good", Box((Interval("width", 1.0, 2.0), Categories("[red]", ("a", "b")))))],
    ["width", Feature("[red]", "category", "text")],
)
PARTS = "serial,batch,width,[red]\nA-1,30,1.5,a\nA-2,20,2.5,c\nA-3,10,,b\n"


@pytest.fixture(autouse=True)
def files(cli):
    save_rules(PART, "part.json")
    Path("parts.csv").write_text(PARTS)


def flowing(text):
    return " ".join(text.split())


def many(region, count):
    names = [f"reading_{at}" for at in range(36)]
    rng = np.random.default_rng(0)
    regions = [region(names, rng.normal(size=36).tolist()) for _ in range(count)]
    return rule_set([(f"class {at % 10}", each) for at, each in enumerate(regions)], names)


def box(names, centre):
    return Box(tuple(Interval(n, c - 1, c + 1) for n, c in zip(names, centre, strict=True)))


def sphere(names, centre):
    return Sphere("euclidean", 30.0, tuple(centre), (1.0,) * len(names))


def test_a_model_is_shown_in_the_users_own_names(cli):
    out = flowing(cli("explain", "part.json").out)
    assert "A row inside the rule is 'good'; every other row is 'outlier'." in out
    assert "width 1 to 2 [red] one of 'a', 'b'" in out
    assert "Feature importance" in out


@pytest.mark.parametrize(("region", "count"), [(box, 600), (sphere, 80)])
def test_a_large_model_fits_one_screen_and_says_what_it_leaves_out(cli, region, count):
    save_rules(many(region, count), "large.json")
    lines = cli("explain", "large.json").out.splitlines()
    assert len(lines) <= 45
    assert max(map(len, lines)) <= 100
    assert f"of {count} " in "".join(lines)
    assert "--all adds" in flowing(" ".join(lines))


@pytest.mark.parametrize("region", [box, sphere])
def test_all_shows_every_rule_exactly(cli, region):
    rules = many(region, 30)
    save_rules(rules, "large.json")
    words = set(cli("explain", "large.json", "--all").out.split())
    frame = rules.to_pandas()
    assert set(map(repr, frame["low" if region is box else "centre"].tolist())) <= words


def test_a_sphere_is_told_by_centre_and_radius_and_not_by_ranges(cli):
    centres = {"x": (1.0, 5.0), "y": (1.0, 9.0)}
    spheres = [(label, Sphere("euclidean", 4.0, c, (1.0, 1.0))) for label, c in centres.items()]
    save_rules(rule_set(spheres, ["same", "apart"]), "spheres.json")
    out = flowing(cli("explain", "spheres.json").out)
    assert "1 x 10 2 apart at 5, same at 1" in out
    assert "it has no range for any one of them" in out


def test_a_trees_long_bounds_are_marked_as_approximate_unless_all_is_given(cli):
    X, y = load_iris(return_X_y=True, as_frame=True)
    tree = DecisionTreeClassifier(max_depth=1, random_state=0).fit(X, y)
    Path("tree.pkl").write_bytes(pickle.dumps(tree))
    bound = to_rules(tree).rules[0].region.conditions[0].high
    assert "at most ≈0.8" in cli("explain", "tree.pkl").out
    exact = cli("explain", "tree.pkl", "--all").out
    assert f"at most {bound!r}" in exact
    assert "≈" not in exact


def test_with_data_it_counts_the_answers_and_explains_the_rejections(cli):
    out = flowing(cli("explain", "part.json", "parts.csv", "--id", "serial").out)
    assert "Of 3 rows, the rules accept 1 and reject 2 (66.7%)." in out
    assert "A-1" not in out
    assert "- [red] is 'c' (allowed: one of 'a', 'b') - width is 2.5, above 2" in out
    assert "set [red] to 'a' and lower width to 2." in out
    assert "serial A-3 (row 3)" in out
    assert "width is missing" in out
    assert "The size of a change" in out


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ([], [(1, None), (2, None), (3, None)]),
        (["--row", 3, "--row", 1], [(3, None), (1, None)]),
        (["--id", "serial", "--row", "A-2", "--row", 3], [(2, "A-2"), (3, "A-3")]),
        (["--id", "batch", "--row", 10], [(3, "10")]),
    ],
)
def test_rows_are_picked_by_number_or_by_key(cli, options, rows):
    found = json.loads(cli("explain", "part.json", "parts.csv", "--format", "json", *options).out)
    assert [(row["row"], row["id"]) for row in found["rows"]] == rows


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--row", 1], "--row needs a table"),
        (["parts.csv", "--row", 0], "rows count from 1"),
        (["parts.csv", "--row", "A-2"], "name that column with --id"),
        (["parts.csv", "--id", "batch", "--row", 2], "no row has that 'batch'"),
        (["parts.csv", "--id", "code"], "'code'"),
    ],
)
def test_a_row_that_cannot_be_found_gets_one_message(cli, arguments, message):
    ran = cli("explain", "part.json", *arguments)
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err


def test_json_holds_every_failed_condition_and_the_change(cli):
    _, row, _ = json.loads(cli("explain", "part.json", "parts.csv", "--format", "json").out)["rows"]
    assert [(c["feature"], c["value"], c["bound"]) for c in row["failed"]] == [
        ("[red]", "c", None),
        ("width", 2.5, 2.0),
    ]
    assert {e["feature"]: e["to"] for e in row["change"]["edits"]} == {"[red]": "a", "width": 2.0}


@pytest.mark.parametrize("seed", range(-12, 12))
def test_rules_of_any_shape_can_be_shown_in_every_format(cli, seed):
    rules = any_rules(seed)
    save_rules(rules, "any.json")
    assert len(json.loads(cli("explain", "any.json", "--format", "json").out)["rules"]) == len(
        rules
    )
    assert "── Rules" in cli("explain", "any.json").out
    assert cli("explain", "any.json", "--all", "--format", "markdown").out.count("## Rule ") == len(
        rules
    )


def test_explaining_a_model_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "rulebox", "explain", "part.json"]
    ran = subprocess.run(command, capture_output=True, text=True, encoding="utf-8", check=True)
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"sklearn", "scipy", "pandas", "matplotlib", "lime", "duckdb"}


def test_every_value_of_a_row_is_shown_only_when_asked_for(cli):
    command = ("explain", "part.json", "parts.csv")
    assert "width is 2.5" in (overview := cli(*command).out) and "The row:" not in overview
    assert "The row: width = 2.5" in cli(*command, "--row", "2").out
    assert "The row: width = 2.5" in cli(*command, "--all").out
