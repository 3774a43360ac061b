"""What sets each SQL engine apart. In a template, ``{0}`` stands for a column or a literal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from rulebox.export import sql_literals as literals
from rulebox.rules import InputError, listed


@dataclass(frozen=True, kw_only=True)
class Dialect:
    title: str
    quote: str
    # Names that the engine would misread: a test, and what it finds.
    bad_names: tuple[tuple[Callable[[str], bool], str], ...] = ()

    double: Callable[[float], str] = literals.exponent_double
    text: Callable[[str], str] = literals.standard_text
    # How a box's bound and a category are written, where that differs from the two above.
    bound: Callable[[float], str] | None = None
    category: Callable[[str], str] | None = None
    typed_bound: str = "{0}"
    # Replaces `typed_bound`, and wraps every other double, in a query with many constants.
    bulk_double: str | None = None

    exact_text: str = "{0}"
    is_nan: str | None = None
    # Parquet statistics leave NaN out, so an engine that settles comparisons by them lets NaN pass.
    trusts_statistics: bool = False
    # Parquet statistics put -0 below 0, so an engine that goes by them would lose such rows.
    orders_zeros: bool = False
    any_column_holds_text: bool = False
    underflow_raises: bool = False
    least: str = "LEAST"
    greatest: str = "GREATEST"

    # How a query computes a step once and still returns only the table's own columns.
    sharing: Literal["with", "lateral", "json_table", "json_each"]
    all_columns_but: str = ""
    # A filter of more conditions than this is hidden from the planner, which would choke on it.
    most_planned_conditions: int | None = None
    most_columns: int | None = None
    most_bytes: int | None = None
    # A line for the header of long SQL.
    advice: str | None = None


DIALECTS = {
    "sqlite": Dialect(
        title="SQLite",
        # An unknown name in double quotes would be read as a string.
        quote="`",
        bad_names=((lambda name: name.lower() in ("true", "false"), "is also a SQL constant"),),
        double=literals.sqlite_double,
        # The cast makes a TEXT column compare as a number.
        typed_bound="CAST({0} AS REAL)",
        # SQLite compares each plain constant with all before it while it prepares a query.
        bulk_double="CAST(ifnull({0}, 0) AS REAL)",
        exact_text="{0} COLLATE BINARY",
        any_column_holds_text=True,
        least="min",
        greatest="max",
        sharing="json_each",
        most_columns=2000,
    ),
    "duckdb": Dialect(
        title="DuckDB",
        quote='"',
        exact_text='{0}::VARCHAR COLLATE "binary"',
        # It would settle isnan by the statistics too.
        is_nan="NOT (isfinite({0}) OR isinf({0}))",
        trusts_statistics=True,
        sharing="with",
        all_columns_but="EXCLUDE",
        most_planned_conditions=400,
    ),
    "postgres": Dialect(
        title="PostgreSQL",
        quote='"',
        bad_names=((lambda name: len(name.encode()) > 63, "is longer than 63 bytes"),),
        double=literals.postgres_double,
        text=literals.postgres_text,
        bound=literals.postgres_bound,
        exact_text="{0}::text",
        is_nan="{0} = 'NaN'::float8",
        underflow_raises=True,
        sharing="lateral",
        most_columns=1600,
        advice="On a large table, SET jit = off first: compiling this can outlast running it.",
    ),
    "mysql": Dialect(
        title="MySQL or MariaDB",
        quote="`",
        bad_names=(
            (lambda name: len(name) > 64, "is longer than 64 characters"),
            (lambda name: name[-1] in " \t\n\v\f\r", "ends in a space"),
            (lambda name: max(name) > "\uffff", "holds an emoji or another 4-byte character"),
        ),
        text=literals.mysql_text,
        category=literals.mysql_bytes,
        # The usual collations take 'red', 'RED' and 'red ' to be equal.
        exact_text="CAST(CONVERT({0} USING utf8mb4) AS BINARY)",
        sharing="json_table",
        most_columns=1000,
        most_bytes=16 * 2**20,
    ),
    "spark": Dialect(
        title="Spark",
        quote="`",
        bad_names=((lambda name: "${" in name, "holds ${, which starts a variable"),),
        text=literals.spark_text,
        # A cast to the plain type drops the column's collation, and Spark 3 reads it too.
        exact_text="CAST({0} AS STRING)",
        is_nan="isnan({0})",
        orders_zeros=True,
        sharing="with",
        all_columns_but="EXCEPT",
        most_planned_conditions=200,
    ),
}


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise InputError(f"there is no SQL dialect {name!r}; choose one of {listed(DIALECTS)}")
    return DIALECTS[name]
