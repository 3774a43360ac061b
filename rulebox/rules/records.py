"""A rule set as flat records, for data frames."""

from collections import defaultdict

import msgspec

from rulebox.rules.conditions import admits_missing
from rulebox.rules.ruleset import Rule, RuleSet

_CONDITION_FIELDS = ("feature", "low", "high", "values", "excluded")


def rule_records(rules: RuleSet) -> list[dict[str, object]]:
    return [
        {"rule": rule.id, "label": rule.label, "support": rule.rows, **part}
        for rule in rules.rules
        for part in _parts(rules, rule) or [{}]
    ]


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
