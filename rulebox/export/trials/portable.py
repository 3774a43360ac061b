"""Hard rows made fit to travel inside a query: short, and of values that the engine can hold."""

import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np

from rulebox.export.trials.hard_rows import HardRows
from rulebox.export.trials.trial import Trial
from rulebox.rules import MAX_VALUE, Columns, Floats, Interval, Linear, RuleSet

_SHORT_BITS = 10


def portable(hard: HardRows, *, finite_only: bool, smallest: float) -> Trial:
    """With ``finite_only`` no infinity is left. No magnitude but zero is below ``smallest``."""
    trial, largest = hard.trial, sys.float_info.max if finite_only else np.inf
    movable = _bounds_of_plain_columns(trial.rules)

    def held(values: Floats) -> Floats:
        return np.where(values == 0, 0.0, np.copysign(abs(values).clip(smallest, largest), values))

    arrays = {}
    for feature in trial.rules.used_features:
        column = trial.columns[feature.name]
        if feature.name in movable:
            column = np.where(hard.delicate, column, _shortened(column, movable[feature.name]))
        if feature.kind == "number":
            column = held(column)
        elif feature.category_type == "float":
            column = held(np.array(column, dtype=float)).astype(object)
        arrays[feature.name] = column
    return replace(trial, columns=Columns(arrays, len(trial)))


def _bounds_of_plain_columns(rules: RuleSet) -> dict[str, list[float]]:
    """Of those that no sum and no formula reads, so that only these bounds decide acceptance."""
    computed = {feature.name for feature in rules.columns_behind(rules.derived_features)}
    computed.update(name for rule in rules.rules for name in rule.region.axes(rules.names).names)
    terms = rules.scoring.terms if rules.scoring else ()
    computed.update(term.feature for term in terms if isinstance(term, Linear))
    bounds: dict[str, list[float]] = defaultdict(lambda: [-MAX_VALUE, MAX_VALUE])
    for condition in rules.conditions:
        if isinstance(condition, Interval) and condition.feature not in computed:
            sides = (condition.low, condition.high)
            bounds[condition.feature] += [side for side in sides if side is not None]
    return bounds


def _shortened(values: Floats, bounds: list[float]) -> Floats:
    """Few digits for each value that is well clear of every bound."""
    fractions, exponents = np.frexp(values)
    short = np.ldexp(np.trunc(fractions * 2**_SHORT_BITS), exponents - _SHORT_BITS)
    ordered, room = np.sort(bounds), abs(values) * 2.0 ** (2 - _SHORT_BITS)
    with np.errstate(invalid="ignore"):
        near = ordered.searchsorted(values - room) != ordered.searchsorted(values + room, "right")
    return np.where(near | (abs(values) < sys.float_info.min), values, short)
