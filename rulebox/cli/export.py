"""``rulebox export``: the rules as SQL, dbt macros, a Python module or a rule file."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from rulebox.cli import options
from rulebox.cli.model_options import ModelOptions, open_model, reads_models
from rulebox.cli.table_options import reads_cells
from rulebox.cli.terminal import deliver, note
from rulebox.files.read_options import ReadOptions
from rulebox.files.writing import write_whole
from rulebox.report.wording import task_words
from rulebox.rules import InputError, listed, reason_remarks

# The targets that each option serves.
_SERVES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("dialect", "column", "reasons", "probability", "time"), ("sql", "dbt")),
    **dict.fromkeys(("form", "table", "where"), ("sql",)),
    "name": ("dbt",),
}


@reads_cells
@reads_models
def export(
    model: options.Model,
    *,
    to: Annotated[
        Literal["sql", "dbt", "python", "polars", "json"],
        typer.Option("--to", help="SQL, dbt macros, a plain or Polars module, or a rule file."),
    ],
    dialect: options.Dialect = None,
    form: Annotated[
        str | None,
        typer.Option(
            "--form",
            metavar="FORM",
            help=f"{options.FORMS}. To run in your engine: self-check (tries those on hard "
            "rows) or column-check (judges the types of --table). [default: where]",
        ),
    ] = None,
    table: options.Table = None,
    column: options.Column = None,
    where: options.Where = None,
    reasons: options.Reasons = False,
    probability: Annotated[
        bool, typer.Option("--probability", help="Add the second class's probability to the query.")
    ] = False,
    time: options.Time = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="What dbt's macros start with. [default: rules]"
        ),
    ] = None,
    opening: ModelOptions,
    reading: ReadOptions,
    output: options.Output = None,
) -> None:
    """Write the rules as code that gives the model's answer on every row.

    \b
    Examples:
      rulebox export model.pkl --to sql --dialect postgres -o filter.sql
      rulebox export model.pkl --to sql --dialect duckdb --form select --table lab.parts --reasons
      rulebox export model.pkl --to sql --dialect snowflake --form self-check -o check.sql
      rulebox export model.pkl --to dbt --dialect bigquery --name parts -o my_dbt_project
      rulebox export model.pkl --to python -o rules.py
    """
    from rulebox.export.dbt import to_dbt
    from rulebox.export.polars import to_polars
    from rulebox.export.python import to_python
    from rulebox.export.source_text import reading_remarks
    from rulebox.export.sql.column_check import invites_conversion
    from rulebox.export.sql.dialects import dialect_named
    from rulebox.export.sql.forms import CHECKS, FILTERS, not_run, to_sql
    from rulebox.rules import encode_rules

    given = {"dialect": dialect, "form": form, "table": table, "column": column, "where": where}
    added = {"reasons": reasons, "probability": probability, "name": name, "time": time}
    for option, value in (given | added).items():
        if value and to not in _SERVES[option]:
            targets = " or ".join(_SERVES[option])
            raise InputError(f"--{option} applies only to --to {targets}; leave it out")
    if opening.reference is None and reading != ReadOptions():
        raise InputError("export reads no table but --reference; leave out the options for reading")
    if to not in ("sql", "dbt"):
        write = {"python": to_python, "polars": to_polars, "json": encode_rules}[to]
        rules = open_model(model, opening, None, reading)
        deliver(write(rules), output, [model, *opening.files])
        for remark in reading_remarks(rules) if to != "json" else ():
            note(remark)
        return
    if dialect is None:
        raise InputError(
            "SQL needs --dialect, because one engine's quotes are another's strings; "
            f"choose {options.DIALECTS}"
        )
    rules = open_model(model, opening, None, reading)
    # A filter has no columns, and is given these options only so that it carries the same hash.
    has_columns = to == "dbt" or form not in (*FILTERS, "column-check")
    reasons = reasons or (opening.asks_for_reasons and has_columns)
    for remark in reason_remarks(rules) if reasons else ():
        note(remark)
    columns = options.column_map(column, rules)
    if to == "dbt":
        files = to_dbt(
            rules,
            dialect=dialect,
            name=name or "rules",
            columns=columns,
            reasons=reasons,
            probability=probability,
            time=time,
        )
        _write_into_project(files, output, model)
    else:
        sql = to_sql(
            rules,
            dialect=dialect,
            form=form or "where",
            table=table,
            columns=columns,
            where=where,
            reasons=reasons,
            probability=probability,
            time=time,
        )
        deliver(sql, output, [model, *opening.files], hashed=True)
    if (engine := dialect_named(dialect)).unproven and form not in CHECKS:
        check = "dbt build runs the self-check" if to == "dbt" else "Run --form self-check"
        note(f"Note: {not_run(engine)} {check} there.")
    for remark in reading_remarks(rules):
        note(remark)
    for feature in (each.name for each in rules.used_features):
        if invites_conversion(categories := sorted(rules.text_categories.get(feature, ()))):
            note(
                f"Note: store {columns.get(feature, feature)!r} as text. A loader that guesses "
                f"types, as DuckDB's does, would change {listed(categories)}, and the SQL needs "
                "them as they are spelt."
            )
    if to == "sql" and output and (form or "where") in FILTERS:
        note("It is a condition. Run it as: SELECT * FROM your_table WHERE <the file's text>")
    if to == "sql" and form is None and (words := task_words(rules)).filter_passes:
        note(
            f"Note: this filter passes {words.filter_passes}. For each row's {words.answer}, add "
            "--form select."
        )


def _write_into_project(files: Mapping[str, str], project: Path | None, model: Path) -> None:
    if project is None or not (project / "dbt_project.yml").is_file():
        raise InputError(
            "--to dbt writes into a project; give -o the folder of its dbt_project.yml"
        )
    # No file is replaced until all are written: new macros must not stand beside an old test.
    with ExitStack() as stack:
        for name, text in files.items():
            (project / name).parent.mkdir(exist_ok=True)
            partial = stack.enter_context(write_whole(project / name, [model]))
            partial.write_text(text, encoding="utf-8", newline="\n")
    for name in files:
        note(f"Wrote {project / name}")
