"""Pairs of points on either side of a bound, a surface, a tree's split or a cut-off."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.evaluator import evaluator
from rulebox.export.hard_rows.space import (
    HUGE,
    Points,
    Space,
    drawn_in,
    settled,
    slopes,
    within_checks,
)
from rulebox.rules import (
    LEAF,
    MAX_VALUE,
    Categories,
    Check,
    Equation,
    Interval,
    Lookup,
    Shape,
    Sign,
    Split,
    admits_missing,
    labels_are_disjoint,
)

_TRIES_TO_FLIP = 8
# Few places in a box keep the checks, so each try takes several for a bound, and so many in all.
_PLACES_PER_BOUND, _PLACES = 64, 3_000
_RULES_PER_CHECK = 12
_RAYS_PER_SURFACE = 12
_MOST_BORDERS = 200
_HALVINGS, _BENT_HALVINGS = 100, 12

_CLOUD = 2_000
_MOST_BISECTED = 200

# Each split on the way down, and whether it holds. The last is the one that was sought.
_Path = list[tuple[int, bool]]


@dataclass(frozen=True)
class Boundaries:
    """``beside`` holds further points for each pair: near it, but not the last on their side.

    ``unreached`` has the origins of those for which no row was found that keeps the other checks.
    """

    inner: Points
    outer: Points
    beside: tuple[Points, ...]
    origins: list[str]
    unreached: list[str] = field(default_factory=list)


def bound_count(space: Space) -> int:
    return len(_bounds(space))


def _bounds(space: Space) -> list[tuple[int, str, float, float]]:
    """Those on columns. It takes a sequence to reach the bound of a window."""
    return [
        (position, interval.feature, bound, outwards)
        for position, rule in enumerate(space.rules.rules)
        for interval in space.intervals(rule.region)
        if interval.feature not in space.rules.windows
        for bound, outwards in ((interval.low, -np.inf), (interval.high, np.inf))
        if bound is not None
    ]


def box_bounds(space: Space, most: int) -> Iterator[Boundaries]:
    """Each bound, at a place in its box where no other rule hides it, if one can be found."""
    bounds, rules = _bounds(space), space.rules.rules
    if not (bounds := [bounds[at] for at in drawn(space, len(bounds), most)]):
        return
    positions, names, values, outwards = (np.array(part) for part in zip(*bounds, strict=True))
    axes = np.array([space.axis[name] for _, name, _, _ in bounds])

    def moved(points: Points, which: NDArray[np.intp], towards: Any) -> Points:
        points = points.copy()
        points[np.arange(len(which)), axes[which]] = np.nextafter(values[which], towards)
        return points

    everyone = pending = np.arange(len(bounds))
    best, strength = np.empty((len(bounds), len(space.names))), np.full(len(bounds), -2.0)
    for _ in range(_TRIES_TO_FLIP):
        # Settling a relation is dear, and is done a point at a time.
        is_cheap = space.rules.checks and not space.rules.derived_features
        places = np.clip(_PLACES // len(pending), 1, _PLACES_PER_BOUND if is_cheap else 1)
        tried = pending.repeat(places)
        boxes = groupby(positions[tried])
        homes = np.concatenate([space.scattered(rules[at].region, len([*n])) for at, n in boxes])
        inner = moved(homes, tried, values[tried])
        held = axes[tried, None] == np.arange(len(space.names))
        # Moving one column to its bound can break a relation, which the others then restore.
        for point, at, axis in zip(inner[:_MOST_BORDERS], tried, held, strict=False):
            if space.derived(region := rules[positions[at]].region):
                point[:] = settled(space, point, region, axis)
        for position in np.unique(positions[tried]) if space.rules.checks else ():
            own = positions[tried] == position
            inner[own] = within_checks(space, inner[own], rules[position].region, held[own])
        found = _strengths(space, inner, moved(inner, tried, outwards[tried]))
        picks = np.arange(len(pending)) * places + found.reshape(-1, places).argmax(axis=1)
        picks = picks[found[picks] > strength[pending]]
        best[tried[picks]], strength[tried[picks]] = inner[picks], found[picks]
        if not len(pending := pending[strength[pending] < space.strongest_flip]):
            break
    origins = [
        f"rule {rules[at].id}, {name} at its {'upper' if side > 0 else 'lower'} bound"
        for at, name, side in zip(positions, names, outwards, strict=True)
    ]
    # Where the checks keep rows off a bound, the row beside it comes as near as they allow.
    beside, is_unreached = moved(best, everyone, -outwards), strength < 0
    for position in np.unique(positions[is_unreached]):
        own = is_unreached & (positions == position)
        beside[own] = within_checks(space, beside[own], rules[position].region)
    unreached = [*compress(origins, is_unreached)]
    yield Boundaries(best, moved(best, everyone, outwards), (beside,), origins, unreached)


def _strengths(space: Space, inner: Points, outer: Points) -> Points:
    """Whether a crossing rejects (2), relabels (1), does nothing (0) or is behind a check (-1)."""
    run, sides = evaluator(space.rules), (space.columns(inner), space.columns(outer))
    are_accepted = run.accepts(sides[0]) & run.accepts(sides[1])
    found = np.where(are_accepted, 1.0, 2.0) * flips(space, inner, outer)
    if space.rules.checks:
        # A second rule that holds the inner row would hide a bound that was moved inwards.
        holders = run.run(sides[0], [region.inside for region in run.program.regions], bool)
        found[holders.sum(axis=1) > 1] /= 2
        found[run.broken(sides[0]).any(axis=1)] = -1
    return found


def formula_bounds(space: Space, most: int) -> Iterator[Boundaries]:
    """Each bound of a derived feature, reached from places inside its rule by moving columns."""
    bounds = [
        (position, condition.feature, bound, outwards)
        for position, rule in enumerate(space.rules.rules)
        for condition in rule.region.conditions
        if isinstance(condition, Interval) and condition.feature not in space.axis
        for bound, outwards in ((condition.low, -1), (condition.high, 1))
        if bound is not None
    ]
    rays = min(_RAYS_PER_SURFACE, max(1, most // max(len(bounds), 1)))
    for at in drawn(space, len(bounds), min(most, _MOST_BORDERS)):
        yield _formula_bound(space, *bounds[at], rays)


def _formula_bound(
    space: Space, position: int, name: str, bound: float, outwards: int, rays: int
) -> Boundaries:
    rule = space.rules.rules[position]

    def excess(points: Points) -> Points:
        return (space.values(points, [name]) - bound) * outwards

    middle, units = space.middle(rule.region), space.units(rule.region)
    halfway = np.where(units > 0, (space.scattered(rule.region, rays) + middle) / 2, middle)
    homes = drawn_in(space, halfway, rule.region)
    slope = slopes(excess, middle, units)[0]
    step = slope * units / (np.square(slope).sum() or 1.0)
    ends, lengths = homes, np.abs(np.nan_to_num(excess(homes))).clip(1e-100, HUGE)
    # A formula may curve, so go on until the bound is passed.
    for factor in 1.5 * 2.0 ** np.arange(_TRIES_TO_FLIP):
        ends = np.where(excess(ends) > 0, ends, homes + factor * lengths * step)
    inner, outer = bisected(lambda points: excess(points)[:, 0] <= 0, homes, ends)
    origin = f"rule {rule.id}, {name} at its {'upper' if outwards > 0 else 'lower'} bound"
    return Boundaries(inner, outer, (homes,), [origin] * rays)


def check_bounds(space: Space, most: int) -> Iterator[Boundaries]:
    """Rows that just keep each check and just break it, and rows that lack one of its values."""
    checks = space.rules.checks
    for at in drawn(space, len(checks), most):
        yield _check_bound(space, at, max(2, min(_RAYS_PER_SURFACE, most // len(checks))))


def _check_bound(space: Space, position: int, rays: int) -> Boundaries:
    """Pairs that this check alone tells apart, from the first rule that has some."""
    rules, check = space.rules, space.rules.checks[position]
    held = np.isin(space.names, check.columns)
    found: list[tuple[NDArray[Any], Points, Points, Points]] = []
    for at in space.rng.permutation(len(rules))[:_RULES_PER_CHECK]:
        region = rules.rules[at].region
        homes = _rows_under(space, check, region, _PLACES_PER_BOUND)
        if found and not rules.accepts(space.columns(homes)).any():
            continue
        # The check's own columns are held, and the others follow so as to keep the other checks.
        sides = _either_side(space, position, homes)
        inner, outer = (within_checks(space, side, region, held) for side in sides)
        broken = evaluator(rules).broken(space.columns(outer))
        is_alone = broken[:, position] & (broken.sum(axis=1) == 1)
        is_alone &= (space.clipped(outer, region) == outer).all(axis=1, where=~np.isnan(outer))
        worth = rules.accepts(space.columns(inner)) * (1 + is_alone)
        found.append((worth, homes, inner, outer))
        if worth.max() == 2:
            break
    worth, homes, inner, outer = map(np.concatenate, zip(*found, strict=True))
    picks = np.argsort(-worth, kind="stable")[:rays]
    homes, origin = homes[picks], f"check {position + 1}"
    beside = [_with_value(homes, space.axis[name], np.nan) for name in check.columns]
    if check.column not in space.pools:
        beside.append(_with_value(homes, space.axis[check.column], 0.0))
    unreached = [] if worth.any() else [origin]
    return Boundaries(inner[picks], outer[picks], (homes, *beside), [origin] * rays, unreached)


def _with_value(points: Points, axis: int, value: Any) -> Points:
    points = points.copy()
    points[:, axis] = value
    return points


def _either_side(space: Space, position: int, homes: Points) -> tuple[Points, Points]:
    """The points with a check's column moved so that they just keep it, and just break it."""
    check, run = space.rules.checks[position], evaluator(space.rules)
    axis, count = space.axis[check.column], len(homes)

    def is_kept(points: Points) -> NDArray[Any]:
        return run.run(space.columns(points), [run.program.gate.tests[position]], bool)[:, 0]

    if isinstance(check, Sign):
        least = -math.ulp(0.0) if check.negative else math.ulp(0.0)
        kept, broken = (0.0, -least) if check.or_zero else (least, 0.0)
        return _with_value(homes, axis, kept), _with_value(homes, axis, broken)
    if pool := space.pools.get(check.column):
        tries = [*space.rng.integers(len(pool), size=(4, count))]
    else:
        start = np.nan_to_num(homes[:, axis])
        reach = 2.37 * (1 + np.abs(start)) * (-1) ** np.arange(count)
        tries = [start + reach, start - reach]
    outer = _with_value(homes, axis, np.nan)
    for points in (_with_value(homes, axis, values) for values in reversed(tries)):
        outer = np.where(is_kept(points)[:, None], outer, points)
    is_halved = ~np.isnan(homes + outer)[:, [axis]]
    # Where another check lists the column's values, only one of those breaks this check alone.
    if not pool and (listed := space.rules.named_values[check.column]):
        others = _with_value(homes, axis, space.rng.choice(np.array([*listed], float), count))
        is_other = (~is_kept(others) & (np.arange(count) % 2 == 0))[:, None]
        outer, is_halved = np.where(is_other, others, outer), is_halved & ~is_other
    # Between listed whole numbers there is no bound to find.
    if pool or isinstance(check, Lookup) or not is_halved.any():
        return homes, outer
    near = bisected(is_kept, homes, outer)
    return np.where(is_halved, near[0], homes), np.where(is_halved, near[1], outer)


def _rows_under(space: Space, check: Check, region: Shape, count: int) -> Points:
    """Points that the check is about, which lie in the region and keep the checks if they can."""
    chosen = [(check.where.column, check.where.values)] if check.where else []
    if isinstance(check, Lookup):
        chosen.append((check.key, tuple(dict(check.pairs))))
    points = space.anywhere(region, count)
    points = drawn_in(space, points, region) if space.derived(region) else points
    for name, values in chosen:
        pool = space.pools.get(name)
        places = [pool.index(value) if pool else float(value) for value in values]
        points[:, space.axis[name]] = space.rng.choice(places or [np.nan], count)
    return within_checks(space, points, region, np.isin(space.names, [*dict(chosen)]))


def surfaces(space: Space, most: int) -> Iterator[Boundaries]:
    """Where rays from its centre leave each region that has a joint test."""
    rules = space.rules
    joint = [at for at, rule in enumerate(rules.rules) if rule.region.axes(rules.names).names]
    for at in drawn(space, len(joint), most):
        yield _surface(space, joint[at], min(_RAYS_PER_SURFACE, max(1, most // len(joint))))


def _surface(space: Space, position: int, rays: int) -> Boundaries:
    rule = space.rules.rules[position]
    run, test = evaluator(space.rules).run, evaluator(space.rules).program.regions[position].inside

    def is_inside(points: Points) -> NDArray[Any]:
        return run(space.columns(points), [test], bool)[:, 0]

    centre, (_, reach) = space.middle(rule.region), space.extent(rule.region)
    if space.derived(rule.region):
        reach = np.where(reach > 0, reach, space.units(rule.region))
    # A ray along a column of an equation would break that first, and hide the surface.
    equations = [check for check in space.rules.checks if isinstance(check, Equation)]
    is_tied = np.isin(space.names, [name for each in equations for name in each.columns])
    if reach[~is_tied].any():
        reach = np.where(is_tied, 0.0, reach)
    axes = np.flatnonzero(reach)
    # The axis along which floats lie closest together, for the region's size.
    fine = axes[np.argmin(np.abs(centre[axes]) / reach[axes])]
    directions = space.rng.normal(size=(4 * rays, len(centre))) * (reach > 0)
    directions[:, fine] *= len(axes) == 1
    directions /= np.linalg.norm(directions, 1 if rule.region.norm == "manhattan" else 2, 1)[
        :, None
    ]
    hidden = space.rules.accepts(space.columns(centre + 1.001 * directions * reach))
    steps = directions[np.argsort(hidden, kind="stable")[:rays]] * reach
    inner, outer = np.tile(centre, (rays, 1)), centre + 2 * steps
    if is_bent := reach[is_tied].any():
        inner, outer = _along_checks(space, rule.region, is_inside, inner, centre + 8 * steps)
    inner, outer = bisected(is_inside, inner, outer)
    if len(axes) > 1 and not is_bent:
        # Along a tangent the distance grows by less than an ulp at a time, so it lands on the
        # threshold itself and on the float after it.
        outer = inner.copy()
        outer[:, fine] += 2 * reach[fine]
        inner, outer = bisected(is_inside, inner, outer)
    beside = (centre + (1 - 1e-6) * steps, centre + (1 + 1e-6) * steps)
    return Boundaries(inner, outer, beside, [f"rule {rule.id}, surface"] * rays)


def _along_checks(
    space: Space, region: Shape, holds: Callable[[Points], Any], inner: Points, outer: Points
) -> tuple[Points, Points]:
    """The pairs drawn together along the equations, until those are straight between them."""
    outer = within_checks(space, outer, region)
    for _ in range(_BENT_HALVINGS):
        middle = within_checks(space, (inner + outer) / 2, region)
        passes = holds(middle)[:, None]
        inner, outer = np.where(passes, middle, inner), np.where(passes, outer, middle)
    return inner, outer


def label_borders(space: Space, most: int) -> Iterator[Boundaries]:
    """Where overlapping rules hand over from one label to another: a tie, or a plane's vote."""
    rules = space.rules
    if len(rules.labels) == 1 or labels_are_disjoint(rules):
        return
    pairs = [
        (rules.rules[first], rules.rules[second])
        for first, second in space.rng.integers(len(rules), size=(4 * min(most, _MOST_BORDERS), 2))
        if rules.rules[first].label != rules.rules[second].label
    ]
    if not pairs:
        return
    needed = Counter(rule.id for pair in pairs for rule in pair)
    points = {
        rule.id: iter(space.scattered(rule.region, needed[rule.id]))
        for rule in rules.rules
        if rule.id in needed
    }
    ends = []
    for first, second in pairs:
        start, end = next(points[first.id]), next(points[second.id])
        for name in space.pools:
            end[space.axis[name]] = start[space.axis[name]]
        # Two boxes that overlap each win at the other's edge.
        start = space.clipped(space.clipped(start, second.region), first.region)
        ends.append((start, space.clipped(space.clipped(end, first.region), second.region)))
    starts, stops = np.array(ends).transpose(1, 0, 2)
    joined = rules.accepts(space.columns((starts + stops) / 2)) & flips(space, starts, stops)
    if not len(chosen := np.flatnonzero(joined)[: min(most, _MOST_BORDERS)]):
        return
    starts, stops = starts[chosen], stops[chosen]
    labels = evaluator(rules).label(space.columns(starts))
    inner, outer = bisected(
        lambda at: evaluator(rules).label(space.columns(at)) == labels, starts, stops
    )
    step = 1e-6 * (stops - starts)
    origins = [f"between rules {pairs[at][0].id} and {pairs[at][1].id}" for at in chosen]
    yield Boundaries(inner, outer, (inner - step, outer + step), origins)


def flips(space: Space, inner: Points, outer: Points) -> NDArray[np.bool_]:
    """Whether the label differs, or the score if there is one."""
    rules, sides = space.rules, (space.columns(inner), space.columns(outer))
    found: NDArray[np.bool_] = evaluator(rules).label(sides[0]) != evaluator(rules).label(sides[1])
    first, second = (np.nan_to_num(evaluator(rules).sums(side)) for side in sides)
    found |= (first != second).any(axis=1)
    return found


def bisected(
    holds: Callable[[Points], NDArray[Any]], inner: Points, outer: Points
) -> tuple[Points, Points]:
    """Move points that pass a test, and points that fail it, together until they adjoin."""
    previous = None
    for _ in range(_HALVINGS):
        middle = (inner + outer) / 2
        if previous is not None and np.array_equal(middle, previous, equal_nan=True):
            break
        passes, previous = holds(middle)[:, None], middle
        inner, outer = np.where(passes, middle, inner), np.where(passes, outer, middle)
    return inner, outer


def drawn(space: Space, count: int, most: int) -> list[int]:
    """All positions below ``count``, or a seeded ``most`` of them, in order."""
    return sorted(space.rng.choice(count, min(count, most), replace=False).tolist())


def split_count(space: Space) -> int:
    return len(_on_columns(space))


def _on_columns(space: Space) -> list[tuple[int, float, float]]:
    return [bound for bound in _split_bounds(space) if _feature(space, bound[0]) in space.axis]


def _split_bounds(space: Space) -> list[tuple[int, float, float]]:
    """Each bound of a split: the split's position, the bound, and the way out."""
    return [
        (position, bound, outwards)
        for position, split in enumerate(space.splits)
        for condition in split
        if isinstance(condition, Interval)
        for bound, outwards in zip(condition.span, (-math.inf, math.inf), strict=True)
        if abs(bound) < HUGE
    ]


def _feature(space: Space, split: int) -> str:
    return space.splits[split][0].feature


def split_bounds(space: Space, most: int) -> Iterator[Boundaries]:
    """Each split on a column, with a row that some tree leads to it."""
    bounds = _on_columns(space)
    if not (bounds := [bounds[at] for at in drawn(space, len(bounds), most)]):
        return
    paths = _paths(space, {position for position, _, _ in bounds})
    inner = space.scored_points(len(bounds))
    outer, origins = inner.copy(), []
    for point, beyond, (position, bound, outwards) in zip(inner, outer, bounds, strict=True):
        _lead(space, point, paths.get(position, []))
        beyond[:], name = point, _feature(space, position)
        point[space.axis[name]], beyond[space.axis[name]] = bound, math.nextafter(bound, outwards)
        origins.append(f"the split of {name} at {bound!r}")
    yield Boundaries(inner, outer, (), origins)


def _paths(space: Space, wanted: set[int]) -> dict[int, _Path]:
    """The way down to the first use of each wanted split."""
    found: dict[int, _Path] = {}
    for tree in space.trees:
        path: _Path = []
        for node in tree.nodes:
            if node != LEAF:
                if node in wanted and node not in found:
                    found[node] = path.copy()
                path.append((node, True))
                continue
            while path and not path[-1][1]:
                path.pop()
            if path:
                path[-1] = (path[-1][0], False)
    return found


def _lead(space: Space, point: Points, path: _Path) -> None:
    """Move a point so that it takes the path, at every split on a column."""
    asked: dict[str, list[tuple[Split, bool]]] = defaultdict(list)
    for position, holds in path:
        if (name := _feature(space, position)) in space.axis:
            asked[name].append((space.splits[position], holds))
    for name, tests in asked.items():
        axis, pool = space.axis[name], space.pools.get(name, [])
        spans = (c.span for split, _ in tests for c in split if isinstance(c, Interval))
        edges = [bound for span in spans for bound in span if abs(bound) < HUGE]
        near = (math.nextafter(e, to) for e in edges for to in (e, -math.inf, math.inf))
        for value in (point[axis], *near, *range(len(pool)), math.nan):
            if all(_holds(split, value, pool) == holds for split, holds in tests):
                point[axis] = value
                break


def _holds(split: Split, value: float, pool: Sequence[object]) -> bool:
    if math.isnan(value):
        return any(map(admits_missing, split))
    return any(
        (isinstance(c, Interval) and c.span[0] <= value <= c.span[1])
        or (isinstance(c, Categories) and (pool[int(value)] in c.values) != c.excluded)
        for c in split
    )


def formula_splits(space: Space, most: int) -> Iterator[Boundaries]:
    """Splits on derived features, each crossed on the way from one row to another."""
    bounds = [
        bound for bound in _split_bounds(space) if _feature(space, bound[0]) not in space.axis
    ]
    if not (bounds := [bounds[at] for at in drawn(space, len(bounds), min(most, _MOST_BISECTED))]):
        return
    features = [_feature(space, position) for position, _, _ in bounds]
    names, (_, values, outwards) = [*dict.fromkeys(features)], np.array(bounds).T
    which, points = [*map(names.index, features)], space.scored_points(_CLOUD)

    def is_inside(points: Points) -> Points:
        reached = space.values(points, names)[np.arange(len(points)), which]
        return np.asarray((reached - values) * np.sign(outwards) <= 0)

    excess = (space.values(points, names)[:, which] - values) * np.sign(outwards)
    starts, stops = (
        points[np.where(side, np.abs(excess), MAX_VALUE).argmin(axis=0)]
        for side in (excess <= 0, excess > 0)
    )
    inner, outer = bisected(is_inside, starts, stops)
    origins = [f"the split of {n} at {v!r}" for n, v in zip(features, values.tolist(), strict=True)]
    yield Boundaries(inner, outer, (starts, stops), origins)


def outcome_borders(space: Space, most: int) -> Iterator[Boundaries]:
    """Where the answer changes: on the cut-off, or where one class overtakes another."""
    rules = space.rules
    points = space.scored_points(_CLOUD)
    labels = evaluator(rules).label(space.columns(points))
    # Every answer starts equally often, however rare it is.
    kinds = [np.flatnonzero(labels == label) for label in dict.fromkeys(labels.tolist())]
    if len(kinds) < 2:
        return
    firsts = range(min(most, _MOST_BISECTED) or 1)
    sides = [[space.rng.choice(kinds[(at + by) % len(kinds)]) for at in firsts] for by in (0, 1)]
    starts, stops = points[sides[0]], points[sides[1]]
    inner, outer = bisected(
        lambda at: evaluator(rules).label(space.columns(at)) == labels[sides[0]], starts, stops
    )
    step = 1e-6 * (stops - starts) * [name not in space.pools for name in space.names]
    origins = ["where the score changes the answer"] * len(inner)
    yield Boundaries(inner, outer, (inner - step, outer + step), origins)
