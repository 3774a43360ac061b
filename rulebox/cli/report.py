"""``rulebox report``: the audit report, as one HTML file."""

import gc
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rulebox.cli import options
from rulebox.cli.model_options import ModelOptions, open_in_full, reads_models
from rulebox.cli.table_options import open_data, reads_tables
from rulebox.cli.terminal import deliver, note, progress
from rulebox.files.read_options import ReadOptions
from rulebox.files.writing import check_target
from rulebox.rules import InputError

if TYPE_CHECKING:
    from rulebox.measure.rows import Rows

_FAILED = 1


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """A report builds millions of lasting objects, which the collector would walk over and over."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@reads_tables
@reads_models
@_collecting_seldom()
def report(
    model: options.Model,
    data: options.OptionalData = None,
    *,
    output: options.RequiredOutput,
    label: options.Label = None,
    target: options.Target = None,
    group: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL[:CUT,CUT]",
            help="Compare the values of this column, or its bands between cuts. Repeat for each.",
        ),
    ] = None,
    time: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Chart the rejection rate over these dates or times."),
    ] = None,
    every: Annotated[
        Literal["day", "week", "month"] | None,
        typer.Option(help="The period of that chart. [default: one that suits the span]"),
    ] = None,
    min_detection: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", help="The share of the faults, and of each class, that must be found."
        ),
    ] = None,
    fail_on: Annotated[
        Literal["warning", "failure"] | None,
        typer.Option(help="Exit 1 if there is a finding of this level or worse."),
    ] = None,
    findings_file: Annotated[
        Path | None,
        typer.Option("--findings", metavar="FILE", help="Write the verdict and findings as JSON."),
    ] = None,
    id: options.Id = None,
    fixed: options.Fixed = None,
    only_up: options.OnlyUp = None,
    only_down: options.OnlyDown = None,
    predictions: options.Predictions = None,
    about: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A TOML file of title, owner, purpose, excluded_uses."),
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The report's title.")] = None,
    owner: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Who answers for the model.")
    ] = None,
    purpose: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the model is for.")
    ] = None,
    excluded_uses: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="What it must not be used for. Repeat for each."),
    ] = None,
    dialect: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help=f"The SQL to show: {options.DIALECTS}. Repeat for each. "
            "[default: sqlite and duckdb]",
        ),
    ] = None,
    form: Annotated[
        str | None,
        typer.Option(
            "--form",
            metavar="FORM",
            help="where, outliers, select or view. "
            "[default: where for one label and no score, else select]",
        ),
    ] = None,
    table: options.Table = None,
    column: options.Column = None,
    reasons: options.Reasons = False,
    db: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Verify in this database too. Without DATA, read --table.",
        ),
    ] = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="With --db, a condition that picks the rows.")
    ] = None,
    no_rows: Annotated[
        bool, typer.Option("--no-rows", help="Keep individual records out of the report.")
    ] = False,
    no_lime: Annotated[bool, typer.Option("--no-lime", help="Skip the LIME comparison.")] = False,
    seed: options.Seed = 0,
    opening: ModelOptions,
    reading: ReadOptions,
) -> None:
    """Write an audit report for a reviewer, as one HTML file.

    It counts every row of DATA and draws a sample. It also verifies the SQL and Python that it
    shows; if they fail, the report says so and the command exits 1.

    \b
    Examples:
      rulebox report model.pkl -o audit.html
      rulebox report model.pkl test.csv --label species -o audit.html
      rulebox report model.pkl loans.csv --label risk --group region --no-rows -o audit.html
      rulebox report model.pkl test.csv --label ok --group age:30,50 --fail-on warning -o a.html
      rulebox report model.pkl spring.csv --time taken --every week -o audit.html
      rulebox report model.pkl --about about.toml --dialect postgres -o audit.html
    """
    from rulebox.audit import gather_evidence
    from rulebox.explain.changes import change_limits
    from rulebox.export.sql.forms import FILTERS
    from rulebox.files.tables.rows import stream_rows
    from rulebox.measure.groups import Grouping
    from rulebox.report.evidence import About, ReportOptions, SourceFile, SqlChoice, read_about
    from rulebox.report.findings import judge
    from rulebox.report.page import headline, report_html
    from rulebox.report.verdict import findings_of, reaches, verdict_record

    columns = {"label": label, "id": id, "predictions": predictions, "time": time}
    for option, name in (columns | {"group": group[0] if group else None}).items():
        if name is not None and data is None:
            raise InputError(f"--{option} names a column of DATA; give that table after MODEL")
    if target is not None and label is None:
        raise InputError("--target is a value of the label column; name that with --label")
    if min_detection is not None and label is None:
        raise InputError("--min-detection is judged on labelled rows; name the column with --label")
    if every is not None and time is None:
        raise InputError("--every is the period of a chart over time; name the column with --time")
    if where is not None and None in (db, table):
        raise InputError("--where restricts a table; name that with --db and --table")
    inputs = [model, data.file if data else None, about, options.database_file(db), *opening.files]
    check_target(output, inputs)
    if findings_file is not None:
        check_target(findings_file, inputs)
        if findings_file.resolve() == output.resolve():
            raise InputError("--findings and -o name the same file; give each its own")
    stated = About() if about is None else read_about(about)
    rules, reference, arguments = open_in_full(model, opening, data, reading)
    asked = ReportOptions(
        about=About(
            title or stated.title,
            owner or stated.owner,
            purpose or stated.purpose,
            tuple(excluded_uses or ()) or stated.excluded_uses,
        ),
        sql=SqlChoice(
            dialects=dialect or (),
            form=form,
            table=table,
            columns=options.column_map(column, rules) or None,
            reasons=reasons or (opening.asks_for_reasons and form not in FILTERS),
            db=db,
            where=where,
            time=time,
        ),
        target=target,
        min_detection=min_detection,
        every=every,
        limits=change_limits(rules, fixed, only_up, only_down),
        reference=reference,
        opening=arguments,
        id_name=id,
        private=no_rows,
        lime=not no_lime,
        seed=seed,
    )
    if data is None:
        with progress("Verifying"):
            evidence = gather_evidence(rules, None, asked)
    else:
        opened = open_data(data, reading, columns=asked.sql.columns)
        with opened as source, progress("Counting and verifying") as advance:
            groups = tuple(Grouping.parse(text, source.names) for text in group or ())
            asked = replace(asked, groups=groups)
            numeric = {each.column: bool(each.cuts) for each in groups}
            batches = stream_rows(source, rules, all_features=True, groups=numeric, **columns)
            evidence = gather_evidence(rules, _watched(batches, source.rows, advance), asked)
            evidence = replace(evidence, data_file=SourceFile.of_table(source))
    evidence = replace(evidence, model_file=SourceFile.of(model))
    with progress("Writing the report") as advance:
        html = report_html(evidence, advance)
    deliver(html, output, inputs)
    judgements = judge(evidence)
    found = findings_of(judgements)
    if findings_file is not None:
        deliver(json.dumps(verdict_record(judgements), indent=2) + "\n", findings_file, inputs)
    for finding in found:
        note(f"{finding.level.capitalize()}: {finding.title}.")
    note(f"{headline(evidence, judgements).title}.")
    if not evidence.verification.passed or (fail_on and reaches(found, fail_on)):
        raise typer.Exit(_FAILED)


def _watched(
    batches: Iterable["Rows"], total: int, advance: Callable[[int, int], None]
) -> Iterator["Rows"]:
    for rows in batches:
        yield rows
        advance(int(rows.positions[-1]) + 1 if len(rows.positions) else 0, total)
