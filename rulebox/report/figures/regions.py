"""Boxes, sphere sections and the bands of relations, over rows in the plane of two features."""

import math
from collections.abc import Sequence
from itertools import combinations, cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from numpy.typing import NDArray

from rulebox.explain.importance import Importance
from rulebox.measure.groups import FEWEST_ROWS
from rulebox.report.describe.model import ranked_features
from rulebox.report.describe.rules import has_axes, leading_rules, merely_known
from rulebox.report.figures.style import (
    ACCEPTED,
    INK,
    MARKERS,
    PALETTE,
    REJECTED,
    Scene,
    Span,
    add_legend,
    axis_limits,
    is_centred,
    label_colours,
    name_text,
    rectangle,
    section,
    span,
)
from rulebox.rules import (
    Feature,
    Rule,
    RuleSet,
    Value,
    derived_feature,
    formula_text,
    linear_formula,
    linear_terms,
)

MOST_POINTS = 2_000

_FEATURES_APART = 4
_FEW_VALUES = 5
_FEATURES_TO_PAIR = 6
_RULES_TO_SEPARATE = 10

_MOST_BOXES = 24
_MOST_SPHERES = 10
_MOST_NUMBERED = 8
# As a share of the axes.
_INSET = np.array([0.04, 0.028])


def draw_plane(
    ax: Axes,
    scene: Scene,
    pair: Sequence[Feature],
    limits: Sequence[Span],
    colour: dict[Value, str],
) -> None:
    """The axes, the rows and the legend, on which rules can then be drawn."""
    entries: list[tuple[Artist, Value]]
    if scene.columns is not None and not scene.private:
        entries = _draw_points(ax, scene, pair, colour)
    else:
        entries = [(Line2D([], [], color=shade), label) for label, shade in colour.items()]
        _draw_density(ax, scene, pair, limits)
    ax.set(xlim=limits[0], xlabel=name_text(pair[0].name, 52))
    ax.set(ylim=limits[1], ylabel=name_text(pair[1].name, 44))
    ax.locator_params(nbins=5)
    add_legend(ax, entries)


def _draw_points(
    ax: Axes, scene: Scene, pair: Sequence[Feature], colour: dict[Value, str]
) -> list[tuple[Artist, Value]]:
    x, y = (scene.values(feature)[:MOST_POINTS] for feature in pair)
    answers, accepted = scene.answers[:MOST_POINTS].astype(object), scene.accepted[:MOST_POINTS]
    kinds = [
        (label, answers == label, shade, marker)
        for (label, shade), marker in zip(colour.items(), cycle(MARKERS))
    ]
    others = accepted & ~np.any([rows for _, rows, _, _ in kinds], axis=0)
    extras = [
        ("other labels", others, ACCEPTED, "."),
        ("rejected", ~accepted, REJECTED, "x"),
    ]
    size, alpha = (3.6, 0.8) if len(x) <= 500 else (2.5, 0.6)
    entries: list[tuple[Artist, Value]] = []
    for label, rows, shade, marker in [*kinds, *(kind for kind in extras if kind[1].any())]:
        look: dict[str, Any] = {
            "color": shade,
            "marker": marker,
            "mew": 0.7 if marker == "x" else 0.0,
        }
        ax.plot(x[rows], y[rows], ls="", markersize=size, alpha=alpha, rasterized=True, **look)
        entries.append((Line2D([], [], ls="", markersize=5, **look), label))
    return entries


def _draw_density(ax: Axes, scene: Scene, pair: Sequence[Feature], limits: Sequence[Span]) -> None:
    x, y = (scene.values(feature) for feature in pair)
    counts, across, up = np.histogram2d(x, y, int(np.clip(np.sqrt(len(x) / 3), 6, 24)), limits)
    if counts.max() >= FEWEST_ROWS:
        greys = LinearSegmentedColormap.from_list("rows", ["#e9edf1", "#7d8894"])
        ax.pcolormesh(across, up, np.ma.masked_less(counts.T, FEWEST_ROWS), cmap=greys, zorder=0)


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
    columns = rules.by_name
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
    values = np.array(feature.quantiles) if scene.columns is None else scene.values(feature)
    return 0 < len(np.unique(values)) < _FEW_VALUES


def _overlaps(scene: Scene, feature: Feature, drawn: Sequence[Rule]) -> NDArray[np.float64]:
    """For each two rules of different labels, the share of the axis that lies in both."""
    low, high = limits = axis_limits(scene, feature, drawn)
    spans = {r.id: np.clip(span(scene.rules, r, feature) or (low, low), *limits) for r in drawn}
    rivals = [(spans[a.id], spans[b.id]) for a, b in combinations(drawn, 2) if a.label != b.label]
    return np.array([max(min(a[1], b[1]) - max(a[0], b[0]), 0) / (high - low) for a, b in rivals])


def outlined_rules(rules: RuleSet) -> list[Rule]:
    """As many rules as one picture can tell apart, from as many labels as it has colours."""
    drawn = leading_rules(rules, _MOST_SPHERES if has_axes(rules) else _MOST_BOXES)
    labels = list(dict.fromkeys(rule.label for rule in drawn))[: len(PALETTE)]
    return [rule for rule in drawn if rule.label in labels]


def draw_rows(
    ax: Axes, scene: Scene, pair: Sequence[Feature]
) -> tuple[dict[Value, str], list[Span]]:
    """Draw the rows over two features. Gives each label's colour, and the limits of the axes."""
    drawn = outlined_rules(scene.rules)
    colour = label_colours(scene.rules, (rule.label for rule in drawn))
    limits = [axis_limits(scene, feature, drawn) for feature in pair]
    draw_plane(ax, scene, pair, limits, colour)
    return colour, limits


def draw_pair(ax: Axes, scene: Scene, pair: Sequence[Feature]) -> None:
    """Draw the rows and the outlines of the rules over two features."""
    drawn = outlined_rules(scene.rules)
    colour, limits = draw_rows(ax, scene, pair)
    numbered: list[NDArray[np.float64]] = []
    for rule in drawn:
        spans = [bounds for feature in pair if (bounds := span(scene.rules, rule, feature))]
        if len(spans) == 2:
            centred = is_centred(scene.rules, rule, pair)
            corners = section(rule, spans) if centred else rectangle(spans, limits)
            _draw_outline(ax, corners, colour[rule.label], len(drawn))
            if centred:
                ax.plot(
                    *np.mean(spans, axis=1), "o", color=colour[rule.label], mec=INK, ms=5, zorder=4
                )
            if 1 < len(drawn) <= _MOST_NUMBERED:
                _draw_number(ax, rule, corners, limits, numbered)


def _draw_outline(ax: Axes, corners: NDArray[np.float64], colour: str, among: int) -> None:
    look: dict[str, Any] = {"edgecolor": colour, "linewidth": 1.2}
    if among > _MOST_NUMBERED:
        # A thin line would be lost under points of its own colour.
        darker = tuple(0.55 * part for part in to_rgba(colour)[:3])
        look = {"edgecolor": darker, "linewidth": 0.7, "zorder": 3}
    ax.add_artist(Polygon(corners, facecolor=to_rgba(colour, min(0.1, 0.3 / among)), **look))


def _draw_number(
    ax: Axes,
    rule: Rule,
    corners: NDArray[np.float64],
    limits: Sequence[Span],
    taken: list[NDArray[np.float64]],
) -> None:
    """Put a rule's id just inside the highest corner that no other id has ``taken``."""
    low, high = np.transpose(limits)
    places = np.clip((corners - low) / (high - low), 0, 1)
    places += _INSET * np.sign(np.round(places.mean(axis=0) - places, 6))
    for place in places[np.lexsort((places[:, 0], -places[:, 1]))]:
        if all((np.abs(place - other) > 2 * _INSET).any() for other in taken):
            taken.append(place)
            x, y = low + place * (high - low)
            ax.text(
                x, y, f"#{rule.id}", size="small", weight="bold", ha="center", va="center", zorder=5
            )
            return
