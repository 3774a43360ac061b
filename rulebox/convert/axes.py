"""A tree's splits on one input column, as sets of that column's raw values."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulebox.convert.bisection import Floats, last_passing
from rulebox.convert.stages import (
    REFUSED,
    Array,
    Column,
    Encode,
    Impute,
    Indicate,
    Stage,
    is_number,
    spells_missing,
)
from rulebox.rules import (
    CATEGORY_TYPES,
    Categories,
    Condition,
    Feature,
    InputError,
    Interval,
    Missing,
    Value,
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


EVERYTHING = Admitted(-1)
Sides: TypeAlias = tuple[Admitted, Admitted]


class Splits(NamedTuple):
    """The splits on one of the tree's columns. Old trees have no direction for missing values."""

    column: Column
    thresholds: Floats
    missing_left: NDArray[np.bool_] | None


def _goes_left(values: Array, thresholds: Floats | float) -> NDArray[np.bool_]:
    """The tree compares a float32 value with a float64 threshold."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64) <= thresholds


def _directions(values: Array, splits: Splits, at: int) -> tuple[Array, Array]:
    """Which of the tree's own input values go left at one split, and which go right."""
    left, absent = _goes_left(values, splits.thresholds[at]), np.isnan(values)
    if splits.missing_left is None:
        return left, ~left & ~absent
    left = np.where(absent, splits.missing_left[at], left)
    return left, ~left


def _bits(flags: Array) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def _flags(bits: int, count: int) -> Array:
    packed = np.frombuffer(bits.to_bytes(count // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, count=count, bitorder="little")


class NumberAxis:
    """Ordinary numbers are bisected. NaN and placeholders such as -999 are followed one by one."""

    def __init__(self, name: str, columns: Sequence[Column]) -> None:
        self.feature = Feature(name, "number")
        raw = {p for column in columns for p in _raw_placeholders(column)}
        self._placeholders = sorted(float(p) for p in raw if is_number(p))
        for column in columns:
            self._check(column)

    def _check(self, column: Column) -> None:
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

    def sides(self, splits: Splits) -> list[Sides]:
        special = splits.column.apply(np.array([math.nan, math.nan, *self._placeholders]))
        ordinary = splits.column.without_placeholders()
        lasts = last_passing(
            lambda values: _goes_left(ordinary.apply(values), splits.thresholds),
            len(splits.thresholds),
        )
        sides = []
        for at, last in enumerate(lasts.tolist()):
            left, right = (_bits(goes) & ~_OTHER for goes in _directions(special, splits, at))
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
        if or_missing and ranges == [(-math.inf, math.inf)]:
            return [None]
        return [
            Interval(name, _bound(low), _bound(high), or_missing=or_missing and not at)
            for at, (low, high) in enumerate(ranges)
        ]

    def _ranges(self, admitted: Admitted) -> list[tuple[float, float]]:
        """A placeholder goes where its fill goes: it can cut a range in two, or stand apart."""
        has_range = admitted.outcomes & _OTHER
        low, high = admitted[1:] if has_range else (math.inf, -math.inf)
        pieces, points = [], []
        for at, value in enumerate(self._placeholders):
            wanted, inside = admitted.outcomes >> (at + 2) & 1, low <= value <= high
            if inside and not wanted:
                pieces.append((low, math.nextafter(value, -math.inf)))
                low = math.nextafter(value, math.inf)
            elif wanted and not inside:
                points.append((value, value))
        ranges = [(low, high), *reversed(pieces), *points]
        return [(start, end) for start, end in ranges if start <= end]


def _bound(number: float) -> float | None:
    return None if math.isinf(number) else number


class CategoryAxis:
    """A column has few outcomes, so each is simply sent through the pipeline."""

    def __init__(self, name: str, columns: Sequence[Column]) -> None:
        encoders = dict.fromkeys(c.reader for c in columns if isinstance(c.reader, Encode))
        known = list(dict.fromkeys(value for encoder in encoders for value in encoder.codes))
        placeholders = list(dict.fromkeys(p for c in columns for p in _raw_placeholders(c)))
        kind, self._values = _of_one_type(name, known, placeholders)
        self.feature = Feature(name, "category", CATEGORY_TYPES[kind])
        # scikit-learn tells NaN, None and "" apart. Follow those that the training rows had.
        spellings = [*filter(spells_missing, known)] or [*filter(spells_missing, placeholders)][:1]
        self.spellings = spellings or [math.nan]
        self.refuses_unseen = any(encoder.unseen == REFUSED for encoder in encoders)
        outcomes = [self.spellings[0], object(), *self._values, *self.spellings[1:]]
        self._outcomes = np.fromiter(outcomes, dtype=object)
        self._encoded: dict[tuple[Stage, ...], Array] = {}

    def sides(self, splits: Splits) -> list[Sides]:
        values, usable = self._transformed(splits.column)
        sides = []
        for at in range(len(splits.thresholds)):
            left, right = (goes & usable for goes in _directions(values, splits, at))
            sides.append((self._admitted(left), self._admitted(right)))
        return sides

    def _transformed(self, column: Column) -> tuple[Array, Array]:
        """Each outcome as the tree sees it, and whether scikit-learn takes it at all."""
        count = column.stages.index(column.reader) + 1
        head = column.stages[:count]
        if head not in self._encoded:  # All the columns of a one-hot encoding share this much.
            self._encoded[head] = Column(column.source, head).apply(self._outcomes)
        values = self._encoded[head]
        usable = values != REFUSED
        for stage in column.stages[count:]:
            values = Column(column.source, (stage,)).apply(values)
            usable &= values != REFUSED
        return values, usable

    def _admitted(self, flags: Array) -> Admitted:
        count = len(self._values) + 2
        if (flags[count:] != flags[0]).any():
            raise InputError(
                f"the tree tells {listed(self.spellings)} apart in {self.feature.name!r}, but "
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


def axis_for(name: str, columns: Sequence[Column], tested: Sequence[Column]) -> Axis:
    """The axis of an input that gives the tree ``columns``, of which it splits on ``tested``."""
    encoded, as_number = (
        any(isinstance(column.reader, Encode) for column in tested),
        any(not isinstance(column.reader, Encode | Indicate) for column in tested),
    )
    if encoded and as_number:
        raise InputError(
            f"the tree splits on {name!r} both as a number and as a category; give the pipeline "
            "a second copy of the column, under another name, for one of the two"
        )
    if as_number or not any(isinstance(column.reader, Encode) for column in columns):
        return NumberAxis(name, tested)
    return CategoryAxis(name, columns)


def _raw_placeholders(column: Column) -> list[Value | None]:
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
    values = [value for value in known if value is not None and not spells_missing(value)]
    types = set(map(type, values)) or {str}
    if str in types and len(types) > 1:
        raise InputError(f"the categories of {name!r} mix text and numbers; convert them to one")
    kind = next(kind for kind in (str, float, int, bool) if kind in types)
    for value in placeholders:
        if value is not None and not spells_missing(value) and _fits(kind, value):
            values.append(value)
    return kind, list(dict.fromkeys(map(kind, values)))


def _fits(kind: type, value: Value) -> bool:
    if kind is str or isinstance(value, str):
        return kind is type(value)
    return abs(value) < 2**53 and bool(kind(value) == value)
