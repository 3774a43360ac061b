"""``rulebox fit``"""

import pickle
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rulebox.cli.fit_summary import (
    checks_text,
    coverage_text,
    known_outliers_text,
    left_out_text,
    missed_relation_text,
    model_text,
    notes_text,
    set_aside_text,
    shorter_rules_text,
)
from rulebox.cli.methods import (
    Alarm,
    By,
    CoverageOption,
    Derive,
    Limit,
    MaxConditions,
    MaxRules,
    Param,
    Relations,
    Time,
    WindowOption,
    by_parameter,
    check_sample,
    make_estimator,
    parsed_alarm,
    parsed_derive,
    parsed_limits,
)
from rulebox.cli.options import Data, Id, Ignore, Label, RequiredOutput, Seed, Target, Use
from rulebox.cli.table_options import (
    AsCategory,
    AsNumber,
    Sample,
    open_data,
    reads_tables,
)
from rulebox.cli.terminal import note, progress, say
from rulebox.engine.evaluator import evaluator
from rulebox.files.read_options import ReadOptions
from rulebox.files.writing import check_target, write_whole
from rulebox.rules import InputError, listed, with_same_evidence

if TYPE_CHECKING:
    from rulebox.files.tables.training import TrainingRows

_NOT_MODEL_FILES = (".csv", ".html", ".parquet", ".py", ".sql", ".tsv", ".xlsx")
_MOST_ROWS_ON_A_TERMINAL = 200


@reads_tables
def fit(
    data: Data,
    *,
    output: RequiredOutput,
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
    coverage: CoverageOption = None,
    max_rules: MaxRules = None,
    max_conditions: MaxConditions = None,
    no_checks: Annotated[
        bool,
        typer.Option("--no-checks", help="Find no sums, signs, value sets or orders of dates."),
    ] = False,
    relations: Relations = False,
    derive: Derive = None,
    contamination: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Set aside this share of suspect rows, and list them."),
    ] = None,
    by: By = None,
    time: Time = None,
    window: WindowOption = None,
    alarm: Alarm = None,
    independent: Annotated[
        bool,
        typer.Option(
            "--independent",
            help="Ignore that rows resemble their neighbours.",
        ),
    ] = False,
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
      rulebox fit readings.csv --time taken --window 10 --alarm 2/3 -o model.pkl
      rulebox fit wine.csv --label cultivar --method sphere -o rules.json
      rulebox fit --db postgresql://reader@localhost/plant --table readings -o model.pkl
    """
    check_model_name(output, "fit")
    if independent and time is not None:
        raise InputError("--time says that rows depend on their order, so leave out --independent")
    check_target(output, [data.file])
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
        window=window,
        alarm=parsed_alarm(alarm),
        independent=independent or None,
    )
    if no_checks and hasattr(estimator, "checks"):
        estimator.set_params(checks=False)

    # --param can set them too.
    window = getattr(estimator, "window", None)
    needs_order = window is not None or getattr(estimator, "alarm", None) is not None
    if needs_order and time is None and data.path is None:
        raise InputError("a database keeps rows in no order; name the time column with --time")
    check_sample(sample, needs_order)

    from rulebox.convert.converters import to_rules
    from rulebox.evaluation.advice import left_out_rejections
    from rulebox.files.tables.table import column_named
    from rulebox.files.tables.training import read_dates, read_training
    from rulebox.learn.training import Dates

    with open_data(data, reading, sample=sample, seed=seed) as source, progress("Reading"):
        if by is not None:
            estimator.set_params(by=by_parameter(source, by))
            category = [*(category or ()), *by]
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
            for_checks=getattr(estimator, "checks", False) is True,
        )
        times: Any = rows.times
        if times is None and not getattr(estimator, "independent", True):
            times = Dates(read_dates(source, rows))
            if needs_order and times.columns:
                raise InputError(
                    "windows and alarms follow the time of the rows; name its column with --time, "
                    f"such as {listed(times.columns)}"
                )
        time_names = tuple(column_named(source, name, "--time").name for name in time or ())
    say("\n".join(rows.summary))
    with progress("Learning"):
        train(estimator, rows.columns, rows.labels, rows.target, times)
    estimator.rules_ = rows.with_tidying(estimator.rules_)
    if needs_order:
        estimator.rules_ = with_same_evidence(estimator.rules_, time=time_names)
    rules = to_rules(estimator)
    save_model(estimator, output)

    say(model_text(rules))
    say(coverage_text(rules))
    if rows.labels is not None and rows.target is not None:
        whole = (
            evaluator(rules).add_windows(rows.columns, [] if time is None else [times])
            if window
            else rows.columns
        )
        outliers = whole.take(rows.labels != rows.target)
        say(known_outliers_text(~rules.accepts(outliers)))
    elif rows.labels is not None:
        with progress("Leaving classes out") as advance:
            rejections = left_out_rejections(estimator, rows.columns, rows.labels, advance, times)
        say(left_out_text(rejections))
    if rules.provenance.notes:
        say(notes_text(rules))
    if rules.checks:
        say(checks_text(rules, output))
    # The synthetic faults that try other settings are single rows.
    if not window:
        _advise(estimator, rows, times)
    if len(set_aside := getattr(estimator, "set_aside_", ())):
        names = rows.positions + 1 if rows.ids is None else rows.ids
        most = _MOST_ROWS_ON_A_TERMINAL if sys.stdout.isatty() else None
        say(set_aside_text(names[set_aside].tolist(), id, most))
    note(f"\nWrote {output}. Read its rules with: rulebox explain {output}")


def _advise(estimator: Any, rows: "TrainingRows", times: Any) -> None:
    from rulebox.evaluation.advice import missed_relation, try_shorter_rules

    normal, classes = rows.columns, rows.labels
    if classes is not None and rows.target is not None:
        kept = classes == rows.target
        normal, classes, times = normal.take(kept), None, None if times is None else times[kept]
    with progress("Trying shorter rules"):
        shorter = try_shorter_rules(estimator, normal, classes, times)
    if shorter:
        say(shorter_rules_text(shorter))
    if not getattr(estimator, "relations", True):
        with progress("Trying relations"):
            missed = missed_relation(estimator, normal, classes, times)
        if missed:
            say(missed_relation_text(missed))


def train(estimator: Any, X: Any, labels: Any = None, target: Any = None, time: Any = None) -> None:
    """Fit as the options say: on all rows, on every class, or on the target class."""
    from rulebox.learn.training import rename_normal

    if target is None:
        estimator.fit(X, labels, time=time)
    else:
        estimator.fit(X, is_outlier=labels != target, time=time)
        estimator.rules_ = rename_normal(estimator.rules_, target)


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
