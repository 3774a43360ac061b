"""A rule set as flat records, for data frames."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from rulebox.rules.conditions import admits_missing
from rulebox.rules.ruleset import Rule, RuleSet
from rulebox.rules.scoring import Linear, Scoring
from rulebox.rules.trees import LEAF, else_children
from rulebox.rules.wording import requirement_text

_CONDITION_FIELDS = ("feature", "low", "high", "values", "excluded")


def rule_records(rules: RuleSet) -> list[dict[str, object]]:
    if rules.scoring:
        return [*_score_records(rules.scoring)]
    return [
        {"rule": rule.id, "label": rule.label, "support": rule.rows, **part}
        for rule in rules.rules
        for part in _parts(rules, rule) or [{}]
    ]


def _score_records(scoring: Scoring) -> Iterator[dict[str, object]]:
    """Term 0 is the start. A test that holds leads to the next node, else to ``otherwise``."""
    tests = [", or ".join(map(requirement_text, split)) for split in scoring.splits]
    for total in scoring.sums:
        yield {"label": total.label, "term": 0, "weight": total.base}
        for number, term in enumerate(total.terms, start=1):
            place = {"label": total.label, "term": number}
            if isinstance(term, Linear):
                yield place | {
                    "feature": term.feature,
                    "origin": term.origin,
                    "weight": term.weight,
                }
                continue
            leaves = zip(term.weights, term.rows, strict=True)
            otherwise = else_children(term.nodes)
            for at, node in enumerate(term.nodes):
                if node == LEAF:
                    weight, rows = next(leaves)
                    yield place | {"node": at, "weight": weight, "support": rows}
                else:
                    split = {"feature": scoring.splits[node][0].feature, "test": tests[node]}
                    yield {**place, "node": at, **split, "otherwise": otherwise[at]}


def _parts(rules: RuleSet, rule: Rule) -> list[dict[str, object]]:
    conditions = [
        {k: v for k, v in msgspec.structs.asdict(c).items() if k in _CONDITION_FIELDS}
        | {"admits_missing": admits_missing(c)}
        for c in rule.region.conditions
    ]
    by_feature: dict[str | None, dict[str, object]] = defaultdict(dict)
    for feature, name, value, _ in rule.region.parameters(rules.names):
        by_feature[feature][name] = value
    common = by_feature.pop(None, {})
    return conditions + [{"feature": name, **own, **common} for name, own in by_feature.items()]
