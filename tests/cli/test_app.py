import os
import signal
import subprocess
import sys

import pytest
import typer

import rulebox
from rulebox.cli.app import build_app

RULEBOX = [sys.executable, "-m", "rulebox"]


@pytest.fixture
def model(cli, tmp_path):
    rows = "".join(f"{n % 17},{n % 5}\n" for n in range(30_000))
    (tmp_path / "rows.csv").write_text("größe,b\n" + rows, encoding="utf-8")
    assert cli("fit", "rows.csv", "--sample", 200, "-o", "model.pkl").code == 0
    return "model.pkl"


def test_the_version_is_the_packages(cli):
    assert cli("--version").out == f"rulebox {rulebox.__version__}\n"


@pytest.mark.parametrize(
    "command", ["explain", "export --to python", "predict rows.csv", "diff model.pkl"]
)
def test_a_closed_pipe_ends_quietly_and_is_not_taken_for_a_difference(model, command):
    name, *rest = command.split()
    reader, writer = os.pipe()
    os.close(reader)
    ran = subprocess.run([*RULEBOX, name, model, *rest], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (141, b"")


def test_ctrl_c_ends_quietly(model):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*RULEBOX, "predict", model, "rows.csv"], **pipes) as running:
        # The answers overfill the pipe, so the command is still at work when the signal comes.
        running.stdout.readline()
        running.send_signal(signal.SIGINT)
        _, errors = running.communicate()
    assert (running.returncode, errors.strip()) == (130, b"")


def test_redirected_output_is_utf8_in_any_locale(model):
    ran = subprocess.run(
        [*RULEBOX, "export", model, "--to", "sql", "--dialect", "sqlite"],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert "größe" in ran.stdout.decode("utf-8")


@pytest.mark.parametrize(
    "command", ["explain", "export --to json", "predict rows.csv", "diff model.pkl", "verify"]
)
def test_a_command_that_does_not_train_loads_no_heavy_library(model, command):
    name, *rest = command.split()
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", *RULEBOX[1:], name, model, *rest],
        capture_output=True,
        text=True,
    )
    loaded = {line.split("|")[-1].strip() for line in ran.stderr.splitlines()}
    assert (ran.returncode, "typer" in loaded) == (0, True)
    assert not loaded & {"sklearn", "matplotlib", "lime", "scipy"}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit absent.csv -o m.pkl", "absent.csv"),
        ("explain absent.pkl", "absent.pkl"),
        ("predict model.pkl absent.csv", "absent.csv"),
        ("predict model.pkl other.csv", "'größe'"),
        ("report model.pkl other.csv -o r.html", "'größe'"),
        ("export model.pkl --to json -o model.pkl", "also an input"),
    ],
)
def test_a_missing_file_or_column_gives_one_message(cli, model, tmp_path, command, cause):
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")
    ran = cli(*command.split())
    assert (ran.code, ran.out, ran.err.count("Error: ")) == (2, "", 1)
    assert cause in ran.err


@pytest.mark.parametrize("command", ["fit", "report"])
def test_help_puts_the_common_options_first_and_lists_each_once(cli, command):
    lines = cli(command, "--help").out.partition("\nArguments:")[2].splitlines()
    headings = [line for line in lines if line[:1].isalpha()]
    assert (headings[0], len(headings) > 4) == ("Common options:", True)
    listed = [line.replace(",", "").split()[:2] for line in lines if line.startswith("  -")]
    options = typer.main.get_command(build_app([command])).commands[command].params
    for flag in (each.opts[-1] for each in options if each.param_type_name == "option"):
        assert sum(flag in words for words in listed) == 1
