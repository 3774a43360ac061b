"""The ``rulebox`` program: its table of commands, and how it ends."""

import errno
import io
import os
import signal
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any, NoReturn, TypeVar

import typer
from typer.core import TyperCommand

import rulebox
from rulebox.cli.terminal import note
from rulebox.rules import InputError

# The options that many commands share. They follow a command's own.
_SHARED = {
    "Opening a model": "--adverse --reference --max-reasons --reason-texts --cutoff --features "
    "--key --before --zeros-missing --pandas-categories",
    "Rows from a database": "--db --table --where",
    "Reading a table": "--sheet --encoding --delimiter --decimal --header --skip-rows --missing "
    "--time-format --as-is",
}
_GROUPS = {
    "fit": {
        "Common options": "--output --label --target --method --coverage --help",
        "Columns": "--use --ignore --id --category --number --time --by",
        "Shaping the rules": "--max-rules --max-conditions --no-checks --relations --derive "
        "--limit --contamination --param",
        "Rows in time order": "--window --alarm --independent",
        "Rows": "--db --table --where --sample --seed",
    },
    "export": {
        "Common options": "--to --output --help",
        "SQL and dbt": "--dialect --form --table --column --where --reasons --probability "
        "--time --name",
    },
    "verify": {
        "Common options": "--sql --predictions --scores --help",
        "Where the SQL runs": "--engine --db --table --column --where --time --form",
    },
    "report": {
        "Common options": "--output --label --target --group --id --no-rows --help",
        "Gating a pipeline": "--min-detection --fail-on --findings",
        "Monitoring": "--time --every",
        "Owner and purpose": "--about --title --owner --purpose --excluded-uses",
        "SQL and verification": "--dialect --form --table --column --reasons --db --where "
        "--predictions",
    },
}

Entry = TypeVar("Entry")

# Each is the function of that name in the module of that name.
COMMANDS = (
    "demo",
    "fit",
    "imitate",
    "explain",
    "predict",
    "monitor",
    "export",
    "verify",
    "evaluate",
    "compare",
    "report",
    "edit",
    "diff",
)

_BAD_INPUT, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


def group_options(
    command: str, options: Sequence[tuple[Sequence[str], Entry]]
) -> Iterator[tuple[str, list[Entry]]]:
    """Each heading and its entries, from each option's flags and entry. None is left out."""
    own, left = _GROUPS.get(command, {}), list(options)
    groups = {}
    for title, flags in (own | _SHARED).items():
        groups[title] = [each for flag in flags.split() for each in left if flag in each[0]]
        left = [each for each in left if each not in groups[title]]
    rest = "Other options" if own else "Options"
    groups[rest] = left
    for title in (*own, rest, *_SHARED):
        if groups[title]:
            yield title, [entry for _, entry in groups[title]]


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


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Of an option that takes one value, the parser would silently keep the last."""
        given: Counter[Any] = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        for option, times in given.items():
            if times > 1 and not (option.multiple or option.is_flag):
                raise InputError(f"{option.opts[-1]} takes one value; give it once")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        entries = [(each, each.get_help_record(ctx)) for each in self.get_params(ctx)]
        arguments = [e for each, e in entries if e and each.param_type_name == "argument"]
        options = [(each.opts, e) for each, e in entries if e and each.param_type_name == "option"]
        for title, lines in (("Arguments", arguments), *group_options(self.name or "", options)):
            if lines:
                with formatter.section(title):
                    formatter.write_dl(lines)


@contextmanager
def _ending_on_signals() -> Iterator[None]:
    """Unwind, so that partial and scratch files are removed, and exit with the signal's status.

    That holds whatever error a library, such as DuckDB, makes of the interruption.
    """
    caught: list[int] = []

    def stop(number: int, _: object) -> None:
        caught.append(number)
        raise KeyboardInterrupt

    # One that is ignored, as under nohup, stays so.
    ours = {
        s: signal.getsignal(s)
        for s in signal.Signals
        if s.name in ("SIGINT", "SIGTERM", "SIGHUP")
        and signal.getsignal(s) in (signal.SIG_DFL, signal.default_int_handler)
    }
    ours = ours if threading.current_thread() is threading.main_thread() else {}
    for number in ours:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number, handler in ours.items():
            signal.signal(number, handler)
        if caught:
            sys.exit(128 + caught[0])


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
        command = getattr(import_module(f"rulebox.cli.{name}"), name)
        # Left alone, the list of commands would cut each summary short.
        app.command(name, cls=_Command, short_help=command.__doc__.splitlines()[0])(command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit with its status."""
    # Redirected SQL and CSV are UTF-8 like the files we write, whatever the locale.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with warnings.catch_warnings(), _ending_on_signals():
            warnings.showwarning = lambda message, *_, **__: note(f"Note: {message}")
            _run(sys.argv[1:] if arguments is None else list(arguments))
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:
        _abandon_output()
        sys.exit(_PIPE_CLOSED)
    except InputError as error:
        _refuse(str(error))
    except MemoryError:
        _refuse("there is not enough memory; use fewer rows (fit takes --sample N)")
    except OSError as error:
        # Whatever writes a file names it, so only standard output is left.
        if error.filename is None and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _abandon_output()
            _refuse(f"cannot write to standard output: {error.strerror}")
        _refuse((f"{error.filename}: " if error.filename else "") + f"{error.strerror or error}")


def _abandon_output() -> None:
    """Python flushes once more as it exits, and would complain again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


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


def _refuse(message: str) -> NoReturn:
    note(f"Error: {message}")
    sys.exit(_BAD_INPUT)
