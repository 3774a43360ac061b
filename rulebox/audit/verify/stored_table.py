"""A table in the user's database, read back in the values that the engine compares."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from rulebox.audit.verify.column_types import lost_categories, type_problem, type_warning
from rulebox.audit.verify.engines.engine import Batch, Engine
from rulebox.audit.verify.statements import Statement
from rulebox.export import ANSWERS, HUGE, Trial, table_parts
from rulebox.rules import (
    MAX_WHOLE_CATEGORY,
    Categories,
    Columns,
    Feature,
    InputError,
    Interval,
    RuleSet,
    columns_for,
    listed,
)


class StoredTable:
    def __init__(
        self, engine: Engine, rules: RuleSet, name: str, names: Mapping[str, str], where: str | None
    ) -> None:
        self._rules = rules
        self._name = name
        restriction = f"(\n{where}\n) AND " if where else ""
        self._from_where = f"FROM {engine.table(table_parts(name))} WHERE {restriction}"
        declared = engine.declared_columns(name)
        self.warnings = _checked_columns(engine, rules, name, names, declared)
        self.unfit = _unfit_columns(engine, rules, names, declared)
        self._key = engine.primary_key(table_parts(name)) or _likely_key(declared, names.values())
        self.own_answers = self._answers_query(engine, declared, names)
        values = [_widened(engine, f, names[f.name]) for f in rules.used_features]
        self._values = ", ".join([*values, *map(engine.column, self._key)]) or "1"
        counting = f"SELECT count(*) {self._from_where}1 = 1"
        self.count: int = engine.rows(counting)[0][0]

    def _answers_query(
        self, engine: Engine, declared: Collection[str], names: Mapping[str, str]
    ) -> Statement | None:
        """For an installed view or a table of results, what reads the answers that it holds."""
        answers = [name for name in ANSWERS if name in map(str.lower, declared)]
        if not answers:
            return None
        # A table loaded from a CSV file has NULL where the reason is empty.
        picked = [f"coalesce({a}, '') AS {a}" if a == "rulebox_reason" else a for a in answers]
        picked += map(engine.column, {n.lower(): n for n in (*self._key, *names.values())}.values())
        return Statement("select", f"SELECT {', '.join(picked)} {self._from_where}1 = 1")

    def select(self, answers: Sequence[str], query: str) -> str:
        return f"SELECT {', '.join(answers)}, {self._values} FROM (\n{query}\n) AS scored"

    def split(self, engine: Engine, predicate: str) -> Iterator[tuple[Trial, bool]]:
        query = f"SELECT {self._values} {self._from_where}"
        for ending, passes in (("", True), (" IS NOT TRUE", False)):
            for batch in engine.batches(f"{query}(\n{predicate}\n){ending}"):
                yield self.identified(batch), passes

    def identified(self, keys: Batch) -> Trial:
        given = {
            feature.name: [
                row[at] if feature.category_type == "text" else _number(row[at]) for row in keys
            ]
            for at, feature in enumerate(self._rules.used_features)
        }
        columns = columns_for(self._rules, given) if given else Columns({}, len(keys))
        shown = [
            [f"{key}={row[at]}" for row in keys] for at, key in enumerate(self._key, len(given))
        ]
        origins = [f"{self._name}, {', '.join(key)}" for key in zip(*shown, strict=True)]
        return Trial.of(self._rules, columns, origins or [f"a row of {self._name}"] * len(keys))


def _likely_key(declared: Collection[str], features: Collection[str]) -> list[str]:
    """Views and imported files declare no key: take a column named id, or else the first other."""
    taken = {*map(str.lower, features), *ANSWERS}
    others = [name for name in declared if name.lower() not in taken]
    return ([name for name in others if name.lower() == "id"] or others)[:1]


def _unfit_columns(
    engine: Engine, rules: RuleSet, names: Mapping[str, str], declared: Mapping[str, str]
) -> list[str]:
    """On such a column the SQL and the rules agree, and both miss rows that the model accepts."""
    named = {f.name: dict[str, None]() for f in rules.used_features if f.category_type == "text"}
    for condition in rules.conditions:
        if isinstance(condition, Categories) and condition.feature in named:
            named[condition.feature] |= dict.fromkeys(map(str, condition.values))
    types = {name.lower(): kind for name, kind in declared.items()} | dict(declared)
    kinds = {f: types.get(names[f], types[names[f].lower()]) for f in named}
    return [
        f"The column {names[feature]!r} is {kind}, which cannot hold {listed(lost)}. Load it as "
        "text."
        for feature, kind in kinds.items()
        if (lost := lost_categories(engine.dialect, kind, named[feature]))
    ]


def _checked_columns(
    engine: Engine,
    rules: RuleSet,
    table: str,
    names: Mapping[str, str],
    declared: Mapping[str, str],
) -> list[str]:
    """Refuse a table that the SQL cannot run on, and give the warnings about one that it can."""
    # Only PostgreSQL minds the case of a quoted name.
    fold = str if engine.dialect == "postgres" else str.lower
    types = {fold(name): kind for name, kind in declared.items()}
    if absent := [name for name in names.values() if fold(name) not in types]:
        raise InputError(
            f"the table {table} has no column {listed(absent)}; it has {listed(declared)}. "
            "Map a feature to its column with --column FEATURE=COLUMN (columns= in Python)"
        )
    huge = _with_huge_bounds(rules)
    warned: dict[tuple[str, str], list[str]] = {}
    for feature in rules.used_features:
        name = names[feature.name]
        kind = types[fold(name)]
        if problem := type_problem(engine.dialect, feature, kind):
            raise InputError(f"the column {name!r} of {table} is {kind}, but {problem}")
        if warning := type_warning(engine.dialect, feature, kind, feature.name in huge):
            warned.setdefault((kind, warning), []).append(name)
    return [
        f"{listed(columns)} {'is' if len(columns) == 1 else 'are'} {kind}. {warning}"
        for (kind, warning), columns in warned.items()
    ]


def _with_huge_bounds(rules: RuleSet) -> set[str]:
    """Only beside such a bound does it matter that an engine compares integers unrounded."""
    return {
        interval.feature
        for interval in rules.conditions
        if isinstance(interval, Interval)
        and any(
            MAX_WHOLE_CATEGORY <= abs(bound or 0) < HUGE for bound in (interval.low, interval.high)
        )
    }


def _widened(engine: Engine, feature: Feature, name: str) -> str:
    """Drivers return a float32 5.1 as 5.1, which is not the value that the engine compares."""
    cast = {"text": engine.as_text, "boolean": "{0}"}.get(feature.category_type or "")
    return (cast or engine.as_double).format(engine.column(name))


def _number(value: Any) -> float:
    """A SQLite column can hold text such as NA, which a table file would give as missing."""
    if isinstance(value, bytes) and len(value) == 1:  # MySQL's BIT(1).
        return value[0]
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan
