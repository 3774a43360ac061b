"""The measures of a model on test rows, their summary over an evaluation, and its tables.

Classes are integer codes here. ``UNKNOWN`` is both the truth of a row whose class was not in
training and the answer for a rejected row. A measure that the rows leave undefined is left out.
"""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import msgspec
import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve

from rulebox.learn.arrays import Floats, Mask, Positions
from rulebox.learn.training import UNKNOWN
from rulebox.measure.incidents import INCIDENT_KEY, IncidentScore, incident_table
from rulebox.rules import counted

if TYPE_CHECKING:
    import pandas


# Every ROC curve is sampled at the same shares of unknown rows accepted, so that curves average.
ROC_GRID = np.linspace(0.0, 1.0, 201)

_TEXT_WIDTH = 80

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
    incidents : tuple of IncidentScore
        For detectors with a window or an alarm, and then for two control charts.
    """

    protocol: Literal["one-class", "open-set"]
    openness: float | None
    n_splits: int
    methods: tuple[MethodScores, ...]
    in_time: bool = False
    incidents: tuple[IncidentScore, ...] = ()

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


@dataclass(frozen=True)
class _Column:
    measure: str
    heading: tuple[str, str]
    style: str = ".3f"
    with_sd: bool = False

    def cell(self, method: MethodScores) -> str:
        if self.measure not in method.mean:
            return "-"
        mean = format(method.mean[self.measure], self.style)
        return f"{mean} ± {method.sd[self.measure]:.3f}" if self.with_sd else mean


_SIZE = (_Column("rules", ("", "Rules"), ".1f"), _Column("conditions", ("", "Conditions"), ".1f"))
_LABELS = (
    _Column("known_accuracy", ("Known", "accuracy"), ".1%"),
    _Column("accepted_accuracy", ("Accepted", "accuracy"), ".1%"),
    _Column("weighted_f", ("Weighted", "F")),
    _Column("macro_f", ("Macro", "F")),
    _Column("rejection_f", ("Rejection", "F")),
)
_ONE_CLASS_KEY = (
    "AUROC is the chance that a normal row scores above an outlier, with its standard deviation "
    "over the splits: 0.5 is guessing."
)
_OPEN_SET_KEY = (
    "AUROC is the chance that a row of a known class scores above a row of a left-out class, with "
    "its standard deviation over the splits: 0.5 is guessing. Known accuracy counts a rejected "
    'row as wrong; accepted accuracy leaves it out. Read each F beside "always unknown", which '
    "learns nothing."
)


def evaluation_json(result: Evaluation) -> str:
    return msgspec.json.format(msgspec.json.encode(result)).decode()


def evaluation_text(result: Evaluation) -> str:
    """The measures as tables for a terminal, with their key."""
    splits = counted(result.n_splits, "split")
    if result.openness is None:
        trains = "Half of the target class trains"
        if result.in_time:
            trains = "Earlier rows of the target class train"
        blocks = [
            f"{trains}, and the other rows test. Means of {splits}.",
            _table(result.methods, _acceptance("Normal", "Outliers")),
            textwrap.fill(_ONE_CLASS_KEY, _TEXT_WIDTH),
            *_incident_blocks(result.incidents),
        ]
    else:
        if result.in_time:
            splits += " in time"
        blocks = [
            f"{result.openness:.0%} of the classes are left out of training. Means of {splits}.",
            _table(result.methods, _acceptance("Known", "Unknown")),
            _table(result.methods, _LABELS),
            textwrap.fill(_OPEN_SET_KEY, _TEXT_WIDTH),
        ]
    return "\n\n".join(blocks)


def _incident_blocks(scores: Sequence[IncidentScore]) -> list[str]:
    if not scores:
        return []
    return [
        "Incidents, after training on the earlier half of the normal rows.",
        "\n".join(_align(*zip(*incident_table(scores), strict=True))),
        textwrap.fill(INCIDENT_KEY, _TEXT_WIDTH),
    ]


def _acceptance(known: str, unknown: str) -> tuple[_Column, ...]:
    return (
        _Column("auroc", ("", "AUROC"), with_sd=True),
        _Column("coverage", (known, "accepted"), ".1%"),
        _Column("rejection_rate", (unknown, "rejected"), ".1%"),
        *_SIZE,
    )


def _table(methods: Sequence[MethodScores], columns: Sequence[_Column]) -> str:
    shown = [column for column in columns if any(column.measure in m.mean for m in methods)]
    names = ["", "Method", *(method.name for method in methods)]
    cells = [[*column.heading, *map(column.cell, methods)] for column in shown]
    lines = _align(names, *cells)
    first_baseline = 2 + sum(not method.is_baseline for method in methods)
    lines.insert(first_baseline, "Baselines".ljust(len(lines[1]), "-").replace("-", " ", 1))
    return "\n".join(lines)


def _align(names: Sequence[str], *columns: Sequence[str]) -> list[str]:
    """The lines of a table, with the names to the left and the other columns to the right."""
    padded = [[name.ljust(max(map(len, names))) for name in names]]
    padded += [[text.rjust(max(map(len, texts))) for text in texts] for texts in columns]
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
