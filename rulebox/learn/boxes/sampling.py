"""Which training rows the boxes are fitted, tuned and calibrated on."""

from dataclasses import dataclass, replace

import numpy as np

from rulebox.engine.columns import Columns
from rulebox.learn.arrays import Mask, Positions
from rulebox.learn.boxes.encoding import Encoding, Rows, coordinates, learn_encoding
from rulebox.learn.boxes.limits import beyond_limits, limit_notes, limit_of_sides, side_limits
from rulebox.learn.boxes.walls import walls
from rulebox.learn.calibration import thinned
from rulebox.learn.parameters import Settings
from rulebox.learn.screening import (
    excused_rows,
    feature_scales,
    number_names,
    suspect_rows,
    wild_notes,
    wild_rows,
    without_identifiers,
)
from rulebox.learn.training import Training
from rulebox.rules import InputError, listed

_MOST_OUTLIERS = 10_000


@dataclass(frozen=True)
class Sample:
    """``rows`` belong to the classes that get boxes, and come in random order.

    ``positions`` (of ``rows``) and ``set_aside`` count among all the training rows.
    """

    rows: Rows
    positions: Positions
    outliers: Rows
    encoding: Encoding
    set_aside: Positions
    notes: tuple[str, ...]


def draw_sample(training: Training, settings: Settings, random: np.random.Generator) -> Sample:
    codes, coverage = training.codes, settings.coverage
    boxed = codes < len(training.labels)
    limits = side_limits(settings.limits, training.columns.select(training.given_names))
    columns, notes = without_identifiers(training.columns, coverage)
    limit = limit_of_sides(limits, columns)
    beyond = beyond_limits(columns, limit)
    wild = wild_rows(columns, codes) & boxed & ~beyond
    usable = ~(wild | beyond)
    suspect = _suspects(columns, codes, boxed, usable, settings.contamination, random)
    kept = boxed & ~suspect
    _require_every_class(training, kept & usable)

    excused = excused_rows(wild & kept, int(kept.sum()), coverage)
    own = thinned(random.permutation(np.flatnonzero(kept & ~excused)), codes, coverage)
    outliers = random.permutation(np.flatnonzero(~boxed & usable))[:_MOST_OUTLIERS]
    drawn = np.concatenate([own, outliers])
    table = columns.take(drawn)
    encoding = learn_encoding(table, (usable & boxed)[drawn], limit)
    rows = encoding.encode(table, codes[drawn], usable[drawn])
    ordinary = rows[(usable & boxed)[drawn]].sides
    encoding = replace(encoding, wall=walls(ordinary, encoding.whole, coverage))
    notes += wild_notes(wild & kept) + limit_notes(beyond[kept], coverage)
    set_aside = np.flatnonzero(suspect)
    return Sample(rows[: len(own)], own, rows[len(own) :], encoding, set_aside, notes)


def _suspects(
    columns: Columns,
    codes: Positions,
    boxed: Mask,
    usable: Mask,
    share: float,
    random: np.random.Generator,
) -> Mask:
    """Judge by the numbers if there are any: a rare mix of categories would outweigh them."""
    suspect = np.zeros(columns.rows, dtype=bool)
    if share:
        table = columns.select(number_names(columns) or columns.names).take(boxed)
        encoding = learn_encoding(table, usable[boxed])
        points = coordinates(encoding.encode(table, codes[boxed], usable[boxed]), encoding)
        points = points[:, : len(encoding.numbers) or None]
        suspect[boxed] = suspect_rows(points / feature_scales(points), codes[boxed], share, random)
    return suspect


def _require_every_class(training: Training, usable: Mask) -> None:
    counts = np.bincount(training.codes[usable], minlength=len(training.labels))
    if empty := [training.classes[code] for code in np.flatnonzero(counts == 0)]:
        raise InputError(
            f"every training row of {listed(empty)} holds an infinite value or breaks a limit; "
            "correct those values or the limits"
        )
