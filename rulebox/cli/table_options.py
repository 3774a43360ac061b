"""The reading options that every command with a DATA argument shares.

A command takes them as one parameter::

    @reads_tables
    def compare(model: Model, data: Data, *, reading: ReadOptions) -> None:
        with open_data(data, reading) as table:
            rows = read_rows(table, rules)
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rulebox.cli.terminal import note, progress
from rulebox.files import ReadOptions

if TYPE_CHECKING:
    from rulebox.files.tables import Table

__all__ = ["AsCategory", "AsNumber", "ReadOptions", "Sample", "open_data", "reads_tables"]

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
    "missing": ("TEXT", "A cell that means no value, such as - or -999. Repeat for each."),
}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's ``reading`` parameter with one option for each field of `ReadOptions`."""

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        reading = ReadOptions(**{name: arguments.pop(name) for name in _OPTIONS})
        command(**arguments, reading=reading)

    own = inspect.signature(command, eval_str=True).parameters
    parameters = [own[name] for name in own if name != "reading"] + list(map(_option, _OPTIONS))
    with_options.__dict__["__signature__"] = inspect.Signature(parameters)
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options


def _option(name: str) -> inspect.Parameter:
    metavar, help_text = _OPTIONS[name]
    option = typer.Option(f"--{name}", metavar=metavar, help=help_text)
    annotation: Any = Annotated[ReadOptions.__annotations__[name], option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


@contextmanager
def open_data(path: Path, reading: ReadOptions) -> Iterator["Table"]:
    """Open DATA, and print the reader's notes when the block ends."""
    from rulebox.files.tables import open_table

    with ExitStack() as stack:
        with progress(f"Reading {path}"):
            table = stack.enter_context(open_table(path, reading))
        yield table
        for sentence in table.notes:
            note(f"Note: {sentence}")
