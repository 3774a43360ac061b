"""Rows with their labels, groups and times: from a caller's arrays, and as a random sample."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns, columns_for, given_times, plain_values
from rulebox.engine.evaluator import evaluator
from rulebox.rules import InputError, RuleSet, Value, counted, number_text, value_text

_BATCH_ROWS = 100_000
# Text that starts with a day or a month does not sort into time order.
_UNSORTED_DATE = re.compile(r"(\d{1,2}|[A-Za-z]{3,9})[-/. ]+\w+[-/., ]+\d{2,4}\b")


@dataclass(frozen=True)
class Rows:
    """Rows for a rule set, with ``columns`` under the rules' own names and in their types.

    ``positions`` count from 0 in the table. The other arrays hold Python values, with None for an
    empty cell. ``labels`` and ``predictions`` take the type of the rules' labels wherever they can,
    and are otherwise text. ``ids`` are text. ``groups`` has a column for each that was named, of
    text or of numbers. ``times`` are as `read_times` gives them. ``scores`` are numbers, as
    are the labels and predictions of a regressor.
    """

    columns: Columns
    positions: NDArray[np.int64]
    labels: NDArray[np.object_] | None = None
    predictions: NDArray[np.object_] | None = None
    ids: NDArray[np.object_] | None = None
    groups: NDArray[np.object_] | None = None
    times: NDArray[Any] | None = None
    scores: NDArray[np.object_] | None = None

    def take(self, at: NDArray[Any] | slice) -> "Rows":
        """The rows picked by a mask, by positions or by a slice."""
        beside = {name: array[at] for name, array in self._beside_columns().items()}
        return Rows(self.columns.take(at), **beside)

    @classmethod
    def concatenate(cls, parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        tables = [part.columns for part in parts]
        columns = Columns(_join([table.arrays for table in tables]), sum(map(len, tables)))
        return cls(columns, **_join([part._beside_columns() for part in parts]))

    def _beside_columns(self) -> dict[str, NDArray[Any]]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}


def _join(parts: Sequence[Mapping[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def array_batches(
    rules: RuleSet, X: Any, y: Any, groups: Any, predictions: Any, time: Any = None
) -> Iterator[Rows] | None:
    """A caller's arrays as batches of rows, or None if there are no rows."""
    if X is None:
        if any(each is not None for each in (y, groups, predictions, time)):
            raise InputError("y, groups, predictions and time describe the rows of X; pass X too")
        return None
    columns = all_columns(rules, X)
    times = None if time is None else as_times(time, columns.rows)
    if times is not None and rules.windows:
        columns = evaluator(rules).add_windows(columns, [times])
    elif times is None and (own := given_times(rules, X)):
        order, times = evaluator(rules).order(columns, own), np.full(columns.rows, np.nan)
        times[order.positions] = order.places
    rows = Rows(
        columns,
        np.arange(columns.rows),
        labels=_per_row("y", y, columns.rows),
        predictions=_per_row("predictions", predictions, columns.rows),
        ids=None if columns.index is None else columns.index.to_numpy(),
        groups=_groups(groups, columns.rows),
        times=times,
    )
    starts = range(0, columns.rows, _BATCH_ROWS)
    return (rows.take(slice(start, start + _BATCH_ROWS)) for start in starts)


def group_columns(groups: Any) -> dict[str, Any]:
    """The group columns by name, from one column or from a frame or mapping of several."""
    if isinstance(groups, Mapping) or hasattr(groups, "columns"):
        return {str(name): groups[name] for name in getattr(groups, "columns", groups)}
    if groups is None:
        return {}
    return {str(getattr(groups, "name", None) or "Group"): groups}


def _groups(groups: Any, rows: int) -> NDArray[np.object_] | None:
    columns: list[Any] = [_per_row("groups", c, rows) for c in group_columns(groups).values()]
    return np.column_stack(columns) if columns else None


def all_columns(rules: RuleSet, X: Any) -> Columns:
    """The rules' columns, with the unused ones if ``X`` has them: the data hash covers those."""
    try:
        return columns_for(rules, X, rules.column_features)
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
    # A date or an interval, say, can still name a group.
    plain = [v if isinstance(v, Value | None) else str(v) for v in plain_values(array)]
    return np.array(plain, dtype=object)


class Reservoir:
    """Keeps the ``most`` rows with the smallest random keys, so any first few are a sample too."""

    def __init__(self, most: int) -> None:
        self.seen = 0
        self._most = most
        self._keys = np.empty(0)
        self._kept: list[Rows] = []

    @property
    def rows(self) -> Rows:
        return self._kept[0]

    def offer(self, rows: Rows, keys: NDArray[np.float64], among: NDArray[np.intp]) -> None:
        """Consider the rows at the positions ``among``. ``keys`` has one entry for every row."""
        self.seen += len(among)
        if len(self._keys) == self._most:
            among = among[keys[among] < self._keys[-1]]
        if len(among):
            among = among[np.argsort(keys[among])[: self._most]]
            together = np.concatenate([self._keys, keys[among]])
            order = np.argsort(together)[: self._most]
            self._keys = together[order]
            self._kept = [Rows.concatenate([*self._kept, rows.take(among)]).take(order)]


def as_times(time: Any, rows: int) -> NDArray[Any]:
    """datetime64[us] in UTC, float64, or text that sorts. Missing is NaT or NaN."""
    import pyarrow as pa

    if np.shape(time) != (rows,):
        raise InputError(f"time must hold one value for each of the {rows:,} rows of X")
    if str(getattr(time, "dtype", "")).startswith("period"):
        time = getattr(time, "dt", time).start_time
    values = np.asarray(time)
    if values.dtype.kind == "M":
        return values.astype("datetime64[us]")
    try:
        given = pa.array(values, from_pandas=True)
        if pa.types.is_string(given.type):
            return _from_text(given)
        if pa.types.is_timestamp(given.type) or given.type in (pa.date32(), pa.date64(), pa.null()):
            return np.asarray(given.cast(pa.timestamp("us"), safe=False))
        if pa.types.is_temporal(given.type):
            given = given.cast(f"int{given.type.bit_width}")
        return np.asarray(given.cast(pa.float64(), safe=False))
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"time must hold dates, timestamps or numbers: {error}") from None


def group_label(values: Sequence[Value]) -> Value:
    """The name of a machine, from its value in each column that names it."""
    return values[0] if len(values) == 1 else " / ".join(map(value_text, values))


def time_text(time: Any) -> str:
    """One of the values that `as_times` gives, in as few digits as it needs."""
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time, "auto")).replace("T", " ")
    return str(time) if isinstance(time, str) else number_text(time)


def ties_text(times: NDArray[Any], machine: Mapping[str, object]) -> str:
    """Name the first of the ``times`` that an earlier row of the same series has too."""
    whose = "".join(f" for {name} {value!r}" for name, value in machine.items())
    return (
        f"{counted(len(times), 'row has', 'rows have')} the time of another, such as "
        f"{time_text(times[0])}{whose}, and tied times have no order"
    )


def _from_text(given: Any) -> NDArray[Any]:
    import pyarrow as pa

    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.float64()):
        try:
            return np.asarray(given.cast(kind))
        except pa.ArrowInvalid:
            continue
    texts = np.array(given.fill_null("").to_pylist())
    if len(np.unique(np.char.str_len(texts))) > 1 or _UNSORTED_DATE.match(texts[0]):
        raise InputError(
            f"time holds text such as {str(texts[0])!r}, which may not sort in time order; "
            "give dates or timestamps, as pandas.to_datetime does, or numbers"
        )
    return texts
