"""DATA, the database table that can take its place, and the options for reading either.

A command takes them as two parameters::

    @reads_tables
    def compare(model: Model, data: Data, *, reading: ReadOptions) -> None:
        with open_data(data, reading) as table:
            rows = read_rows(table, rules)
"""

import functools
import inspect
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rulebox.cli.options import Command, Data, option_group
from rulebox.cli.terminal import note, progress
from rulebox.files.read_options import ReadOptions
from rulebox.rules import InputError

if TYPE_CHECKING:
    from rulebox.files.databases.connect import Recent
    from rulebox.files.tables.table import Table

Sample = Annotated[
    int | None,
    typer.Option("--sample", min=1, metavar="N", help="Read only N rows, drawn by --seed."),
]
AsCategory = Annotated[
    list[str] | None,
    typer.Option("--category", metavar="COL", help="Read a column as categories. Repeat for each."),
]
AsNumber = Annotated[
    list[str] | None,
    typer.Option("--number", metavar="COL", help="Read a column as numbers. Repeat for each."),
]

_OPTIONS = {
    "sheet": ("NAME", "The sheet of a workbook that holds the table."),
    "encoding": ("NAME", "The encoding of a text file, such as cp1252. [default: utf-8]"),
    "delimiter": ("CHAR", "What separates the cells of a text file, such as ';' or tab."),
    "decimal": ("MARK", "The decimal mark, '.' or ','. The other one then groups thousands."),
    "header": ("N", "The row that names the columns, not counting empty rows; 0 if none does."),
    "skip_rows": ("N", "Skip N rows under the header, such as a row of units."),
    "missing": (
        "[COL=]TEXT",
        "A cell that means no value, such as -999, in one column or in all. Repeat for each.",
    ),
    "time_format": ("FORMAT", "How the --time column is written, such as '%d/%m/%Y %H:%M'."),
    "as_is": ("", "Take rows even if they lie far outside, or are spelt unlike, the model's own."),
}

reads_cells = option_group("reading", ReadOptions, _OPTIONS)

_DATA = typer.Argument(
    metavar="DATA", help="A table: CSV, TSV, Parquet, JSON Lines or Excel, or - for standard input."
)
_DATABASE = {
    "db": ("URL", "Read --table from this database, in place of DATA. It is only read."),
    "table": ("NAME", "With --db, the table or schema.table."),
    "where": ("SQL", "With --db, a condition that picks the rows."),
}
_EITHER = (
    "give either a table file as DATA, or --db URL with --table NAME; --where goes with those two"
)


def reads_tables(command: Command) -> Command:
    """Give a command its ``reading``, and its ``data`` from DATA or from a database.

    A command that also runs SQL declares --db itself, and may then have DATA beside it.
    """
    command = reads_cells(command)
    own = dict(inspect.signature(command).parameters)
    is_needed, runs_sql = own["data"].default is inspect.Parameter.empty, "db" in own

    @functools.wraps(command)
    def with_data(data: Path | None, **arguments: Any) -> None:
        db, table, where = map(arguments.get if runs_sql else arguments.pop, _DATABASE)
        given = None
        if data is not None and (runs_sql or (db, table, where) == (None, None, None)):
            given = Data(data)
        elif data is None and db is not None and table is not None:
            given = Data(db=db, table=table, where=where)
        elif is_needed or not (runs_sql or (db, table, where) == (None, None, None)):
            raise InputError(_EITHER)
        command(data=given, **arguments)

    own["data"] = own["data"].replace(annotation=Annotated[Path | None, _DATA], default=None)
    for name, (metavar, help_text) in _DATABASE.items():
        annotation: Any = Annotated[
            str | None, typer.Option(f"--{name}", metavar=metavar, help=help_text)
        ]
        kind = inspect.Parameter.KEYWORD_ONLY
        own.setdefault(name, inspect.Parameter(name, kind, default=None, annotation=annotation))
    with_data.__dict__["__signature__"] = inspect.Signature([*own.values()])
    with_data.__annotations__ = {name: each.annotation for name, each in own.items()}
    return with_data


@contextmanager
def open_data(
    data: Data,
    reading: ReadOptions,
    *,
    sample: int | None = None,
    seed: int = 0,
    columns: Mapping[str, str] | None = None,
    recent: "Recent | None" = None,
) -> Iterator["Table"]:
    """Open the rows, and print the reader's notes when the block ends.

    A database's table is read from a scratch copy, of a ``sample`` or of the ``recent`` rows if
    that is asked for. In it, the ``columns`` of features have the features' names.
    """
    from rulebox.files.tables.table import open_table, refuse_full_disk

    with ExitStack() as stack:
        with progress(f"Reading {data.path or data.table}"):
            if data.path is not None:
                table = stack.enter_context(open_table(data.path, reading))
            else:
                from rulebox.files.databases.connect import copy_table

                path = Path(stack.enter_context(TemporaryDirectory(prefix="rulebox-")), "rows")
                name = f"the table {data.table}"
                try:
                    rows = copy_table(
                        data.db, data.table, path, data.where, sample, seed, columns, recent
                    )
                except OSError as error:
                    refuse_full_disk(error, name)
                table = stack.enter_context(open_table(path, reading, name, is_database=True))
                if table.rows < rows:
                    table.note(
                        "sample", f"a sample of {table.rows:,} of the {rows:,} rows was used."
                    )
                if not rows and data.where:
                    table.note("empty", f"{name} has no rows that meet --where.")
        try:
            yield table
        except InputError:
            _print_notes(table)  # One of them may be the cause.
            raise
        _print_notes(table)


def _print_notes(table: "Table") -> None:
    for sentence in table.notes:
        note(f"Note: {sentence}")


def list_columns(data: Data, reading: ReadOptions) -> tuple[str, ...]:
    """The names of the columns, without the rows. A pipe, which is read only once, gives none."""
    from rulebox.files.databases.connect import connect
    from rulebox.files.tables.table import open_table

    if data.path is None:
        with closing(connect(data.db)) as engine:
            return tuple(engine.declared_columns(data.table))
    if not (data.path.is_file() or data.path.is_dir()):
        return ()
    with open_table(data.path, reading) as table:
        return table.names
