"""The options that ``export`` and ``verify`` share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from rulebox.rules import InputError, listed

if TYPE_CHECKING:
    from rulebox.rules import RuleSet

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


def column_map(pairs: Sequence[str] | None, rules: "RuleSet") -> dict[str, str]:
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
