"""The time of each row, from whatever sortable values a program holds."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.rules.errors import InputError

# Text that starts with a day or a month does not sort into time order.
_UNSORTED_DATE = re.compile(r"(\d{1,2}|[A-Za-z]{3,9})[-/. ]+\w+[-/., ]+\d{2,4}\b")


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
