"""Spark in local mode, reading the rows from a Parquet file as it would in production."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rulebox.audit.verify.engines.duckdb import DuckDB
from rulebox.audit.verify.engines.engine import TRIAL_TABLE, Batch, Engine, driver, first_line
from rulebox.export import Trial, standard_text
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
    def holding(self, trial: Trial, names: Mapping[str, str]) -> Iterator[str]:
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
