"""The table of models that become rule sets."""

from collections.abc import Sequence

from rulebox.convert.naming import named_by_user
from rulebox.convert.own import own_rules
from rulebox.convert.parts import Part
from rulebox.rules.errors import InputError
from rulebox.rules.ruleset import RuleSet


def to_rules(model: object, *, features: Sequence[str] | None = None) -> RuleSet:
    """The rule set of a fitted model."""
    if isinstance(model, RuleSet):
        rules = model
    elif (part := Part.of(model)).path == f"rulebox.{part.name}":
        rules = own_rules(part)
    else:
        raise InputError(f"{part.name} is not a supported model")
    return rules if features is None else named_by_user(rules, features)
