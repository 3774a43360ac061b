"""The engines that run on this machine: DuckDB, SQLite and local Spark. Files open read-only."""

import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from types import MappingProxyType
from typing import Any

import duckdb
import numpy as np

from rulebox.export.hard_rows.rows import TrialRows
from rulebox.export.sql.syntax import standard_text
from rulebox.files.databases.engine import (
    ROW_COLUMN,
    TRIAL_TABLE,
    Batch,
    Engine,
    driver,
    first_line,
    numbered,
)
from rulebox.rules import InputError

_LOCAL = {
    "spark.master": "local[1]",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    # The default of 1 GB cannot parse the reasons of a forest.
    "spark.driver.memory": "4g",
    "spark.log.level": "OFF",
}


class DuckDB(Engine):
    dialect = "duckdb"
    types = MappingProxyType(
        {"float": "DOUBLE", "integer": "BIGINT", "boolean": "BOOLEAN", "text": "VARCHAR"}
    )
    title = f"DuckDB {duckdb.__version__}"
    failure = duckdb.Error

    def __init__(self, path: Path | None = None) -> None:
        with self.reporting():
            self._connection = duckdb.connect(
                path or ":memory:", path is not None, {"autoinstall_known_extensions": False}
            )
            self._connection.execute("SET enable_progress_bar = false")

    @contextmanager
    def holding(self, trial: TrialRows, names: Mapping[str, str]) -> Iterator[str]:
        # Only arrays of numbers can be read without pandas, and their NaN arrives as NULL.
        arrays: dict[str, Any] = {ROW_COLUMN: np.arange(len(trial)), "blank": trial.blank}
        values = [ROW_COLUMN]
        for at, feature in enumerate(trial.features):
            value, column = f"given.c{at}", trial.columns[feature.name]
            if feature.category_type == "text" or feature.is_date:
                cells = trial.cells(feature)
                places = {text: place for place, text in enumerate(dict.fromkeys(cells), start=1)}
                texts = ("NULL" if text is None else standard_text(text) for text in places)
                column = np.array([places[text] for text in cells])
                value = f"[{', '.join(texts)}][{value}::BIGINT]"
            elif feature.category_type in (None, "float"):
                value = f"coalesce({value}, CASE WHEN given.blank THEN 'NaN'::DOUBLE END)"
            arrays[f"c{at}"] = np.ascontiguousarray(column, dtype=np.float64)
            values.append(
                f"({value})::{self.type_of(feature)} AS {self.column(names[feature.name])}"
            )
        with self.reporting():
            self._connection.register("given", arrays)
            query = f"SELECT {', '.join(values)} FROM given"
            self._connection.execute(f"CREATE OR REPLACE TEMP TABLE {TRIAL_TABLE} AS {query}")
            self._connection.unregister("given")
        yield ""

    def primary_key(self, table: Sequence[str]) -> list[str]:
        return [row[0] for row in self.rows(f"DESCRIBE {self.table(table)}") if row[3] == "PRI"]

    def _definition_query(self, view: Sequence[str]) -> str:
        schema = standard_text(view[-2]) if len(view) > 1 else "current_schema()"
        return (
            f"SELECT sql FROM duckdb_views() WHERE lower(schema_name) = lower({schema}) "
            f"AND lower(view_name) = lower({standard_text(view[-1])})"
        )

    def _cursor(self, sql: str) -> nullcontext[Any]:
        if ";" in sql and len(self._connection.extract_statements(sql)) > 1:
            raise duckdb.Error("only one statement can be run at a time")
        return nullcontext(self._connection.execute(sql))

    def close(self) -> None:
        self._connection.close()


class SQLite(Engine):
    dialect = "sqlite"
    types = MappingProxyType(
        {"float": "REAL", "integer": "INTEGER", "boolean": "INTEGER", "text": "TEXT"}
    )
    title = f"SQLite {sqlite3.sqlite_version}"
    failure = sqlite3.Error

    def __init__(self, path: Path | None = None) -> None:
        address = ":memory:" if path is None else f"{path.resolve().as_uri()}?mode=ro"
        with self.reporting():
            self._connection = sqlite3.connect(address, uri=True, isolation_level=None)
            # One transaction, so that every query sees the same rows.
            self._connection.execute("BEGIN")

    @contextmanager
    def holding(self, trial: TrialRows, names: Mapping[str, str]) -> Iterator[str]:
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


class Spark(Engine):
    dialect = "spark"
    types = DuckDB.types

    def __init__(self) -> None:
        sessions = driver("pyspark.sql", "spark").SparkSession
        self.failure = (
            driver("pyspark.errors", "spark").PySparkException,
            driver("py4j.protocol", "spark").Py4JError,
        )
        self._borrowed = sessions.getActiveSession()
        try:
            self._session = self._borrowed or sessions.builder.config(map=_LOCAL).getOrCreate()
        except self.failure as error:
            raise InputError(
                f"Spark did not start; it needs Java 17 or later. It says: {first_line(error)}"
            ) from None
        self.title = f"Spark {self._session.version}"

    @contextmanager
    def holding(self, trial: TrialRows, names: Mapping[str, str]) -> Iterator[str]:
        with TemporaryDirectory() as folder, closing(DuckDB()) as writer:
            path = Path(folder, "rows.parquet")
            with writer.holding(trial, names):
                writer.rows(f"COPY {TRIAL_TABLE} TO {standard_text(str(path))}")
            # Hadoop takes a pattern, not a URL: it would read %20 as it stands.
            pattern = re.sub(r"[*?[\]{}]", r"\\\g<0>", f"file:{path.as_posix()}")
            with self.reporting():
                self._session.read.parquet(pattern).createOrReplaceTempView(TRIAL_TABLE)
            try:
                yield ""
            finally:
                self._session.catalog.dropTempView(TRIAL_TABLE)

    @contextmanager
    def _cursor(self, sql: str) -> Iterator[Any]:
        yield _Collected(self._session.sql(sql).collect())

    def close(self) -> None:
        if not self._borrowed:
            self._session.stop()


class _Collected:
    """A cursor on rows that are all in memory."""

    description = None

    def __init__(self, rows: Batch) -> None:
        self._rows = rows

    def fetchmany(self, size: int) -> Batch:
        batch, self._rows = self._rows[:size], self._rows[size:]
        return batch
