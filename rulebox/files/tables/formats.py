"""Tell a file's format and load it."""

import codecs
import gzip
import json
import re
import shutil
import zlib
from collections import Counter
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from rulebox.files.read_options import ReadOptions
from rulebox.files.tables.delimited import load_delimited
from rulebox.files.tables.parquet import load_parquet
from rulebox.files.tables.source import Source, duckdb_connection, stored
from rulebox.files.tables.workbook import load_workbook
from rulebox.rules import InputError

# A header may begin with PAR1 too, but it goes on with text.
_PARQUET = re.compile(rb"PAR1(?![\w ,;|\t\r\n])")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*["}]')
_GZIP = b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_TYPES_KEPT = ("BIGINT", "UBIGINT", "DOUBLE", "BOOLEAN")


def load(path: Path, folder: Path, options: ReadOptions) -> Source:
    """The first bytes say what a file is, since standard input has no name to go by."""
    start = b"PAR1"
    if not path.is_dir():
        with path.open("rb") as file:
            start = file.read(8)
    if start.startswith(_WORKBOOKS):
        _refuse_options(options, "a workbook", "encoding", "delimiter")
        return load_workbook(path, folder, options)
    if _PARQUET.match(start):
        _refuse_options(options, "Parquet", "sheet", "encoding", "delimiter", "header")
        return load_parquet(path)
    encoding = options.encoding or "utf-8"
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        "".encode(codec)
    except LookupError:
        raise InputError(f"--encoding {encoding} is not known; try cp1252 or utf-16") from None
    try:
        with (gzip.open if start.startswith(_GZIP) else open)(path, "rt", encoding=codec) as text:
            opening = text.read(256)
            text.seek(0)
            if _JSON.match(opening):
                _refuse_options(options, "JSON Lines", "sheet", "delimiter", "header")
                return _load_json(text, folder)
            _refuse_options(options, "a text file", "sheet")
            return load_delimited(text, folder, options)
    except UnicodeError:
        raise InputError(
            f"it is not {encoding} text; name its encoding, such as --encoding cp1252 for Excel's "
            "CSV or --encoding utf-16 for its Unicode text"
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError("its gzip data is damaged or cut short; copy it again") from None


def _refuse_options(options: ReadOptions, form: str, *unfit: str) -> None:
    for option in unfit:
        if getattr(options, option) is not None:
            raise InputError(f"it is {form}, to which --{option} does not apply; leave it out")


def _load_json(text: TextIO, folder: Path) -> Source:
    """Only numbers and booleans are converted, so that dates and codes keep their spelling."""
    import duckdb

    with (copy := folder / "text").open("w", encoding="utf-8") as target:
        shutil.copyfileobj(text, target)
    file, path = "$1, hive_partitioning = false", re.sub(r"[*?[]", r"[\g<0>]", str(copy))
    try:
        with duckdb_connection().cursor() as cursor:
            survey = f"SELECT json_group_structure(json) FROM read_json_objects({file})"
            types = json.loads(cursor.execute(survey, [path]).fetchall()[0][0])
            if not isinstance(types, dict) or not types:
                raise InputError("it is JSON, but not rows; write one object for each row")
            spellings = Counter(map(str.lower, types))
            if twins := [name for name in types if spellings[name.lower()] > 1]:
                raise InputError(
                    f"the key {twins[-1]!r} differs from another only in letter case; rename it"
                )
            types = {n: kind if kind in _JSON_TYPES_KEPT else "TEXT" for n, kind in types.items()}
            rows = f"FROM read_json({file}, records = true, columns = $2)"
            size = max(2048, 500_000 // len(types))
            reader = cursor.sql(rows, params=[path, types]).to_arrow_reader(size)
            return stored(folder, reader.schema, map(pa.table, reader))
    except (duckdb.DataError, duckdb.ProgrammingError, duckdb.OutOfMemoryException) as error:
        cause = (
            str(error).partition("\n")[0].split(" Error: ")[-1].replace(f' in file "{copy}"', "")
        )
        raise InputError(f"{cause.rstrip('. ')}; mend the file or export it again") from None
