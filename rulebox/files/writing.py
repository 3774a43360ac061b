"""Write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rulebox.rules import InputError


def check_target(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse a path that cannot or must not be written, before any long work is done."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
    for source in inputs:
        if str(source) == "-" and path.is_file() and _is_standard_input(path):
            raise InputError(f"{path} is also standard input; write to another file")
        if source is None or not source.exists():
            continue
        if path.exists() and path.samefile(source):
            raise InputError(f"{path} is also an input; write to another file")
        if path.resolve().is_relative_to(source.resolve()):
            raise InputError(f"{path} is inside the input folder {source}; write somewhere else")


def _is_standard_input(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.fstat(0), path.stat())
    return False


@contextmanager
def write_whole(path: Path, inputs: Iterable[Path | None] = ()) -> Iterator[Path]:
    """Give a path to write to, which replaces ``path`` only if the block ends without error."""
    check_target(path, inputs)
    target = path.resolve()
    partial = target.with_name(f".{secrets.token_hex(4)}{target.suffix}")
    try:
        if path.exists() and not path.is_file():
            yield path  # A pipe or a device must be written to, not replaced.
            return
        yield partial
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        if isinstance(error, BrokenPipeError) or str(error.filename or partial) != str(partial):
            raise
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):  # It may never have been made, as on a read-only disk.
            partial.unlink()


def write_text(path: Path, text: str, inputs: Iterable[Path | None] = ()) -> None:
    with write_whole(path, inputs) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")
