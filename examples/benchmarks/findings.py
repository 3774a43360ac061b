"""How often the report finds a planted defect, and how often it warns of a sound model.

python examples/benchmarks/findings.py [--seeds 20] [--models 100] [--seed 0]

The data is made up. The checks are called directly, so nothing is verified or drawn.
"""

import argparse
from collections import Counter
from functools import cache

import numpy as np
from datasets import print_table
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import rulebox
from rulebox.explain.edits import edit_rules
from rulebox.measure.answers import AnswerKey
from rulebox.measure.groups import Grouping
from rulebox.measure.rows import all_columns, array_batches
from rulebox.measure.tally import Tally
from rulebox.report.change import compare_models, judge_change
from rulebox.report.evidence import About, Evidence, ReportOptions, SqlChoice
from rulebox.report.findings import judge
from rulebox.report.verdict import findings_of, verdict_of
from rulebox.verify.results import Verification

# Rows, and the days that they span.
LENGTHS = (200, 10), (1_000, 30), (5_000, 60)
START, DAY = np.datetime64("2026-01-05", "s"), np.timedelta64(86_400, "s")
UNVERIFIED = Verification(
    checks=(), hard_rows=0, boundaries=0, flipped=0, source_compared=False, warnings=(), notes=()
)


def judged(rules, X, y=None, groups=None, time=None, reference=None, target=None):
    options = ReportOptions(
        about=About(),
        sql=SqlChoice(),
        target=target,
        groups=tuple(map(Grouping, groups or ())),
        reference=None if reference is None else all_columns(rules, reference),
        id_name=None,
        private=False,
        lime=False,
        seed=0,
    )
    tally = Tally(AnswerKey(rules, target), 0, options.groups)
    for rows in array_batches(rules, X, y, groups, None, time):
        tally.add(rows)
    return judge(Evidence(rules, options, (), UNVERIFIED, tally))


def times(rows, days):
    return START + np.arange(rows) * (days * DAY) // rows


def readings(random, rows):
    return random.normal(size=(rows, 3)).round(3)


def labelled(random, rows, faults=0.1):
    X, y = readings(random, rows), np.where(random.random(rows) < faults, "fault", "normal")
    X[y == "fault", 0] = 9
    return X, y


def risk(X):
    return expit(X @ [1.0, 0.7, 0.0] - 1.5)


@cache
def detector():
    return rulebox.BoxDetector(coverage=0.95).fit(readings(np.random.default_rng(0), 2_000)).rules_


@cache
def lender():
    """A logistic model that is all but exact, and its training rows."""
    random = np.random.default_rng(0)
    X = readings(random, 10_000)
    model = LogisticRegression().fit(X, random.random(len(X)) < risk(X))
    return rulebox.to_rules(model, adverse=True, reference=X), X


def missed_faults(random, rows, days, size):
    X, y = labelled(random, rows)
    X[(y == "fault") & (random.random(rows) < size)] = 0
    return judged(detector(), X, y)


def false_alarms(random, rows, days, size):
    X, y = labelled(random, rows)
    X[random.random(rows) < size, 1] = 9
    return judged(detector(), X, y)


def group_gap(random, rows, days, size):
    (X, y), site = labelled(random, rows), random.integers(4, size=rows)
    X[(site == 0) & (random.random(rows) < size), 1] = 9
    return judged(detector(), X, y, {"site": site})


def low_acceptance(random, rows, days, size):
    X, site = readings(random, rows), random.integers(2, size=rows)
    X[(site == 0) & (random.random(rows) > size), 0] = 9
    return judged(lender()[0], X, random.random(rows) < risk(X), {"site": site})


def high_probabilities(random, rows, days, size):
    X = readings(random, rows)
    return judged(lender()[0], X, random.random(rows) < risk(X) / size)


def training_rows(random, rows, days, size):
    (rules, training), X = lender(), readings(random, rows)
    old = random.random(rows) < size
    X[old] = random.permutation(training)[: old.sum()]
    return judged(rules, X, random.random(rows) < risk(X), reference=training)


def shifted_column(random, rows, days, size):
    return judged(detector(), readings(random, rows) + np.array([0, size, 0]))


def empty_column(random, rows, days, size):
    X = readings(random, rows)
    X[random.random(rows) < size, 1] = np.nan
    return judged(detector(), X)


def lasting_shift(random, rows, days, size):
    X, time = readings(random, rows), times(rows, days)
    X[(time >= START + (days - 5) * DAY) & (random.random(rows) < size), 1] = 9
    return judged(detector(), X, time=time)


def during(random, time, days, length):
    start = START + DAY * random.uniform(1, days - length - 1)
    return (time >= start) & (time < start + DAY * length)


def frozen_column(random, rows, days, size):
    X, time = readings(random, rows), times(rows, days)
    X[during(random, time, days, size), 1] = 0.1234
    return judged(detector(), X, time=time)


def feed_gap(random, rows, days, size):
    time = times(rows, days)
    time = time[~during(random, time, days, size)]
    return judged(detector(), readings(random, len(time)), time=time)


@cache
def blind_to_first_column():
    return edit_rules(detector(), dropped=["x0"])


def worse_model(random, rows, days, size):
    """A share of the faults lies only in a column that the new model ignores."""
    X, y = labelled(random, rows)
    X[(y == "fault") & (random.random(rows) > size), 1] = 9
    models = detector(), blind_to_first_column()
    data = tuple(next(array_batches(rules, X, y, None, None)) for rules in models)
    return judge_change(compare_models(*models, data))


# Each defect's sizes, of which the last is large, and the checks that should find it.
DEFECTS = {
    "Share of faults missed": (missed_faults, (0.6, 0.7, 0.9), ["weak-detection"]),
    "Extra false alarms": (false_alarms, (0.03, 0.1, 0.3), ["false-alarms"]),
    "The same, in one group of four": (group_gap, (0.05, 0.15, 0.4), ["subgroup-gap"]),
    "Acceptance ratio": (low_acceptance, (0.78, 0.7, 0.5), ["low-acceptance-ratio"]),
    "Probabilities too high by a factor": (high_probabilities, (1.3, 1.5, 2), ["miscalibrated"]),
    "Share of training rows": (training_rows, (0.1, 0.3, 0.9), ["training-rows"]),
    "A column moved, in deviations": (shifted_column, (0.3, 0.6, 1), ["drift"]),
    "Share of a column empty": (empty_column, (0.02, 0.2, 1), ["broken-input", "drift"]),
    "Extra rejections for five days": (lasting_shift, (0.05, 0.15, 0.5), ["lasting-shift"]),
    "Days frozen": (frozen_column, (0.25, 1, 5), ["frozen-column"]),
    "Days without rows": (feed_gap, (0.1, 1, 7), ["feed-gap"]),
    "Faults that a new model loses": (worse_model, (0.03, 0.1, 0.4), ["more-errors"]),
}


def outcome(judgements, ids):
    own = [each for each in judgements if each.question.id in ids]
    if any(finding.level != "note" and finding.id in ids for finding in findings_of(own)):
        return "found"
    return "cleared" if verdict_of(own) == "supported" else "not judged"


def planted(seeds, seed):
    for number, (name, (plant, sizes, ids)) in enumerate(DEFECTS.items()):
        cells, cleared = [], 0
        for rows, days in LENGTHS:
            found = []
            for size in sizes:
                draws = (np.random.default_rng([seed, number, rows, at]) for at in range(seeds))
                counts = Counter(outcome(plant(random, rows, days, size), ids) for random in draws)
                found.append(str(counts["found"]))
            cells.append(", ".join(found))
            cleared += counts["cleared"]
        yield name, ", ".join(map(str, sizes)), *cells, cleared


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


def idle_groups(random, rows):
    return {"line": random.integers(2, size=rows), "site": random.integers(8, size=rows)}


def sound_learner(random, name, monitored=False, **settings):
    make, is_detector = process(random), name.endswith("Detector")
    clusters = random.integers(1 if is_detector else 2, 4)
    training = make(random.choice([300, 1000, 3000]), clusters)
    rules = getattr(rulebox, name)(**settings).fit(*training[: 1 if is_detector else 2]).rules_
    rows = random.choice([300, 1000, 3000])
    if monitored:
        time = START + DAY * random.uniform(0, 60, rows)
        return judged(rules, make(rows, clusters)[0], time=time)
    X, y = make(rows, clusters, faults=random.choice([30, 100, 300]))
    y = np.where(y == "fault", y, "normal") if is_detector else y
    return judged(rules, X, y, idle_groups(random, len(y)))


def sound_score(random, model):
    """A model of default, on rows whose classes lie far enough apart to pass the usual bar."""
    rows = random.choice([1000, 3000])
    X = random.normal(size=(3000 + rows, 6)).round(2)
    y = random.random(len(X)) < expit(X[:, :3] @ [2.5, 1.5, 1.0] - 1.5)
    rules = rulebox.to_rules(model.fit(X[:3000], y[:3000]), adverse=True, reference=X[:3000])
    return judged(rules, X[3000:], y[3000:], idle_groups(random, rows), reference=X[:3000])


SOUND = {
    "BoxDetector": lambda random: sound_learner(random, "BoxDetector"),
    "SphereDetector": lambda random: sound_learner(random, "SphereDetector"),
    "with relations": lambda random: sound_learner(random, "BoxDetector", relations=True),
    "BoxClassifier": lambda random: sound_learner(random, "BoxClassifier"),
    "SphereClassifier": lambda random: sound_learner(random, "SphereClassifier"),
    "monitored boxes": lambda random: sound_learner(random, "BoxDetector", monitored=True),
    "monitored spheres": lambda random: sound_learner(random, "SphereDetector", monitored=True),
    "logistic": lambda random: sound_score(random, LogisticRegression()),
    "booster": lambda random: sound_score(random, HistGradientBoostingClassifier(max_depth=3)),
}


def sound(models, seed):
    warned = Counter({"any warning": 0})
    for number in range(models):
        name = list(SOUND)[number % len(SOUND)]
        judgements = SOUND[name](np.random.default_rng([seed, number]))
        found = [each for each in findings_of(judgements) if each.level != "note"]
        warned.update({each.id for each in found} | {f"verdict {verdict_of(judgements)}"})
        warned["any warning"] += bool(found)
        for each in found:
            print(f"{number}, {name}: {each.title}. {each.text}", flush=True)
    return sorted(warned.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="for each size and length")
    parser.add_argument("--models", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.seeds:
        lengths = [f"{rows:,} rows, {days} days" for rows, days in LENGTHS]
        head = ["Defect", "Sizes", *lengths, "Large ones cleared"]
        print_table(head, planted(given.seeds, given.seed))
    if given.models:
        print_table(["Result", f"Of {given.models} sound models"], sound(given.models, given.seed))
