"""What the shape of the rules says of each feature: widths, centres and usage."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulebox.rules import (
    QUANTILE_LEVELS,
    Categories,
    Condition,
    Interval,
    Missing,
    Reference,
    Rule,
    RuleSet,
)

References: TypeAlias = Mapping[str, Reference]

# A condition that admits every reference row is taken to be this many standard deviations wide.
_WIDEST = 6.0


def stored_references(rules: RuleSet) -> References | None:
    """The statistics of the features in use, if the rules have them all."""
    found = {f.name: f.reference for f in rules.tested_features if f.reference is not None}
    described = all(r.quantiles or r.counts or r.missing_rate == 1 for r in found.values())
    return found if described and len(found) == len(rules.tested_features) else None


def support_shares(rules: Sequence[Rule]) -> NDArray[np.float64]:
    """Each rule's share of the training support; equal shares if none is recorded."""
    rows = np.array([rule.rows for rule in rules], dtype=np.float64)
    return rows / rows.sum() if rows.any() else np.full(len(rules), 1 / len(rules))


def width_strengths(
    rules: Sequence[Rule], references: References, *, leaves: bool
) -> tuple[dict[str, float], dict[str, float]]:
    """A strength of 1 / (1 + mean width) for each feature that some of the rules test.

    A rule with no condition on a feature is as wide as one whose condition admits every row. A
    tree tests some features in a few tiny ``leaves`` only, so there the tested share counts too.
    """
    tested: dict[str, float] = defaultdict(float)
    spans: dict[str, float] = defaultdict(float)
    for rule, support in zip(rules, support_shares(rules).tolist(), strict=True):
        for condition in rule.region.conditions:
            tested[condition.feature] += support
            spans[condition.feature] += support * _width(condition, references[condition.feature])
    widths = {
        name: spans[name] + max(1 - share, 0.0) * _width(Interval(name), references[name])
        for name, share in tested.items()
    }
    return {n: (tested[n] if leaves else 1) / (1 + mean) for n, mean in widths.items()}, widths


def _width(condition: Condition, reference: Reference) -> float:
    """How many standard deviations of the reference rows a condition spans.

    Categories have no width, so they take that of a normal distribution's middle part which holds
    the same share of the rows.
    """
    if isinstance(condition, Interval):
        if not (reference.sd and reference.quantiles):
            return _WIDEST
        least, most = reference.quantiles[0], reference.quantiles[-1]
        low = least if condition.low is None else max(condition.low, least)
        high = most if condition.high is None else min(condition.high, most)
        return min(max(high - low, 0.0) / reference.sd, 1e100)
    if isinstance(condition, Categories) and condition.selects:
        # Between them, the rules of all machines admit every machine.
        return _WIDEST
    admitted = reference.missing_rate
    if not isinstance(condition, Missing):
        named = set(condition.values)
        rows = sum(count for _, count in reference.counts)
        hits = sum(n for value, n in reference.counts if (value in named) != condition.excluded)
        admitted = admitted * condition.or_missing + (1 - admitted) * hits / (rows or 1)
    normal = NormalDist()
    return 2 * normal.inv_cdf(min((1 + admitted) / 2, normal.cdf(_WIDEST / 2)))


def usage_strengths(
    rules: Sequence[Rule], names: Sequence[str]
) -> tuple[dict[str, float], dict[str, float]]:
    strengths: dict[str, float] = defaultdict(float)
    counts: dict[str, float] = defaultdict(int)
    for rule, support in zip(rules, support_shares(rules).tolist(), strict=True):
        for name in rule.region.features(names):
            strengths[name] += support
            counts[name] += 1
    return strengths, counts


def sphere_terms(rules: RuleSet, references: References | None) -> NDArray[np.float64]:
    """Rules by features: how much each of a region's axes tells it from the other regions.

    Among several classes that is the squared, scaled offset of its centre from the mean centre.
    One class has no others to stand apart from, so its reference rows take their place.
    """
    place = {name: at for at, name in enumerate(rules.names)}
    centres, weights = np.zeros((2, len(rules), len(place)))
    for at, rule in enumerate(rules.rules):
        axes = rule.region.axes(rules.names)
        used = [place[name] for name in axes.names]
        centres[at, used], weights[at, used] = axes.centre, axes.weights
    if len(rules.labels) == 1 and references:
        described = [references.get(feature.name, Reference()) for feature in rules.features]
        blank = np.zeros(len(QUANTILE_LEVELS))
        quantiles = np.array([reference.quantiles or blank for reference in described])
        middle = np.trapezoid(quantiles, QUANTILE_LEVELS, axis=1)
        spread = np.array([reference.sd or 0.0 for reference in described])
    else:
        counts = support_shares(rules.rules)[:, None] * (weights > 0)
        middle = (counts * centres).sum(axis=0) / np.maximum(counts.sum(axis=0), 1e-300)
        spread = np.zeros(len(rules.features))
    terms: NDArray[np.float64] = np.square(np.hypot(centres - middle, spread) * weights)
    return terms
