"""SQLite, in memory or on a file that is opened read-only."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any

from rulebox.audit.verify.engines.engine import TRIAL_TABLE, Batch, Engine, numbered
from rulebox.export import Trial, standard_text


class SQLite(Engine):
    dialect = "sqlite"
    types = MappingProxyType(
        {"float": "REAL", "integer": "INTEGER", "boolean": "INTEGER", "text": "TEXT"}
    )
    # A cast would turn text that is no number into 0.
    as_double = "{0}"
    title = f"SQLite {sqlite3.sqlite_version}"
    failure = sqlite3.Error

    def __init__(self, path: Path | None = None) -> None:
        address = ":memory:" if path is None else f"{path.resolve().as_uri()}?mode=ro"
        with self.reporting():
            self._connection = sqlite3.connect(address, uri=True, isolation_level=None)
            # One transaction, so that every query sees the same rows.
            self._connection.execute("BEGIN")

    @contextmanager
    def holding(self, trial: Trial, names: Mapping[str, str]) -> Iterator[str]:
        definitions = self.definitions(trial, names)
        with self.reporting():
            self._connection.execute(f"CREATE TEMP TABLE {TRIAL_TABLE} ({', '.join(definitions)})")
            insert = f"INSERT INTO {TRIAL_TABLE} VALUES ({', '.join('?' * len(definitions))})"
            self._connection.executemany(insert, numbered(trial))
        try:
            yield ""
        finally:
            self._connection.execute(f"DROP TABLE temp.{TRIAL_TABLE}")

    def column_types(self, table: Sequence[str]) -> dict[str, str]:
        return {row[1]: row[2] for row in self._described(table)}

    def primary_key(self, table: Sequence[str]) -> list[str]:
        return [row[1] for row in self._described(table) if row[5]]

    def _described(self, table: Sequence[str]) -> Batch:
        schema = "".join(f"{self.column(part)}." for part in table[:-1])
        return self.rows(f"PRAGMA {schema}table_xinfo({self.column(table[-1])})")

    def _definition_query(self, view: Sequence[str]) -> str:
        return (
            f"SELECT sql FROM {self.table([*view[:-1], 'sqlite_master'])} "
            f"WHERE type = 'view' AND name = {standard_text(view[-1])} COLLATE NOCASE"
        )

    def _cursor(self, sql: str) -> closing[Any]:
        return closing(self._connection.execute(sql))

    def close(self) -> None:
        self._connection.close()
