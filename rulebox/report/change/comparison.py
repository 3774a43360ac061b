"""Everything that is said about a change of model, on a terminal or on a page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from rulebox.audit import RuleDiff, diff_rules, find_flips
from rulebox.files.tables import Rows
from rulebox.report.blocks import Block, Cell, Heading, Table, Text
from rulebox.report.change.errors import ErrorChange, compare_errors, learned_from
from rulebox.report.wording import joined
from rulebox.rules import RuleSet, Value, counted


@dataclass(frozen=True)
class Comparison:
    """``rows`` are the data as the new model reads it. ``flattered`` names who learned from it."""

    old: RuleSet
    new: RuleSet
    diff: RuleDiff
    rows: Rows | None = None
    errors: Sequence[ErrorChange] = ()
    flattered: Sequence[str] = ()


def compare_models(
    old: RuleSet, new: RuleSet, data: tuple[Rows, Rows] | None, target: Value | None = None
) -> Comparison:
    """``data`` holds the same rows as each model reads them."""
    diff = diff_rules(old, new)
    if data is None:
        return Comparison(old, new, diff)
    old_rows, new_rows = data
    diff = replace(diff, flips=find_flips(old, old_rows.columns, new, new_rows.columns))
    errors = () if new_rows.labels is None else compare_errors(old, old_rows, new, new_rows, target)
    models = {"old": (old, old_rows), "new": (new, new_rows)}
    flattered = [name for name, model in models.items() if learned_from(*model, target)]
    return Comparison(old, new, diff, new_rows, errors, flattered)


def error_blocks(comparison: Comparison) -> Iterator[Block]:
    """Nothing without labels."""
    if not comparison.errors:
        return
    yield Heading("Errors on the labelled rows")
    head = "", "Old", "New", "Change", "Verdict"
    rows = [_error_row(each) for each in comparison.errors if each.rows]
    yield Table(head, rows, "lrrrl", "stacked")
    for each in comparison.errors:
        if not each.rows:
            yield Text(f"{each.name} were not measured: there is no {each.noun} here.", "warning")
    if comparison.flattered:
        yield Text(flattery(comparison), "warning")
    yield Text(
        "Ranges are 95% intervals. A change is in percentage points, and rests on the rows that "
        "only one model gets wrong. The intervals take rows to be independent; where neighbours "
        "in time are alike, the truth can lie outside them.",
        "aside",
    )


def flattery(comparison: Comparison) -> str:
    models = joined(comparison.flattered) + (" model", " models")[len(comparison.flattered) > 1]
    return (
        f"These are the training rows of the {models}, which will do worse on new rows. Compare "
        "on rows that neither was learned from."
    )


def points(change: float) -> str:
    """A difference of shares. One that is not zero never reads as zero."""
    return f"{100 * change:+.{1 if abs(change) >= 1e-3 else 3}f}" if change else "0"


def change_range(error: ErrorChange) -> str:
    return " to ".join(map(points, error.interval))


def _error_row(error: ErrorChange) -> list[Cell]:
    old, new = (rate.cell for rate in error.rates)
    return [
        Cell(error.name, f"of {counted(error.rows, error.noun)}"),
        old,
        new,
        Cell(points(error.change), change_range(error)),
        Cell(
            error.verdict,
            f"{error.removed:,} put right, {error.added:,} newly wrong",
            style="bad" if error.verdict == "worse" else "strong",
        ),
    ]


def error_records(comparison: Comparison) -> list[dict[str, object]]:
    fields = "name", "rows", "old", "new", "change", "interval", "verdict"
    return [{name: getattr(each, name) for name in fields} for each in comparison.errors]
