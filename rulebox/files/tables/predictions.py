"""Write a table again with the rules' answers after its own columns."""

import csv
import io
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from rulebox.files.tables.categories import map_distinct
from rulebox.files.tables.notation import escape_formula
from rulebox.files.tables.rows import RowReader
from rulebox.files.tables.scratch import identifier, literal
from rulebox.files.tables.table import ADDED_COLUMNS, RowSelection, Table
from rulebox.rules import InputError, RuleSet, Value, evaluator, listed, value_text

_LABEL_TYPES = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE"}
_CELLS_PER_ROW_GROUP = 1_000_000

Binary = BinaryIO | io.BufferedIOBase
Progress = Callable[[int, int], None]


class Predictions:
    """Decides a batch of rows at a time, as they are written, and counts the rejections so far."""

    def __init__(self, table: Table, rules: RuleSet) -> None:
        if taken := [column.name for column in table.columns if column.added_by_predict]:
            raise InputError(
                f"{table.name} already has {listed(taken)}, which predict adds; "
                "rename or remove those columns"
            )
        self._table, self._rules = table, rules
        self._reader = RowReader(table, rules)
        # Labels and reasons repeat, so each row holds only their positions among these.
        self._texts: dict[str, int] = {}
        self.reasons = Counter[str]()

    def _decided_batches(self, progress: Progress) -> Iterator[RowSelection]:
        """Each batch, with its answers in the relation ``decided``. An empty table has one."""

        def position(value: Value) -> int:
            return self._texts.setdefault(value_text(value), len(self._texts) + 1)

        table, done = self._table, 0
        for selection in table.batches() if table.rows else [table.between(0, 0)]:
            decisions = evaluator(self._rules).decide(self._reader.read(selection).columns)
            self.reasons.update(decisions.reason[~decisions.accepted].tolist())
            answers: dict[str, NDArray[Any]] = {
                "accepted": decisions.accepted.astype(np.int32),
                "label": map_distinct(decisions.label, position).astype(np.int32),
                "rule": decisions.rule,
                "reason": map_distinct(decisions.reason, position).astype(np.int32),
                "margin": np.ascontiguousarray(decisions.margin),
            }
            table.scratch.register("decided", answers)
            yield selection
            progress(done := done + len(selection.positions), table.rows)

    def _added(self, spell: Callable[[str], str]) -> list[str]:
        texts = f"[{', '.join(literal(spell(text)) for text in self._texts)}]::VARCHAR[]"
        return ["accepted", f"({texts})[label]", "rule", f"({texts})[reason]", "margin"]

    def write_csv(self, target: Binary, delimiter: str, progress: Progress) -> None:
        table = self._table
        # The header waits for the first batch, so that a refused table leaves no output.
        header = _csv_line([*(c.header for c in table.columns), *ADDED_COLUMNS], delimiter)
        own = [f"nullif({c.sql}, '')" if c.type == "VARCHAR" else c.sql for c in table.columns]
        piece = table.scratch.folder / "piece.csv"
        for selection in self._decided_batches(progress):
            accepted, label, rule, reason, margin = self._added(escape_formula)
            selected = ", ".join([*own, accepted, label, rule, f"nullif({reason}, '')", margin])
            table.scratch.rows(
                f"COPY (SELECT {selected} FROM (FROM {selection.sql}) POSITIONAL JOIN decided) "
                f"TO {literal(str(piece))} (HEADER false, DELIMITER {literal(delimiter)})"
            )
            target.write(header)
            header = b""
            with piece.open("rb") as file:
                shutil.copyfileobj(file, target)

    def write_parquet(self, target: Path, progress: Progress) -> None:
        table = self._table
        names = [c.header or f"column {at}" for at, c in enumerate(table.columns, 1)]
        if repeated := [name for name, n in Counter(map(str.lower, names)).items() if n > 1]:
            raise InputError(
                f"{table.name} has several columns named {listed(repeated)}, in some letter case, "
                "and Parquet cannot keep them apart; write CSV, or rename them"
            )
        # Parquet cannot be appended to, so the answers are gathered first.
        table.scratch.rows(
            "CREATE OR REPLACE TABLE answers "
            "(accepted INTEGER, label INTEGER, rule BIGINT, reason INTEGER, margin DOUBLE)"
        )
        for _ in self._decided_batches(progress):
            table.scratch.rows("INSERT INTO answers FROM decided")
        own = [c.sql if table.form == "typed" else f"nullif({c.sql}, '')" for c in table.columns]
        accepted, label, *others = self._added(str)
        values = [*own, accepted, f"{label}::{_label_type(self._rules)}", *others]
        selected = ", ".join(
            f"{value} AS {identifier(name)}"
            for value, name in zip(values, [*names, *ADDED_COLUMNS], strict=True)
        )
        table.scratch.rows(
            f"COPY (SELECT {selected} FROM cells POSITIONAL JOIN answers) "
            f"TO {literal(str(target.absolute()))} (FORMAT parquet, USE_TMP_FILE false, "
            f"ROW_GROUP_SIZE {max(2048, _CELLS_PER_ROW_GROUP // len(values))})"
        )


def _csv_line(cells: list[str], delimiter: str) -> bytes:
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter, lineterminator="\n").writerow(cells)
    return line.getvalue().encode()


def _label_type(rules: RuleSet) -> str:
    first, *others = set(map(type, (*rules.labels, rules.rejected_label)))
    return "VARCHAR" if others else _LABEL_TYPES.get(first, "VARCHAR")
