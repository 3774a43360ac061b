"""``rulebox imitate``"""

from typing import Annotated

import typer
from msgspec.structs import replace

from rulebox.cli.fit import check_model_name, remembering, save_model
from rulebox.cli.options import Data, Id, Ignore, RequiredOutput, Seed, Use
from rulebox.cli.table_options import AsCategory, AsNumber, Sample, open_data, reads_tables
from rulebox.cli.terminal import note, progress, say
from rulebox.files.read_options import ReadOptions
from rulebox.files.writing import check_target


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
    check_target(output, [data])

    from rulebox.files.tables.training import read_training
    from rulebox.learn.imitation import imitation_of
    from rulebox.report.describe.imitation import differing_rows
    from rulebox.report.describe.model import model_text

    with open_data(data, reading) as table, progress("Reading"):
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
        rules, giveaways = imitation_of(rows.columns, rows.labels, max_conditions)
    rules = remembering(rules, rows.reading)
    save_model(rules, output)

    notes = tuple(text for text in rules.provenance.notes if text not in giveaways)
    say(
        model_text(
            replace(rules, provenance=replace(rules.provenance, notes=notes)), importance=False
        )
    )
    differ = rules.predict(rows.columns) != rows.labels
    names = (rows.positions + 1 if rows.ids is None else rows.ids)[differ].tolist()
    say(f"\n{differing_rows(names, id, len(differ))}")
    for sentence in giveaways:
        note(f"\nWarning: {sentence}")
    note(f"\nWrote {output}. Read its rules with: rulebox explain {output}")
