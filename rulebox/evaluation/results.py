"""The measures of a model on test rows, and their summary over an evaluation.

Classes are integer codes here. ``UNKNOWN`` is both the truth of a row whose class was not in
training and the answer for a rejected row. A measure that the rows leave undefined is left out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve

from rulebox.learn.arrays import Floats, Mask, Positions

if TYPE_CHECKING:
    import pandas


UNKNOWN = -1
# Every ROC curve is sampled at the same shares of unknown rows accepted, so that curves average.
ROC_GRID = np.linspace(0.0, 1.0, 201)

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


def acceptance_measures(known: Mask, accepted: Mask, scores: Floats) -> dict[str, float]:
    """Measure how well known rows are told from the others; a higher score means known."""
    measures = {"coverage": float(accepted[known].mean())}
    if not known.all():
        measures["auroc"] = float(roc_auc_score(known, scores))
        measures["rejection_rate"] = float((~accepted[~known]).mean())
    return measures


def label_measures(truth: Positions, answers: Positions) -> dict[str, float]:
    """Measure the labels given, with every unknown class counted as one more class."""
    codes, support = np.unique(truth, return_counts=True)
    f_scores = np.array([_f_score(truth == code, answers == code) for code in codes])
    known, right = truth != UNKNOWN, truth == answers
    measures = {
        "weighted_f": float(np.average(f_scores, weights=support)),
        "macro_f": float(f_scores.mean()),
        "known_accuracy": float(right[known].mean()),
    }
    if not known.all():
        measures["rejection_f"] = _f_score(~known, answers == UNKNOWN)
    if (answered := known & (answers != UNKNOWN)).any():
        measures["accepted_accuracy"] = float(right[answered].mean())
    return measures


def sampled_roc(known: Mask, scores: Floats) -> Floats:
    """Give the share of known rows accepted at each share of ``ROC_GRID``."""
    unknown_accepted, known_accepted, _ = roc_curve(known, scores)
    return np.asarray(np.interp(ROC_GRID, unknown_accepted, known_accepted))


def _f_score(actual: Mask, claimed: Mask) -> float:
    return float(2 * (actual & claimed).sum() / (actual.sum() + claimed.sum()))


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
