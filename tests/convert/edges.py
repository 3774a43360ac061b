"""Tables to fit models on, and the rows most likely to split a model from its rules."""

import math
import sqlite3
import warnings
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
from msgspec.structs import replace

from rulebox import to_sql
from rulebox.engine.evaluator import evaluator
from rulebox.rules import Interval, with_same_evidence
from tests.generated import neighbours

NUMBERS = ["width", "tiny", "count"]
CATEGORIES = ["colour", "shop", "grade"]


def table(seed=0, rows=120, missing=0.0):
    """Numbers of very different sizes, text and whole-number categories, and noisy labels."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "width": rng.normal(1000.3, 7, rows).round(2),
            "tiny": rng.normal(0, 1e-3, rows),
            "count": rng.integers(-1, 9, rows).astype(float),
            "colour": rng.choice(
                ["red", "RED", "O'Brien", "größe", "007", "?"],
                rows,
                p=[0.4, 0.25, 0.2, 0.03, 0.03, 0.09],
            ),
            "shop": rng.choice(["north", "south"], rows),
            "grade": rng.choice([1, 2, 5, 40], rows, p=[0.5, 0.3, 0.15, 0.05]),
        }
    ).astype({"colour": object, "shop": object})
    if missing:
        X = X.mask(rng.random(X.shape) < missing)
    return X, rng.choice(["a", "b", "c"], rows)


def edge_rows(model, rules, X):
    """A row of each rule, with one value on a bound, an ulp off it, missing or unseen.

    Rows on which scikit-learn raises an error are left out.
    """
    rows = X.to_dict("records")
    odd = {name: _taken(model, X, name, _odd_values(X[name])) for name in X}
    inside = evaluator(rules).inside(X)
    changed = []
    for rule, members in zip(rules.rules, inside.T, strict=True):
        home = rows[members.argmax()]
        changed += [home | {name: value} for name in X for value in odd[name]]
        for c in rule.region.conditions:
            bounds = (c.low, c.high) if isinstance(c, Interval) else ()
            values = [v for bound in bounds if bound is not None for v in neighbours(bound)]
            # Beyond float32, scikit-learn's trees raise an error.
            changed += [home | {c.feature: value} for value in values if abs(value) < 1e30]
    return _frame(rows + changed, X)


def _frame(rows, like):
    types = {name: object if like[name].dtype == object else None for name in like}
    return pd.DataFrame({n: pd.Series([row[n] for row in rows], dtype=t) for n, t in types.items()})


def _odd_values(column):
    seen = column.dropna().unique().tolist()
    if column.dtype == object:
        return [*seen, "unseen", "red ", math.nan]
    few = seen if len(seen) < 12 else []
    return [*few, 3, -7.5, 0.0, 1e20, -1e20, math.nan]


def _taken(model, X, name, values):
    """The values on which the model raises no error. It is slow, so many are tried at once."""
    first = X.iloc[0].to_dict()
    try:
        quietly(model.predict, _frame([first | {name: value} for value in values], X))
    except ValueError:
        if len(values) == 1:
            return []
        # The likeliest to be refused come last.
        return _taken(model, X, name, values[:-1]) + _taken(model, X, name, values[-1:])
    return values


def quietly(function, *arguments):
    """Without scikit-learn's warnings about unseen categories and empty columns."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*arguments)


def assert_same_leaves(model, rules, rows):
    """Equal labels alone would hide a wrong bound between two leaves of one class."""
    assert rules.predict(rows).tolist() == quietly(model.predict, rows).tolist()
    assert (evaluator(rules).inside(rows).sum(axis=1) == 1).all()
    tree, given = model, rows
    if hasattr(model, "steps"):
        tree, given = model[-1], quietly(model[:-1].transform, rows)
    numbered = tuple(replace(rule, label=rule.id) for rule in rules.rules)
    ids = with_same_evidence(rules, body=rules.body.with_rules(numbered), rejected_label=0).predict(
        rows
    )
    assert len(set(zip(ids, tree.apply(given), strict=True))) == len(set(ids))


def assert_same_sql(model, rules, rows):
    types = ", ".join(f'"{n}" {"TEXT" if rows[n].dtype == object else "DOUBLE"}' for n in rows)
    expected = quietly(model.predict, rows).tolist()
    records = rows.astype(object).where(rows.notna(), None).to_numpy().tolist()
    with (
        closing(sqlite3.connect(":memory:")) as lite,
        duckdb.connect(config={"threads": 1}) as duck,
    ):
        for database in (lite, duck):
            database.execute(f"CREATE TABLE t ({types})")
        lite.executemany(f"INSERT INTO t VALUES ({', '.join('?' * rows.shape[1])})", records)
        duck.from_df(rows).insert_into("t")
        for dialect, database in (("sqlite", lite), ("duckdb", duck)):
            query = to_sql(rules, dialect=dialect, form="select", table="t")
            assert [row[-1] for row in database.execute(query).fetchall()] == expected, dialect
