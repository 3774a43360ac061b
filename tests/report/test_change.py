"""The change report, and the comparison of errors behind it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from rulebox import save_rules, to_rules
from rulebox.measure.answers import ErrorChange
from rulebox.rules import Box, Interval, Sphere, rules_hash
from tests.generated import rule_set
from tests.report.cases import Page, learned

NAME = "<b>width</b>"
# Normal widths are 0 to 99, and faulty ones 100 to 199.
WIDTHS = np.arange(200.0)
STATES = np.where(WIDTHS < 100, "normal", "leak")


def model(name, *spans, labels=("normal",), training=(1.0, 2.0)):
    boxes = [Box((Interval(NAME, float(low), float(high)),)) for low, high in spans]
    rules = learned(list(zip(labels, boxes, strict=True)), {NAME: np.array(training)})
    save_rules(rules, name)
    return rules


@pytest.fixture
def compare(cli):
    def run(*options, states=STATES):
        pd.DataFrame({NAME: WIDTHS, "state": states}).to_csv("rows.csv", index=False)
        return cli("diff", "old.json", "new.json", "rows.csv", "--label", "state", *options)

    return run


def page():
    return Page(Path("change.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ((0, 79), (0, 99), "Fewer false alarms, and no clear rise in other errors"),
        ((0, 99), (0, 129), "The new model is worse: more missed faults"),
        ((0, 79), (0, 129), "A trade: fewer false alarms, but more missed faults"),
        ((0, 97), (0, 100), "These rows show no clear change in errors"),
        ((0, 99), (0, 99), "Nothing has changed"),
    ],
)
def test_the_verdict_follows_from_the_intervals(compare, old, new, verdict):
    # Values that no compared row has show that those rows are new.
    model("old.json", old), model("new.json", new, training=np.arange(100) + 0.5)
    ran = compare("-o", "change.html")
    assert ran.code == (old != new) and verdict in ran.out and verdict in page().text["verdict"]


def test_the_page_shows_what_moved_which_rows_flip_and_both_hashes(compare):
    old, new = model("old.json", (0, 79)), model("new.json", (5, 129))
    compare("-o", "change.html")
    found = page()
    alarms, missed, _ = found.rows["better-or-worse"][1:]
    assert alarms[1:] == [
        "20.0% 13.3% to 28.9%",
        "5.0% 2.2% to 11.2%",
        "-15.0 -24.3 to -5.1",
        "better 20 put right, 5 newly wrong",
    ]
    assert missed[4] == "worse 0 put right, 30 newly wrong"
    assert [NAME, "upper bound", "79", "129", "+100.00 sd"] in found.rows["what-moved"]
    flips = found.rows["rows-that-flip"]
    assert ["No longer rejected", f"column {NAME} is above 79", "50"] in flips
    assert ["130", "leak", "outlier", "normal", f"column {NAME} is above 79"] in flips
    assert all(rules_hash(rules) in found.text["the-two-models"] for rules in (old, new))


def test_success_on_training_rows_or_without_faults_is_not_a_pass(compare):
    model("old.json", (0, 79)), model("new.json", (0, 99), training=WIDTHS[:100])
    compare("-o", "change.html")
    assert "but on the new model's own training rows" in page().text["verdict"]
    model("new.json", (0, 99))
    compare("-o", "change.html", states=np.where(WIDTHS < 100, "normal", None))
    assert "but missed faults were not measured" in page().text["verdict"]


def test_a_page_without_labels_or_data_claims_nothing(cli):
    model("old.json", (0, 79)), model("new.json", (0, 99))
    assert cli("diff", "old.json", "new.json", "-o", "change.html").code == 1
    assert "neither model is shown to be better" in page().text["verdict"]
    assert list(page().text) == ["verdict", "what-moved", "the-two-models", "sign-off"]


def test_a_class_that_only_the_new_model_knows_counts_against_the_old(compare):
    model("old.json", (0, 49), (50, 109), labels="ab")
    model("new.json", (0, 49), (50, 99), (100, 149), labels="abc")
    errors = json.loads(compare("--format", "json", states=np.repeat([*"abcd"], 50)).out)["errors"]
    assert [(e["name"], e["rows"], e["old"], e["new"]) for e in errors] == [
        ("False alarms", 150, 40, 0),
        ("Missed unknowns", 50, 0, 0),
        ("Wrong classes", 150, 10, 0),
    ]


def test_a_pair_of_classes_with_one_adverse_is_judged_as_a_detector(compare):
    for name, high in (("old.json", 129), ("new.json", 89)):
        tree = DecisionTreeClassifier().fit([[high], [high + 1]], ["normal", "leak"])
        save_rules(to_rules(tree, features=[NAME], adverse="leak"), name)
    errors = json.loads(compare("--format", "json").out)["errors"]
    assert [(e["name"], e["rows"], e["old"], e["new"]) for e in errors] == [
        ("False alarms", 100, 0, 10),
        ("Missed faults", 100, 30, 0),
    ]


def test_labels_that_neither_model_knows_need_a_target(compare):
    model("old.json", (0, 79)), model("new.json", (0, 99))
    states = (WIDTHS >= 100).astype(int)
    assert "--target" in compare(states=states).err
    assert (
        "better (20 put right" in compare("--target", "0", "--format=markdown", states=states).out
    )
    assert "is also an input" in compare("-o", "new.json").err


@pytest.mark.parametrize(
    ("rows", "up", "down"), [(30, 0.2, 0.05), (300, 0.02, 0.02), (2000, 0.01, 0)]
)
def test_the_interval_holds_the_true_change(rows, up, down):
    draws = np.random.default_rng(0).multinomial(rows, [up, down, 1 - up - down], 2000)
    intervals = [
        ErrorChange("miss", rows, fixed, added, added).interval for added, fixed, _ in draws
    ]
    assert 0.935 < np.mean([low <= up - down <= high for low, high in intervals]) < 0.99


def test_a_rise_that_few_faults_cannot_settle_is_unproven(compare):
    """Missed faults go from 0 to 3 of 23, while false alarms fall."""
    old, new = model("old.json", (0, 79)), model("new.json", (0, 102))
    states = np.where(WIDTHS < 123, STATES, None)
    compare("-o", "change.html", states=states)
    assert 'class="banner unproven"' in Path("change.html").read_text(encoding="utf-8")
    assert "Fewer false alarms, but missed faults may have risen" in page().text["verdict"]
    found = json.loads(compare("--format", "json", states=states).out)
    areas = [
        roc_auc_score(STATES[:123] == "normal", r.margin(WIDTHS[:123, None])) for r in (old, new)
    ]
    assert found["verdict"] == "unproven"
    assert [found["auc"]["old"], found["auc"]["new"]] == pytest.approx(areas)


def test_what_moved_is_whole_and_none_of_it_is_folded(cli):
    names = [f"x{at}" for at in range(60)]
    for file, count, weight in (("old.json", 1, 1.0), ("new.json", 29, 2.0)):
        centres = [(1000.0 * at + 0.125 * weight,) * 60 for at in range(count)]
        spheres = [("ok", Sphere("euclidean", 100.0, centre, (weight,) * 60)) for centre in centres]
        save_rules(rule_set(spheres, names), file)
    cli("diff", "old.json", "new.json", "-o", "change.html")
    moved = page().text["what-moved"]
    assert " more" not in moved and all(f"x59 {1000 * at}.25" in moved for at in range(1, 29))
    assert ["x59", "weight", "1", "2"] in [row[:4] for row in page().rows["what-moved"]]


def test_a_setting_that_only_one_model_has_is_a_change(cli):
    for name, depth in (("old.json", None), ("new.json", 1)):
        forest = RandomForestClassifier(2, max_depth=depth, bootstrap=False)
        save_rules(to_rules(forest.fit([[0], [1], [2]], [0, 1, 0])), name)
    cli("diff", "old.json", "new.json", "-o", "change.html")
    assert "max_depth from not set to 1" in page().text["what-moved"]
