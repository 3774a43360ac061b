"""A new model against the one that it would replace, on a terminal or as a page to sign."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from rulebox.explain.diff import RuleDiff, diff_rules, find_flips
from rulebox.files.tables.rows import Rows
from rulebox.report.blocks import (
    Banner,
    Block,
    Bullets,
    Cell,
    Facts,
    Heading,
    SignOff,
    Table,
    Text,
    Tiles,
)
from rulebox.report.describe.differences import Detail, diff_sentence, flip_blocks, rule_changes
from rulebox.report.describe.model import describe_model
from rulebox.report.describe.rows import RowNames
from rulebox.report.evidence.errors import ErrorChange, compare_errors, learned_from
from rulebox.report.evidence.gathering import SourceFile
from rulebox.report.layout import page_html
from rulebox.report.wording import joined, percent, share_cell
from rulebox.rules import RuleSet, Value, counted, rules_hash

_DETAIL = Detail(rules=50, lines=200, exact=False, hint="rulebox diff --all")
_MOST_REASONS = 10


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
    old, new = (share_cell(rate) for rate in error.rates)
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


def change_html(comparison: Comparison, names: RowNames, files: Sequence[SourceFile]) -> str:
    """``files`` are the old model, the new one and any data."""
    old, new = (rules_hash(rules)[:16] for rules in (comparison.old, comparison.new))
    sections = {
        "Verdict": _verdict(comparison),
        "Better or worse": (b for b in error_blocks(comparison) if not isinstance(b, Heading)),
        "What moved": _what_moved(comparison),
        "Rows that flip": _flips(comparison, names),
        "The two models": _models(comparison, files),
        "Sign-off": _sign_off(old, new),
    }
    subjects = [f"{files[0].name} to {files[1].name}", *(file.name for file in files[2:])]
    return page_html("Model change report", subjects, f"{old} to {new}", sections.items())


def _verdict(comparison: Comparison) -> Iterator[Block]:
    tone, title = headline(comparison)
    yield Banner(tone, title, diff_sentence(comparison.diff))
    if comparison.errors:
        yield Tiles([*map(_tile, comparison.errors)])
    if comparison.flattered:
        yield Text(flattery(comparison), "warning")


def headline(comparison: Comparison) -> tuple[str, str]:
    """The tone of the verdict, and its words."""
    if not comparison.diff.differs:
        return "supported", "Nothing has changed"
    if not comparison.errors:
        return "unproven", "Without labelled rows, neither model is shown to be better"
    better, worse, unknown = (
        joined(each.name.lower() for each in comparison.errors if each.verdict == verdict)
        for verdict in ("better", "worse", "not measured")
    )
    if worse and better:
        return "concerns", f"A trade: fewer {better}, but more {worse}"
    if worse:
        return "concerns", f"The new model is worse: more {worse}"
    if not better:
        return "unproven", "These rows show no clear change in errors"
    if unknown:
        return "unproven", f"Fewer {better}, but {unknown} were not measured"
    if "new" in comparison.flattered:
        return "unproven", f"Fewer {better}, but on the new model's own training rows"
    return "supported", f"Fewer {better}, and no clear rise in other errors"


def _tile(error: ErrorChange) -> Cell:
    if not error.rows:
        return Cell("Unknown", f"{error.name}: there is no {error.noun} here.")
    old, new = (percent(rate.value) for rate in error.rates)
    return Cell(
        f"{old} → {new}",
        f"{error.name}: {error.verdict}. From {error.old:,} to {error.new:,} of "
        f"{counted(error.rows, error.noun)}, or {points(error.change)} points "
        f"(95% interval {change_range(error)}).",
        style="bad" if error.verdict == "worse" else "",
    )


def _what_moved(comparison: Comparison) -> Iterator[Block]:
    old, new, diff = comparison.old, comparison.new, comparison.diff
    if edits := [edit for edit in new.provenance.edits if edit not in old.provenance.edits]:
        yield "The new rules were edited by a person:"
        yield Bullets(edits)
    was, now = old.provenance.parameters, new.provenance.parameters
    if reset := [name for name in was if name in now and was[name] != now[name]]:
        changes = (f"{name} from {was[name]!r} to {now[name]!r}" for name in reset)
        yield f"Settings changed: {joined(changes, None)}."
    if diff.changed:
        yield Text(
            "Rules are paired by likeness, and the largest moves come first. A shift is in "
            "standard deviations of the old model's training rows.",
            "aside",
        )
    if diff.differs:
        yield from rule_changes(old, new, diff, _DETAIL)


def _flips(comparison: Comparison, names: RowNames) -> Iterator[Block]:
    if not (flips := comparison.diff.flips) or comparison.rows is None:
        return
    rejected = comparison.new.rejected_label
    reasons = Counter((flip.new == rejected, flip.reason) for flip in flips if flip.reason)
    rows = [
        ("Now rejected" if newly else "No longer rejected", reason or "", f"{count:,}")
        for (newly, reason), count in reasons.most_common(_MOST_REASONS)
    ]
    summary, *listing = flip_blocks(flips, names, _DETAIL, comparison.rows.labels)
    yield summary
    if rows:
        yield Heading("The commonest reasons")
        yield Table(("Change", "Reason", "Rows"), rows, "llr")
    yield Heading("The rows")
    yield from listing


def _models(comparison: Comparison, files: Sequence[SourceFile]) -> Iterator[Block]:
    models = {"Old": comparison.old, "New": comparison.new}
    for (name, rules), file in zip(models.items(), files, strict=False):
        yield Heading(f"{name}: {file.name}")
        yield " ".join(describe_model(rules))
        hashes = {"Rules": rules_hash(rules), "Model file": file.digest}
        yield Facts([(of, [Cell(code, "SHA-256", style="code")]) for of, code in hashes.items()])
    for file in files[2:]:
        yield Heading(f"Data: {file.name}")
        yield Facts([("Data file", [Cell(file.digest, "SHA-256", style="code")])])
        if file.notes:
            yield Bullets(file.notes)


def _sign_off(old: str, new: str) -> Iterator[Block]:
    yield (
        f"This decision is on replacing the rules whose hash begins {old} with those whose hash "
        f"begins {new}. After the change, rulebox verify shows whether an installed view is stale."
    )
    yield SignOff(("Replace", "Replace with conditions", "Keep the old rules"))
