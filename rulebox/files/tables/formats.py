"""Hand a file to the loader for its format."""

import codecs
import gzip
import re
import shutil
import zlib
from pathlib import Path

import duckdb

from rulebox.files.read_options import ReadOptions
from rulebox.files.tables.delimited import load_delimited
from rulebox.files.tables.scratch import LoadedFile, ScratchDatabase, first_line
from rulebox.files.tables.typed import load_json, load_parquet
from rulebox.files.tables.workbook import load_workbook
from rulebox.rules import InputError

# A header may begin with PAR1 too, but it goes on with text.
_PARQUET = re.compile(rb"PAR1(?![\w ,;|\t\r\n])")
_JSON = re.compile(rb'\s*(\[\s*)?\{\s*["}]')
_GZIP = b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def load(scratch: ScratchDatabase, path: Path, options: ReadOptions) -> LoadedFile:
    """The first bytes say what a file is, since standard input has no name to go by."""
    start = b"" if path.is_dir() else _start(path)
    try:
        if start.startswith(_WORKBOOKS):
            _refuse_options(options, "a workbook", "encoding", "delimiter")
            return load_workbook(scratch, path, options)
        if path.is_dir() or _PARQUET.match(start):
            _refuse_options(options, "Parquet", "sheet", "encoding", "delimiter", "header")
            return load_parquet(scratch, path)
        text = scratch.folder / "text"
        try:
            _decode(path, text, start.startswith(_GZIP), options.encoding or "utf-8")
            if _JSON.match(_start(text)):
                _refuse_options(options, "JSON Lines", "sheet", "delimiter", "header")
                return load_json(scratch, text)
            _refuse_options(options, "a text file", "sheet")
            return load_delimited(scratch, text, options)
        finally:
            text.unlink(missing_ok=True)
    except duckdb.OutOfMemoryException:
        raise InputError("its rows are too large to load; save fewer columns") from None
    except duckdb.InterruptException:
        raise
    except duckdb.Error as error:
        cause = first_line(error).replace(str(scratch.folder / "text"), path.name)
        raise InputError(f"{cause}; mend the file or export it again") from None


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(256)


def _refuse_options(options: ReadOptions, form: str, *unfit: str) -> None:
    for option in unfit:
        if getattr(options, option) is not None:
            raise InputError(f"it is {form}, to which --{option} does not apply; leave it out")


def _decode(path: Path, copy: Path, zipped: bool, encoding: str) -> None:
    """Write the text again as UTF-8 with one kind of line end, which is all that DuckDB takes."""
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with (
            (gzip.open if zipped else open)(path, "rt", encoding=codec) as source,
            copy.open("w", encoding="utf-8", newline="") as target,
        ):
            shutil.copyfileobj(source, target)
    except LookupError:
        raise InputError(f"--encoding {encoding} is not known; try cp1252 or utf-16") from None
    except UnicodeError:
        raise InputError(
            f"it is not {encoding} text; name its encoding, such as --encoding cp1252 for Excel's "
            "CSV or --encoding utf-16 for its Unicode text"
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError("its gzip data is damaged or cut short; copy it again") from None
