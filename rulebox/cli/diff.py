"""``rulebox diff``: what changed between two models."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from rulebox.cli.explain import Everything, Format
from rulebox.cli.options import Features, Id, OptionalData, open_model
from rulebox.cli.table_options import ReadOptions, open_data, reads_tables
from rulebox.cli.terminal import say
from rulebox.rules import InputError


@reads_tables
def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The earlier model or rule file.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The later one.")],
    data: OptionalData = None,
    *,
    id: Id = None,
    everything: Everything = False,
    format: Format = "text",
    features: Features = None,
    reading: ReadOptions,
) -> None:
    """Show the rules added, removed and moved and, with DATA, the rows whose answer flips.

    Exits with 1 if the models differ, and with 0 if they answer every possible row alike.

    \b
    Examples:
      rulebox diff march.pkl april.pkl
      rulebox diff deployed.json candidate.pkl parts.csv --id serial --format markdown
    """
    from msgspec.structs import replace

    from rulebox.audit import diff_rules, find_flips
    from rulebox.files.tables import read_rows
    from rulebox.report import RowNames, diff_blocks, diff_json, render

    if data is None and id is not None:
        raise InputError("--id needs a table: rulebox diff OLD NEW DATA --id ...")
    before, after = open_model(old, features), open_model(new, features)
    found, names = diff_rules(before, after), RowNames()
    if data is not None:
        # Read for each model, since the two may take one column as a number and as a category.
        with open_data(data, reading) as table:
            old_rows, new_rows = read_rows(table, before, id=id), read_rows(table, after)
        found = replace(found, flips=find_flips(before, old_rows.columns, after, new_rows.columns))
        names = RowNames(id, old_rows.ids)
    if format == "json":
        sys.stdout.writelines(diff_json(found, names))
    else:
        say(render(diff_blocks(before, after, found, names, everything=everything), format))
    raise typer.Exit(int(found.differs))
