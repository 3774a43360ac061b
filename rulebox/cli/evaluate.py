"""``rulebox evaluate``"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rulebox.cli.methods import (
    METHODS,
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
from rulebox.cli.options import Data, Id, Ignore, Output, Seed, Target, Use
from rulebox.cli.table_options import AsCategory, AsNumber, Sample, open_data, reads_tables
from rulebox.cli.terminal import deliver, note, progress
from rulebox.files.read_options import ReadOptions
from rulebox.files.writing import check_target, write_whole
from rulebox.rules import InputError

if TYPE_CHECKING:
    from rulebox.evaluation.results import Evaluation


_PLOT_FORMATS = (".png", ".svg", ".pdf")


@reads_tables
def evaluate(
    data: Data,
    *,
    label: Annotated[str, typer.Option(metavar="COL", help="The column with each row's class.")],
    target: Target = None,
    id: Id = None,
    use: Use = None,
    ignore: Ignore = None,
    category: AsCategory = None,
    number: AsNumber = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="box, sphere, density-box or galaxy. Repeat for each; all that suit unless given.",
        ),
    ] = None,
    openness: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The share of classes to leave out; 0.5 unless given."),
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(min=2, max=100, metavar="N", help="Folds in each draw; 5 unless given."),
    ] = None,
    draws: Annotated[
        int,
        typer.Option(min=1, max=1000, metavar="N", help="Draws of the classes or rows that train."),
    ] = 10,
    known_outliers: Annotated[
        int, typer.Option(min=0, metavar="N", help="With --target, let training see N other rows.")
    ] = 0,
    coverage: CoverageOption = None,
    max_rules: MaxRules = None,
    max_conditions: MaxConditions = None,
    relations: Relations = False,
    derive: Derive = None,
    contamination: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Set aside this share of suspect rows.")
    ] = None,
    by: By = None,
    time: Time = None,
    window: WindowOption = None,
    alarm: Alarm = None,
    limit: Limit = None,
    param: Param = None,
    format: Annotated[Literal["text", "json"], typer.Option(help="A table, or JSON.")] = "text",
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the results: .png, .svg or .pdf.")
    ] = None,
    output: Output = None,
    sample: Sample = None,
    seed: Seed = 0,
    reading: ReadOptions,
) -> None:
    """Compare methods on your table, beside standard baselines.

    Without --target, some classes are left out of training, and should come back as unknown.
    With --target, half of that class trains; the other half should be accepted, and every other
    row rejected. With --time, earlier rows train and later ones test. All methods see the same
    splits.

    \b
    Examples:
      rulebox evaluate wine.csv --label cultivar --plot methods.png
      rulebox evaluate parts.csv --label status --target ok --known-outliers 20
      rulebox evaluate parts.csv --label status --method box --max-rules 2 --format json
    """
    one_class = target is not None
    if one_class and (openness is not None or (folds is not None and time is None)):
        raise InputError("--openness and --folds leave classes out; give them without --target")
    if known_outliers and not one_class:
        raise InputError("--known-outliers is for one normal class; name it with --target")
    check_sample(sample, window is not None or alarm is not None)
    _check_outputs(data.file, output, plot)
    make = partial(
        make_estimator,
        one_class=one_class,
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
    )
    estimators = {name: make(name) for name in method} if method else _suitable(make, one_class)

    from rulebox.evaluation import protocols
    from rulebox.evaluation.results import evaluation_json, evaluation_text
    from rulebox.files.tables.training import read_training

    with open_data(data, reading, sample=sample, seed=seed) as table, progress("Reading"):
        if by is not None:
            category = [*(category or ()), *by]
            for estimator in estimators.values():
                estimator.set_params(by=by_parameter(table, by))
        rows = read_training(
            table,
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
            for_checks=any(getattr(each, "checks", False) is True for each in estimators.values()),
        )
    note("\n".join(rows.summary))
    run = partial(
        protocols.evaluate,
        X=rows.columns,
        y=rows.labels,
        target=rows.target,
        openness=0.5 if openness is None else openness,
        n_splits=folds or 5,
        n_draws=draws,
        known_outliers=known_outliers,
        time=rows.times,
        random_state=seed,
    )
    result = _run_what_can(run, estimators, asked=method or ())
    deliver(evaluation_json(result) if format == "json" else evaluation_text(result), output)
    if plot is not None:
        _save_plot(result, plot)


def _check_outputs(data: Path | None, output: Path | None, plot: Path | None) -> None:
    if plot is not None and plot.suffix.lower() not in _PLOT_FORMATS:
        raise InputError(f"--plot {plot}: end the name in .png, .svg or .pdf")
    if plot is not None and output is not None and plot.resolve() == output.resolve():
        raise InputError(f"--plot and -o both name {plot}; give each its own file")
    for path in (output, plot):
        if path is not None:
            check_target(path, [data])


def _suitable(make: Callable[[str], Any], one_class: bool) -> dict[str, Any]:
    """Every method for this protocol that can honour the options."""
    estimators, refusals = {}, {}
    for name, (detector, classifier) in METHODS.items():
        if detector if one_class else classifier:
            try:
                estimators[name] = make(name)
            except InputError as refusal:
                refusals[name] = refusal
    if not estimators:
        raise next(iter(refusals.values()))
    for name, reason in refusals.items():
        note(f"Note: skipped {name}: {reason}")
    return estimators


def _run_what_can(
    run: Callable[..., "Evaluation"], estimators: dict[str, Any], asked: Sequence[str]
) -> "Evaluation":
    """Start again without any method that refuses the table, unless it was asked for by name."""
    from rulebox.evaluation.protocols import MethodError

    while True:
        try:
            with progress("Evaluating") as advance:
                return run(estimators, progress=advance)
        except MethodError as refusal:
            if refusal.method in asked or len(estimators) == 1:
                raise
            note(f"Note: skipped {refusal}")
            del estimators[refusal.method]


def _save_plot(result: "Evaluation", path: Path) -> None:
    from rulebox.report.figures.charts import save_evaluation

    with write_whole(path) as partial_file:
        save_evaluation(result, partial_file, path.suffix[1:].lower())
    note(f"Wrote {path}")
