"""Findings about the rules themselves, and about their SQL and Python."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from rulebox.measure.statistics import imitation_remarks
from rulebox.report.blocks import Finding
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.privacy import FEWEST_ROWS
from rulebox.report.wording import cut_short, joined, percent
from rulebox.rules import Rule, RuleSet, counted, edit_remarks

_MOST_EDITS = 5
_THIN_SUPPORT = 10
# Thin rules are only worth a note until they decide this share of the rows.
_THIN_SHARE = 0.2


def verification(evidence: Evidence) -> Iterator[Finding]:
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
    if evidence.unverified:
        yield Finding(
            "unrun-sql",
            "warning",
            "Some SQL was not verified",
            f"The SQL for {joined(evidence.unverified)} is shown but was not run. Run it with "
            "rulebox verify, or make the report with --db, or run the form self-check there.",
        )
    for text in result.warnings:
        yield Finding("verification-warning", "warning", "Verification gave a warning", text)


def imitation(evidence: Evidence) -> Iterator[Finding]:
    if remarks := imitation_remarks(evidence.rules):
        text = " ".join([*remarks, "Whatever this report finds is true of the imitation alone."])
        yield Finding("imitation", "warning", "The rules are an imitation", text)


def edits(evidence: Evidence) -> Iterator[Finding]:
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


def thin_rules(evidence: Evidence) -> Iterator[Finding]:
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


def revealing_rules(evidence: Evidence) -> Iterator[Finding]:
    if evidence.options.private and (tiny := _rules_under(evidence.rules, FEWEST_ROWS)):
        yield Finding(
            "revealing-rules",
            "warning",
            f"{counted(len(tiny), 'rule')} may reveal an individual record",
            f"Fewer than {FEWEST_ROWS} training rows lie in {_each_of(tiny)}. The bounds or "
            "centre of so small a rule can give those rows away, here and in the SQL and Python.",
        )
