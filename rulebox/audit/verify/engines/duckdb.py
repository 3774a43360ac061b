"""DuckDB, in memory or on a file that is opened read-only."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import MappingProxyType
from typing import Any

import duckdb
import numpy as np

from rulebox.audit.verify.engines.engine import ROW_COLUMN, TRIAL_TABLE, Engine
from rulebox.export import Trial, standard_text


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
    def holding(self, trial: Trial, names: Mapping[str, str]) -> Iterator[str]:
        # Only arrays of numbers can be read without pandas, and their NaN arrives as NULL.
        arrays: dict[str, Any] = {ROW_COLUMN: np.arange(len(trial)), "blank": trial.blank}
        values = [ROW_COLUMN]
        for at, feature in enumerate(trial.rules.used_features):
            value, column = f"given.c{at}", trial.columns[feature.name]
            if feature.category_type == "text":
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
