"""The ways in which SQL engines differ. In a template, ``{0}`` stands for a column or a literal."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from rulebox.export import sql_literals as literals
from rulebox.export.sql_rows import InlineRows, standard_rows


@dataclass(frozen=True, kw_only=True)
class Dialect:
    title: str
    # What rulebox's own tests show of the dialect, where that is less than a run on the engine.
    unproven: str | None = None
    # Lines for every header, and one for the header of long SQL.
    notes: tuple[str, ...] = ()
    advice: str | None = None

    name: Callable[[str], str] = literals.standard_name
    # Names that the engine would misread: a test, and what it finds.
    bad_names: tuple[tuple[Callable[[str], bool], str], ...] = ()
    # The same, for the names of columns alone.
    bad_columns: tuple[tuple[Callable[[str], bool], str], ...] = ()
    # A plain name is stored in upper case, unless it was quoted when it was made.
    folds_up: bool = False
    # What stands between a table and its alias, and after a SELECT of constants.
    alias: str = " AS "
    no_table: str = ""

    double: Callable[[float], str] = literals.exponent_double
    text: Callable[[str], str] = literals.standard_text
    truths: tuple[str, str] = ("FALSE", "TRUE")
    # How a box's bound and a category are written, where that differs from the above.
    bound: Callable[[float], str] | None = None
    category: Callable[[str], str] | None = None
    typed_bound: str = "{0}"
    # Replaces `typed_bound`, and wraps every other double, in a query with many constants.
    bulk_double: str | None = None

    exact_text: str = "{0}"
    # `exact_text` hides a column from indexes and pruning, so a plain test goes before it.
    exact_text_hides: bool = False
    empty_text_is_null: bool = False
    is_nan: str | None = None
    # Parquet statistics leave NaN out, so an engine that settles comparisons by them lets NaN pass.
    trusts_statistics: bool = False
    # Parquet statistics put -0 below 0, so an engine that goes by them would lose such rows.
    orders_zeros: bool = False
    any_column_holds_text: bool = False
    underflow_raises: bool = False
    # Wraps a sum of many trees, which the engine would run out of memory compiling.
    large_sum: str = "{0}"
    least: str = "LEAST"
    greatest: str = "GREATEST"
    # If not, a test that is stored or negated becomes 1 or 0 first.
    tests_are_values: bool = True

    # How a query computes a step once and still returns only the table's own columns.
    sharing: Literal["with", "join", "lateral", "json_table", "json_each"]
    all_columns_but: str = ""
    # What goes before and after the steps of a join.
    step_join: tuple[str, str] = ("", "")

    # A filter of more conditions than this is hidden from the planner, which would choke on it.
    most_planned_conditions: int | None = None
    # Past that many, this wraps each long part of any form, so that it is compiled on its own.
    apart: str | None = None
    most_columns: int | None = None
    most_bytes: int | None = None
    most_view_bytes: int | None = None
    most_listed: int | None = None
    # Names and constants.
    most_operands: int | None = None
    deepest_case: int | None = None
    # The most terms of a score in a filter. Engines parse a sum as deep as it is long.
    longest_sum: int = 800

    # For the self-check: a table of constants, and what a double can hold. No infinity, no NaN.
    inline_rows: InlineRows = standard_rows
    infinity: str | None = None
    smallest: float = 0.0

    # For the column check: the type of {column} in {table}. A catalogue is searched by the texts
    # {column_text}, {table_text}, {name} and {schema}, which may be NULL.
    type_of: str = "typeof((SELECT {column} FROM {table} LIMIT 0))"
    # LIKE patterns for types whose names mean something else in other engines.
    type_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    booleans_are_numbers: bool = False
