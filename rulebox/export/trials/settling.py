"""Find values of the columns at which a region's formulas hold, which no bound gives directly."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from rulebox.rules import MAX_VALUE, Floats, Interval, Region

if TYPE_CHECKING:
    from rulebox.export.trials.space import Space

_HALVINGS = 12
_NEWTON_STEPS = 30
_NUDGE = 1e-6
# How far from the middle of an interval, as a share of the way to its bound, is near enough.
_NEAR_ENOUGH = 0.7


def slopes(measure: Callable[[Floats], Floats], point: Floats, units: Floats) -> Floats:
    """Measures by axes: how each changes near a point, for a move of one unit."""
    found = (measure(point + np.diag(units) * _NUDGE) - measure(point[None])).T / _NUDGE
    return np.where(np.abs(found) < MAX_VALUE, found, 0.0)


def settled(space: "Space", point: Floats, region: Region, held: int | None = None) -> Floats:
    """A point well inside the region, by Newton's method from one that ignores the formulas.

    The axis ``held`` keeps its value.
    """

    def excess(points: Floats) -> Floats:
        strain, slack = _strain(space, points, region), 0.0 if region.norm else _NEAR_ENOUGH
        return np.asarray(strain - strain.clip(-slack, slack))

    units = np.where(np.arange(len(point)) == held, 0.0, space.units(region))
    # A formula may have no slope, or no value, at a round point such as zero.
    point = point + units * np.linspace(1e-3, 2e-3, len(units))
    for _ in range(_NEWTON_STEPS):
        left = excess(point[None])[0]
        step = np.linalg.lstsq(slopes(excess, point, units), -left)[0] * units
        tried = point + step * 0.5 ** np.arange(_HALVINGS)[:, None]
        errors = np.square(excess(tried)).sum(axis=1)
        if not errors.min() < np.square(left).sum():
            break
        point = tried[errors.argmin()]
    return point


def drawn_in(space: "Space", points: Floats, region: Region) -> Floats:
    """The points, each moved towards the region's middle until it is inside."""
    middle, moves = space.middle(region), space.units(region) > 0
    for _ in range(_HALVINGS):
        outside = np.abs(_strain(space, points, region)).max(axis=1, initial=0) > 1
        points = np.where(outside[:, None] & moves, (points + middle) / 2, points)
    return points


def _strain(space: "Space", points: Floats, region: Region) -> Floats:
    """Points by tests: 0 well inside the region, and beyond ±1 where a point may be outside."""
    bounded = [each for each in region.conditions if isinstance(each, Interval)]
    names, centre, weights, radius, _ = region.axes(space.rules.names)
    own, joint = (space.values(points, each) for each in ([c.feature for c in bounded], names))
    low, high = np.array([each.span for each in bounded]).reshape(-1, 2).T
    scales = [min(each.low_scale, each.high_scale) for each in bounded]
    half = np.where(np.isfinite(high - low) & (high > low), (high - low) / 2, scales)
    gaps = (own - np.clip(own, low + half, high - half)) / half
    offsets = (joint - centre) * weights / (radius or 1.0) * len(names)
    return np.asarray(np.nan_to_num(np.hstack([gaps, offsets])).clip(-MAX_VALUE, MAX_VALUE))
