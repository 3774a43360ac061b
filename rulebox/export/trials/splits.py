"""Pairs of points on either side of a tree's split, or of a score's cut-off."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from rulebox.export.trials.boundaries import Boundaries, bisected, drawn
from rulebox.export.trials.settling import slopes
from rulebox.export.trials.space import HUGE, Points, Space, scored_spans
from rulebox.rules import LEAF, MAX_VALUE, Categories, Interval, Scoring, Split, admits_missing

_CLOUD = 2_000
_MOST_BISECTED = 200

# Each split on the way down, and whether it holds. The last is the one that was sought.
_Path = list[tuple[int, bool]]


def split_count(space: Space) -> int:
    return len(_on_columns(space))


def _on_columns(space: Space) -> list[tuple[int, float, float]]:
    return [bound for bound in _bounds(space) if _feature(space, bound[0]) in space.axis]


def _bounds(space: Space) -> list[tuple[int, float, float]]:
    """Each bound of a split: the split's position, the bound, and the way out."""
    splits = space.rules.scoring.splits if space.rules.scoring else ()
    return [
        (position, bound, outwards)
        for position, split in enumerate(splits)
        for condition in split
        if isinstance(condition, Interval)
        for bound, outwards in zip(condition.span, (-math.inf, math.inf), strict=True)
        if abs(bound) < HUGE
    ]


def _feature(space: Space, split: int) -> str:
    assert space.rules.scoring is not None
    return space.rules.scoring.splits[split][0].feature


def split_bounds(space: Space, most: int) -> Iterator[Boundaries]:
    """Each split on a column, with a row that some tree leads to it."""
    scoring, bounds = space.rules.scoring, _on_columns(space)
    if scoring is None or not (bounds := [bounds[at] for at in drawn(space, len(bounds), most)]):
        return
    paths = _paths(scoring, {position for position, _, _ in bounds})
    inner = cloud(space, len(bounds))
    outer, origins = inner.copy(), []
    for point, beyond, (position, bound, outwards) in zip(inner, outer, bounds, strict=True):
        _lead(space, scoring, point, paths.get(position, []))
        beyond[:], name = point, _feature(space, position)
        point[space.axis[name]], beyond[space.axis[name]] = bound, math.nextafter(bound, outwards)
        origins.append(f"the split of {name} at {bound!r}")
    yield Boundaries(inner, outer, (), origins)


def _paths(scoring: Scoring, wanted: set[int]) -> dict[int, _Path]:
    """The way down to the first use of each wanted split."""
    found: dict[int, _Path] = {}
    for tree in scoring.trees:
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


def _lead(space: Space, scoring: Scoring, point: Points, path: _Path) -> None:
    """Move a point so that it takes the path, at every split on a column."""
    asked: dict[str, list[tuple[Split, bool]]] = defaultdict(list)
    for position, holds in path:
        if (name := _feature(space, position)) in space.axis:
            asked[name].append((scoring.splits[position], holds))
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
    bounds = [bound for bound in _bounds(space) if _feature(space, bound[0]) not in space.axis]
    if not (bounds := [bounds[at] for at in drawn(space, len(bounds), min(most, _MOST_BISECTED))]):
        return
    features = [_feature(space, position) for position, _, _ in bounds]
    names, (_, values, outwards) = [*dict.fromkeys(features)], np.array(bounds).T
    which, points = [*map(names.index, features)], cloud(space, _CLOUD)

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
    if (rules := space.rules).scoring is None:
        return
    points = cloud(space, _CLOUD)
    labels = rules.predict(space.columns(points))
    # Every answer starts equally often, however rare it is.
    kinds = [np.flatnonzero(labels == label) for label in dict.fromkeys(labels.tolist())]
    if len(kinds) < 2:
        return
    firsts = range(min(most, _MOST_BISECTED) or 1)
    sides = [[space.rng.choice(kinds[(at + by) % len(kinds)]) for at in firsts] for by in (0, 1)]
    starts, stops = points[sides[0]], points[sides[1]]
    inner, outer = bisected(
        lambda at: rules.predict(space.columns(at)) == labels[sides[0]], starts, stops
    )
    step = 1e-6 * (stops - starts) * [name not in space.pools for name in space.names]
    origins = ["where the score changes the answer"] * len(inner)
    yield Boundaries(inner, outer, (inner - step, outer + step), origins)


def cloud(space: Space, count: int) -> Points:
    """Points that have a score: some as ordinary as can be, some far out, most between."""
    region = space.rules.rules[0].region
    middle, far = space.middle(region), space.anywhere(region, count)
    numbers = [name not in space.pools for name in space.names]
    sizes = space.rng.random((count, 1))
    points = np.where(numbers, middle + (far - middle) * sizes, far)
    spans = {n: s for n, s in scored_spans(space.rules.scoring).items() if n not in space.axis}
    if not spans:
        return points
    # Nothing says where the columns of a mix, such as a principal component, usually lie.
    low, high = np.array([*spans.values()]).T
    targets = (low + high) / 2 + (high - low) * sizes * space.rng.uniform(-1, 1, (count, len(low)))
    units = space.units(region)
    inverse = np.linalg.pinv(slopes(lambda at: space.values(at, [*spans]), middle, units))
    misses = np.nan_to_num(targets - space.values(points, [*spans])).clip(-HUGE, HUGE)
    return np.asarray(points + misses @ inverse.T * units)
