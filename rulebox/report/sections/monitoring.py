"""The rejection rate in each period, against what was expected, and the features that drive it."""

from collections.abc import Iterator, Sequence
from functools import partial

from rulebox.report.blocks import Block, Cell, Heading, Picture, Pictures, Table, Text
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.evidence.periods import ControlChart, pooled
from rulebox.report.figures.charts import draw_control_chart, draw_drivers
from rulebox.report.figures.style import svg_source
from rulebox.report.findings.data import drivers, shift_text
from rulebox.report.privacy import FEWEST_ROWS
from rulebox.report.wording import interval_text, percent
from rulebox.rules import counted

_FEATURES_DRAWN = 5
_MOST_PERIODS_LISTED = 400
_WIDTH = 7.6
_SIDES = {1: Cell("above", style="bad"), -1: Cell("below"), 0: Cell("")}


def monitoring(evidence: Evidence) -> Iterator[Block]:
    if (chart := evidence.chart) is None or evidence.tally is None:
        return
    least = FEWEST_ROWS if evidence.options.private else 1
    shown = [at for at, period in enumerate(chart.periods) if period.rows >= least]
    yield Text(_overview(chart), "lead")
    yield _expectation(evidence, chart)
    if shown:
        yield Pictures(list(_pictures(chart, shown)))
        yield Heading(f"Each {chart.every}, latest first")
        yield _table(chart, shown[::-1][:_MOST_PERIODS_LISTED])
    left_out = {
        "{} without a time": (evidence.tally.calendar.undated, "row"),
        f"{{}} with fewer than {least} rows": (len(chart.periods) - len(shown), chart.every),
        "{} from the table, as the oldest": (len(shown[_MOST_PERIODS_LISTED:]), chart.every),
    }
    for which, (count, noun) in left_out.items():
        if count:
            yield Text(f"Left out: {which.format(counted(count, noun))}.", "aside")


def _overview(chart: ControlChart) -> str:
    sides = [chart.side(at) for at in range(len(chart.periods))]
    counts = (
        f"Of {counted(len(sides), chart.every)}, {sides.count(1):,} rejected more rows than the "
        f"expected band allows, and {sides.count(-1):,} fewer."
    )
    if chart.shifts:
        return f"{counts} {shift_text(chart, chart.shifts[-1])}"
    if len(sides) < (3 if chart.every == "day" else 2):
        return f"{counts} That is too short a time to show a lasting shift."
    return f"{counts} There is no lasting shift."


def _expectation(evidence: Evidence, chart: ControlChart) -> str:
    if chart.baseline:
        source = (
            f"as in the first {counted(chart.baseline, chart.every)} here, since the rules have no "
            "measured coverage"
        )
    else:
        source = "as when the rules were last measured on rows that they should accept"
    text = (
        f"The expected rate is {percent(chart.expected.value)} (95% interval "
        f"{interval_text(chart.expected)}), {source}. The band adds three standard deviations of "
        f"chance, so it is wider for a {chart.every} with few rows."
    )
    if round(chart.scatter, 1) > 1:
        text += (
            f" The rate varies {chart.scatter:.1f} times as much from one {chart.every} to the "
            "next as it would for independent rows, and the band allows for that."
        )
    return text + " True faults are rejected too, and count in the rate."


def _pictures(chart: ControlChart, shown: Sequence[int]) -> Iterator[Picture]:
    image = svg_source(partial(draw_control_chart, chart=chart, shown=shown), 2.7, _WIDTH)
    yield Picture("The rejection rate", image, f"A control chart. {_overview(chart)}", wide=True)
    whole = pooled([chart.periods[at] for at in shown])
    if features := [name for name, _ in whole.blamed.most_common(_FEATURES_DRAWN)]:
        draw = partial(draw_drivers, chart=chart, shown=shown, features=features)
        alt = f"Each {chart.every}'s rejections by main reason. Overall: {drivers(whole)}."
        yield Picture("What drives it", svg_source(draw, 2.5, _WIDTH), alt, wide=True)


def _table(chart: ControlChart, listed: Sequence[int]) -> Table:
    head = {"day": "Day", "week": "Week from", "month": "Month"}[chart.every]
    rows = [
        (
            chart.name(at).removeprefix("the week of "),
            f"{period.rows:,}",
            percent(period.rate),
            " to ".join(map(percent, chart.bands[at])),
            _SIDES[chart.side(at)],
            drivers(period),
        )
        for at in listed
        for period in [chart.periods[at]]
    ]
    return Table((head, "Rows", "Rejected", "Band", "Outside", "Main reasons"), rows, "lrrrl")
