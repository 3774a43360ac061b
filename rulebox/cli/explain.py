"""``rulebox explain``: what a model does, and why it gave a row its answer."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

import typer

from rulebox.cli.model_options import ModelOptions, open_model, reads_models
from rulebox.cli.options import Fixed, Id, Model, OptionalData
from rulebox.cli.table_options import open_data, reads_tables
from rulebox.cli.terminal import say
from rulebox.files.read_options import ReadOptions
from rulebox.rules import InputError

if TYPE_CHECKING:
    from rulebox.engine.columns import Columns
    from rulebox.explain.reasons import RowReasons
    from rulebox.report.describe.rows import RowNames
    from rulebox.report.layout import Style
    from rulebox.rules import RuleSet

Format: TypeAlias = Annotated[
    Literal["text", "markdown", "json"],
    typer.Option("--format", help="JSON is never summarised or shortened."),
]
Everything: TypeAlias = Annotated[
    bool, typer.Option("--all", help="Show everything, with exact numbers, not a summary.")
]

_VALUES_AT_ONCE = 2**17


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
      rulebox explain model.pkl loans.csv --fixed age
      rulebox explain model.pkl parts.csv --format json > reasons.json
    """
    if data is None and (row or id or fixed):
        option = "--row" if row else "--id" if id else "--fixed"
        raise InputError(f"{option} needs a table: rulebox explain MODEL DATA {option} ...")
    rules = open_model(model, opening)
    if data is not None:
        from rulebox.explain.changes import fixed_columns

        kept = fixed_columns(rules, fixed)
        columns, names = read_named(data, reading, rules, id)
        picked = _picked(row, names, columns.rows) if row else None
        if format == "json":
            _rows_as_json(rules, columns, names, picked, kept)
        else:
            _rows_as_text(rules, columns, names, picked, kept, format, everything)
    elif format == "json":
        from rulebox.explain.importance import feature_importance
        from rulebox.report.describe.json_output import json_lines, model_record

        record = model_record(rules) | {"importance": feature_importance(rules)}
        sys.stdout.writelines(json_lines(record))
    else:
        from rulebox.report.describe.model import model_text

        say(model_text(rules, style=format, everything=everything))


def read_named(
    data: Path, reading: ReadOptions, rules: "RuleSet", id: str | None
) -> tuple["Columns", "RowNames"]:
    from rulebox.files.tables.rows import read_rows
    from rulebox.report.describe.rows import RowNames

    with open_data(data, reading) as table:
        rows = read_rows(table, rules, id=id)
    return rows.columns, RowNames(id, rows.ids)


def _picked(asked: Sequence[str], names: "RowNames", count: int) -> list[int]:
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


def _explained(
    rules: "RuleSet", columns: "Columns", positions: Sequence[int], fixed: Sequence[str]
) -> Iterator[list[tuple[int, "RowReasons"]]]:
    """Reasons a batch at a time: those of a whole table can be far larger than the table."""
    import numpy as np

    from rulebox.explain.reasons import explain_rows

    step = _VALUES_AT_ONCE // (len(rules.used_features) + 10)
    for start in range(0, len(positions), step):
        batch = positions[start : start + step]
        yield list(
            zip(batch, explain_rows(rules, columns.take(np.array(batch)), fixed=fixed), strict=True)
        )


def _rows_as_json(
    rules: "RuleSet",
    columns: "Columns",
    names: "RowNames",
    picked: Sequence[int] | None,
    fixed: Sequence[str],
) -> None:
    from rulebox.explain.changes import measure_text
    from rulebox.explain.importance import feature_importance
    from rulebox.report.describe.json_output import imitation_mark, json_lines, row_record

    record = {
        **imitation_mark(rules),
        "importance": feature_importance(rules, columns),
        "measure": measure_text(rules, fixed),
    }
    batches = _explained(rules, columns, picked or range(columns.rows), fixed)
    rows = (row_record(reasons, at, names) for batch in batches for at, reasons in batch)
    sys.stdout.writelines(json_lines(record, rows))


def _rows_as_text(
    rules: "RuleSet",
    columns: "Columns",
    names: "RowNames",
    picked: Sequence[int] | None,
    fixed: Sequence[str],
    style: "Style",
    everything: bool,
) -> None:
    import numpy as np

    from rulebox.explain.changes import measure_text
    from rulebox.learn.imitation import imitate_score
    from rulebox.report.blocks import Cards
    from rulebox.report.describe.rows import overview, row_card
    from rulebox.report.layout import render

    closing: list[str] = []
    if picked is None:
        imitation = imitate_score(rules, columns)
        blocks, picked, closing = overview(rules, columns, imitation, everything=everything)
        say(render(blocks, style) + "\n")
    measure = measure_text(rules, fixed)
    for batch in _explained(rules, columns, picked, fixed):
        values = columns.take(np.array([at for at, _ in batch]))
        cards = [
            row_card(rules, names.title(at), row, values, everything=everything, fixed=fixed)
            for at, row in batch
        ]
        say(render([Cards(cards)], style) + "\n")
        if any(row.change for _, row in batch) and measure not in closing:
            closing.insert(0, measure)
    if closing:
        say(render(closing, style))
