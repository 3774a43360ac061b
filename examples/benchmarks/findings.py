"""How often the report warns of a sound model, on made-up data in which nothing is wrong.

python examples/benchmarks/findings.py [--models 100] [--seed 0]
"""

import argparse
from collections import Counter

import numpy as np
from datasets import print_table

import rulebox
from rulebox.audit import gather_evidence
from rulebox.measure.groups import Grouping
from rulebox.measure.rows import array_batches
from rulebox.report.evidence import About, ReportOptions, SqlChoice
from rulebox.report.findings import findings

LEARNERS = [
    ("BoxDetector", {}),
    ("SphereDetector", {}),
    ("BoxDetector", {"relations": True}),
    ("BoxClassifier", {}),
    ("SphereClassifier", {}),
]


def process(random):
    """A maker of rows in up to three clusters, with a skewed column, a relation and a category."""
    width = random.integers(4, 13)
    centres = 8 * np.eye(3, width)

    def make(rows, clusters, faults=0):
        cluster = random.integers(clusters, size=rows + faults)
        X = centres[cluster] + random.normal(size=(rows + faults, width))
        X[np.arange(rows, len(X)), random.integers(3, width, size=faults)] += 12
        columns = {f"x{at}": column.round(2) for at, column in enumerate(X.T)}
        columns["skewed"] = random.lognormal(0, 0.5, len(X)).round(2)
        columns["related"] = (2 * X[:, -1] + random.normal(0, 0.3, len(X))).round(2)
        columns["shift"] = random.choice(["early", "late", "night"], len(X), p=[0.5, 0.4, 0.1])
        return columns, np.array([*"abc", "fault"])[np.r_[cluster[:rows], [3] * faults].astype(int)]

    return make


def warnings_of(name, settings, random):
    make, is_detector = process(random), name.endswith("Detector")
    clusters = random.integers(1 if is_detector else 2, 4)
    training = make(random.choice([300, 1000, 3000]), clusters)
    model = getattr(rulebox, name)(**settings).fit(*training[: 1 if is_detector else 2])
    X, y = make(random.choice([300, 1000, 3000]), clusters, faults=random.choice([30, 100, 300]))
    groups = {"line": random.integers(2, size=len(y)), "site": random.integers(8, size=len(y))}
    options = ReportOptions(
        about=About(),
        sql=SqlChoice(),
        target="normal" if is_detector else None,
        groups=tuple(map(Grouping, groups)),
        id_name=None,
        private=False,
        lime=False,
        seed=0,
    )
    y = np.where(y == "fault", y, "normal") if is_detector else y
    rules = rulebox.to_rules(model)
    evidence = gather_evidence(rules, array_batches(rules, X, y, groups, None), options)
    return [each for each in findings(evidence) if each.level != "note"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warned = Counter()
    for number in range(given.models):
        name, settings = LEARNERS[number % len(LEARNERS)]
        found = warnings_of(name, settings, np.random.default_rng([given.seed, number]))
        warned.update(["any"] * bool(found) + [*{each.id for each in found}])
        for each in found:
            print(f"{number}, {name}: {each.title}. {each.text}", flush=True)
    print_table(["Warning", f"Of {given.models} models"], warned.most_common() or [("any", 0)])
