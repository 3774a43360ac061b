"""The box paper's readings of importance, and the figures on LIME in docs/explaining.md."""

import numpy as np
from datasets import argument_parser, load, number_columns, print_table
from sklearn.base import is_classifier
from sklearn.tree import DecisionTreeClassifier

import rulebox

# What the paper reads from its boxes: each of the first features outranks each of the second.
READINGS = [
    ("iris", "setosa", ["petal_length", "petal_width"], ["sepal_length", "sepal_width"]),
    ("breast", "malignant", ["cell_shape_uniformity", "bare_nuclei"], ["marginal_adhesion"]),
]
READERS = {
    "BoxClassifier, for that class": rulebox.BoxClassifier(),
    "DensityBoxDetector, no search": rulebox.DensityBoxDetector(bandwidth="silverman"),
    "DensityBoxDetector": rulebox.DensityBoxDetector(),
    "BoxDetector": rulebox.BoxDetector(),
}
LIME_TASKS = [
    ("iris", rulebox.DensityBoxDetector, "setosa"),
    ("breast", rulebox.BoxDetector, "malignant"),
    ("german_credit", rulebox.BoxDetector, "good"),
    ("banknote", rulebox.SphereDetector, "class_0"),
    ("vehicle", rulebox.SphereClassifier, None),
    ("vehicle", DecisionTreeClassifier, None),
]


def half(labels, seed):
    return np.random.default_rng(seed).permutation(len(labels)) < len(labels) // 2


def target_shares(learner, X, y, target):
    if is_classifier(learner):
        rankings = rulebox.feature_importance(learner.fit(X, y)).by_class
    else:
        rankings = [rulebox.feature_importance(learner.fit(X, is_outlier=y != target)).overall]
    ranking = next(each for each in rankings if each.label in (target, None))
    return {score.feature: score.share for score in ranking.scores}


def readings(options):
    for title, learner in READERS.items():
        cells = []
        for name, target, above, below in READINGS:
            X, y = load(options.data, name)
            splits = [half(y, options.seed + draw) for draw in range(options.draws)]
            held = []
            for rows in [np.ones(len(y), dtype=bool), *splits]:
                share = target_shares(learner, X.take(rows), y[rows], target)
                held.append(all(share.get(a, 0) > share.get(b, 0) for a in above for b in below))
            cells += ["holds" if held[0] else "fails", f"{sum(held[1:])} of {len(splits)}"]
        yield title, *cells


def fitted_rules(learner, X, y, target):
    if learner is DecisionTreeClassifier:
        tree = learner(max_depth=4, random_state=0).fit(number_columns(X).numbers(), y)
        return rulebox.to_rules(tree, features=X.names)
    model = learner(random_state=0)
    return (model.fit(X, y) if target is None else model.fit(X, is_outlier=y != target)).rules_


def lime(options):
    for name, learner, target in LIME_TASKS:
        X, y = load(options.data, name)
        train = half(y, options.seed)
        rules = fitted_rules(learner, X.take(train), y[train], target)
        found = rulebox.compare_lime(rules, X.take(~train), random_state=options.seed)
        both = found.default, found.tuned
        yield (
            f"{name}, {learner.__name__}",
            f"{found.chance:.0%}",
            *(
                " / ".join(f"{getattr(summary, measure):.0%}" for summary in both)
                for measure in ("top_is_true", "overlap", "stability")
            ),
            " / ".join(f"{summary.local_fit:.2f}" for summary in both),
            f"{found.conditions} / {found.default.conditions} ({found.default.conflicting})",
        )


if __name__ == "__main__":
    options = argument_parser(__doc__).parse_args()
    print_table(
        ["Learner", "Iris, all rows", "Halves", "Breast, all rows", "Halves"], readings(options)
    )
    measures = ["Top is true", "True in top 3", "Seeds agree", "R²"]
    print_table(["Model", "Chance", *measures, "Conditions"], lime(options))
