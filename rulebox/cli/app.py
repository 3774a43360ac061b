"""The ``rulebox`` program: its table of commands, and how it ends."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, NoReturn

import typer

import rulebox
from rulebox.cli.terminal import note
from rulebox.rules import InputError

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
    "edit",
    "diff",
)

_BAD_INPUT, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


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
    # Redirected SQL and CSV are UTF-8 like the files we write, whatever the locale.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Note: {message}")
            _run(sys.argv[1:] if arguments is None else list(arguments))
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_PIPE_CLOSED)
    except InputError as error:
        _refuse(str(error))
    except MemoryError:
        _refuse("there is not enough memory; use fewer rows (fit takes --sample N)")
    except OSError as error:
        _refuse((f"{error.filename}: " if error.filename else "") + f"{error.strerror or error}")


def _run(arguments: list[str]) -> None:
    # Loading only the command that was asked for keeps start-up short.
    asked = [name for name in arguments[:1] if name in COMMANDS]
    try:
        build_app(asked or COMMANDS)(arguments, prog_name="rulebox")
    except SystemExit as ending:
        # Typer gives a closed pipe status 1, which here means that a check found a difference.
        if isinstance(ending.__context__, BrokenPipeError):
            raise ending.__context__ from None
        sys.stdout.flush()
        raise
    except Exception as error:
        # DuckDB, among others, reports Ctrl-C as an error of its own.
        if _interrupted(error):
            raise KeyboardInterrupt from None
        raise


def _interrupted(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or _interrupted(error.__cause__ or error.__context__)
    )


def _refuse(message: str) -> NoReturn:
    note(f"Error: {message}")
    sys.exit(_BAD_INPUT)
