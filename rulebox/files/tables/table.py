"""An open table: its columns and how they are found by name, its rows as typed, and its notes."""

import copy
import errno
import hashlib
import re
import shutil
import sys
import tempfile
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Literal, NoReturn

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulebox.engine.columns import default_names, object_array, spaced_names
from rulebox.engine.ranking import REASONS
from rulebox.files.read_options import ReadOptions
from rulebox.files.tables.formats import load
from rulebox.files.tables.source import Source, as_numpy, as_text, number_array, text_array
from rulebox.rules import MAX_FEATURES, Feature, InputError, Reading, RuleSet, Tidying, listed

MAX_COLUMNS = MAX_FEATURES + 1_000
ADDED_COLUMNS = (
    "rulebox_accepted",
    "rulebox_label",
    "rulebox_rule",
    *(f"rulebox_{name}" for name in REASONS),
    "rulebox_margin",
    "rulebox_score",
    "rulebox_source_score",
    "rulebox_value",
    "rulebox_probability",
    "rulebox_imitation",
    "rulebox_alarm",
)

Holds = Literal["text", "numbers", "booleans", "dates", "other"]
# By the start of the name of an Arrow type.
_HOLDS: dict[Holds, str] = {
    "dates": "date|time|duration|.*interval$|extension<pandas.period",
    "text": "(large_)?string|null",
    "numbers": "u?int|(half)?float|double|decimal",
    "booleans": "bool",
}


@dataclass(frozen=True, eq=False)
class Column:
    """``header`` is as typed, and ``name`` is without spaces round it."""

    name: str
    header: str
    position: int
    holds: Holds

    @property
    def added_by_predict(self) -> bool:
        return self.name.lower() in ADDED_COLUMNS


@dataclass(frozen=True)
class Cells:
    """Some columns of some rows, and those rows' positions in the table, from 0."""

    arrays: dict[Column, pa.ChunkedArray]
    positions: NDArray[np.int64]

    def text(self, column: Column) -> pa.ChunkedArray:
        """The cells as they were typed, with '' for an empty one."""
        return as_text([self.arrays[column]])[0].fill_null(text_array([""])[0])

    def mapped(self, column: Column, convert: Callable[[str], object]) -> NDArray[np.object_]:
        """Convert each distinct text once, in order of first appearance."""
        distinct = (text := self.text(column)).unique()
        results = object_array(map(convert, distinct.to_pylist()))
        return results.take(as_numpy(pc.index_in(text, distinct), np.intp))


class Table:
    def __init__(self, name: str, path: Path, source: Source, options: ReadOptions) -> None:
        if len(source.schema) > MAX_COLUMNS:
            raise InputError(
                f"it has {len(source.schema):,} columns, and a table may have {MAX_COLUMNS:,}; "
                "save only the columns that you need"
            )
        self.name, self.source, self.options, self._path = name, source, options, path
        self.rows, self.form, self.notes = source.rows, source.form, list(source.notes)
        self.units: dict[Column, str] = {}
        self.usual_decimal: str | None = None
        # Whether a number that was read had a decimal comma, or groups of thousands.
        self.has_separators = False
        self._tidyings: dict[Column, Tidying] = {}
        self._noted: set[object] = set()
        columns = [_column(at, field, source) for at, field in enumerate(source.schema)]
        # A delimiter at the end of each line makes a column without a name or a value.
        blank = {c for c in columns if not c.name and self.form != "typed"}
        for cells in self.batches(blank) if blank else ():
            blank -= {c for c in blank if any(map(str.strip, cells.text(c).unique().to_pylist()))}
            if not blank:
                break
        self.columns = tuple(column for column in columns if column not in blank)
        self.names = tuple(column.name for column in self.columns)
        # Where the names have spaces round them too, the spaces only lay the file out.
        padded = sum(column.header != column.name for column in self.columns)
        self.is_padded = self.form == "text" and 2 * padded >= len(self.columns)
        self._missing: dict[Column | None, list[str]] = defaultdict(list)
        for option in options.missing or ():
            column, text = _missing_option(self, option)
            if text:
                self._missing[column].append(text)

    def digest(self) -> str:
        """The SHA-256 of the file, or of a folder's files one after another."""
        digest = hashlib.sha256()
        for path in self.source.parts or [self._path]:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    def note(self, topic: object, sentence: str) -> None:
        """Tell the user, unless there is a note on this topic already."""
        if topic not in self._noted:
            self._noted.add(topic)
            self.notes.append(sentence)

    def read_for(self, rules: RuleSet, columns: Mapping[Feature, Column]) -> "Table":
        """The same table, read as the rules read theirs. ``--missing ''`` forgets their codes."""
        table, reading = copy.copy(self), rules.provenance.reading or Reading()
        table.usual_decimal, table.units = reading.decimal, {}
        # A code for every column also holds in those that are no features, such as the time.
        table._tidyings = dict.fromkeys(self.columns, Tidying(missing=reading.missing))
        for feature, column in columns.items():
            table._tidyings[column] = tidying = rules.tidyings.get(feature.name, Tidying())
            if tidying.unit:
                table.units[column] = tidying.unit
            elif feature.name in reading.units and not self.source.is_database:
                table.units[column] = reading.units[feature.name]
        if "" in (self.options.missing or ()):
            for column, tidying in table._tidyings.items():
                table._tidyings[column] = msgspec.structs.replace(tidying, missing=())
        return table

    def tidying(self, column: Column) -> Tidying:
        """What the rules that the table is read for do to a column's cells."""
        return self._tidyings.get(column, Tidying())

    def told_missing(self, column: Column | None) -> list[str]:
        """The cells that --missing names in a column, or with None in every column."""
        own = self._missing.get(column, []) if column else []
        return list(dict.fromkeys([*self._missing.get(None, []), *own]))

    def missing_texts(self, column: Column) -> list[str]:
        """The cells that mean no value in a column, by --missing or by the rules."""
        return [*self.told_missing(column), *self.tidying(column).missing]

    def refuse_codes(self, label: Column) -> None:
        """A code would turn a class into rows without a label."""
        if self._missing.get(label):
            raise InputError(
                f"--missing names {label.name!r}, which holds the labels, and a code never applies "
                "to them; empty the cells that hold no label"
            )

    def place(self, position: int, column: Column) -> str:
        """Where a cell is, for a message. A database's rows have no numbers."""
        row = "" if self.source.is_database else f", row {position + 1:,}"
        return f"{self.name}{row}, column {column.name!r}"

    def batches(self, columns: Iterable[Column]) -> Iterator[Cells]:
        """Every row, in order and in batches of bounded size. An empty table gives none."""
        columns, done = list(dict.fromkeys(columns)), 0
        for batch in filter(len, self.source.read([c.position for c in columns] or [0])):
            arrays = dict(zip(columns, batch.columns, strict=False))
            yield Cells(arrays, np.arange(done, done := done + len(batch)))

    def take(self, columns: Iterable[Column], positions: NDArray[np.int64]) -> Cells:
        """The rows at some positions, which ascend."""
        chunks: dict[Column, list[pa.Array]] = {column: [] for column in columns}
        for cells in self.batches(chunks) if chunks and len(positions) else ():
            start, stop = np.searchsorted(positions, cells.positions[[0, -1]] + [0, 1])
            picks = number_array(positions[start:stop] - cells.positions[0])
            for column, array in cells.arrays.items():
                chunks[column] += (array if len(picks) == len(array) else array.take(picks)).chunks
            if stop == len(positions):
                break
        types = self.source.schema.types
        return Cells({c: pa.chunked_array(chunks[c], types[c.position]) for c in chunks}, positions)

    def sample(self, columns: Iterable[Column], rows: int | None, seed: int) -> Cells:
        """The rows that are not empty, or a seeded sample of them."""
        empty = np.array(self.source.empty_rows, dtype=np.int64)
        filled = self.rows - len(empty)
        whole = rows is None or rows >= filled
        picks = (
            np.arange(filled)
            if whole
            else np.sort(np.random.default_rng(seed).choice(filled, rows, False))
        )
        return self.take(
            columns, picks + np.searchsorted(empty - np.arange(len(empty)), picks, "right")
        )


def _missing_option(table: Table, option: str) -> tuple[Column | None, str]:
    """The column and the text of --missing COL=TEXT. A name or a text may itself hold a =."""
    signs = [at for at, character in enumerate(option) if character == "=" and option[:at].strip()]
    for at in reversed(signs):
        if column := _match(table, [option[:at]]).get(option[:at]):
            return column, option[at + 1 :].strip()
    if signs and not _has_cell(table, option.strip()):
        return column_named(table, option[: signs[0]], "--missing"), option[signs[0] + 1 :].strip()
    return None, option.strip()


def _has_cell(table: Table, text: str) -> bool:
    columns = [column for column in table.columns if column.holds == "text"]
    return any(
        text in cells.mapped(column, str.strip).tolist()
        for cells in table.batches(columns)
        for column in columns
    )


def _column(position: int, field: pa.Field, source: Source) -> Column:
    kind = str(field.type.value_type if pa.types.is_dictionary(field.type) else field.type)
    holds = next((holds for holds, start in _HOLDS.items() if re.match(start, kind)), None)
    name = field.name if source.is_database else field.name.strip()
    return Column(name, field.name, position, holds or "other")


@contextmanager
def open_table(
    path: Path,
    options: ReadOptions | None = None,
    name: str | None = None,
    is_database: bool = False,
) -> Iterator[Table]:
    """Open a file, a folder of Parquet files, or standard input as ``-``."""
    options = options or ReadOptions()
    name = name or ("standard input" if str(path) == "-" else str(path))
    with tempfile.TemporaryDirectory(prefix="rulebox-") as folder:
        try:
            file = _rereadable(path, Path(folder))
            source = replace(load(file, Path(folder), options), is_database=is_database)
            table = Table(name, file, source, options)
        except InputError as error:
            raise InputError(f"cannot read {name}: {error}") from None
        except OSError as error:
            refuse_full_disk(error, name)
        yield table


def refuse_full_disk(error: OSError, name: str) -> NoReturn:
    """Raise the error of writing a scratch file, with its remedy if there was no room."""
    if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        raise error
    raise InputError(
        f"cannot keep a working copy of {name} in {tempfile.gettempdir()}: {error.strerror}; "
        "set TMPDIR to a folder with more room"
    ) from None


def database_rows(name: str, rows: pa.Table, options: ReadOptions) -> Table:
    """Rows that a database gave, as a table."""
    source = Source(rows.schema, len(rows), lambda at: iter([rows.select(at)]), is_database=True)
    return Table(name, Path(), source, options)


def _rereadable(path: Path, folder: Path) -> Path:
    """The path itself, or a copy of what comes through a pipe."""
    if str(path) != "-" and (path.is_file() or path.is_dir()):
        return path
    if str(path) != "-" and not path.exists():
        raise InputError("no such file or folder; check the path")
    if str(path) == "-" and sys.stdin.isatty():
        raise InputError("nothing is piped in; pipe a table, or name a file")
    spool = folder / "input"
    with (
        sys.stdin.buffer if str(path) == "-" else path.open("rb") as pipe,
        spool.open("wb") as file,
    ):
        shutil.copyfileobj(pipe, file)
    return spool


def column_named(table: Table, name: str, option: str) -> Column:
    column = _match(table, [name]).get(name)
    if column is None:
        several = f"Repeat {option} for each column. " if _lists_columns(table, name) else ""
        raise InputError(
            f"{option} names {name!r}, but {table.name} has no such column. "
            f"{several}{_what_it_has(table, name)}"
        )
    return column


def _lists_columns(table: Table, text: str) -> bool:
    return all(name.strip() in table.names for name in text.split(","))


def feature_columns(table: Table, rules: RuleSet, all_features: bool) -> dict[Feature, Column]:
    """The column of each feature that the rules use, and if asked of any other that is there."""
    used = {feature.name for feature in rules.used_features}
    wanted = [f for f in rules.column_features if all_features or f.name in used]
    found = _match(table, [f.name for f in wanted], [f.name for f in rules.column_features])
    for name, spelt in spaced_names(rules, table.names).items():
        if name in used or all_features:
            found.setdefault(name, column_named(table, spelt, "the model"))
    if absent := [f.name for f in rules.input_features if f.name not in found]:
        raise InputError(
            f"the rules need {listed(absent)}, which {table.name} has no column for. "
            + _advice(table, rules, absent)
        )
    for name, column in found.items():
        if column.header != name:
            table.note(
                "names",
                f"columns such as {column.header!r} were taken for the rules' {name!r}. "
                "Exported SQL uses the rules' spelling.",
            )
    return {feature: found[feature.name] for feature in wanted if feature.name in found}


def _match(table: Table, names: Sequence[str], rivals: Sequence[str] = ()) -> dict[str, Column]:
    """Each name's column: spelt the same, or else the one that differs only in letter case."""
    columns, claims = defaultdict(list), defaultdict(set)
    for column in table.columns:
        columns[_folded(column.name)].append(column)
    for name in (*names, *rivals):
        claims[_folded(name)].add(name)
    found = {}
    for name in names:
        alike = columns[_folded(name)]
        same = [c for c in alike if c.name == name.strip()]
        if len(same) > 1 and len(claims[_folded(name)]) > 1:
            same = [c for c in same if c.header == name]
        fitting = same or (alike if len(claims[_folded(name)]) == 1 else [])
        if len(fitting) > 1:
            raise InputError(
                f"{table.name} has {len(fitting)} columns that could be {name!r} "
                f"({listed(c.header for c in fitting)}); rename all but one"
            )
        if fitting:
            found[name] = fitting[0]
    return found


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _advice(table: Table, rules: RuleSet, absent: list[str]) -> str:
    names = [feature.name for feature in rules.column_features]
    if names == default_names(len(names)):
        return (
            f"The model was fitted on an array: name its {len(names)} columns, in order, with "
            f"--features a,b,c. The table has {listed(table.names)}"
        )
    originals = [
        name
        for name in table.names
        if name not in names and any(dummy.startswith(f"{name}_") for dummy in absent)
    ]
    if originals:
        return (
            f"They look like get_dummies output for {listed(originals)}: encode the table as it "
            "was for training, or refit with a OneHotEncoder in a Pipeline, whose rules then read "
            "the original columns"
        )
    return _what_it_has(table, absent[0])


def _what_it_has(table: Table, name: str) -> str:
    close = get_close_matches(name, table.names, n=1, cutoff=0.75)
    return f"It has {listed(table.names)}" + (f"; the closest is {close[0]!r}" if close else "")
