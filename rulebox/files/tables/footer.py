"""The rows of sums and averages that often end a spreadsheet, and would stretch every rule."""

import re

from rulebox.files.tables.store import literal
from rulebox.files.tables.table import Table
from rulebox.rules.errors import InputError, listed

_TOTALS = r"(grand )?(totals?|sum|average|avg|mean|median|st(an)?d?(ard)?[. ]*dev(iation)?|std)"
# Alone in the last row, one of these could be a name or a category.
_OTHER_SUMMARIES = r"min(imum)?|max(imum)?|count|range|sd|n"
_FOOTER_ROWS = 12


def refuse_footer(table: Table) -> None:
    if table.form == "typed":
        return
    first = f"coalesce(trim({table.columns[0].sql}), '')"
    last_cells = table.store.rows(
        f"SELECT {first} FROM cells WHERE rowid >= {table.rows - _FOOTER_ROWS} ORDER BY rowid DESC"
    )
    footer: list[str] = []
    for (cell,) in last_cells:
        times = f"SELECT count(*) FROM cells WHERE {first} = {literal(cell)}"
        if not _names(f"{_TOTALS}|{_OTHER_SUMMARIES}", cell) or table.store.rows(times)[0][0] > 1:
            break
        footer.insert(0, cell)
    if len(footer) > 1:
        raise InputError(
            f"{table.name}, from row {table.rows - len(footer) + 1:,}: {listed(footer)} start "
            "rows that sum up the others; delete those rows"
        )
    if footer and _names(_TOTALS, footer[0]):
        raise InputError(
            f"{table.name}, row {table.rows:,}: {footer[0]!r} starts a row that sums up the "
            "others; delete that row"
        )


def _names(summaries: str, cell: str) -> bool:
    return bool(re.fullmatch(f"({summaries})[.:]*", cell, re.IGNORECASE))
