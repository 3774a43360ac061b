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
from rulebox.cli.table_options import list_columns
from rulebox.files.read_options import ReadOptions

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

    @property
    def files(self) -> list[Path]:
        """The files that are read besides MODEL, which no output may replace."""
        return self.before or []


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
    },
)


def open_model(
    path: Path, opening: ModelOptions, data: Data | None = None, reading: ReadOptions | None = None
) -> "RuleSet":
    """The rules of MODEL. Where it has lost the spaces in its columns' names, DATA gives them."""
    from rulebox.convert.options import rename_columns
    from rulebox.engine.columns import may_have_lost_spaces, spaced_names
    from rulebox.files.models import load_rules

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
    if data is None or not may_have_lost_spaces(rules):
        return rules
    spaced = spaced_names(rules, list_columns(data, reading or ReadOptions()))
    names = [spaced.get(feature.name, feature.name) for feature in rules.column_features]
    return rename_columns(rules, names) if spaced else rules
