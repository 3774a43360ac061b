"""The options that every command with a MODEL argument shares.

A command takes them as one parameter::

    @reads_models
    def export(model: Model, *, opening: ModelOptions) -> None:
        rules = open_model(model, opening)
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rulebox.cli.options import Data, option_group
from rulebox.cli.table_options import list_columns, open_data
from rulebox.cli.terminal import note
from rulebox.files.read_options import ReadOptions
from rulebox.rules import InputError

if TYPE_CHECKING:
    from rulebox.rules import RuleSet


@dataclass(frozen=True)
class ModelOptions:
    features: str | None = None
    key: str | None = None
    cutoff: float | None = None
    adverse: str | None = None
    before: list[Path] | None = None
    zeros_missing: bool = False
    reference: Path | None = None
    max_reasons: int | None = None
    reason_texts: Path | None = None

    @property
    def asks_for_reasons(self) -> bool:
        return self.max_reasons is not None or self.reason_texts is not None

    @property
    def files(self) -> list[Path]:
        """The files that are read besides MODEL, which no output may replace."""
        return [path for path in (*(self.before or ()), self.reference, self.reason_texts) if path]


reads_models = option_group(
    "opening",
    ModelOptions,
    {
        "features": ("A,B,C", "Name the columns of a model fitted on an array."),
        "key": ("NAME", "The model's entry in a saved dict, or its steps in order: scaler,model."),
        "cutoff": ("X", "Move the threshold of a model that has a score."),
        "adverse": ("LABEL", "Treat this class as a rejection, with reasons."),
        "before": ("FILE", "A saved step that rows pass first, such as a scaler. Repeat for each."),
        "zeros_missing": ("", "For XGBoost fitted on a sparse matrix: a zero is missing."),
        "reference": ("DATA", "Typical rows. A score's reasons are measured from their average."),
        "max_reasons": ("N", "Give a rejected row up to N reasons, from 1 to 10. [default: 1]"),
        "reason_texts": ("FILE", "A TOML file with your own wording of each column's reason."),
    },
)


def open_model(
    path: Path, opening: ModelOptions, data: Data | None = None, reading: ReadOptions | None = None
) -> "RuleSet":
    """The rules of MODEL, with all that its options add."""
    from rulebox.files.models import apply_reasons, load_rules

    features = opening.features
    rules = load_rules(
        path,
        features=None if features is None else [name.strip() for name in features.split(",")],
        key=opening.key,
        cutoff=opening.cutoff,
        adverse=opening.adverse,
        before=opening.before,
        zeros_missing=opening.zeros_missing,
    )
    reading = reading or ReadOptions()
    if data is not None:
        rules = _with_spaces(rules, data, reading)
    if opening.reference is not None:
        rules = _with_reference(rules, opening.reference, data, reading)
    return apply_reasons(rules, opening.max_reasons, opening.reason_texts)


def _with_reference(
    rules: "RuleSet", path: Path, data: Data | None, reading: ReadOptions
) -> "RuleSet":
    """The reference is read like DATA. Of another type, it takes only what cells mean from that."""
    from rulebox.files.tables.rows import read_rows
    from rulebox.measure.recounting import take_reference

    if data is not None and (data.path is None or data.path.suffix.lower() != path.suffix.lower()):
        reading = ReadOptions(missing=reading.missing, as_is=reading.as_is)
    try:
        rules = _with_spaces(rules, Data(path), reading)
        with open_data(Data(path), reading) as table:
            columns = read_rows(table, rules, all_features=True).columns
        return take_reference(rules, columns)
    except InputError as error:
        raise InputError(f"--reference: {error}") from None


def _with_spaces(rules: "RuleSet", data: Data, reading: ReadOptions) -> "RuleSet":
    """Where a model has lost the spaces in its columns' names, a table gives them back."""
    from rulebox.convert.options import rename_columns
    from rulebox.engine.columns import may_have_lost_spaces, spaced_names

    if not may_have_lost_spaces(rules):
        return rules
    spaced = spaced_names(rules, list_columns(data, reading))
    names = [spaced.get(feature.name, feature.name) for feature in rules.column_features]
    return rename_columns(rules, names) if spaced else rules


def note_unnamed_reasons(rules: "RuleSet") -> None:
    if not rules.names_reasons:
        note(
            "Note: the model keeps no average row, so its reasons name no column. Give typical "
            "rows with --reference DATA."
        )
