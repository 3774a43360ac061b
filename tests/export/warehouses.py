"""Engines that rulebox writes SQL for, but does not connect to."""

import ast
import itertools
import re
from contextlib import closing, contextmanager
from decimal import Decimal
from importlib.util import find_spec
from typing import ClassVar

import pyarrow
import pyarrow.parquet

from tests.export import servers
from tests.export.databases import Database

_numbers = itertools.count()
_ARROW = {"float": "float64", "integer": "int64", "boolean": "bool", "text": "string"}
_ARROW |= {"INTEGER": "int32", "FLOAT": "float32", "REAL": "float32"}


def arrow_table(columns, rows):
    """With an id first, and the other columns named by their position."""
    arrays = {"id": pyarrow.array(range(len(rows)), "int32")}
    for at, (kind, values) in enumerate(zip(columns.values(), zip(*rows), strict=True)):  # noqa: B905
        if digits := re.fullmatch(r"DECIMAL\((\d+), (\d+)\)", kind):
            values = [None if value is None else Decimal(value) for value in values]
            arrays[f"c{at}"] = pyarrow.array(values, pyarrow.decimal128(*map(int, digits.groups())))
        else:
            arrays[f"c{at}"] = pyarrow.array(values, _ARROW.get(kind, "string"))
    return pyarrow.table(arrays)


def _backslashed(name):
    return "`" + "".join(f"\\x{ord(c):02x}" if c in "`\\\n\r" else c for c in name) + "`"


class ClickHouse(Database):
    """The server's own code, in this process."""

    dialect = "clickhouse"
    error = RuntimeError
    types: ClassVar = {"float": "Float64", "integer": "Int64", "boolean": "Bool", "text": "String"}
    name = staticmethod(_backslashed)

    @classmethod
    @contextmanager
    def start(cls, folder, unavailable):
        if not find_spec("chdb"):
            unavailable("chdb-core is not installed")
        from chdb.session import Session

        with closing(Session(str(folder / "data"))) as session:
            database = cls(session)
            database.folder = folder
            database.run("SET max_threads = 1")
            yield database

    def run(self, sql):
        result = self.connection.query(sql, "ArrowStream")
        if not (data := result is not None and result.bytes()):
            return []
        columns = pyarrow.ipc.open_stream(data).read_all().columns
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def table(self, columns, rows, name=None, layout="ORDER BY id"):
        name, path = name or f"t{next(_numbers)}", self.folder / "rows.parquet"
        declared = [f"{self.name(c)} Nullable({self.types.get(k, k)})" for c, k in columns.items()]
        self.run(
            f"CREATE TABLE {name} (id Int32, {', '.join(declared)}) ENGINE = MergeTree {layout} "
            "SETTINGS allow_nullable_key = 1"
        )
        pyarrow.parquet.write_table(arrow_table(columns, rows), path)
        self.run(
            f"INSERT INTO {name} SELECT * FROM file('{path}') "
            "SETTINGS schema_inference_use_cache_for_file = 0, "
            "use_structure_from_insertion_table_in_table_functions = 0"
        )
        return name


class Trino(Database):
    dialect = "trino"
    types: ClassVar = {"float": "DOUBLE", "integer": "BIGINT", "text": "VARCHAR"}

    @classmethod
    @contextmanager
    def start(cls, folder, unavailable):
        if not find_spec("trino") or not servers.trino_home() or not servers.program("java"):
            unavailable("Java or the trino client is not installed, or RULEBOX_TEST_TRINO not set")
        import trino

        def connect(port, files):
            settings = {"user": "owner", "catalog": "hive", "schema": "plant", "max_attempts": 1}
            database = cls(trino.dbapi.connect("127.0.0.1", port, **settings))
            database.folder = files
            try:
                database.run("CREATE SCHEMA IF NOT EXISTS plant")
                # Trino answers for some seconds before it has a node to read the catalog's files.
                database.run(f"SELECT id FROM {database.table({'x': 'float'}, [[0.0]])}")
            except (trino.exceptions.Error, trino.exceptions.HttpError):
                return None
            return database.connection

        with servers.trino(connect) as (connection, files):
            database = cls(connection)
            database.error, database.folder = trino.exceptions.Error, files
            yield database

    def run(self, sql):
        """A semicolon is for Trino's terminal, and its protocol takes none."""
        cursor = self.connection.cursor()
        return [tuple(row) for row in cursor.execute(sql.removesuffix(";")).fetchall()]

    def table(self, columns, rows, name=None):
        """A Parquet file, so that filters reach its statistics. A view gives it any names."""
        (path := self.folder / f"files{next(_numbers)}").mkdir()
        pyarrow.parquet.write_table(arrow_table(columns, rows), path / "rows.parquet")
        declared = [f"c{at} {self.types.get(k, k)}" for at, k in enumerate(columns.values())]
        stored = self.external(path, ", ".join(["id INTEGER", *declared]))
        name = name or f"t{next(_numbers)}"
        named = [f"c{at} AS {self.name(column)}" for at, column in enumerate(columns)]
        self.run(f"CREATE VIEW {name} AS SELECT id, {', '.join(named)} FROM {stored}")
        return name

    def external(self, folder, declared):
        name = f"stored{next(_numbers)}"
        self.run(
            f"CREATE TABLE {name} ({declared}) "
            f"WITH (format = 'PARQUET', external_location = '{folder.as_uri()}')"
        )
        return name

    def drop(self, table):
        self.run(f"DROP VIEW {table}")


class GoogleSQL(Database):
    """Google's reference evaluator of BigQuery's language, as Google builds it into tfx-bsl.

    That runs one query on one batch of rows, so a table or a view becomes a WITH clause. It is
    built without NUMERIC.
    """

    dialect = "bigquery"
    error = RuntimeError
    name = staticmethod(_backslashed)

    @classmethod
    @contextmanager
    def start(cls, folder, unavailable):
        if not find_spec("tfx_bsl"):
            unavailable("tfx-bsl is not installed")
        from tfx_bsl.arrow.sql_util import RecordBatchSQLSliceQuery

        database = cls(RecordBatchSQLSliceQuery)
        database.table({"x": "float"}, [[0.0]])
        yield database

    def table(self, columns, rows, name=None):
        """Only the newest table can be read."""
        name = name or f"t{next(_numbers)}"
        table, named = arrow_table(columns, rows), ["CAST(id AS INT64) AS id"]
        for at, (column, kind) in enumerate(columns.items()):
            value = {"boolean": "c{0} = 1", "INTEGER": "CAST(c{0} AS INT64)"}.get(kind, "c{0}")
            named.append(f"{value.format(at)} AS {self.name(column)}")
            if kind == "boolean":
                table = table.set_column(at + 1, f"c{at}", table[at + 1].cast("int64"))
        (self.batch,) = table.to_batches()
        self.clauses = [f"{name} AS (SELECT {', '.join(named)} FROM Examples)"]
        return name

    def drop(self, table):
        self.clauses = []

    def run(self, sql):
        sql = sql.removesuffix(";")
        if view := re.search(r"^CREATE VIEW (`\w+`) AS$", sql, re.MULTILINE):
            self.clauses.append(f"{view[1]} AS ({sql[view.end() :]})")
            return []
        rows = f"SELECT STRUCT(FORMAT('%T', found)) FROM (\n{sql}\n) AS found"
        query = f"WITH {', '.join(self.clauses)} SELECT ARRAY({rows})"
        found = self.connection(query, self.batch.schema).Execute(self.batch)
        if not found:
            raise self.error("the query failed while it ran, and tfx-bsl does not say why")
        return [_value(ast.parse(_python(text), mode="eval").body) for ((_, text),) in found[0]]


def _python(literal):
    return re.sub(
        r'(?<![\\"])\bCAST\(("-?(?:nan|inf)") AS (?:FLOAT64|FLOAT)\)', r"float(\1)", literal
    )


def _value(node):
    match node:
        case ast.Tuple(elts=parts) | ast.Call(func=ast.Name("STRUCT"), args=parts):
            return tuple(map(_value, parts))
        case ast.Call(args=[ast.Constant(text)]):
            return float(text)
        case ast.Name(word):
            return {"NULL": None, "true": True, "false": False}[word]
    return ast.literal_eval(node)


WAREHOUSES = {kind.dialect: kind for kind in (ClickHouse, Trino, GoogleSQL)}
