"""The SQL and Python that a report shows."""

import hashlib
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from rulebox.audit.verify.databases import Targets
from rulebox.export.dialects import dialect_named
from rulebox.export.python import to_python
from rulebox.export.sql import FILTERS, check_form, to_sql
from rulebox.rules.errors import InputError
from rulebox.rules.ruleset import RuleSet

# These need no server, so every report can run them.
_EMBEDDED = ("sqlite", "duckdb")
_SOME_TABLE = "my_table"


@dataclass(frozen=True)
class Export:
    """With ``options``, ``rulebox export`` writes this ``code`` or gives this ``refusal``."""

    title: str
    options: str
    code: str = ""
    refusal: str = ""

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.code.encode()).hexdigest()


@dataclass(frozen=True)
class SqlChoice:
    """The SQL that the user means to deploy, as far as they said."""

    dialects: Sequence[str] = ()
    form: str | None = None
    table: str | None = None
    db: str | os.PathLike[str] | None = field(default=None, repr=False)

    def targets(self) -> Targets:
        """Where to verify."""
        if self.db is None:
            return Targets()
        return Targets(
            db=self.db, table=self.table, engines=[d for d in self.shown if d in _EMBEDDED]
        )

    @property
    def shown(self) -> Sequence[str]:
        return list(dict.fromkeys(self.dialects or _EMBEDDED))


def make_exports(rules: RuleSet, choice: SqlChoice) -> tuple[Export, ...]:
    # A filter is the whole of a detector, but says nothing of a classifier's labels.
    filters = len(rules.labels) == 1 and choice.table is None
    form = choice.form or ("where" if filters else "select")
    check_form(form)
    table = None if form in FILTERS else choice.table or _SOME_TABLE
    exports = []
    for dialect in choice.shown:
        title = f"SQL for {dialect_named(dialect).title}"
        options = f"--to sql --dialect {dialect} --form {form}"
        options += "" if table is None else f" --table {shlex.quote(table)}"
        try:
            code = to_sql(rules, dialect=dialect, form=form, table=table)
        except InputError as error:
            if choice.dialects or choice.table is not None:
                raise
            exports.append(Export(title, options, refusal=str(error)))
        else:
            exports.append(Export(title, options, code))
    return (*exports, Export("Python module", "--to python", to_python(rules)))
