"""A rule set as SQL that gives the model's answer on every row."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

from rulebox.engine.evaluator import evaluator
from rulebox.export.source_text import heading, unread_notation
from rulebox.export.sql.cells import stop_at_notation
from rulebox.export.sql.column_check import column_check
from rulebox.export.sql.dialect import (
    Dialect,
    as_stored,
    check_statement,
    check_width,
    column_names,
    qualified,
    quoted,
    table_parts,
    time_columns,
)
from rulebox.export.sql.dialects import dialect_named
from rulebox.export.sql.query import predicate, scoring_query
from rulebox.export.sql.self_check import SelfCheck
from rulebox.export.sql.syntax import block, chain, comment, finished, verbatim
from rulebox.rules import InputError, RuleSet, listed, require_rule_set, rules_hash

FORMS = {
    "where": "true for the rows that the rules accept",
    "outliers": "true for the rows that the rules reject, those with NULLs included",
    "select": "every row with its answer",
    "view": "a view of every row with its answer",
}
CHECKS = {
    "self-check": "whether this engine gives the rules' answers on hard rows",
    "column-check": "whether the type of each column suits the rules",
}
FILTERS = ("where", "outliers")
VIEW_SUFFIX = "_scored"

_LONG_SQL = 20_000
_VIEW_MARK = "rulebox rule set "


def to_sql(
    rules: RuleSet,
    *,
    dialect: str,
    form: str = "where",
    table: str | None = None,
    columns: Mapping[str, str] | None = None,
    where: str | None = None,
    reasons: bool = False,
    probability: bool = False,
    time: str | Sequence[str] | None = None,
) -> str:
    """Write the rules as SQL that agrees with ``rules.predict`` on every row.

    Parameters
    ----------
    rules : RuleSet
    dialect : str
        ``"sqlite"``, ``"duckdb"``, ``"postgres"``, ``"mysql"`` (also for MariaDB), ``"spark"``,
        ``"clickhouse"`` or ``"trino"``. rulebox has not been run on the engines of ``"athena"``,
        ``"bigquery"``, ``"databricks"``, ``"oracle"``, ``"redshift"``, ``"snowflake"`` and
        ``"sqlserver"``, so run the self-check there.
    form : {"where", "outliers", "select", "view", "self-check", "column-check"}
        ``"where"`` is a predicate for the accepted rows, and ``"outliers"`` one for all the rest.
        ``"select"`` returns every column of ``table``, ``rulebox_accepted`` (0 or 1) and
        ``rulebox_label``, and ``rulebox_score`` if the model has one. A regressor gives
        ``rulebox_value`` in place of a label.
        ``"view"`` creates that query as ``<table>_scored``.
        ``"self-check"`` is a read-only script that tries the others on hard rows that it holds,
        and ``"column-check"`` one that judges the type of each column of ``table``.
    table : str, optional
        The table that a select or a view reads, as ``table`` or ``schema.table``.
    columns : mapping, optional
        The column of each feature that has another name in the database.
    where : str, optional
        A SQL condition that restricts the rows before they are scored. It is copied as it is, so
        it must not come from untrusted input.
    reasons : bool
        Add ``rulebox_rule`` and ``rulebox_reason`` to a select, a view or a self-check. Rules with
        ``max_reasons`` also get ``rulebox_reason_2`` and so on.
    probability : bool
        Add ``rulebox_probability``, that of the second class, within the bound that the header
        states.
    time : str or sequence of str, optional
        The columns that order the rows, if the rules have windows or an alarm and do not know
        them. Such rules have no form where or outliers, and an alarm adds ``rulebox_alarm``.

    Returns
    -------
    str

    Raises
    ------
    ValueError
        If the engine would misread a name, or the rules are past one of its limits.

    Examples
    --------
    >>> query = "SELECT * FROM parts WHERE " + to_sql(rules, dialect="postgres")  # doctest: +SKIP
    """
    require_rule_set(rules)
    engine = dialect_named(dialect)
    _check_options(form, table, where, reasons or probability)
    order = () if form in (*FILTERS, "column-check") else time_columns(rules, time)
    names = column_names(rules, engine, columns, order)
    scores = reasons or probability or form in ("select", "view")
    added = len(evaluator(rules).program.answers(reasons, probability)) if scores else 0
    check_width(len(set(names.values())) + added, engine)
    references = {feature: verbatim(quoted(name, engine)) for feature, name in names.items()}
    header = sql_header(rules, engine, form, probability)
    if form == "self-check":
        try:
            filters = {each: predicate(rules, engine, references, each) for each in FILTERS}
        except InputError as error:
            filters = {}
            header.append(f"The forms where and outliers are not checked: {error}.")
        scoring = partial(
            scoring_query,
            rules,
            engine,
            references,
            reasons=reasons,
            probability=probability,
            time=order,
        )
        check = SelfCheck(rules, engine, references, reasons, probability, order)
        return check.script(filters, scoring, header)
    # On a line of its own, a comment at the end of the condition swallows nothing.
    restriction = None if where is None else block("(", verbatim(where.strip()))
    if table is None or form in FILTERS:
        body = predicate(rules, engine, references, form)
        # The stop costs a filter its indexes, so it is only there if training gave cause.
        if unread_notation(rules) and (stop := stop_at_notation(rules, engine, references, body)):
            body = block("(", stop)
        body = chain("AND", [restriction, body]) if restriction else body
    else:
        *schema, name = parts = table_parts(table, partial(as_stored, dialect=engine))
        source = verbatim(qualified(parts, engine))
        if restriction:
            source = block("(", f"SELECT * FROM {source}\nWHERE {restriction}")
        if form == "column-check":
            body = column_check(rules, engine, names, parts)
        else:
            body = scoring_query(rules, engine, references, source, reasons, probability, order)
            own = {feature: f"source.{column}" for feature, column in references.items()}
            tests = [stop] if (stop := stop_at_notation(rules, engine, own, "1", order)) else []
            if form == "view":
                # A database drops the comments of a view, but keeps this test, which always holds.
                tests.append(f"'{_VIEW_MARK}{rules_hash(rules)}' IS NOT NULL")
            if tests:
                body += "\nWHERE " + "\nAND ".join(tests)
        if form == "view":
            suffix = as_stored(VIEW_SUFFIX, engine) if name == name.upper() else VIEW_SUFFIX
            view = verbatim(qualified([*schema, name + suffix], engine))
            body = f"CREATE VIEW {view} AS\n{body};"
    if engine.advice and len(body) > _LONG_SQL:
        header.append(engine.advice)
    sql = finished("\n".join([*map(comment, header), body]))
    check_statement(sql, engine, is_view=form == "view")
    return sql


def sql_header(rules: RuleSet, dialect: Dialect, form: str, probability: bool = False) -> list[str]:
    lines = [*heading(rules), f"For {dialect.title}, form {form}: {(FORMS | CHECKS)[form]}."]
    program = evaluator(rules).program
    answers = program.answers(reasons=False, probability=probability) if form not in FILTERS else {}
    if probability:
        lines.append(f"rulebox_probability is that of the class {program.sums[-1].label!r}.")
    for name, bound in program.tolerances.items():
        if name in answers:
            lines.append(
                f"Engines round a power in their own ways, so rulebox_{name} may be off by "
                f"{bound:g}, or above 1 by that share. The other answers are exact."
            )
    if dialect.unproven:
        lines.append(not_run(dialect))
        if form in FORMS:
            lines.append("Before you rely on it, run the form self-check there.")
    return [*lines, *dialect.notes]


def not_run(dialect: Dialect) -> str:
    return f"rulebox has not been run on {dialect.title}: {dialect.unproven}."


def hash_in_view(definition: str) -> str | None:
    """The hash of the rule set that a view was made from, given the SQL that a database keeps."""
    found: list[str] = re.findall(f"'{_VIEW_MARK}([0-9a-f]{{64}})'", definition)
    return found[-1] if found else None


def check_form(form: str) -> None:
    """Refuse all but the forms that are deployed."""
    if form in CHECKS:
        raise InputError(f"the form {form} is a script to run in the engine; get it from export")
    if form not in FORMS:
        raise InputError(f"there is no SQL form {form!r}; choose one of {listed(FORMS)}")


def _check_options(form: str, table: str | None, where: str | None, reasons: bool) -> None:
    if form not in FORMS | CHECKS:
        raise InputError(f"there is no SQL form {form!r}; choose one of {listed(FORMS | CHECKS)}")
    if form in CHECKS and where is not None:
        raise InputError(f"the form {form} reads none of your rows; leave out --where")
    if form == "self-check" and table is not None:
        raise InputError(
            "the self-check holds its own rows; for a table, use the form column-check"
        )
    if form in (*FILTERS, "column-check") and reasons:
        raise InputError(
            f"the form {form} has no columns for reasons or a probability; use select or view"
        )
    if form not in (*FILTERS, "self-check") and table is None:
        raise InputError(f"the form {form} reads a table; name it with --table (table= in Python)")
    if where is not None and not where.strip():
        raise InputError("the where condition is empty; give one or leave the option out")
