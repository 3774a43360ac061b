"""A rule set as flat records, for data frames."""

import msgspec

from rulebox.rules.regions import Box, admits_missing
from rulebox.rules.ruleset import Rule, RuleSet

_CONDITION_FIELDS = ("feature", "low", "high", "values", "excluded")


def rule_records(rules: RuleSet) -> list[dict[str, object]]:
    return [
        {"rule": rule.id, "label": rule.label, "support": rule.rows, **part}
        for rule in rules.rules
        for part in _parts(rules, rule) or [{}]
    ]


def _parts(rules: RuleSet, rule: Rule) -> list[dict[str, object]]:
    region = rule.region
    if isinstance(region, Box):
        return [
            {k: v for k, v in msgspec.structs.asdict(c).items() if k in _CONDITION_FIELDS}
            | {"admits_missing": admits_missing(c)}
            for c in region.conditions
        ]
    shape = {"metric": region.metric, "radius": region.radius}
    return [
        {"feature": feature.name, "centre": centre, "weight": weight, **shape}
        for feature, centre, weight in zip(
            rules.features, region.centre, region.weights, strict=True
        )
        if weight
    ]
