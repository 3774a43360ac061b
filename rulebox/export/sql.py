"""A rule set as SQL that gives the model's answer on every row."""

import re
from collections import defaultdict
from collections.abc import Mapping

from rulebox.export.dialects import Dialect, dialect_named
from rulebox.export.source_text import heading
from rulebox.export.sql_layout import block, chain, comment, finished, verbatim
from rulebox.export.sql_names import column_names, qualified, quoted, table_parts
from rulebox.export.sql_printer import Printer
from rulebox.export.sql_query import scoring_query
from rulebox.export.steps import walk
from rulebox.rules import InputError, RuleSet, evaluator, listed, require_rule_set, rules_hash
from rulebox.rules import expression as ex

FORMS = {
    "where": "true for the rows that the rules accept",
    "outliers": "true for the rows that the rules reject, those with NULLs included",
    "select": "every row with its answer",
    "view": "a view of every row with its answer",
}
FILTERS = ("where", "outliers")
VIEW_SUFFIX = "_scored"

_MOST_COMMON_RANGES = 32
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
) -> str:
    """Write the rules as SQL that agrees with ``rules.predict`` on every row.

    Parameters
    ----------
    rules : RuleSet
    dialect : {"sqlite", "duckdb", "postgres", "mysql", "spark"}
        ``"mysql"`` also serves MariaDB.
    form : {"where", "outliers", "select", "view"}
        ``"where"`` is a predicate for the accepted rows, and ``"outliers"`` one for all the rest.
        ``"select"`` returns every column of ``table``, ``rulebox_accepted`` (0 or 1) and
        ``rulebox_label``. ``"view"`` creates that query as ``<table>_scored``.
    table : str, optional
        The table that a select or a view reads, as ``table`` or ``schema.table``.
    columns : mapping, optional
        The column of each feature that has another name in the database.
    where : str, optional
        A SQL condition that restricts the rows before they are scored. It is copied as it is, so
        it must not come from untrusted input.
    reasons : bool
        Add ``rulebox_rule`` and ``rulebox_reason`` to a select or a view.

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
    _check_options(form, table, where, reasons)
    names = column_names(rules, engine, columns)
    added = 0 if form in FILTERS else 4 if reasons else 2
    _check_width(len(set(names.values())) + added, engine)
    references = {feature: verbatim(quoted(name, engine)) for feature, name in names.items()}
    # On a line of its own, a comment at the end of the condition swallows nothing.
    restriction = None if where is None else block("(", verbatim(where.strip()))
    if table is None or form in FILTERS:
        body = _filter(rules, engine, references, form, restriction)
    else:
        *schema, name = table_parts(table)
        source = verbatim(qualified([*schema, name], engine))
        if restriction:
            source = block("(", f"SELECT * FROM {source}\nWHERE {restriction}")
        body = scoring_query(rules, engine, references, source, reasons)
        if form == "view":
            view = verbatim(qualified([*schema, name + VIEW_SUFFIX], engine))
            # A database drops the comments of a view, but keeps this test, which always holds.
            mark = f"WHERE '{_VIEW_MARK}{rules_hash(rules)}' IS NOT NULL"
            body = f"CREATE VIEW {view} AS\n{body}\n{mark};"
    header = [*heading(rules), f"For {engine.title}, form {form}: {FORMS[form]}."]
    if engine.advice and len(body) > _LONG_SQL:
        header.append(engine.advice)
    return _within_size(finished("\n".join([*map(comment, header), body])), engine)


def hash_in_view(definition: str) -> str | None:
    """The hash of the rule set that a view was made from, given the SQL that a database keeps."""
    found: list[str] = re.findall(f"'{_VIEW_MARK}([0-9a-f]{{64}})'", definition)
    return found[-1] if found else None


def check_form(form: str) -> None:
    if form not in FORMS:
        raise InputError(f"there is no SQL form {form!r}; choose one of {listed(FORMS)}")


def _check_options(form: str, table: str | None, where: str | None, reasons: bool) -> None:
    check_form(form)
    if form in FILTERS and reasons:
        raise InputError(f"the form {form} has no columns for reasons; use select or view")
    if form not in FILTERS and table is None:
        raise InputError(f"the form {form} reads a table; name it with --table (table= in Python)")
    if where is not None and not where.strip():
        raise InputError("the where condition is empty; give one or leave the option out")


def _check_width(columns: int, dialect: Dialect) -> None:
    if dialect.most_columns is not None and columns > dialect.most_columns:
        raise InputError(
            f"the SQL needs {columns:,} columns, and the limit in {dialect.title} is "
            f"{dialect.most_columns:,}; use fewer features, or the dialect duckdb or spark"
        )


def _filter(
    rules: RuleSet, dialect: Dialect, columns: Mapping[str, str], form: str, restriction: str | None
) -> str:
    accepts = evaluator(rules).program.accepts
    printer = Printer(rules, dialect, columns, [accepts])
    test = printer.value(accepts)
    most = dialect.most_planned_conditions
    if form == "outliers":
        # NOT would lose the rows for which the test is NULL.
        test = f"({test} IS NOT TRUE)"
    elif most is not None and _conditions(accepts) > most:
        ranges = [*map(printer.value, _common_ranges(rules))]
        opening = f"( {comment('These ranges hold every rule, and only let the engine skip data.')}"
        test = chain("AND", [*ranges, f"{test} IS TRUE"], opening if ranges else "(")
    return chain("AND", [restriction, test]) if restriction else test


def _common_ranges(rules: RuleSet) -> list[ex.Between]:
    """For a few features that every box needs, a range that holds all of its intervals."""
    found: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for region in evaluator(rules).program.regions:
        for test in region.tests.values():
            if isinstance(test, ex.Between):
                found[test.feature].append((test.low, test.high))
    return [
        ex.Between(name, min(low for low, _ in pairs), max(high for _, high in pairs))
        for name, pairs in found.items()
        if len(pairs) == len(rules)
    ][:_MOST_COMMON_RANGES]


def _conditions(test: ex.Expression) -> int:
    return sum(isinstance(node, ex.Between | ex.InSet | ex.IsMissing) for node in walk([test]))


def _within_size(sql: str, dialect: Dialect) -> str:
    if dialect.most_bytes is not None and (size := len(sql.encode())) > dialect.most_bytes:
        raise InputError(
            f"the SQL is {size:,} bytes long, and the limit in {dialect.title} is "
            f"{dialect.most_bytes:,}; use fewer rules or features, or the dialect duckdb or spark"
        )
    return sql
