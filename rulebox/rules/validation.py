"""What makes a rule set valid. Every interpreter relies on these checks and repeats none."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import filterfalse
from typing import assert_never

import numpy as np

from rulebox.rules import limits
from rulebox.rules.errors import InputError, listed
from rulebox.rules.features import CATEGORY_TYPES, QUANTILE_LEVELS, Feature
from rulebox.rules.regions import Box, Categories, Interval, Missing, Sphere, Value
from rulebox.rules.ruleset import RuleSet, Vote

TOO_DEEP = f"a rule file may nest its parameters {limits.MAX_NESTING} deep, and no deeper"


def check_rule_set(rules: RuleSet) -> None:
    for what, count, most in (
        ("features", len(rules.features), limits.MAX_FEATURES),
        ("rules", len(rules.rules), limits.MAX_RULES),
    ):
        _require(1 <= count <= most, f"a rule set has 1 to {most:,} {what}, not {count:,}")
    _distinct("feature names", (feature.name for feature in rules.features))
    _distinct("rule ids", (rule.id for rule in rules.rules))
    _require(_within(rules.penalty, limits.SCALE_RANGE), "the penalty must be positive and finite")
    _check_nesting(rules.provenance.parameters)
    _check_labels(rules)
    for feature in rules.features:
        _check_feature(feature)
    features = {feature.name: feature for feature in rules.features}
    categories = [at for at, feature in enumerate(rules.features) if feature.kind == "category"]
    checked: set[Interval] = set()
    for rule in rules.rules:
        try:
            _require(0 <= rule.id < 2**31, "an id is a whole number from 0 to 2^31 - 1")
            counts = [count for _, count in rule.support]
            _require(all(0 <= count < 2**63 for count in counts), "its support is not a count")
            if isinstance(rule.region, Box):
                _check_box(rule.region, features, checked)
            else:
                _check_sphere(rule.region, len(features), categories)
        except InputError as error:
            raise InputError(f"rule {rule.id}: {error}") from None
    _check_overlap(rules)


def _require(holds: object, message: str) -> None:
    if not holds:
        raise InputError(message)


def _within(number: float, bounds: tuple[float, float]) -> bool:
    return bounds[0] <= number <= bounds[1]


def _distinct(what: str, values: Iterable[Value]) -> None:
    repeated = [value for value, count in Counter(values).items() if count > 1]
    if repeated:
        raise InputError(f"{what} must be distinct, but these repeat: {listed(repeated)}")


def _check_nesting(value: object, depth: int = 1) -> None:
    if isinstance(value, dict | list):
        _require(depth <= limits.MAX_NESTING, TOO_DEEP)
        for inner in value.values() if isinstance(value, dict) else value:
            _check_nesting(inner, depth + 1)


def _check_labels(rules: RuleSet) -> None:
    labels = [rule.label for rule in rules.rules]
    for label in (*labels, rules.rejected_label):
        plain = type(label) in CATEGORY_TYPES
        _require(plain, f"a label is text, an integer, a float or a boolean, not {label!r}")
        _require(isinstance(label, str) or abs(label) < 2**63, f"the label {label} is too large")
    _require(len(set(map(type, labels))) == 1, f"the labels {listed(rules.labels)} mix types")
    _require(
        rules.rejected_label not in labels,
        f"{rules.rejected_label!r} is both a class and the label of rejected rows; rename one",
    )


def _check_feature(feature: Feature) -> None:
    name = feature.name
    _require(type(name) is str and name, f"a feature needs a name, not {name!r}")
    _require(
        (feature.kind == "category") == (feature.category_type is not None),
        f"feature {name!r} must have a category type exactly when it is a category",
    )
    if (reference := feature.reference) is not None:
        rates = (reference.missing_rate, reference.rejection_rate or 0.0)
        _require(
            all(0 <= rate <= 1 for rate in rates)
            and 0 <= (reference.sd or 0.0) <= 2 * limits.MAX_VALUE
            and len(reference.quantiles) in (0, len(QUANTILE_LEVELS))
            and all(abs(quantile) <= limits.MAX_VALUE for quantile in reference.quantiles)
            and all(0 <= count < 2**63 for _, count in reference.counts),
            f"the reference statistics of feature {name!r} are not valid",
        )


def _check_box(box: Box, features: dict[str, Feature], checked: set[Interval]) -> None:
    _distinct("the features of a box", [condition.feature for condition in box.conditions])
    for condition in filterfalse(checked.__contains__, box.conditions):
        feature = features.get(condition.feature)
        if feature is None:
            raise InputError(f"{condition.feature!r} is not one of the features")
        match condition:
            case Interval():
                _check_interval(condition, feature)
                checked.add(condition)
            case Categories():
                _check_categories(condition, feature)
            case Missing():
                pass
            case _:
                assert_never(condition)


def _check_interval(interval: Interval, feature: Feature) -> None:
    bounds = [bound for bound in (interval.low, interval.high) if bound is not None]
    scales = (interval.low_scale, interval.high_scale)
    if feature.kind != "number":
        problem = "needs a number feature"
    elif any(type(number) is not float for number in (*bounds, *scales)):
        problem = "must hold plain floats"
    elif not all(abs(bound) <= limits.MAX_VALUE for bound in bounds):
        problem = "has a bound beyond ±1e50"
    elif bounds != sorted(bounds):
        problem = "has its low bound above its high bound"
    elif not all(_within(scale, limits.SCALE_RANGE) for scale in scales):
        problem = "has a scale outside 1e-100 to 1e100"
    else:
        return
    raise InputError(f"the interval on {feature.name!r} {problem}")


def _check_categories(condition: Categories, feature: Feature) -> None:
    where = f"the categories of {feature.name!r}"
    _require(feature.kind == "category", f"{where} need a category feature")
    _require(condition.values or condition.excluded, f"{where} are empty")
    _distinct(where, condition.values)
    for value in condition.values:
        of_type = CATEGORY_TYPES.get(type(value)) == feature.category_type
        _require(of_type, f"{where} are of type {feature.category_type}, unlike {value!r}")
        if isinstance(value, str):
            _require(value, f"{where} include the empty string, which counts as missing")
        else:
            most = limits.MAX_VALUE if isinstance(value, float) else limits.MAX_WHOLE_CATEGORY - 1
            _require(abs(value) <= most, f"{where} include {value}, too large to compare exactly")


def _check_sphere(sphere: Sphere, width: int, categories: Sequence[int]) -> None:
    _check_vector("the centre", sphere.centre, width, limits.MAX_VALUE)
    _check_vector("the weights", sphere.weights, width, math.inf)
    used = list(filter(None, sphere.weights))
    _require(used, "a sphere must use at least one feature")
    _require(
        not any(sphere.weights[at] for at in categories), "a sphere cannot use a category feature"
    )
    _require(
        _within(min(used), limits.WEIGHT_RANGE) and _within(max(used), limits.WEIGHT_RANGE),
        "a weight must be zero or from 1e-75 to 1e75",
    )
    threshold = sphere.threshold
    _require(
        type(threshold) is float and (not threshold or _within(threshold, limits.THRESHOLD_RANGE)),
        "the threshold must be a plain float, zero or from 1e-200 to 1e200",
    )


def _check_vector(what: str, vector: Sequence[float], length: int, most: float) -> None:
    _require(len(vector) == length, f"{what} must have {length} entries, not {len(vector)}")
    _require(set(map(type, vector)) == {float}, f"{what} must hold plain floats")
    _require((np.abs(vector) <= most).all(), f"{what} must lie within ±{most:g}")


def _check_overlap(rules: RuleSet) -> None:
    _require(
        (rules.overlap == "vote") == (rules.vote is not None),
        "planes are given exactly when overlaps go to a vote",
    )
    if rules.overlap == "nearest":
        metrics = {getattr(rule.region, "metric", None) for rule in rules.rules}
        _require(
            len(metrics) == 1 and None not in metrics,
            "overlaps go to the nearest centre only among spheres of one metric",
        )
    if rules.vote is not None:
        _check_vote(rules.vote, rules)


def _check_vote(vote: Vote, rules: RuleSet) -> None:
    labels = set(rules.labels)
    pairs = {frozenset((plane.first, plane.second)) for plane in vote.planes}
    _require(
        len(pairs) == len(vote.planes) == math.comb(len(labels), 2)
        and all(len(pair) == 2 and pair <= labels for pair in pairs),
        "a vote needs one plane for each pair of labels",
    )
    width = len(rules.features)
    _check_vector("the origin", vote.origin, width, limits.MAX_VALUE)
    used = {feature.name for feature in rules.used_features if feature.kind == "number"}
    unused = [at for at, feature in enumerate(rules.features) if feature.name not in used]
    for plane in vote.planes:
        _check_vector("a plane's weights", plane.weights, width, limits.MAX_COEFFICIENT)
        _check_vector("a plane's bias", (plane.bias,), 1, limits.MAX_COEFFICIENT)
        _require(
            not any(plane.weights[at] for at in unused),
            "a plane may only weigh number features that a rule uses",
        )
