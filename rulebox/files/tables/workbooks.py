"""Load a sheet of a workbook, as the text that its cells show."""

import re
import zipfile
from dataclasses import replace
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

_FORMULA = rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v>%s</v>)?</c>'


def load_workbook(path: Path, folder: Path, options: ReadOptions) -> Source:
    """A sheet has titles as a text file does, so it is loaded as one, without its empty rows."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet, merged = _load_sheet(book, _sheet_name(book, options.sheet))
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


def _load_sheet(book: CalamineWorkbook, name: str) -> tuple[CalamineSheet, list[Corners]]:
    """A sheet, and its ranges of merged cells."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # An OpenDocument sheet.
        return book.get_sheet_by_name(name, load_merged_cells=False), []
    return sheet, sheet.merged_cell_ranges or []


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
