"""The answers for a table's rows, and each row's reasons in plain words."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulebox.audit import Candidate, Change, Check, Edit, RowReasons, Share, feature_importance
from rulebox.report.blocks import Block, Bullets, Card, Text
from rulebox.report.describe.importance import importance_blocks
from rulebox.report.describe.model import describe_model
from rulebox.report.describe.rules import condition_text
from rulebox.report.wording import (
    cut_short,
    joined,
    percent,
    quoted,
    row_title,
    short_number,
    told_apart,
)
from rulebox.rules import Columns, Interval, Rule, RuleSet, Value, counted

_MOST_CLASSES = 6
_MOST_ROWS = 3
_MOST = 5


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


def overview(rules: RuleSet, columns: Columns, *, everything: bool) -> Overview:
    """A summary explains the first rejected rows or, if there are none, the first rows."""
    answers = rules.predict(columns).tolist()
    blocks: list[Block] = [describe_model(rules)[0], _answers(rules, answers)]
    blocks += importance_blocks(feature_importance(rules, columns), everything=everything)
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
    rules: RuleSet, title: str, row: RowReasons, subtitle: str = "", *, everything: bool = False
) -> Card:
    words = describe_row(rules, row, everything=everything)
    after = [Text(sentence, "aside") for sentence in words.afterword]
    return Card(title, subtitle, [words.verdict, Bullets(words.reasons), *after])


class RowWords(NamedTuple):
    """A ``verdict``, a line for each of its ``reasons``, and ``afterword`` sentences.

    The afterword tells a rejected row's smallest change, or who else accepted a row and why they
    lost.
    """

    verdict: str
    reasons: list[str]
    afterword: list[str]


def describe_row(rules: RuleSet, row: RowReasons, *, everything: bool = False) -> RowWords:
    """Every failed condition is always told. Long lists of anything else need ``everything``."""
    rule = next(rule for rule in rules.rules if rule.id == row.rule)
    most = None if everything else _MOST
    if row.shares:
        reasons = cut_short([share_text(share) for share in row.shares], most)
    elif row.failed:
        reasons = [check_text(check, exact=everything) for check in row.failed]
    else:
        reasons = cut_short([check_text(c, exact=everything) for c in row.met], most)
    if not row.accepted:
        afterword = [change_text(row.change, most)]
    else:
        afterword = _overlap(rules, row, most) if row.candidates else []
    return RowWords(_verdict(rules, rule, row), reasons, afterword)


def _verdict(rules: RuleSet, rule: Rule, row: RowReasons) -> str:
    asides = [quoted(rule.label)] * (len(rules.labels) > 1) + ["the nearest"] * (len(rules) > 1)
    named = f"rule {rule.id}" + (f" ({', '.join(asides)})" if asides and not row.accepted else "")
    opening = f"{'Accepted' if row.accepted else 'Rejected'} as {quoted(row.label)}."
    if rule.region.norm is None:
        conditions = counted(len(rule.region.conditions), "condition")
        if row.accepted:
            return f"{opening} It meets every condition of {named}."
        return f"{opening} It fails {len(row.failed):,} of {conditions} of {named}."
    if row.distance is None:
        return f"{opening} Its distance from {named} cannot be measured."
    distance, radius = told_apart(row.distance, rule.region.axes(rules.names).radius)
    side = "within" if row.accepted else "beyond"
    return (
        f"{opening} It lies {distance} from the centre of {named}, {side} the radius of {radius}."
    )


def check_text(check: Check, *, exact: bool = False) -> str:
    """Such as ``width is 2.5, above 2 (allowed: 1 to 2)``."""
    value, condition = quoted(check.value), check.condition
    if isinstance(check.value, float) and isinstance(condition, Interval) and not exact:
        value = short_number(check.value)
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
    return (
        f"{check.feature} is {value}{crossed} (allowed: {condition_text(condition, exact=exact)})"
    )


def brief_check_text(check: Check) -> str:
    """As `check_text`, without what is allowed where the row's fault is plain."""
    text = check_text(check)
    return text.partition(" (allowed: ")[0] if check.problem else text


def share_text(share: Share) -> str:
    value, centre = told_apart(share.value, share.centre)
    return (
        f"{share.feature} is {value} (centre {centre}): {percent(share.share, 0)} of the distance"
    )


def change_text(change: Change | None, most: int | None = None) -> str:
    if change is None:
        return "No change can be named: it needs a category that the rules do not list."
    edits = joined([_edit_text(edit) for edit in change.edits], most)
    return (
        f"Smallest change (size {change.size:.3g}): {edits}. "
        f"It is then inside rule {change.rule}, and accepted as {quoted(change.label)}."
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
