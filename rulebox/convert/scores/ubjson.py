"""Universal Binary JSON, as far as XGBoost writes it. Typed arrays become numpy's."""

from io import BytesIO
from typing import Any

import numpy as np

from rulebox.rules import limits

_NUMBERS = {
    marker.encode(): np.dtype(f">{code}")
    for marker, code in zip("iUIlLdD", ("i1", "u1", "i2", "i4", "i8", "f4", "f8"), strict=True)
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def read_ubjson(content: bytes) -> Any:
    """Raises a ValueError or a LookupError if it is not valid."""
    reader = _Reader(content)
    return reader.value(reader.take(1), 0)


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._stream = BytesIO(content)
        self._values = 0

    def take(self, size: int) -> bytes:
        if size < 0 or len(taken := self._stream.read(size)) != size:
            raise ValueError("it is cut short")
        return taken

    def value(self, marker: bytes, depth: int) -> Any:
        self._values += 1
        if depth > limits.MAX_NESTING or self._values > limits.MAX_LEAVES:
            raise ValueError("it holds too many values")
        if marker in _NUMBERS:
            return self._numbers(marker, 1).item()
        if marker == b"S":
            return self._text(self.take(1))
        if marker == b"[":
            return self._array(depth + 1)
        if marker != b"{":
            return _CONSTANTS[marker]
        entries = {}
        while (marker := self.take(1)) != b"}":
            key = self._text(marker)
            entries[key] = self.value(self.take(1), depth + 1)
        return entries

    def _numbers(self, marker: bytes, count: int) -> Any:
        kind = _NUMBERS[marker]
        return np.frombuffer(self.take(count * kind.itemsize), kind)

    def _count(self, marker: bytes) -> int:
        return int(self._numbers(marker, 1).item())

    def _text(self, marker: bytes) -> str:
        return self.take(self._count(marker)).decode()

    def _array(self, depth: int) -> Any:
        marker = self.take(1)
        if marker == b"$":
            kind, _ = self.take(1), self.take(1)
            return self._numbers(kind, self._count(self.take(1)))
        if marker == b"#":
            return [self.value(self.take(1), depth) for _ in range(self._count(self.take(1)))]
        items = []
        while marker != b"]":
            items.append(self.value(marker, depth))
            marker = self.take(1)
        return items
