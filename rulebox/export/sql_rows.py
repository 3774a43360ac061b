"""Constant rows as a table inside a query, in each engine's way of writing them.

Each function takes the type of each column by name, and rows of literals. It gives what can follow
FROM. Rows are written tightly, since there are thousands and a query's size is limited.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from rulebox.export.sql_layout import block

Types: TypeAlias = Mapping[str, type]
Rows: TypeAlias = Sequence[Sequence[str]]
InlineRows: TypeAlias = Callable[[Types, Rows], str]


def standard_rows(types: Types, rows: Rows) -> str:
    return block("(VALUES", _tuples(rows), f") AS rb_rows ({', '.join(types)})")


def sqlite_rows(types: Types, rows: Rows) -> str:
    opening = f"(WITH rb_rows ({', '.join(types)}) AS (VALUES"
    return block(opening, _tuples(rows), ") SELECT * FROM rb_rows)")


def clickhouse_rows(types: Types, rows: Rows) -> str:
    names = {int: "Int64", str: "String", bool: "Bool"}
    structure = ", ".join(f"{name} Nullable({names[kind]})" for name, kind in types.items())
    return block(f"values('{structure}',", _tuples(rows))


def bigquery_rows(types: Types, rows: Rows) -> str:
    names = {int: "INT64", str: "STRING", bool: "BOOL"}
    fields = ", ".join(f"{name} {names[kind]}" for name, kind in types.items())
    return block(f"UNNEST(ARRAY<STRUCT<{fields}>>[", _tuples(rows), "])")


def selected_rows(*, origin: str = "", casts: Mapping[type, str] | None = None) -> InlineRows:
    """For an engine with no list of rows. With ``casts``, no NULL leaves a type in doubt."""

    def write(types: Types, rows: Rows) -> str:
        first, *others = rows
        named = [
            f"CAST({cell} AS {casts[kind]}) AS {name}" if casts else f"{cell} AS {name}"
            for cell, (name, kind) in zip(first, types.items(), strict=True)
        ]
        lines = [", ".join(named), *map(",".join, others)]
        selects = "\nUNION ALL ".join(f"SELECT {line}{origin}" for line in lines)
        return block("(", selects, ") rb_rows")

    return write


def _tuples(rows: Rows) -> str:
    return ",\n".join(f"({','.join(row)})" for row in rows)
