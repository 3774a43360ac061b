"""Run exported or deployed SQL over some rows, and compare what comes back with the rules."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from rulebox.export.hard_rows.rows import TrialRows
from rulebox.export.sql.dialect import table_parts
from rulebox.export.sql.dialects import DIALECTS
from rulebox.export.sql.forms import FILTERS, VIEW_SUFFIX, check_form, hash_in_view, to_sql
from rulebox.export.sql.query import ANSWERS
from rulebox.export.sql.syntax import column_labels
from rulebox.files.databases.engine import ROW_COLUMN, TRIAL_TABLE, Batch, Engine
from rulebox.rules import InputError, RuleSet, rules_hash
from rulebox.verify.results import Findings, RunningCheck

_NAME = r'(?:"(?:[^"]|"")+"|`(?:[^`]|``)+`|\w+)'
_TABLE = rf"{_NAME}(?:\.{_NAME})*"
_COMMENTS = r"(?:\s|--[^\n]*+|/\*.*?\*/)*+"
_LEAD_IN = re.compile(
    rf"{_COMMENTS}(?:WHERE\b|CREATE\s+(?:OR\s+REPLACE\s+)?(?:TEMP\w*\s+)?VIEW\s+{_TABLE}\s+AS\b)?",
    re.IGNORECASE | re.DOTALL,
)
_LAST_SEMICOLON = re.compile(r";(?:\s|--[^\n]*+)*+\Z")
_SOURCE = re.compile(rf"\bFROM\s+({_TABLE})\s+(?:AS\s+source|WHERE)\b", re.IGNORECASE)
_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|"[^"]*"|`[^`]*`|[^\W\d]\w*"""
    r"|'((?:[^']|'')*+)'|((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)",
    re.DOTALL | re.ASCII,
)
_IS_QUERY = re.compile(rf"{_COMMENTS}(?:SELECT|WITH)\b", re.IGNORECASE | re.DOTALL)

_SHOWN_DIGITS = 16

# MariaDB takes 16 MB in a query, and a cell takes up to 56 bytes there.
CELLS_PER_QUERY = 2**17


@dataclass(frozen=True)
class Statement:
    """A predicate, or a query with no CREATE VIEW before it."""

    form: str
    sql: str

    @property
    def is_filter(self) -> bool:
        return self.form in FILTERS

    @property
    def answers(self) -> list[str]:
        if self.is_filter:
            return ["accepted"]
        words = set(re.findall(r"\brulebox_\w+", self.sql))
        return [name.removeprefix("rulebox_") for name in ANSWERS if name in words]

    @property
    def literals(self) -> dict[float | str, None]:
        """Its numbers, without their signs, and its strings."""
        return dict.fromkeys(
            float(number) if number else text.replace("''", "'")
            for text, number in _TOKEN.findall(self.sql)
            if text or number
        )


def exported(
    rules: RuleSet,
    dialect: str,
    form: str,
    columns: Mapping[str, str] | None,
    table: str = TRIAL_TABLE,
    where: str | None = None,
    reasons: bool = True,
    time: Sequence[str] = (),
) -> Statement:
    """A view is the same query as a select, so it is checked without the reasons."""
    sql = to_sql(
        rules,
        dialect=dialect,
        form=form,
        table=table,
        columns=columns,
        where=where,
        reasons=reasons and form == "select",
        time=time,
    )
    return Statement(form, _bare(sql))


@dataclass(frozen=True)
class Deployed:
    """A file's statement, and what its header says, if it still has one."""

    statement: Statement
    dialect: str | None
    rules_hash: str | None

    @classmethod
    def read(cls, text: str, form: str | None) -> "Deployed":
        header = re.search(r"^-- For (.+), form (\w+):", text, re.MULTILINE)
        digest = re.search(r"^-- Rule set SHA-256: (\w+)", text, re.MULTILINE)
        sql = _bare(text.removeprefix("\ufeff"))
        is_query = bool(_IS_QUERY.match(sql))
        form = form or (header[2] if header else "select" if is_query else "where")
        check_form(form)
        statement = Statement(form, sql)
        if not sql:
            raise InputError("the SQL to check is empty; give the file that was deployed")
        if statement.is_filter == is_query or not statement.answers:
            raise InputError(
                f"the SQL is not of the form {form}; give a bare predicate (where, outliers) or a "
                "query that returns rulebox_accepted or rulebox_label (select, view)"
            )
        titles = {dialect.title: name for name, dialect in DIALECTS.items()}
        return cls(statement, titles.get(header[1]) if header else None, digest and digest[1])

    @property
    def subject(self) -> str:
        return f"deployed {self.statement.form}"

    def is_of_another(self, rules: RuleSet) -> bool:
        return self.rules_hash not in (None, rules_hash(rules))

    def on_trial_rows(self, where: str | None) -> Statement:
        """The statement, made to read the trial rows, which lack the columns that restrict it."""
        form, sql = self.statement.form, self.statement.sql
        if where:
            # Windows read the table again, under the same condition.
            sql = sql.replace(where.strip(), "1 = 1", 1 + sql.count(" rb_inputs\n"))
        if self.statement.is_filter:
            return Statement(form, sql)
        if (source := _SOURCE.search(sql)) is None:
            raise InputError(
                "cannot find the table that the SQL reads; keep its FROM ... AS source"
            )
        for found in reversed([*_SOURCE.finditer(sql)]):
            if found[1] == source[1]:
                sql = sql[: found.start(1)] + TRIAL_TABLE + sql[found.end(1) :]
        return Statement(form, sql)


def _bare(sql: str) -> str:
    return _LAST_SEMICOLON.sub("", _LEAD_IN.sub("", sql, count=1)).strip()


def check_view(engine: Engine, rules: RuleSet, name: str, findings: Findings) -> None:
    """The rows of today may all get the same answers from a stale view. Its hash gives it away."""
    if (definition := engine.view_definition(table_parts(name))) is None:
        return
    if (found := hash_in_view(definition)) is None:
        findings.notes.append(
            f"No hash was found in the view {name}, so only its rows were compared. An older "
            "export has none, and MySQL shows it only to an account with SHOW VIEW."
        )
    elif found != rules_hash(rules):
        findings.stale_views.append(name)
        findings.warnings.append(_stale(name, found, rules))


def check_view_of(engine: Engine, rules: RuleSet, table: str, findings: Findings) -> None:
    """A warning only, since a new model is rightly tried on a table before its view is replaced."""
    *schema, name = table_parts(table)
    view = [*schema, name + VIEW_SUFFIX]
    found = hash_in_view(engine.view_definition(view) or "")
    if found is not None and found != rules_hash(rules):
        findings.warnings.append(_stale(".".join(view), found, rules))


def _stale(name: str, found: str, rules: RuleSet) -> str:
    return (
        f"The view {name} is stale: it was made from the rule set {found[:_SHOWN_DIGITS]}, and "
        f"this one is {rules_hash(rules)[:_SHOWN_DIGITS]}. Drop it, and install a new export."
    )


class RowSource(Protocol):
    """Rows in a database, and the way back from what a query returns to the rows themselves."""

    @property
    def count(self) -> int: ...

    def select(self, answers: Sequence[str], query: str) -> str:
        """Pick some answers from a query, and after them what identifies each row."""

    def split(self, engine: Engine, predicate: str) -> Iterator[tuple[TrialRows, bool]]:
        """Every row, and whether it passes the predicate in a WHERE, where indexes take part."""

    def identify(self, batches: Iterable[Batch], start: int) -> Iterator[tuple[Batch, TrialRows]]:
        """Each batch of a `select` with its rows, which its cells from ``start`` on identify."""


@dataclass(frozen=True)
class _Held:
    trial: TrialRows
    prefix: str

    @property
    def count(self) -> int:
        return len(self.trial)

    def select(self, answers: Sequence[str], query: str) -> str:
        return (
            f"{self.prefix}SELECT {', '.join(answers)}, {ROW_COLUMN} FROM (\n{query}\n) AS scored"
        )

    def split(self, engine: Engine, predicate: str) -> Iterator[tuple[TrialRows, bool]]:
        query = f"{self.prefix}SELECT {ROW_COLUMN} FROM {TRIAL_TABLE} WHERE (\n{predicate}\n)"
        passes = np.isin(np.arange(self.count), [row for (row,) in engine.rows(query)])
        yield self.trial.take(passes), True
        yield self.trial.take(~passes), False

    def identify(self, batches: Iterable[Batch], start: int) -> Iterator[tuple[Batch, TrialRows]]:
        for batch in batches:
            yield batch, self.trial.take(np.array([row[start] for row in batch], dtype=np.intp))


def check_on_trial(
    engine: Engine,
    statements: Mapping[str, Statement],
    trial: TrialRows,
    names: Mapping[str, str],
    findings: Findings,
) -> None:
    # A sequence cannot be cut, so it was made to fit.
    is_whole = trial.time or not engine.is_server
    step = len(trial) if is_whole else max(1, CELLS_PER_QUERY // (len(names) + 1))
    for start in range(0, len(trial), step):
        part = trial.take(slice(start, start + step))
        with engine.holding(part, names) as prefix:
            for subject, statement in statements.items():
                tally = findings.tally(engine.title, subject)
                check_statement(engine, statement, _Held(part, prefix), tally)


def check_statement(
    engine: Engine, statement: Statement, source: RowSource, tally: RunningCheck
) -> None:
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
    engine: Engine, statement: Statement, source: RowSource
) -> Iterator[tuple[TrialRows, dict[str, Sequence[Any]]]]:
    if statement.is_filter:
        for trial, passes in source.split(engine, statement.sql):
            yield trial, {"accepted": [passes == (statement.form == "where")] * len(trial)}
        return
    answers = statement.answers
    columns = [f"rulebox_{answer}" for answer in answers]
    batches = engine.batches(source.select(columns, statement.sql))
    for batch, trial in source.identify(batches, len(answers)):
        found = {answer: [row[at] for row in batch] for at, answer in enumerate(answers)}
        yield trial, {**found}
