"""Findings about the data: its labels, its drift from the training rows, and lasting shifts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from rulebox.report.blocks import Finding
from rulebox.report.evidence.drift import (
    Shift,
    missing_shifts,
    rejection_shifts,
    unseen_categories,
    unseen_is_common,
)
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.evidence.periods import ControlChart, LastingShift, Period
from rulebox.report.privacy import FEWEST_ROWS
from rulebox.report.wording import joined, percent, quoted
from rulebox.rules import Value, counted, value_text

_MOST_DRIVERS = 3
# A feature behind less than this share of a period's rejections does not drive it.
_DRIVING_SHARE = 0.1
_MOST_SHIFTS = 3


def training_rows(evidence: Evidence) -> Iterator[Finding]:
    if evidence.holds_training_rows:
        yield Finding(
            "training-rows",
            "warning" if evidence.confusion else "note",
            "These are the training rows",
            "The rules were learned from this data, so they look better here than they will on new "
            "rows. Judge them on rows that were kept out of training.",
        )


def foreign_labels(evidence: Evidence) -> Iterator[Finding]:
    confusion, rules = evidence.confusion, evidence.rules
    if confusion and set(confusion.expected) == {rules.rejected_label}:
        yield Finding(
            "foreign-labels",
            "warning",
            "No row has a label that the rules know",
            f"The rules know {joined(map(quoted, rules.labels))}, so every row counts as one "
            "to reject. Check the label column and its spelling.",
        )


def strange_labels(evidence: Evidence) -> Iterator[Finding]:
    """A misspelt label would pass for a new class, or for an outlier, and lower the results."""
    if (tally := evidence.tally) is None:
        return
    key, rejected = tally.key, evidence.rules.rejected_label
    known = {_letters(label) for label in (key.classes if key.target is None else [key.target])}
    strange = {
        label: rows
        for label, rows in tally.by("label").most_common()
        if label not in (None, rejected) and key.expected(label) == rejected
    }
    if alike := {label: rows for label, rows in strange.items() if _letters(label) in known}:
        text = (
            f"Some labels ({_rows_and_values(evidence, alike)}) differ from a known one only in "
            "case, spaces or type. They count as rows that should be rejected."
        )
        yield Finding("misspelt-labels", "warning", "Labels may be misspelt", text)
    elif strange and evidence.rules.provenance.task != "one-class":
        text = (
            f"The rules have no class for some labels ({_rows_and_values(evidence, strange)}). "
            "Any answer but a rejection counts as wrong for those rows."
        )
        yield Finding("new-classes", "note", "Classes not seen in training", text)


def _letters(label: Value) -> str:
    return "".join(value_text(label).casefold().split())


def _rows_and_values(evidence: Evidence, counts: Mapping[Value, int]) -> str:
    least = FEWEST_ROWS if evidence.options.private else 1
    shown = [quoted(value) for value, rows in Counter(counts).most_common() if rows >= least]
    rows = counted(sum(counts.values()), "row")
    return f"{rows}: {joined(shown, most=3)}" if shown else rows


def new_categories(evidence: Evidence) -> Iterator[Finding]:
    unseen = unseen_categories(evidence.tally) if evidence.tally else {}
    parts = [f"{name} ({_rows_and_values(evidence, counts)})" for name, counts in unseen.items()]
    if parts and evidence.tally:
        yield Finding(
            "new-categories",
            "warning" if unseen_is_common(evidence.tally) else "note",
            "Categories not seen in training",
            f"New values appear in {joined(parts)}. They fail every rule that lists the "
            "categories it allows.",
        )


def drift(evidence: Evidence) -> Iterator[Finding]:
    if (tally := evidence.tally) is None:
        return
    rows = "normal rows" if tally.labelled else "rows"
    moved, title = rejection_shifts(tally), "Rejections have moved since training"
    if risen := [shift for shift in moved if shift.now > shift.then]:
        text = f"More {rows} are rejected for {_shift_list(risen)}."
        cause = " Without labels, true faults may be the cause." * (not tally.labelled)
        yield Finding("drift", "warning", title, text + cause)
    # The training rows may have held faults, so a fall among normal rows says nothing.
    elif moved and not tally.labelled:
        yield Finding("drift", "note", title, f"Fewer rows are rejected for {_shift_list(moved)}.")
    if moved := missing_shifts(tally):
        text = f"The share of {rows} that lack a value has changed for {_shift_list(moved)}."
        yield Finding("drift", "warning", "Missing values have moved since training", text)


def _shift_list(shifts: Sequence[Shift]) -> str:
    return joined(f"{s.feature} (from {percent(s.then)} to {percent(s.now)})" for s in shifts)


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
