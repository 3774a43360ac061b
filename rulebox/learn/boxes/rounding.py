"""From growing boxes to the boxes of a rule set, whose bounds are short decimals."""

from dataclasses import replace

import numpy as np

from rulebox.learn.boxes.encoding import Encoding, Floats
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.rules.limits import MAX_VALUE, SCALE_RANGE
from rulebox.rules.regions import Box, Categories, Condition, Interval, Missing, Value

# A bound is rounded to the largest power of ten within this share of its side's scale.
_ROUNDING = 0.5
_SCALE_DIGITS = 3


def rounded(boxes: GrowingBoxes, growth: float, encoding: Encoding) -> GrowingBoxes:
    """The boxes as they will be written. They accept the rows whose entry is at most zero."""
    exact = _uncrossed(boxes.base + growth * boxes.scale)
    exponent = np.floor(np.log10(_ROUNDING * boxes.scale))
    whole = np.tile(encoding.whole, 2)
    # Rounding inward to a whole number changes the answer for no whole number.
    bounds = np.where(whole & (exponent <= 0), np.floor(exact + 1e-9), _nearest(exact, exponent))
    bounds = _uncrossed(_off_the_extremes(bounds, encoding, len(np.unique(boxes.classes))))
    bounds = np.where(np.isinf(bounds), bounds, np.clip(bounds, -MAX_VALUE, MAX_VALUE))
    bounds = np.clip(bounds, -_opposite(encoding.limit), encoding.limit)
    return replace(
        boxes,
        base=bounds,
        scale=_scales(boxes, bounds, growth),
        level_entry=np.where(boxes.level_entry <= growth, -np.inf, np.inf),
    )


def _opposite(sides: Floats) -> Floats:
    return np.roll(sides, sides.shape[-1] // 2, axis=-1)


def _uncrossed(bounds: Floats) -> Floats:
    """Where a low bound has passed its high bound, bring it back to the high one."""
    low, high = np.hsplit(bounds, 2)
    return np.hstack([np.maximum(low, -high), high])


def _nearest(values: Floats, exponent: Floats) -> Floats:
    # Powers of ten are exact as floats only above 1, so a small one divides by its reciprocal.
    up, down = 10.0 ** np.maximum(exponent, 0), 10.0 ** np.maximum(-exponent, 0)
    return np.asarray(np.rint(values * down / up) * up / down)


def _off_the_extremes(bounds: Floats, encoding: Encoding, n_classes: int) -> Floats:
    """Move a whole-number bound one step out if it lies on the furthest training value.

    Counts pile up there, and every row on a bound has a margin of zero, whatever its other
    values. A constant keeps its exact bounds unless margins must decide between classes.
    """
    varies = encoding.extreme > -_opposite(encoding.extreme)
    movable = np.tile(encoding.whole, 2) & (varies | (n_classes > 1))
    return np.asarray(bounds + (movable & (bounds == encoding.extreme)))


def _scales(boxes: GrowingBoxes, bounds: Floats, growth: float) -> Floats:
    """Scales under which a row at the base keeps the margin that it had before rounding."""
    scale = boxes.scale
    if growth > 0:
        reach = np.subtract(bounds, boxes.base, out=growth * scale, where=np.isfinite(boxes.base))
        scale = np.clip(reach / growth, scale / 4, None)
    short = _nearest(scale, np.floor(np.log10(scale)) + 1 - _SCALE_DIGITS)
    return np.clip(short, *SCALE_RANGE)


def written(boxes: GrowingBoxes, encoding: Encoding) -> list[Box]:
    """The conditions of boxes that are already `rounded`, in the order of the columns."""
    return [_box(boxes, at, encoding) for at in range(len(boxes))]


def _box(boxes: GrowingBoxes, at: int, encoding: Encoding) -> Box:
    admitted = boxes.level_entry[at] <= 0
    levels = {
        name: [level for level, ok in zip(encoding.levels[name], admitted[span], strict=True) if ok]
        for name, span in encoding.level_slices.items()
    }
    bounds = boxes.base[at]
    at_limit = np.isfinite(bounds) & (bounds == encoding.limit)
    pairs = (array.reshape(2, -1).T.tolist() for array in (bounds, boxes.scale[at], at_limit))
    conditions: dict[str, Condition] = {}
    for name, (low, high), scales, limited in zip(encoding.numbers, *pairs, strict=True):
        if levels.get(name) == [None]:
            conditions[name] = Missing(name)
        elif min(low, high) < np.inf:
            conditions[name] = Interval(
                name,
                None if low == np.inf else 0.0 - low,
                None if high == np.inf else high + 0.0,
                *scales,
                or_missing=None in levels.get(name, ()),
                low_is_limit=limited[0],
                high_is_limit=limited[1],
            )
    for name in levels.keys() - set(encoding.numbers):
        # A dropped condition admits every level, missing included.
        if not (admitted[-1] and len(levels[name]) == len(encoding.levels[name])):
            conditions[name] = _categories(name, levels[name])
    return Box(tuple(conditions[name] for name in encoding.names if name in conditions))


def _categories(name: str, levels: list[Value | None]) -> Condition:
    values = tuple(level for level in levels if level is not None)
    return Categories(name, values, or_missing=None in levels) if values else Missing(name)
