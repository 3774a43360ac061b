"""The rejection rate over time, and the features behind it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import FuncFormatter

from rulebox.report.evidence.periods import ControlChart
from rulebox.report.figures.style import ACCEPTED, INK, MUTED, PALETTE, add_legend
from rulebox.rules import Value

_DAYS = {"day": 1, "week": 7, "month": 30.4}
_ALARM, _SHIFT = PALETTE[2], "#ffe9c2"
# Hatching repeats what colour says.
_HATCHES = ("", "///", "...", "\\\\\\", "xx")
_MOST_PERIODS_MARKED = 150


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
        entries += [(span, "lasting shift")] * (number == 0)
    ax.set_ylim(0, min(1.0, max(rates.max(), np.median(high), 1e-4) * 1.15))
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
    layers += [("other features", others, PALETTE[-1], "")] * any(others)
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
    add_legend(ax, entries)


def _day_numbers(chart: ControlChart, positions: Sequence[int]) -> Any:
    return date2num([chart.periods[at].start for at in positions])  # type: ignore[no-untyped-call]


def _starts(ax: Axes, chart: ControlChart, shown: Sequence[int]) -> Any:
    """Set up the axes that both figures share, and give the place at which each period starts."""
    starts = _day_numbers(chart, shown)
    locator = AutoDateLocator(minticks=3, maxticks=9)  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    ax.yaxis.set_major_formatter(FuncFormatter(lambda rate, _: f"{100 * rate:g}%"))
    ax.set(
        xlim=(starts[0], starts[-1] + _DAYS[chart.every]), ylabel=f"Rejected, each {chart.every}"
    )
    return starts
