"""The control chart of the rejection rate, and the finding of a lasting shift."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from msgspec.structs import replace

from rulebox import to_html
from rulebox.engine.evaluator import evaluator
from rulebox.learn.calibration import estimate_coverage
from rulebox.measure.periods import Calendar, control_chart, feed_gaps
from rulebox.measure.rows import array_batches
from rulebox.report.data_findings import judge_shift
from rulebox.report.figures.charts import draw_drivers
from rulebox.rules import Acceptance, InputError
from tests.report.cases import Page, measured, part_rules

# Measured to reject 1% of 2,000 rows.
RULES = part_rules(estimate_coverage(0.99, np.arange(2000) >= 20))
START = np.datetime64("2026-01-05T00:00", "us")


def readings(rates, rows=200, seed=0):
    """A day of rows for each rate, which is the chance of being too wide."""
    wide = np.random.default_rng(seed).random(len(rates) * rows) < np.repeat(rates, rows)
    times = START + np.arange(len(wide)) * np.timedelta64(86_400_000_000 // rows, "us")
    return {"width": np.where(wide, 11.0, 5.0), "colour": np.full(len(wide), "red")}, times


def chart_of(rates, rules=RULES, every="day", **options):
    rows, times = readings(rates, **options)
    calendar = Calendar()
    calendar.add(times, evaluator(rules).decide(rows))
    return control_chart(rules, calendar, every)


def rises(chart):
    return [(shift.first, shift.last) for shift in chart.shifts if shift.upward]


def test_a_steady_process_stays_in_its_band_and_shows_no_shift():
    charts = [chart_of([0.01] * 90, seed=seed) for seed in range(20)]
    assert [chart.shifts for chart in charts] == [[]] * 20
    assert sum(chart.side(at) != 0 for chart in charts for at in range(90)) <= 3


def test_days_that_differed_in_training_widen_the_band():
    # Blocks of time made 20,000 rows worth 2,000.
    block = Acceptance("1", 4000, 0.99, 0.97, 1.0)
    rules = part_rules(replace(RULES.provenance.coverage, rows=20_000, by_block=(block,)))
    rates = np.random.default_rng(0).gamma(1.0, 0.01, (10, 60))
    charts = [chart_of(each, rules, rows=1000) for each in rates]
    assert all(chart.scatter**2 == pytest.approx(10, rel=0.01) for chart in charts)
    assert not any(map(rises, charts))


@pytest.mark.parametrize("rules", [RULES, part_rules()], ids=["coverage", "first periods"])
def test_the_rows_that_are_judged_have_no_say_in_the_band(rules):
    calm = chart_of([0.01] * 24, rules)
    wild = chart_of([0.01] * 6 + [0.0, 0.6] * 7 + [1.0] * 4, rules)
    assert np.array_equal(calm.bands, wild.bands, equal_nan=True)
    assert judge_shift(calm).answer == "no concern" and judge_shift(wild).answer == "concern"


@pytest.mark.parametrize(
    ("rates", "rows", "answer"),
    [
        ([0.01] * 2, 200, "cannot judge"),
        ([0.01] * 30, 1, "cannot judge"),
        ([0.01] * 20 + [1.0] * 2, 200, "cannot judge"),
        ([0.0, 0.0, 0.0, 0.9] * 4, 2000, "concern"),
    ],
)
def test_a_chart_without_power_or_with_spikes_clears_nothing(rates, rows, answer):
    assert judge_shift(chart_of(rates, rows=rows)).answer == answer


def test_a_shift_of_the_size_that_a_chart_states_is_found():
    seen = judge_shift(chart_of([0.01] * 30)).ruled_out
    found = [rises(chart_of([0.01] * 23 + [seen] * 7, seed=seed)) for seed in range(20)]
    assert seen < 0.06 and sum(map(bool, found)) >= 18


@pytest.mark.parametrize("days", [60, 300])
@pytest.mark.parametrize("stray", ["1970-01-01", "2099-12-31"])
def test_a_stray_date_or_a_long_span_does_not_hide_a_short_shift(days, stray):
    rows, times = readings([0.01] * 42 + [0.2] * 6 + [0.01] * (days - 48), rows=50)
    times[0] = np.datetime64(stray)
    evidence = measured(RULES, rows, time=times)
    assert (evidence.chart.every, rises(evidence.chart)) == ("day", [(42, 47)])
    assert evidence.tally.calendar.strays == 1 and not feed_gaps(evidence.tally.timeline).gaps


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        ([0.01] * 30 + [0.15] * 10, [(30, 39)]),
        ([0.01] * 10 + [0.3] * 3 + [0.01] * 20 + [0.2] * 5, [(10, 12), (33, 37)]),
        ([0.01] * 10 + [0.9] * 2 + [0.01] * 10, []),
        ([0.2] * 20, [(0, 19)]),
    ],
)
def test_a_shift_is_found_with_its_dates_and_a_spike_is_not_one(rates, expected):
    chart = chart_of(rates)
    assert rises(chart) == expected
    assert [at for at in range(len(rates)) if chart.side(at) > 0] == [
        at for at, rate in enumerate(rates) if rate > 0.01
    ]


def test_a_shift_too_small_for_any_one_day_is_found_in_their_sum():
    ((first, last),) = rises(chart_of([0.01] * 60 + [0.04] * 60, rows=100))
    assert 55 <= first <= 70 and last >= 110


def test_rejections_that_stop_are_a_shift_downward():
    chart = chart_of([0.01] * 10 + [0.0] * 10, rows=2000)
    assert [(shift.first, shift.upward) for shift in chart.shifts] == [(10, False)]


def test_rules_without_a_coverage_are_held_to_their_first_periods():
    chart = chart_of([0.1] * 30 + [0.4] * 10, rules=part_rules())
    assert chart.baseline == 10 and chart.expected.low < 0.1 < chart.expected.high
    assert rises(chart) == [(30, 39)]


def test_weeks_start_on_monday_and_months_on_the_first():
    weeks, months = (chart_of([0.0] * 30, every=every, rows=10) for every in ("week", "month"))
    assert [(p.start.day, p.rows) for p in weeks.periods] == [
        (5, 70),
        (12, 70),
        (19, 70),
        (26, 70),
        (2, 20),
    ]
    assert [(p.start, p.rows) for p in months.periods] == [
        (date(2026, 1, 1), 270),
        (date(2026, 2, 1), 30),
    ]
    assert [chart_of([0.0] * n, every=None, rows=1).every for n in (9, 200, 900)] == [
        "day",
        "week",
        "month",
    ]


def test_too_many_periods_are_refused():
    with pytest.raises(InputError, match="4,001 days"):
        chart_of([0.0] * 4001, rows=1)


@pytest.mark.parametrize("width", [3.4, 7.6])
def test_the_legend_keeps_the_columns_in_a_windows_name(width):
    name = "movement of (humid + 0.7 * hour + wind_speed - 300 * precip) over 10 rows"
    ax = Figure(figsize=(width, 2.5)).add_subplot()
    draw_drivers(ax, chart_of([0.1] * 3), [0, 1, 2], [name])
    assert ax.get_legend().get_texts()[0].get_text().split() == name.split()


def test_the_report_charts_the_shift_and_names_what_drives_each_period():
    rows, times = readings([0.01] * 14 + [0.3] * 14)
    rows["colour"] = np.where(
        (np.arange(len(times)) < 1400) & (np.arange(len(times)) % 100 == 0), "teal", "red"
    )
    order = np.random.default_rng(0).permutation(len(times))
    frame = pd.DataFrame(rows).assign(taken=times).iloc[order]
    frame.loc[frame.index[frame.taken > "2026-01-28"][:3], "taken"] = pd.NaT
    page = Page(to_html(RULES, frame, time=frame.taken, every="week", lime=False))
    assert "Since the week of 2026-01-19, " in page.text["summary"]
    assert "Left out: 3 rows without a time." in page.text["monitoring"]
    latest, _, _, first = page.rows["monitoring"][1:]
    assert (latest[:2], latest[4:]) == (["2026-01-26", "1,397"], ["above", "width (100%)"])
    assert first[0] == "2026-01-05" and "colour (" in first[-1] and "width (" in first[-1]
    chart, reasons = (
        svg for alt, svg in page.figures if "control chart" in alt or "Overall" in alt
    )
    assert "lasting shift" in chart and "colour" in reasons


@pytest.mark.parametrize(
    "time",
    [
        ["2026-01-05", "2026-01-06 10:00"],
        [date(2026, 1, 5), date(2026, 1, 6)],
        pd.Series(pd.to_datetime(["2026-01-06 00:30+02:00", "2026-01-06 12:00+02:00"])),
    ],
    ids=["text", "dates", "zone"],
)
def test_times_come_in_any_usual_type(time):
    (rows,) = array_batches(RULES, readings([0], rows=2)[0], None, None, None, time)
    assert rows.times.astype("datetime64[D]").tolist() == [date(2026, 1, 5), date(2026, 1, 6)]


def test_a_private_report_hides_periods_of_a_few_rows():
    rows, times = readings([0.0] * 3, rows=10)
    times[-1] += np.timedelta64(30, "D")
    page = Page(to_html(RULES, rows, time=times, rows=False, lime=False))
    assert [row[0] for row in page.rows["monitoring"][1:]] == [f"2026-01-0{d}" for d in (7, 6, 5)]
    assert "Left out: 1 day with fewer than 5 rows." in page.text["monitoring"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": [1, 2]}, "plain numbers"),
        ({"time": ["soon", "later"]}, "dates or timestamps"),
        ({"time": [None, None]}, "is empty"),
        ({"time": ["2026-01-05"]}, "each of the 2 rows"),
        ({"every": "day"}, "needs time"),
    ],
)
def test_times_that_make_no_calendar_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        to_html(RULES, readings([0], rows=2)[0], lime=False, **options)
