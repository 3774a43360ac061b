"""Rows that are copies of one another, as a join or a repeated export leaves them.

A row that is held out while its copy trains is no test, and the rules come out too tight. But in a
table of counts or categories rows repeat by chance, future rows will too, and all of them count.
Such a table also has many rows that differ in just one column, which is how it is told apart.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rulebox.learn.arrays import Mask, Positions
from rulebox.learn.training import Learned, Training
from rulebox.measure.statistics import row_hashes

# A row that occurs more often is a usual state of the process, and keeps its weight.
_MOST_COPIES = 20
# Fewer copies, or more distinct rows, leave the coverage as it is.
_LEAST_SHARE = 0.02
_MOST_DISTINCT = 50_000


def learn_without_copies(learn: Callable[[Training], Learned], training: Training) -> Learned:
    original = _originals(training)
    kept = np.flatnonzero(original == np.arange(len(original)))
    if len(kept) == len(original):
        return learn(training)
    learned = learn(training.take(kept))
    if (set_aside := learned.set_aside) is not None:
        set_aside = np.flatnonzero(np.isin(original, kept[set_aside]))
    note = (
        f"Exact copies of other training rows were counted once, which leaves {len(kept):,} of "
        f"the {len(original):,} rows."
    )
    return replace(learned, notes=(note, *learned.notes), set_aside=set_aside)


def _originals(training: Training) -> Positions:
    """For each row, the position of the row that it copies, or else its own."""
    columns, own = training.columns, np.arange(len(training.codes))
    if len(np.unique(row_hashes(columns.take(slice(2 * _MOST_DISTINCT))))) > _MOST_DISTINCT:
        return own
    hashes = row_hashes(columns) + training.codes.astype(np.uint64)
    _, first, group, counts = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) > (1 - _LEAST_SHARE) * len(own):
        return own
    copied = (counts > 1) & (counts <= _MOST_COPIES) & ~_has_neighbour(training, first)
    if 2 * copied.sum() <= (counts > 1).sum():
        return own
    return np.where(copied[group], first[group], own)


def _has_neighbour(training: Training, rows: Positions) -> Mask:
    """Whether another of the rows has the same class, and differs in only one column."""
    table = training.columns.take(rows)
    factors = np.random.default_rng(0).integers(2**62, size=len(table.names), dtype=np.uint64)
    parts = [
        row_hashes(table.select([name])) * (2 * factor + np.uint64(1))
        for name, factor in zip(table.names, factors, strict=True)
    ]
    whole = sum(parts, training.codes[rows].astype(np.uint64))
    found = np.zeros(len(rows), dtype=bool)
    for part in parts:
        _, group, counts = np.unique(whole - part, return_inverse=True, return_counts=True)
        found |= counts[group] > 1
    return found
