"""How much of each class a classifier rejects when it is trained without that class."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from rulebox.learn.arrays import Positions
from rulebox.rules import Columns, InputError, Value

# These bound the cost: with more classes several leave together, and more rows are thinned.
_MOST_FITS = 5
_MOST_ROWS_PER_CLASS = 2_000


@dataclass(frozen=True)
class LeftOut:
    label: Value
    rows: int
    rejected: int


def left_out_rejections(
    classifier: Any,
    columns: Columns,
    labels: NDArray[Any],
    progress: Callable[[int, int], None] = lambda done, total: None,
    times: NDArray[Any] | None = None,
) -> list[LeftOut]:
    """Refit without each class. A class is omitted if the others cannot be learned alone."""
    classes, codes = np.unique(labels, return_inverse=True)
    kept = np.sort(
        np.concatenate([_thinned(np.flatnonzero(codes == c)) for c in range(len(classes))])
    )
    columns, labels, codes = columns.take(kept), labels[kept], codes[kept]
    fits = min(len(classes), _MOST_FITS)
    tried, rejected = np.zeros((2, len(kept)), dtype=bool)
    for turn in range(fits):
        absent = codes % fits == turn
        with suppress(InputError):
            time = None if times is None else times[kept[~absent]]
            without = clone(classifier).fit(columns.take(~absent), labels[~absent], time=time)
            rejected[absent] = ~without.rules_.accepts(columns.take(absent))
            tried |= absent
        progress(turn + 1, fits)
    return [
        LeftOut(label, int(rows.sum()), int(rejected[rows].sum()))
        for code, label in enumerate(classes.tolist())
        if (rows := tried & (codes == code)).any()
    ]


def _thinned(rows: Positions) -> Positions:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ROWS_PER_CLASS), dtype=np.intp)]
