"""Measure the detectors, with one setting for all, on ADBench's sets and on three harder ones."""

import argparse
import csv
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from datasets import print_table
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from rulebox import BoxDetector, SphereDetector

# No default of the box learner was chosen on these.
UNSEEN = ["glass", "landsat", "magic_gamma", "mnist", "pima", "thyroid", "wbc"]
HARD = ["heart", "segment"]
KNOWN_OUTLIERS = 20
DETECTORS = {"box": BoxDetector, "sphere": SphereDetector}


class Task(NamedTuple):
    """``faults`` are known outliers that come with the training rows."""

    name: str
    train: np.ndarray
    test: np.ndarray
    is_outlier: np.ndarray
    faults: np.ndarray


def load(folder, name):
    if (path := folder / "adbench" / f"{name}.npz").exists():
        with np.load(path) as arrays:
            train, test = arrays["train"].astype(float), arrays["test"].astype(float)
            return Task(name, train, test, arrays["is_outlier"].astype(bool), train[:0])
    folder /= "hard" if name in HARD else "plant"
    train, known = _read(folder / f"{name}_train.csv")
    return Task(name, train[~known], *_read(folder / f"{name}_test.csv"), train[known])


def _read(path):
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    # The time of a row is no sensor.
    cells = np.array(rows)[:, header[0] == "minute" :]
    if header[-1] != "status":
        return cells.astype(float), np.zeros(len(cells), dtype=bool)
    return cells[:, :-1].astype(float), cells[:, -1] != "normal"


def with_known_outliers(task):
    """Move the first test outliers, at most half of them, to training, unless it has its own."""
    if len(task.faults):
        return task
    outliers = np.flatnonzero(task.is_outlier)
    moved = outliers[: min(KNOWN_OUTLIERS, len(outliers) // 2)]
    test, is_outlier = (np.delete(each, moved, axis=0) for each in (task.test, task.is_outlier))
    return Task(task.name, task.train, test, is_outlier, task.test[moved])


def fit_with_faults(model, normal, faults):
    rows = np.vstack([normal, faults])
    return model.fit(rows, is_outlier=np.arange(len(rows)) >= len(normal))


def auc(model, task):
    return roc_auc_score(~task.is_outlier, model.decision_function(task.test))


def conditions(model):
    """One that several boxes hold counts once, since a reader meets it once."""
    return len({each for rule in model.rules_.rules for each in rule.region.conditions})


def rivals(task):
    """One box of mean ± k sd, IsolationForest, and the mean distance to five neighbours."""
    scaler = StandardScaler().fit(task.train)
    train, test = scaler.transform(task.train), scaler.transform(task.test)
    scores = [
        np.abs(test).max(axis=1),
        -IsolationForest(random_state=0).fit(train).score_samples(test),
        NearestNeighbors(n_neighbors=5).fit(train).kneighbors(test)[0].mean(axis=1),
    ]
    return [roc_auc_score(task.is_outlier, each) for each in scores]


def accuracy(kind, task):
    plain, related = (kind(relations=each).fit(task.train) for each in (False, True))
    accepted = plain.rules_.accepts(task.test)
    row = [auc(plain, task), auc(related, task)]
    row += [accepted[~task.is_outlier].mean(), 1 - accepted[task.is_outlier].mean()]
    row.append(len(plain.rules_))
    if kind is BoxDetector:
        short = kind(max_conditions=20).fit(task.train)
        row += [conditions(plain), conditions(related), auc(short, task)]
    return row


def known_outliers(kind, task):
    task = with_known_outliers(task)
    models = kind().fit(task.train), fit_with_faults(kind(), task.train, task.faults)
    faults = task.test[task.is_outlier]
    return [auc(models[1], task), *(model.rules_.accepts(faults).mean() for model in models)]


def seeds(kind, task):
    """The share of test rows on which two seeds disagree."""
    task = with_known_outliers(task)
    row = []
    for faults in (task.faults[:0], task.faults):
        models = (fit_with_faults(kind(random_state=s), task.train, faults) for s in range(2))
        row.append(np.mean(np.not_equal(*(model.predict(task.test) for model in models))))
    return row


def intervals(kind, task, fits=40, rows=1_000, faults=100):
    """How many 95% intervals hold the share accepted of all the normal rows that were not drawn."""
    normal = np.vstack([task.train, task.test[~task.is_outlier]])
    random = np.random.default_rng(0)
    held = 0
    for _ in range(fits):
        train, others = np.split(random.permutation(normal), [rows])
        known = random.permutation(task.test[task.is_outlier])[:faults]
        rules = fit_with_faults(kind(), train, known).rules_
        interval = rules.provenance.coverage
        held += int(interval.low <= rules.accepts(others).mean() <= interval.high)
    return held


def caught(kind, task):
    """Fault rows whose margin is below that of 99% of the normal test rows."""
    for relations in (False, True):
        margins = kind(relations=relations).fit(task.train).decision_function(task.test)
        yield np.mean(margins[task.is_outlier] < np.quantile(margins[~task.is_outlier], 0.01))


def with_means(measure, folder, names):
    """A row for each set. The hard sets come last, and count in no mean."""
    results = {}
    for name in (name for name in names if name not in HARD):
        results[name] = measure(load(folder, name))
        yield [name + " †" * (name in UNSEEN), *results[name]]
    unseen = [row for name, row in results.items() if name in UNSEEN]
    for label, rows in (("mean", list(results.values())), ("mean of †", unseen)):
        if rows:
            yield [f"**{label}**", *np.mean(rows, axis=0)]
    yield from ([name, *measure(load(folder, name))] for name in names if name in HARD)


# These have enough rows to draw from, and to know the true coverage by.
LARGE = ["annthyroid", "celeba", "magic_gamma"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds adbench, hard and plant")
    parser.add_argument("--method", choices=DETECTORS, default="box")
    parts = ["accuracy", "rivals", "known-outliers", "seeds", "intervals", "tennessee"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--sets", nargs="+", help="the sets to use, by name")
    options = parser.parse_args()
    folder, kind = options.data, DETECTORS[options.method]
    names = options.sets or [*sorted(path.stem for path in folder.glob("adbench/*.npz")), *HARD]
    sizes = "|Conditions|With relations|AUC with 20 conditions" * (kind is BoxDetector)
    tables = {
        "accuracy": (
            partial(accuracy, kind),
            f"|AUC|With relations|Coverage|Rejected|Rules{sizes}",
        ),
        "rivals": (rivals, "AUC|One box|IsolationForest|kNN"),
        "known-outliers": (partial(known_outliers, kind), "|AUC|Faults passed without|With"),
        "seeds": (partial(seeds, kind), "Answers that flip|Without known outliers|With"),
    }
    for part in options.only:
        if part in tables:
            measure, header = tables[part]
            print_table(header.split("|"), with_means(measure, folder, names))
        elif part == "intervals":
            rows = ([name, intervals(kind, load(folder, name))] for name in LARGE if name in names)
            print_table(["", "Intervals of 40 that hold"], rows)
        else:
            row = ["Tennessee Eastman", *caught(kind, load(folder, "tennessee"))]
            print_table(["Caught at 1% false alarms", "Without relations", "With"], [row])


if __name__ == "__main__":
    main()
