"""Notice rows that a converted model cannot have been meant for, such as unscaled ones.

A file does not say that its model was fitted behind a scaler that was saved apart. But its splits
show what size of numbers it knows. Drift moves rows by a few times their spread, and a broken
sensor spoils one column. Only rows in other units lie far off and miss the splits of most columns.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from rulebox.convert.converters import FOREIGN_METHODS
from rulebox.convert.lightgbm import GUESSED_CATEGORIES
from rulebox.engine.columns import Columns, columns_for, is_missing
from rulebox.rules import MAX_VALUE, Floats, InputError, Interval, Linear, RuleSet, Scoring, listed

_FEWEST_ROWS, _MOST_ROWS = 5, 2_000
# How far off rows must lie, in widths of the known range: for a model that could have been fitted
# on scaled columns, and for any other. A detector is made to meet far rows, so it allows more.
_FAR_IF_SCALED, _FAR, _MORE_FOR_A_DETECTOR = 1.0, 10.0, 3.0
_LARGEST_SCALED = 10.0
# Ordinary rows span nearly all of a column's splits.
_FEW_SPLITS = 0.4
# Log odds past this leave no doubt in a float.
_CERTAIN = 30.0
# A regressor's values may be of any size, so it needs two signs: values this many times the size of
# its weights, and terms that differ more in size than the weights do, by this many powers of ten.
_FAR_FOR_A_REGRESSOR, _MORE_UNEVEN = 3.0, 0.2
_AS_IS = "If the rows are right as they are, add --as-is (as_is=True in Python)"


def check_rows(rules: RuleSet, X: Any, as_is: bool) -> None:
    """`refuse_rows_outside`, for a caller's table. Columns have been through a reader already."""
    is_given = X is not None and not isinstance(X, Columns)
    if is_given and not as_is and rules.provenance.method in FOREIGN_METHODS:
        refuse_rows_outside(rules, columns_for(rules, X))


def refuse_rows_outside(rules: RuleSet, columns: Columns) -> None:
    """Stop if the rows plainly lie outside all that another library's model knows."""
    if rules.provenance.method not in FOREIGN_METHODS or columns.rows < _FEWEST_ROWS:
        return
    columns = columns.take(slice(None, None, columns.rows // _MOST_ROWS + 1))
    if misread := _against_the_guess(rules, columns):
        raise InputError(
            "LightGBM does not record which columns were pandas categories, and these rows show "
            f"that {misread!r} was taken for the wrong one. Give the model's own file, and name "
            f"them with --pandas-categories A,B (pandas_categories= in Python). {_AS_IS}"
        )
    if rules.scoring and any(isinstance(term, Linear) for term in rules.scoring.terms):
        cause = _beyond_the_weights(rules.scoring, columns)
    else:
        cause = _beyond_the_splits(rules, columns)
    if cause:
        raise InputError(
            f"these rows lie outside all that the model knows: {cause}. If it was fitted on scaled "
            "columns, give the model's own file, and the scaler's with --before FILE (before= in "
            f"Python). {_AS_IS}"
        )


def _against_the_guess(rules: RuleSet, columns: Columns) -> str | None:
    """A column whose values are not its supposed categories, but mere codes or another's."""
    guesses: dict[str, list[Any]] = {}
    stored = rules.provenance.parameters.get(GUESSED_CATEGORIES)
    for guess in stored if isinstance(stored, list) else ():
        match guess:
            case [int(at), list(categories)] if 0 <= at < len(rules.column_features):
                guesses[rules.column_features[at].name] = categories
    for name in guesses.keys() & columns.arrays.keys():
        values = set(columns[name][~is_missing(columns[name])].tolist())
        readings = [guesses[name], [*range(len(guesses[name]))], *guesses.values()]
        fits, *others_fit = (all(value in each for value in values) for each in readings)
        if not fits and any(others_fit):
            return name
    return None


def _beyond_the_splits(rules: RuleSet, columns: Columns) -> str | None:
    finite = {
        name: column[np.abs(column) <= MAX_VALUE]
        for name, column in columns.arrays.items()
        if column.dtype != object
    }
    numbers = {name: values for name, values in finite.items() if len(values) >= _FEWEST_ROWS}
    found: dict[str, set[float]] = defaultdict(set)
    for condition in rules.conditions:
        if isinstance(condition, Interval) and condition.feature in numbers:
            found[condition.feature].update(end for end in condition.span if abs(end) < 1e30)
    splits = {name: np.array([*bounds]) for name, bounds in found.items() if bounds}
    if not splits:
        return None
    # Scaled columns share one range. Columns in their own units make a wide one together.
    ranges = np.array([np.quantile(bounds, [0.1, 0.9]) for bounds in splits.values()])
    low, high = float(ranges.min()), float(ranges.max())
    # A few splits understate the range, which is about 3 once standardised, and 1 if from 0 up.
    size = max(abs(low), abs(high), 3.0 if low < 0 else 1.0)
    reach = max(high - low, size) * (_FAR_IF_SCALED if size <= _LARGEST_SCALED else _FAR)
    if rules.provenance.task == "one-class":
        reach *= _MORE_FOR_A_DETECTOR
    far, missed = [], 0
    for name, bounds in splits.items():
        least, lower, upper, most = np.quantile(numbers[name], [0.01, 0.25, 0.75, 0.99])
        missed += bool(np.mean((least <= bounds) & (bounds <= most)) < _FEW_SPLITS)
        is_stuck = least == most
        if (lower > high + reach or upper < low - reach) and not is_stuck:
            far.append(name)
    # Shares and flags look the same scaled or not, so with several columns far off, half will do.
    if not far or 2 * missed + (len(far) > 1) <= len(splits):
        return None
    return (
        f"it splits between about {low:.3g} and {high:.3g}, and most values of {listed(far)} are "
        f"far from there, such as {np.median(numbers[far[0]]):.4g}"
    )


def _beyond_the_weights(scoring: Scoring, columns: Columns) -> str | None:
    """On scaled columns, a plane's score is about as large as its weights and its constant."""
    for each in scoring.sums:
        terms = [term for term in each.terms if isinstance(term, Linear)]
        # A spread comes from a scaler, so this model has its own.
        if not terms or any(term.spread is not None for term in terms):
            continue
        weights = np.array([term.weight for term in terms])
        offsets = np.column_stack([columns[term.feature] - term.origin for term in terms])
        added = weights * np.where(np.abs(offsets) <= MAX_VALUE, offsets, 0.0)
        lower, typical, upper = np.quantile(each.base + added.sum(axis=1), [0.05, 0.5, 0.95])
        size = float(np.linalg.norm(weights)) + abs(each.base)
        reach = max(_CERTAIN, 10 * size)
        if scoring.regression:
            reach = _FAR_FOR_A_REGRESSOR * size if _is_uneven(weights, added) else np.inf
        most = int(np.abs(np.median(added, axis=0)).argmax())
        is_stuck = np.ptp(np.quantile(added[:, most], [0.05, 0.95])) == 0
        if (lower > reach or upper < -reach) and not is_stuck:
            return f"a typical row scores {typical:.4g}, most of all for {terms[most].feature!r}"
    return None


def _is_uneven(weights: Floats, added: Floats) -> bool:
    """Weights fitted on columns in their own units make up for those, and so even out the terms."""
    spreads = added.std(axis=0)
    if not (varies := np.ptp(added, axis=0) > 0).any():
        return False
    of_terms, of_weights = np.log10([spreads[varies], np.abs(weights[varies])]).std(axis=1)
    return bool(of_terms > of_weights + _MORE_UNEVEN)
