"""The databases that tables are read from, and that exported SQL is run in."""
