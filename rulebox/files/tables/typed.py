"""Load Parquet and JSON Lines, whose columns come with names and types."""

import re
from pathlib import Path

from rulebox.files.tables.scratch import LoadedFile, ScratchDatabase, file_literal, literal
from rulebox.rules import InputError

_JSON_TYPES_KEPT = ("BIGINT", "UBIGINT", "DOUBLE", "BOOLEAN")


def parquet_files(folder: Path) -> list[Path]:
    """The files of a data set, without the markers and checksums that Spark and Hive leave."""
    if (folder / "_delta_log").exists():
        raise InputError("a Delta table's files also hold its deleted rows; export it to Parquet")
    files = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in (".parquet", ".pq")
        and path.is_file()
        and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    ]
    if not files:
        raise InputError("it is a folder with no .parquet files in it; name a file")
    return sorted(files, key=lambda path: _in_counting_order(str(path)))


def _in_counting_order(name: str) -> str:
    """A key that puts part.2 before part.10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def load_parquet(scratch: ScratchDatabase, path: Path) -> LoadedFile:
    files = parquet_files(path) if path.is_dir() else [path]
    first = file_literal(files[0])
    partitioned = path.is_dir() and "=" in str(files[0].parent.relative_to(path))
    source = (
        f"read_parquet([{', '.join(map(file_literal, files))}], union_by_name = true, "
        f"hive_partitioning = {partitioned}, hive_types_autocast = false)"
    )
    names = list(scratch.types(source))
    stored = [name for (name,) in scratch.rows(f"SELECT name FROM parquet_schema({first})")]
    for at, name in enumerate(names):
        if name not in stored and (stem := _stem(name)) in stored:
            names[at] = name if stem in names else stem
    return _load(scratch, source, names)


def load_json(scratch: ScratchDatabase, path: Path) -> LoadedFile:
    def source(options: str) -> str:
        fixed = "records = true, compression = 'uncompressed', hive_partitioning = false"
        return f"read_json({file_literal(path)}, {fixed}, {options})"

    found = scratch.types(
        source("sample_size = -1, field_appearance_threshold = 0, map_inference_threshold = -1")
    )
    # Everything else stays text, so that dates and identifiers keep their spelling.
    columns = ", ".join(
        f"{literal(name)}: '{kind if kind in _JSON_TYPES_KEPT else 'VARCHAR'}'"
        for name, kind in found.items()
    )
    loaded = _load(scratch, source(f"columns = {{{columns}}}"), list(found))
    lowered = {name.lower() for name in found}
    for at, name in enumerate(found):
        renamed = (stem := _stem(name)) not in found and stem.lower() in lowered
        if renamed and scratch.rows(f"SELECT count(c{at}) FROM cells") == [(0,)]:
            raise InputError(
                f"the key {stem!r} differs from another only in letter case; rename it"
            )
    return loaded


def _stem(name: str) -> str:
    """DuckDB renames T to T_1 where there is also a t."""
    return re.sub(r"_\d+$", "", name)


def _load(scratch: ScratchDatabase, source: str, names: list[str]) -> LoadedFile:
    scratch.make_room(len(names))
    columns = ", ".join(f"c{at}" for at in range(len(names)))
    scratch.rows(f"CREATE TABLE cells AS FROM {source} AS source({columns})")
    return LoadedFile(dict(enumerate(names)), "typed")
