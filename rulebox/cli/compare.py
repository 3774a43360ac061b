"""``rulebox compare``: the rules' own reasons against LIME's."""

import sys
from typing import Annotated

import typer

from rulebox.cli.explain import read_named
from rulebox.cli.model_options import ModelOptions, open_model, reads_models
from rulebox.cli.options import Data, Everything, Format, Id, Model, Seed
from rulebox.cli.table_options import reads_tables
from rulebox.cli.terminal import progress, say
from rulebox.files.read_options import ReadOptions


@reads_tables
@reads_models
def compare(
    model: Model,
    data: Data,
    *,
    max_rows: Annotated[
        int, typer.Option(min=1, metavar="N", help="Compare on N rows, rejected ones first.")
    ] = 20,
    id: Id = None,
    seed: Seed = 0,
    everything: Everything = False,
    format: Format = "text",
    opening: ModelOptions,
    reading: ReadOptions,
) -> None:
    """Compare the rules' own reasons for some rows with LIME's explanations.

    LIME runs with three seeds on each row, in its default and in a tuned set-up. It takes its bins
    and spreads from DATA, so give it a whole table.

    \b
    Examples:
      rulebox compare model.pkl parts.csv
      rulebox compare model.pkl parts.csv --max-rows 100 --id serial --format json > lime.json
    """
    from rulebox.explain.lime import Plan, run_comparison
    from rulebox.report.blocks import render
    from rulebox.report.describe.json_output import comparison_json
    from rulebox.report.describe.lime import MOST_LIME_ROWS, comparison_blocks

    rules = open_model(model, opening, data, reading)
    columns, names = read_named(data, reading, rules, id)
    with progress("Running LIME") as advance:
        comparison = run_comparison(rules, columns, Plan(max_rows, random_state=seed), advance)
    if format == "json":
        sys.stdout.writelines(comparison_json(rules, comparison, names))
    else:
        blocks = list(comparison_blocks(rules, comparison, names.title, everything=everything))
        if not everything and (rows := len(comparison.rows)) > MOST_LIME_ROWS:
            blocks.append(f"--all shows all {rows:,} rows, with all of LIME's terms.")
        say(render(blocks, format))
