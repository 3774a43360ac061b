"""The reading options that every command with a DATA argument shares.

A command takes them as one parameter::

    @reads_tables
    def compare(model: Model, data: Data, *, reading: ReadOptions) -> None:
        with open_data(data, reading) as table:
            rows = read_rows(table, rules)
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from rulebox.cli.options import option_group
from rulebox.cli.terminal import note, progress
from rulebox.files.read_options import ReadOptions
from rulebox.rules import InputError

if TYPE_CHECKING:
    from rulebox.files.tables.table import Table

__all__ = [
    "AsCategory",
    "AsNumber",
    "ReadOptions",
    "Sample",
    "database_file",
    "open_data",
    "open_database",
    "reads_tables",
]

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

reads_tables = option_group("reading", ReadOptions, _OPTIONS)


@contextmanager
def open_data(
    path: Path, reading: ReadOptions, name: str | None = None, is_database: bool = False
) -> Iterator["Table"]:
    """Open DATA, and print the reader's notes when the block ends."""
    from rulebox.files.tables.table import open_table

    with ExitStack() as stack:
        with progress(f"Reading {name or path}"):
            table = stack.enter_context(open_table(path, reading, name, is_database))
        try:
            yield table
        except InputError:
            _print_notes(table)  # One of them may be the cause.
            raise
        _print_notes(table)


def _print_notes(table: "Table") -> None:
    for sentence in table.notes:
        note(f"Note: {sentence}")


def database_file(db: str | None) -> Path | None:
    """The file that --db names, if it names one, which no output may replace."""
    path = (db or "").rpartition(":///")[2]
    # Path.is_file raises on a very long URL, and its message would quote the password.
    return Path(path) if os.path.isfile(path) else None  # noqa: PTH113


@contextmanager
def open_database(
    db: str, name: str, where: str | None, sample: int | None, seed: int, reading: ReadOptions
) -> Iterator["Table"]:
    """As `open_data`, on a scratch copy of a table in a database, or of a sample of it."""
    from rulebox.files.databases.connect import copy_table

    with TemporaryDirectory(prefix="rulebox-") as folder:
        path = Path(folder, "table.jsonl")
        with progress(f"Reading {name}"):
            rows = copy_table(db, name, path, where=where, sample=sample, seed=seed)
        with open_data(path, reading, f"the table {name}", is_database=True) as table:
            if table.rows < rows:
                table.note("sample", f"a sample of {table.rows:,} of the {rows:,} rows was used.")
            yield table
