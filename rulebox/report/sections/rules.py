"""The rules themselves: their tables and pictures, the features that matter, and their limits."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from rulebox.measure.groups import FEWEST_ROWS
from rulebox.measure.tally import Tally
from rulebox.report.blocks import (
    Block,
    Bullets,
    Card,
    Cards,
    Folded,
    Heading,
    Picture,
    Pictures,
    Table,
    Text,
)
from rulebox.report.describe.imitation import fidelity_blocks, short_imitation
from rulebox.report.describe.importance import importance_tables, ranked_features
from rulebox.report.describe.model import overlap_text
from rulebox.report.describe.rule_summary import worked_example
from rulebox.report.describe.rules import (
    Sharing,
    describe_shapes,
    formula_blocks,
    has_axes,
    leading_rules,
    rule_cards,
    within_lines,
)
from rulebox.report.describe.scores import answer_sentences, outcome_labels, score_in_full
from rulebox.report.evidence import Evidence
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
from rulebox.report.wording import class_name, joined, percent, quoted
from rulebox.rules import (
    Feature,
    Rule,
    RuleSet,
    Scoring,
    Value,
    Vote,
    admits_missing,
    counted,
    number_text,
    value_text,
)

_MOST_OPEN = 24
_OPEN_OF_MANY = 10
_MOST_LINES = 10_000

_MOST_SCORE_FEATURES = 6
_HEIGHT = 2.3

_MOST_FEATURES = 8
_MOST_SPHERE_FEATURES = 4
_MOST_RELATIONS = 4
_PAIR_HEIGHT = 3.5


def listed_rules(rules: RuleSet) -> tuple[list[Rule], list[Rule]]:
    """The rules that the page shows at once, and those that it folds away. Paper has both."""
    first = list(rules.rules) if len(rules) <= _MOST_OPEN else leading_rules(rules, _OPEN_OF_MANY)
    leading = {rule.id for rule in first}
    rest = [rule for rule in rules.rules if rule.id not in leading]
    listed = within_lines(rules, [*first, *rest], _MOST_LINES)
    return listed[: len(first)], listed[len(first) :]


def lists_vote(rules: RuleSet) -> bool:
    return not rules.vote or len(rules.vote.planes) * len(rules.features) <= _MOST_LINES


def the_rules(evidence: Evidence) -> Iterator[Block]:
    rules = evidence.rules
    if rules.scoring:
        yield " ".join(answer_sentences(rules, rules.scoring))
        yield from score_in_full(rules, rules.scoring)
        return
    yield " ".join(_how_to_read(rules))
    yield from formula_blocks(rules)
    shown, folded = listed_rules(rules)
    if example := list(worked_example(rules, shown)):
        yield from (*example, Heading("Each rule"))
    if 0 < len(shown) < len(rules):
        yield Text(
            f"The first {len(shown)} of the {len(rules):,} rules are the best supported by label.",
            "aside",
        )
    if shown:
        yield rule_cards(rules, shown)
    if folded:
        yield Folded(counted(len(folded), "more rule"), [rule_cards(rules, folded, before=shown)])
    if unlisted := len(rules) - len(shown) - len(folded):
        yield Text(
            f"The report holds up to {_MOST_LINES:,} lines of rules, which leaves out "
            f"{counted(unlisted, 'rule')}. The rule file holds every rule in full: rulebox export "
            "MODEL --to json.",
            "warning",
        )
    yield from fidelity_blocks(rules)
    if rules.vote and lists_vote(rules):
        yield from _vote(rules, rules.vote)


def _vote(rules: RuleSet, vote: Vote) -> Iterator[Block]:
    cards = []
    for plane in vote.planes:
        terms = zip(rules.names, vote.origin, plane.weights, strict=True)
        lines = [
            (name, number_text(at), number_text(weight)) for name, at, weight in terms if weight
        ]
        table = Table(("Feature", "Origin", "Weight"), lines, layout="rule")
        title = f"{class_name(plane.first)} or {class_name(plane.second)}"
        cards.append(Card(title, f"bias {number_text(plane.bias)}", [table]))
    yield Heading("The vote")
    yield (
        "For each pair of classes, add up (value − origin) × weight over the features, and add the "
        "bias. The first class gets the vote if the result is above 0, and otherwise the second."
    )
    yield Folded(counted(len(cards), "pair of classes", "pairs of classes"), [Cards(cards)])


def _how_to_read(rules: RuleSet) -> Iterator[str]:
    yield from describe_shapes(rules)
    if Sharing(rules).families:
        yield "Each rule shows what tells it apart. What rules share stands once, after them."
    if rules.overlap == "first":
        yield "Read them in order: the first that a row meets decides it, and counts it."
    elif len(rules.labels) > 1 and rules.provenance.task != "closed-set":
        yield overlap_text(rules)
    if not lists_vote(rules):
        yield "The rule file lists those classifiers."
    yield "Every number in the tables is exactly the one that runs."


def imitation(evidence: Evidence) -> Iterator[Block]:
    if evidence.imitation:
        fewest = FEWEST_ROWS if evidence.options.private else 0
        yield from short_imitation(evidence.imitation, fewest)


def importance(evidence: Evidence) -> Iterator[Block]:
    if len(scores := evidence.importance.overall.scores) > 1:
        yield from importance_tables(evidence.importance, scores, every_class=True)


def limits(evidence: Evidence) -> Iterator[Block]:
    rules = evidence.rules
    yield Heading("Missing and unusual values")
    yield Bullets(list(_unusual_values(rules)))
    yield from _missing_rates(evidence)
    yield Heading("Limits of the method")
    yield Bullets(list(_method_limits(rules)))
    if rules.provenance.notes:
        yield Heading("Notes from training")
        yield Bullets(rules.provenance.notes)


def _unusual_values(rules: RuleSet) -> Iterator[str]:
    admitted = {c.feature for r in rules.rules for c in r.region.conditions if admits_missing(c)}
    admitted.update(*(rule.region.axes(rules.names).may_be_missing for rule in rules.rules))
    names = [feature.name for feature in rules.tested_features if feature.name in admitted]
    yield "An empty cell, NULL and NaN all count as missing. No row is dropped from the results."
    if rules.scoring:
        yield from _unusual_in_a_score(rules, names)
        return
    if names:
        yield (
            f"Some rules allow a missing value in {joined(names)}, and their tables say so. "
            "Anywhere else, a missing value fails each rule that uses the feature."
        )
    else:
        yield "A missing value fails each rule that uses the feature. Nothing is filled in."
    yield (
        "Infinity, and any number beyond ±1e50, fails each rule that uses the feature. A row that "
        f"fails every rule is rejected as {quoted(rules.rejected_label)}."
    )
    if rules.derived_features:
        yield (
            "A formula is missing if one of its columns is. Division by zero fails each rule that "
            "uses the formula."
        )
    if any(feature.kind == "category" for feature in rules.used_features):
        yield (
            "Categories must match exactly, in case and spaces. A new one fails a list of allowed "
            "categories, and passes a list of excluded ones."
        )


def _unusual_in_a_score(rules: RuleSet, optional: Sequence[str]) -> Iterator[str]:
    if optional:
        yield f"A row that lacks {joined(optional)} is still scored, as in the source model."
    yield (
        "A row on which the source model would raise an error has no score, nor has one with a "
        f"number beyond ±1e50. It is rejected as {quoted(rules.rejected_label)}."
    )
    if any(feature.kind == "category" for feature in rules.used_features):
        yield (
            "Categories must match exactly, in case and spaces. Unless a condition lists the "
            "allowed ones, a new or misspelt category is scored without a warning."
        )


def _missing_rates(evidence: Evidence) -> Iterator[Block]:
    tally, features = evidence.tally, evidence.rules.used_features
    rates = {}
    if all(feature.reference for feature in features):
        rates["Missing in training"] = [f.reference.missing_rate for f in features if f.reference]
    if tally is not None:
        rates["Missing in this data"] = [
            tally.overall.missing[f.name] / tally.rows for f in features
        ]
    rows = [
        (feature.name, *map(percent, shares))
        for feature, *shares in zip(features, *rates.values(), strict=True)
        if any(shares)
    ]
    if rows:
        yield Table(["Feature", *rates], rows)
    elif tally is not None:
        yield Text("No value that the rules use is missing in this data.", "aside")


def _method_limits(rules: RuleSet) -> Iterator[str]:
    yield (
        "The rules describe the training rows, including their gaps and biases. They show what "
        "goes together, not what causes what."
    )
    if rules.provenance.task == "closed-set":
        yield "The rules label a row however unlike the training rows it is. They find no outliers."
    elif rules.scoring and rules.provenance.task != "one-class":
        yield "A row is scored however unlike the training rows it is. No outlier is found."
    else:
        yield "A rejected row is unusual, not necessarily wrong. An accepted one may be faulty."
    if rules.provenance.coverage is not None:
        yield "Coverage is an average over rows like those in training. Drift can undo it."
    yield from dict.fromkeys(rule.region.blind_spot for rule in rules.rules)
    if rules.derived_features:
        yield "A formula checks how its own columns fit together, and no other relation."
    used = {feature.name for feature in rules.used_features}
    if unused := [feature.name for feature in rules.column_features if feature.name not in used]:
        yield f"No rule looks at {joined(unused)}. Any value there goes unnoticed."
    if rules.scoring:
        yield "A score ranks rows. Nothing here checks that it is right as a probability."
    else:
        yield "The margin ranks rows. It is not a probability."


def _score_pictures(evidence: Evidence, scoring: Scoring, scene: Scene) -> Iterator[Block]:
    if evidence.tally and (scored := scored_scene(scene)):
        yield from _spread(evidence.tally, scoring, scene.private)
        yield from _contributions(evidence, scoring, scored)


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
    source = svg_source(draw, _HEIGHT + 0.3, 6.0)
    yield Pictures([Picture(title, source, f"A histogram. {key}", wide=True)])


def _contributions(evidence: Evidence, scoring: Scoring, scene: Scene) -> Iterator[Block]:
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
        yield from _score_pictures(evidence, rules.scoring, scene)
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
