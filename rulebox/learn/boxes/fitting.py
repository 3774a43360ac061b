"""From encoded rows to growing boxes: the steps that every fold repeats."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from rulebox.learn.arrays import Floats, column_means
from rulebox.learn.boxes import counting, pruning
from rulebox.learn.boxes.encoding import Encoding, Rows, coordinates
from rulebox.learn.boxes.growing import GrowingBoxes, joined
from rulebox.learn.boxes.rivals import Contest
from rulebox.learn.boxes.shaping import cell_boxes
from rulebox.learn.boxes.tuning import tuned
from rulebox.learn.boxes.valleys import group_spreads
from rulebox.learn.kmeans import partitions

# This share of a class's spread comes from all the classes together, and more for a tiny class.
_SHARED_SPREAD = 0.3
_BORROWED_ROWS = 1.0


@dataclass(frozen=True)
class Plan:
    """What is settled once for all folds. ``narrowing`` holds each class's `group_spreads`."""

    counts: Mapping[int, int]
    narrowing: Mapping[int, Floats]
    outliers: Rows
    encoding: Encoding
    seed: int

    @property
    def prunes(self) -> bool:
        return len(self.outliers) >= pruning.FEWEST_OUTLIERS

    def fit(self, rows: Rows) -> GrowingBoxes:
        parts = []
        for code, members, whole in _by_class(rows, self.encoding):
            encoding = replace(whole, spread=whole.spread * self.narrowing[code])
            *_, cells = islice(partitions(coordinates(members, encoding)), self.counts[code])
            parts.append(cell_boxes(members, cells, encoding))
        boxes = joined(parts)
        contest = Contest(rows, self.outliers, self.encoding)
        random = np.random.default_rng(self.seed)
        if len(parts) > 1 or len(self.outliers):
            boxes = tuned(boxes, contest, random)
        return pruning.pruned(boxes, contest, random) if self.prunes else boxes


def make_plan(rows: Rows, outliers: Rows, encoding: Encoding, most_boxes: int, seed: int) -> Plan:
    # Pruning puts its own price on a box, in outliers rejected, which is the better measure.
    priced = len(outliers) < pruning.FEWEST_OUTLIERS
    counts, narrowing = {}, {}
    for code, members, whole in _by_class(rows, encoding):
        narrowing[code], groups = group_spreads(members, whole)
        narrowed = replace(whole, spread=whole.spread * narrowing[code])
        allowed = range(min(groups, most_boxes), most_boxes + 1)
        counts[code] = counting.count_boxes(members, narrowed, allowed, seed, priced=priced)
    return Plan(counts, narrowing, outliers, encoding, seed)


def _by_class(rows: Rows, encoding: Encoding) -> list[tuple[int, Rows, Encoding]]:
    """Each class's code, its rows, and the encoding with the class's own spread."""
    codes = np.unique(rows.classes).tolist()
    if len(codes) == 1:
        return [(codes[0], rows, encoding)]
    classes = []
    for code in codes:
        members = rows[rows.classes == code]
        squares = (members.numbers - column_means(members.numbers, 0.0)) ** 2
        own = (1 - _SHARED_SPREAD) * len(members) / (len(members) + _BORROWED_ROWS)
        spread = own * np.sqrt(column_means(squares, 0.0)) + (1 - own) * encoding.spread
        classes.append((code, members, replace(encoding, spread=spread)))
    return classes
