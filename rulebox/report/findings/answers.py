"""Findings about the answers: false alarms, missed faults and subgroups that fare worse.

A share is weak if its whole interval lies below the bar, and sound if all of it lies above.
Anything between is thin evidence.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from rulebox.measure.shares import Estimate, share, share_among
from rulebox.report.blocks import Finding
from rulebox.report.describe.model import coverage_text
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.evidence.groups import Gap, Subgroups
from rulebox.report.evidence.performance import Confusion
from rulebox.report.evidence.tally import Tally
from rulebox.report.privacy import FEWEST_ROWS
from rulebox.report.wording import always, class_name, is_detector, joined, percent, quoted
from rulebox.rules import Value, counted

# However few rows the rules were calibrated on, a shortfall of this much is not excused.
_MOST_EXCUSED = 0.05
# Wilson's interval is too narrow for one or two rows.
_FEWEST_ALARMS = 3
# Where no coverage was asked for, as for an imported model.
_LEAST_COVERAGE = 0.75

# Without the owner's own bar, the rules must at least find more than they miss.
_USUAL_BAR = 0.5
_FEWEST_ROWS = 30
_FEWEST_FAULTS = 10
# The normal rows must show that acceptance is no further than this below the request.
_COVERAGE_DOUBT = 0.2
_USUAL_COVERAGE = 0.95

_MOST_GAPS = 3


def held_out_coverage(evidence: Evidence) -> Iterator[Finding]:
    coverage = evidence.rules.provenance.coverage
    if coverage is None or not coverage.rows:
        return
    clear = coverage.high < coverage.requested
    # A gap that the printed figure does not show would read as a mistake.
    if clear or round(coverage.estimate, 3) < coverage.requested:
        yield Finding(
            "low-coverage",
            "warning" if clear else "note",
            "Coverage is below the request",
            coverage_text(coverage) + " Chance could explain a gap of this size." * (not clear),
        )
    classes = coverage.by_class if len(evidence.rules.labels) > 1 else ()
    short = [
        f"{class_name(each.label)} ({percent(each.estimate)})"
        for each in classes
        if share_among(each.estimate * each.rows, each.rows, len(classes)).high < coverage.requested
    ]
    if short:
        yield Finding(
            "low-coverage",
            "warning",
            "Coverage of a class is below the request",
            f"{percent(coverage.requested)} was requested. Markedly fewer {coverage.noun}s were "
            f"accepted for {joined(short)}.",
        )


def false_alarms(evidence: Evidence) -> Iterator[Finding]:
    tally, confusion, rules = evidence.tally, evidence.confusion, evidence.rules
    if tally is None:
        return
    rejected, rows = tally.rejected.seen, tally.rows
    if confusion:
        rejected, rows = confusion.wrongly_rejected(rules.rejected_label)
    if rejected < _FEWEST_ALARMS:
        return
    accepted = share(rows - rejected, rows)
    which = "rows that they should accept" if confusion else "rows"
    found = f"The rules reject {rejected:,} of the {rows:,} {which} ({percent(rejected / rows)})."
    if (coverage := rules.provenance.coverage) is None:
        if confusion and accepted.high < _LEAST_COVERAGE:
            yield Finding("false-alarms", "warning", "Too many false alarms", found)
    elif accepted.high < coverage.requested:
        # Rules that were calibrated on a sample miss the request by that sample's luck.
        luck = share(coverage.requested * coverage.rows, coverage.rows).low
        clear = accepted.high < max(luck, coverage.requested - _MOST_EXCUSED)
        yield Finding(
            "false-alarms",
            "warning" if clear else "note",
            "Too many false alarms" if confusion and clear else "More rows are rejected than asked",
            f"{found} They were asked to reject no more than {percent(1 - coverage.requested)}."
            + " Chance in the training rows could explain a gap of this size." * (not clear)
            + " Without labels, true faults may be the cause." * (not confusion),
        )


class _Found(NamedTuple):
    label: Value
    hits: int
    rows: int

    @property
    def text(self) -> str:
        return f"{self.hits:,} of {counted(self.rows, f'{quoted(self.label)} row')}"


def weak_detection(evidence: Evidence) -> Iterator[Finding]:
    tally, confusion = evidence.tally, evidence.confusion
    if tally is None or confusion is None:
        return
    if evidence.rules.provenance.task != "closed-set":
        yield from _missed_faults(evidence, tally, confusion)
    if not is_detector(evidence.rules):
        if weak := _below_bar(evidence, _classes(tally, confusion)):
            text = f"The rules give the right label to only {joined(each.text for each in weak)}."
            yield _weak(evidence, "A class is often missed", text)
        yield from _baseline(evidence, confusion)


def weak_rules(evidence: Evidence) -> Iterator[Finding]:
    rules, tally, confusion = evidence.rules, evidence.tally, evidence.confusion
    if not (tally and confusion and len(rules) > 1):
        return
    labelled, wrong = tally.rule_errors()
    if not (unsound := sorted(_unsound_rules(tally, confusion), key=lambda rule: -wrong[rule])):
        return
    several = len(unsound) > 1
    named = f"Rule{'s' * several} {joined(map(str, unsound))}"
    if rules.scoring:
        labels = (quoted(rule.label) for rule in rules.rules if rule.id in unsound)
        named = f"The answer{'s' * several} {joined(labels)}"
    fault = "more rows of other classes than of the right one"
    if is_detector(rules):
        fault = "a larger share of the faults than of the normal rows"
    errors, rows = (sum(counts[rule] for rule in unsound) for counts in (wrong, labelled))
    text = f"{named} accept{'s' * (not several)} {fault}. "
    text += f"That is wrong for {errors:,} of {counted(rows, 'row')}."
    yield Finding("weak-detection", "warning", "A rule lets the wrong rows through", text)


def _strangers(evidence: Evidence) -> str:
    return "faults" if is_detector(evidence.rules) else "unknown classes"


def detection_bar(evidence: Evidence) -> float:
    return evidence.options.min_detection or _USUAL_BAR


def _weak(evidence: Evidence, title: str, text: str) -> Finding:
    if (bar := evidence.options.min_detection) is None:
        return Finding("weak-detection", "warning", title, text)
    text += f" The owner asks that {100 * bar:g}% be found."
    return Finding("weak-detection", "failure", title, text)


def _below_bar(evidence: Evidence, parts: list[_Found]) -> list[_Found]:
    weak = (
        p for p in parts if share_among(p.hits, p.rows, len(parts)).high < detection_bar(evidence)
    )
    return sorted(weak, key=lambda part: (part.hits / part.rows, repr(part.label)))


def _classes(tally: Tally, confusion: Confusion) -> list[_Found]:
    return [_Found(c, confusion.counts[c, c], confusion.expected[c]) for c in tally.key.classes]


def _missed_faults(evidence: Evidence, tally: Tally, confusion: Confusion) -> Iterator[Finding]:
    rejected = evidence.rules.rejected_label
    faults, caught = confusion.expected[rejected], confusion.recall(rejected)
    alarms = share(*confusion.wrongly_rejected(rejected))
    if caught.high < detection_bar(evidence):
        missed = faults - confusion.counts[rejected, rejected]
        text = (
            f"The rules accept {missed:,} of the {counted(faults, 'row')} that they should reject."
        )
        yield _weak(evidence, f"Too many {_strangers(evidence)} are missed", text)
    elif kinds := _below_bar(evidence, _kinds_of_fault(tally, evidence.options.private)):
        text = f"The rules reject only {joined(each.text for each in kinds)}."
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


def _kinds_of_fault(tally: Tally, private: bool) -> list[_Found]:
    rejected, answers = tally.rules.rejected_label, tally.by("label", "answer")
    return [
        _Found(label, answers[label, rejected], rows)
        for label, rows in tally.by("label").items()
        if label is not None and tally.key.expected(label) == rejected
        if rows >= FEWEST_ROWS or not private
    ]


def _baseline(evidence: Evidence, confusion: Confusion) -> Iterator[Finding]:
    """Rules that find a rare class can lose on plain accuracy, and still be of use."""
    classes = len(confusion.expected)
    beaten = classes > 1 and confusion.accuracy.value <= confusion.baseline.value
    if beaten and confusion.balanced_accuracy.low <= 1 / classes:
        yield Finding(
            "weak-detection",
            "warning" if confusion.rows >= _FEWEST_ROWS else "note",
            "No better than the baseline",
            f"The rules are right for {percent(confusion.accuracy.value)} of the rows, while "
            f"{always(evidence.rules, confusion.majority)} is right for "
            f"{percent(confusion.baseline.value)}.",
        )


def _unsound_rules(tally: Tally, confusion: Confusion) -> list[int]:
    rules = tally.rules
    labelled, wrong = tally.rule_errors()
    faults = confusion.expected[rules.rejected_label]

    def is_unsound(rule: int) -> bool:
        if not is_detector(rules):
            return share_among(wrong[rule], labelled[rule], len(rules)).low > 0.5
        # Shares of each side, so that the answer does not depend on how common faults are here.
        normal = share_among(labelled[rule] - wrong[rule], confusion.rows - faults, len(rules))
        return share_among(wrong[rule], faults, len(rules)).low > normal.high

    return [rule.id for rule in rules.rules if wrong[rule.id] and is_unsound(rule.id)]


def thin_evidence(evidence: Evidence) -> Iterator[Finding]:
    tally, confusion = evidence.tally, evidence.confusion
    if tally is None:
        yield _thin("No data was given", "Nothing here shows how well the rules work.")
    elif confusion is None:
        text = "Nothing shows whether the answers are right, or whether faults would be caught."
        finding = _thin("The rows have no labels", text)
        # Monitored rows seldom have labels, and a nightly job must be able to pass.
        yield replace(finding, id="no-labels", level="note") if evidence.chart else finding
    elif confusion.rows < _FEWEST_ROWS:
        text = f"Results on {counted(confusion.rows, 'labelled row')} are mostly luck."
        yield _thin("Too few rows", f"{text} Give at least {_FEWEST_ROWS}, and better hundreds.")
    elif is_detector(evidence.rules):
        yield from _few_faults(evidence, confusion)
        yield from _few_normal_rows(evidence, confusion)
    else:
        yield from _few_of_a_class(evidence, _classes(tally, confusion))
        if evidence.rules.provenance.task == "open-set":
            # Such rules can be judged as a classifier without any row of an unknown class.
            yield from (replace(each, level="note") for each in _few_faults(evidence, confusion))


def _thin(title: str, text: str) -> Finding:
    return Finding("thin-evidence", "warning", title, text)


def _few_faults(evidence: Evidence, confusion: Confusion) -> Iterator[Finding]:
    rejected, bar = evidence.rules.rejected_label, detection_bar(evidence)
    faults, caught = confusion.expected[rejected], confusion.recall(rejected)
    if not faults:
        text = "No row should be rejected, so nothing shows whether the rules would catch one."
        yield _thin(f"No {_strangers(evidence)} among the rows", text)
    elif caught.high >= bar and (caught.low < bar or faults < _FEWEST_FAULTS):
        yield _thin(
            "Detection is not shown to be good enough",
            f"The rules catch {confusion.counts[rejected, rejected]:,} of {faults:,}. That is too "
            f"few to show that they catch at least {100 * bar:g}% in the long run.",
        )


def _few_normal_rows(evidence: Evidence, confusion: Confusion) -> Iterator[Finding]:
    coverage = evidence.rules.provenance.coverage
    bar = (coverage.requested if coverage else _USUAL_COVERAGE) - _COVERAGE_DOUBT
    wrong, rows = confusion.wrongly_rejected(evidence.rules.rejected_label)
    accepted = share(rows - wrong, rows)
    if accepted.low < bar <= accepted.high:
        yield _thin(
            "Too few normal rows to judge",
            f"With {wrong:,} rejected of {rows:,}, false alarms could be as common as "
            f"{percent(1 - accepted.low, 0)}.",
        )


def _few_of_a_class(evidence: Evidence, classes: list[_Found]) -> Iterator[Finding]:
    weak = _below_bar(evidence, classes)
    unsure = [
        c for c in classes if c not in weak and not _is_shown(share(c.hits, c.rows), evidence)
    ]
    if unsure:
        yield _thin(
            "A class may often be missed",
            f"The rules give the right label to {joined(each.text for each in unsure)}. That does "
            f"not show that they find at least {100 * detection_bar(evidence):g}% in the long run.",
        )


def subgroup_gaps(evidence: Evidence) -> Iterator[Finding]:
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
        unknown = " Without labels, it may be that faults are more common there."
        return " ".join(sentences) + unknown * (not labelled)
    if not subgroups.gaps:
        return "The groups cannot be compared: no result can be set against that of like rows."
    compared = {gap.group for gap in subgroups.gaps}
    unsure = {gap.group for gap in subgroups.gaps if gap.could_be_large}
    unsure = {group for group in subgroups.counts if group in unsure or group not in compared}
    text = f"No group fares clearly worse than {'like rows elsewhere' if labelled else 'the rest'}."
    if unsure:
        named = joined(quoted(group) for group in subgroups.counts if group in unsure)
        text += f" There are too few rows to rule out a large gap for {named}."
    return text


def _gap_text(gap: Gap, labelled: bool) -> str:
    others = "like rows elsewhere" if labelled else "the other rows"
    return (
        f"{gap.measure.name}: {percent(gap.here.value)} for {quoted(gap.group)} "
        f"({counted(gap.rows, 'row')}), against {percent(gap.elsewhere.value)} for {others}."
    )
