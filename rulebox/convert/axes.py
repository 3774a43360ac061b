"""Follow a model's splits back to sets of raw values, on one axis for each feature."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulebox.convert.nodes import Nodes
from rulebox.convert.pipelines import Inputs
from rulebox.convert.stages import (
    REFUSED,
    Absent,
    Array,
    Bin,
    Encode,
    Impute,
    Indicate,
    Mix,
    Monotone,
    Narrow,
    Pick,
    Stage,
    TracedColumn,
    is_number,
    last_at_most,
    last_passing,
)
from rulebox.convert.transformers import formula_of
from rulebox.engine.columns import is_missing_value
from rulebox.rules import (
    CATEGORY_TYPES,
    MAX_VALUE,
    Categories,
    Condition,
    Feature,
    Floats,
    InputError,
    Interval,
    Missing,
    Value,
    derived_feature,
    listed,
)

# The bits of `Admitted.outcomes`. Categories and placeholders take the bits above these.
_MISSING, _OTHER = 1, 2


class Admitted(NamedTuple):
    """Some values of a column. ``_OTHER`` is an unseen category, or a number within the bounds."""

    outcomes: int
    low: float = -math.inf
    high: float = math.inf

    def within(self, other: "Admitted") -> "Admitted":
        low, high = max(self.low, other.low), min(self.high, other.high)
        outcomes = self.outcomes & other.outcomes
        return Admitted(outcomes if low <= high else outcomes & ~_OTHER, low, high)

    @property
    def wordiness(self) -> tuple[int, int]:
        """Of a split's two sides, the one with less of this makes the shorter test."""
        return self.outcomes & (_OTHER | _MISSING), self.outcomes.bit_count()


EVERYTHING = Admitted(-1)
_Range: TypeAlias = tuple[float, float]
Sides: TypeAlias = tuple[Admitted, Admitted]


class Splits(NamedTuple):
    """The splits on one of a tree's columns. Old trees have no direction for missing values.

    A value goes left if it is at most the threshold or, where a split has ``codes``, one of them.
    """

    column: TracedColumn
    thresholds: Floats
    missing_left: NDArray[np.bool_] | None
    codes: Sequence[Sequence[int] | None] = ()

    def goes_left(self, values: Array) -> NDArray[np.bool_]:
        """The last axis of ``values`` is that of the splits."""
        left = values <= self.thresholds
        for at, codes in enumerate(self.codes):
            if codes is not None:
                left[..., at] = np.isin(np.broadcast_to(values, left.shape)[..., at], codes)
        if self.missing_left is None:
            return left
        return np.where(np.isnan(values), self.missing_left, left)

    def directions(self, values: Array) -> tuple[Array, Array]:
        """Splits by values: which of the tree's own input values go left, and which go right."""
        left = self.goes_left(values[:, None]).T
        return left, ~left & (self.missing_left is not None or ~np.isnan(values))


def _bits(flags: Array) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def _flags(bits: int, count: int) -> Array:
    packed = np.frombuffer(bits.to_bytes(count // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, count=count, bitorder="little")


class NumberAxis:
    """A number feature. Its ordinary values are bisected; NaN and codes are followed one by one.

    So is each range that a step treats as one value. If it ``has_bins``, no ordinary value is left.
    """

    def __init__(self, name: str, columns: Sequence[TracedColumn]) -> None:
        self.feature = Feature(name, "number")
        for column in columns:
            self._check(column)
        binned = [column for column in columns if column.has(Bin)]
        # Beside the number itself, bins that only count upwards are bisected as it is.
        is_bisected = any(not column.has(Bin, Indicate) for column in columns) and not any(
            column.has(Encode, Pick, Absent) for column in binned
        )
        self.has_bins = bool(binned) and not is_bisected
        raw = {p for column in columns for p in _raw_placeholders(column)}
        ranges = {(float(p), float(p)) for p in raw if is_number(p)}
        # All the columns of a one-hot encoding share what comes before it.
        for stages in dict.fromkeys(map(_until_bins, columns)):
            ranges.update(_special_ranges(stages, self.has_bins))
        self._placeholders = _cut_apart(ranges)

    def _check(self, column: TracedColumn) -> None:
        for at, stage in enumerate(column.stages):
            if isinstance(stage, Impute) and isinstance(stage.fill, str):
                raise InputError(
                    f"a SimpleImputer fills the number column {self.feature.name!r} with the text "
                    f"{stage.fill!r}; encode the column, or fill it with a number"
                )
            imputes = isinstance(stage, Impute | Indicate) and any(
                map(is_number, stage.placeholders)
            )
            if imputes and not all(isinstance(before, Impute) for before in column.stages[:at]):
                raise InputError(
                    f"a SimpleImputer takes a scaled value of {self.feature.name!r} for missing; "
                    "put it before the scaler"
                )

    @property
    def special_values(self) -> Array:
        """One value for each outcome, of which the second stands for no ordinary number."""
        return np.array([math.nan, math.nan, *(low for low, _ in self._placeholders)])

    def usable(self, columns: Sequence[TracedColumn], takes_nan: bool) -> Admitted:
        """The values for which the model gives an answer."""
        special = self.special_values
        results = (column.apply_checked(special) for column in columns)
        flags = np.all([taken & (takes_nan or ~np.isnan(values)) for values, taken in results], 0)
        return Admitted(_bits(flags) & ~_OTHER | (0 if self.has_bins else _OTHER))

    def sides(self, splits: Splits) -> list[Sides]:
        column, name = splits.column, self.feature.name
        is_binned = self.has_bins and column.has(Bin)
        if not is_binned and any(codes is not None for codes in splits.codes):
            raise InputError(f"the model takes the number {name!r} for a category")
        values, taken = column.apply_checked(self.special_values)
        lefts, rights = splits.directions(values)
        ends = np.array([math.nan, math.nan, *(high for _, high in self._placeholders)])
        if (splits.directions(column.apply(ends))[0] != lefts).any():
            raise _read_twice(name, "as a number and in ranges")
        special = [
            (_bits(left & taken) & ~_OTHER, _bits(right & taken) & ~_OTHER)
            for left, right in zip(lefts, rights, strict=True)
        ]
        if is_binned:
            return [(Admitted(left), Admitted(right)) for left, right in special]
        ordinary = column.without_placeholders()
        lasts = last_passing(
            lambda values: splits.goes_left(ordinary.apply(values)), len(splits.thresholds)
        )
        sides = []
        for last, (left, right) in zip(lasts.tolist(), special, strict=True):
            below = Admitted(left | _OTHER * (last > -math.inf), high=last)
            first = math.nextafter(last, math.inf) if last > -math.inf else last
            sides.append((below, Admitted(right | _OTHER * (last < math.inf), low=first)))
        return sides

    def conditions(self, admitted: Admitted) -> list[Condition | None]:
        """Alternatives that share no value, of which None is any value at all."""
        name, or_missing = self.feature.name, bool(admitted.outcomes & _MISSING)
        ranges = self._ranges(admitted)
        if not ranges:
            return [Missing(name)] if or_missing else []
        if or_missing and ranges == [(-MAX_VALUE, MAX_VALUE)]:
            return [None]
        return [
            Interval(name, _bound(low), _bound(high), or_missing=or_missing and not at)
            for at, (low, high) in enumerate(ranges)
        ]

    def _ranges(self, admitted: Admitted) -> list[_Range]:
        """A placeholder goes where its fill goes: it can cut a range in two, or stand apart."""
        has_range = admitted.outcomes & _OTHER
        low, high = admitted[1:] if has_range else (math.inf, -math.inf)
        pieces, points = [], []
        for at, (first, last) in enumerate(self._placeholders):
            wanted = admitted.outcomes >> (at + 2) & 1
            if not wanted and low <= last and first <= high:
                pieces.append((low, math.nextafter(first, -math.inf)))
                low = math.nextafter(last, math.inf)
            elif wanted and not low <= first <= last <= high:
                points.append((first, last))
        ranges = [(low, high), *reversed(pieces), *points]
        clipped = ((max(a, -MAX_VALUE), min(b, MAX_VALUE)) for a, b in ranges)
        return _join_neighbours([(a, b) for a, b in clipped if a <= b])


def _until_bins(column: TracedColumn) -> tuple[Stage, ...]:
    ends = (at + 1 for at, stage in enumerate(column.stages) if isinstance(stage, Bin))
    return column.stages[: next(ends, None)]


def _special_ranges(stages: tuple[Stage, ...], with_bins: bool) -> Iterator[_Range]:
    """The raw numbers that the model takes for missing, that a curve cannot take, and the bins."""

    def last_within(head: tuple[Stage, ...], ceilings: Iterable[float]) -> list[float]:
        rising = TracedColumn(0, head).without_placeholders()
        return [*map(float, last_at_most(rising.apply, np.array([*ceilings])))]

    for at, stage in enumerate(stages):
        match stage:
            case Absent(value) if not isinstance(TracedColumn(0, stages).reader, Indicate):
                lasts = last_within(stages[:at], [math.nextafter(value, -math.inf), value])
            case Monotone(lowest=lowest, narrow=narrow) if lowest > -math.inf:
                head = (*stages[:at], Narrow()) if narrow else stages[:at]
                lasts = [-math.inf, *last_within(head, [math.nextafter(lowest, -math.inf), lowest])]
            case Bin(edges) if with_bins:
                lasts = [-math.inf, *last_within(stages[: at + 1], range(len(edges) + 1))]
            case _:
                continue
        for below, last in pairwise(lasts):
            if below < last:
                yield max(math.nextafter(below, math.inf), -MAX_VALUE), min(last, MAX_VALUE)


def _cut_apart(ranges: Iterable[_Range]) -> list[_Range]:
    """The same numbers, in order, cut wherever a range starts or ends."""
    opened = Counter[float]()
    for low, high in ranges:
        opened[low] += 1
        opened[math.nextafter(high, math.inf)] -= 1
    pieces, depth = [], 0
    for start, after in pairwise(sorted(opened)):
        if depth := depth + opened[start]:
            pieces.append((start + 0.0, math.nextafter(after, -math.inf)))
    return pieces


def _join_neighbours(ranges: list[_Range]) -> list[_Range]:
    """Make one range of those that adjoin. If none do, they keep their order."""
    joined: list[_Range] = []
    for low, high in sorted(ranges):
        if joined and low <= math.nextafter(joined[-1][1], math.inf):
            joined[-1] = joined[-1][0], max(joined[-1][1], high)
        else:
            joined.append((low, high))
    return joined if len(joined) < len(ranges) else ranges


def _bound(number: float) -> float | None:
    return number if abs(number) < MAX_VALUE else None


def _read_twice(name: str, ways: str) -> InputError:
    return InputError(
        f"the model reads {name!r} both {ways}; give the pipeline a second copy of the column, "
        "under another name, for one of the two"
    )


class CategoryAxis:
    """A category feature. It has few outcomes, so each is simply sent through the pipeline."""

    def __init__(self, name: str, columns: Sequence[TracedColumn]) -> None:
        encoders = dict.fromkeys(c.reader for c in columns if isinstance(c.reader, Encode))
        known = list(dict.fromkeys(value for encoder in encoders for value in encoder.codes))
        placeholders = list(dict.fromkeys(p for c in columns for p in _raw_placeholders(c)))
        kind, self._values = _of_one_type(name, known, placeholders)
        self.feature = Feature(name, "category", CATEGORY_TYPES[kind])
        # scikit-learn tells NaN, None and "" apart. Follow those that the training rows had.
        spellings = [*filter(is_missing_value, known)] or [*filter(is_missing_value, placeholders)][
            :1
        ]
        self.spellings = spellings or [math.nan]
        self.refuses_unseen = any(encoder.unseen == REFUSED for encoder in encoders)
        outcomes = [self.spellings[0], object(), *self._values, *self.spellings[1:]]
        self._outcomes = np.fromiter(outcomes, dtype=object)
        self.outcome_count = len(self._values) + 2
        self._encoded: dict[tuple[Stage, ...], Array] = {}

    def usable(self, columns: Sequence[TracedColumn], takes_nan: bool) -> Admitted:
        """The values for which the model gives an answer."""
        results = map(self.transformed, columns)
        flags = [usable & (takes_nan or ~np.isnan(values)) for values, usable in results]
        return self._admitted(np.all(flags, axis=0))

    def sides(self, splits: Splits) -> list[Sides]:
        values, usable = self.transformed(splits.column)
        return [
            (self._admitted(left & usable), self._admitted(right & usable))
            for left, right in zip(*splits.directions(values), strict=True)
        ]

    def transformed(self, column: TracedColumn) -> tuple[Array, Array]:
        """Each outcome as the tree sees it, and whether scikit-learn takes it at all."""
        count = column.stages.index(column.reader) + 1
        head = column.stages[:count]
        if head not in self._encoded:  # All the columns of a one-hot encoding share this much.
            self._encoded[head] = TracedColumn(column.source, head).apply(self._outcomes)
        return TracedColumn(column.source, column.stages[count:]).apply_checked(self._encoded[head])

    def _admitted(self, flags: Array) -> Admitted:
        count = self.outcome_count
        if (flags[count:] != flags[0]).any():
            raise InputError(
                f"the model tells {listed(self.spellings)} apart in {self.feature.name!r}, but "
                "rules treat them all as missing; use one of them in the data and fit again"
            )
        return Admitted(_bits(flags[:count]))

    def conditions(self, admitted: Admitted) -> list[Condition | None]:
        name, outcomes = self.feature.name, admitted.outcomes
        if outcomes == _MISSING:
            return [Missing(name)]
        or_missing, excluded = bool(outcomes & _MISSING), bool(outcomes & _OTHER)
        named = _flags(outcomes >> 2, len(self._values)) != excluded
        values = tuple(self._values[at] for at in np.flatnonzero(named).tolist())
        if excluded and or_missing and not values:
            return [None]
        return [Categories(name, values, excluded, or_missing)]


Axis: TypeAlias = NumberAxis | CategoryAxis


def axis_for(name: str, columns: Sequence[TracedColumn], tested: Sequence[TracedColumn]) -> Axis:
    """The axis of an input that gives the tree ``columns``, of which it splits on ``tested``."""
    encoded, as_number = (
        any(isinstance(column.reader, Encode) for column in tested),
        any(not isinstance(column.reader, Encode | Indicate) for column in tested),
    )
    if encoded and as_number:
        raise _read_twice(name, "as a number and as a category")
    if as_number or not any(isinstance(column.reader, Encode) for column in columns):
        return NumberAxis(name, tested)
    return CategoryAxis(name, columns)


def _raw_placeholders(column: TracedColumn) -> list[Value | None]:
    found: list[Value | None] = []
    for stage in column.stages:
        if isinstance(stage, Impute | Indicate):
            found += stage.placeholders
        if not isinstance(stage, Impute):
            break
    return found


def _of_one_type(
    name: str, known: Sequence[Value | None], placeholders: Sequence[Value | None]
) -> tuple[type, list[Value]]:
    """The categories, with any placeholder such as "?" that a value of their type can equal."""
    values = [value for value in known if value is not None and not is_missing_value(value)]
    types = set(map(type, values)) or {str}
    if str in types and len(types) > 1:
        raise InputError(f"the categories of {name!r} mix text and numbers; convert them to one")
    kind = next(kind for kind in (str, float, int, bool) if kind in types)
    for value in placeholders:
        if value is not None and not is_missing_value(value) and _fits(kind, value):
            values.append(value)
    return kind, list(dict.fromkeys(map(kind, values)))


def _fits(kind: type, value: Value) -> bool:
    if kind is str or isinstance(value, str):
        return kind is type(value)
    return abs(value) < 2**53 and bool(kind(value) == value)


# For each split of a tree, its axis and the values on either side.
RawSplits: TypeAlias = dict[int, tuple[int, Sides]]


class Sources:
    """An axis for each input, and then for each mix among the ``tested`` columns."""

    def __init__(self, inputs: Inputs, tested: Collection[int]) -> None:
        given: dict[int | Mix, list[TracedColumn]] = defaultdict(list)
        self._tested: dict[int | Mix, list[TracedColumn]] = defaultdict(list)
        for position, column in enumerate(inputs.columns):
            given[column.source].append(column)
            if position in tested:
                self._tested[column.source].append(column)
        self._guards: dict[int | Mix, list[TracedColumn]] = defaultdict(list)
        for guard in inputs.guards:
            self._guards[guard.source].append(guard)
        self.axes: list[Axis] = [
            axis_for(name, given[at], self._tested.get(at, []))
            for at, name in enumerate(inputs.names)
        ]
        self.position: dict[int | Mix, int] = {at: at for at in range(len(self.axes))}
        taken = set(inputs.names)
        for mix in [source for source in self._tested if isinstance(source, Mix)]:
            name = mix.name
            while name in taken:
                name += "_"
            taken.add(name)
            self.position[mix] = len(self.axes)
            self.axes.append(axis_for(name, given[mix], self._tested[mix]))
            self.axes[-1].feature = derived_feature(name, formula_of(mix, inputs.names))

    def usable(self, takes_nan: bool) -> dict[int, Admitted]:
        """For each tested axis, in order, the values for which the model gives an answer."""
        found = {
            self.position[source]: self.axes[self.position[source]].usable(
                columns + self._guards[source], takes_nan and not isinstance(source, Mix)
            )
            for source, columns in self._tested.items()
        }
        return dict(sorted(found.items()))


def raw_splits(trees: Sequence[Nodes], inputs: Inputs) -> tuple[Sources, list[RawSplits]]:
    """Follow each tree's splits back to raw values. One that repeats is followed only once."""
    Key = tuple[float, bool, tuple[int, ...] | None]
    users: dict[int, dict[Key, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    directed = all(tree.missing_left is not None for tree in trees)
    for number, tree in enumerate(trees):
        at = np.flatnonzero(tree.is_split)
        missing_left = tree.is_split if tree.missing_left is None else tree.missing_left
        fields = (part.tolist() for part in (at, tree.column[at], tree.threshold[at]))
        for node, column, threshold, left in zip(*fields, missing_left[at].tolist(), strict=True):
            codes = tuple(tree.codes[node]) if node in tree.codes else None
            users[column][threshold, left, codes].append((number, node))
    sources = Sources(inputs, users)
    found: list[RawSplits] = [{} for _ in trees]
    for position, distinct in users.items():
        column = inputs.columns[position]
        source = sources.position[column.source]
        thresholds, lefts, every_codes = zip(*distinct, strict=True)
        directions = np.array(lefts) if directed else None
        splits = Splits(column, np.array(thresholds), directions, every_codes)
        for sides, places in zip(
            sources.axes[source].sides(splits), distinct.values(), strict=True
        ):
            for number, node in places:
                found[number][node] = source, sides
    return sources, found
