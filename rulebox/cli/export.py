"""``rulebox export``: the rules as SQL, a Python module or a rule file."""

from typing import Annotated, Literal

import typer

from rulebox.cli import sql_options
from rulebox.cli.model_options import ModelOptions, open_model, reads_models
from rulebox.cli.options import Model, Output
from rulebox.cli.terminal import deliver, note
from rulebox.rules import InputError


@reads_models
def export(
    model: Model,
    *,
    to: Annotated[
        Literal["sql", "python", "json"],
        typer.Option("--to", help="SQL, a Python module or a rule file."),
    ],
    dialect: sql_options.Dialect = None,
    form: sql_options.Form = None,
    table: sql_options.Table = None,
    column: sql_options.Column = None,
    where: sql_options.Where = None,
    reasons: sql_options.Reasons = False,
    opening: ModelOptions,
    output: Output = None,
) -> None:
    """Write the rules as SQL, Python or JSON that gives the model's answer on every row.

    \b
    Examples:
      rulebox export model.pkl --to sql --dialect postgres -o filter.sql
      rulebox export model.pkl --to sql --dialect duckdb --form select --table lab.parts --reasons
      rulebox export model.pkl --to python -o rules.py
    """
    from rulebox.export import reading_warnings, to_python, to_sql
    from rulebox.rules import encode_rules

    if to != "sql":
        sql_only = {"dialect": dialect, "form": form, "table": table, "column": column}
        for name, value in (sql_only | {"where": where, "reasons": reasons}).items():
            if value:
                raise InputError(f"--{name} applies only to --to sql; leave it out")
        write = to_python if to == "python" else encode_rules
        deliver(write(rules := open_model(model, opening)), output, [model])
        for warning in reading_warnings(rules) if to == "python" else ():
            note(warning)
        return
    if dialect is None:
        raise InputError(
            "SQL needs --dialect, because one engine's quotes are another's strings; "
            f"choose {sql_options.DIALECTS}"
        )
    rules = open_model(model, opening)
    sql = to_sql(
        rules,
        dialect=dialect,
        form=form or "where",
        table=table,
        columns=sql_options.column_map(column, rules),
        where=where,
        reasons=reasons,
    )
    deliver(sql, output, [model])
    for warning in reading_warnings(rules):
        note(warning)
    if form is None and len(rules.labels) > 1:
        passes = "nearly every row" if rules.provenance.task == "closed-set" else "every class"
        note(f"Note: this filter passes {passes}. For each row's class, add --form select.")
