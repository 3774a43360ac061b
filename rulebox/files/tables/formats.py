"""Tell a file's format and load it. Parquet, JSON Lines and ARFF are read here."""

import codecs
import csv
import gzip
import json
import re
import shutil
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.parquet import ParquetFile, read_metadata, read_schema

from rulebox.files.read_options import ReadOptions
from rulebox.files.tables.delimited import load_delimited, load_rows
from rulebox.files.tables.source import Source, duckdb_connection, stored, text_array
from rulebox.files.tables.workbooks import load_workbook
from rulebox.rules import InputError

# A header may begin with PAR1 too, but it goes on with text.
_PARQUET = re.compile(rb"PAR1(?![\w ,;|\t\r\n])")
_JSON = re.compile(r'(?:\s|((?:#|//|```).*)\n)*(\[\s*)?\{\s*["}]')
_ARFF = re.compile(r"(\s|%.*\n)*+@relation\s", re.IGNORECASE)
_ARFF_ATTRIBUTE = re.compile(r"""(?im)^\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(\S)""")
_OF_TEXT = ("delimiter", "header", "skip_rows")
_GZIP = b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_TYPES = {"BIGINT": "BIGINT", "UBIGINT": "BIGINT", "DOUBLE": "DOUBLE", "BOOLEAN": "BOOLEAN"}
_KEY_OF_LONG_ID = r'("(?:[^"\\]|\\.)*")\s*:\s*-?\d{16,}\s*[,}]'
_CELLS_PER_BATCH, _FEWEST_ROWS, _MOST_ROWS = 2_500_000, 512, 2**17
_WHOLE_GROUP_BYTES = 2**25
# Their files also hold deleted and superseded rows, which only the format's own log tells apart.
_LOGS = {
    "_delta_log": "a Delta",
    "metadata/*.metadata.json*": "an Iceberg",
    ".hoodie": "a Hudi",
    "snapshot/snapshot-*": "a Paimon",
}


def load(path: Path, folder: Path, options: ReadOptions) -> Source:
    """The first bytes say what a file is, since standard input has no name to go by."""
    start = b"PAR1" if path.is_dir() else _first_bytes(path)
    if start.startswith(_WORKBOOKS):
        _refuse_options(options, "a workbook", "encoding", "delimiter")
        return load_workbook(path, folder, options)
    if _PARQUET.match(start):
        _refuse_options(options, "Parquet", "sheet", "encoding", *_OF_TEXT)
        return _load_parquet(path)
    encoding = options.encoding or "utf-8"
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        "".encode(codec)
    except LookupError:
        raise InputError(f"--encoding {encoding} is not known; try cp1252 or utf-16") from None
    opener = gzip.open if start.startswith(_GZIP) else open
    try:
        with opener(path, "rt", encoding=codec) as text:
            return _load_text(text, folder, options)
    except UnicodeError:
        raise InputError(
            f"it is not {encoding} text; name its encoding, such as --encoding cp1252 for Excel's "
            "CSV or --encoding utf-16 for its Unicode text"
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError("its gzip data is damaged or cut short; copy it again") from None


def _load_text(text: TextIO, folder: Path, options: ReadOptions) -> Source:
    opening = text.read(2**16)
    text.seek(0)
    if found := _JSON.match(opening):
        if found[1]:
            raise InputError(f"JSON has no lines such as {found[1][:40]!r}; delete them")
        _refuse_options(options, "JSON Lines", "sheet", *_OF_TEXT)
        return _load_json(text, folder)
    if _ARFF.match(opening):
        _refuse_options(options, "ARFF", "sheet", *_OF_TEXT)
        return _load_arff(text, folder)
    _refuse_options(options, "a text file", "sheet")
    return load_delimited(text, folder, options)


def _refuse_options(options: ReadOptions, form: str, *unfit: str) -> None:
    for option in unfit:
        if getattr(options, option) is not None:
            raise InputError(
                f"it is {form}, to which --{option.replace('_', '-')} does not apply; leave it out"
            )


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def _data_files(folder: Path) -> list[Path]:
    """A data set's files, with part.2 before part.10, and without the markers that jobs leave."""
    files = [
        file
        for file in folder.rglob("*")
        if not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
        if file.is_file()
        and (file.suffix.lower() in (".parquet", ".pq") or _first_bytes(file)[:4] == b"PAR1")
    ]
    for above in {folder, *(above for file in files for above in file.resolve().parents)}:
        for name in (name for log, name in _LOGS.items() if any(above.glob(log))):
            raise InputError(f"{name} table's files also hold deleted rows; export it to Parquet")
    if not files:
        raise InputError("it is a folder with no Parquet files in it; name a file")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def _open_parquet(file: Path) -> ParquetFile:
    """A row group is quicker to read whole, but one may hold the entire table."""
    metadata = read_metadata(file)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    is_large = any(group.total_byte_size > _WHOLE_GROUP_BYTES for group in groups)
    buffer_size = 2**16 if is_large else 0
    return ParquetFile(file, metadata=metadata, pre_buffer=False, buffer_size=buffer_size)


def _load_parquet(path: Path) -> Source:
    files = _data_files(path) if path.is_dir() else [path]

    def with_keys(rows: pa.Table, file: Path) -> pa.Table:
        """A key=value folder inside the data set is a column, which keeps its spelling."""
        for folder in file.relative_to(path).parts[:-1]:
            key, is_key, value = map(unquote, folder.partition("="))
            if is_key and key not in rows.schema.names:
                is_null = value == "__HIVE_DEFAULT_PARTITION__"
                cell = pa.nulls(1, pa.string()) if is_null else text_array([value])
                rows = rows.append_column(key, pa.repeat(cell[0], len(rows)))
        return rows

    def read(positions: list[int]) -> Iterator[pa.Table]:
        wanted = blank.select(positions)
        names = wanted.schema.names if len(set(blank.schema.names)) == blank.num_columns else None
        size = min(max(_CELLS_PER_BATCH // (len(positions) or 1), _FEWEST_ROWS), _MOST_ROWS)
        for file in files:
            with _naming(file), _open_parquet(file) as source:
                for batch in source.iter_batches(size, columns=names, use_threads=False):
                    rows = with_keys(pa.Table.from_batches([batch]), file)
                    yield _united([wanted, rows]).select(names) if names else rows.select(positions)

    with _naming(path):
        blank = _united([with_keys(pa.Table.from_batches([], read_schema(f)), f) for f in files])
        return Source(
            blank.schema, sum(read_metadata(f).num_rows for f in files), read, parts=files
        )


def _united(tables: list[pa.Table]) -> pa.Table:
    """Files may lack a column, or hold it in a narrower type."""
    alike = all(table.schema == tables[0].schema for table in tables)
    return pa.concat_tables(tables, promote_options="none" if alike else "permissive")


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        cause = str(error).strip(". \n")
        raise InputError(f"{file.name}: {cause}; mend the file or export it again") from None


def _load_arff(text: TextIO, folder: Path) -> Source:
    """Weka's format: attributes, then CSV. scipy's reader refuses strings and accents."""
    head, *body = re.split(r"(?im)^[ \t]*@data\b.*", text.read(), maxsplit=1)
    attributes = _ARFF_ATTRIBUTE.findall(head)
    lines = re.findall(r"(?m)^[ \t]*([^%\s].*)", "".join(body))
    if lines and lines[0].startswith("{"):
        raise InputError("it is sparse ARFF; save it as dense ARFF or as CSV")
    quote = next((mark[0] for line in lines if (mark := re.search("['\"]", line))), "'")
    rows = csv.reader(lines, quotechar=quote, escapechar="\\", skipinitialspace=True)
    cells = (["" if cell.strip() == "?" else cell for cell in row] for row in rows)
    names = ["".join(name) for *name, _ in attributes]
    nominal = [at for at, (*_, kind) in enumerate(attributes) if kind == "{"]
    return replace(load_rows([names, *cells], folder, ReadOptions(header=1)), categories=nominal)


def _load_json(text: TextIO, folder: Path) -> Source:
    """Only numbers and booleans are converted, so that dates and long ids keep their spelling."""
    import duckdb

    with (copy := folder / "text").open("w", encoding="utf-8") as target:
        shutil.copyfileobj(text, target)
    # DuckDB takes a path for a pattern.
    path = re.sub(r"[*?[]", r"[\g<0>]", str(copy))
    try:
        with duckdb_connection().cursor() as cursor:
            types = _find_json_types(cursor, path)
            query = "FROM read_json($1, hive_partitioning = false, records = true, columns = $2)"
            size = max(2048, 500_000 // len(types))
            reader = cursor.sql(query, params=[path, types]).to_arrow_reader(size)
            return stored(folder, reader.schema, map(pa.table, reader))
    except (duckdb.DataError, duckdb.ProgrammingError, duckdb.OutOfMemoryException) as error:
        first_line = str(error).partition("\n")[0]
        cause = first_line.split(" Error: ")[-1].replace(f' in file "{copy}"', "")
        raise InputError(f"{cause.rstrip('. ')}; mend the file or export it again") from None


def _find_json_types(cursor: Any, path: str) -> dict[str, str]:
    """The DuckDB type to read each key in, from a pass over every row."""
    query = (
        "SELECT json_group_structure(json), list(DISTINCT regexp_extract_all(json, $2, 1)) "
        "FROM read_json_objects($1, hive_partitioning = false)"
    )
    [(structure, matches)] = cursor.execute(query, [path, _KEY_OF_LONG_ID]).fetchall()
    found = json.loads(structure)
    if not isinstance(found, dict) or not found:
        raise InputError("it is JSON, but not rows; write one object for each row")
    spellings = Counter(map(str.lower, found))
    if twins := [name for name in found if spellings[name.lower()] > 1]:
        raise InputError(
            f"the key {twins[-1]!r} differs from another only in letter case; rename it"
        )
    long_ids = {json.loads(key) for keys in matches for key in keys}
    return {
        name: "TEXT" if name in long_ids else _JSON_TYPES.get(str(kind), "TEXT")
        for name, kind in found.items()
    }
