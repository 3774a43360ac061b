"""Tell a file's format and load it. JSON Lines and workbooks are read here."""

import codecs
import csv
import gzip
import json
import re
import shutil
import zipfile
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from rulebox.files.read_options import ReadOptions
from rulebox.files.tables.delimited import is_filled, load_delimited, load_rows
from rulebox.files.tables.source import Source, duckdb_connection, first_bytes, load_parquet, stored
from rulebox.rules import InputError, counted, listed, number_text

_FORMULA = rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v>%s</v>)?</c>'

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


def load_workbook(path: Path, folder: Path, options: ReadOptions) -> Source:
    """A sheet has titles as a text file does, so it is loaded as one, without its empty rows."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = book.get_sheet_by_name(_sheet_name(book, options.sheet))
            had_choice = options.sheet is None and len(book.sheet_names) > 1
            mark = options.decimal or "."
            rows = [[_cell_text(cell, mark) for cell in row] for row in _unmerged(sheet)]
    except CalamineError as error:
        raise InputError(
            f"it is not a workbook that can be opened ({error}); unpack it if it is an archive, "
            "or save it again without a password"
        ) from None
    except BaseException as error:
        # A panic in calamine is no Exception, and its class cannot be imported.
        if type(error).__name__ not in ("PanicException", "OverflowError"):
            raise
        raise InputError("a date or a time in it is out of range; format it as a number") from None
    loaded = load_rows([row if is_filled(row) else [] for row in rows], folder, options)
    notes = [f"sheet {sheet.name!r} was read; --sheet names another."] if had_choice else []
    if unsaved := _formulas_without_values(path, sheet.name):
        notes.append(
            f"no value is saved for {counted(len(unsaved), 'formula')} ({listed(unsaved, 3)}), so "
            "such cells read as missing or 0. Open the workbook in a spreadsheet and save it again."
        )
    return replace(loaded, form="workbook", notes=(*notes, *loaded.notes))


def _unmerged(sheet: CalamineSheet) -> list[list[Any]]:
    """Each merged cell with the value that it shows. A title is not spread across the columns."""
    rows, (down, across) = sheet.to_python(), sheet.start or (0, 0)
    first_data = next((at for at, row in enumerate(rows) if float in map(type, row)), 1)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        top, bottom, left, right = top - down, bottom - down, left - across, right - across
        if 0 <= top < len(rows) and 0 <= left < len(rows[top]):
            for row in rows[top : bottom + 1]:
                span = len(row[left : right + 1]) if top >= first_data else 1
                row[left : left + span] = [rows[top][left]] * span
    return rows


def _formulas_without_values(path: Path, sheet: str) -> list[str]:
    """A program that writes formulas leaves them to be worked out, and calamine does not say."""
    try:
        with zipfile.ZipFile(path) as archive:
            book, links = map(archive.read, ("xl/workbook.xml", "xl/_rels/workbook.xml.rels"))
            sheets = ElementTree.fromstring(book).iterfind(".//{*}sheet")
            [ids] = (e.attrib.values() for e in sheets if e.get("name") == sheet)
            [part] = (
                e.attrib["Target"] for e in ElementTree.fromstring(links) if e.get("Id") in ids
            )
            xml = archive.read(part[1:] if part.startswith("/") else f"xl/{part}")
    except (zipfile.BadZipFile, LookupError, ValueError):
        return []  # Only .xlsx is written so.
    placeholder = b"0?" if b'fullCalcOnLoad="1"' in book else b""
    return [cell.decode() for cell in re.findall(_FORMULA % placeholder, xml)]


def _sheet_name(book: CalamineWorkbook, asked: str | None) -> str:
    if asked is not None:
        for name in book.sheet_names:
            if name.strip().casefold() == asked.strip().casefold():
                return name
        raise InputError(f"it has no sheet {asked!r}; its sheets are {listed(book.sheet_names)}")
    sizes = {
        sheet.name: min(cells.height, cells.width)
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible
        and (cells := book.get_sheet_by_name(sheet.name)).height
    }
    # A sheet of one row or one column, beside a table, is a cover or a note.
    tables = [name for name, size in sizes.items() if size > 1] or list(sizes)
    if len(tables) > 1:
        raise InputError(f"it has the sheets {listed(sizes)}; choose one with --sheet")
    if not tables:
        raise InputError("its visible sheets are empty")
    return tables[0]


def _cell_text(cell: object, mark: str) -> str:
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    return number_text(cell).replace(".", mark) if isinstance(cell, float) else str(cell)


def load(path: Path, folder: Path, options: ReadOptions) -> Source:
    """The first bytes say what a file is, since standard input has no name to go by."""
    start = b"PAR1" if path.is_dir() else first_bytes(path)
    if start.startswith(_WORKBOOKS):
        _refuse_options(options, "a workbook", "encoding", "delimiter")
        return load_workbook(path, folder, options)
    if _PARQUET.match(start):
        _refuse_options(options, "Parquet", "sheet", "encoding", *_OF_TEXT)
        return load_parquet(path)
    encoding = options.encoding or "utf-8"
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        "".encode(codec)
    except LookupError:
        raise InputError(f"--encoding {encoding} is not known; try cp1252 or utf-16") from None
    try:
        with (gzip.open if start.startswith(_GZIP) else open)(path, "rt", encoding=codec) as text:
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
            raise InputError(
                f"it is {form}, to which --{option.replace('_', '-')} does not apply; leave it out"
            )


def _load_arff(text: TextIO, folder: Path) -> Source:
    """Weka's format: attributes, then CSV. scipy's reader refuses strings and accents."""
    head, *body = re.split(r"(?im)^[ \t]*@data\b.*", text.read(), maxsplit=1)
    attributes, lines = (
        _ARFF_ATTRIBUTE.findall(head),
        re.findall(r"(?m)^[ \t]*([^%\s].*)", "".join(body)),
    )
    if any(line.startswith("{") for line in lines[:1]):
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
    file, path = "$1, hive_partitioning = false", re.sub(r"[*?[]", r"[\g<0>]", str(copy))
    try:
        with duckdb_connection().cursor() as cursor:
            survey = "json_group_structure(json), list(DISTINCT regexp_extract_all(json, $2, 1))"
            rows = f"SELECT {survey} FROM read_json_objects({file})"
            [(structure, keys)] = cursor.execute(rows, [path, _KEY_OF_LONG_ID]).fetchall()
            types, long = json.loads(structure), {json.loads(k) for some in keys for k in some}
            if not isinstance(types, dict) or not types:
                raise InputError("it is JSON, but not rows; write one object for each row")
            spellings = Counter(map(str.lower, types))
            if twins := [name for name in types if spellings[name.lower()] > 1]:
                raise InputError(
                    f"the key {twins[-1]!r} differs from another only in letter case; rename it"
                )
            types = {
                n: "TEXT" if n in long else _JSON_TYPES.get(str(t), "TEXT")
                for n, t in types.items()
            }
            rows = f"FROM read_json({file}, records = true, columns = $2)"
            size = max(2048, 500_000 // len(types))
            reader = cursor.sql(rows, params=[path, types]).to_arrow_reader(size)
            return stored(folder, reader.schema, map(pa.table, reader))
    except (duckdb.DataError, duckdb.ProgrammingError, duckdb.OutOfMemoryException) as error:
        cause = (
            str(error).partition("\n")[0].split(" Error: ")[-1].replace(f' in file "{copy}"', "")
        )
        raise InputError(f"{cause.rstrip('. ')}; mend the file or export it again") from None
