"""The SQL to check: rulebox's own export, or the text of a file that was deployed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from rulebox.audit.verify.engines.engine import TRIAL_TABLE
from rulebox.export import ANSWERS, DIALECTS, FILTERS, check_form, to_sql
from rulebox.rules import InputError, RuleSet, rules_hash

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
        return [name.removeprefix("rulebox_") for name in ANSWERS if name in self.sql]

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
            sql = sql.replace(where.strip(), "1 = 1", 1)
        if self.statement.is_filter:
            return Statement(form, sql)
        if (source := _SOURCE.search(sql)) is None:
            raise InputError(
                "cannot find the table that the SQL reads; keep its FROM ... AS source"
            )
        return Statement(form, sql[: source.start(1)] + TRIAL_TABLE + sql[source.end(1) :])


def _bare(sql: str) -> str:
    return _LAST_SEMICOLON.sub("", _LEAD_IN.sub("", sql, count=1)).strip()
