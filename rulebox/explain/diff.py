"""What changed between two rule sets, and which rows it affects."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

import msgspec
import numpy as np
from msgspec.structs import replace

from rulebox.convert.converters import to_rules
from rulebox.convert.known_range import check_rows
from rulebox.engine.columns import Columns, columns_for
from rulebox.engine.evaluator import evaluator
from rulebox.explain.scores import score_changes
from rulebox.rules import (
    Categories,
    Check,
    Condition,
    Feature,
    Floats,
    Frozen,
    Interval,
    Lookup,
    OneOf,
    OrderedList,
    Rule,
    RuleSet,
    Shape,
    Task,
    Value,
    formula_text,
    listed,
    requirement_text,
    uncounted,
)

if TYPE_CHECKING:
    import pandas


# Rules less alike than this, on a scale from 0 to 1, are one removed and another added.
_ALIKE = 0.5
_CONTENDERS = 8

Part: TypeAlias = Literal[
    "low",
    "high",
    "condition",
    "low_scale",
    "high_scale",
    "low_margin",
    "high_margin",
    "centre",
    "weight",
    "radius",
    "metric",
    "missing",
    "outcome",
]
_Difference: TypeAlias = tuple[str | None, Part, float | str | None, float | str | None]


def _pair_rules(old: RuleSet, new: RuleSet) -> list[tuple[Rule, Rule]]:
    """Pair identical rules, and then the most alike among those of one label and shape."""
    twins: dict[Hashable, list[Rule]] = defaultdict(list)
    for rule in reversed(new.rules):
        twins[_content(new, rule)].append(rule)
    pairs = []
    for rule in old.rules:
        if identical := twins[_content(old, rule)]:
            pairs.append((rule, identical.pop()))
    taken = [{pair[side].id for pair in pairs} for side in (0, 1)]
    kinds: dict[Hashable, tuple[list[Rule], list[Rule]]] = defaultdict(lambda: ([], []))
    for side, rules in enumerate((old, new)):
        for rule in rules.rules:
            kinds[repr(rule.label), rule.region.noun][side].append(rule)
    for kind in kinds.values():
        before, after = ([r for r in kind[side] if r.id not in taken[side]] for side in (0, 1))
        if not before or not after:
            continue
        if len(kind[0]) == len(kind[1]) == 1:  # A label's only rule has moved, however far.
            pairs.append((before[0], after[0]))
        else:
            pairs += _most_alike(before, after, _likeness(old, before, new, after))
    return pairs


def _sort_categories(condition: Condition) -> Condition:
    """The same condition with its categories sorted, since their order means nothing."""
    if isinstance(condition, Categories):
        return replace(condition, values=tuple(sorted(condition.values)))
    return condition


def _content(rules: RuleSet, rule: Rule) -> Hashable:
    conditions = frozenset(map(_sort_categories, rule.region.conditions))
    return repr(rule.label), conditions, frozenset(rule.region.parameters(rules.names))


def _most_alike(
    before: Sequence[Rule], after: Sequence[Rule], likeness: Iterator[Floats]
) -> list[tuple[Rule, Rule]]:
    with np.errstate(all="ignore"):
        offers = sorted(
            (-row[second], first, second)
            for first, row in enumerate(likeness)
            for second in np.argsort(-row, kind="stable")[:_CONTENDERS].tolist()
            if row[second] >= _ALIKE
        )
    partners: dict[int, int] = {}
    taken = set()
    for _, first, second in offers:
        if first not in partners and second not in taken:
            partners[first] = second
            taken.add(second)
    return [(before[first], after[second]) for first, second in partners.items()]


def _likeness(
    old: RuleSet, before: Sequence[Rule], new: RuleSet, after: Sequence[Rule]
) -> Iterator[Floats]:
    """For each rule before, how like it each rule after is. All are of one kind."""
    regions = [rule.region for rule in (*before, *after)]
    by_conditions = _condition_likeness(regions, len(before))
    if not regions[0].axes(old.names).names:
        return by_conditions
    by_centre = _centre_likeness(old, regions[: len(before)], new, regions[len(before) :])
    return map(np.fmin, by_conditions, by_centre)


def _condition_likeness(boxes: Sequence[Shape], first_new: int) -> Iterator[Floats]:
    """The mean, over the features that either box tests, of their overlap over their union."""
    by_feature: dict[str, dict[int, Condition]] = defaultdict(dict)
    for at, box in enumerate(boxes):
        for condition in box.conditions:
            by_feature[condition.feature][at] = condition
    axes = {name: _Spans(len(boxes), conditions) for name, conditions in by_feature.items()}
    sizes = np.array([len(box.conditions) for box in boxes[first_new:]])
    for at, box in enumerate(boxes[:first_new]):
        total, either = np.zeros(len(sizes)), sizes + len(box.conditions)
        for axis in (axes[condition.feature] for condition in box.conditions):
            total += axis.overlap(at)[first_new:]
            either -= axis.codes[first_new:] >= 0
        yield total / either


class _Spans:
    """Every box's condition on one feature. ``codes`` number the distinct ones; -1 is none."""

    def __init__(self, count: int, conditions: dict[int, Condition]) -> None:
        distinct: dict[Condition, int] = {}
        self.codes = np.full(count, -1)
        sides = np.full((count, 2), np.nan)
        for at, condition in conditions.items():
            self.codes[at] = distinct.setdefault(condition, len(distinct))
            if isinstance(condition, Interval):
                sides[at] = condition.span
        # An open side ends as far beyond the outermost bound as the bounds are spread.
        bounds = sides[np.isfinite(sides)] if np.isfinite(sides).any() else np.zeros(1)
        beyond = np.ptp(bounds) or 1.0
        self._low, self._high = np.clip(sides, bounds.min() - beyond, bounds.max() + beyond).T

    def overlap(self, at: int) -> Floats:
        low, high = self._low, self._high
        shared = np.minimum(high, high[at]) - np.maximum(low, low[at])
        union = np.maximum(high, high[at]) - np.minimum(low, low[at])
        # Two conditions that are not both intervals count as half alike unless they are equal.
        partial = np.where(np.isnan(union), 0.5, np.where(union, shared.clip(0) / union, 1.0))
        return np.where(self.codes == self.codes[at], 1.0, partial * (self.codes >= 0))


def _centre_likeness(
    old: RuleSet, before: Sequence[Shape], new: RuleSet, after: Sequence[Shape]
) -> Iterator[Floats]:
    """1 for one centre, falling to a half for a new centre on the old surface."""
    place = {name: at for at, name in enumerate(dict.fromkeys(old.names + new.names))}
    centres = np.full((len(after), len(place)), np.nan)
    for centre, axes in zip(centres, (region.axes(new.names) for region in after), strict=True):
        centre[[place[name] for name in axes.names]] = axes.centre
    for region in before:
        axes = region.axes(old.names)
        offsets = (centres[:, [place[name] for name in axes.names]] - axes.centre) * axes.weights
        order = 1 if region.norm == "manhattan" else 2
        distance = np.linalg.norm(np.nan_to_num(offsets), order, axis=1)
        yield np.where(distance, 1 / (1 + distance / axes.radius), ~np.isnan(offsets).all(axis=1))


class Move(Frozen, frozen=True):
    """One part of a rule that differs.

    Attributes
    ----------
    feature : str or None
        None for a sphere's radius or metric.
    part : str
        "low", "high", "low_scale", "high_scale", "low_margin", "high_margin", "centre", "weight",
        "radius", "metric", or "condition" for any other change to a condition, given in words.
    old, new : float, str or None
        None for an open side, or for a feature that the rule does not use.
    shift : float or None
        How far a bound or centre moved, in standard deviations of the old reference rows.
    """

    feature: str | None
    part: Part
    old: float | str | None
    new: float | str | None
    shift: float | None


class ChangedRule(Frozen, frozen=True):
    """A rule of the old model, the rule that stands for it in the new, and how they differ."""

    old: Rule
    new: Rule
    moves: tuple[Move, ...]


class Flip(Frozen, frozen=True, gc=False):
    """A row, by position, whose answer differs. ``reason`` is that of the model that rejects it."""

    row: int
    old: Value
    new: Value
    reason: str | None


@dataclass(frozen=True, repr=False)
class Flips:
    """The `Flip` of each row whose answer differs, out of ``compared`` rows.

    Between two regressors, ``shifts`` has the new value less the old for those that have both.
    """

    rows: tuple[Flip, ...]
    compared: int
    _index: Any = field(default=None, compare=False)
    shifts: tuple[float, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Flip]:
        return iter(self.rows)

    def __repr__(self) -> str:
        return f"<Flips: {len(self)} of {self.compared} rows>"

    def to_pandas(self) -> "pandas.DataFrame":
        """One row for each flip, under the data's own index."""
        import pandas

        records = [(flip.old, flip.new, flip.reason) for flip in self.rows]
        index = [flip.row for flip in self.rows] if self._index is None else self._index
        return pandas.DataFrame(records, columns=["old", "new", "reason"], index=index)


class RuleDiff(Frozen, frozen=True):
    """How two rule sets differ. Support, statistics and provenance do not count.

    Attributes
    ----------
    added, removed : tuple of Rule
    changed : tuple of ChangedRule
    unchanged : int
        How many rules are the same in both.
    settings : tuple of str
        A sentence for each difference outside the rules, such as in a check or in a score.
    flips : Flips or None
        None without data.
    """

    added: tuple[Rule, ...]
    removed: tuple[Rule, ...]
    changed: tuple[ChangedRule, ...]
    unchanged: int
    settings: tuple[str, ...]
    flips: Flips | None

    @property
    def differs(self) -> bool:
        """False only if the two give the same answer, rule and margin for every possible row."""
        return bool(self.added or self.removed or self.changed or self.settings)

    def __repr__(self) -> str:
        return (
            f"<RuleDiff: added={len(self.added)}, removed={len(self.removed)}, "
            f"changed={len(self.changed)}, settings={len(self.settings)}, flips={self.flips}>"
        )

    def to_pandas(self) -> "pandas.DataFrame":
        """One row for each rule added or removed, and for each `Move`."""
        import pandas

        records = [
            *({"change": "added", "new_rule": rule.id, "label": rule.label} for rule in self.added),
            *({"change": "removed", "old_rule": r.id, "label": r.label} for r in self.removed),
            *(
                {
                    "change": "moved",
                    "old_rule": c.old.id,
                    "new_rule": c.new.id,
                    "label": c.old.label,
                }
                | msgspec.structs.asdict(move)
                for c in self.changed
                for move in c.moves
            ),
        ]
        names = ["change", "old_rule", "new_rule", "label", *Move.__struct_fields__]
        frame = pandas.DataFrame(records, columns=names)
        return frame.astype({"old_rule": "Int64", "new_rule": "Int64"})


def diff_rules(old: RuleSet, new: RuleSet, X: Any = None, *, as_is: bool = False) -> RuleDiff:
    """Find the rules that were added, removed or moved, and the rows whose answer flips.

    Rules are paired by label and likeness, not by id, which a refit does not keep.

    Parameters
    ----------
    old, new : RuleSet
        Or fitted models that `to_rules` takes.
    X : array or data frame of shape (n_rows, n_features), optional
        Rows to run through both.
    as_is : bool, default=False
        Take the rows even if they lie far outside all that another library's model knows.

    Returns
    -------
    RuleDiff
    """
    old, new = to_rules(old), to_rules(new)
    for rules in (old, new):
        check_rows(rules, X, as_is)
    flips = None if X is None else find_flips(old, columns_for(old, X), new, columns_for(new, X))
    place = {rule.id: at for at, rule in enumerate(old.rules)}
    pairs = sorted(_pair_rules(old, new), key=lambda pair: place[pair[0].id])
    spreads = {f.name: f.reference.sd for f in old.features if f.reference and f.reference.sd}
    changed = []
    for before, after in pairs:
        moves = tuple(_move(*found, spreads) for found in _differences(old, before, new, after))
        if moves:
            changed.append(ChangedRule(before, after, moves))
    kept, reached = ({pair[side].id for pair in pairs} for side in (0, 1))
    return RuleDiff(
        added=tuple(rule for rule in new.rules if rule.id not in reached),
        removed=tuple(rule for rule in old.rules if rule.id not in kept),
        changed=tuple(changed),
        unchanged=len(pairs) - len(changed),
        settings=tuple(_settings(old, new, pairs)),
        flips=flips,
    )


def find_flips(old: RuleSet, old_rows: Columns, new: RuleSet, new_rows: Columns) -> Flips:
    """The rows whose answer differs, as each model reads them. Two rejections are the same."""
    before, after = old.predict(old_rows).astype(object), new.predict(new_rows).astype(object)
    for rules, answers in ((old, before), (new, after)):
        answers[answers != answers] = rules.rejected_label
    was_out, is_out = before == old.rejected_label, after == new.rejected_label
    flipped = (was_out != is_out) | (~was_out & (before != after))
    reasons = np.full(len(flipped), None)
    for rules, rows, rejected in ((old, old_rows, was_out), (new, new_rows, is_out)):
        if (asked := flipped & rejected).any():
            reasons[asked] = evaluator(rules).decide(rows.take(asked)).reason
    fields = np.flatnonzero(flipped), before[flipped], after[flipped], reasons[flipped]
    found = tuple(map(Flip, *(each.tolist() for each in fields)))
    shifts: tuple[float, ...] = ()
    if old.task is new.task is Task.REGRESS:
        moved = flipped & ~was_out & ~is_out
        shifts = tuple((after[moved] - before[moved]).tolist())
    index = None if old_rows.index is None else old_rows.index[flipped]
    return Flips(found, old_rows.rows, index, shifts)


def _move(
    feature: str | None,
    part: Part,
    old: float | str | None,
    new: float | str | None,
    spreads: dict[str, float],
) -> Move:
    sd = spreads.get(feature or "") if part in ("low", "high", "centre") else None
    if sd and isinstance(old, float) and isinstance(new, float):
        return Move(feature, part, old, new, (new - old) / sd)
    return Move(feature, part, old, new, None)


def _differences(old: RuleSet, before: Rule, new: RuleSet, after: Rule) -> Iterator[_Difference]:
    was, now = (
        {c.feature: _sort_categories(c) for c in r.region.conditions} for r in (before, after)
    )
    for name in was | now:
        yield from _condition_differences(name, was.get(name), now.get(name))
    first, second = (
        {(each.feature, each.name): each for each in rule.region.parameters(rules.names)}
        for rules, rule in ((old, before), (new, after))
    )
    parts = list(dict.fromkeys(part for _, part in first | second))
    for key in sorted(first | second, key=lambda key: parts.index(key[1])):
        if first.get(key) != second.get(key):
            values = [side[key].value if key in side else None for side in (first, second)]
            yield key[0], cast(Part, key[1]), values[0], values[1]


def _condition_differences(
    name: str, was: Condition | None, now: Condition | None
) -> Iterator[_Difference]:
    if isinstance(was, Interval) and isinstance(now, Interval):
        parts: list[Part] = ["low_scale", "high_scale", "low_margin", "high_margin"]
        flags = ("or_missing", "low_is_limit", "high_is_limit")
        if all(getattr(was, flag) == getattr(now, flag) for flag in flags):
            parts[:0] = "low", "high"
        else:
            yield name, "condition", requirement_text(was), requirement_text(now)
        for part in parts:
            if getattr(was, part) != getattr(now, part):
                yield name, part, getattr(was, part), getattr(now, part)
    elif was != now:
        old, new = (None if each is None else requirement_text(each) for each in (was, now))
        yield name, "condition", old, new


def _settings(old: RuleSet, new: RuleSet, pairs: Sequence[tuple[Rule, Rule]]) -> Iterator[str]:
    for name in ("rejected_label", "overlap", "penalty", "time", "alarm", "max_reasons"):
        was, now = repr(getattr(old, name)), repr(getattr(new, name))
        if was != now:
            yield f"The {name.replace('_', ' ')} setting was {was} and is {now}."
    if old.vote and new.vote and old.vote != new.vote:
        yield "The linear classifiers that vote on overlaps differ."
    yield from score_changes(old, new)
    yield from _check_changes(old, new)
    yield from _feature_changes(old, new)
    place = {rule.id: at for at, rule in enumerate(new.rules)}
    order = [place[after.id] for _, after in pairs]
    if order != sorted(order):
        settled = "which of them decides a row" if isinstance(new.body, OrderedList) else "ties"
        yield f"The rules are in another order, which settles {settled}."
    if any(before.id != after.id for before, after in pairs):
        yield "Some rules have other ids."


def _origin(feature: Feature) -> str:
    if feature.window is not None:
        return f"the {feature.window.name}"
    return formula_text(feature.formula) if feature.formula else "a column"


def _check_changes(old: RuleSet, new: RuleSet) -> Iterator[str]:
    """Checks are paired by what they say is wrong, so one whose list grew is the same check."""
    was, now = uncounted(old.checks), uncounted(new.checks)
    removed = [check for check in was if check not in now]
    for check in (check for check in now if check not in was):
        twins = (c for c in removed if (c.column, c.reason) == (check.column, check.reason))
        if (twin := next(twins, None)) is None:
            yield f"Check added: {check.sentence}."
            continue
        removed.remove(twin)
        before, after = (set(_listed_by(each)) for each in (twin, check))
        lists = {"now lists": after - before, "no longer lists": before - after}
        moves = [f" It {verb} {listed(sorted(some))}." for verb, some in lists.items() if some]
        yield f"Check changed: {check.sentence}." + ("".join(moves) or f" It was: {twin.sentence}.")
    yield from (f"Check removed: {check.sentence}." for check in removed)
    if [check for check in was if check in now] != [check for check in now if check in was]:
        yield "The checks are in another order, which settles a row's reason."


def _listed_by(check: Check) -> Sequence[Any]:
    if isinstance(check, Lookup):
        return check.pairs
    return check.values if isinstance(check, OneOf) else ()


def _feature_changes(old: RuleSet, new: RuleSet) -> Iterator[str]:
    was, now = ({f.name: f.category_type or "number" for f in r.features} for r in (old, new))
    for verb, has, lacks in (("added", now, was), ("removed", was, now)):
        if names := [name for name in has if name not in lacks]:
            yield f"Features {verb}: {listed(names)}."
    common = [name for name in was if name in now]
    if retyped := [name for name in common if was[name] != now[name]]:
        yield f"Features of another kind: {listed(retyped)}."
    before, after = ({f.name: _origin(f) for f in rules.features} for rules in (old, new))
    for name in common:
        if before[name] != after[name]:
            yield f"The feature {name!r} was {before[name]} and is {after[name]}."
    if reread := [name for name in common if old.tidyings.get(name) != new.tidyings.get(name)]:
        yield f"Features whose cells are tidied in another way: {listed(reread)}."
    if worded := [n for n in common if old.reason_texts.get(n) != new.reason_texts.get(n)]:
        yield f"Features whose reasons are worded in another way: {listed(worded)}."
    if common != [name for name in now if name in was]:
        yield "The features are in another order."
