"""The differences between two models as a document."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from rulebox.explain.diff import ChangedRule, Flip, Flips, Move, RuleDiff
from rulebox.report.blocks import Block, Bullets, Content, Heading, TableBlock
from rulebox.report.describe.rows import RowNames
from rulebox.report.describe.rules import condition_text, distinctive_centres
from rulebox.report.wording import cut_short, joined, percent, short_number, told_apart, with_sign
from rulebox.rules import Categories, Rule, RuleSet, counted, number_text, quoted, value_text

_SCALING = ("low_scale", "high_scale", "low_margin", "high_margin", "weight")
_PARTS = {"low": "lower bound", "high": "upper bound"}


@dataclass(frozen=True)
class Detail:
    """The most rules and lines to show, whether numbers are exact, and what shows the rest."""

    rules: int | None
    lines: int | None
    exact: bool
    hint: str = "--all"


_ONE_SCREEN = Detail(rules=3, lines=6, exact=False)
_EVERYTHING = Detail(rules=None, lines=None, exact=True)


def diff_blocks(
    old: RuleSet, new: RuleSet, diff: RuleDiff, names: RowNames, *, everything: bool
) -> Iterator[Block]:
    detail = _EVERYTHING if everything else _ONE_SCREEN
    yield diff_sentence(diff)
    for which, rules in (("old", old), ("new", new)):
        if rules.provenance.is_imitation:
            yield f"The {which} rules are an imitation of another model, and not that model."
    yield from rule_changes(old, new, diff, detail)
    if diff.flips:
        yield Heading(
            "Rows whose value changes" if diff.flips.shifts else "Rows whose answer flips"
        )
        yield from flip_blocks(diff.flips, names, detail)


def rule_changes(old: RuleSet, new: RuleSet, diff: RuleDiff, detail: Detail) -> Iterator[Block]:
    yield Bullets(diff.settings)
    changed = sorted(diff.changed, key=lambda change: -change.old.rows)
    changed, common = _apart_and_common(changed)
    if common:
        yield Heading(f"In each of the {len(diff.changed):,} changed rules")
        yield _move_table(common, detail)
    for change in changed[: detail.rules]:
        before, after = change.old, change.new
        renumbered = f", now rule {after.id}" if before.id != after.id else ""
        yield Heading(f"Rule {before.id} ({_whose(before, old.selectors)}){renumbered}")
        yield _move_table(change, detail)
    if hidden := len(changed) - len(changed[: detail.rules]):
        yield f"{detail.hint} adds {counted(hidden, 'more changed rule')}."
    for title, rules, listed in (("Added", new, diff.added), ("Removed", old, diff.removed)):
        if listed:
            shown = sorted(listed, key=lambda rule: -rule.rows)[: detail.rules]
            cut = f": {len(shown)} of {len(listed):,}" if len(shown) < len(listed) else ""
            yield Heading(title + cut)
            yield _rule_table(rules, shown, detail)


def diff_sentence(diff: RuleDiff) -> str:
    if not diff.differs:
        return "The models are the same: they give every row the same answer."
    counts = {"changed": diff.changed, "added": diff.added, "removed": diff.removed}
    parts = [(len(rules), verb) for verb, rules in counts.items()] + [(diff.unchanged, "unchanged")]
    (first, verb), *rest = (part for part in parts if part[0])
    told = joined([f"{counted(first, 'rule')} {verb}", *(f"{n:,} {verb}" for n, verb in rest)])
    # A score's rules only name its outcomes, so they can stay the same while all else changes.
    told = "in their checks, settings or score" if verb == "unchanged" else told
    if diff.flips is None:
        return f"The models differ: {told}."
    flipped, rows = len(diff.flips), diff.flips.compared
    share = f" ({percent(flipped / rows)})" if flipped else ""
    verb = "value changes" if diff.flips.shifts else "answer flips"
    flips = f"The {verb} for {flipped:,} of {counted(rows, 'row')}{share}."
    return f"The models differ: {told}. {flips}"


def _whose(rule: Rule, selectors: Sequence[str]) -> str:
    machine = (c for c in rule.region.conditions if c.feature in selectors)
    return ", ".join([quoted(rule.label), *(f"{c.feature} {condition_text(c)}" for c in machine)])


def _apart_and_common(changed: list[ChangedRule]) -> tuple[list[ChangedRule], ChangedRule | None]:
    """The moves of single rules, and those that all made, which are shown once."""
    shared = set.intersection(*(set(each.moves) for each in changed)) if changed[1:] else set()
    if not shared:
        return changed, None
    apart = (replace(c, moves=tuple(m for m in c.moves if m not in shared)) for c in changed)
    common = replace(changed[0], moves=tuple(m for m in changed[0].moves if m in shared))
    return [change for change in apart if change.moves], common


def _move_table(change: ChangedRule, detail: Detail) -> TableBlock:
    # What has no shift, such as a radius or a new condition, comes before the largest shifts.
    moves = sorted(
        change.moves, key=lambda m: (m.part in _SCALING, m.shift is not None, -abs(m.shift or 0))
    )
    if not detail.exact:
        moves = ([move for move in moves if move.part not in _SCALING] or moves)[: detail.lines]
    header = ["Feature", "Part", "Old", "New"]
    if any(move.shift for move in moves):
        header.append("Shift")
    rows = [_move_cells(change, move, detail.exact)[: len(header)] for move in moves]
    if hidden := len(change.moves) - len(moves):
        only_scales = all(move.part in _SCALING for move in change.moves if move not in moves)
        what = " in scales or weights" if only_scales else ""
        rows.append([f"and {hidden:,} more{what}", *[""] * (len(header) - 1)])
    return TableBlock(header, rows, "llllr", "rule")


def _only_in(first: Categories, second: Categories) -> str:
    """What one condition admits and the other does not, which two long lists would hide."""
    has, lacks = (second, first) if first.excluded else (first, second)
    extra = [quoted(value) for value in sorted({*has.values} - {*lacks.values})]
    if first.or_missing and not second.or_missing:
        extra.append("missing")
    return f"also {joined(extra)}" if extra else "–"


def _move_cells(change: ChangedRule, move: Move, exact: bool) -> list[str]:
    both = (*change.old.region.conditions, *change.new.region.conditions)
    match [each for each in both if each.feature == move.feature]:
        case [Categories() as was, Categories() as now] if (
            was.excluded == now.excluded and not exact
        ):
            return [was.feature, "categories", _only_in(was, now), _only_in(now, was), ""]
    absent = {"low": "open", "high": "open", "condition": "any"}.get(move.part, "unused")
    number = number_text if exact else short_number

    def side_text(value: float | str | None) -> str:
        if value is None:
            return absent
        return value if isinstance(value, str) else number(value)

    old, new = side_text(move.old), side_text(move.new)
    if isinstance(move.old, float) and isinstance(move.new, float) and not exact:
        old, new = told_apart(move.old, move.new)
    part = _PARTS.get(move.part, move.part.replace("_", " "))
    return [move.feature or "", part, old, new, f"{move.shift:+.2f} sd" if move.shift else ""]


def _rule_table(rules: RuleSet, shown: Sequence[Rule], detail: Detail) -> TableBlock:
    centres_of = distinctive_centres(rules, None)
    rows: list[list[Content]] = []
    for rule in shown:
        region, number = rule.region, number_text if detail.exact else short_number
        lines = [f"{c.feature}: {condition_text(c, exact=detail.exact)}" for c in region.conditions]
        if centre := [f"{axis.feature} {number(axis.centre)}" for axis in centres_of[rule.id]]:
            radius = number(region.axes(rules.names).radius)
            lines += [f"a {region.noun} of radius {radius}, centred on", *centre]
        lines = cut_short(lines, None if detail.exact else detail.rules) or ["every row"]
        rows.append(
            [
                str(rule.id),
                value_text(rule.label),
                f"{rule.rows:,.0f}" if rule.support else "–",
                lines,
            ]
        )
    return TableBlock(["Rule", "Class", "Rows", "Accepts"], rows, "rlrl", "rule")


def flip_blocks(
    flips: Flips, names: RowNames, detail: Detail, labels: Any = None
) -> Iterator[Block]:
    """The flips, counted and listed. ``labels`` holds the true label of each row compared."""
    most = detail.lines
    if flips.shifts:
        yield _shift_text(flips.shifts)
        shown = tuple(sorted(flips, key=lambda flip: -_distance(flip))[:most])
    else:
        counts = Counter((flip.old, flip.new) for flip in flips).most_common()
        kinds = [f"{n:,} from {quoted(old)} to {quoted(new)}" for (old, new), n in counts]
        yield f"{joined(kinds, most)}."
        shown = flips.rows[:most]
    columns: dict[str, Sequence[Content]] = {"Row": [str(flip.row + 1) for flip in shown]}
    if names.column is not None:
        # The space keeps a key column that is itself called Row or Old apart from ours.
        columns[f"{names.column} "] = [names.key(flip.row) or "" for flip in shown]
    if labels is not None:
        truths = (labels[flip.row] for flip in shown)
        columns["True label"] = ["" if label is None else value_text(label) for label in truths]
    columns["Old"] = [value_text(flip.old) for flip in shown]
    columns["New"] = [value_text(flip.new) for flip in shown]
    if any(flip.reason for flip in shown):
        columns["Why one model rejects it"] = [flip.reason or "" for flip in shown]
    yield TableBlock.of_columns(columns, "rl")
    if len(shown) < len(flips):
        yield f"{detail.hint} adds {counted(len(flips) - len(shown), 'more row')}."


def _shift_text(shifts: Sequence[float]) -> str:
    size, mean = (short_number(fmean(each)) for each in (map(abs, shifts), shifts))
    return (
        f"They move by {size} on average, from {with_sign(short_number(min(shifts)))} to "
        f"{with_sign(short_number(max(shifts)))}, and their mean moves by {with_sign(mean)}. The "
        "largest moves come first."
    )


def _distance(flip: Flip) -> float:
    """How far a value moved. To lose or gain one is the furthest."""
    if isinstance(flip.old, float) and isinstance(flip.new, float):
        return abs(flip.new - flip.old)
    return math.inf
