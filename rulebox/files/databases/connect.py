"""Open a database from its name, URL or path, and copy a table out of it."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain, compress
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
from pyarrow.parquet import write_table

from rulebox.export.sql.dialect import table_parts
from rulebox.files.databases.embedded import DuckDB, Spark, SQLite
from rulebox.files.databases.engine import Engine, EngineError
from rulebox.files.databases.servers import MySQL, Postgres
from rulebox.rules import InputError

LOCAL_ENGINES: dict[str, Callable[[], Engine]] = {
    "sqlite": SQLite,
    "duckdb": DuckDB,
    "spark": Spark,
}
SERVERS: dict[str, tuple[Callable[[str], Engine], str]] = {
    "postgres": (Postgres, "postgresql"),
    "postgresql": (Postgres, "postgresql"),
    "mysql": (MySQL, "mysql"),
    "mariadb": (MySQL, "mysql"),
}

_HINT = (
    "give postgresql://USER@HOST/DATABASE, mysql://USER@HOST/DATABASE or the path of a SQLite or "
    "DuckDB file, and write @ / ? # % and spaces in a password as %40 %2F %3F %23 %25 and %20"
)


def connect(db: str | os.PathLike[str]) -> Engine:
    """The URL may hold a password, so no message quotes it or lets a driver quote a piece."""
    # SQLAlchemy's URLs name a driver after a plus.
    url = re.fullmatch(r"(\w+)(?:\+\w+)?://(.*)", os.fspath(db).strip(), re.DOTALL)
    if url is None:
        return _file(Path(db))
    scheme, rest = url[1].lower(), url[2]
    if scheme in ("sqlite", "duckdb"):
        return _file(Path(rest.removeprefix("/")))
    if scheme not in SERVERS or not _splits_cleanly(rest, SERVERS[scheme][0] is Postgres):
        raise InputError(f"the database URL is not one that rulebox can read; {_HINT}")
    server, scheme = SERVERS[scheme]
    try:
        return server(f"{scheme}://{rest}")
    except EngineError as error:
        raise InputError(f"cannot connect: {error}; check the URL and the account") from None


def _splits_cleanly(rest: str, several_hosts: bool) -> bool:
    """A stray delimiter would turn part of a password into a host, a port or a database."""
    authority = re.split("[/?]", rest)[0]
    hosts = authority.rpartition("@")[2]
    try:
        for host in hosts.split(",") if several_hosts else [hosts]:
            _ = urlsplit(f"//{host}").port
        urlsplit(f"//{authority.rpartition('@')[0]}@")
    except ValueError:
        return False
    strays = re.search(r"%(?![0-9a-fA-F]{2})|%00|[\s#]", rest)
    return not strays and rest.count("@") == ("@" in authority)


def _file(path: Path) -> Engine:
    # Path.is_file raises on a very long name, and its message would quote any password.
    if not os.path.isfile(path):  # noqa: PTH113
        named = "" if re.search("[@=]", str(path)) else f" {path}"
        raise InputError(f"there is no database file{named}; {_HINT}")
    with path.open("rb") as file:
        start = file.read(16)
    if start == b"SQLite format 3\0":
        return SQLite(path)
    if start[8:12] == b"DUCK":
        return DuckDB(path)
    raise InputError(f"{path} is not a SQLite or DuckDB file; give a table file as DATA instead")


def copy_table(
    db: str | os.PathLike[str],
    table: str,
    path: Path,
    where: str | None = None,
    sample: int | None = None,
    seed: int = 0,
    columns: Mapping[str, str] | None = None,
) -> int:
    """Write the rows, or a seeded sample, as JSON Lines. Gives the number of rows that matched.

    ``columns`` gives the column to copy under a name, in place of any that has that name.
    """
    if where is not None and not where.strip():
        raise InputError("the where condition is empty; give one or leave the option out")
    with closing(connect(db)) as engine, path.open("w", encoding="ascii") as file:
        declared = engine.declared_columns(table)
        # On a line of its own, a comment at the end of the condition swallows nothing.
        source = engine.table(table_parts(table)) + (f" WHERE (\n{where}\n)" if where else "")
        count: int = engine.rows(f"SELECT count(*) FROM {source}")[0][0]
        stored = {name: name for name in declared} | dict(columns or {})
        if not count:
            # JSON Lines without a row would not name the columns.
            write_table(pa.table(dict.fromkeys(stored, pa.array([], pa.string()))), path)
            return 0
        types = {name.lower(): kind for name, kind in declared.items()} | declared
        values = ", ".join(
            engine.stored_value(name, types.get(name, types.get(name.lower(), "")))
            for name in stored.values()
        )
        batches = engine.batches(f"SELECT {values} FROM {source}")
        rows: Iterator[Sequence[object]] = chain.from_iterable(batches)
        if sample is not None and sample < count:
            rows = compress(rows, _drawn(count, sample, seed))
        encode = json.JSONEncoder(default=_from_bytes).encode
        file.writelines(encode(dict(zip(stored, row, strict=True))) + "\n" for row in rows)
    return count


def _drawn(count: int, sample: int, seed: int) -> Iterator[bool]:
    """For each row, whether it is among those that the same seed draws from a file."""
    chosen = set(np.random.default_rng(seed).choice(count, sample, replace=False).tolist())
    return map(chosen.__contains__, range(count))


def _from_bytes(value: bytes) -> int | str:
    """MySQL's BIT(1) is a number. Other binary data is text."""
    return value[0] if len(value) == 1 else value.hex()
