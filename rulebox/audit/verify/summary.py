"""A verification as text for a terminal."""

from rulebox.audit.verify.results import Check, Difference, Verification
from rulebox.rules import counted, printable

_SHOWN_DIFFERENCES = 5
_SHOWN_VALUES = 30


def summary(result: Verification) -> str:
    paragraphs = [
        f"Made {counted(result.hard_rows, 'hard row')}. The answer flips at {result.flipped:,} of "
        f"{counted(result.boundaries, 'boundary', 'boundaries')}.",
        _counts(result.checks),
        *(_differences(check) for check in result.checks if check.mismatches),
    ]
    remarks = [f"Warning: {text}" for text in result.warnings]
    remarks += [f"Note: {text}" for text in result.notes]
    if not result.source_compared:
        remarks.append(
            "Note: The source model was not compared, because a model file is read and never run. "
            "To compare its saved answers, add DATA --predictions COL."
        )
    failed = sum(check.mismatches > 0 for check in result.checks)
    verdict = (
        f"FAILED: {counted(result.mismatches, 'mismatch', 'mismatches')} in {failed} of "
        f"{counted(len(result.checks), 'check')}."
        if failed
        else "Passed: no row differs."
    )
    if result.stale_views:
        stale = f"The view {printable(', '.join(result.stale_views))} is stale"
        verdict = f"{verdict} {stale}." if failed else f"FAILED: {stale}, though no row differs."
    if unfit := printable(" ".join(result.unfit_columns)):
        verdict = f"{verdict} {unfit}" if failed or result.stale_views else f"FAILED: {unfit}"
    return "\n\n".join(filter(None, [*paragraphs, "\n".join(remarks), verdict]))


def _counts(checks: tuple[Check, ...]) -> str:
    lines = [("Target", "Ran", "Rows", "Mismatches")]
    lines += [(c.target, printable(c.subject), f"{c.rows:,}", f"{c.mismatches:,}") for c in checks]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(line, "<<>>", widths, strict=True)
        )
        for line in lines
    )


def _differences(check: Check) -> str:
    shown = check.differences[:_SHOWN_DIFFERENCES]
    lines = [f"{check.target}, {printable(check.subject)}:", *map(_difference, shown)]
    if not shown:
        lines.append(f"  It lost or repeated {counted(check.mismatches, 'row')}.")
    elif check.mismatches > len(shown):
        lines.append(f"  and {check.mismatches - len(shown):,} more")
    return "\n".join(lines)


def _difference(difference: Difference) -> str:
    # In a wide row, the feature that was moved must not be among those cut.
    names = sorted(difference.row, key=lambda name: f", {name} " not in difference.origin)
    values = [f"{printable(name)}={difference.row[name]!r}" for name in names[:_SHOWN_VALUES]]
    if len(names) > _SHOWN_VALUES:
        values.append(f"and {len(names) - _SHOWN_VALUES:,} more")
    if difference.answer == "accepted":
        wrong, right = ("rejected", "accept") if difference.expected else ("accepted", "reject")
        problem = f"{wrong}, but the rules {right} it"
    else:
        problem = f"the {difference.answer} is {difference.found!r}, not {difference.expected!r}"
    return f"  {printable(difference.origin)}: {problem}\n    {', '.join(values)}"
