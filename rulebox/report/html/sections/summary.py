"""What the model does, in plain words, and what needs attention."""

from collections.abc import Iterator

from rulebox.report.dossier import Dossier
from rulebox.report.findings import findings
from rulebox.report.html.blocks import Block, Cell, Findings, Heading, Text, Tiles
from rulebox.report.html.rule_cards import introduction
from rulebox.report.shares import interval_text, percent
from rulebox.report.words import always
from rulebox.rules.wording import counted


def summary(dossier: Dossier) -> Iterator[Block]:
    yield Text(introduction(dossier.rules), "lead")
    for sentences in (_training(dossier), _this_data(dossier)):
        if paragraph := " ".join(sentences):
            yield Text(paragraph)
    yield Tiles(list(_headlines(dossier)))
    yield Heading("Findings")
    if found := findings(dossier):
        yield Findings(found)
    else:
        yield Text("None of the automatic checks found anything that needs attention.", "good")


def _training(dossier: Dossier) -> Iterator[str]:
    provenance = dossier.rules.provenance
    if provenance.rows:
        yield f"The rules were learned from {counted(provenance.rows, 'row')}."
    if (coverage := provenance.coverage) and coverage.rows:
        kind = "normal rows" if provenance.task == "one-class" else "rows of a known class"
        yield (
            f"They were asked to accept {percent(coverage.requested)} of new {kind}. On rows held "
            f"out in training they accepted {percent(coverage.estimate)} (95% interval "
            f"{interval_text(coverage.low, coverage.high)})."
        )


def _this_data(dossier: Dossier) -> Iterator[str]:
    tally, confusion = dossier.tally, dossier.confusion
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
            f"where {always(dossier.rules, confusion.majority)} would be right for "
            f"{percent(confusion.baseline.value)}."
        )
        rejected_label = dossier.rules.rejected_label
        if strangers := confusion.expected[rejected_label]:
            caught = confusion.counts[rejected_label, rejected_label]
            yield (
                f"Of the {counted(strangers, 'row')} that should be rejected, they reject "
                f"{caught:,} ({percent(caught / strangers)})."
            )


def _headlines(dossier: Dossier) -> Iterator[Cell]:
    rules, tally, confusion = dossier.rules, dossier.tally, dossier.confusion
    noun = "rule" if len(rules) == 1 else "rules"
    yield Cell(f"{len(rules):,}", f"{noun} on {counted(len(rules.used_features), 'feature')}")
    if tally is not None and tally.can_reject:
        yield Cell(
            percent(tally.accepted / tally.rows), f"of {counted(tally.rows, 'row')} accepted"
        )
    elif (coverage := rules.provenance.coverage) and coverage.rows:
        yield Cell(percent(coverage.estimate), "of held-out rows accepted")
    if confusion is not None:
        where = "on the training rows" if dossier.holds_training_rows else "on this data"
        yield Cell(percent(confusion.accuracy.value), f"right {where}")
    result = dossier.verification
    verdict = "Failed" if not result.passed else "Partial" if dossier.unverified else "Passed"
    yield Cell(verdict, "verification of the code", style="" if result.passed else "bad")
