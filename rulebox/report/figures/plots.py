"""Which figures show a rule set: for `plot_rules`, and with their captions for the report."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, assert_never

import numpy as np
from matplotlib.axes import Axes

from rulebox.convert.converters import to_rules
from rulebox.engine.columns import columns_for
from rulebox.explain.importance import Importance, feature_importance
from rulebox.measure.groups import FEWEST_ROWS
from rulebox.measure.tally import Tally
from rulebox.report.blocks import Block, Heading, Picture, Pictures
from rulebox.report.describe.model import ranked_features
from rulebox.report.describe.rules import has_axes, leading_rules
from rulebox.report.figures.charts import (
    MOST_SCORES_DRAWN,
    draw_contribution,
    draw_scores,
    scored_scene,
)
from rulebox.report.figures.intervals import MOST_BARS, draw_feature, height
from rulebox.report.figures.regions import (
    MOST_POINTS,
    bands,
    draw_band,
    draw_pair,
    draw_rows,
    outlined_rules,
    relation_of,
    telling_pairs,
    worth_drawing,
)
from rulebox.report.figures.style import (
    MUTED,
    Scene,
    name_text,
    svg_source,
    wide_picture,
)
from rulebox.rules import (
    Feature,
    InputError,
    OrderedList,
    Regions,
    Rule,
    RuleSet,
    Score,
    Value,
    counted,
    listed,
    quoted,
    value_text,
)

_MOST_SCORE_FEATURES = 6
_HEIGHT = 2.3
_MOST_FEATURES = 8
_MOST_SPHERE_FEATURES = 4
_MOST_RELATIONS = 4
_PAIR_HEIGHT = 3.5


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
    match rules.body:
        case Regions() | OrderedList():
            return _plot_regions(scene, chosen, ax or _new_axes())
        case Score():
            return _plot_score(scene, chosen, ax)
        case _:
            assert_never(rules.body)


def _new_axes() -> Axes:
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot()


def _plot_regions(scene: Scene, chosen: Sequence[Feature], ax: Axes) -> Axes:
    rules = scene.rules
    if len(chosen) == 2:
        draw_pair(ax, scene, chosen)
    elif relation := relation_of(rules, chosen[0]):
        draw_band(ax, scene, relation, outlined_rules(rules))
    else:
        draw_feature(ax, scene, chosen[0], leading_rules(rules, MOST_BARS))
        ax.set_title(name_text(chosen[0].name, 36), loc="left")
    if has_axes(rules):
        remark = "Each region is cut through its own centre."
        ax.annotate(remark, (0, 0), xycoords=(ax, ax.xaxis.label), va="top", color=MUTED, size=8)
    return ax


def _plot_score(scene: Scene, chosen: Sequence[Feature], ax: Axes | None) -> Axes:
    if (scored := scored_scene(scene)) is None:
        raise InputError("a score has no bounds to draw; pass X, with rows that it can score")
    ax = ax or _new_axes()
    if len(chosen) == 2:
        draw_rows(ax, scene, chosen)
    else:
        draw_contribution(ax, scored, chosen[0])
    return ax


def _default_features(rules: RuleSet) -> list[Feature]:
    ranked = worth_drawing(Scene(rules), feature_importance(rules)) or list(rules.features)
    pairs = telling_pairs(Scene(rules), ranked)
    return list(pairs[0]) if pairs else ranked[:1]


def _named_features(rules: RuleSet, names: Sequence[str]) -> list[Feature]:
    names = [names] if isinstance(names, str) else list(names)
    known = rules.by_name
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


def rule_pictures(
    scene: Scene, ranked: Sequence[Feature], importance: Importance, tally: Tally | None
) -> Iterator[Block]:
    """The report's pictures of the rules. ``ranked`` are the features worth drawing."""
    match body := scene.rules.body:
        case Regions() | OrderedList():
            yield from _single_features(scene, ranked)
            yield from _relations(scene, ranked)
            yield from _pairs(scene, telling_pairs(scene, ranked)[:2])
        case Score():
            if tally and (scored := scored_scene(scene)):
                yield from _spread(tally, body, scene.private)
                yield from _contributions(scored, body, importance)
        case _:
            assert_never(body)


def _spread(tally: Tally, score: Score, private: bool) -> Iterator[Block]:
    scoring = score.scoring
    rules, sample = tally.rules, tally.sample.rows
    answers, scores = rules.predict(sample.columns).astype(object), rules.score(sample.columns)
    truths = np.full(len(answers), None)
    if sample.labels is not None:
        truths[:] = [None if k is None else tally.key.expected(k) for k in sample.labels.tolist()]
    labelled = np.not_equal(truths, np.array(None))
    kinds: dict[str, np.ndarray] = {}
    if scoring.outcomes == 1:
        title, scores, key = "Predicted value", answers.astype(float), "The values that rows get."
    elif scoring.cutoff is None:
        title, ordered = "Lead of the largest score", np.sort(scores, axis=1)
        scores = ordered[:, -1] - ordered[:, -2]
        key = "How far a row's largest score is ahead of the next. Near 0 it is a close call."
        kinds = {"right": labelled & (truths == answers), "wrong": labelled & (truths != answers)}
    else:
        title, (below, above) = "Score", score.answers(rules.rejected_label)
        key = f"Rows left of the line are answered {quoted(below)}, and those right of it "
        key += f"{quoted(above)}."
        if labelled.any():
            key += " The further apart the true classes lie, the better."
        known: list[Value] = [*dict.fromkeys([above, below, rules.rejected_label])]
        kinds = {f"truly {value_text(label)}": truths == label for label in known}
    kinds["no label" if labelled.any() else "all rows"] = ~labelled
    groups: dict[Value, np.ndarray] = {
        name: found
        for name, rows in kinds.items()
        if len(found := scores[rows & ~np.isnan(scores)])
    }
    draw = partial(draw_scores, groups=groups, cutoff=scoring.cutoff, title=title, private=private)
    yield Heading("Where the rows fall")
    caption = f"{key} The end bins also hold the few rows beyond them."
    if private:
        caption += f" Counts below {FEWEST_ROWS} are left out."
    yield caption
    yield Pictures([wide_picture(title, draw, f"A histogram. {key}", _HEIGHT + 0.3, 6.0)])


def _contributions(scene: Scene, score: Score, importance: Importance) -> Iterator[Block]:
    scoring, ranked = score.scoring, ranked_features(scene.rules, importance)
    ranked = [feature for feature in ranked if feature.name in scoring.features]
    if not ranked or scene.columns is None:
        return
    if len(scoring.sums) > 2:
        key = ["Each line is one class's score."]
        if len(scoring.sums) > MOST_SCORES_DRAWN:
            key.append(f"The first {MOST_SCORES_DRAWN} of {len(scoring.sums):,} classes are drawn.")
    elif scoring.outcomes == 1:
        key = ["Above 0, a feature raises a row's value."]
    else:
        towards = quoted(score.answers(scene.rules.rejected_label)[1])
        key = [f"Above 0, a feature pushes a row towards {towards}."]
    key.append(
        "A dot is the mean for rows with similar values, and 80% of those lie in the shading. "
        f"This is measured on {counted(scene.columns.rows, 'row')}. It shows what the model does, "
        "not what causes what."
    )
    if len(ranked) > _MOST_SCORE_FEATURES:
        key.append(
            f"These are the {_MOST_SCORE_FEATURES} most telling of {len(ranked):,} features."
        )
    yield Heading("What each feature adds")
    yield " ".join(key)
    yield Pictures(
        [
            Picture(
                feature.name,
                svg_source(partial(draw_contribution, scene=scene, feature=feature), _HEIGHT),
                f"What {feature.name} adds to the score, for each of its values.",
            )
            for feature in ranked[:_MOST_SCORE_FEATURES]
        ]
    )


def _single_features(scene: Scene, ranked: Sequence[Feature]) -> Iterator[Block]:
    drawn = leading_rules(scene.rules, MOST_BARS)
    most = _MOST_SPHERE_FEATURES if has_axes(scene.rules) else _MOST_FEATURES
    features = sorted(ranked[:most], key=lambda feature: feature.kind == "category")
    key = [*_bar_key(scene, features), *_selection(scene, drawn)]
    if len(ranked) > most:
        key.append(f"These are the {most} most telling of {len(ranked):,} features.")
    yield Heading("One feature at a time")
    yield " ".join(key)
    yield Pictures(
        [
            Picture(
                feature.name,
                svg_source(
                    partial(draw_feature, scene=scene, feature=feature, drawn=drawn),
                    height(scene, feature, drawn),
                ),
                f"The values of {feature.name} allowed by {counted(len(drawn), 'rule')}"
                + (", beside how the rows are spread." if scene.columns else "."),
            )
            for feature in features
        ]
    )


def _bar_key(scene: Scene, features: Sequence[Feature]) -> Iterator[str]:
    numbers = [feature for feature in features if feature.kind == "number"]
    if numbers and has_axes(scene.rules):
        yield (
            "A dot is a rule's centre. Its bar is the range that the rule allows if every other "
            "feature is exactly at the centre. Real rows have less room."
        )
    elif numbers:
        yield (
            "Each bar is the range that a rule allows. An arrow marks an open end, and a dotted "
            "line a rule that ignores the feature."
        )
    if numbers and scene.columns:
        dark = "" if scene.accepted.all() else ", with the rejected ones darker"
        yield f"The grey histogram shows the rows{dark}."
        if scene.private:
            yield f"Counts below {FEWEST_ROWS} are left out."
    elif any(feature.reference for feature in numbers):
        noun = scene.rules.provenance.described_noun
        yield f"The grey box spans the middle half of the {noun}s, and its line 90% of them."
    if len(numbers) < len(features):
        yield "A filled dot is a category that the rule allows; grey bars are shares of the rows."


def _selection(scene: Scene, drawn: Sequence[Rule]) -> Iterator[str]:
    if len(drawn) < len(scene.rules):
        yield f"Only {len(drawn)} well supported rules of the {len(scene.rules):,} are drawn."


def _relations(scene: Scene, ranked: Sequence[Feature]) -> Iterator[Block]:
    rules, drawn = scene.rules, outlined_rules(scene.rules)
    linear = filter(None, (relation_of(rules, feature) for feature in ranked))
    relations = [each for each in linear if bands(rules, each, drawn)]
    if not relations:
        return
    key = ["Columns that move together lie along a line. The band round it is what a rule allows"]
    key[0] += " if every other feature is at its centre." if has_axes(rules) else "."
    key += [*_rows_key(scene), *_selection(scene, drawn)]
    if len(relations) > _MOST_RELATIONS:
        key.append(f"These are the {_MOST_RELATIONS} most telling of {len(relations):,} relations.")
    yield Heading("Relations between columns")
    yield " ".join(key)
    yield Pictures(
        [
            Picture(
                each.feature.name,
                svg_source(
                    partial(draw_band, scene=scene, relation=each, drawn=drawn), _PAIR_HEIGHT
                ),
                f"The band of {each.up.name} that is allowed for each value of {each.across.name}.",
            )
            for each in relations[:_MOST_RELATIONS]
        ]
    )


def _pairs(scene: Scene, pairs: Sequence[tuple[Feature, Feature]]) -> Iterator[Block]:
    if not pairs:
        return
    drawn = outlined_rules(scene.rules)
    yield Heading("Two features at a time")
    yield " ".join([*_pair_key(scene), *_selection(scene, drawn)])
    yield Pictures(
        [
            Picture(
                f"{across.name} and {up.name}",
                svg_source(partial(draw_pair, scene=scene, pair=(across, up)), _PAIR_HEIGHT),
                f"The outline of {counted(len(drawn), 'rule')} with {across.name} across and "
                f"{up.name} upwards" + (", over the rows." if scene.columns else "."),
            )
            for across, up in pairs
        ]
    )


def _pair_key(scene: Scene) -> Iterator[str]:
    if has_axes(scene.rules):
        yield "Each outline is a rule, cut through its own centre (the large dot)."
    else:
        yield "Each outline is a rule's bounds on two of the most telling features."
    yield from _rows_key(scene)


def _rows_key(scene: Scene) -> Iterator[str]:
    if scene.columns and scene.private:
        yield f"Darker cells hold more rows; cells of fewer than {FEWEST_ROWS} are left blank."
    elif scene.columns:
        which = (
            f"{MOST_POINTS:,} rows drawn at random" if len(scene.columns) > MOST_POINTS else "rows"
        )
        yield f"The points are {which}, marked by the rules' answer."
    if len(scene.rules.tested_features) > 2:
        yield "A row that lies inside can still fail on a feature that is not drawn."
