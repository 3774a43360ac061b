"""Measure dependent rows and `by=`: the later normal rows accepted, and the faults caught."""

from itertools import product

import numpy as np
import pandas as pd
from datasets import argument_parser, print_table
from scipy.signal import lfilter

from rulebox import BoxDetector, SphereDetector

COVERAGE = 0.99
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


TABLES = {
    "plants": (plants, ["Set", "Fit", "Interval", "Later accepted", "Faults caught", "Notes"]),
    "sensors": (
        slow_sensors,
        ["φ", "Fit", "Later accepted", "Worst", "Faults caught", "In interval", "In blocks"],
    ),
    "machines": (hot_machine, ["Fit", "One model", "With --by", "A's own model"]),
}

if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    options = parser.parse_args()
    for name in options.tables:
        rows, header = TABLES[name]
        print_table(header, rows(options))
