"""A form in which the reader types a row, and the page itself works out the rules' answer."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from rulebox.export import Space, to_javascript
from rulebox.report.blocks import Block, Field, TryRow
from rulebox.report.describe.rows import answer_text
from rulebox.report.describe.rules import condition_text
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.sections.rows import example_rows, title_of
from rulebox.report.wording import quoted
from rulebox.rules import (
    Categories,
    Condition,
    Feature,
    Interval,
    RuleSet,
    Value,
    evaluator,
    number_text,
    printable,
    term_count,
)

_Row: TypeAlias = Mapping[str, Any]

# Either makes a script of a megabyte or two.
_MOST_TERMS, _MOST_LEAVES = 5_000, 20_000
_FEWEST_DIGITS = 3


def try_row(evidence: Evidence) -> Iterator[Block]:
    rules = evidence.rules
    if not rules.used_features:
        return
    leaves = rules.scoring.leaves if rules.scoring else 0
    sizes = [
        (term_count(rules) - leaves, _MOST_TERMS, "conditions and terms"),
        (leaves, _MOST_LEAVES, "leaves"),
    ]
    for size, most, what in sizes:
        if size > most:
            yield (
                f"These rules have {size:,} {what}, and a page holds a script for up to {most:,}. "
                "To try a row, put it in a file and run rulebox explain MODEL FILE."
            )
            return
    examples = {}
    if (rows := example_rows(evidence)) is not None:
        positions = range(rows.columns.rows)
        examples = {title_of(evidence, rows, at): rows.columns.row(at) for at in positions}
    yield row_form(rules, examples, private=evidence.options.private)


def row_form(rules: RuleSet, examples: Mapping[str, _Row], *, private: bool = False) -> TryRow:
    """The reader can start from a made-up row, or from any of the ``examples``."""
    starts = {"A made-up row": _made_up(rules), **examples}
    rows = [*starts.values()]
    choices = _choices(rules, rows, private)
    texts = {name: {value: str(at) for at, value in enumerate(choices[name])} for name in choices}
    data = {
        "choices": [choices.get(feature.name) for feature in rules.used_features],
        "starts": [
            [_typed(row[f.name], texts.get(f.name)) for f in rules.used_features] for row in rows
        ],
        "labels": [printable(quoted(label)) for label in rules.labels],
        "answers": [
            printable(answer_text(rules, a)) for a in (*rules.labels, rules.rejected_label)
        ],
        "onlyClasses": rules.provenance.task == "closed-set",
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
    answers = rules.predict(rows)
    return rows.row(int(np.argmax(answers == answers[-1])))


def _choices(rules: RuleSet, rows: Sequence[_Row], private: bool) -> dict[str, list[Value | None]]:
    """Each category column's values. None is missing, and the last stands for any other."""
    named: dict[str, set[Any]] = {f.name: set() for f in rules.used_features if f.kind != "number"}
    for condition in rules.conditions:
        if isinstance(condition, Categories):
            named[condition.feature].update(condition.values)
    choices: dict[str, list[Value | None]] = {}
    for feature in (each for each in rules.used_features if each.name in named):
        values = named[feature.name] | {row[feature.name] for row in rows}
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


def _typed(value: Any, places: Mapping[Value | None, str] | None) -> str:
    """What a field holds for a value: a number in full, or the place of a choice."""
    if places is not None:
        return places[value]
    return number_text(value) if value == value else ""


def _rules_data(rules: RuleSet) -> dict[str, object]:
    """What the page says of each condition and term, in the order of the script's answers."""
    features = (*rules.used_features, *rules.derived_features)
    place = {feature.name: at for at, feature in enumerate(features)}
    # The leaves of a tree repeat a few conditions many times.
    distinct = dict.fromkeys(c for rule in rules.rules for c in rule.region.conditions)
    listed = {condition: at for at, condition in enumerate(distinct)}
    described = {}
    for rule, lowered in zip(rules.rules, evaluator(rules).program.regions, strict=True):
        axes = rule.region.axes(rules.names)
        described[rule.id] = {
            "label": rules.labels.index(rule.label),
            "conditions": [listed[condition] for condition in lowered.tests],
            "axes": [*zip(map(place.get, axes.names), axes.centre, axes.weights, strict=True)],
            "radius": axes.radius,
            "squared": rule.region.norm == "euclidean",
        }
    return {
        "names": [printable(feature.name) for feature in features],
        "isText": [feature.category_type == "text" for feature in features],
        "conditions": [(place[each.feature], *_requirement(each)) for each in listed],
        "rules": described,
        "scoring": _score_data(rules, place),
    }


def _score_data(rules: RuleSet, place: Mapping[str, int]) -> dict[str, object] | None:
    scoring, score = rules.scoring, evaluator(rules).program.scope.score
    if scoring is None or score is None:
        return None
    sums = [
        {
            "label": printable(quoted(each.label)),
            "baseline": scoring.baselines[at],
            "features": [place[name] for name in score.contributions(at)],
        }
        for at, each in enumerate(scoring.sums)
    ]
    return {
        "sums": sums,
        "cutoff": scoring.cutoff,
        "divisor": scoring.divisor,
    }


def _requirement(condition: Condition) -> tuple[str, list[float]]:
    """Its words, with every bound in full, and those bounds."""
    if isinstance(condition, Interval):
        bounds = [bound for bound in (condition.low, condition.high) if bound is not None]
        return condition_text(condition, exact=True), bounds
    return printable(condition_text(condition)), []
