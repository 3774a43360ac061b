"""A model and its rules in plain words. Nothing here is escaped for any format."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rulebox.audit.importance import sphere_terms, stored_references
from rulebox.report.text.numbers import (
    APPROXIMATE,
    joined,
    percent,
    quoted,
    short_number,
    told_apart,
)
from rulebox.rules.features import QUANTILE_LEVELS
from rulebox.rules.regions import Box, Categories, Condition, Interval, Sphere
from rulebox.rules.ruleset import Rule, RuleSet
from rulebox.rules.wording import counted, number_text, requirement_text, value_text

_MOST_NAMED = 6
_OVERLAPS = {
    "margin": "the one with the most room to spare wins",
    "nearest": "the nearest centre wins",
    "vote": "linear classifiers vote between them",
}


def describe_model(rules: RuleSet) -> list[str]:
    """Sentences on what the model is, how it answers, and how much it accepts."""
    return [_what_it_is(rules), *_how_it_answers(rules), *_coverage(rules)]


def _what_it_is(rules: RuleSet) -> str:
    boxes = sum(isinstance(rule.region, Box) for rule in rules.rules)
    counts = [(boxes, "box", "boxes"), (len(rules) - boxes, "sphere", "spheres")]
    shapes = joined([counted(*count) for count in counts if count[0]])
    used, given = len(rules.used_features), counted(len(rules.features), "feature")
    features = given if used == len(rules.features) else f"{used:,} of {given}"
    rows = rules.provenance.rows
    learned = "" if rows is None else f", learned from {counted(rows, 'row')}"
    return f"{rules.provenance.method}: {shapes} on {features}{learned}."


def _how_it_answers(rules: RuleSet) -> Iterator[str]:
    rejected = quoted(rules.rejected_label)
    labels = joined([quoted(label) for label in rules.labels], _MOST_NAMED)
    if rules.provenance.task == "closed-set":
        yield f"A row takes the class of the one rule that it meets. The classes are {labels}."
    elif len(rules.labels) == 1:
        which = "the rule" if len(rules) == 1 else "any rule"
        yield f"A row inside {which} is {labels}; every other row is {rejected}."
    else:
        yield f"It knows {len(rules.labels):,} classes ({labels}); a row in no rule is {rejected}."
        yield overlap_text(rules)


def overlap_text(rules: RuleSet) -> str:
    return f"Where rules of several classes accept a row, {_OVERLAPS[rules.overlap]}."


def _coverage(rules: RuleSet) -> Iterator[str]:
    if (coverage := rules.provenance.coverage) is None:
        return
    asked = f"Asked to cover {coverage.requested * 100:g}%"
    if not coverage.rows:
        yield f"{asked}, it had no rows to hold out for a check."
        return
    estimate, low, high = (percent(s, 1) for s in (coverage.estimate, coverage.low, coverage.high))
    yield (
        f"{asked}, it accepted {estimate} of {counted(coverage.rows, 'held-out row')} "
        f"(95% interval {low} to {high})."
    )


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
