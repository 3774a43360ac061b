"""Load CSV and its kin, every cell as the text that was typed."""

import os
import re
import statistics
from itertools import islice
from pathlib import Path

import duckdb

from rulebox.files.read_options import ReadOptions
from rulebox.files.tables.header import Row, find_header
from rulebox.files.tables.scratch import (
    LoadedFile,
    ScratchDatabase,
    file_literal,
    first_line,
    literal,
)
from rulebox.rules import InputError, counted, default_names, listed

_HEAD_ROWS = 100
_LONGEST_LINE = 2_000_000
_SEPARATORS = re.compile("[,;\t|]")
_QUOTED = re.compile('"[^"]*"')
# DuckDB drops everything after a quote that is never closed. A last row of our own shows that.
_END = "\N{END OF TEXT}\N{END OF TRANSMISSION}"
# Left to guess, DuckDB drops rows that start with '#' and takes apostrophes for quotes.
_DIALECT = """header = false, quote = '"', escape = '"', comment = '', compression = 'none'"""
_QUOTES = 'close the quote, and write a quote inside a cell as two ("")'


def load_delimited(scratch: ScratchDatabase, path: Path, options: ReadOptions) -> LoadedFile:
    """Load a scratch copy of the text, in UTF-8 and with lines that end in LF."""
    with path.open(encoding="utf-8") as file:
        lines = list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), 10 * _HEAD_ROWS))
    if any("\0" in line for line in lines):
        raise InputError("it is not UTF-8 text; if it is UTF-16, pass --encoding utf-16-le")
    if not any(line.strip() for line in lines):
        raise InputError("it is empty")
    lines = [_QUOTED.sub("_", line) for line in lines]
    try:
        delimiter = _given_delimiter(options) or _sniff(scratch, path, lines)
        width = max(line.count(delimiter) for line in lines) + 1
        _mark_end(path)
        return _load(scratch, path, delimiter, width, options)
    except duckdb.InvalidInputException as error:
        raise InputError(_fault(error)) from None


def _mark_end(path: Path) -> None:
    with path.open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write((_END if file.read() == b"\n" else f"\n{_END}").encode())


def _given_delimiter(options: ReadOptions) -> str | None:
    delimiter = {"tab": "\t", r"\t": "\t", "space": " "}.get(options.delimiter or "")
    delimiter = delimiter or options.delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"--delimiter takes one character, tab or space, not {delimiter!r}")
    return delimiter


def _sniff(scratch: ScratchDatabase, path: Path, lines: list[str]) -> str:
    """DuckDB's choice. It goes by the first line that it sees, so it must not see a title."""
    counts = [len(_SEPARATORS.findall(line)) for line in lines]
    usual = statistics.median_high(n for n, line in zip(counts, lines, strict=True) if line.strip())
    title = next(at for at, count in enumerate(counts) if 3 * count >= usual)
    scratch.make_room(usual + 1)
    options = f"{_DIALECT}, all_varchar = true, ignore_errors = true, skip = {title}"
    return str(
        scratch.rows(f"SELECT Delimiter FROM sniff_csv({file_literal(path)}, {options})")[0][0]
    )


def _load(
    scratch: ScratchDatabase, path: Path, delimiter: str, width: int, options: ReadOptions
) -> LoadedFile:
    scratch.make_room(width)
    wanted = _HEAD_ROWS + (options.header or 0)
    head = scratch.rows(f"{_filled_rows(path, delimiter, width)} LIMIT {wanted}")
    if head and head[-1][1] == _END:
        head.pop()
    elif len(head) < wanted:
        raise _open_quote(len(head))
    if len(head) < (options.header or 1):
        raise InputError(f"it has {counted(len(head), 'row')} with anything in, so no header")
    width = max(sum(cell is not None for cell in row[1:]) for row in head)
    rows: list[Row] = [row[1 : width + 1] for row in head]
    if options.delimiter is None:
        _check_split(rows, delimiter)
    skipped = find_header(rows) + 1 if options.header is None else options.header
    scratch.rows(f"CREATE TABLE cells AS {_filled_rows(path, delimiter, width)} OFFSET {skipped}")
    last, lines = scratch.rows("SELECT count(*) - 1, max(line) FROM cells")[0]
    if scratch.rows(f"DELETE FROM cells WHERE rowid = {last} AND c0 = {literal(_END)}") != [(1,)]:
        raise _open_quote(last + 1 + skipped)
    header = rows[skipped - 1] if skipped else default_names(width)
    notes = []
    if skipped > 1 and options.header is None:
        names = listed([name.strip() for name in header if name and name.strip()], 3)
        notes.append(
            f"{counted(skipped - 1, 'row')} above the header ({names}) skipped; "
            "--header N names another row as the header."
        )
    above = head[skipped - 1][0] if skipped else 0
    if empty := lines - above - last - 1:
        notes.append(f"{counted(empty, 'empty row')} skipped.")
    return LoadedFile(_checked_headers(scratch, header), "text", delimiter, tuple(notes))


def _open_quote(rows: int) -> InputError:
    return InputError(f"a quote near line {rows + 1:,} is never closed; {_QUOTES}")


def _filled_rows(path: Path, delimiter: str, width: int) -> str:
    """A query for the rows that are not empty. An empty cell is '', and an absent one is NULL."""
    columns = [f"c{at}" for at in range(width)]
    types = ", ".join(f"{column}: 'VARCHAR'" for column in columns)
    filled = r"regexp_matches({}, '[^\s\pZ]')"
    return f"""
        FROM (SELECT row_number() OVER () AS line, * FROM read_csv(
            {file_literal(path)}, {_DIALECT}, auto_detect = false, delim = {literal(delimiter)},
            columns = {{{types}}}, nullstr = chr(0), null_padding = true, parallel = false,
            hive_partitioning = false, max_line_size = {_LONGEST_LINE}))
        WHERE CASE WHEN {filled.format("c0")} THEN true
            ELSE {filled.format(f"concat({', '.join(columns)})")} END"""


def _check_split(rows: list[Row], delimiter: str) -> None:
    """Refuse a split that leaves some other delimiter in nearly every row, the first included."""
    one_column = len(rows[0]) == 1
    for other in ";\t|," if one_column else ";\t":
        holding = sum(any(other in cell for cell in row if cell) for row in rows)
        in_names = any(other in cell for cell in rows[0] if cell)
        if other != delimiter and in_names and holding > 0.8 * len(rows):
            option = "tab" if other == "\t" else repr(other)
            raise InputError(
                f"its rows split in two ways, or a quote is left open; if {other!r} separates its "
                f"cells, pass --delimiter {option}"
            )


def _checked_headers(scratch: ScratchDatabase, header: Row) -> dict[int, str]:
    """The columns that have a name or a value, once every row is known to fit the header."""
    named = [at for at, name in enumerate(header) if name and name.strip()]
    beyond = [f"trim(c{at}) <> ''" for at, name in enumerate(header) if name is None]
    misfit = " OR ".join([f"c{named[-1]} IS NULL", *beyond])
    for position, _, *row in scratch.rows(
        f"SELECT rowid, * FROM cells WHERE {misfit} ORDER BY rowid LIMIT 1"
    ):
        cells = [cell for cell in row if cell is not None]
        raise InputError(
            f"row {position + 1:,} has {counted(len(cells), 'cell')} ({listed(cells, 3)}), but the "
            f"header names {named[-1] + 1}; mend or delete that row, or pass --delimiter if the "
            "cells are split wrongly"
        )
    return {
        at: name
        for at, name in enumerate(header)
        if name is not None
        and (name.strip() or scratch.rows(f"SELECT 1 FROM cells WHERE trim(c{at}) <> '' LIMIT 1"))
    }


def _fault(error: Exception) -> str:
    text = str(error)
    line = re.search(r"Error on Line: (\d+)", text)
    where = f"line {int(line[1]):,}" if line else "a line"
    if "Expected Number of Columns" in text:
        return f"{where} has more cells than the header; put quotes round a cell with a delimiter"
    if "Maximum line size" in text:
        return f"{where} is longer than {_LONGEST_LINE:,} bytes; shorten it, or {_QUOTES}"
    if "unterminated quote" in text or "state machine" in text:
        return f"{where} has a quote that does not end with its cell; {_QUOTES}"
    if "sniffing" in text:
        return "its cells cannot be told apart; look for a quote left open, or pass --delimiter"
    return first_line(error)
