"""``rulebox predict``"""

import gzip
import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulebox.cli.model_options import ModelOptions, open_model, reads_models
from rulebox.cli.options import Data, Model, Output, Time
from rulebox.cli.table_options import open_data, reads_tables
from rulebox.cli.terminal import note, progress
from rulebox.files.read_options import ReadOptions
from rulebox.files.writing import check_target, write_whole
from rulebox.measure.statistics import imitation_remarks
from rulebox.report.wording import task_words
from rulebox.rules import InputError, counted, printable_lines, reason_remarks

if TYPE_CHECKING:
    from rulebox.files.tables.predictions import Predictions

_PARQUET = (".parquet", ".pq")
_NOT_WRITTEN = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".zip")


@reads_tables
@reads_models
def predict(
    model: Model,
    data: Data,
    output: Output = None,
    *,
    time: Time = None,
    opening: ModelOptions,
    reading: ReadOptions,
) -> None:
    """Label every row of a table, and say why each rejected row was rejected.

    Writes every input row and column, then rulebox_accepted (0 or 1), rulebox_label, rulebox_rule
    (the deciding rule, or the nearest), rulebox_reason and rulebox_margin (0 or more exactly when
    accepted). A forest, booster or plane adds rulebox_score, and rulebox_source_score if its
    library reports it in other units, such as a probability. A regressor gives rulebox_value in
    place of a label, a rule and a margin. Rules with an alarm add rulebox_alarm. The output is CSV,
    unless FILE ends in .parquet or .tsv; .gz compresses text.

    \b
    Examples:
      rulebox predict model.pkl today.csv
      rulebox predict model.pkl sensors/ -o scored.parquet
      rulebox predict model.pkl --db plant.db --table readings --where "line = 'A'"
      rulebox predict tree.pkl parts.xlsx --sheet March --features width,height
    """
    from rulebox.files.tables.predictions import Predictions

    output = None if output == Path("-") else output
    if output is not None:
        check_target(output, [model, data.file, *opening.files])
        if output.suffix.lower() in _NOT_WRITTEN:
            raise InputError(f"predict writes CSV or Parquet; end {output} in .csv or .parquet")
    rules = open_model(model, opening, data, reading)
    with open_data(data, reading) as table:
        predictions = Predictions(table, rules, time)
        if output is None:
            _print(predictions)
        else:
            with write_whole(output, [model, data.file]) as partial:
                _write(predictions, partial, output.name.lower())
    for remark in imitation_remarks(rules):
        note(remark)
    rejected = predictions.reasons.total()
    counts = task_words(rules).counts.format(f"{table.rows - rejected:,}", f"{rejected:,}")
    note(
        f"{counted(table.rows, 'row')}: {counts}." + ("" if output is None else f" Wrote {output}")
    )
    if predictions.alarms is not None:
        note(f"An alarm stands on {counted(int(predictions.alarms.sum()), 'row')}.")
    for reason, rows in predictions.reasons.most_common(1):
        note(f"Most common reason ({counted(rows, 'row')}): {reason}")
        for remark in reason_remarks(rules):
            note(remark)


class _Screen(io.BufferedIOBase):
    """A terminal would obey the control characters in a cell."""

    def write(self, lines: Any) -> int:
        return sys.stdout.write(printable_lines(bytes(lines).decode()))


def _print(predictions: "Predictions") -> None:
    # A bar would be drawn over rows that go to the same terminal.
    if sys.stdout.isatty():
        predictions.write_csv(_Screen(), ",", lambda done, total: None)
        return
    with progress("Predicting") as advance:
        predictions.write_csv(sys.stdout.buffer, ",", advance)


def _write(predictions: "Predictions", path: Path, name: str) -> None:
    delimiter = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    with progress("Predicting") as advance, path.open("wb") as file:
        if name.endswith(_PARQUET):
            predictions.write_parquet(file, advance)
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as zipped:
                predictions.write_csv(zipped, delimiter, advance)
        else:
            predictions.write_csv(file, delimiter, advance)
