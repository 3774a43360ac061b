"""Charts of results: ROC curves, confusion, methods side by side, periods and scores."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from rulebox.engine.evaluator import evaluator
from rulebox.measure.groups import FEWEST_ROWS
from rulebox.measure.periods import ControlChart
from rulebox.measure.ranking import Decile, RocCurve
from rulebox.measure.residuals import Residuals
from rulebox.measure.statistics import evenly_spaced
from rulebox.report.figures.style import (
    ACCEPTED,
    INK,
    MARKERS,
    MUTED,
    PALETTE,
    SETTINGS,
    Scene,
    add_legend,
    label_text,
    name_text,
)
from rulebox.report.wording import chosen_percent
from rulebox.rules import Feature, Floats, Value

if TYPE_CHECKING:
    from rulebox.evaluation.results import Evaluation


# Without these a file holds the time at which it was written.
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

_DAYS = {"day": 1, "week": 7, "month": 30.4}
_ALARM, _SHIFT = PALETTE[2], "#ffe9c2"
# Hatching repeats what colour says.
_HATCHES = ("", "///", "...", "\\\\\\", "xx")
_MOST_PERIODS_MARKED = 150
# In inches.
_NARROW = 5

MOST_SCORED_ROWS = 2_000
MOST_SCORES_DRAWN = 6
_MOST_RESIDUALS = 600
_BINS = 8, 40
_SLICES = 24
_ROWS_PER_SLICE = 10
_MOST_CATEGORIES = 12
_DASHES = ("-", "--", "-.")


def _percent_text(share: float, position: float) -> str:
    return chosen_percent(share)


def draw_roc(
    ax: Axes,
    curves: Sequence[tuple[Value, RocCurve, str]],
    titles: tuple[str, str],
    point: tuple[float, float] | None = None,
) -> None:
    """Named and coloured curves, and the ``point`` at which the rules work as they stand."""
    ax.plot([0, 1], [0, 1], color="#aab3bd", linewidth=0.8, linestyle=":")
    entries: list[tuple[Artist, Value]] = []
    for (name, curve, colour), dashes in zip(curves, cycle(_DASHES)):
        (line,) = ax.plot(curve.false_rate, curve.true_rate, dashes, color=colour, linewidth=1.5)
        entries.append((line, name))
    if point is not None:
        (dot,) = ax.plot(*point, "o", color=INK, markersize=5, clip_on=False)
        entries.append((dot, "the rules as they are"))
    across, up = (label_text(title, 52) for title in titles)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=across, ylabel=up)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, entries)


def draw_calibration(ax: Axes, deciles: Sequence[Decile], event: str) -> None:
    """Each decile's predicted and observed share of the ``event``, with its 95% interval."""
    shares = [each.events.share for each in deciles]
    risks, seen = [each.risk for each in deciles], [each.value for each in shares]
    most = 1.05 * max([*risks, *(each.high for each in shares)], default=1.0)
    ax.plot([0, most], [0, most], color=MUTED, linewidth=0.8, linestyle=":")
    ax.vlines(risks, [s.low for s in shares], [s.high for s in shares], color=PALETTE[0], alpha=0.5)
    ax.plot(risks, seen, "o-", color=PALETTE[0], linewidth=1.2, markersize=4, clip_on=False)
    name = label_text(event, 24)
    ax.set(xlim=(0, most), ylim=(0, most), xlabel=f"Predicted {name}", ylabel=f"Truly {name}")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(_percent_text)


def draw_residuals(ax: Axes, whole: Residuals, private: bool) -> None:
    """Each decile's mean residual with its 95% interval, over some of the rows."""
    ax.axhline(0, color=MUTED, linewidth=0.8, linestyle=":")
    if not private:
        at = evenly_spaced(len(whole.errors), _MOST_RESIDUALS)
        ax.plot(whole.judged.predicted[at], whole.errors[at], ".", color=MUTED, alpha=0.25, ms=3)
    middles = [float(part.predicted.mean()) for part in whole.deciles]
    means = [part.bias for part in whole.deciles]
    ax.vlines(middles, *zip(*(mean.interval for mean in means), strict=True), color=PALETTE[0])
    ax.plot(middles, [mean.value for mean in means], "o-", color=PALETTE[0], lw=1.2, ms=4)
    ax.set(xlabel="Predicted value", ylabel="True less predicted")
    ax.locator_params(nbins=5)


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


def save_evaluation(result: "Evaluation", path: Path, format: str) -> None:
    # With no class left out there is nothing to reject, and so no curve.
    has_curves = bool(result.methods[0].roc)
    with matplotlib.style.context(["default", SETTINGS]):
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


def draw_control_chart(ax: Axes, chart: ControlChart, shown: Sequence[int]) -> None:
    """``shown`` holds the positions of the periods to draw."""
    starts, width = _starts(ax, chart, shown), _DAYS[chart.every]
    rates = np.array([chart.periods[at].rate for at in shown])
    low, high = np.array([chart.bands[at] for at in shown]).T
    edges = np.column_stack([starts, starts + width]).ravel()
    band = ax.fill_between(edges, low.repeat(2), high.repeat(2), color=ACCEPTED, linewidth=0)
    centre = ax.axhline(chart.expected.value, color=MUTED, linewidth=0.8, linestyle="--")
    marker = "o" if len(shown) <= _MOST_PERIODS_MARKED else ""
    middles = starts + width / 2
    ax.plot(middles, rates, color=INK, linewidth=0.9, marker=marker, markersize=2.5, clip_on=False)
    entries: list[tuple[Artist, Value]] = [(centre, "expected"), (band, "band")]
    if (outside := np.array([chart.side(at) != 0 for at in shown])).any():
        (marks,) = ax.plot(
            middles[outside], rates[outside], "D", color=_ALARM, markersize=3.5, clip_on=False
        )
        entries.append((marks, "outside"))
    for number, shift in enumerate(chart.shifts):
        first, last = _day_numbers(chart, (shift.first, shift.last))
        span = ax.axvspan(first, last + width, color=_SHIFT, linewidth=0, zorder=0)
        if number == 0:
            entries.append((span, "lasting shift"))
    ax.set_ylim(0, min(1.0, max(rates.max(), np.median(np.nan_to_num(high)), 1e-4) * 1.15))
    add_legend(ax, entries)


def draw_drivers(
    ax: Axes, chart: ControlChart, shown: Sequence[int], features: Sequence[str]
) -> None:
    """Each period's rejection rate, split by main reason into ``features`` and all others."""
    starts, width = _starts(ax, chart, shown), _DAYS[chart.every]
    periods = [chart.periods[at] for at in shown]
    counts = [[period.blamed[name] for period in periods] for name in features]
    others = [period.rejected - sum(period.blamed[name] for name in features) for period in periods]
    layers = list(zip(features, counts, PALETTE, _HATCHES, strict=False))
    if any(others):
        layers.append(("other features", others, PALETTE[-1], ""))
    entries: list[tuple[Artist, Value]] = []
    below = np.zeros(len(periods))
    # A step for each period, back at zero between them: bars would be an element each.
    edges = np.column_stack([starts + 0.06 * width, starts + 0.92 * width]).ravel()
    for name, rejected, colour, hatch in layers:
        above = below + np.divide(rejected, [period.rows for period in periods])
        top, bottom = (np.column_stack([side, 0 * side]).ravel()[:-1] for side in (above, below))
        layer = ax.stairs(top, edges, baseline=bottom, fill=True, linewidth=0)
        layer.set(facecolor=colour, hatch=hatch, edgecolor="white")
        entries.append((layer, name))
        below = above
    ax.set_ylim(bottom=0)
    is_wide = ax.figure.bbox.width / ax.figure.dpi > _NARROW
    add_legend(ax, entries, lambda name: name_text(name, 96 if is_wide else 42))


def _day_numbers(chart: ControlChart, positions: Sequence[int]) -> Any:
    return date2num([chart.periods[at].start for at in positions])  # type: ignore[no-untyped-call]


def _starts(ax: Axes, chart: ControlChart, shown: Sequence[int]) -> Any:
    """Set up the axes that both figures share, and give the place at which each period starts."""
    starts = _day_numbers(chart, shown)
    most = 9 if ax.figure.bbox.width / ax.figure.dpi > _NARROW else 6
    locator = AutoDateLocator(minticks=2, maxticks=most)  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    ax.yaxis.set_major_formatter(_percent_text)
    ax.set(
        xlim=(starts[0], starts[-1] + _DAYS[chart.every]), ylabel=f"Rejected, each {chart.every}"
    )
    return starts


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
        ax.set(xlabel=name_text(feature.name, 52), ylabel="Adds to the score")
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
