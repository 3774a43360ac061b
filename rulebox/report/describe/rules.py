"""How a rule reads: exactly, or shortened and marked."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from rulebox.audit import sphere_terms, stored_references
from rulebox.report.blocks import Block, Card, Cards, Folded, Table, Text
from rulebox.report.wording import APPROXIMATE, class_name, joined, short_number, told_apart
from rulebox.rules import (
    QUANTILE_LEVELS,
    Box,
    Categories,
    Condition,
    Interval,
    Rule,
    RuleSet,
    Sphere,
    counted,
    number_text,
    requirement_text,
    value_text,
)

_MOST_NAMED = 6
# A sphere with more features than this shows its table on request.
_OPEN_SPHERE_LINES = 12
_NARROW_LINE = 48


def describe_shapes(rules: RuleSet) -> list[str]:
    """A sentence or two on how to read each kind of rule that the model has."""
    spheres = [rule.region for rule in rules.rules if isinstance(rule.region, Sphere)]
    sentences = []
    if len(spheres) < len(rules):
        sentences.append("A box accepts a row that meets all its conditions, bounds included.")
    for metric in dict.fromkeys(sphere.metric for sphere in spheres):
        kind = "straight-line" if metric == "euclidean" else "city-block"
        sentences.append(
            f"A sphere accepts a row whose {kind} distance from its centre, after scaling each "
            "feature, is at most its radius. All its features count together: it has no range "
            "for any one of them."
        )
    return sentences


def by_support(rules: RuleSet) -> list[Rule]:
    return sorted(rules.rules, key=lambda rule: -rule.rows)


def support_text(rule: Rule) -> str:
    """Such as ``48 training rows`` or ``52 training rows (48 setosa, 4 outlier)``."""
    rows = counted(round(rule.rows), "training row")
    classes = Counter({label: round(count) for label, count in rule.support}).most_common()
    if all(label == rule.label for label, _ in classes):
        return rows
    parts = [f"{count:,} {_class_name(label)}" for label, count in classes]
    return f"{rows} ({joined(parts, 2)})"


def _class_name(label: bool | float | str) -> str:
    named = isinstance(label, str) and label[:1].isalpha()
    return value_text(label) if named else f"of class {value_text(label)}"


def condition_text(condition: Condition, *, exact: bool = False) -> str:
    """As `requirement_text`, but unless ``exact``, with long bounds and lists cut and marked."""
    if exact:
        return requirement_text(condition)
    if isinstance(condition, Categories) and len(condition.values) > _MOST_NAMED + 1:
        first = condition.values[:_MOST_NAMED]
        named = requirement_text(Categories(condition.feature, first, condition.excluded))
        more = f" and {len(condition.values) - _MOST_NAMED:,} more"
        return named + more + (", or missing" if condition.or_missing else "")
    text = requirement_text(condition)
    if not isinstance(condition, Interval):
        return text
    bounds = [bound for bound in (condition.low, condition.high) if bound is not None]
    short = told_apart(*bounds) if len(bounds) == 2 else map(short_number, bounds)
    shown = dict(zip(map(number_text, bounds), short, strict=True))
    text = " ".join(_replaced(word, shown) for word in text.split(" "))
    return text.replace(f"exactly {APPROXIMATE}", f"only {APPROXIMATE}")


def _replaced(word: str, shown: dict[str, str]) -> str:
    bare = word.rstrip(",")
    return shown.get(bare, bare) + word[len(bare) :]


class Telling(NamedTuple):
    """A sphere on one feature. ``unit`` of the feature adds one to the distance."""

    feature: str
    centre: float
    unit: float
    standing: str

    @property
    def text(self) -> str:
        """Such as ``petal_length ≈1.462 (low)``."""
        standing = f" ({self.standing})" if self.standing else ""
        return f"{self.feature} {short_number(self.centre)}{standing}"


def telling_features(rules: RuleSet, most: int | None = 3) -> dict[int, list[Telling]]:
    """For each sphere, by rule id, the features that set it apart most.

    A centre stands "low" or "high" if it is outside the middle half of the reference rows.
    """
    quartiles = [QUANTILE_LEVELS.index(0.25), QUANTILE_LEVELS.index(0.75)]
    found = {}
    for rule, terms in zip(rules.rules, sphere_terms(rules, stored_references(rules)), strict=True):
        if isinstance(sphere := rule.region, Box):
            continue
        used = np.flatnonzero(sphere.weights)
        found[rule.id] = telling = list[Telling]()
        for at in used[np.argsort(-terms[used], kind="stable")][:most].tolist():
            feature, centre, standing = rules.features[at], sphere.centre[at], ""
            if feature.reference and feature.reference.quantiles:
                low, high = (feature.reference.quantiles[level] for level in quartiles)
                standing = "low" if centre < low else "high" if centre > high else ""
            telling.append(Telling(feature.name, centre, 1 / sphere.weights[at], standing))
    return found


def within_lines(chosen: Sequence[Rule], most: int) -> list[Rule]:
    """The first of the ``chosen`` rules, as far as their tables fit in so many lines."""
    totals = accumulate(_size(rule) + 3 for rule in chosen)
    return [rule for rule, total in zip(chosen, totals, strict=True) if total <= most]


def _size(rule: Rule) -> int:
    if isinstance(rule.region, Sphere):
        return sum(map(bool, rule.region.weights))
    return sum(1 + len(requirement_text(each)) // 60 for each in rule.region.conditions)


def rule_cards(rules: RuleSet, chosen: Sequence[Rule]) -> Cards:
    telling = telling_features(rules)
    cards = [
        Card(
            f"Rule {rule.id}: {class_name(rule.label)}",
            support_text(rule) if rule.support else "",
            _box(rule.region)
            if isinstance(rule.region, Box)
            else _sphere(rules, rule.region, telling[rule.id]),
        )
        for rule in chosen
    ]
    boxes = (rule.region for rule in chosen if isinstance(rule.region, Box))
    lines = (c.feature + requirement_text(c) for box in boxes for c in box.conditions)
    return Cards(cards, wide=any(len(line) > _NARROW_LINE for line in lines))


def _box(box: Box) -> list[Block]:
    rows = [(each.feature, requirement_text(each)) for each in box.conditions]
    return [Table(("Feature", "Must be"), rows, "l", "rule") if rows else "Accepts every row."]


def _sphere(rules: RuleSet, sphere: Sphere, telling: Sequence[Telling]) -> list[Block]:
    distance = "Squared distance" if sphere.metric == "euclidean" else "Distance"
    limit = f"{distance} at most {number_text(sphere.threshold)}"
    terms = [
        (feature.name, number_text(centre), number_text(weight))
        for feature, centre, weight in zip(
            rules.features, sphere.centre, sphere.weights, strict=True
        )
        if weight
    ]
    table = Table(("Feature", "Centre", "Weight"), terms, layout="rule")
    if len(terms) <= _OPEN_SPHERE_LINES:
        return [limit, table]
    apart = Text(f"Set apart most by {joined(each.text for each in telling)}.", "aside")
    return [limit, apart, Folded(f"Centre and weights of {len(terms):,} features", [table])]
