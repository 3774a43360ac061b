"""What fit was told about a table holds for every later table."""

import csv
import io
from pathlib import Path

import pytest

import rulebox
from tests.files.tables.samples import saved

ROWS = [(20 + at * 7 % 23 / 10, 50 + at * 5 % 17) for at in range(200)]


def answers(ran):
    return [row["rulebox_reason"] for row in csv.DictReader(io.StringIO(ran.out))]


@pytest.fixture(params=["m.pkl", "m.json"])
def model(cli, tmp_path, request):
    lines = "".join(f"{a if at % 4 else -999},{b}%\n" for at, (a, b) in enumerate(ROWS))
    options = ("--missing", "-999", "--missing", "-", "--number", "rh", "-o", request.param)
    assert cli("fit", saved(tmp_path, f"temp,rh\n{lines}"), *options).code == 0
    return request.param


LATER = "temp,rh\n-999.0,55%\n-,55%\n21,55%\n21,95%\n"


def test_predict_applies_codes_and_units_and_keeps_the_cells(cli, tmp_path, model):
    ran = cli("predict", model, saved(tmp_path, LATER))
    assert [bool(reason) for reason in answers(ran)] == [False, False, False, True]
    assert ran.out.splitlines()[1].startswith("-999.0,55%,1,")
    assert "'-999' means no value" in cli("explain", model).out


def test_the_codes_can_be_forgotten_and_a_lost_unit_is_noted(cli, tmp_path, model):
    ran = cli("predict", model, saved(tmp_path, "temp,rh\n-999,55\n"), "--missing", "")
    assert answers(ran)[0].startswith("temp is below")
    assert "lack its unit were taken to be in %" in ran.err


def test_exported_python_reads_text_as_predict_does(cli, tmp_path, model):
    marks = ["None", "#N/A", r"\N", "<NA>", "n.a.", "NaN", " null "]
    content = LATER + "".join(f"{mark},55%\n" for mark in marks)
    module = {}
    exec(rulebox.to_python(rulebox.load_rules(model)), module)
    reasons = [module["reason"](row) for row in csv.DictReader(io.StringIO(content))]
    assert reasons == answers(cli("predict", model, saved(tmp_path, content)))


@pytest.mark.parametrize("to", [["python"], ["sql", "--dialect", "sqlite"]])
def test_an_export_names_the_codes_on_the_screen_and_in_its_header(cli, model, to):
    ran = cli("export", model, "--to", *to, "-o", "out")
    assert "'-999' means no value" in ran.err
    assert "'-999' means no value" in Path("out").read_text()


def test_the_decimal_mark_settles_only_what_a_later_table_leaves_open(cli, tmp_path):
    lines = "".join(f"{1000 + at * 37 % 900:,}\tx\n".replace(",", ".") for at in range(200))
    cli("fit", saved(tmp_path, f"n\tk\n{lines}"), "--decimal", ",", "-o", "m.json")
    assert answers(cli("predict", "m.json", saved(tmp_path, "n\tk\n1.500\tx\n"))) == [""]
    later = saved(tmp_path, "n,k\n1500.5,x\n1.500,x\n")
    assert [bool(reason) for reason in answers(cli("predict", "m.json", later))] == [False, True]
