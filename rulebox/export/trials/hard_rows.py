"""The rows on which an export is most likely to differ from its rules."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulebox.export.trials import boundaries, splits
from rulebox.export.trials.space import Points, Space
from rulebox.export.trials.trial import Trial
from rulebox.rules import MAX_VALUE, Region

_EXTREMES = (
    *(sign * size for sign in (1, -1) for size in (math.inf, 1e200, MAX_VALUE, 5e-324)),
    math.nextafter(MAX_VALUE, math.inf),
    1e-170,
    0.0,
)
_RULES_PER_SUSPECT = 20
_FEW = 40


@dataclass(frozen=True)
class HardRows:
    """The rows are shuffled, so any first few are a sample. Rounding decides the ``delicate``."""

    trial: Trial
    delicate: NDArray[np.bool_]
    boundaries: int
    flipped: int
    untried_bounds: int


@dataclass(frozen=True)
class _Group:
    points: Points
    origins: list[str]
    delicate: bool = False
    blank: bool = False


# Formulas are also tried where they overflow or have no value.
@np.errstate(all="ignore")
def hard_rows(space: Space, most: int, lean: bool = False) -> HardRows:
    """Roughly ``most`` rows at most. The bounds of boxes have first claim on them.

    ``lean`` keeps the two rows either side of each boundary, and few others.
    """
    bounds = [*boundaries.box_bounds(space, most // 4), *splits.split_bounds(space, most // 4)]
    curved = [
        *boundaries.formula_bounds(space, most // 8),
        *boundaries.surfaces(space, most // 8),
        *boundaries.label_borders(space, most // 16),
        *splits.formula_splits(space, most // 16),
        *splits.outcome_borders(space, most // 16),
    ]
    groups = list(_unusual(space, min(most // 16, _FEW) if lean else most // 16))
    for found, delicate in ((bounds, False), (curved, True)):
        for pairs in found:
            groups += [_Group(side, pairs.origins, delicate) for side in (pairs.inner, pairs.outer)]
            groups += [_Group(points, pairs.origins) for points in pairs.beside if not lean]
    sizes = [len(group.points) for group in groups]
    trial = Trial(
        space.rules,
        space.columns(np.concatenate([group.points for group in groups])),
        np.array([origin for group in groups for origin in group.origins], dtype=object),
        np.repeat([group.blank for group in groups], sizes),
    )
    order = space.rng.permutation(len(trial))
    flips = [boundaries.flips(space, pairs.inner, pairs.outer) for pairs in (*bounds, *curved)]
    every_bound = boundaries.bound_count(space) + splits.split_count(space)
    return HardRows(
        trial=trial.take(order),
        delicate=np.repeat([group.delicate for group in groups], sizes)[order],
        boundaries=sum(map(len, flips)),
        flipped=sum(int(flipped.sum()) for flipped in flips),
        untried_bounds=every_bound - sum(len(pairs.origins) for pairs in bounds),
    )


def _unusual(space: Space, most: int) -> Iterator[_Group]:
    """The middle of each rule, as it is and with a value missing, extreme or of any category."""
    rules = [space.rules.rules[at] for at in boundaries.drawn(space, len(space.rules), most)]
    middles = np.array([space.middle(rule.region) for rule in rules])
    yield _Group(middles, [f"rule {rule.id}, middle" for rule in rules], delicate=True)

    def changed(changes: list[tuple[int, int, float]], what: str, blank: bool = False) -> _Group:
        changes = [changes[at] for at in boundaries.drawn(space, len(changes), most)]
        points = middles[[at for at, _, _ in changes]]
        for point, (_, axis, value) in zip(points, changes, strict=True):
            point[axis] = value
        origins = [f"rule {rules[at].id}, {space.names[axis]} {what}" for at, axis, _ in changes]
        return _Group(points, origins, blank=blank)

    users: dict[int, list[int]] = defaultdict(list)
    for at, rule in enumerate(rules):
        for axis in space.axes(rule.region):
            users[axis].append(at)
    missing = [(at, axis, math.nan) for axis in users for at in users[axis]]
    yield changed(missing, "missing")
    yield changed(missing, "missing", blank=True)
    extremes, suspect, categories = [], [], []
    near = [math.nextafter(v, to) for v in space.suspects for to in (-math.inf, v, math.inf)]
    for axis, using in users.items():
        if pool := space.pools.get(space.names[axis]):
            places = boundaries.drawn(space, len(pool), max(16, most // len(using)))
            categories += [(at, axis, float(place)) for at in using for place in places]
        else:
            two = [using[at] for at in boundaries.drawn(space, len(using), 2)]
            extremes += [(at, axis, value) for at in two for value in _EXTREMES]
            suspect += [(at, axis, value) for at in using[:_RULES_PER_SUSPECT] for value in near]
    yield changed(extremes, "extreme")
    yield changed(suspect, "at a value that the SQL adds")
    yield changed(categories, "of another category")
    yield _ties(space, middles, [rule.region for rule in rules])


def _ties(space: Space, middles: Points, regions: list[Region]) -> _Group:
    """Rows that several features, or several rules, have an equal claim to."""
    numbers = np.array([name not in space.pools for name in space.names], dtype=bool)
    halfway = np.where(numbers, (middles + np.roll(middles, 1, axis=0)) / 2, middles)
    reaches = np.array([space.extent(region)[1] for region in regions])
    diagonals = (middles + 2 * reaches)[reaches.any(axis=1)]
    alike = [np.where(numbers, value, middles[0]) for value in (math.inf, MAX_VALUE, 0.0)]
    points = np.array([*halfway, *diagonals, *alike, np.full(len(numbers), np.nan)])
    return _Group(points, ["a tie"] * len(points), delicate=True)
