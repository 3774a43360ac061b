"""Follow a pickle's opcodes to plain values and records.

`pickletools` parses the opcodes. No unpickler is involved, so there is no step at which a name in
the file could be imported, called or given an attribute.
"""

import pickletools
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from itertools import islice
from typing import Any

from rulebox.convert import Record, plain
from rulebox.files.pickles.messages import DAMAGED, UNKNOWN
from rulebox.files.pickles.objects import Builder, named
from rulebox.rules import InputError, limits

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
    key = plain(key)
    safe = isinstance(key, str | float) or (isinstance(key, int) and abs(key) < 2**60)
    return key if safe else Record(f"builtins.{type(key).__name__}", (key,))
