"""numpy's types and arrays, rebuilt from checked parts. numpy's own unpickling trusts its input."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.convert import Record

_TYPE_CODE = re.compile(r"([biufcmMSUVO])(\d{1,9})")
_MOST_AXES = 32
_MOST_FIELDS = 64
_HOLDS_OBJECTS = 1


def build_dtype(record: Record) -> np.dtype[Any] | Record:
    """Types that no model needs, such as dates, become opaque bytes of the same size."""
    match record.arguments, record.state:
        case (str(code), *_), (_, "<" | ">" | "|" as order, _, _, fields, _, _, int(flags), *_):
            parsed = _TYPE_CODE.fullmatch(code)
        case (Record("numpy.record"), *_), (
            _,
            "|" as order,
            _,
            _,
            fields,
            int(size),
            _,
            int(flags),
            *_,
        ):
            parsed = _TYPE_CODE.fullmatch(f"V{size}")
        case _:
            parsed = None
    if parsed is None:
        raise ValueError("an array has no valid type")
    kind, length = parsed.groups()
    if kind == "O":
        return np.dtype(object)
    if kind in "biufU":
        return np.dtype(order + code)
    if flags & _HOLDS_OBJECTS or not int(length):
        return record
    return _structure(fields, int(length)) or np.dtype(f"V{length}")


def _structure(fields: object, size: int) -> np.dtype[Any] | None:
    """A row of named numbers, such as a tree's node. A field that is an array is left out."""
    if not isinstance(fields, dict) or len(fields) > _MOST_FIELDS:
        return None
    layout: Any = {"names": [], "formats": [], "offsets": [], "itemsize": size}
    for name, entry in fields.items():
        match name, entry:
            case str(), (np.dtype(kind="b" | "i" | "u" | "f") as dtype, int(offset)):
                layout["names"].append(name)
                layout["formats"].append(dtype)
                layout["offsets"].append(offset)
            case str(), (np.dtype(kind="V"), int()):
                continue
            case _:
                return None
    structure: np.dtype[Any] = np.dtype(layout)
    return structure


def count_of(shape: object) -> int:
    if (
        not isinstance(shape, tuple)
        or len(shape) > _MOST_AXES
        or not all(type(length) is int and 0 <= length < 2**63 for length in shape)
    ):
        raise ValueError("an array has no valid shape")
    return int(math.prod(shape))


def build_array(
    content: object,
    dtype: np.dtype[Any],
    shape: Any,
    fortran: bool,
    charge: Callable[[int], None] = lambda _: None,
) -> NDArray[Any]:
    """An array over ``content``, which must fill the shape exactly."""
    count = count_of(shape)
    if dtype.hasobject and isinstance(content, list) and len(content) == count:
        charge(count)
        # Objects are listed row by row, whatever their order in memory was.
        return np.fromiter(content, dtype=object, count=count).reshape(shape)
    if dtype.hasobject or not isinstance(content, bytes) or len(content) != count * dtype.itemsize:
        raise ValueError("an array's contents do not match its shape")
    if not dtype.itemsize:
        raise ValueError("an array has no valid type")
    if dtype.kind == "U":
        charge(len(content))
        # numpy does not check characters; decoding does.
        content.decode("utf-32-be" if dtype.str[0] == ">" else "utf-32-le", "surrogatepass")
    return np.frombuffer(content, dtype).reshape(shape, order="F" if fortran else "C")
