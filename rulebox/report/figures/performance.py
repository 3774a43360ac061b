"""ROC curves, and a confusion matrix too large for a table."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from rulebox.report.evidence.performance import Curve
from rulebox.report.figures.style import INK, add_legend, label_text
from rulebox.rules import Value


def draw_roc(
    ax: Axes,
    curves: Sequence[tuple[Value, Curve, str]],
    titles: tuple[str, str],
    point: tuple[float, float] | None = None,
) -> None:
    """Named and coloured curves, and the ``point`` at which the rules work as they stand."""
    ax.plot([0, 1], [0, 1], color="#aab3bd", linewidth=0.8, linestyle=":")
    entries: list[tuple[Artist, Value]] = []
    for (name, curve, colour), dashes in zip(curves, cycle(["-", "--", "-."])):
        (line,) = ax.plot(curve.false_rate, curve.true_rate, dashes, color=colour, linewidth=1.5)
        entries.append((line, name))
    if point is not None:
        (dot,) = ax.plot(*point, "o", color=INK, markersize=5, clip_on=False)
        entries.append((dot, "the rules as they are"))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=titles[0], ylabel=titles[1])
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, entries)


def draw_confusion(ax: Axes, counts: NDArray[np.int64], labels: Sequence[Value]) -> None:
    """Each true label's rows, shaded by the share that got each answer."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    ax.figure.colorbar(image, ax=ax, format=PercentFormatter(1), shrink=0.5)
    ticks = range(len(labels) - 1, -1, -(len(labels) // 45 + 1))
    names = [label_text(labels[at], 14) for at in ticks]
    ax.set_xticks(ticks, names, rotation=90, fontsize="x-small")
    ax.set_yticks(ticks, names, fontsize="x-small")
    ax.set(xlabel="Answer", ylabel="True label")
