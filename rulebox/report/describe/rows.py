"""The answers for a table's rows, and each row's reasons in plain words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns, with_date_texts
from rulebox.engine.evaluator import evaluator
from rulebox.explain.changes import NO_LIMITS, ChangeLimits, Edit, measure_text
from rulebox.explain.importance import feature_importance
from rulebox.explain.reasons import (
    Input,
    RowReasons,
    Share,
    ValueCheck,
    explain_in_batches,
)
from rulebox.explain.scores import method_text
from rulebox.measure.statistics import imitation_remarks
from rulebox.report.blocks import (
    Block,
    Bullets,
    Card,
    Cards,
    Heading,
    Style,
    TableBlock,
    Text,
    render,
)
from rulebox.report.describe.bodies import is_too_far, present
from rulebox.report.describe.model import describe_model, importance_blocks
from rulebox.report.describe.rule_summary import short_imitation
from rulebox.report.describe.rules import check_blocks, condition_text
from rulebox.report.wording import (
    cut_short,
    joined,
    percent,
    roughly,
    row_title,
    short_number,
    task_words,
    told_apart,
)
from rulebox.rules import Interval, RuleSet, Value, counted, quoted

if TYPE_CHECKING:
    from rulebox.learn.imitation import ShortImitation


_MOST_CLASSES = 6
_MOST_ROWS = 3
_MOST = 5
_MOST_BREAKING = 10
# What each field of ChangeLimits rules out.
_BARRED = ("touching", "lowering", "raising")
# An image has thousands of columns, which nobody checks by hand.
_MOST_VALUES = 100


class RowNames(NamedTuple):
    """Names rows by their number from 1 and, if the user has one, by their own key."""

    column: str | None = None
    ids: NDArray[np.object_] | None = None

    def key(self, position: int) -> str | None:
        return None if self.ids is None else self.ids[position]

    def title(self, position: int) -> str:
        return row_title(position, self.column, self.key(position))


class Overview(NamedTuple):
    """What comes before the rows, the positions of those to explain, and what comes after."""

    blocks: list[Block]
    positions: Sequence[int]
    closing: list[str]


def reasons_text(
    rules: RuleSet,
    columns: Columns,
    names: RowNames,
    picked: Sequence[int] | None,
    limits: ChangeLimits,
    imitation: "ShortImitation | None",
    *,
    style: Style,
    everything: bool,
) -> Iterator[str]:
    """The reasons of the ``picked`` rows, or else an overview of all, a few rows at a time."""
    closing: list[str] = []
    # In an overview, every value of a wide table would bury the reasons.
    whole = everything or picked is not None
    if picked is None:
        blocks, picked, closing = overview(rules, columns, names, imitation, everything=everything)
        yield render(blocks, style) + "\n"
    measure = measure_text(rules, limits)
    for batch in explain_in_batches(rules, columns, picked, limits):
        values = columns.take(np.array([at for at, _ in batch]))
        cards = [
            row_card(
                rules,
                names.title(at),
                row,
                values,
                everything=everything,
                limits=limits,
                whole=whole,
            )
            for at, row in batch
        ]
        yield render([Cards(cards)], style) + "\n"
        if any(row.change for _, row in batch) and measure not in closing:
            closing.insert(0, measure)
    if method := method_text(rules):
        closing.insert(0, method)
    if closing:
        yield render(closing, style)


def overview(
    rules: RuleSet,
    columns: Columns,
    names: RowNames,
    imitation: "ShortImitation | None",
    *,
    everything: bool,
) -> Overview:
    """An overview of a table, and the rows to explain: the first rejected, or else the first."""
    answers = evaluator(rules).label(columns).tolist()
    blocks: list[Block] = [
        describe_model(rules)[0],
        *imitation_remarks(rules),
        _answers(rules, answers),
    ]
    blocks += _broken_checks(rules, columns, names, None if everything else _MOST_BREAKING)
    blocks += importance_blocks(feature_importance(rules, columns), everything=everything)
    if imitation:
        blocks += [Heading("A short imitation"), *short_imitation(imitation)]
    rejected = [at for at, answer in enumerate(answers) if answer == rules.rejected_label]
    pool = rejected if rejected and not everything else range(columns.rows)
    shown = pool if everything else pool[:_MOST_ROWS]
    if len(shown) == columns.rows:
        return Overview(blocks, shown, [])
    of = counted(len(pool), "rejected row" if rejected else "row")
    closing = f"Shown: {len(shown)} of {of}. --row N explains any row, and --all every one."
    return Overview(blocks, shown, [closing])


def _broken_checks(
    rules: RuleSet, columns: Columns, names: RowNames, most: int | None
) -> Iterator[Block]:
    """Each check with its count, and then the rows that break it."""
    breaking = [np.flatnonzero(each).tolist() for each in evaluator(rules).broken(columns).T]
    yield from check_blocks(rules, [f"{len(positions):,}" for positions in breaking])
    lines = []
    for number, positions in enumerate(breaking, start=1):
        if keys := [names.key(at) or f"row {at + 1}" for at in positions]:
            lines.append(f"Check {number} is broken by {joined(keys, most)}.")
    if lines:
        yield Bullets(lines)


def _answers(rules: RuleSet, answers: Sequence[Value]) -> str:
    counts = Counter(answers)
    rejected = counts.pop(rules.rejected_label, 0)
    accepted = f"{len(answers) - rejected:,}"
    if len(rules.labels) > 1 and counts:
        parts = [f"{count:,} as {quoted(label)}" for label, count in counts.most_common()]
        accepted += f" ({joined(parts, _MOST_CLASSES)})"
    share = f" ({percent(rejected / len(answers))})" if rejected else ""
    rows = counted(len(answers), "row")
    return (
        f"Of {rows}, {task_words(rules).counts_in_full.format(accepted, f'{rejected:,}{share}')}."
    )


def row_card(
    rules: RuleSet,
    title: str,
    row: RowReasons,
    values: Columns,
    subtitle: str = "",
    *,
    everything: bool = False,
    limits: ChangeLimits = NO_LIMITS,
    whole: bool = True,
) -> Card:
    """One row's reasons. ``values`` holds it at ``row.row``. Long lists need ``everything``."""
    rule = next(rule for rule in rules.rules if rule.id == row.rule)
    most = None if everything else _MOST
    moved = row.change.edits if row.change else ()
    reasons = [check_text(check, exact=everything, moved=moved) for check in row.failed]
    if row.accepted or is_too_far(rules, rule, row):
        reasons += cut_short([share_text(share, moved) for share in row.shares], most)
    if not reasons:
        reasons = cut_short([check_text(check, exact=everything) for check in row.met], most)
    asides = []
    if row.change:
        edits = joined([_edit_text(edit) for edit in moved], most)
        asides.append(present(rules).change_text(rule, row.change, edits))
    elif not row.accepted:
        asides.append(_no_change(rules, row, limits))
    if whole:
        asides.append(_whole_row(rules, values, row.row, None if everything else _MOST_VALUES))
    verdict, *story = present(rules).row_story(rule, row, reasons, most)
    stated: list[Block] = []
    if row.reasons and (rules.max_reasons > 1 or rules.reason_texts):
        lines = [(str(at), text) for at, text in enumerate(row.reasons, start=1)]
        stated = [TableBlock(["", "Reason"], lines, "l", "rule")]
    closing = [Text(sentence, "aside") for sentence in asides]
    return Card(title, subtitle, [verdict, *stated, *story, *closing])


def _whole_row(rules: RuleSet, values: Columns, at: int, most: int | None) -> str:
    """Every value of a row exactly, so that a reader can check the answer without the data."""
    row = with_date_texts(rules, values.take(slice(at, at + 1)))
    cells = {feature.name: row[feature.name].item(0) for feature in rules.used_features}
    parts = [f"{name} = {quoted(cell if cell == cell else None)}" for name, cell in cells.items()]
    return f"The row: {', '.join(cut_short(parts, most)) or 'the rules read no column'}."


def check_text(check: ValueCheck, *, exact: bool = False, moved: Sequence[Edit] = ()) -> str:
    """Such as ``width is 2.5, above 2 (allowed: 1 to 2)``.

    A derived feature that fails is told by one of its columns: the one ``moved`` to mend it.
    """
    text = _feature_text(check, exact)
    if check.problem == "missing" and check.inputs:
        absent = [each.feature for each in check.inputs if each.value is None]
        text = (
            f"{joined(absent)} {'are' if absent[1:] else 'is'} missing, and so is {check.feature}"
        )
    elif check.problem in ("below", "above") and (lead := _column_to_name(check.inputs, moved)):
        text = f"{_in_context(lead, check.inputs)} should be {_about(lead)}, as {text}"
    return f"{text}; no rule allows this" if check.everywhere else text


def _feature_text(check: ValueCheck, exact: bool, with_allowed: bool = True) -> str:
    if check.fault:
        return check.fault
    value, condition = quoted(check.value), check.condition
    if isinstance(check.value, float) and isinstance(condition, Interval) and not exact:
        value = short_number(check.value)
    if check.problem == "out of range" and check.inputs:
        return f"{check.feature} is out of range (a division by zero, or a value beyond 1e50)"
    if check.problem == "out of range":
        return f"{check.feature} is {value}, out of range (infinite or beyond 1e50)"
    if condition is None:
        return f"{check.feature} is missing"
    crossed = ""
    if isinstance(check.value, float) and check.bound is not None:
        bound = quoted(check.bound)
        if not exact:
            value, bound = told_apart(check.value, check.bound)
        crossed = f", {check.problem} {bound}" if check.problem else ""
    text = f"{check.feature} is {value}{crossed}"
    if (window := check.window) and check.value is None:
        return f"the {check.feature} is not known, as the window is not full"
    if window and window.statistic == "movement" and check.value == 0:
        return f"{window.of} {window.stillness}"
    if window:
        text = f"{window.of} {window.deed(value)}{crossed}"
    return f"{text} (allowed: {condition_text(condition, exact=exact)})" if with_allowed else text


def _column_to_name(inputs: Sequence[Input], moved: Sequence[Edit]) -> Input | None:
    """A column that is moved towards its range, or else one that is not moved away from it."""
    solved = {each.feature: each for each in inputs if (each.low, each.high) != (None, None)}
    for edit in moved:
        column = solved.pop(edit.feature, None)
        if column and isinstance(edit.to, float) and column.value is not None:
            is_too_low = column.low is not None and column.value < column.low
            if (edit.to > column.value) == is_too_low:
                return column
    return next(iter(solved.values()), None)


def _in_context(lead: Input, inputs: Sequence[Input]) -> str:
    others = [each.feature for each in inputs if each is not lead]
    context = f"for this {joined(others)} " if others else ""
    return f"{lead.feature} is {short_number(lead.value or 0.0)}; {context}it"


def _about(column: Input) -> str:
    """A range that was solved for, and so is never exact."""
    low, high = (
        None if end is None else roughly(end, column.value or 0.0)
        for end in (column.low, column.high)
    )
    if low is None or high is None:
        return f"at least {low}" if low else f"at most {high}"
    return low if low == high else f"{low} to {high}"


def brief_check_text(check: ValueCheck) -> str:
    """As `check_text`, without what is allowed where the row's fault is plain."""
    return _feature_text(check, exact=False, with_allowed=not check.problem)


def share_text(share: Share, moved: Sequence[Edit] = ()) -> str:
    if share.value is None:
        return f"{share.feature} is missing, which adds nothing to the distance"
    value, centre = told_apart(share.value, share.centre)
    text = f"{share.feature} is {value} (centre {centre})"
    if lead := _column_to_name(share.inputs, moved):
        text = f"{_in_context(lead, share.inputs)} is typically {_about(lead)}, as {text}"
    return f"{text}: {percent(share.share, 0)} of the distance"


def _no_change(rules: RuleSet, row: RowReasons, limits: ChangeLimits) -> str:
    if any(check.feature in rules.selectors for check in row.failed):
        return f"No change is offered, since there are no rules for this {joined(rules.selectors)}."
    barred = [
        f"{verb} {joined(names)}" for verb, names in zip(_BARRED, limits, strict=True) if names
    ]
    if barred:
        return f"No change was found that gets it accepted without {' or '.join(barred)}."
    return present(rules).no_change_text(row)


def _edit_text(edit: Edit) -> str:
    # Always exact: a shortened value might not be accepted.
    if edit.to is None:
        return f"clear {edit.feature}"
    verb = "set"
    if isinstance(edit.value, float) and isinstance(edit.to, float):
        verb = "raise" if edit.to > edit.value else "lower"
    return f"{verb} {edit.feature} to {quoted(edit.to)}"
