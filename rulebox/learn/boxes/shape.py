"""Fitted boxes as a shape to calibrate, and the rules with short bounds that they end as."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from rulebox.learn.arrays import Floats, Mask, Positions, round_significant, round_to_power
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.learn.calibration import rows_needed
from rulebox.learn.encoding import EncodedRows, Encoding, FitData, admit_categories
from rulebox.learn.training import Learned
from rulebox.rules import (
    MAX_BOUND_MARGIN,
    MAX_VALUE,
    SCALE_RANGE,
    Box,
    Condition,
    Interval,
    Missing,
    listed,
)

# A bound is rounded to the largest power of ten within this share of its side's scale.
_ROUNDING = 0.5
_SCALE_DIGITS = 3
# The growths to try, about the one that would do for unrounded bounds. Rounding may go below that
# only if so many rows lie outside, to show what it costs.
_NUDGES = np.linspace(-0.5, 0.5, 129)
_FEWEST_OUTSIDE = 10
# A row of common categories alone is inside at any growth.
_LEAST_DISTANCE = -3.0
# A column that needs more room than this moves slowly, so a pile of rows on its last value is
# only a place where it lingered.
_STEADY = 1.1
# Whole numbers end at their last value if it occurs this often, and if the fall in counts before
# it would have put this many rows on the next.
_LEAST_PILE = 5
_LEAST_EXPECTED = 3
# Constants are walls unless this share of the allowed misses are rows that alone break one.
_MOST_LONE_SHARE = 0.25


@dataclass(frozen=True)
class BoxShape:
    """A row's distance is the growth at which it falls inside. No box grows past the ``walls``."""

    boxes: GrowingBoxes
    walls: Floats
    data: FitData
    coverage: float

    def distances(self, rows: EncodedRows) -> Floats:
        encoding = self.data.encoding
        beyond = rows.sides > np.minimum(self.walls, encoding.limit)
        distances = np.full((len(rows), len(self.data.labels)), np.inf)
        for code in np.unique(self.boxes.classes):
            boxes = self.boxes[self.boxes.classes == code]
            stopped = (beyond & boxes.checked[0, encoding.side_columns]).any(axis=1)
            distances[:, code] = np.where(stopped, np.inf, boxes.first_entry(rows))
        return distances.clip(_LEAST_DISTANCE)

    def widened(self, room: Floats) -> "BoxShape":
        room = np.tile(room, 2)
        # Zero and the two ends of a flag are walls however slowly the column moves.
        lasting = (room <= _STEADY) | np.isin(self.walls, (0, 1))
        boxes = replace(self.boxes, scale=self.boxes.scale * room)
        return replace(self, boxes=boxes, walls=np.where(lasting, self.walls, np.inf))

    def finish(self, thresholds: Floats, names: Sequence[str]) -> Learned:
        boxes, margins = self.round_boxes(self.choose_growth(float(thresholds.max())))
        kept = _order_by_support(boxes, self.data.rows)
        regions = self.write(boxes[kept], margins[kept], names)
        labels = [self.data.labels[code] for code in boxes.classes[kept]]
        notes = _note_unchecked(self.data.encoding.names, regions)
        return Learned(list(zip(labels, regions, strict=True)), notes=notes)

    def choose_growth(self, exact: float) -> float:
        """The least growth at which the rounded boxes hold as many rows as the exact ones do."""
        rows = self.data.rows
        if len(rows) < rows_needed(self.coverage):
            # Too few rows to go by, so grow at least as far as a normal variable would need.
            exact = max(exact, float(ndtri((1 + self.coverage) / 2)))
        wanted = int(np.count_nonzero(self.boxes.first_entry(rows) <= exact))
        growths = exact + _NUDGES[(_NUDGES >= 0) | (len(rows) - wanted >= _FEWEST_OUTSIDE)]

        def count_inside(growth: float) -> int:
            return int(_inside(self.round_boxes(growth)[0], rows).any(axis=0).sum())

        if count_inside(exact) == wanted:
            return exact
        return float(growths[bisect_left(growths, wanted, hi=len(growths) - 1, key=count_inside)])

    def round_boxes(self, growth: float) -> tuple[GrowingBoxes, Floats]:
        """The boxes as they will be written, which accept the rows whose entry is at most zero.

        No bound goes past a wall, or past the last whole number that it admits. Many rows stand on
        such a bound. So that they do not all tie at a margin of zero, this also gives the margin
        that they had on each side before the bound was drawn in.
        """
        boxes, encoding = self.boxes, self.data.encoding
        exact, short, stepwise = _short_bounds(boxes, growth, encoding)
        limited = _within_limits(short, encoding)
        bounds = np.where(np.isfinite(short), _uncrossed(np.minimum(short, self.walls)), short)
        bounds = _within_limits(bounds, encoding)
        drawn_in = (stepwise | (bounds < limited) | (bounds == self.walls)) & (short == limited)
        drawn_in &= np.isfinite(bounds)
        scale = _short(np.where(drawn_in, boxes.scale, _scales(boxes, bounds, growth)))
        gaps = np.subtract(exact, bounds, out=np.zeros_like(exact), where=drawn_in)
        level_entry = np.where(boxes.level_entry <= growth, -np.inf, np.inf)
        margins = np.clip(gaps / scale, 0, MAX_BOUND_MARGIN).round(_SCALE_DIGITS)
        return replace(boxes, base=bounds, scale=scale, level_entry=level_entry), margins

    def write(self, rounded: GrowingBoxes, margins: Floats, names: Sequence[str]) -> list[Box]:
        """The conditions of each rounded box, in the order of ``names``."""
        encoding, boxes = self.data.encoding, []
        # Boxes share one object for each condition, which makes it quick to look up.
        known: dict[Condition, Condition] = {}
        for at in range(len(rounded)):
            conditions = _write_conditions(rounded, at, margins[at], encoding, names)
            boxes.append(Box(tuple(known.setdefault(each, each) for each in conditions)))
        return boxes


def find_walls(sides: Floats, whole: Mask, coverage: float) -> Floats:
    """The wall of each side, or infinity.

    A column with no negative value ends at zero, a flag at its two values, a scale such as 1 to 5
    at ends that are often used, and a whole constant at itself.
    """
    found = np.full(sides.shape[1], np.inf)
    if len(sides) < rows_needed(coverage):
        return found
    last = sides.max(axis=0)
    present = np.isfinite(sides).sum(axis=0)
    on_last = (sides == last).sum(axis=0)
    before = (sides == last - 1).sum(axis=0)
    is_whole = np.tile(whole, 2) & (present > 0)
    # In a table of many near-constants, as of pixels, new rows will break the constants too.
    departs = (on_last == 1) & is_whole & (np.roll(on_last, len(whole)) == present - 1)
    lone = ((sides == last) & departs).any(axis=1)
    constant = on_last == present
    ends = (on_last >= _LEAST_PILE) & (on_last**2 >= _LEAST_EXPECTED * np.maximum(before, 1))
    ends &= ~constant | (lone.mean() <= _MOST_LONE_SHARE * (1 - coverage))
    ends |= ~constant & (on_last + before == present)
    lows = found[: len(whole)]
    lows[last[: len(whole)] <= 0] = 0.0
    return np.where(is_whole & ends, last, found)


def _inside(rounded: GrowingBoxes, rows: EncodedRows) -> Mask:
    """Boxes by rows. This is quicker to find than the entries."""
    inside = np.ones((len(rounded), len(rows)), dtype=bool)
    met = np.empty_like(inside)
    for side, bound in zip(rows.sides.T.copy(), rounded.base.T.copy(), strict=True):
        inside &= np.less_equal(side, bound[:, None], out=met)
    admitted = rounded.level_entry <= 0
    for levels in rows.levels.T:
        inside &= admitted[:, levels]
    return inside


def _order_by_support(rounded: GrowingBoxes, rows: EncodedRows) -> Positions:
    """Each class's boxes, the fullest first, less any that is the best for none of its rows."""
    entries = np.where(rounded.classes[:, None] == rows.classes, rounded.entries(rows), np.inf)
    inside = entries.min(axis=0) <= 0
    support = np.bincount(entries.argmin(axis=0)[inside], minlength=len(rounded))
    order = np.lexsort((-support, rounded.classes))
    leads = np.diff(rounded.classes[order], prepend=-1) > 0
    return np.asarray(order[leads | (support[order] > 0)])


def _note_unchecked(names: Sequence[str], regions: Sequence[Box]) -> tuple[str, ...]:
    uses = Counter(condition.feature for box in regions for condition in box.conditions)
    notes = []
    if unused := sorted(name for name in names if not uses[name]):
        notes.append(
            f"To keep to the most conditions allowed, no rule checks {listed(unused)}. "
            "A fault that shows only there will pass, unless it breaks a check."
        )
    if partly := sorted(name for name in names if 0 < uses[name] < len(regions)):
        notes.append(
            f"Only some rules check {listed(partly)}. The others accept any value there, unless "
            "you give the column a limit."
        )
    return tuple(notes)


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


def _write_conditions(
    boxes: GrowingBoxes, at: int, margins: Floats, encoding: Encoding, names: Sequence[str]
) -> list[Condition]:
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
    for name, checked in zip(encoding.names, boxes.checked[at], strict=True):
        if checked and name in encoding.categories:
            conditions[name] = admit_categories(name, levels[name])
    return [conditions[name] for name in names if name in conditions]
