"""What a reviewer should look at first. A new check is one function and one entry in `_CHECKS`."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Literal, TypeAlias

from rulebox.report.blocks import Finding
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.findings import answers, data, rules

Verdict: TypeAlias = Literal["failed", "concerns", "unproven", "supported"]

# The gravest first, since the first finding of a level is the one that the verdict quotes.
_CHECKS: tuple[Callable[[Evidence], Iterator[Finding]], ...] = (
    rules.imitation,
    data.foreign_labels,
    data.strange_labels,
    answers.weak_detection,
    data.lasting_shift,
    answers.false_alarms,
    answers.subgroup_gaps,
    answers.weak_rules,
    data.drift,
    data.new_categories,
    answers.held_out_coverage,
    rules.edits,
    rules.verification,
    rules.revealing_rules,
    data.training_rows,
    answers.thin_evidence,
    rules.thin_rules,
)
_LEVELS = ("failure", "warning", "note")
# These say that something has not been shown, and not that it is wrong.
_LACK_OF_EVIDENCE = {"thin-evidence", "thin-rules", "training-rows", "unrun-sql"}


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
