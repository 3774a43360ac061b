"""Run a statement over some rows, and compare what comes back with the rules."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from rulebox.audit.verify.engines.engine import ROW_COLUMN, TRIAL_TABLE, Batch, Engine
from rulebox.audit.verify.statements import Statement
from rulebox.audit.verify.trial import Findings, Tally
from rulebox.export import Trial, column_labels

# MariaDB takes 16 MB in a query, and a cell takes up to 56 bytes there.
_CELLS_PER_QUERY = 2**17


class Source(Protocol):
    """Rows in a database, and the way back from what a query returns to the rows themselves."""

    @property
    def count(self) -> int: ...

    def select(self, answers: Sequence[str], query: str) -> str:
        """Pick some answers from a query, and after them what identifies each row."""

    def split(self, engine: Engine, predicate: str) -> Iterator[tuple[Trial, bool]]:
        """Every row, and whether it passes the predicate in a WHERE, where indexes take part."""

    def identified(self, keys: Batch) -> Trial: ...


@dataclass(frozen=True)
class _Held:
    trial: Trial
    prefix: str

    @property
    def count(self) -> int:
        return len(self.trial)

    def select(self, answers: Sequence[str], query: str) -> str:
        return (
            f"{self.prefix}SELECT {', '.join(answers)}, {ROW_COLUMN} FROM (\n{query}\n) AS scored"
        )

    def split(self, engine: Engine, predicate: str) -> Iterator[tuple[Trial, bool]]:
        query = f"{self.prefix}SELECT {ROW_COLUMN} FROM {TRIAL_TABLE} WHERE (\n{predicate}\n)"
        passes = np.isin(np.arange(self.count), [row for (row,) in engine.rows(query)])
        yield self.trial.take(passes), True
        yield self.trial.take(~passes), False

    def identified(self, keys: Batch) -> Trial:
        return self.trial.take(np.array([row for (row,) in keys], dtype=np.intp))


def check_on_trial(
    engine: Engine,
    statements: Mapping[str, Statement],
    trial: Trial,
    names: Mapping[str, str],
    findings: Findings,
) -> None:
    step = max(1, _CELLS_PER_QUERY // (len(names) + 1)) if engine.is_server else len(trial)
    for start in range(0, len(trial), step):
        part = trial.take(slice(start, start + step))
        with engine.holding(part, names) as prefix:
            for subject, statement in statements.items():
                tally = findings.tally(engine.title, subject)
                check_statement(engine, statement, _Held(part, prefix), tally)


def check_statement(engine: Engine, statement: Statement, source: Source, tally: Tally) -> None:
    before = tally.rows
    for trial, found in _answers(engine, statement, source):
        expected = trial.expected(statement.answers)
        if "label" in expected:
            labels = [*trial.rules.labels, trial.rules.rejected_label]
            in_sql = dict(zip(labels, column_labels(trial.rules), strict=True))
            expected["label"] = [in_sql[label] for label in expected["label"]]
        tally.add(trial, found, expected)
    # A row that is lost, or returned twice, has no one answer.
    tally.mismatches += abs(source.count - (tally.rows - before))
    tally.rows = before + source.count


def _answers(
    engine: Engine, statement: Statement, source: Source
) -> Iterator[tuple[Trial, dict[str, Sequence[Any]]]]:
    if statement.is_filter:
        for trial, passes in source.split(engine, statement.sql):
            yield trial, {"accepted": [passes == (statement.form == "where")] * len(trial)}
        return
    answers = statement.answers
    columns = [f"rulebox_{answer}" for answer in answers]
    for batch in engine.batches(source.select(columns, statement.sql)):
        found = {answer: [row[at] for row in batch] for at, answer in enumerate(answers)}
        yield source.identified([row[len(answers) :] for row in batch]), {**found}
