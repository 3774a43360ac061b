"""The answers for a table's rows, and each row's reasons in plain words."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns
from rulebox.explain.changes import Change, Edit, measure_text
from rulebox.explain.importance import feature_importance
from rulebox.explain.reasons import (
    Candidate,
    Input,
    RowReasons,
    Share,
    ValueCheck,
    explain_in_batches,
)
from rulebox.explain.scores import Contribution, RowScore
from rulebox.measure.statistics import imitation_remarks
from rulebox.report.blocks import Block, Bullets, Card, Cards, Cell, Content, Heading, Table, Text
from rulebox.report.describe.imitation import short_imitation
from rulebox.report.describe.importance import importance_blocks
from rulebox.report.describe.model import describe_model
from rulebox.report.describe.rules import condition_text
from rulebox.report.layout import Style, render
from rulebox.report.wording import (
    APPROXIMATE,
    cut_short,
    joined,
    percent,
    quoted,
    roughly,
    row_title,
    short_number,
    told_apart,
)
from rulebox.rules import Interval, Rule, RuleSet, Scoring, Value, counted, number_text

if TYPE_CHECKING:
    from rulebox.learn.imitation import ShortImitation

_MOST_RIVALS = 3

_MOST_CLASSES = 6
_MOST_ROWS = 3
_MOST = 5
# An image has thousands of columns, which nobody checks by hand.
_MOST_VALUES = 100


def score_blocks(
    scoring: Scoring, opening: str, score: RowScore, most: int | None
) -> Iterator[Block]:
    """Past ``most`` features, the smallest share a line. The main reason always has its own."""
    yield f"{opening} {_standing(scoring, score)}"
    shown, number = score.contributions, number_text if most is None else short_number
    if most is not None and len(shown) > most + 1:
        kept = [*dict.fromkeys([shown[0], *score.by_size])][:most]
        shown = tuple(each for each in shown if each in kept)
    lines: list[list[Content]] = [["Baseline", "", number(score.baseline)]]
    lines += [[each.feature, _value(each, most), signed(number(each.amount))] for each in shown]
    if others := len(score.contributions) - len(shown):
        rest = sum(each.amount for each in score.contributions if each not in shown)
        lines.append([counted(others, "other feature"), "", signed(number(rest))])
    lines.append([Cell("Score", style="strong"), "", Cell(number(score.value), style="strong")])
    yield Table(["Feature", "Value", "Adds"], lines, "llr", "rule")


def signed(text: str) -> str:
    digits = text.removeprefix(APPROXIMATE)
    return text if digits == "0" or digits[0] == "-" else text.replace(digits, f"+{digits}")


def _value(contribution: Contribution, most: int | None) -> str:
    value = contribution.value
    return short_number(value) if isinstance(value, float) and most else quoted(value)


def _standing(scoring: Scoring, score: RowScore) -> str:
    name = f"Its score for {quoted(score.label)}"
    if score.cutoff is None:
        rivals = [f"{told_apart(s, score.value)[0]} for {quoted(c)}" for c, s in score.rivals]
        value, runner_up = told_apart(score.value, score.rivals[0][1])
        tie = " A tie goes to the earlier class." * (value == runner_up)
        return f"{name} is {value}, against {joined(rivals, _MOST_RIVALS)}.{tie}"
    value, cutoff = told_apart(score.value, score.cutoff)
    side = ("below", "exactly on", "above")[1 + int(np.sign(score.value - score.cutoff))]
    text = f"{name} is {value}, {side} the cut-off of {cutoff}."
    if scoring.link and scoring.link.kind != "probability":
        own, bar = told_apart(*scoring.link.of(np.array([score.value, score.cutoff])).tolist())
        text += f" As the model's {scoring.link.name}, that is {own} against {bar}."
    return text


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
    fixed: Sequence[str],
    imitation: "ShortImitation | None",
    *,
    style: Style,
    everything: bool,
) -> Iterator[str]:
    """The reasons of the ``picked`` rows, or else an overview of all, a few rows at a time."""
    closing: list[str] = []
    if picked is None:
        blocks, picked, closing = overview(rules, columns, imitation, everything=everything)
        yield render(blocks, style) + "\n"
    measure = measure_text(rules, fixed)
    for batch in explain_in_batches(rules, columns, picked, fixed):
        values = columns.take(np.array([at for at, _ in batch]))
        cards = [
            row_card(rules, names.title(at), row, values, everything=everything, fixed=fixed)
            for at, row in batch
        ]
        yield render([Cards(cards)], style) + "\n"
        if any(row.change for _, row in batch) and measure not in closing:
            closing.insert(0, measure)
    if closing:
        yield render(closing, style)


def overview(
    rules: RuleSet, columns: Columns, imitation: "ShortImitation | None", *, everything: bool
) -> Overview:
    """A summary explains the first rejected rows or, if there are none, the first rows."""
    answers = rules.predict(columns).tolist()
    blocks: list[Block] = [
        describe_model(rules)[0],
        *imitation_remarks(rules),
        _answers(rules, answers),
    ]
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


def _answers(rules: RuleSet, answers: Sequence[Value]) -> str:
    counts = Counter(answers)
    rejected = counts.pop(rules.rejected_label, 0)
    accepted = f"{len(answers) - rejected:,}"
    if len(rules.labels) > 1 and counts:
        parts = [f"{count:,} as {quoted(label)}" for label, count in counts.most_common()]
        accepted += f" ({joined(parts, _MOST_CLASSES)})"
    share = f" ({percent(rejected / len(answers))})" if rejected else ""
    rows = counted(len(answers), "row")
    return f"Of {rows}, the rules accept {accepted} and reject {rejected:,}{share}."


def row_card(
    rules: RuleSet,
    title: str,
    row: RowReasons,
    values: Columns,
    subtitle: str = "",
    *,
    everything: bool = False,
    fixed: Collection[str] = (),
) -> Card:
    """``values`` holds the row at ``row.row``. Long lists of what passed need ``everything``."""
    rule = next(rule for rule in rules.rules if rule.id == row.rule)
    most = None if everything else _MOST
    moved = row.change.edits if row.change else ()
    reasons = [check_text(check, exact=everything, moved=moved) for check in row.failed]
    if row.accepted or _is_too_far(rules, rule, row):
        reasons += cut_short([share_text(share, moved) for share in row.shares], most)
    if not reasons and not rules.scoring:
        reasons = cut_short([check_text(c, exact=everything) for c in row.met], most)
    story: list[Block] = [_verdict(rules, rule, row), Bullets(reasons)]
    if rules.scoring and row.score:
        story = [*score_blocks(rules.scoring, f"{answer_text(rules, row.label)}.", row.score, most)]
    if not row.accepted:
        after = [
            _change(rules, rule, row.change, most) if row.change else _no_change(rules, row, fixed)
        ]
    else:
        after = _overlap(rules, row, most) if row.candidates else []
    after.append(_whole_row(rules, values, row.row, None if everything else _MOST_VALUES))
    asides = [Text(sentence, "aside") for sentence in after]
    return Card(title, subtitle, [*story, *asides])


def _whole_row(rules: RuleSet, values: Columns, at: int, most: int | None) -> str:
    """Exactly, so that a reader can check the answer without the data."""
    cells = {feature.name: values[feature.name].item(at) for feature in rules.used_features}
    parts = [f"{name} = {quoted(cell if cell == cell else None)}" for name, cell in cells.items()]
    return f"The row: {', '.join(cut_short(parts, most)) or 'the rules read no column'}."


def _is_too_far(rules: RuleSet, rule: Rule, row: RowReasons) -> bool:
    # A root can round a distance just past the limit back onto the radius.
    radius = rule.region.axes(rules.names).radius
    return (
        row.distance is not None and not row.accepted and (row.distance > radius or not row.failed)
    )


def answer_text(rules: RuleSet, label: Value) -> str:
    """A model that only picks a class accepts nothing: that class may be a refusal."""
    verb = "Classed" if rules.provenance.task == "closed-set" else "Accepted"
    by = " by the imitation" * rules.provenance.is_imitation
    return f"{'Rejected' if label == rules.rejected_label else verb} as {quoted(label)}{by}"


def _verdict(rules: RuleSet, rule: Rule, row: RowReasons) -> str:
    asides = [quoted(rule.label)] * (len(rules.labels) > 1) + ["the nearest"] * (len(rules) > 1)
    named = f"rule {rule.id}" + (f" ({', '.join(asides)})" if asides and not row.accepted else "")
    opening = f"{answer_text(rules, row.label)}."
    if rules.scoring:
        return f"{opening} It has no score, since the model cannot take all its values."
    if row.accepted and rules.overlap == "first" and not rule.region.features(rules.names):
        return f"{opening} It meets no rule before {named}, which takes every other row."
    conditions = counted(len(rule.region.conditions), "condition")
    if failures := sum(check.condition is not None for check in row.failed):
        opening += f" It fails {failures:,} of {conditions} of {named}."
        named = "that rule"
    if rule.region.norm is None:
        return f"{opening} It meets every condition of {named}." if row.accepted else opening
    if row.distance is None:
        return f"{opening} Its distance from {named} cannot be measured."
    distance, radius = told_apart(row.distance, rule.region.axes(rules.names).radius)
    side = "beyond" if _is_too_far(rules, rule, row) else "within"
    return (
        f"{opening} It lies {distance} from the centre of {named}, {side} the radius of {radius}."
    )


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
    elif check.problem in ("below", "above") and (lead := _leading(check.inputs, moved)):
        text = f"{_in_context(lead, check.inputs)} should be {_about(lead)}, as {text}"
    return f"{text}; no rule allows this" if check.everywhere else text


def _feature_text(check: ValueCheck, exact: bool, with_allowed: bool = True) -> str:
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
    return f"{text} (allowed: {condition_text(condition, exact=exact)})" if with_allowed else text


def _leading(inputs: Sequence[Input], moved: Sequence[Edit]) -> Input | None:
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
    if lead := _leading(share.inputs, moved):
        text = f"{_in_context(lead, share.inputs)} is typically {_about(lead)}, as {text}"
    return f"{text}: {percent(share.share, 0)} of the distance"


def _no_change(rules: RuleSet, row: RowReasons, fixed: Collection[str]) -> str:
    if any(check.feature == rules.selector for check in row.failed):
        return f"No change is offered, since there are no rules for this {rules.selector}."
    if fixed:
        return f"No change was found that gets it accepted without touching {joined(fixed)}."
    if rules.scoring:
        return "No change was found that gets it accepted."
    return f"No change was found that puts it inside rule {row.rule}."


def _change(rules: RuleSet, rule: Rule, change: Change, most: int | None) -> str:
    edits = joined([_edit_text(edit) for edit in change.edits], most)
    if rules.scoring:
        return (
            f"Smallest change found (size {change.size:.3g}): {edits}. "
            f"It is then accepted as {quoted(change.label)}."
        )
    overlap = "where it overlaps another, " * (change.label != rule.label)
    return (
        f"Smallest change (size {change.size:.3g}): {edits}. "
        f"It is then inside rule {change.rule}, {overlap}and accepted as {quoted(change.label)}."
    )


def _edit_text(edit: Edit) -> str:
    # Always exact: a shortened value might not be accepted.
    if edit.to is None:
        return f"clear {edit.feature}"
    verb = "set"
    if isinstance(edit.value, float) and isinstance(edit.to, float):
        verb = "raise" if edit.to > edit.value else "lower"
    return f"{verb} {edit.feature} to {quoted(edit.to)}"


def _overlap(rules: RuleSet, row: RowReasons, most: int | None) -> list[str]:
    if rules.overlap == "first":
        return [f"Rule {row.rule} is the first that it meets."]
    best: dict[Value, Candidate] = {}
    for candidate in row.candidates:
        best.setdefault(candidate.label, candidate)
    if len(best) == 1:
        others = [str(candidate.rule) for candidate in row.candidates[1:]]
        return [
            f"It is also inside {'rule' if len(others) == 1 else 'rules'} {joined(others, most)}."
        ]
    winner, runner_up, *_ = best.values()
    why, standings = _standings(rules, list(best.values()))
    field = {"margin": "margin", "nearest": "distance", "vote": "votes"}[rules.overlap]
    if getattr(winner, field) == getattr(runner_up, field):
        why = "it comes first among those that tie"
    return [
        f"{len(best):,} classes accept it: {joined(standings, most)}. "
        f"{quoted(winner.label)} wins because {why}."
    ]


def _standings(rules: RuleSet, best: list[Candidate]) -> tuple[str, list[str]]:
    if rules.overlap == "vote":
        why, scores = "it has the most votes", [counted(c.votes or 0, "vote") for c in best]
    else:
        nearest = rules.overlap == "nearest"
        why = "its centre is nearest" if nearest else "its margin is the greatest"
        numbers = [c.margin if c.distance is None else c.distance for c in best]
        texts = [*told_apart(*numbers[:2]), *map(short_number, numbers[2:])]
        scores = [f"{'distance' if nearest else 'margin'} {text}" for text in texts]
    pairs = zip(best, scores, strict=True)
    return why, [f"{quoted(c.label)} (rule {c.rule}, {score})" for c, score in pairs]
