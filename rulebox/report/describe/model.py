"""A whole model as a document, with the importance of its features."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace
from numpy.typing import NDArray

from rulebox.engine.columns import Columns
from rulebox.explain.importance import FeatureScore, Importance, Ranking, feature_importance
from rulebox.measure.shares import Estimate, share
from rulebox.measure.statistics import imitation_remarks
from rulebox.report.blocks import (
    Block,
    Bullets,
    Cell,
    Content,
    Heading,
    Style,
    TableBlock,
    Text,
    render,
    render_html,
)
from rulebox.report.describe.bodies import present
from rulebox.report.describe.rule_summary import differing_rows, fidelity_blocks
from rulebox.report.describe.rules import (
    check_blocks,
    features_text,
)
from rulebox.report.wording import (
    chosen_percent,
    estimate_text,
    lower_first,
    percent,
    places_apart,
    share_cell,
)
from rulebox.rules import (
    RECOUNTED,
    Acceptance,
    Coverage,
    Feature,
    Note,
    RuleSet,
    counted,
    edit_remarks,
    series_remarks,
    value_text,
    without_notes,
)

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
    legend = f"Importance: {lower_first(overall.meaning)}"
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
        legend += f" Rejections: {lower_first(rejections.meaning)}"
    yield TableBlock.of_columns(columns, "lrlr")
    if rejections is not None:
        yield from _disagreement(overall, rejections)
    if by_column := importance.by_column:
        shown = by_column.scores[: None if every_class else _MOST_FEATURES]
        yield _column_table(shown, places)
        legend += " By column: a formula's or window's share is split equally among its columns."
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
            f"the importance, while {first.feature} ranks first and is the main reason for "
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


def model_text(
    rules: RuleSet, *, style: Style = "text", everything: bool = False, importance: bool = True
) -> str:
    """What the model is, its rules and its important features: on one screen, or ``everything``."""
    ranked = feature_importance(rules)
    blocks: list[Block] = [*describe_model(rules)]
    names = [feature.name for feature in ranked_features(rules, ranked)]
    if everything:
        blocks += [*_settings(rules), *present(rules).in_full()]
    else:
        blocks += present(rules).summary(names)
    blocks += [*check_blocks(rules, in_full=everything), *fidelity_blocks(rules)]
    if importance:
        blocks += importance_blocks(ranked, everything=everything)
    if rules.provenance.edits:
        blocks += [Heading("Edits"), Bullets(rules.provenance.edits)]
    if rules.provenance.notes:
        blocks += [Heading("Notes"), Bullets(rules.provenance.notes)]
    return render(blocks, style)


def imitation_text(
    rules: RuleSet, columns: Columns, answers: NDArray[Any], names: NDArray[Any], id: str | None
) -> str:
    """A new imitation without its warnings, and the rows on which it differs from the answers."""
    notes = without_notes(rules.provenance.notes, Note.GIVEAWAY)
    unwarned = replace(rules, provenance=replace(rules.provenance, notes=notes))
    differing = differing_rows(names[rules.predict(columns) != answers].tolist(), id, columns.rows)
    return f"{model_text(unwarned, importance=False)}\n\n{differing}"


def edit_blocks(old: RuleSet, new: RuleSet, columns: Columns) -> Iterator[Block]:
    """What an edit changed, and how many of the rows the rules accept before and after."""

    def accepted(rules: RuleSet) -> str:
        count = int(rules.accepts(columns).sum())
        return f"{count:,} ({percent(count / columns.rows)})"

    edits = new.provenance.edits[len(old.provenance.edits) :]
    yield Bullets(edits) if edits else "No condition was changed."
    here = f"Of the {columns.rows:,} rows, the rules accept {accepted(new)}."
    has_columns = all(feature.name in columns.arrays for feature in old.used_features)
    if edits and has_columns and old.tidyings == new.tidyings:
        here += f" Before the edit they accepted {accepted(old)}."
    yield here
    if new.provenance.coverage:
        yield coverage_text(new.provenance.coverage)
    yield from (note for note in new.provenance.notes if note not in old.provenance.notes)


def notebook_html(rules: RuleSet) -> str:
    """A fragment with the first few rules, whose styles touch nothing else on the page."""
    blocks = [
        " ".join(describe_model(rules)),
        *present(rules).in_a_notebook(),
        *check_blocks(rules),
    ]
    return render_html("notebook", blocks=blocks)


def _settings(rules: RuleSet) -> Iterator[Block]:
    if parameters := rules.provenance.parameters:
        yield f"Settings: {', '.join(f'{name}={value!r}' for name, value in parameters.items())}."
    yield from filter(None, [held_out_table(rules), group_table(rules), block_table(rules)])


def held_out_table(rules: RuleSet) -> TableBlock | None:
    coverage = rules.provenance.coverage
    return _acceptance_table("Class", coverage.by_class, coverage) if coverage else None


def group_table(rules: RuleSet) -> TableBlock | None:
    """The coverage of each machine or product that has rules of its own."""
    coverage, name = rules.provenance.coverage, " / ".join(rules.selectors)
    return _acceptance_table(name, coverage.by_group, coverage) if coverage and name else None


def block_table(rules: RuleSet) -> TableBlock | None:
    """The coverage of each block of time, by rules learned from the rows before it."""
    coverage = rules.provenance.coverage
    return _acceptance_table("Block of time", coverage.by_block, coverage) if coverage else None


def _acceptance_table(
    title: str, shares: Sequence[Acceptance], whole: Coverage
) -> TableBlock | None:
    rows = [(value_text(c.label), f"{c.rows:,}", share_cell(Estimate.of(c))) for c in shares]
    head = title, f"{whole.noun.capitalize()}s", Cell("Accepted", "95% interval")
    return TableBlock(head, rows, layout="inline") if len(rows) > 1 else None


def describe_model(rules: RuleSet) -> list[str]:
    """Sentences on what the model is, how it answers, and how much it accepts."""
    coverage = [coverage_text(rules.provenance.coverage)] if rules.provenance.coverage else []
    return [
        _what_it_is(rules),
        *imitation_remarks(rules),
        *_how_it_answers(rules),
        *edit_remarks(rules),
        *coverage,
    ]


def _what_it_is(rules: RuleSet) -> str:
    shapes = present(rules).size_text()
    if rules.checks:
        shapes += f" and {counted(len(rules.checks), 'check')}"
    rows = None if rules.provenance.reference == RECOUNTED else rules.provenance.rows
    learned = "" if rows is None else f", learned from {counted(rows, 'row')}"
    return f"{rules.provenance.method}: {shapes} on {features_text(rules)}{learned}."


def coverage_text(coverage: Coverage) -> str:
    asked = f"Asked to cover {chosen_percent(coverage.requested)}"
    if not coverage.rows:
        return f"{asked}, it had no rows to hold out for a check."
    # The digits must show on which side of the request the interval ends.
    places = places_apart(coverage.high, coverage.requested)
    if coverage.requested > 0.99:
        places = max(places, 2)
    accepted = estimate_text(Estimate.of(coverage), counted(coverage.rows, coverage.noun), places)
    who = "rules learned the same way from earlier rows" if coverage.by_block else "it"
    return f"{asked}, {who} accepted {accepted}."


def _how_it_answers(rules: RuleSet) -> Iterator[str]:
    yield from present(rules).answer_sentences()
    if rules.selectors:
        names = " and ".join(rules.selectors)
        yield f"Each value of {names} has its own rules; any other value is rejected."
    yield from series_remarks(rules)
