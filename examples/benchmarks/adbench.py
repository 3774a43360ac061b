"""Measure the detectors, with one setting for all, on ADBench's sets and on further tasks."""

import argparse
import csv
from functools import partial
from pathlib import Path
from typing import NamedTuple

import datasets
import numpy as np
from datasets import number_columns, print_table
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from rulebox import BoxDetector, SphereDetector

HARD = ["heart", "segment"]
# Each class of these is the fault in turn, and all the others are normal.
MANY_CLASSES = ["abalone", "digits", "iris", "penguins", "satellite", "vehicle", "wine"]
# These have enough rows to draw from, and to know the true coverage by.
LARGE = ["annthyroid", "celeba", "magic_gamma"]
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


def one_class_of_many(folder, name):
    """Half of the other rows train, up to 1,500. Up to 800 of the rest test, with 400 faults."""
    table, y = datasets.load(folder, name)
    X = number_columns(table).numbers()
    complete = ~np.isnan(X).any(axis=1)
    X, y = X[complete], y[complete]
    for seed, fault in enumerate(np.unique(y)):
        random = np.random.default_rng(seed)
        normal, faults = (random.permutation(np.flatnonzero(k)) for k in (y != fault, y == fault))
        train, others = np.split(normal, [min(len(normal) // 2, 1_500)])
        test = np.r_[others[:800], faults[:400]]
        yield Task(name, X[train], X[test], y[test] == fault, X[:0])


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


def plain_boxes(train, test):
    """A box on each of eight k-means cells. A row scores by its worst column in its best box."""
    count = max(1, min(8, len(train) // 20))
    cells = KMeans(count, n_init=3, random_state=0).fit_predict(train.clip(-5, 5))
    members = [train[cells == cell] for cell in np.unique(cells)]
    pooled = sum(len(rows) * rows.var(axis=0) for rows in members) / len(train)
    scores = []
    for rows in members:
        scale = np.sqrt(0.7 * rows.var(axis=0) + 0.3 * pooled).clip(0.1)
        scores.append((np.abs(test - rows.mean(axis=0)) / scale).max(axis=1))
    return np.min(scores, axis=0)


def rivals(task):
    """Eight plain boxes, IsolationForest, and the mean distance to five neighbours."""
    scaler = StandardScaler().fit(task.train)
    train, test = scaler.transform(task.train), scaler.transform(task.test)
    scores = [
        plain_boxes(train, test),
        -IsolationForest(random_state=0).fit(train).score_samples(test),
        NearestNeighbors(n_neighbors=5).fit(train).kneighbors(test)[0].mean(axis=1),
    ]
    return [roc_auc_score(task.is_outlier, each) for each in scores]


def accuracy(task):
    models = BoxDetector(), BoxDetector(max_conditions=20), SphereDetector()
    boxes, _, spheres = (model.fit(task.train).rules_ for model in models)
    normal, faults = task.test[~task.is_outlier], task.test[task.is_outlier]
    return [
        *(auc(model, task) for model in models),
        *rivals(task),
        len(boxes),
        len(boxes.conditions),
        1 - boxes.accepts(faults).mean(),
        boxes.accepts(normal).mean(),
        spheres.accepts(normal).mean(),
    ]


def relations(kind, task):
    model = kind(relations=True).fit(task.train)
    return [auc(model, task), len(model.rules_.conditions)]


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
    for related in (False, True):
        margins = (
            kind(relations=related, independent=True).fit(task.train).decision_function(task.test)
        )
        yield np.mean(margins[task.is_outlier] < np.quantile(margins[~task.is_outlier], 0.01))


def with_means(measure, folder, wanted):
    """A row for each set. The hard sets come last, and count in no mean."""
    names = sorted(path.stem for path in folder.glob("adbench/*.npz"))
    # No default of the box learner was chosen on these.
    set_aside, results = names[::3], {}
    for name in filter(wanted, names):
        results[name] = measure(load(folder, name))
        yield [f"{name} †" if name in set_aside else name, *results[name]]
    unseen = [row for name, row in results.items() if name in set_aside]
    for label, rows in (("mean of †", unseen), ("mean", list(results.values()))):
        if rows:
            yield [f"**{label}**", *np.mean(rows, axis=0)]
    yield from ([name, *measure(load(folder, name))] for name in filter(wanted, HARD))


def many_classes(folder):
    """A row for each set, with the mean of its tasks."""
    results = []
    for name in MANY_CLASSES:
        own = [accuracy(task) for task in one_class_of_many(folder, name)]
        results += own
        yield [f"{name} ({len(own)})", *np.mean(own, axis=0)]
    yield [f"**mean of {len(results)}**", *np.mean(results, axis=0)]
    yield ["Box less plain boxes, worst task", min(row[0] - row[3] for row in results)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds adbench, hard and plant")
    parser.add_argument("--method", choices=DETECTORS, default="box", help="for the later tables")
    parts = [
        "accuracy",
        "classes",
        "relations",
        "known-outliers",
        "seeds",
        "intervals",
        "tennessee",
    ]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--sets", nargs="+", help="the sets to use, by name")
    options = parser.parse_args()
    folder, kind = options.data, DETECTORS[options.method]

    def wanted(name):
        return not options.sets or name in options.sets

    columns = "|Box|20 conditions|Sphere|Plain boxes|IsolationForest|kNN"
    columns += "|Boxes|Conditions|Caught|Accepted|By spheres"
    tables = {
        "accuracy": (accuracy, columns),
        "relations": (partial(relations, kind), "With relations|AUC|Conditions"),
        "known-outliers": (partial(known_outliers, kind), "|AUC|Faults passed without|With"),
        "seeds": (partial(seeds, kind), "Answers that flip|Without known outliers|With"),
    }
    for part in options.only:
        if part in tables:
            measure, header = tables[part]
            print_table(header.split("|"), with_means(measure, folder, wanted))
        elif part == "classes":
            print_table(columns.split("|"), many_classes(folder))
        elif part == "intervals":
            rows = ([name, intervals(kind, load(folder, name))] for name in filter(wanted, LARGE))
            print_table(["", "Intervals of 40 that hold"], rows)
        else:
            row = ["Tennessee Eastman", *caught(kind, load(folder, "tennessee"))]
            print_table(["Caught at 1% false alarms", "Without relations", "With"], [row])


if __name__ == "__main__":
    main()
