"""Which rule of a new model stands for which of an old one. Ids say nothing after a refit."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from rulebox.rules import Categories, Condition, Floats, Interval, Region, Rule, RuleSet

# Rules less alike than this, on a scale from 0 to 1, are one removed and another added.
_ALIKE = 0.5
_CONTENDERS = 8


def pair_rules(old: RuleSet, new: RuleSet) -> list[tuple[Rule, Rule]]:
    """Identical rules pair first, then the most alike among those of one label and shape."""
    twins: dict[Hashable, list[Rule]] = defaultdict(list)
    for rule in reversed(new.rules):
        twins[_content(new, rule)].append(rule)
    pairs = [(r, twins[key].pop()) for r in old.rules if twins[key := _content(old, r)]]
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


def in_order(condition: Condition) -> Condition:
    """The same condition with its categories sorted, since their order means nothing."""
    if isinstance(condition, Categories):
        return replace(condition, values=tuple(sorted(condition.values)))
    return condition


def _content(rules: RuleSet, rule: Rule) -> Hashable:
    conditions = frozenset(map(in_order, rule.region.conditions))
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


def _condition_likeness(boxes: Sequence[Region], first_new: int) -> Iterator[Floats]:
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
    old: RuleSet, before: Sequence[Region], new: RuleSet, after: Sequence[Region]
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
