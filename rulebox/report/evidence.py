"""What the user asks of a report, and everything that it is written from."""

import hashlib
import os
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from rulebox.engine.columns import Columns, columns_for
from rulebox.explain.changes import ChangeLimits
from rulebox.explain.importance import (
    FeatureScore,
    Importance,
    Ranking,
    feature_importance,
    rank_features,
)
from rulebox.export.python import to_python
from rulebox.export.sql.dialects import dialect_named
from rulebox.export.sql.forms import FILTERS, check_form, not_run, to_sql
from rulebox.files.tables.table import Table
from rulebox.measure.answers import Confusion
from rulebox.measure.drift import ColumnShift, blame_columns, column_shifts
from rulebox.measure.groups import FEWEST_ROWS, Grouping, Subgroups, compare_groups
from rulebox.measure.incidents import IncidentScore
from rulebox.measure.overlap import TrainingOverlap
from rulebox.measure.periods import ControlChart, Every, control_chart
from rulebox.measure.ranking import ScoredRows
from rulebox.measure.residuals import Residuals
from rulebox.measure.statistics import term_count
from rulebox.measure.tally import Tally
from rulebox.report.describe.bodies import present
from rulebox.rules import InputError, RuleSet, Value, counted, listed, require_distinct, rules_hash
from rulebox.verify.databases import EMBEDDED, Targets
from rulebox.verify.results import Verification

if TYPE_CHECKING:
    from rulebox.learn.imitation import ShortImitation

_SOME_TABLE, _SOME_TIME = "my_table", "my_time"
# Past this, SQL that the report does not show would take minutes to verify.
_MOST_TERMS_IN_EVERY_FORM = 2_000


@dataclass(frozen=True)
class Export:
    """With ``options``, ``rulebox export`` writes this ``code`` or gives this ``refusal``."""

    title: str
    options: Sequence[str]
    code: str = ""
    refusal: str = ""
    caution: str = ""
    dialect: str | None = None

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
    # Picks the rows of the table that are checked, and is no part of the SQL that is shown.
    where: str | None = None
    time: Sequence[str] | None = None
    # A URL can hold a password.
    db: str | os.PathLike[str] | None = field(default=None, repr=False)

    @property
    def shown(self) -> Sequence[str]:
        return list(dict.fromkeys(self.dialects or EMBEDDED))

    def form_for(self, rules: RuleSet) -> str:
        default = (
            "select"
            if self.table is not None or self.reasons or rules.needs_order
            else present(rules).sql_form()
        )
        check_form(form := self.form or default)
        return form

    def targets(self, rules: RuleSet) -> Targets:
        """What to verify, and where."""
        targets = Targets(columns=self.columns, time=self.time)
        if term_count(rules) > _MOST_TERMS_IN_EVERY_FORM:
            form = "select" if self.reasons else self.form_for(rules)
            targets = replace(targets, forms=[form], reasons=self.reasons)
        if self.db is None:
            return targets
        engines = [dialect for dialect in self.shown if dialect in EMBEDDED]
        return replace(targets, engines=engines, db=self.db, table=self.table, where=self.where)


def make_exports(rules: RuleSet, choice: SqlChoice) -> tuple[Export, ...]:
    form = choice.form_for(rules)
    table = None if form in FILTERS else choice.table or _SOME_TABLE
    options = ["--form", form]
    if table:
        options += ["--table", table]
    for feature, column in (choice.columns or {}).items():
        options += ["--column", f"{feature}={column}"]
    if choice.reasons:
        options.append("--reasons")
    time = choice.time or rules.time or [_SOME_TIME]
    if rules.needs_order and tuple(time) != rules.time:
        options += [part for name in time for part in ("--time", name)]
    write = partial(
        to_sql, form=form, table=table, columns=choice.columns, reasons=choice.reasons, time=time
    )
    exports = []
    for dialect in choice.shown:
        engine = dialect_named(dialect)
        export = Export(
            f"SQL for {engine.title}",
            ["--to", "sql", "--dialect", dialect, *options],
            caution=f"{not_run(engine)} Run the form self-check there." if engine.unproven else "",
            dialect=dialect,
        )
        try:
            exports.append(replace(export, code=write(rules, dialect=dialect)))
        except InputError as error:
            # An engine's limit stops the report only if the user asked for some SQL.
            if choice != SqlChoice(time=choice.time):
                raise
            exports.append(replace(export, refusal=str(error)))
    return (*exports, Export("Python module", ["--to", "python"], to_python(rules)))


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
    """What the user asked for. With ``private``, nothing may describe a single row.

    ``reference`` holds the rows whose statistics the rules took. ``opening`` has the options with
    which a command makes these very rules of the model's file.
    """

    about: About
    sql: SqlChoice
    target: Value | None
    groups: tuple[Grouping, ...] = ()
    min_detection: float | None = None
    every: Every | None = None
    limits: ChangeLimits = field(default_factory=ChangeLimits)
    reference: Columns | None = None
    opening: Sequence[str] = ()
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

    @property
    def fewest_rows(self) -> int:
        """No figure may describe fewer rows than this."""
        return FEWEST_ROWS if self.private else 1


@dataclass(frozen=True)
class SourceFile:
    """A file's name and SHA-256, and what its reader had to say about it."""

    name: str
    digest: str
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, path: Path) -> "SourceFile":
        return cls(path.name, hashlib.sha256(path.read_bytes()).hexdigest())

    @classmethod
    def of_table(cls, table: Table) -> "SourceFile":
        """Describe a table, which must have been read if its notes are to be there."""
        return cls(Path(table.name).name, table.digest(), tuple(table.notes))


@dataclass(frozen=True)
class Evidence:
    """The rules, their exports, and what was measured. Without data there is no ``tally``."""

    rules: RuleSet
    options: ReportOptions
    exports: tuple[Export, ...]
    verification: Verification
    tally: Tally | None
    imitation: "ShortImitation | None" = None
    model_file: SourceFile | None = None
    data_file: SourceFile | None = None
    incidents: Sequence[IncidentScore] = ()

    @cached_property
    def importance(self) -> Importance:
        """The features, ranked. With data, the rejections are counted over all its rows."""
        rules, tally = self.rules, self.tally
        if tally is None:
            return feature_importance(rules)
        found = rank_features(rules, columns_for(rules, tally.sample.rows.columns))
        rejected = tally.rejected.seen
        scores = tuple(
            FeatureScore(name, n / rejected, n) for name, n in tally.overall.blamed.most_common()
        )
        meaning = (
            f"How often a feature was the main reason among {counted(rejected, 'rejected row')}."
        )
        ranking: Ranking | None = Ranking("rejections", None, meaning, scores)
        # Shares would mislead if some rejections name no feature.
        if not scores or "" in tally.overall.blamed:
            ranking = None
        return Importance(found.overall, found.by_class, ranking, (), found.by_column)

    @cached_property
    def unverified(self) -> dict[str, str]:
        """The dialects that were asked for but had no engine to run in, each with its title."""
        unrun = [
            name for name in self.options.sql.dialects if name not in self.verification.dialects
        ]
        return {name: dialect_named(name).title for name in unrun}

    @cached_property
    def rules_hash(self) -> str:
        return rules_hash(self.rules)

    @cached_property
    def confusion(self) -> Confusion | None:
        if self.tally is None or not self.tally.labelled:
            return None
        return self.tally.confusion()

    @cached_property
    def residuals(self) -> Residuals | None:
        return self.tally.residuals() if self.tally else None

    @property
    def labelled(self) -> int:
        """The rows on which the answers can be judged."""
        if self.residuals:
            return len(self.residuals.errors)
        return self.confusion.rows if self.confusion else 0

    @cached_property
    def subgroups(self) -> list[Subgroups]:
        if (tally := self.tally) is None or self.residuals:
            return []
        whole = tally.by("label", "answer")
        return compare_groups(tally.key, whole, tally.groups, self.options.private)

    @cached_property
    def chart(self) -> ControlChart | None:
        if self.tally is None or not self.tally.calendar:
            return None
        chart = control_chart(self.rules, self.tally.calendar, self.options.every)
        return blame_columns(chart, self.rules, self.tally.sample.rows)

    @cached_property
    def scored(self) -> ScoredRows | None:
        return self.tally.scored_rows() if self.tally else None

    @cached_property
    def column_shifts(self) -> list[ColumnShift]:
        return column_shifts(self.tally, self.options.reference) if self.tally else []

    @cached_property
    def in_training(self) -> TrainingOverlap | None:
        return self.tally.training_overlap(self.options.reference) if self.tally else None

    @property
    def holds_training_rows(self) -> bool:
        """Whether the data is known to hold rows that the rules were learned from."""
        return self.in_training is not None and self.in_training.is_found

    def command(self, name: str, arguments: Sequence[str] = ()) -> str:
        """A command that works on exactly these rules."""
        return shlex.join(
            ["rulebox", name, "MODEL", *arguments[:2], *self.options.opening, *arguments[2:]]
        )
