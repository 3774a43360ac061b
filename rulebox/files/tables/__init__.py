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
