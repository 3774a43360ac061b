"""Load CSV and its kin, every cell as the text that was typed, and find the header row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise, takewhile
from pathlib import Path
from statistics import median_high
from typing import NoReturn, TextIO, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rulebox.engine.columns import default_names
from rulebox.files.read_options import ReadOptions
from rulebox.files.tables.notation import Notation, looks_like_number
from rulebox.files.tables.source import Source, stored
from rulebox.rules import MISSING_MARKS, InputError, counted, listed

Row = list[str]

MOST_UNIT_ROWS = 4

_HEAD_ROWS = 100
_LONGEST_LINE = 2_000_000
_BLOCK_PER_COLUMN, _LARGEST_BLOCK = 2**18, 2**25
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_COMMENT, _MOST_COMMENTS = re.compile(r"#(?!N/A|\d)"), 10_000
# Stands for any run of spaces, as between aligned columns.
_SPACES = " +"

Piece: TypeAlias = list[Row] | pa.Table


def is_filled(row: Row) -> bool:
    return any(map(str.strip, row))


def _find_header(
    rows: list[Row], comments: int, options: ReadOptions
) -> tuple[Row, int, list[str]]:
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
    codes = [part for option in options.missing or () for part in (option, *option.split("=")[1:])]
    missing = {"", *MISSING_MARKS, *map(str.lower, codes)}
    words = [
        [row[at] for at in numeric if at < len(row) and row[at].strip().lower() not in missing]
        for row in wordy
    ]
    most = max(words, key=len, default=[])
    if options.skip_rows is not None or len(most) < 2:
        return
    message = (
        f"it has {listed(most, 4)} above numbers. If {listed(filter(None, names), 3)} name the "
        f"columns, pass --skip-rows {len(wordy)}; if they are a title, pass --header {position + 2}"
    )
    if len(wordy) > 1:
        message += f" --skip-rows {len(wordy) - 1}"
    if len(set(most)) == 1:
        message += f"; if it means no value, pass --missing {most[0]!r}"
    raise InputError(message)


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


def _count_head_rows(options: ReadOptions) -> int:
    """How many filled rows it takes to find the header."""
    return _HEAD_ROWS + (options.header or 0) + (options.skip_rows or 0)


def _read_head(text: TextIO, wanted: int) -> tuple[list[str], int]:
    """The lines that hold so many filled rows, and how many of the first are comments or blank."""
    head: list[str] = []
    comments = 0
    while wanted and (line := text.readline(_LONGEST_LINE + 1)):
        is_at_top = comments == len(head) and comments < _MOST_COMMENTS
        head.append(line)
        if is_at_top and (_COMMENT.match(line) or line.isspace()):
            comments += 1
        elif line.strip(',;| \t\n"'):
            wanted -= 1
    if comments in (len(head), _MOST_COMMENTS):  # The rows themselves start with #.
        return head, 0
    return head, comments


def load_delimited(text: TextIO, folder: Path, options: ReadOptions) -> Source:
    head, comments = _read_head(text, _count_head_rows(options))
    # A lone quote in a comment opens no cell.
    preamble = [c.replace('"', "'") if c.count('"') % 2 else c for c in head[:comments]]
    if "\0" in (start := "".join(head[comments:])):
        raise InputError(
            "it holds NUL characters; if it is UTF-16, pass --encoding utf-16-le, or remove them"
        )
    if not start.strip():
        raise InputError("it is empty")
    parser = _Parser(text, _choose_delimiter(start, options.delimiter))
    above = list(filter(is_filled, parser.rows("".join(preamble), strict=False)))
    source = load_rows(above + parser.rows(start), folder, options, parser.rest, len(above))
    notes = list(source.notes)
    if len(source.schema) == 1 and " " in source.schema.names[0].strip() and not options.delimiter:
        notes.append("one column was found; pass --delimiter space if spaces separate the cells.")
    return replace(source, delimiter=parser.delimiter, notes=notes)


def _choose_delimiter(start: str, given: str | None) -> str:
    """The delimiter that splits the most lines alike."""
    if given is not None:
        given = {"tab": "\t", r"\t": "\t", "space": " "}.get(given, given)
        if len(given) != 1 or given in '"\r\n' or not given.isascii():
            raise InputError(f"--delimiter takes one character, tab or space, not {given!r}")
        if given != " ":
            return given
    lines = re.findall(r".*\S.*", re.sub(rf"(?<![^,;\t| \n]){_QUOTED}", "_", start))
    spaced = given == " " or _has_spaced_numbers(lines[-1])
    fitting, columns = {}, {}
    for mark in (_SPACES, " ") if spaced else "\t;|,":
        widths = [len(line.split(None if mark == _SPACES else mark)) for line in lines]
        for usual, count in Counter(width for width in widths if width > 1).most_common(1):
            if usual in (widths[0], widths[len(widths) // 2], widths[-1]):
                fitting[mark], columns[mark] = count, usual
    chosen = max(fitting, key=fitting.__getitem__, default=given or ",")
    rivals = [m for m in fitting if fitting[m] == len(lines) and columns[m] >= columns[chosen]]
    if len(rivals) > 1 and not spaced:
        options = (f"--delimiter {'tab' if mark == chr(9) else repr(mark)}" for mark in rivals)
        raise InputError(f"its rows split in two ways; pass {' or '.join(options)}")
    return chosen


def _has_spaced_numbers(line: str) -> bool:
    """Whether only spaces part several numbers. Spaces can also group the digits of one."""
    if re.search("[,;|\t]", line) or looks_like_number(line):
        return False
    return len(_numbers(line.split())) > 1


class _Parser:
    """Arrow parses each regular block of lines, and the csv module, which is stricter, the rest."""

    def __init__(self, text: TextIO, delimiter: str) -> None:
        self.delimiter, self._text, self._lines_read = delimiter, text, 0
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))

    def rest(self, width: int) -> Iterator[Piece]:
        while block := self._text.read(min(width * _BLOCK_PER_COLUMN, _LARGEST_BLOCK)):
            block = (block + self._text.readline(_LONGEST_LINE + 1)).removesuffix("\n") + "\n"
            regular = self.delimiter != _SPACES and self._parse_regular(block.encode(), width)
            yield regular or self.rows(block)

    def _parse_regular(self, block: bytes, width: int) -> pa.Table | None:
        mark, half = rf"\x{ord(self.delimiter):02x}", _LONGEST_LINE // 2
        cells = rf'^(("([^"\n]|"")*"|[^"\n{mark}]*)[\n{mark}])*$'
        empty_row = rb'\n[\s"\xc2\xa0\xe3\x80%s]*?\n' % mark.encode()
        starts = range(0, len(block), half)
        has_long_line = any(block.find(b"\n", at, at + half) < 0 for at in starts)
        if has_long_line or re.search(empty_row, b"\n" + block):
            return None
        if b'"' in block and not pc.match_substring_regex(pa.scalar(block), cells).as_py():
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

    def rows(self, block: str, strict: bool = True) -> list[Row]:
        """The rows that start in the block. A quoted cell may run on past its end."""
        lines, rows, above = io.StringIO(block).readlines(), [], self._lines_read
        later = iter(lambda: self._text.readline(_LONGEST_LINE + 1), "")
        reader = csv.reader(
            map(self._tidy, chain(lines, later)),
            delimiter=self.delimiter[0],
            skipinitialspace=self.delimiter == _SPACES,
            strict=strict,
        )
        try:
            while (start := self._lines_read) < above + len(lines):
                rows.append(next(reader))
        except csv.Error:
            raise InputError(
                f"a quote near line {start + 1:,} is not closed at the end of its cell; close "
                'the quote, and write a quote inside a cell as two ("")'
            ) from None
        return rows

    def _tidy(self, line: str) -> str:
        """The line without spaces outside the quotes of a cell."""
        self._lines_read += 1
        if len(line) > _LONGEST_LINE:
            raise InputError(
                f"line {self._lines_read:,} is longer than {_LONGEST_LINE:,} characters; shorten it"
            )
        if self.delimiter == _SPACES:
            return line.replace("\t", " ").strip().removeprefix("# ") + "\n"
        if self.delimiter == " " or not (' "' in line or '" ' in line):
            return line
        mark = re.escape(self.delimiter)
        return re.sub(rf"(^|{mark}) *({_QUOTED}) *(?={mark}|$)", r"\1\2", line)


def load_rows(
    first: list[Row],
    folder: Path,
    options: ReadOptions,
    rest: Callable[[int], Iterable[Piece]] = lambda width: (),
    comments: int = 0,
) -> Source:
    """Find the header among the first rows, and check each row below against it."""
    filled = (at for at, row in enumerate(first) if is_filled(row))
    head = list(islice(filled, comments + _count_head_rows(options)))
    names, above, notes = _find_header([first[at] for at in head], comments, options)
    start = head[above - 1] + 1 if above else 0
    body = _Body(names, options)
    schema = pa.schema((name, pa.string()) for name in names)
    source = stored(folder, schema, body.convert(chain([first[start:]], rest(len(names)))))
    return replace(source, form="text", notes=[*notes, *body.notes], empty_rows=body.empty_rows)


class _Body:
    """The rows under the header. A line of only separators is a row if data follows it."""

    def __init__(self, names: Row, options: ReadOptions) -> None:
        self._names, self._options = names, options
        self._named = max(at for at, name in enumerate(names, 1) if name.strip())
        # The rows so far, and the lines of separators since the last of them.
        self._kept = self._waiting = 0
        self._skipped = Counter[str]()
        self.empty_rows: list[int] = []

    @property
    def notes(self) -> list[str]:
        skipped = self._skipped + Counter({"empty row": self._waiting})
        return [f"{counted(count, noun)} skipped." for noun, count in skipped.items()]

    def convert(self, pieces: Iterable[Piece]) -> Iterator[pa.Table]:
        for piece in pieces:
            if isinstance(piece, list):
                rows = piece
            elif self._waiting:
                rows = [[cell or "" for cell in row.values()] for row in piece.to_pylist()]
            else:
                self._kept += len(piece)
                yield piece.rename_columns(self._names)
                continue
            if columns := list(zip(*self._check(rows), strict=False))[: len(self._names)]:
                arrays = [pa.array([c or None for c in cells], pa.string()) for cells in columns]
                yield pa.table(arrays, self._names)

    def _check(self, rows: list[Row]) -> Iterator[Row]:
        """The rows to keep, each at least as wide as the header."""
        width = len(self._names)
        for row in rows:
            if not is_filled(row):
                if len(row) > 1 or (width == 1 and row == [""]):
                    self._waiting += 1
                else:
                    self._skipped["empty row"] += 1
            elif not self._named <= len(row) <= width and _COMMENT.match(row[0]):
                self._skipped["comment line"] += 1
            elif len(row) < self._named or is_filled(row[width:]):
                self._refuse(row)
            else:
                yield from [[""] * width] * self._waiting
                yield row + [""] * (width - len(row))
                self.empty_rows.extend(range(self._kept, self._kept + self._waiting))
                self._kept += self._waiting + 1
                self._waiting = 0

    def _refuse(self, row: Row) -> NoReturn:
        message = (
            f"row {self._kept + self._waiting + 1:,} has {counted(len(row), 'cell')} "
            f"({listed(row, 3)}), but the header names {self._named}; mend or delete that row, "
            "or pass --delimiter if the cells are split wrongly"
        )
        if not self._kept:
            message += f". If it is a remark, pass --skip-rows {(self._options.skip_rows or 0) + 1}"
        raise InputError(message)
