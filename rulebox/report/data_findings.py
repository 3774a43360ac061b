"""The checks of the data: whether it is new, whole, like the training rows, and steady in time."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from rulebox.explain.importance import feature_importance
from rulebox.measure.drift import (
    FEWEST_COMPARED,
    LARGE_INDEX,
    MODERATE_INDEX,
    BrokenColumn,
    ColumnShift,
    Shift,
    broken_columns,
    missing_shifts,
    rejection_shifts,
    unseen_categories,
    unseen_share,
)
from rulebox.measure.groups import FEWEST_ROWS
from rulebox.measure.overlap import TrainingOverlap
from rulebox.measure.periods import (
    LARGE_RISE,
    ControlChart,
    LastingShift,
    Period,
    Series,
    Stretch,
    Timeline,
    feed_gaps,
    frozen_columns,
)
from rulebox.measure.statistics import watched_columns
from rulebox.measure.tally import Tally
from rulebox.report.evidence import Evidence
from rulebox.report.verdict import Judgement, Level, Question
from rulebox.report.wording import joined, percent, short_number, task_words
from rulebox.rules import RuleSet, Value, counted, quoted, value_text

NEW_ROWS = Question("training-rows", "New rows")
LABELS = Question("misspelt-labels", "Labels")
INPUTS = Question("broken-input", "Empty and constant columns")
CATEGORIES = Question("new-categories", "Unseen categories")
DRIFT = Question("drift", "Shifts in the columns")
SHIFT = Question("lasting-shift", "Rejections over time")
FEED = Question("feed-gap", "Gaps in the feed")
FROZEN = Question("frozen-column", "Frozen columns")

_GIVE_REFERENCE = "Give the training table with --reference."
_MOST_NAMED = 3
# A feature behind less than this share of a period's rejections does not drive it.
_DRIVING_SHARE = 0.1
_SPIKES_THAT_LAST = 3
# New categories in fewer rows than this are the odd rare value that any sample lacks.
_UNSEEN_MATTERS, _UNSEEN_LARGE = 0.01, 0.2
# As a share of the mean column's importance.
_MINOR_WEIGHT = 0.25
_FEWEST_UNWEIGHED = 200
_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60}


def check_new_rows(evidence: Evidence) -> Iterator[Judgement]:
    # Without labels nothing is claimed for new rows, so only a known overlap is worth a word.
    if (overlap := evidence.in_training) and (evidence.labelled or overlap.is_found):
        yield judge_overlap(overlap, labelled=bool(evidence.labelled))


def judge_overlap(overlap: TrainingOverlap, *, labelled: bool = True) -> Judgement:
    if overlap.is_found:
        title, which = "These are the training rows", "this data"
        if overlap.extent == "some":
            title, which = "Training rows are among these", "some of this data"
        text = (
            f"The rules were learned from {which}, so they look better here than they will on new "
            "rows. Judge them on rows that were kept out of training."
        )
        level: Level = "warning" if labelled else "note"
        return NEW_ROWS.cannot_judge(title, text, level=level, id=NEW_ROWS.id)
    if overlap.extent == "unknown":
        return NEW_ROWS.cannot_judge("Nothing shows that these rows are new", _why_unknown(overlap))
    return NEW_ROWS.no_concern(_overlap_text(overlap), overlap.most)


def _overlap_text(overlap: TrainingOverlap) -> str:
    source = "training table"
    if not overlap.has_record:
        source = (
            "reference" if overlap.sizes else "reference, which is taken for the training table"
        )
    return f"At most {percent(overlap.most)} of the rows come from the {source}."


def _why_unknown(overlap: TrainingOverlap) -> str:
    if overlap.has_record:
        advice = "To rule that out, give that table with --reference. Its rows must seldom repeat."
        if overlap.has_reference:
            advice = "The reference is another table, or too many of its rows are alike to tell."
        return f"They are not the training table, but could hold a part of it. {advice}"
    if not overlap.has_reference:
        return (
            "The model holds no record of its training rows, and would look better on those than "
            "it is. Give the whole training table with --reference."
        )
    found = "Too many rows of the reference are alike to tell whether these are among them."
    if overlap.most < 1:
        found = _overlap_text(overlap)
    if overlap.sizes is None:
        return found
    return (
        f"{found} It has {counted(overlap.sizes[0], 'row')}, but the model learned from at least "
        f"{overlap.sizes[1]:,}. Resampling would explain that, and so would other training rows, "
        "which could be among these. Ask whoever trained it."
    )


def check_inputs(evidence: Evidence) -> Iterator[Judgement]:
    if (tally := evidence.tally) is None:
        return
    broken = broken_columns(tally)
    minor = _constant_by_luck(tally.rules, broken)
    if sure := [each for each in broken if each.name not in minor]:
        text = f"{_breakages(sure, tally)} The rules rely on that data, so check its source."
        yield INPUTS.concern("An input column is broken", text)
    elif broken:
        text = f"{_breakages(broken, tally)} That may be usual. {_GIVE_REFERENCE}"
        yield INPUTS.cannot_judge("An input column may be broken", text)
    elif tally.rows < FEWEST_COMPARED:
        text = f"It takes {FEWEST_COMPARED} rows to tell a broken column from chance."
        yield INPUTS.cannot_judge("Too few rows to check the columns", text)
    else:
        yield INPUTS.no_concern("No column that the rules use is empty or constant.", 0)


def _constant_by_luck(rules: RuleSet, broken: Sequence[BrokenColumn]) -> set[str]:
    """The constant columns that may be rare flags, since they have no statistics and weigh little.

    If a column's weight is not known either, it takes many rows to rule out luck.
    """
    constant = [each for each in broken if each.kind == "constant" and not each.is_compared]
    if not constant:
        return set()
    importance = feature_importance(rules)
    shares = {s.feature: s.share for s in (importance.by_column or importance.overall).scores}
    minor = set()
    for column in constant:
        is_minor = column.rows < _FEWEST_UNWEIGHED
        if share := shares.get(column.name):
            is_minor = share < _MINOR_WEIGHT / len(shares)
        if is_minor:
            minor.add(column.name)
    return minor


def _breakages(broken: Sequence[BrokenColumn], tally: Tally) -> str:
    def describe(column: BrokenColumn) -> str:
        if column.kind == "constant":
            return f"{column.name} has the same value in all {column.rows:,} filled rows"
        return f"{column.name} is empty in {column.rows:,} of {counted(tally.rows, 'row')}"

    return f"The column {joined(map(describe, broken))}."


def rows_and_values(counts: Mapping[Value, int], private: bool) -> str:
    """Such as ``12 rows: 'teal' and 'mauve'``."""
    least = FEWEST_ROWS if private else 1
    shown = [quoted(value) for value, rows in Counter(counts).most_common() if rows >= least]
    rows = counted(sum(counts.values()), "row")
    return f"{rows}: {joined(shown, most=3)}" if shown else rows


def check_labels(evidence: Evidence) -> Iterator[Judgement]:
    """Name the unknown labels. A misspelt one passes for a new class, and lowers the results."""
    tally, confusion, rules = evidence.tally, evidence.confusion, evidence.rules
    if tally is None or confusion is None:
        return
    key, private = tally.key, evidence.options.private
    known = {_letters(label) for label in (key.classes if key.target is None else [key.target])}
    strange = {
        label: rows
        for label, rows in tally.by("label").most_common()
        if label not in (None, rules.rejected_label) and not key.should_accept(label)
    }
    left_out = ""
    if unlabelled := tally.rows - tally.labelled:
        left_out = f" Every check of errors leaves out {counted(unlabelled, 'row')} with no label."
    if is_foreign := set(confusion.expected) == {rules.rejected_label}:
        yield LABELS.concern(
            "No row has a label that the rules know",
            f"The rules know {joined(map(quoted, rules.labels))}, so every row counts as one "
            "to reject. Check the label column and its spelling.",
            id="foreign-labels",
        )
    if alike := {label: rows for label, rows in strange.items() if _letters(label) in known}:
        yield LABELS.concern(
            "Labels may be misspelt",
            f"Some labels ({rows_and_values(alike, private)}) differ from a known one only in "
            "case, spaces or type. They count as rows that should be rejected.",
        )
    elif strange and (title := task_words(rules).other_labels):
        text = (
            f"The rules have no class for some labels ({rows_and_values(strange, private)}). "
            f"Any answer but a rejection counts as wrong for those rows.{left_out}"
        )
        yield LABELS.no_concern(text, 0, note=title, id="new-classes")
    elif not is_foreign:
        yield LABELS.no_concern(f"No label looks misspelt.{left_out}", 0)


def _letters(label: Value) -> str:
    return "".join(value_text(label).casefold().split())


def check_categories(evidence: Evidence) -> Iterator[Judgement]:
    if (tally := evidence.tally) is None or (
        effect := unseen_share(tally, _UNSEEN_MATTERS)
    ) is None:
        return
    unseen, private = unseen_categories(tally), evidence.options.private
    title = "Categories not seen in training"
    parts = [f"{name} ({rows_and_values(counts, private)})" for name, counts in unseen.items()]
    text = "Every category was seen in training."
    if parts:
        text = (
            f"New values appear in {joined(parts)}. They fail every rule that lists the "
            "categories it allows."
        )
    bound = f"{text} In the long run, up to {percent(effect.most)} of rows could have a new one."
    if effect.clear:
        yield CATEGORIES.concern(title, text)
    elif effect.most < _UNSEEN_LARGE:
        yield CATEGORIES.no_concern(bound, effect.most, note=title if parts else "")
    elif parts:
        yield CATEGORIES.cannot_judge(title, bound, id=CATEGORIES.id)
    else:
        yield CATEGORIES.cannot_judge("Too few rows to check the categories", bound)


def check_drift(evidence: Evidence) -> Iterator[Judgement]:
    if (tally := evidence.tally) is None or not watched_columns(tally.rules):
        return
    since, rows = origin_name(tally.rules), "rows"
    if tally.familiar.rows < tally.rows:
        rows = "normal rows"
    concerns = []
    if risen := [shift for shift in rejection_shifts(tally) if shift.now > shift.then]:
        text = f"More {rows} are rejected for {_shift_list(risen)}."
        if tally.labelled < tally.rows:
            text += " Without labels, true faults may be the cause."
        concerns.append(DRIFT.concern(f"Rejections have moved since {since}", text))
    if lacking := missing_shifts(tally):
        text = f"The share of {rows} that lack a value has changed for {_shift_list(lacking)}."
        concerns.append(DRIFT.concern(f"Missing values have moved since {since}", text))
    yield from concerns
    # One cause needs one finding.
    named = {each.feature for each in lacking} | {each.name for each in broken_columns(tally)}
    moved = {each.name for each in evidence.column_shifts if each.answer == "concern"}
    if moved - named or not concerns:
        yield _judge_columns(evidence, tally)


def origin_name(rules: RuleSet) -> str:
    """Where the features' statistics come from."""
    return "the reference" if rules.provenance.reference_rows else "training"


def _shift_list(shifts: Sequence[Shift]) -> str:
    return joined(f"{s.feature} (from {percent(s.then)} to {percent(s.now)})" for s in shifts)


def _judge_columns(evidence: Evidence, tally: Tally) -> Judgement:
    rules, shifts, since = tally.rules, evidence.column_shifts, origin_name(tally.rules)
    unjudged = "Shifts in the columns cannot be judged"
    if not any(feature.reference for feature in watched_columns(rules)):
        text = f"The model holds no statistics of its training rows. {_GIVE_REFERENCE}"
        return DRIFT.cannot_judge(unjudged, text)
    moved = [each for each in shifts if each.answer == "concern"]
    if any(each.name in rules.selectors for each in moved):
        text = f"The mix of {joined(rules.selectors)} has changed, and each has ranges of its own."
        return DRIFT.cannot_judge(unjudged, text)
    if moved:
        named = joined((_column_text(each, evidence.options.private) for each in moved), 4)
        return DRIFT.concern(
            f"The columns have shifted since {since}",
            f"The population stability index is large for {named}.",
        )
    judged = {each.name for each in shifts if each.answer == "no concern"}
    if unsure := [feature.name for feature in watched_columns(rules) if feature.name not in judged]:
        text = f"There are too few independent rows to rule out a large shift in {joined(unsure)}."
        if any(math.isinf(each.effect.most) for each in shifts):
            text = (
                f"The statistics of {since} hold many faults, and this data another mix, so "
                f"{joined(unsure)} cannot be compared. Give normal rows with --reference."
            )
        return DRIFT.cannot_judge(unjudged, text)
    most = max(each.effect.most for each in shifts)
    text = (
        f"No column's population stability index is above {most:.3f}, allowing for chance. "
        f"A concern starts at {LARGE_INDEX:g}."
    )
    if mild := [s for s in shifts if s.effect.clear and s.effect.size >= MODERATE_INDEX]:
        named = joined(_column_text(each, evidence.options.private) for each in mild)
        note = f"Some columns have shifted a little since {since}"
        return DRIFT.no_concern(f"That is {named}. {text}", most, note=note)
    return DRIFT.no_concern(text, most)


def _column_text(shift: ColumnShift, private: bool) -> str:
    return f"{shift.name} ({shift.index:.2f}; {move_text(shift, private)})"


def move_text(shift: ColumnShift, private: bool) -> str:
    """What changed most: a number's median, or the share of one category."""
    if shift.is_median and shift.then == shift.now:
        return f"median still {short_number(shift.now)}"
    if shift.is_median:
        return f"median from {short_number(shift.then)} to {short_number(shift.now)}"
    name = "one category" if private else quoted(shift.category)
    return f"{name} from {percent(shift.then, 0)} to {percent(shift.now, 0)}"


def check_shift(evidence: Evidence) -> Iterator[Judgement]:
    if (chart := evidence.chart) is None:
        return
    judgement = judge_shift(chart)
    if (why := task_words(evidence.rules).never_rejects) and judgement.answer == "no concern":
        judgement = SHIFT.cannot_judge("Rejections cannot show a shift", why)
    yield judgement


def judge_shift(chart: ControlChart) -> Judgement:
    """Whether the rejection rate rose and stayed up."""
    every, expected = chart.every, percent(chart.expected.value)
    advice = "Check the process and its sensors. If the new state is sound, retrain."
    if chart.rises:
        title = "The rejection rate shows a lasting shift"
        return SHIFT.concern(title, f"{_latest(chart, chart.rises)} {advice}")
    if spikes := chart.spikes:
        named = joined((_period_name(chart, at) for at in spikes[::-1]), _MOST_NAMED)
        worst = max((chart.periods[at] for at in spikes), key=lambda period: period.rate)
        text = (
            f"The rate was far above its band in {counted(len(spikes), every)} ({named}): up to "
            f"{percent(worst.rate)}, where {expected} was expected. Main reasons: {drivers(worst)}."
        )
        if len(spikes) >= _SPIKES_THAT_LAST:
            return SHIFT.concern("The rejection rate keeps leaving its band", f"{text} {advice}")
        return SHIFT.cannot_judge("A spike, too short to call a lasting shift", text)
    judged = counted(len(chart.periods) - chart.baseline, every)
    seen = chart.detectable
    if seen is None or seen - chart.expected.value > LARGE_RISE:
        reach = "no rise in the rejection rate would show on the chart"
        if seen is not None:
            reach = (
                f"the rejection rate would have to rise from {expected} to {percent(seen, 0)} "
                "before the chart showed it"
            )
        text = f"With {judged} to judge, {reach}. More rows, here or in training, would help."
        return SHIFT.cannot_judge("A lasting shift cannot be ruled out", text)
    text = (
        f"In {judged}, the rate did not stay above the expected {expected}. A rise to "
        f"{percent(seen)} for {counted(chart.shift_length, every)} would have shown."
    )
    if chart.shifts:
        text += f" {_latest(chart, chart.shifts)} A steadier process does that, or a stuck sensor."
        title = "The rejection rate stayed below what was expected"
        return SHIFT.no_concern(text, seen, note=title, id="lasting-fall")
    return SHIFT.no_concern(text, seen)


def _latest(chart: ControlChart, shifts: Sequence[LastingShift]) -> str:
    texts = [shift_text(chart, shift) for shift in shifts[::-1][:_MOST_NAMED]]
    if earlier := len(shifts[:-_MOST_NAMED]):
        texts.append(f"It happened {counted(earlier, 'time')} before.")
    return " ".join(texts)


def shift_text(chart: ControlChart, shift: LastingShift) -> str:
    period, first = chart.during(shift), _period_name(chart, shift.first)
    ongoing = shift.last == len(chart.periods) - 1
    when = f"Since {first}" if ongoing else f"From {first} to {_period_name(chart, shift.last)}"
    text = (
        f"{when}, {percent(period.rate)} of {counted(period.rows, 'row')} were rejected, where "
        f"{percent(chart.expected.value)} was expected."
    )
    return f"{text} Main reasons: {drivers(period)}." if shift.upward else text


def period_date(chart: ControlChart, at: int) -> str:
    """The first day of a period, or a month without its day."""
    start = chart.periods[at].start.isoformat()
    return start[:7] if chart.every == "month" else start


def _period_name(chart: ControlChart, at: int) -> str:
    start = period_date(chart, at)
    return f"the week of {start}" if chart.every == "week" else start


def drivers(period: Period) -> str:
    """The features behind most rejections, each with its share of them."""
    shares = [(name, n / period.rejected) for name, n in period.blamed.most_common(_MOST_NAMED)]
    main = [pair for pair in shares if pair[1] >= _DRIVING_SHARE] or shares[:1]
    return joined(f"{name or 'the whole score'} ({percent(share, 0)})" for name, share in main)


def check_timeline(evidence: Evidence) -> Iterator[Judgement]:
    if evidence.chart and (tally := evidence.tally):
        if tally.timeline.sensors:
            yield judge_frozen(tally.timeline)
        yield judge_feed(tally.timeline)


def judge_feed(
    timeline: Timeline, since: datetime = datetime.min, until: datetime | None = None
) -> Judgement:
    """Whether rows stopped coming for a time. With no concern, ``ruled_out`` is in hours."""
    gaps, shortest, unjudged = feed_gaps(timeline, until)
    if gaps := [gap for gap in gaps if gap.end > since]:
        named = (f"{_for_series(gap)}{_span_text(gap)}" for gap in gaps)
        text = f"There is no row {joined(named, _MOST_NAMED)}. Nothing was checked then."
        return FEED.concern("The feed has a gap", text)
    if shortest is None or unjudged:
        whose = "" if shortest is None else f" for {joined(map(_series_name, unjudged))}"
        text = f"There are too few different times{whose} to show how often rows come."
        return FEED.cannot_judge("Gaps in the feed cannot be judged", text)
    text = f"Apart from regular pauses, rows never stopped for over {_duration(shortest)}."
    return FEED.no_concern(text, shortest / timedelta(hours=1))


def judge_frozen(timeline: Timeline, since: datetime = datetime.min) -> Judgement:
    """Whether a number stopped changing. With no concern, ``ruled_out`` is in rows."""
    runs, shortest, unjudged = frozen_columns(timeline)
    if runs := [run for run in runs if run.end >= since]:
        together: dict[Stretch, list[str]] = {}
        for run in runs:
            together.setdefault(run._replace(column=None), []).append(str(run.column))
        named = (
            f"in {joined(columns)} {_for_series(run)}{_span_text(run)}"
            for run, columns in together.items()
        )
        text = f"Nothing changed {joined(named, _MOST_NAMED)}. A stuck sensor can hide a fault."
        return FROZEN.concern("A column is frozen", text)
    if shortest is None:
        text = "No column changes often enough in these rows for a frozen one to stand out."
        return FROZEN.cannot_judge("Frozen columns cannot be judged", text)
    text = f"No column stuck at an unusual value for {counted(shortest, 'row')} or more."
    if unjudged:
        text += f" Left out, as they seldom change: {joined(unjudged)}."
    return FROZEN.no_concern(text, shortest)


def _for_series(stretch: Stretch) -> str:
    return f"for {_series_name(stretch.series)} " if stretch.series else ""


def _series_name(series: Series) -> str:
    return " ".join(map(quoted, series))


def _span_text(stretch: Stretch) -> str:
    length = stretch.end - stretch.start

    def moment(time: datetime) -> str:
        return time.isoformat(" ", "minutes" if length > timedelta(hours=1) else "seconds")

    return f"from {moment(stretch.start)} to {moment(stretch.end)} ({_duration(length)})"


def _duration(length: timedelta) -> str:
    seconds = length.total_seconds()
    for unit, size in _UNITS.items():
        if seconds >= 2 * size:
            return counted(round(seconds / size), unit)
    return f"{seconds:.3g} seconds"
