"""The rules as tables, for the report and for a notebook. No bound is rounded."""

from collections.abc import Sequence
from itertools import accumulate

from rulebox.report.html.blocks import Block, Card, Cards, Folded, Table, Text
from rulebox.report.text.model_words import Telling, support_text, telling_features
from rulebox.report.text.numbers import quoted
from rulebox.report.words import class_name, joined_list, label_order
from rulebox.rules.regions import Box, Sphere
from rulebox.rules.ruleset import Rule, RuleSet
from rulebox.rules.wording import counted, number_text, requirement_text

# A sphere with more features than this shows its table on request.
_OPEN_SPHERE_LINES = 12
_NARROW_LINE = 48


def introduction(rules: RuleSet) -> str:
    size = f"{counted(len(rules), 'rule')} on {counted(len(rules.used_features), 'feature')}"
    labels = joined_list(map(quoted, sorted(rules.labels, key=label_order)), most=9)
    rejected = quoted(rules.rejected_label)
    one = "the rule" if len(rules) == 1 else "at least one rule"
    if rules.provenance.task == "closed-set":
        return (
            f"This model is a decision tree, written out as {size}. It gives each row one of the "
            f"labels {labels}. It does not reject a row for being unusual."
        )
    if rules.provenance.task == "one-class":
        return (
            f"This model screens rows with {size}. It accepts a row as {labels} if the row meets "
            f"{one}, and rejects any other row as {rejected}."
        )
    return (
        f"This model uses {size} to sort rows into the classes {labels}. A row that meets no rule "
        f"is rejected, with the answer {rejected}."
    )


def within_lines(chosen: Sequence[Rule], most: int) -> list[Rule]:
    """The first of the ``chosen`` rules, as far as their tables fit in so many lines."""
    totals = accumulate(_size(rule) + 3 for rule in chosen)
    return [rule for rule, total in zip(chosen, totals, strict=True) if total <= most]


def _size(rule: Rule) -> int:
    if isinstance(rule.region, Sphere):
        return sum(map(bool, rule.region.weights))
    return sum(1 + len(requirement_text(each)) // 60 for each in rule.region.conditions)


def rule_cards(rules: RuleSet, chosen: Sequence[Rule]) -> Cards:
    telling = telling_features(rules)
    cards = [
        Card(
            f"Rule {rule.id}: {class_name(rule.label)}",
            support_text(rule) if rule.support else "",
            _box(rule.region)
            if isinstance(rule.region, Box)
            else _sphere(rules, rule.region, telling[rule.id]),
        )
        for rule in chosen
    ]
    boxes = (rule.region for rule in chosen if isinstance(rule.region, Box))
    lines = (c.feature + requirement_text(c) for box in boxes for c in box.conditions)
    return Cards(cards, wide=any(len(line) > _NARROW_LINE for line in lines))


def _box(box: Box) -> list[Block]:
    rows = [(each.feature, requirement_text(each)) for each in box.conditions]
    return [Table(("Feature", "Must be"), rows, words=2) if rows else Text("Accepts every row.")]


def _sphere(rules: RuleSet, sphere: Sphere, telling: Sequence[Telling]) -> list[Block]:
    distance = "Squared distance" if sphere.metric == "euclidean" else "Distance"
    limit = Text(f"{distance} at most {number_text(sphere.threshold)}")
    terms = [
        (feature.name, number_text(centre), number_text(weight))
        for feature, centre, weight in zip(
            rules.features, sphere.centre, sphere.weights, strict=True
        )
        if weight
    ]
    table = Table(("Feature", "Centre", "Weight"), terms)
    if len(terms) <= _OPEN_SPHERE_LINES:
        return [limit, table]
    apart = Text(f"Set apart most by {joined_list(each.text for each in telling)}.", "aside")
    return [limit, apart, Folded(f"Centre and weights of {len(terms):,} features", [table])]
