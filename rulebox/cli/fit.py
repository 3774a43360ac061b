"""``rulebox fit``"""

import pickle
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import replace

from rulebox.cli.methods import (
    By,
    Coverage,
    Derive,
    Limit,
    MaxConditions,
    MaxRules,
    Param,
    Relations,
    Time,
    make_estimator,
    parsed_derive,
    parsed_limits,
)
from rulebox.cli.options import Id, Ignore, Label, OptionalData, RequiredOutput, Seed, Target, Use
from rulebox.cli.table_options import (
    AsCategory,
    AsNumber,
    ReadOptions,
    Sample,
    database_file,
    open_data,
    open_database,
    reads_tables,
)
from rulebox.cli.terminal import note, progress, say
from rulebox.files import check_target, write_whole
from rulebox.rules import InputError, Reading, RuleSet

_NOT_MODEL_FILES = (".csv", ".html", ".parquet", ".py", ".sql", ".tsv", ".xlsx")
_MOST_ROWS_ON_A_TERMINAL = 200


@reads_tables
def fit(
    data: OptionalData = None,
    *,
    output: RequiredOutput,
    db: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Read --table from this database, in place of DATA."),
    ] = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --db, the table or schema.table.")
    ] = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="With --db, a condition that picks the rows.")
    ] = None,
    label: Label = None,
    target: Target = None,
    id: Id = None,
    use: Use = None,
    ignore: Ignore = None,
    category: AsCategory = None,
    number: AsNumber = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="box, sphere, density-box or galaxy.")
    ] = "box",
    coverage: Coverage = None,
    max_rules: MaxRules = None,
    max_conditions: MaxConditions = None,
    relations: Relations = False,
    derive: Derive = None,
    contamination: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Set aside this share of suspect rows, and list them."),
    ] = None,
    by: By = None,
    time: Time = None,
    limit: Limit = None,
    param: Param = None,
    sample: Sample = None,
    seed: Seed = 0,
    reading: ReadOptions,
) -> None:
    """Learn rules from a table.

    Without --label, every row is normal. With --label, each class is learned and the rest is
    unknown. With --target too, that class is normal and the other rows are known outliers.
    The output is a pickled estimator, or a rule file if its name ends in .json.

    \b
    Examples:
      rulebox fit good-parts.csv -o model.pkl --coverage 0.99 --limit width=9.5:10.5
      rulebox fit parts.csv --label status --target ok -o model.pkl
      rulebox fit pumps.csv --relations --derive 'power = torque * rpm' -o model.pkl
      rulebox fit readings.csv --time taken --by machine -o model.pkl
      rulebox fit wine.csv --label cultivar --method sphere -o rules.json
      rulebox fit --db postgresql://reader@localhost/plant --table readings -o model.pkl
    """
    check_model_name(output, "fit")
    if db is not None and table is not None and data is None:
        opening = open_database(db, table, where, sample, seed, reading)
    elif data is not None and (db, table, where) == (None, None, None):
        opening = open_data(data, reading)
    else:
        raise InputError(
            "give either a table file as DATA, or --db URL with --table NAME; "
            "--where goes with those two"
        )
    check_target(output, [data, database_file(db)])
    estimator = make_estimator(
        method,
        one_class=label is None or target is not None,
        seed=seed,
        params=param or (),
        coverage=coverage,
        max_rules=max_rules,
        max_conditions=max_conditions,
        relations=relations or None,
        derive=parsed_derive(derive),
        contamination=contamination,
        limits=parsed_limits(limit),
        by=by,
    )

    from rulebox.cli import fit_summary
    from rulebox.convert import to_rules
    from rulebox.files.tables import column_named, read_training
    from rulebox.learn import left_out_rejections, missed_relation

    with opening as source, progress("Reading"):
        if by is not None:
            estimator.set_params(by=column_named(source, by, "--by").name)
            category = [*(category or ()), by]
        rows = read_training(
            source,
            label=label,
            target=target,
            id=id,
            time=time,
            use=use,
            ignore=ignore,
            categories=category,
            numbers=number,
            sample=sample,
            seed=seed,
        )
    say("\n".join(rows.summary))
    with progress("Learning"):
        train(estimator, rows.columns, rows.labels, rows.target, rows.times)
    estimator.rules_ = remembering(estimator.rules_, rows.reading)
    rules = to_rules(estimator)
    save_model(estimator, output)

    say(fit_summary.model_text(rules))
    say(fit_summary.coverage_text(rules))
    if not getattr(estimator, "relations", True):
        normal, classes, times = rows.columns, rows.labels, rows.times
        if classes is not None and rows.target is not None:
            kept = classes == rows.target
            normal, classes, times = normal.take(kept), None, None if times is None else times[kept]
        with progress("Trying relations"):
            missed = missed_relation(estimator, normal, classes, times)
        if missed:
            say(fit_summary.missed_relation_text(missed))
    if rows.labels is not None and rows.target is not None:
        outliers = rows.columns.take(rows.labels != rows.target)
        say(fit_summary.known_outliers_text(~rules.accepts(outliers)))
    elif rows.labels is not None:
        with progress("Leaving classes out") as advance:
            rejections = left_out_rejections(
                estimator, rows.columns, rows.labels, advance, rows.times
            )
        say(fit_summary.left_out_text(rejections))
    if len(set_aside := getattr(estimator, "set_aside_", ())):
        names = rows.positions + 1 if rows.ids is None else rows.ids
        most = _MOST_ROWS_ON_A_TERMINAL if sys.stdout.isatty() else None
        say(fit_summary.set_aside_text(names[set_aside].tolist(), id, most))
    note(f"\nWrote {output}. Read its rules with: rulebox explain {output}")


def train(estimator: Any, X: Any, labels: Any = None, target: Any = None, time: Any = None) -> None:
    """Fit as the options say: on all rows, on every class, or on the target class."""
    from rulebox.learn import rename_normal

    if target is None:
        estimator.fit(X, labels, time=time)
    else:
        estimator.fit(X, is_outlier=labels != target, time=time)
        estimator.rules_ = rename_normal(estimator.rules_, target)


def remembering(rules: RuleSet, reading: Reading | None) -> RuleSet:
    notes = rules.provenance.notes
    if str(reading or ""):
        notes += (f"In table files, {reading}.",)
    return replace(rules, provenance=replace(rules.provenance, notes=notes, reading=reading))


def check_model_name(output: Path, command: str) -> None:
    if output.suffix.lower() in _NOT_MODEL_FILES:
        raise InputError(
            f"{command} writes a model, so end -o in .pkl or .json, not {output.suffix}; "
            "export, predict and report make the other files from it"
        )


def save_model(model: Any, path: Path) -> None:
    """``model`` is an estimator or a rule set."""
    from rulebox.files.models import save_rules

    if path.suffix.lower() == ".json":
        save_rules(getattr(model, "rules_", model), path)
    else:
        with write_whole(path) as partial:
            partial.write_bytes(pickle.dumps(model, protocol=5))
