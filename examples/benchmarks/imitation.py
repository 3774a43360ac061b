"""How often `imitate` agrees with a model, beside a tree of depth 4 fitted to the same answers.

Each set is split in three: rows to train the source model, rows whose predictions both imitators
learn from, and rows to test on. A tree's conditions are those of its leaves, as rulebox shows them.

    python examples/benchmarks/imitation.py --data DATA [--sets magic vehicle]
"""

import warnings

import numpy as np
from datasets import argument_parser, load, number_columns, print_table
from sklearn import covariance, ensemble, linear_model, neighbors, svm
from sklearn.base import is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from rulebox import imitate, to_rules

SETS = ["magic", "page_blocks", "vehicle", "satellite", "abalone", "german_credit", "banknote"]
MOST_ROWS = 3000


def sources(seed):
    return [
        svm.SVC(),
        MLPClassifier(max_iter=100, random_state=seed),
        neighbors.KNeighborsClassifier(),
        GaussianNB(),
        LinearDiscriminantAnalysis(),
        linear_model.LogisticRegression(),
        ensemble.RandomForestClassifier(random_state=seed),
        ensemble.HistGradientBoostingClassifier(random_state=seed),
        ensemble.AdaBoostClassifier(random_state=seed),
        svm.OneClassSVM(nu=0.1),
        neighbors.LocalOutlierFactor(novelty=True, contamination=0.1),
        ensemble.IsolationForest(contamination=0.1, random_state=seed),
        covariance.EllipticEnvelope(random_state=seed),
    ]


def tasks(folder, name, seed):
    """For each source model: its name, then rows and its answers, to learn from and to test on."""
    table, labels = load(folder, name)
    X = number_columns(table).numbers()
    thirds = np.array_split(np.random.default_rng(seed).permutation(len(X)), 3)
    train, shown, test = (rows[:MOST_ROWS] for rows in thirds)
    for model in sources(seed):
        fitted = make_pipeline(StandardScaler(), model)
        fitted.fit(X[train], labels[train] if is_classifier(model) else None)
        answers = fitted.predict(X[shown]), fitted.predict(X[test])
        if len(set(answers[0])) > 1:
            yield type(model).__name__, X[shown], answers[0], X[test], answers[1]


def measured(X, answers, X_test, expected):
    """Agreement and conditions: ours, then the tree's. Then the agreement that we state."""
    ours = imitate(X, answers)
    tree = to_rules(DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, answers))
    figures = []
    for rules in (ours, tree):
        figures.append(100 * np.mean(rules.predict(X_test) == expected))
        figures.append(sum(len(rule.region.conditions) for rule in rules.rules))
    fidelity = ours.provenance.fidelity
    stated = np.average([each.agree for each in fidelity], weights=[each.rows for each in fidelity])
    return *figures, 100 * stated


def summary(name, results):
    ours, size, tree, tree_size, stated = np.array(results).T
    return (
        name,
        len(results),
        *(f"{each.mean():.1f}%" for each in (ours, stated, tree)),
        f"{np.median(size):g}",
        f"{np.median(tree_size):g}",
        int(np.sum(ours >= tree)),
        int(np.sum(2 * size <= tree_size)),
        f"{np.min(ours - tree):+.1f}",
    )


def main():
    parser = argument_parser(__doc__.splitlines()[0])
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.set_defaults(draws=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = range(options.seed, options.seed + options.draws)
    by_set, by_model = {}, {}
    for name in options.sets:
        for model, *task in (each for seed in seeds for each in tasks(options.data, name, seed)):
            result = measured(*task)
            by_set.setdefault(name, []).append(result)
            by_model.setdefault(model, []).append(result)
    by_set["All"] = [result for results in by_model.values() for result in results]
    header = ["Cases", "Agrees", "Stated", "Tree agrees", "Conditions", "Tree's"]
    header += ["No worse", "At most half", "Worst gap"]
    for title, groups in (("Source", by_model), ("Data", by_set)):
        print_table([title, *header], (summary(*group) for group in groups.items()))


if __name__ == "__main__":
    main()
