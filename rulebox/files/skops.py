"""skops files, read as data: to the same plain values and records as a pickle, with nothing run.

Such a file is a ZIP archive of a JSON tree, `schema.json`, and the arrays and bytes that it names.
"""

import json
import lzma
import zlib
from functools import cache
from io import BytesIO
from itertools import chain
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy

from rulebox.convert.estimator_view import Record
from rulebox.files.pickles import DAMAGED, build_array, count_of, named, safe_key
from rulebox.rules import InputError, limits

SCHEMA = "schema.json"
_NEWEST_PROTOCOL = 2
_HEADERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}
_BROKEN_ARCHIVE = (BadZipFile, EOFError, OSError, RuntimeError, lzma.LZMAError, zlib.error)
_BROKEN_CONTENT = (ValueError, LookupError, TypeError, OverflowError, SyntaxError, TokenError)


def members(content: bytes) -> list[str]:
    """The names of the files in a ZIP archive."""
    try:
        return ZipFile(BytesIO(content)).namelist()
    except (*_BROKEN_ARCHIVE, ValueError):
        raise InputError(DAMAGED) from None


def read_skops(content: bytes) -> object:
    try:
        return _Archive(ZipFile(BytesIO(content))).read()
    except InputError:
        raise
    except (*_BROKEN_ARCHIVE, *_BROKEN_CONTENT):
        raise InputError(DAMAGED) from None


class _Archive:
    def __init__(self, archive: ZipFile) -> None:
        # No member can give more than it declares.
        limits.check_file_size(sum(member.file_size for member in archive.infolist()))
        # A schema can name one member many times.
        self._bytes, self._array = cache(archive.read), cache(self._read_array)

    def read(self) -> object:
        schema = self._bytes(SCHEMA)
        if sum(map(schema.count, b"{[,")) > limits.MAX_SKOPS_VALUES:
            raise InputError(
                f"its schema is past the limit of {limits.MAX_SKOPS_VALUES:,} values; "
                "save the model alone, without its data"
            )
        root = json.loads(schema)
        if root["protocol"] > _NEWEST_PROTOCOL:
            raise InputError(
                f"it is a skops file of a protocol after {_NEWEST_PROTOCOL}, the newest that this "
                "rulebox reads; upgrade rulebox, or save the model with joblib.dump"
            )
        return self._value(root)

    def _value(self, node: Any) -> object:
        record, content = named(node["__module__"], node["__class__"]), node.get("content")
        match node["__loader__"]:
            case "JsonNode":
                return json.loads(content)
            case "ListNode":
                return [*map(self._value, content)]
            case "TupleNode":
                return tuple(map(self._value, content))
            case "DictNode" if isinstance(content, dict):
                keys = map(_key, content, node["key_types"]["content"])
                return dict(zip(keys, map(self._value, content.values()), strict=True))
            case "DefaultDictNode":
                return self._value(content["main"])
            case "BytesNode" | "BytearrayNode":
                return self._bytes(node["file"])
            case "NdArrayNode" if node["type"] == "json":
                return self._objects(content, self._value(node["shape"]))
            case "NdArrayNode":
                array = self._array(node["file"])
                return array if array.ndim or record.name == "numpy.ndarray" else array[()]
            case "DTypeNode" if isinstance(empty := self._value(content), np.ndarray):
                return empty.dtype
            case "TypeNode" | "FunctionNode":
                return record
            case "SliceNode":
                return Record(record.name, (content["start"], content["stop"], content["step"]))
            case "ObjectNode" | "TreeNode" if content is not None:
                given = node.get("__reduce__")
                arguments = self._value(given["args"]) if given else ()
                if isinstance(arguments, tuple):
                    return Record(record.name, arguments, self._value(content))
        # No converter looks inside anything else, such as a random generator.
        return Record(record.name, ())

    def _objects(self, nodes: Any, shape: Any) -> object:
        if not (count_of(shape) and shape):
            return np.empty(0, dtype=object)
        items: Any = [*map(self._value, nodes)]
        for _ in shape[1:]:
            items = [*chain.from_iterable(row for row in items if isinstance(row, list))]
        return build_array(items, np.dtype(object), shape, False)

    def _read_array(self, name: str) -> Any:
        """numpy reads only the header, which is a literal. It would trust the size given there."""
        stream = BytesIO(self._bytes(name))
        shape, fortran, dtype = _HEADERS[npy.read_magic(stream)](stream)
        if dtype.kind not in "biufU":
            dtype = _numbers_of(dtype)
        return build_array(stream.read(), dtype, shape, fortran)


def _numbers_of(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """As in a pickle, what no model needs, such as a date, stays opaque bytes of the same size."""
    if dtype.hasobject:
        raise ValueError("an array of objects is never stored as bytes")
    numbers = [name for name in dtype.names or () if dtype[name].kind in "biuf"]
    return dtype[numbers] if numbers else np.dtype(f"V{dtype.itemsize}")


def _key(text: str, kind: Any) -> object:
    """JSON makes text of every key."""
    is_number = str(kind["__class__"]).startswith(("int", "uint", "float", "bool"))
    return safe_key(json.loads(text)) if is_number else text
