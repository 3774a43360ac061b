"""The audit page: its opening verdict, the record that is signed, and its table of sections."""

import base64
import json
import platform
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version
from itertools import chain

import rulebox
from rulebox.report.blocks import (
    Banner,
    Block,
    Bullets,
    Cell,
    Facts,
    Folded,
    Heading,
    Listing,
    SignOff,
    TableBlock,
    Text,
    Tiles,
    as_written,
    page_html,
)
from rulebox.report.data_findings import DRIFT, INPUTS, SHIFT
from rulebox.report.describe.bodies import present
from rulebox.report.describe.model import describe_model
from rulebox.report.evidence import Evidence, Export
from rulebox.report.findings import CALIBRATION, CODE, detection_bar, judge
from rulebox.report.sections.data import incidents, inputs, monitoring
from rulebox.report.sections.performance import (
    acceptance,
    error_tiles,
    performance,
    score_tables,
    subgroups,
    untried_claims,
)
from rulebox.report.sections.rules import (
    imitation,
    importance,
    lime,
    limits,
    pictures,
    rejections,
    the_rules,
    try_row,
)
from rulebox.report.values import BASELINE, BIAS, value_errors, value_groups, value_tiles
from rulebox.report.verdict import (
    Judgement,
    checks_table,
    findings_of,
    gravest_first,
    reaches,
    verdict_of,
)
from rulebox.report.wording import (
    always,
    chosen_percent,
    interval_text,
    joined,
    lower_first,
    percent,
    task_words,
)
from rulebox.rules import counted
from rulebox.verify.results import Verification

_HEADLINES = {
    "failed": "These rules failed a check",
    "concerns": "The evidence raises concerns",
    "unproven": "Too little evidence to rely on these rules",
    "supported": "These rules did well on this data",
}

_DIFFERENCES_PER_CHECK = 3
_MOST_SHOWN_CHARACTERS = 80_000
_PREVIEW_CHARACTERS = 3_000
_MOST_PACKED_BYTES = 1_000_000
_MOST_PRINTED_LINES = 90

_LIBRARIES = ("numpy", "duckdb", "matplotlib", "lime", "scikit-learn")


def verdict(evidence: Evidence) -> Iterator[Block]:
    yield headline(evidence, judge(evidence))
    if evidence.confusion:
        yield Tiles(list(error_tiles(evidence, evidence.confusion)))
    elif tiles := list(value_tiles(evidence)):
        yield Tiles(tiles)
    elif evidence.chart and (tally := evidence.tally):
        expected = evidence.chart.expected
        rejected = f"{tally.rejected.seen:,} of {counted(tally.rows, 'row')}."
        yield Tiles(
            [
                Cell(f"Rejected: {percent(tally.rejected.seen / tally.rows)}", rejected),
                Cell(f"Expected: {percent(expected.value)}", f"Likely {interval_text(expected)}."),
            ]
        )
    shown, unshown = " ".join(_shown(evidence)), "; ".join(_not_shown(evidence))
    yield Facts([("Shown", [shown]), ("Not shown", [f"{unshown[0].upper()}{unshown[1:]}."])])


def headline(evidence: Evidence, judgements: Sequence[Judgement]) -> Banner:
    """The verdict in words, with the gravest answer."""
    tone, found = verdict_of(judgements), findings_of(judgements)
    if tone == "supported":
        return Banner(tone, _HEADLINES[tone], _why_sound(evidence))
    top, title = found[0], _HEADLINES[tone]
    text = f"{top.title}. {top.text}"
    if tone != "unproven":
        text = f"Top concern: {lower_first(top.title)}. {top.text}"
    if tone == "unproven" and not reaches(found, "warning"):
        title = "No concern, but not everything could be judged"
        shift = next((each for each in judgements if each.question == SHIFT), None)
        if not evidence.labelled and shift and shift.answer == "no concern":
            title = f"No lasting {'rise' if shift.finding else 'shift'} in the rejection rate"
            text = f"{shift.text} Without labels, the answers themselves cannot be judged."
        elif not evidence.labelled and shift and shift.finding:
            title = shift.finding.title
            text = shift.text
    return Banner(tone, title, text + _rest_text(judgements))


def _rest_text(judgements: Sequence[Judgement]) -> str:
    """Counts what the summary has besides the gravest answer. Beside a concern, only warnings."""
    first, *others = gravest_first(judgements)
    unsure = [each for each in others if each.answer == "cannot judge"]
    parts = []
    if concerns := sum(each.answer == "concern" for each in others):
        parts.append(counted(concerns, "more concern"))
    if first.answer == "cannot judge" and unsure:
        parts.append(counted(len(unsure), "more such check"))
    elif warnings := sum(each.level != "note" for each in findings_of(unsure)):
        parts.append(f"{counted(warnings, 'warning')} that the evidence is too thin")
    return f" The summary adds {joined(parts)}." if parts else ""


def _why_sound(evidence: Evidence) -> str:
    """Say how high the bar stood, since green only means that it was cleared."""
    if evidence.residuals:
        return (
            "They do clearly better than one value for every row, and no check raised a concern. "
            "Whether the errors below are acceptable is your call."
        )
    sought = task_words(evidence.rules).to_find
    whose = "the owner's bar" if evidence.options.min_detection else "the least that passes"
    return (
        f"They find clearly more than {chosen_percent(detection_bar(evidence))} of {sought} "
        f"({whose}), and no check raised a concern. Whether the errors below are acceptable is "
        "your call."
    )


def _shown(evidence: Evidence) -> Iterator[str]:
    tally, labelled = evidence.tally, evidence.labelled
    if labelled and evidence.holds_training_rows:
        yield "How the rules do on rows that they were learned from."
    elif labelled:
        yield f"How the rules do on {counted(labelled, 'row')} with a known right answer."
    elif tally:
        yield f"What the rules answer for {counted(tally.rows, 'row')}."
    else:
        yield "What the rules are."
    if not evidence.verification.passed:
        yield "Something that should give the rules' answers does not."
    elif not evidence.unverified:
        yield "Their SQL and Python give the same answers."


def _not_shown(evidence: Evidence) -> Iterator[str]:
    confusion, rules = evidence.confusion, evidence.rules
    if not evidence.labelled:
        yield "whether the answers are right"
    elif evidence.holds_training_rows:
        yield "how they do on new rows"
    else:
        if evidence.in_training and evidence.in_training.extent == "unknown":
            yield "whether these rows were kept out of training"
        yield "how they will do if the data changes"
    if confusion:
        yield from untried_claims(rules, confusion)
    if evidence.unverified:
        yield f"whether the SQL for {joined(evidence.unverified.values())} works"
    if not (evidence.subgroups or (evidence.options.groups and evidence.labelled)):
        yield "whether they treat groups alike"


def summary(evidence: Evidence) -> Iterator[Block]:
    yield " ".join([*describe_model(evidence.rules), *_this_data(evidence)])
    judgements = judge(evidence)
    yield from findings_of(judgements)
    counts = Counter(each.answer for each in gravest_first(judgements))
    answers = ", ".join(f"{answer} ({count:,})" for answer, count in counts.items())
    yield Folded(f"Every check: {answers}", [checks_table(judgements, after_findings=True)])


def _this_data(evidence: Evidence) -> Iterator[str]:
    rules, tally, confusion = evidence.rules, evidence.tally, evidence.confusion
    if tally is not None:
        counts = task_words(rules).counts_in_full.format(
            f"{tally.accepted:,}", f"{tally.rejected.seen:,}"
        )
        yield f"Of the {counted(tally.rows, 'row')} given here, {counts}."
    if confusion is not None:
        yield (
            f"The answer is right for {percent(confusion.accuracy.value)} of the labelled rows, "
            f"where {always(rules, confusion.majority)} would be right for "
            f"{percent(confusion.baseline.value)}."
        )


def purpose(evidence: Evidence) -> Iterator[Block]:
    about = evidence.options.about
    stated = {"Owner": about.owner, "Purpose": about.purpose, "Excluded uses": about.excluded_uses}
    yield Facts([(name, _lines(text)) for name, text in stated.items()])


def _lines(text: str | tuple[str, ...] | None) -> list[str]:
    whole = "\n".join(text) if isinstance(text, tuple) else text or ""
    return [as_written(line.strip()) for line in whole.splitlines() if line.strip()]


def code(evidence: Evidence) -> Iterator[Block]:
    yield Heading("Verification")
    yield from _verification(evidence)
    yield Heading("The code")
    yield _what_model_is(evidence)
    room = _MOST_PACKED_BYTES
    for export in evidence.exports:
        block = _listing(export, evidence.command("export", export.options), room)
        if isinstance(block, Listing):
            room -= len(block.packed)
        if export.dialect in evidence.unverified:
            yield Text(f"The {export.title} was not run. {export.caution}".strip(), "warning")
        yield block


def _verification(evidence: Evidence) -> Iterator[Block]:
    result = evidence.verification
    if result.passed and evidence.unverified:
        engines = joined(evidence.unverified.values())
        yield Text(
            f"Partial. The SQL for {engines} was not run. Everything that was run gave the rules' "
            "answer on every row.",
            "warning",
        )
    elif result.passed:
        yield Text("Passed. Everything that was run gave the rules' answer on every row.", "good")
    else:
        yield Text(result.verdict, "warning")
    text = (
        f"The code was run as this report was made, on {counted(result.hard_rows, 'row')} built to "
        "be hard: on boundaries and just either side of them, or with missing and extreme values."
    )
    if evidence.tally is not None:
        text += " It also ran on rows of this data."
    yield text
    # Checks of one target with the same clean result share a line.
    subjects: dict[tuple[str, int, int, str], list[str]] = defaultdict(list)
    for check in result.checks:
        failed = check.subject if check.mismatches else ""
        subjects[check.target, check.rows, check.mismatches, failed].append(check.subject)
    rows = [
        (target, ", ".join(ran), f"{count:,}", Cell(f"{wrong:,}", style="bad" if wrong else ""))
        for (target, count, wrong, _), ran in subjects.items()
    ]
    yield TableBlock(("Run in", "What ran", "Rows for each", "Mismatches"), rows, "llr")
    if remarks := [*_source_remark(result), *result.warnings, *result.notes]:
        yield Bullets(remarks)
    differences = [(c, d) for c in result.checks for d in c.differences[:_DIFFERENCES_PER_CHECK]]
    if differences and not evidence.options.private:
        lines = [
            (c.target, d.origin, f"{d.answer} {d.expected!r}", repr(d.found))
            for c, d in differences
        ]
        yield Heading("The first mismatches")
        yield TableBlock(("Run in", "Row", "The rules give", "Found"), lines, "l")


def _source_remark(result: Verification) -> Iterator[str]:
    if result.source_compared:
        yield "The source model was compared with the rules."
    elif result.has_source:
        yield (
            "The source model was not compared with the rules. That needs a column of its own "
            "answers, named with --predictions."
        )


def _what_model_is(evidence: Evidence) -> Text:
    file = evidence.model_file.name if evidence.model_file else "the file that save_rules writes"
    return Text(f"In each command, MODEL is {file}.", "aside")


def _listing(export: Export, command: str, room: int) -> Block:
    if export.refusal:
        return Text(f"There is no {export.title}: {export.refusal}.", "aside")
    title, text = export.title, export.code
    lines = text.count("\n")
    size = counted(lines, "line")
    if len(text) <= _MOST_SHOWN_CHARACTERS:
        long = max(lines, len(text) // 100) > _MOST_PRINTED_LINES
        return Listing(title, size, command, text, long)
    packed = base64.b64encode(zlib.compress(text.encode(), 9)).decode()
    if len(packed) > room:
        return (
            f"{title} is too long to include, at {size}. Its hash is in the record below. "
            f"Write it with: {command}"
        )
    start = text[:_PREVIEW_CHARACTERS].rpartition("\n")[0]
    return Listing(title, size, command, f"{start}\n…", long=True, packed=packed)


def record(evidence: Evidence) -> Iterator[Block]:
    yield Heading("Hashes")
    yield "Each is the SHA-256 of the file, the values or the command's output named under it."
    yield Facts([(name, [Cell(code, of, style="code")]) for name, code, of in _hashes(evidence)])
    yield _what_model_is(evidence)
    yield Heading("Method and versions")
    yield Facts([(name, [value]) for name, value in _settings(evidence) if value])
    # A note may quote a cell.
    if evidence.data_file and evidence.data_file.notes and not evidence.options.private:
        yield Heading("Notes from reading the data")
        yield Bullets(evidence.data_file.notes)


def _hashes(evidence: Evidence) -> Iterator[tuple[str, str, str]]:
    if evidence.model_file:
        yield "Model file", evidence.model_file.digest, evidence.model_file.name
    yield "Rules", evidence.rules_hash, evidence.command("export", ["--to", "json"])
    if evidence.data_file:
        yield "Data file", evidence.data_file.digest, evidence.data_file.name
    if evidence.tally:
        of = f"The features' values in {counted(evidence.tally.rows, 'row')}, in any order"
        yield "Data", evidence.tally.fingerprint(), of
    if training := evidence.rules.provenance.data_hash:
        yield "Training data", training, "The features' values in the training rows, in any order"
    for export in evidence.exports:
        if export.code:
            yield export.title, export.digest, evidence.command("export", export.options)


def _settings(evidence: Evidence) -> Iterator[tuple[str, str | None]]:
    provenance = evidence.rules.provenance
    parameters = sorted(provenance.parameters.items())
    yield "Method", provenance.method
    yield "Parameters", ", ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in parameters)
    if evidence.tally:
        yield "Row numbers", "Rows count from 1, in the data's order. A header is not counted."
    yield "Seed of this report", str(evidence.options.seed)
    ours = [f"rulebox {rulebox.__version__}", f"Python {platform.python_version()}"]
    yield "Report made with", ", ".join([*ours, *(f"{n} {version(n)}" for n in _LIBRARIES)])


def sign_off(evidence: Evidence) -> Iterator[Block]:
    yield (
        f"This decision applies to the rules whose hash begins {evidence.rules_hash[:16]}. The "
        "report is evidence for a review: it claims compliance with no law, regulation or standard."
    )
    yield present(evidence.rules).what_is_signed()
    yield SignOff(("Approved", "Approved with conditions", "Not approved"))


SECTIONS: dict[str, Callable[[Evidence], Iterable[Block]]] = {
    "Verdict": verdict,
    "Summary": summary,
    "Incidents": incidents,
    "Monitoring": monitoring,
    "Subgroups": lambda evidence: chain(subgroups(evidence), value_groups(evidence)),
    "Owner and purpose": purpose,
    "The rules": the_rules,
    "A short imitation": imitation,
    "The rules in pictures": pictures,
    "Importance": importance,
    "Inputs": inputs,
    "Acceptance": acceptance,
    "Performance": lambda evidence: chain(performance(evidence), value_errors(evidence)),
    "Scores and cut-offs": score_tables,
    "Example rejections": rejections,
    "Try a row": try_row,
    "Comparison with LIME": lime,
    "SQL and Python": code,
    "Limits": limits,
    "Record": record,
    "Sign-off": sign_off,
}
# The others are folded on screen. Monitoring and Subgroups are there only if they were asked for.
_OPEN = {"Verdict", "Summary", "Incidents", "Monitoring", "Subgroups", "The rules", "Sign-off"}
_UNPRINTED = {"Try a row", "Comparison with LIME"}
# A concern opens the section that holds its evidence, and brings it up before the rules.
_EVIDENCE_OF = {
    INPUTS.id: "Inputs",
    DRIFT.id: "Inputs",
    CALIBRATION.id: "Scores and cut-offs",
    BASELINE.id: "Performance",
    BIAS.id: "Performance",
    CODE.id: "SQL and Python",
}


def report_html(evidence: Evidence, advance: Callable[[int, int], None] | None = None) -> str:
    """Write the page. ``advance`` is told how many sections are done, and of how many."""
    concerns = {each.question.id for each in judge(evidence) if each.answer == "concern"}
    leading = (_OPEN - {"The rules", "Sign-off"}) | {_EVIDENCE_OF.get(id) for id in concerns}
    opened = _OPEN | leading
    about = evidence.options.about
    if about.owner or about.purpose or about.excluded_uses:
        opened |= {"Owner and purpose"}

    def sections() -> Iterator[tuple[str, Iterable[Block]]]:
        for done, title in enumerate(sorted(SECTIONS, key=lambda title: title not in leading)):
            if advance:
                advance(done, len(SECTIONS))
            yield title, SECTIONS[title](evidence)

    model, data = evidence.model_file, evidence.data_file
    subjects = [evidence.rules.provenance.method, *(file.name for file in (model, data) if file)]
    if evidence.options.private:
        subjects.append("individual records withheld")
    title = as_written(about.title or "Model audit report")
    return page_html(
        title, subjects, evidence.rules_hash[:16], sections(), SECTIONS.keys() - opened, _UNPRINTED
    )
