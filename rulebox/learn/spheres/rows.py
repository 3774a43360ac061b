"""The training rows that Galaxy can be fitted to."""

from dataclasses import dataclass

import numpy as np

from rulebox.learn.arrays import Floats, Mask, Positions
from rulebox.learn.training import Training
from rulebox.rules import MAX_VALUE, InputError, listed


@dataclass(frozen=True)
class CompleteRows:
    """Rows with a number in every column, and their positions among those given to ``fit``."""

    rows: Floats
    codes: Positions
    positions: Positions
    notes: tuple[str, ...]


def complete_rows(training: Training) -> CompleteRows:
    """Refuse category columns, and a class that has no complete row."""
    columns = training.columns
    if categories := [name for name in training.given_names if columns[name].dtype == object]:
        raise InputError(
            "Galaxy measures distances, so it cannot use the categories in "
            f"{listed(categories, most=30)}; leave such columns out (--ignore), turn them into "
            "numbers, or use another method, which takes them as they are"
        )
    rows = columns.numbers()
    present = (rows >= -MAX_VALUE) & (rows <= MAX_VALUE)
    complete = np.asarray(present.all(axis=1))
    for code, label in enumerate(training.labels):
        if not complete[members := training.codes == code].any():
            raise InputError(
                f"every {label!r} row lacks a number in one of "
                f"{_gaps(columns.names, present[members])}, and Galaxy needs complete rows; "
                "leave such columns out (--ignore), fill them in, or use another method"
            )
    positions = np.flatnonzero(complete)
    if complete.all():
        return CompleteRows(rows, training.codes, positions, ())
    note = (
        f"{count_rows(len(rows) - len(positions), 'incomplete')} left out, for a missing or "
        f"infinite value in {_gaps(columns.names, present)}. Spheres reject such rows."
    )
    return CompleteRows(rows[positions], training.codes[positions], positions, (note,))


def count_rows(count: int, kind: str) -> str:
    return f"1 {kind} row was" if count == 1 else f"{count:,} {kind} rows were"


def _gaps(names: tuple[str, ...], present: Mask) -> str:
    """Name the columns with gaps, the emptiest first."""
    gaps = (~present).sum(axis=0)
    return listed(names[at] for at in np.argsort(-gaps, kind="stable") if gaps[at])
