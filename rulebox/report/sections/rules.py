"""The rules, their limits, and what they make of single rows: reasons, LIME and a form to try."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from rulebox.engine.evaluator import evaluator
from rulebox.explain.lime import compare_lime
from rulebox.explain.reasons import explain_within
from rulebox.explain.scores import method_text
from rulebox.export.hard_rows.space import Space
from rulebox.export.javascript import to_javascript
from rulebox.measure.groups import FEWEST_ROWS
from rulebox.measure.rows import Rows
from rulebox.measure.statistics import term_count
from rulebox.report.blocks import (
    Block,
    Bullets,
    Cards,
    Field,
    Heading,
    Text,
    TryRow,
)
from rulebox.report.describe.bodies import present
from rulebox.report.describe.lime import comparison_blocks
from rulebox.report.describe.model import importance_tables
from rulebox.report.describe.rows import row_card
from rulebox.report.describe.rule_summary import short_imitation
from rulebox.report.describe.rules import check_blocks, condition_text
from rulebox.report.evidence import Evidence
from rulebox.report.figures.plots import rule_pictures
from rulebox.report.figures.regions import (
    worth_drawing,
)
from rulebox.report.figures.style import Scene
from rulebox.report.wording import answer_text, joined, row_title, task_words
from rulebox.rules import (
    Condition,
    Feature,
    InputError,
    Interval,
    RuleSet,
    Value,
    admits_missing,
    date_text,
    number_text,
    printable,
    quoted,
)

_EXAMPLES = 6
_LIME_ROWS = 10
# LIME runs the rules on thousands of points for each row, so a large model gets fewer rows.
_LIME_ROWS_IF_LARGE = 4
_LARGE_TERMS = 600

_Row: TypeAlias = Mapping[str, Any]

# Either makes a script of a megabyte or two.
_MOST_TERMS, _MOST_LEAVES = 5_000, 20_000
_FEWEST_DIGITS = 3


def the_rules(evidence: Evidence) -> Iterator[Block]:
    yield from present(evidence.rules).in_a_report()
    broken = [f"{count:,}" for count in evidence.tally.broken] if evidence.tally else []
    yield from check_blocks(evidence.rules, broken, in_full=True)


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
    yield from present(rules).unusual_values(names)


def _method_limits(rules: RuleSet) -> Iterator[str]:
    yield (
        "The rules describe the training rows, including their gaps and biases. They show what "
        "goes together, not what causes what."
    )
    yield present(rules).outlier_limit()
    if rules.provenance.coverage is not None:
        yield "Coverage is an average over rows like those in training. Drift can undo it."
    yield from dict.fromkeys(rule.region.blind_spot for rule in rules.rules)
    if rules.derived_features:
        yield "A formula checks how its own columns fit together, and no other relation."
    used = {feature.name for feature in rules.used_features}
    if unused := [feature.name for feature in rules.column_features if feature.name not in used]:
        yield f"No rule looks at {joined(unused)}. Any value there goes unnoticed."
    yield present(rules).ranking_limit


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
    yield from rule_pictures(scene, ranked, evidence.importance, tally)


def rejections(evidence: Evidence) -> Iterator[Block]:
    rules, tally = evidence.rules, evidence.tally
    if tally is None or (rows := example_rows(evidence)) is None:
        return
    limits = evidence.options.limits.with_groups(rules, [g.column for g in evidence.options.groups])
    reasons = explain_within(rules, rows.columns, limits)
    labels = [None] * len(reasons) if rows.labels is None else rows.labels.tolist()
    which = "Every rejected row is shown."
    if len(reasons) < tally.rejected.seen:
        which = (
            f"These {len(reasons)} of the {tally.rejected.seen:,} rejected rows were drawn at "
            "random, with different main reasons where possible."
        )
    truths = ["" if label is None else f"True label {quoted(label)}" for label in labels]
    cards = [
        row_card(rules, title_of(evidence, rows, at), row, rows.columns, truths[at], limits=limits)
        for at, row in enumerate(reasons)
    ]
    yield f"{which} Rows count from 1 below the header, and a number marked ≈ is shortened."
    if any(row.main_feature for row in reasons):
        yield "The main reason comes first."
    yield Cards(cards)
    yield Text(f"{reasons.method} {reasons.measure}".strip(), "aside")


def example_rows(evidence: Evidence) -> Rows | None:
    """The first rejected row of each main reason, then any others, in the data's order."""
    rules, tally = evidence.rules, evidence.tally
    if tally is None or not tally.rejected.seen or evidence.options.private:
        return None
    rejected = tally.rejected.rows
    blamed = evaluator(rules).decide(rejected.columns).feature.tolist()
    firsts = [blamed.index(feature) for feature in dict.fromkeys(blamed)]
    chosen = np.array([*dict.fromkeys([*firsts, *range(len(blamed))])][:_EXAMPLES])
    return rejected.take(chosen[np.argsort(rejected.positions[chosen])])


def title_of(evidence: Evidence, rows: Rows, at: int) -> str:
    key = None if rows.ids is None else rows.ids[at]
    return row_title(int(rows.positions[at]), evidence.options.id_name, key)


def lime(evidence: Evidence) -> Iterator[Block]:
    rules, tally, options = evidence.rules, evidence.tally, evidence.options
    if tally is None or evidence.residuals or not options.lime or len(rules.used_features) < 2:
        return
    sample = tally.sample.rows
    large = term_count(rules) + 10 * len(rules.used_features) > _LARGE_TERMS
    most = _LIME_ROWS_IF_LARGE if large else _LIME_ROWS
    try:
        comparison = compare_lime(
            rules, sample.columns, max_rows=most, n_seeds=2, random_state=options.seed
        )
    except InputError as error:
        yield f"The comparison could not be made: {error}."
        return
    yield (
        "LIME is a common way to estimate a model's reasons. The exact reasons of these rules "
        "are known, so LIME's can be checked against them."
    )
    title = None if options.private else partial(title_of, evidence, sample)
    yield from comparison_blocks(rules, comparison, title)


def try_row(evidence: Evidence) -> Iterator[Block]:
    rules = evidence.rules
    if not rules.used_features:
        return
    sizes = [
        (term_count(rules) - rules.leaves, _MOST_TERMS, "conditions and terms"),
        (rules.leaves, _MOST_LEAVES, "leaves"),
    ]
    for size, most, what in sizes:
        if size > most:
            yield (
                f"These rules have {size:,} {what}, and a page holds a script for up to {most:,}. "
                f"To try a row, put it in a file and run {evidence.command('explain', ['FILE'])}."
            )
            return
    examples = {}
    if (rows := example_rows(evidence)) is not None:
        positions = range(rows.columns.rows)
        examples = {title_of(evidence, rows, at): rows.columns.row(at) for at in positions}
    yield row_form(rules, examples, private=evidence.options.private)
    if method := method_text(rules):
        yield Text(method, "aside")


def row_form(rules: RuleSet, examples: Mapping[str, _Row], *, private: bool = False) -> TryRow:
    """The reader can start from a made-up row, or from any of the ``examples``."""
    starts = {"A made-up row": _made_up(rules), **examples}
    rows = [*starts.values()]
    choices = _choices(rules, rows, private)
    texts = {name: {value: str(at) for at, value in enumerate(choices[name])} for name in choices}
    data = {
        "choices": [choices.get(feature.name) for feature in rules.used_features],
        "starts": [
            [_typed(f, row[f.name], texts.get(f.name)) for f in rules.used_features] for row in rows
        ],
        "labels": [printable(quoted(label)) for label in rules.labels],
        "answers": [
            printable(answer_text(rules, a)) for a in (*rules.labels, rules.rejected_label)
        ],
        "tone": task_words(rules).tone,
        **_rules_data(rules),
    }
    fields = [_field(feature, choices.get(feature.name)) for feature in rules.used_features]
    return TryRow([*starts], fields, to_javascript(rules), data)


def _made_up(rules: RuleSet) -> _Row:
    """The middle of the best supported rule, in as few digits as keep its answer."""
    space = Space(rules)
    with np.errstate(all="ignore"):
        middle = space.middle(max(rules.rules, key=lambda rule: rule.rows).region)
    is_number = np.array([feature.kind == "number" for feature in rules.used_features])
    rounded = [[float(f"{v:.{digits}g}") for v in middle] for digits in range(_FEWEST_DIGITS, 18)]
    rows = space.columns(np.where(is_number, rounded, middle))
    answers = evaluator(rules).label(rows)
    return rows.row(int(np.argmax(answers == answers[-1])))


def _choices(rules: RuleSet, rows: Sequence[_Row], private: bool) -> dict[str, list[Value | None]]:
    """Each category column's values. None is missing, and the last stands for any other."""
    choices: dict[str, list[Value | None]] = {}
    for feature in (each for each in rules.used_features if each.kind != "number"):
        values = {*rules.named_values[feature.name], *(row[feature.name] for row in rows)}
        if feature.reference and not private:
            values.update(value for value, _ in feature.reference.counts)
        if feature.category_type == "boolean":
            choices[feature.name] = [None, False, True]
            continue
        others: list[Value] = [*range(len(values) + 1)]
        if feature.category_type == "text":
            others = [*map(str, others)]
        other = next(value for value in others if value not in values)
        choices[feature.name] = [None, *sorted(values - {None}), other]
    return choices


def _field(feature: Feature, choices: Sequence[Value | None] | None) -> Field:
    if choices is None:
        return Field(feature.name)
    texts = [*map(quoted, choices)]
    if feature.category_type != "boolean":
        texts[-1] = "any other value"
    return Field(feature.name, texts)


def _typed(feature: Feature, value: Any, places: Mapping[Value | None, str] | None) -> str:
    """What a field holds for a value: a number in full, or the place of a choice."""
    if places is not None:
        return places[value]
    if feature.is_date:
        return date_text(value) or ""
    return number_text(value) if value == value else ""


def _rules_data(rules: RuleSet) -> dict[str, object]:
    """What the page says of each condition, axis and sum. A feature is known by its place."""
    features = (*rules.used_features, *rules.derived_features)
    place = {feature.name: at for at, feature in enumerate(features)}
    # The leaves of a tree repeat a few conditions many times.
    distinct = dict.fromkeys(c for rule in rules.rules for c in rule.region.conditions)
    listed = {condition: at for at, condition in enumerate(distinct)}
    described = {}
    for rule in rules.rules:
        names, centre, weights, radius, _ = rule.region.axes(rules.names)
        axes = zip(names, centre, weights, strict=True)
        described[rule.id] = {
            "label": rules.labels.index(rule.label),
            "conditions": {place[each.feature]: listed[each] for each in rule.region.conditions},
            "axes": {place[name]: (at, weight) for name, at, weight in axes},
            "radius": radius,
        }
    sums = [
        {"label": printable(quoted(each.label)), "baseline": each.baseline, "cutoff": each.cutoff}
        for each in evaluator(rules).program.sums
    ]
    return {
        "names": [printable(feature.name) for feature in features],
        "isText": [feature.category_type == "text" for feature in features],
        "isDate": [feature.is_date for feature in features],
        "sentences": [printable(check.sentence) for check in rules.checks],
        "conditions": [_requirement(each) for each in listed],
        "rules": described,
        "sums": sums,
    }


def _requirement(condition: Condition) -> tuple[str, list[float]]:
    """Its words, with every bound in full, and those bounds."""
    if isinstance(condition, Interval):
        bounds = [bound for bound in (condition.low, condition.high) if bound is not None]
        return condition_text(condition, exact=True), bounds
    return printable(condition_text(condition)), []
