"""A table in the user's database: its column types, and its rows as `predict` would read them."""

import pickle
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa

from rulebox.engine.columns import Columns
from rulebox.engine.evaluator import evaluator
from rulebox.export.hard_rows.rows import ALARMS, TrialRows
from rulebox.export.sql.column_check import type_kind, type_verdicts
from rulebox.export.sql.dialect import table_parts
from rulebox.export.sql.dialects import DIALECTS
from rulebox.export.sql.query import ANSWERS
from rulebox.files.databases.engine import Batch, Engine
from rulebox.files.read_options import ReadOptions
from rulebox.files.tables.rows import History, read_rows
from rulebox.files.tables.table import database_rows
from rulebox.files.tables.times import read_time
from rulebox.rules import InputError, RuleSet, Value, listed
from rulebox.verify.sql import Statement

_FIRST_ROWS = 1_000


class UnfitRows(InputError):
    """The SQL answers rows that have no right answer: `predict` refuses a cell, or times tie."""


@dataclass
class GivenRows:
    """The rows of DATA: how many get each label, and the first of them."""

    labels: Counter[Value] = field(default_factory=Counter)
    first: Columns | None = None

    def add(self, rules: RuleSet, columns: Columns) -> None:
        self.labels.update(evaluator(rules).label(columns).tolist())
        if self.first is None:
            self.first = columns.take(slice(_FIRST_ROWS))


class StoredTable:
    """``warnings`` and ``unfit`` say which column types could change answers, and which do."""

    def __init__(
        self,
        engine: Engine,
        rules: RuleSet,
        name: str,
        names: Mapping[str, str],
        time: Sequence[str],
        where: str | None,
        missing: Sequence[str],
    ) -> None:
        self._engine, self._rules, self._name = engine, rules, name
        restriction = f"(\n{where}\n) AND " if where else ""
        self._from_where = f"FROM {engine.table(table_parts(name))} WHERE {restriction}"
        declared = engine.declared_columns(name)
        types = self._feature_types(names, declared)
        self.warnings, self.unfit = self._judge_types(names, types)
        # Only the columns that the rules use are read, so only they can be named.
        used = tuple(f"{feature}=" for feature in names)
        codes = [code for code in missing if "=" not in code[1:] or code.startswith(used)]
        self._options = ReadOptions(missing=codes, as_is=True)
        self._key = engine.primary_key(table_parts(name)) or _likely_key(
            declared, [names[f.name] for f in rules.input_features]
        )
        self.own_answers = self._answers_query(declared, names)
        values = [
            engine.as_text.format(engine.column(names[feature.name]))
            if feature.category_type == "text"
            else engine.stored_value(names[feature.name], types[feature.name])
            for feature in rules.input_features
        ]
        self._time = time
        values += [engine.stored_value(names[each], types[each]) for each in time]
        if self.own_answers and where and rules.needs_order:
            raise InputError(
                f"the answers in {name} rest on rows that --where would hide; leave it out"
            )
        self._values = ", ".join([*values, *map(engine.column, self._key)]) or "1"
        self.count: int = engine.rows(f"SELECT count(*) {self._from_where}1 = 1")[0][0]

    def _feature_types(
        self, names: Mapping[str, str], declared: Mapping[str, str]
    ) -> dict[str, str]:
        # Only PostgreSQL minds the case of a quoted name.
        fold = str if self._engine.dialect == "postgres" else str.lower
        types = {fold(name): kind for name, kind in declared.items()}
        if absent := [name for name in names.values() if fold(name) not in types]:
            raise InputError(
                f"the table {self._name} has no column {listed(absent)}; it has "
                f"{listed(declared)}. Map a feature to its column with --column FEATURE=COLUMN "
                "(columns= in Python)"
            )
        return {feature: types[fold(name)] for feature, name in names.items()}

    def _judge_types(
        self, names: Mapping[str, str], types: Mapping[str, str]
    ) -> tuple[list[str], list[str]]:
        """The column check's warnings and failures. A column that holds no numbers is refused."""
        dialect = DIALECTS[self._engine.dialect]
        warned: dict[tuple[str, str], list[str]] = {}
        unfit = []
        for feature, verdicts in type_verdicts(self._rules, dialect).items():
            name, declared = names[feature], types[feature]
            grade, note = verdicts[type_kind(declared, dialect)]
            clause = note[:1].lower() + note[1:]
            if grade == "WARN":
                warned.setdefault((declared, note), []).append(name)
            elif grade == "FAIL" and feature in self._rules.text_categories:
                unfit.append(f"The column {name!r} is {declared}, which {clause}")
            elif grade == "FAIL":
                raise InputError(f"the column {name!r} of {self._name} is {declared}, but {clause}")
        warnings = [
            f"{listed(columns)} {'is' if len(columns) == 1 else 'are'} {declared}. {note}"
            for (declared, note), columns in warned.items()
        ]
        return warnings, unfit

    def _answers_query(
        self, declared: Collection[str], names: Mapping[str, str]
    ) -> Statement | None:
        """For an installed view or a table of results, what reads the answers that it holds."""
        answers = [name for name in ANSWERS if name in map(str.lower, declared)]
        if not answers:
            return None
        # A table loaded from a CSV file has NULL where the reason is empty.
        picked = [
            f"coalesce({a}, '') AS {a}" if a.startswith("rulebox_reason") else a for a in answers
        ]
        columns = {name.lower(): name for name in (*self._key, *names.values())}
        picked += map(self._engine.column, columns.values())
        return Statement("select", f"SELECT {', '.join(picked)} {self._from_where}1 = 1")

    def select(self, answers: Sequence[str], query: str) -> str:
        return f"SELECT {', '.join(answers)}, {self._values} FROM (\n{query}\n) AS scored"

    def split(self, engine: Engine, predicate: str) -> Iterator[tuple[TrialRows, bool]]:
        query = f"SELECT {self._values} {self._from_where}"
        for ending, passes in (("", True), (" IS NOT TRUE", False)):
            for batch in engine.batches(f"{query}(\n{predicate}\n){ending}"):
                yield self._as_rows(batch), passes

    def identify(self, batches: Iterable[Batch], start: int) -> Iterator[tuple[Batch, TrialRows]]:
        if self._rules.needs_order:
            return self._identify_in_series(batches, start)
        return ((batch, self._as_rows([row[start:] for row in batch])) for batch in batches)

    def _identify_in_series(
        self, batches: Iterable[Batch], start: int
    ) -> Iterator[tuple[Batch, TrialRows]]:
        """A row's answer rests on others, so all are first put aside in a scratch file."""
        rules, sizes = self._rules, []
        cells: dict[str, list[Any]] = {time: [] for time in self._time}
        with TemporaryFile(prefix="rulebox-") as file:
            for batch in batches:
                keys = [row[start:] for row in batch]
                pickle.dump(
                    ([row[:start] for row in batch], self._read(keys), self._origins(keys)), file
                )
                sizes.append(len(batch))
                for at, time in enumerate(self._time, len(rules.input_features)):
                    cells[time] += [row[at] for row in keys]

            def kept() -> Iterator[tuple[Batch, Columns, list[str]]]:
                file.seek(0)
                return (pickle.load(file) for _ in sizes)

            stored = pa.table({time: _array(cells.pop(time)) for time in self._time})
            times = read_time(database_rows(self._name, stored, self._options), self._time)
            history = History(rules, sum(sizes), (columns for _, columns, _ in kept()), times)
            if history.ties:
                raise UnfitRows(f"In {self._name}, {history.ties}.")
            alarms, done = history.alarms(columns for _, columns, _ in kept()), 0
            for answers, own, origins in kept():
                positions = np.arange(done, done := done + len(own))
                columns = history.add_windows(own, positions)
                columns = replace(columns, arrays={**columns.arrays, ALARMS: alarms[positions]})
                yield answers, TrialRows.of(rules, columns, origins)

    def _as_rows(self, keys: Batch) -> TrialRows:
        return TrialRows.of(self._rules, self._read(keys), self._origins(keys))

    def _origins(self, keys: Batch) -> list[str]:
        start = len(self._rules.input_features) + len(self._time)
        shown = [[f"{key}={row[at]}" for row in keys] for at, key in enumerate(self._key, start)]
        origins = [f"{self._name}, {', '.join(key)}" for key in zip(*shown, strict=True)]
        return origins or [f"a row of {self._name}"] * len(keys)

    def _read(self, rows: Batch) -> Columns:
        """The values that `predict` makes of the cells."""
        features = self._rules.input_features
        if not features:
            return Columns({}, len(rows))
        arrays = {f.name: _array([row[at] for row in rows]) for at, f in enumerate(features)}
        table = database_rows(f"The table {self._name}", pa.table(arrays), self._options)
        try:
            return read_rows(table, self._rules, apart=True).columns
        except InputError as error:
            raise UnfitRows(f"{error}.") from None

    def read_all(self) -> GivenRows:
        stored = GivenRows()
        for batch in self._engine.batches(f"SELECT {self._values} {self._from_where}1 = 1"):
            stored.add(self._rules, self._read(batch))
        return stored

    def load_faults(self, given: GivenRows) -> list[str] | None:
        """How the answers changed as DATA was loaded. None if the table holds other rows."""
        if given.first is None or given.labels.total() != self.count:
            return None
        stored = self.read_all()
        if stored.first is None or not _are_same_rows(given.first, stored.first):
            return None
        changed = [
            f"{label!r} to {given.labels[label]:,} rows and the SQL to {stored.labels[label]:,}"
            for label in given.labels | stored.labels
            if given.labels[label] != stored.labels[label]
        ]
        if not changed:
            return []
        return [f"Cells changed as DATA was loaded into {self._name}: predict gives {changed[0]}."]


def _likely_key(declared: Collection[str], features: Collection[str]) -> list[str]:
    """Views and imported files declare no key: take a column named id, or else the first other."""
    taken = {*map(str.lower, features), *ANSWERS}
    others = [name for name in declared if name.lower() not in taken]
    return ([name for name in others if name.lower() == "id"] or others)[:1]


def _array(cells: Sequence[Any]) -> pa.Array:
    """A column of numbers, or of text if any cell is: SQLite mixes the two."""
    # MySQL's BIT(1) is a byte.
    cells = [cell[0] if isinstance(cell, bytes) and len(cell) == 1 else cell for cell in cells]
    if any(isinstance(cell, str | bytes) for cell in cells):
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
    return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())


def _are_same_rows(given: Columns, stored: Columns) -> bool:
    """Whether cells agree row by row far more often than they do with the next row's."""
    rows = min(len(given), len(stored))

    def agreement(shift: int) -> float:
        shares = []
        for name in stored.names:
            ours, theirs = given[name][:rows], np.roll(stored[name][:rows], shift)
            is_number = ours.dtype != object
            alike = (
                np.isclose(ours, theirs, atol=0, equal_nan=True) if is_number else ours == theirs
            )
            shares.append(alike.mean())
        return float(np.mean(shares or [0.0]))

    chance = agreement(1)
    return agreement(0) > chance + (1 - chance) / 3
