"""A small change that takes a row's score to another outcome, found by trying values."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns
from rulebox.engine.evaluator import evaluator
from rulebox.explain.checks import objects
from rulebox.explain.contributions import row_scores
from rulebox.rules import (
    LEAF,
    MAX_VALUE,
    Floats,
    Interval,
    Linear,
    RuleSet,
    Scoring,
    Value,
    linear_terms,
)

_Row: TypeAlias = dict[str, Any]
_Trials: TypeAlias = Mapping[str, NDArray[Any]]

# These bound the work for one row, however large the model.
_MOST_COLUMNS, _MOST_VALUES, _MOST_STEPS, _FINALISTS = 30, 24, 20, 3
# A step must close this share of the gap if any can, or a change would be many tiny edits.
_LEAST_GAIN = 0.25
# Moves in units, for a column that changes the score between thresholds too.
_STRIDES = np.outer(
    [-1.0, 1.0], 2.0 ** np.array([-4, -3, -2, -1, 0, 1, 2, 3, 5, 8, 12, 20])
).ravel()
# Shares of the way back to a row's own value: even ones, and ever smaller ones to finish with.
_SHARES_BACK = np.concatenate([np.arange(1, 16) / 16, 2.0 ** -np.arange(5, 16)])
_DIGITS = 3
# Libraries put a threshold out here to part the missing values from all others.
_FAR = 1e30


@dataclass(frozen=True)
class Scale:
    """What a model tells of a number column, for want of its training rows.

    ``cuts`` are the values of ``places`` decimals either side of each threshold. A ``smooth``
    column moves the score between them too.
    """

    unit: float
    typical: float
    places: int
    cuts: Floats
    smooth: bool

    def rounded(self, values: Floats) -> Floats:
        return _from_steps(np.round(values * 10.0**self.places), self.places)


def scales_of(rules: RuleSet) -> dict[str, Scale]:
    """For each number column that the score reads."""
    assert rules.scoring is not None
    thresholds = _thresholds(rules.scoring)
    lines = {term.feature: term for term in rules.scoring.terms if isinstance(term, Linear)}
    implied: dict[str, float] = {}
    for feature in rules.derived_features:
        own = _scale(thresholds[feature.name], lines.get(feature.name), None)
        slopes, _ = (feature.formula and linear_terms(feature.formula)) or ({}, 0.0)
        for column in rules.columns_behind([feature]):
            unit = own.unit / abs(slopes.get(column.name) or own.unit)
            implied[column.name] = min(unit, implied.get(column.name, unit))
    return {
        f.name: _scale(thresholds[f.name], lines.get(f.name), implied.get(f.name))
        for f in rules.used_features
        if f.kind == "number"
    }


def _thresholds(scoring: Scoring) -> dict[str, list[float]]:
    """For each use of a split, the last number below each of its bounds."""
    found: dict[str, list[float]] = defaultdict(list)
    nodes = np.concatenate([(LEAF,), *(tree.nodes for tree in scoring.trees)])
    uses = np.bincount(nodes[nodes != LEAF], minlength=len(scoring.splits)).tolist()
    for split, count in zip(scoring.splits, uses, strict=True):
        for interval in (each for each in split if isinstance(each, Interval)):
            low, high = interval.span
            bounds = (math.nextafter(low, -math.inf), high)
            found[interval.feature] += [bound for bound in bounds if abs(bound) < _FAR] * count
    return found


def _scale(thresholds: list[float], line: Linear | None, implied: float | None) -> Scale:
    """``implied`` is the unit that a formula over the column gives it."""
    bounds, smooth = np.array(thresholds), line is not None or implied is not None
    if smooth or not thresholds:
        unit, typical = abs((line and line.spread) or implied or 1.0), line.origin if line else 1.0
    else:
        unit, typical = float(bounds.std()), float(np.median(bounds))
        unit = unit if unit > 1e-6 * abs(typical) else abs(typical) or 1.0
    # Trees part whole numbers at halves, or just under the next one.
    if not smooth and np.abs(2 * bounds - np.round(2 * bounds)).max(initial=0) < 1e-3:
        unit, places = max(unit, 1.0), 0
    else:
        places = _DIGITS - 1 - math.floor(math.log10(unit := max(unit, 1 / MAX_VALUE)))
    bounds = np.unique(bounds)
    steps = np.round(bounds * 10.0**places)
    steps -= _from_steps(steps, places) > bounds
    cuts = _from_steps(np.union1d(steps, steps + 1), places)
    return Scale(unit, round(typical, places) + 0.0, places, cuts, smooth)


def _from_steps(steps: Floats, places: int) -> Floats:
    # Powers of ten above 1 are exact, and those below are not.
    return np.asarray(steps * 10.0 ** max(-places, 0) / 10.0 ** max(places, 0) + 0.0)


def _spaced(values: NDArray[Any]) -> NDArray[Any]:
    places = np.linspace(0, len(values) - 1, min(len(values), _MOST_VALUES))
    return values[places.round().astype(np.intp)]


class ScoreSearch:
    """Takes the steps that gain most for their size, and then gives back what it did not need.

    It ends inside the rule at ``position`` or gives up. A smaller change may exist.
    """

    def __init__(
        self,
        rules: RuleSet,
        position: int,
        scales: Mapping[str, Scale],
        categories: Mapping[str, Iterable[Value]],
        fixed: Collection[str],
    ) -> None:
        self._rules, self._scales = rules, scales
        program = evaluator(rules).program
        self._outputs = [program.has_score, program.regions[position].margin]
        self._free = [f.name for f in rules.used_features if f.name not in fixed]
        self._categories = {n: objects(categories[n]) for n in self._free if n not in scales}

    def moved(self, given: _Row, start: _Row) -> _Row:
        """``start`` is the ``given`` row, with each column's own condition met if it can be."""
        if (gap := self._gap(start)) == -np.inf:
            gaps = (n for n in self._free if n in self._scales and not abs(start[n]) <= MAX_VALUE)
            start = start | {name: self._scales[name].typical for name in gaps}
            gap = self._gap(start)
        if gap == -np.inf or not self._free:
            return start
        ends = [start] if gap >= 0 else self._ways_in(given, start, gap)
        ends.sort(key=lambda end: self._size(given, end))
        distinct: dict[tuple[str, ...], _Row] = {}
        for end in ends:
            distinct.setdefault(self._edited(given, end), end)
        tightened = (self._tightened(given, end) for end in [*distinct.values()][:_FINALISTS])
        return min(tightened, key=lambda end: self._size(given, end), default=start)

    def _ways_in(self, given: _Row, row: _Row, gap: float) -> list[_Row]:
        names, ends, least = self._worth_trying(row), [], np.inf
        for _ in range(_MOST_STEPS):
            trials = {name: self._options(name, row[name]) for name in names}
            columns, values, gaps, extra = self._tried(given, row, trials)
            sizes = self._size(given, row) + extra
            for name in dict.fromkeys(columns[gaps >= 0]):
                at = np.argmin(np.where((gaps >= 0) & (columns == name), sizes, np.inf))
                ends.append(row | {name: values[at]})
                least = min(least, sizes[at])
            gains = np.where((gaps < 0) & (sizes < least), gaps - gap, 0.0)
            if not (most := gains.max(initial=0.0)) > 0:
                break
            is_worthwhile = gains >= min(-gap * _LEAST_GAIN, most)
            at = np.argmax(np.where(is_worthwhile, gains / np.maximum(extra, 1e-9), 0.0))
            row, gap = row | {columns[at]: values[at]}, gaps[at]
        return ends

    def _tightened(self, given: _Row, row: _Row) -> _Row:
        for _ in range(2 * _MOST_STEPS):
            trials = {n: self._way_back(n, row[n], given[n]) for n in self._edited(given, row)}
            columns, values, gaps, extra = self._tried(given, row, trials)
            savings = np.where(gaps >= 0, -extra, 0.0)
            if not savings.max(initial=0.0) > 0:
                break
            row = row | {columns[savings.argmax()]: values[savings.argmax()]}
        return row

    def _worth_trying(self, row: _Row) -> list[str]:
        """Of very many columns, those that push hardest towards the row's present answer."""
        if len(self._free) <= _MOST_COLUMNS:
            return self._free
        (score,) = row_scores(self._rules, self._repeated(row, 1))
        assert score is not None
        features, free = (
            dict(zip(self._rules.names, self._rules.features, strict=True)),
            {*self._free},
        )
        pushing = (features[each.feature] for each in score.contributions)
        names = (column.name for each in pushing for column in self._rules.columns_behind([each]))
        return [name for name in dict.fromkeys(names) if name in free][
            :_MOST_COLUMNS
        ] or self._free[:1]

    def _options(self, name: str, value: Any) -> NDArray[Any]:
        if (scale := self._scales.get(name)) is None:
            return self._categories[name]
        value = value if abs(value) <= MAX_VALUE else scale.typical
        at = int(np.searchsorted(scale.cuts, value))
        strides = scale.rounded(value + scale.unit * _STRIDES[: None if scale.smooth else 0])
        return np.concatenate([_spaced(scale.cuts), scale.cuts[max(at - 2, 0) : at + 2], strides])

    def _way_back(self, name: str, value: Any, given: Any) -> NDArray[Any]:
        if (scale := self._scales.get(name)) is None:
            return objects([given])
        if not abs(given) <= MAX_VALUE:
            return np.array([given])
        if scale.smooth:
            return np.append(scale.rounded(value + (given - value) * _SHARES_BACK), given)
        low, high = sorted([value, given])
        cuts = scale.cuts[(low < scale.cuts) & (scale.cuts < high)][:: 1 if value < given else -1]
        places = np.unique((len(cuts) * _SHARES_BACK).astype(np.intp))[: len(cuts)]
        return np.append(cuts[places], given)

    def _tried(self, given: _Row, row: _Row, trials: _Trials) -> tuple[NDArray[Any], ...]:
        """For each value, on its own: its column, itself, the margin, and what it adds in size."""
        counts = [len(values) for values in trials.values()]
        columns = np.repeat(objects(trials), counts)
        rows, start = self._repeated(row, len(columns)), 0
        values, extra = np.empty(len(columns), dtype=object), np.empty(len(columns))
        for (name, tried), count in zip(trials.items(), counts, strict=True):
            part, start = slice(start, start + count), start + count
            rows[name][part] = values[part] = tried
            extra[part] = self._cost(name, given, tried) - self._cost(name, given, row[name])
        return columns, values, self._gaps(rows), extra

    def _repeated(self, row: _Row, count: int) -> Columns:
        types = {name: np.float64 if name in self._scales else object for name in row}
        return Columns({name: np.full(count, row[name], types[name]) for name in row}, count)

    def _gaps(self, rows: Columns) -> Floats:
        has_score, margin = evaluator(self._rules).run(rows, self._outputs, np.float64).T
        return np.where(has_score, margin, -np.inf)

    def _gap(self, row: _Row) -> float:
        return float(self._gaps(self._repeated(row, 1))[0])

    def _cost(self, name: str, given: _Row, values: Any) -> Any:
        old = given[name]
        if name in self._scales and abs(old) <= MAX_VALUE:
            return abs(values - old) / self._scales[name].unit
        return 1.0 * ((values != old) & (values == values))

    def _edited(self, given: _Row, row: _Row) -> tuple[str, ...]:
        return tuple(name for name in self._free if self._cost(name, given, row[name]))

    def _size(self, given: _Row, row: _Row) -> float:
        return float(sum(self._cost(name, given, row[name]) for name in self._free))
