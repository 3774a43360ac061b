"""Give a rule set's features the user's names."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from rulebox.engine.columns import default_names
from rulebox.rules import (
    InputError,
    RuleSet,
    Score,
    formula_text,
    listed,
    with_inputs,
    with_same_evidence,
)


def named_by_user(rules: RuleSet, features: Sequence[str]) -> RuleSet:
    if isinstance(features, str) or not all(isinstance(name, str) for name in features):
        raise InputError("features must be a list of column names, such as ['width', 'height']")
    names = [str(name) for name in features]
    current = [feature.name for feature in rules.column_features]
    if names == current:
        return rules
    # LightGBM writes a space in a name as an underscore.
    if current not in (default_names(len(current)), [name.replace(" ", "_") for name in names]):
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
    """``names`` are those of the columns. A feature that is named by its formula follows them."""
    new = {feature.name: name for feature, name in zip(rules.column_features, names, strict=True)}
    features = [replace(feature, name=new[feature.name]) for feature in rules.column_features]
    for feature in rules.features:
        if feature.formula is not None:
            formula = with_inputs(feature.formula, new)
            is_spelt_out = feature.name == formula_text(feature.formula)
            new[feature.name] = formula_text(formula) if is_spelt_out else feature.name
            features.append(replace(feature, name=new[feature.name], formula=formula))
    notes = tuple(
        re.sub(r"'(x\d+)'", lambda found: repr(new.get(found[1], found[1])), note)
        for note in rules.provenance.notes
    )
    body = rules.body.with_rules(replace(r, region=r.region.renamed(new)) for r in rules.rules)
    if isinstance(body, Score):
        body = replace(body, scoring=body.scoring.renamed(new))
    return with_same_evidence(
        rules,
        provenance=replace(rules.provenance, notes=notes),
        features=tuple(features),
        body=body,
    )
