"""How the data differs from the rows that the rules were learned on, and whether it holds them."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns, is_missing
from rulebox.engine.evaluator import evaluator
from rulebox.measure.periods import ControlChart
from rulebox.measure.rows import Rows
from rulebox.measure.shares import FALSE_CONCERNS, Z_95, CheckAnswer, Effect, share, share_among
from rulebox.measure.statistics import (
    recorded_categories,
    watched_columns,
)
from rulebox.measure.tally import FeatureCounts, Tally
from rulebox.rules import (
    QUANTILE_LEVELS,
    Feature,
    Floats,
    Formula,
    Reference,
    RuleSet,
    Value,
    calculate,
    formula_inputs,
)

# With millions of rows any difference is significant, so it must also be large enough to matter.
_LEAST_SHIFT = 0.01
_LEAST_ROWS = 3

# The usual marks of the population stability index. A move of half a standard deviation gives
# about 0.25, and one of 0.7 about 0.5, which must be ruled out before a column is cleared.
MODERATE_INDEX, LARGE_INDEX, _HUGE_INDEX = 0.1, 0.25, 0.5
FEWEST_COMPARED = 30
_FEWEST_IN_A_BIN = 5
_WHOLLY_EMPTY = 0.99
_UNLIKELY = 1e-6
_FEW_OUTLIERS, _MOST_OUTLIERS = 0.2, 0.95


@dataclass(frozen=True)
class Shift:
    feature: str
    then: float
    now: float


def rejection_shifts(tally: Tally) -> list[Shift]:
    """The features for which clearly more or fewer rows are rejected than in training."""
    used, coverage = tally.rules.blamed_features, tally.rules.provenance.coverage
    rates = {f.name: f.reference.rejection_rate for f in used if f.reference}
    # Rules fit their own training rows best. The held-out rows show by how much.
    held_out = 1 - coverage.estimate if coverage and coverage.rows else 0.0
    optimism = max(held_out - sum(rate or 0 for rate in rates.values()), 0.0)
    blamed = tally.familiar.blamed
    if not _shifts(tally, rates, blamed, optimism):
        return []
    rows = familiar_sample(tally).columns
    accepted = tally.rules.accepts(rows)
    names = moved_columns(tally.rules, rows.take(~accepted), rows.take(accepted))
    shifts = _shifts(tally, rates, blamed)
    return [replace(shift, feature=names.get(shift.feature, shift.feature)) for shift in shifts]


def missing_shifts(tally: Tally) -> list[Shift]:
    """The features that clearly more or fewer rows lack than in training."""
    used = tally.rules.input_features
    rates = {f.name: f.reference.missing_rate for f in used if f.reference}
    return _shifts(tally, rates, tally.familiar.missing)


def _shifts(
    tally: Tally, rates: Mapping[str, float | None], counts: Counter[str], expected_rise: float = 0
) -> list[Shift]:
    trained_on, rows = tally.rules.provenance.described_rows, tally.familiar.rows
    moved = []
    for name, rate in rates.items():
        if rate is not None and rows:
            then = share_among(rate * trained_on, trained_on, len(rates))
            now = share_among(counts[name], rows, len(rates))
            beyond_chance = now.low > then.high + expected_rise or now.high < then.low
            if beyond_chance and abs(now.value - rate) >= max(_LEAST_SHIFT, _LEAST_ROWS / rows):
                moved.append(Shift(name, rate, now.value))
    return sorted(moved, key=lambda shift: -abs(shift.now - shift.then))


def unseen_categories(tally: Tally) -> dict[str, Counter[Value]]:
    """By feature, the rows in each new category, wherever all the old ones are on record."""
    return _unseen(tally.rules, tally.overall)


def unseen_share(tally: Tally, matters: float) -> Effect | None:
    """The largest share of rows with a new category in one column. It is clear past ``matters``."""
    rules, counts = tally.rules, tally.familiar
    if all(_training_categories(rules, feature) is None for feature in watched_columns(rules)):
        return None
    rows = max((each.total() for each in _unseen(rules, counts).values()), default=0)
    found = share(rows, counts.rows)
    return Effect(found.value, found.high, rows >= _LEAST_ROWS and found.low > matters)


def _unseen(rules: RuleSet, among: FeatureCounts) -> dict[str, Counter[Value]]:
    found = {}
    for feature in watched_columns(rules):
        if (known := _training_categories(rules, feature)) is not None:
            counts = among.categories[feature.name]
            found[feature.name] = Counter({v: n for v, n in counts.items() if v not in known})
    return {name: counts for name, counts in found.items() if counts}


def _training_categories(rules: RuleSet, feature: Feature) -> set[Value] | None:
    if feature.kind != "category":
        return None
    if (known := recorded_categories(rules, feature)) is not None:
        return known
    return rules.listed_categories(feature.name)


class BrokenColumn(NamedTuple):
    """A column with so many ``rows`` empty, or alike. If ``is_compared``, it once was not."""

    name: str
    kind: Literal["empty", "constant"]
    rows: int
    is_compared: bool


def broken_columns(tally: Tally) -> list[BrokenColumn]:
    """The columns that have lost over half their values, or all their variety."""
    rules, counts, found = tally.rules, tally.overall, []
    for feature in rules.input_features:
        name, reference = feature.name, feature.reference
        missing = counts.missing[name]
        present = counts.rows - missing
        values = counts.ends.get(name) or counts.categories[name].keys()
        # One machine's rows are a usual thing to audit, and so are one day's.
        is_constant = len(values) == 1 and name not in rules.selectors and not feature.is_date
        if reference is None:
            is_empty = missing >= max(_WHOLLY_EMPTY * counts.rows, FEWEST_COMPARED)
            is_constant = is_constant and present >= FEWEST_COMPARED
        else:
            is_empty = share(present, counts.rows).high < (1 - reference.missing_rate) / 2
            is_constant = is_constant and _share_at_most(reference, *values) ** present < _UNLIKELY
        if is_empty:
            found.append(BrokenColumn(name, "empty", missing, reference is not None))
        elif is_constant and present >= _FEWEST_IN_A_BIN:
            found.append(BrokenColumn(name, "constant", present, reference is not None))
    return found


def _share_at_most(reference: Reference, value: Any) -> float:
    """The greatest share of the described rows that can have had this value."""
    if reference.quantiles:
        pairs = list(zip(reference.quantiles, QUANTILE_LEVELS, strict=True))
        below = max((level for quantile, level in pairs if quantile < value), default=0.0)
        return min((level for quantile, level in pairs if quantile > value), default=1.0) - below
    counts = dict(reference.counts)
    return (counts.get(value, 0) + 1) / (sum(counts.values()) + 1)


@dataclass(frozen=True)
class ColumnShift:
    """A column's population stability ``index``. The ``effect`` is that, less what chance adds.

    ``then`` and ``now`` are medians, or else the shares of the ``category`` that moved most.
    """

    name: str
    index: float
    effect: Effect
    then: float
    now: float
    is_median: bool
    category: Value | None = None

    @property
    def answer(self) -> CheckAnswer:
        return self.effect.answer(LARGE_INDEX, _HUGE_INDEX)


def familiar_sample(tally: Tally) -> Rows:
    """The sampled rows that should be like those of training."""
    rows = tally.sample.rows
    return rows if rows.labels is None else rows.take(tally.key.familiar(rows.labels.tolist()))


def outlier_share(rules: RuleSet) -> float:
    """About what share of the rows that the statistics describe were known faults, or the like."""
    provenance = rules.provenance
    if provenance.coverage is None or not provenance.described_rows:
        return 0.0
    rejected = sum(f.reference.rejection_rate or 0 for f in rules.features if f.reference)
    found = max(1 - (1 - rejected) / provenance.coverage.requested, 0.0)
    if not provenance.reference_rows:
        inside = (n for rule in rules.rules for k, n in rule.support if k not in rules.labels)
        found += sum(inside) / provenance.described_rows
    return min(found, _MOST_OUTLIERS) if found >= _LEAST_SHIFT else 0.0


def column_shifts(tally: Tally, reference: Columns | None) -> list[ColumnShift]:
    """Each column against its stored statistics, or the ``reference`` rows that gave them.

    Where those hold faults too, a column is cleared if all the rows, faults included, are like
    them. Failing that, the normal rows are set against the part of them that fits best. The largest
    shift comes first.
    """
    rules, familiar, found = tally.rules, familiar_sample(tally), []
    if tally.rows < FEWEST_COMPARED or not rules.provenance.described_rows:
        return []
    outliers, features = outlier_share(rules), watched_columns(rules)
    for feature in (each for each in features if each.reference):
        known = reference[feature.name] if reference else None
        measure = partial(
            _column_shift, feature, rules.provenance.described_rows, known, len(features)
        )
        if outliers and (shift := measure(tally.sample.rows, 0.0)).answer == "no concern":
            found.append(shift)
        elif familiar.columns.rows >= FEWEST_COMPARED:
            found.append(measure(familiar, outliers))
    return sorted(found, key=lambda shift: -shift.index)


def _column_shift(
    feature: Feature, described: int, known: Any, comparisons: int, rows: Rows, outliers: float
) -> ColumnShift:
    stored, name, column = feature.reference, feature.name, rows.columns[feature.name]
    assert stored is not None
    present = column[~is_missing(column)]
    if feature.kind == "category":
        named, shares, counts = _category_bins(stored, present, described)
    else:
        named, present = [], np.sort(present)
        shares, counts = _number_bins(stored, present, known)
    expected = np.append(shares * (1 - stored.missing_rate), stored.missing_rate) * described
    seen = np.append(counts, len(column) - len(present))
    alike = 1.0 if rows.times is None else _likeness(column[np.argsort(rows.times, kind="stable")])
    index, effect = stability(_nearest_part(expected, seen, outliers), seen, alike, comparisons)
    if outliers > _FEW_OUTLIERS:
        # So much leeway could hide any shift.
        effect = effect._replace(most=math.inf)
    if stored.quantiles and len(present):
        medians = stored.median, float(present[len(present) // 2])
        return ColumnShift(name, index, effect, *medians, is_median=True)
    then, now = expected / described, seen / len(column)
    values = dict(enumerate(named)) | {len(seen) - 1: None}
    at = max(values, key=lambda at: abs(now[at] - then[at]))
    return ColumnShift(name, index, effect, then[at], now[at], False, values[at])


def _nearest_part(expected: Floats, seen: Floats, dropped: float) -> Floats:
    """The counts most like those ``seen`` that are left when a share of the expected is dropped."""
    if not dropped:
        return expected
    wanted, full = np.maximum(seen, 0.5), np.zeros(len(seen), dtype=bool)
    while True:
        rest = (1 - dropped) * expected.sum() - expected[full].sum()
        kept = np.where(full, expected, wanted * rest / wanted[~full].sum())
        if not (kept > expected).any():
            return kept
        full |= kept > expected


def stability(
    expected: Floats, seen: Floats, alike: float = 1.0, comparisons: int = 1
) -> tuple[float, Effect]:
    """The population stability index of two sets of counts, of which ``alike`` rows count as one.

    An empty bin counts as half a row. The effect is clear by the likelihood-ratio test.
    """
    from scipy.special import chdtrc, xlogy

    counts = np.array([expected, seen])[:, expected + seen > 1e-9]
    totals = counts.sum(axis=1, keepdims=True)
    then, now = np.where(counts > 1e-9, counts, 0.5) / totals
    index = float(((now - then) * np.log(now / then)).sum())
    freedom, worth = max(len(now) - 1, 1), 1 / float((alike / totals).sum())
    pooled = totals * counts.sum(axis=0) / counts.sum()
    deviance = 2 * float(xlogy(counts, counts / pooled).sum()) / alike
    size = max(index - freedom / worth, 0.0)
    # Chance spreads the index itself, and adds a sum of squares to it.
    spread = math.sqrt(2 * freedom / worth**2 + 4 * size / worth)
    most = max((math.sqrt(size) + Z_95 / math.sqrt(worth)) ** 2, size + Z_95 * spread)
    return index, Effect(size, most, bool(chdtrc(freedom, deviance) < FALSE_CONCERNS / comparisons))


def _category_bins(
    stored: Reference, values: NDArray[Any], described: int
) -> tuple[list[Value], Floats, Floats]:
    """The common categories, and the shares then and counts now of each and of all the rest."""
    present, now = max(described * (1 - stored.missing_rate), 1), Counter(values.tolist())
    least = _FEWEST_IN_A_BIN * present / max(min(present, len(values)), 1)
    common = {value: count for value, count in stored.counts if count >= least}
    shares = [count / present for count in common.values()]
    counts = [now[value] for value in common]
    rest = max(1 - sum(shares), 0.0), len(values) - sum(counts)
    return list(common), np.array([*shares, rest[0]]), np.array([*counts, rest[1]], dtype=float)


def _number_bins(stored: Reference, ordered: Floats, known: Floats | None) -> tuple[Floats, Floats]:
    """The shares then and the counts now, between the deciles of the ``known`` values if any."""
    if known is not None and len(known := np.sort(known[~np.isnan(known)])):
        tenths = np.quantile(known, np.linspace(0.1, 0.9, 9), method="inverted_cdf")
        # A value that spans two deciles gets a bin of its own.
        edges = np.union1d(tenths, np.nextafter(tenths[1:][tenths[1:] == tenths[:-1]], -np.inf))
        then, now = (_between(s.searchsorted(edges, "right"), len(s)) for s in (known, ordered))
        return then / len(known), now
    if not stored.quantiles:
        return np.ones(1), np.array([len(ordered)], dtype=float)
    low, high = stored.quantiles[0], stored.quantiles[-1]
    if low < high and {*stored.quantiles, *np.unique(ordered)[:3]} == {low, high}:
        # Quantiles say little of a flag, but its spread gives the share of its rarer value.
        rare = (1 - math.sqrt(max(1 - 4 * ((stored.sd or 0) / (high - low)) ** 2, 0))) / 2
        lows = 1 - rare if stored.median == low else rare
        return _between(np.array([lows]), 1), _between(ordered.searchsorted([high]), len(ordered))
    levels, edges = np.array([QUANTILE_LEVELS[2:-2], stored.quantiles[2:-2]])
    # How many rows tied with a quantile is not stored, so ties fall on the side that fits best.
    below, upto = ordered.searchsorted(edges, "left"), ordered.searchsorted(edges, "right")
    return _between(levels, 1), _between(np.clip(levels * len(ordered), below, upto), len(ordered))


def _between(cuts: NDArray[Any], total: float) -> Floats:
    return np.diff(cuts, prepend=0, append=total).astype(float)


def _likeness(column: NDArray[Any]) -> float:
    """How many neighbouring rows are worth one independent row, by their ranks' correlation."""
    present = column[~is_missing(column)]
    ranks = np.unique(present, return_inverse=True)[1].astype(float)
    if len(ranks) < 2 or not (ranks := ranks - ranks.mean()).any():
        return 1.0
    correlation = max(float(ranks[1:] @ ranks[:-1] / (ranks @ ranks)), 0.0)
    return (1 + correlation) / (1 - correlation)


def moved_columns(rules: RuleSet, rejected: Columns, usual: Columns) -> dict[str, str]:
    """For each formula, the column that moved in the rows rejected for it, such as ``power``.

    Where the rows cannot tell its columns apart, that is ``flow or power``. They are set against
    the ``usual`` rows or, if those are few, the stored medians.
    """
    if not rules.derived_features:
        return {}
    blamed = evaluator(rules).decide(rejected).feature
    return {
        each.name: " or ".join(
            trace_formula(rules, each, rejected.take(blamed == each.name), usual)
        )
        for each in rules.derived_features
    }


def trace_formula(rules: RuleSet, feature: Feature, rejected: Columns, usual: Columns) -> list[str]:
    """The columns that may have moved a derived feature in the ``rejected`` rows."""
    assert feature.formula is not None
    stored = {f.name: f.reference for f in rules.features if f.reference and f.reference.quantiles}
    formula, names = feature.formula, formula_inputs(feature.formula)
    moved, others = (_finite(rows.select(names)) for rows in (rejected, usual))
    if len(moved) < 2:
        return list(names)
    is_enough = len(others) >= max(len(moved), FEWEST_COMPARED)
    if is_enough and _is_as_in_training(formula, others, stored.get(feature.name)):
        return _suspects(formula, moved, others.mean(axis=0), others.std(axis=0), np.mean)
    if all(name in stored for name in names):
        medians = np.array([stored[name].median for name in names])
        spreads = np.array([stored[name].sd or 0.0 for name in names])
        return _suspects(formula, moved, medians, spreads, np.median)
    return list(names)


@np.errstate(all="ignore")
def _is_as_in_training(formula: Formula, rows: Floats, stored: Reference | None) -> bool:
    """Rows that were accepted may lie within the fault too, and then show nothing of normal."""
    values = calculate(formula, dict(zip(formula_inputs(formula), rows.T, strict=True)))
    return stored is None or bool(stored.quantiles[2] <= np.median(values) <= stored.quantiles[-3])


def _finite(columns: Columns) -> Floats:
    matrix = columns.numbers()
    return matrix[np.isfinite(matrix).all(axis=1)]


@np.errstate(all="ignore")
def _suspects(
    formula: Formula, rows: Floats, typical: Floats, spreads: Floats, middle: Any
) -> list[str]:
    """The columns that come near doing most to move the formula, each alone from a typical row.

    Related columns also move together, as under another load, which can make either seem to lead.
    So a column is cleared only if it stayed in place, and the lead is more than that could give.
    """
    names = formula_inputs(formula)
    usual, given = (dict(zip(names, side, strict=True)) for side in (typical, rows.T))
    start = calculate(formula, usual)

    def each_alone(values: Floats) -> Floats:
        pairs = zip(names, values, strict=True)
        found = [calculate(formula, usual | {name: value}) - start for name, value in pairs]
        return np.asarray(np.nan_to_num(found, posinf=0, neginf=0))

    whole = calculate(formula, given) - start
    pushes, size = np.nan_to_num(np.sign(whole)) * each_alone(rows.T), middle(np.abs(whole))
    leads = pushes[np.argmax(middle(pushes, axis=1))] - pushes
    # Spread that the rows plainly lack is that of their level, which more rows do not average out.
    wander = np.sqrt(np.maximum(spreads**2 - 2 * rows.var(axis=0), 0))
    chance = 2 * leads.std(axis=1) / math.sqrt(len(rows)) + 4 * np.abs(each_alone(typical + wander))
    is_behind = middle(leads, axis=1) > np.maximum(chance, size / 3)
    is_cleared = is_behind & (middle(pushes, axis=1) > -size / 2)
    return list(compress(names, ~is_cleared))


def blame_columns(chart: ControlChart, rules: RuleSet, sample: Rows) -> ControlChart:
    """The chart with columns in place of formulas. Each rise is traced on its own rows."""
    if not rules.derived_features or sample.times is None:
        return chart
    accepted, columns = rules.accepts(sample.columns), sample.columns
    inside = [chart.within(shift, sample.times) for shift in chart.rises]
    calm = ~np.any(inside, axis=0) if inside else np.ones(columns.rows, dtype=bool)
    usual = columns.take(calm & accepted)
    names = [moved_columns(rules, columns.take(calm & ~accepted), usual)] * len(chart.periods)
    for shift, rows in zip(chart.rises, inside, strict=True):
        own = moved_columns(rules, columns.take(rows & ~accepted), usual)
        names[shift.first : shift.last + 1] = [own] * (shift.last + 1 - shift.first)
    periods = []
    for period, name_of in zip(chart.periods, names, strict=True):
        blamed: Counter[str] = Counter()
        for feature, count in period.blamed.items():
            blamed[name_of.get(feature, feature)] += count
        periods.append(replace(period, blamed=blamed))
    return replace(chart, periods=periods)
