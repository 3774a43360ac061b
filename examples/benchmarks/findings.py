"""How often the audit report warns of a sound model.

Each model is fitted on fresh synthetic rows and judged on more from the same source, with plain
faults and two group columns that mean nothing. Any warning is a false one.
"""

import argparse
from collections import Counter
from itertools import cycle

import numpy as np

import rulebox
from rulebox.report.evidence.batches import array_batches
from rulebox.report.page import About, Grouping, ReportOptions, SqlChoice, findings, gather_evidence

LEARNERS = ("BoxDetector", "SphereDetector", "BoxClassifier", "SphereClassifier")
CLASSES = 3


def warnings_of(learner: str, seed: int) -> set[str]:
    random = np.random.default_rng(seed)
    features = random.choice([3, 6, 12])
    centres = random.normal(size=(CLASSES, features)) + 6 * np.eye(CLASSES, features)

    def draw(rows: int) -> tuple[np.ndarray, np.ndarray]:
        classes = random.integers(CLASSES, size=rows)
        return centres[classes] + random.normal(size=(rows, features)), classes

    is_detector = learner.endswith("Detector")
    X, y = draw(random.choice([300, 1000]))
    model = getattr(rulebox, learner)(random_state=seed).fit(X, None if is_detector else y)
    X, y = draw(random.choice([300, 1000, 5000]))
    labels = np.array(["normal"] * len(y) if is_detector else y.tolist(), dtype=object)
    faults = len(X) // 10
    X[:faults] += 8 * random.choice([-1, 1], size=(faults, features))
    labels[:faults] = model.rules_.rejected_label
    groups = {"few": random.integers(2, size=len(X)), "many": random.integers(8, size=len(X))}
    options = ReportOptions(
        about=About(),
        sql=SqlChoice(),
        target=None,
        groups=tuple(map(Grouping, groups)),
        id_name=None,
        private=False,
        lime=False,
        seed=seed,
    )
    batches = array_batches(model.rules_, X, labels, groups, None)
    found = findings(gather_evidence(model.rules_, batches, options))
    return {f"{each.id}: {each.title}" for each in found if each.level != "note"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="The first model's seed.")
    asked = parser.parse_args()
    seeds = range(asked.seed, asked.seed + asked.models)
    found = [(name, warnings_of(name, seed)) for name, seed in zip(cycle(LEARNERS), seeds)]
    print(f"{sum(bool(each) for _, each in found)} of {len(found)} models get a warning.")
    for (name, warning), count in Counter((n, w) for n, each in found for w in each).items():
        print(f"  {count} {name}, {warning}")


if __name__ == "__main__":
    main()
