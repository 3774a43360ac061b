"""``rulebox explain``: what a model does, and why it gave a row its answer."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from rulebox.cli.model_options import ModelOptions, open_model, reads_models
from rulebox.cli.options import (
    Data,
    Everything,
    Fixed,
    Format,
    Id,
    Model,
    OnlyDown,
    OnlyUp,
    OptionalData,
)
from rulebox.cli.table_options import open_data, reads_tables
from rulebox.cli.terminal import say
from rulebox.files.read_options import ReadOptions
from rulebox.rules import InputError

if TYPE_CHECKING:
    from rulebox.engine.columns import Columns
    from rulebox.report.describe.rows import RowNames
    from rulebox.rules import RuleSet


@reads_tables
@reads_models
def explain(
    model: Model,
    data: OptionalData = None,
    *,
    row: Annotated[
        list[str] | None,
        typer.Option(
            "--row",
            metavar="N",
            help="Explain this row: its number from 1, or its key with --id. Repeat for each.",
        ),
    ] = None,
    id: Id = None,
    fixed: Fixed = None,
    only_up: OnlyUp = None,
    only_down: OnlyDown = None,
    everything: Everything = False,
    format: Format = "text",
    opening: ModelOptions,
    reading: ReadOptions,
) -> None:
    """Show a model's rules and important features or, with DATA, the reasons for its answers.

    With DATA it counts the answers and explains the first rejected rows: which conditions they
    fail, and the smallest change that would get them accepted.

    \b
    Examples:
      rulebox explain model.pkl
      rulebox explain model.pkl --all --format markdown > rules.md
      rulebox explain model.pkl parts.csv --id serial --row A-1042
      rulebox explain model.pkl loans.csv --fixed age --only-up income
      rulebox explain model.pkl parts.csv --format json > reasons.json
    """
    on_changes = {"--fixed": fixed, "--only-up": only_up, "--only-down": only_down}
    for option, given in {"--row": row, "--id": id, **on_changes}.items():
        if data is None and given:
            raise InputError(f"{option} needs a table: rulebox explain MODEL DATA {option} ...")
    from rulebox.explain.changes import change_limits
    from rulebox.learn.imitation import imitate_score
    from rulebox.report.describe.json_output import model_json, reasons_json
    from rulebox.report.describe.model import model_text
    from rulebox.report.describe.rows import reasons_text

    rules = open_model(model, opening, data, reading)
    if data is not None:
        limits = change_limits(rules, fixed, only_up, only_down)
        columns, names = read_named(data, reading, rules, id)
        picked = _find_rows(row, names, columns.rows) if row else None
        if format == "json":
            sys.stdout.writelines(reasons_json(rules, columns, names, picked, limits))
        else:
            imitation = None if picked else imitate_score(rules, columns)
            parts = reasons_text(
                rules,
                columns,
                names,
                picked,
                limits,
                imitation,
                style=format,
                everything=everything,
            )
            for text in parts:
                say(text)
    elif format == "json":
        sys.stdout.writelines(model_json(rules))
    else:
        say(model_text(rules, style=format, everything=everything))


def read_named(
    data: Data, reading: ReadOptions, rules: "RuleSet", id: str | None
) -> tuple["Columns", "RowNames"]:
    from rulebox.files.tables.rows import read_rows
    from rulebox.report.describe.rows import RowNames

    with open_data(data, reading) as table:
        rows = read_rows(table, rules, id=id)
    return rows.columns, RowNames(id, rows.ids)


def _find_rows(asked: Sequence[str], names: "RowNames", count: int) -> list[int]:
    """The positions of the rows that --row names. A key may name several."""
    keyed: dict[str, list[int]] = {}
    for position, key in enumerate(() if names.ids is None else names.ids):
        keyed.setdefault((key or "").strip(), []).append(position)
    # Among keys that are numbers, a mistyped one must not quietly become a row's number.
    by_number = not any(map(str.isdecimal, keyed))
    positions = []
    for text in map(str.strip, asked):
        if text in keyed:
            positions += keyed[text]
        elif by_number and text.isdecimal() and len(text) < 20 and 1 <= int(text) <= count:
            positions.append(int(text) - 1)
        elif names.ids is not None:
            raise InputError(f"--row {text}: no row has that {names.column!r}; check the key")
        else:
            raise InputError(
                f"--row {text}: rows count from 1 below the header, and the table has {count:,}; "
                "to pick one by its own key, name that column with --id"
            )
    return list(dict.fromkeys(positions))
