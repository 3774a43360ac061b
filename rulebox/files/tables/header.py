"""Which row names the columns."""

from itertools import pairwise

from rulebox.files.read_options import ReadOptions
from rulebox.files.tables.notation import MISSING_MARKS, Notation, looks_like_number
from rulebox.rules import InputError, counted, default_names, listed

Row = list[str]

HEAD_ROWS = 100
_MOST_TITLE_ROWS = 5


def is_filled(row: Row) -> bool:
    return any(map(str.strip, row))


def find_header(rows: list[Row], options: ReadOptions) -> tuple[Row, int, list[str]]:
    """The names, how many of the first filled rows lie above the data, and notes."""
    if len(rows) < (options.header or 1):
        raise InputError(f"it has {counted(len(rows), 'row')} with anything in, so no header")
    above = _below_titles(rows) + 1 if options.header is None else options.header
    names = rows[above - 1] if above else default_names(max(map(len, rows)))
    note = (
        f"{counted(above - 1, 'row')} above the header "
        f"({listed(filter(None, map(str.strip, names)), 3)}) skipped; "
        "--header N names another row as the header."
    )
    return names, above, [note] if above > 1 and options.header is None else []


def _below_titles(rows: list[Row]) -> int:
    filled = [{at for at, cell in enumerate(row) if cell.strip()} for row in rows]
    lower, width = filled[len(filled) // 2 :], max(map(len, rows))
    used = [at for at in range(width) if 2 * sum(at in row for row in lower) > len(lower)]
    # A title stands in the first column, where a saved index has no name.
    telling = set(used[1:] or used)
    first = next((at for at, row in enumerate(filled) if 2 * len(row & telling) > len(telling)), 0)
    for at in range(first, len(rows)):
        # A line such as "Exported,2024" is as wide as a narrow table, but leaves columns unnamed.
        if telling <= filled[at]:
            follows_preamble = not _numbers(rows[at]) and any(map(_numbers, rows[at + 1 :]))
            first = at if follows_preamble else first
            break
    _check_rival(rows, first)
    _check_names(rows[first], first)
    return first


def _check_rival(rows: list[Row], first: int) -> None:
    """A title as wide as the table cannot be told from names with a row of units under them."""
    for at in range(first + 1, min(first + _MOST_TITLE_ROWS, len(rows) - 2)):
        words = [
            column
            for column, cell in enumerate(rows[at])
            if cell.strip().lower() not in {"", *MISSING_MARKS}
            if all(_numbers(row[column : column + 1]) for row in rows[at + 1 : at + 4])
        ]
        if len(words) > 1 and not _numbers(rows[at]):
            raise InputError(
                f"its row {at + 1}, which holds {listed(filter(None, rows[at]), 4)}, could be the "
                f"header. If the rows above it are a title, pass --header {at + 1}; if it holds "
                "units or a remark, delete it"
            )


def _numbers(row: Row) -> list[str]:
    return list(filter(looks_like_number, row))


def _check_names(row: Row, position: int) -> None:
    """Refuse a row of data. Wavelengths, years and positions can be names, but they ascend."""
    cells, numbers = list(filter(str.strip, row)), _numbers(row)
    values = [Notation().number(cell.replace(",", ".")) or 0.0 for cell in numbers]
    ascending = len(values) > 1 and all(low < high for low, high in pairwise(values))
    steps = {round(high - low, 6) for low, high in pairwise(values)}
    evenly = len(steps) == 1 if len(values) > 2 else steps == {1} and position == 0
    if 3 * len(numbers) >= len(cells) and not (ascending and (evenly or len(values) > 7)):
        raise InputError(
            f"the row that should name the columns holds {listed(cells, 4)}. If the table has no "
            f"header, pass --header 0; if these are its names, pass --header {position + 1}; if "
            "the cells are split wrongly, pass --delimiter (';' for one column with decimal commas)"
        )
