"""Measure SphereClassifier and SphereDetector, with their default settings, on every data set."""

import numpy as np
from datasets import OTHER_TASKS, PAPER_TASKS, argument_parser, load, number_columns, print_table

from rulebox import GalaxyClassifier, SphereClassifier, SphereDetector, evaluate
from rulebox.evaluation.protocols import one_class_splits

OPEN_SETS = ["digits", "faces", "vehicle", "satellite", "wine"]
DIRT = 0.02


def open_set(options):
    models = {"sphere": SphereClassifier(), "galaxy": GalaxyClassifier()}
    for name in OPEN_SETS:
        result = evaluate(
            models,
            *load(options.data, name),
            n_draws=options.draws,
            baselines=["nearest row"],
            random_state=options.seed,
        )
        ours = result["sphere"].mean
        yield [
            name,
            *(method.mean["auroc"] for method in result.methods),
            *(ours[measure] for measure in ("coverage", "accepted_accuracy", "rules")),
        ]


def one_class(options, tasks):
    splits = {"n_draws": options.draws, "random_state": options.seed}
    for name, target in tasks:
        table, y = load(options.data, name)
        task = SphereDetector(), number_columns(table), y
        plain = evaluate(*task, target=target, baselines=["IsolationForest", "kNN"], **splits)
        shown = evaluate(*task, target=target, known_outliers=20, baselines=False, **splits)
        ours = plain["SphereDetector"].mean
        yield [
            f"{name}: {target}",
            *(method.mean["auroc"] for method in (*plain.methods, *shown.methods)),
            ours["coverage"],
            ours["rules"],
        ]


def dirty(options):
    """Shares of outliers rejected after clean training, and after training with some unlabelled."""
    for name, target in PAPER_TASKS:
        table, y = load(options.data, name)
        table, is_target = number_columns(table), y == target
        n_faults = max(1, round(DIRT * is_target.sum() / 2))
        rates = []
        for split in one_class_splits(
            is_target, n_draws=options.draws, known_outliers=n_faults, random_state=options.seed
        ):
            mixed = table.take(np.r_[split.train, split.outliers])
            faults = table.take(split.test[~is_target[split.test]])
            models = (
                SphereDetector().fit(table.take(split.train)),
                SphereDetector().fit(mixed),
                SphereDetector(contamination=DIRT).fit(mixed),
            )
            rates.append([np.mean(model.predict(faults) == -1) for model in models])
        yield [f"{name}: {target}", *np.mean(rates, axis=0)]


def with_mean(rows):
    figures = []
    for row in rows:
        figures.append(row[1:])
        yield row
    yield ["mean", *np.mean(figures, axis=0)]


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--only", choices=["open-set", "one-class", "dirty"])
    options = parser.parse_args()
    if options.only in (None, "open-set"):
        header = ["AUROC", "Sphere", "Galaxy", "Nearest row", "Coverage", "Accuracy", "Spheres"]
        print_table(header, with_mean(open_set(options)))
    if options.only in (None, "one-class"):
        header = ["AUC", "Sphere", "IsolationForest", "kNN", "20 outliers", "Coverage", "Spheres"]
        for tasks in (PAPER_TASKS, OTHER_TASKS):
            print_table(header, with_mean(one_class(options, tasks)))
    if options.only in (None, "dirty"):
        header = ["Outliers rejected", "Clean", "Dirty", f"Dirty, contamination={DIRT}"]
        print_table(header, with_mean(dirty(options)))


if __name__ == "__main__":
    main()
