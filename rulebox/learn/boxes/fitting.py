"""From encoded rows to growing boxes: the steps that every fold repeats."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from rulebox.learn.arrays import Mask, Positions
from rulebox.learn.boxes.cells import Mixture
from rulebox.learn.boxes.encoding import Encoding, Rows, coordinates
from rulebox.learn.boxes.growing import GrowingBoxes, joined
from rulebox.learn.boxes.rivals import Contest
from rulebox.learn.boxes.shaping import cell_boxes, one_box
from rulebox.learn.boxes.tuning import tuned
from rulebox.learn.kmeans import partitions
from rulebox.learn.parameters import Settings


class Cutter:
    """Makes any number of boxes round the same rows of one class."""

    def __init__(self, rows: Rows, encoding: Encoding, coverage: float) -> None:
        self._rows, self._encoding, self._coverage = rows, encoding, coverage
        self.box = one_box(rows, encoding, coverage)
        self._starts: list[Positions] = []

    @cached_property
    def _partitions(self) -> Iterator[Positions]:
        return partitions(coordinates(self._rows, self._encoding))

    @cached_property
    def _mixture(self) -> Mixture:
        return Mixture(self._rows, self._encoding)

    def boxes(self, count: int, most: int, among: Mask) -> tuple[GrowingBoxes, Mask]:
        """At most ``count`` boxes, and the ``most`` columns or fewer on which they differ."""
        if count == 1:
            return self.box, np.zeros_like(among)
        self._starts += islice(self._partitions, max(0, count - len(self._starts)))
        cells, telling = self._mixture.settled(self._starts[:count][-1], most, among)
        boxes = cell_boxes(self.box, self._rows, cells, telling, self._encoding, self._coverage)
        return boxes, telling


@dataclass(frozen=True)
class Layout:
    """One class's boxes. Each has its own condition on the ``telling`` columns, and all of them
    have the same on the other ``checked`` ones. ``encoding`` holds the class's own spreads.
    """

    count: int
    telling: Mask
    checked: Mask
    encoding: Encoding

    @property
    def conditions(self) -> int:
        return int(self.checked.sum() + (self.count - 1) * self.telling.sum())

    def fit(self, cutter: Cutter, among: Mask) -> tuple[GrowingBoxes, Mask]:
        """The boxes and their telling columns, which are chosen anew so that a fold tests that."""
        boxes, telling = cutter.boxes(self.count, int(self.telling.sum()), among & self.checked)
        return boxes.opened(~self.checked, self.encoding), telling


@dataclass(frozen=True)
class Plan:
    """A layout for each class. On the ``common`` columns all the classes have one condition."""

    layouts: Mapping[int, Layout]
    common: Mask
    outliers: Rows
    encoding: Encoding
    settings: Settings

    def with_at_most(self, counts: Mapping[int, int]) -> "Plan":
        """The plan with no more than so many boxes for each class."""
        layouts = {
            code: replace(layout, count=min(layout.count, counts[code]))
            for code, layout in self.layouts.items()
        }
        return replace(self, layouts=layouts)

    def fit(self, rows: Rows) -> GrowingBoxes:
        encoding, coverage = self.encoding, self.settings.coverage
        codes = np.unique(rows.classes).tolist()
        common = self.common & (len(self.layouts) > 1)
        parts: list[GrowingBoxes] = []
        owners: list[Positions] = []
        for code in codes:
            layout = self.layouts[code]
            cutter = Cutter(rows[rows.classes == code], layout.encoding, coverage)
            boxes, telling = layout.fit(cutter, ~common)
            own = sum(map(len, parts)) + np.arange(len(boxes))[:, None] * telling
            owners.append(np.where(common, 0, own))
            parts.append(boxes)
        boxes = joined(parts)
        if common.any():
            boxes = boxes.sharing(one_box(rows, encoding, coverage), common, encoding)
        if len(codes) == 1 and not len(self.outliers):
            return boxes
        contest = Contest(rows, self.outliers, encoding)
        return tuned(boxes, np.vstack(owners), contest, np.random.default_rng(self.settings.seed))
