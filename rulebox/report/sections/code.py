"""The SQL and the Python, and the evidence that they give the rules' answers."""

import base64
import zlib
from collections import defaultdict
from collections.abc import Iterator

from rulebox.report.blocks import Block, Bullets, Cell, Heading, Listing, Table, Text
from rulebox.report.evidence.exports import Export
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.wording import joined
from rulebox.rules import counted

_DIFFERENCES_PER_CHECK = 3
_MOST_SHOWN_CHARACTERS = 80_000
_PREVIEW_CHARACTERS = 3_000
_MOST_PACKED_BYTES = 1_000_000
_MOST_PRINTED_LINES = 90


def code(evidence: Evidence) -> Iterator[Block]:
    yield Heading("Verification")
    yield from _verification(evidence)
    yield Heading("The code")
    room = _MOST_PACKED_BYTES
    for export in evidence.exports:
        block = _listing(export, room)
        room -= len(block.packed) if isinstance(block, Listing) else 0
        if export.title.removeprefix("SQL for ") in evidence.unverified:
            yield Text(f"The {export.title} was not run. {export.caution}".strip(), "warning")
        yield block


def _verification(evidence: Evidence) -> Iterator[Block]:
    result = evidence.verification
    if result.passed and evidence.unverified:
        yield Text(
            f"Partial. The SQL for {joined(evidence.unverified)} was not run. Everything that was "
            "run gave the rules' answer on every row.",
            "warning",
        )
    elif result.passed:
        yield Text("Passed. Everything that was run gave the rules' answer on every row.", "good")
    else:
        yield Text(
            f"Failed, with {counted(result.mismatches, 'mismatch', 'mismatches')}.", "warning"
        )
    yield (
        f"The code was run as this report was made, on {counted(result.hard_rows, 'row')} built to "
        "be hard: on boundaries and just either side of them, or with missing and extreme values."
        + " It also ran on rows of this data."
        * (evidence.tally is not None)
    )
    # Checks of one target with the same clean result share a line.
    subjects: dict[tuple[str, int, int, str], list[str]] = defaultdict(list)
    for c in result.checks:
        subjects[c.target, c.rows, c.mismatches, c.subject * bool(c.mismatches)].append(c.subject)
    rows = [
        (target, ", ".join(ran), f"{count:,}", Cell(f"{wrong:,}", style="bad" if wrong else ""))
        for (target, count, wrong, _), ran in subjects.items()
    ]
    yield Table(("Run in", "What ran", "Rows for each", "Mismatches"), rows, "llr")
    yield Bullets([*_remarks(evidence), *result.warnings, *result.notes])
    differences = [(c, d) for c in result.checks for d in c.differences[:_DIFFERENCES_PER_CHECK]]
    if differences and not evidence.options.private:
        lines = [
            (c.target, d.origin, f"{d.answer} {d.expected!r}", repr(d.found))
            for c, d in differences
        ]
        yield Heading("The first mismatches")
        yield Table(("Run in", "Row", "The rules give", "Found"), lines, "l")


def _remarks(evidence: Evidence) -> Iterator[str]:
    result = evidence.verification
    if result.source_compared:
        yield "The source model was compared with the rules."
    else:
        yield (
            "The source model was not compared with the rules. That needs a column of its own "
            "answers, named with --predictions."
        )


def _listing(export: Export, room: int) -> Block:
    if export.refusal:
        return Text(f"There is no {export.title}: {export.refusal}.", "aside")
    title, text, command = export.title, export.code, f"rulebox export MODEL {export.options}"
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
