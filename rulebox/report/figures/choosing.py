"""Which features and rules are worth drawing, when there is no room for all."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from rulebox.audit import Importance
from rulebox.report.describe.importance import ranked_features
from rulebox.report.describe.rules import leading_rules
from rulebox.report.describe.sharing import merely_known
from rulebox.report.figures.geometry import Scene, axis_limits, span
from rulebox.rules import Feature, Rule

_FEATURES_APART = 4
_FEW_VALUES = 5
_FEATURES_TO_PAIR = 6
_RULES_TO_SEPARATE = 10


def worth_drawing(scene: Scene, importance: Importance) -> list[Feature]:
    """The most telling features, led by a few that tell the rules apart."""
    rules = scene.rules
    common = {each.feature for each in scene.sharing.common}
    dull = merely_known(rules)
    ranked = [each for each in ranked_features(rules, importance) if each.name not in dull]
    apart = [feature for feature in ranked if feature.name not in common][:_FEATURES_APART]
    return list(dict.fromkeys([*apart, *ranked]))


def telling_pairs(scene: Scene, ranked: Sequence[Feature]) -> list[tuple[Feature, Feature]]:
    """Pairs of leading number features, first those in which rules of two labels overlap least.

    A feature with very few values comes last, since its points would pile up.
    """
    leading = [feature for feature in ranked if feature.kind == "number"][:_FEATURES_TO_PAIR]
    drawn = leading_rules(scene.rules, _RULES_TO_SEPARATE)
    coarse = {feature.name: _is_coarse(scene, feature) for feature in leading}
    overlaps = {feature.name: _overlaps(scene, feature, drawn) for feature in leading}

    def clutter(pair: tuple[Feature, Feature]) -> tuple[int, float]:
        across, up = pair[0].name, pair[1].name
        return coarse[across] + coarse[up], float(overlaps[across] @ overlaps[up])

    return sorted(combinations(leading, 2), key=clutter)


def _is_coarse(scene: Scene, feature: Feature) -> bool:
    stored = feature.reference.quantiles if feature.reference else ()
    values = np.array(stored) if scene.columns is None else scene.values(feature)
    return 0 < len(np.unique(values)) < _FEW_VALUES


def _overlaps(scene: Scene, feature: Feature, drawn: Sequence[Rule]) -> NDArray[np.float64]:
    """For each two rules of different labels, the share of the axis that lies in both."""
    low, high = limits = axis_limits(scene, feature, drawn)
    spans = {r.id: np.clip(span(scene.rules, r, feature) or (low, low), *limits) for r in drawn}
    rivals = [(spans[a.id], spans[b.id]) for a, b in combinations(drawn, 2) if a.label != b.label]
    return np.array([max(min(a[1], b[1]) - max(a[0], b[0]), 0) / (high - low) for a, b in rivals])
