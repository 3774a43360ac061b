"""Real engines behind one small interface. They share no code with `rulebox verify`."""

import itertools
import math
import sqlite3
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

import duckdb
import pyarrow
import pyarrow.parquet

from tests.export import servers

_numbers = itertools.count()


class Database:
    quote = '"'
    marker = "?"
    types: ClassVar = {"float": "DOUBLE PRECISION", "integer": "BIGINT", "boolean": "BOOLEAN"}
    text = "TEXT"
    # The options that make `verify_exports` run in this engine.
    target: dict

    def __init__(self, connection):
        self.connection = connection

    def run(self, sql):
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(sql)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else []

    def name(self, name):
        return self.quote + name.replace(self.quote, 2 * self.quote) + self.quote

    def table(self, columns, rows, name=None):
        """A new table. ``columns`` maps each name to a kind of feature, or to a SQL type."""
        name = name or f"t{next(_numbers)}"
        types = {**self.types, "text": self.text}
        declared = [f"{self.name(c)} {types.get(kind, kind)}" for c, kind in columns.items()]
        self.run(f"CREATE TABLE {name} (id INTEGER, {', '.join(declared)})")
        self.insert(name, [(at, *map(self.storable, row)) for at, row in enumerate(rows)])
        return name

    def insert(self, name, rows):
        markers = ", ".join([self.marker] * len(rows[0]))
        with closing(self.connection.cursor()) as cursor:
            cursor.executemany(f"INSERT INTO {name} VALUES ({markers})", rows)

    def drop(self, table):
        self.run(f"DROP TABLE {table}")

    def storable(self, value):
        return value


class SQLite(Database):
    dialect = "sqlite"
    error = sqlite3.Error

    @classmethod
    @contextmanager
    def start(cls, folder, unavailable):
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
            database = cls(connection)
            database.target = {"engines": ["sqlite"]}
            yield database


class DuckDB(Database):
    dialect = "duckdb"
    error = duckdb.Error

    @classmethod
    @contextmanager
    def start(cls, folder, unavailable):
        with duckdb.connect(config={"threads": 1}) as connection:
            database = cls(connection)
            database.target = {"engines": ["duckdb"]}
            yield database

    def insert(self, name, rows):
        self.connection.register("given", pyarrow.table(_arrays(rows), _names(rows)))
        self.connection.execute(f"INSERT INTO {name} SELECT * FROM given")


class Postgres(Database):
    dialect = "postgres"

    @classmethod
    @contextmanager
    def start(cls, folder, unavailable):
        if not find_spec("psycopg") or not servers.postgres_program("initdb"):
            unavailable("PostgreSQL or psycopg is not installed")
        import psycopg

        def connect(host):
            try:
                return psycopg.connect(host=host, user="owner", dbname="postgres", autocommit=True)
            except psycopg.OperationalError:
                return None

        with servers.postgres(connect) as (connection, host):
            database = cls(connection)
            database.error = psycopg.Error
            database.url = f"postgresql://{{}}@/postgres?host={host}"
            database.target = {"db": database.url.format("owner")}
            yield database

    def insert(self, name, rows):
        with self.connection.cursor() as cursor, cursor.copy(f"COPY {name} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


class MySQL(Database):
    dialect = "mysql"
    quote = "`"
    marker = "%s"

    @classmethod
    @contextmanager
    def start(cls, folder, unavailable):
        if not find_spec("pymysql") or not servers.mysql_program():
            unavailable("MariaDB or PyMySQL is not installed")
        import pymysql

        def connect(socket):
            try:
                return pymysql.connect(unix_socket=socket, user="root", autocommit=True)
            except pymysql.OperationalError:
                return None

        with servers.mysql(connect) as (connection, socket):
            database = cls(connection)
            database.run("CREATE DATABASE plant CHARACTER SET utf8mb4")
            database.run("USE plant")
            database.error = pymysql.Error
            database.url = f"mysql://{{}}@localhost/plant?unix_socket={socket}"
            database.target = {"db": database.url.format("root")}
            yield database

    def storable(self, value):
        """MySQL stores no NaN or infinity, so these stand in with the same meaning."""
        if isinstance(value, float) and not math.isfinite(value):
            return None if math.isnan(value) else math.copysign(1.7e308, value)
        return value


class Spark(Database):
    dialect = "spark"
    quote = "`"
    types: ClassVar = {"float": "DOUBLE", "integer": "BIGINT", "boolean": "BOOLEAN"}
    text = "STRING"

    @classmethod
    @contextmanager
    def start(cls, folder, unavailable):
        if not find_spec("pyspark") or not servers.program("java"):
            unavailable("pyspark or Java is not installed")
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession

        settings = {
            "spark.master": "local[1]",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            # Queries this short never repay Java's optimising compiler.
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            "spark.sql.warehouse.dir": str(folder / "warehouse"),
        }
        with SparkSession.builder.config(map=settings).getOrCreate() as session:
            database = cls(session)
            database.error, database.folder = PySparkException, folder
            database.target = {"engines": ["spark"]}
            yield database

    def run(self, sql):
        return [tuple(row) for row in self.connection.sql(sql).collect()]

    def table(self, columns, rows, name=None):
        """A Parquet file, so that Spark's filters are pushed down to its statistics."""
        name = name or f"t{next(_numbers)}"
        types = {**self.types, "text": self.text}
        declared = [f"{self.name(c)} {types.get(kind, kind)}" for c, kind in columns.items()]
        arrow = {"DOUBLE": "float64", "BIGINT": "int64", "BOOLEAN": "bool", "STRING": "string"}
        arrow |= {"FLOAT": "float32", "INTEGER": "int32", "SMALLINT": "int16"}
        arrays = {"id": pyarrow.array(range(len(rows)), "int32")}
        for (column, kind), values in zip(columns.items(), zip(*rows, strict=True), strict=True):
            arrays[column] = pyarrow.array(values, arrow.get(types.get(kind, kind)))
        path = Path(self.folder, name)
        path.mkdir()
        pyarrow.parquet.write_table(pyarrow.table(arrays), path / "rows.parquet")
        self.run(
            f"CREATE TABLE {name} (id INTEGER, {', '.join(declared)}) "
            f"USING parquet LOCATION '{path.as_uri()}'"
        )
        return name


def _arrays(rows):
    return [pyarrow.array(column) for column in zip(*rows, strict=True)]


def _names(rows):
    return [f"c{at}" for at in range(len(rows[0]))]


CONNECTABLE = {kind.dialect: kind for kind in (SQLite, DuckDB, Postgres, MySQL, Spark)}
