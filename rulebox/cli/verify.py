"""``rulebox verify``: run the exports on hard rows, and compare them with the model."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from rulebox.cli import options
from rulebox.cli.model_options import ModelOptions, open_model, reads_models
from rulebox.cli.table_options import open_data, reads_tables
from rulebox.cli.terminal import progress, say
from rulebox.files.read_options import ReadOptions
from rulebox.rules import InputError

_DIFFERENT = 1


@reads_tables
@reads_models
def verify(
    model: options.Model,
    data: options.OptionalData = None,
    *,
    predictions: options.Predictions = None,
    scores: Annotated[
        str | None,
        typer.Option(
            metavar="COL", help="The source model's saved probabilities, scores or values."
        ),
    ] = None,
    engine: Annotated[
        list[str] | None,
        typer.Option(
            "--engine",
            metavar="NAME",
            help="sqlite, duckdb or spark. Repeat for each. [default: sqlite and duckdb]",
        ),
    ] = None,
    db: Annotated[
        str | None,
        typer.Option(
            "--db",
            metavar="URL",
            help="A postgresql:// or mysql:// URL, or a SQLite or DuckDB file. It is only read.",
        ),
    ] = None,
    table: options.Table = None,
    column: options.Column = None,
    where: options.Where = None,
    time: options.Time = None,
    sql: Annotated[
        Path | None,
        typer.Option("--sql", metavar="FILE", help="Check this deployed SQL, not a new export."),
    ] = None,
    form: options.Form = None,
    opening: ModelOptions,
    reading: ReadOptions,
) -> None:
    """Prove that the SQL and the Python file give the model's answers. Exits 1 if not.

    They run on rows made to lie on each boundary and one float either side of it, or to hold
    missing values, infinities and unseen categories.

    \b
    Examples:
      rulebox verify model.pkl
      rulebox verify model.pkl scored.csv --predictions prediction --scores probability
      rulebox verify model.pkl --db postgresql://reader@localhost/plant --table lab.parts
      rulebox verify model.pkl --sql deployed.sql
    """
    from rulebox.files.tables.rows import stream_rows
    from rulebox.verify import verification
    from rulebox.verify.databases import Targets
    from rulebox.verify.results import summary
    from rulebox.verify.sql import Deployed

    for option, name in {"--predictions": predictions, "--scores": scores}.items():
        if name is not None and data is None:
            raise InputError(f"{option} names a column of DATA; give that table after MODEL")
    if form is not None and sql is None:
        raise InputError("--form describes the file given with --sql; without one, all are checked")
    rules = open_model(model, opening, data, reading)
    targets = Targets(
        engines=engine or None,
        db=db,
        table=table,
        columns=options.column_map(column, rules),
        where=where,
        time=time,
        missing=reading.missing or (),
        deployed=None if sql is None else Deployed.read(_text_of(sql), form),
    )
    with ExitStack() as stack:
        source = None
        # Every row of a stored table is checked where it is, so only its answers need a copy.
        if data is not None and (data.path is not None or predictions or scores):
            source = stack.enter_context(open_data(data, reading, columns=targets.columns))
        batches = (
            verification.DataBatch(rows.columns, rows.positions, rows.predictions, rows.scores)
            for rows in (
                ()
                if source is None
                else stream_rows(source, rules, predictions=predictions, scores=scores, time=time)
            )
        )
        with progress("Verifying") as advance:
            result = verification.verify(rules, targets, batches, advance=advance)
    say(summary(result))
    if not result.passed:
        raise typer.Exit(_DIFFERENT)


def _text_of(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
