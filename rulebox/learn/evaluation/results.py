"""What an evaluation found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from rulebox.learn.arrays import Floats
from rulebox.learn.evaluation.metrics import ROC_GRID

if TYPE_CHECKING:
    import pandas

# Every measure, in the order of display.
MEASURES = (
    "auroc",
    "coverage",
    "rejection_rate",
    "known_accuracy",
    "accepted_accuracy",
    "weighted_f",
    "macro_f",
    "rejection_f",
    "rules",
    "conditions",
)


@dataclass(frozen=True)
class Trial:
    """One method on one split. There is no curve when no test row is unknown."""

    measures: Mapping[str, float]
    roc: Floats | None


@dataclass(frozen=True)
class MethodScores:
    """One method's measures over all splits.

    Attributes
    ----------
    name : str
    is_baseline : bool
    mean, sd : dict of str to float
        By measure. One that is undefined for this method or protocol is absent.
    roc : tuple of (float, float)
        The mean ROC curve, as shares of unknown rows and of known rows accepted.
    """

    name: str
    is_baseline: bool
    mean: dict[str, float]
    sd: dict[str, float]
    roc: tuple[tuple[float, float], ...] = field(repr=False)


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`. Index it by a method's name.

    Attributes
    ----------
    protocol : {"one-class", "open-set"}
    openness : float or None
        The share of classes that was left out, in the open-set protocol.
    n_splits : int
        How many times each method was trained and tested.
    methods : tuple of MethodScores
        The estimators in the order given, then the baselines.
    in_time : bool
        Whether earlier rows trained and later ones tested.
    """

    protocol: Literal["one-class", "open-set"]
    openness: float | None
    n_splits: int
    methods: tuple[MethodScores, ...]
    in_time: bool = False

    def __repr__(self) -> str:
        areas = [f"{m.name} {m.mean['auroc']:.3f}" for m in self.methods if "auroc" in m.mean]
        shown = f", AUROC: {', '.join(areas)}" if areas else ""
        return f"<Evaluation: {self.protocol}, splits={self.n_splits}{shown}>"

    def __getitem__(self, name: str) -> MethodScores:
        return {method.name: method for method in self.methods}[name]

    def to_pandas(self) -> "pandas.DataFrame":
        """One row for each method: the mean of every measure, then each one's ``_sd``."""
        import pandas

        means = [method.mean for method in self.methods]
        columns = [name for name in MEASURES if any(name in mean for mean in means)]
        return pandas.DataFrame(
            [m.mean | {f"{name}_sd": sd for name, sd in m.sd.items()} for m in self.methods],
            index=pandas.Index([method.name for method in self.methods], name="method"),
            columns=[*columns, *(f"{name}_sd" for name in columns)],
        )


def summarise(name: str, trials: Sequence[Trial], *, is_baseline: bool) -> MethodScores:
    values = {m: [t.measures[m] for t in trials if m in t.measures] for m in MEASURES}
    curves = [trial.roc for trial in trials if trial.roc is not None]
    roc = zip(ROC_GRID.tolist(), np.mean(curves, axis=0).tolist(), strict=True) if curves else ()
    return MethodScores(
        name=name,
        is_baseline=is_baseline,
        mean={measure: float(np.mean(each)) for measure, each in values.items() if each},
        sd={measure: float(np.std(each)) for measure, each in values.items() if each},
        roc=tuple(roc),
    )
