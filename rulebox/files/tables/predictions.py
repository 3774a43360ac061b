"""Write a table again with the rules' answers after its own columns."""

import csv
import io
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from rulebox.files.tables.categories import converted
from rulebox.files.tables.reader import RowReader
from rulebox.files.tables.spreadsheets import defused
from rulebox.files.tables.store import identifier, literal
from rulebox.files.tables.table import Part, Table
from rulebox.rules.errors import InputError, listed
from rulebox.rules.evaluation import evaluator
from rulebox.rules.regions import Value
from rulebox.rules.ruleset import RuleSet
from rulebox.rules.wording import value_text

_ADDED = ("rulebox_accepted", "rulebox_label", "rulebox_rule", "rulebox_reason", "rulebox_margin")
_LABEL_TYPES = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE"}
_CELLS_PER_ROW_GROUP = 1_000_000

Progress = Callable[[int, int], None]


class Predictions:
    """Every row is decided before any is written, so a bad cell never leaves half an answer."""

    def __init__(self, table: Table, rules: RuleSet, progress: Progress) -> None:
        if taken := [name for name in table.names if name.lower() in _ADDED]:
            raise InputError(
                f"{table.name} already has {listed(taken)}, which predict adds; "
                "rename or remove those columns"
            )
        self._table = table
        self.accepted = 0
        types = set(map(type, (*rules.labels, rules.rejected_label)))
        self._label_type = (
            _LABEL_TYPES.get(types.pop(), "VARCHAR") if len(types) == 1 else "VARCHAR"
        )
        table.store.rows(
            "CREATE OR REPLACE TABLE answers "
            "(accepted INTEGER, label INTEGER, rule BIGINT, reason INTEGER, margin DOUBLE)"
        )
        # Labels and reasons repeat, so each row holds only their positions in this list.
        self._texts: dict[str, int] = {}
        reader = RowReader(table, rules)
        for part in table.batches():
            self._decide(rules, reader, part)
            progress(int(part.positions[-1]) + 1, table.rows)

    def _decide(self, rules: RuleSet, reader: RowReader, part: Part) -> None:
        def position(value: Value) -> int:
            return self._texts.setdefault(value_text(value), len(self._texts) + 1)

        decisions = evaluator(rules).decide(reader.read(part).columns)
        self.accepted += int(decisions.accepted.sum())
        self._table.store.register(
            "decided",
            {
                "accepted": decisions.accepted.astype(np.int32),
                "label": converted(decisions.label, position).astype(np.int32),
                "rule": decisions.rule,
                "reason": converted(decisions.reason, position).astype(np.int32),
                "margin": np.ascontiguousarray(decisions.margin),
            },
        )
        self._table.store.rows("INSERT INTO answers FROM decided")

    def _added(self, spell: Callable[[str], str]) -> list[str]:
        texts = f"[{', '.join(literal(spell(text)) for text in self._texts)}]::VARCHAR[]"
        return ["accepted", f"({texts})[label]", "rule", f"({texts})[reason]", "margin"]

    def write_csv(
        self, target: BinaryIO | io.BufferedIOBase, delimiter: str, progress: Progress
    ) -> None:
        table = self._table
        header = io.StringIO()
        names = [*(column.header for column in table.columns), *_ADDED]
        csv.writer(header, delimiter=delimiter, lineterminator="\n").writerow(names)
        target.write(header.getvalue().encode())
        accepted, label, rule, reason, margin = self._added(defused)
        own = [f"nullif({c.sql}, '')" if c.type == "VARCHAR" else c.sql for c in table.columns]
        selected = ", ".join([*own, accepted, label, rule, f"nullif({reason}, '')", margin])
        piece = table.store.folder / "piece.csv"
        for part in table.batches():
            first, last = part.positions[[0, -1]]
            answers = f"(FROM answers WHERE rowid BETWEEN {first} AND {last})"
            table.store.rows(
                f"COPY (SELECT {selected} FROM {part.sql} POSITIONAL JOIN {answers}) "
                f"TO {literal(str(piece))} (HEADER false, DELIMITER {literal(delimiter)})"
            )
            with piece.open("rb") as file:
                shutil.copyfileobj(file, target)
            progress(int(last) + 1, table.rows)

    def write_parquet(self, target: Path) -> None:
        table = self._table
        names = [c.header or f"column {at}" for at, c in enumerate(table.columns, 1)]
        if repeated := [name for name, n in Counter(map(str.lower, names)).items() if n > 1]:
            raise InputError(
                f"{table.name} has several columns named {listed(repeated)}, in some letter case, "
                "and Parquet cannot keep them apart; write CSV, or rename them"
            )
        own = [c.sql if table.form == "typed" else f"nullif({c.sql}, '')" for c in table.columns]
        accepted, label, *others = self._added(str)
        values = [*own, accepted, f"{label}::{self._label_type}", *others]
        selected = ", ".join(
            f"{value} AS {identifier(name)}"
            for value, name in zip(values, [*names, *_ADDED], strict=True)
        )
        table.store.rows(
            f"COPY (SELECT {selected} FROM cells POSITIONAL JOIN answers) "
            f"TO {literal(str(target.absolute()))} (FORMAT parquet, USE_TMP_FILE false, "
            f"ROW_GROUP_SIZE {max(2048, _CELLS_PER_ROW_GROUP // len(values))})"
        )
