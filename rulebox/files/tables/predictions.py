"""Write a table again with the rules' answers after its own columns."""

import io
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow.parquet import ParquetWriter

from rulebox.engine.evaluator import Decisions, evaluator
from rulebox.engine.ranking import REASONS
from rulebox.files.tables.notation import escape_formula
from rulebox.files.tables.rows import RowReader
from rulebox.files.tables.source import as_text, overlapped
from rulebox.files.tables.table import Table
from rulebox.rules import Floats, InputError, RuleSet, listed, value_text

_LABEL_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
# A column with more distinct values than fit is written plain, which takes half the time.
_DICTIONARY_BYTES = 2**16

Binary = BinaryIO | io.BufferedIOBase
Progress = Callable[[int, int], None]
# From the decisions on some rows, and the way to spell a text, to one column of answers.
Answer = Callable[[Decisions, Callable[[str], str]], Any]


def _answer_columns(rules: RuleSet) -> dict[str, Answer]:
    """The columns that predict adds for these rules, in order."""
    answers: dict[str, Answer] = {
        "rulebox_accepted": lambda found, spell: found.accepted.astype(np.int32),
        "rulebox_label": lambda found, spell: _spelt(found.label, spell),
        "rulebox_rule": lambda found, spell: found.rule,
        **{f"rulebox_{name}": _reason_column(name) for name in REASONS[: rules.max_reasons]},
        "rulebox_margin": lambda found, spell: found.margin,
    }
    for name, convert in evaluator(rules).score_columns.items():
        answers[f"rulebox_{name}"] = _score_column(convert)
    for name in evaluator(rules).program.idle_answers:
        del answers[f"rulebox_{name}"]
    if rules.provenance.is_imitation:
        # A scored table travels on without its rules.
        answers["rulebox_imitation"] = lambda found, spell: np.ones(len(found.rule), np.int32)
    return answers


def _reason_column(name: str) -> Answer:
    return lambda found, spell: _spelt(found.reasons[name], spell)


def _score_column(convert: Callable[[Floats], Floats]) -> Answer:
    """A column that is made from the score, with a null for a row that has none."""
    return lambda found, spell: pa.array(convert(found.score), from_pandas=True)


class Predictions:
    """Decides a batch of rows at a time, as they are written, and counts the rejections so far."""

    def __init__(self, table: Table, rules: RuleSet, time: Sequence[str] | None = None) -> None:
        self._table, self._rules = table, rules
        self._answers = _answer_columns(rules)
        self._added = [*self._answers, "rulebox_alarm"] if rules.alarm else [*self._answers]
        if taken := [c.name for c in table.columns if c.name.lower() in self._added]:
            raise InputError(
                f"{table.name} already has {listed(taken)}, which predict adds; "
                "rename or remove those columns"
            )
        self._reader = RowReader(table, rules, time=time)
        self.alarms = self._reader.alarms() if rules.alarm else None
        self.reasons = Counter[str]()

    def _batches(self, spell: Callable[[str], str], progress: Progress) -> Iterator[list[pa.Array]]:
        """Each batch's own columns and its answers. An empty table has one."""
        table, done = self._table, 0
        batches = table.batches(table.columns)
        for cells in batches if table.rows else [table.take(table.columns, np.arange(0))]:
            decisions = evaluator(self._rules).decide(self._reader.read(cells).columns)
            self.reasons.update(decisions.reason[~decisions.accepted].tolist())
            answers = [answer(decisions, spell) for answer in self._answers.values()]
            if self.alarms is not None:
                answers.append(self.alarms[cells.positions].astype(np.int32))
            yield [*cells.arrays.values(), *(pa.chunked_array([answer]) for answer in answers)]
            done += len(cells.positions)
            progress(done, table.rows)

    def write_csv(self, target: Binary, delimiter: str, progress: Progress) -> None:
        names = [*(column.header for column in self._table.columns), *self._added]
        # The header waits for the first batch, so that a refused table leaves no output.
        header = delimiter.join(_quoted(pa.array(names), delimiter).to_pylist()) + "\n"
        batches = self._batches(escape_formula, progress)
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
        first, *others = set(map(type, (*self._rules.labels, self._rules.rejected_label)))
        metadata = table.source.schema.metadata

        def as_table(columns: list[pa.Array]) -> pa.Table:
            if not others and first in _LABEL_TYPES and "rulebox_label" in self._answers:
                columns[len(names) + 1] = columns[len(names) + 1].cast(_LABEL_TYPES[first])
            return pa.table(columns, [*names, *self._added], metadata=metadata)

        head = next(batches := map(as_table, self._batches(str, progress)))
        with ParquetWriter(target, head.schema, dictionary_pagesize_limit=_DICTIONARY_BYTES) as to:
            deque(overlapped(to.write, chain([head], batches)), maxlen=0)


def _spelt(values: NDArray[Any], spell: Callable[[str], str]) -> pa.Array:
    """Each distinct value is spelt once."""
    codes = {value: at for at, value in enumerate(set(values.tolist()))}
    texts = pa.array([spell(value_text(value)) for value in codes], pa.string())
    return texts.take(np.fromiter(map(codes.__getitem__, values.tolist()), np.int32, len(values)))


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
