"""Open a database from its name, URL or path, and copy a table out of it."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, compress
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
from pyarrow.parquet import write_table

from rulebox.engine import expression as ex
from rulebox.engine.evaluator import evaluator
from rulebox.export.sql.column_check import type_kind
from rulebox.export.sql.dialect import table_parts
from rulebox.export.sql.dialects import DIALECTS
from rulebox.export.sql.printer import Printer
from rulebox.export.sql.syntax import finished
from rulebox.files.databases.embedded import DuckDB, Spark, SQLite
from rulebox.files.databases.engine import Engine, EngineError
from rulebox.files.databases.servers import MySQL, Postgres
from rulebox.files.tables.notation import unix_ticks
from rulebox.rules import InputError, RuleSet, number_text
from rulebox.rules.features import selects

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
    recent: "Recent | None" = None,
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
        parts = [source]
        if recent is not None:
            parts = (
                recent.parts(engine, declared, f"{source} {'AND' if where else 'WHERE'}") or parts
            )
        count: int = sum(
            engine.rows(f"SELECT count(*) FROM (SELECT 1 AS one FROM {part}) AS counted")[0][0]
            for part in parts
        )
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
        batches = (
            batch for part in parts for batch in engine.batches(f"SELECT {values} FROM {part}")
        )
        rows: Iterator[Sequence[object]] = chain.from_iterable(batches)
        if sample is not None and sample < count:
            rows = compress(rows, _drawn(count, sample, seed))
        encode = json.JSONEncoder(default=_from_bytes).encode
        file.writelines(encode(dict(zip(stored, row, strict=True))) + "\n" for row in rows)
    return count


@dataclass(frozen=True)
class Recent:
    """The rows whose ``time`` is ``since`` or later, and so many ``before`` for each machine."""

    rules: RuleSet
    time: Sequence[str]
    since: np.datetime64 | float
    before: int

    def parts(self, engine: Engine, declared: Mapping[str, str], where: str) -> list[str]:
        """What follows FROM in each query, given that up to its next condition.

        There are none if the engine cannot be trusted to compare the times.
        """
        stored = {name.lower(): name for name in declared} | {name: name for name in declared}
        wanted = [*self.time, *self.rules.selectors]
        names = [stored.get(name, stored.get(name.lower(), "")) for name in wanted]
        if not all(names):
            return []
        columns = dict(zip(wanted, map(engine.column, names), strict=True))
        first = columns[self.time[0]]
        value = engine.stored_value(names[0], declared[names[0]])
        example = engine.rows(f"SELECT {value} FROM {where} {first} IS NOT NULL LIMIT 1")
        if not example or (cut := self._cut(engine, declared[names[0]], example[0][0])) is None:
            return []
        latest = f"ORDER BY {', '.join(f'{columns[name]} DESC' for name in self.time)}"
        return [
            f"{where} {first} >= {cut}",
            *(
                f"{where} {first} < {cut} AND {machine} {latest} LIMIT {self.before}"
                for machine in self._machines(engine, columns)
            ),
        ]

    def _cut(self, engine: Engine, declared: str, example: object) -> str | None:
        """A literal that no row from ``since`` on is below, in a column that holds the example."""
        since, dialect = self.since, DIALECTS[engine.dialect]
        if isinstance(example, int | float):
            if isinstance(since, float):
                return number_text(since)
            ticks = unix_ticks(np.array([float(example)]))
            return str(since.astype("M8[s]").astype(int) * int(ticks)) if ticks else None
        if isinstance(since, float) or not re.match(r"\d{4}-\d\d-\d\d", str(example)):
            return None
        is_typed = type_kind(declared, dialect) == "timestamp" and not dialect.any_column_holds_text
        if is_typed and len(self.time) == 1:
            # Times are read as UTC, and MySQL's as the session shows them.
            zone = "" if engine.dialect == "mysql" else "+00"
            return f"'{str(since.astype('M8[s]')).replace('T', ' ')}{zone}'"
        # Text sorts by its day, whatever follows, but a zone can put it on the day before.
        has_zone = re.search(r":\d\d.*[-+]\d\d", str(example)) is not None
        return f"'{since.astype('M8[D]') - np.timedelta64(int(has_zone), 'D')}'"

    def _machines(self, engine: Engine, columns: Mapping[str, str]) -> list[str]:
        """The test for the rows of each machine that has rules."""
        rules = self.rules
        own = {feature.name: engine.column(feature.name) for feature in rules.input_features}
        printer = Printer(rules, DIALECTS[engine.dialect], own | dict(columns), [])
        tests = (
            tuple(test for condition, test in region.tests.items() if selects(condition))
            for region in evaluator(rules).program.regions
        )
        return [finished(printer.value(ex.AllOf(each))) for each in dict.fromkeys(tests)]


def _drawn(count: int, sample: int, seed: int) -> Iterator[bool]:
    """For each row, whether it is among those that the same seed draws from a file."""
    chosen = set(np.random.default_rng(seed).choice(count, sample, replace=False).tolist())
    return map(chosen.__contains__, range(count))


def _from_bytes(value: bytes) -> int | str:
    """MySQL's BIT(1) is a number. Other binary data is text."""
    return value[0] if len(value) == 1 else value.hex()
