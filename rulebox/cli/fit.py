"""``rulebox fit``"""

import pickle
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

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
from rulebox.evaluation.advice import BREAK, LeftOut, MissedRelation, ShorterRules
from rulebox.files.read_options import ReadOptions
from rulebox.files.writing import check_target, write_whole
from rulebox.learn.calibration import rows_needed
from rulebox.report.wording import task_words
from rulebox.rules import (
    Acceptance,
    Coverage,
    InputError,
    RuleSet,
    Value,
    counted,
    listed,
    printable,
    value_text,
    with_same_evidence,
)

_WIDTH = 100
_HIGHER_COVERAGES = (0.95, 0.99, 0.999, 0.9999, 0.99999, 0.999999)
_ALARM_BASE = 100_000
_MOST_GROUPS = 20

_NOT_MODEL_FILES = (".csv", ".html", ".parquet", ".py", ".sql", ".tsv", ".xlsx")
_MOST_ROWS_ON_A_TERMINAL = 200


def model_text(rules: RuleSet) -> str:
    features = counted(len(rules.input_features), "feature")
    if rules.windows:
        features += f" and {counted(len(rules.windows), 'window')}"
    if rules.rules[0].region.norm is None:
        # As in the budget of --max-conditions, one that several rules share counts once.
        conditions = counted(len(rules.conditions), "condition")
        size = f"{counted(len(rules), 'rule')} with {conditions}, on {features}"
    else:
        size = f"{counted(len(rules), 'rule')}, each one condition on a distance over {features}"
    return _paragraph(f"{rules.provenance.method} learned {size}.", *rules.provenance.notes)


def checks_text(rules: RuleSet, model: Path) -> str:
    lines = [
        f"{number:>3}. {printable(check.sentence)} ({check.broken:,})"
        for number, check in enumerate(rules.checks, start=1)
    ]
    if any(check.broken for check in rules.checks):
        lines.append(f"Such rows are often errors. List them with: rulebox explain {model} DATA")
    found = counted(len(rules.checks), "check")
    return _paragraph(f"It found {found} (in brackets, the training rows that break each):", *lines)


def coverage_text(rules: RuleSet) -> str:
    coverage = rules.provenance.coverage
    if coverage is None:
        return _paragraph(
            "These rules were not calibrated to a coverage, so the share of new rows that they "
            "accept is not known. Measure it with: rulebox evaluate"
        )
    kind = task_words(rules).rows_to_accept
    noun = "rejections" if rules.alarm else "alarms"
    alarms, fewest, most = (
        round(_ALARM_BASE * (1 - share))
        for share in (coverage.estimate, coverage.high, coverage.low)
    )
    return _paragraph(
        f"Coverage: {100 * coverage.requested:g}% was asked for; "
        f"{_acceptance(coverage, coverage.noun)}.",
        *_shares(coverage.by_class, coverage),
        *_by_group(rules, coverage),
        *_by_block(coverage),
        f"Expect about {alarms:,} false {noun} ({fewest:,} to {most:,}) "
        f"per {_ALARM_BASE:,} {kind}.",
        *_false_incidents(coverage),
        *_higher_coverage(coverage),
    )


def _false_incidents(coverage: Coverage) -> list[str]:
    """An incident is an unbroken alarm. The interval is the exact one for a Poisson count."""
    from scipy.special import gammaincinv

    if (found := coverage.false_incidents) is None:
        return []
    low = gammaincinv(found.count, 0.025) if found.count else 0.0
    counts = found.count, low, gammaincinv(found.count + 1, 0.975)
    scale, per = _ALARM_BASE / coverage.rows, f"per {_ALARM_BASE:,} rows"
    if found.weeks is not None:
        scale, per = 1 / found.weeks, "a week"
    rate, fewest, most = (f"{float(f'{count * scale:.2g}'):,.10g}" for count in counts)
    return [
        f"Expect about {rate} false incidents {per} ({fewest} to {most}): the later rows had "
        f"{counted(found.count, 'unbroken alarm')}."
    ]


def _by_group(rules: RuleSet, coverage: Coverage) -> list[str]:
    worst = sorted(coverage.by_group, key=lambda each: each.estimate)[:_MOST_GROUPS]
    shown = [each for each in coverage.by_group if each in worst]
    which = f"the {len(shown)} lowest" if len(shown) < len(coverage.by_group) else "each value"
    return (
        [f"For {which} of {' / '.join(rules.selectors)}:", *_shares(shown, coverage)]
        if shown
        else []
    )


def _by_block(coverage: Coverage) -> list[str]:
    if not coverage.by_block:
        return []
    return [
        "Each block of time was tried on rules learned from the rows before it:",
        *_by_class(
            [
                (each.label, f"{each.estimate:6.1%} of {counted(each.rows, 'row')} accepted")
                for each in coverage.by_block
            ]
        ),
        "The interval allows for rows that resemble their neighbours.",
    ]


def _shares(shares: Sequence[Acceptance], coverage: Coverage) -> list[str]:
    return _by_class([(each.label, _acceptance(each, coverage.noun)) for each in shares])


def _acceptance(share: Acceptance | Coverage, noun: str) -> str:
    return (
        f"{share.estimate:.1%} of {counted(share.rows, noun)} accepted "
        f"(95% interval {share.low:.1%} to {share.high:.1%})"
    )


def _higher_coverage(coverage: Coverage) -> list[str]:
    higher = [share for share in _HIGHER_COVERAGES if share > coverage.requested][:2]
    needs = [f"{100 * share:g}% needs at least {rows_needed(share):,}" for share in higher]
    if not needs:
        return []
    return [f"A higher coverage needs rows to calibrate on: {', and '.join(needs)}."]


def shorter_rules_text(shorter: ShorterRules) -> str:
    return _paragraph(
        f"--max-conditions {shorter.budget} would check {counted(shorter.features, 'feature')}, "
        f"and catch {shorter.caught:.0%} of synthetic faults where these rules catch "
        f"{shorter.caught_now:.0%}."
    )


def missed_relation_text(missed: MissedRelation) -> str:
    return _paragraph(
        f"--relations would help: the rows keep {printable(missed.formula)} within a band. Of "
        f"rows moved {BREAK} of its standard deviations, these rules accept {missed.accepted:.0%}, "
        f"and rules with relations {missed.accepted_with_relations:.0%}."
    )


def known_outliers_text(rejected: NDArray[np.bool_]) -> str:
    if not len(rejected):
        return _paragraph("Every row is of the target class, so there were no known outliers.")
    return _paragraph(
        f"Known outliers: {rejected.sum():,} of {len(rejected):,} rejected "
        f"({rejected.mean():.1%}). These are training rows; rulebox evaluate tests on new ones."
    )


def left_out_text(rejections: Sequence[LeftOut]) -> str:
    if not rejections:
        return _paragraph(
            "Coverage says nothing about catching the unknown, and no class could be left out "
            "to try that."
        )
    mean = np.mean([each.rejected / each.rows for each in rejections])
    shares = [
        (each.label, f"{each.rejected / each.rows:.1%} of {counted(each.rows, 'row')} rejected")
        for each in rejections
    ]
    return _paragraph(
        f"Unknown classes: when a class is left out of training, on average {mean:.1%} of it "
        "is rejected.",
        *_by_class(shares),
    )


def set_aside_text(names: Sequence[object], id_column: str | None, most: int | None) -> str:
    """List rows by their key, or by their number below the header."""
    shown = ", ".join(printable(str(name)) for name in names[:most])
    if most is not None and len(names) > most:
        shown += f" and {len(names) - most:,} more; send the output to a file to list them all"
    by = "row number" if id_column is None else printable(id_column)
    return _paragraph(f"Set aside as suspect: {counted(len(names), 'row')}, by {by}:", f"  {shown}")


def _by_class(lines: Sequence[tuple[Value, str]]) -> list[str]:
    labels = [printable(value_text(label)) for label, _ in lines]
    width = max(map(len, labels), default=0)
    return [f"  {label:<{width}}  {text}" for label, (_, text) in zip(labels, lines, strict=True)]


def _paragraph(*lines: str) -> str:
    wrapper = textwrap.TextWrapper(
        _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n" + "\n".join(map(wrapper.fill, lines))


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
    from rulebox.evaluation.advice import left_out_rejections, missed_relation, try_shorter_rules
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
    if rules.checks:
        say(checks_text(rules, output))
    say(coverage_text(rules))
    normal, classes, normal_times = rows.columns, rows.labels, times
    if classes is not None and rows.target is not None:
        kept = classes == rows.target
        normal, classes = normal.take(kept), None
        normal_times = None if times is None else times[kept]
    with progress("Trying shorter rules"):
        # Its synthetic faults, and those that try relations, are single rows.
        shorter = None if window else try_shorter_rules(estimator, normal, classes, normal_times)
    if shorter:
        say(shorter_rules_text(shorter))
    if not window and not getattr(estimator, "relations", True):
        with progress("Trying relations"):
            missed = missed_relation(estimator, normal, classes, normal_times)
        if missed:
            say(missed_relation_text(missed))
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
    if len(set_aside := getattr(estimator, "set_aside_", ())):
        names = rows.positions + 1 if rows.ids is None else rows.ids
        most = _MOST_ROWS_ON_A_TERMINAL if sys.stdout.isatty() else None
        say(set_aside_text(names[set_aside].tolist(), id, most))
    note(f"\nWrote {output}. Read its rules with: rulebox explain {output}")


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
