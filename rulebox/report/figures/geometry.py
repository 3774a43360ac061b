"""Where rules lie along one feature or two, and how much of each axis to show."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.report.describe.sharing import Sharing
from rulebox.report.figures.style import PALETTE
from rulebox.report.wording import label_order
from rulebox.rules import MAX_VALUE, Columns, Condition, Feature, Rule, RuleSet, Value, with_derived

Span = tuple[float, float]
# A value this many central ranges beyond the rest would squeeze them into a sliver.
_FAR = 1.0
_PADDING = 0.06


@dataclass(frozen=True)
class Scene:
    """A rule set and the rows to draw under it. With ``private``, no single row may be seen."""

    rules: RuleSet
    columns: Columns | None = None
    private: bool = False

    @cached_property
    def answers(self) -> NDArray[Any]:
        return np.empty(0) if self.columns is None else self.rules.predict(self.columns)

    @cached_property
    def accepted(self) -> NDArray[np.bool_]:
        return np.empty(0, bool) if self.columns is None else self.rules.accepts(self.columns)

    @cached_property
    def sharing(self) -> Sharing:
        return Sharing(self.rules)

    def values(self, feature: Feature) -> NDArray[Any]:
        """A feature's column, with NaN for any number that cannot be placed on an axis."""
        if self.columns is None:
            return np.empty(0)
        column = with_derived([feature], self.columns)[feature.name]
        if feature.kind == "category":
            return column
        return np.where(np.abs(column) <= MAX_VALUE, column, np.nan)


def label_colours(rules: RuleSet, shown: Iterable[Value]) -> dict[Value, str]:
    """A label has the same colour in every figure, if there are enough to go round."""
    labels = set(shown)
    among = labels | set(rules.labels) if len(rules.labels) <= len(PALETTE) else labels
    colour = zip(sorted(among, key=label_order), cycle(PALETTE))
    return {label: shade for label, shade in colour if label in labels}


def condition_on(rule: Rule, feature: Feature) -> Condition | None:
    return next((each for each in rule.region.conditions if each.feature == feature.name), None)


def span(rules: RuleSet, rule: Rule, feature: Feature) -> Span | None:
    return rule.region.reach(rules.names, feature.name)


def is_centred(rules: RuleSet, rule: Rule, features: Sequence[Feature]) -> bool:
    """Whether the features are all axes of the rule, which then has a centre among them."""
    return {feature.name for feature in features} <= {*rule.region.axes(rules.names).names}


def section(rule: Rule, spans: Sequence[Span]) -> NDArray[np.float64]:
    """The corners of a cut through a rule's centre, along two of its axes."""
    return np.asarray(np.mean(spans, axis=1) + rule.region.section() * np.ptp(spans, axis=1) / 2)


def rectangle(spans: Sequence[Span], limits: Sequence[Span]) -> NDArray[np.float64]:
    # An open side runs past the edge of the axes, so that no line is drawn for it.
    (left, right), (bottom, top) = (
        np.clip(pair, 2 * low - high, 2 * high - low)
        for pair, (low, high) in zip(spans, limits, strict=True)
    )
    return np.array([(left, bottom), (right, bottom), (right, top), (left, top)])


def axis_limits(scene: Scene, feature: Feature, drawn: Sequence[Rule]) -> Span:
    """Room for every bound that is drawn and for the rows, a few far ones apart."""
    spans = (span(scene.rules, rule, feature) or () for rule in drawn)
    marks = [bound for pair in spans for bound in pair if math.isfinite(bound)]
    values = scene.values(feature)
    values = values[~np.isnan(values)]
    if len(values):
        marks += np.quantile(values, [0.01, 0.99]).tolist()
        reach = _FAR * (max(marks) - min(marks))
        near = values[(values >= min(marks) - reach) & (values <= max(marks) + reach)]
        marks += [near.min(), near.max()] if len(near) and not scene.private else []
    elif feature.reference:
        marks += feature.reference.quantiles[1:-1]
    low, high = min(marks, default=0.0), max(marks, default=0.0)
    # Bounds a few floats apart are one point to the eye.
    distinct = high - low > max(1e-9 * max(abs(low), abs(high)), 1e-200)
    padding = _PADDING * (high - low) if distinct else max(abs(low) * _PADDING, 1e-200)
    return (low - padding, high + padding) if low or high else (-1.0, 1.0)
