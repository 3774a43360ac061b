"""What to run in each database: hard rows, the rows given, or a stored table."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass

from rulebox.engine.ranking import REASONS
from rulebox.export.sql.dialect import column_names, time_columns
from rulebox.export.sql.dialects import DIALECTS
from rulebox.export.sql.forms import FILTERS, FORMS
from rulebox.files.databases.connect import LOCAL_ENGINES, SERVERS, connect
from rulebox.files.databases.engine import Engine, EngineError
from rulebox.rules import InputError, RuleSet, listed, with_reasons
from rulebox.verify.results import Findings, Trials
from rulebox.verify.sql import (
    Deployed,
    Statement,
    check_on_trial,
    check_statement,
    check_view,
    check_view_of,
    exported,
)
from rulebox.verify.tables import GivenRows, StoredTable, UnfitRows

EMBEDDED = ("sqlite", "duckdb")
STORED_ANSWERS = "stored answers"
_MOST_ADDED_VALUES = 100
_TRIAL_TIME = "rulebox_time"


@dataclass(frozen=True, kw_only=True)
class Targets:
    """The options of `verify_exports` that say where SQL runs."""

    engines: Sequence[str] | None = None
    db: str | os.PathLike[str] | None = None
    table: str | None = None
    columns: Mapping[str, str] | None = None
    where: str | None = None
    time: Sequence[str] | None = None
    deployed: Deployed | None = None
    forms: Collection[str] = tuple(FORMS)
    reasons: bool = True
    # The cells of the table that --missing names.
    missing: Sequence[str] = ()
    # The Python export, if it has been written already.
    module: str | None = None

    def __repr__(self) -> str:
        return "Targets(...)"  # A traceback can show locals, and `db` can hold a password.

    def __post_init__(self) -> None:
        if self.table is not None and self.db is None and self.deployed is None:
            raise InputError("--table is read from a database; name that with --db (db= in Python)")
        if self.where is not None and self.table is None and self.deployed is None:
            raise InputError("--where restricts a table; name that with --db and --table")
        written_for = self.deployed.dialect if self.deployed else None
        for name in (written_for, *(self.engines or ())):
            if name in DIALECTS and name not in {*LOCAL_ENGINES, *SERVERS}:
                raise InputError(
                    f"rulebox cannot connect to {DIALECTS[name].title}; run the script of rulebox "
                    f"export --to sql --dialect {name} --form self-check there"
                )
        for name in self.engines or ():
            if name in SERVERS:
                raise InputError(f"{name} runs on your own server; give its URL with --db")
            if name not in LOCAL_ENGINES:
                raise InputError(
                    f"there is no engine {name!r}; choose from {listed(LOCAL_ENGINES)}"
                )

    def time_columns(self, rules: RuleSet) -> tuple[str, ...]:
        """Those that order the rows. Only the user's own table or SQL needs their real names."""
        is_own = self.table is not None or self.deployed is not None
        return time_columns(rules, self.time or rules.time or (None if is_own else _TRIAL_TIME))

    def names(self, rules: RuleSet, engine: Engine) -> dict[str, str]:
        """The column of each feature, and of the time."""
        return column_names(rules, DIALECTS[engine.dialect], self.columns, self.time_columns(rules))

    @property
    def chosen(self) -> bool:
        return self.engines is not None or self.db is not None or self.deployed is not None

    @contextmanager
    def opened(self) -> Iterator[list[Engine]]:
        """The user's database, if there is one, comes first."""
        with ExitStack() as stack:
            openers: list[Callable[[], Engine]] = [LOCAL_ENGINES[name] for name in self._local()]
            if (db := self.db) is not None:
                openers.insert(0, lambda: connect(db))
            engines = [stack.enter_context(closing(opener())) for opener in openers]
            written_for = self.deployed.dialect if self.deployed else None
            for engine in engines:
                if written_for not in (None, engine.dialect):
                    raise InputError(
                        f"the SQL is written for {DIALECTS[written_for or ''].title}, and "
                        f"{engine.title} would misread it; check it where it is deployed"
                    )
            yield engines

    def _local(self) -> Sequence[str]:
        if self.engines is not None or self.db is not None:
            return list(dict.fromkeys(self.engines or ()))
        if self.deployed is None:
            return EMBEDDED
        if (dialect := self.deployed.dialect) is None:
            raise InputError(
                "the SQL has no header that names its dialect; say where to run it with --engine "
                "or --db"
            )
        if dialect not in LOCAL_ENGINES:
            raise InputError(
                f"the SQL is written for {DIALECTS[dialect].title}; give that server with --db URL"
            )
        return [dialect]


def with_deployed_reasons(rules: RuleSet, engines: Sequence[Engine], targets: Targets) -> RuleSet:
    """The rules with as many reasons as the deployed SQL or the table has, so all are tried."""
    answers = targets.deployed.statement.answers if targets.deployed else []
    columns = [f"rulebox_{answer}" for answer in answers]
    if targets.db is not None and targets.table is not None:
        columns += map(str.lower, engines[0].declared_columns(targets.table))
    places = [at for at, name in enumerate(REASONS, start=1) if f"rulebox_{name}" in columns]
    most = max(places, default=1)
    return with_reasons(rules, most) if most > rules.max_reasons else rules


def statements_for(
    engine: Engine, rules: RuleSet, targets: Targets, findings: Findings
) -> dict[str, Statement]:
    """What to run on the trial rows, by subject."""
    if deployed := targets.deployed:
        targets.names(rules, engine)
        if rules.needs_order and deployed.statement.is_filter:
            raise InputError(
                "these rules look at earlier rows, which a filter cannot; deploy a select or a view"
            )
        return {deployed.subject: deployed.on_trial_rows(targets.where)}
    statements, refused = {}, dict[str, list[str]]()
    time = targets.time_columns(rules)
    for form in targets.forms:
        if rules.needs_order and form in FILTERS:
            continue
        try:
            statements[form] = exported(
                rules, engine.dialect, form, targets.columns, reasons=targets.reasons, time=time
            )
        except InputError as error:
            if form == "where" and (targets.chosen or targets.columns):
                raise
            refused.setdefault(str(error), []).append(form)
    for reason, forms in refused.items():
        findings.notes.append(f"{engine.title} was not checked for {', '.join(forms)}: {reason}.")
    return statements


def added_values(engine: Engine, rules: RuleSet, targets: Targets) -> list[float | str]:
    """The values in deployed SQL that an export would not hold. An edit changes answers there."""
    if not targets.deployed:
        return []
    statement = targets.deployed.on_trial_rows(targets.where)
    scoring = "select" if "reason" in statement.answers else "view"
    usual: Collection[float | str] = ()
    with suppress(InputError):
        form = statement.form if statement.is_filter else scoring
        usual = exported(
            rules, engine.dialect, form, targets.columns, time=targets.time_columns(rules)
        ).literals
    return [value for value in statement.literals if value not in usual][:_MOST_ADDED_VALUES]


def check_engine(
    engine: Engine,
    statements: Mapping[str, Statement],
    targets: Targets,
    trials: Trials,
    findings: Findings,
) -> None:
    try:
        for is_filter, trial in ((True, trials.filtered), (False, trials.scored)):
            if chosen := {k: v for k, v in statements.items() if v.is_filter == is_filter}:
                names = targets.names(trial.rules, engine)
                check_on_trial(engine, chosen, trial, names, findings)
    except EngineError as error:
        if not targets.deployed:
            raise
        cause = (
            "If it was exported with --column or --where, give the same options here; give any "
            "condition that was added on other columns with --where too"
        )
        if targets.deployed.is_of_another(trials.filtered.rules):
            cause = "Its header has the hash of another rule set; give that model, or export again"
        raise InputError(
            f"the SQL does not run on the columns that this model uses. {str(error).rstrip('.')}. "
            + cause
        ) from None


def check_table(
    engine: Engine,
    rules: RuleSet,
    forms: Collection[str],
    targets: Targets,
    given: GivenRows,
    findings: Findings,
) -> None:
    """Compare the engine with `predict` on the user's table, in the ``forms`` that it can hold."""
    if (name := targets.table) is None:
        return
    if targets.db is None:
        findings.notes.append(f"The table {name} was not read; to check its rows too, add --db.")
        return
    names, time = targets.names(rules, engine), targets.time_columns(rules)
    table = StoredTable(engine, rules, name, names, time, targets.where, targets.missing)
    findings.warnings += table.warnings
    findings.unfit_columns += table.unfit
    if table.unfit:
        return
    if not table.count:
        findings.warnings.append(f"The table {name} gave no rows to check.")
    (check_view if table.own_answers else check_view_of)(engine, rules, name, findings)
    if table.own_answers:
        statements = {STORED_ANSWERS: table.own_answers}
    elif targets.deployed:
        statements = {targets.deployed.subject: targets.deployed.statement}
    else:
        statements = {
            form: exported(
                rules,
                engine.dialect,
                form,
                targets.columns,
                name,
                targets.where,
                targets.reasons,
                time,
            )
            for form in forms
            # The select does all that the view does, so one more pass would show nothing.
            if form != "view" or "select" not in forms
        }
    try:
        for subject, statement in statements.items():
            tally = findings.tally(engine.title, f"{subject} on {name}")
            try:
                check_statement(engine, statement, table, tally)
            except EngineError:
                # The engine may have stopped at a cell, which `predict` can name.
                table.read_all()
                raise
    except UnfitRows as error:
        findings.unfit_columns.append(str(error))
        return
    if rules.needs_order:
        return
    if (faults := table.load_faults(given)) is not None:
        findings.unfit_columns += faults
    elif given.labels:
        findings.notes.append(f"DATA and {name} hold other rows, so each was checked on its own.")
