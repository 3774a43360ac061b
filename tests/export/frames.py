"""Run the Polars export."""

import polars as pl

from rulebox import to_polars

_TYPES = {"text": pl.String, "integer": pl.Int64, "boolean": pl.Boolean}


def scorer(rules):
    module = {}
    exec(to_polars(rules), module)
    return module["score"]


def frame_of_columns(rules, columns, **types):
    types = {f.name: _TYPES.get(f.category_type, pl.Float64) for f in rules.features} | types
    return pl.DataFrame([pl.Series(name, cells, types[name]) for name, cells in columns.items()])


def frame_of(rules, rows, **types):
    names = [feature.name for feature in rules.column_features]
    return frame_of_columns(rules, {name: [row[name] for row in rows] for name in names}, **types)
