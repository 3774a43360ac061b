"""Arguments and options that several commands share, so that each has one name and meaning."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rulebox.rules import InputError, RuleSet, listed

Command = Callable[..., None]


@dataclass(frozen=True)
class Data:
    """The rows that a command was given: DATA's ``path``, or else a ``table`` in a database."""

    path: Path | None = None
    # A URL can hold a password.
    db: str = field(default="", repr=False)
    table: str = ""
    where: str | None = None

    @property
    def file(self) -> Path | None:
        """The file that holds the rows, if one does, which no output may replace."""
        return self.path or database_file(self.db)


def database_file(db: str | None) -> Path | None:
    """The file that --db names, if it names one."""
    path = (db or "").rpartition(":///")[2]
    # Path.is_file raises on a very long URL, and its message would quote the password.
    return Path(path) if os.path.isfile(path) else None  # noqa: PTH113


OptionalData = Data | None
Model = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        help="A rule file, or a model as pickle, joblib, skops, XGBoost or LightGBM saves it.",
    ),
]
Output = Annotated[
    Path | None,
    typer.Option("-o", "--output", metavar="FILE", help="Write here, not to standard output."),
]
RequiredOutput = Annotated[
    Path, typer.Option("-o", "--output", metavar="FILE", help="The file to write.")
]
Label = Annotated[
    str | None, typer.Option("--label", metavar="COL", help="The column with each row's class.")
]
Target = Annotated[
    str | None,
    typer.Option("--target", metavar="VALUE", help="The normal class; other rows are outliers."),
]
Id = Annotated[
    str | None, typer.Option("--id", metavar="COL", help="The column that names each row.")
]
Time = Annotated[
    list[str] | None,
    typer.Option(
        "--time",
        metavar="COL",
        help="Each row's time, if windows or an alarm need another column. Repeat for several.",
    ),
]
Fixed = Annotated[
    list[str] | None,
    typer.Option(
        "--fixed", metavar="COL", help="Keep a column out of suggested changes. Repeat for each."
    ),
]
OnlyUp = Annotated[
    list[str] | None,
    typer.Option("--only-up", metavar="COL", help="Never suggest lowering it. Repeat for each."),
]
OnlyDown = Annotated[
    list[str] | None,
    typer.Option("--only-down", metavar="COL", help="Never suggest raising it. Repeat for each."),
]
Use = Annotated[
    list[str] | None,
    typer.Option("--use", metavar="COL", help="Use only these columns. Repeat for each."),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="COL", help="Leave a column out. Repeat for each."),
]
Predictions = Annotated[
    str | None,
    typer.Option(
        "--predictions", metavar="COL", help="The column with the source model's own answers."
    ),
]
Format = Annotated[
    Literal["text", "markdown", "json"],
    typer.Option("--format", help="JSON is never summarised or shortened."),
]
Everything = Annotated[
    bool, typer.Option("--all", help="Show everything, with exact numbers, not a summary.")
]
Seed = Annotated[
    int,
    typer.Option("--seed", min=0, max=2**32 - 1, metavar="N", help="Seeds every random choice."),
]

# For the commands that write or run SQL.
DIALECTS = (
    "sqlite, duckdb, postgres, mysql (also for MariaDB), spark, databricks, clickhouse, trino, "
    "athena, bigquery, snowflake, sqlserver, redshift or oracle"
)

Dialect = Annotated[str | None, typer.Option("--dialect", metavar="NAME", help=f"{DIALECTS}.")]
FORMS = (
    "where (a predicate for accepted rows), outliers (one for all other rows), select (every row "
    "with its answer) or view"
)
Form = Annotated[
    str | None, typer.Option("--form", metavar="FORM", help=f"{FORMS}. [default: where]")
]
Table = Annotated[
    str | None,
    typer.Option("--table", metavar="NAME", help="The table to read, as table or schema.table."),
]
Column = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="FEATURE=COLUMN",
        help="A feature's column, if the database names it otherwise. Repeat for each.",
    ),
]
Where = Annotated[
    str | None,
    typer.Option("--where", metavar="SQL", help="A condition that picks the rows to be scored."),
]
Reasons = Annotated[
    bool, typer.Option("--reasons", help="Add each row's rule and main reason to the query.")
]


def column_map(pairs: Sequence[str] | None, rules: RuleSet) -> dict[str, str]:
    """A name may itself hold ``=``, so a pair is split after the longest feature that starts it."""
    features = [*(feature.name for feature in rules.column_features), *rules.time]
    columns: dict[str, str] = {}
    for pair in pairs or ():
        feature = max(
            (name for name in features if pair.startswith(f"{name}=")), key=len, default=""
        )
        if not feature:
            raise InputError(
                f"--column {pair!r} must be FEATURE=COLUMN, and the features are {listed(features)}"
            )
        if feature in columns:
            raise InputError(f"--column maps {feature!r} twice; keep one")
        columns[feature] = pair[len(feature) + 1 :]
    return columns


def option_group(
    parameter: str, group: type, options: Mapping[str, tuple[str, str]]
) -> Callable[[Command], Command]:
    """A decorator that replaces a command's ``parameter`` with an option for each field of a class.

    ``options`` gives each field's metavar, which is empty for a switch, and its help.
    """

    def option(name: str) -> inspect.Parameter:
        metavar, help_text = options[name]
        flag = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar or None, help=help_text)
        annotation: Any = Annotated[group.__annotations__[name], flag]
        return inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=getattr(group, name),
            annotation=annotation,
        )

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_options(**arguments: Any) -> None:
            given = group(**{name: arguments.pop(name) for name in options})
            command(**arguments, **{parameter: given})

        own = inspect.signature(command, eval_str=True).parameters
        parameters = [own[name] for name in own if name != parameter] + list(map(option, options))
        with_options.__dict__["__signature__"] = inspect.Signature(parameters)
        with_options.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_options

    return decorate
