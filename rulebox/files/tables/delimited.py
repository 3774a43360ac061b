"""Load CSV and its kin, every cell as the text that was typed."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TextIO, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rulebox.files.read_options import ReadOptions
from rulebox.files.tables.header import HEAD_ROWS, Row, find_header, is_filled
from rulebox.files.tables.source import Source, stored
from rulebox.rules import InputError, counted, listed

_LONGEST_LINE = 2_000_000
_BLOCK_PER_COLUMN, _LARGEST_BLOCK = 2**18, 2**25
_QUOTED = r'"[^"]*(?:""[^"]*)*"'

Piece: TypeAlias = list[Row] | pa.Table


def load_delimited(text: TextIO, folder: Path, options: ReadOptions) -> Source:
    head: list[str] = []
    wanted = HEAD_ROWS + (options.header or 0)
    while wanted and (line := text.readline(_LONGEST_LINE + 1)):
        head.append(line)
        wanted -= bool(line.strip(',;| \t\n"'))
    if "\0" in (start := "".join(head)):
        raise InputError("it is not UTF-8 text; if it is UTF-16, pass --encoding utf-16-le")
    if not start.strip():
        raise InputError("it is empty")
    parser = _Parser(text, _delimiter(start, options.delimiter))
    source = load_rows(parser.rows(start), folder, options, parser.rest)
    return replace(source, delimiter=parser.delimiter)


def _delimiter(start: str, given: str | None) -> str:
    """The delimiter that splits the most lines alike."""
    if given is not None:
        given = {"tab": "\t", r"\t": "\t", "space": " "}.get(given, given)
        if len(given) != 1 or given in '"\r\n' or not given.isascii():
            raise InputError(f"--delimiter takes one character, tab or space, not {given!r}")
        return given
    lines = re.findall(".+", re.sub(rf"(?<![^,;\t| \n]){_QUOTED}", "_", start))
    fitting, columns = {}, {}
    for mark in "\t;|,":
        counts = [line.count(mark) for line in lines]
        for usual, count in Counter(filter(None, counts)).most_common(1):
            if usual in (counts[0], counts[len(counts) // 2], counts[-1]):
                fitting[mark], columns[mark] = count, usual
    chosen = max(fitting, key=fitting.__getitem__, default=",")
    rivals = [m for m in fitting if fitting[m] == len(lines) and columns[m] >= columns[chosen]]
    if len(rivals) > 1:
        options = (f"--delimiter {'tab' if mark == chr(9) else repr(mark)}" for mark in rivals)
        raise InputError(f"its rows split in two ways; pass {' or '.join(options)}")
    return chosen


class _Parser:
    """Arrow parses each regular block of lines, and the csv module, which is stricter, the rest."""

    def __init__(self, text: TextIO, delimiter: str) -> None:
        self.delimiter, self._text, self._lines_read = delimiter, text, 0
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))

    def rest(self, width: int) -> Iterator[Piece]:
        while block := self._text.read(min(width * _BLOCK_PER_COLUMN, _LARGEST_BLOCK)):
            block = (block + self._text.readline(_LONGEST_LINE + 1)).removesuffix("\n") + "\n"
            yield self._regular(block.encode(), width) or self.rows(block)

    def _regular(self, block: bytes, width: int) -> pa.Table | None:
        mark, half = rf"\x{ord(self.delimiter):02x}", _LONGEST_LINE // 2
        cells = rf'^(("([^"\n]|"")*"|[^"\n{mark}]*)[\n{mark}])*$'
        empty_row = rb'\n[\s"\xc2\xa0\xe3\x80%s]*?\n' % mark.encode()
        if (
            any(block.find(b"\n", at, at + half) < 0 for at in range(0, len(block), half))
            or re.search(empty_row, b"\n" + block)
            or (b'"' in block and not pc.match_substring_regex(pa.scalar(block), cells).as_py())
        ):
            return None
        names = list(map(str, range(width)))
        as_typed = {"column_types": dict.fromkeys(names, pa.string()), "null_values": [""]}
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(
                    column_names=names, block_size=len(block) + 1, use_threads=False
                ),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter),
                pyarrow.csv.ConvertOptions(**as_typed, check_utf8=False, strings_can_be_null=True),
            )
        except pa.ArrowInvalid:
            return None
        self._lines_read += len(table)
        return table

    def rows(self, block: str) -> list[Row]:
        """The rows that start in the block. A quoted cell may run on past its end."""
        lines, rows, above = io.StringIO(block).readlines(), [], self._lines_read
        later = iter(lambda: self._text.readline(_LONGEST_LINE + 1), "")
        reader = csv.reader(
            map(self._tidied, chain(lines, later)), delimiter=self.delimiter, strict=True
        )
        try:
            while (start := self._lines_read) < above + len(lines):
                rows.append(next(reader))
        except csv.Error as error:
            fault = "does not end with its cell" if "after" in str(error) else "is never closed"
            raise InputError(
                f"a quote near line {start + 1:,} {fault}; close the quote, and write a quote "
                'inside a cell as two ("")'
            ) from None
        return rows

    def _tidied(self, line: str) -> str:
        """The line without spaces outside the quotes of a cell."""
        self._lines_read += 1
        if len(line) > _LONGEST_LINE:
            raise InputError(
                f"line {self._lines_read:,} is longer than {_LONGEST_LINE:,} characters; shorten it"
            )
        if self.delimiter == " " or not (' "' in line or '" ' in line):
            return line
        mark = re.escape(self.delimiter)
        return re.sub(rf"(^|{mark}) *({_QUOTED}) *(?={mark}|$)", r"\1\2", line)


def load_rows(
    first: list[Row],
    folder: Path,
    options: ReadOptions,
    rest: Callable[[int], Iterable[Piece]] = lambda width: (),
) -> Source:
    """Find the header among the first rows, and check each row below against it."""
    filled = (at for at, row in enumerate(first) if is_filled(row))
    head = list(islice(filled, HEAD_ROWS + (options.header or 0)))
    names, above, notes = find_header([first[at] for at in head], options)
    schema = pa.schema((name, pa.string()) for name in names)
    named = max(at for at, name in enumerate(names, 1) if name.strip())
    kept = empty = 0

    def batches() -> Iterator[pa.Table]:
        nonlocal kept, empty
        for piece in chain([first[head[above - 1] + 1 if above else 0 :]], rest(len(names))):
            if isinstance(piece, list):
                rows = list(filter(is_filled, piece))
                empty += len(piece) - len(rows)
                piece = _columns(rows, kept, named, len(names))
            kept += len(piece)
            yield piece.rename_columns(names)

    source = stored(folder, schema, batches())
    notes += [f"{counted(empty, 'empty row')} skipped."] if empty else []
    return replace(source, form="text", notes=notes)


def _columns(rows: list[Row], above: int, named: int, width: int) -> pa.Table:
    for number, row in enumerate(rows, above + 1):
        if len(row) < named or is_filled(row[width:]):
            raise InputError(
                f"row {number:,} has {counted(len(row), 'cell')} ({listed(row, 3)}), but the "
                f"header names {named}; mend or delete that row, or pass --delimiter if the cells "
                "are split wrongly"
            )
        row += [""] * (width - len(row))
    columns = [pa.array([row[at] or None for row in rows], pa.string()) for at in range(width)]
    return pa.table(columns, [""] * width)
