"""rulebox's own estimators, which already hold their rules."""

from collections.abc import Sequence

from rulebox.convert.estimator_view import EstimatorView
from rulebox.convert.unscaling import in_raw_units
from rulebox.rules import (
    MODEL_FORMAT,
    MODEL_VERSION,
    InputError,
    RuleSet,
    decode_rules,
    refuse_newer,
)


def own_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    rules = _held_rules(model)
    return in_raw_units(rules, model, steps) if steps else rules


def _held_rules(model: EstimatorView) -> RuleSet:
    if isinstance(rules := model.attributes.get("rules_"), RuleSet):
        return rules
    fitted = model
    if "format" in model.attributes:
        _check_header(model)
        if text := model.get("rules", str, ""):
            return decode_rules(text)
        fitted = EstimatorView(model.path, model.get("fitted", dict))
    if refusal := fitted.get("_not_exportable", str, ""):
        raise InputError(refusal)
    raise model.unfitted()


def _check_header(model: EstimatorView) -> None:
    if model.get("format", str) != MODEL_FORMAT:
        raise model.damaged("format")
    version = model.get("version", int)
    if not 1 <= version < 2**31:
        raise model.damaged("version")
    refuse_newer("model", version, MODEL_VERSION)
