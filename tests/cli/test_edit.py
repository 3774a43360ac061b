"""``rulebox edit``"""

import numpy as np
import pandas as pd
import pytest

from rulebox import BoxDetector, GalaxyClassifier, SphereDetector, load_rules, save_rules
from rulebox.rules import Categories

pytestmark = pytest.mark.usefixtures("brief_tuning")


@pytest.fixture
def rows(cli):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "heat": random.normal(50, 5, 400) + np.repeat([0, 100], 200),
            "a=b": random.normal(3, 1, 400) + np.repeat([0, 20], 200),
            "colour": random.choice(["red", "blue", "grey, dark"], 400),
        }
    ).round(2)
    frame.assign(status=["ok"] * 390 + ["bad"] * 10).to_csv("rows.csv", index=False)
    save_rules(BoxDetector(max_rules=2).fit(frame).rules_, "boxes.json")
    return frame


def condition(rule, name):
    return next((c for c in rule.region.conditions if c.feature == name), None)


def test_one_rule_gets_new_bounds_and_the_rules_are_counted_again(cli, rows):
    old = load_rules("boxes.json")
    cool = next(rule.id for rule in old.rules if condition(rule, "heat").high < 100)
    ran = cli("edit", "boxes.json", "rows.csv", "--rule", cool, "--set", "heat=:50", "-o", "e.json")
    new = load_rules("e.json")
    for before, after in zip(old.rules, new.rules, strict=True):
        assert (before.region == after.region) == (before.id != cool)
    heat = condition(new.rules[cool - 1], "heat")
    assert (heat.low, heat.high) == (None, 50)
    accepted = int(new.accepts(rows).sum())
    assert 250 < accepted < 320 and sum(rule.rows for rule in new.rules) == accepted
    assert new.provenance.coverage.estimate == accepted / 400
    assert "and is now at most 50." in ran.out and f"the rules accept {accepted} (" in ran.out
    assert f"Before the edit they accepted {old.accepts(rows).sum()} (" in " ".join(ran.out.split())
    explained = cli("explain", "e.json").out
    assert "were edited" in explained and "and is now at most 50." in explained


def test_a_dropped_column_need_not_exist_and_categories_can_be_set(cli, rows):
    rows.drop(columns="a=b").to_csv("fewer.csv", index=False)
    change = "--drop", "a=b", "--set", 'colour=red, "grey, dark"'
    assert cli("edit", "boxes.json", "fewer.csv", *change, "-o", "e.pkl").code == 0
    new = load_rules("e.pkl")
    assert [feature.name for feature in new.used_features] == ["heat", "colour"]
    wanted = Categories("colour", ("red", "grey, dark"))
    assert {condition(rule, "colour") for rule in new.rules} == {wanted}
    assert cli("explain", "e.pkl").code == cli("verify", "e.pkl").code == 0


@pytest.mark.parametrize("method", [BoxDetector, SphereDetector])
@pytest.mark.parametrize("broken", ["heat", "a=b"])
def test_a_dropped_column_takes_its_relations_with_it(cli, rows, method, broken):
    rows = rows.assign(flow=np.resize([1.5, 2.5, 4.0], 400))
    old = method(relations=True, checks=False).fit(rows).rules_
    (relation,) = old.derived_features
    save_rules(old, "related.json")
    rows.drop(columns=broken).to_csv("fewer.csv", index=False)
    ran = cli("edit", "related.json", "fewer.csv", "--drop", broken, "-o", "e.json")
    assert ran.code == 0 and f"{relation.name} was" in ran.out
    assert broken not in [feature.name for feature in load_rules("e.json").used_features]


def test_only_the_target_counts_towards_coverage(cli, rows):
    labels = "--label", "status", "--target", "ok"
    ran = cli("edit", "boxes.json", "rows.csv", *labels, "--set", "a=b=0:30", "-o", "e.json")
    assert "of 390 recounted rows" in ran.out


@pytest.mark.parametrize("method", [SphereDetector, GalaxyClassifier])
def test_a_column_leaves_the_distance_of_a_sphere(cli, rows, method):
    model = method().fit(rows[["heat", "a=b"]], np.resize(["x", "y"], 400))
    save_rules(model.rules_, "spheres.json")
    assert cli("edit", "spheres.json", "rows.csv", "--drop", "a=b", "-o", "e.json").code == 0
    new = load_rules("e.json")
    assert new.accepts(rows[["heat"]])[model.rules_.accepts(rows)].all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["--set", "heat"], "give COL=LOW:HIGH"),
        (["--set", "heat=1,5:2"], "--set heat=1,5:2: give COL=LOW:HIGH with decimal points"),
        (["--set", "heat=9:1"], "low bound above its high bound"),
        (["--set", "haet=1:9"], "no feature 'haet'; they have 'heat'"),
        (["--set", "colour="], "are empty"),
        (["--set", "heat=1:9", "--drop", "heat"], "edited twice"),
        (["--drop", "status"], "no rule uses 'status'"),
        (["--drop", "heat", "--drop", "a=b", "--drop", "colour"], "accept every row"),
        (["--drop", "heat", "--rule", "9"], "no rule 9; the rules are 1, 2"),
        (["--rule", "1"], "give the change"),
        (["--label", "status"], "name the normal one with --target"),
        (["--label", "status", "--target", "fine"], "no row has the label 'fine'"),
    ],
)
def test_a_bad_edit_is_refused_and_writes_nothing(cli, rows, tmp_path, change, message):
    ran = cli("edit", "boxes.json", "rows.csv", *change, "-o", "e.json")
    assert ran.code == 2 and message in ran.err and not (tmp_path / "e.json").exists()


def test_an_edit_keeps_what_fit_was_told_about_cells(cli, rows):
    rows.assign(heat=rows.heat.mask(rows.index < 40, -999)).to_csv("coded.csv", index=False)
    cli("fit", "coded.csv", "--missing", "-999", "-o", "m.json")
    cli("edit", "m.json", "coded.csv", "--drop", "colour", "-o", "e.json")
    new = load_rules("e.json")
    assert new.provenance.reading.missing == ("-999",)
    assert new.features[0].reference.missing_rate == 0.1


@pytest.mark.parametrize("trained", ["caf\xe9", "cafe\u0301"])
@pytest.mark.parametrize("typed", ["caf\xe9", "cafe\u0301"])
def test_a_target_is_found_however_its_accent_is_encoded(cli, rows, trained, typed):
    for name, normal in {"old.csv": trained, "new.csv": typed}.items():
        rows.assign(status=[normal] * 390 + ["bad"] * 10).to_csv(name, index=False)
    assert cli("fit", "old.csv", "--label", "status", "--target", trained, "-o", "m.json").code == 0
    labelled = ["new.csv", "--label", "status", "--target", typed]
    edited = cli("edit", "m.json", *labelled, "--set", "heat=:50", "-o", "e.json")
    assert "of 390 recounted rows" in " ".join(edited.out.split())
    assert "390" in cli("diff", "m.json", "e.json", *labelled).out.partition("False alarms")[2]
