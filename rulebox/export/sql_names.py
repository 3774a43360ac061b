"""Names of columns and tables: quoted, or refused where an engine would misread them."""

import re
from collections.abc import Mapping, Sequence

from rulebox.export.dialects import Dialect
from rulebox.rules import InputError, RuleSet, listed

_PART = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|[^."`][^.]*'


def name_problem(name: str, dialect: Dialect) -> str | None:
    if not name or "\0" in name:
        return "holds a NUL character" if name else "is empty"
    return next((problem for is_bad, problem in dialect.bad_names if is_bad(name)), None)


def quoted(name: str, dialect: Dialect) -> str:
    return dialect.quote + name.replace(dialect.quote, dialect.quote * 2) + dialect.quote


def column_names(
    rules: RuleSet, dialect: Dialect, columns: Mapping[str, str] | None
) -> dict[str, str]:
    """The column of each feature that the rules use."""
    columns = columns or {}
    features = [feature.name for feature in rules.column_features]
    if unknown := [name for name in columns if name not in features]:
        raise InputError(
            f"the rules have no feature {listed(unknown)} to map to a column; "
            f"they have {listed(features)}"
        )
    names = {f.name: columns.get(f.name, f.name) for f in rules.used_features}
    spellings: dict[str, str] = {}
    for name in names.values():
        problem = name_problem(name, dialect)
        if (other := spellings.setdefault(name.lower(), name)) != name:
            problem = f"differs from {other!r} only in letter case"
        if problem:
            raise InputError(
                f"the column name {name!r} {problem}, which is not safe in {dialect.title}; "
                "map the feature to another name with --column FEATURE=COLUMN (columns= in Python)"
            )
    return names


def table_parts(table: str) -> list[str]:
    """Split ``schema.table``. A part that holds a dot goes in double quotes or backticks."""
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", table):
        raise InputError(f'{table!r} is not a table name; write table, schema.table or "a.b".table')
    return [
        part[1:-1].replace(part[0] * 2, part[0]) if part[0] in '"`' else part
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
