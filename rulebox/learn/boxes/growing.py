"""Boxes that all grow with one number, and the growth at which each row falls inside."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from rulebox.learn.arrays import Floats, Mask, Positions
from rulebox.learn.encoding import EncodedRows, Encoding

# Work on about this many numbers at a time, so that they stay in the processor's cache.
_BLOCK = 2**16
# The categories of a cell are counted as if it also held this many rows typical of its class.
_BORROWED_ROWS = 2.0


@dataclass(frozen=True)
class GrowingBoxes:
    """One row of each array for each box.

    At a growth g, a side's bound is ``base + g * scale``, and the levels whose ``level_entry`` is
    at most g are admitted. A column that is not ``checked`` has an infinite base, and admits every
    level.
    """

    base: Floats
    scale: Floats
    level_entry: Floats
    checked: Mask
    classes: Positions

    def __len__(self) -> int:
        return len(self.base)

    def __getitem__(self, boxes: Positions | Mask | slice) -> "GrowingBoxes":
        return type(self)(*(array[boxes] for array in vars(self).values()))

    def entries(self, rows: EncodedRows) -> Floats:
        """The growth at which each box (first axis) takes in each row (second axis)."""
        entries = np.empty((len(self), len(rows)))
        width = max(1, self.base.shape[1])
        row_step = max(64, _BLOCK // width)
        base, slope = self.base[:, :, None], 1 / self.scale[:, :, None]
        for start in range(0, len(rows), row_step):
            sides = np.ascontiguousarray(rows.sides[start : start + row_step].T)
            box_step = max(1, _BLOCK // (width * sides.shape[1]))
            for first in range(0, len(self), box_step):
                boxes = slice(first, first + box_step)
                excess = sides - base[boxes]
                excess *= slope[boxes]
                entries[boxes, start : start + row_step] = excess.max(axis=1, initial=-np.inf)
        for levels in rows.levels.T:
            np.maximum(entries, self.level_entry[:, levels], out=entries)
        return entries

    def first_entry(self, rows: EncodedRows) -> Floats:
        """The growth at which each row first falls inside any box."""
        step = max(1, 64 * _BLOCK // len(self))
        starts = range(0, max(1, len(rows)), step)
        return np.concatenate([self.entries(rows[at : at + step]).min(axis=0) for at in starts])

    def column_entries(self, rows: EncodedRows, encoding: Encoding) -> Floats:
        """When the first box's condition on each column (first axis) takes in each row."""
        entries = np.full((len(encoding.names), len(rows)), -np.inf)
        excess = (rows.sides - self.base[0]) / self.scale[0]
        entries[: len(encoding.numbers)] = np.maximum(*np.hsplit(excess, 2)).T
        levelled = np.unique(encoding.level_columns)
        entries[levelled] = np.maximum(entries[levelled], self.level_entry[0, rows.levels.T])
        return entries

    def checking(self, columns: Mask, encoding: Encoding) -> "GrowingBoxes":
        """The boxes with no condition on any other column."""
        return replace(
            self,
            base=np.where(columns[encoding.side_columns], self.base, np.inf),
            level_entry=np.where(columns[encoding.level_columns], self.level_entry, -np.inf),
            checked=self.checked & columns,
        )

    def with_conditions_of(
        self, box: "GrowingBoxes", columns: Mask, encoding: Encoding
    ) -> "GrowingBoxes":
        """The boxes with one other box's conditions on the columns."""
        sides, levels = columns[encoding.side_columns], columns[encoding.level_columns]
        return replace(
            self,
            base=np.where(sides, box.base, self.base),
            scale=np.where(sides, box.scale, self.scale),
            level_entry=np.where(levels, box.level_entry, self.level_entry),
        )


class CombinedBoxes(GrowingBoxes):
    """Very many boxes, which combine a few ranges of each column."""

    def first_entry(self, rows: EncodedRows) -> Floats:
        """Each row ranks the ranges once. Boxes then compare small ranks, which is much quicker."""
        if rows.levels.shape[1]:
            return super().first_entry(rows)
        width = self.base.shape[1] // 2
        picks = np.empty((width, len(self)), dtype=np.intp)
        # For each distinct range, a box that has it and its column.
        owners: list[int] = []
        columns: list[int] = []
        for at in range(width):
            ranges = np.hstack([self.base[:, at::width], self.scale[:, at::width]])
            keys = np.ascontiguousarray(ranges).view("V32")[:, 0]
            _, first, pick = np.unique(keys, return_index=True, return_inverse=True)
            picks[at] = len(owners) + pick
            owners += first.tolist()
            columns += [at] * len(first)
        sides = np.add.outer([0, width], columns)
        base, slope = self.base[owners, sides], 1 / self.scale[owners, sides]
        found, step = np.empty(len(rows)), max(1, 8 * _BLOCK // max(len(self), len(owners)))
        for start in range(0, len(rows), step):
            entries = ((rows.sides[start : start + step, sides] - base) * slope).max(axis=1)
            order, own = entries.argsort(axis=1), np.arange(len(entries))
            ranks = np.empty(entries.shape[::-1], dtype=np.min_scalar_type(len(owners)))
            ranks[order, own[:, None]] = np.arange(len(owners))
            worst = ranks[picks[0]]
            for pick in picks[1:]:
                np.maximum(worst, ranks[pick], out=worst)
            found[start : start + step] = entries[own, order[own, worst.min(axis=0)]]
        return found


def join_boxes(parts: Sequence[GrowingBoxes]) -> GrowingBoxes:
    return GrowingBoxes(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))


def level_entries(counts: Floats, overall: Floats, encoding: Encoding) -> Floats:
    """When the box of each cell admits each level, from its ``counts`` and their class's shares.

    A category enters where a normal variable would be as surprising: at 1.96 if it and all rarer
    ones make up 5% of the cell. A level that the class lacks is never admitted.
    """
    counts = counts + _BORROWED_ROWS * overall
    entries = np.where(counts > 0, -np.inf, np.inf)
    for name in encoding.categories:
        span = encoding.level_slices[name]
        entries[:, span] = [_surprise(cell) for cell in counts[:, span]]
    return entries


def _surprise(counts: Floats) -> Floats:
    ordered = np.sort(counts)
    as_rare = ordered.cumsum()[np.searchsorted(ordered, counts, side="right") - 1]
    return np.where(counts == ordered[-1], -np.inf, -ndtri(as_rare / ordered.sum() / 2))
