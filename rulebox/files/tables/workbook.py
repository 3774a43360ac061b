"""Load one sheet of an Excel or OpenDocument workbook."""

import csv
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from rulebox.files.tables.delimited import load_delimited
from rulebox.files.tables.reading import Reading
from rulebox.files.tables.store import Loaded, Store
from rulebox.rules.errors import InputError, listed
from rulebox.rules.wording import number_text


def load_workbook(store: Store, path: Path, reading: Reading) -> Loaded:
    """A sheet has titles and empty rows as a text file does, so it is loaded as one."""
    text = store.folder / "sheet.csv"
    try:
        with (
            path.open("rb") as file,
            CalamineWorkbook.from_filelike(file) as book,
            text.open("w", encoding="utf-8", newline="") as copy,
        ):
            sheet = book.get_sheet_by_name(_sheet_name(book, reading.sheet))
            rows = (map(_cell_text, row) for row in sheet.to_python())
            csv.writer(copy, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(rows)
    except CalamineError as error:
        raise InputError(
            f"it is not a workbook that can be opened ({error}); unpack it if it is an archive, "
            "or save it again without a password"
        ) from None
    return replace(load_delimited(store, text, replace(reading, delimiter=",")), form="workbook")


def _sheet_name(book: CalamineWorkbook, asked: str | None) -> str:
    if asked is not None:
        for name in book.sheet_names:
            if name.strip().casefold() == asked.strip().casefold():
                return name
        raise InputError(f"it has no sheet {asked!r}; its sheets are {listed(book.sheet_names)}")
    filled = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and book.get_sheet_by_name(sheet.name).height
    ]
    if len(filled) > 1:
        raise InputError(f"it has the sheets {listed(filled)}; choose one with --sheet")
    if not filled:
        raise InputError("its visible sheets are empty")
    return filled[0]


def _cell_text(cell: object) -> str:
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    return number_text(cell) if isinstance(cell, float) else str(cell)
