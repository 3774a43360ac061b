"""The rules along one feature, against that feature's distribution."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from rulebox.measure.groups import FEWEST_ROWS
from rulebox.report.figures.style import (
    ACCEPTED,
    INK,
    MUTED,
    REJECTED,
    Scene,
    Span,
    axis_limits,
    condition_on,
    is_centred,
    label_colours,
    label_text,
    span,
)
from rulebox.report.wording import class_name, percent
from rulebox.rules import Categories, Condition, Feature, Rule, Value

MOST_BARS = 10
_MOST_CATEGORIES = 12
_EVERY_RULE = "Every rule"
_BINS = 36
# Heights are in rows of bars.
_HISTOGRAM_HEIGHT = 3.6
_INCHES_PER_BAR = 0.17


def height(scene: Scene, feature: Feature, drawn: Sequence[Rule]) -> float:
    """The height in inches that `draw_feature` needs."""
    if feature.kind == "category":
        return 0.62 + 0.2 * len(_categories(scene, feature, drawn))
    return 0.4 + _INCHES_PER_BAR * (len(_bars(scene, feature, drawn)) + _HISTOGRAM_HEIGHT)


def _bars(scene: Scene, feature: Feature, drawn: Sequence[Rule]) -> list[tuple[str, Rule]]:
    """A name for each bar, and its rule. Rules that share their condition share a bar."""
    bars: dict[object, tuple[str, Rule]] = {}
    for rule in drawn:
        if (family := scene.sharing.family(rule, feature.name)) is None:
            label = label_text(class_name(rule.label), 14)
            several = len(scene.rules.labels) > 1
            bars[rule.id] = f"{label} #{rule.id}" if several else f"Rule {rule.id}", rule
        else:
            name = label_text(family.name, 18)
            bars[family.ids] = f"{name}, all" if name else _EVERY_RULE, rule
    return list(bars.values())


def draw_feature(ax: Axes, scene: Scene, feature: Feature, drawn: Sequence[Rule]) -> None:
    draw = _draw_categories if feature.kind == "category" else _draw_intervals
    draw(ax, scene, feature, drawn)
    ax.spines[["left", "top", "right"]].set_visible(False)
    ax.tick_params(axis="y", length=0, pad=6)


def _draw_intervals(ax: Axes, scene: Scene, feature: Feature, drawn: Sequence[Rule]) -> None:
    limits = axis_limits(scene, feature, drawn)
    if scene.columns is not None:
        top = _draw_histogram(ax, scene, scene.values(feature), limits)
    else:
        top = _draw_quantiles(ax, feature)
    colour = label_colours(scene.rules, (rule.label for rule in drawn))
    bars = _bars(scene, feature, drawn)
    rows = [-1.0 - at for at in range(len(bars))]
    for row, (name, rule) in zip(rows, bars, strict=True):
        bounds = span(scene.rules, rule, feature)
        of_all = name == _EVERY_RULE and len(colour) > 1
        _draw_bar(ax, row, bounds, limits, MUTED if of_all else colour[rule.label])
        if bounds and is_centred(scene.rules, rule, [feature]):
            ax.plot(sum(bounds) / 2, row, "o", color="white", mec=INK, markersize=5, mew=0.8)
    ax.set_yticks(rows, [name for name, _ in bars])
    ax.set(xlim=limits, ylim=(-len(bars) - 0.7, top))
    ax.locator_params(axis="x", nbins=5)


def _draw_bar(ax: Axes, row: float, bounds: Span | None, limits: Span, colour: str) -> None:
    if bounds is None:
        ax.text(sum(limits) / 2, row, "missing only", color=MUTED, ha="center", va="center")
        return
    ends = np.clip(bounds, *limits)
    if all(map(math.isinf, bounds)):
        ax.plot(ends, [row, row], color=colour, linewidth=1, linestyle=":")
        return
    ax.plot(ends, [row, row], color=colour, linewidth=4.5, solid_capstyle="butt")
    for bound, end, arrow in zip(bounds, ends, "<>", strict=True):
        marker = arrow if math.isinf(bound) else "|"
        ax.plot(end, row, marker=marker, color=colour, markersize=7.5, mew=1.1, clip_on=False)


def _draw_histogram(ax: Axes, scene: Scene, values: NDArray[Any], limits: Span) -> float:
    edges = _bin_edges(values[~np.isnan(values)], limits)
    accepted, rejected = (
        np.histogram(values[rows], edges)[0] for rows in (scene.accepted, ~scene.accepted)
    )
    if scene.private:
        accepted, rejected = (np.where(c < FEWEST_ROWS, 0, c) for c in (accepted, rejected))
    unit = _HISTOGRAM_HEIGHT / max((accepted + rejected).max(), 1)
    ax.stairs((accepted + rejected) * unit, edges, fill=True, color=ACCEPTED, linewidth=0)
    ax.stairs(rejected * unit, edges, fill=True, color=REJECTED, linewidth=0)
    return _HISTOGRAM_HEIGHT + 0.1


def _bin_edges(values: NDArray[np.float64], limits: Span) -> NDArray[np.float64]:
    """Bins that each hold as many steps of the data's grid, so that rounding makes no comb."""
    low, high = limits
    width = (high - low) / _BINS
    distinct = np.unique(values[(values >= low) & (values <= high)])
    step = float(np.diff(distinct).min()) if len(distinct) > 2 else 0.0
    if not width / 20 < step < width * 6:
        return np.linspace(low, high, _BINS + 1)
    width = step * math.ceil(width / step)
    return np.arange(distinct[0] - step / 2, high + width, width)


def _draw_quantiles(ax: Axes, feature: Feature) -> float:
    """Without rows, a box plot of the training rows stands in for the histogram."""
    if not feature.quantiles:
        return -0.3
    _, _, first, lower, median, upper, last, _, _ = feature.quantiles
    ax.plot([first, last], [0.7, 0.7], color=MUTED, linewidth=1, zorder=0)
    ax.barh(0.7, upper - lower, left=lower, height=1.0, color=ACCEPTED)
    ax.plot([median, median], [0.2, 1.2], color=REJECTED, linewidth=1.2)
    return 1.5


def _categories(scene: Scene, feature: Feature, drawn: Sequence[Rule]) -> dict[Value, float]:
    """The share of rows in each of the commonest categories, and in those that rules name."""
    counts: Counter[Value] = Counter(v for v in scene.values(feature).tolist() if v is not None)
    if scene.columns is None and feature.reference:
        counts.update(dict(feature.reference.counts))
    total = max(counts.total(), 1)
    if scene.private:
        counts = Counter({value: n for value, n in counts.items() if n >= FEWEST_ROWS})
    shown = [value for value, _ in counts.most_common()]
    conditions = (condition_on(rule, feature) for rule in drawn)
    named = [v for c in conditions if isinstance(c, Categories) for v in c.values]
    values = list(dict.fromkeys([*shown, *named]))[:_MOST_CATEGORIES]
    return {value: counts[value] / total for value in values}


def _draw_categories(ax: Axes, scene: Scene, feature: Feature, drawn: Sequence[Rule]) -> None:
    """A column of dots for each rule, filled where it allows the category, then the shares."""
    shares = _categories(scene, feature, drawn)
    rows = np.arange(len(shares))
    if common := any(each.feature == feature.name for each in scene.sharing.common):
        drawn = drawn[:1]
    colour = label_colours(scene.rules, (rule.label for rule in drawn))
    for column, rule in enumerate(drawn):
        condition, fill = condition_on(rule, feature), colour[rule.label]
        fills = [fill if _allows(condition, value) else "white" for value in shares]
        ax.scatter([column] * len(rows), rows, s=30, c=fills, edgecolors=fill, linewidths=0.8)
    start, room = len(drawn) - 0.2, max(4.0, 0.6 * len(drawn))
    if largest := max(shares.values(), default=0):
        lengths = [share / largest * room for share in shares.values()]
        bars = ax.barh(rows, lengths, left=start, height=0.66, color=ACCEPTED)
        texts = [percent(share, 0) if share else "" for share in shares.values()]
        ax.bar_label(bars, texts, padding=3, color=MUTED, fontsize="small")
    ax.set_yticks(rows, [label_text(value, 20) for value in shares])
    ax.set_xticks(
        range(len(drawn)), ["every" if common else str(r.id) for r in drawn], fontsize="small"
    )
    ax.set(xlim=(-0.6, start + room * 1.4), ylim=(max(len(rows), 1) - 0.4, -0.6))
    ax.set_xlabel("Rule", loc="left", color=MUTED, fontsize="small", labelpad=1)


def _allows(condition: Condition | None, value: Value) -> bool:
    if isinstance(condition, Categories):
        return (value in condition.values) != condition.excluded
    return condition is None
