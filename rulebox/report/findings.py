"""What a reviewer should look at first. A new check is one function and one entry in `_CHECKS`."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from rulebox.report.blocks import Finding
from rulebox.report.describe.model import coverage_text
from rulebox.report.estimates import share
from rulebox.report.evidence.drift import Shift, missing_shifts, rejection_shifts, unseen_categories
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.privacy import FEWEST_ROWS
from rulebox.report.wording import always, class_name, joined, percent, quoted
from rulebox.rules import Rule, RuleSet, Value, counted, value_text

_THIN_SUPPORT = 10


def findings(evidence: Evidence) -> list[Finding]:
    found = [finding for check in _CHECKS for finding in check(evidence)]
    return sorted(found, key=lambda finding: finding.level != "warning")


def _verification(evidence: Evidence) -> Iterator[Finding]:
    verification = evidence.verification
    failed = [check for check in verification.checks if check.mismatches]
    if failed:
        where = (f"{c.target}, {c.subject} ({c.mismatches:,} of {c.rows:,} rows)" for c in failed)
        yield Finding(
            "warning",
            "Verification failed",
            f"Answers differ from those of the rules in: {joined(where, most=4)}. Do not "
            "deploy the rules until this is explained.",
        )
    if evidence.unverified:
        yield Finding(
            "warning",
            "Some SQL was not verified",
            f"The SQL for {joined(evidence.unverified)} is shown but was not run. Run it with "
            "rulebox verify, or make the report with --db.",
        )
    for text in verification.warnings:
        yield Finding("warning", "Verification gave a warning", text)


def _training_rows(evidence: Evidence) -> Iterator[Finding]:
    if evidence.holds_training_rows:
        yield Finding(
            "warning" if evidence.confusion else "note",
            "These are the training rows",
            "The rules were learned from this data, so they look better here than they will on new "
            "rows. Judge them on rows that were kept out of training.",
        )


def _labels(evidence: Evidence) -> Iterator[Finding]:
    confusion, rules = evidence.confusion, evidence.rules
    if confusion is None:
        return
    if set(confusion.expected) == {rules.rejected_label}:
        yield Finding(
            "warning",
            "No row has a label that the rules know",
            f"The rules know {joined(map(quoted, rules.labels))}, so every row counts as one "
            "to reject. Check the label column and its spelling.",
        )
    elif len(confusion.expected) > 1 and confusion.accuracy.value <= confusion.baseline.value:
        yield Finding(
            "warning",
            "No better than the baseline",
            f"The rules are right for {percent(confusion.accuracy.value)} of the rows, while "
            f"{always(rules, confusion.majority)} is right for "
            f"{percent(confusion.baseline.value)}.",
        )


def _strange_labels(evidence: Evidence) -> Iterator[Finding]:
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
        yield Finding("warning", "Labels may be misspelt", text)
    elif strange and evidence.rules.provenance.task != "one-class":
        text = (
            f"The rules have no class for some labels ({_rows_and_values(evidence, strange)}). "
            "Any answer but a rejection counts as wrong for those rows."
        )
        yield Finding("note", "Classes not seen in training", text)


def _letters(label: Value) -> str:
    return "".join(value_text(label).casefold().split())


def _rows_and_values(evidence: Evidence, counts: Mapping[Value, int]) -> str:
    least = FEWEST_ROWS if evidence.options.private else 1
    shown = [quoted(value) for value, rows in Counter(counts).most_common() if rows >= least]
    rows = counted(sum(counts.values()), "row")
    return f"{rows}: {joined(shown, most=3)}" if shown else rows


def _held_out_coverage(evidence: Evidence) -> Iterator[Finding]:
    coverage = evidence.rules.provenance.coverage
    if coverage is None or not coverage.rows:
        return
    short = [each for each in coverage.by_class if each.high < coverage.requested]
    if coverage.estimate < coverage.requested:
        clear = coverage.high < coverage.requested
        yield Finding(
            "warning" if clear else "note",
            "Coverage is below the request",
            coverage_text(coverage) + " Chance could explain a gap of this size." * (not clear),
        )
    if short and len(evidence.rules.labels) > 1:
        classes = (f"{class_name(each.label)} ({percent(each.estimate)})" for each in short)
        yield Finding(
            "warning",
            "Coverage of a class is below the request",
            f"{percent(coverage.requested)} was requested. Markedly fewer {coverage.noun}s were "
            f"accepted for {joined(classes)}.",
        )


def _coverage_here(evidence: Evidence) -> Iterator[Finding]:
    tally, confusion, rules = evidence.tally, evidence.confusion, evidence.rules
    if tally is None or rules.provenance.coverage is None:
        return
    rejected, rows = tally.rejected.seen, tally.rows
    if confusion:
        rejected, rows = confusion.wrongly_rejected(rules.rejected_label)
    accepted, requested = share(rows - rejected, rows), rules.provenance.coverage.requested
    if accepted.high < requested:
        which = "rows that they should" if confusion else "rows"
        yield Finding(
            "warning",
            "Acceptance in this data is below the request",
            f"{percent(requested)} was requested, but the rules accept "
            f"{accepted.text(f'the {rows:,} {which}')}."
            + ("" if confusion else " Without labels, true outliers may be the cause."),
        )


def _rules_under(rules: RuleSet, rows: int) -> list[Rule]:
    known = any(rule.support for rule in rules.rules)
    return [rule for rule in rules.rules if known and round(rule.rows, 6) < rows]


def _each_of(rules: Sequence[Rule]) -> str:
    numbers = joined(str(rule.id) for rule in rules)
    return f"rule {numbers}" if len(rules) == 1 else f"each of rules {numbers}"


def _thin_rules(evidence: Evidence) -> Iterator[Finding]:
    if thin := _rules_under(evidence.rules, _THIN_SUPPORT):
        reach = ""
        if tally := evidence.tally:
            decided = tally.decided
            part = percent(sum(decided[rule.id] for rule in thin) / tally.rows)
            reach = f" Such rules decide {part} of the rows here."
        yield Finding(
            "warning",
            f"{counted(len(thin), 'rule has', 'rules have')} thin support",
            f"Fewer than {_THIN_SUPPORT} training rows lie in {_each_of(thin)}. So few rows "
            f"are weak evidence for a rule's bounds and label.{reach}",
        )


def _revealing_rules(evidence: Evidence) -> Iterator[Finding]:
    if evidence.options.private and (tiny := _rules_under(evidence.rules, FEWEST_ROWS)):
        yield Finding(
            "warning",
            f"{counted(len(tiny), 'rule')} may reveal an individual record",
            f"Fewer than {FEWEST_ROWS} training rows lie in {_each_of(tiny)}. The bounds or "
            "centre of so small a rule can give those rows away, here and in the SQL and Python.",
        )


def _unseen_categories(evidence: Evidence) -> Iterator[Finding]:
    unseen = unseen_categories(evidence.tally) if evidence.tally else {}
    parts = [f"{name} ({_rows_and_values(evidence, counts)})" for name, counts in unseen.items()]
    if parts:
        yield Finding(
            "warning",
            "Categories not seen in training",
            f"New values appear in {joined(parts)}. They fail every rule that lists the "
            "categories it allows.",
        )


def _drift(evidence: Evidence) -> Iterator[Finding]:
    if evidence.tally is None:
        return
    if moved := rejection_shifts(evidence.tally):
        text = (
            f"The share of rows rejected for a feature has changed: {_shift_list(moved)}. "
            "A small rise is normal, since rules fit their own training rows best."
        )
        yield Finding("warning", "Rejections have moved since training", text)
    if moved := missing_shifts(evidence.tally):
        text = f"The share of missing values has changed for {_shift_list(moved)}."
        yield Finding("warning", "Missing values have moved since training", text)


def _shift_list(shifts: Sequence[Shift]) -> str:
    return joined(f"{s.feature} (from {percent(s.then)} to {percent(s.now)})" for s in shifts)


_CHECKS: tuple[Callable[[Evidence], Iterator[Finding]], ...] = (
    _verification,
    _training_rows,
    _labels,
    _strange_labels,
    _held_out_coverage,
    _coverage_here,
    _unseen_categories,
    _drift,
    _revealing_rules,
    _thin_rules,
)
