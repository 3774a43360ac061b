"""The ways in which SQL engines differ, and the names and sizes that each accepts."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal

from rulebox.export.sql import syntax
from rulebox.export.sql.syntax import InlineRows, standard_rows
from rulebox.rules import InputError, RuleSet, listed

_PART = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|[^."`][^.]*'

_SMALLER = "use fewer rules, trees or features, or the dialect duckdb or spark"
_STRINGS_AND_COMMENTS = r"--[^\n]*|'[^']*'|\[(?:[^\]]|\]\])*\]"


@dataclass(frozen=True, kw_only=True)
class Dialect:
    title: str
    # What rulebox's own tests show of the dialect, where that is less than a run on the engine.
    unproven: str | None = None
    # Lines for every header, and one for the header of long SQL.
    notes: tuple[str, ...] = ()
    advice: str | None = None

    name: Callable[[str], str] = syntax.standard_name
    # Names that the engine would misread: a test, and what it finds.
    bad_names: tuple[tuple[Callable[[str], bool], str], ...] = ()
    # The same, for the names of columns alone.
    bad_columns: tuple[tuple[Callable[[str], bool], str], ...] = ()
    # A plain name is stored in upper case, unless it was quoted when it was made.
    folds_up: bool = False
    # What stands between a table and its alias, and after a SELECT of constants.
    alias: str = " AS "
    no_table: str = ""

    double: Callable[[float], str] = syntax.exponent_double
    # The engine holds no number between zero and this one.
    least_double: float = 0.0
    text: Callable[[str], str] = syntax.standard_text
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
    # Holds for a text that is not empty, and stops the query on a column of another type.
    is_text: str | None = None
    # For columns that need tidying. `trim` removes spaces, and nothing else.
    as_text: str = "CAST({0} AS VARCHAR)"
    trim: str = "TRIM({0})"
    as_double: str = "CAST({0} AS DOUBLE)"
    # Whole seconds since 1970, of a date, a timestamp or ISO text: {0} as text, {1} as stored.
    as_seconds: str
    # A cast gives 0 for a word, and raises no error. `as_double` must then put it out of range.
    takes_any_text_as_number: bool = False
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
    # Turns true and false into 1 and 0, where the engine has a shorter way than CASE.
    truth_as_number: str | None = None

    # The value of {0} so many rows before, or NULL, and whether a WINDOW clause is understood.
    lag: str = "LAG({0}, {1})"
    names_windows: bool = True
    # How a query computes a step once and still returns only the table's own columns.
    sharing: Literal["with", "join", "lateral", "json_table", "json_each"]
    all_columns_but: str = ""
    # What goes before and after the steps of a join.
    step_join: tuple[str, str] = ("", "")

    # A filter of more conditions than this is hidden from the planner, which would choke on it.
    most_planned_conditions: int | None = None
    # Past that many, this wraps each long part of any form, so that it is compiled on its own.
    apart: str | None = None
    # The most columns that such a part can read.
    most_in_a_part: int = 0
    # Gives a value unchanged, and keeps a filter on it from being pushed into its definition.
    barrier: str = "{0}"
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
    # A column of numbers can be compared with true and false.
    compares_numbers_with_booleans: bool = False


def name_problem(name: str, dialect: Dialect) -> str | None:
    if not name or "\0" in name:
        return "holds a NUL character" if name else "is empty"
    return next((problem for is_bad, problem in dialect.bad_names if is_bad(name)), None)


def quoted(name: str, dialect: Dialect) -> str:
    return dialect.name(name)


def as_stored(name: str, dialect: Dialect) -> str:
    """The name of a thing that was made without quotes, as nearly all are."""
    return (
        name.upper() if dialect.folds_up and re.fullmatch(r"[A-Za-z_][\w$]*", name, re.A) else name
    )


def _stored_column(name: str, dialect: Dialect) -> str:
    keeps_case = dialect.folds_up and re.fullmatch(r'"(?:[^"]|"")+"', name)
    return name[1:-1].replace('""', '"') if keeps_case else as_stored(name, dialect)


def time_columns(rules: RuleSet, time: str | Sequence[str] | None) -> tuple[str, ...]:
    """The columns that SQL orders the rows by: those given, or else the rules' own."""
    if not rules.needs_order:
        return ()
    names = (time,) if isinstance(time, str) else tuple(time or rules.time)
    if not names:
        raise InputError(
            "these rules look at earlier rows, and do not know which column orders them; name it "
            "with --time (time= in Python)"
        )
    # A check may read the time, as in "sent is not before ordered".
    categories = [feature for feature in rules.input_features if feature.kind == "category"]
    if tested := [f.name for f in (*rules.measured_features, *categories) if f.name in names]:
        raise InputError(f"the rules test {tested[0]!r}, so it cannot also be the time")
    return names


def column_names(
    rules: RuleSet, dialect: Dialect, columns: Mapping[str, str] | None, time: Sequence[str] = ()
) -> dict[str, str]:
    """The column of each feature that the rules use, and then of each name in ``time``."""
    columns = columns or {}
    features = [*(feature.name for feature in rules.column_features), *(time or rules.time)]
    if unknown := [name for name in columns if name not in features]:
        raise InputError(
            f"the rules have no feature {listed(unknown)} to map to a column; "
            f"they have {listed(features)}"
        )
    read = [*(feature.name for feature in rules.input_features), *time]
    names = {name: as_stored(name, dialect) for name in read}
    names |= {f: _stored_column(name, dialect) for f, name in columns.items() if f in names}
    spellings: dict[str, str] = {}
    for feature, name in names.items():
        problem = name_problem(name, dialect)
        problem = problem or next(
            (why for is_bad, why in dialect.bad_columns if is_bad(name)), None
        )
        # Folding must not hide that two features differ only in case.
        given = columns.get(feature, feature)
        if (other := spellings.setdefault(given.lower(), given)) != given:
            problem = f"differs from {other!r} only in letter case"
        if problem:
            raise InputError(
                f"the column name {given!r} {problem}, which is not safe in {dialect.title}; "
                "map the feature to another name with --column FEATURE=COLUMN (columns= in Python)"
            )
    return names


def check_clashes(quoted_columns: Iterable[str], added: Iterable[str]) -> None:
    taken = set(added)
    if clashes := [name[1:-1] for name in quoted_columns if name[1:-1].lower() in taken]:
        raise InputError(
            f"the query makes a column {listed(clashes)}, which the rules also read; "
            "map the feature to another name with --column FEATURE=COLUMN (columns= in Python)"
        )


def table_parts(table: str, stored: Callable[[str], str] = str) -> list[str]:
    """Split ``schema.table``. A part that holds a dot goes in double quotes or backticks."""
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", table):
        raise InputError(f'{table!r} is not a table name; write table, schema.table or "a.b".table')
    return [
        part[1:-1].replace(part[0] * 2, part[0]) if part[0] in '"`' else stored(part)
        for part in re.findall(rf"(?:^|\.)({_PART})", table)
    ]


def qualified(parts: Sequence[str], dialect: Dialect) -> str:
    for part in parts:
        if problem := name_problem(part, dialect):
            raise InputError(
                f"the name {part!r} {problem}, which is not safe in {dialect.title}; "
                "use a table or view with a plainer name"
            )
    return ".".join(quoted(part, dialect) for part in parts)


def check_width(columns: int, dialect: Dialect) -> None:
    if dialect.most_columns is not None and columns > dialect.most_columns:
        raise InputError(
            f"the SQL needs {columns:,} columns, and the limit in {dialect.title} is "
            f"{dialect.most_columns:,}; use fewer features, or the dialect duckdb or spark"
        )


def check_number(number: float, dialect: Dialect) -> None:
    if 0 < abs(number) < dialect.least_double:
        raise InputError(
            f"the rules hold the number {number!r}, and {dialect.title} has none between 0 and "
            f"{dialect.least_double!r}; move that bound with rulebox edit"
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


def check_part(sql: str, dialect: Dialect) -> None:
    found = re.findall(rf'{_STRINGS_AND_COMMENTS}|("(?:[^"]|"")*"|\brb_\w+)', sql)
    if (count := len(set(found) - {""})) > dialect.most_in_a_part:
        raise InputError(
            f"one expression reads {count:,} columns, and the limit in {dialect.title} is "
            f"{dialect.most_in_a_part}; leave out the reasons, or {_SMALLER}"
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
