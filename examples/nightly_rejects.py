"""A nightly job that runs wholly in the database: yesterday's rejected parts, and why."""

import sqlite3
from contextlib import closing

import numpy as np

import rulebox

rng = np.random.default_rng(0)
good_parts = {"width": rng.normal(20, 0.1, 2000).round(2), "mass": rng.normal(55, 1, 2000).round(1)}
rules = rulebox.BoxDetector(coverage=0.99).fit(good_parts).rules_

# Export once. The condition picks yesterday's rows before any of them is scored.
scored = rulebox.to_sql(
    rules,
    dialect="sqlite",
    form="select",
    table="parts",
    columns={"width": "width_mm", "mass": "mass_g"},
    where="made_on = date('now', '-1 day')",
    reasons=True,
)
job = f"""
SELECT serial, rulebox_reason
FROM ({scored}) AS scored
WHERE rulebox_accepted = 0
ORDER BY serial
"""

with closing(sqlite3.connect(":memory:")) as plant:
    plant.execute("CREATE TABLE parts (serial TEXT, made_on TEXT, width_mm REAL, mass_g REAL)")
    plant.executemany(
        "INSERT INTO parts VALUES (?, date('now', ?), ?, ?)",
        [
            ("P-100", "-3 days", 23.00, 55.0),
            ("P-101", "-1 day", 20.02, 54.8),
            ("P-102", "-1 day", 20.90, 55.3),
            ("P-103", "-1 day", 19.97, None),
            ("P-104", "-1 day", 20.05, 47.5),
        ],
    )
    rejects = plant.execute(job).fetchall()

for serial, reason in rejects:
    print(serial, reason)
