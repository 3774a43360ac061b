"""The ``rulebox`` program: its table of commands, and how it ends."""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

import rulebox
from rulebox.cli.terminal import note
from rulebox.rules.errors import InputError

# Each is the function of that name in the module of that name.
COMMANDS = (
    "demo",
    "fit",
    "explain",
    "predict",
    "export",
    "verify",
    "evaluate",
    "compare",
    "report",
    "diff",
)

_BAD_INPUT = 2


def _show_version(asked: bool) -> None:
    if asked:
        print(f"rulebox {rulebox.__version__}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Readable rules that run the same in the model, the report, SQL and Python.

    Start with: rulebox demo
    """


def build_app(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        callback=_program,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in commands:
        app.command(name)(getattr(import_module(f"rulebox.cli.{name}"), name))
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit with its status."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    # Loading only the command that was asked for keeps start-up short.
    asked = [name for name in arguments[:1] if name in COMMANDS]
    try:
        build_app(asked or COMMANDS)(arguments, prog_name="rulebox")
    except InputError as error:
        note(f"Error: {error}")
        sys.exit(_BAD_INPUT)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        note(f"Error: {where}{error.strerror or error}")
        sys.exit(_BAD_INPUT)
