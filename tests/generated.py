"""Seeded rule sets of every shape, and the rows most likely to split their interpreters."""

import copy
import itertools
import math
import pickle
import random
from functools import wraps

from msgspec.structs import replace

from rulebox.rules import (
    Box,
    Categories,
    Interval,
    Linear,
    Link,
    Missing,
    Plane,
    Rule,
    Scored,
    Scoring,
    Sphere,
    Sum,
    Tree,
    Vote,
    body_of,
    derived_feature,
    parse_formula,
)
from rulebox.rules.features import Feature
from rulebox.rules.provenance import Provenance
from rulebox.rules.ruleset import RuleSet
from tests import oracle

CATEGORIES = {
    "text": ["red", "RED", "red ", "O'Brien", "a\\b", "größe", "007"],
    "integer": [0, 1, -3, 7, 2**40],
    "float": [0.1, 0.0, -2.5, 1e-7],
    "boolean": [False, True],
}
LABELS = [
    (["a", "b", "c", "d"], "unknown"),
    ([0, 2, 5, 7], -1),
    ([0.5, 1.5, -2.0, 3.0], -1.0),
]
FORMULAS = [
    "a - 0.82 * b",
    "0.3 * c + a - 1.7 * d + 0.1",
    "a - b",
    "b * c",
    "a / d",
    "c / 3 - (a - d)",
    "1 / (a - b)",
    "-d * (a + 0.25 * b) / (c * c)",
    "(d)",
]
SCORED = 1000
_CURVE = Link("curve", points=((-0.5, 0.0), (0.1, 0.2), (0.4, 0.2), (0.401, 0.7), (0.9, 1.0)))
PROBABILITIES = {
    "logistic": Link("logistic", 1.0),
    "odds": Link("odds", 1.3, -0.4),
    "curve": _CURVE,
    "logistic, curve": Link("logistic", 2.0, then=_CURVE),
    "curve, logistic": replace(_CURVE, then=Link("logistic", 0.7, 0.2)),
}
AWKWARD_NUMBERS = [None, math.nan, math.inf, -math.inf, 1e200, 1e50, -1e50, 0.0, 5e-324, -1e-170]


def rule_set(rules, features, supports=None, **settings):
    """A rule set from (label, region) pairs. Features given as names are numbers."""
    labels, supports = {label for label, _ in rules}, supports or itertools.repeat(10)
    settings.setdefault("rejected_label", "outlier" if len(labels) == 1 else "unknown")
    settings.setdefault(
        "provenance", Provenance("Test", "one-class" if len(labels) == 1 else "open-set")
    )
    listed = tuple(
        Rule(at + 1, label, region, ((label, rows),))
        for at, ((label, region), rows) in enumerate(zip(rules, supports, strict=False))
    )
    keys = {key: settings.pop(key) for key in ("overlap", "vote", "scoring") if key in settings}
    return RuleSet(
        features=tuple(Feature(f, "number") if isinstance(f, str) else f for f in features),
        body=body_of(listed, **keys),
        **settings,
    )


def random_rules(seed):
    """Seeds cycle through boxes, spheres and both, and through the three kinds of overlap."""
    rng = random.Random(seed)
    shape, overlap = [
        ("box", "margin"),
        ("sphere", "nearest"),
        ("sphere", "vote"),
        ("box", "margin"),
        ("mixed", "margin"),
        ("mixed", "vote"),
    ][seed % 6]
    units = {f"n{at}": rng.choice([1.0, 1.0, 1e-9, 1e12]) for at in range(rng.randint(1, 7))}
    features = [Feature(name, "number") for name in units]
    features += [Feature(kind, "category", kind) for kind in CATEGORIES if rng.random() < 0.4]
    rng.shuffle(features)
    labels, rejected = rng.choice(LABELS)
    labels = labels[: rng.choice([1, 2, 3, 4, 4])]
    metric = rng.choice(["euclidean", "euclidean", "manhattan"])
    regions = []
    for _ in range(rng.randint(1, 6)):
        if regions and rng.random() < 0.15:
            regions.append(rng.choice(regions))
        elif shape == "box" or (shape == "mixed" and rng.random() < 0.5):
            regions.append(_box(rng, features, units))
        else:
            regions.append(_sphere(rng, features, units, metric))
    pairs = [(labels[at % len(labels)], region) for at, region in enumerate(regions)]
    settings = {"rejected_label": rejected, "penalty": rng.choice([1.0, 0.25, 3.0])}
    plain = rule_set(pairs, features, **settings)
    vote = _vote(rng, plain, units) if overlap == "vote" else None
    supports = [rng.choice([1, 10, 10, 5000]) for _ in pairs]
    return rule_set(pairs, features, supports, overlap=overlap, vote=vote, **settings)


def any_rules(seed):
    """Negative seeds give rules with formulas, and those from `SCORED` on have scores."""
    if seed >= SCORED:
        return random_scored_rules(seed - SCORED)
    return random_rules(seed) if seed >= 0 else random_derived_rules(-seed)


def random_derived_rules(seed):
    """As `random_rules`, with formulas, shared conditions, and spheres with conditions and gaps."""
    rng = random.Random(seed)
    columns = [Feature(name, "number") for name in "abcd"]
    columns += [Feature(kind, "category", kind) for kind in CATEGORIES if rng.random() < 0.3]
    derived = [
        derived_feature(text, parse_formula(text, "abcd")) for text in rng.sample(FORMULAS, 3)
    ]
    features = columns + derived
    units = {feature.name: 1.0 for feature in features if feature.kind == "number"}
    shared = _box(rng, rng.sample(features, 2), units).conditions[: rng.choice([0, 2])]
    free = [f for f in features if f.name not in {condition.feature for condition in shared}]
    metric, regions = rng.choice(["euclidean", "euclidean", "manhattan"]), []
    for _ in range(rng.randint(1, 3)):
        if seed % 2 == 0:
            regions.append(Box(shared + _box(rng, rng.sample(free, 3), units).conditions))
            continue
        axes = rng.sample([f.name for f in free if f.kind == "number"], 3)
        sphere = _sphere(rng, features, dict.fromkeys(axes, 1.0), metric)
        beside = _box(rng, [f for f in free if f.name not in axes], units).conditions
        weighted = [f.name for f, weight in zip(features, sphere.weights, strict=True) if weight]
        regions.append(
            replace(
                sphere,
                conditions=shared + beside[: rng.choice([0, 1, 2])],
                may_be_missing=tuple(name for name in weighted if rng.random() < 0.4),
            )
        )
    labels, rejected = rng.choice(LABELS)
    pairs = [(rng.choice(labels[:2]), region) for region in regions]
    overlap = rng.choice(["margin", "vote", "nearest" if seed % 2 else "margin"])
    plain = rule_set(pairs, features, rejected_label=rejected)
    vote = _vote(rng, plain, units) if overlap == "vote" else None
    return rule_set(pairs, features, rejected_label=rejected, overlap=overlap, vote=vote)


def random_scored_rules(seed):
    """Seeds cycle through one sum and three, with each outcome rejected in turn, and with none."""
    rng = random.Random(seed)
    count, rejected_outcome = [(1, 0), (3, 1), (1, 1), (3, None), (1, None)][seed % 5]
    features = [Feature(name, "number") for name in "abcd"]
    features += [Feature(kind, "category", kind) for kind in CATEGORIES if rng.random() < 0.4]
    if seed % 3 == 1:
        text = rng.choice(FORMULAS)
        features.append(derived_feature(text, parse_formula(text, "abcd")))
    units = {feature.name: 1.0 for feature in features if feature.kind == "number"}
    splits = [
        tuple(c for _ in range(rng.choice([1, 1, 2])) for c in _box(rng, [f], units).conditions)
        for f in features * 2
    ]
    splits = [*filter(None, splits), *((Interval(name, high=rng.gauss(0, 1)),) for name in units)]
    divisor, (labels, rejected) = rng.choice([1.0, 1.0, 3.0]), rng.choice(LABELS)

    def nodes(depth):
        if depth == 0 or rng.random() < 0.2:
            return [-1]
        return [rng.randrange(len(splits)), *nodes(depth - 1), *nodes(depth - 1)]

    def term(depth):
        if divisor == 1 and rng.random() < 0.3:
            return Linear(rng.choice([*units]), _number(rng, 1.0), _number(rng, 1.0) or 1.0)
        leaves = range((shape := nodes(depth)).count(-1))
        weights = tuple(_number(rng, 1.0) for _ in leaves)
        return Tree(tuple(shape), weights, tuple(float(rng.randrange(4)) for _ in leaves))

    # One sum in ten is long enough to be carried from step to step.
    length, depth = (110, 1) if seed % 10 == 2 else (rng.randint(1, 5), 3)
    sums = [
        Sum(label, _number(rng, 0.1), tuple(term(depth) for _ in range(length)))
        for label in labels[:count]
    ]
    scoring = Scoring(
        meaning="a test score",
        cutoff=_number(rng, 0.2) if count == 1 else None,
        strict=count == 1 and rng.random() < 0.5,
        divisor=divisor,
        splits=tuple(splits),
        sums=tuple(sums),
    )
    needed = tuple(Interval(name, or_missing=rng.random() < 0.7) for name in rng.sample("abcd", 3))
    outcomes = [at for at in range(scoring.outcomes) if at != rejected_outcome]
    pairs = [(labels[at], Scored(at, needed)) for at in outcomes]
    return rule_set(pairs, features, rejected_label=rejected, scoring=scoring)


def random_regression(seed, link=None):
    """The first sum of a random score, as a value."""
    scored = random_scored_rules(seed)
    scoring = replace(scored.scoring, cutoff=None, sums=scored.scoring.sums[:1], regression=True)
    return rule_set(
        [("predicted", Scored(0, scored.rules[0].region.conditions))],
        scored.features,
        provenance=Provenance("Test", "regression"),
        scoring=replace(scoring, link=link),
    )


def with_link(rules, link):
    return replace(rules, body=replace(rules.body, scoring=replace(rules.scoring, link=link)))


def _number(rng, unit):
    return rng.choice([0.0, round(rng.gauss(0, 1), 1), rng.gauss(0, 1), rng.gauss(0, 1)]) * unit


def _box(rng, features, units):
    conditions = []
    for feature in rng.sample(features, rng.randint(rng.random() > 0.03, len(features))):
        name, or_missing = feature.name, rng.random() < 0.3
        if rng.random() < 0.06:
            conditions.append(Missing(name))
        elif feature.kind == "number":
            low = _number(rng, units[name])
            high = low + rng.choice([0, 1, 2, 3, 3]) * units[name]
            low, high = (None if rng.random() < 0.2 else bound for bound in (low, high))
            scales = (rng.uniform(0.1, 5) * units[name] for _ in range(2))
            margins = {side: rng.choice([0.0, 0.0, 0.7]) for side in ("low_margin", "high_margin")}
            conditions.append(Interval(name, low, high, *scales, or_missing, **margins))
        else:
            pool, excluded = CATEGORIES[feature.category_type], rng.random() < 0.4
            values = tuple(rng.sample(pool, rng.randint(not excluded, len(pool) - 1)))
            conditions.append(Categories(name, values, excluded, or_missing))
    return Box(tuple(conditions))


def _sphere(rng, features, units, metric):
    used = [name for name in units if rng.random() < 0.85] or list(units)
    centre = tuple(_number(rng, units.get(f.name, 0.0)) for f in features)
    weights = tuple(
        rng.choice([1.0, rng.uniform(0.2, 2)]) / units[f.name] if f.name in used else 0.0
        for f in features
    )
    threshold = 0.0 if rng.random() < 0.1 else rng.uniform(1, 4) * len(used)
    return Sphere(metric, threshold, centre, weights)


def _vote(rng, rules, units):
    used = {feature.name for feature in rules.tested_features} & set(units)
    planes = [
        Plane(
            *rng.sample(pair, 2),
            _number(rng, 1.0),
            tuple(
                _number(rng, 1 / units[f.name]) if f.name in used else 0.0 for f in rules.features
            ),
        )
        for pair in itertools.combinations(rules.labels, 2)
    ]
    origin = tuple(_number(rng, units.get(f.name, 0.0)) for f in rules.features)
    return Vote(origin, tuple(planes))


def neighbours(number):
    return [math.nextafter(number, -math.inf), number, math.nextafter(number, math.inf)]


def remembered(function):
    """Many tests ask about the same rules. In a pickle, 0, 0.0 and -0.0 all differ."""
    results = {}

    @wraps(function)
    def recall(*arguments):
        if (key := pickle.dumps(arguments)) not in results:
            results[key] = function(*arguments)
        return [copy.copy(each) for each in results[key]]

    return recall


@remembered
def oracle_answers(rules, rows):
    """Whether each row is accepted, its label, and the id of its rule."""
    answers = []
    for row in rows:
        accepted, rule = oracle.accepts(rules, row), oracle.deciding_rule(rules, row)
        answers.append((accepted, rule.label if accepted else rules.rejected_label, rule.id))
    return answers


@remembered
def hard_rows(rules, seed=0):
    """Rows inside each rule, then with one value on an edge, one ulp off it, or unusable."""
    rng = random.Random(seed)
    homes = [_home(rules, rule, rng) for rule in rules.rules]
    if rules.scoring:
        return _scored_rows(rules, rng)
    rows = list(homes)
    for rule, home in zip(rules.rules, homes, strict=True):
        rows += _formula_edges(rules, rule, home, rng)
        for feature in rules.column_features:
            values = _edge_values(rules, rule, feature, home)
            rows += [home | {feature.name: value} for value in values]
        rows += [
            home | {name: rng.choice(rows)[name] for name in home if rng.random() < 0.5}
            for _ in range(8)
        ]
    numbers = [feature.name for feature in rules.column_features if feature.kind == "number"]
    pairs = itertools.combinations(homes, 2) if len(homes) <= 8 else itertools.pairwise(homes)
    for start, end in pairs:
        if all(oracle.ordinary(row[name]) for row in (start, end) for name in numbers):
            rows += _crossing(lambda row: oracle.predict(rules, row), start, end, numbers)
    return rows


def _scored_rows(rules, rng):
    """Rows anywhere, with one value on a split or unusable, and either side of a new answer."""
    homes = [_home(rules, rules.rules[0], rng) for _ in range(12)]
    homes = [home | {name: rng.gauss(0, 2) for name in "abcd"} for home in homes]
    rows = list(homes)
    for feature in rules.column_features:
        values = _edge_values(rules, rules.rules[0], feature, homes[0])
        for c in rules.conditions:
            if isinstance(c, Interval) and c.feature == feature.name:
                values += [v for b in (c.low, c.high) if b is not None for v in neighbours(b)]
        rows += [rng.choice(homes) | {feature.name: value} for value in values]
    for start, end in itertools.pairwise(homes[:6]):
        rows += _crossing(lambda row: oracle.outcome(rules, row), start, end, "abcd")
    return rows


def as_columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def _formula_edges(rules, rule, home, rng):
    """Rows either side of the rule's edge in any direction, and awkward values in pairs."""
    rows = []
    for feature in rules.derived_features:
        names = list(dict.fromkeys(oracle.columns_of(feature.formula)))
        rows += [home | dict.fromkeys(names, value) for value in AWKWARD_NUMBERS]
        rows += [home | {name: rng.choice(AWKWARD_NUMBERS) for name in names} for _ in range(12)]
        names = [name for name in names if oracle.ordinary(home[name])]
        for _ in range(4):
            far = home | {name: rng.gauss(0, 5) for name in names}
            rows += _crossing(lambda row: oracle.inside(rules, rule, row), home, far, names)
    return rows


def _home(rules, rule, rng):
    """A row that is likely to be inside the rule. Only trying finds one that meets formulas."""
    for _ in range(200 if rules.derived_features else 1):
        guess = _guessed_home(rules, rule, rng)
        row = {feature.name: guess[feature.name] for feature in rules.column_features}
        if oracle.inside(rules, rule, row):
            break
    return row


def _guessed_home(rules, rule, rng):
    row = {
        f.name: rng.gauss(0, 1) if f.kind == "number" else rng.choice(CATEGORIES[f.category_type])
        for f in rules.features
    }
    region = rule.region
    if isinstance(region, Sphere):
        parts = zip(rules.features, region.centre, region.weights, strict=True)
        spread = 0.3 if region.threshold else 0.0
        row |= {f.name: c + rng.gauss(0, spread) / w for f, c, w in parts if w}
    kinds = {feature.name: feature.category_type for feature in rules.features}
    for c in region.conditions:
        if isinstance(c, Interval):
            bounds = [bound for bound in (c.low, c.high) if bound is not None] or [0.0]
            row[c.feature] = sum(bounds) / len(bounds)
        else:
            pool = [*getattr(c, "values", ()), *CATEGORIES.get(kinds[c.feature], ()), None]
            row[c.feature] = next((value for value in pool if oracle.holds(c, value)), None)
    return row


def _edge_values(rules, rule, feature, home):
    if feature.kind == "category":
        extra = {"text": ["", "unseen"], "float": [math.nan, math.inf]}
        return [*CATEGORIES[feature.category_type], None, *extra.get(feature.category_type, [])]
    values = list(AWKWARD_NUMBERS)
    region, name = rule.region, feature.name
    for c in region.conditions:
        if isinstance(c, Interval) and c.feature == name:
            values += [v for b in (c.low, c.high) if b is not None for v in neighbours(b)]
    if isinstance(region, Sphere) and (weight := region.weights[rules.features.index(feature)]):
        far = home | {name: home[name] + 100 / weight}
        surface = _crossing(lambda row: oracle.inside(rules, rule, row), home, far, [name])
        values += [v for row in surface for v in neighbours(row[name])]
    return values


def _crossing(answer, near, far, names):
    """The two rows either side of where the answer changes on the way from one row to another."""
    far = near | {name: far[name] for name in names}
    expected = answer(near)
    if answer(far) == expected:
        return []
    for _ in range(70):
        middle = near | {name: (near[name] + far[name]) / 2 for name in names}
        if middle in (near, far):
            break
        near, far = (middle, far) if answer(middle) == expected else (near, middle)
    return [near, far]
