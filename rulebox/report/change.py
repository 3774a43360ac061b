"""A new model against the one that it would replace, on a terminal or as a page to sign."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from rulebox.explain.diff import RuleDiff, diff_rules, find_flips
from rulebox.measure.answers import ErrorChange, compare_errors, learned_from
from rulebox.measure.rows import Rows
from rulebox.report.blocks import (
    Banner,
    Block,
    Bullets,
    Cell,
    Facts,
    Heading,
    SignOff,
    TableBlock,
    Text,
    Tiles,
    page_html,
)
from rulebox.report.describe.differences import Detail, diff_sentence, flip_blocks, rule_changes
from rulebox.report.describe.model import describe_model
from rulebox.report.describe.rows import RowNames
from rulebox.report.evidence import SourceFile
from rulebox.report.wording import error_name, error_noun, joined, percent, share_cell
from rulebox.rules import RuleSet, Value, counted, rules_hash

_DETAIL = Detail(rules=50, lines=200, exact=False, hint="rulebox diff --all")
_MOST_REASONS = 10


@dataclass(frozen=True)
class Comparison:
    """Two models. ``rows`` are the data as the new one reads it.

    ``trained_here`` holds "old" or "new" for each model that was learned from those rows.
    """

    old: RuleSet
    new: RuleSet
    diff: RuleDiff
    rows: Rows | None = None
    errors: Sequence[ErrorChange] = ()
    trained_here: Sequence[str] = ()


def compare_models(
    old: RuleSet, new: RuleSet, data: tuple[Rows, Rows] | None, target: Value | None = None
) -> Comparison:
    """Compare the rules and, with ``data`` as each model reads it, their answers and errors."""
    diff = diff_rules(old, new)
    if data is None:
        return Comparison(old, new, diff)
    old_rows, new_rows = data
    diff = replace(diff, flips=find_flips(old, old_rows.columns, new, new_rows.columns))
    errors = () if new_rows.labels is None else compare_errors(old, old_rows, new, new_rows, target)
    models = {"old": (old, old_rows), "new": (new, new_rows)}
    trained_here = [name for name, model in models.items() if learned_from(*model, target)]
    return Comparison(old, new, diff, new_rows, errors, trained_here)


def _name(comparison: Comparison, error: ErrorChange) -> str:
    return error_name(error.kind, comparison.old, comparison.new)


def _noun(comparison: Comparison, error: ErrorChange) -> str:
    return error_noun(error.kind, comparison.old, comparison.new)


def error_blocks(comparison: Comparison) -> Iterator[Block]:
    """Each kind of error before and after. There is nothing without labels."""
    if not comparison.errors:
        return
    yield Heading("Errors on the labelled rows")
    head = "", "Old", "New", "Change", "Verdict"
    rows = [_error_row(comparison, each) for each in comparison.errors if each.rows]
    yield TableBlock(head, rows, "lrrrl", "stacked")
    for each in comparison.errors:
        if not each.rows:
            name, noun = _name(comparison, each), _noun(comparison, each)
            yield Text(f"{name} were not measured: there is no {noun} here.", "warning")
    if comparison.trained_here:
        yield Text(_training_rows_warning(comparison), "warning")
    yield Text(
        "Ranges are 95% intervals. A change is in percentage points, and rests on the rows that "
        "only one model gets wrong. The intervals take rows to be independent; where neighbours "
        "in time are alike, the truth can lie outside them.",
        "aside",
    )


def _training_rows_warning(comparison: Comparison) -> str:
    noun = "models" if len(comparison.trained_here) > 1 else "model"
    models = f"{joined(comparison.trained_here)} {noun}"
    return (
        f"These are the training rows of the {models}, which will do worse on new rows. Compare "
        "on rows that neither was learned from."
    )


def _points(change: float) -> str:
    """A difference of shares. One that is not zero never reads as zero."""
    if not change:
        return "0"
    places = 1 if abs(change) >= 1e-3 else 3
    return f"{100 * change:+.{places}f}"


def _change_range(error: ErrorChange) -> str:
    return " to ".join(map(_points, error.interval))


def _error_row(comparison: Comparison, error: ErrorChange) -> list[Cell]:
    old, new = (share_cell(rate) for rate in error.rates)
    return [
        Cell(_name(comparison, error), f"of {counted(error.rows, _noun(comparison, error))}"),
        old,
        new,
        Cell(_points(error.change), _change_range(error)),
        Cell(
            error.verdict,
            f"{error.removed:,} put right, {error.added:,} newly wrong",
            style="bad" if error.verdict == "worse" else "strong",
        ),
    ]


def error_records(comparison: Comparison) -> list[dict[str, object]]:
    fields = "rows", "old", "new", "change", "interval", "verdict"
    records = []
    for error in comparison.errors:
        figures = {field: getattr(error, field) for field in fields}
        records.append({"name": _name(comparison, error), **figures})
    return records


def change_html(comparison: Comparison, names: RowNames, files: Sequence[SourceFile]) -> str:
    """Write the change report. ``files`` are the old model, the new one and any data."""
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
        yield Tiles([_tile(comparison, each) for each in comparison.errors])
    if comparison.trained_here:
        yield Text(_training_rows_warning(comparison), "warning")


def headline(comparison: Comparison) -> tuple[str, str]:
    """The tone of the verdict, and its words."""
    if not comparison.diff.differs:
        return "supported", "Nothing has changed"
    if not comparison.errors:
        return "unproven", "Without labelled rows, neither model is shown to be better"
    names = defaultdict(list)
    for error in comparison.errors:
        names[error.verdict].append(_name(comparison, error).lower())
    better, worse = joined(names["better"]), joined(names["worse"])
    unknown = joined(names["not measured"])
    if worse and better:
        return "concerns", f"A trade: fewer {better}, but more {worse}"
    if worse:
        return "concerns", f"The new model is worse: more {worse}"
    if not better:
        return "unproven", "These rows show no clear change in errors"
    if unknown:
        return "unproven", f"Fewer {better}, but {unknown} were not measured"
    if "new" in comparison.trained_here:
        return "unproven", f"Fewer {better}, but on the new model's own training rows"
    return "supported", f"Fewer {better}, and no clear rise in other errors"


def _tile(comparison: Comparison, error: ErrorChange) -> Cell:
    name, noun = _name(comparison, error), _noun(comparison, error)
    if not error.rows:
        return Cell("Unknown", f"{name}: there is no {noun} here.")
    old, new = (percent(rate.value) for rate in error.rates)
    return Cell(
        f"{old} → {new}",
        f"{name}: {error.verdict}. From {error.old:,} to {error.new:,} of "
        f"{counted(error.rows, noun)}, or {_points(error.change)} points "
        f"(95% interval {_change_range(error)}).",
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
        yield TableBlock(("Change", "Reason", "Rows"), rows, "llr")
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
