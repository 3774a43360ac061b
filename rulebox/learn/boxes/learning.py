"""From training rows to calibrated boxes, for one class or several."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from rulebox.learn.boxes import screening
from rulebox.learn.boxes.cells import ROWS_PER_CELL, coordinates, partitions
from rulebox.learn.boxes.coverage import Fold, calibrate
from rulebox.learn.boxes.encoding import Positions, Rows, learn_encoding
from rulebox.learn.boxes.growing import GrowingBoxes, joined
from rulebox.learn.boxes.rounding import rounded, written
from rulebox.learn.boxes.shaping import cell_boxes
from rulebox.learn.calibration import estimate_coverage, shortfall_notes
from rulebox.learn.training import Learned, Training


@dataclass(frozen=True)
class Settings:
    coverage: float
    most_boxes: int
    contamination: float
    limits: Any
    random_state: Any


def learn_boxes(training: Training, n_boxed: int, settings: Settings) -> tuple[Learned, Positions]:
    random = check_random_state(settings.random_state)
    known = training.codes < n_boxed
    limits = screening.side_limits(settings.limits, training.columns)
    columns, notes = screening.without_identifiers(training.columns, settings.coverage)
    limit = screening.limit_of_sides(limits, columns)
    usable = ~screening.wild_rows(columns, training.codes) & ~screening.beyond_limits(
        columns, limit
    )
    encoding = learn_encoding(columns, usable & known, limit)
    rows = encoding.encode(columns, training.codes, usable)[known]

    def fit(rows: Rows) -> GrowingBoxes:
        parts = []
        for code in np.unique(rows.classes[rows.usable]):
            own = rows[rows.usable & (rows.classes == code)]
            count = max(1, min(settings.most_boxes, 3, len(own) // (3 * ROWS_PER_CELL)))
            *_, cells = islice(partitions(coordinates(own, encoding)), count)
            parts.append(cell_boxes(own, cells, encoding))
        return joined(parts)

    fold = random.permutation(len(rows)) % 5
    boxes = fit(rows)
    folds = [
        Fold(fit(rows[fold != at]) if rows.usable[fold != at].any() else boxes, rows[fold == at])
        for at in np.unique(fold)
    ]
    growth, accepted = calibrate(folds, settings.coverage, encoding)
    codes = np.concatenate([fold.held_out.classes for fold in folds])
    labels = [training.classes[code] for code in boxes.classes]
    learned = Learned(
        list(zip(labels, written(rounded(boxes, growth, encoding), encoding), strict=True)),
        coverage=estimate_coverage(
            settings.coverage, accepted, training.classes if n_boxed > 1 else (), codes
        ),
        notes=(*notes, *shortfall_notes(len(rows), settings.coverage)),
    )
    return learned, np.empty(0, dtype=np.intp)
