"""Load one sheet of an Excel or OpenDocument workbook."""

from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from rulebox.files.read_options import ReadOptions
from rulebox.files.tables.delimited import load_rows
from rulebox.files.tables.source import Source
from rulebox.rules import InputError, listed, number_text


def load_workbook(path: Path, folder: Path, options: ReadOptions) -> Source:
    """A sheet has titles and empty rows as a text file does, so it is loaded as one."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = book.get_sheet_by_name(_sheet_name(book, options.sheet))
            had_choice = options.sheet is None and len(book.sheet_names) > 1
            mark = options.decimal or "."
            rows = [[_cell_text(cell, mark) for cell in row] for row in sheet.to_python()]
    except CalamineError as error:
        raise InputError(
            f"it is not a workbook that can be opened ({error}); unpack it if it is an archive, "
            "or save it again without a password"
        ) from None
    loaded = load_rows(rows, folder, options)
    chosen = [f"sheet {sheet.name!r} was read; --sheet names another."] if had_choice else []
    return replace(loaded, form="workbook", notes=(*chosen, *loaded.notes))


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
