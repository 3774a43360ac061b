"""Which training rows are held out, for the search and for calibration."""

import numpy as np

from rulebox.learn.arrays import Positions
from rulebox.learn.boxes.encoding import Rows
from rulebox.learn.calibration import FOLDS, Fold, numbered_folds

# A row that makes up more of the table than this is sure to be met again.
_COMMON_SHARE = 0.05


def held_out_folds(rows: Rows, enough: int, random: np.random.Generator) -> list[Fold]:
    """Training and held-out positions in random order, of as many folds as hold out ``enough``."""
    if len(rows) < 2:
        return []
    order = random.permutation(len(rows))
    folds = []
    for train, held in numbered_folds(_groups(rows[order]) % FOLDS):
        folds.append(Fold(order[train], order[held][:enough]))
        enough -= len(held)
        if enough <= 0:
            break
    return folds


def _groups(rows: Rows) -> Positions:
    """Number the rows, giving copies one number: a copy left in training would vouch for them."""
    keys = np.ascontiguousarray(np.hstack([rows.numbers + 0.0, rows.levels]))
    _, first, kind, copies = np.unique(
        keys.view(f"V{keys[0].nbytes}")[:, 0],
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    common = copies[kind] > _COMMON_SHARE * len(rows)
    leaders = np.where(common, np.arange(len(rows)), first[kind])
    return np.unique(leaders, return_inverse=True)[1]
