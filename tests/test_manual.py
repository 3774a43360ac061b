"""The README, the docs and the examples say what the product does."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer.main

import rulebox
from rulebox.cli.app import COMMANDS, build_app
from tests.export.engines import db, on  # noqa: F401
from tests.manual import ROOT, blocks, follow, text_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [p for p in sorted((ROOT / "examples").glob("*.py")) if not p.name.startswith("spark")]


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


ON_POSTGRES = ROOT / "docs/tutorial-monitor.md"
TUTORIALS = [page for page in sorted(ROOT.glob("docs/tutorial-*.md")) if page != ON_POSTGRES]


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
@pytest.mark.slow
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
            exec(text, {})
        elif language == "toml":
            Path(re.findall(r"`(\w+\.toml)`", text_of(page))[0]).write_text(text, encoding="utf-8")
        else:
            follow(text, cli)


def test_the_readmes_three_jobs_run_as_written(cli, brief_tuning):
    for tutorial in ("checks", "audit"):
        exec(blocks(f"docs/tutorial-{tutorial}.md", "python")[0], {})
    orders = pd.read_csv("orders.csv")[["net", "tax", "fee", "total", "ordered", "shipped"]]
    orders[:300].to_csv("orders.csv", index=False)
    for name, rows in {"last_year.csv": 200, "applicants.csv": 8}.items():
        pd.read_csv(name, nrows=rows, dtype=str).to_csv(name, index=False)
    flow, noise = np.random.default_rng(0).normal(size=(2, 440))
    log = pd.DataFrame({"time": pd.date_range("2026-01-01", periods=440, freq="h")})
    log = log.assign(pump=["A", "B"] * 220, flow=50 + 4 * flow, power=20 + 2 * flow + noise / 4)
    log[:400].to_csv("pumps.csv", index=False)
    log[400:].to_csv("today.csv", index=False)

    section = text_of("README.md").partition("## Three jobs")[2].partition("\n## ")[0]
    jobs = re.findall(r"^```sh\n(.*?)^```", section, re.S | re.M)
    assert len(jobs) == 3
    for line in "".join(jobs).splitlines():
        program, *arguments = shlex.split(line)
        ran = cli(*arguments)
        assert (program, ran.code) == ("rulebox", 0), f"{line}\n{ran.out}{ran.err}"


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_python_snippets_run(page, tmp_path, monkeypatch, brief_tuning):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert isinstance(names["rules"], rulebox.RuleSet)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_examples_run_and_print_a_result(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out
