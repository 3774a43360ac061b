import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier

from tests.learn.samples import applicants, policy

COMMAND = "imitate", "scored.csv", "--predictions", "decision"


@pytest.fixture
def scored(cli):
    table = applicants(600)
    table["decision"] = policy(table)
    table.loc[[4, 40], "decision"] = np.where(
        table.decision[[4, 40]] == "refer", "decline", "refer"
    )
    table["truth"] = table.decision
    table.to_csv("scored.csv", index=False)
    table.drop(columns=["decision", "truth"])[:40].to_csv("new.csv", index=False)


def test_it_prints_the_agreement_and_where_they_differ(cli, scored):
    ran = cli(*COMMAND, "--ignore", "truth", "-o", "rules.json")
    assert ran.code == 0
    assert "of 120 held-out rows (95% interval" in ran.out
    assert "Where the imitation differs" in ran.out
    assert "they differ on 2 of 600 rows: row 5 and 41." in ran.out
    assert "Warning" not in ran.err


def test_it_warns_of_a_column_that_holds_the_answer_and_the_file_remembers(cli, scored):
    warning = "'truth' may give the answer away"
    assert f"Warning: {warning}" in cli(*COMMAND, "-o", "rules.pkl").err
    assert warning in cli("explain", "rules.pkl").out


def test_every_output_is_marked(cli, scored):
    cli(*COMMAND, "--ignore", "truth", "-o", "a.json")
    cli(*COMMAND, "--ignore", "truth", "--max-conditions", 1, "-o", "b.json")
    texts = ["explain a.json", "explain a.json --all", "explain a.json new.csv --row 1"]
    texts += ["explain a.json new.csv", "compare a.json new.csv --max-rows 1", "diff a.json b.json"]
    for command in texts:
        assert "imitation" in cli(*command.split()).out, command
        assert json.loads(cli(*command.split(), "--format", "json").out)["imitation"], command
    for target in ("sql --dialect postgres", "python", "polars"):
        assert "an imitation of another" in cli("export", "a.json", "--to", *target.split()).out
    verified = cli("verify", "a.json", "new.csv")
    assert verified.code == 0
    assert "an imitation of another" in verified.out
    predicted = cli("predict", "a.json", "new.csv")
    assert "an imitation of another" in predicted.err
    assert {line.rpartition(",")[2] for line in predicted.out.splitlines()} == {
        "rulebox_imitation",
        "1",
    }
    cli("report", "a.json", "new.csv", "--no-lime", "--findings", "found.json", "-o", "page.html")
    assert json.loads(Path("found.json").read_text())["findings"][0]["id"] == "imitation"
    assert "Where the imitation differs" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--predictions noise -o a.json", "--predictions 'noise' has 600 different values"),
        ("--predictions decison -o a.json", "--predictions"),
        ("--predictions truth --ignore truth -o a.json", "--predictions and --ignore both name"),
        ("--predictions truth -o a.sql", "imitate writes a model"),
    ],
)
def test_bad_options_are_named(cli, scored, options, message):
    ran = cli("imitate", "scored.csv", *options.split())
    assert (ran.code, message in ran.err) == (2, True)


def test_an_adverse_class_gets_reasons_and_keeps_the_mark(cli, scored):
    cli(*COMMAND, "--ignore", "truth", "-o", "a.json")
    plain = cli("explain", "a.json", "new.csv", "--row", "1").out
    assert "Classed as '" in plain and "Accepted as" not in plain
    shown = cli("explain", "a.json", "new.csv", "--adverse", "decline").out
    assert "Rejected as 'decline' by the imitation." in shown
    assert "of 120 held-out rows" in shown


def test_a_score_is_shown_with_a_short_imitation_and_its_agreement(cli):
    X = applicants(500)[["debt", "noise"]]
    model = GradientBoostingClassifier(n_estimators=10, max_depth=1).fit(X, X.debt > 35)
    Path("model.pkl").write_bytes(pickle.dumps(model))
    X.to_csv("rows.csv", index=False)
    X[:5].to_csv("few.csv", index=False)
    cli("report", "model.pkl", "rows.csv", "--no-lime", "-o", "page.html")
    for text in (cli("explain", "model.pkl", "rows.csv").out, Path("page.html").read_text("utf-8")):
        shown = " ".join(text.partition("These rules imitate the model")[2].split())
        assert "They agreed on 100% of 100 held-out rows" in shown
        assert "debt: at least 36" in shown
    assert "None was made" in cli("explain", "model.pkl", "few.csv").out
