"""What to run in each database: hard rows, the rows given, or a stored table."""

import math
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from rulebox.engine.columns import Columns, columns_for
from rulebox.export.hard_rows.rows import Trial
from rulebox.export.hard_rows.space import HUGE
from rulebox.export.sql.dialect import column_names, table_parts
from rulebox.export.sql.dialects import DIALECTS
from rulebox.export.sql.forms import FORMS
from rulebox.export.sql.query import ANSWERS
from rulebox.files.databases.column_types import lost_categories, type_problem, type_warning
from rulebox.files.databases.connect import LOCAL_ENGINES, SERVERS, connect
from rulebox.files.databases.engine import Batch, Engine, EngineError
from rulebox.rules import (
    MAX_WHOLE_CATEGORY,
    Categories,
    Feature,
    InputError,
    Interval,
    RuleSet,
    listed,
)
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

EMBEDDED = ("sqlite", "duckdb")
STORED_ANSWERS = "stored answers"
_MOST_ADDED_VALUES = 100


class StoredTable:
    def __init__(
        self, engine: Engine, rules: RuleSet, name: str, names: Mapping[str, str], where: str | None
    ) -> None:
        self._rules = rules
        self._name = name
        restriction = f"(\n{where}\n) AND " if where else ""
        self._from_where = f"FROM {engine.table(table_parts(name))} WHERE {restriction}"
        declared = engine.declared_columns(name)
        self.warnings = _checked_columns(engine, rules, name, names, declared)
        self.unfit = _unfit_columns(engine, rules, names, declared)
        self._key = engine.primary_key(table_parts(name)) or _likely_key(declared, names.values())
        self.own_answers = self._answers_query(engine, declared, names)
        values = [_widened(engine, f, names[f.name]) for f in rules.used_features]
        self._values = ", ".join([*values, *map(engine.column, self._key)]) or "1"
        counting = f"SELECT count(*) {self._from_where}1 = 1"
        self.count: int = engine.rows(counting)[0][0]

    def _answers_query(
        self, engine: Engine, declared: Collection[str], names: Mapping[str, str]
    ) -> Statement | None:
        """For an installed view or a table of results, what reads the answers that it holds."""
        answers = [name for name in ANSWERS if name in map(str.lower, declared)]
        if not answers:
            return None
        # A table loaded from a CSV file has NULL where the reason is empty.
        picked = [f"coalesce({a}, '') AS {a}" if a == "rulebox_reason" else a for a in answers]
        picked += map(engine.column, {n.lower(): n for n in (*self._key, *names.values())}.values())
        return Statement("select", f"SELECT {', '.join(picked)} {self._from_where}1 = 1")

    def select(self, answers: Sequence[str], query: str) -> str:
        return f"SELECT {', '.join(answers)}, {self._values} FROM (\n{query}\n) AS scored"

    def split(self, engine: Engine, predicate: str) -> Iterator[tuple[Trial, bool]]:
        query = f"SELECT {self._values} {self._from_where}"
        for ending, passes in (("", True), (" IS NOT TRUE", False)):
            for batch in engine.batches(f"{query}(\n{predicate}\n){ending}"):
                yield self.identified(batch), passes

    def identified(self, keys: Batch) -> Trial:
        given = {
            feature.name: [
                row[at] if feature.category_type == "text" else _number(row[at]) for row in keys
            ]
            for at, feature in enumerate(self._rules.used_features)
        }
        columns = columns_for(self._rules, given) if given else Columns({}, len(keys))
        shown = [
            [f"{key}={row[at]}" for row in keys] for at, key in enumerate(self._key, len(given))
        ]
        origins = [f"{self._name}, {', '.join(key)}" for key in zip(*shown, strict=True)]
        return Trial.of(self._rules, columns, origins or [f"a row of {self._name}"] * len(keys))


def _likely_key(declared: Collection[str], features: Collection[str]) -> list[str]:
    """Views and imported files declare no key: take a column named id, or else the first other."""
    taken = {*map(str.lower, features), *ANSWERS}
    others = [name for name in declared if name.lower() not in taken]
    return ([name for name in others if name.lower() == "id"] or others)[:1]


def _unfit_columns(
    engine: Engine, rules: RuleSet, names: Mapping[str, str], declared: Mapping[str, str]
) -> list[str]:
    """On such a column the SQL and the rules agree, and both miss rows that the model accepts."""
    named = {f.name: dict[str, None]() for f in rules.used_features if f.category_type == "text"}
    for condition in rules.conditions:
        if isinstance(condition, Categories) and condition.feature in named:
            named[condition.feature] |= dict.fromkeys(map(str, condition.values))
    types = {name.lower(): kind for name, kind in declared.items()} | dict(declared)
    kinds = {f: types.get(names[f], types[names[f].lower()]) for f in named}
    return [
        f"The column {names[feature]!r} is {kind}, which cannot hold {listed(lost)}. Load it as "
        "text."
        for feature, kind in kinds.items()
        if (lost := lost_categories(engine.dialect, kind, named[feature]))
    ]


def _checked_columns(
    engine: Engine,
    rules: RuleSet,
    table: str,
    names: Mapping[str, str],
    declared: Mapping[str, str],
) -> list[str]:
    """Refuse a table that the SQL cannot run on, and give the warnings about one that it can."""
    # Only PostgreSQL minds the case of a quoted name.
    fold = str if engine.dialect == "postgres" else str.lower
    types = {fold(name): kind for name, kind in declared.items()}
    if absent := [name for name in names.values() if fold(name) not in types]:
        raise InputError(
            f"the table {table} has no column {listed(absent)}; it has {listed(declared)}. "
            "Map a feature to its column with --column FEATURE=COLUMN (columns= in Python)"
        )
    huge = _with_huge_bounds(rules)
    warned: dict[tuple[str, str], list[str]] = {}
    for feature in rules.used_features:
        name = names[feature.name]
        kind = types[fold(name)]
        if problem := type_problem(engine.dialect, feature, kind):
            raise InputError(f"the column {name!r} of {table} is {kind}, but {problem}")
        if warning := type_warning(engine.dialect, feature, kind, feature.name in huge):
            warned.setdefault((kind, warning), []).append(name)
    return [
        f"{listed(columns)} {'is' if len(columns) == 1 else 'are'} {kind}. {warning}"
        for (kind, warning), columns in warned.items()
    ]


def _with_huge_bounds(rules: RuleSet) -> set[str]:
    """Only beside such a bound does it matter that an engine compares integers unrounded."""
    return {
        interval.feature
        for interval in rules.conditions
        if isinstance(interval, Interval)
        and any(
            MAX_WHOLE_CATEGORY <= abs(bound or 0) < HUGE for bound in (interval.low, interval.high)
        )
    }


def _widened(engine: Engine, feature: Feature, name: str) -> str:
    """Drivers return a float32 5.1 as 5.1, which is not the value that the engine compares."""
    cast = {"text": engine.as_text, "boolean": "{0}"}.get(feature.category_type or "")
    return (cast or engine.as_double).format(engine.column(name))


def _number(value: Any) -> float:
    """A SQLite column can hold text such as NA, which a table file would give as missing."""
    if isinstance(value, bytes) and len(value) == 1:  # MySQL's BIT(1).
        return value[0]
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


@dataclass(frozen=True, kw_only=True)
class Targets:
    """The options of `verify_exports` that say where SQL runs."""

    engines: Sequence[str] | None = None
    db: str | os.PathLike[str] | None = None
    table: str | None = None
    columns: Mapping[str, str] | None = None
    where: str | None = None
    deployed: Deployed | None = None
    forms: Collection[str] = tuple(FORMS)
    reasons: bool = True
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


def statements_for(
    engine: Engine, rules: RuleSet, targets: Targets, findings: Findings
) -> dict[str, Statement]:
    """What to run on the trial rows, by subject."""
    if deployed := targets.deployed:
        column_names(rules, DIALECTS[engine.dialect], targets.columns)
        return {deployed.subject: deployed.on_trial_rows(targets.where)}
    statements, refused = {}, dict[str, list[str]]()
    for form in targets.forms:
        try:
            statements[form] = exported(
                rules, engine.dialect, form, targets.columns, reasons=targets.reasons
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
        usual = exported(rules, engine.dialect, form, targets.columns).literals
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
                names = column_names(trial.rules, DIALECTS[engine.dialect], targets.columns)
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
    engine: Engine, rules: RuleSet, forms: Collection[str], targets: Targets, findings: Findings
) -> None:
    """``forms`` are those that the engine can hold."""
    if (name := targets.table) is None:
        return
    if targets.db is None:
        findings.notes.append(f"The table {name} was not read; to check its rows too, add --db.")
        return
    names = column_names(rules, DIALECTS[engine.dialect], targets.columns)
    table = StoredTable(engine, rules, name, names, targets.where)
    findings.warnings += table.warnings
    findings.unfit_columns += table.unfit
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
                rules, engine.dialect, form, targets.columns, name, targets.where, targets.reasons
            )
            for form in forms
            # The select does all that the view does, so one more pass would show nothing.
            if form != "view" or "select" not in forms
        }
    for subject, statement in statements.items():
        tally = findings.tally(engine.title, f"{subject} on {name}")
        check_statement(engine, statement, table, tally)
