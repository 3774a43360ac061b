"""Relations between number columns: ``pressure - 0.82 * flow``, and exact ones for checks.

That combinations of low variance make the best constraints is from Fariha et al., "Conformance
Constraint Discovery" (2021).
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice, permutations
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from rulebox.learn.arrays import Floats, Mask, Positions, round_significant, spread_out
from rulebox.learn.folds import Fold, later_folds
from rulebox.learn.kmeans import cell_means
from rulebox.learn.screening import wild_rows
from rulebox.learn.training import Training, number_names
from rulebox.rules import MAX_VALUE, Formula, Operation, calculate, formula_inputs

_MOST_INPUTS = 3
_MOST_DIGITS = 4
# A regression may leave this share of its column's variance at most.
_MOST_UNEXPLAINED = 0.75
# Each input must take away this share of what is left, and rounding may add this share back.
_LEAST_GAIN, _ROUNDING_LOSS = 0.05, 0.02
# Added to each unit variance, so that columns which copy each other can be told apart.
_RIDGE = 1e-9

# An exact formula is sought on so many rows, and then on these shares of them that fit best.
_ROWS_TO_SEARCH, _SHARES_KEPT = 300, (0.9, 0.8, 0.7, 0.7, 0.7)
# A column is given up where a fit leaves more than this share of its variance.
_WORTH_TRIMMING, _WORTH_PRODUCTS = 0.2, 0.6
_MOST_TERMS, _LEADING = 12, 5
# Mean squares of the error, in units of the last digit. Rounding once gives 1/12.
_EXACT, _ROUNDED = 0.002, 0.36
_LOOSER_GAIN = 0.025
# The coefficients of a part and of a percentage. Any other term must span so many last digits.
_PLAIN, _LEAST_TERM = {1.0, 0.01}, 20
# The term whose coefficient is the constant.
_ONE: Formula = 1.0

MOST_COLUMNS = 1_000
_MOST_RELATIONS = 100
_FEWEST_ROWS, _MOST_ROWS = 20, 10_000
# Columns are left out, the emptiest first, until this share of the rows is complete.
_LEAST_COMPLETE = 0.5


class Regression(NamedTuple):
    """The residual is the sum of ``columns`` times ``coefficients``, of which the first is 1."""

    columns: list[int]
    coefficients: Floats
    unexplained: float


def short_regressions(centred: Floats, explainable: Mask) -> Iterator[Regression]:
    """The tightest first. A column once explained is no input again, so none repeats another."""
    spreads = centred.std(axis=0)
    scaled = centred / spreads
    correlations = scaled.T @ scaled / len(scaled) + _RIDGE * np.eye(len(spreads))
    # The best of many inputs explains something by chance, the more so in few rows.
    chance = math.log(len(scaled) * len(spreads) ** 2) / len(scaled)
    least_gain = max(_LEAST_GAIN, 1 - math.exp(-chance))
    free = np.ones(len(spreads), dtype=bool)
    best = {
        at: _forward_selection(correlations, at, free, least_gain)
        for at in np.flatnonzero(explainable).tolist()
    }
    while best:
        # Two columns explain each other equally well, and rounding must not pick between them.
        target = min(best, key=lambda at: round(math.log(best[at][0]), 4))
        unexplained, inputs = best.pop(target)
        if unexplained > _MOST_UNEXPLAINED:
            return
        slopes = np.linalg.solve(correlations[np.ix_(inputs, inputs)], correlations[inputs, target])
        columns = [target, *inputs]
        exact = np.r_[1.0, -slopes] * spreads[target] / spreads[columns]
        yield Regression(columns, _few_digits(exact, centred[:, columns]), unexplained)
        free[target] = False
        for at in [at for at, (_, used) in best.items() if target in used]:
            best[at] = _forward_selection(correlations, at, free, least_gain)


def _forward_selection(
    correlations: Floats, target: int, free: Mask, least_gain: float
) -> tuple[float, list[int]]:
    """Add the most useful input while one helps. Gives the variance left, and the inputs."""
    variances, shared = correlations.diagonal().copy(), correlations[target].copy()
    allowed = free & (np.arange(len(free)) != target)
    inputs: list[int] = []
    factors: list[Floats] = []
    while len(inputs) < _MOST_INPUTS:
        gains = np.where(allowed, shared**2 / np.maximum(variances, _RIDGE), 0.0)
        if (gain := gains.max()) < max(least_gain * variances[target], 10 * _RIDGE):
            break
        chosen = int(np.argmax(gains >= gain * (1 - _RIDGE)))
        # One step of a Cholesky factorisation takes the chosen column out of all the others.
        factor = correlations[chosen] - sum(earlier * earlier[chosen] for earlier in factors)
        factors.append(factor / math.sqrt(factor[chosen]))
        variances -= factors[-1] ** 2
        shared -= factors[-1] * factors[-1][target]
        allowed[chosen] = False
        inputs.append(chosen)
    return max(float(variances[target]), _RIDGE), inputs


def _few_digits(coefficients: Floats, centred: Floats) -> Floats:
    allowed = (1 + _ROUNDING_LOSS) * (centred @ coefficients).var() + _RIDGE * centred[:, 0].var()
    for digits in range(1, _MOST_DIGITS):
        if (centred @ (short := round_significant(coefficients, digits))).var() <= allowed:
            return short
    return round_significant(coefficients, _MOST_DIGITS)


def find_relations(training: Training) -> list[dict[str, float]]:
    """Columns with their coefficients, whose sum hardly varies within a class. The tightest first.

    The first column of each is the one explained, and has coefficient 1. Known outliers and wild
    rows take no part.
    """
    rows, names, values = _complete_sample(training)
    classes = np.unique(training.codes[rows], return_inverse=True)[1]
    if len(rows) - classes.max(initial=0) < _FEWEST_ROWS:
        return []
    centred = values - cell_means(values, classes)[classes]
    varies = centred.std(axis=0) > 1e-12 * np.abs(values).max(axis=0)
    names = [name for name, kept in zip(names, varies, strict=True) if kept]
    values, centred = values[:, varies], centred[:, varies]
    # A flag can shift a relation, but a band round a flag itself would read as nonsense.
    measured = ((values > values.min(axis=0)) & (values < values.max(axis=0))).any(axis=0)
    fits = islice(short_regressions(centred, measured), _MOST_RELATIONS)
    times = None if training.times is None else training.times[rows]
    later = [] if times is None else later_folds(times, classes)
    return [
        {names[at]: float(c) for at, c in zip(fit.columns, fit.coefficients, strict=True)}
        for fit in fits
        if not later or _holds_later(centred[:, fit.columns], later)
    ]


def _complete_sample(training: Training) -> tuple[Positions, list[str], Floats]:
    rows = spread_out(np.flatnonzero(training.is_normal), _MOST_ROWS)
    numbers = [name for name in number_names(training.columns) if name not in training.derived]
    table = training.columns.select(numbers).take(rows)
    ordinary = ~wild_rows(table, training.codes[rows])
    rows, values = rows[ordinary], table.numbers()[ordinary]
    present = np.abs(values) <= MAX_VALUE
    fullest = np.argsort(-present.sum(axis=0), kind="stable")
    complete_so_far = np.logical_and.accumulate(present[:, fullest], axis=1).sum(axis=0)
    kept = np.sort(fullest[complete_so_far >= _LEAST_COMPLETE * len(rows)])
    complete = present[:, kept].all(axis=1)
    return rows[complete], [table.names[at] for at in kept], values[np.ix_(complete, kept)]


def _holds_later(values: Floats, folds: list[Fold]) -> bool:
    """Whether the others predict the first column in later blocks better than its mean does."""
    scaled, errors, alone = values.T / values.std(axis=0)[:, None], 0.0, 0.0
    for train, held in folds:
        before, after = scaled.take(train, axis=1), scaled.take(held, axis=1)
        mean = before.mean(axis=1, keepdims=True)
        before, after = before - mean, after - mean
        products = before[1:] @ before.T
        slopes = np.linalg.lstsq(products[:, 1:], products[:, 0], rcond=1e-14)[0]
        errors += np.square(after[0] - slopes @ after[1:]).sum()
        alone += np.square(after[0]).sum()
    return errors < _MOST_UNEXPLAINED * alone


class ExactFit(NamedTuple):
    """A formula that gives a column to its last digit, if one was found.

    ``unexplained`` is the share of the column's variance that a plain sum of the others leaves.
    """

    formula: Formula | None
    tolerance: float
    unexplained: float


def find_exact_formula(
    table: Mapping[str, Floats], target: str, step: float, *, products: bool
) -> ExactFit:
    """A short sum of the other columns, or of their products, that most rows keep exactly.

    ``step`` is the unit of the target's last digit. A missing input counts as zero here.
    """
    table = {name: np.where(np.abs(v) <= MAX_VALUE, v, 0.0) for name, v in table.items()}
    head = {name: values[:_ROWS_TO_SEARCH] for name, values in table.items()}
    terms: list[Formula] = [name for name in table if name != target]
    found, unexplained = _fit_exactly(head, target, step, terms)
    if found is None and products and unexplained <= _WORTH_PRODUCTS:
        found, _ = _fit_exactly(head, target, step, terms + _list_products(head, target))
    if found is None:
        return ExactFit(None, 0.0, unexplained)
    found = _add_rare_parts(table, target, step, found)
    if not _is_a_tariff_or_a_sum(found, table, step):
        return ExactFit(None, 0.0, unexplained)
    formula = _as_formula(found, table)
    with np.errstate(all="ignore"):
        errors = np.abs(table[target] - calculate(formula, table)) / step
    # A sum is exact, a rounded product is half a step out, and one of rounded parts a whole step.
    exact, rounded, loose = ((errors <= most).mean() for most in (0.01, 0.51, 1.5))
    steps, least_spread = (0.5, 3) if exact >= 0.9 * rounded else (0.51, 30)
    if loose > rounded + _LOOSER_GAIN:
        if not set(map(abs, found.values())) <= _PLAIN:
            return ExactFit(None, 0.0, unexplained)
        steps, least_spread = 1.5, 100
    if table[target].std() < least_spread * step:
        return ExactFit(None, 0.0, unexplained)
    return ExactFit(formula, float(f"{steps * step:.3g}"), unexplained)


def _is_a_tariff_or_a_sum(
    found: Mapping[Formula, float], table: Mapping[str, Floats], step: float
) -> bool:
    """A regression can fit two smooth readings to their last digit too, with many small terms."""
    rates = {term: c for term, c in found.items() if term != _ONE and abs(c) not in _PLAIN}
    with np.errstate(all="ignore"):
        spreads = [np.std(c * calculate(term, table)) for term, c in rates.items()]
    has_small_terms = any(spread < _LEAST_TERM * step for spread in spreads)
    return bool(found.keys() - {_ONE}) and len(rates) <= _MOST_INPUTS and not has_small_terms


def _list_products(table: Mapping[str, Floats], target: str) -> list[Formula]:
    """Products and quotients of the columns that go most with the target, and of rates."""
    ranks = rankdata(list(table.values()), axis=1)
    ranks -= ranks.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(ranks, axis=1)
    likeness = np.abs(ranks @ ranks[list(table).index(target)]) / np.maximum(lengths, 1e-9)
    ranked = [list(table)[at] for at in np.argsort(-likeness, kind="stable") if lengths[at]]
    ranked = [name for name in ranked if name != target]
    rates = [name for name in ranked if _could_be_rate(table[name])][:_LEADING]
    # The rate goes last, as in qty * price * discount.
    factors = list(dict.fromkeys([*ranked[: 2 * _LEADING], *rates]))
    factors.sort(key=lambda name: (name in rates, -table[name].mean()))
    leading = [name for name in factors if name in ranked[:_LEADING]]
    products: list[Formula] = [Operation("*", *pair) for pair in combinations(factors, 2)]
    products += [Operation("/", *pair) for pair in permutations(leading, 2)]
    for *pair, last in combinations(factors, 3):
        if last in rates and len({*pair, last}.intersection(leading)) >= 2:
            products.append(Operation("*", Operation("*", *pair), last))
    return products


def _could_be_rate(values: Floats) -> bool:
    low, high = np.quantile(values, [0.02, 0.98])
    return bool(low >= 0 and (high <= 1 or (high <= 100 and len(np.unique(values)) <= 30)))


def _fit_exactly(
    table: Mapping[str, Floats], target: str, step: float, terms: Sequence[Formula]
) -> tuple[dict[Formula, float] | None, float]:
    """Each term's short coefficient, by least squares on ever fewer of the best fitting rows."""
    sizes = np.abs(np.array(list(table.values())))
    usual = np.quantile(sizes, 0.9, axis=1, keepdims=True)
    usual = np.where(usual > 0, usual, np.maximum(sizes.max(axis=1, keepdims=True), 1.0))
    # An exact relation holds at any weight, and a huge row must not get a term of its own.
    weights = 1 / np.maximum((sizes / usual).max(axis=0), 1.0)
    with np.errstate(all="ignore"):
        design = np.array([np.ones(len(weights)), *(calculate(term, table) for term in terms)]).T
    design = np.where(np.abs(design) <= MAX_VALUE, design, 0.0) * weights[:, None]
    goal = table[target] * weights
    # Of two terms that fit alike, the one with fewer factors wins.
    merits = np.array([1.0, *(0.999 ** len(formula_inputs(term)) for term in terms)])
    kept, unexplained = np.arange(len(goal)), 1.0
    for attempt, share in enumerate(_SHARES_KEPT):
        unit = float(np.square(weights[kept] * step).sum())
        chosen = _choose_terms(design[kept], goal[kept], merits, _EXACT * unit)
        coefficients, left = _solve(design[:, chosen][kept], goal[kept])
        unexplained = left / (_solve(design[kept, :1], goal[kept])[1] or 1.0)
        if left <= _ROUNDED * unit and chosen[1:]:
            most = _EXACT * unit if left <= _EXACT * unit else min(_ROUNDED * unit, 1.5 * left)
            names = [_ONE, *terms]
            parts = {names[at]: design[kept, at] for at in reversed(chosen)}
            return _shorten(parts, goal[kept], most), unexplained
        if not chosen[1:] or (attempt and unexplained > _WORTH_TRIMMING):
            return None, unexplained if chosen[1:] else 1.0
        errors = np.abs(goal - design[:, chosen] @ coefficients)
        kept = np.argsort(errors, kind="stable")[: math.ceil(share * len(goal))]
    return None, unexplained


def _choose_terms(design: Floats, goal: Floats, merits: Floats, enough: float) -> list[int]:
    """Forward selection, from the constant in the first column."""
    design, goal, chosen = design.copy(), goal.copy(), [0]
    least = 1e-16 * np.einsum("ij,ij->j", design, design)
    while True:
        axis = design[:, chosen[-1]] / np.linalg.norm(design[:, chosen[-1]])
        goal -= axis * (axis @ goal)
        design -= np.outer(axis, axis @ design)
        lengths, left = np.einsum("ij,ij->j", design, design), goal @ goal
        gains = np.square(goal @ design) * merits / np.where(lengths > least, lengths, np.inf)
        is_full = len(chosen) > min(_MOST_TERMS, len(goal) // 4)
        if left <= enough or is_full or gains.max() < _LEAST_GAIN * left:
            return chosen
        chosen.append(int(gains.argmax()))


def _solve(design: Floats, goal: Floats) -> tuple[Floats, float]:
    """The coefficients of least squares, and the sum of squares that they leave."""
    scales = np.linalg.norm(design, axis=0)
    coefficients = np.linalg.lstsq(design / scales, goal)[0] / scales
    return coefficients, float(np.square(goal - design @ coefficients).sum())


def _shorten(
    parts: dict[Formula, Floats], goal: Floats, most: float
) -> dict[Formula, float] | None:
    """Drop the terms that are not needed, and round the others. None if one is no short number."""

    def solve(terms: Sequence[Formula], goal: Floats) -> tuple[Floats, float]:
        return _solve(np.reshape([parts[term] for term in terms], (-1, len(goal))).T, goal)

    needed = list(parts)
    for term in parts:
        if solve(others := [each for each in needed if each != term], goal)[1] <= most:
            needed = others
    found = {}
    for at, term in enumerate(needed):
        exact = solve(needed[at:], goal)[0][0]
        digits = range(1, _MOST_DIGITS + (4 if term == _ONE else 2))
        for short in (float(f"{exact:.{count}g}") for count in digits):
            if solve(needed[at + 1 :], goal - short * parts[term])[1] <= most:
                break
        else:
            return None
        found[term], goal = short, goal - short * parts[term]
    return found if all(1e-12 < abs(short) < 1e12 for short in found.values()) else None


def _add_rare_parts(
    table: Mapping[str, Floats], target: str, step: float, found: dict[Formula, float]
) -> dict[Formula, float]:
    """Add or subtract columns that hardly vary, such as tolls, whose rows were trimmed as wrong."""
    names = [name for name in table if name != target]
    moves = np.array([table[name] for name in names])
    moves = np.concatenate([moves, -moves])
    found = dict(found)
    constant = found.pop(_ONE, 0.0)
    with np.errstate(all="ignore"):
        left = table[target] - sum(c * calculate(term, table) for term, c in found.items())
    left = np.where(np.isfinite(left), left, MAX_VALUE)
    for _ in range(_MOST_TERMS):
        tried = left - moves
        # A column that is nearly always the same may have passed for part of the constant.
        constants = np.round(np.median(tried, axis=1) / step) * step
        hits = (np.abs(tried - constants[:, None]) <= 0.51 * step).sum(axis=1)
        gains = hits - np.count_nonzero(np.abs(left - constant) <= 0.51 * step)
        gains += 2 * ((constants == 0) & (constant != 0))
        if gains[best := int(gains.argmax())] < 2:
            break
        name, sign = names[best % len(names)], 1.0 if best < len(names) else -1.0
        found[name] = found.get(name, 0.0) + sign
        left, constant = tried[best], float(f"{constants[best]:.12g}")
    return {term: c for term, c in (found | {_ONE: constant}).items() if c}


def _as_formula(found: Mapping[Formula, float], table: Mapping[str, Floats]) -> Formula:
    """The largest terms come first, then those that are subtracted, and last the constant."""

    def place(term: Formula) -> tuple[bool, bool, float]:
        with np.errstate(all="ignore"):
            sizes = np.nan_to_num(np.abs(found[term] * calculate(term, table)), posinf=0.0)
        return found[term] < 0, term == _ONE, -float(np.mean(sizes))

    def scaled(term: Formula, factor: float) -> Formula:
        if term == _ONE:
            return factor
        if factor == 0.01:
            return Operation("/", term, 100.0)
        return term if factor == 1 else Operation("*", term, factor)

    first, *others = sorted(found, key=place)
    formula = scaled(first, found[first])
    for term in others:
        formula = Operation(
            "-" if found[term] < 0 else "+", formula, scaled(term, abs(found[term]))
        )
    return formula
