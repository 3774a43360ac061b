"""``rulebox diff``: what changed between two models."""

from pathlib import Path
from typing import Annotated

import typer

from rulebox.cli.model_options import ModelOptions, open_in_full, reads_models
from rulebox.cli.options import Everything, Format, Id, Label, OptionalData, Target
from rulebox.cli.table_options import open_data, reads_tables
from rulebox.cli.terminal import deliver, say
from rulebox.files.read_options import ReadOptions
from rulebox.files.writing import check_target
from rulebox.rules import InputError, printable_lines


@reads_tables
@reads_models
def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The earlier model or rule file.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The later one.")],
    data: OptionalData = None,
    *,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Write the change report, as HTML."),
    ] = None,
    label: Label = None,
    target: Target = None,
    id: Id = None,
    everything: Everything = False,
    format: Format = "text",
    opening: ModelOptions,
    reading: ReadOptions,
) -> None:
    """Show the rules added, removed and moved and, with DATA, the rows whose answer flips.

    With --label it says whether false alarms and missed faults got better or worse.
    Exits with 1 if the models differ, and with 0 if they answer every possible row alike.

    \b
    Examples:
      rulebox diff march.pkl april.pkl
      rulebox diff march.pkl april.pkl may.csv --label status -o change.html
      rulebox diff deployed.json candidate.pkl parts.csv --id serial --format markdown
    """
    from rulebox.files.tables.rows import read_rows
    from rulebox.report.blocks import render
    from rulebox.report.change import compare_models, comparison_record, error_blocks
    from rulebox.report.describe.differences import diff_blocks
    from rulebox.report.describe.json_output import diff_json
    from rulebox.report.describe.rows import RowNames
    from rulebox.report.evidence import SourceFile

    for option, name in {"--id": id, "--label": label}.items():
        if data is None and name is not None:
            raise InputError(f"{option} needs a table: rulebox diff OLD NEW DATA {option} ...")
    if target is not None and label is None:
        raise InputError("--target is a value of the label column; name that with --label")
    inputs = [old, new, data.file if data else None, *opening.files]
    as_page = output is not None and format == "text"
    if output is not None:
        check_target(output, inputs)
    before = open_in_full(old, opening, data, reading).rules
    after, reference, _ = open_in_full(new, opening, data, reading)
    rows, names, data_file = None, RowNames(), []
    if data is not None:
        # Read for each model, since the two may take one column as a number and as a category.
        with open_data(data, reading) as table:
            rows = (
                read_rows(table, before, id=id, label=label, all_features=True),
                read_rows(table, after, label=label, all_features=True),
            )
            data_file = [SourceFile.of_table(table)] if as_page else []
        names = RowNames(id, rows[0].ids)
    comparison = compare_models(before, after, rows, target, reference)
    if as_page:
        from rulebox.report.change import change_html, headline

        files = [SourceFile.of(old), SourceFile.of(new), *data_file]
        deliver(change_html(comparison, names, files), output, inputs)
        say(render([f"{headline(comparison)[1]}.", *error_blocks(comparison)], "text"))
    elif format == "json":
        deliver(
            "".join(
                diff_json(before, after, comparison.diff, names, comparison_record(comparison))
            ),
            output,
        )
    else:
        blocks = diff_blocks(before, after, comparison.diff, names, everything=everything)
        deliver(printable_lines(render([*blocks, *error_blocks(comparison)], format)), output)
    raise typer.Exit(int(comparison.diff.differs))
