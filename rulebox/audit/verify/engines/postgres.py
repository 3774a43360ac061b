"""A PostgreSQL server, read inside one read-only transaction."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any

from rulebox.audit.verify.engines.engine import ROW_COLUMN, TRIAL_TABLE, Engine, driver, numbered
from rulebox.export import Trial, postgres_text
from rulebox.rules import InputError


class Postgres(Engine):
    dialect = "postgres"
    types = MappingProxyType(
        {"float": "float8", "integer": "bigint", "boolean": "boolean", "text": "text"}
    )
    as_double = "{0}::float8"
    is_server = True
    title = "PostgreSQL"

    def __init__(self, url: str) -> None:
        psycopg = driver("psycopg", "postgres")
        self.failure = psycopg.Error
        try:
            settings = {"connect_timeout": 10} | psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:
            # The driver's own message would quote the URL.
            raise InputError(
                "the URL is not one that PostgreSQL reads; check what follows its ?"
            ) from None
        with self.reporting():
            self._connection = psycopg.connect(**settings | {"client_encoding": "utf8"})
            self._connection.read_only = True
            self._connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            # Doubles must come back with all their digits, and plans be those of a plain query.
            self._connection.execute("SET LOCAL extra_float_digits = 3")
            self._connection.execute("SET LOCAL cursor_tuple_fraction = 1")
            self._connection.execute("SET LOCAL jit = off")
        self.title += f" {self._connection.info.parameter_status('server_version').split()[0]}"

    @contextmanager
    def holding(self, trial: Trial, names: Mapping[str, str]) -> Iterator[str]:
        rows = postgres_text(json.dumps([[*map(_cell, row)] for row in numbered(trial)]))
        features = trial.rules.used_features
        values = [f"(cells ->> 0)::bigint AS {ROW_COLUMN}"] + [
            f"(cells ->> {at})::{self.type_of(feature)} AS {self.column(names[feature.name])}"
            for at, feature in enumerate(features, start=1)
        ]
        source = f"jsonb_array_elements({rows}) AS given(cells)"
        yield f"WITH {TRIAL_TABLE} AS (SELECT {', '.join(values)} FROM {source} OFFSET 0)\n"

    def column_types(self, table: Sequence[str]) -> dict[str, str]:
        described = self.rows(
            "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attnum > 0 "
            f"AND NOT attisdropped AND attrelid = to_regclass({postgres_text(self.table(table))})"
        )
        return {row[0]: row[1] for row in described}

    def primary_key(self, table: Sequence[str]) -> list[str]:
        named = self.rows(
            "SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid "
            "AND attnum = ANY (indkey) WHERE indisprimary "
            f"AND indrelid = to_regclass({postgres_text(self.table(table))}) ORDER BY attnum"
        )
        return [name for (name,) in named]

    def _definition_query(self, view: Sequence[str]) -> str:
        return f"SELECT pg_get_viewdef(to_regclass({postgres_text(self.table(view))}))"

    @contextmanager
    def _cursor(self, sql: str) -> Iterator[Any]:
        # A named cursor streams, and takes only one statement. A savepoint outlives an error.
        with self._connection.transaction(), self._connection.cursor("rulebox") as cursor:
            yield cursor.execute(sql)

    def close(self) -> None:
        self._connection.close()


def _cell(value: object) -> object:
    """JSON has no NaN or infinity."""
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value
