"""What makes a rule set valid. Every interpreter relies on these checks and repeats none."""

import math
from itertools import filterfalse

from rulebox.engine.derivation import derivation
from rulebox.rules import limits
from rulebox.rules.conditions import Condition, Interval
from rulebox.rules.errors import InputError, listed, require, require_distinct
from rulebox.rules.features import CATEGORY_TYPES, QUANTILE_LEVELS, Feature
from rulebox.rules.regions import Region
from rulebox.rules.ruleset import RuleSet, Vote

TOO_DEEP = f"a rule file may nest its parameters {limits.MAX_NESTING} deep, and no deeper"


def check_rule_set(rules: RuleSet) -> None:
    for what, count, most in (
        ("features", len(rules.features), limits.MAX_FEATURES),
        ("rules", len(rules.rules), limits.MAX_RULES),
    ):
        require(1 <= count <= most, f"a rule set has 1 to {most:,} {what}, not {count:,}")
    require_distinct("feature names", (feature.name for feature in rules.features))
    require_distinct("rule ids", (rule.id for rule in rules.rules))
    require(
        limits.within(limits.SCALE_RANGE, rules.penalty), "the penalty must be positive and finite"
    )
    _check_nesting(rules.provenance.parameters)
    _check_labels(rules)
    for feature in rules.features:
        _check_feature(feature)
    _check_formulas(rules)
    features = {feature.name: feature for feature in rules.features}
    checked: set[Condition] = set()
    for rule in rules.rules:
        try:
            require(0 <= rule.id < 2**31, "an id is a whole number from 0 to 2^31 - 1")
            counts = [count for _, count in rule.support]
            require(all(0 <= count < 2**63 for count in counts), "its support is not a count")
            rule.region.check(rules.features)
            _check_conditions(rule.region, features, checked)
        except InputError as error:
            raise InputError(f"rule {rule.id}: {error}") from None
    _check_overlap(rules)
    _check_scoring(rules, features)


def _check_nesting(value: object, depth: int = 1) -> None:
    if isinstance(value, dict | list):
        require(depth <= limits.MAX_NESTING, TOO_DEEP)
        for inner in value.values() if isinstance(value, dict) else value:
            _check_nesting(inner, depth + 1)


def _check_labels(rules: RuleSet) -> None:
    labels = [rule.label for rule in rules.rules]
    for label in (*labels, rules.rejected_label):
        plain = type(label) in CATEGORY_TYPES
        require(plain, f"a label is text, an integer, a float or a boolean, not {label!r}")
        require(isinstance(label, str) or abs(label) < 2**63, f"the label {label} is too large")
    require(len(set(map(type, labels))) == 1, f"the labels {listed(rules.labels)} mix types")
    require(
        rules.rejected_label not in labels,
        f"{rules.rejected_label!r} is both a class and the label of rejected rows; rename one",
    )


def _check_feature(feature: Feature) -> None:
    name = feature.name
    require(type(name) is str and name, f"a feature needs a name, not {name!r}")
    require(
        (feature.kind == "category") == (feature.category_type is not None),
        f"feature {name!r} must have a category type exactly when it is a category",
    )
    if (reference := feature.reference) is not None:
        rates = (reference.missing_rate, reference.rejection_rate or 0.0)
        require(
            all(0 <= rate <= 1 for rate in rates)
            and 0 <= (reference.sd or 0.0) <= 2 * limits.MAX_VALUE
            and len(reference.quantiles) in (0, len(QUANTILE_LEVELS))
            and all(abs(quantile) <= limits.MAX_VALUE for quantile in reference.quantiles)
            and all(0 <= count < 2**63 for _, count in reference.counts),
            f"the reference statistics of feature {name!r} are not valid",
        )


def _check_formulas(rules: RuleSet) -> None:
    columns = rules.column_features
    require(rules.features[: len(columns)] == columns, "derived features come after the others")
    numbers = {feature.name for feature in columns if feature.kind == "number"}
    for feature in rules.features:
        if feature.formula is not None:
            try:
                require(feature.kind == "number", "it must be a number feature")
                strangers = [n for n in derivation(feature.formula).inputs if n not in numbers]
                require(not strangers, f"it needs the number columns {listed(strangers)}")
            except InputError as error:
                raise InputError(f"the formula of {feature.name!r}: {error}") from None


def _check_conditions(
    region: Region, features: dict[str, Feature], checked: set[Condition]
) -> None:
    names = [condition.feature for condition in region.conditions]
    require_distinct(f"the features of a {region.noun}", names)
    for condition in filterfalse(checked.__contains__, region.conditions):
        require(condition.feature in features, f"{condition.feature!r} is not one of the features")
        condition.check(features[condition.feature])
        # Equal categories, such as 1 and True, may still differ in type.
        if isinstance(condition, Interval):
            checked.add(condition)


def _check_scoring(rules: RuleSet, features: dict[str, Feature]) -> None:
    outcomes = [rule.region.scored_as for rule in rules.rules]
    if (scoring := rules.scoring) is None:
        require(set(outcomes) == {None}, 'a rule of the type "scored" needs a "scoring"')
        return
    try:
        scoring.check(features)
    except InputError as error:
        raise InputError(f"the score: {error}") from None
    require(
        scoring.outcomes - 1 <= len(outcomes) == len(set(outcomes) & set(range(scoring.outcomes)))
        and len({rule.region.conditions for rule in rules.rules}) == 1
        and rules.overlap == "margin"
        and rules.selector is None,
        "a score has a rule for each of its outcomes, or for all but one, with the same conditions",
    )


def _check_overlap(rules: RuleSet) -> None:
    require(
        (rules.overlap == "vote") == (rules.vote is not None),
        "planes are given exactly when overlaps go to a vote",
    )
    if rules.overlap == "nearest":
        metrics = {rule.region.norm for rule in rules.rules}
        require(
            len(metrics) == 1 and None not in metrics,
            "overlaps go to the nearest centre only among spheres of one metric",
        )
    if rules.vote is not None:
        _check_vote(rules.vote, rules)


def _check_vote(vote: Vote, rules: RuleSet) -> None:
    labels = set(rules.labels)
    pairs = {frozenset((plane.first, plane.second)) for plane in vote.planes}
    require(
        len(pairs) == len(vote.planes) == math.comb(len(labels), 2)
        and all(len(pair) == 2 and pair <= labels for pair in pairs),
        "a vote needs one plane for each pair of labels",
    )
    width = len(rules.features)
    limits.check_vector("the origin", vote.origin, width, limits.MAX_VALUE)
    used = {feature.name for feature in rules.tested_features if feature.kind == "number"}
    unused = [at for at, feature in enumerate(rules.features) if feature.name not in used]
    for plane in vote.planes:
        limits.check_vector("a plane's weights", plane.weights, width, limits.MAX_COEFFICIENT)
        limits.check_vector("a plane's bias", (plane.bias,), 1, limits.MAX_COEFFICIENT)
        require(
            not any(plane.weights[at] for at in unused),
            "a plane may only weigh number features that a rule uses",
        )
