"""The rows on which an export is most likely to differ from its rules, with their answers."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns, is_missing
from rulebox.engine.evaluator import evaluator
from rulebox.export.hard_rows import boundaries
from rulebox.export.hard_rows.space import Points, Space
from rulebox.rules import MAX_VALUE, Feature, Floats, Interval, RuleSet, Shape, Tidying, date_text

# Among the columns of a sequence: whether an alarm stands.
ALARMS = "rulebox_alarm"
_BLANKS = {None: math.nan, "float": math.nan, "text": ""}

_EXTREMES = (
    *(sign * size for sign in (1, -1) for size in (math.inf, 1e200, MAX_VALUE, 5e-324)),
    math.nextafter(MAX_VALUE, math.inf),
    1e-170,
    0.0,
)
_RULES_PER_SUSPECT = 20
_FEW = 40

_SHORT_BITS = 10


@dataclass(frozen=True)
class TrialRows:
    """Where ``blank`` is set, a row's missing values are sent as NaN or "", and not as NULL.

    The rows of a sequence hold their windows and alarms, and the columns named in ``time``.
    """

    rules: RuleSet
    columns: Columns
    origins: NDArray[np.object_]
    blank: NDArray[np.bool_]
    time: tuple[str, ...] = ()

    @classmethod
    def of(cls, rules: RuleSet, columns: Columns, origins: Sequence[str]) -> "TrialRows":
        return cls(rules, columns, np.array(origins, dtype=object), np.zeros(len(origins), bool))

    def __len__(self) -> int:
        return self.columns.rows

    def take(self, rows: NDArray[Any] | slice) -> "TrialRows":
        columns, origins, blank = self.columns.take(rows), self.origins[rows], self.blank[rows]
        return TrialRows(self.rules, columns, origins, blank, self.time)

    @property
    def features(self) -> list[Feature]:
        """The columns that a target is given."""
        inputs = self.rules.input_features
        others = [name for name in self.time if name not in {feature.name for feature in inputs}]
        return [*inputs, *(Feature(name, "category", "integer") for name in others)]

    def followed_by(self, other: "TrialRows") -> "TrialRows":
        names = [feature.name for feature in self.rules.used_features]
        arrays = {name: np.concatenate([self.columns[name], other.columns[name]]) for name in names}
        return TrialRows(
            self.rules,
            Columns(arrays, len(self) + len(other)),
            np.concatenate([self.origins, other.origins]),
            np.concatenate([self.blank, other.blank]),
        )

    def cells(self, feature: Feature) -> list[Any]:
        """One feature's values, as a target receives them."""
        column = self.columns[feature.name]
        cells, missing = column.astype(object), is_missing(column)
        cells[missing] = None
        if feature.is_date:
            cells[~missing] = [*map(date_text, column[~missing].tolist())]
            cells[missing & self.blank] = ""
            return list(cells)
        cells[missing & self.blank] = _BLANKS.get(feature.category_type)
        return list(cells)

    def records(self) -> list[dict[str, Any]]:
        features = self.features
        names = [feature.name for feature in features]
        rows = zip(range(len(self)), *map(self.cells, features), strict=True)
        return [dict(zip(names, row[1:], strict=True)) for row in rows]

    def expected(self, answers: Sequence[str]) -> dict[str, list[Any]]:
        """The rules' answers, by name. A rule and a reason cost far more than the others."""
        if "alarm" in answers:
            others = self.expected([answer for answer in answers if answer != "alarm"])
            alarms = self.columns[ALARMS] if self.rules.alarm else self.rules.alarms(self.columns)
            return others | {"alarm": alarms.tolist()}
        run = evaluator(self.rules)
        ask = {"accepted": run.accepts, "label": run.label}
        ask |= dict.fromkeys(run.program.tolerances, run.source_numbers)
        found = {}
        if not ask.keys() >= set(answers):
            decisions = run.decide(self.columns)
            found = vars(decisions) | decisions.reasons
            # Without a link, a value is the score itself.
            found["value"] = found["probability"] = found["score"]
        for answer in answers:
            if answer in run.program.tolerances or answer not in found:
                found[answer] = ask[answer](self.columns)
        return {
            answer: [each if each == each else None for each in found[answer].tolist()]
            for answer in answers
        }


@dataclass(frozen=True)
class HardRows:
    """The rows are shuffled, so any first few are a sample. Rounding decides the ``delicate``."""

    trial: TrialRows
    delicate: NDArray[np.bool_]
    boundaries: int
    flipped: int
    untried_bounds: int
    unreached: list[str]


@dataclass(frozen=True)
class _PointGroup:
    points: Points
    origins: list[str]
    delicate: bool = False
    blank: bool = False


# Formulas are also tried where they overflow or have no value.
@np.errstate(all="ignore")
def hard_rows(space: Space, most: int, lean: bool = False) -> HardRows:
    """Roughly ``most`` rows at most. The bounds of boxes have first claim on them.

    ``lean`` keeps the two rows either side of each boundary, and few others.
    """
    bounds = [*boundaries.box_bounds(space, most // 4), *boundaries.split_bounds(space, most // 4)]
    curved = [
        *boundaries.formula_bounds(space, most // 8),
        *boundaries.check_bounds(space, most // 8),
        *boundaries.surfaces(space, most // 8),
        *boundaries.label_borders(space, most // 16),
        *boundaries.formula_splits(space, most // 16),
        *boundaries.outcome_borders(space, most // 16),
    ]
    groups = list(_unusual(space, min(most // 16, _FEW) if lean else most // 16))
    for found, delicate in ((bounds, False), (curved, True)):
        for pairs in found:
            groups += [
                _PointGroup(side, pairs.origins, delicate) for side in (pairs.inner, pairs.outer)
            ]
            groups += [_PointGroup(points, pairs.origins) for points in pairs.beside if not lean]
    sizes = [len(group.points) for group in groups]
    trial = TrialRows(
        space.rules,
        space.columns(np.concatenate([group.points for group in groups])),
        np.array([origin for group in groups for origin in group.origins], dtype=object),
        np.repeat([group.blank for group in groups], sizes),
    )
    order = space.rng.permutation(len(trial))
    flips = [boundaries.flips(space, pairs.inner, pairs.outer) for pairs in (*bounds, *curved)]
    every_bound = boundaries.bound_count(space) + boundaries.split_count(space)
    return HardRows(
        trial=trial.take(order),
        delicate=np.repeat([group.delicate for group in groups], sizes)[order],
        boundaries=sum(map(len, flips)),
        flipped=sum(int(flipped.sum()) for flipped in flips),
        untried_bounds=every_bound - sum(len(pairs.origins) for pairs in bounds),
        unreached=[origin for pairs in (*bounds, *curved) for origin in pairs.unreached],
    )


def _unusual(space: Space, most: int) -> Iterator[_PointGroup]:
    """The middle of each rule, as it is and with a value missing, extreme or of any category."""
    rules = [space.rules.rules[at] for at in boundaries.drawn(space, len(space.rules), most)]
    middles = np.array([space.middle(rule.region) for rule in rules])
    yield _PointGroup(middles, [f"rule {rule.id}, middle" for rule in rules], delicate=True)

    def changed(
        changes: list[tuple[int, int, float]], what: str, blank: bool = False
    ) -> _PointGroup:
        changes = [changes[at] for at in boundaries.drawn(space, len(changes), most)]
        points = middles[[at for at, _, _ in changes]]
        for point, (_, axis, value) in zip(points, changes, strict=True):
            point[axis] = value
        origins = [f"rule {rules[at].id}, {space.names[axis]} {what}" for at, axis, _ in changes]
        return _PointGroup(points, origins, blank=blank)

    users: dict[int, list[int]] = defaultdict(list)
    for at, rule in enumerate(rules):
        for axis in dict.fromkeys([*space.axes(rule.region), *space.checked_axes]):
            users[axis].append(at)
    missing = [(at, axis, math.nan) for axis in users for at in users[axis]]
    yield changed(missing, "missing")
    yield changed(missing, "missing", blank=True)
    extremes, coded, suspect, categories = [], [], [], []
    near = [math.nextafter(v, to) for v in space.suspects for to in (-math.inf, v, math.inf)]
    for axis, using in users.items():
        if pool := space.pools.get(space.names[axis]):
            places = boundaries.drawn(space, len(pool), max(16, most // len(using)))
            categories += [(at, axis, float(place)) for at in using for place in places]
        else:
            two = [using[at] for at in boundaries.drawn(space, len(using), 2)]
            extremes += [(at, axis, value) for at in two for value in _EXTREMES]
            tidying = space.rules.tidyings.get(space.names[axis], Tidying())
            coded += [(at, axis, code) for at in using for code in tidying.codes]
            suspect += [(at, axis, value) for at in using[:_RULES_PER_SUSPECT] for value in near]
    yield changed(extremes, "extreme")
    yield changed(coded, "at a code for no value")
    yield changed(suspect, "at a value that the SQL adds")
    yield changed(categories, "of another category")
    yield _ties(space, middles, [rule.region for rule in rules])


def _ties(space: Space, middles: Points, regions: list[Shape]) -> _PointGroup:
    """Rows that several features, or several rules, have an equal claim to."""
    numbers = np.array([name not in space.pools for name in space.names], dtype=bool)
    halfway = np.where(numbers, (middles + np.roll(middles, 1, axis=0)) / 2, middles)
    reaches = np.array([space.extent(region)[1] for region in regions])
    diagonals = (middles + 2 * reaches)[reaches.any(axis=1)]
    alike = [np.where(numbers, value, middles[0]) for value in (math.inf, MAX_VALUE, 0.0)]
    points = np.array([*halfway, *diagonals, *alike, np.full(len(numbers), np.nan)])
    return _PointGroup(points, ["a tie"] * len(points), delicate=True)


def portable(hard: HardRows, *, finite_only: bool, smallest: float) -> TrialRows:
    """With ``finite_only`` no infinity is left. No magnitude but zero is below ``smallest``."""
    trial, largest = hard.trial, sys.float_info.max if finite_only else np.inf
    movable = _bounds_of_plain_columns(trial.rules)

    def held(values: Floats) -> Floats:
        return np.where(values == 0, 0.0, np.copysign(abs(values).clip(smallest, largest), values))

    arrays = {}
    for feature in trial.rules.used_features:
        column = trial.columns[feature.name]
        if feature.name in movable:
            column = np.where(hard.delicate, column, _shortened(column, movable[feature.name]))
        if feature.kind == "number":
            column = held(column)
        elif feature.category_type == "float":
            column = held(np.array(column, dtype=float)).astype(object)
        arrays[feature.name] = column
    return replace(trial, columns=Columns(arrays, len(trial)))


def _bounds_of_plain_columns(rules: RuleSet) -> dict[str, list[float]]:
    """Of those that no sum and no formula reads, so that only these bounds decide acceptance."""
    computed = {feature.name for feature in rules.columns_behind(rules.derived_features)}
    computed |= rules.weighted_features | {feature.name for feature in rules.checked_features}
    bounds: dict[str, list[float]] = defaultdict(lambda: [-MAX_VALUE, MAX_VALUE])
    for condition in rules.conditions:
        if isinstance(condition, Interval) and condition.feature not in computed:
            sides = (condition.low, condition.high)
            bounds[condition.feature] += [side for side in sides if side is not None]
    for name in bounds.keys() & rules.tidyings.keys():
        bounds[name] += rules.tidyings[name].codes
    return bounds


def _shortened(values: Floats, bounds: list[float]) -> Floats:
    """Few digits for each value that is well clear of every bound."""
    fractions, exponents = np.frexp(values)
    short = np.ldexp(np.trunc(fractions * 2**_SHORT_BITS), exponents - _SHORT_BITS)
    ordered, room = np.sort(bounds), abs(values) * 2.0 ** (2 - _SHORT_BITS)
    with np.errstate(invalid="ignore"):
        near = ordered.searchsorted(values - room) != ordered.searchsorted(values + room, "right")
    return np.where(near | (abs(values) < sys.float_info.min), values, short)
