"""What a reviewer should look at first. A new check is one function and one entry in `_CHECKS`.

A share is weak if its whole interval lies below the bar, and sound if all of it lies above.
Anything between is thin evidence.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Literal, TypeAlias

from rulebox.measure.answers import Confusion, is_detector, unsound_rules
from rulebox.measure.drift import (
    Shift,
    missing_shifts,
    rejection_shifts,
    unseen_categories,
    unseen_is_common,
)
from rulebox.measure.groups import FEWEST_ROWS, Gap, Subgroups
from rulebox.measure.periods import ControlChart, LastingShift, Period
from rulebox.measure.shares import Estimate, Proportion, clearly_below, share
from rulebox.measure.statistics import imitation_remarks
from rulebox.measure.tally import Tally
from rulebox.report.blocks import Finding
from rulebox.report.describe.model import coverage_text
from rulebox.report.evidence import Evidence
from rulebox.report.wording import (
    always,
    class_name,
    criterion_name,
    cut_short,
    joined,
    percent,
    quoted,
)
from rulebox.rules import Rule, RuleSet, Score, Task, Value, counted, edit_remarks, value_text
from rulebox.verify.results import ACCEPTS_NOTHING

Verdict: TypeAlias = Literal["failed", "concerns", "unproven", "supported"]

_LEVELS = ("failure", "warning", "note")
# These say that something has not been shown, and not that it is wrong.
_LACK_OF_EVIDENCE = {"thin-evidence", "thin-rules", "training-rows", "unrun-sql"}

# However few rows the rules were calibrated on, a shortfall of this much is not excused.
_MOST_EXCUSED = 0.05
# Wilson's interval is too narrow for one or two rows.
_FEWEST_ALARMS = 3
# Where no coverage was asked for, as for an imported model.
_LEAST_COVERAGE = 0.75

# Without the owner's own bar, the rules must at least find more than they miss.
_USUAL_BAR = 0.5
_FEWEST_LABELLED = 30
_FEWEST_FAULTS = 10
# The normal rows must show that acceptance is no further than this below the request.
_COVERAGE_DOUBT = 0.2
_USUAL_COVERAGE = 0.95

_MOST_GAPS = 3

_MOST_DRIVERS = 3
# A feature behind less than this share of a period's rejections does not drive it.
_DRIVING_SHARE = 0.1
_MOST_SHIFTS = 3

_MOST_EDITS = 5
_THIN_SUPPORT = 10
# Thin rules are only worth a note until they decide this share of the rows.
_THIN_SHARE = 0.2


def findings(evidence: Evidence) -> list[Finding]:
    found = [finding for check in _CHECKS for finding in check(evidence)]
    return sorted(
        found,
        key=lambda each: (
            each.id != "verification-failed",
            _LEVELS.index(each.level),
            each.id in _LACK_OF_EVIDENCE,
        ),
    )


def reaches(found: Sequence[Finding], level: str) -> bool:
    return any(_LEVELS.index(each.level) <= _LEVELS.index(level) for each in found)


def verdict_of(found: Sequence[Finding]) -> Verdict:
    if reaches(found, "failure"):
        return "failed"
    if reaches([each for each in found if each.id not in _LACK_OF_EVIDENCE], "warning"):
        return "concerns"
    unlabelled = any(each.id == "no-labels" for each in found)
    return "unproven" if unlabelled or reaches(found, "warning") else "supported"


def findings_json(found: Sequence[Finding]) -> str:
    record = {"verdict": verdict_of(found), "findings": [asdict(each) for each in found]}
    return json.dumps(record, indent=2) + "\n"


def _check_held_out_coverage(evidence: Evidence) -> Iterator[Finding]:
    coverage = evidence.rules.provenance.coverage
    if coverage is None or not coverage.rows:
        return
    clear = coverage.high < coverage.requested
    # A gap that the printed figure does not show would read as a mistake.
    if clear or round(coverage.estimate, 3) < coverage.requested:
        text = coverage_text(coverage)
        if not clear:
            text += " Chance could explain a gap of this size."
        title = "Coverage is below the request"
        yield Finding("low-coverage", "warning" if clear else "note", title, text)
    classes = coverage.by_class if len(evidence.rules.labels) > 1 else ()
    counts = {each: (each.estimate * each.rows, each.rows) for each in classes}
    short = [
        f"{class_name(each.label)} ({percent(each.estimate)})"
        for each in clearly_below(coverage.requested, counts)
    ]
    if short:
        yield Finding(
            "low-coverage",
            "warning",
            "Coverage of a class is below the request",
            f"{percent(coverage.requested)} was requested. Markedly fewer {coverage.noun}s were "
            f"accepted for {joined(short)}.",
        )


def _check_false_alarms(evidence: Evidence) -> Iterator[Finding]:
    tally, confusion, rules = evidence.tally, evidence.confusion, evidence.rules
    if tally is None:
        return
    alarms = confusion.false_alarms if confusion else Proportion(tally.rejected.seen, tally.rows)
    (rejected, rows), accepted = alarms, alarms.complement.share
    if rejected < _FEWEST_ALARMS:
        return
    which = "rows that they should accept" if confusion else "rows"
    found = f"The rules reject {rejected:,} of the {rows:,} {which} ({percent(rejected / rows)})."
    if (coverage := rules.provenance.coverage) is None:
        if confusion and accepted.high < _LEAST_COVERAGE:
            yield Finding("false-alarms", "warning", "Too many false alarms", found)
    elif accepted.high < coverage.requested:
        # Rules that were calibrated on a sample miss the request by that sample's luck.
        luck = share(coverage.requested * coverage.rows, coverage.rows).low
        clear = accepted.high < max(luck, coverage.requested - _MOST_EXCUSED)
        text = f"{found} They were asked to reject no more than {percent(1 - coverage.requested)}."
        if not clear:
            text += " Chance in the training rows could explain a gap of this size."
        if not confusion:
            text += " Without labels, true faults may be the cause."
        title = "More rows are rejected than asked"
        if confusion and clear:
            title = "Too many false alarms"
        yield Finding("false-alarms", "warning" if clear else "note", title, text)


def _found_text(counts: Mapping[Value, Proportion]) -> str:
    """Such as ``3 of 40 'leak' rows and 5 of 21 'jam' rows``."""
    parts = []
    for label, (hits, rows) in counts.items():
        noun = f"{quoted(label)} row"
        parts.append(f"{hits:,} of {counted(rows, noun)}")
    return joined(parts)


def _check_weak_detection(evidence: Evidence) -> Iterator[Finding]:
    tally, confusion = evidence.tally, evidence.confusion
    if tally is None or confusion is None:
        return
    if evidence.rules.task is not Task.CLASSIFY:
        yield from _missed_faults(evidence, tally, confusion)
    if not is_detector(evidence.rules):
        if weak := _below_bar(evidence, _classes(tally, confusion)):
            text = f"The rules give the right label to only {_found_text(weak)}."
            yield _weak(evidence, "A class is often missed", text)
        yield from _baseline(evidence, confusion)


def _check_weak_rules(evidence: Evidence) -> Iterator[Finding]:
    rules, tally, confusion = evidence.rules, evidence.tally, evidence.confusion
    if not (tally and confusion and len(rules) > 1):
        return
    if not (unsound := unsound_rules(rules, tally.rule_errors(), confusion)):
        return
    if isinstance(rules.body, Score):
        noun, names = "The answer", [quoted(r.label) for r in rules.rules if r.id in unsound]
    else:
        noun, names = "Rule", [str(rule) for rule in unsound]
    subject = f"{noun} {names[0]} accepts"
    if len(names) > 1:
        subject = f"{noun}s {joined(names)} accept"
    fault = "more rows of other classes than of the right one"
    if is_detector(rules):
        fault = "a larger share of the faults than of the normal rows"
    errors = sum(count.hits for count in unsound.values())
    rows = sum(count.rows for count in unsound.values())
    text = f"{subject} {fault}. That is wrong for {errors:,} of {counted(rows, 'row')}."
    yield Finding("weak-detection", "warning", "A rule lets the wrong rows through", text)


def _rows_to_reject(evidence: Evidence) -> str:
    return "faults" if is_detector(evidence.rules) else "unknown classes"


def detection_bar(evidence: Evidence) -> float:
    return evidence.options.min_detection or _USUAL_BAR


def _weak(evidence: Evidence, title: str, text: str) -> Finding:
    if (bar := evidence.options.min_detection) is None:
        return Finding("weak-detection", "warning", title, text)
    text += f" The owner asks that {100 * bar:g}% be found."
    return Finding("weak-detection", "failure", title, text)


def _below_bar(evidence: Evidence, counts: Mapping[Value, Proportion]) -> dict[Value, Proportion]:
    """The labels that are clearly found too seldom, the worst first."""
    weak = clearly_below(detection_bar(evidence), counts)
    weak.sort(key=lambda label: (counts[label].share.value, repr(label)))
    return {label: counts[label] for label in weak}


def _classes(tally: Tally, confusion: Confusion) -> dict[Value, Proportion]:
    return {label: confusion.found(label) for label in tally.key.classes}


def _missed_faults(evidence: Evidence, tally: Tally, confusion: Confusion) -> Iterator[Finding]:
    caught, alarms = confusion.caught.share, confusion.false_alarms.share
    if caught.high < detection_bar(evidence):
        missed, faults = confusion.errors("miss")
        text = (
            f"The rules accept {missed:,} of the {counted(faults, 'row')} that they should reject."
        )
        yield _weak(evidence, f"Too many {_rows_to_reject(evidence)} are missed", text)
    elif kinds := _below_bar(evidence, _kinds_of_fault(tally, evidence.options.private)):
        text = f"The rules reject only {_found_text(kinds)}."
        yield _weak(evidence, "A kind of fault is often missed", text)
    elif _is_shown(caught, evidence) and caught.low <= alarms.value and alarms.low > 0:
        yield Finding(
            "weak-detection",
            "warning",
            "No better than chance",
            f"The rules reject {percent(caught.value)} of the faults, but also "
            f"{percent(alarms.value)} of the normal rows.",
        )


def _is_shown(found: Estimate, evidence: Evidence) -> bool:
    return found.low >= detection_bar(evidence)


def _kinds_of_fault(tally: Tally, private: bool) -> dict[Value, Proportion]:
    least = FEWEST_ROWS if private else 1
    return {label: count for label, count in tally.caught_by_label().items() if count.rows >= least}


def _baseline(evidence: Evidence, confusion: Confusion) -> Iterator[Finding]:
    """Compare with one fixed answer. Rules that find a rare class may lose on accuracy alone."""
    classes = len(confusion.expected)
    beaten = classes > 1 and confusion.accuracy.value <= confusion.baseline.value
    if beaten and confusion.balanced_accuracy.low <= 1 / classes:
        yield Finding(
            "weak-detection",
            "warning" if confusion.rows >= _FEWEST_LABELLED else "note",
            "No better than the baseline",
            f"The rules are right for {percent(confusion.accuracy.value)} of the rows, while "
            f"{always(evidence.rules, confusion.majority)} is right for "
            f"{percent(confusion.baseline.value)}.",
        )


def _check_thin_evidence(evidence: Evidence) -> Iterator[Finding]:
    tally, confusion = evidence.tally, evidence.confusion
    if tally is None:
        yield _thin("No data was given", "Nothing here shows how well the rules work.")
    elif confusion is None:
        text = "Nothing shows whether the answers are right, or whether faults would be caught."
        finding = _thin("The rows have no labels", text)
        # Monitored rows seldom have labels, and a nightly job must be able to pass.
        if evidence.chart:
            finding = replace(finding, id="no-labels", level="note")
        yield finding
    elif confusion.rows < _FEWEST_LABELLED:
        text = f"Results on {counted(confusion.rows, 'labelled row')} are mostly luck."
        yield _thin(
            "Too few rows", f"{text} Give at least {_FEWEST_LABELLED}, and better hundreds."
        )
    elif is_detector(evidence.rules):
        yield from _few_faults(evidence, confusion)
        yield from _few_normal_rows(evidence, confusion)
    else:
        yield from _few_of_a_class(evidence, _classes(tally, confusion))
        if evidence.rules.task is Task.CLASSIFY_WITH_UNKNOWN:
            # Such rules can be judged as a classifier without any row of an unknown class.
            yield from (replace(each, level="note") for each in _few_faults(evidence, confusion))


def _thin(title: str, text: str) -> Finding:
    return Finding("thin-evidence", "warning", title, text)


def _few_faults(evidence: Evidence, confusion: Confusion) -> Iterator[Finding]:
    bar, faults, caught = detection_bar(evidence), confusion.caught.rows, confusion.caught.share
    if not faults:
        text = "No row should be rejected, so nothing shows whether the rules would catch one."
        yield _thin(f"No {_rows_to_reject(evidence)} among the rows", text)
    elif caught.high >= bar and (caught.low < bar or faults < _FEWEST_FAULTS):
        yield _thin(
            "Detection is not shown to be good enough",
            f"The rules catch {confusion.caught.hits:,} of {faults:,}. That is too "
            f"few to show that they catch at least {100 * bar:g}% in the long run.",
        )


def _few_normal_rows(evidence: Evidence, confusion: Confusion) -> Iterator[Finding]:
    coverage = evidence.rules.provenance.coverage
    bar = (coverage.requested if coverage else _USUAL_COVERAGE) - _COVERAGE_DOUBT
    wrong, rows = confusion.false_alarms
    accepted = confusion.false_alarms.complement.share
    if accepted.low < bar <= accepted.high:
        yield _thin(
            "Too few normal rows to judge",
            f"With {wrong:,} rejected of {rows:,}, false alarms could be as common as "
            f"{percent(1 - accepted.low, 0)}.",
        )


def _few_of_a_class(evidence: Evidence, classes: Mapping[Value, Proportion]) -> Iterator[Finding]:
    weak = _below_bar(evidence, classes)
    unsure = {
        label: count
        for label, count in classes.items()
        if label not in weak and not _is_shown(count.share, evidence)
    }
    if unsure:
        yield _thin(
            "A class may often be missed",
            f"The rules give the right label to {_found_text(unsure)}. That does "
            f"not show that they find at least {100 * detection_bar(evidence):g}% in the long run.",
        )


def _check_subgroup_gaps(evidence: Evidence) -> Iterator[Finding]:
    for subgroups in evidence.subgroups:
        if subgroups.clear:
            title = f"Results differ by {subgroups.column}"
            yield Finding("subgroup-gap", "warning", title, conclusion(evidence, subgroups))


def conclusion(evidence: Evidence, subgroups: Subgroups) -> str:
    labelled = evidence.confusion is not None
    if clear := subgroups.clear:
        sentences = [_gap_text(gap, labelled) for gap in clear[:_MOST_GAPS]]
        if rest := len(clear[_MOST_GAPS:]):
            sentences.append(f"{counted(rest, 'more group fares', 'more groups fare')} worse too.")
        sentences.append("Chance is an unlikely cause.")
        if not labelled:
            sentences.append("Without labels, it may be that faults are more common there.")
        return " ".join(sentences)
    if not subgroups.gaps:
        return "The groups cannot be compared: no result can be set against that of like rows."
    text = f"No group fares clearly worse than {'like rows elsewhere' if labelled else 'the rest'}."
    if subgroups.uncertain:
        named = joined(map(quoted, subgroups.uncertain))
        text += f" There are too few rows to rule out a large gap for {named}."
    return text


def _gap_text(gap: Gap, labelled: bool) -> str:
    others = "like rows elsewhere" if labelled else "the other rows"
    return (
        f"{criterion_name(gap.criterion)}: {percent(gap.here.value)} for {quoted(gap.group)} "
        f"({counted(gap.rows, 'row')}), against {percent(gap.elsewhere.value)} for {others}."
    )


def _check_training_rows(evidence: Evidence) -> Iterator[Finding]:
    if evidence.holds_training_rows:
        yield Finding(
            "training-rows",
            "warning" if evidence.confusion else "note",
            "These are the training rows",
            "The rules were learned from this data, so they look better here than they will on new "
            "rows. Judge them on rows that were kept out of training.",
        )


def _check_foreign_labels(evidence: Evidence) -> Iterator[Finding]:
    confusion, rules = evidence.confusion, evidence.rules
    if confusion and set(confusion.expected) == {rules.rejected_label}:
        yield Finding(
            "foreign-labels",
            "warning",
            "No row has a label that the rules know",
            f"The rules know {joined(map(quoted, rules.labels))}, so every row counts as one "
            "to reject. Check the label column and its spelling.",
        )


def _check_strange_labels(evidence: Evidence) -> Iterator[Finding]:
    """Name the unknown labels. A misspelt one passes for a new class, and lowers the results."""
    if (tally := evidence.tally) is None:
        return
    key, rejected = tally.key, evidence.rules.rejected_label
    known = {_letters(label) for label in (key.classes if key.target is None else [key.target])}
    strange = {
        label: rows
        for label, rows in tally.by("label").most_common()
        if label not in (None, rejected) and not key.should_accept(label)
    }
    if alike := {label: rows for label, rows in strange.items() if _letters(label) in known}:
        text = (
            f"Some labels ({_rows_and_values(evidence, alike)}) differ from a known one only in "
            "case, spaces or type. They count as rows that should be rejected."
        )
        yield Finding("misspelt-labels", "warning", "Labels may be misspelt", text)
    elif strange and evidence.rules.task is not Task.DETECT:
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


def _check_new_categories(evidence: Evidence) -> Iterator[Finding]:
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


def _check_drift(evidence: Evidence) -> Iterator[Finding]:
    if (tally := evidence.tally) is None:
        return
    rows = "normal rows" if tally.labelled else "rows"
    moved, title = rejection_shifts(tally), "Rejections have moved since training"
    if risen := [shift for shift in moved if shift.now > shift.then]:
        text = f"More {rows} are rejected for {_shift_list(risen)}."
        if not tally.labelled:
            text += " Without labels, true faults may be the cause."
        yield Finding("drift", "warning", title, text)
    # The training rows may have held faults, so a fall among normal rows says nothing.
    elif moved and not tally.labelled:
        yield Finding("drift", "note", title, f"Fewer rows are rejected for {_shift_list(moved)}.")
    if moved := missing_shifts(tally):
        text = f"The share of {rows} that lack a value has changed for {_shift_list(moved)}."
        yield Finding("drift", "warning", "Missing values have moved since training", text)


def _shift_list(shifts: Sequence[Shift]) -> str:
    return joined(f"{s.feature} (from {percent(s.then)} to {percent(s.now)})" for s in shifts)


def _check_lasting_shift(evidence: Evidence) -> Iterator[Finding]:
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
    texts = [shift_text(chart, shift) for shift in shifts[::-1][:_MOST_SHIFTS]]
    if earlier := len(shifts[:-_MOST_SHIFTS]):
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
    shares = [(name, n / period.rejected) for name, n in period.blamed.most_common(_MOST_DRIVERS)]
    main = [pair for pair in shares if pair[1] >= _DRIVING_SHARE] or shares[:1]
    return joined(f"{name} ({percent(share, 0)})" for name, share in main)


def _check_verification(evidence: Evidence) -> Iterator[Finding]:
    result = evidence.verification
    failed = [check for check in result.checks if check.mismatches]
    if failed:
        where = (f"{c.target}, {c.subject} ({c.mismatches:,} of {c.rows:,} rows)" for c in failed)
        yield Finding(
            "verification-failed",
            "failure",
            "Verification failed",
            f"Answers differ from those of the rules in: {joined(where, most=4)}. Do not "
            "deploy the rules until this is explained.",
        )
    elif result.stale_views:
        text = f"{joined(result.stale_views)} runs other rules than those in this report."
        yield Finding("verification-failed", "failure", "An installed view is stale", text)
    elif result.accepts_nothing:
        yield Finding("verification-failed", "failure", "Verification failed", ACCEPTS_NOTHING)
    if engines := joined(evidence.unverified.values()):
        yield Finding(
            "unrun-sql",
            "warning",
            "Some SQL was not verified",
            f"The SQL for {engines} is shown but was not run. Run it with rulebox verify, or "
            "make the report with --db, or run the form self-check there.",
        )
    for text in result.warnings:
        yield Finding("verification-warning", "warning", "Verification gave a warning", text)


def _check_imitation(evidence: Evidence) -> Iterator[Finding]:
    if remarks := imitation_remarks(evidence.rules):
        text = " ".join([*remarks, "Whatever this report finds is true of the imitation alone."])
        yield Finding("imitation", "warning", "The rules are an imitation", text)


def _check_edits(evidence: Evidence) -> Iterator[Finding]:
    provenance = evidence.rules.provenance
    if provenance.edits:
        text = " ".join([*edit_remarks(evidence.rules), *cut_short(provenance.edits, _MOST_EDITS)])
        level: Literal["warning", "note"] = "warning" if provenance.is_stale else "note"
        yield Finding("edited", level, "The rules were edited", text)


def _rules_under(rules: RuleSet, rows: int) -> list[Rule]:
    known = any(rule.support for rule in rules.rules)
    return [rule for rule in rules.rules if known and round(rule.rows, 6) < rows]


def _each_of(rules: Sequence[Rule]) -> str:
    numbers = joined(str(rule.id) for rule in rules)
    return f"rule {numbers}" if len(rules) == 1 else f"each of rules {numbers}"


def _check_thin_rules(evidence: Evidence) -> Iterator[Finding]:
    if thin := _rules_under(evidence.rules, _THIN_SUPPORT):
        rows = evidence.tally.decided if evidence.tally else None
        rows = rows or Counter({rule.id: round(rule.rows) for rule in evidence.rules.rules})
        part = sum(rows[rule.id] for rule in thin) / max(rows.total(), 1)
        reach = f" Such rules decide {percent(part)} of the accepted rows."
        yield Finding(
            "thin-rules",
            "warning" if part > _THIN_SHARE else "note",
            f"{counted(len(thin), 'rule has', 'rules have')} thin support",
            f"Fewer than {_THIN_SUPPORT} training rows lie in {_each_of(thin)}. So few rows "
            f"are weak evidence for a rule's bounds and label.{reach}",
        )


def _check_revealing_rules(evidence: Evidence) -> Iterator[Finding]:
    if evidence.options.private and (tiny := _rules_under(evidence.rules, FEWEST_ROWS)):
        yield Finding(
            "revealing-rules",
            "warning",
            f"{counted(len(tiny), 'rule')} may reveal an individual record",
            f"Fewer than {FEWEST_ROWS} training rows lie in {_each_of(tiny)}. The bounds or "
            "centre of so small a rule can give those rows away, here and in the SQL and Python.",
        )


# The gravest first, since the first finding of a level is the one that the verdict quotes.
_CHECKS: tuple[Callable[[Evidence], Iterator[Finding]], ...] = (
    _check_imitation,
    _check_foreign_labels,
    _check_strange_labels,
    _check_weak_detection,
    _check_lasting_shift,
    _check_false_alarms,
    _check_subgroup_gaps,
    _check_weak_rules,
    _check_drift,
    _check_new_categories,
    _check_held_out_coverage,
    _check_edits,
    _check_verification,
    _check_revealing_rules,
    _check_training_rows,
    _check_thin_evidence,
    _check_thin_rules,
)
