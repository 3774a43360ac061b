"""rulebox's own estimators, which already hold their rules."""

from collections.abc import Sequence

from rulebox.convert.parts import Part
from rulebox.convert.unscaling import in_raw_units
from rulebox.rules.errors import InputError
from rulebox.rules.rulefile import decode_rules
from rulebox.rules.ruleset import RuleSet

_FORMAT = "rulebox-model"
_VERSION = 1


def own_rules(model: Part, steps: Sequence[Part]) -> RuleSet:
    rules = _held_rules(model)
    return in_raw_units(rules, model, steps) if steps else rules


def _held_rules(model: Part) -> RuleSet:
    if isinstance(rules := model.attributes.get("rules_"), RuleSet):
        return rules
    fitted = model
    if "format" in model.attributes:
        _check_header(model)
        if text := model.get("rules", str, ""):
            return decode_rules(text)
        fitted = Part(model.path, model.get("fitted", dict))
    if refusal := fitted.get("_not_exportable", str, ""):
        raise InputError(refusal)
    raise model.unfitted()


def _check_header(model: Part) -> None:
    if model.get("format", str) != _FORMAT:
        raise model.damaged("format")
    version = model.get("version", int)
    if not 1 <= version < 2**31:
        raise model.damaged("version")
    if version > _VERSION:
        raise InputError(
            f"the model has format version {version}, and this rulebox reads up to "
            f"version {_VERSION}; upgrade rulebox"
        )
