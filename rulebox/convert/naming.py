"""Give a rule set's features the user's names."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from rulebox.rules import InputError, Rule, RuleSet, default_names, listed, with_same_evidence


def named_by_user(rules: RuleSet, features: Sequence[str]) -> RuleSet:
    if isinstance(features, str) or not all(isinstance(name, str) for name in features):
        raise InputError("features must be a list of column names, such as ['width', 'height']")
    names = [str(name) for name in features]
    current = list(rules.names)
    if names == current:
        return rules
    if current != default_names(len(current)):
        raise InputError(
            f"the model already names its columns ({listed(current)}); features= and --features "
            "are for a model fitted on an array"
        )
    if len(names) != len(current):
        raise InputError(
            f"the model was fitted on {len(current)} columns, but the feature names number "
            f"{len(names)}; name every column, in the order of the array"
        )
    return renamed(rules, names)


def renamed(rules: RuleSet, names: Sequence[str]) -> RuleSet:
    new = {feature.name: name for feature, name in zip(rules.features, names, strict=True)}

    def rename(rule: Rule) -> Rule:
        conditions = (replace(c, feature=new[c.feature]) for c in rule.region.conditions)
        return replace(rule, region=rule.region.with_conditions(conditions))

    features = tuple(replace(feature, name=new[feature.name]) for feature in rules.features)
    notes = tuple(
        re.sub(r"'(x\d+)'", lambda found: repr(new.get(found[1], found[1])), note)
        for note in rules.provenance.notes
    )
    return with_same_evidence(
        rules,
        provenance=replace(rules.provenance, notes=notes),
        features=features,
        rules=tuple(map(rename, rules.rules)),
    )
