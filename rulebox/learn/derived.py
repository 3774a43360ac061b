"""Derived features for any learner: the user's formulas, and relations found between columns.

They reach the learner as ordinary number columns. Those that no rule uses are then dropped.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from rulebox.engine.columns import Columns
from rulebox.engine.evaluator import with_derived
from rulebox.learn.arrays import Floats, Positions, round_to_power
from rulebox.learn.relations import MOST_COLUMNS, find_relations
from rulebox.learn.training import Derived, Learned, Training, number_names
from rulebox.rules import (
    MAX_FEATURES,
    MAX_VALUE,
    Condition,
    Formula,
    InputError,
    Interval,
    derived_feature,
    formula_text,
    linear_formula,
    linear_terms,
    parse_formula,
)

# A sum that varies by less than this share of its terms' spread varies only by rounding.
_ROUNDING = 1e-6
_ROWS_TO_JUDGE = 5_000


def add_formulas(training: Training, derive: Any) -> Training:
    """The training rows with a column for each of the user's formulas."""
    if derive is None:
        return training
    if not isinstance(derive, Mapping) or not all(isinstance(n, str) and n.strip() for n in derive):
        raise InputError(
            f"derive maps names to formulas, such as {{'power': 'torque * rpm'}}, not {derive!r}"
        )
    if taken := [name for name in derive if name in training.given_names]:
        raise InputError(f"there is a column {taken[0]!r} already; give its formula another name")
    numbers = number_names(training.columns.select(training.given_names))
    features = [derived_feature(n, parse_formula(text, numbers)) for n, text in derive.items()]
    return _add_columns(training, list(map(Derived, features)), np.flatnonzero(training.is_normal))


def add_relations(training: Training, fitted: Positions) -> Training:
    """The training rows with a column for each relation that the ``fitted`` ones keep."""
    if len(set(number_names(training.columns)) - training.derived.keys()) > MOST_COLUMNS:
        raise InputError(f"relations are sought among {MOST_COLUMNS:,} number columns at most")
    found, room = [], max(0, MAX_FEATURES - len(training.names))
    for terms in find_relations(training.take(fitted))[:room]:
        formula = linear_formula(terms)
        if (name := formula_text(formula)) not in training.names:
            found.append(Derived(derived_feature(name, formula), explains=next(iter(terms))))
    return _add_columns(training, found, fitted)


def _add_columns(training: Training, added: Sequence[Derived], fitted: Positions) -> Training:
    columns, derived = training.columns, dict(training.derived)
    arrays = dict(with_derived([each.feature for each in added], columns).arrays)
    for each in added:
        name, formula = each.feature.name, each.feature.formula
        assert formula is not None
        rows = fitted[np.abs(arrays[name][fitted]) <= MAX_VALUE][:_ROWS_TO_JUDGE]
        if not len(rows):
            raise InputError(
                f"{name!r} has no value in any training row: its formula divides by zero, "
                "or reads a column that is missing"
            )
        if tolerance := _tolerance(formula, columns, arrays[name], rows):
            arrays[name] = _without_rounding_noise(arrays[name], rows, tolerance)
        derived[name] = replace(each, tolerance=tolerance)
    columns = Columns(arrays, columns.rows, for_checks=columns.for_checks)
    return replace(training, columns=columns, derived=derived)


def keep_used_features(learned: Learned, training: Training) -> Learned:
    """The rules with the derived features that they use, and room for the rounding of sums."""
    if not training.derived:
        return learned
    names = training.names
    used = {name for _, region in learned.regions for name in region.features(names)}
    kept = {name: each.feature for name, each in training.derived.items() if name in used}
    kept_names = (*training.given_names, *kept)
    regions = []
    for label, region in learned.regions:
        conditions = (_allow_rounding(each, training.derived) for each in region.conditions)
        regions.append((label, region.with_conditions(conditions).rearranged(names, kept_names)))
    return replace(learned, regions=regions, derived=tuple(kept.values()))


def _tolerance(formula: Formula, columns: Columns, values: Floats, rows: Positions) -> float:
    """How far rounding can move a sum that is exact in most rows, such as ``total - net - tax``."""
    if not (linear := linear_terms(formula)):
        return 0.0
    spread = max(abs(weight) * columns[name][rows].std() for name, weight in linear[0].items())
    if not spread > 0:
        return 0.0
    tolerance = float(f"1e{math.floor(math.log10(_ROUNDING * spread))}")
    exact = np.abs(values[rows] - np.median(values[rows])) <= tolerance / 2
    return tolerance if exact.mean() > 0.5 else 0.0


def _without_rounding_noise(values: Floats, rows: Positions, tolerance: float) -> Floats:
    usual = round_to_power(np.array(np.median(values[rows])), np.rint(np.log10(tolerance)))
    return np.where(np.abs(values - usual) <= tolerance, usual, values)


def _allow_rounding(condition: Condition, derived: Mapping[str, Derived]) -> Condition:
    """The learner saw an exact sum as a constant, but the rules will meet its rounding noise."""
    if not isinstance(condition, Interval) or condition.feature not in derived:
        return condition
    if not (tolerance := derived[condition.feature].tolerance):
        return condition
    places = -round(math.log10(tolerance))
    low, high = condition.low, condition.high
    if low is not None and not condition.low_is_limit:
        low = round(low - tolerance, places)
    if high is not None and not condition.high_is_limit:
        high = round(high + tolerance, places)
    return msgspec.structs.replace(condition, low=low, high=high)
