"""From growing boxes to the boxes of a rule set, whose bounds are short decimals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulebox.learn.arrays import Floats, Mask, round_significant, round_to_power
from rulebox.learn.boxes.encoding import Encoding, Rows
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.rules import (
    MAX_BOUND_MARGIN,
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


def tightened(
    boxes: GrowingBoxes, growth: float, encoding: Encoding
) -> tuple[GrowingBoxes, Floats]:
    """As `rounded`, but no bound goes past a wall, or past the last whole number that it admits.

    Many rows stand on such a bound. So that they do not all tie at a margin of zero, this also
    gives the margin that they had on each side before the bound was drawn in.
    """
    exact, short, stepwise = _short_bounds(boxes, growth, encoding)
    limited = _within_limits(short, encoding)
    bounds = np.where(np.isfinite(short), _uncrossed(np.minimum(short, encoding.wall)), short)
    bounds = _within_limits(bounds, encoding)
    drawn_in = (stepwise | (bounds < limited) | (bounds == encoding.wall)) & (short == limited)
    drawn_in &= np.isfinite(bounds)
    scale = _short(np.where(drawn_in, boxes.scale, _scales(boxes, bounds, growth)))
    gaps = np.subtract(exact, bounds, out=np.zeros_like(exact), where=drawn_in)
    level_entry = np.where(boxes.level_entry <= growth, -np.inf, np.inf)
    margins = np.clip(gaps / scale, 0, MAX_BOUND_MARGIN).round(_SCALE_DIGITS)
    return replace(boxes, base=bounds, scale=scale, level_entry=level_entry), margins


def accepted_once_tightened(
    boxes: GrowingBoxes, growth: float, encoding: Encoding, rows: Rows
) -> Mask:
    return _accepted(tightened(boxes, growth, encoding)[0].base, boxes.level_entry <= growth, rows)


def accepted_once_rounded(
    boxes: GrowingBoxes, growth: float, encoding: Encoding, rows: Rows
) -> Mask:
    """Whether the `rounded` boxes accept each row, which is quicker to find than its entry."""
    return _accepted(_rounded_bounds(boxes, growth, encoding), boxes.level_entry <= growth, rows)


def _accepted(bounds: Floats, admitted: Mask, rows: Rows) -> Mask:
    # numpy is quickest when the longer axis runs along memory.
    inside = np.ones((len(bounds), len(rows)), bool, order="F" if len(bounds) > len(rows) else "C")
    met = np.empty_like(inside)
    for side, bound in zip(rows.sides.T.copy(), bounds.T.copy(), strict=True):
        inside &= np.less_equal(side, bound[:, None], out=met)
    for levels in rows.levels.T:
        inside &= admitted[:, levels]
    return np.asarray(inside.any(axis=0) & rows.usable)


def _short_bounds(
    boxes: GrowingBoxes, growth: float, encoding: Encoding
) -> tuple[Floats, Floats, Mask]:
    """The exact bounds, the short ones, and which of them move in steps of one."""
    exact = _uncrossed(boxes.base + growth * boxes.scale)
    exponent = np.floor(np.log10(_ROUNDING * boxes.scale))
    stepwise = np.tile(encoding.whole, 2) & (exponent <= 0) & np.isfinite(exact)
    # Rounding inward to a whole number changes the answer for no whole number.
    short = np.where(stepwise, np.floor(exact + 1e-9), round_to_power(exact, exponent))
    return exact, _uncrossed(short), stepwise


def _rounded_bounds(boxes: GrowingBoxes, growth: float, encoding: Encoding) -> Floats:
    exact, bounds, stepwise = _short_bounds(boxes, growth, encoding)
    # Rows on a bound have a margin of zero, whatever their other values, unless the interval is
    # one point. So a bound that lands on rows that were well inside goes a step further.
    lost = np.subtract(exact, bounds, out=np.zeros_like(exact), where=stepwise) / boxes.scale
    bounds += (lost > _MOST_MARGIN_LOST) & (bounds != -_opposite(bounds))
    return _within_limits(bounds, encoding)


def _within_limits(bounds: Floats, encoding: Encoding) -> Floats:
    bounds = np.where(np.isinf(bounds), bounds, np.clip(bounds, -MAX_VALUE, MAX_VALUE))
    return np.asarray(np.clip(bounds, -_opposite(encoding.limit), encoding.limit))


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


def written(
    boxes: GrowingBoxes, encoding: Encoding, names: Sequence[str], margins: Floats | None = None
) -> list[Box]:
    """The conditions of boxes that are `rounded` or `tightened`, in the order of ``names``."""
    margins = np.zeros_like(boxes.base) if margins is None else margins
    return [_box(boxes, at, margins[at], encoding, names) for at in range(len(boxes))]


def _box(
    boxes: GrowingBoxes, at: int, margins: Floats, encoding: Encoding, names: Sequence[str]
) -> Box:
    admitted = boxes.level_entry[at] <= 0
    levels = {
        name: [level for level, ok in zip(encoding.levels[name], admitted[span], strict=True) if ok]
        for name, span in encoding.level_slices.items()
    }
    bounds = boxes.base[at]
    at_limit = np.isfinite(bounds) & (bounds == encoding.limit)
    pairs = (a.reshape(2, -1).T.tolist() for a in (bounds, boxes.scale[at], at_limit, margins))
    conditions: dict[str, Condition] = {}
    for name, (low, high), scales, limited, on_bound in zip(encoding.numbers, *pairs, strict=True):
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
                low_margin=on_bound[0],
                high_margin=on_bound[1],
            )
    for name in levels.keys() - set(encoding.numbers):
        # A dropped condition admits every level, missing included.
        if not (admitted[-1] and len(levels[name]) == len(encoding.levels[name])):
            conditions[name] = _categories(name, levels[name])
    return Box(tuple(conditions[name] for name in names if name in conditions))


def _categories(name: str, levels: list[Value | None]) -> Condition:
    values = tuple(level for level in levels if level is not None)
    return Categories(name, values, or_missing=None in levels) if values else Missing(name)
