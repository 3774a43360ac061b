"""PostgreSQL, MySQL and MariaDB servers, each read inside one read-only transaction."""

import json
import math
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from rulebox.export.hard_rows.rows import TrialRows
from rulebox.export.sql.syntax import postgres_text
from rulebox.files.databases.engine import ROW_COLUMN, TRIAL_TABLE, Engine, driver, numbered
from rulebox.rules import InputError, listed

_URL_OPTIONS = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key")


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
    def holding(self, trial: TrialRows, names: Mapping[str, str]) -> Iterator[str]:
        rows = postgres_text(json.dumps([[*map(_postgres_cell, row)] for row in numbered(trial)]))
        features = trial.features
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


def _postgres_cell(value: object) -> object:
    """JSON has no NaN or infinity."""
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


class MySQL(Engine):
    dialect = "mysql"
    types = MappingProxyType(
        {
            "float": "DOUBLE",
            "integer": "BIGINT",
            "boolean": "TINYINT",
            "text": "TEXT CHARACTER SET utf8mb4",
        }
    )
    as_double = "{0} + 0e0"
    as_text = "CONVERT({0} USING utf8mb4)"
    is_server = True
    title = "MySQL"

    def __init__(self, url: str) -> None:
        pymysql = driver("pymysql", "mysql")
        # A way of logging in that needs another package is a RuntimeError.
        self.failure = (pymysql.Error, RuntimeError)
        with self.reporting():
            self._connection = pymysql.connect(
                **_settings(url), charset="utf8mb4", cursorclass=pymysql.cursors.SSCursor
            )
        self.rows("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        self.rows("START TRANSACTION")
        version = self.rows("SELECT version()")[0][0]
        self.title = f"{'MariaDB' if 'MariaDB' in version else 'MySQL'} {version.split('-')[0]}"

    @contextmanager
    def holding(self, trial: TrialRows, names: Mapping[str, str]) -> Iterator[str]:
        rows = json.dumps([[*map(_mysql_cell, row)] for row in numbered(trial)], ensure_ascii=False)
        columns = [f"{d} PATH '$[{at}]'" for at, d in enumerate(self.definitions(trial, names))]
        text = f"CONVERT(x'{rows.encode().hex()}' USING utf8mb4)"
        source = f"JSON_TABLE({text}, '$[*]' COLUMNS ({', '.join(columns)})) AS given"
        yield f"WITH {TRIAL_TABLE} AS (SELECT * FROM {source} LIMIT {len(trial)})\n"

    def primary_key(self, table: Sequence[str]) -> list[str]:
        return [row[0] for row in self.rows(f"DESCRIBE {self.table(table)}") if row[3] == "PRI"]

    def _definition_query(self, view: Sequence[str]) -> str:
        *schema, name = (f"CONVERT(x'{part.encode().hex()}' USING utf8mb4)" for part in view)
        return (
            "SELECT view_definition FROM information_schema.views "
            f"WHERE table_schema = {schema[-1] if schema else 'database()'} AND table_name = {name}"
        )

    @contextmanager
    def _cursor(self, sql: str) -> Iterator[Any]:
        with self._connection.cursor() as cursor:
            cursor.execute(sql)
            yield cursor

    def close(self) -> None:
        if self._connection.open:
            self._connection.close()


def _mysql_cell(value: object) -> object:
    """MySQL stores no NaN or infinity, and its JSON parser misreads the last digit of a number."""
    if not isinstance(value, float):
        return int(value) if isinstance(value, bool) else value
    most = sys.float_info.max
    return None if math.isnan(value) else repr(min(max(value, -most), most))


def _settings(url: str) -> dict[str, Any]:
    parts = urlsplit(url)
    options: dict[str, Any] = dict(parse_qsl(parts.query))
    if not options.keys() <= set(_URL_OPTIONS):
        raise InputError(f"after its ?, a MySQL URL takes only {listed(_URL_OPTIONS)}")
    if "ssl_ca" in options:
        options |= {"ssl_verify_cert": True, "ssl_verify_identity": True}
    return options | {
        "host": parts.hostname,
        "port": parts.port or 3306,
        "user": unquote(parts.username or "") or None,
        "password": (unquote(parts.password or "") or os.environ.get("MYSQL_PWD", "")).encode(),
        "database": unquote(parts.path[1:]) or None,
    }
