"""Measure dependent rows, `by=`, windows and alarms: later rows accepted, and faults caught."""

import subprocess
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
from datasets import argument_parser, print_table
from scipy.ndimage import label
from scipy.signal import lfilter

from rulebox import BoxDetector, SphereDetector, save_rules, to_sql

COVERAGE, WINDOW, ALARM = 0.99, 10, (2, 3)
METHODS = {"boxes": BoxDetector, "spheres": SphereDetector}
TIME_COLUMNS = {"tennessee": "minute", "occupancy": "date", "ai4i": "udi"}
# Each kind of note on time, by words that only it holds.
WARNINGS = {
    "drift": "Drift in",
    "new states": "states that earlier ones lacked",
    "too wide": "too wide to catch much",
}


def warnings_of(model):
    notes = " ".join(model.rules_.provenance.notes)
    return [name for name, words in WARNINGS.items() if words in notes]


def plants(options):
    for name, column in TIME_COLUMNS.items():
        train, test = (
            pd.read_csv(options.data / "plant" / f"{name}_{part}.csv") for part in ("train", "test")
        )
        train, normal = train.drop(columns=column), (test.status == "normal").to_numpy()
        for method, given in product(options.methods, ("--independent", "", "--relations")):
            model = METHODS[method](
                coverage=COVERAGE,
                relations=given == "--relations",
                independent=given == "--independent",
                random_state=options.seed,
            )
            model.fit(train)
            accepted, said = model.rules_.accepts(test), model.rules_.provenance.coverage
            yield [
                name,
                f"{method} {given}".strip(),
                f"{said.low:.3f} to {said.high:.3f}",
                accepted[normal].mean(),
                1 - accepted[~normal].mean(),
                ", ".join(warnings_of(model)),
            ]


def sensors(memory, rows, seed):
    """Five stationary AR(1) columns of unit variance."""
    noise = np.random.default_rng(seed).normal(size=(rows + 1_000, 5))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)[1_000:]


def slow_sensors(options):
    """Train on 2,000 rows and test on the next 20,000. A fault moves one sensor by 6."""
    for memory, method, independent in product((0.99, 0.9, 0.0), options.methods, (True, False)):
        results = []
        for seed in range(options.seed, options.seed + options.draws):
            train, later = np.split(sensors(memory, 22_000, seed), [2_000])
            model = METHODS[method](coverage=COVERAGE, independent=independent).fit(train)
            accepted, said = model.rules_.accepts(later).mean(), model.rules_.provenance.coverage
            caught = 1 - model.rules_.accepts(later + 6 * np.eye(5)[0]).mean()
            inside = said.low <= accepted <= said.high
            results.append([accepted, caught, inside, bool(said.by_block)])
        accepted, caught, inside, noticed = np.transpose(results)
        yield [
            f"{memory:g}",
            f"{method} --independent" if independent else method,
            accepted.mean(),
            accepted.min(),
            caught.mean(),
            int(inside.sum()),
            int(noticed.sum()),
        ]


def machines(random, rows):
    """Four machines that differ in temperature alone, each three deviations above the last."""
    codes = random.integers(4, size=rows)
    table = pd.DataFrame(random.normal(size=(rows, 3)), columns=["heat", "load", "shake"])
    return table.assign(heat=60 + 2 * (table.heat + 3 * codes), machine=np.array([*"ABCD"])[codes])


def hot_machine(options):
    """The share of A's rows that are rejected when it runs at B's temperature."""
    for method in options.methods:
        caught = []
        for seed in range(options.seed, options.seed + options.draws):
            random = np.random.default_rng(seed)
            train, hot = machines(random, 4_000), machines(random, 8_000).query("machine == 'B'")
            own = train.query("machine == 'A'").drop(columns="machine")
            models = (
                METHODS[method](coverage=COVERAGE, by=by).fit(rows)
                for by, rows in ((None, train), ("machine", train), (None, own))
            )
            caught.append([1 - m.rules_.accepts(hot.assign(machine="A")).mean() for m in models])
        yield [method, *np.mean(caught, axis=0)]


def skab(options):
    """SKAB's protocol: fit to each run's first 400 rows, test on the rest, and pool the runs."""
    runs = [
        run for _, run in pd.read_parquet(options.data / "plant/skab_runs.parquet").groupby("run")
    ]
    for method, window in product(options.methods, (None, WINDOW)):
        counts = []
        for run in runs:
            rows = run.drop(columns=["datetime", "run", "status"])
            model = METHODS[method](coverage=COVERAGE, window=window, random_state=options.seed)
            rejected = ~model.fit(rows[:400], time=run.datetime[:400]).rules_.accepts(rows)[400:]
            faulty = (run.status != "normal").to_numpy()[400:]
            counts.append(np.bincount(2 * faulty + rejected, minlength=4))
        cells = []
        for some in (counts, counts[1::2]):
            quiet, false, missed, caught = np.sum(some, axis=0)
            cells += [2 * caught / (2 * caught + false + missed), false / (false + quiet)]
        yield [method, window or "none", *cells]


def tennessee(options):
    """Every row of the second normal run, and of the 21 faults, which start after 160 rows."""
    train = pd.read_csv(options.data / "plant/tennessee_train.csv")
    time, runs = train.pop("minute"), pd.read_parquet(options.data / "plant/tennessee_runs.parquet")
    for method, window in product(options.methods, (None, WINDOW)):
        model = METHODS[method](
            coverage=COVERAGE, window=window, relations=True, random_state=options.seed
        )
        rules = model.fit(train, time=time).rules_
        normal, *faults = (rules.accepts(run.sort_values("step")) for _, run in runs.groupby("run"))
        yield [method, window or "none", normal.mean(), 1 - np.mean(np.array(faults)[:, 160:])]


def batadal(options):
    train, test = (
        pd.read_parquet(options.data / f"plant/batadal_{part}.parquet")
        for part in ("train", "test")
    )
    time, (attacks, count) = train.pop("DATETIME"), label(test.status != "normal")
    for method, window in product(options.methods, (None, WINDOW)):
        model = METHODS[method](
            coverage=COVERAGE, window=window, alarm=ALARM, relations=True, random_state=options.seed
        )
        rules = model.fit(train, time=time).rules_
        incidents, raised = label(alarms := rules.alarms(test))
        said = rules.provenance.coverage.false_incidents
        yield [
            method,
            window or "none",
            f"{len(set(attacks[alarms]) - {0})} of {count}",
            raised - len(set(incidents[attacks > 0]) - {0}),
            round(said.count / said.weeks * np.sum(attacks == 0) / 168),
        ]


FAULTS = (lambda v: v + 1.5, lambda v: np.full_like(v, v[0]), lambda v: 3 * v, lambda v: v)


def simulated_faults(options):
    """The seeds in which a fault in one of five sensors alarms within three windows."""
    for memory, method in product((0.0, 0.5), options.methods):
        found = []
        for seed in range(options.seed, options.seed + options.draws):
            train, later = np.split(sensors(memory, 2_100 + 3 * WINDOW, seed), [2_000])
            rules = METHODS[method](coverage=COVERAGE, window=WINDOW, alarm=ALARM).fit(train).rules_
            found.append([])
            for fault in FAULTS:
                rows = later.copy()
                rows[100:, 0] = fault(rows[100:, 0])
                found[-1].append(rules.alarms(rows)[100:].any())
        yield [f"{memory:g}", method, *np.sum(found, axis=0).tolist()]


def speed(options):
    """From Parquet to Parquet, with reasons: the command, and DuckDB on the exported select."""
    names, rows = [f"s{at}" for at in range(10)], 5_000_000
    with TemporaryDirectory() as folder:
        source, model, script = (Path(folder, name) for name in ("t.parquet", "m.json", "q.sql"))
        random = np.random.default_rng(options.seed)
        table = pd.DataFrame(random.normal(size=(rows, 10)).round(3), columns=names)
        time = pd.Series(pd.date_range("2026-01-01", periods=rows, freq="s"), name="taken")
        detector = BoxDetector(coverage=COVERAGE, window=WINDOW, alarm=ALARM)
        rules = detector.fit(table[:5_000], time=time[:5_000]).rules_
        table.assign(taken=time).to_parquet(source, index=False)
        del table
        save_rules(rules, model)
        select = to_sql(rules, dialect="duckdb", form="select", table="t", reasons=True)
        script.write_text(f"CREATE VIEW t AS FROM 't.parquet'; COPY ({select}) TO 'b.parquet'")
        commands = {
            "rulebox predict": ["-m", "rulebox", "predict", model, source, "-o", "a.parquet"],
            "DuckDB": ["-c", "import duckdb; duckdb.execute(open('q.sql').read())"],
        }
        for name, arguments in commands.items():
            # A child starts with its parent's peak of memory, so a small one stands between.
            start = perf_counter()
            ran = subprocess.run(
                [sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)],
                cwd=folder,
                check=True,
                capture_output=True,
                text=True,
            )
            seconds, kilobytes = map(float, ran.stdout.split()[-2:])
            yield [name, f"{perf_counter() - start:.1f}", f"{seconds:.1f}", round(kilobytes / 1024)]


MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print("", used.ru_utime + used.ru_stime, used.ru_maxrss)"""

TABLES = {
    "plants": (plants, ["Set", "Fit", "Interval", "Later accepted", "Faults caught", "Notes"]),
    "sensors": (
        slow_sensors,
        ["φ", "Fit", "Later accepted", "Worst", "Faults caught", "In interval", "In blocks"],
    ),
    "machines": (hot_machine, ["Fit", "One model", "With --by", "A's own model"]),
    "skab": (skab, ["Fit", "Window", "F1", "False alarms", "F1, unseen runs", "False alarms"]),
    "tennessee": (tennessee, ["Fit", "Window", "Normal run accepted", "Fault rows caught"]),
    "batadal": (batadal, ["Fit", "Window", "Attacks caught", "False incidents", "As fit expected"]),
    "faults": (simulated_faults, ["φ", "Fit", "Shift", "Frozen", "Noise", "No fault"]),
    "speed": (speed, ["Program", "Seconds", "Processor seconds", "Peak MB"]),
}

if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    options = parser.parse_args()
    for name in options.tables:
        rows, header = TABLES[name]
        print_table(header, rows(options))
