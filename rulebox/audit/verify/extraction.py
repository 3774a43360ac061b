"""Copy a table out of the user's database, with the values that exported SQL will meet there."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, compress
from pathlib import Path

import numpy as np

from rulebox.audit.verify.column_types import stored_kind
from rulebox.audit.verify.engines.connect import connect
from rulebox.audit.verify.engines.engine import Engine
from rulebox.export import table_parts
from rulebox.rules import InputError


def copy_table(
    db: str | os.PathLike[str],
    table: str,
    path: Path,
    *,
    where: str | None = None,
    sample: int | None = None,
    seed: int = 0,
) -> int:
    """Write the rows, or a seeded sample, as JSON Lines. Gives the number of rows that matched."""
    if where is not None and not where.strip():
        raise InputError("the where condition is empty; give one or leave the option out")
    with closing(connect(db)) as engine, path.open("w", encoding="ascii") as file:
        declared = engine.declared_columns(table)
        # On a line of its own, a comment at the end of the condition swallows nothing.
        source = engine.table(table_parts(table)) + (f" WHERE (\n{where}\n)" if where else "")
        count: int = engine.rows(f"SELECT count(*) FROM {source}")[0][0]
        if not count:
            which = "that meet --where" if where else "to learn from"
            raise InputError(f"the table {table} has no rows {which}")
        values = ", ".join(_value(engine, name, kind) for name, kind in declared.items())
        batches = engine.batches(f"SELECT {values} FROM {source}")
        rows: Iterator[Sequence[object]] = chain.from_iterable(batches)
        if sample is not None and sample < count:
            rows = compress(rows, _drawn(count, sample, seed))
        encode = json.JSONEncoder(default=_from_bytes).encode
        file.writelines(encode(dict(zip(declared, row, strict=True))) + "\n" for row in rows)
    return count


def _value(engine: Engine, name: str, declared: str) -> str:
    # A SQLite column holds whatever was put in it, whatever it declares.
    kind = "exact" if engine.dialect == "sqlite" else stored_kind(declared)
    cast = {"exact": "{0}", "fraction": engine.as_double, "text": engine.as_text}[kind]
    return cast.format(engine.column(name))


def _drawn(count: int, sample: int, seed: int) -> Iterator[bool]:
    """For each row, whether it is among those that the same seed draws from a file."""
    chosen = set(np.random.default_rng(seed).choice(count, sample, replace=False).tolist())
    return map(chosen.__contains__, range(count))


def _from_bytes(value: bytes) -> int | str:
    """MySQL's BIT(1) is a number. Other binary data is text."""
    return value[0] if len(value) == 1 else value.hex()
