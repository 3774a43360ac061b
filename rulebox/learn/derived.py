"""Derived features for any learner: the user's formulas, and relations found between columns.

They reach the learner as ordinary number columns. Those that no rule uses are then dropped.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from rulebox.engine.columns import Columns
from rulebox.engine.evaluator import with_derived
from rulebox.learn.arrays import Floats, Mask, round_to_power
from rulebox.learn.relations import MOST_COLUMNS, Relation, find_relations
from rulebox.learn.screening import number_names
from rulebox.learn.training import Derived, Learned, Training
from rulebox.rules import (
    MAX_FEATURES,
    MAX_VALUE,
    Condition,
    Feature,
    Formula,
    InputError,
    Interval,
    derived_feature,
    formula_inputs,
    formula_text,
    linear_formula,
    linear_terms,
    parse_formula,
)

# A sum that varies by less than this share of its terms' spread varies only by rounding.
_ROUNDING = 1e-6
_ROWS_TO_JUDGE = 5_000


def parsed_formulas(derive: Any, columns: Columns) -> tuple[Feature, ...]:
    if derive is None:
        return ()
    if not isinstance(derive, Mapping) or not all(isinstance(n, str) and n.strip() for n in derive):
        raise InputError(
            f"derive maps names to formulas, such as {{'power': 'torque * rpm'}}, not {derive!r}"
        )
    if taken := [name for name in derive if name in columns.names]:
        raise InputError(f"there is a column {taken[0]!r} already; give its formula another name")
    numbers = number_names(columns)
    return tuple(derived_feature(n, parse_formula(text, numbers)) for n, text in derive.items())


def learn_with_derived(
    learn: Callable[[Training], Learned], training: Training, derive: Any, relations: bool
) -> Learned:
    features = parsed_formulas(derive, training.columns.select(training.given_names))
    if not features and not relations:
        return learn(training)
    if relations and len(number_names(training.columns)) > MOST_COLUMNS:
        raise InputError(f"relations are sought among {MOST_COLUMNS:,} number columns at most")
    found = dict(_named(find_relations(training), training, features)) if relations else {}
    features += tuple(found)
    extended = _extended(training, features, found)
    learned = learn(extended)

    names = extended.given_names
    used = {name for _, region in learned.regions for name in region.features(names)}
    kept = tuple(feature for feature in features if feature.name in used)
    kept_names = (*training.given_names, *(feature.name for feature in kept))
    regions = []
    for label, region in learned.regions:
        conditions = (_tolerant(each, extended.derived) for each in region.conditions)
        regions.append((label, region.with_conditions(conditions).rearranged(names, kept_names)))
    lasting = " that holds on later rows" * (training.times is not None)
    notes = [f"No linear relation between the columns was found{lasting}."] * (
        relations and not found
    )
    return replace(learned, regions=regions, derived=kept, notes=(*learned.notes, *notes))


def _named(
    relations: list[Relation], training: Training, given: tuple[Feature, ...]
) -> Iterator[tuple[Feature, Relation]]:
    taken = {*training.given_names, *(feature.name for feature in given)}
    for relation in relations[: max(0, MAX_FEATURES - len(taken))]:
        formula = linear_formula(relation.terms)
        if (name := formula_text(formula)) not in taken:
            yield derived_feature(name, formula), relation


def _extended(
    training: Training, features: tuple[Feature, ...], found: Mapping[Feature, Relation]
) -> Training:
    columns, normal = training.columns, training.codes < len(training.labels)
    arrays, derived = dict(with_derived(features, columns).arrays), {}
    for feature in features:
        assert feature.formula is not None
        values = arrays[feature.name]
        if not (np.abs(values[normal]) <= MAX_VALUE).any():
            raise InputError(
                f"{feature.name!r} has no value in any training row: its formula divides by zero, "
                "or reads a column that is missing"
            )
        tolerance, explains = _tolerance(feature.formula, columns, values, normal), None
        if relation := found.get(feature):
            explains = relation.column
            values[relation.rows] += relation.optimism
        if tolerance:
            values[:] = _without_rounding_noise(values, normal, tolerance)
        derived[feature.name] = Derived(formula_inputs(feature.formula), explains, tolerance)
    return replace(
        training,
        columns=Columns(arrays, columns.rows),
        given_names=(*training.given_names, *derived),
        derived=derived,
    )


def _tolerance(formula: Formula, columns: Columns, values: Floats, normal: Mask) -> float:
    """How far rounding can move a sum that is exact in most rows, such as ``total - net - tax``."""
    if not (linear := linear_terms(formula)):
        return 0.0
    rows = np.flatnonzero(normal & (np.abs(values) <= MAX_VALUE))[:_ROWS_TO_JUDGE]
    spread = max(abs(weight) * columns[name][rows].std() for name, weight in linear[0].items())
    if not spread > 0:
        return 0.0
    tolerance = float(f"1e{math.floor(math.log10(_ROUNDING * spread))}")
    exact = np.abs(values[rows] - np.median(values[rows])) <= tolerance / 2
    return tolerance if exact.mean() > 0.5 else 0.0


def _without_rounding_noise(values: Floats, normal: Mask, tolerance: float) -> Floats:
    usual = round_to_power(np.array(np.nanmedian(values[normal])), np.rint(np.log10(tolerance)))
    return np.where(np.abs(values - usual) <= tolerance, usual, values)


def _tolerant(condition: Condition, derived: Mapping[str, Derived]) -> Condition:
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
