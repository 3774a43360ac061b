"""Which row names the columns."""

from itertools import pairwise, takewhile
from statistics import median_high

from rulebox.files.read_options import ReadOptions
from rulebox.files.tables.notation import Notation, looks_like_number
from rulebox.rules import MISSING_MARKS, InputError, counted, default_names, listed

Row = list[str]

HEAD_ROWS = 100
MOST_UNIT_ROWS = 4


def is_filled(row: Row) -> bool:
    return any(map(str.strip, row))


def find_header(rows: list[Row], comments: int, options: ReadOptions) -> tuple[Row, int, list[str]]:
    """The names, how many rows lie above the data, and notes.

    ``rows`` are the first that are filled, and the first ``comments`` of them start with #.
    """
    if len(rows) < (options.header or 1):
        raise InputError(f"it has {counted(len(rows), 'row')} with anything in, so no header")
    at = _header_position(rows, comments) if options.header is None else options.header - 1
    above, notes = min(at + 1 + (options.skip_rows or 0), len(rows)), []
    names = rows[at] if at >= 0 else default_names(max(map(len, rows[above:] or rows)))
    if options.header is None:
        _check_data(names, rows[above:], at, options)
        _check_names(names, at)
    if options.header is None and at:
        notes.append(
            f"{counted(at, 'row')} above the header ({listed(filter(None, names), 3)}) skipped; "
            "--header N names another row as the header."
        )
    if _has_row_names(names, rows[above:]):
        names = ["", *names]
        notes.append(
            "the header is one cell short, so each row's first cell was taken as its name."
        )
    return names, above, notes


def _has_row_names(names: Row, data: list[Row]) -> bool:
    """R writes no name above its row names, which never repeat. But 1,5 could be one number."""
    return (
        {len(row) for row in data} == {len(names) + 1}
        and len({row[0] for row in data}) == len(data)
        and is_filled([row[-1] for row in data])
        and (len(names) > 1 or (data[0][0] == "1" and not looks_like_number(",".join(data[0]))))
    )


def _header_position(rows: list[Row], comments: int) -> int:
    """The last comment is the header if data follows it, as numpy writes it."""
    first, *others = rows[comments:]
    is_header = not _numbers(first) and any(map(_numbers, others))
    if comments and len(rows[comments - 1]) == len(first) and not is_header:
        return comments - 1
    named = _has_row_names(first, others) and _numbers(others[0])
    return comments + (0 if named else _below_titles(rows[comments:]))


def _below_titles(rows: list[Row]) -> int:
    filled = [{at for at, cell in enumerate(row) if cell.strip()} for row in rows]
    lower, width = filled[len(rows) // 2 :], median_high(map(len, rows[len(rows) // 2 :]))
    used = [at for at in range(width) if 2 * sum(at in row for row in lower) > len(lower)]
    # A title stands in the first column, where a saved index has no name.
    telling = set(used[1:] or used)
    first = next((at for at, row in enumerate(filled) if 2 * len(row & telling) > len(telling)), 0)
    for at in range(first, len(rows)):
        # A line such as "Exported,2024" is as wide as a narrow table, but leaves columns unnamed.
        if telling <= filled[at] and max(filled[at]) < width:
            follows_preamble = not _numbers(rows[at]) and any(map(_numbers, rows[at + 1 :]))
            return at if follows_preamble else first
    return first


def _check_data(names: Row, data: list[Row], position: int, options: ReadOptions) -> None:
    """A title as wide as the table cannot be told from names with a row of units under them."""
    wordy = list(takewhile(lambda row: not _numbers(row), data[:MOST_UNIT_ROWS]))
    below = zip(*data[len(wordy) : len(wordy) + 3], strict=False)
    numeric = [at for at, cells in enumerate(below) if len(_numbers(list(cells))) > 1]
    missing = {"", *MISSING_MARKS, *map(str.lower, options.missing or ())}
    words = [
        [row[at] for at in numeric if at < len(row) and row[at].strip().lower() not in missing]
        for row in wordy
    ]
    if options.skip_rows is None and len(most := max(words, key=len, default=[])) > 1:
        others = f" --skip-rows {len(wordy) - 1}" if len(wordy) > 1 else ""
        raise InputError(
            f"it has {listed(most, 4)} above numbers. If {listed(filter(None, names), 3)} name "
            f"the columns, pass --skip-rows {len(wordy)}; if they are a title, pass --header "
            f"{position + 2}{others}"
            + (f"; if it means no value, pass --missing {most[0]!r}" if len(set(most)) == 1 else "")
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
            "the cells are split wrongly, name the delimiter: --delimiter ';' reads one column "
            "with decimal commas"
        )
