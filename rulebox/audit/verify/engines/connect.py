"""From an engine's name, a URL or a path to an open engine."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from rulebox.audit.verify.engines.duckdb import DuckDB
from rulebox.audit.verify.engines.engine import Engine, EngineError
from rulebox.audit.verify.engines.mysql import MySQL
from rulebox.audit.verify.engines.postgres import Postgres
from rulebox.audit.verify.engines.spark import Spark
from rulebox.audit.verify.engines.sqlite import SQLite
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
