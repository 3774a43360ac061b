"""The data itself: its columns against those of training, and its rejections over time."""

from collections.abc import Iterator, Sequence
from functools import partial

from rulebox.measure.drift import familiar_sample, outlier_share
from rulebox.measure.incidents import INCIDENT_KEY, incident_table
from rulebox.measure.periods import ControlChart, merge_periods
from rulebox.report.blocks import Block, Cell, Content, Folded, Picture, Pictures, TableBlock, Text
from rulebox.report.data_findings import (
    check_shift,
    check_timeline,
    drivers,
    move_text,
    origin_name,
    period_date,
)
from rulebox.report.evidence import Evidence
from rulebox.report.figures.charts import draw_control_chart, draw_drivers
from rulebox.report.figures.style import wide_picture
from rulebox.report.verdict import judgement_text
from rulebox.report.wording import interval_text, percent
from rulebox.rules import counted

_FEATURES_DRAWN = 5
_MOST_PERIODS_LISTED = 400
_CHART_WIDTH = 7.6
_BAND_SIDES = {1: Cell("above", style="bad"), -1: Cell("below"), 0: Cell("")}


def inputs(evidence: Evidence) -> Iterator[Block]:
    rules, tally = evidence.rules, evidence.tally
    if tally is None or not rules.input_features:
        return
    shifts = {shift.name: shift for shift in evidence.column_shifts}
    features = sorted(
        rules.input_features,
        key=lambda f: (
            -shifts[f.name].index if f.name in shifts else 0,
            -tally.overall.missing[f.name],
        ),
    )
    rows: list[list[Content]] = []
    for feature in features:
        was = f"was {percent(feature.reference.missing_rate)}" if feature.reference else ""
        row: list[Content] = [
            feature.name,
            Cell(percent(tally.overall.missing[feature.name] / tally.rows), was),
        ]
        if shift := shifts.get(feature.name):
            index = Cell(
                f"{shift.index:.3f}", shift.answer, style="bad" if shift.answer == "concern" else ""
            )
            row += [index, move_text(shift, evidence.options.private)]
        elif shifts:
            row += ["–", ""]
        rows.append(row)
    yield TableBlock(["Column", "Missing", "PSI", "Change"][: len(rows[0])], rows, "lrrl")
    if not shifts:
        return
    compared = tally.sample.rows if outlier_share(rules) else familiar_sample(tally)
    text = (
        f"The population stability index (PSI) compares {counted(compared.columns.rows, 'row')} "
        f"with the {rules.provenance.described_rows:,} of {origin_name(rules)}. It is 0 if their "
        "values are spread alike. With few rows, chance alone raises it."
    )
    if outlier_share(rules):
        text += (
            " Those held faults too. Where the two differ, only the normal rows are compared, with "
            "the part that fits them best."
        )
    elif unlike := tally.rows - tally.familiar.rows:
        text += f" Left out, as their labels say that they should differ: {counted(unlike, 'row')}."
    yield Text(text, "aside")


def incidents(evidence: Evidence) -> Iterator[Block]:
    if not evidence.incidents:
        return
    head, *lines = incident_table(evidence.incidents)
    yield TableBlock(head, lines)
    charts = "They were set up on this table's own normal rows, which flatters them."
    if len(lines) == 1:
        charts = "They are left out here, as they need normal rows and a smaller table."
    yield Text(f"{INCIDENT_KEY} {charts}", "aside")


def monitoring(evidence: Evidence) -> Iterator[Block]:
    if (chart := evidence.chart) is None or evidence.tally is None:
        return
    least = evidence.options.fewest_rows
    shown = [at for at, period in enumerate(chart.periods) if period.rows >= least]
    yield from map(judgement_text, check_shift(evidence))
    if shown:
        yield Pictures(list(_chart_pictures(chart, shown)))
    yield from map(judgement_text, check_timeline(evidence))
    yield Text(f"{_chart_overview(chart)} {_expectation(chart)}", "aside")
    if shown:
        table = _period_table(chart, shown[::-1][:_MOST_PERIODS_LISTED])
        yield Folded(f"Each {chart.every}, latest first", [table])
    left_out = [
        (evidence.tally.calendar.undated, "row", "without a time"),
        (evidence.tally.calendar.strays, "row", "dated far from all the others"),
        (len(chart.periods) - len(shown), chart.every, f"with fewer than {least} rows"),
        (len(shown[_MOST_PERIODS_LISTED:]), chart.every, "from the table, as the oldest"),
    ]
    for count, noun, which in left_out:
        if count:
            yield Text(f"Left out: {counted(count, noun)} {which}.", "aside")


def _chart_overview(chart: ControlChart) -> str:
    sides = [chart.side(at) for at in range(chart.baseline, len(chart.periods))]
    return (
        f"Of {counted(len(sides), chart.every)}, {sides.count(1):,} had a rate above the "
        f"band, and {sides.count(-1):,} below it."
    )


def _expectation(chart: ControlChart) -> str:
    if chart.baseline:
        first = merge_periods(chart.periods[: chart.baseline])
        source = (
            f"as in the first {counted(chart.baseline, chart.every)} here "
            f"({counted(first.rows, 'row')}), which are therefore not judged"
        )
    else:
        source = "as when the rules were last measured"
    text = (
        f"The expected rate is {percent(chart.expected.value)} (95% interval "
        f"{interval_text(chart.expected)}), {source}. The band holds the rates that chance can "
        f"explain, to three standard deviations, so it is wider for a {chart.every} with few rows."
    )
    if round(chart.scatter, 1) > 1:
        text += (
            f" In the rows behind the expected rate, rejections varied {chart.scatter:.1f} times "
            "as much as they would if rows were independent, so the band is widened."
        )
    return text + " Rows that are rightly rejected count in the rate too."


def _chart_pictures(chart: ControlChart, shown: Sequence[int]) -> Iterator[Picture]:
    draw_rate = partial(draw_control_chart, chart=chart, shown=shown)
    alt = f"A control chart. {_chart_overview(chart)}"
    yield wide_picture("The rejection rate", draw_rate, alt, 2.7, _CHART_WIDTH)
    whole = merge_periods([chart.periods[at] for at in shown])
    if features := [name for name, _ in whole.blamed.most_common(_FEATURES_DRAWN) if name]:
        draw = partial(draw_drivers, chart=chart, shown=shown, features=features)
        alt = f"Each {chart.every}'s rejections by main reason. Overall: {drivers(whole)}."
        yield wide_picture("What drives it", draw, alt, 2.5, _CHART_WIDTH)


def _period_table(chart: ControlChart, listed: Sequence[int]) -> TableBlock:
    head = {"day": "Day", "week": "Week from", "month": "Month"}[chart.every]
    rows = []
    for at in listed:
        period = chart.periods[at]
        row = (
            period_date(chart, at),
            f"{period.rows:,}",
            percent(period.rate),
            "not judged" if at < chart.baseline else " to ".join(map(percent, chart.bands[at])),
            _BAND_SIDES[chart.side(at)],
            drivers(period),
        )
        rows.append(row)
    return TableBlock((head, "Rows", "Rejected", "Band", "Outside", "Main reasons"), rows, "lrrrl")
