"""Measure BoxDetector and BoxClassifier, with their default settings, on every data set."""

import numpy as np
from datasets import OTHER_TASKS, PAPER_TASKS, argument_parser, load, print_table
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier
from sphere_learners import with_mean

from rulebox import BoxClassifier, BoxDetector, GalaxyClassifier, LeavePClassesOut, evaluate
from rulebox.evaluation.protocols import classes_left_out, one_class_splits

TASKS = {"paper": PAPER_TASKS, "other": OTHER_TASKS}
OPEN_SETS = ["digits", "vehicle", "satellite", "wine"]
DIRT = 0.02


def one_class(options, known_outliers):
    for name, target in TASKS[options.tasks]:
        result = evaluate(
            BoxDetector(),
            *load(options.data, name),
            target=target,
            known_outliers=known_outliers,
            baselines=[] if known_outliers else ["IsolationForest", "kNN"],
            n_draws=options.draws,
            random_state=options.seed,
        )
        ours = result["BoxDetector"].mean
        yield [
            f"{name}: {target}",
            *(method.mean["auroc"] for method in result.methods),
            *(ours[measure] for measure in ("coverage", "rejection_rate", "rules", "conditions")),
        ]


def dirty(options):
    """Shares of outliers rejected after clean training, and after training with some unlabelled."""
    models = BoxDetector(), BoxDetector(), BoxDetector(contamination=DIRT)
    for name, target in TASKS[options.tasks]:
        table, y = load(options.data, name)
        faults = max(1, round(DIRT * np.sum(y == target) / 2))
        splits = one_class_splits(
            y == target, n_draws=options.draws, known_outliers=faults, random_state=options.seed
        )
        rates = []
        for split in splits:
            mixed = np.r_[split.train, split.outliers]
            outliers = table.take(split.test[y[split.test] != target])
            for model, rows in zip(models, (split.train, mixed, mixed), strict=True):
                rates.append(np.mean(model.fit(table.take(rows)).predict(outliers) == -1))
        yield [f"{name}: {target}", *np.reshape(rates, (-1, len(models))).mean(axis=0)]


def open_set(options):
    for name in OPEN_SETS:
        table, y = load(options.data, name)
        left_out = classes_left_out(0.5, len(set(y)))
        folds = LeavePClassesOut(left_out, n_draws=options.draws, random_state=options.seed)
        X = table.numbers()
        trials = [open_trial(X[fit], y[fit], X[test], y[test]) for fit, test in folds.split(X, y)]
        yield [name, *np.mean(trials, axis=0)]


def open_trial(X, y, test, truth):
    """The tree has as many leaves as there are boxes, and is scored on the same accepted rows."""
    # The test rows are drawn at random from among the training rows, in whatever order.
    boxes = BoxClassifier(independent=True).fit(X, y).rules_
    spheres = GalaxyClassifier().fit(X, y).rules_
    tree = DecisionTreeClassifier(max_leaf_nodes=len(boxes), random_state=0).fit(X, y)
    known = np.isin(truth, y)
    accepted = known & boxes.accepts(test)
    return [
        *(roc_auc_score(known, rules.margin(test)) for rules in (boxes, spheres)),
        *(np.mean(model.predict(test[accepted]) == truth[accepted]) for model in (boxes, tree)),
        accepted.sum() / known.sum(),
        len(boxes),
    ]


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--only", choices=["one-class", "known-outliers", "dirty", "open-set"])
    parser.add_argument("--tasks", choices=TASKS, default="paper", help="the one-class tasks")
    options = parser.parse_args()
    sizes = ["Coverage", "Rejected", "Boxes", "Conditions"]
    for part, known_outliers, header in (
        ("one-class", 0, ["AUC", "Box", "IsolationForest", "kNN", *sizes]),
        ("known-outliers", 20, ["20 known outliers", "AUC", *sizes]),
    ):
        if options.only in (None, part):
            print_table(header, with_mean(one_class(options, known_outliers)))
    if options.only in (None, "dirty"):
        header = ["Outliers rejected", "Clean", "Dirty", f"Dirty, contamination={DIRT}"]
        print_table(header, with_mean(dirty(options)))
    if options.only in (None, "open-set"):
        header = ["Open set", "AUROC", "Galaxy AUROC", "Accuracy", "Tree accuracy"]
        print_table([*header, "Coverage", "Boxes"], with_mean(open_set(options)))


if __name__ == "__main__":
    main()
