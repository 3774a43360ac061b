"""The rows that checks are sought in, and the tests that a proposed check must pass.

Half of the rows propose a check. It is kept if the other half keeps it too, where shuffled rows
would not, if no earlier check says the same, and if the coverage can spare the rows that break it.
"""

import math
from collections.abc import Sequence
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
from rulebox.rules import (
    MAX_VALUE,
    Check,
    DateOrder,
    Equation,
    Lookup,
    OneOf,
    Present,
    Where,
    calculate,
)

FEWEST_ROWS, _MOST_IN_A_HALF = 40, 3_000
_MOST_DECIMALS = 4
# A few bad rows are this share at most. With more, the claim is a tendency and no check.
FEW_BAD = 0.025
# Shuffled rows must break a check this many times as often, and beyond this doubt.
CONTRAST, _DOUBT, _SHUFFLES = 20, 1e-5, 3
# At this contrast, the rows that break it are errors beyond much doubt.
_STARK_CONTRAST = 50
# To be worth a test, a proposal must spare this many breaks that chance would give.
LEAST_CHANCE = 8
# A check says something new if this share of the rows that break it keep all earlier checks.
_LEAST_NEW = 0.2
# These bound the search, and the length of the list.
_MOST_DATES, _MOST_CHOOSERS, _MOST_GROUPS, _MOST_LEVELS = 12, 30, 24, 30
MOST_OF_A_KIND = 15


def count_decimals(values: Floats) -> int | None:
    """How many decimals nearly all of the values are written to, in 64 or in 32 bits."""
    values = values[(np.abs(values) <= MAX_VALUE) & (values != 0)][:_MOST_IN_A_HALF]
    for decimals in range(_MOST_DECIMALS + 1):
        scaled = np.abs(values) * 10**decimals
        is_whole = np.abs(scaled - np.rint(scaled)) <= np.minimum(LISTED_SLACK * scaled, 0.1)
        if is_whole.sum() >= 0.98 * len(values):
            return decimals
    return None


class CheckTable:
    """Rows in random order, of which some propose checks and as many others test them.

    A column of categories or of short numbers has sorted ``levels``, and ``codes`` that give each
    row's place among them, or -1. ``positions`` are the rows' places in the table.
    """

    def __init__(self, columns: Columns, positions: Positions, times: NDArray[Any] | None) -> None:
        self.columns, self.rows, self.positions = columns, columns.rows, positions
        self.roles = dict(sorted(columns.for_checks.items()))
        half = min(self.rows // 2, _MOST_IN_A_HALF)
        self.proposing, self.held = slice(half), slice(half, 2 * half)
        self.dates = [name for name in self.roles if self.roles[name] != "key"][:_MOST_DATES]
        self.categories = [name for name in columns.names if columns[name].dtype == object]
        self.numbers = [n for n in columns.names if n not in (*self.categories, *self.roles)]
        self.decimals = {name: count_decimals(columns[name]) for name in self.numbers}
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

    def holds(self, check: Check, rows: slice) -> bool:
        judged = self.judged_by(check)[rows].sum()
        return bool(self.broken(check)[rows].sum() <= max(FEW_BAD * judged, 1))

    def count_kept(self, check: Check) -> int:
        return int((self.judged_by(check) & ~self.broken(check))[self.proposing].sum())

    def count_new_later(self, name: str, or_lower_down: bool) -> int:
        """How many of as many rows to come would have a new value, going by the latest third."""
        later = self.is_later(or_lower_down)
        is_new = self.count_levels(name, ~later) == 0
        return 3 * int(self.count_levels(name, later)[is_new].sum())

    def learn_lookup(
        self, key: str, name: str, where: Where | None, part: slice
    ) -> tuple[Lookup | None, Mask]:
        """The lookup of some rows, and those rows that would break it if they were held out."""
        usable = self.under(where) & (self.codes[key] >= 0) & (self.codes[name] >= 0)
        rows = np.flatnonzero(usable[part])
        keys, values = self.codes[key][rows], self.codes[name][rows]
        counts = np.zeros((len(self.levels[key]), len(self.levels[name])), dtype=np.int32)
        np.add.at(counts, (keys, values), 1)
        sizes, ranked = counts.sum(axis=1), np.sort(counts, axis=1)
        # A key whose rows disagree is left out, so that any value passes for it.
        listed = np.flatnonzero((sizes > 0) & (4 * ranked[:, -1] >= 3 * sizes))
        rival = np.where(
            counts[keys, values] == ranked[keys, -1], ranked[keys, -2], ranked[keys, -1]
        )
        missed = np.zeros(self.rows, dtype=bool)
        missed[rows] = (rival > 0) & (4 * rival >= 3 * (sizes[keys] - 1))
        pairs = tuple(
            (self.levels[key][at], self.levels[name][counts[at].argmax()])
            for at in listed[np.argsort(-sizes[listed], kind="stable")]
        )
        return Lookup(column=name, key=key, pairs=pairs, where=where) if pairs else None, missed


class Proposal(NamedTuple):
    """Proposals are tried from the greatest ``weight`` down."""

    weight: float
    check: Check


class Judge:
    """The checks ``kept`` so far. The rows ``missed`` break one, or would if they were held out."""

    def __init__(self, table: CheckTable, settings: Settings, random: np.random.Generator) -> None:
        self.table, self.random = table, random
        self.kept: list[Check] = []
        # By columns, since each form of one equation is proposed in turn.
        self.notes: dict[frozenset[str], str] = {}
        self.missed = np.zeros(table.rows, dtype=bool)
        self.misses = (1 - settings.coverage) * table.rows
        spare = most_coverage(settings.coverage) - settings.coverage
        self._budget = (spare + settings.contamination) * table.rows
        # Rows that are plainly errors may cost somewhat more, as wild values do. A note says so.
        self._budget_for_errors = max(self._budget, min(2 * self.misses, 0.02 * table.rows), 3)

    def keep(self, check: Check, missed: Mask, are_errors: bool) -> bool:
        """Keep a check, if the coverage can spare the rows that it misses."""
        together = self.missed | missed
        budget = self._budget_for_errors if are_errors else self._budget
        if together.sum() > max(budget, self.missed.sum()):
            if are_errors and isinstance(check, Equation | DateOrder):
                self.notes.setdefault(
                    frozenset(check.columns),
                    f"{missed.mean():.1%} of the rows break this, too many to check it at this "
                    f"coverage: {check.sentence}.",
                )
            return False
        self.kept.append(check)
        self.missed = together
        return True

    def offer(self, check: Check) -> bool:
        """Keep a proposal that is more than coincidence, and that says something new."""
        contrast = self.measure_contrast(check)
        if contrast < CONTRAST or not self._is_new(check):
            return False
        if isinstance(check, Lookup):
            learned, missed = self.table.learn_lookup(
                check.key, check.column, check.where, slice(None)
            )
            return learned is not None and self.keep(learned, missed, contrast >= _STARK_CONTRAST)
        are_errors = contrast >= _STARK_CONTRAST or isinstance(check, Equation | DateOrder)
        return self.keep(check, self.table.broken(check), are_errors)

    def offer_best(self, proposals: Sequence[Proposal]) -> None:
        start = len(self.kept)
        for _, check in sorted(proposals, key=lambda each: -each.weight)[: 10 * MOST_OF_A_KIND]:
            if len(self.kept) - start < MOST_OF_A_KIND:
                self.offer(check)

    def measure_contrast(self, check: Check) -> float:
        """How many times as often shuffled rows break it as held-out rows. 0 if chance could."""
        table = self.table
        if not table.holds(check, table.held):
            return 0.0
        shuffles = [(check.column, table.judged_by(check)[table.held])] if check.inputs else []
        if check.where and not isinstance(check, Equation):
            shuffles.append((check.where.column, np.ones_like(self.missed[table.held])))
        chance = math.inf
        for name, among in shuffles:
            values, breaks = table.values[name][table.held].copy(), 0
            for _ in range(_SHUFFLES):
                values[among] = self.random.permutation(values[among])
                breaks += int(table.broken(check, table.held_out_with(name, values)).sum())
            chance = min(chance, breaks / _SHUFFLES)
        breaks = int(table.broken(check)[table.held].sum())
        return chance / max(breaks, 0.1) if pdtr(breaks, chance) <= _DOUBT else 0.0

    def _is_new(self, check: Check) -> bool:
        """Whether a wrong value in one of its columns would get past the checks so far."""
        if isinstance(check, Equation):
            return self._is_independent(check)
        table = self.table
        for name in check.columns:
            values = self.random.permutation(table.values[name][table.held])
            if table.roles.get(name) == "key" and name == check.column:
                # Nothing else may know which keys there are.
                values[::2] = -0.5
            matrix = table.held_out_with(name, values)
            broken = table.broken(check, matrix) & ~self.missed[table.held]
            new = broken.copy()
            for other in self.kept:
                if name in other.columns and not isinstance(other, Equation):
                    new &= ~table.broken(other, matrix)
            if new.sum() > _LEAST_NEW * broken.sum():
                return True
        return False

    def _is_independent(self, equation: Equation) -> bool:
        """Whether, on most of its rows, its slopes are no mix of those of the known equations."""
        table = self.table
        known = [check for check in self.kept if isinstance(check, Equation)]
        rows = np.flatnonzero(table.judged_by(equation) & ~table.broken(equation))
        names = list(dict.fromkeys(n for each in (equation, *known) for n in each.columns))
        names = [name for name in names if name in table.decimals]
        # In units of their spread, columns that are constant in these rows drop out.
        spreads = np.array([np.nan_to_num(table.values[name][rows]).std() for name in names])
        rows = rows[:FEWEST_ROWS]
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

    def list_coded(self, most_levels: int) -> list[str]:
        """The columns that may name things, with the fewest values first. A quantity does not."""
        table = self.table
        summed = {n for c in self.kept if isinstance(c, Equation) for n in (c.column, *c.inputs)}
        names = [
            name
            for name, levels in table.levels.items()
            if 2 <= len(levels) <= min(most_levels, table.rows / 4)
            if not table.decimals.get(name) and name not in summed
        ]
        names.sort(key=lambda name: (name in table.decimals, len(table.levels[name])))
        return sorted(names[:_MOST_CHOOSERS], key=lambda name: len(table.levels[name]))

    @property
    def choosers(self) -> list[str]:
        """The columns within whose values a check may hold."""
        table = self.table
        coded = self.list_coded(_MOST_LEVELS)
        return [n for n in coded if n not in table.decimals or len(table.levels[n]) <= 12]

    def list_groups(self) -> list[Where]:
        """The largest sets of rows that share one value."""
        table, sizes = self.table, {}
        for name in self.choosers:
            counts = table.count_levels(name, table.proposing)
            for level, count in zip(table.levels[name], counts, strict=True):
                if FEWEST_ROWS / 2 <= count <= (1 - FEW_BAD) * table.proposing.stop:
                    sizes[Where(name, (level,))] = count
        # A column of categories goes before one of numbers, which may only be a count.
        order = sorted(sizes, key=lambda where: (where.column in table.decimals, -sizes[where]))
        return order[:_MOST_GROUPS]

    def narrow(self, check: Check) -> list[Proposal]:
        """The check within the values of another column that keep it, for each such column."""
        table, rows = self.table, self.table.proposing
        judged, broken = (np.zeros(table.rows, dtype=bool) for _ in range(2))
        judged[rows], broken[rows] = table.judged_by(check)[rows], table.broken(check)[rows]
        rate, found = broken.sum() / max(judged.sum(), 1), []
        for name in (name for name in self.choosers if name not in check.columns):
            sizes, breaks = table.count_levels(name, judged), table.count_levels(name, broken)
            # A small group must keep it by more than chance, which no equation does.
            is_shown = sizes * (1.0 if isinstance(check, Equation) else rate) >= 3
            keeps = is_shown & (breaks <= np.maximum(FEW_BAD * sizes, sizes >= 20))
            if (chance := sizes[keeps].sum() * rate) >= max(LEAST_CHANCE, 5 * breaks[keeps].sum()):
                where = Where(name, tuple(table.levels[name][at] for at in np.flatnonzero(keeps)))
                found.append(Proposal(chance, replace(check, where=where)))
        return sorted(found, key=lambda each: -each.weight)
