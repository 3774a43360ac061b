"""What the model does and is for, in plain words, and what needs attention."""

from collections.abc import Iterator

from rulebox.report.blocks import Block, Cell, Facts, Heading, Text, Tiles
from rulebox.report.describe.model import describe_model
from rulebox.report.describe.scores import is_scorecard
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.findings import findings
from rulebox.report.layout import as_written
from rulebox.report.wording import always, percent
from rulebox.rules import counted


def summary(evidence: Evidence) -> Iterator[Block]:
    yield Text(" ".join(describe_model(evidence.rules)), "lead")
    yield " ".join(_this_data(evidence))
    yield Tiles(list(_headlines(evidence)))
    yield Heading("Findings")
    yield from (found := findings(evidence))
    if not found:
        yield "None of the automatic checks found anything that needs attention."


def _this_data(evidence: Evidence) -> Iterator[str]:
    tally, confusion = evidence.tally, evidence.confusion
    if tally is None:
        yield "No data was given, so this report describes the rules but not how well they work."
        return
    rows, rejected = counted(tally.rows, "row"), tally.rejected.seen
    if rejected:
        yield f"Of the {rows} given here, they accept {tally.accepted:,} and reject {rejected:,}."
    else:
        yield f"They reject none of the {rows} given here."
    if confusion is None:
        yield "The rows have no labels, so the report cannot say whether those answers are right."
    else:
        yield (
            f"Their answer is right for {percent(confusion.accuracy.value)} of the labelled rows, "
            f"where {always(evidence.rules, confusion.majority)} would be right for "
            f"{percent(confusion.baseline.value)}."
        )
        rejected_label = evidence.rules.rejected_label
        if strangers := confusion.expected[rejected_label]:
            caught = confusion.counts[rejected_label, rejected_label]
            yield (
                f"Of the {counted(strangers, 'row')} that should be rejected, they reject "
                f"{caught:,} ({percent(caught / strangers)})."
            )


def _headlines(evidence: Evidence) -> Iterator[Cell]:
    rules, tally, confusion = evidence.rules, evidence.tally, evidence.confusion
    size, noun = len(rules), "rule"
    if rules.scoring:
        size = max(len(each.terms) for each in rules.scoring.sums)
        noun = "term" if is_scorecard(rules.scoring) else "tree"
    yield Cell(
        f"{size:,}", f"{noun}{'s' * (size != 1)} on {counted(len(rules.used_features), 'feature')}"
    )
    if tally is not None and tally.can_reject:
        yield Cell(
            percent(tally.accepted / tally.rows), f"of {counted(tally.rows, 'row')} accepted"
        )
    elif (coverage := rules.provenance.coverage) and coverage.rows:
        yield Cell(percent(coverage.estimate), f"of {coverage.noun}s accepted")
    if confusion is not None:
        where = "on the training rows" if evidence.holds_training_rows else "on this data"
        yield Cell(percent(confusion.accuracy.value), f"right {where}")
    result = evidence.verification
    verdict = "Failed" if not result.passed else "Partial" if evidence.unverified else "Passed"
    yield Cell(verdict, "verification of the code", style="" if verdict == "Passed" else "bad")


def purpose(evidence: Evidence) -> Iterator[Block]:
    about = evidence.options.about
    stated = {"Owner": about.owner, "Purpose": about.purpose, "Excluded uses": about.excluded_uses}
    yield Facts([(name, _lines(text)) for name, text in stated.items()])


def _lines(text: str | tuple[str, ...] | None) -> list[str]:
    whole = "\n".join(text) if isinstance(text, tuple) else text or ""
    return [as_written(line.strip()) for line in whole.splitlines() if line.strip()]
