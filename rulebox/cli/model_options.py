"""The options that every command with a MODEL argument shares.

A command takes them as one parameter::

    @reads_models
    def export(model: Model, *, opening: ModelOptions) -> None:
        rules = open_model(model, opening)
"""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rulebox.cli.options import Data, option_group
from rulebox.cli.table_options import list_columns, open_data
from rulebox.cli.terminal import note
from rulebox.files.read_options import ReadOptions
from rulebox.rules import InputError, Note, only_notes

if TYPE_CHECKING:
    from rulebox.engine.columns import Columns
    from rulebox.rules import RuleSet


@dataclass(frozen=True)
class ModelOptions:
    features: str | None = None
    key: str | None = None
    cutoff: float | None = None
    adverse: str | None = None
    before: list[Path] | None = None
    zeros_missing: bool = False
    pandas_categories: str | None = None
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
        "pandas_categories": ("A,B", "For LightGBM: the columns that were pandas categories."),
        "reference": ("DATA", "Training or typical rows, to measure reasons and shifts from."),
        "max_reasons": ("N", "Give a rejected row up to N reasons, from 1 to 10. [default: 1]"),
        "reason_texts": ("FILE", "A TOML file with your own wording of each column's reason."),
    },
)


class OpenedModel(NamedTuple):
    """The rules, the rows of --reference, and options that give the same rules without DATA."""

    rules: "RuleSet"
    reference: "Columns | None"
    arguments: list[str]


def open_model(
    path: Path, opening: ModelOptions, data: Data | None = None, reading: ReadOptions | None = None
) -> "RuleSet":
    """The rules of MODEL, with all that its options add."""
    return open_in_full(path, opening, data, reading or ReadOptions()).rules


def open_in_full(
    path: Path, opening: ModelOptions, data: Data | None, reading: ReadOptions
) -> OpenedModel:
    from rulebox.files.models import apply_reasons, load_rules

    rules = load_rules(
        path,
        features=_names(opening.features),
        key=opening.key,
        cutoff=opening.cutoff,
        adverse=opening.adverse,
        before=opening.before,
        zeros_missing=opening.zeros_missing,
        pandas_categories=_names(opening.pandas_categories),
    )
    if opening.cutoff is not None:
        for text in only_notes(rules.provenance.notes, Note.CUTOFF_SET):
            note(f"Note: {text}")
    as_saved, reference = rules.names, None
    if data is not None:
        rules = _with_spaces(rules, data, reading)
    if opening.reference is None:
        reading = ReadOptions()
    else:
        # Of another type than DATA, the reference takes only what cells mean from its options.
        suffix = opening.reference.suffix.lower()
        if data is not None and (data.path is None or data.path.suffix.lower() != suffix):
            reading = ReadOptions(missing=reading.missing, as_is=reading.as_is)
        rules, reference = _with_reference(rules, opening.reference, reading)
    if rules.names != as_saved:
        opening = replace(opening, features=",".join(f.name for f in rules.column_features))
    rules = apply_reasons(rules, opening.max_reasons, opening.reason_texts)
    return OpenedModel(rules, reference, [*_arguments(opening), *_arguments(reading)])


def _names(given: str | None) -> list[str] | None:
    return None if given is None else [name.strip() for name in given.split(",")]


def _arguments(options: ModelOptions | ReadOptions) -> list[str]:
    """The options as they are typed."""
    arguments = []
    for field in fields(options):
        flag, given = f"--{field.name.replace('_', '-')}", getattr(options, field.name)
        if given is True:
            arguments.append(flag)
        elif given is not None and given is not False:
            for value in given if isinstance(given, list) else [given]:
                arguments += [flag, str(value)]
    return arguments


def _with_reference(
    rules: "RuleSet", path: Path, reading: ReadOptions
) -> tuple["RuleSet", "Columns"]:
    from rulebox.files.tables.rows import read_rows
    from rulebox.measure.recounting import take_reference

    try:
        rules = _with_spaces(rules, Data(path), reading)
        with open_data(Data(path), reading) as table:
            columns = read_rows(table, rules, all_features=True).columns
        return take_reference(rules, columns), columns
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
