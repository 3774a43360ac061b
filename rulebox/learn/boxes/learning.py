"""From training rows to calibrated boxes, for one class or several."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from rulebox.learn.arrays import Positions, place_in_class
from rulebox.learn.boxes.coverage import Refit, calibrate
from rulebox.learn.boxes.encoding import Rows
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.learn.boxes.later import later_refits, with_lasting_walls, with_room_for_chance
from rulebox.learn.boxes.planning import make_plan
from rulebox.learn.boxes.rounding import tightened, written
from rulebox.learn.boxes.sampling import draw_sample
from rulebox.learn.calibration import deal_folds, estimate_coverage, shortfall_notes
from rulebox.learn.parameters import Settings
from rulebox.learn.training import Learned, Training
from rulebox.rules import Box, listed

# Boxes are fitted to this many rows of a class at most. Further rows only calibrate them.
_MOST_TO_FIT = 10_000
# The rows are cut anew, into fewer cells, if more than this share lose the box made for them.
_MOST_ORPHANS = 0.05
_ENOUGH_TO_COUNT = 2_000


def learn_boxes(training: Training, settings: Settings) -> Learned:
    sample = draw_sample(training, settings, np.random.default_rng(settings.seed))
    rows, encoding, coverage = sample.rows, sample.encoding, settings.coverage
    to_fit = rows.usable.copy()
    to_fit[rows.usable] = place_in_class(rows.classes[rows.usable]) < _MOST_TO_FIT
    fitted = rows[to_fit]

    plan = make_plan(fitted, sample.outliers, encoding, settings)
    while True:
        if training.times is None:
            splits = [(fitted[train], fitted[held]) for train, held in deal_folds(fitted.classes)]
            splits.append((fitted, rows[~to_fit]))
            folds = [Refit(plan.fit(own), own, held) for own, held in splits]
        else:
            folds = later_refits(plan, training, sample, to_fit)
            encoding = with_lasting_walls(sample.encoding, training, coverage)
        growth, accepted = calibrate(folds, coverage, encoding)
        boxes = folds[-1].boxes
        if growth > 0:
            boxes = with_room_for_chance(boxes, training, encoding, coverage)
        boxes, margins = tightened(boxes, growth, encoding)
        order = _by_support(boxes, fitted)
        # Boxes that others have swallowed still rank their rows, so cannot simply be left out.
        nearest = folds[-1].boxes.entries(fitted[:_ENOUGH_TO_COUNT]).argmin(axis=0)
        if np.mean(~np.isin(nearest, order)) <= _MOST_ORPHANS:
            break
        plan = plan.with_at_most(Counter(boxes.classes[order].tolist()))
    boxes = boxes[order]

    regions = written(boxes, encoding, training.given_names, margins[order])
    held_out = np.concatenate([fold.held_out.classes for fold in folds])
    inside = boxes.first_entry(rows) <= 0
    estimate = estimate_coverage(coverage, accepted, training.labels, held_out, inside)
    return Learned(
        [(training.classes[code], box) for code, box in zip(boxes.classes, regions, strict=True)],
        coverage=estimate if accepted.size else None,
        notes=(
            *sample.notes,
            *_unchecked_notes(encoding.names, regions),
            *shortfall_notes(len(accepted), coverage),
        ),
        set_aside=sample.set_aside,
    )


def _by_support(boxes: GrowingBoxes, rows: Rows) -> Positions:
    """Each class's boxes, largest first, less any that adds no row to those before it."""
    inside = (boxes.entries(rows) <= 0) & (boxes.classes[:, None] == rows.classes)
    order = np.lexsort((-inside.sum(axis=1), boxes.classes))
    held = np.logical_or.accumulate(inside[order]).sum(axis=1)
    leads = np.diff(boxes.classes[order], prepend=-1) > 0
    return np.asarray(order[leads | (np.diff(held, prepend=0) > 0)])


def _unchecked_notes(names: Sequence[str], regions: Sequence[Box]) -> tuple[str, ...]:
    uses = Counter(condition.feature for box in regions for condition in box.conditions)
    notes = []
    if unused := sorted(name for name in names if not uses[name]):
        notes.append(
            f"To keep to the most conditions allowed, no rule checks {listed(unused)}. "
            "A fault that shows only there will pass."
        )
    if partly := sorted(name for name in names if 0 < uses[name] < len(regions)):
        notes.append(
            f"Only some rules check {listed(partly)}. The others accept any value there, unless "
            "you give the column a limit."
        )
    return tuple(notes)
