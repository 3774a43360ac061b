"""Repeat the box paper's experiments: its ten tasks, its four kernels and its leading boxes."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from datasets import PAPER_TASKS, argument_parser, load, print_table
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from rulebox import DensityBoxDetector
from rulebox.evaluation.baselines import ONE_CLASS_BASELINES
from rulebox.evaluation.protocols import WITHHELD_OUTLIERS, Experiment, one_class_splits
from rulebox.learn.density.clusters import FITTINGS, KERNELS, BoxMaker, Density
from rulebox.learn.density.search import Contest, Evolution, search_bandwidths
from rulebox.learn.encoding import learn_encoding
from rulebox.learn.training import UNKNOWN
from rulebox.rules import requirement_text

BASELINES = ["IsolationForest", "OneClassSVM", "Gaussian", "Parzen", "kNN"]
NO_SEARCH, SYNTHETIC = "no search", "synthetic outliers"
LABELLED, TUNED = "20 labelled outliers", "tuned on test rows"
UNCALIBRATED = "Fit 2, no search, mean ± 2 sd"
# The paper compares the kernels on one task of each data set.
KERNEL_TASKS = [t for t in PAPER_TASKS if t[1] not in ("setosa", "versicolor", "benign")]
# How many boxes section 4.4 shows, and the share of the target class that they accept there.
# For setosa that is every row, so the default stands in.
LEADING = {
    ("iris", "setosa"): (1, 0.95),
    ("biomed", "normal"): (4, 56 / 63),
    ("breast", "malignant"): (3, 90 / 120),
}
# Tuning on the test rows sees at most this many of the target class, and as many others.
MOST_TUNING_ROWS = 400


@dataclass(frozen=True)
class Task:
    experiment: Experiment
    is_target: np.ndarray

    def fit(self, split, *, labelled=False, **parameters):
        rows = np.r_[split.train, split.outliers] if labelled else split.train
        table = self.experiment.X.take(rows)
        return DensityBoxDetector(**parameters).fit(table, is_outlier=~self.is_target[rows])

    def measure(self, split, model):
        margins = model.rules_.margin(self.experiment.X.take(split.test))
        answers = np.where(margins >= 0, self.experiment.codes[split.train[0]], UNKNOWN)
        measures = self.experiment.measure(split, margins, answers).measures
        best = [generation["best_auc"] for generation in model.history_] or [0]
        return {**measures, "boxes": len(model.rules_), "generations": np.argmax(best)}

    def bandwidths_tuned_on_test_rows(self, split, fitting, seed):
        """The search as the paper seems to run it, with the test AUC as its fitness."""
        table, random = self.experiment.X, np.random.default_rng(seed)
        encoding = learn_encoding(table, split.train)
        rows = encoding.encode(table, self.experiment.codes)
        maker = BoxMaker(rows[split.train], encoding, fitting)
        known = self.is_target[split.test]
        normal, outliers = (split.test[kind][:MOST_TUNING_ROWS] for kind in (known, ~known))
        contest = Contest(maker, rows[normal].numbers, rows[outliers].numbers)
        columns = zip(encoding.numbers, maker.rows.numbers.T, encoding.spread, strict=True)
        densities = {name: Density(values, spread, "gaussian") for name, values, spread in columns}
        usual = DensityBoxDetector()
        evolution = Evolution(
            usual.population_size, usual.mutation_rate, usual.patience, usual.max_generations
        )
        history = search_bandwidths(
            densities, lambda modes: np.divide(*contest.wins_and_pairs(modes)), evolution, random
        )
        return history[-1]["bandwidths"]

    def confusion(self, split, rules):
        """Target rows accepted and rejected, then outliers accepted and rejected."""
        accepted, known = (
            rules.accepts(self.experiment.X.take(split.test)),
            self.is_target[split.test],
        )
        return [
            int((kind & answer).sum())
            for kind in (known, ~known)
            for answer in (accepted, ~accepted)
        ]


def prepare(name, target, options):
    table, y = load(options.data, name)
    classes, codes = np.unique(y, return_inverse=True)
    splits = one_class_splits(
        y == target,
        n_draws=options.draws,
        known_outliers=WITHHELD_OUTLIERS,
        random_state=options.seed,
    )
    return Task(Experiment(table, classes, codes, one_class=True), y == target), splits


def models(task, split, seed, kernels):
    yield UNCALIBRATED, task.fit(split, bandwidth="silverman", growth=2, random_state=seed)
    for fitting in FITTINGS:
        searches = {
            NO_SEARCH: {"bandwidth": "silverman"},
            SYNTHETIC: {},
            LABELLED: {"labelled": True},
            TUNED: {"bandwidth": task.bandwidths_tuned_on_test_rows(split, fitting, seed)},
        }
        for search, settings in searches.items():
            model = task.fit(split, fitting=fitting, random_state=seed, **settings)
            yield f"Fit {fitting}, {search}", model
    for kernel in kernels:
        yield kernel, task.fit(split, labelled=True, kernel=kernel, random_state=seed)


def run_task(name, target, options):
    """For each method and each measure, its value in every draw."""
    task, splits = prepare(name, target, options)
    others = [kernel for kernel in KERNELS if kernel != "gaussian"]
    kernels = others if (name, target) in KERNEL_TASKS else ()
    results = defaultdict(lambda: defaultdict(list))
    for seed, split in enumerate(splits, start=options.seed):
        measured = {
            m: task.measure(split, model) for m, model in models(task, split, seed, kernels)
        }
        measured["gaussian"] = measured[f"Fit 2, {LABELLED}"]
        for baseline in BASELINES:
            trial = task.experiment.try_baseline(ONE_CLASS_BASELINES[baseline], split, 0.95)
            measured[baseline] = trial.measures
        for method, measures in measured.items():
            for measure, value in measures.items():
                results[method][measure].append(value)
    return results


def by_task(results, method, measure, tasks=PAPER_TASKS):
    return np.array([np.mean(results[task][method][measure]) for task in tasks])


def short_name(task):
    name, target = task
    return target if name in ("iris", "breast") else name


def print_tasks(results):
    methods = [f"Fit {f}, {s}" for s in (NO_SEARCH, SYNTHETIC, LABELLED, TUNED) for f in FITTINGS]
    rows = []
    for method in (*methods, UNCALIBRATED, *BASELINES):
        auc, accepted = (100 * by_task(results, method, m) for m in ("auroc", "coverage"))
        boxes = "" if method in BASELINES else round(by_task(results, method, "boxes").mean())
        rows.append([method, *auc, auc.mean(), accepted.mean(), boxes])
    print_table(
        ["AUC × 100", *map(short_name, PAPER_TASKS), "Mean", "Accepted, %", "Boxes"], rows, 1
    )


def print_kernels(results):
    rows = []
    for kernel in KERNELS:
        draws = (results[task][kernel]["generations"] for task in KERNEL_TASKS)
        generations = by_task(results, kernel, "generations", KERNEL_TASKS).mean()
        auc = 100 * by_task(results, kernel, "auroc", KERNEL_TASKS).mean()
        rows.append(
            [kernel, *(f"{np.mean(d):.1f} ± {np.std(d):.1f}" for d in draws), generations, auc]
        )
    header = ["Generation of the last gain", *map(short_name, KERNEL_TASKS), "Mean", "AUC × 100"]
    print_table(header, rows, 1)


def leading_boxes(rules, count):
    """The boxes that hold the most training rows of the target class."""
    ranked = sorted(rules.rules, key=lambda rule: -dict(rule.support).get(rule.label, 0))
    return rules.with_rules(ranked[:count])


def print_leading_boxes(options):
    """Section 4.4: the first draw's boxes, and confusion matrices. Gives the boxes by task."""
    shown, matrices = {}, []
    for (name, target), (count, coverage) in LEADING.items():
        task, splits = prepare(name, target, options)
        fitted = [
            task.fit(split, labelled=True, coverage=coverage, random_state=seed).rules_
            for seed, split in enumerate(splits, start=options.seed)
        ]
        leading = [leading_boxes(rules, count) for rules in fitted]
        shown[name, target] = leading[0]
        boxes = [rule.region.conditions for rule in leading[0].rules]
        print_table(
            [
                f"{name}, {target}",
                *(f"Box {at + 1} of {len(fitted[0])}" for at in range(len(boxes))),
            ],
            ([row[0].feature, *map(requirement_text, row)] for row in zip(*boxes, strict=True)),
        )
        every = f"all {len(fitted[0])} ({np.mean([*map(len, fitted)]):.1f})"
        for which, each in ((f"leading {count}", leading), (every, fitted)):
            counts = [task.confusion(*pair) for pair in zip(splits, each, strict=True)]
            cells = zip(counts[0], np.mean(counts, axis=0), strict=True)
            matrices.append([name, which, *(f"{first} ({mean:.1f})" for first, mean in cells)])
    answers = [f"{kind} {a}" for kind in ("Target", "Outliers") for a in ("accepted", "rejected")]
    print_table(["First draw (mean)", "Boxes", *answers], matrices)
    return shown


def draw_tasks(ax, results):
    searches = {NO_SEARCH: "#999999", SYNTHETIC: "#56b4e9", LABELLED: "#0072b2", TUNED: "#d55e00"}
    for at, (search, colour) in enumerate(searches.items()):
        means = [100 * by_task(results, f"Fit {f}, {search}", "auroc").mean() for f in FITTINGS]
        for fitting, mean, marker in zip(FITTINGS, means, "os^", strict=True):
            ax.plot(mean, at + 0.2 * (fitting - 2), marker, color=colour)
            if not at:
                ax.plot([], [], marker, color="black", label=f"Fit {fitting}")
    means = [100 * by_task(results, baseline, "auroc").mean() for baseline in BASELINES]
    ax.plot(means, len(searches) + np.arange(len(BASELINES)), "D", color="black", markersize=5)
    labels = [*(f"Boxes, {search}" for search in searches), *BASELINES]
    ax.set_yticks(range(len(labels)), labels)
    ax.invert_yaxis()
    ax.grid(axis="y", color="#e5e5e5")
    ax.set(title="Ten tasks", xlabel="Mean AUC × 100")
    ax.legend(loc="lower left")


def draw_kernels(ax, results):
    places = np.arange(len(KERNEL_TASKS))
    colours = ("#0072b2", "#d55e00", "#e69f00", "#009e73")
    for at, (kernel, colour) in enumerate(zip(KERNELS, colours, strict=True)):
        draws = np.array([results[task][kernel]["generations"] for task in KERNEL_TASKS])
        errors = draws.std(axis=1) / np.sqrt(draws.shape[1])
        ax.barh(
            places + 0.2 * at - 0.3,
            draws.mean(axis=1),
            0.2,
            xerr=errors,
            color=colour,
            label=kernel,
            error_kw={"linewidth": 0.6},
        )
    ax.set_yticks(places, map(short_name, KERNEL_TASKS))
    ax.invert_yaxis()
    ax.set(title="Convergence", xlabel="Generation of the last gain ± s.e.")
    ax.margins(x=0.45)
    ax.legend(loc="upper right")


def draw_setosa(ax, rules, options):
    table, species = load(options.data, "iris")
    *_, across, up = rules.rules[0].region.conditions
    for kind, colour, label in (
        (species == "setosa", "#0072b2", "setosa"),
        (species != "setosa", "#999999", "other species"),
    ):
        ax.scatter(table[across.feature][kind], table[up.feature][kind], 9, colour, label=label)
    size = across.high - across.low, up.high - up.low
    ax.add_patch(Rectangle((across.low, up.low), *size, fill=False, edgecolor="#0072b2"))
    ax.set(title="The leading box of setosa", xlabel=across.feature, ylabel=up.feature)
    ax.legend(loc="upper left")


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--figure", type=Path, help="where to save the figure")
    options = parser.parse_args()
    leading = print_leading_boxes(options)
    results = {task: run_task(*task, options) for task in PAPER_TASKS}
    print_tasks(results)
    print_kernels(results)
    if options.figure:
        figure = Figure(figsize=(12, 4), layout="constrained")
        left, middle, right = figure.subplots(1, 3)
        draw_tasks(left, results)
        draw_kernels(middle, results)
        draw_setosa(right, leading["iris", "setosa"], options)
        figure.savefig(options.figure, dpi=90)


if __name__ == "__main__":
    main()
