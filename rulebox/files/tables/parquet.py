"""Read a Parquet file where it lies, or a folder of them as pyarrow does."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.parquet import ParquetFile, read_metadata, read_schema

from rulebox.files.tables.source import Source, first_bytes
from rulebox.rules import InputError

_CELLS_PER_BATCH, _FEWEST_ROWS, _MOST_ROWS = 2_500_000, 512, 2**17
# Their files also hold deleted and superseded rows, which only the format's own log tells apart.
_LOGS = {
    "_delta_log": "a Delta",
    "metadata/*.metadata.json*": "an Iceberg",
    ".hoodie": "a Hudi",
    "snapshot/snapshot-*": "a Paimon",
}


def _data_files(folder: Path) -> list[Path]:
    """A data set's files, with part.2 before part.10, and without the markers that jobs leave."""
    files = [
        file
        for file in folder.rglob("*")
        if not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
        if file.is_file()
        and (file.suffix.lower() in (".parquet", ".pq") or first_bytes(file)[:4] == b"PAR1")
    ]
    for above in {folder, *(above for file in files for above in file.resolve().parents)}:
        for name in (name for log, name in _LOGS.items() if any(above.glob(log))):
            raise InputError(f"{name} table's files also hold deleted rows; export it to Parquet")
    if not files:
        raise InputError("it is a folder with no Parquet files in it; name a file")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def load_parquet(path: Path) -> Source:
    files = _data_files(path) if path.is_dir() else [path]

    def with_keys(rows: pa.Table, file: Path) -> pa.Table:
        """A key=value folder inside the data set is a column, which keeps its spelling."""
        for folder in file.relative_to(path).parts[:-1]:
            key, is_key, value = map(unquote, folder.partition("="))
            if is_key and key not in rows.schema.names:
                cell = None if value == "__HIVE_DEFAULT_PARTITION__" else value
                rows = rows.append_column(key, pa.repeat(pa.scalar(cell, pa.string()), len(rows)))
        return rows

    def read(positions: list[int]) -> Iterator[pa.Table]:
        wanted = blank.select(positions)
        names = wanted.schema.names if len(set(blank.schema.names)) == blank.num_columns else None
        size = min(max(_CELLS_PER_BATCH // (len(positions) or 1), _FEWEST_ROWS), _MOST_ROWS)
        for file in files:
            with _naming(file), ParquetFile(file, pre_buffer=False, buffer_size=2**16) as source:
                for batch in source.iter_batches(size, columns=names, use_threads=False):
                    rows = with_keys(pa.table(batch), file)
                    yield _united([wanted, rows]).select(names) if names else rows.select(positions)

    with _naming(path):
        blank = _united([with_keys(pa.Table.from_batches([], read_schema(f)), f) for f in files])
        return Source(
            blank.schema, sum(read_metadata(f).num_rows for f in files), read, parts=files
        )


def _united(tables: list[pa.Table]) -> pa.Table:
    """Files may lack a column, or hold it in a narrower type."""
    alike = all(table.schema == tables[0].schema for table in tables)
    return pa.concat_tables(tables, promote_options="none" if alike else "permissive")


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        cause = str(error).strip(". \n")
        raise InputError(f"{file.name}: {cause}; mend the file or export it again") from None
