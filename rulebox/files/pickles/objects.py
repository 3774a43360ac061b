"""What a pickle's calls stand for: a few become arrays and bytes, and the rest stay records."""

from collections.abc import Callable
from io import BytesIO
from typing import Any

import numpy as np

from rulebox.convert import Record
from rulebox.files.pickles.arrays import build_array, build_dtype, count_of
from rulebox.files.pickles.messages import LEGACY_JOBLIB
from rulebox.rules import InputError

_LONGEST_NAME = 200
_PYTHON_2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}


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
