"""``rulebox imitate``"""

from typing import Annotated

import typer

from rulebox.cli.fit import check_model_name, save_model
from rulebox.cli.options import Data, Id, Ignore, RequiredOutput, Seed, Use
from rulebox.cli.table_options import AsCategory, AsNumber, Sample, open_data, reads_tables
from rulebox.cli.terminal import note, progress, say
from rulebox.files.read_options import ReadOptions
from rulebox.files.writing import check_target
from rulebox.rules import Note, only_notes


@reads_tables
def imitate(
    data: Data,
    *,
    predictions: Annotated[
        str,
        typer.Option(metavar="COL", help="The column with the model's class for each row."),
    ],
    output: RequiredOutput,
    ignore: Ignore = None,
    use: Use = None,
    id: Id = None,
    category: AsCategory = None,
    number: AsNumber = None,
    max_conditions: Annotated[
        int | None,
        typer.Option(
            min=1, max=200, metavar="N", help="The most conditions in all rules. [default: 20]"
        ),
    ] = None,
    sample: Sample = None,
    seed: Seed = 0,
    reading: ReadOptions,
) -> None:
    """Fit short rules to the saved predictions of a model that rulebox cannot open.

    The rules are an imitation, and every output says so. A fifth of the rows is held out, to
    measure how often they agree with the model. Leave out, with --ignore, each column that the
    model was not given, above all the true label and the model's score.

    \b
    Examples:
      rulebox imitate scored.csv --predictions decision --ignore outcome -o imitation.json
      rulebox imitate scored.csv --predictions flag --max-conditions 8 -o imitation.json
    """
    check_model_name(output, "imitate")
    check_target(output, [data.file])

    from rulebox.files.tables.training import read_training
    from rulebox.learn.imitation import imitation_of
    from rulebox.report.describe.model import imitation_text

    with open_data(data, reading, sample=sample, seed=seed) as table, progress("Reading"):
        rows = read_training(
            table,
            label=predictions,
            id=id,
            use=use,
            ignore=ignore,
            categories=category,
            numbers=number,
            sample=sample,
            seed=seed,
            label_option="--predictions",
        )
    say("\n".join(rows.summary) + "\n")
    with progress("Learning"):
        rules = imitation_of(rows.columns, rows.labels, max_conditions)
    rules = rows.with_tidying(rules)
    save_model(rules, output)

    assert rows.labels is not None
    names = rows.positions + 1 if rows.ids is None else rows.ids
    say(imitation_text(rules, rows.columns, rows.labels, names, id))
    for sentence in only_notes(rules.provenance.notes, Note.GIVEAWAY):
        note(f"\nWarning: {sentence}")
    note(f"\nWrote {output}. Read its rules with: rulebox explain {output}")
