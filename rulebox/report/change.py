"""A new model against the one that it would replace, on a terminal or as a page to sign."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from rulebox.engine.columns import Columns
from rulebox.explain.diff import RuleDiff, diff_rules, find_flips
from rulebox.measure.answers import ErrorChange, compare_errors, compare_rankings, predicted_values
from rulebox.measure.overlap import TrainingOverlap, overlap_of_table
from rulebox.measure.ranking import AreaChange
from rulebox.measure.residuals import FEWEST_ERRORS, AbsoluteChange, Residuals
from rulebox.measure.rows import Rows
from rulebox.measure.shares import Effect
from rulebox.report.blocks import (
    Banner,
    Block,
    Bullets,
    Cell,
    Facts,
    Folded,
    Heading,
    SignOff,
    TableBlock,
    Text,
    Tiles,
    page_html,
)
from rulebox.report.data_findings import NEW_ROWS, judge_overlap
from rulebox.report.describe.bodies import present
from rulebox.report.describe.differences import Detail, diff_sentence, flip_blocks, rule_changes
from rulebox.report.describe.model import describe_model
from rulebox.report.describe.rows import RowNames
from rulebox.report.evidence import SourceFile
from rulebox.report.verdict import (
    Judgement,
    Question,
    checks_table,
    gravest_first,
    verdict_of,
    verdict_record,
)
from rulebox.report.wording import (
    compared_words,
    error_noun,
    joined,
    lower_first,
    mean_cell,
    percent,
    recorded_error_name,
    rough_number,
    share_cell,
)
from rulebox.rules import RuleSet, Value, counted, rules_hash

# What moved is signed, and so is whole. The rows that flip are only evidence.
_MOVES = Detail(rules=None, lines=None, exact=True)
_FLIPS = Detail(rules=None, lines=200, exact=False, hint="rulebox diff --all")
_MOST_REASONS = 10
# What matters, and what must be ruled out: as a rise in errors, and as a fall in the ROC area.
_ERROR_RISES = 0.02, 0.1
_AREA_FALLS = 0.02, 0.05
_FEWEST_RANKED = 10
_VALUES = Question("more-errors", "Mean absolute error")
_RANKING = Question("worse-ranking", "Area under the ROC curve (AUC)")


@dataclass(frozen=True)
class Comparison:
    """Two models. ``rows`` are the data as the new one reads it.

    ``trained_here`` holds "old" or "new" for each model that was learned from those rows, and
    ``in_training`` says what is known of that for the new one.
    """

    old: RuleSet
    new: RuleSet
    diff: RuleDiff
    rows: Rows | None = None
    errors: Sequence[ErrorChange] = ()
    trained_here: Sequence[str] = ()
    in_training: TrainingOverlap | None = None
    areas: AreaChange | None = None
    values: AbsoluteChange | None = None


def compare_models(
    old: RuleSet,
    new: RuleSet,
    data: tuple[Rows, Rows] | None,
    target: Value | None = None,
    reference: Columns | None = None,
) -> Comparison:
    """Compare the rules and, with ``data`` as each model reads it, their answers and errors."""
    diff = diff_rules(old, new)
    if data is None:
        return Comparison(old, new, diff)
    old_rows, new_rows = data
    diff = replace(diff, flips=find_flips(old, old_rows.columns, new, new_rows.columns))
    if new_rows.labels is None:
        return Comparison(old, new, diff, new_rows)
    errors, areas, values = [], None, None
    was, now = predicted_values(old, old_rows.columns), predicted_values(new, new_rows.columns)
    if was is None or now is None:
        errors = compare_errors(old, old_rows, new, new_rows, target)
        areas = compare_rankings(old, old_rows, new, new_rows, target)
    else:
        values = AbsoluteChange.of(Residuals.of(was, old_rows), Residuals.of(now, new_rows))
    overlaps = {
        "old": overlap_of_table(old, old_rows, target, None),
        "new": overlap_of_table(new, new_rows, target, reference),
    }
    trained_here = [name for name, overlap in overlaps.items() if overlap.is_found]
    return Comparison(
        old, new, diff, new_rows, errors, trained_here, overlaps["new"], areas, values
    )


def _name(comparison: Comparison, error: ErrorChange) -> str:
    return compared_words(comparison.old, comparison.new).errors[error.kind]


def _noun(comparison: Comparison, error: ErrorChange) -> str:
    return error_noun(error.kind, compared_words(comparison.old, comparison.new))


def judge_change(comparison: Comparison) -> list[Judgement]:
    """Whether the new model is worse than the old, in each way that the rows can show."""
    question = Question("more-errors", "Errors")
    if not comparison.diff.differs:
        return [question.no_concern("The models give every row the same answer.", 0)]
    if not (comparison.errors or comparison.values) or comparison.in_training is None:
        title = "Without labelled rows, neither model is shown to be better"
        return [question.cannot_judge(title, "Give rows with --label to compare their errors.")]
    found = [_judge_error(comparison, error) for error in comparison.errors]
    if comparison.areas:
        found.append(_judge_areas(comparison.areas))
    if comparison.values:
        found.append(_judge_values(comparison.values))
    return [*found, judge_overlap(comparison.in_training)]


def _judge_values(values: AbsoluteChange) -> Judgement:
    old, new, rows = rough_number(values.old), rough_number(values.new), values.change.rows
    text = f"From {old} to {new}, on {counted(rows, 'row')}."
    if values.verdict == "worse":
        return _VALUES.concern("Larger errors", text)
    rise = values.change.effect(values.old)
    if rows >= FEWEST_ERRORS and rise.answer(*_ERROR_RISES) == "no concern":
        return _VALUES.no_concern(text, max(values.change.interval[1], 0))
    return _VALUES.cannot_judge("Errors may have grown", text)


def _judge_error(comparison: Comparison, error: ErrorChange) -> Judgement:
    name, noun = _name(comparison, error), _noun(comparison, error)
    question = Question("more-errors", name)
    if not error.rows:
        return question.cannot_judge(f"{name} were not measured", f"There is no {noun} here.")
    most = error.interval[1]
    text = f"From {error.old:,} to {error.new:,} of {counted(error.rows, noun)}."
    if error.verdict == "worse":
        return question.concern(f"More {lower_first(name)}", text)
    if most > 0:
        text += f" They could have risen by {100 * most:.1f} points."
    if Effect(error.change, most, False).answer(*_ERROR_RISES) == "no concern":
        return question.no_concern(text, max(most, 0))
    return question.cannot_judge(f"{name} may have risen", text)


def _judge_areas(areas: AreaChange) -> Judgement:
    low, high = areas.interval
    text = f"From {areas.old:.3f} to {areas.new:.3f} (change {low:+.3f} to {high:+.3f})."
    answer = Effect(areas.old - areas.new, -low, high < 0).answer(*_AREA_FALLS)
    if answer == "cannot judge" or areas.fewest < _FEWEST_RANKED:
        return _RANKING.cannot_judge("The ranking may be worse", text)
    if answer == "concern":
        return _RANKING.concern("A worse ranking", text)
    return _RANKING.no_concern(text, max(-low, 0))


def error_blocks(comparison: Comparison) -> Iterator[Block]:
    """Each kind of error before and after. There is nothing without labels."""
    if not (comparison.errors or comparison.values):
        return
    yield Heading("Errors on the labelled rows")
    head = "", "Old", "New", "Change", "Verdict"
    rows = [_error_row(comparison, each) for each in comparison.errors if each.rows]
    if comparison.areas:
        rows.append(_area_row(comparison.areas))
    if comparison.values:
        rows.append(_value_row(comparison.values))
    yield TableBlock(head, rows, "lrrrl", "stacked")
    for each in comparison.errors:
        if not each.rows:
            name, noun = _name(comparison, each), _noun(comparison, each)
            yield Text(f"{name} were not measured: there is no {noun} here.", "warning")
    if trained := comparison.trained_here:
        yield Text(
            f"Training rows of the {joined(trained)} {'models' if trained[1:] else 'model'} are "
            "among these, and flatter the results. Compare on rows that neither was learned from.",
            "warning",
        )
    change = "is in percentage points, and rests on the rows that only one model gets wrong"
    if comparison.values:
        change = "is measured on the rows to which both models give a value"
    yield Text(
        f"Ranges are 95% intervals. A change in errors {change}. "
        "The intervals take rows to be independent; where "
        "neighbours in time are alike, the truth can lie outside them.",
        "aside",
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


def _value_row(values: AbsoluteChange) -> list[Cell]:
    return [
        Cell(_VALUES.name, f"of {counted(values.change.rows, 'row')}"),
        *(Cell(rough_number(each)) for each in (values.old, values.new)),
        mean_cell(values.change),
        Cell(values.verdict, style="bad" if values.verdict == "worse" else "strong"),
    ]


def _area_row(areas: AreaChange) -> list[Cell]:
    low, high = areas.interval
    verdict = "no clear change"
    if areas.fewest >= _FEWEST_RANKED and (low > 0 or high < 0):
        verdict = "better" if low > 0 else "worse"
    return [
        Cell("AUC", "area under the ROC curve"),
        Cell(f"{areas.old:.3f}"),
        Cell(f"{areas.new:.3f}"),
        Cell(f"{areas.new - areas.old:+.3f}", f"{low:+.3f} to {high:+.3f}"),
        Cell(verdict, style="bad" if verdict == "worse" else "strong"),
    ]


def comparison_record(comparison: Comparison) -> dict[str, object]:
    """The verdict, errors and ROC areas, for JSON."""
    fields = "rows", "old", "new", "change", "interval", "verdict"
    errors = []
    for error in comparison.errors:
        name = recorded_error_name(error.kind, comparison.old, comparison.new)
        errors.append({"name": name} | {field: getattr(error, field) for field in fields})
    record = verdict_record(judge_change(comparison))
    if errors:
        record["errors"] = errors
    if areas := comparison.areas:
        record["auc"] = {"old": areas.old, "new": areas.new, "interval": areas.interval}
    if values := comparison.values:
        interval = values.change.interval if values.change.rows > 1 else None
        record["mae"] = {"old": values.old, "new": values.new, "interval": interval}
    return record


def change_html(comparison: Comparison, names: RowNames, files: Sequence[SourceFile]) -> str:
    """Write the change report. ``files`` are the old model, the new one and any data."""
    old, new = (rules_hash(rules)[:16] for rules in (comparison.old, comparison.new))
    sections = {
        "Verdict": _verdict(comparison),
        "Better or worse": (b for b in error_blocks(comparison) if not isinstance(b, Heading)),
        "What moved": _what_moved(comparison),
        "Rows that flip": _flips(comparison, names),
        "The two models": _models(comparison, files),
        "Sign-off": _sign_off(comparison, old, new),
    }
    subjects = [f"{files[0].name} to {files[1].name}", *(file.name for file in files[2:])]
    return page_html(
        "Model change report",
        subjects,
        f"{old} to {new}",
        sections.items(),
        {"Rows that flip", "The two models"},
    )


def _verdict(comparison: Comparison) -> Iterator[Block]:
    tone, title = headline(comparison)
    yield Banner(tone, title, diff_sentence(comparison.diff))
    if comparison.errors:
        yield Tiles([_tile(comparison, each) for each in comparison.errors])
    if comparison.errors or comparison.values:
        yield checks_table(judge_change(comparison))


def headline(comparison: Comparison) -> tuple[str, str]:
    """The verdict, and its words."""
    judgements = gravest_first(judge_change(comparison))
    verdict, top = verdict_of(judgements), judgements[0]
    better = joined(
        lower_first(_name(comparison, each))
        for each in comparison.errors
        if each.verdict == "better"
    )
    if comparison.values and comparison.values.verdict == "better":
        better = "errors"
    fewer = "smaller" if comparison.values else "fewer"
    if verdict == "concerns":
        concerns = (each.finding for each in judgements if each.answer == "concern")
        worse = joined(lower_first(finding.title) for finding in concerns if finding)
        if better:
            return verdict, f"A trade: {fewer} {better}, but {worse}"
        return verdict, f"The new model is worse: {worse}"
    if top.finding:
        doubt = top.finding.title
        if top.finding.id == NEW_ROWS.id and better:
            doubt = "on the new model's own training rows"
        return verdict, f"{fewer.title()} {better}, but {lower_first(doubt)}" if better else doubt
    if not comparison.diff.differs:
        return verdict, "Nothing has changed"
    if better and comparison.values:
        return verdict, "Smaller errors"
    if better:
        return verdict, f"Fewer {better}, and no clear rise in other errors"
    return verdict, "These rows show no clear change in errors, and rule out a large one"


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
    if reset := [name for name in was | now if was.get(name, ...) != now.get(name, ...)]:
        changes = (f"{name} from {_setting(was, name)} to {_setting(now, name)}" for name in reset)
        yield f"Settings changed: {joined(changes, None)}."
    if diff.changed:
        yield Text(
            "Rules are paired by likeness, and the largest moves come first. A shift is in "
            "standard deviations of the old model's training rows.",
            "aside",
        )
    if diff.differs:
        yield from rule_changes(old, new, diff, _MOVES)
    if diff.settings:
        # A few sentences cannot hold all that changed in a score or a vote.
        yield Folded("The new rules in full", list(present(new).in_a_report()))


def _setting(parameters: Mapping[str, object], name: str) -> str:
    return repr(parameters[name]) if name in parameters else "not set"


def _flips(comparison: Comparison, names: RowNames) -> Iterator[Block]:
    if not (flips := comparison.diff.flips) or comparison.rows is None:
        return
    rejected = comparison.new.rejected_label
    reasons = Counter((flip.new == rejected, flip.reason) for flip in flips if flip.reason)
    rows = [
        ("Now rejected" if newly else "No longer rejected", reason or "", f"{count:,}")
        for (newly, reason), count in reasons.most_common(_MOST_REASONS)
    ]
    summary, *listing = flip_blocks(flips, names, _FLIPS, comparison.rows.labels)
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


def _sign_off(comparison: Comparison, old: str, new: str) -> Iterator[Block]:
    yield (
        f"This decision is on replacing the rules whose hash begins {old} with those whose hash "
        f"begins {new}. After the change, rulebox verify shows whether an installed view is stale."
    )
    if comparison.diff.settings:
        yield present(comparison.new).what_is_signed()
    yield SignOff(("Replace", "Replace with conditions", "Keep the old rules"))
