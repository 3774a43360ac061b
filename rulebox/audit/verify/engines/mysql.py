"""A MySQL or MariaDB server, read inside one read-only transaction."""

import json
import math
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from rulebox.audit.verify.engines.engine import TRIAL_TABLE, Engine, driver, numbered
from rulebox.export import Trial
from rulebox.rules import InputError, listed

_URL_OPTIONS = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key")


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
    def holding(self, trial: Trial, names: Mapping[str, str]) -> Iterator[str]:
        rows = json.dumps([[*map(_cell, row)] for row in numbered(trial)], ensure_ascii=False)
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


def _cell(value: object) -> object:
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
