"""Names of columns and tables: quoted, or refused where an engine would misread them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from rulebox.export.dialect import Dialect
from rulebox.rules import InputError, RuleSet, listed

_PART = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|[^."`][^.]*'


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
    names = {f.name: as_stored(f.name, dialect) for f in rules.used_features}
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
