"""Measure the detectors, with one setting for all, on ADBench's sets and on three harder ones."""

import argparse
import csv
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from datasets import print_table
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from rulebox import BoxDetector, SphereDetector

# No default was chosen on these.
UNSEEN = ["glass", "landsat", "magic_gamma", "mnist", "pima", "thyroid", "wbc"]
HARD = ["heart", "segment"]
KNOWN_OUTLIERS = 20
DETECTORS = {"Box": BoxDetector, "Sphere": SphereDetector}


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


def accuracy(task):
    settings = {}, {"max_conditions": 20}, {"relations": True}
    boxes = [BoxDetector(**each).fit(task.train) for each in settings]
    spheres = [SphereDetector(relations=each).fit(task.train) for each in (False, True)]
    return [*(auc(model, task) for model in boxes + spheres), *rivals(task)]


def size(task):
    models = [BoxDetector(relations=each).fit(task.train) for each in (False, True)]
    accepted = models[0].rules_.accepts(task.test)
    return [
        accepted[~task.is_outlier].mean(),
        1 - accepted[task.is_outlier].mean(),
        *(count for model in models for count in (len(model.rules_), conditions(model))),
    ]


def known_outliers(task):
    task = with_known_outliers(task)
    row = []
    for kind in DETECTORS.values():
        models = kind().fit(task.train), fit_with_faults(kind(), task.train, task.faults)
        faults = task.test[task.is_outlier]
        row += [auc(models[1], task), *(model.rules_.accepts(faults).mean() for model in models)]
    return row


def seeds(task):
    """The share of test rows on which two of three seeds disagree."""
    task = with_known_outliers(task)
    row = []
    for kind in DETECTORS.values():
        for faults in (task.faults[:0], task.faults):
            models = (fit_with_faults(kind(random_state=s), task.train, faults) for s in range(3))
            answers = [model.predict(task.test) for model in models]
            row.append(np.mean([a != b for a, b in combinations(answers, 2)]))
    return row


def intervals(task, fits=40, rows=1_000, faults=100):
    """How many 95% intervals hold the share accepted of all the normal rows that were not drawn."""
    normal = np.vstack([task.train, task.test[~task.is_outlier]])
    random = np.random.default_rng(0)
    held = np.zeros(len(DETECTORS), dtype=int)
    for _ in range(fits):
        train, others = np.split(random.permutation(normal), [rows])
        known = random.permutation(task.test[task.is_outlier])[:faults]
        for at, kind in enumerate(DETECTORS.values()):
            rules = fit_with_faults(kind(), train, known).rules_
            interval = rules.provenance.coverage
            held[at] += interval.low <= rules.accepts(others).mean() <= interval.high
    return held.tolist()


def caught(task):
    """Fault rows whose margin is below that of 99% of the normal test rows."""
    for kind in DETECTORS.values():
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


TABLES = {
    "accuracy": (
        accuracy,
        "AUC|Box|20 conditions|With relations|Sphere|With relations|One box|IsolationForest|kNN",
    ),
    "size": (size, "BoxDetector|Coverage|Rejected|Boxes|Conditions|Boxes, relations|Conditions"),
    "known-outliers": (
        known_outliers,
        "Known outliers|Box AUC|Passed without|Passed with|Sphere AUC|Passed without|Passed with",
    ),
    "seeds": (seeds, "Answers that flip|Box|With outliers|Sphere|With outliers"),
}
# These have enough rows to draw from, and to know the true coverage by.
LARGE = ["annthyroid", "celeba", "magic_gamma"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds adbench, hard and plant")
    parser.add_argument("--only", choices=[*TABLES, "intervals", "tennessee"])
    parser.add_argument("--sets", nargs="+", help="the sets to use, by name")
    options = parser.parse_args()
    folder = options.data
    names = options.sets or [*sorted(path.stem for path in folder.glob("adbench/*.npz")), *HARD]
    for part, (measure, header) in TABLES.items():
        if options.only in (None, part):
            print_table(header.split("|"), with_means(measure, folder, names))
    if options.only in (None, "intervals"):
        rows = ([name, *intervals(load(folder, name))] for name in LARGE if name in names)
        print_table(["Intervals of 40 that hold", *DETECTORS], rows)
    if options.only in (None, "tennessee"):
        header = ["Caught at 1% false alarms", "Box", "With relations", "Sphere", "With relations"]
        print_table(header, [["Tennessee Eastman", *caught(load(folder, "tennessee"))]])


if __name__ == "__main__":
    main()
