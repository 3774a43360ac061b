"""The search for checks: orders of dates, lookups, signs, sets of values and required columns.

A table of numbers alone, with no equation in cents, is taken to hold measurements, and gets nothing
but its equations and its sets of values.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rulebox.engine import expression as ex
from rulebox.engine.checks import lower_holds
from rulebox.engine.columns import Columns
from rulebox.engine.interpreter import Block, Layout
from rulebox.engine.windows import SeriesNumbers
from rulebox.learn.arrays import Mask, Positions
from rulebox.learn.calibration import most_coverage
from rulebox.learn.checks.equations import find_equations
from rulebox.learn.checks.evidence import (
    CONTRAST,
    FEW_BAD,
    FEWEST_ROWS,
    LEAST_CHANCE,
    MOST_OF_A_KIND,
    CheckTable,
    Judge,
    Proposal,
    count_decimals,
)
from rulebox.learn.column_kinds import FEW_CODES, MOST_KEYS
from rulebox.learn.folds import later_folds
from rulebox.learn.parameters import Settings
from rulebox.learn.screening import find_originals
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
    counted,
)
from rulebox.rules.formula import formula_parts

_MOST_ROWS = 20_000
# Three rows with a new value, in the latest third, do not show that a set is still growing.
_NEW_BY_CHANCE = 9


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
    if (known := settings.trial_checks) is not None:
        return FoundChecks(known, _find_broken(known, training.columns) if known else None)
    random = np.random.default_rng(settings.seed)
    rows = np.flatnonzero(training.is_normal)
    if len(rows) > _MOST_ROWS:
        rows = np.sort(random.choice(rows, _MOST_ROWS, replace=False))
    if len(rows) < FEWEST_ROWS or not _may_keep_checks(training.columns.take(rows[:1_000])):
        return FoundChecks()
    # A row that is held out while its copy proposes is no test.
    rows = rows[find_originals(training.take(rows)) == np.arange(len(rows))]
    # In an order of their own, so that moving rows or columns changes nothing.
    columns = training.columns.select(sorted(training.columns.names))
    rows = rows[np.argsort(row_hashes(columns.take(rows)), kind="stable")]
    rows = random.permutation(rows)
    times = None if training.times is None else training.times[rows]
    with np.errstate(all="ignore"):
        judge = Judge(CheckTable(columns.take(rows), rows, times), settings, random)
        checks = _search(judge) if len(rows) >= FEWEST_ROWS else ()
    if not checks:
        return FoundChecks(notes=tuple(judge.notes.values()))
    broken = _find_broken(checks, columns)
    broken[rows[judge.missed]] = True
    return FoundChecks(
        checks, broken, (*judge.notes.values(), *_excess_notes(broken, training, settings))
    )


def find_later_breaks(training: Training, settings: Settings, dates: str | None) -> Mask:
    """The rows that break a check which was found in the rows before their block of time.

    A check that later rows broke is not among the final ones, but the final ones may end likewise.
    Rows without times follow the column of ``dates``, or else the order given.
    """
    times = training.times
    if times is None:
        times = np.arange(len(training.codes)) if dates is None else training.dates.columns[dates]
    # Each group is cut into the blocks that its own rules are tested on.
    groups = SeriesNumbers(settings.by).of(training.columns)
    broken = np.zeros(len(times), dtype=bool)
    for train, held in later_folds(times, groups * len(training.classes) + training.codes):
        if checks := find_checks(training.take(train), settings).checks:
            broken[held] = _find_broken(checks, training.columns.take(held))
    return broken


def _may_keep_checks(columns: Columns) -> bool:
    """Numbers that are written to their full precision were measured or computed, not entered."""
    return any(c.dtype == object or count_decimals(c) is not None for c in columns.arrays.values())


def _find_broken(checks: Sequence[Check], columns: Columns) -> Mask:
    named: dict[str, dict[Value, None]] = {name: {} for check in checks for name in check.columns}
    for name, values in (each for check in checks for each in check.named_values()):
        named[name].update(dict.fromkeys(values))
    columns = columns.select(named)
    layout, test = Layout(columns.features(), named), ex.AllOf(tuple(map(lower_holds, checks)))
    parts = (slice(start, start + _MOST_ROWS) for start in range(0, columns.rows, _MOST_ROWS))
    with np.errstate(all="ignore"):
        held = [Block(layout, layout.matrix(columns, part)).run(test) for part in parts]
    return ~np.concatenate(held)


def _excess_notes(broken: Mask, training: Training, settings: Settings) -> Iterator[str]:
    count, rows = int(broken[training.is_normal].sum()), int(training.is_normal.sum())
    spare = most_coverage(settings.coverage) - settings.coverage + settings.contamination
    if count > spare * rows:
        yield (
            f"{counted(count, 'training row')} of {rows:,} {'break' if count > 1 else 'breaks'} a "
            "check, which is more than the coverage can spare. If they are errors, correct them, "
            "or set them aside with --contamination (contamination= in Python)."
        )


def _search(judge: Judge) -> tuple[Check, ...]:
    find_equations(judge)
    _find_orders(judge)
    if _is_business(judge):
        _find_lookups(judge, None)
        _find_signs(judge)
        _find_exceptions(judge)
    _find_value_sets(judge)
    _find_required(judge)
    # The first broken check is a row's reason, so those on a single value go first.
    kinds = (Present, OneOf, Sign, Equation, DateOrder, Lookup)

    def place(check: Check) -> tuple[int, bool]:
        is_late = check.where is not None and isinstance(check, Present | OneOf | Sign)
        return len(kinds) if is_late else kinds.index(type(check)), check.where is not None

    return tuple(sorted(judge.kept, key=place))


def _is_business(judge: Judge) -> bool:
    """Whether the table has keys, ordered dates, categories, or a sum or product in cents."""
    table = judge.table
    in_cents = any(
        not isinstance(c, Equation) or (c.decimals == 2 and c.inputs[1:]) for c in judge.kept
    )
    named = set(judge.list_coded(MOST_KEYS)) - table.decimals.keys()
    return in_cents or bool(named)


def _find_orders(judge: Judge) -> None:
    table, held, narrower = judge.table, {}, []
    for pair in combinations(table.dates, 2):
        both = [_propose_order(table, *names) for names in (pair, pair[::-1])]
        order = min(both, key=lambda each: table.broken(each)[table.proposing].sum())
        if not table.holds(order, table.proposing):
            narrower += [best for each in both for best in judge.narrow(each)[:1]]
        elif judge.measure_contrast(order) >= CONTRAST or _rise_together(table, order):
            held[order.earlier, order.column] = order
    for (first, last), order in held.items():
        between = [n for n in table.dates if (first, n) in held and (n, last) in held]
        judged = table.judged_by(order)
        if all(np.isnan(table.values[name][judged]).any() for name in between):
            judge.keep(order, table.broken(order), are_errors=True)
    judge.offer_best(narrower)


def _propose_order(table: CheckTable, earlier: str, later: str) -> DateOrder:
    start, end = ((table.values[name] % DAY > 0).any() for name in (earlier, later))
    by_day = table.roles[later] == "date" and start and not end
    return DateOrder(column=later, earlier=earlier, by_day=bool(by_day))


def _rise_together(table: CheckTable, order: DateOrder) -> bool:
    """An expiry lies so long after its start that shuffled rows are in order too."""
    rows = table.judged_by(order)[table.held]
    dates = [table.values[name][table.held][rows] for name in order.columns]
    is_related = rows.sum() >= FEWEST_ROWS / 2 and np.corrcoef(dates)[0, 1] > 0.9
    return bool(is_related) and table.holds(order, table.held)


def _find_lookups(judge: Judge, where: Where | None) -> None:
    table, proposals = judge.table, []
    rows = np.flatnonzero(table.under(where)[table.proposing])
    names = [name for name, levels in table.levels.items() if 2 <= len(levels) <= MOST_KEYS]
    names = [name for name in names if where is None or name != where.column]
    codes = np.reshape([table.codes[name][rows] for name in names], (len(names), len(rows)))
    for key in (name for name in judge.list_coded(MOST_KEYS) if name in names):
        keys = codes[names.index(key)]
        order = np.argsort(keys, kind="stable")[np.count_nonzero(keys < 0) :]
        is_repeat = np.diff(keys[order]) == 0
        first, second = order[:-1][is_repeat], order[1:][is_repeat]
        # Rows with the same key must agree far more often than any two rows do.
        pairs, differ = _count_differences(codes[:, first], codes[:, second])
        _, chance = _count_differences(codes[:, first], codes[:, judge.random.permutation(second)])
        is_likely = (differ <= 2 * FEW_BAD * pairs + 2) & (chance >= LEAST_CHANCE + 4 * differ)
        for name in (names[at] for at in np.flatnonzero(is_likely) if names[at] != key):
            lookup, _ = table.learn_lookup(key, name, where, table.proposing)
            if lookup and _knows_later_keys(table, key):
                # The finest first, so that a chain is found and not its ends.
                weight = len(table.levels[name]) - len(table.levels[key]) / (MOST_KEYS + 1)
                proposals.append(Proposal(weight, lookup))
    judge.offer_best(proposals)


def _knows_later_keys(table: CheckTable, key: str) -> bool:
    """A list of order numbers would be of no use for the next orders."""
    is_key = table.roles.get(key) == "key"
    return table.count_new_later(key, is_key) <= 0.3 * table.rows


def _find_signs(judge: Judge) -> None:
    """For amounts: the columns of equations, and cents that crowd against zero."""
    table = judge.table
    equations = [check for check in judge.kept if isinstance(check, Equation)]
    summed = {name for each in equations for name in (each.column, *each.inputs)}
    has_relations, narrower, others = bool(judge.kept), [], []
    for name in table.numbers:
        values = table.values[name][np.abs(table.values[name]) <= MAX_VALUE]
        if len(np.unique(values)) <= 12 or any(_gives_sign(table, e, name) for e in equations):
            continue
        least, middle = np.quantile(np.abs(values), [0.05, 0.5])
        if name not in summed and not (table.decimals[name] == 2 and least <= middle / 2):
            continue
        zeros = values == 0
        or_zero = bool(zeros.mean() > 0.002) or not _are_rare(judge, zeros)
        signs = [Sign(column=name, negative=side, or_zero=or_zero) for side in (False, True)]
        sign = min(signs, key=lambda each: table.broken(each).sum())
        # More than this may be refunds, which a category tells apart.
        if table.broken(sign).sum() > max(0.01 * len(values), 2):
            narrower += [best for each in signs for best in judge.narrow(each)[:1]]
        elif name in summed:
            judge.keep(sign, table.broken(sign), are_errors=True)
        else:
            others.append(sign)
    # Very many such columns are readings that happen to have two decimals.
    for sign in others if has_relations and len(others) <= MOST_OF_A_KIND else ():
        judge.keep(sign, table.broken(sign), are_errors=True)
    judge.offer_best(narrower)


def _gives_sign(table: CheckTable, equation: Equation, name: str) -> bool:
    """Whether the column's sign follows from those of its parts."""
    parts = formula_parts(equation.formula)
    subtracts = any(isinstance(part, Operation) and part.op == "-" for part in parts)
    is_whole = bool(table.judged_by(equation).all())
    return equation.column == name and not subtracts and is_whole


def _find_exceptions(judge: Judge) -> None:
    """What holds within some categories only: a value, a gap, no gap, or a lookup."""
    table, proposals = judge.table, []
    for name, values in table.values.items():
        if LEAST_CHANCE <= np.isnan(values).sum() <= table.rows - LEAST_CHANCE:
            proposals += judge.narrow(Present(column=name))
            proposals += judge.narrow(OneOf(column=name, or_missing=True))
    for chooser in judge.choosers:
        for name in (name for name in table.levels if name not in (chooser, *table.roles)):
            proposals += _propose_values(table, name, chooser)
    judge.offer_best(proposals)
    start = len(judge.kept)
    for where in sorted(judge.list_groups(), key=lambda w: judge.choosers.index(w.column)):
        if len(judge.kept) - start < MOST_OF_A_KIND:
            _find_lookups(judge, where)


def _propose_values(table: CheckTable, name: str, chooser: str) -> list[Proposal]:
    """The one number, or the few categories, that a column has within values of another."""
    size = len(table.levels[name])
    groups, codes = table.codes[chooser][table.proposing], table.codes[name][table.proposing]
    cells = (groups * size + codes)[(groups >= 0) & (codes >= 0)]
    if not len(cells):
        return []
    counts = np.bincount(cells, minlength=len(table.levels[chooser]) * size).reshape(-1, size)
    shares, most = counts.sum(axis=0) / len(cells), 1 if name in table.decimals else 3
    found: dict[tuple[int, ...], dict[Value, float]] = defaultdict(dict)
    for level, own in zip(table.levels[chooser], counts, strict=True):
        common = np.flatnonzero(own > max(0.02 * own.sum(), own.sum() >= FEWEST_ROWS))
        chance, breaks = own.sum() * (1 - shares[common].sum()), own.sum() - own[common].sum()
        if 0 < len(common) <= most and chance >= 3 and breaks <= FEW_BAD * own.sum():
            found[tuple(common)][level] = chance
    has_gaps = bool((table.codes[name] < 0).any())
    return [
        Proposal(
            sum(chances.values()),
            OneOf(
                column=name,
                values=tuple(table.levels[name][at] for at in common),
                or_missing=has_gaps,
                where=Where(chooser, tuple(chances)),
            ),
        )
        for common, chances in found.items()
        if sum(chances.values()) >= LEAST_CHANCE
    ]


def _find_value_sets(judge: Judge) -> None:
    """For keys, and for numbers that take a few values with room between them."""
    table = judge.table
    naming = {c.key for c in judge.kept if isinstance(c, Lookup)}
    naming |= {check.where.column for check in judge.kept if check.where and check.where.values}
    has_relations = bool(judge.kept) and _is_business(judge)
    for name, levels in table.levels.items():
        is_key = table.roles.get(name) == "key"
        if not levels or not (is_key or name in table.decimals):
            continue
        # Codes such as postcodes are whole, long, and all of one length.
        is_long = not is_key and not table.decimals[name] and 1000 <= levels[-1] < 10 * levels[0]
        if len(levels) > (MOST_KEYS if is_key or is_long else FEW_CODES):
            continue
        counts = table.count_levels(name, ~judge.missed)
        if (closed := _find_members(judge, name, counts, is_key)) is None:
            continue
        members, missed = closed
        values = tuple(levels[at] for at in np.flatnonzero(members))
        is_constant = len(values) == 1 and has_relations
        if is_key or is_constant or name in naming or _leaves_room(table, name, members, counts):
            gaps = np.isnan(table.values[name])
            check = OneOf(column=name, values=values, or_missing=not _are_rare(judge, gaps))
            has_strays = bool(counts[~members].any())
            judge.keep(check, missed | table.broken(check), are_errors=has_strays)


def _find_members(
    judge: Judge, name: str, counts: Positions, is_key: bool
) -> tuple[Mask, Mask] | None:
    """The levels that belong, and the rows that show a new one. None if the set stays open."""
    table, codes = judge.table, judge.table.codes[name]
    if table.count_new_later(name, is_key) > judge.misses + _NEW_BY_CHANCE or not counts.any():
        return None
    members = counts >= max(5, table.rows / 1000)
    strays = counts[~members]
    if members.any() and 5 * strays.max(initial=0) <= counts[members].min():
        # Far rarer than any member, these are errors. Many would be a tail of real values.
        is_tail = np.count_nonzero(strays) > max(3, members.sum()) and members.sum() > 1
        if strays.sum() <= min(max(judge.misses, 3), 0.01 * table.rows + 1) and not is_tail:
            return members, np.zeros(table.rows, dtype=bool)
    # The share of rows that are alone in their value estimates the share of new values.
    if np.count_nonzero(counts == 1) > 0.1 * min(judge.misses, 0.02 * table.rows):
        return None
    return counts > 0, (codes >= 0) & (counts[codes] == 1)


def _leaves_room(table: CheckTable, name: str, members: Mask, counts: Positions) -> bool:
    """Whether most neighbours among the values are common, and lack the values between."""
    values = np.array(table.levels[name])[members] * 10 ** (table.decimals[name] or 0)
    steps, sizes = np.rint(np.diff(values)), counts[members]
    # Many values at even steps are a scale, which is only read coarsely.
    unit = steps.min() if len(steps) >= 5 else 1
    is_apart = (steps > unit) & (np.minimum(sizes[:-1], sizes[1:]) >= 5)
    return bool(is_apart.any() and 2 * is_apart.sum() >= len(steps))


def _are_rare(judge: Judge, rows: Mask) -> bool:
    return bool(rows.sum() <= 0.25 * min(judge.misses, 0.02 * judge.table.rows))


def _find_required(judge: Judge) -> None:
    """No rule reads a date or a key, so a check must refuse its gaps."""
    listed = {c.column for c in judge.kept if isinstance(c, OneOf) and c.where is None}
    used = {name for check in judge.kept for name in check.columns}
    for name in (name for name in judge.table.roles if name in used - listed):
        if _are_rare(judge, gaps := np.isnan(judge.table.values[name])):
            judge.keep(Present(column=name), gaps, are_errors=False)


def _count_differences(first: Positions, second: Positions) -> tuple[Positions, Positions]:
    """For each column of two tables of codes: the rows where both have a value, and differ."""
    both = (first >= 0) & (second >= 0)
    return both.sum(axis=1), (both & (first != second)).sum(axis=1)
