"""Boxes and sphere sections in the plane of two features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Polygon
from numpy.typing import NDArray

from rulebox.audit import feature_importance
from rulebox.convert import to_rules
from rulebox.report.describe.rules import has_axes, leading_rules
from rulebox.report.figures.bands import draw_band, relation_of
from rulebox.report.figures.choosing import telling_pairs, worth_drawing
from rulebox.report.figures.geometry import (
    Scene,
    Span,
    axis_limits,
    is_centred,
    label_colours,
    rectangle,
    section,
    span,
)
from rulebox.report.figures.intervals import MOST_BARS, draw_feature
from rulebox.report.figures.points import MOST_POINTS, draw_plane
from rulebox.report.figures.scores import draw_contribution, scored_scene
from rulebox.report.figures.style import (
    INK,
    MUTED,
    PALETTE,
    label_text,
)
from rulebox.rules import Feature, InputError, Rule, RuleSet, columns_for, listed

_MOST_BOXES = 24
_MOST_SPHERES = 10
_MOST_NUMBERED = 8
# As a share of the axes.
_INSET = np.array([0.04, 0.028])


def plot_rules(
    rules: RuleSet, X: Any = None, *, features: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the best supported rules over two features, or along one.

    A box is drawn as its bounds on those features. A sphere is drawn as its section through its
    own centre. A row inside an outline can still be rejected for a feature that is not drawn.
    A score needs ``X``. Along one feature it is drawn as what that adds, and over two as the rows.

    Parameters
    ----------
    rules : RuleSet
        Or a fitted model that `to_rules` takes.
    X : array or data frame, optional
        Rows to draw, marked by the rules' answer. A fixed sample of 2,000 stands for more.
    features : sequence of str, optional
        Two number features, or one feature of either kind. The default is the most telling two.
        One linear relation is drawn as the band that the rules allow round it.
    ax : matplotlib.axes.Axes, optional
        The default is the axes of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    rules = to_rules(rules)
    chosen = _default_features(rules) if features is None else _named_features(rules, features)
    columns = None
    if X is not None:
        columns = columns_for(rules, X, rules.columns_behind([*rules.used_features, *chosen]))
        if columns.rows > MOST_POINTS:
            columns = columns.take(np.random.default_rng(0).permutation(columns.rows)[:MOST_POINTS])
    scene = Scene(rules, columns)
    if rules.scoring:
        if (scored := scored_scene(scene)) is None:
            raise InputError("a score has no bounds to draw; pass X, with rows that it can score")
        scene = scene if len(chosen) == 2 else scored
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    if len(chosen) == 2:
        draw_pair(ax, scene, chosen)
    elif rules.scoring:
        draw_contribution(ax, scene, chosen[0])
    elif relation := relation_of(rules, chosen[0]):
        draw_band(ax, scene, relation, outlined_rules(rules))
    else:
        draw_feature(ax, scene, chosen[0], leading_rules(rules, MOST_BARS))
        ax.set_title(label_text(chosen[0].name), loc="left")
    if has_axes(rules):
        remark = "Each region is cut through its own centre."
        ax.annotate(remark, (0, 0), xycoords=(ax, ax.xaxis.label), va="top", color=MUTED, size=8)
    return ax


def _default_features(rules: RuleSet) -> list[Feature]:
    ranked = worth_drawing(Scene(rules), feature_importance(rules)) or list(rules.features)
    if not ranked:
        raise InputError("these rules have no feature to draw")
    pairs = telling_pairs(Scene(rules), ranked)
    return list(pairs[0]) if pairs else ranked[:1]


def _named_features(rules: RuleSet, names: Sequence[str]) -> list[Feature]:
    names = [names] if isinstance(names, str) else list(names)
    known = {feature.name: feature for feature in rules.features}
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"the rules have no feature {listed(unknown)}; choose from {listed(known)}"
        )
    chosen = [known[name] for name in dict.fromkeys(names)]
    if len(chosen) != 1 and [feature.kind for feature in chosen] != ["number", "number"]:
        raise InputError(
            f"cannot draw {listed(names) or 'no features'}; name two number features, or one of "
            "either kind"
        )
    return chosen


def outlined_rules(rules: RuleSet) -> list[Rule]:
    """As many rules as one picture can tell apart, from as many labels as it has colours."""
    drawn = leading_rules(rules, _MOST_SPHERES if has_axes(rules) else _MOST_BOXES)
    labels = list(dict.fromkeys(rule.label for rule in drawn))[: len(PALETTE)]
    return [rule for rule in drawn if rule.label in labels]


def draw_pair(ax: Axes, scene: Scene, pair: Sequence[Feature]) -> None:
    drawn = outlined_rules(scene.rules)
    colour = label_colours(scene.rules, (rule.label for rule in drawn))
    limits = [axis_limits(scene, feature, drawn) for feature in pair]
    draw_plane(ax, scene, pair, limits, colour)
    numbered: list[NDArray[np.float64]] = []
    for rule in () if scene.rules.scoring else drawn:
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
