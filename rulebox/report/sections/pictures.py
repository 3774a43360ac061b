"""The rules or the score drawn over the data, one feature at a time and in pairs."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from rulebox.report.blocks import Block, Heading, Picture, Pictures, Text
from rulebox.report.describe.importance import ranked_features
from rulebox.report.describe.rules import has_axes, leading_rules
from rulebox.report.describe.scores import outcome_labels
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.evidence.tally import Tally
from rulebox.report.figures.intervals import MOST_BARS, draw_feature, height
from rulebox.report.figures.regions import (
    MOST_POINTS,
    bands,
    draw_band,
    draw_pair,
    outlined_rules,
    relation_of,
    telling_pairs,
    worth_drawing,
)
from rulebox.report.figures.scores import (
    MOST_SCORES_DRAWN,
    draw_contribution,
    draw_scores,
    scored_scene,
)
from rulebox.report.figures.style import Scene, svg_source
from rulebox.report.privacy import FEWEST_ROWS
from rulebox.report.wording import quoted
from rulebox.rules import Feature, Rule, Scoring, Value, counted, value_text

_MOST_SCORE_FEATURES = 6
_HEIGHT = 2.3

_MOST_FEATURES = 8
_MOST_SPHERE_FEATURES = 4
_MOST_RELATIONS = 4
_PAIR_HEIGHT = 3.5


def score_pictures(evidence: Evidence, scoring: Scoring, scene: Scene) -> Iterator[Block]:
    if evidence.tally and (scored := scored_scene(scene)):
        yield from _spread(evidence.tally, scoring, scene.private)
        yield from _features(evidence, scoring, scored)


def _spread(tally: Tally, scoring: Scoring, private: bool) -> Iterator[Block]:
    rules, sample = tally.rules, tally.sample.rows
    answers, scores = rules.predict(sample.columns).astype(object), rules.score(sample.columns)
    truths = np.full(len(answers), None)
    if sample.labels is not None:
        truths[:] = [None if k is None else tally.key.expected(k) for k in sample.labels.tolist()]
    labelled = np.not_equal(truths, np.array(None))
    if scoring.cutoff is None:
        title, ordered = "Lead of the largest score", np.sort(scores, axis=1)
        scores = ordered[:, -1] - ordered[:, -2]
        key = "How far a row's largest score is ahead of the next. Near 0 it is a close call."
        kinds = {"right": labelled & (truths == answers), "wrong": labelled & (truths != answers)}
    else:
        title, (below, above) = "Score", outcome_labels(rules, scoring)
        key = f"Rows left of the line are answered {quoted(below)}, and those right of it "
        key += f"{quoted(above)}."
        key += " The further apart the true classes lie, the better." * bool(labelled.any())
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
    yield (
        f"{key} The end bins also hold the few rows beyond them."
        + f" Counts below {FEWEST_ROWS} are left out." * private
    )
    source = svg_source(draw, _HEIGHT + 0.3, 6.0)
    yield Pictures([Picture(title, source, f"A histogram. {key}", wide=True)])


def _features(evidence: Evidence, scoring: Scoring, scene: Scene) -> Iterator[Block]:
    ranked = ranked_features(scene.rules, evidence.importance)
    ranked = [feature for feature in ranked if feature.name in scoring.features]
    if not ranked or scene.columns is None:
        return
    if len(scoring.sums) > 2:
        key = ["Each line is one class's score."]
        if len(scoring.sums) > MOST_SCORES_DRAWN:
            key.append(f"The first {MOST_SCORES_DRAWN} of {len(scoring.sums):,} classes are drawn.")
    else:
        towards = quoted(outcome_labels(scene.rules, scoring)[1])
        key = [f"Above 0, a feature pushes a row towards {towards}."]
    key.append(
        "A dot is the mean over rows with like values, and the shade holds eight in ten of them. "
        f"They are measured on {counted(scene.columns.rows, 'row')}, and say what the model does, "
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


def pictures(evidence: Evidence) -> Iterator[Block]:
    rules, tally = evidence.rules, evidence.tally
    scene = Scene(rules, tally.sample.rows.columns if tally else None, evidence.options.private)
    ranked = worth_drawing(scene, evidence.importance)
    if not ranked:
        return
    if tally and scene.columns and scene.columns.rows < tally.rows:
        yield Text(
            f"The figures draw a random sample of {scene.columns.rows:,} of the {tally.rows:,} "
            "rows. The tables count every row.",
            "aside",
        )
    if rules.scoring:
        yield from score_pictures(evidence, rules.scoring, scene)
        return
    yield from _single_features(scene, ranked)
    yield from _relations(scene, ranked)
    yield from _pairs(scene, telling_pairs(scene, ranked)[:2])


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
        yield ("The grey box spans the middle half of the training rows, and its line 90% of them.")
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
