"""What the user asks of a report, and the SQL and Python that it shows."""

import hashlib
import os
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from pathlib import Path

import msgspec

from rulebox.export.python import to_python
from rulebox.export.sql.dialects import dialect_named
from rulebox.export.sql.forms import FILTERS, check_form, not_run, to_sql
from rulebox.measure.statistics import term_count
from rulebox.report.evidence.periods import Every
from rulebox.report.grouping import Grouping
from rulebox.rules import InputError, RuleSet, Value, listed, require_distinct
from rulebox.verify.databases import EMBEDDED, Targets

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


class About(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What only a model's owner can say about it."""

    title: str | None = None
    owner: str | None = None
    purpose: str | None = None
    excluded_uses: str | tuple[str, ...] | None = None


def read_about(path: Path) -> About:
    try:
        return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), About)
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise InputError(
            f'cannot use {path}: {error}. Write lines such as owner = "Quality team", with the '
            f"keys {listed(About.__struct_fields__)}"
        ) from None


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """What the user asked for. With ``private``, nothing may describe a single row."""

    about: About
    sql: SqlChoice
    target: Value | None
    groups: tuple[Grouping, ...] = ()
    min_detection: float | None = None
    every: Every | None = None
    fixed: tuple[str, ...] = ()
    id_name: str | None
    private: bool
    lime: bool
    seed: int

    def __post_init__(self) -> None:
        bar = self.min_detection
        if bar is not None and not (isinstance(bar, Real) and 0 < bar < 1):
            raise InputError(
                f"the least detection must be a share above 0 and below 1, such as 0.8, not {bar!r}"
            )
        require_distinct("the group columns", [each.column for each in self.groups])
