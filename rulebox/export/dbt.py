"""A rule set as macros and tests for a dbt project."""

import re
from collections.abc import Mapping, Sequence

from rulebox.export.sql.dialect import check_statement, column_names, quoted, time_columns
from rulebox.export.sql.dialects import dialect_named
from rulebox.export.sql.forms import sql_header, to_sql
from rulebox.export.sql.query import predicate, scoring_query
from rulebox.export.sql.self_check import SelfCheck
from rulebox.export.sql.syntax import comment, finished, verbatim
from rulebox.rules import InputError, RuleSet, require_rule_set, rules_hash

_FILTER_MACROS = {"where": "accepts", "outliers": "outliers"}


def to_dbt(
    rules: RuleSet,
    *,
    dialect: str,
    name: str = "rules",
    columns: Mapping[str, str] | None = None,
    reasons: bool = False,
    probability: bool = False,
    time: str | Sequence[str] | None = None,
) -> dict[str, str]:
    """Write the rules as dbt macros, a generic test and a self-check.

    The macro ``NAME_score(relation)`` is a query that adds each row's answers. ``NAME_accepts()``
    and ``NAME_outliers()`` are predicates, and the generic test ``NAME_accepted`` lists the
    rejected rows of a model. A singular test tries the macros on hard rows in the warehouse.

    Parameters
    ----------
    rules : RuleSet
    dialect, columns, reasons, probability, time
        As in `to_sql`.
    name : str
        What the names of the macros start with.

    Returns
    -------
    dict
        The text of each file, by its path inside the project.
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise InputError(
            f"{name!r} cannot start the name of a macro; give --name (name= in Python) a letter, "
            "then letters, digits or underscores"
        )
    require_rule_set(rules)
    engine = dialect_named(dialect)
    order = time_columns(rules, time)
    names = column_names(rules, engine, columns, order)
    references = {feature: verbatim(quoted(column, engine)) for feature, column in names.items()}
    # Marks the places for Jinja in SQL that is yet to be escaped. No rule holds its own hash.
    mark, rows_mark = f"<{rules_hash(rules)}>", f"[{rules_hash(rules)}]"

    def scoring(relation: str) -> str:
        # dbt may give a relation an alias of its own.
        source = f"(SELECT * FROM {relation})"
        return scoring_query(rules, engine, references, source, reasons, probability, order)

    header = map(comment, sql_header(rules, engine, "select", probability))
    check_statement(query := finished("\n".join([*header, scoring(mark)])), engine)
    try:
        filters = {
            form: _escaped(to_sql(rules, dialect=dialect, form=form, columns=columns))
            for form in _FILTER_MACROS
        }
        tried = {form: predicate(rules, engine, references, form) for form in filters}
        rejected = f"{{{{ model }}}}\nWHERE {{{{ {name}_outliers() }}}}"
    except InputError as error:
        refusal = f"{{{{ exceptions.raise_compiler_error({str(error)!r}) }}}}"
        filters, tried = dict.fromkeys(_FILTER_MACROS, refusal), {}
        scored = f"(\n{{{{ {name}_score(model) }}}}\n){engine.alias}scored"
        rejected = f"{scored}\nWHERE rulebox_accepted = 0"
    macros = [
        _macro(f"{name}_score(relation)", _escaped(query).replace(mark, "{{ relation }}")),
        *(_macro(f"{name}_{_FILTER_MACROS[form]}()", sql) for form, sql in filters.items()),
        f"{{% test {name}_accepted(model) %}}\nSELECT * FROM {rejected}\n{{% endtest %}}\n",
    ]

    def marked_scoring(rows: str) -> str:
        return f"{mark}{scoring(f'{rows_mark}{rows}{engine.alias}rb_given{rows_mark}')}{mark}"

    # The check is sized with the SQL in it, which then gives way to calls of the macros.
    check = SelfCheck(rules, engine, references, reasons, probability, order).statement(
        {form: f"{mark}{sql}{mark}" for form, sql in tried.items()},
        marked_scoring,
        sql_header(rules, engine, "self-check"),
    )
    *pieces, scored_rows, end = _escaped(check).split(mark)
    rows = scored_rows.split(rows_mark)[1]
    calls = [f"{name}_{macro}()" for macro in _FILTER_MACROS.values()][: len(pieces) // 2]
    texts = zip(pieces[::2], [*calls, f"{name}_score(rows)"], strict=True)
    body = "".join(f"{text}{{{{ {call} }}}}" for text, call in texts) + end
    test = (
        f"{{% set rows %}}\n{rows}\n{{% endset %}}\n"
        f"SELECT * FROM (\n{body}\n){engine.alias}checked\nWHERE verdict <> 'PASS'\n"
    )
    return {
        f"macros/rulebox_{name}.sql": "\n".join(macros),
        f"tests/rulebox_{name}_self_check.sql": test,
    }


def _macro(signature: str, body: str) -> str:
    return f"{{% macro {signature} %}}\n{body}\n{{% endmacro %}}\n"


def _escaped(sql: str) -> str:
    """Jinja acts on braces, and turns a carriage return into a line feed."""
    return re.sub(r"[{\r]", lambda found: f"{{{{ {found[0]!r} }}}}", sql)
