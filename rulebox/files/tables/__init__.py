"""The one reader that every command shares.

Open a table once, then read it as often as needed::

    with open_table(path) as table:
        training = read_training(table, label="species")
        rows = read_rows(table, rules, label="species")
        for batch in stream_rows(table, rules):
            ...

``table.rows`` counts its rows, ``table.names`` are its columns, ``table.digest()`` is the SHA-256
of its bytes, and ``table.notes`` gathers sentences that the user should see. Messages count rows
from 1, below the header.
"""

from rulebox.files.tables.categories import typed_like
from rulebox.files.tables.names import column_named
from rulebox.files.tables.predictions import Predictions
from rulebox.files.tables.rows import Rows, read_rows, stream_rows
from rulebox.files.tables.table import Table, open_table
from rulebox.files.tables.training import TrainingRows, read_training

__all__ = [
    "Predictions",
    "Rows",
    "Table",
    "TrainingRows",
    "column_named",
    "open_table",
    "read_rows",
    "read_training",
    "stream_rows",
    "typed_like",
]
