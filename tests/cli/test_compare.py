import json
from pathlib import Path

import pytest

from rulebox import compare_lime, load_rules, save_rules
from rulebox.report.blocks import render
from rulebox.report.describe.lime import comparison_blocks
from rulebox.rules import Box, Interval
from tests.generated import rule_set


@pytest.fixture(autouse=True)
def files(cli):
    box = Box((Interval("width", 0.0, 9.0), Interval("depth", 0.0, 9.0)))
    save_rules(rule_set([("good", box)], ["width", "depth"]), "part.json")
    rows = [f"P{at},{at % 7 + 1},{at % 5 + 1}" for at in range(30)] + ["deep,4,14", "gap,,3"]
    Path("parts.csv").write_text("\n".join(["serial,width,depth", *rows]))


def test_a_row_is_shown_beside_both_set_ups_and_gives_no_conclusion(cli):
    ran = cli("compare", "part.json", "parts.csv", "--max-rows", 1, "--id", "serial")
    out = " ".join(ran.out.split())
    assert "serial deep (row 31): rejected as 'outlier'" in out
    assert "Exact LIME default LIME tuned depth is 14, above 9" in out
    assert "too few to say how well LIME does" in out
    assert "LIME cannot take 1 row" in out


def test_on_enough_rows_lime_gets_its_due():
    X = [[at % 7 + 1, 14 + at] for at in range(20)]
    rules = load_rules("part.json")
    comparison = compare_lime(rules, X, n_seeds=1, n_samples=300)
    assert "LIME does well" in render(comparison_blocks(rules, comparison, None))


def test_json_numbers_rows_as_the_text_does(cli):
    found = json.loads(
        cli("compare", "part.json", "parts.csv", "--max-rows", 1, "--format", "json").out
    )
    (row,) = found["rows"]
    assert (row["row"], row["reasons"]["row"], row["true_features"]) == (31, 31, ["depth"])
    assert found["tuned"]["top_is_true"] == 1
