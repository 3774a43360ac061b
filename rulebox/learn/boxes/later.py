"""What changes for boxes when rows have times: later folds, and room for the columns that move."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulebox.learn.arrays import Floats, Mask
from rulebox.learn.boxes.coverage import Refit
from rulebox.learn.boxes.encoding import Encoding
from rulebox.learn.boxes.fitting import Plan
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.learn.boxes.sampling import Sample
from rulebox.learn.boxes.shaping import stretches
from rulebox.learn.timing.blocks import folds_among
from rulebox.learn.timing.drift import room_for_chance, room_for_drift
from rulebox.learn.training import Training

# A column that needs more room than this moves slowly, so a pile of rows on its last value is
# only a place where it lingered.
_STEADY = 1.1


def later_refits(plan: Plan, training: Training, sample: Sample, to_fit: Mask) -> list[Refit]:
    """Boxes for each later block, and then the final ones, which hold nothing out."""
    rows = sample.rows
    splits = [
        (rows[train[to_fit[train]]], rows[held])
        for train, held in folds_among(training, sample.positions)
        if to_fit[train].any()
    ]
    splits.append((rows[to_fit], rows[:0]))
    drift = np.tile(room_for_drift(training, sample.encoding.numbers), 2)
    folds = [Refit(_widened(plan.fit(own), drift), own, held) for own, held in splits]
    episodes = _room_for_episodes(folds, plan.settings.coverage)
    return [replace(fold, boxes=_widened(fold.boxes, episodes)) for fold in folds]


def with_room_for_chance(
    boxes: GrowingBoxes, training: Training, encoding: Encoding, coverage: float
) -> GrowingBoxes:
    return _widened(boxes, np.tile(room_for_chance(training, encoding.numbers, coverage), 2))


def with_lasting_walls(encoding: Encoding, training: Training, coverage: float) -> Encoding:
    names = encoding.numbers
    room = room_for_drift(training, names) * room_for_chance(training, names, coverage)
    # Zero and the two ends of a flag are walls however slowly the column moves.
    lasting = np.tile(room <= _STEADY, 2) | np.isin(encoding.wall, (0, 1))
    return replace(encoding, wall=np.where(lasting, encoding.wall, np.inf))


def _room_for_episodes(folds: Sequence[Refit], coverage: float) -> Floats | float:
    """One sensor's excursion lasts many rows, and would otherwise set the growth of them all."""
    entries = []
    for fold in folds:
        rows = fold.held_out[fold.held_out.usable]
        nearest = fold.boxes[fold.boxes.entries(rows).argmin(axis=0)]
        entries.append((rows.sides - nearest.base) / nearest.scale)
    together = np.vstack(entries)
    return stretches(together, coverage) if together.size else 1.0


def _widened(boxes: GrowingBoxes, room: Floats | float) -> GrowingBoxes:
    return replace(boxes, scale=boxes.scale * room)
