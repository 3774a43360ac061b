"""Made-up tables that the tests of several learners and commands share."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-01-01")


def cents(values):
    return np.round(values, 2)


def later(rng, start, most_hours, rows):
    return start + pd.to_timedelta(rng.integers(60, most_hours * 3600, rows), unit="s")


def orders(rows, seed=0):
    rng = np.random.default_rng(seed)
    item, country = rng.integers(40, size=rows), rng.choice(["DE", "FR", "CH"], rows)
    X = pd.DataFrame({"sku": 5000 + 7 * item, "country": country})
    X["shelf"] = np.array(["toys", "tools", "books", "food"])[item % 4]
    X["qty"], X["price"] = rng.integers(1, 9, rows), cents(rng.lognormal(2.5, 0.8, rows))
    X["off"] = rng.choice([0, 0.05, 0.2], rows)
    X["net"] = cents(X.qty * X.price * (1 - X.off))
    X["vat"] = rng.choice([0, 7, 19], rows)
    X["tax"] = cents(X.net * X.vat / 100)
    X["freight"] = np.where(country == "CH", cents(rng.uniform(1, 4, rows)), 0.0)
    X["total"] = cents(X.net + X.tax + X.freight)
    X["placed"] = later(rng, START, 8000, rows)
    X["sent"] = later(rng, X.placed, 70, rows)
    X["arrived"] = later(rng, X.sent, 90, rows).dt.floor("D")
    return X


def applicants(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(10, 100, rows)),
            "debt": rng.integers(0, 50, rows),
            "region": rng.choice(np.array(["north", "south", "east", "west", None]), rows),
            "noise": rng.normal(size=rows),
        }
    )


def policy(X):
    declined = (X.debt > 35) & X.region.isin(["north", "east"])
    return np.select([declined, ~(X.income >= 30)], ["decline", "refer"], "approve")


def normal(rows, columns=3, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def notes(model):
    return " ".join(model.rules_.provenance.notes)
