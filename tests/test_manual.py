"""The README, the docs and the examples say what the product does."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

import rulebox
from rulebox.cli.app import COMMANDS, build_app
from tests.export.engines import db, on  # noqa: F401

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [p for p in sorted((ROOT / "examples").glob("*.py")) if not p.name.startswith("spark")]


def text_of(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(name), flags=re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_documented(name):
    sections = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", text_of("docs/cli.md"), re.S | re.M))
    described = set(re.findall(r"--[a-z-]+", sections[name] + sections["Shared options"]))
    command = typer.main.get_command(build_app()).commands[name]
    flags = {flag for p in command.params for flag in p.opts if flag.startswith("--")}
    assert flags <= described
    assert f"rulebox {name}" in command.help


def test_every_public_name_is_documented():
    page = text_of("docs/api.md")
    assert [name for name in rulebox.__all__ if f"`{name}" not in page] == []
    assert all(getattr(rulebox, name).__doc__ for name in rulebox.__all__)


def test_the_readme_links_to_every_page():
    assert [p.name for p in PAGES[1:] if f"(docs/{p.name})" not in text_of("README.md")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", text_of(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", text_of(page), flags=re.S | re.M)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", text_of(page))
    assert [link for link in links if link[1] not in anchors(page.parent / (link[0] or page))] == []


def follow(session, cli):
    """Run each command, and find each line shown in its output. Three dots stand for any text."""
    steps = re.findall(r"^\$ rulebox (.*)\n((?:[^$].*\n|\n)*)", session, re.M)
    assert steps
    for command, shown in steps:
        ran = cli(*shlex.split(command))
        assert ran.code == command.startswith("diff"), ran.err
        real = ran.out + ran.err
        for line in filter(None, shown.splitlines()):
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert re.search(f"^{pattern}$", real, re.M), f"{line!r} is not in:\n{real}"


def test_the_readme_shows_real_output(cli, monkeypatch):
    cli("demo")
    monkeypatch.chdir("rulebox-demo")
    follow("".join(blocks("README.md", "console")), cli)


ON_POSTGRES = ROOT / "docs/tutorial-monitor.md"
TUTORIALS = [page for page in sorted(ROOT.glob("docs/tutorial-*.md")) if page != ON_POSTGRES]


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_can_be_followed(page, cli):
    follow_tutorial(page, cli)


@on("postgres")
def test_the_monitoring_tutorial_can_be_followed(db, cli, monkeypatch):  # noqa: F811
    db.run("CREATE DATABASE plant")
    monkeypatch.setenv("PGHOST", db.connection.info.host)
    monkeypatch.setenv("PGUSER", db.connection.info.user)
    follow_tutorial(ON_POSTGRES, cli)


def follow_tutorial(page, cli):
    steps = re.findall(r"^```(\w+)\n(.*?)^```", text_of(page), re.S | re.M)
    for language, text in steps:
        if language == "python":
            subprocess.run([sys.executable, "-c", text], check=True)
        elif language == "toml":
            Path(re.findall(r"`(\w+\.toml)`", text_of(page))[0]).write_text(text, encoding="utf-8")
        else:
            follow(text, cli)


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_python_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert isinstance(names["rules"], rulebox.RuleSet)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_examples_run_and_print_a_result(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out
