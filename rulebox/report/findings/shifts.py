"""Lasting shifts in the rejection rate, and the features behind them."""

from collections.abc import Iterator

from rulebox.report.blocks import Finding
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.evidence.periods import ControlChart, LastingShift, Period
from rulebox.report.wording import joined, percent
from rulebox.rules import counted

_MOST_DRIVERS = 3
# A feature behind less than this share of a period's rejections does not drive it.
_DRIVING_SHARE = 0.1
_MOST_SHIFTS = 3


def lasting_shift(evidence: Evidence) -> Iterator[Finding]:
    if (chart := evidence.chart) is None:
        return
    if rises := [shift for shift in chart.shifts if shift.upward]:
        advice = " Check the process and its sensors. If the new state is sound, retrain."
        title = "The rejection rate shows a lasting shift"
        yield Finding("lasting-shift", "warning", title, _latest(chart, rises) + advice)
    if falls := [shift for shift in chart.shifts if not shift.upward]:
        advice = " A steadier process does that, and so does a stuck sensor."
        title = "The rejection rate stayed below what was expected"
        yield Finding("lasting-fall", "note", title, _latest(chart, falls) + advice)


def _latest(chart: ControlChart, shifts: list[LastingShift]) -> str:
    earlier = len(shifts[:-_MOST_SHIFTS])
    texts = [shift_text(chart, shift) for shift in shifts[::-1][:_MOST_SHIFTS]]
    return " ".join(texts) + f" It happened {counted(earlier, 'time')} before." * bool(earlier)


def shift_text(chart: ControlChart, shift: LastingShift) -> str:
    period, first = chart.during(shift), chart.name(shift.first)
    ongoing = shift.last == len(chart.periods) - 1
    when = f"Since {first}" if ongoing else f"From {first} to {chart.name(shift.last)}"
    text = (
        f"{when}, {percent(period.rate)} of {counted(period.rows, 'row')} were rejected, where "
        f"{percent(chart.expected.value)} was expected."
    )
    return f"{text} Main reasons: {drivers(period)}." if shift.upward else text


def drivers(period: Period) -> str:
    """The features behind most rejections, each with its share of them."""
    shares = [(name, n / period.rejected) for name, n in period.blamed.most_common(_MOST_DRIVERS)]
    main = [pair for pair in shares if pair[1] >= _DRIVING_SHARE] or shares[:1]
    return joined(f"{name} ({percent(share, 0)})" for name, share in main)
