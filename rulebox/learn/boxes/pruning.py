"""Dropping the conditions and boxes of a detector that do not help it to reject its rivals."""

from dataclasses import replace

import numpy as np

from rulebox.learn.arrays import Floats, Mask
from rulebox.learn.boxes.encoding import Encoding, Rows
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.learn.boxes.rivals import FAR, Batch, Contest, confusion

# Fewer known outliers say too little about which conditions matter.
FEWEST_OUTLIERS = 10
# A condition must add about this much to the area under the ROC curve.
_PRICE = 0.0001
_BATCH_ROWS = 400
_GRID = np.linspace(-4, 10, 57)


def pruned(boxes: GrowingBoxes, contest: Contest, random: np.random.Generator) -> GrowingBoxes:
    """A condition goes with both its bounds, and each box keeps one on a number column."""
    batch = contest.draw(_BATCH_ROWS, random)
    encoding = contest.encoding
    entries = np.clip(boxes.entries(batch.rows), -FAR, FAR)
    loss = _Loss(batch, entries.min(axis=0))
    kept = np.zeros((len(boxes), len(encoding.names)), dtype=bool)
    is_number = np.isin(encoding.names, encoding.numbers)
    # Small boxes first, while the large ones still stand as they were tuned.
    order = np.argsort(np.bincount(entries.argmin(axis=0)[: batch.owned], minlength=len(boxes)))
    for box in order:
        entries[box] = FAR
        by_column = _column_entries(boxes[box : box + 1], batch.rows, encoding)
        kept[box] = _working_columns(by_column, entries.min(axis=0), loss, is_number)
        entries[box] = by_column[:, kept[box]].max(axis=1)
    for box in order[:-1]:
        without = np.delete(entries, box, axis=0).min(axis=0)
        if (loss(without) - loss(entries.min(axis=0))).sum() < _PRICE * kept[box].sum():
            kept[box], entries[box] = False, FAR
    return _opened(boxes, kept, encoding)[np.flatnonzero(kept.any(axis=1))]


class _Loss:
    """Each row's part in the loss if it alone entered at another growth."""

    def __init__(self, batch: Batch, entries: Floats) -> None:
        self._owned = batch.owned
        self._weights = batch.weights[batch.owned :]
        own, rivals = np.split(entries, [batch.owned])
        self._of_own = confusion(_GRID[:, None], rivals)[0] @ self._weights / len(own)
        self._of_rival = confusion(own, _GRID[:, None])[0].mean(axis=1)

    def __call__(self, entries: Floats) -> Floats:
        own = np.interp(entries[: self._owned], _GRID, self._of_own)
        rivals = np.interp(entries[self._owned :], _GRID, self._of_rival)
        return np.concatenate([own, rivals * self._weights])


def _column_entries(box: GrowingBoxes, rows: Rows, encoding: Encoding) -> Floats:
    """The growth at which each row meets one box's condition on each column."""
    entries = np.full((len(rows), len(encoding.names)), -FAR)
    excess = (rows.sides - box.base) / box.scale
    entries[:, np.isin(encoding.names, encoding.numbers)] = np.maximum(*np.hsplit(excess, 2))
    levelled = np.isin(encoding.names, list(encoding.levels))
    entries[:, levelled] = np.maximum(entries[:, levelled], box.level_entry[0, rows.levels])
    return np.asarray(np.clip(entries, -FAR, FAR))


def _working_columns(by_column: Floats, others: Floats, loss: _Loss, is_number: Mask) -> Mask:
    """Drop the cheapest condition, or the cheapest tenth of many, until each pays its way."""
    kept = np.arange(by_column.shape[1])
    while len(kept) > 1:
        entries = by_column[:, kept]
        next_last, last = np.minimum(np.partition(entries, -2, axis=1)[:, -2:].T, others)
        costs = np.bincount(entries.argmax(axis=1), loss(next_last) - loss(last), len(kept))
        if is_number.any():
            costs[np.where(is_number[kept], costs, -np.inf).argmax()] = np.inf
        cheapest = np.argsort(costs, kind="stable")[: max(1, len(kept) // 10)]
        if costs[cheapest[0]] >= _PRICE:
            break
        kept = np.delete(kept, cheapest[costs[cheapest] < _PRICE])
    return np.isin(np.arange(by_column.shape[1]), kept)


def _opened(boxes: GrowingBoxes, kept: Mask, encoding: Encoding) -> GrowingBoxes:
    bounded = np.tile(kept[:, np.isin(encoding.names, encoding.numbers)], 2)
    level_entry = boxes.level_entry.copy()
    level_entry[:, encoding.other_level] = -np.inf
    # A limit brings its condition back, which must not admit more missing values than before.
    limited = np.compress(np.isfinite(encoding.limit).reshape(2, -1).any(axis=0), encoding.numbers)
    for name, span in encoding.level_slices.items():
        if name not in limited:
            level_entry[~kept[:, encoding.names.index(name)], span] = -np.inf
    return replace(boxes, base=np.where(bounded, boxes.base, np.inf), level_entry=level_entry)
