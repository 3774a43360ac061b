"""Methods side by side: their ROC curves, and one measure with its spread."""

from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rulebox.report.figures.style import _SETTINGS, MARKERS, MUTED, PALETTE

if TYPE_CHECKING:
    from rulebox.learn import Evaluation

# Without these a file holds the time at which it was written.
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def save_evaluation(result: "Evaluation", path: Path, format: str) -> None:
    # With no class left out there is nothing to reject, and so no curve.
    has_curves = bool(result.methods[0].roc)
    with matplotlib.style.context(["default", _SETTINGS]):
        figure = Figure(figsize=(8.4 if has_curves else 4.6, 3.9), layout="constrained")
        if has_curves:
            curves, means = figure.subplots(1, 2)
            _draw_curves(curves, result)
            _draw_means(means, result, "auroc", "AUROC")
        else:
            _draw_means(figure.add_subplot(), result, "known_accuracy", "Accuracy")
        figure.savefig(path, format=format, dpi=150, metadata=_NO_DATE.get(format))


def _draw_curves(ax: Axes, result: "Evaluation") -> None:
    for method, colour, marker in zip(result.methods, cycle(PALETTE), cycle(MARKERS)):
        dashes, width, layer = ("--", 0.9, 2) if method.is_baseline else ("-", 1.7, 3)
        ax.plot(*zip(*method.roc, strict=True), dashes, color=colour, linewidth=width, zorder=layer)
        point = 1 - method.mean["rejection_rate"], method.mean["coverage"]
        ax.plot(*point, marker, color=colour, markeredgecolor="white", markersize=7, zorder=4)
    one_class = result.protocol == "one-class"
    ax.set(
        xlim=(-0.03, 1.03),
        ylim=(-0.03, 1.03),
        xlabel="Outliers accepted" if one_class else "Rows of left-out classes accepted",
        ylabel="Normal rows accepted" if one_class else "Rows of known classes accepted",
    )
    _title(ax, "Mean ROC curve; a mark is the method as trained")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def _draw_means(ax: Axes, result: "Evaluation", measure: str, name: str) -> None:
    """Its colours and marks are also the key to the curves."""
    for at, (method, colour, marker) in enumerate(
        zip(result.methods, cycle(PALETTE), cycle(MARKERS))
    ):
        mean = method.mean[measure]
        ax.errorbar(mean, at, xerr=method.sd[measure], fmt=marker, color=colour, linewidth=1.2)
        ax.text(1.02, at, f"{mean:.3f}", va="center", transform=ax.get_yaxis_transform())
    methods = result.methods
    ax.axhline(sum(not m.is_baseline for m in methods) - 0.5, color=MUTED, linewidth=0.5, ls=":")
    ax.set_yticks(range(len(methods)), [method.name for method in methods])
    ax.set(xlabel=name, xlim=(None, 1.01), ylim=(len(methods) - 0.5, -0.5))
    _title(ax, f"Mean and standard deviation of {result.n_splits} splits")


def _title(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize="medium", color=MUTED)
