"""Findings about false alarms: rows that should be accepted, and are not."""

from collections.abc import Iterator

from rulebox.report.blocks import Finding
from rulebox.report.comparisons import share_among
from rulebox.report.describe.model import coverage_text
from rulebox.report.estimates import share
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.wording import class_name, joined, percent

# However few rows the rules were calibrated on, a shortfall of this much is not excused.
_MOST_EXCUSED = 0.05
# Wilson's interval is too narrow for one or two rows.
_FEWEST_ALARMS = 3
# Where no coverage was asked for, as for an imported model.
_LEAST_COVERAGE = 0.75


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
