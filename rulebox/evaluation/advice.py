"""Trial fits that say what a model would miss: unseen classes, broken relations, shorter rules."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from rulebox.engine.columns import Columns
from rulebox.engine.evaluator import with_derived
from rulebox.engine.windows import SeriesNumbers
from rulebox.learn.arrays import Positions
from rulebox.learn.backtest import shift_values
from rulebox.learn.kmeans import cell_means
from rulebox.learn.parameters import group_names
from rulebox.learn.relations import find_relations
from rulebox.learn.training import Training, number_names, without_check_columns
from rulebox.measure.statistics import evenly_spaced
from rulebox.rules import InputError, RuleSet, Value, linear_terms

# These bound the cost: with more classes several leave together, and more rows are thinned.
_MOST_FITS = 5
_MOST_ROWS = 2_000

# Rows are moved this many of a relation's standard deviations off it.
BREAK = 5
# Relations help if they stop this share of those rows more.
_LEAST_GAIN = 0.25
# Nobody asked for the trial, so these keep it short.
_MOST_COLUMNS, _MOST_RELATIONS = 200, 10
# A short rule has this many conditions, and is tried for rules of over twice as many.
_SHORT = 20


@dataclass(frozen=True)
class LeftOut:
    label: Value
    rows: int
    rejected: int


def left_out_rejections(
    classifier: Any,
    columns: Columns,
    labels: NDArray[Any],
    progress: Callable[[int, int], None] = lambda done, total: None,
    times: Any = None,
) -> list[LeftOut]:
    """Refit without each class. A class is omitted if the others cannot be learned alone."""
    classes, codes = np.unique(labels, return_inverse=True)
    members = (np.flatnonzero(codes == code) for code in range(len(classes)))
    kept = np.sort(np.concatenate([_thin(rows) for rows in members]))
    columns, labels, codes = columns.take(kept), labels[kept], codes[kept]
    fits = min(len(classes), _MOST_FITS)
    tried, rejected = np.zeros((2, len(kept)), dtype=bool)
    for turn in range(fits):
        absent = codes % fits == turn
        with suppress(InputError):
            time = None if times is None else times[kept[~absent]]
            without = clone(classifier).fit(columns.take(~absent), labels[~absent], time=time)
            rejected[absent] = ~without.rules_.accepts(columns.take(absent))
            tried |= absent
        progress(turn + 1, fits)
    return [
        LeftOut(label, int(rows.sum()), int(rejected[rows].sum()))
        for code, label in enumerate(classes.tolist())
        if (rows := tried & (codes == code)).any()
    ]


def _thin(rows: Positions) -> Positions:
    return rows[evenly_spaced(len(rows), _MOST_ROWS)]


class MissedRelation(NamedTuple):
    """The shares of rows that pass when they are `BREAK` deviations off the relation."""

    formula: str
    accepted: float
    accepted_with_relations: float

    @property
    def gain(self) -> float:
        return self.accepted - self.accepted_with_relations


def missed_relation(
    fitted: Any,
    normal: Columns,
    labels: NDArray[Any] | None = None,
    times: Any = None,
) -> MissedRelation | None:
    """The relation whose breach ``relations=True`` would catch so much better, if there is one."""
    if len(number_names(normal)) > _MOST_COLUMNS:
        return None
    table, labels, times = _draw_trial(fitted, normal, labels, times)
    classes, codes = np.unique(labels, return_inverse=True)
    measured = without_check_columns(table)
    if not find_relations(Training(measured, tuple(classes), codes, measured.names)):
        return None
    # What the sample cannot teach is no fault of the user's fit.
    with suppress(InputError):
        related = _fit_trial(fitted, table, labels, times, relations=True)
        tried = _breaches(fitted.rules_, related, table, codes)
        helpful = (each for each in tried if each.gain >= _LEAST_GAIN)
        return max(helpful, key=lambda each: each.gain, default=None)
    return None


def _draw_trial(
    fitted: Any, normal: Columns, labels: NDArray[Any] | None, times: Any
) -> tuple[Columns, NDArray[Any], Any]:
    """Some rows with their labels and times. Each machine has its own rules, so one is tried."""
    groups = SeriesNumbers(group_names(fitted.by)).of(normal)
    rows = _thin(np.flatnonzero(groups == np.bincount(groups).argmax()))
    labels = np.zeros(len(rows)) if labels is None else labels[rows]
    return normal.take(rows), labels, None if times is None else times[rows]


def _fit_trial(fitted: Any, table: Columns, labels: Any, times: Any, **changes: Any) -> RuleSet:
    """The rules under other parameters. They keep the checks, which are slow to find."""
    trial = clone(fitted).set_params(**changes)
    trial._trial_checks = fitted.rules_.checks
    rules: RuleSet = trial.fit(table, labels, time=times).rules_
    return rules


def _breaches(
    plain: RuleSet, related: RuleSet, table: Columns, codes: Positions
) -> Iterator[MissedRelation]:
    passing = plain.accepts(table) & related.accepts(table)
    table, codes = table.take(passing), codes[passing]
    given = {feature.name for feature in plain.features}
    found = [feature for feature in related.derived_features if feature.name not in given]
    for feature in found[:_MOST_RELATIONS]:
        assert feature.formula is not None
        sums = with_derived([feature], table)[feature.name]
        if not (linear := linear_terms(feature.formula)) or np.isnan(sums).all():
            continue
        complete = np.flatnonzero(~np.isnan(sums))
        rows, own = table.take(complete), np.unique(codes[complete], return_inverse=True)[1]
        column, coefficient = next(iter(linear[0].items()))
        spread = np.std(sums[complete] - cell_means(sums[complete, None], own)[own, 0])
        # An exact sum has no spread, and rounding noise is no breach of it.
        spread = max(spread / abs(coefficient), 1e-3 * rows[column].std())
        shifted = rows[column] + BREAK * spread * (-1) ** np.arange(rows.rows)
        moved = Columns({**rows.arrays, column: shifted}, rows.rows)
        shares = (float(rules.accepts(moved).mean()) for rules in (plain, related))
        yield MissedRelation(feature.name, *shares)


class ShorterRules(NamedTuple):
    """Rules within a ``budget`` of conditions, and the shares of synthetic faults rejected."""

    budget: int
    features: int
    caught: float
    caught_now: float


def try_shorter_rules(
    fitted: Any, normal: Columns, labels: NDArray[Any] | None = None, times: Any = None
) -> ShorterRules | None:
    """What ``max_conditions`` would give up, for boxes that are long and had no budget."""
    has_no_budget = getattr(fitted, "max_conditions", _SHORT) is None
    if not has_no_budget or len(normal.names) > _MOST_COLUMNS:
        return None
    groups = fitted.rules_.provenance.coverage.by_group if fitted.rules_.provenance.coverage else ()
    if len(fitted.rules_.conditions) <= 2 * _SHORT * max(1, len(groups)):
        return None
    table, labels, times = _draw_trial(fitted, normal, labels, times)
    with suppress(InputError):
        short = _fit_trial(fitted, table, labels, times, max_conditions=_SHORT)
        faults = shift_values(table)[0], _mix_rows(table)
        caught, caught_now = (
            float(np.mean([1 - rules.accepts(each).mean() for each in faults]))
            for rules in (short, fitted.rules_)
        )
        return ShorterRules(_SHORT, len(short.used_features), caught, caught_now)
    return None


def _mix_rows(table: Columns) -> Columns:
    """Rows that take about half of their values from another row."""
    random = np.random.default_rng(0)
    others = table.take(random.permutation(table.rows))
    mixed = {
        name: np.where(random.random(table.rows) < 0.5, column, others[name])
        for name, column in table.arrays.items()
    }
    return Columns(mixed, table.rows)
