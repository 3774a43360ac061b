import json
from pathlib import Path

import pytest

from rulebox import save_rules
from rulebox.rules import Box, Categories, Interval
from rulebox.rules.features import Feature
from tests.generated import any_rules, rule_set


@pytest.fixture(autouse=True)
def files(cli):
    for name, high, lines in (("old", 2.0, ("a", "b")), ("new", 2.5, ("a", "c"))):
        box = Box((Interval("width", 1.0, high), Categories("line", lines)))
        rules = rule_set([("good", box)], ["width", Feature("line", "category", "text")])
        save_rules(rules, f"{name}.json")
    Path("parts.csv").write_text("serial,width,line\nA-1,1.5,a\nA-2,2.2,a\nA-3,1.5,b\n")


def test_the_same_model_exits_with_0(cli):
    ran = cli("diff", "old.json", "old.json", "parts.csv")
    assert (ran.code, ran.out.split(":")[0]) == (0, "The models are the same")


def test_different_models_exit_with_1_and_show_what_moved_and_flipped(cli):
    ran = cli("diff", "old.json", "new.json", "parts.csv", "--id", "serial")
    out = " ".join(ran.out.split())
    assert ran.code == 1
    assert "The answer flips for 2 of 3 rows" in out
    assert "width upper bound 2 2.5" in out
    assert "line categories also 'b' also 'c'" in out
    assert "2 A-2 outlier good width is above 2" in out


def test_json_lists_the_moves_and_the_flips(cli):
    found = json.loads(cli("diff", "old.json", "new.json", "parts.csv", "--format", "json").out)
    assert [move["part"] for move in found["changed"][0]["moves"]] == ["high", "condition"]
    assert [(row["row"], row["new"]) for row in found["rows"]] == [(2, "good"), (3, "outlier")]


def test_a_missing_model_is_bad_input_and_not_a_difference(cli):
    assert cli("diff", "old.json", "absent.json").code == 2


@pytest.mark.parametrize("seed", range(-10, 12))
@pytest.mark.parametrize("options", [[], ["--all", "--format", "markdown"]])
def test_rules_of_any_shape_can_be_compared(cli, seed, options):
    save_rules(any_rules(seed), "old.json")
    save_rules(any_rules(seed + 6), "new.json")
    ran = cli("diff", "old.json", "new.json", *options)
    assert (ran.code, ran.out.split(":")[0]) == (1, "The models differ")
