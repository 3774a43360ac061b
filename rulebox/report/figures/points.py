"""The rows in the plane of two features: as points, or as a density where records are private."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D

from rulebox.report.figures.geometry import Scene, Span
from rulebox.report.figures.style import ACCEPTED, MARKERS, REJECTED, add_legend, label_text
from rulebox.report.privacy import FEWEST_ROWS
from rulebox.rules import Feature, Value

MOST_POINTS = 2_000


def draw_plane(
    ax: Axes,
    scene: Scene,
    pair: Sequence[Feature],
    limits: Sequence[Span],
    colour: dict[Value, str],
) -> None:
    """The axes, the rows and the legend, on which rules can then be drawn."""
    entries: list[tuple[Artist, Value]]
    if scene.columns is not None and not scene.private:
        entries = _draw_points(ax, scene, pair, colour)
    else:
        entries = [(Line2D([], [], color=shade), label) for label, shade in colour.items()]
        _draw_density(ax, scene, pair, limits)
    ax.set(xlim=limits[0], xlabel=label_text(pair[0].name, 52))
    ax.set(ylim=limits[1], ylabel=label_text(pair[1].name, 44))
    ax.locator_params(nbins=5)
    add_legend(ax, entries)


def _draw_points(
    ax: Axes, scene: Scene, pair: Sequence[Feature], colour: dict[Value, str]
) -> list[tuple[Artist, Value]]:
    x, y = (scene.values(feature)[:MOST_POINTS] for feature in pair)
    answers, accepted = scene.answers[:MOST_POINTS].astype(object), scene.accepted[:MOST_POINTS]
    kinds = [
        (label, answers == label, shade, marker)
        for (label, shade), marker in zip(colour.items(), cycle(MARKERS))
    ]
    others = accepted & ~np.any([rows for _, rows, _, _ in kinds], axis=0)
    extras = [
        ("other labels", others, ACCEPTED, "."),
        ("rejected", ~accepted, REJECTED, "x"),
    ]
    size, alpha = (3.6, 0.8) if len(x) <= 500 else (2.5, 0.6)
    entries: list[tuple[Artist, Value]] = []
    for label, rows, shade, marker in [*kinds, *(kind for kind in extras if kind[1].any())]:
        look: dict[str, Any] = {"color": shade, "marker": marker, "mew": 0.7 * (marker == "x")}
        ax.plot(x[rows], y[rows], ls="", markersize=size, alpha=alpha, rasterized=True, **look)
        entries.append((Line2D([], [], ls="", markersize=5, **look), label))
    return entries


def _draw_density(ax: Axes, scene: Scene, pair: Sequence[Feature], limits: Sequence[Span]) -> None:
    x, y = (scene.values(feature) for feature in pair)
    counts, across, up = np.histogram2d(x, y, int(np.clip(np.sqrt(len(x) / 3), 6, 24)), limits)
    if counts.max() >= FEWEST_ROWS:
        greys = LinearSegmentedColormap.from_list("rows", ["#e9edf1", "#7d8894"])
        ax.pcolormesh(across, up, np.ma.masked_less(counts.T, FEWEST_ROWS), cmap=greys, zorder=0)
