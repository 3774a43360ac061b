"""Find the columns that options and rules name."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

from rulebox.files.tables.table import Column, Table
from rulebox.rules import Feature, InputError, RuleSet, default_names, listed


def column_named(table: Table, name: str, option: str) -> Column:
    column = _match(table, [name]).get(name)
    if column is None:
        several = f"Repeat {option} for each column. " if _lists_columns(table, name) else ""
        raise InputError(
            f"{option} names {name!r}, but {table.name} has no such column. "
            f"{several}{_what_it_has(table, name)}"
        )
    return column


def _lists_columns(table: Table, text: str) -> bool:
    return all(name.strip() in table.names for name in text.split(","))


def feature_columns(table: Table, rules: RuleSet, all_features: bool) -> dict[Feature, Column]:
    """The column of each feature that the rules use, and if asked of any other that is there."""
    used = {feature.name for feature in rules.used_features}
    wanted = [f for f in rules.column_features if all_features or f.name in used]
    found = _match(table, [f.name for f in wanted], [f.name for f in rules.column_features])
    if absent := [f.name for f in rules.used_features if f.name not in found]:
        raise InputError(
            f"the rules need {listed(absent)}, which {table.name} has no column for. "
            + _advice(table, rules, absent)
        )
    for name, column in found.items():
        if column.header != name:
            table.note(
                "names",
                f"columns such as {column.header!r} were taken for the rules' {name!r}. "
                "Exported SQL uses the rules' spelling.",
            )
    return {feature: found[feature.name] for feature in wanted if feature.name in found}


def _match(table: Table, names: Sequence[str], rivals: Sequence[str] = ()) -> dict[str, Column]:
    """Each name's column: spelt the same, or else the one that differs only in letter case."""
    columns, claims = defaultdict(list), defaultdict(set)
    for column in table.columns:
        columns[_folded(column.name)].append(column)
    for name in (*names, *rivals):
        claims[_folded(name)].add(name)
    found = {}
    for name in names:
        alike = columns[_folded(name)]
        same = [c for c in alike if c.name == name.strip()]
        if len(same) > 1 and len(claims[_folded(name)]) > 1:
            same = [c for c in same if c.header == name]
        fitting = same or (alike if len(claims[_folded(name)]) == 1 else [])
        if len(fitting) > 1:
            raise InputError(
                f"{table.name} has {len(fitting)} columns that could be {name!r} "
                f"({listed(c.header for c in fitting)}); rename all but one"
            )
        if fitting:
            found[name] = fitting[0]
    return found


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _advice(table: Table, rules: RuleSet, absent: list[str]) -> str:
    names = [feature.name for feature in rules.column_features]
    if names == default_names(len(names)):
        return (
            f"The model was fitted on an array: name its {len(names)} columns, in order, with "
            f"--features a,b,c. The table has {listed(table.names)}"
        )
    originals = [
        name
        for name in table.names
        if name not in names and any(dummy.startswith(f"{name}_") for dummy in absent)
    ]
    if originals:
        return (
            f"They look like get_dummies output for {listed(originals)}: encode the table as it "
            "was for training, or refit with a OneHotEncoder in a Pipeline, whose rules then read "
            "the original columns"
        )
    return _what_it_has(table, absent[0])


def _what_it_has(table: Table, name: str) -> str:
    close = get_close_matches(name, table.names, n=1, cutoff=0.75)
    return f"It has {listed(table.names)}" + (f"; the closest is {close[0]!r}" if close else "")
