"""The SQL and the Python, and the evidence that they give the rules' answers."""

from collections.abc import Iterator

from rulebox.export.dialects import dialect_named
from rulebox.report.dossier import Dossier
from rulebox.report.exports import Export
from rulebox.report.html.blocks import Block, Bullets, Cell, Heading, Listing, Table, Text
from rulebox.rules.wording import counted

_DIFFERENCES_PER_CHECK = 3
_MOST_CHARACTERS = 750_000
_MOST_PRINTED_LINES = 90


def code(dossier: Dossier) -> Iterator[Block]:
    yield Heading("Verification")
    yield from _verification(dossier)
    yield Heading("The code")
    room = _MOST_CHARACTERS
    for export in dossier.exports:
        fits = len(export.code) <= room
        room -= len(export.code) * fits
        yield _listing(export, fits)


def _verification(dossier: Dossier) -> Iterator[Block]:
    result = dossier.verification
    if result.passed:
        yield Text("Passed. Everything that was run gave the rules' answer on every row.", "good")
    else:
        yield Text(
            f"Failed, with {counted(result.mismatches, 'mismatch', 'mismatches')}.", "warning"
        )
    yield Text(
        f"The code was run as this report was made, on {counted(result.hard_rows, 'row')} built to "
        "be hard: on each boundary and just either side of it, or with missing and extreme values."
        + " It also ran on rows of this data."
        * (dossier.tally is not None)
    )
    rows = [
        (
            check.target,
            check.subject,
            f"{check.rows:,}",
            Cell(f"{check.mismatches:,}", style="bad" if check.mismatches else ""),
        )
        for check in result.checks
    ]
    yield Table(("Run in", "What ran", "Rows", "Mismatches"), rows, words=2)
    yield Bullets([*_remarks(dossier), *result.warnings, *result.notes])
    differences = [(c, d) for c in result.checks for d in c.differences[:_DIFFERENCES_PER_CHECK]]
    if differences and not dossier.request.private:
        lines = [
            (c.target, d.origin, f"{d.answer} {d.expected!r}", repr(d.found))
            for c, d in differences
        ]
        yield Heading("The first mismatches")
        yield Table(("Run in", "Row", "The rules give", "Found"), lines, words=4)


def _remarks(dossier: Dossier) -> Iterator[str]:
    result = dossier.verification
    if result.source_compared:
        yield "The source model was compared with the rules."
    else:
        yield (
            "The source model was not compared with the rules. To compare it, make the report "
            "with a column of its own answers (--predictions)."
        )
    ran = {check.target.split()[0].replace("MariaDB", "MySQL") for check in result.checks}
    for dialect in dossier.request.sql.shown:
        if (title := dialect_named(dialect).title).split()[0] not in ran:
            yield f"The SQL for {title} was not run here. Check it with rulebox verify."


def _listing(export: Export, fits: bool) -> Block:
    if export.refusal:
        return Text(f"There is no {export.title}: {export.refusal}.", "aside")
    lines = export.code.count("\n")
    command = f"rulebox export MODEL {export.options}"
    if not fits:
        return Text(
            f"{export.title}: at {len(export.code):,} characters, too long to include. Its hash "
            f"is in the record below. Write it with: {command}",
            "aside",
        )
    long = max(lines, len(export.code) // 100) > _MOST_PRINTED_LINES
    return Listing(export.title, counted(lines, "line"), command, export.code, long)
