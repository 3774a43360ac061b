"""Rule sets of a chosen size or with awkward names."""

import random

from rulebox.rules import Box, Categories, Interval, Scored, Scoring, Sphere, Sum, Tree
from rulebox.rules.features import Feature
from tests.generated import rule_set

AWKWARD_NAMES = [
    "width (cm)",
    "class",
    "1st",
    "a=b",
    'x"y',
    "x`y",
    "O'Brien",
    "50%",
    "größe",
    "back\\slash",
    "ends\\",
    "two\nlines",
    "car\rriage",
    "a--b",
    "a*/b",
    "/*a",
    "a;b",
    "a.b",
    "{0}",
    "$1",
    "value",
    "source",
    "answers",
]


def is_possible(name, dialect):
    """Whether the engine can have a column of this name."""
    forbidden = {"bigquery": '"`()*,./;\\{}$', "oracle": '"', "sqlserver": "\r\n"}
    return set(name).isdisjoint(forbidden.get(dialect, ""))


def box(*intervals):
    """One box, from (feature, low, high)."""
    conditions = tuple(Interval(*interval) for interval in intervals)
    return rule_set([("ok", Box(conditions))], [interval[0] for interval in intervals])


def named(names):
    """Each name is a feature, a label and a category. A sphere makes the query share steps."""
    features = [*names, Feature("kind", "category", "text")]
    boxes = [
        (name, Box((Interval(name, at + 1.0, at + 1.5), Categories("kind", (name, "red")))))
        for at, name in enumerate(names)
    ]
    sphere = Sphere("euclidean", 1.0, (0.5,) * len(features), (*[1.0] * len(names), 0.0))
    return rule_set([*boxes, ("round", sphere)], features)


def wide_box(features):
    return box(*((f"f{at}", at / 1e6, 2 + at / 7e6) for at in range(features)))


def many_boxes(count, labels=("ok",)):
    rng = random.Random(0)
    corners = [[rng.uniform(0, 2) for _ in range(3)] for _ in range(count)]
    boxes = [Box(tuple(Interval(f"f{k}", v, v + 0.3) for k, v in enumerate(c))) for c in corners]
    return rule_set(
        [(labels[at % len(labels)], b) for at, b in enumerate(boxes)], ["f0", "f1", "f2"]
    )


def wide_sphere(features, count=1, metric="euclidean"):
    rng = random.Random(0)
    centres = [tuple(rng.uniform(0.9, 1.1) for _ in range(features)) for _ in range(count)]
    spheres = [Sphere(metric, features / 2, centre, (0.9,) * features) for centre in centres]
    pairs = [(f"c{at % 3}", sphere) for at, sphere in enumerate(spheres)]
    return rule_set(pairs, [f"f{at}" for at in range(features)], overlap="nearest")


def scattered(rules, count):
    """Rows for the rule sets above: every other one is spread so widely that it is rejected."""
    rng = random.Random(1)
    return [
        {feature.name: 1 + rng.uniform(-0.5, 0.5) * (1 + at % 2 * 9) for feature in rules.features}
        for at in range(count)
    ]


def forest(trees, depth):
    """A detector that adds full trees on f0, f1 and f2."""
    rng, names = random.Random(0), ["f0", "f1", "f2"]
    splits = tuple((Interval(names[at % 3], high=rng.gauss(0, 1)),) for at in range(60))

    def nodes(left):
        return [rng.randrange(60), *nodes(left - 1), *nodes(left - 1)] if left else [-1]

    def tree():
        weights = tuple(rng.gauss(0, 1) for _ in range(2**depth))
        return Tree(tuple(nodes(depth)), weights, (1.0,) * 2**depth)

    total = Sum("ok", 0.0, tuple(tree() for _ in range(trees)))
    scoring = Scoring(meaning="a test score", cutoff=0.0, splits=splits, sums=(total,))
    return rule_set([("ok", Scored(1))], names, scoring=scoring)
