import json
import math
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from rulebox import load_rules, save_rules, to_dbt, to_sql
from rulebox.export.sql.dialects import DIALECTS
from rulebox.rules import Box, Categories, Feature, InputError, Interval
from tests import oracle
from tests.export.engines import on, table_of
from tests.export.samples import box, forest, scattered
from tests.export.scripts import BOUNDS, BOXES, moved, rendered
from tests.generated import SCORED, any_rules, rule_set

EXAMPLE = Path(__file__).parents[2] / "examples" / "dbt"
TEXTS = ("{{ 1 + 1 }}", "{% endmacro %}", "{# gone #}", "a\rb", "{\r\n", "{{{", "50%", "it's }}")
JINJA = rule_set(
    [
        (text, Box((Interval("{{ x }}", at, at + 0.5), Categories("{% k", (text,)))))
        for at, text in zip(map(float, range(8)), TEXTS, strict=True)
    ],
    ["{{ x }}", Feature("{% k", "category", "text")],
)


def dbt_program(unavailable):
    if not (program := os.environ.get("RULEBOX_TEST_DBT") or shutil.which("dbt")):
        unavailable("dbt is not installed, and RULEBOX_TEST_DBT does not name it")
    return program


def build(program, project, settings, *options):
    """The exit status, and each node's status and failures."""
    settings |= {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", *settings)
    }
    command = [program, "build", *options]
    ran = subprocess.run(command, cwd=project, env=settings, capture_output=True, text=True)
    assert ran.returncode in (0, 1), ran.stdout + ran.stderr
    results = json.loads((project / "target/run_results.json").read_text())["results"]
    found = {r["unique_id"].split(".")[2]: (r["status"], r["failures"]) for r in results}
    return ran.returncode, found


@pytest.fixture
def dbt(tmp_path, unavailable):
    """Build the example, copied to the current folder. Gives each node's status and failures."""
    program = dbt_program(unavailable)
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)

    def build_example(db, *options):
        settings = {}
        if db.dialect == "postgres":
            info = db.connection.info
            settings |= {"PGHOST": info.host, "PGPORT": str(info.port), "PGUSER": info.user}
            settings |= {"PGDATABASE": info.dbname}
        return build(program, tmp_path, settings, "--target", db.dialect, *options)

    return build_example


@pytest.mark.warehouse
@on("duckdb", "postgres")
def test_the_example_builds_and_fails_once_a_bound_moves_by_one_float(db, dbt, cli):
    steps = re.findall(r"^rulebox (.*)", Path("README.md").read_text(), re.MULTILINE)
    for step in steps:
        assert cli(*step.replace("duckdb", db.dialect).split()).code == 0
    save_rules(JINJA, "jinja.json")
    cli("export", "jinja.json", "--to", "dbt", "--dialect", db.dialect, "--reasons", "-o", ".")
    save_rules(any_rules(SCORED), "score.json")
    cli(
        "export", "score.json", "--to", "dbt", "--dialect", db.dialect, "--name", "score", "-o", "."
    )
    assert dbt(db) == (
        0,
        {
            "parts": ("success", None),
            "parts_scored": ("success", None),
            "parts_rejected": ("success", None),
            "parts_accepted_parts_": ("warn", 2),
            "rulebox_parts_self_check": ("pass", 0),
            "rulebox_rules_self_check": ("pass", 0),
            "rulebox_score_self_check": ("pass", 0),
        },
    )
    if db.dialect == "postgres":
        assert sorted(db.run("SELECT id FROM rulebox_example.parts_rejected")) == [(3,), (5,)]
        scored = "SELECT rulebox_reason FROM rulebox_example.parts_scored WHERE id = 5"
        assert db.run(scored) == [("width is missing",)]

    bound = next(
        each.high for each in load_rules("parts.json").conditions if each.feature == "mass"
    )
    macros = Path("macros/rulebox_parts.sql")
    macros.write_text(moved(macros.read_text(), db.dialect, bound, math.inf))
    failed = {"rulebox_parts_self_check": ("fail", 1)}
    assert dbt(db, "--select", "rulebox_parts_self_check") == (1, failed)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_names_labels_and_categories_stay_text_under_jinja(dialect):
    columns = {"{{ x }}": "x", "{% k": "k"} if dialect == "bigquery" else None
    files = to_dbt(JINJA, dialect=dialect, columns=columns)
    for form, macro in (("where", "accepts"), ("outliers", "outliers")):
        sql = to_sql(JINJA, dialect=dialect, form=form, columns=columns)
        assert rendered(files, f"{{{{ rules_{macro}() }}}}") == sql


@on()
def test_the_singular_test_gives_a_row_only_if_a_macro_is_wrong(db):
    files = to_dbt(BOXES, dialect=db.dialect)
    test = files["tests/rulebox_rules_self_check.sql"]
    assert db.run(rendered(files, test)) == []
    place, bound = next(iter(BOUNDS.items()))
    name = "macros/rulebox_rules.sql"
    edited = {name: moved(files[name], db.dialect, bound, 0.0)}
    assert [row[:2] for row in db.run(rendered(edited, test))] == [("FAIL", place)]


@on("sqlite")
def test_a_score_too_long_for_a_filter_still_has_its_model_and_both_tests(db):
    files = to_dbt(rules := forest(801, 1), dialect="sqlite")
    rows = scattered(rules, 20)
    rejected = db.run(rendered(files, f"{{{{ rules_accepted('{table_of(db, rules, rows)}') }}}}"))
    wanted = [at for at, row in enumerate(rows) if not oracle.accepts(rules, row)]
    assert 0 < len(wanted) < 20 and sorted(row[0] for row in rejected) == wanted
    assert db.run(rendered(files, files["tests/rulebox_rules_self_check.sql"])) == []
    with pytest.raises(pytest.fail.Exception, match="filter on rulebox_accepted"):
        rendered(files, "{{ rules_outliers() }}")


def test_a_self_check_with_no_room_for_the_filters_says_so():
    files = to_dbt(forest(20, 6), dialect="clickhouse")
    test = files["tests/rulebox_rules_self_check.sql"]
    assert "are not checked" in test and len(rendered(files, test).encode()) <= 262_144


@pytest.mark.parametrize("name", ["", "1st", "a b", "../x", "a\n", "größe"])
def test_a_name_that_cannot_start_a_macro_is_refused(name):
    with pytest.raises(InputError, match="--name"):
        to_dbt(box(("x", 0.0, 1.0)), dialect="duckdb", name=name)


@pytest.mark.parametrize("output", [(), ("-o", "."), ("-o", "absent")])
def test_macros_are_only_written_into_a_project(cli, tmp_path, output):
    save_rules(BOXES, "model.json")
    ran = cli("export", "model.json", "--to", "dbt", "--dialect", "duckdb", *output)
    assert ran.code == 2 and "dbt_project.yml" in ran.err
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


@pytest.mark.warehouse
def test_the_tutorial_goes_from_orders_to_a_build_that_fails_on_a_bad_row(cli, unavailable):
    program = dbt_program(unavailable)
    page = (EXAMPLE.parents[1] / "docs" / "tutorial-checks.md").read_text(encoding="utf-8")
    make_table, _, add_bad_row = re.findall(r"^```python\n(.*?)^```", page, re.S | re.M)

    def failures():
        _, found = build(program, Path("shop"), {})
        assert len(found) == 3
        return {name: n for name, (status, n) in found.items() if status not in ("pass", "success")}

    exec(make_table, {})
    for command in re.findall(r"^\$ rulebox ((?:fit|export) .*)", page, re.M):
        assert cli(*command.split()).code == 0
    assert failures() == {}
    exec(add_bad_row, {})
    assert failures() == {"orders_accepted_orders_": 1}
