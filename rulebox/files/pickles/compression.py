"""The compression that joblib offers, undone up to the limit on a file's size."""

import bz2
import lzma
import zlib
from collections.abc import Callable
from importlib import import_module
from typing import Any

from rulebox.files.pickles.messages import DAMAGED, LEGACY_JOBLIB
from rulebox.rules import InputError, limits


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
