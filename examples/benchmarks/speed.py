"""Time rulebox beside a rival for each kind of work, in one process and on one thread.

python examples/benchmarks/speed.py --data DIR [--postgres URL] [--before SOURCE] [--only NAME]...
"""

import argparse
import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from datasets import load, print_table
from lime.lime_tabular import LimeTabularExplainer
from sklearn.base import is_classifier
from sklearn.ensemble import IsolationForest
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import rulebox
from rulebox.engine.evaluator import evaluator
from rulebox.rules import Box, Interval, Regions, Rule, Sphere
from rulebox.rules.features import Feature
from rulebox.rules.provenance import Provenance

MILLION = 1_000_000
RULEBOX = [sys.executable, "-m", "rulebox"]
# A child's peak memory starts at its parent's, so a small process does the measuring.
PEAK_MEMORY = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
DUCKDB = (
    "import duckdb, sys; database = duckdb.connect(config={'threads': 2}); "
    "database.execute('SET enable_progress_bar = false').execute(sys.stdin.read())"
)
ACCEPTS = (
    "import numpy, rulebox, time, timeit; "
    "rules, X = rulebox.load_rules('rules.json'), numpy.load('rows.npy'); "
    "print(min(timeit.repeat(lambda: rules.accepts(X), 'pass', time.process_time, 20, 1)))"
)


def processor_time():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def seconds(work, repeats=3):
    """The least processor time of several runs, which other work on the machine changes little."""
    times = []
    for _ in range(repeats):
        start = processor_time()
        work()
        times.append(processor_time() - start)
    return min(times)


def writing(file, command, given=""):
    """A command's time on the clock to write the file, its processor time, and its peak in MiB."""
    os.sync()  # Or the disk would still be busy with the last one.
    clock, processor = time.perf_counter(), processor_time()
    peak = subprocess.check_output(
        [sys.executable, "-c", PEAK_MEMORY, *command], input=given.encode()
    )
    figures = time.perf_counter() - clock, processor_time() - processor, int(peak) / 1024
    file.unlink()
    return figures


def in_turn(timers, rounds):
    """Each timer's median. They take turns, since the machine's speed drifts."""
    return np.median([[timer() for timer in timers] for _ in range(rounds)], axis=0)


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
        body=Regions(
            tuple(Rule(at + 1, *pair) for at, pair in enumerate(zip(labels, regions, strict=True)))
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
    decide = partial(evaluator(rules).decide, X)
    first, later = seconds(decide, repeats=1), seconds(decide)
    yield relative("the same with margins and reasons", "`predict`", later, ours)
    yield relative("its first call, which also builds the reasons", "`predict`", first, ours)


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
    ours = seconds(lambda: rulebox.DensityBoxDetector(independent=True).fit(X))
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


def reason_queries(data, postgres):
    """The query with reasons beside the filter, for default boxes on rows drawn from real sets."""
    for name, rows, kind in (
        ("magic", 500_000, "boxes"),
        ("vehicle", 300_000, "boxes"),
        ("satellite", 150_000, "boxes"),
        ("breast", 500_000, "boxes"),
        ("vehicle", 300_000, "box"),
        ("vehicle", 300_000, "boxes of four classes"),
    ):
        X = pd.read_csv(data / f"{name}.csv").dropna()
        X, labels = X.drop(columns="label").astype(float), X["label"]
        model = {
            "boxes": rulebox.BoxDetector(),
            "box": rulebox.BoxDetector(max_rules=1),
            "boxes of four classes": rulebox.BoxClassifier(),
        }[kind].set_params(independent=True, random_state=0)
        rules = (model.fit(X, labels) if is_classifier(model) else model.fit(X)).rules_
        X = X.sample(rows, replace=True, random_state=0)
        for dialect, run in engines_holding(X, postgres):
            where = rulebox.to_sql(rules, dialect=dialect)
            select = rulebox.to_sql(rules, dialect=dialect, form="select", table="t", reasons=True)
            plain = f"SELECT *, {where}\nAS accepted FROM t"
            ours, theirs = in_turn([partial(run, select), partial(run, plain)], rounds=9)
            size = f"{len(select) / len(where):.1f}× the bytes"
            work = f"{name}, {len(rules)} {kind}, {dialect}, {size}"
            yield relative(work, "the filter's answer", ours, theirs)


def engines_holding(X, postgres):
    """Each engine with the rows as the table t, and a timer of storing a query's result there."""

    def store(database, sql):
        start = time.perf_counter()
        database.execute(f"CREATE TEMPORARY TABLE stored AS {sql}\n")
        taken = time.perf_counter() - start
        database.execute("DROP TABLE stored")
        return taken

    with duckdb.connect(config={"threads": 1}) as database:
        database.register("given", X)
        database.execute("CREATE TABLE t AS FROM given")
        yield "duckdb", partial(store, database)
    if postgres:
        import psycopg

        with psycopg.connect(postgres, autocommit=True) as database:
            database.execute("SET jit = off")
            database.execute(f"CREATE TEMPORARY TABLE t ({' float8, '.join(X)} float8)")
            with database.cursor().copy("COPY t FROM STDIN (FORMAT binary)") as copy:
                copy.set_types(["float8"] * X.shape[1])
                for row in X.to_numpy().tolist():
                    copy.write_row(row)
            yield "postgres", partial(store, database)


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
    """The rival is DuckDB on two threads, running the exported query with its reasons."""
    centres, model = clusters(8, 20, 1)[1] / 10, scratch / "rules.json"
    columns = ", ".join(f"round(5 * random() - 2.5, 4) AS x{at}" for at in range(20))
    for kind, name in (("parquet", "Parquet"), ("csv", "CSV")):
        table, answers = scratch / f"rows.{kind}", scratch / f"answers.{kind}"
        duckdb.execute(f"COPY (SELECT {columns} FROM range({3 * MILLION})) TO '{table}'")
        for count, boxes in ((1, "1 box"), (8, "8 boxes")):
            rulebox.save_rules(rules := boxes_round(centres[:count]), model)
            query = rulebox.to_sql(rules, dialect="duckdb", form="select", table="t", reasons=True)
            script = f"CREATE VIEW t AS FROM '{table}'; COPY ({query}\n) TO '{answers}'"
            ours = partial(writing, answers, [*RULEBOX, "predict", model, table, "-o", answers])
            theirs = partial(writing, answers, [sys.executable, "-c", DUCKDB], script)
            clock, processor, peak = in_turn([ours, theirs], rounds=5).T
            work = f"`rulebox predict`, {boxes}, 3M × 20 {name}, peak {peak[0]:,.0f} MiB"
            yield relative(work, "DuckDB", *processor)
            yield relative("the same, on the clock", "DuckDB", *clock)
        table.unlink()


def against(before, scratch):
    """The same work by this source and by an earlier one, in turn."""
    sources = Path(rulebox.__file__).parents[1], before.resolve()

    def run(source, *command):
        environment = os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
        return subprocess.check_output(command, cwd=scratch, env=environment)

    X, centres = clusters(8, 10, MILLION)
    rulebox.save_rules(boxes_round(centres), scratch / "rules.json")
    np.save(scratch / "rows.npy", X)
    times = [
        [float(run(each, sys.executable, "-c", ACCEPTS)) for each in sources] for _ in range(3)
    ]
    yield relative("`accepts`, 8 boxes × 10 features, 1M rows", "before", *np.min(times, axis=0))

    X = X[:10_000]
    tree = DecisionTreeClassifier(max_leaf_nodes=1343, random_state=0)
    tree.fit(X, np.random.default_rng(0).integers(2, size=len(X)) + (X[:, 0] > 0))
    header = ",".join(f"x{at}" for at in range(10))
    for rules, rows in ((boxes_round(centres[:3]), X[:1000]), (rulebox.to_rules(tree), X)):
        rulebox.save_rules(rules, scratch / "rules.json")
        np.savetxt(scratch / "rows.csv", rows, "%.4f", ",", header=header, comments="")
        command = [*RULEBOX, "report", "rules.json", "rows.csv", "-o", "report.html"]
        repeats = 1 if len(rows) == len(X) else 5
        times = [seconds(partial(run, each, *command), repeats=repeats) for each in sources]
        work = f"`rulebox report`, {len(rules):,} boxes, {len(rows):,} rows"
        yield relative(work, "before", *times)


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
    parser.add_argument("--data", type=Path, required=True, help="the folder with the data sets")
    parser.add_argument("--before", type=Path, help="a checkout of an earlier version to time too")
    parser.add_argument("--postgres", metavar="URL", help="a server to time the queries on too")
    CASES["reason_queries"] = lambda data, scratch: reason_queries(data, options.postgres)
    parser.add_argument("--only", action="append", choices=[*CASES, "before"], help="run just this")
    options = parser.parse_args()
    if options.before:
        CASES["before"] = lambda data, scratch: against(options.before, scratch)
    elif "before" in (options.only or ()):
        parser.error("--only before needs --before")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        print_table(
            ["Work", "Time", "Rival", "Its time", "Ratio"],
            (
                row
                for name in options.only or CASES
                for row in CASES[name](options.data, Path(folder))
            ),
        )
