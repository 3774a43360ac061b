"""What is signed: the SQL and Python with their evidence, and which model and data these are."""

import base64
import json
import platform
import zlib
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import version

import rulebox
from rulebox.report.blocks import (
    Block,
    Bullets,
    Cell,
    Facts,
    Heading,
    Listing,
    SignOff,
    TableBlock,
    Text,
)
from rulebox.report.describe.bodies import present
from rulebox.report.evidence import Evidence, Export
from rulebox.report.wording import joined
from rulebox.rules import counted

_DIFFERENCES_PER_CHECK = 3
_MOST_SHOWN_CHARACTERS = 80_000
_PREVIEW_CHARACTERS = 3_000
_MOST_PACKED_BYTES = 1_000_000
_MOST_PRINTED_LINES = 90

_LIBRARIES = ("numpy", "duckdb", "matplotlib", "lime", "scikit-learn")


def code(evidence: Evidence) -> Iterator[Block]:
    yield Heading("Verification")
    yield from _verification(evidence)
    yield Heading("The code")
    room = _MOST_PACKED_BYTES
    for export in evidence.exports:
        block = _listing(export, room)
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
        yield Text(
            f"Failed, with {counted(result.mismatches, 'mismatch', 'mismatches')}.", "warning"
        )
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
    yield Bullets([*_remarks(evidence), *result.warnings, *result.notes])
    differences = [(c, d) for c in result.checks for d in c.differences[:_DIFFERENCES_PER_CHECK]]
    if differences and not evidence.options.private:
        lines = [
            (c.target, d.origin, f"{d.answer} {d.expected!r}", repr(d.found))
            for c, d in differences
        ]
        yield Heading("The first mismatches")
        yield TableBlock(("Run in", "Row", "The rules give", "Found"), lines, "l")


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


def record(evidence: Evidence) -> Iterator[Block]:
    yield Heading("Hashes")
    yield "Each is a SHA-256. Any change to what it stands for gives another hash."
    yield Facts([(name, [Cell(code, of, style="code")]) for name, code, of in _hashes(evidence)])
    yield Heading("Method and versions")
    yield Facts([(name, [value]) for name, value in _settings(evidence) if value])
    # A note may quote a cell.
    if evidence.data_file and evidence.data_file.notes and not evidence.options.private:
        yield Heading("Notes from reading the data")
        yield Bullets(evidence.data_file.notes)


def _hashes(evidence: Evidence) -> Iterator[tuple[str, str, str]]:
    if evidence.model_file:
        yield "Model file", evidence.model_file.digest, evidence.model_file.name
    yield "Rules", evidence.rules_hash, "The rule file. The SQL and the Python quote this hash."
    if evidence.data_file:
        yield "Data file", evidence.data_file.digest, evidence.data_file.name
    if evidence.tally:
        of = f"The features' values in {counted(evidence.tally.rows, 'row')}, in any order"
        yield "Data", evidence.tally.fingerprint(), of
    if training := evidence.rules.provenance.data_hash:
        yield "Training data", training, "The features' values in the training rows, in any order"
    for export in evidence.exports:
        if export.code:
            yield export.title, export.digest, ""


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
