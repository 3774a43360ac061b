"""The rows and columns that spheres are fitted to and calibrated on."""

from dataclasses import dataclass

import numpy as np

from rulebox.engine.columns import Columns
from rulebox.learn.arrays import Floats, Mask, Positions, column_means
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
from rulebox.learn.timing.drift import room_for_drift
from rulebox.learn.training import Training
from rulebox.rules import MAX_VALUE, InputError, Value, listed

_MOST_OUTLIERS = 10_000


@dataclass(frozen=True)
class Rows:
    """``numbers`` is NaN where missing, and ``categories`` holds places in `Sample.categories`.

    A row that is not ``usable`` calibrates, but shapes no sphere. ``positions`` are among all the
    training rows.
    """

    numbers: Floats
    categories: Positions
    codes: Positions
    usable: Mask
    positions: Positions

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, chosen: Positions | Mask) -> "Rows":
        return Rows(*(part[chosen] for part in vars(self).values()))


@dataclass(frozen=True)
class Sample:
    """``rows`` belong to the classes that get spheres, and come in random order.

    ``axes`` names the numbers. ``may_be_missing``, ``least_scales`` and the ``room`` for drift
    have an entry for each.
    """

    rows: Rows
    outliers: Floats
    axes: tuple[str, ...]
    may_be_missing: Mask
    least_scales: Floats
    room: Floats
    categories: dict[str, list[Value | None]]
    set_aside: Positions
    notes: tuple[str, ...]


def draw_sample(training: Training, settings: Settings, random: np.random.Generator) -> Sample:
    codes, normal = training.codes, training.codes < len(training.labels)
    columns, notes = without_identifiers(training.columns, settings.coverage)
    wild = wild_rows(columns, codes) & normal
    axes, gaps, gap_notes = _axes(training, columns, normal & ~wild)
    suspect = np.zeros(columns.rows, dtype=bool)
    if settings.contamination:
        points = np.clip(columns.select(axes).numbers()[normal], -MAX_VALUE, MAX_VALUE)
        points = np.where(np.isnan(points), column_means(points[~wild[normal]], 0.0), points)
        points /= feature_scales(points)
        suspect[normal] = suspect_rows(points, codes[normal], settings.contamination, random)
    kept = normal & ~suspect
    sizes = np.bincount(codes[kept & ~wild], minlength=len(training.labels))
    if empty := [training.classes[code] for code in np.flatnonzero(sizes == 0)]:
        raise InputError(f"every training row of {listed(empty)} holds an infinite value")

    counted = kept & ~excused_rows(wild & kept, int(kept.sum()), settings.coverage)
    drawn = thinned(random.permutation(np.flatnonzero(counted)), codes, settings.coverage)
    table = columns.take(drawn)
    categories, places = _encoded_categories(table)
    numbers = np.ascontiguousarray(table.select(axes).numbers())
    known = random.permutation(np.flatnonzero(~normal))[:_MOST_OUTLIERS]
    tolerances = {name: derived.tolerance for name, derived in training.derived.items()}
    return Sample(
        rows=Rows(numbers, places, codes[drawn], ~wild[drawn], drawn),
        outliers=columns.select(axes).take(known).numbers(),
        axes=axes,
        may_be_missing=gaps,
        least_scales=np.array([tolerances.get(name, 0.0) for name in axes]),
        room=room_for_drift(training, axes),
        categories=categories,
        set_aside=np.flatnonzero(suspect),
        notes=(*notes, *wild_notes(wild & kept), *gap_notes),
    )


def _axes(
    training: Training, columns: Columns, usable: Mask
) -> tuple[tuple[str, ...], Mask, list[str]]:
    """The features of the distance, which of them have gaps, and notes on the gaps."""
    absent = {name: np.isnan(columns[name])[usable] for name in number_names(columns)}
    empty = [name for name, rows in absent.items() if rows.size and rows.all()]
    gappy = {name for name, rows in absent.items() if rows.any()}
    # A column beside its own relation would count twice. It stays where the relation can be absent.
    replaced = {
        derived.explains
        for derived in training.derived.values()
        if derived.explains and gappy.isdisjoint(set(derived.inputs) - {derived.explains})
    }
    # If most columns left, the distance would see little of where a row lies along the relations.
    if 2 * len(replaced) > len(absent.keys() - {*empty, *training.derived}):
        replaced = set()
    axes = tuple(name for name in absent if name not in {*empty, *replaced})
    if not axes:
        raise InputError(
            "spheres measure distances, so they need a column of numbers; use a box method"
        )
    notes = [f"The rules do not use {listed(sorted(empty))}: it has no values."] * bool(empty)
    if optional := sorted(gappy - {*empty, *training.derived}):
        notes.append(
            f"Training rows lack values in {listed(optional)}. A value that is missing there adds "
            "nothing to the distance, and one missing in any other column rejects the row."
        )
    return axes, np.array([name in gappy for name in axes]), notes


def _encoded_categories(table: Columns) -> tuple[dict[str, list[Value | None]], Positions]:
    categories, places = {}, []
    for name in (name for name in table.names if table[name].dtype == object):
        place: dict[Value | None, int] = {}
        places.append([place.setdefault(value, len(place)) for value in table[name].tolist()])
        categories[name] = list(place)
    return categories, np.array(places, dtype=np.intp).reshape(len(places), table.rows).T
