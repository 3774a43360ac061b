"""Write a table again with the rules' answers after its own columns."""

import io
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow.parquet import ParquetWriter

from rulebox.engine.evaluator import Decisions, evaluator
from rulebox.engine.ranking import REASONS
from rulebox.files.tables.notation import escape_formula
from rulebox.files.tables.rows import RowReader
from rulebox.files.tables.source import as_text, number_array, overlapped, read_ahead, text_array
from rulebox.files.tables.table import Table
from rulebox.rules import Floats, InputError, RuleSet, listed, value_text

_LABEL_TYPES = {bool: "bool", int: "int64", float: "float64"}
# A column with more distinct values than fit is written plain, which takes half the time.
_DICTIONARY_BYTES = 2**16
_FIRST_VALUES = 2000

Binary = BinaryIO | io.BufferedIOBase
Progress = Callable[[int, int], None]
# From the decisions on some rows to one column of answers.
Answer = Callable[[Decisions], pa.Array]


def _answer_columns(
    rules: RuleSet, spell: Callable[[str], str] = str, label_type: str = "string"
) -> dict[str, Answer]:
    """The columns that predict adds for these rules, in order."""

    def spelt(name: str, arrow_type: str, found: Decisions) -> pa.Array:
        values, positions = found.coded[name]
        texts = text_array(spell(value_text(value)) for value in values.tolist())
        return texts.cast(arrow_type).take(number_array(positions))

    answers: dict[str, Answer] = {
        "accepted": lambda found: _flags(found.accepted),
        "label": partial(spelt, "label", label_type),
        "rule": lambda found: number_array(found.rule),
        **{name: partial(spelt, name, "string") for name in REASONS[: rules.max_reasons]},
        "margin": lambda found: number_array(found.margin),
    }
    for name, convert in evaluator(rules).score_columns.items():
        answers[name] = partial(_score_column, convert)
    for name in evaluator(rules).program.idle_answers:
        del answers[name]
    if rules.provenance.is_imitation:
        # A scored table travels on without its rules.
        answers["imitation"] = lambda found: _flags(np.ones_like(found.accepted))
    return {f"rulebox_{name}": answer for name, answer in answers.items()}


def _flags(values: NDArray[np.bool_]) -> pa.Array:
    return number_array(values.astype(np.int32))


def _score_column(convert: Callable[[Floats], Floats], found: Decisions) -> pa.Array:
    """A column that is made from the score, with a null for a row that has none."""
    values = convert(found.score)
    return number_array(values, ~np.isnan(values))


def _label_type(rules: RuleSet) -> str:
    """The Arrow type that holds every label."""
    first, *others = set(map(type, (*rules.labels, rules.rejected_label)))
    return "string" if others else _LABEL_TYPES.get(first, "string")


class Predictions:
    """Decides a batch of rows at a time, as they are written, and counts the rejections so far."""

    def __init__(self, table: Table, rules: RuleSet, time: Sequence[str] | None = None) -> None:
        self._table, self._rules = table, rules
        self._added = list(_answer_columns(rules))
        if rules.alarm:
            self._added.append("rulebox_alarm")
        if taken := [c.name for c in table.columns if c.name.lower() in self._added]:
            raise InputError(
                f"{table.name} already has {listed(taken)}, which predict adds; "
                "rename or remove those columns"
            )
        self._reader = RowReader(table, rules, time=time)
        self.alarms = self._reader.alarms() if rules.alarm else None
        self.reasons = Counter[str]()

    def _batches(self, answers: dict[str, Answer], progress: Progress) -> Iterator[list[pa.Array]]:
        """Each batch's own columns and its answers. An empty table has one."""
        table, done = self._table, 0
        batches = read_ahead(table.batches(table.columns))
        for cells in batches if table.rows else [table.take(table.columns, np.arange(0))]:
            decisions = evaluator(self._rules).decide(self._reader.read(cells).columns)
            self.reasons.update(decisions.reason[~decisions.accepted].tolist())
            added = [answer(decisions) for answer in answers.values()]
            if self.alarms is not None:
                added.append(_flags(self.alarms[cells.positions]))
            yield [*cells.arrays.values(), *(pa.chunked_array([answer]) for answer in added)]
            done += len(cells.positions)
            progress(done, table.rows)

    def write_csv(self, target: Binary, delimiter: str, progress: Progress) -> None:
        names = [*(column.header for column in self._table.columns), *self._added]
        # The header waits for the first batch, so that a refused table leaves no output.
        header = delimiter.join(_quoted(pa.array(names), delimiter).to_pylist()) + "\n"
        batches = self._batches(_answer_columns(self._rules, escape_formula), progress)
        for lines in overlapped(partial(_lines, delimiter), batches):
            target.write(header.encode())
            target.write(lines)
            header = ""

    def write_parquet(self, target: Binary, progress: Progress) -> None:
        table = self._table
        names = [c.header or f"column {at}" for at, c in enumerate(table.columns, 1)]
        if repeated := [name for name, n in Counter(map(str.lower, names)).items() if n > 1]:
            raise InputError(
                f"{table.name} has several columns named {listed(repeated)}, in some letter case, "
                "and Parquet cannot keep them apart; write CSV, or rename them"
            )
        as_table = partial(
            pa.Table.from_arrays,
            names=[*names, *self._added],
            metadata=table.source.schema.metadata,
        )
        answers = _answer_columns(self._rules, label_type=_label_type(self._rules))
        head = next(batches := map(as_table, self._batches(answers, progress)))
        coded = [name for name in head.column_names if not _seldom_repeats(head[name])]
        with ParquetWriter(
            target, head.schema, use_dictionary=coded, dictionary_pagesize_limit=_DICTIONARY_BYTES
        ) as writer:
            deque(overlapped(writer.write, chain([head], batches)), maxlen=0)


def _seldom_repeats(column: pa.ChunkedArray) -> bool:
    """Arrow would start a dictionary for such measurements in every batch, and give it up."""
    first = column.slice(0, _FIRST_VALUES)
    return column.type == pa.float64() and len(first.unique()) > 0.9 * _FIRST_VALUES


def _lines(delimiter: str, columns: list[pa.Array]) -> pa.Buffer:
    *cells, last = (_quoted(c.combine_chunks(), delimiter) for c in as_text(columns))
    cells.append(pc.binary_join_element_wise(last, "", "\n", null_handling="replace"))
    lines = pc.binary_join_element_wise(*cells, delimiter, null_handling="replace")
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py() or 0]


def _quoted(cells: pa.Array, delimiter: str) -> pa.Array:
    """Quote only the cells that need it, where Arrow's own writer would quote all text."""
    marks, content = f'"\r\n{delimiter}', bytes(cells.buffers()[2] or b"")
    if not any(mark in content for mark in marks.encode()):
        return cells
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, f"[{marks}]"), quoted, cells)
