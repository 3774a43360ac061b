"""Pickle and joblib files, read as data and never run.

`pickletools` parses the opcodes. No unpickler is involved, so there is no step at which a name in
the file could be imported, called or given an attribute.
"""

import bz2
import lzma
import math
import pickletools
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.convert.estimator_view import Record, as_python
from rulebox.convert.refusals import IMITATE
from rulebox.rules import InputError, limits

DAMAGED = "it is cut short or damaged; copy or save the model again"
UNKNOWN = (
    "it is not a whole pickle, joblib, skops or rule file, or a model file of XGBoost or LightGBM; "
    f"check the path. {IMITATE}"
)
LEGACY_JOBLIB = "it was written by a joblib older than 0.10; save it again with a current joblib"

_TYPE_CODE = re.compile(r"([biufcmMSUVO])(\d{1,9})")
_MOST_AXES = 32
_MOST_FIELDS = 64
_HOLDS_OBJECTS = 1

_LONGEST_NAME = 200
_PYTHON_2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}

# Of every protocol since 2.
_PICKLE_START = b"\x80"

# The opcodes whose argument is the value itself.
_LITERALS = frozenset(
    {"INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"}
    | {"UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"}
    | {"SHORT_BINBYTES", "BINBYTES", "BINBYTES8"}
)
_CONSTANTS: dict[str, Callable[[], object]] = {
    "NONE": lambda: None,
    "NEWTRUE": lambda: True,
    "NEWFALSE": lambda: False,
    "EMPTY_TUPLE": tuple,
    "EMPTY_LIST": list,
    "EMPTY_DICT": dict,
    "EMPTY_SET": lambda: Record("builtins.set", ()),
}
_OTHER_PICKLES = {
    "a pickle of Python 2": {"STRING", "BINSTRING", "SHORT_BINSTRING", "INST", "OBJ"},
    "a pickle with parts that are stored elsewhere": {"PERSID", "BINPERSID", "NEXT_BUFFER"},
}


def _lzma() -> lzma.LZMADecompressor:
    return lzma.LZMADecompressor(memlimit=2**28)


def _lz4() -> Any:
    try:
        return import_module("lz4.frame").LZ4FrameDecompressor()
    except ImportError:
        raise InputError("it is compressed with LZ4; install the lz4 package") from None


# By a file's first bytes, since joblib gives a compressed file any name.
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    **{bytes([0x78, level]): zlib.decompressobj for level in (0x01, 0x5E, 0x9C, 0xDA)},
    b"\x1f\x8b": lambda: zlib.decompressobj(16 + zlib.MAX_WBITS),
    b"BZh": bz2.BZ2Decompressor,
    b"\xfd7zXZ": _lzma,
    b"\x5d\x00": _lzma,
    b"\x04\x22\x4d\x18": _lz4,
}


def decompressed(content: bytes) -> bytes:
    """At most one byte more than the limit, so that the caller can tell when it is passed."""
    if content.startswith(b"ZF0x"):
        raise InputError(LEGACY_JOBLIB)
    for prefix, make in _DECOMPRESSORS.items():
        if content.startswith(prefix):
            return _expand(make(), content)
    return content


def _expand(decompressor: Any, content: bytes) -> bytes:
    try:
        expanded: bytes = decompressor.decompress(content, limits.MAX_FILE_BYTES + 1)
        # The checksum comes last, so only a stream that ends has been checked.
        if decompressor.eof or len(expanded) > limits.MAX_FILE_BYTES:
            return expanded
    except (zlib.error, lzma.LZMAError, OSError, RuntimeError):
        pass
    raise InputError(DAMAGED)


def build_dtype(record: Record) -> np.dtype[Any] | Record:
    """Types that no model needs, such as dates, become opaque bytes of the same size."""
    match record.arguments, record.state:
        case (str(code), *_), (_, "<" | ">" | "|" as order, _, _, fields, _, _, int(flags), *_):
            parsed = _TYPE_CODE.fullmatch(code)
        case (Record("numpy.record"), *_), (_, "|", _, _, fields, int(size), _, int(flags), *_):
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


def named(module: object, name: object) -> Record:
    """The record of a class or function. Nothing is imported or looked up."""
    if not isinstance(module, str) or not isinstance(name, str):
        raise ValueError("a class has no valid name")
    module, name = module[:_LONGEST_NAME], name[:_LONGEST_NAME]
    if "joblib" in module and name in ("NDArrayWrapper", "ZNDArrayWrapper"):
        raise InputError(LEGACY_JOBLIB)
    module = _PYTHON_2_MODULES.get(module, module).replace("numpy.core.", "numpy._core.")
    return Record(f"{module}.{name}")


class Builder:
    """Makes the values of one file. ``read_nested`` reads a pickle that joblib put inside it."""

    def __init__(self, stream: BytesIO, size: int, read_nested: Callable[[], object]) -> None:
        self._stream = stream
        self._read_nested = read_nested
        # A pickle can refer to one long value many times, so copies are counted.
        self._allowance = 4 * size

    def _charge(self, amount: int) -> None:
        self._allowance -= amount
        if self._allowance < 0:
            raise ValueError("it describes far more data than it holds")

    def call(self, function: object, arguments: object) -> object:
        if not isinstance(function, Record) or not isinstance(arguments, tuple):
            raise ValueError("a call has no function or no arguments")
        match function.name, arguments:
            case "copyreg._reconstructor", (Record(name), _, _):
                return Record(name, ())
            case "_codecs.encode", (str(text), "latin1"):
                self._charge(len(text))
                return text.encode("latin1")
            case "builtins.bytes", ():
                return b""
            case "numpy._core.multiarray.scalar", (np.dtype(kind="U", itemsize=0), _):
                return ""
            case "numpy._core.multiarray.scalar", (np.dtype(hasobject=False) as dtype, content):
                return build_array(content, dtype, (1,), False, self._charge)[0]
            case "numpy._core.numeric._frombuffer", (data, np.dtype() as dtype, shape, str(order)):
                return build_array(data, dtype, shape, order == "F", self._charge)
            case "dill._dill._create_array", (Record(name), _, state, _):
                return self.finish(Record(name, (), state))
        return Record(function.name, arguments)

    def finish(self, record: Record) -> object:
        """The value of a record that has just been given its state."""
        match record.name, record.state:
            case "numpy.dtype", _:
                return build_dtype(record)
            case "numpy._core.multiarray._reconstruct", (1, shape, np.dtype() as kind, order, data):
                return build_array(data, kind, shape, order is True, self._charge)
            case "joblib.numpy_pickle.NumpyArrayWrapper", dict(wrapper):
                return self._joblib_array(wrapper)
        return record

    def _joblib_array(self, wrapper: dict[str, Any]) -> object:
        """joblib writes an array's contents straight after its description, between opcodes."""
        dtype, shape = wrapper["dtype"], wrapper["shape"]
        if not isinstance(dtype, np.dtype) or dtype.hasobject:
            return self._read_nested()
        if wrapper.get("numpy_array_alignment_bytes") is not None:
            self._stream.read(self._stream.read(1)[0])
        content = self._stream.read(count_of(shape) * dtype.itemsize)
        return build_array(content, dtype, shape, wrapper["order"] == "F", self._charge)


def read_pickle(content: bytes) -> object:
    """The object in an uncompressed pickle or joblib file, with a `Record` for each instance."""
    stream = BytesIO(content)
    try:
        found = _File(stream, len(content)).read()
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, OverflowError):
        raise InputError(_why_unread(content)) from None
    if stream.read(1) == _PICKLE_START:
        raise InputError(
            "it holds several pickles, one after another; save the model alone, or in a Pipeline "
            "with any scaler or encoder that it needs"
        )
    return found


def _why_unread(content: bytes) -> str:
    """A pickle whose opcodes run to its end is whole, though it may use some that we do not."""
    stream = BytesIO(content)
    with suppress(ValueError, OverflowError):
        opcodes = islice(pickletools.genops(stream), limits.MAX_PICKLE_OPCODES)
        used = {opcode.name for opcode, _, _ in opcodes}
        for kind, telling in _OTHER_PICKLES.items():
            if used & telling and stream.tell() == len(content):
                return f"it is {kind}; load the model, and save it again with joblib.dump"
    return DAMAGED if content.startswith(_PICKLE_START) else UNKNOWN


class _File:
    """The limits that a pickle shares with those nested in it."""

    def __init__(self, stream: BytesIO, size: int) -> None:
        self._stream = stream
        self._builder = Builder(stream, size, self.read)
        self._opcodes = 0
        self._depth = 0

    def read(self) -> object:
        self._depth += 1
        if self._depth > limits.MAX_NESTING:
            raise InputError(f"its arrays are nested past the limit of {limits.MAX_NESTING}")
        machine = _Machine(self._builder)
        for opcode, argument, _ in pickletools.genops(self._stream):
            self._opcodes += 1
            if self._opcodes > limits.MAX_PICKLE_OPCODES:
                raise InputError(
                    f"it is past the limit of {limits.MAX_PICKLE_OPCODES:,} pickle opcodes; "
                    "save the model alone, without its data"
                )
            machine.step(opcode.name, argument)
        self._depth -= 1
        return machine.stack.pop()


class _Machine:
    def __init__(self, builder: Builder) -> None:
        self.stack: list[Any] = []
        self._builder = builder
        self._outer: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        # An array is remembered before its contents arrive, while it is still a record.
        self._finished: dict[Record, object] = {}

    def step(self, opcode: str, argument: Any) -> None:
        if opcode in _LITERALS:
            self.stack.append(argument)
            return
        match opcode:
            case "MEMOIZE":
                self._memo[len(self._memo)] = self.stack[-1]
            case "PUT" | "BINPUT" | "LONG_BINPUT" if argument < 2**32:
                self._memo[argument] = self.stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                value = self._memo[argument]
                is_record = isinstance(value, Record)
                self.stack.append(self._finished.get(value, value) if is_record else value)
            case "MARK":
                self._outer.append(self.stack)
                self.stack = []
            case "APPEND" | "APPENDS" | "ADDITEMS":
                self._extend(self._take(1) if opcode == "APPEND" else self._marked())
            case "SETITEM" | "SETITEMS":
                self._update(self._take(2) if opcode == "SETITEM" else self._marked())
            case "BUILD":
                self._build(*self._take(2))
            case "POP" if self.stack:
                self.stack.pop()
            case "POP" | "POP_MARK":
                self._marked()
            case "PROTO" | "FRAME" | "READONLY_BUFFER" | "STOP":
                pass
            case _:
                value = self._make(opcode, argument)
                self.stack.append(value)

    def _make(self, opcode: str, argument: Any) -> object:
        if opcode in _CONSTANTS:
            return _CONSTANTS[opcode]()
        match opcode:
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._take(int(opcode[-1])))
            case "TUPLE":
                return tuple(self._marked())
            case "LIST":
                return self._marked()
            case "DICT":
                return _entries(self._marked())
            case "FROZENSET":
                return Record("builtins.frozenset", (self._marked(),))
            case "BYTEARRAY8":
                return bytes(argument)
            case "GLOBAL":
                return named(*argument.split(" ", 1))
            case "STACK_GLOBAL":
                return named(*self._take(2))
            case "REDUCE" | "NEWOBJ":
                return self._builder.call(*self._take(2))
            case "NEWOBJ_EX":
                return self._builder.call(*self._take(3)[:2])
        raise ValueError(f"no saved model uses the opcode {opcode}")

    def _take(self, count: int) -> list[Any]:
        if len(self.stack) < count:
            raise ValueError("a value is missing")
        taken = self.stack[-count:]
        del self.stack[-count:]
        return taken

    def _marked(self) -> list[Any]:
        items, self.stack = self.stack, self._outer.pop()
        return items

    def _extend(self, items: list[Any]) -> None:
        # No converter reads the members of a set, or of a list or dict of some other class.
        if isinstance(self.stack[-1], list):
            self.stack[-1].extend(items)

    def _update(self, items: list[Any]) -> None:
        if isinstance(self.stack[-1], dict):
            self.stack[-1].update(_entries(items))

    def _build(self, record: object, state: object) -> None:
        if not isinstance(record, Record) or record.arguments is None:
            raise ValueError("state is given to something that is not an instance")
        record.state = state
        self._finished[record] = self._builder.finish(record)
        self.stack.append(self._finished[record])


def _entries(items: list[Any]) -> dict[object, object]:
    return {safe_key(key): value for key, value in zip(items[::2], items[1::2], strict=True)}


def safe_key(key: object) -> object:
    """Hashing a nested tuple, or many huge integers, can crash or stall; a record is safe."""
    key = as_python(key)
    safe = isinstance(key, str | float) or (isinstance(key, int) and abs(key) < 2**60)
    return key if safe else Record(f"builtins.{type(key).__name__}", (key,))
