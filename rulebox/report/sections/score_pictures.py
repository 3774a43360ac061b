"""A score in pictures: where the rows fall, and what the main features add."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from rulebox.report.blocks import Block, Heading, Picture, Pictures
from rulebox.report.describe.importance import ranked_features
from rulebox.report.describe.scores import outcome_labels
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.evidence.tally import Tally
from rulebox.report.figures.geometry import Scene
from rulebox.report.figures.scores import (
    MOST_SCORES_DRAWN,
    draw_contribution,
    draw_scores,
    scored_scene,
)
from rulebox.report.figures.style import svg_source
from rulebox.report.privacy import FEWEST_ROWS
from rulebox.report.wording import quoted
from rulebox.rules import Scoring, Value, counted, value_text

_MOST_FEATURES = 6
_HEIGHT = 2.3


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
    if len(ranked) > _MOST_FEATURES:
        key.append(f"These are the {_MOST_FEATURES} most telling of {len(ranked):,} features.")
    yield Heading("What each feature adds")
    yield " ".join(key)
    yield Pictures(
        [
            Picture(
                feature.name,
                svg_source(partial(draw_contribution, scene=scene, feature=feature), _HEIGHT),
                f"What {feature.name} adds to the score, for each of its values.",
            )
            for feature in ranked[:_MOST_FEATURES]
        ]
    )
