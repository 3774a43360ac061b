"""From training rows to calibrated boxes, for one class or several."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from rulebox.learn.arrays import place_in_class
from rulebox.learn.boxes.coverage import Refit, calibrate
from rulebox.learn.boxes.encoding import Rows
from rulebox.learn.boxes.fitting import Plan, make_plan
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.learn.boxes.pruning import FEWEST_OUTLIERS
from rulebox.learn.boxes.rounding import (
    accepted_once_rounded,
    kept_from_negatives,
    rounded,
    written,
)
from rulebox.learn.boxes.sampling import draw_sample
from rulebox.learn.calibration import deal_folds, estimate_coverage, rows_needed, shortfall_notes
from rulebox.learn.parameters import Settings
from rulebox.learn.training import Learned, Training
from rulebox.rules import Box, listed

# Boxes are fitted to this many rows of a class at most. Further rows only calibrate them.
_MOST_TO_FIT = 10_000
# Boxes may accept this much less of their own rows than the folds did of held-out ones.
_MOST_SHORTFALL = 0.05


def learn_boxes(training: Training, settings: Settings) -> Learned:
    sample = draw_sample(training, settings, np.random.default_rng(settings.seed))
    rows, encoding, coverage = sample.rows, sample.encoding, settings.coverage
    to_fit = rows.usable.copy()
    to_fit[rows.usable] = place_in_class(rows.classes[rows.usable]) < _MOST_TO_FIT
    fitted = rows[to_fit]

    plan = make_plan(fitted, sample.outliers, encoding, settings.max_rules, settings.seed)
    boxes = plan.fit(fitted)
    folds = [Refit(plan.fit(fitted[f.train]), fitted[f.held]) for f in deal_folds(fitted.classes)]
    folds.append(Refit(boxes, rows[~to_fit]))
    growth, accepted = calibrate(folds, coverage, encoding)
    # Where classes cannot be told apart, tuning drifts, and the folds say little of these boxes.
    inside = accepted_once_rounded(boxes, growth, encoding, fitted)
    if accepted.size and inside.mean() < accepted.mean() - _MOST_SHORTFALL:
        growth, _ = calibrate([Refit(boxes, rows)], coverage, encoding)
    boxes = _by_support(rounded(boxes, growth, encoding), fitted)
    if len(rows) >= rows_needed(coverage):
        boxes = kept_from_negatives(boxes, encoding)

    regions = written(boxes, encoding, training.given_names)
    held_out = np.concatenate([fold.held_out.classes for fold in folds])
    estimate = estimate_coverage(coverage, accepted, training.labels, held_out)
    return Learned(
        [(training.classes[code], box) for code, box in zip(boxes.classes, regions, strict=True)],
        coverage=estimate if accepted.size else None,
        notes=(
            *sample.notes,
            *_pruning_notes(plan, regions),
            *shortfall_notes(len(accepted), coverage),
        ),
        set_aside=sample.set_aside,
    )


def _by_support(boxes: GrowingBoxes, rows: Rows) -> GrowingBoxes:
    """Each class's boxes, largest first, less any that adds no row to those before it."""
    inside = (boxes.entries(rows) <= 0) & (boxes.classes[:, None] == rows.classes)
    order = np.lexsort((-inside.sum(axis=1), boxes.classes))
    held = np.logical_or.accumulate(inside[order]).sum(axis=1)
    leads = np.diff(boxes.classes[order], prepend=-1) > 0
    return boxes[order[leads | (np.diff(held, prepend=0) > 0)]]


def _pruning_notes(plan: Plan, regions: Sequence[Box]) -> tuple[str, ...]:
    if len(plan.outliers) and not plan.prunes:
        return (f"No condition was dropped: that needs {FEWEST_OUTLIERS} known outliers.",)
    uses = Counter(condition.feature for box in regions for condition in box.conditions)
    notes = []
    if unused := sorted(name for name in plan.encoding.names if not uses[name]):
        notes.append(
            f"No rule checks {listed(unused)}, which did not help to reject the known outliers. "
            "A fault that shows only there will pass."
        )
    if partly := sorted(name for name in plan.encoding.names if 0 < uses[name] < len(regions)):
        notes.append(
            f"Only some rules check {listed(partly)}. The others accept any value there, unless "
            "you give the column a limit."
        )
    return tuple(notes)
