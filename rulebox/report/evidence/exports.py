"""The SQL and Python that a report shows."""

import hashlib
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from rulebox.audit.verify import EMBEDDED, Targets
from rulebox.export import FILTERS, check_form, dialect_named, not_run, to_python, to_sql
from rulebox.rules import InputError, RuleSet, term_count

_SOME_TABLE = "my_table"
# Past this, SQL that the report does not show would take minutes to verify.
_MOST_TERMS_IN_EVERY_FORM = 2_000


@dataclass(frozen=True)
class Export:
    """With ``options``, ``rulebox export`` writes this ``code`` or gives this ``refusal``."""

    title: str
    options: str
    code: str = ""
    refusal: str = ""
    caution: str = ""

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.code.encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class SqlChoice:
    """The SQL that the user means to deploy, as far as they said, and a database to try it in."""

    dialects: Sequence[str] = ()
    form: str | None = None
    table: str | None = None
    columns: Mapping[str, str] | None = None
    reasons: bool = False
    # A URL can hold a password.
    db: str | os.PathLike[str] | None = field(default=None, repr=False)

    @property
    def shown(self) -> Sequence[str]:
        return list(dict.fromkeys(self.dialects or EMBEDDED))

    def form_for(self, rules: RuleSet) -> str:
        # A filter is the whole of a detector, but says nothing of labels or of a score.
        plain = len(rules.labels) == 1 and not rules.scoring
        filters = plain and self.table is None and not self.reasons
        check_form(form := self.form or ("where" if filters else "select"))
        return form

    def targets(self, rules: RuleSet) -> Targets:
        """What to verify, and where."""
        targets = Targets(columns=self.columns)
        if term_count(rules) > _MOST_TERMS_IN_EVERY_FORM:
            form = "select" if self.reasons else self.form_for(rules)
            targets = replace(targets, forms=[form], reasons=self.reasons)
        if self.db is None:
            return targets
        engines = [dialect for dialect in self.shown if dialect in EMBEDDED]
        return replace(targets, engines=engines, db=self.db, table=self.table)


def make_exports(rules: RuleSet, choice: SqlChoice) -> tuple[Export, ...]:
    form = choice.form_for(rules)
    table = None if form in FILTERS else choice.table or _SOME_TABLE
    options = ["--form", form, *(("--table", table) if table else ())]
    for feature, column in (choice.columns or {}).items():
        options += ["--column", f"{feature}={column}"]
    options += ["--reasons"] * choice.reasons
    write = partial(to_sql, form=form, table=table, columns=choice.columns, reasons=choice.reasons)
    exports = []
    for dialect in choice.shown:
        engine = dialect_named(dialect)
        export = Export(
            f"SQL for {engine.title}",
            shlex.join(["--to", "sql", "--dialect", dialect, *options]),
            caution=f"{not_run(engine)} Run the form self-check there." if engine.unproven else "",
        )
        try:
            exports.append(replace(export, code=write(rules, dialect=dialect)))
        except InputError as error:
            # An engine's limit stops the report only if the user asked for some SQL.
            if choice != SqlChoice():
                raise
            exports.append(replace(export, refusal=str(error)))
    return (*exports, Export("Python module", "--to python", to_python(rules)))
