"""Each SQL dialect, as data."""

import re
from collections.abc import Callable
from dataclasses import replace

from rulebox.export.sql import syntax
from rulebox.export.sql.dialect import Dialect
from rulebox.rules import InputError, listed

_DOCUMENTED = "it was written from the documentation alone"
# Squares of smaller values underflow, and the documentation does not say what happens then.
_NEVER_UNDERFLOWS = 1e-100
# BigQuery reads no time of day that ends at the minute.
_WITH_SECONDS = r"REGEXP_REPLACE({0}, r'^([0-9-]+[T ][0-9]+:[0-9]+)($|[-+Z])', r'\1:00\2')"


def _over_bytes(most: int) -> tuple[Callable[[str], bool], str]:
    return lambda name: len(name.encode()) > most, f"is longer than {most} bytes"


def _over_characters(most: int) -> tuple[Callable[[str], bool], str]:
    return lambda name: len(name) > most, f"is longer than {most} characters"


def _holding(pattern: str, what: str) -> tuple[Callable[[str], bool], str]:
    return lambda name: bool(re.search(pattern, name)), what


_SPARK = Dialect(
    title="Spark",
    name=syntax.backticked_name,
    bad_names=((lambda name: "${" in name, "holds ${, which starts a variable"),),
    text=syntax.spark_text,
    # A cast to the plain type drops the column's collation, and Spark 3 reads it too.
    exact_text="CAST({0} AS STRING)",
    as_text="CAST({0} AS STRING)",
    as_seconds="unix_seconds(CAST({0} AS TIMESTAMP))",
    is_nan="isnan({0})",
    orders_zeros=True,
    # Spark interprets what stands in zip_with.
    large_sum="zip_with(array(0), array(0), (rb_left, rb_right) -> {0})[0]",
    sharing="with",
    barrier="explode(array({0}))",
    all_columns_but="EXCEPT",
    most_planned_conditions=200,
    infinity="CAST('Infinity' AS DOUBLE)",
    type_names={"float32": ("float",)},
)
_TRINO = Dialect(
    title="Trino",
    bound=syntax.whole_or_double,
    trim="TRIM(BOTH ' ' FROM {0})",
    as_seconds="floor(to_unixtime(CAST(regexp_replace({0}, '([0-9])T', '$1 ') "
    "AS TIMESTAMP(6) WITH TIME ZONE)))",
    is_nan="is_nan({0})",
    tests_are_values=False,
    sharing="join",
    step_join=("CROSS JOIN LATERAL (SELECT", ")"),
    most_planned_conditions=100,
    # An expression becomes one Java method, of at most 64 kB. TRY starts another.
    apart="TRY({0})",
    # They are its arguments. Trino 434 compiled 250, and not 260.
    most_in_a_part=250,
    most_bytes=1_000_000,
    # A query also becomes one Java class. Trino 434 compiled this many, and not 25,000.
    most_operands=13_000,
    longest_sum=300,
    infinity="infinity()",
    type_names={"float32": ("real",)},
)

DIALECTS = {
    "sqlite": Dialect(
        title="SQLite",
        # An unknown name in double quotes would be read as a string.
        name=syntax.backticked_name,
        bad_names=((lambda name: name.lower() in ("true", "false"), "is also a SQL constant"),),
        double=syntax.sqlite_double,
        # The cast makes a TEXT column compare as a number.
        typed_bound="CAST({0} AS REAL)",
        # SQLite compares each plain constant with all before it while it prepares a query.
        bulk_double="CAST(ifnull({0}, 0) AS REAL)",
        exact_text="{0} COLLATE BINARY",
        as_text="{0}",
        as_double="CASE WHEN {0} > CAST(9e999 AS REAL) THEN 9e999 ELSE CAST({0} AS REAL) END",
        as_seconds="CAST(strftime('%s', {0}) AS REAL)",
        takes_any_text_as_number=True,
        any_column_holds_text=True,
        truth_as_number="{0}",
        least="min",
        greatest="max",
        sharing="json_each",
        most_columns=2000,
        inline_rows=syntax.sqlite_rows,
        infinity="9e999",
        type_of="(SELECT type FROM pragma_table_xinfo({name}, {schema}) "
        "WHERE name = {column_text} COLLATE NOCASE)",
        # Every fraction is stored as a double, and no text is padded.
        type_names={
            "double": ("dec%", "num%"),
            "text": ("%char%", "clob"),
            "any": ("", "any", "blob"),
        },
        booleans_are_numbers=True,
    ),
    "duckdb": Dialect(
        title="DuckDB",
        bound=syntax.whole_or_double,
        exact_text='{0}::VARCHAR COLLATE "binary"',
        is_text="length({0}) > 0",
        trim="TRIM({0}, ' ')",
        # The session's zone must not move a time that has none.
        as_seconds="floor(CASE WHEN regexp_matches({0}, ':.*[-+Z]') "
        "THEN epoch({0}::TIMESTAMPTZ) ELSE epoch({0}::TIMESTAMP) END)",
        # It would settle isnan by the statistics too.
        is_nan="NOT (isfinite({0}) OR isinf({0}))",
        trusts_statistics=True,
        truth_as_number="{0}::int",
        barrier="unnest([{0}])",
        sharing="with",
        all_columns_but="EXCLUDE",
        most_planned_conditions=400,
        infinity="'Infinity'::DOUBLE",
        type_names={"float32": ("float",), "other": ("%]",)},
        compares_numbers_with_booleans=True,
    ),
    "postgres": Dialect(
        title="PostgreSQL",
        bad_names=(_over_bytes(63),),
        double=syntax.postgres_double,
        text=syntax.postgres_text,
        bound=syntax.postgres_bound,
        exact_text="{0}::text",
        is_text="length({0}) > 0",
        as_text="{0}::text",
        as_double="{0}::float8",
        as_seconds="floor(CASE WHEN {0} ~ ':.*[-+A-Z]' THEN extract(epoch FROM {0}::timestamptz) "
        "ELSE extract(epoch FROM {0}::timestamp) END)",
        is_nan="{0} = 'NaN'::float8",
        underflow_raises=True,
        truth_as_number="{0}::int",
        sharing="lateral",
        most_columns=1600,
        infinity="'Infinity'::float8",
        type_of="(SELECT format_type(atttypid, atttypmod) FROM pg_attribute "
        "WHERE attrelid = {table_text}::regclass AND attname = {column_text})",
        type_names={"float32": ("real",), "other": ("%]", "%range")},
        advice="On a large table, SET jit = off first: compiling this can outlast running it.",
    ),
    "mysql": Dialect(
        title="MySQL or MariaDB",
        name=syntax.backticked_name,
        bad_names=(
            _over_characters(64),
            (lambda name: name[-1] in " \t\n\v\f\r", "ends in a space"),
            (lambda name: max(name) > "\uffff", "holds an emoji or another 4-byte character"),
        ),
        text=syntax.mysql_text,
        category=syntax.mysql_bytes,
        # The usual collations take 'red', 'RED' and 'red ' to be equal.
        exact_text="CAST(CONVERT({0} USING utf8mb4) AS BINARY)",
        as_text="CONVERT({0} USING utf8mb4)",
        # An overflow stops the query at a number such as 1,5, as other engines do by themselves.
        as_double="CASE WHEN {0} NOT REGEXP "
        "'^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$' "
        "THEN 1e308 * (1 + ({0} REGEXP '^[-+, ]*[0-9]')) ELSE {0} + 0e0 END",
        # MariaDB's cast would drop an offset.
        as_seconds="TIMESTAMPDIFF(SECOND, '1970-01-01', CONVERT_TZ("
        "CAST(REGEXP_SUBSTR({0}, '^[0-9-]+([T ][0-9:]+)?') AS DATETIME), "
        "CASE WHEN {0} REGEXP ':.*[-+][0-9]+:[0-9]+$' THEN RIGHT({0}, 6) ELSE '+00:00' END, "
        "'+00:00'))",
        takes_any_text_as_number=True,
        truth_as_number="{0}",
        sharing="json_table",
        most_columns=1000,
        most_bytes=16 * 2**20,
        inline_rows=syntax.selected_rows(),
        type_of="(SELECT CAST(column_type AS CHAR) FROM information_schema.columns "
        "WHERE table_schema = COALESCE({schema}, DATABASE()) AND table_name = {name} "
        "AND column_name = {column_text})",
        type_names={"float32": ("float%",), "year": ("year%",)},
        booleans_are_numbers=True,
    ),
    "spark": _SPARK,
    "databricks": replace(
        _SPARK,
        title="Databricks",
        unproven="its SQL was run on Apache Spark",
        # Here a cast to STRING keeps the column's collation.
        exact_text="CAST(CAST({0} AS STRING) AS BINARY)",
        category=lambda text: f"CAST({syntax.spark_text(text)} AS BINARY)",
        exact_text_hides=True,
    ),
    "clickhouse": Dialect(
        title="ClickHouse",
        double=syntax.plain_double,
        name=syntax.backslashed_name,
        text=syntax.backslashed_text,
        # An Enum refuses to be compared with a text that it does not list.
        exact_text="toString({0})",
        as_text="toString({0})",
        trim="trimBoth({0})",
        as_double="toFloat64({0})",
        lag="lagInFrame(toNullable({0}), {1})",
        as_seconds="floor(toFloat64(parseDateTime64BestEffortOrNull({0}, 6, 'UTC')))",
        is_nan="isNaN(toFloat64({0}))",
        tests_are_values=False,
        sharing="with",
        all_columns_but="EXCEPT",
        most_bytes=256 * 2**10,
        longest_sum=400,
        inline_rows=syntax.clickhouse_rows,
        infinity="inf",
        type_of="replaceRegexpOne(toTypeName((SELECT {column} FROM {table} LIMIT 0)), "
        "'^(?:Nullable[(]|LowCardinality[(])+(.*?[(].*?[)]|.*?)[)]+$', '\\\\1')",
        type_names={"float32": ("float32", "bfloat16")},
        booleans_are_numbers=True,
    ),
    "trino": _TRINO,
    "athena": replace(
        _TRINO, title="Athena", unproven="the same SQL was run on Trino", most_bytes=256 * 2**10
    ),
    "bigquery": Dialect(
        title="BigQuery",
        unproven="it was run on the reference evaluator of GoogleSQL, without NUMERIC columns or "
        "windows",
        name=syntax.backslashed_name,
        bad_columns=(
            _over_characters(300),
            _holding(r'[!"$()*,./;?@\[\\\]^`{}~]', "holds punctuation that no column can"),
        ),
        # Beside a NUMERIC column, a bare literal would be rounded to that type.
        double=syntax.bigquery_double,
        text=syntax.backslashed_text,
        category=syntax.bigquery_bytes,
        exact_text="CAST({0} AS BYTES)",
        exact_text_hides=True,
        as_text="CAST({0} AS STRING)",
        trim="TRIM({0}, ' ')",
        as_double="CAST({0} AS FLOAT64)",
        as_seconds="UNIX_SECONDS(CASE WHEN REGEXP_CONTAINS({0}, r':.*[-+Z]') "
        f"THEN TIMESTAMP({_WITH_SECONDS}) ELSE TIMESTAMP({_WITH_SECONDS}, 'UTC') END)",
        is_nan="IS_NAN({0})",
        tests_are_values=False,
        sharing="join",
        step_join=("CROSS JOIN UNNEST([STRUCT(", ")])"),
        most_columns=10_000,
        most_bytes=1_024_000,
        most_view_bytes=256_000,
        inline_rows=syntax.bigquery_rows,
        infinity="CAST('inf' AS FLOAT64)",
    ),
    "snowflake": Dialect(
        title="Snowflake",
        names_windows=False,
        unproven=_DOCUMENTED,
        bad_names=(_over_characters(255),),
        folds_up=True,
        double=syntax.snowflake_double,
        text=syntax.backslashed_text,
        exact_text="COLLATE({0}, 'utf8')",
        exact_text_hides=True,
        as_seconds="DATE_PART(EPOCH_SECOND, CAST({1} AS TIMESTAMP_TZ))",
        is_nan="{0} = 'NaN'::FLOAT",
        tests_are_values=False,
        sharing="with",
        all_columns_but="EXCLUDE",
        advice="Snowflake runs a statement of over 1 MB, but cannot retry it.",
        infinity="'inf'::FLOAT",
        type_of="SYSTEM$TYPEOF((SELECT {column} FROM {table} LIMIT 0))",
    ),
    "sqlserver": Dialect(
        title="SQL Server",
        names_windows=False,
        unproven="it was only parsed, with Microsoft's ScriptDom",
        notes=("LEAST and GREATEST need SQL Server 2022 or Azure SQL.",),
        name=syntax.bracketed_name,
        bad_names=(
            _over_characters(128),
            _holding(r"[\r\n]|\$\(", "holds a line break or $(, which sqlcmd acts on"),
        ),
        least_double=2.23e-308,
        text=syntax.sqlserver_text,
        truths=("0", "1"),
        # Every collation ignores spaces at the end, so neither side is left to end in one.
        category=lambda text: syntax.sqlserver_text(f"{text}."),
        as_text="CAST({0} AS NVARCHAR(4000))",
        as_double="CAST({0} AS FLOAT)",
        as_seconds="DATEDIFF_BIG(SECOND, '19700101', CAST({1} AS DATETIMEOFFSET))",
        exact_text="({0} + N'.') COLLATE Latin1_General_100_BIN2",
        exact_text_hides=True,
        tests_are_values=False,
        sharing="join",
        step_join=("CROSS APPLY (SELECT", ")"),
        most_columns=1024,
        most_operands=65_535,
        deepest_case=10,
        smallest=_NEVER_UNDERFLOWS,
        type_of="(SELECT CONCAT(TYPE_NAME(system_type_id), CASE WHEN system_type_id IN (106, 108) "
        "THEN CONCAT('(', precision, ',', scale, ')') END) FROM sys.columns "
        "WHERE object_id = OBJECT_ID({table_text}) AND name = {column_text})",
        type_names={"float32": ("real",), "decimal": ("%money",)},
        booleans_are_numbers=True,
    ),
    "redshift": Dialect(
        title="Redshift",
        names_windows=False,
        unproven=_DOCUMENTED,
        bad_names=(_over_bytes(127),),
        double=syntax.redshift_double,
        least_double=1e-307,
        text=syntax.redshift_text,
        # Comparisons ignore spaces at the end, so neither side is left to end in one.
        category=lambda text: syntax.redshift_text(f"{text}."),
        as_text="CAST({0} AS VARCHAR(65535))",
        as_double="CAST({0} AS FLOAT8)",
        as_seconds="EXTRACT(EPOCH FROM DATE_TRUNC('second', CAST({0} AS TIMESTAMPTZ)))",
        exact_text="COLLATE({0} || '.', 'case_sensitive')",
        exact_text_hides=True,
        is_nan="{0} = 'NaN'::float8",
        tests_are_values=False,
        sharing="with",
        all_columns_but="EXCLUDE",
        most_columns=1600,
        most_bytes=16 * 10**6,
        inline_rows=syntax.selected_rows(
            casts={int: "BIGINT", str: "VARCHAR(65535)", bool: "BOOL"}
        ),
        infinity="'Infinity'::float8",
        smallest=_NEVER_UNDERFLOWS,
        # current_schema() cannot be used beside this view. Without a schema, tables of one name
        # that disagree make an error.
        type_of="(SELECT DISTINCT data_type || CASE WHEN data_type = 'numeric' "
        "THEN '(' || numeric_precision || ',' || numeric_scale || ')' ELSE '' END FROM svv_columns "
        "WHERE table_schema = COALESCE(LOWER({schema}), table_schema) "
        "AND table_name = LOWER({name}) AND column_name = LOWER({column_text}))",
        type_names={"float32": ("real",)},
    ),
    "oracle": Dialect(
        title="Oracle",
        names_windows=False,
        unproven=_DOCUMENTED,
        notes=("In SQL*Plus or SQL Developer, SET DEFINE OFF and SET SQLBLANKLINES ON first.",),
        bad_names=(_over_bytes(128), _holding('"', "holds a double quote")),
        folds_up=True,
        alias=" ",
        no_table=" FROM dual",
        double=syntax.oracle_double,
        truths=("0", "1"),
        # The session can make plain comparisons ignore case.
        category=lambda text: f"NLSSORT({syntax.standard_text(text)}, 'NLS_SORT=BINARY')",
        exact_text="NLSSORT(TO_CHAR({0}), 'NLS_SORT=BINARY')",
        exact_text_hides=True,
        empty_text_is_null=True,
        as_text="TO_CHAR({0})",
        as_double="TO_BINARY_DOUBLE({0})",
        # The session's format need not be ISO, so text is told by its type: VARCHAR2 or CHAR.
        as_seconds="ROUND(86400 * (CASE WHEN REGEXP_LIKE(DUMP({1}), '^Typ=(1|96) ') THEN "
        "TO_DATE(REPLACE(SUBSTR({0}, 1, 19), 'T', ' '), 'YYYY-MM-DD HH24:MI:SS') "
        "ELSE CAST({1} AS DATE) END - DATE '1970-01-01'))",
        is_nan="{0} IS NAN",
        tests_are_values=False,
        sharing="join",
        step_join=("CROSS APPLY (SELECT", "FROM dual)"),
        most_columns=1000,
        most_listed=1000,
        inline_rows=syntax.selected_rows(origin=" FROM dual"),
        infinity="BINARY_DOUBLE_INFINITY",
        type_of="(SELECT data_type || NVL2(data_scale, '(' || NVL(data_precision, 38) || ',' || "
        "data_scale || ')', NULL) FROM all_tab_columns "
        "WHERE owner = COALESCE({schema}, SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA')) "
        "AND table_name = {name} AND column_name = {column_text})",
        type_names={"float32": ("binary_float",), "decimal": ("float%",)},
        booleans_are_numbers=True,
    ),
}


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise InputError(f"there is no SQL dialect {name!r}; choose one of {listed(DIALECTS)}")
    return DIALECTS[name]
