"""Sums and products that give a column to its last digit, such as ``total = net + tax``."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations, permutations, product
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.stats import rankdata

from rulebox.learn.arrays import Floats
from rulebox.learn.checks.evidence import FEWEST_ROWS, MOST_OF_A_KIND, CheckTable, Judge
from rulebox.rules import (
    MAX_VALUE,
    Check,
    Equation,
    Formula,
    Operation,
    Where,
    calculate,
    formula_inputs,
)
from rulebox.rules.formula import formula_parts

_MOST_NUMBERS, _MOST_TARGETS_IN_A_GROUP = 500, 8
# An equation is sought within categories if the other columns leave no more of the variance.
_WORTH_GROUPS = 0.8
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
# Terms with a coefficient that is not plain.
_MOST_RATES = 3
# The most digits of a coefficient, and of the constant.
_MOST_DIGITS, _MOST_IN_THE_CONSTANT = 5, 7
# Each term must take away this share of what is left.
_LEAST_GAIN = 0.05


class _Question(NamedTuple):
    """A column to find an equation for, ``without`` some of the others."""

    target: str
    without: frozenset[str]


def find_equations(judge: Judge) -> None:
    table = judge.table
    if len(table.numbers) > _MOST_NUMBERS or all(d is None for d in table.decimals.values()):
        return
    targets = [n for n in table.numbers if n not in table.levels or len(table.levels[n]) >= 20]
    unexplained: dict[_Question, float] = {}
    narrower: list[Equation] = []
    waiting: list[Equation] = []
    # Once total = net + tax is known, tax is sought again without total, and without net.
    while len(judge.kept) < 2 * MOST_OF_A_KIND:
        for question in (q for q in _list_questions(judge, targets) if q not in unexplained):
            equation, unexplained[question] = _fit_equation(table, question, None)
            if equation is not None:
                # One that is a whole digit out may be an echo of two exact ones.
                is_tight = equation.tolerance < 10.0**-equation.decimals
                is_ready = is_tight and table.holds(equation, table.proposing)
                (waiting if is_ready else narrower).append(equation)
        waiting.sort(key=partial(_plainness, table))
        while waiting and not judge.offer(waiting[0]):
            del waiting[0]
        if not waiting:
            break
        del waiting[0]
    likely = [q for q in _list_questions(judge, targets) if unexplained.get(q, 1) <= _WORTH_GROUPS]
    likely = sorted(likely, key=unexplained.__getitem__)[:_MOST_TARGETS_IN_A_GROUP]
    for where, question in product(judge.list_groups(), likely):
        equation, _ = _fit_equation(table, question, where)
        narrower += [equation] if equation else []
    narrower = sorted(set(narrower), key=partial(_plainness, table))
    forms = [form for equation in narrower for form in _within(judge, equation)]
    for form in sorted(forms, key=table.count_kept, reverse=True)[: 10 * MOST_OF_A_KIND]:
        judge.offer(form)
    _find_sums_without_a_part(judge)


def _within(judge: Judge, equation: Equation) -> list[Check]:
    """The equation, or else its forms for the widest categories that keep it."""
    if judge.table.holds(equation, judge.table.proposing):
        return [equation]
    forms = [check for _, check in judge.narrow(equation)]
    return sorted(forms, key=judge.table.count_kept, reverse=True)[:1]


def _find_sums_without_a_part(judge: Judge) -> None:
    """A part such as a discount is often left empty for none, and the sum then holds too."""
    table = judge.table
    for known in [check for check in judge.kept if isinstance(check, Equation)]:
        for part in known.inputs if known.where is None else ():
            if np.isnan(table.values[part][table.proposing]).sum() >= FEWEST_ROWS / 2:
                equation, _ = _fit_equation(
                    table, _Question(known.column, frozenset()), Where(part)
                )
                if equation:
                    judge.offer(replace(equation, where=Where(part)))


def _list_questions(judge: Judge, targets: Sequence[str]) -> list[_Question]:
    """Each target, without the largest or second largest part of each equation that has it."""
    equations = [c for c in judge.kept if isinstance(c, Equation) and c.where is None]
    size = partial(_size, judge.table)
    parts = [sorted(each.columns, key=size, reverse=True) for each in equations]
    questions = []
    for target, rank in product(targets, (0, 1)):
        others = [[name for name in each if name != target] for each in parts if target in each]
        without = frozenset(names[min(rank, len(names) - 1)] for names in others)
        questions.append(_Question(target, without))
    return list(dict.fromkeys(questions))


def _size(table: CheckTable, name: str) -> float:
    return float(np.nanmedian(np.abs(table.values[name])))


def _fit_equation(
    table: CheckTable, question: _Question, where: Where | None
) -> tuple[Equation | None, float]:
    target, without = question
    inputs = [name for name in table.numbers if name != target and name not in without]
    # Numbers with few values are many in some tables, and seldom choose between products.
    products = where is None or not where.values or where.column not in table.decimals
    usable = table.under(where) & (np.abs(table.values[target]) <= MAX_VALUE)
    rows = np.flatnonzero(usable[table.proposing])
    values = table.values[target][rows]
    if not inputs or len(np.unique(values)) < 10:
        return None, 1.0
    decimals = table.decimals[target]
    if decimals is None:
        decimals = 5 - math.floor(math.log10(np.median(np.abs(values[values != 0]))))
    columns = {name: table.values[name][rows] for name in (target, *inputs)}
    step = 10.0 ** -min(decimals, 30)
    equation, unexplained = _fit_to_last_digit(columns, target, step, products=products)
    is_entered = equation and any(table.decimals[name] is not None for name in equation.columns)
    return equation if is_entered else None, unexplained


def _plainness(table: CheckTable, equation: Equation) -> tuple[Any, ...]:
    """Of the forms of one equation, a person writes the total as the sum of its parts."""
    parts = list(formula_parts(equation.formula))
    signs = [part.op for part in parts if isinstance(part, Operation)]
    digits = sum(len(f"{part:g}".strip("0.")) for part in parts if isinstance(part, float))
    minuses = signs.count("-") + signs.count("/") * (100.0 not in parts)
    length = digits, signs.count("*"), len(signs)
    return minuses, *length, -_size(table, equation.column), equation.sentence


def _fit_to_last_digit(
    table: Mapping[str, Floats], target: str, step: float, *, products: bool
) -> tuple[Equation | None, float]:
    """A short sum of the other columns, or of their products, that most rows keep exactly.

    ``step`` is the unit of the target's last digit. A missing input counts as zero here. Also
    gives the share of the target's variance that a plain sum of the others leaves.
    """
    table = {name: np.where(np.abs(v) <= MAX_VALUE, v, 0.0) for name, v in table.items()}
    head = {name: values[:_ROWS_TO_SEARCH] for name, values in table.items()}
    terms: list[Formula] = [name for name in table if name != target]
    found, unexplained = _fit_exactly(head, target, step, terms)
    if found is None and products and unexplained <= _WORTH_PRODUCTS:
        found, _ = _fit_exactly(head, target, step, terms + _list_products(head, target))
    if found is None:
        return None, unexplained
    found = _add_rare_parts(table, target, step, found)
    if not _is_a_tariff_or_a_sum(found, table, step):
        return None, unexplained
    formula = _as_formula(found, table)
    with np.errstate(all="ignore"):
        errors = np.abs(table[target] - calculate(formula, table)) / step
    # A sum is exact, a rounded product is half a step out, and one of rounded parts a whole step.
    exact, rounded, loose = ((errors <= most).mean() for most in (0.01, 0.51, 1.5))
    steps, least_spread = (0.5, 3) if exact >= 0.9 * rounded else (0.51, 30)
    if loose > rounded + _LOOSER_GAIN:
        if not set(map(abs, found.values())) <= _PLAIN:
            return None, unexplained
        steps, least_spread = 1.5, 100
    if table[target].std() < least_spread * step:
        return None, unexplained
    tolerance = float(f"{steps * step:.3g}")
    return Equation(column=target, formula=formula, tolerance=tolerance), unexplained


def _is_a_tariff_or_a_sum(
    found: Mapping[Formula, float], table: Mapping[str, Floats], step: float
) -> bool:
    """A regression can fit two smooth readings to their last digit too, with many small terms."""
    rates = {term: c for term, c in found.items() if term != _ONE and abs(c) not in _PLAIN}
    with np.errstate(all="ignore"):
        spreads = [np.std(c * calculate(term, table)) for term, c in rates.items()]
    has_small_terms = any(spread < _LEAST_TERM * step for spread in spreads)
    return bool(found.keys() - {_ONE}) and len(rates) <= _MOST_RATES and not has_small_terms


def _list_products(table: Mapping[str, Floats], target: str) -> list[Formula]:
    """Products and quotients of the columns that go most with the target, and of rates."""
    ranks = rankdata(list(table.values()), axis=1)
    ranks -= ranks.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(ranks, axis=1)
    likeness = np.abs(ranks @ ranks[list(table).index(target)]) / np.maximum(lengths, 1e-9)
    ranked = [list(table)[at] for at in np.argsort(-likeness, kind="stable") if lengths[at]]
    ranked = [name for name in ranked if name != target]
    ends = dict(zip(table, np.quantile(list(table.values()), [0.02, 0.98], axis=1).T, strict=True))
    rates = [name for name in ranked if _could_be_rate(table[name], *ends[name])][:_LEADING]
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


def _could_be_rate(values: Floats, low: float, high: float) -> bool:
    """Nearly all of the values lie from ``low`` to ``high``."""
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
        design -= np.einsum("i,j->ij", axis, axis @ design)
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
        digits = range(1, 1 + (_MOST_IN_THE_CONSTANT if term == _ONE else _MOST_DIGITS))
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
