"""A score explained: what each feature adds, how to change it, and how two of them differ."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns, nan_as_none, object_array, records_by_row
from rulebox.engine.evaluator import evaluator, with_derived
from rulebox.engine.scores import LoweredSum
from rulebox.measure.statistics import evenly_spaced
from rulebox.rules import (
    LEAF,
    MAX_VALUE,
    Floats,
    Frozen,
    Interval,
    Linear,
    Means,
    Reference,
    RuleSet,
    Scoring,
    Sum,
    Tree,
    Value,
    counted,
    linear_terms,
    number_text,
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

# How far each feature moves one sum, on average.
Effects: TypeAlias = dict[str, float]
_MOST_ROWS = 2_000
# The mean distance of a normal value from its mean, in standard deviations.
_MEAN_DISTANCE = (2 / np.pi) ** 0.5
_ON_ROWS = (
    "A feature counts for more the further its contribution to the score lies from its average, "
    "on {rows}."
)
_FROM_THE_MODEL = (
    "A feature counts for more the further its splits or its weight move the score of a typical "
    "training row."
)
_UNKNOWN = (
    "The model keeps no spread of its features, so their weights cannot be compared; give data to "
    "rank them."
)
_ALONG_THE_PATH = (
    "A tree's part is shared out along the row's path (Saabas's method): one way among several, "
    "and not SHAP."
)
_NO_AVERAGE = (
    "The model keeps no average row, so each amount is measured from the model's own origin, and "
    "none is named as a reason. --reference DATA gives the average."
)
_MOST_NAMED = 5


class Contribution(Frozen, frozen=True, gc=False):
    """What one feature adds to a row's score. ``value`` is None where it is missing."""

    feature: str
    value: Value | None
    amount: float


class RowScore(Frozen, frozen=True, gc=False):
    """The score that decides a row: ``baseline`` plus the ``contributions``, up to rounding.

    Attributes
    ----------
    label : bool, int, float or str
        The class that a higher score speaks for.
    value : float
    cutoff : float or None
        None where each class has a score, and the largest wins.
    baseline : float
        The score before any feature is looked at: that of the average row, where it is known.
    contributions : tuple of Contribution
        From the feature that pushes hardest towards the row's answer to the one most against it.
    rivals : tuple of (label, score)
        The other classes' scores, with the largest first.
    is_from_average : bool
        False if the model needs a reference and has none. The amounts then rank no reasons.
    """

    label: Value
    value: float
    cutoff: float | None
    baseline: float
    contributions: tuple[Contribution, ...]
    rivals: tuple[tuple[Value, float], ...]
    is_from_average: bool = True

    @property
    def by_size(self) -> list[Contribution]:
        """The contributions with the largest first, whichever way they push."""
        return sorted(self.contributions, key=lambda each: -abs(each.amount))


def row_scores(rules: RuleSet, rows: Columns) -> list[RowScore | None]:
    """Each row's score with its contributions. None for a row, or a model, that has no score."""
    found: list[RowScore | None] = [None] * rows.rows
    run, program = evaluator(rules), evaluator(rules).program
    if not program.sums:
        return found
    outputs = [program.has_score, program.direction, *(each.total for each in program.sums)]
    has_score, direction, sums = np.hsplit(run.run(rows, outputs, np.float64), [1, 2])
    ranked = np.argsort(-sums, axis=1, kind="stable")
    whole = with_derived(rules.derived_features, rows)
    for position, total in enumerate(program.sums):
        group = np.flatnonzero((has_score[:, 0] == 1) & (ranked[:, 0] == position))
        if not len(group):
            continue
        # Ranked before the division, as the main reason is.
        added = run.run(rows.take(group), [*total.contributions.values()], np.float64)
        order = np.argsort(-direction[group] * added, axis=1, kind="stable")
        values = np.empty(added.shape, dtype=object)
        for at, name in enumerate(total.contributions):
            values[:, at] = nan_as_none(whole[name][group])
        fields = [
            object_array(total.contributions)[order],
            np.take_along_axis(values, order, axis=1),
            np.take_along_axis(added / total.divisor, order, axis=1),
        ]
        made = records_by_row(Contribution, fields, np.ones(added.shape, bool))
        for row, contributions in zip(group.tolist(), made, strict=True):
            own = sums[row].tolist()
            rivals = tuple((program.sums[at].label, own[at]) for at in ranked[row, 1:])
            sum_of = total.label, own[position], total.cutoff, total.baseline
            found[row] = RowScore(*sum_of, contributions, rivals, rules.names_reasons)
    return found


def method_text(rules: RuleSet) -> str:
    """Sentences on how a score is shared out among the features. Empty without a score."""
    if (scoring := rules.scoring) is None:
        return ""
    text = "What a feature adds is measured from its average over the training rows."
    if scoring.has_reference:
        rows = counted(rules.provenance.described_rows, "reference row")
        text = f"What a feature adds is measured from its average over the {rows}."
    elif scoring.needs_reference:
        text = _NO_AVERAGE if not scoring.ranks_features else "The score has one feature."
    names = [split[0].feature for split in scoring.splits]
    if any(len({names[at] for at in tree.nodes if at != LEAF}) > 1 for tree in scoring.trees):
        text += f" {_ALONG_THE_PATH}"
    return text


def score_columns(scores: Sequence[RowScore | None]) -> dict[str, list[object]]:
    """The columns of a data frame for the rows' scores. There are none if no row has one."""
    if not any(scores):
        return {}
    return {
        "score": [each.value if each else np.nan for each in scores],
        "baseline": [each.baseline if each else np.nan for each in scores],
        "contributions": [
            each and {c.feature: c.amount for c in each.contributions} for each in scores
        ],
    }


def contributions_of(score: RowScore | None) -> tuple[Contribution, ...]:
    return score.contributions if score else ()


def ranked_contributions(score: RowScore | None) -> tuple[Contribution, ...]:
    """The contributions, if their order is that of the row's reasons."""
    return score.contributions if score and score.is_from_average else ()


def score_effects(
    rules: RuleSet, scoring: Scoring, columns: Columns | None
) -> tuple[list[Effects], str]:
    """The effects of the features on each sum, and a sentence on how they were measured."""
    run = evaluator(rules)
    if columns is not None:
        scored = np.flatnonzero(run.run(columns, [run.program.has_score], bool))
        if len(scored):
            rows = columns.take(scored[evenly_spaced(len(scored), _MOST_ROWS)])
            which = f"the {counted(len(scored), 'row')} given"
            if rows.rows < len(scored):
                which = f"{rows.rows:,} of {which}"
            effects = [_effects_on_rows(rules, rows, each) for each in run.program.sums]
            return effects, _ON_ROWS.format(rows=which)
    if scoring.has_reference:
        which = f"the {counted(rules.provenance.described_rows, 'reference row')}"
        stored = [
            {each.feature: each.deviation / scoring.divisor for each in total.averages}
            for total in scoring.sums
        ]
        return stored, _ON_ROWS.format(rows=which)
    if any(isinstance(term, Linear) and term.spread is None for term in scoring.terms):
        return [{} for _ in scoring.sums], _UNKNOWN
    return [_effects_in_training(scoring, each) for each in scoring.sums], _FROM_THE_MODEL


def _effects_on_rows(rules: RuleSet, rows: Columns, total: LoweredSum) -> Effects:
    parts = total.contributions
    added = evaluator(rules).run(rows, [*parts.values()], np.float64) / total.divisor
    return dict(zip(parts, np.abs(added - added.mean(axis=0)).mean(axis=0).tolist(), strict=True))


def _effects_in_training(scoring: Scoring, total: Sum) -> Effects:
    """The effects that the model records. Two splits that cancel out on a row both count."""
    effects: Effects = defaultdict(float)
    for term in total.terms:
        if isinstance(term, Linear):
            effects[term.feature] += abs(term.weight * (term.spread or 0.0)) * _MEAN_DISTANCE
            continue
        otherwise, rows, means = Means.of(term.nodes, term.weights, term.rows)
        for at, node in enumerate(term.nodes):
            if node != LEAF and rows[0]:
                moved = sum(rows[to] * abs(means[to] - means[at]) for to in (at + 1, otherwise[at]))
                effects[scoring.splits[node][0].feature] += moved / rows[0] / scoring.divisor
    return effects


@dataclass(frozen=True)
class ColumnScale:
    """What the reference rows, or else the model itself, tell of a number column.

    ``cuts`` are the values of ``places`` decimals either side of each threshold. A ``smooth``
    column moves the score between them too, and is moved no further than the ``span`` of the rows.
    """

    unit: float
    typical: float
    places: int
    cuts: Floats
    smooth: bool
    span: tuple[float, float]

    def round(self, values: Floats) -> Floats:
        return _from_steps(np.round(values * 10.0**self.places), self.places)


def scales_of(rules: RuleSet, scoring: Scoring) -> dict[str, ColumnScale]:
    """The scale of each number column that the score reads."""
    thresholds = _thresholds(scoring)
    lines = {term.feature: term for term in scoring.terms if isinstance(term, Linear)}
    implied: dict[str, float] = {}
    for feature in rules.derived_features:
        own = _scale(thresholds[feature.name], lines.get(feature.name), None, None)
        slopes, _ = (feature.formula and linear_terms(feature.formula)) or ({}, 0.0)
        for column in rules.columns_behind([feature]):
            unit = own.unit / abs(slopes.get(column.name) or own.unit)
            implied[column.name] = min(unit, implied.get(column.name, unit))
    return {
        f.name: _scale(thresholds[f.name], lines.get(f.name), implied.get(f.name), f.reference)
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


def _scale(
    thresholds: list[float], line: Linear | None, implied: float | None, seen: Reference | None
) -> ColumnScale:
    """The scale of one column. ``implied`` is the unit that a formula over it gives it."""
    bounds, smooth = np.array(thresholds), line is not None or implied is not None
    if smooth or not thresholds:
        unit = abs((line and line.spread) or implied or 1.0)
        typical = line.origin if line else 1.0
    else:
        unit, typical = float(bounds.std()), float(np.median(bounds))
        unit = unit if unit > 1e-6 * abs(typical) else abs(typical) or 1.0
    # Trees part whole numbers at halves, or just under the next one.
    is_whole = not smooth and np.abs(2 * bounds - np.round(2 * bounds)).max(initial=0) < 1e-3
    span = (-math.inf, math.inf)
    if seen and seen.sd and seen.quantiles:
        unit, typical = seen.sd, seen.median
        is_whole = all(map(float.is_integer, seen.quantiles))
        span = seen.quantiles[0], seen.quantiles[-1]
    elif is_whole:
        unit = max(unit, 1.0)
    places = _DIGITS - 1 - math.floor(math.log10(unit := max(unit, 1 / MAX_VALUE)))
    if is_whole:
        places = min(places, 0) if smooth else 0
    bounds = np.unique(bounds)
    steps = np.round(bounds * 10.0**places)
    steps -= _from_steps(steps, places) > bounds
    cuts = _from_steps(np.union1d(steps, steps + 1), places)
    return ColumnScale(unit, round(typical, places) + 0.0, places, cuts, smooth, span)


def _from_steps(steps: Floats, places: int) -> Floats:
    # Powers of ten above 1 are exact, and those below are not.
    return np.asarray(steps * 10.0 ** max(-places, 0) / 10.0 ** max(places, 0) + 0.0)


class ScoreSearch:
    """Looks for a small change that takes a row's score to another outcome, by trying values.

    It takes the steps that gain most for their size, and then gives back what it did not need. It
    ends inside the rule at ``position`` or gives up. A smaller change may exist.
    """

    def __init__(
        self,
        rules: RuleSet,
        position: int,
        scales: Mapping[str, ColumnScale],
        categories: Mapping[str, Iterable[Value]],
        fixed: Collection[str],
        directions: Mapping[str, float],
    ) -> None:
        self._rules, self._scales, self._directions = rules, scales, directions
        program = evaluator(rules).program
        self._outputs = [program.has_score, program.regions[position].margin]
        self._free = [f.name for f in rules.used_features if f.name not in fixed]
        self._categories = {n: object_array(categories[n]) for n in self._free if n not in scales}

    def move(self, given: _Row, start: _Row) -> _Row:
        """Change the ``given`` row, setting out from ``start``, which meets the conditions."""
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
            distinct.setdefault(self._edited_columns(given, end), end)
        tightened = (self._tighten(given, end) for end in [*distinct.values()][:_FINALISTS])
        return min(tightened, key=lambda end: self._size(given, end), default=start)

    def _ways_in(self, given: _Row, row: _Row, gap: float) -> list[_Row]:
        names, ends, least = self._worth_trying(row), [], np.inf
        for _ in range(_MOST_STEPS):
            trials = {name: self._options(name, row[name]) for name in names}
            columns, values, gaps, extra = self._try_values(given, row, trials)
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

    def _tighten(self, given: _Row, row: _Row) -> _Row:
        for _ in range(2 * _MOST_STEPS):
            trials = {
                n: self._way_back(n, row[n], given[n]) for n in self._edited_columns(given, row)
            }
            columns, values, gaps, extra = self._try_values(given, row, trials)
            savings = np.where(gaps >= 0, -extra, 0.0)
            if not savings.max(initial=0.0) > 0:
                break
            row = row | {columns[savings.argmax()]: values[savings.argmax()]}
        return row

    def _worth_trying(self, row: _Row) -> list[str]:
        """Of very many columns, those that push hardest towards the row's present answer."""
        if len(self._free) <= _MOST_COLUMNS:
            return self._free
        (score,) = row_scores(self._rules, self._repeat(row, 1))
        assert score is not None
        pushing = (self._rules.by_name[each.feature] for each in score.contributions)
        names = (column.name for each in pushing for column in self._rules.columns_behind([each]))
        free = set(self._free)
        movable = [name for name in dict.fromkeys(names) if name in free]
        return movable[:_MOST_COLUMNS] or self._free[:1]

    def _options(self, name: str, value: Any) -> NDArray[Any]:
        if (scale := self._scales.get(name)) is None:
            return self._categories[name]
        value = value if abs(value) <= MAX_VALUE else scale.typical
        at = int(np.searchsorted(scale.cuts, value))
        spread = scale.cuts[evenly_spaced(len(scale.cuts), _MOST_VALUES)]
        options = [spread, scale.cuts[max(at - 2, 0) : at + 2]]
        if scale.smooth:
            low, high = min(scale.span[0], value), max(scale.span[1], value)
            options.append(np.clip(scale.round(value + scale.unit * _STRIDES), low, high))
        return np.concatenate(options)

    def _way_back(self, name: str, value: Any, given: Any) -> NDArray[Any]:
        if (scale := self._scales.get(name)) is None:
            return object_array([given])
        if not abs(given) <= MAX_VALUE:
            return np.array([given])
        if scale.smooth:
            return np.append(scale.round(value + (given - value) * _SHARES_BACK), given)
        low, high = sorted([value, given])
        cuts = scale.cuts[(low < scale.cuts) & (scale.cuts < high)]
        if value >= given:
            cuts = cuts[::-1]
        places = np.unique((len(cuts) * _SHARES_BACK).astype(np.intp))[: len(cuts)]
        return np.append(cuts[places], given)

    def _try_values(self, given: _Row, row: _Row, trials: _Trials) -> tuple[NDArray[Any], ...]:
        """For each value, on its own: its column, itself, the margin, and what it adds in size."""
        trials = {name: self._allowed(name, given[name], each) for name, each in trials.items()}
        counts = [len(values) for values in trials.values()]
        columns = np.repeat(object_array(trials), counts)
        rows, start = self._repeat(row, len(columns)), 0
        values, extra = np.empty(len(columns), dtype=object), np.empty(len(columns))
        for (name, tried), count in zip(trials.items(), counts, strict=True):
            part, start = slice(start, start + count), start + count
            rows[name][part] = values[part] = tried
            extra[part] = self._cost(name, given, tried) - self._cost(name, given, row[name])
        return columns, values, self._gaps(rows), extra

    def _allowed(self, name: str, given: Any, values: NDArray[Any]) -> NDArray[Any]:
        """The values that do not move a column against its direction."""
        if (direction := self._directions.get(name)) is None:
            return values
        return np.asarray(values[~(direction * values < direction * given)])

    def _repeat(self, row: _Row, count: int) -> Columns:
        types = {name: np.float64 if name in self._scales else object for name in row}
        return Columns({name: np.full(count, row[name], types[name]) for name in row}, count)

    def _gaps(self, rows: Columns) -> Floats:
        has_score, margin = evaluator(self._rules).run(rows, self._outputs, np.float64).T
        return np.where(has_score, margin, -np.inf)

    def _gap(self, row: _Row) -> float:
        return float(self._gaps(self._repeat(row, 1))[0])

    def _cost(self, name: str, given: _Row, values: Any) -> Any:
        old = given[name]
        if name in self._scales and abs(old) <= MAX_VALUE:
            return abs(values - old) / self._scales[name].unit
        return 1.0 * ((values != old) & (values == values))

    def _edited_columns(self, given: _Row, row: _Row) -> tuple[str, ...]:
        return tuple(name for name in self._free if self._cost(name, given, row[name]))

    def _size(self, given: _Row, row: _Row) -> float:
        return float(sum(self._cost(name, given, row[name]) for name in self._free))


def score_changes(old: RuleSet, new: RuleSet) -> Iterator[str]:
    """How two scores differ, in a few sentences: nobody compares thousands of leaves."""
    was, now = old.scoring, new.scoring
    if was is None or now is None:
        if was is not now:
            yield f"Only the {'new' if was is None else 'old'} model has a score."
        return
    if was.meaning != now.meaning:
        yield f"The score was {was.meaning}, and is {now.meaning}."
    if (was.cutoff, was.strict) != (now.cutoff, now.strict):
        yield f"The cut-off was {_cutoff_text(was)} and is {_cutoff_text(now)}."
    if was.link != now.link and was.meaning == now.meaning:
        yield "The model's probability or value is made from its score in another way."
    if _arithmetic(was) == _arithmetic(now):
        return
    yield "The scores are computed differently."
    before, after = (Counter(_term_key(s, tree) for tree in s.trees) for s in (was, now))
    if before != after:
        shared = counted((before & after).total(), "tree")
        yield f"It had {_size_text(was)}, and has {_size_text(now)}. The two share {shared}."
    yield from _weight_changes(was, now)
    yield from _share_changes(_effect_shares(old, was), _effect_shares(new, now))


def _cutoff_text(scoring: Scoring) -> str:
    if scoring.cutoff is None:
        return "absent"
    text = f"{'above' if scoring.strict else 'from'} {number_text(scoring.cutoff)}"
    if scoring.link and scoring.link.kind != "probability":
        text += f" ({scoring.source_name}: {scoring.link.of(np.array([scoring.cutoff]))[0]:.6g})"
    return text


def _size_text(scoring: Scoring) -> str:
    return f"{counted(len(scoring.trees), 'tree')} with {scoring.leaves:,} leaves"


def _term_key(scoring: Scoring, term: Tree | Linear) -> tuple[object, ...]:
    """A key that is equal for terms that give the same values and reasons, however numbered."""
    if isinstance(term, Linear):
        return term.feature, term.origin, term.weight
    splits = tuple(None if at == LEAF else scoring.splits[at] for at in term.nodes)
    return splits, term.weights, term.rows


def _arithmetic(scoring: Scoring) -> object:
    sums = [(s.label, s.base, [_term_key(scoring, term) for term in s.terms]) for s in scoring.sums]
    return scoring.divisor, sums


def _weight_changes(was: Scoring, now: Scoring) -> Iterator[str]:
    before, after = (
        {
            (term.feature, each.label): term.weight
            for each in scoring.sums
            for term in each.terms
            if isinstance(term, Linear)
        }
        for scoring in (was, now)
    )
    moved = [(key, before.get(key, 0.0), after.get(key, 0.0)) for key in before | after]
    moved = [each for each in moved if each[1] != each[2]]
    moved.sort(key=lambda each: -abs(each[2] - each[1]) / (abs(each[1]) + abs(each[2])))
    for (name, label), first, second in moved[:_MOST_NAMED]:
        whose = f" for {label!r}" if len(now.sums) > 1 else ""
        old, new = map(number_text, (first, second))
        yield f"The weight of {name!r}{whose} was {old} and is {new}."
    if rest := len(moved[_MOST_NAMED:]):
        yield f"{counted(rest, 'other weight')} changed by a smaller share."


def _share_changes(before: Effects, after: Effects) -> Iterator[str]:
    moved = {name: abs(after.get(name, 0) - before.get(name, 0)) for name in before | after}
    names = [name for name in sorted(moved, key=lambda name: -moved[name]) if moved[name] >= 0.01]
    if before and after and names:
        moves = (f"{n!r} from {before.get(n, 0):.0%} to {after.get(n, 0):.0%}" for n in names)
        yield f"Importance moved most for {', '.join([*moves][:_MOST_NAMED])}."


def _effect_shares(rules: RuleSet, scoring: Scoring) -> Effects:
    effects: Counter[str] = Counter()
    for each in score_effects(rules, scoring, None)[0]:
        effects.update(each)
    total = effects.total()
    return {name: effect / total for name, effect in effects.items() if effect}
