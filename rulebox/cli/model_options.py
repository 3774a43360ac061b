"""The options that every command with a MODEL argument shares.

A command takes them as one parameter::

    @reads_models
    def export(model: Model, *, opening: ModelOptions) -> None:
        rules = open_model(model, opening)
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rulebox.cli.options import option_group

if TYPE_CHECKING:
    from rulebox.rules import RuleSet


@dataclass(frozen=True)
class ModelOptions:
    features: str | None = None
    key: str | None = None
    cutoff: float | None = None
    adverse: str | None = None


reads_models = option_group(
    "opening",
    ModelOptions,
    {
        "features": ("A,B,C", "Name the columns of a model fitted on an array."),
        "key": ("NAME", "The model's entry in a saved dict, or its steps in order: scaler,model."),
        "cutoff": ("X", "Move the threshold of a model that has a score."),
        "adverse": ("LABEL", "Treat this class as a rejection, with reasons."),
    },
)


def open_model(path: Path, opening: ModelOptions) -> "RuleSet":
    from rulebox.files.models import load_rules

    features = opening.features
    names = None if features is None else [name.strip() for name in features.split(",")]
    return load_rules(
        path, features=names, key=opening.key, cutoff=opening.cutoff, adverse=opening.adverse
    )
