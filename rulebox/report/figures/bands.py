"""The band that rules allow round a linear relation between columns."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from rulebox.report.figures.geometry import Scene, Span, axis_limits, label_colours, span
from rulebox.report.figures.points import draw_plane
from rulebox.rules import (
    Feature,
    Rule,
    RuleSet,
    derived_feature,
    formula_text,
    linear_formula,
    linear_terms,
)


class Relation(NamedTuple):
    """A ``feature`` whose value is ``scale * (up - slope * across) + constant``.

    ``up`` is a column. ``across`` is the other column, or the sum of the others.
    """

    feature: Feature
    across: Feature
    up: Feature
    slope: float
    scale: float
    constant: float


def relation_of(rules: RuleSet, feature: Feature) -> Relation | None:
    """None unless the feature is linear in several columns."""
    terms, constant = (feature.formula and linear_terms(feature.formula)) or ({}, 0.0)
    terms = {name: weight for name, weight in terms.items() if weight}
    if len(terms) < 2:
        return None
    columns = dict(zip(rules.names, rules.features, strict=True))
    up = min(terms, key=lambda name: abs(terms[name]) != 1)
    scale = terms.pop(up)
    slopes = {name: -weight / scale for name, weight in terms.items()}
    if len(slopes) == 1:
        ((name, slope),) = slopes.items()
        return Relation(feature, columns[name], columns[up], slope, scale, constant)
    formula = linear_formula(slopes)
    short = linear_formula({name: float(f"{slope:.6g}") for name, slope in slopes.items()})
    across = derived_feature(formula_text(short), formula)
    return Relation(feature, across, columns[up], 1.0, scale, constant)


def bands(rules: RuleSet, relation: Relation, drawn: Sequence[Rule]) -> dict[Span, Rule]:
    """Each distinct range of ``up - slope * across`` allowed, with the first rule to do so."""
    found: dict[Span, Rule] = {}
    for rule in drawn:
        bounds = span(rules, rule, relation.feature)
        if bounds and any(map(math.isfinite, bounds)):
            low, high = sorted((bound - relation.constant) / relation.scale for bound in bounds)
            found.setdefault((low, high), rule)
    return found


def draw_band(ax: Axes, scene: Scene, relation: Relation, drawn: Sequence[Rule]) -> None:
    allowed = bands(scene.rules, relation, drawn)
    colour = label_colours(scene.rules, (rule.label for rule in drawn))
    across, up = _limits(scene, relation, [b for each in allowed for b in each if math.isfinite(b)])
    draw_plane(ax, scene, (relation.across, relation.up), (across, up), colour)
    line = relation.slope * np.array(across)
    # An open side runs past the edge of the axes, so that no line is drawn for it.
    reach = up[1] - up[0] + np.ptp(line)
    for band, rule in allowed.items():
        low, high = np.clip(band, up[0] - line.max() - reach, up[1] - line.min() + reach)
        shade = colour[rule.label]
        wash = to_rgba(shade, min(0.18, 0.4 / len(allowed)))
        ax.fill_between(across, line + low, line + high, facecolor=wash, edgecolor=shade, lw=0.9)


def _limits(scene: Scene, relation: Relation, offsets: Sequence[float]) -> tuple[Span, Span]:
    """Room for the rows, and for the whole width of each band in the middle of the picture."""
    low, high = axis_limits(scene, relation.up, ())
    if scene.columns is not None or relation.across.reference:
        left, right = axis_limits(scene, relation.across, ())
    else:
        middle = float(np.mean(offsets or [0.0]))
        left, right = sorted((end - middle) / relation.slope for end in (low, high))
    marks = [low, high, *(relation.slope * (left + right) / 2 + offset for offset in offsets)]
    return (left, right), (min(marks), max(marks))
