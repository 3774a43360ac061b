"""Which rule of a new model stands for which of an old one. Ids say nothing after a refit."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from rulebox.audit.checks import Axes, Floats, limits_of
from rulebox.rules.regions import Box, Categories, Condition, Interval, Sphere
from rulebox.rules.ruleset import Rule, RuleSet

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
            kinds[repr(rule.label), type(rule.region)][side].append(rule)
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
    if isinstance(region := rule.region, Box):
        return repr(rule.label), frozenset(map(in_order, region.conditions))
    names, centre, weights = Axes.of(rules, region)
    axes = frozenset(zip(names, centre.tolist(), weights.tolist(), strict=True))
    return repr(rule.label), region.metric, region.threshold, axes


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
    """For each rule before, how like it each rule after is. All are of one shape."""
    regions = [rule.region for rule in (*before, *after)]
    if boxes := [region for region in regions if isinstance(region, Box)]:
        return _box_likeness(boxes, len(before))
    spheres = [region for region in regions if isinstance(region, Sphere)]
    return _sphere_likeness(old, spheres[: len(before)], new, spheres[len(before) :])


def _box_likeness(boxes: Sequence[Box], first_new: int) -> Iterator[Floats]:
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
                sides[at] = limits_of(condition)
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


def _sphere_likeness(
    old: RuleSet, before: Sequence[Sphere], new: RuleSet, after: Sequence[Sphere]
) -> Iterator[Floats]:
    """1 for one centre, falling to a half for a new centre on the old surface."""
    place = {feature.name: at for at, feature in enumerate(new.features)}
    common = [(at, place[f.name]) for at, f in enumerate(old.features) if f.name in place]
    in_old, in_new = np.array(common, dtype=np.intp).reshape(-1, 2).T
    centres = np.array([sphere.centre for sphere in after])[:, in_new]
    for sphere in before:
        offsets = (centres - np.take(sphere.centre, in_old)) * np.take(sphere.weights, in_old)
        distance = np.linalg.norm(offsets, 2 if sphere.metric == "euclidean" else 1, axis=1)
        yield np.where(distance, 1 / (1 + distance / sphere.radius), bool(common))
