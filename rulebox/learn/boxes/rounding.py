"""From growing boxes to the boxes of a rule set, whose bounds are short decimals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulebox.learn.arrays import Floats, Mask, round_significant, round_to_power
from rulebox.learn.boxes.encoding import Encoding, Rows
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.rules import (
    MAX_VALUE,
    SCALE_RANGE,
    Box,
    Categories,
    Condition,
    Interval,
    Missing,
    Value,
)

# A bound is rounded to the largest power of ten within this share of its side's scale.
_ROUNDING = 0.5
_SCALE_DIGITS = 3
_MOST_MARGIN_LOST = 0.75


def rounded(boxes: GrowingBoxes, growth: float, encoding: Encoding) -> GrowingBoxes:
    """The boxes as they will be written. They accept the rows whose entry is at most zero."""
    bounds = _rounded_bounds(boxes, growth, encoding)
    return replace(
        boxes,
        base=bounds,
        scale=_short(_scales(boxes, bounds, growth)),
        level_entry=np.where(boxes.level_entry <= growth, -np.inf, np.inf),
    )


def accepted_once_rounded(
    boxes: GrowingBoxes, growth: float, encoding: Encoding, rows: Rows
) -> Mask:
    """Whether the `rounded` boxes accept each row, which is quicker to find than its entry."""
    # numpy is quickest when the longer axis runs along memory.
    inside = np.ones((len(boxes), len(rows)), bool, order="F" if len(boxes) > len(rows) else "C")
    met = np.empty_like(inside)
    bounds = _rounded_bounds(boxes, growth, encoding)
    for side, bound in zip(rows.sides.T.copy(), bounds.T.copy(), strict=True):
        inside &= np.less_equal(side, bound[:, None], out=met)
    for levels in rows.levels.T:
        inside &= (boxes.level_entry <= growth)[:, levels]
    return np.asarray(inside.any(axis=0) & rows.usable)


def _rounded_bounds(boxes: GrowingBoxes, growth: float, encoding: Encoding) -> Floats:
    exact = _uncrossed(boxes.base + growth * boxes.scale)
    exponent = np.floor(np.log10(_ROUNDING * boxes.scale))
    stepwise = np.tile(encoding.whole, 2) & (exponent <= 0) & np.isfinite(exact)
    # Rounding inward to a whole number changes the answer for no whole number.
    bounds = _uncrossed(np.where(stepwise, np.floor(exact + 1e-9), round_to_power(exact, exponent)))
    # But rows on a bound have a margin of zero, whatever their other values, unless the interval
    # is one point. So a bound that lands on rows that were well inside goes a step further.
    lost = np.subtract(exact, bounds, out=np.zeros_like(exact), where=stepwise) / boxes.scale
    bounds += (lost > _MOST_MARGIN_LOST) & (bounds != -_opposite(bounds))
    bounds = np.where(np.isinf(bounds), bounds, np.clip(bounds, -MAX_VALUE, MAX_VALUE))
    return np.asarray(np.clip(bounds, -_opposite(encoding.limit), encoding.limit))


def kept_from_negatives(boxes: GrowingBoxes, encoding: Encoding) -> GrowingBoxes:
    """Raise a `rounded` bound that lies below zero on a column with no negative value.

    It goes to zero, or just under if zero occurs. The least training value keeps its margin.
    """
    least = -encoding.extreme
    is_low = np.arange(len(least)) < len(encoding.numbers)
    step = np.where(np.tile(encoding.whole, 2), 1, _power_below(boxes.scale / 10))
    floor = np.where(least > 0, 0.0, step)
    moved = is_low & (least >= 0) & np.isfinite(least + boxes.base) & (boxes.base > floor)
    shrink = np.divide(least + floor, least + boxes.base, out=np.ones_like(floor), where=moved)
    return replace(
        boxes, base=np.where(moved, floor, boxes.base), scale=_short(shrink * boxes.scale)
    )


def _power_below(values: Floats) -> Floats:
    exponent = np.floor(np.log10(values))
    return round_to_power(10.0**exponent, exponent)


def _short(scale: Floats) -> Floats:
    return np.clip(round_significant(np.clip(scale, *SCALE_RANGE), _SCALE_DIGITS), *SCALE_RANGE)


def _opposite(sides: Floats) -> Floats:
    return np.roll(sides, sides.shape[-1] // 2, axis=-1)


def _uncrossed(bounds: Floats) -> Floats:
    """Where a low bound has passed its high bound, bring it back to the high one."""
    low, high = np.hsplit(bounds, 2)
    return np.hstack([np.maximum(low, -high), high])


def _scales(boxes: GrowingBoxes, bounds: Floats, growth: float) -> Floats:
    """Scales under which a row at the base keeps the margin that it had before rounding."""
    if growth <= 0:
        return boxes.scale
    reach = np.subtract(bounds, boxes.base, out=growth * boxes.scale, where=np.isfinite(boxes.base))
    return np.maximum(reach / growth, boxes.scale / 4)


def written(boxes: GrowingBoxes, encoding: Encoding, names: Sequence[str]) -> list[Box]:
    """The conditions of boxes that are already `rounded`, in the order of ``names``."""
    return [_box(boxes, at, encoding, names) for at in range(len(boxes))]


def _box(boxes: GrowingBoxes, at: int, encoding: Encoding, names: Sequence[str]) -> Box:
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
                low_scale=scales[0],
                high_scale=scales[1],
                or_missing=None in levels.get(name, ()),
                low_is_limit=limited[0],
                high_is_limit=limited[1],
            )
    for name in levels.keys() - set(encoding.numbers):
        # A dropped condition admits every level, missing included.
        if not (admitted[-1] and len(levels[name]) == len(encoding.levels[name])):
            conditions[name] = _categories(name, levels[name])
    return Box(tuple(conditions[name] for name in names if name in conditions))


def _categories(name: str, levels: list[Value | None]) -> Condition:
    values = tuple(level for level in levels if level is not None)
    return Categories(name, values, or_missing=None in levels) if values else Missing(name)
