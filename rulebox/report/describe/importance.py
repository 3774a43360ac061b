"""Feature importance as a section of a document."""

import math
from collections.abc import Iterator, Sequence

from rulebox.explain.importance import FeatureScore, Importance, Ranking
from rulebox.measure.shares import share
from rulebox.report.blocks import Block, Cell, Content, Heading, TableBlock, Text
from rulebox.report.wording import percent
from rulebox.rules import Feature, RuleSet, value_text

_FEW_REJECTIONS = 100
# How far a share of the rejections must surely exceed the importance, to be worth a remark.
_WIDE_GAP = 0.25
_MOST_FEATURES = 6
_MOST_CLASSES = 4
_FEATURES_PER_CLASS = 3


def ranked_features(rules: RuleSet, importance: Importance) -> list[Feature]:
    """The tested features, by their importance and by the rows that they reject."""
    weight = {score.feature: score.share for score in importance.overall.scores}
    # A handful of rejections says little, so they gain weight as they grow in number.
    if (blamed := importance.rejections) is not None:
        total = sum(score.value or 0 for score in blamed.scores) + _FEW_REJECTIONS
        for score in blamed.scores:
            weight[score.feature] += (score.value or 0) / total
    return sorted(rules.tested_features, key=lambda feature: -weight[feature.name])


def importance_blocks(importance: Importance, *, everything: bool) -> Iterator[Block]:
    overall = importance.overall
    if overall.scores:
        scores = overall.scores if everything else _leaders(overall, importance.rejections)
        title = "Feature importance"
        if len(scores) < len(overall.scores):
            title += f": {len(scores)} of {len(overall.scores):,}"
        yield Heading(title)
        yield from importance_tables(importance, scores, every_class=everything, in_full=everything)


def importance_tables(
    importance: Importance,
    scores: Sequence[FeatureScore],
    *,
    every_class: bool,
    in_full: bool = False,
) -> Iterator[Block]:
    """The ``scores`` beside each feature's share of the rejections, and then each class."""
    overall, rejections = importance.overall, importance.rejections
    if overall.measure == "contribution" and not overall.scores[0].share:
        yield overall.meaning
        return
    top = overall.scores[0].share or 1.0
    places = max(0, math.ceil(math.log10(0.05 / top)))
    columns: dict[str, Sequence[Content]] = {
        "Feature": [score.feature for score in scores],
        "Importance": [percent(score.share, places) for score in scores],
        "": [Cell("", bar=score.share / top) for score in scores],
    }
    legend = f"Importance: {_lower(overall.meaning)}"
    if overall.measure == "width":
        columns["Width"] = [f"{score.value or 0:.2f} sd" if score.share else "" for score in scores]
    elif overall.measure == "contribution":
        columns["Mean move"] = [f"{score.value or 0:.3g}" for score in scores]
    elif overall.measure == "usage":
        columns["Rules"] = [f"{score.value or 0:,.0f}" for score in scores]
        legend += " Interval widths need statistics that this model lacks, so give it DATA."
    if rejections is not None:
        shares = {score.feature: score.share for score in rejections.scores}
        columns["Rejections"] = [percent(shares.get(score.feature, 0), 0) for score in scores]
        legend += f" Rejections: {_lower(rejections.meaning)}"
    yield TableBlock.of_columns(columns, "lrlr")
    if rejections is not None:
        yield from _disagreement(overall, rejections)
    if by_column := importance.by_column:
        shown = by_column.scores[: None if every_class else _MOST_FEATURES]
        yield _column_table(shown, places)
        legend += " By column: each formula's share is split equally among its columns."
    classes = importance.by_class
    # Two classes on either side of one cut-off have the same ranking.
    differ = overall.measure != "contribution" or len(classes) > 2
    if differ and len(classes) > 1 and (every_class or len(classes) <= _MOST_CLASSES):
        yield _class_table(classes, None if in_full else _FEATURES_PER_CLASS)
    yield Text(legend, "aside")


def _disagreement(overall: Ranking, rejections: Ranking) -> Iterator[str]:
    """A remark if the feature that rejects most is far from being ranked so."""
    if not (total := sum(score.value or 0 for score in rejections.scores)):
        return
    busiest, first = rejections.scores[0], overall.scores[0]
    importance = next((s.share for s in overall.scores if s.feature == busiest.feature), 0.0)
    surely = share(round(busiest.value or 0), round(total)).low
    if importance < first.share and surely - importance >= _WIDE_GAP:
        rejected = next((s.share for s in rejections.scores if s.feature == first.feature), 0.0)
        yield (
            f"The two measures disagree widely: {busiest.feature} is the main reason for "
            f"{percent(busiest.share, 0)} of the rejections but has {percent(importance, 0)} of "
            f"the importance, while {first.feature} ranks first and is behind "
            f"{percent(rejected, 0)}. Importance describes the shape of the rules. For what they "
            "do to these rows, go by the rejections."
        )


def _column_table(scores: Sequence[FeatureScore], places: int) -> TableBlock:
    top = scores[0].share or 1.0
    rows: list[list[Content]] = [
        [score.feature, percent(score.share, places), Cell("", bar=score.share / top)]
        for score in scores
    ]
    return TableBlock(["By column", "Importance", ""], rows, "lrl")


def _lower(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def _leaders(overall: Ranking, rejections: Ranking | None) -> list[FeatureScore]:
    """The most important features, and always the two that reject most."""
    kept = {s.feature for s in (rejections.scores[:2] if rejections else ()) if s.share}
    if len(overall.scores) <= _MOST_FEATURES + 3:
        return list(overall.scores)
    for score in overall.scores:
        if len(kept) < _MOST_FEATURES:
            kept.add(score.feature)
    return [score for score in overall.scores if score.feature in kept]


def _class_table(rankings: tuple[Ranking, ...], most: int | None) -> TableBlock:
    rows = []
    for ranking in rankings:
        named = [f"{s.feature} {percent(s.share, 0)}" for s in ranking.scores[:most] if s.share]
        label = "" if ranking.label is None else value_text(ranking.label)
        rows.append([label, ", ".join(named) or "none"])
    return TableBlock(["Class", "Its most important features"], rows, "l")
