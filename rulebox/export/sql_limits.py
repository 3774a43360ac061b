"""Refuse SQL that is past an engine's limits, before the engine does."""

import re
from itertools import accumulate

from rulebox.export.dialect import Dialect
from rulebox.rules import InputError

_SMALLER = "use fewer rules, trees or features, or the dialect duckdb or spark"
_STRINGS_AND_COMMENTS = r"--[^\n]*|'[^']*'|\[(?:[^\]]|\]\])*\]"


def check_width(columns: int, dialect: Dialect) -> None:
    if dialect.most_columns is not None and columns > dialect.most_columns:
        raise InputError(
            f"the SQL needs {columns:,} columns, and the limit in {dialect.title} is "
            f"{dialect.most_columns:,}; use fewer features, or the dialect duckdb or spark"
        )


def check_list(feature: str, values: int, dialect: Dialect) -> None:
    if dialect.most_listed is not None and values > dialect.most_listed:
        raise InputError(
            f"a rule lists {values:,} categories of {feature!r}, and the limit in {dialect.title} "
            f"is {dialect.most_listed:,}; group the categories, or leave that column out"
        )


def check_sum(terms: int, dialect: Dialect) -> None:
    """A filter has nowhere to keep a partial sum."""
    if terms > dialect.longest_sum:
        raise InputError(
            f"the score adds {terms:,} terms, and the limit for a filter in {dialect.title} is "
            f"{dialect.longest_sum}; use the form view or select, and filter on rulebox_accepted"
        )


def check_operands(sql: str, dialect: Dialect) -> None:
    """Of a whole filter or query, since an engine may compile all of its steps together."""
    if (most := dialect.most_operands) is None:
        return
    found = re.findall(rf'{_STRINGS_AND_COMMENTS}|"[^"]*"|\brb_\w+|\b\d[\d.]*(?:e-?\d+)?', sql)
    if (count := sum(not each.startswith("--") for each in found)) > most:
        raise InputError(
            f"the SQL holds {count:,} names and constants, and the limit in "
            f"{dialect.title} is {most:,}; {_SMALLER}"
        )


def check_statement(sql: str, dialect: Dialect, is_view: bool = False) -> None:
    size = len(sql.encode())
    if dialect.most_bytes is not None and size > dialect.most_bytes:
        raise InputError(
            f"the SQL is {size:,} bytes long, and the limit in {dialect.title} is "
            f"{dialect.most_bytes:,}; {_SMALLER}"
        )
    if is_view and dialect.most_view_bytes is not None and size > dialect.most_view_bytes:
        raise InputError(
            f"the view is {size:,} bytes long, and the limit for a view in {dialect.title} is "
            f"{dialect.most_view_bytes:,}; leave out the reasons, or use the form select"
        )
    if dialect.deepest_case is not None and (depth := _case_depth(sql)) > dialect.deepest_case:
        raise InputError(
            f"the SQL nests CASE {depth} deep, and the limit in {dialect.title} is "
            f"{dialect.deepest_case}; leave out the reasons, or use shorter formulas or "
            "shallower trees"
        )


def _case_depth(sql: str) -> int:
    """Of T-SQL, the one dialect that limits it."""
    words = re.findall(rf"{_STRINGS_AND_COMMENTS}|\b(CASE|END)\b", sql)
    return max(accumulate(1 if word == "CASE" else -1 for word in words if word), default=0)
