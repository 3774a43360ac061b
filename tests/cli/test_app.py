import pytest
import typer

import rulebox
from rulebox.cli.app import build_app


@pytest.fixture
def model(cli, tmp_path):
    rows = "".join(f"{n % 17},{n % 5}\n" for n in range(100))
    (tmp_path / "rows.csv").write_text("größe,b\n" + rows, encoding="utf-8")
    assert cli("fit", "rows.csv", "-o", "model.pkl").code == 0
    return "model.pkl"


def test_the_version_is_the_packages(cli):
    assert cli("--version").out == f"rulebox {rulebox.__version__}\n"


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
