"""The first screen: the verdict, what the model does, and what needs attention."""

from collections.abc import Iterator, Sequence

from rulebox.report.blocks import Banner, Block, Cell, Facts, Finding, Heading, Text, Tiles
from rulebox.report.describe.bodies import present
from rulebox.report.describe.model import describe_model
from rulebox.report.evidence import Evidence
from rulebox.report.findings import detection_bar, findings, verdict_of
from rulebox.report.layout import as_written
from rulebox.report.sections.performance import acceptance_tiles, error_tiles, untried_rejections
from rulebox.report.wording import always, joined, percent, task_words
from rulebox.rules import counted

HEADLINES = {
    "failed": "These rules failed a check",
    "concerns": "The evidence raises concerns",
    "unproven": "Too little evidence to rely on these rules",
    "supported": "These rules did well on this data",
}


def verdict(evidence: Evidence) -> Iterator[Block]:
    found = findings(evidence)
    tone = verdict_of(found)
    yield Banner(tone, HEADLINES[tone], _top_concern(found) or _why_sound(evidence))
    if evidence.confusion:
        yield Tiles(list(error_tiles(evidence, evidence.confusion)))
    shown, unshown = " ".join(_shown(evidence)), "; ".join(_not_shown(evidence))
    yield Facts([("Shown", [shown]), ("Not shown", [f"{unshown[0].upper()}{unshown[1:]}."])])
    yield Text("This report claims compliance with no law or standard.", "aside")


def _top_concern(found: Sequence[Finding]) -> str:
    concerns = [finding for finding in found if finding.level != "note"]
    if not concerns:
        return ""
    top, *others = concerns
    text = f"Top concern: {top.title[0].lower()}{top.title[1:]}. {top.text}"
    if others:
        text += f" The summary has {counted(len(others), 'more concern')}."
    return text


def _why_sound(evidence: Evidence) -> str:
    """Say how high the bar stood, since green only means that it was cleared."""
    if evidence.confusion is None:
        return "No check raised a concern, but the rows have no labels to check the answers by."
    sought = task_words(evidence.rules).to_find
    whose = "the owner's bar" if evidence.options.min_detection else "the least that passes"
    return (
        f"They find clearly more than {100 * detection_bar(evidence):g}% of {sought} ({whose}), "
        "and no check raised a concern. Whether the errors below are acceptable is your call."
    )


def _shown(evidence: Evidence) -> Iterator[str]:
    tally, confusion = evidence.tally, evidence.confusion
    if confusion and evidence.holds_training_rows:
        yield "How the rules do on the rows that they were learned from."
    elif confusion:
        yield f"How the rules do on {counted(confusion.rows, 'row')} with a known right answer."
    elif tally:
        yield f"The rules reject {tally.rejected.seen:,} of {counted(tally.rows, 'row')}."
    else:
        yield "What the rules are."
    if not evidence.verification.passed:
        yield "Something that should give the rules' answers does not."
    elif not evidence.unverified:
        yield "Their SQL and Python give the same answers."


def _not_shown(evidence: Evidence) -> Iterator[str]:
    confusion, rules = evidence.confusion, evidence.rules
    if confusion is None:
        yield "whether the answers are right"
    elif evidence.holds_training_rows:
        yield "how they do on new rows"
    else:
        # Without a record of the training rows, a report on those very rows would pass for a test.
        if rules.provenance.data_hash is None:
            yield "whether these rows were kept out of training"
        yield "how they will do if the data changes"
    if confusion:
        yield from untried_rejections(rules, confusion)
    if evidence.unverified:
        yield f"whether the SQL for {joined(evidence.unverified.values())} works"
    if not evidence.subgroups:
        yield "whether they treat groups alike"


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
        if (caught := confusion.caught).rows:
            yield (
                f"Of the {counted(caught.rows, 'row')} that should be rejected, they reject "
                f"{caught.hits:,} ({percent(caught.share.value)})."
            )


def _headlines(evidence: Evidence) -> Iterator[Cell]:
    rules, confusion = evidence.rules, evidence.confusion
    size, noun = present(rules).size()
    if size != 1:
        noun += "s"
    yield Cell(f"{size:,}", f"{noun} on {counted(len(rules.used_features), 'feature')}")
    yield from acceptance_tiles(evidence)
    if confusion is not None:
        where = "on the training rows" if evidence.holds_training_rows else "on this data"
        yield Cell(percent(confusion.accuracy.value), f"right {where}")
    if not evidence.verification.passed:
        yield Cell("Failed", "verification of the code", style="bad")
    elif evidence.unverified:
        yield Cell("Partial", "verification of the code", style="bad")
    else:
        yield Cell("Passed", "verification of the code")


def purpose(evidence: Evidence) -> Iterator[Block]:
    about = evidence.options.about
    stated = {"Owner": about.owner, "Purpose": about.purpose, "Excluded uses": about.excluded_uses}
    yield Facts([(name, _lines(text)) for name, text in stated.items()])


def _lines(text: str | tuple[str, ...] | None) -> list[str]:
    whole = "\n".join(text) if isinstance(text, tuple) else text or ""
    return [as_written(line.strip()) for line in whole.splitlines() if line.strip()]
