"""Repeat the sphere paper's experiments: digits and faces at openness 0 to 0.8, and its δ sweep."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from datasets import argument_parser, load, print_table
from matplotlib.figure import Figure
from sphere_rivals import rival_outcomes

from rulebox import LeavePClassesOut
from rulebox.evaluation.baselines import always_unknown
from rulebox.evaluation.protocols import Experiment, Split, classes_left_out
from rulebox.evaluation.results import summarise
from rulebox.learn.spheres.bounding import (
    SOFTENINGS,
    bound_classes,
    choose_softening,
    softened_answers,
)

OPENNESS = [tenths / 10 for tenths in range(9)]
AUTO, FIXED, TUNED = 'Galaxy, "auto"', "Galaxy, δ = −0.3", "Galaxy, δ tuned on test rows"
STYLES = {
    FIXED: {"color": "#0072b2", "marker": "o"},
    AUTO: {"color": "#56b4e9", "marker": "s"},
    TUNED: {"color": "#0072b2", "linestyle": "--"},
    "one-vs-rest SVM": {"color": "#d55e00", "marker": "v"},
    "one-class SVM, then one-vs-rest": {"color": "#e69f00", "marker": "^"},
    "one-vs-set machine": {"color": "#009e73", "marker": "D"},
    "always unknown": {"color": "black", "linestyle": ":"},
}
MEASURES = {
    "weighted_f": "Weighted F",
    "macro_f": "Macro F",
    "rejection_f": "Rejection F",
    "known_accuracy": "Known-class accuracy",
    "auroc": "AUROC",
}


def outcomes(rows, codes, split):
    """Each method's scores and answers. Galaxy is trained once for all softenings."""
    train, test, trained_codes = rows[split.train], rows[split.test], codes[split.train]
    spheres = bound_classes(train, trained_codes, "euclidean")
    scores = -(spheres.distances(spheres.scaled(test)) / spheres.reaches).min(axis=1)
    answers = softened_answers(rows, codes, split.train, split.test)
    galaxy = {s: (scores, each) for s, each in zip(SOFTENINGS, answers, strict=True)}
    return {
        **galaxy,
        AUTO: galaxy[choose_softening(train, trained_codes, "euclidean", None, 0)],
        **rival_outcomes(train, trained_codes, test),
        "always unknown": always_unknown(train, trained_codes, test),
    }


def mean_measures(rows, y, openness, options):
    classes, codes = np.unique(y, return_inverse=True)
    experiment = Experiment(rows, classes, codes, one_class=False)
    p = classes_left_out(openness, len(classes))
    trials = defaultdict(list)
    for pair in LeavePClassesOut(p, n_draws=options.draws, random_state=options.seed).split(y, y):
        for method, outcome in outcomes(rows, codes, Split(*pair)).items():
            trials[method].append(experiment.measure(Split(*pair), *outcome))
    means = {name: summarise(name, each, is_baseline=False).mean for name, each in trials.items()}
    best = max((means[s] for s in SOFTENINGS), key=lambda mean: mean["weighted_f"])
    return {**means, FIXED: means[-0.3], TUNED: best}


def print_results(name, results):
    print_table(
        [f"{name}: weighted F at openness", *OPENNESS],
        ([m, *(results[o][m]["weighted_f"] for o in OPENNESS)] for m in STYLES),
    )
    for openness in (0.5, 0.8):
        print_table(
            [f"{name}, openness {openness}", *MEASURES.values()],
            ([m, *(results[openness][m][measure] for measure in MEASURES)] for m in STYLES),
        )
    print_table(
        [f"{name}, openness 0.5: δ", *SOFTENINGS],
        [["weighted F", *(results[0.5][s]["weighted_f"] for s in SOFTENINGS)]],
    )


def draw(results_by_name):
    figure = Figure(figsize=(10, 6.4), layout="constrained")
    for row, (name, results) in zip(figure.subplots(2, 3), results_by_name.items(), strict=True):
        for ax, measure in zip(row, ("weighted_f", "rejection_f"), strict=False):
            for method, style in STYLES.items():
                values = [results[o][method].get(measure, np.nan) for o in OPENNESS]
                ax.plot(OPENNESS, values, label=method, markersize=4, **style)
            ax.set(
                title=name.capitalize(),
                xlabel="Openness",
                ylabel=MEASURES[measure],
                ylim=(-0.03, 1.03),
            )
        sweep = [results[0.5][s]["weighted_f"] for s in SOFTENINGS]
        row[2].plot(SOFTENINGS, sweep, color=STYLES[FIXED]["color"])
        for method in ("one-vs-rest SVM", "always unknown"):
            row[2].axhline(results[0.5][method]["weighted_f"], **STYLES[method], markersize=4)
        row[2].set(title=f"{name.capitalize()}, Galaxy at openness 0.5", ylim=(-0.03, 1.03))
        row[2].set(xlabel="δ", ylabel="Weighted F")
    entries = row[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=4, frameon=False)
    return figure


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--figure", type=Path, help="where to save the figure")
    options = parser.parse_args()
    results = {}
    for name in ("digits", "faces"):
        table, y = load(options.data, name)
        results[name] = {o: mean_measures(table.numbers(), y, o, options) for o in OPENNESS}
        print_results(name, results[name])
    if options.figure:
        draw(results).savefig(options.figure, dpi=110)


if __name__ == "__main__":
    main()
