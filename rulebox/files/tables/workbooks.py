"""Load a sheet of a workbook, as the text that its cells show."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from rulebox.files.read_options import ReadOptions
from rulebox.files.tables.delimited import is_filled, load_rows
from rulebox.files.tables.source import Source
from rulebox.rules import InputError, counted, listed, number_text

Corners = tuple[tuple[int, int], tuple[int, int]]

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_FORMULA = rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v>%s</v>)?</c>'


def load_workbook(path: Path, folder: Path, options: ReadOptions) -> Source:
    """A sheet has titles as a text file does, so it is loaded as one, without its empty rows."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet, merged = _load_sheet(book, path, _sheet_name(book, options.sheet))
            had_choice = options.sheet is None and len(book.sheet_names) > 1
            mark = options.decimal or "."
            cells = _fill_merged_cells(sheet, merged)
            rows = [[_cell_text(cell, mark) for cell in row] for row in cells]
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
    if unsaved := _find_unsaved_formulas(path, sheet.name):
        notes.append(
            f"no value is saved for {counted(len(unsaved), 'formula')} ({listed(unsaved, 3)}), so "
            "such cells read as missing or 0. Open the workbook in a spreadsheet and save it again."
        )
    return replace(loaded, form="workbook", notes=(*notes, *loaded.notes))


def _load_sheet(
    book: CalamineWorkbook, path: Path, name: str
) -> tuple[CalamineSheet, list[Corners]]:
    """A sheet, and its ranges of merged cells."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        try:
            return sheet, _list_opendocument_merges(path, sheet)
        except (ElementTree.ParseError, ValueError, OverflowError):
            raise InputError("its merged cells cannot be read; save it again") from None
    return sheet, sheet.merged_cell_ranges or []


def _list_opendocument_merges(path: Path, sheet: CalamineSheet) -> list[Corners]:
    """calamine does not list these, and would read all but the first cell of each as empty."""
    with zipfile.ZipFile(path) as archive:
        xml = archive.read("content.xml")
    if b"covered-table-cell" not in xml or sheet.end is None:
        return []
    (last_row, last_column), merged, covered = sheet.end, [], set()
    tables = ElementTree.fromstring(xml).iter(f"{_TABLE}table")
    table, *_ = (each for each in tables if each.get(f"{_TABLE}name") == sheet.name)
    for top, row in _number_repeats(table.iter(f"{_TABLE}table-row"), "rows", last_row):
        for left, cell in _number_repeats(row, "columns", last_column):
            bottom = min(top + _count(cell, "rows-spanned") - 1, last_row)
            right = min(left + _count(cell, "columns-spanned") - 1, last_column)
            if cell.tag == f"{_TABLE}covered-table-cell":
                covered.add((top, left))
            elif (bottom, right) != (top, left):
                merged.append(((top, left), (bottom, right)))
    return [(first, last) for first, last in merged if last in covered]


def _number_repeats(
    elements: Iterable[ElementTree.Element], kind: str, last: int
) -> Iterator[tuple[int, ElementTree.Element]]:
    """Each row or column up to the ``last``. Equal neighbours are stored once, with a count."""
    repeats = (repeat(each, _count(each, f"{kind}-repeated")) for each in elements)
    return zip(range(last + 1), chain.from_iterable(repeats), strict=False)


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _fill_merged_cells(sheet: CalamineSheet, merged: list[Corners]) -> list[list[Any]]:
    """Each merged cell with the value that it shows. A title is not spread across the columns."""
    rows, (down, across) = sheet.to_python(), sheet.start or (0, 0)
    first_data = next((at for at, row in enumerate(rows) if float in map(type, row)), 1)
    for (top, left), (bottom, right) in merged:
        top, bottom, left, right = top - down, bottom - down, left - across, right - across
        if 0 <= top < len(rows) and 0 <= left < len(rows[top]):
            for row in rows[top : bottom + 1]:
                span = len(row[left : right + 1]) if top >= first_data else 1
                row[left : left + span] = [rows[top][left]] * span
    return rows


def _find_unsaved_formulas(path: Path, sheet: str) -> list[str]:
    """A program that writes formulas leaves them to be worked out, and calamine does not say."""
    try:
        with zipfile.ZipFile(path) as archive:
            book = archive.read("xl/workbook.xml")
            xml = archive.read(_find_member(archive, book, sheet))
    except (zipfile.BadZipFile, LookupError, ValueError):
        return []  # Only .xlsx is written so.
    placeholder = b"0?" if b'fullCalcOnLoad="1"' in book else b""
    return [cell.decode() for cell in re.findall(_FORMULA % placeholder, xml)]


def _find_member(archive: zipfile.ZipFile, book: bytes, name: str) -> str:
    """The member of the archive that holds a sheet. One of the sheet's attributes links to it."""
    sheets = ElementTree.fromstring(book).iterfind(".//{*}sheet")
    [sheet] = [each for each in sheets if each.get("name") == name]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    [link] = [each for each in links if each.get("Id") in sheet.attrib.values()]
    target = link.attrib["Target"]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _sheet_name(book: CalamineWorkbook, asked: str | None) -> str:
    if asked is not None:
        for name in book.sheet_names:
            if name.strip().casefold() == asked.strip().casefold():
                return name
        raise InputError(f"it has no sheet {asked!r}; its sheets are {listed(book.sheet_names)}")
    sizes = {}
    for sheet in book.sheets_metadata:
        if sheet.visible == SheetVisibleEnum.Visible:
            cells = book.get_sheet_by_name(sheet.name, load_merged_cells=False)
            if cells.height:
                sizes[sheet.name] = min(cells.height, cells.width)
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
