"""From the arrays and frames that a caller passes to the batches that a `Tally` counts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.files.tables.reader import Rows
from rulebox.report.sampling import taken
from rulebox.rules.columns import Columns
from rulebox.rules.errors import InputError
from rulebox.rules.frames import columns_for
from rulebox.rules.regions import Value
from rulebox.rules.ruleset import RuleSet

_BATCH_ROWS = 100_000


def given_rows(
    rules: RuleSet, X: Any, y: Any, groups: Any, predictions: Any
) -> Iterator[Rows] | None:
    if X is None:
        if any(each is not None for each in (y, groups, predictions)):
            raise InputError("y, groups and predictions describe the rows of X; pass X too")
        return None
    columns = _features(rules, X)
    rows = Rows(
        columns,
        np.arange(columns.rows),
        labels=_per_row("y", y, columns.rows),
        predictions=_per_row("predictions", predictions, columns.rows),
        ids=None if columns.index is None else columns.index.to_numpy(),
        groups=_per_row("groups", groups, columns.rows),
    )
    starts = range(0, columns.rows, _BATCH_ROWS)
    return (taken(rows, slice(start, start + _BATCH_ROWS)) for start in starts)


def _features(rules: RuleSet, X: Any) -> Columns:
    """With the unused features too where possible, since the training hash covers them."""
    try:
        return columns_for(rules, X, rules.features)
    except InputError:
        return columns_for(rules, X)


def _per_row(name: str, values: Any, rows: int) -> NDArray[np.object_] | None:
    """Plain Python values, with None for those that are missing."""
    if values is None:
        return None
    array = np.asarray(values, dtype=object)
    if array.shape != (rows,):
        raise InputError(
            f"{name} must hold one value for each of the {rows:,} rows of X, "
            f"but its shape is {array.shape}"
        )
    return np.array([_plain(value) for value in array.tolist()], dtype=object)


def _plain(value: Any) -> Value | None:
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or type(value).__name__ == "NAType" or value != value or value == "":
        return None
    # A date or an interval, say, which can still name a group.
    return value if isinstance(value, Value) else str(value)
