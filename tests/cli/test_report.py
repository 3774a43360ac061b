import hashlib
import json
import os
import pickle
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rulebox import save_rules
from tests.report.cases import Page, part_rules, without_clock

TABLE = """\
key,width,colour,grade,site,answer
A-1,1,red,good,north,1
A-2,2,blue,good,north,1
A-3,30,red,bad,south,-1
A-4,4,red,bad,south,1
"""
FULL = "report rules.json parts.csv --label grade --target good --group site --id key --no-lime"


@pytest.fixture
def run(cli):
    save_rules(part_rules(), "rules.json")
    Path("parts.csv").write_text(TABLE)
    return lambda line, *more: cli(*line.split(), *more)


def read(name="audit.html"):
    return Path(name).read_text(encoding="utf-8")


def test_the_report_uses_the_named_columns_and_hashes_its_files(run):
    ran = run(f"{FULL} --predictions answer -o audit.html")
    assert (ran.code, ran.out) == (0, "") and "Wrote audit.html" in ran.err
    page = Page(read())
    assert "right for 75.0%" in page.text["summary"]
    assert "key A-3 (row 3)" in page.text["example-rejections"]
    assert ["Source model", "predictions", "4", "0"] in page.rows["sql-and-python"]
    assert [row[0] for row in page.rows["subgroups"]] == ["site", "All rows", "north", "south"]
    assert "comparison-with-lime" not in page.text
    for name in ("rules.json", "parts.csv"):
        assert hashlib.sha256(Path(name).read_bytes()).hexdigest() in page.text["record"]


@pytest.mark.slow
def test_another_process_writes_the_same_report(run):
    run(f"{FULL} -o audit.html")
    command = [sys.executable, "-m", "rulebox", *FULL.split(), "-o", "again.html"]
    subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "1"}, check=True)
    assert without_clock(read("again.html")) == without_clock(read())


@pytest.mark.slow
def test_a_report_without_labels_or_lime_does_not_load_scikit_learn(run):
    line = "-X importtime -m rulebox report rules.json parts.csv --no-lime -o audit.html"
    imports = subprocess.run(
        [sys.executable, *line.split()], check=True, capture_output=True
    ).stderr
    assert b"matplotlib" in imports and b"sklearn" not in imports


def test_a_failed_verification_is_written_and_exits_1(run):
    Path("parts.csv").write_text(TABLE.replace("south,-1", "south,1"))
    ran = run("report rules.json parts.csv --predictions answer --no-lime -o audit.html")
    assert ran.code == 1 and "Failure: Verification failed." in ran.err
    assert ["Source model", "predictions", "4", "1"] in Page(read()).rows["sql-and-python"]


@pytest.mark.parametrize(
    ("options", "code", "verdict"),
    [
        ("", 0, "concerns"),
        ("--fail-on warning", 1, "concerns"),
        ("--fail-on failure", 0, "concerns"),
        ("--fail-on failure --min-detection 0.9", 1, "failed"),
    ],
)
def test_a_pipeline_can_gate_on_the_findings(run, options, code, verdict):
    rows = (f"{at / 3},red,good\n{at / 3},blue,good\n2,red,bad\n" for at in range(30))
    Path("parts.csv").write_text("width,colour,grade\n" + "".join(rows))
    line = "report rules.json parts.csv --label grade --target good --no-lime -o audit.html"
    assert run(f"{line} --findings found.json {options}").code == code
    written = json.loads(read("found.json"))
    assert written["verdict"] == verdict
    # Rows that repeat so much cannot be shown to be new.
    assert [each["id"] for each in written["findings"]] == ["weak-detection", "thin-evidence"]
    answers = [each["answer"] for each in written["checks"]]
    assert answers[:3] == ["concern", "cannot judge", "no concern"]
    assert written["findings"][0]["text"] in Page(read()).text["verdict"]


def test_a_number_is_cut_into_bands_as_the_file_writes_it(run):
    rows = ["1;red;29,5;x", "2;red;30;x", "3;red;50;y", "4;red;;y", "5;red;30;y"]
    Path("parts.csv").write_text("\n".join(["width;colour;age;a:b", *rows]))
    run("report rules.json parts.csv --group age:50,30 --group a:b --no-lime -o audit.html")
    assert [" ".join(row[:2]) for row in Page(read()).rows["subgroups"]] == [
        *("age Rows", "All rows 5", "under 30 1", "30 to under 50 2", "50 or more 1"),
        *("(missing) 1", "a:b Rows", "All rows 5", "y 3", "x 2"),
    ]


def check_printed_commands(cli, model, *options):
    """Run each command in the record, and compare its output with the hash beside it."""
    assert cli("report", model, *options, "--no-lime", "-o", "audit.html").code == 0
    stated = re.findall(r"([0-9a-f]{64})</span> <small>rulebox (.*?)</small>", read())
    assert len(stated) == 3
    for digest, command in stated:
        arguments = [model if word == "MODEL" else word for word in shlex.split(unescape(command))]
        assert hashlib.sha256(cli(*arguments).out.encode()).hexdigest() == digest, command
    cli(*arguments, "-o", "out.txt")
    assert hashlib.sha256(Path("out.txt").read_bytes()).hexdigest() == digest
    return arguments


def test_each_printed_command_writes_what_was_hashed(run, cli):
    options = (
        "--dialect",
        "postgres",
        "--table",
        "lab.parts",
        "--reasons",
        "--column",
        "width=in mm",
    )
    check_printed_commands(cli, "rules.json", *options)


def test_printed_commands_carry_every_option_that_shapes_the_rules(cli):
    X = np.random.default_rng(0).normal(size=(60, 2))
    scaler = StandardScaler().fit(X)
    steps = make_pipeline(SimpleImputer(), LogisticRegression())
    steps.fit(scaler.transform(X), np.where(X[:, 0] > 0, "bad", "good"))
    Path("model.pkl").write_bytes(pickle.dumps(steps))
    Path("the scaler.pkl").write_bytes(pickle.dumps(scaler))
    X[::7, 1] = -999
    pd.DataFrame(X, columns=["a", "b"]).to_csv("rows.csv", sep=";", decimal=",", index=False)
    options = "--features a,b --adverse bad --cutoff 0.2 --reference rows.csv --missing -999"
    more = (
        "--decimal",
        ",",
        "--before",
        "the scaler.pkl",
        "--max-reasons",
        "2",
        "--dialect",
        "sqlite",
    )
    arguments = check_printed_commands(cli, "model.pkl", "rows.csv", *options.split(), *more)
    # The cut-off is on the second class, and not on the adverse one.
    whose, ran = "probability of class 'good'", cli(*arguments)
    assert whose in ran.err and whose in ran.out and whose in Page(read()).text["summary"]


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_printed_commands_know_what_a_boosters_file_has_lost(cli, library):
    module = pytest.importorskip(library)
    X = pd.DataFrame(np.random.default_rng(0).integers(3, size=(80, 2)), columns=["a b", "c"])
    X.to_csv("rows.csv", index=False)
    booster = module.LGBMClassifier if library == "lightgbm" else module.XGBClassifier
    model = booster(n_estimators=2, n_jobs=1, verbosity=0).fit(X, X["a b"] > 0)
    Path("model.pkl").write_bytes(pickle.dumps(model))
    zeros = ["--zeros-missing"] if library == "xgboost" else []
    check_printed_commands(cli, "model.pkl", "rows.csv", "--dialect", "sqlite", *zeros)


def test_a_database_table_is_verified_too(run):
    with closing(sqlite3.connect("plant.sqlite")) as database:
        database.execute("CREATE TABLE parts AS SELECT 1.0 AS width, 'red' AS colour")
    assert run("report rules.json --db plant.sqlite --table parts -o audit.html").code == 0
    assert "select on parts" in Page(read()).text["sql-and-python"]


def test_options_override_the_toml_file(run):
    about = 'owner = "Zoë\u200d"\r\npurpose = "Old"\r\nexcluded_uses = ["Hiring", "Pricing"]\r\n'
    Path("about.toml").write_bytes(about.encode("utf-8-sig"))
    run("report rules.json --about about.toml --purpose New -o audit.html")
    stated = Page(read()).text["owner-and-purpose"]
    assert stated.endswith("Owner Zoë\u200d Purpose New Excluded uses Hiring Pricing")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'ownr = "Ann"', "`ownr`"),
        (b"owner = Ann", "line 1"),
        (b"owner = 5", "owner"),
        ('owner = "Zoë"'.encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_a_faulty_toml_file_is_named(run, content, message):
    Path("about.toml").write_bytes(content)
    ran = run("report rules.json --about about.toml -o audit.html")
    assert ran.code == 2 and "about.toml" in ran.err and message in ran.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--label grade -o audit.html", "--label names a column of DATA"),
        ("parts.csv --target good -o audit.html", "name that with --label"),
        ("parts.csv --label grade -o audit.html", "name the normal one with --target"),
        ("parts.csv --group [red] -o audit.html", "[red]"),
        ("parts.csv --group width:x -o audit.html", "such as age:30,50"),
        ("parts.csv --group width:nan -o audit.html", "such as age:30,50"),
        ("parts.csv --group site:3 -o audit.html", "column 'site'"),
        ("parts.csv --group width:3 --group width -o audit.html", "'width'"),
        ("parts.csv --min-detection 0.8 -o audit.html", "--label"),
        ("parts.csv --label grade --min-detection 80 -o audit.html", "such as 0.8"),
        ("parts.csv --findings parts.csv -o audit.html", "also an input"),
        ("parts.csv --findings audit.html -o audit.html", "the same file"),
        ("parts.csv -o parts.csv", "also an input"),
    ],
)
def test_bad_input_writes_nothing(run, line, message):
    ran = run(f"report rules.json {line}")
    assert ran.code == 2 and message in ran.err
    assert not Path("audit.html").exists() and read("parts.csv") == TABLE
