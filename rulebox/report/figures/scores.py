"""How the scores of rows are spread, and what one feature adds to them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from numpy.typing import NDArray

from rulebox.engine.evaluator import evaluator
from rulebox.measure.groups import FEWEST_ROWS
from rulebox.report.figures.style import INK, MUTED, PALETTE, Scene, add_legend, label_text
from rulebox.rules import Feature, Floats, Value

MOST_SCORED_ROWS = 2_000
MOST_SCORES_DRAWN = 6
_BINS = 8, 40
_SLICES = 24
_ROWS_PER_SLICE = 10
_MOST_CATEGORIES = 12
_DASHES = ("-", "--", "-.")


def draw_scores(
    ax: Axes, groups: Mapping[Value, Floats], cutoff: float | None, title: str, private: bool
) -> None:
    """A histogram for each group of rows. The cut-off lies on the edge of a bin."""
    every = np.concatenate([*groups.values()])
    low, high = np.quantile(every, [0.005, 0.995]).tolist()
    bins = int(np.clip(np.sqrt(len(every)), *_BINS))
    mark = low if cutoff is None else cutoff
    low, high = min(low, mark), max(high, mark)
    width = max((high - low) / bins, abs(mark) * 1e-9) or 1 / bins
    steps = np.arange(np.floor((low - mark) / width) - 1, np.ceil((high - mark) / width) + 2)
    edges = mark + width * steps
    entries: list[tuple[Artist, Value]] = []
    for (name, scores), colour, dashes in zip(groups.items(), cycle(PALETTE), cycle(_DASHES)):
        counts = np.histogram(np.clip(scores, edges[0], edges[-1]), edges)[0]
        counts = np.where(private & (counts < FEWEST_ROWS), 0, counts)
        look: dict[str, Any] = {"fc": to_rgba(colour, 0.3), "ec": colour, "ls": dashes, "lw": 1}
        entries.append((ax.stairs(counts, edges, fill=True, **look), name))
    if cutoff is not None:
        entries.append((ax.axvline(cutoff, color=INK, linewidth=1.2), "cut-off"))
    ax.set(xlabel=label_text(title, 52), ylabel="Rows")
    ax.locator_params(nbins=5)
    ax.locator_params(axis="y", integer=True)
    add_legend(ax, entries)


def scored_scene(scene: Scene) -> Scene | None:
    """The first of the scene's rows that have a score, if there are any."""
    run = evaluator(scene.rules)
    if scene.columns is None:
        return None
    scored = np.flatnonzero(run.run(scene.columns, [run.program.has_score], bool))
    columns = scene.columns.take(scored[:MOST_SCORED_ROWS])
    return Scene(scene.rules, columns, scene.private) if columns.rows else None


def contributions(scene: Scene, feature: Feature) -> dict[Value, Floats]:
    """What the feature adds for each row, by class. Of two classes, one mirrors the other."""
    assert scene.columns
    run = evaluator(scene.rules)
    sums, added = run.program.sums, {}
    for each in sums[1:] if len(sums) == 2 else sums[:MOST_SCORES_DRAWN]:
        part = each.contributions.get(feature.name)
        amounts = run.run(scene.columns, [part], float) if part else np.zeros(scene.columns.rows)
        added[each.label] = amounts.ravel() / each.divisor
    return added


def draw_contribution(ax: Axes, scene: Scene, feature: Feature) -> None:
    """What a feature adds among rows with like values: the mean, and the range of most."""
    values, added = scene.values(feature), contributions(scene, feature)
    fewest = FEWEST_ROWS if scene.private else 1
    if is_category := feature.kind == "category":
        named = [
            v for v, n in Counter(values.tolist()).most_common(_MOST_CATEGORIES) if n >= fewest
        ]
        groups = [np.flatnonzero([value == name for value in values.tolist()]) for name in named]
        places = np.arange(len(groups), dtype=float)
        ax.set_yticks(places, ["missing" if v is None else label_text(v, 20) for v in named])
        ax.set(ylim=(max(len(groups), 1) - 0.4, -0.6), xlabel="Adds to the score")
        ax.axvline(0, color=MUTED, linewidth=0.6)
    else:
        groups = [rows for rows in _slices(values) if len(rows) >= fewest]
        places = np.array([values[rows].mean() for rows in groups])
        ax.set(xlabel=label_text(feature.name, 52), ylabel="Adds to the score")
        ax.axhline(0, color=MUTED, linewidth=0.6)
        ax.locator_params(nbins=5)
    entries: list[tuple[Artist, Value]] = []
    for at, (label, amounts) in enumerate(added.items()):
        colour, (low, mean, high) = PALETTE[at], _spread(amounts, groups)
        if is_category:
            rows = places + 0.6 * ((at + 0.5) / len(added) - 0.5)
            ax.hlines(rows, low, high, color=colour, alpha=0.3, linewidth=4 / len(added))
            (line,) = ax.plot(mean, rows, "o", color=colour, markersize=4)
        else:
            ax.fill_between(places, low, high, color=colour, alpha=0.25 / len(added), linewidth=0)
            (line,) = ax.plot(places, mean, _DASHES[at % 3], color=colour, marker=".", ms=4, lw=1.2)
        entries.append((line, label))
    if len(entries) > 1:
        add_legend(ax, entries)


def _slices(values: Floats) -> list[NDArray[np.intp]]:
    """Rows in slices of about equal size. Equal values stay together, and missing ones are left."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    size = max(len(order) // _SLICES, _ROWS_PER_SLICE)
    ends = np.searchsorted(values[order], values[order][size - 1 :: size], side="right")
    return np.split(order, np.unique(ends))


def _spread(amounts: Floats, groups: Sequence[NDArray[np.intp]]) -> Floats:
    """For each group, the tenth percentile, the mean and the ninetieth."""
    parts = [amounts[rows] for rows in groups]
    found = [(np.quantile(p, 0.1), p.mean(), np.quantile(p, 0.9)) for p in parts]
    return np.reshape(found, (-1, 3)).T
