"""Find the checks that a person would write on a business table.

Half of the rows propose a check. It is kept if the other half keeps it too, where shuffled rows
would not, and if no earlier check says the same. The rows that break checks count against the
coverage. A table of numbers alone, with no equation in cents, is taken to hold measurements, and
gets nothing but its equations and its sets of values.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.special import pdtr

from rulebox.engine import expression as ex
from rulebox.engine.checks import LISTED_SLACK, lower_holds, lower_where
from rulebox.engine.columns import Columns
from rulebox.engine.interpreter import Block, Layout
from rulebox.learn.arrays import Floats, Mask, Positions
from rulebox.learn.calibration import most_coverage
from rulebox.learn.parameters import Settings
from rulebox.learn.relations import find_exact_formula
from rulebox.learn.screening import FEW_CODES, MOST_KEYS, find_originals
from rulebox.learn.training import Training
from rulebox.measure.statistics import row_hashes
from rulebox.rules import (
    DAY,
    MAX_VALUE,
    Check,
    DateOrder,
    Equation,
    Lookup,
    OneOf,
    Operation,
    Present,
    Sign,
    Value,
    Where,
    calculate,
    counted,
)
from rulebox.rules.formula import formula_parts

_FEWEST_ROWS, _MOST_ROWS, _MOST_IN_A_HALF = 40, 20_000, 3_000
_MOST_DECIMALS = 4
# A few bad rows are this share at most. With more, the claim is a tendency and no check.
_FEW_BAD = 0.025
# Shuffled rows must break a check this many times as often, and beyond this doubt.
_CONTRAST, _DOUBT, _SHUFFLES = 20, 1e-5, 3
# At this contrast, the rows that break it are errors beyond much doubt.
_STARK_CONTRAST = 50
# To be worth a test, a proposal must spare this many breaks that chance would give.
_LEAST_CHANCE = 8
# A check says something new if this share of the rows that break it keep all earlier checks.
_LEAST_NEW = 0.2
# These bound the search, and the length of the list.
_MOST_NUMBERS, _MOST_DATES, _MOST_CHOOSERS, _MOST_GROUPS = 500, 12, 30, 24
_MOST_LEVELS, _MOST_TARGETS_IN_A_GROUP, _MOST_OF_A_KIND = 30, 8, 15
# An equation is sought within categories if the other columns leave no more of the variance.
_WORTH_GROUPS = 0.8


@dataclass(frozen=True)
class FoundChecks:
    """``broken`` marks the training rows that break a check, or would if they had been held out."""

    checks: tuple[Check, ...] = ()
    broken: Mask | None = None
    notes: tuple[str, ...] = ()

    @property
    def listed_columns(self) -> set[str]:
        """Those whose every value is listed, so that a range would add nothing."""
        return {c.column for c in self.checks if isinstance(c, OneOf) and c.where is None}


def find_checks(training: Training, settings: Settings) -> FoundChecks:
    random = np.random.default_rng(settings.seed)
    rows = np.flatnonzero(training.is_normal)
    if len(rows) > _MOST_ROWS:
        rows = np.sort(random.choice(rows, _MOST_ROWS, replace=False))
    if len(rows) < _FEWEST_ROWS or not _may_keep_checks(training.columns.take(rows[:1_000])):
        return FoundChecks()
    # A row that is held out while its copy proposes is no test.
    rows = rows[find_originals(training.take(rows)) == np.arange(len(rows))]
    # In an order of their own, so that moving rows or columns changes nothing.
    columns = training.columns.select(sorted(training.columns.names))
    rows = rows[np.argsort(row_hashes(columns.take(rows)), kind="stable")]
    rows = random.permutation(rows)
    times = None if training.times is None else training.times[rows]
    with np.errstate(all="ignore"):
        search = _Search(_Evidence(columns.take(rows), rows, times), settings, random)
        checks = search.run() if len(rows) >= _FEWEST_ROWS else ()
        if not checks:
            return FoundChecks(notes=tuple(search.notes))
        broken = _find_broken(checks, columns)
    broken[rows[search.missed]] = True
    return FoundChecks(checks, broken, (*search.notes, *_excess_notes(broken, training, settings)))


def _may_keep_checks(columns: Columns) -> bool:
    """Numbers that are written to their full precision were measured or computed, not entered."""
    return any(c.dtype == object or _count_decimals(c) is not None for c in columns.arrays.values())


def _find_broken(checks: Sequence[Check], columns: Columns) -> Mask:
    named: dict[str, dict[Value, None]] = {name: {} for check in checks for name in check.columns}
    for name, values in (each for check in checks for each in check.named_values()):
        named[name].update(dict.fromkeys(values))
    columns = columns.select(named)
    layout, test = Layout(columns.features(), named), ex.AllOf(tuple(map(lower_holds, checks)))
    parts = (slice(start, start + _MOST_ROWS) for start in range(0, columns.rows, _MOST_ROWS))
    return ~np.concatenate(
        [Block(layout, layout.matrix(columns, part)).run(test) for part in parts]
    )


def _excess_notes(broken: Mask, training: Training, settings: Settings) -> Iterator[str]:
    count, rows = int(broken[training.is_normal].sum()), int(training.is_normal.sum())
    if (
        count
        > (most_coverage(settings.coverage) - settings.coverage + settings.contamination) * rows
    ):
        yield (
            f"{counted(count, 'training row')} of {rows:,} {'break' if count > 1 else 'breaks'} a "
            "check, which is more than the coverage can spare. If they are errors, correct them, "
            "or set them aside with --contamination (contamination= in Python)."
        )


def _count_decimals(values: Floats) -> int | None:
    """How many decimals nearly all of the values are written to, in 64 or in 32 bits."""
    values = values[(np.abs(values) <= MAX_VALUE) & (values != 0)][:_MOST_IN_A_HALF]
    for decimals in range(_MOST_DECIMALS + 1):
        scaled = np.abs(values) * 10**decimals
        is_whole = np.abs(scaled - np.rint(scaled)) <= np.minimum(LISTED_SLACK * scaled, 0.1)
        if is_whole.sum() >= 0.98 * len(values):
            return decimals
    return None


class _Evidence:
    """Rows in random order, of which some propose checks and as many others test them.

    A column of categories or of short numbers has sorted ``levels``, and ``codes`` that give each
    row's place among them, or -1. ``positions`` are the rows' places in the table.
    """

    def __init__(self, columns: Columns, positions: Positions, times: NDArray[Any] | None) -> None:
        self.columns, self.rows, self.roles = (
            columns,
            columns.rows,
            dict(sorted(columns.for_checks.items())),
        )
        self.positions = positions
        half = min(self.rows // 2, _MOST_IN_A_HALF)
        self.proposing, self.held = slice(half), slice(half, 2 * half)
        self.dates = [name for name in self.roles if self.roles[name] != "key"][:_MOST_DATES]
        self.categories = [name for name in columns.names if columns[name].dtype == object]
        self.numbers = [n for n in columns.names if n not in (*self.categories, *self.roles)]
        self.decimals = {name: _count_decimals(columns[name]) for name in self.numbers}
        self.levels: dict[str, list[Any]] = {}
        self.codes: dict[str, Positions] = {}
        for name in columns.names:
            if name not in self.dates and self.decimals.get(name, 0) is not None:
                self.levels[name], self.codes[name] = self._encode(name)
        self._layout = Layout(columns.features(), self.levels)
        self.matrix = np.ascontiguousarray(self._layout.matrix(columns, slice(None)))
        self.values = dict(zip(columns.names, self.matrix, strict=True))
        self._tests: dict[Check, ex.Expression] = {}
        self.times = times if times is not None or not self.dates else columns[self.dates[0]]

    def _encode(self, name: str) -> tuple[list[Any], Positions]:
        column = self.columns[name]
        if column.dtype == object:
            found = set(column.tolist()) - {None}
            levels = sorted(v for v in found if isinstance(v, str) or abs(v) <= MAX_VALUE)
            places = {value: at for at, value in enumerate(levels)}
            return levels, np.array([places.get(value, -1) for value in column.tolist()])
        short = np.round(column, self.decimals.get(name) or 0) + 0.0
        column = np.where(np.abs(column - short) <= LISTED_SLACK * np.abs(short), short, column)
        usable, codes = np.abs(column) <= MAX_VALUE, np.full(self.rows, -1)
        distinct, codes[usable] = np.unique(column[usable], return_inverse=True)
        return distinct.tolist(), codes

    def broken(self, check: Check, matrix: Floats | None = None) -> Mask:
        if check not in self._tests:
            self._tests[check] = lower_holds(check)
        return ~Block(self._layout, self.matrix if matrix is None else matrix).run(
            self._tests[check]
        )

    def under(self, where: Where | None) -> Mask:
        test = ex.AllOf(()) if where is None else lower_where(where)
        return Block(self._layout, self.matrix).run(test)

    def judged_by(self, check: Check) -> Mask:
        """The rows that could break a check."""
        if isinstance(check, Present | OneOf):
            return self.under(check.where)
        gaps = [np.isnan(self.values[name]) for name in (check.column, *check.inputs)]
        return np.asarray(self.under(check.where) & ~np.any(gaps, axis=0))

    def held_out_with(self, name: str, values: Floats) -> Floats:
        """The matrix of the held-out rows, with other values in one column."""
        matrix = self.matrix[:, self.held].copy()
        matrix[self._layout.position[name]] = values
        return matrix

    def count_levels(self, name: str, rows: Mask | slice) -> Positions:
        return np.bincount(self.codes[name][rows] + 1, minlength=len(self.levels[name]) + 1)[1:]

    def is_later(self, or_lower_down: bool) -> Mask:
        """The last third of the rows in time. Without times, none, or those at the table's end."""
        order = self.positions if self.times is None else self.times
        ranks = np.argsort(np.argsort(order, kind="stable"))
        return np.asarray((3 * ranks >= 2 * self.rows) & (or_lower_down or self.times is not None))


class _Proposal(NamedTuple):
    """Proposals are tried from the greatest ``weight`` down."""

    weight: float
    check: Check


class _Question(NamedTuple):
    """A column to find an equation for, ``without`` some of the others."""

    target: str
    without: frozenset[str]


class _Search:
    """``missed`` marks the rows that break a kept check, or would if they had been held out."""

    def __init__(self, table: _Evidence, settings: Settings, random: np.random.Generator) -> None:
        self._table, self._random = table, random
        self._kept: list[Check] = []
        self.notes: list[str] = []
        self.missed = np.zeros(table.rows, dtype=bool)
        self._misses = (1 - settings.coverage) * table.rows
        spare = most_coverage(settings.coverage) - settings.coverage
        self._budget = (spare + settings.contamination) * table.rows
        # Rows that are plainly errors may cost somewhat more, as wild values do. A note says so.
        self._budget_for_errors = max(self._budget, min(2 * self._misses, 0.02 * table.rows), 3)

    def run(self) -> tuple[Check, ...]:
        self._find_equations()
        self._find_orders()
        if self._is_business:
            self._find_lookups(None)
            self._find_signs()
            self._find_exceptions()
        self._find_value_sets()
        self._find_required()
        # The first broken check is a row's reason, so those on a single value go first.
        kinds = (Present, OneOf, Sign, Equation, DateOrder, Lookup)

        def place(check: Check) -> tuple[int, bool]:
            is_late = check.where is not None and isinstance(check, Present | OneOf | Sign)
            return len(kinds) if is_late else kinds.index(type(check)), check.where is not None

        return tuple(sorted(self._kept, key=place))

    @property
    def _is_business(self) -> bool:
        """Whether the table has keys, ordered dates, categories, or a sum or product in cents."""
        table = self._table
        in_cents = any(
            not isinstance(c, Equation) or (c.decimals == 2 and c.inputs[1:]) for c in self._kept
        )
        named = set(self._list_coded(MOST_KEYS)) - table.decimals.keys()
        return in_cents or bool(named)

    def _keep(self, check: Check, missed: Mask, are_errors: bool) -> bool:
        """Keep a check, if the coverage can spare the rows that it misses."""
        together = self.missed | missed
        budget = self._budget_for_errors if are_errors else self._budget
        if together.sum() > max(budget, self.missed.sum()):
            if are_errors and isinstance(check, Equation | DateOrder):
                self.notes.append(
                    f"{missed.mean():.1%} of the rows break this, too many to check it at this "
                    f"coverage: {check.sentence}."
                )
            return False
        self._kept.append(check)
        self.missed = together
        return True

    def _offer(self, check: Check) -> bool:
        """Keep a proposal that is more than coincidence, and that says something new."""
        contrast = self._measure_contrast(check)
        if contrast < _CONTRAST or not self._is_new(check):
            return False
        if isinstance(check, Lookup):
            learned, missed = self._learn_lookup(check.key, check.column, check.where, slice(None))
            return learned is not None and self._keep(learned, missed, contrast >= _STARK_CONTRAST)
        are_errors = contrast >= _STARK_CONTRAST or isinstance(check, Equation | DateOrder)
        return self._keep(check, self._table.broken(check), are_errors)

    def _offer_best(self, proposals: Sequence[_Proposal]) -> None:
        start = len(self._kept)
        for _, check in sorted(proposals, key=lambda each: -each.weight)[: 10 * _MOST_OF_A_KIND]:
            if len(self._kept) - start < _MOST_OF_A_KIND:
                self._offer(check)

    def _holds(self, check: Check, rows: slice) -> bool:
        judged = self._table.judged_by(check)[rows].sum()
        return bool(self._table.broken(check)[rows].sum() <= max(_FEW_BAD * judged, 1))

    def _measure_contrast(self, check: Check) -> float:
        """How many times as often shuffled rows break it as held-out rows. 0 if chance could."""
        table = self._table
        if not self._holds(check, table.held):
            return 0.0
        shuffles = [(check.column, table.judged_by(check)[table.held])] if check.inputs else []
        if check.where and not isinstance(check, Equation):
            shuffles.append((check.where.column, np.ones_like(self.missed[table.held])))
        chance = math.inf
        for name, among in shuffles:
            values, breaks = table.values[name][table.held].copy(), 0
            for _ in range(_SHUFFLES):
                values[among] = self._random.permutation(values[among])
                breaks += int(table.broken(check, table.held_out_with(name, values)).sum())
            chance = min(chance, breaks / _SHUFFLES)
        breaks = int(table.broken(check)[table.held].sum())
        return chance / max(breaks, 0.1) if pdtr(breaks, chance) <= _DOUBT else 0.0

    def _is_new(self, check: Check) -> bool:
        """Whether a wrong value in one of its columns would get past the checks so far."""
        if isinstance(check, Equation):
            return self._is_independent(check)
        table = self._table
        for name in check.columns:
            values = self._random.permutation(table.values[name][table.held])
            if table.roles.get(name) == "key" and name == check.column:
                # Nothing else may know which keys there are.
                values[::2] = -0.5
            matrix = table.held_out_with(name, values)
            broken = table.broken(check, matrix) & ~self.missed[table.held]
            new = broken.copy()
            for other in self._kept:
                if name in other.columns and not isinstance(other, Equation):
                    new &= ~table.broken(other, matrix)
            if new.sum() > _LEAST_NEW * broken.sum():
                return True
        return False

    def _list_coded(self, most_levels: int) -> list[str]:
        """The columns that may name things, with the fewest values first. A quantity does not."""
        table = self._table
        summed = {n for c in self._kept if isinstance(c, Equation) for n in (c.column, *c.inputs)}
        names = [
            name
            for name, levels in table.levels.items()
            if 2 <= len(levels) <= min(most_levels, table.rows / 4)
            if not table.decimals.get(name) and name not in summed
        ]
        names.sort(key=lambda name: (name in table.decimals, len(table.levels[name])))
        return sorted(names[:_MOST_CHOOSERS], key=lambda name: len(table.levels[name]))

    @property
    def _choosers(self) -> list[str]:
        """The columns within whose values a check may hold."""
        table = self._table
        coded = self._list_coded(_MOST_LEVELS)
        return [n for n in coded if n not in table.decimals or len(table.levels[n]) <= 12]

    def _list_groups(self) -> list[Where]:
        """The largest sets of rows that share one value."""
        table, sizes = self._table, {}
        for name in self._choosers:
            counts = table.count_levels(name, table.proposing)
            for level, count in zip(table.levels[name], counts, strict=True):
                if _FEWEST_ROWS / 2 <= count <= (1 - _FEW_BAD) * table.proposing.stop:
                    sizes[Where(name, (level,))] = count
        # A column of categories goes before one of numbers, which may only be a count.
        order = sorted(sizes, key=lambda where: (where.column in table.decimals, -sizes[where]))
        return order[:_MOST_GROUPS]

    def _narrow(self, check: Check) -> list[_Proposal]:
        """The check within the values of another column that keep it, for each such column."""
        table, rows = self._table, self._table.proposing
        judged, broken = (np.zeros(table.rows, dtype=bool) for _ in range(2))
        judged[rows], broken[rows] = table.judged_by(check)[rows], table.broken(check)[rows]
        rate, found = broken.sum() / max(judged.sum(), 1), []
        for name in (name for name in self._choosers if name not in check.columns):
            sizes, breaks = table.count_levels(name, judged), table.count_levels(name, broken)
            # A small group must keep it by more than chance, which no equation does.
            is_shown = sizes * (1.0 if isinstance(check, Equation) else rate) >= 3
            keeps = is_shown & (breaks <= np.maximum(_FEW_BAD * sizes, sizes >= 20))
            if (chance := sizes[keeps].sum() * rate) >= max(_LEAST_CHANCE, 5 * breaks[keeps].sum()):
                where = Where(name, tuple(table.levels[name][at] for at in np.flatnonzero(keeps)))
                found.append(_Proposal(chance, replace(check, where=where)))
        return sorted(found, key=lambda each: -each.weight)

    def _find_equations(self) -> None:
        table = self._table
        if len(table.numbers) > _MOST_NUMBERS or all(d is None for d in table.decimals.values()):
            return
        targets = [n for n in table.numbers if n not in table.levels or len(table.levels[n]) >= 20]
        unexplained: dict[_Question, float] = {}
        partial: list[Equation] = []
        waiting: list[Equation] = []
        # Once total = net + tax is known, tax is sought again without total, and without net.
        while len(self._kept) < 2 * _MOST_OF_A_KIND:
            for question in (q for q in self._list_questions(targets) if q not in unexplained):
                equation, unexplained[question] = self._fit_equation(question, None)
                if equation is not None:
                    # One that is a whole digit out may be an echo of two exact ones.
                    is_tight = equation.tolerance < 10.0**-equation.decimals
                    is_ready = is_tight and self._holds(equation, table.proposing)
                    (waiting if is_ready else partial).append(equation)
            waiting.sort(key=self._plainness)
            while waiting and not self._offer(waiting[0]):
                del waiting[0]
            if not waiting:
                break
            del waiting[0]
        likely = [
            q for q in self._list_questions(targets) if unexplained.get(q, 1) <= _WORTH_GROUPS
        ]
        likely = sorted(likely, key=unexplained.__getitem__)[:_MOST_TARGETS_IN_A_GROUP]
        for where, question in product(self._list_groups(), likely):
            equation, _ = self._fit_equation(question, where)
            partial += [equation] if equation else []
        forms = [
            form for e in sorted(set(partial), key=self._plainness) for form in self._within(e)
        ]
        for form in sorted(forms, key=self._count_kept, reverse=True)[: 10 * _MOST_OF_A_KIND]:
            self._offer(form)
        self._find_sums_without_a_part()

    def _within(self, equation: Equation) -> list[Check]:
        """The equation, or else its forms for the widest categories that keep it."""
        if self._holds(equation, self._table.proposing):
            return [equation]
        forms = [check for _, check in self._narrow(equation)]
        return sorted(forms, key=self._count_kept, reverse=True)[:1]

    def _count_kept(self, check: Check) -> int:
        table = self._table
        return int((table.judged_by(check) & ~table.broken(check))[table.proposing].sum())

    def _find_sums_without_a_part(self) -> None:
        """A part such as a discount is often left empty for none, and the sum then holds too."""
        table = self._table
        for known in [check for check in self._kept if isinstance(check, Equation)]:
            for part in known.inputs if known.where is None else ():
                if np.isnan(table.values[part][table.proposing]).sum() >= _FEWEST_ROWS / 2:
                    equation, _ = self._fit_equation(
                        _Question(known.column, frozenset()), Where(part)
                    )
                    if equation:
                        self._offer(replace(equation, where=Where(part)))

    def _list_questions(self, targets: Sequence[str]) -> list[_Question]:
        """Each target, without the largest or second largest part of each equation that has it."""
        equations = [c for c in self._kept if isinstance(c, Equation) and c.where is None]
        parts = [sorted(each.columns, key=self._size, reverse=True) for each in equations]
        questions = []
        for target, rank in product(targets, (0, 1)):
            others = [[name for name in each if name != target] for each in parts if target in each]
            without = frozenset(names[min(rank, len(names) - 1)] for names in others)
            questions.append(_Question(target, without))
        return list(dict.fromkeys(questions))

    def _size(self, name: str) -> float:
        return float(np.nanmedian(np.abs(self._table.values[name])))

    def _fit_equation(
        self, question: _Question, where: Where | None
    ) -> tuple[Equation | None, float]:
        table, (target, without) = self._table, question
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
        fit = find_exact_formula(columns, target, 10.0 ** -min(decimals, 30), products=products)
        if fit.formula is None:
            return None, fit.unexplained
        equation = Equation(column=target, formula=fit.formula, tolerance=fit.tolerance)
        is_entered = any(table.decimals[name] is not None for name in equation.columns)
        return equation if is_entered else None, fit.unexplained

    def _plainness(self, equation: Equation) -> tuple[Any, ...]:
        """Of the forms of one equation, a person writes the total as the sum of its parts."""
        parts = list(formula_parts(equation.formula))
        signs = [part.op for part in parts if isinstance(part, Operation)]
        digits = sum(len(f"{part:g}".strip("0.")) for part in parts if isinstance(part, float))
        minuses = signs.count("-") + signs.count("/") * (100.0 not in parts)
        length = digits, signs.count("*"), len(signs)
        return minuses, *length, -self._size(equation.column), equation.sentence

    def _is_independent(self, equation: Equation) -> bool:
        """Whether, on most of its rows, its slopes are no mix of those of the known equations."""
        table = self._table
        known = [check for check in self._kept if isinstance(check, Equation)]
        rows = np.flatnonzero(table.judged_by(equation) & ~table.broken(equation))
        names = list(dict.fromkeys(n for each in (equation, *known) for n in each.columns))
        names = [name for name in names if name in table.decimals]
        # In units of their spread, columns that are constant in these rows drop out.
        spreads = np.array([np.nan_to_num(table.values[name][rows]).std() for name in names])
        rows = rows[:_FEWEST_ROWS]
        values = {name: table.values[name][rows] + 0j for name in names}

        def slopes(each: Equation) -> Floats:
            found = [calculate(each.gap, values | {n: values[n] + 1e-20j}).imag for n in names]
            in_units: Floats = np.nan_to_num(np.transpose(found) * 1e20) * spreads
            return in_units * table.judged_by(each)[rows, None]

        new = 0
        for own, *others in zip(*map(slopes, (equation, *known)), strict=True):
            basis = np.reshape(others, (-1, len(names))).T
            left = own - basis @ np.linalg.lstsq(basis, own)[0]
            new += bool(np.linalg.norm(left) > 1e-2 * np.linalg.norm(own))
        return new > 2 * _LEAST_NEW * len(rows)

    def _find_orders(self) -> None:
        table, held, partial = self._table, {}, []
        for pair in combinations(table.dates, 2):
            both = [self._propose_order(*names) for names in (pair, pair[::-1])]
            order = min(both, key=lambda each: table.broken(each)[table.proposing].sum())
            if not self._holds(order, table.proposing):
                partial += [best for each in both for best in self._narrow(each)[:1]]
            elif self._measure_contrast(order) >= _CONTRAST or self._rise_together(order):
                held[order.earlier, order.column] = order
        for (first, last), order in held.items():
            between = [n for n in table.dates if (first, n) in held and (n, last) in held]
            judged = table.judged_by(order)
            if all(np.isnan(table.values[name][judged]).any() for name in between):
                self._keep(order, table.broken(order), are_errors=True)
        self._offer_best(partial)

    def _propose_order(self, earlier: str, later: str) -> DateOrder:
        table = self._table
        start, end = ((table.values[name] % DAY > 0).any() for name in (earlier, later))
        by_day = table.roles[later] == "date" and start and not end
        return DateOrder(column=later, earlier=earlier, by_day=bool(by_day))

    def _rise_together(self, order: DateOrder) -> bool:
        """An expiry lies so long after its start that shuffled rows are in order too."""
        table = self._table
        rows = table.judged_by(order)[table.held]
        dates = [table.values[name][table.held][rows] for name in order.columns]
        is_related = rows.sum() >= _FEWEST_ROWS / 2 and np.corrcoef(dates)[0, 1] > 0.9
        return bool(is_related) and self._holds(order, table.held)

    def _find_lookups(self, where: Where | None) -> None:
        table, proposals = self._table, []
        rows = np.flatnonzero(table.under(where)[table.proposing])
        names = [name for name, levels in table.levels.items() if 2 <= len(levels) <= MOST_KEYS]
        names = [name for name in names if where is None or name != where.column]
        codes = np.reshape([table.codes[name][rows] for name in names], (len(names), len(rows)))
        for key in (name for name in self._list_coded(MOST_KEYS) if name in names):
            keys = codes[names.index(key)]
            order = np.argsort(keys, kind="stable")[np.count_nonzero(keys < 0) :]
            is_repeat = np.diff(keys[order]) == 0
            first, second = order[:-1][is_repeat], order[1:][is_repeat]
            # Rows with the same key must agree far more often than any two rows do.
            pairs, differ = _count_differences(codes[:, first], codes[:, second])
            _, chance = _count_differences(
                codes[:, first], codes[:, self._random.permutation(second)]
            )
            is_likely = (differ <= 2 * _FEW_BAD * pairs + 2) & (
                chance >= _LEAST_CHANCE + 4 * differ
            )
            for name in (names[at] for at in np.flatnonzero(is_likely) if names[at] != key):
                lookup, _ = self._learn_lookup(key, name, where, table.proposing)
                if lookup and self._knows_later_keys(key):
                    # The finest first, so that a chain is found and not its ends.
                    weight = len(table.levels[name]) - len(table.levels[key]) / (MOST_KEYS + 1)
                    proposals.append(_Proposal(weight, lookup))
        self._offer_best(proposals)

    def _knows_later_keys(self, key: str) -> bool:
        """A list of order numbers would be of no use for the next orders."""
        is_key = self._table.roles.get(key) == "key"
        return self._count_new_later(key, is_key) <= 0.3 * self._table.rows

    def _count_new_later(self, name: str, or_lower_down: bool) -> int:
        """How many of as many rows to come would have a new value, going by the latest third."""
        later = self._table.is_later(or_lower_down)
        is_new = self._table.count_levels(name, ~later) == 0
        return 3 * int(self._table.count_levels(name, later)[is_new].sum())

    def _learn_lookup(
        self, key: str, name: str, where: Where | None, part: slice
    ) -> tuple[Lookup | None, Mask]:
        """The lookup of some rows, and those rows that would break it if they were held out."""
        table = self._table
        usable = table.under(where) & (table.codes[key] >= 0) & (table.codes[name] >= 0)
        rows = np.flatnonzero(usable[part])
        keys, values = table.codes[key][rows], table.codes[name][rows]
        counts = np.zeros((len(table.levels[key]), len(table.levels[name])), dtype=np.int32)
        np.add.at(counts, (keys, values), 1)
        sizes, ranked = counts.sum(axis=1), np.sort(counts, axis=1)
        # A key whose rows disagree is left out, so that any value passes for it.
        listed = np.flatnonzero((sizes > 0) & (4 * ranked[:, -1] >= 3 * sizes))
        rival = np.where(
            counts[keys, values] == ranked[keys, -1], ranked[keys, -2], ranked[keys, -1]
        )
        missed = np.zeros(table.rows, dtype=bool)
        missed[rows] = (rival > 0) & (4 * rival >= 3 * (sizes[keys] - 1))
        pairs = tuple(
            (table.levels[key][at], table.levels[name][counts[at].argmax()])
            for at in listed[np.argsort(-sizes[listed], kind="stable")]
        )
        return Lookup(column=name, key=key, pairs=pairs, where=where) if pairs else None, missed

    def _find_signs(self) -> None:
        """For amounts: the columns of equations, and cents that crowd against zero."""
        table = self._table
        equations = [check for check in self._kept if isinstance(check, Equation)]
        summed = {name for each in equations for name in (each.column, *each.inputs)}
        has_relations, partial, others = bool(self._kept), [], []
        for name in table.numbers:
            values = table.values[name][np.abs(table.values[name]) <= MAX_VALUE]
            if len(np.unique(values)) <= 12 or any(self._gives_sign(e, name) for e in equations):
                continue
            least, middle = np.quantile(np.abs(values), [0.05, 0.5])
            if name not in summed and not (table.decimals[name] == 2 and least <= middle / 2):
                continue
            or_zero = bool((values == 0).sum() > 0.002 * len(values))
            signs = [Sign(column=name, negative=side, or_zero=or_zero) for side in (False, True)]
            sign = min(signs, key=lambda each: table.broken(each).sum())
            # More than this may be refunds, which a category tells apart.
            if table.broken(sign).sum() > max(0.01 * len(values), 2):
                partial += [best for each in signs for best in self._narrow(each)[:1]]
            elif name in summed:
                self._keep(sign, table.broken(sign), are_errors=True)
            else:
                others.append(sign)
        # Very many such columns are readings that happen to have two decimals.
        for sign in others if has_relations and len(others) <= _MOST_OF_A_KIND else ():
            self._keep(sign, table.broken(sign), are_errors=True)
        self._offer_best(partial)

    def _gives_sign(self, equation: Equation, name: str) -> bool:
        """Whether the column's sign follows from those of its parts."""
        parts = formula_parts(equation.formula)
        subtracts = any(isinstance(part, Operation) and part.op == "-" for part in parts)
        is_whole = bool(self._table.judged_by(equation).all())
        return equation.column == name and not subtracts and is_whole

    def _find_exceptions(self) -> None:
        """What holds within some categories only: a value, a gap, no gap, or a lookup."""
        table, proposals = self._table, []
        for name, values in table.values.items():
            if _LEAST_CHANCE <= np.isnan(values).sum() <= table.rows - _LEAST_CHANCE:
                proposals += self._narrow(Present(column=name))
                proposals += self._narrow(OneOf(column=name, or_missing=True))
        for chooser in self._choosers:
            for name in (name for name in table.levels if name not in (chooser, *table.roles)):
                proposals += self._propose_values(name, chooser)
        self._offer_best(proposals)
        start = len(self._kept)
        for where in sorted(self._list_groups(), key=lambda w: self._choosers.index(w.column)):
            if len(self._kept) - start < _MOST_OF_A_KIND:
                self._find_lookups(where)

    def _propose_values(self, name: str, chooser: str) -> list[_Proposal]:
        """The one number, or the few categories, that a column has within values of another."""
        table, size = self._table, len(self._table.levels[name])
        groups, codes = table.codes[chooser][table.proposing], table.codes[name][table.proposing]
        cells = (groups * size + codes)[(groups >= 0) & (codes >= 0)]
        if not len(cells):
            return []
        counts = np.bincount(cells, minlength=len(table.levels[chooser]) * size).reshape(-1, size)
        shares, most = counts.sum(axis=0) / len(cells), 1 if name in table.decimals else 3
        found: dict[tuple[int, ...], dict[Value, float]] = defaultdict(dict)
        for level, own in zip(table.levels[chooser], counts, strict=True):
            common = np.flatnonzero(own > max(0.02 * own.sum(), own.sum() >= _FEWEST_ROWS))
            chance, breaks = own.sum() * (1 - shares[common].sum()), own.sum() - own[common].sum()
            if 0 < len(common) <= most and chance >= 3 and breaks <= _FEW_BAD * own.sum():
                found[tuple(common)][level] = chance
        has_gaps = bool((table.codes[name] < 0).any())
        return [
            _Proposal(
                sum(chances.values()),
                OneOf(
                    column=name,
                    values=tuple(table.levels[name][at] for at in common),
                    or_missing=has_gaps,
                    where=Where(chooser, tuple(chances)),
                ),
            )
            for common, chances in found.items()
            if sum(chances.values()) >= _LEAST_CHANCE
        ]

    def _find_value_sets(self) -> None:
        """For keys, and for numbers that take a few values with room between them."""
        table = self._table
        naming = {c.key for c in self._kept if isinstance(c, Lookup)}
        naming |= {check.where.column for check in self._kept if check.where and check.where.values}
        has_relations = bool(self._kept) and self._is_business
        for name, levels in table.levels.items():
            is_key = table.roles.get(name) == "key"
            if not levels or not (is_key or name in table.decimals):
                continue
            # Codes such as postcodes are whole, long, and all of one length.
            is_long = (
                not is_key and not table.decimals[name] and 1000 <= levels[-1] < 10 * levels[0]
            )
            if len(levels) > (MOST_KEYS if is_key or is_long else FEW_CODES):
                continue
            counts = table.count_levels(name, ~self.missed)
            if (closed := self._find_members(name, counts, is_key)) is None:
                continue
            members, missed = closed
            values = tuple(levels[at] for at in np.flatnonzero(members))
            is_constant = len(values) == 1 and has_relations
            if is_key or is_constant or name in naming or self._leaves_room(name, members, counts):
                gaps = np.isnan(table.values[name])
                check = OneOf(column=name, values=values, or_missing=not self._are_rare(gaps))
                has_strays = bool(counts[~members].any())
                self._keep(check, missed | table.broken(check), are_errors=has_strays)

    def _find_members(self, name: str, counts: Positions, is_key: bool) -> tuple[Mask, Mask] | None:
        """The levels that belong, and the rows that show a new one. None if the set stays open."""
        table, codes = self._table, self._table.codes[name]
        if self._count_new_later(name, is_key) > self._misses + 3 * 3 or not counts.any():
            return None
        members = counts >= max(5, table.rows / 1000)
        strays = counts[~members]
        if members.any() and 5 * strays.max(initial=0) <= counts[members].min():
            # Far rarer than any member, these are errors. Many would be a tail of real values.
            is_tail = np.count_nonzero(strays) > max(3, members.sum()) and members.sum() > 1
            if strays.sum() <= min(max(self._misses, 3), 0.01 * table.rows + 1) and not is_tail:
                return members, np.zeros(table.rows, dtype=bool)
        # The share of rows that are alone in their value estimates the share of new values.
        if np.count_nonzero(counts == 1) > 0.1 * min(self._misses, 0.02 * table.rows):
            return None
        return counts > 0, (codes >= 0) & (counts[codes] == 1)

    def _leaves_room(self, name: str, members: Mask, counts: Positions) -> bool:
        """Whether most neighbours among the values are common, and lack the values between."""
        table = self._table
        values = np.array(table.levels[name])[members] * 10 ** (table.decimals[name] or 0)
        steps, sizes = np.rint(np.diff(values)), counts[members]
        # Many values at even steps are a scale, which is only read coarsely.
        unit = steps.min() if len(steps) >= 5 else 1
        is_apart = (steps > unit) & (np.minimum(sizes[:-1], sizes[1:]) >= 5)
        return bool(is_apart.any() and 2 * is_apart.sum() >= len(steps))

    def _are_rare(self, gaps: Mask) -> bool:
        return bool(gaps.sum() <= 0.25 * min(self._misses, 0.02 * self._table.rows))

    def _find_required(self) -> None:
        """No rule reads a date or a key, so a check must refuse its gaps."""
        listed = {c.column for c in self._kept if isinstance(c, OneOf) and c.where is None}
        used = {name for check in self._kept for name in check.columns}
        for name in (name for name in self._table.roles if name in used - listed):
            if self._are_rare(gaps := np.isnan(self._table.values[name])):
                self._keep(Present(column=name), gaps, are_errors=False)


def _count_differences(first: Positions, second: Positions) -> tuple[Positions, Positions]:
    """For each column of two tables of codes: the rows where both have a value, and differ."""
    both = (first >= 0) & (second >= 0)
    return both.sum(axis=1), (both & (first != second)).sum(axis=1)
