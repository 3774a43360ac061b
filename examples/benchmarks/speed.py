"""Time rulebox beside a rival for each kind of work, in one process and on one thread.

python examples/benchmarks/speed.py --data DIR [--only NAME]...
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
from datasets import load, print_table
from lime.lime_tabular import LimeTabularExplainer
from sklearn.ensemble import IsolationForest
from sklearn.metrics.pairwise import euclidean_distances
from threadpoolctl import threadpool_limits

import rulebox
from rulebox.rules import Box, Interval, Sphere
from rulebox.rules.features import Feature
from rulebox.rules.provenance import Provenance
from rulebox.rules.ruleset import Rule

MILLION = 1_000_000
RULEBOX = [sys.executable, "-m", "rulebox"]
# A child's peak memory starts at its parent's, so a small process does the measuring.
PEAK_MEMORY = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def seconds(work, repeats=3):
    """The best of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def faster(work, rival, ours, theirs):
    return work, f"{ours:.3g} s", rival, f"{theirs:.3g} s", f"{theirs / ours:,.0f}× faster"


def relative(work, rival, ours, theirs):
    return work, f"{ours:.3g} s", rival, f"{theirs:.3g} s", f"{ours / theirs:.2f}× its time"


def clusters(count, features, rows):
    """Overlapping Gaussian clusters in random order, and their centres."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(count, features)).round(2)
    return centres[random.integers(count, size=rows)] + random.normal(
        size=(rows, features)
    ), centres


def rule_set(regions, labels, features):
    return rulebox.RuleSet(
        provenance=Provenance("benchmark", "open-set"),
        rejected_label=-1,
        features=tuple(Feature(f"x{at}", "number") for at in range(features)),
        rules=tuple(
            Rule(at + 1, *pair) for at, pair in enumerate(zip(labels, regions, strict=True))
        ),
    )


def boxes_round(centres):
    boxes = [
        Box(
            tuple(
                Interval(f"x{at}", round(c - 2.5, 2), round(c + 2.5, 2)) for at, c in enumerate(row)
            )
        )
        for row in centres.tolist()
    ]
    return rule_set(boxes, [1] * len(boxes), centres.shape[1])


def spheres_round(centres):
    features = centres.shape[1]
    weights = np.random.default_rng(1).uniform(0.9, 1.1, centres.shape).tolist()
    threshold = features + 2 * (2 * features) ** 0.5
    spheres = [
        Sphere("euclidean", threshold, tuple(centre), tuple(weight))
        for centre, weight in zip(centres.tolist(), weights, strict=True)
    ]
    return rule_set(spheres, range(len(spheres)), features)


def forest_seconds(X):
    forest = IsolationForest(random_state=0).fit(X[:10_000])
    return seconds(lambda: forest.predict(X), repeats=2)


def boxes(data, scratch):
    X, centres = clusters(8, 10, MILLION)
    rules, work = boxes_round(centres), "`accepts`, 8 boxes × 10 features, 1M rows"
    ours = seconds(lambda: rules.accepts(X), repeats=5)
    yield faster(work, "`IsolationForest.predict`", ours, forest_seconds(X))
    yield relative("the same", "one `X.sum()`", ours, seconds(X.sum, repeats=5))


def spheres(data, scratch):
    X, centres = clusters(10, 16, MILLION)
    rules, work = spheres_round(centres), "`predict`, 10 spheres × 16 features, 1M rows"
    ours = seconds(lambda: rules.predict(X))
    yield faster(work, "`IsolationForest.predict`", ours, forest_seconds(X))


def wide_spheres(data, scratch):
    X, centres = clusters(80, 4096, 10_000)
    rules, work = spheres_round(centres), "`predict`, 80 spheres × 4,096 features, 10,000 rows"
    ours = seconds(lambda: rules.predict(X))
    theirs = seconds(lambda: euclidean_distances(X, centres))
    yield relative(work, "`euclidean_distances`", ours, theirs)


def box_fit(data, scratch):
    X, _ = clusters(4, 20, MILLION)
    related = X.copy()
    related[:, 10:] = X[:, :10] @ np.triu(np.tril(np.ones((10, 10)), 2)) + X[:, 10:] / 10
    rival = "`IsolationForest(contamination=0.05).fit`"
    theirs = seconds(lambda: IsolationForest(contamination=0.05, random_state=0).fit(X), repeats=2)
    for work, model, rows in [
        ("`BoxDetector.fit`, 1M × 20", rulebox.BoxDetector(), X),
        ("the same with ten relations to find", rulebox.BoxDetector(relations=True), related),
        ("`SphereDetector.fit` with those", rulebox.SphereDetector(relations=True), related),
    ]:
        yield relative(work, rival, seconds(partial(model.fit, rows), repeats=2), theirs)


def density_fit(data, scratch):
    table, labels = load(data, "satellite")
    X = table.numbers()[labels == "grey_soil"]
    ours = seconds(lambda: rulebox.DensityBoxDetector(random_state=0).fit(X))
    theirs = seconds(lambda: IsolationForest(random_state=0).fit(X))
    work = f"`DensityBoxDetector.fit` with its search, satellite, {len(X):,} × {X.shape[1]}"
    yield relative(work, "`IsolationForest.fit`", ours, theirs)


def reasons(data, scratch):
    X, centres = clusters(8, 10, 10_000)
    rules = boxes_round(centres)
    lime = LimeTabularExplainer(X, mode="regression", random_state=0)
    ours = seconds(lambda: list(rulebox.explain_rows(rules, X))) / len(X)
    theirs = seconds(lambda: [lime.explain_instance(row, rules.margin) for row in X[:20]]) / 20
    yield faster("`explain_rows`, 10,000 rows, per row", "LIME as it comes", ours, theirs)


def duckdb_filter(data, scratch):
    X, centres = clusters(8, 10, 5 * MILLION)
    rules = boxes_round(centres)
    by_hand = " OR ".join(
        " AND ".join(f"{c.feature} BETWEEN {c.low} AND {c.high}" for c in rule.region.conditions)
        for rule in rules.rules
    )
    exported = rulebox.to_sql(rules, dialect="duckdb")
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("given", {f"x{at}": column.copy() for at, column in enumerate(X.T)})
        database.execute("CREATE TABLE t AS FROM given")
        ours, theirs = (
            seconds(lambda sql=sql: database.sql(f"SELECT count(*) FROM t WHERE {sql}").fetchall())
            for sql in (exported, by_hand)
        )
    yield relative("8 exported boxes in DuckDB, 5M rows", "`BETWEEN` by hand", ours, theirs)


def start_up(data, scratch):
    X, _ = clusters(4, 10, 2_000)
    model = scratch / "model.pkl"
    model.write_bytes(pickle.dumps(rulebox.BoxDetector().fit(X)))
    ours, theirs = (
        seconds(lambda c=command: subprocess.run(c, check=True, capture_output=True), repeats=5)
        for command in (
            [*RULEBOX, "explain", model],
            [sys.executable, "-c", "import sklearn.ensemble"],
        )
    )
    yield relative("`rulebox explain model.pkl`", "`import sklearn.ensemble`", ours, theirs)


def streaming(data, scratch):
    model = scratch / "rules.json"
    rulebox.save_rules(boxes_round(clusters(8, 20, 1)[1] / 10), model)
    columns = ", ".join(f"round(5 * random() - 2.5, 4) AS x{at}" for at in range(20))
    for kind in ("parquet", "csv"):
        table, answers = scratch / f"rows.{kind}", scratch / f"answers.{kind}"
        command = [*RULEBOX, "predict", model, table, "-o", answers]
        times, peaks = [], []

        def run(command=command, peaks=peaks):
            measured = [sys.executable, "-c", PEAK_MEMORY, *command]
            peaks.append(int(subprocess.run(measured, check=True, capture_output=True).stdout))

        for rows in (MILLION, 10 * MILLION):
            duckdb.execute(f"COPY (SELECT {columns} FROM range({rows})) TO '{table}'")
            os.sync()  # Or the disk would still be writing the table while the command runs.
            times.append(seconds(run, repeats=2))
        work = f"`rulebox predict`, 10M × 20 {kind}, peak {max(peaks) / 1024:,.0f} MiB"
        yield relative(work, "the same on 1M rows", times[1], times[0])
        table.unlink(), answers.unlink()


CASES = {
    case.__name__: case
    for case in (
        boxes,
        spheres,
        wide_spheres,
        box_fit,
        density_fit,
        reasons,
        duckdb_filter,
        start_up,
        streaming,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with satellite.csv")
    parser.add_argument("--only", action="append", choices=CASES, help="run just this case")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        print_table(
            ["Work", "Time", "Rival", "Its time", "Ratio"],
            (
                row
                for name in options.only or CASES
                for row in CASES[name](options.data, Path(folder))
            ),
        )
