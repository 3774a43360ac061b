"""Checks: what every row of a business table keeps, such as ``total = net + tax``.

A row that breaks one is rejected, whatever the rules say. As in SQL, a missing value breaks no
check, unless the check is about that very thing: `Present`, or `OneOf`.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Self, TypeAlias

import numpy as np
from msgspec.structs import replace

from rulebox.rules.errors import require, require_distinct
from rulebox.rules.features import Categories, Feature
from rulebox.rules.formula import (
    Formula,
    Operation,
    calculate,
    check_formula,
    formula_inputs,
    formula_text,
    linear_terms,
    with_inputs,
)
from rulebox.rules.limits import MAX_VALUE, SCALE_RANGE, within
from rulebox.rules.values import Frozen, Value, number_text, quoted, value_text

DAY = 86_400.0
_MOST_NAMED = 12
# Of the years 1 and 9999.
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800.0, 253_402_300_799.0

# One row's values by name, with None where missing, and with dates as text.
Row: TypeAlias = Mapping[str, Any]


def date_text(seconds: float) -> str | None:
    """The value of a date feature as ISO text, without a time of day at midnight."""
    if math.isnan(seconds):
        return None
    seconds = min(max(seconds, _FIRST_SECOND), _LAST_SECOND)
    return str(datetime(1970, 1, 1) + timedelta(seconds=seconds)).removesuffix(" 00:00:00")


def _alternatives(values: Sequence[Value | None]) -> str:
    """Such as ``0, 7 or 19``."""
    *others, last = map(quoted, values)
    return f"{', '.join(others)} or {last}" if others else last


def _check_values(feature: Feature, values: Iterable[Value]) -> None:
    if feature.kind == "category":
        Categories(feature.name, tuple(values), excluded=True).check(feature)
        return
    are_numbers = all(type(v) in (int, float) and abs(float(v)) <= MAX_VALUE for v in values)
    require(are_numbers, f"the values of {feature.name!r} must be numbers within ±1e50")


class Where(Frozen, frozen=True):
    """The rows whose ``column`` has one of the ``values`` or, if there are none, is missing."""

    column: str
    values: tuple[Value, ...] = ()

    @property
    def text(self) -> str:
        return f"{self.column} is {_alternatives(self.values or [None])}"


class CheckBase(Frozen, frozen=True, kw_only=True):
    """A claim about one ``column``, which is blamed for a row that breaks it.

    With ``where``, it is about those rows only. ``broken`` counts the training rows that break it.
    """

    column: str
    where: Where | None = None
    broken: int | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        """The other columns that the claim reads."""
        return ()

    @property
    def columns(self) -> tuple[str, ...]:
        chooser = [self.where.column] if self.where else []
        return tuple(dict.fromkeys([self.column, *self.inputs, *chooser]))

    @property
    def claim(self) -> str:
        raise NotImplementedError

    @property
    def problem(self) -> str:
        """What is wrong with the column of any row that breaks the claim."""
        raise NotImplementedError

    def contrast(self, row: Row) -> str:
        """What the column of this row should have agreed with."""
        raise NotImplementedError

    @property
    def sentence(self) -> str:
        return f"Where {self.where.text}, {self.claim}" if self.where else self.claim

    @property
    def reason(self) -> str:
        """What follows the column's name in a row's reason. It holds no value from the row."""
        return f"{self.problem}, where {self.where.text}" if self.where else self.problem

    def fault(self, row: Row) -> str:
        """Such as ``total is 12.30, but its parts add up to 11.30``."""
        text = f"{self.column} is {self._shown(row[self.column])}, but {self.contrast(row)}"
        if self.where is None:
            return text
        return f"{text}, as {self.where.column} is {quoted(row[self.where.column])}"

    def _shown(self, value: Any) -> str:
        return quoted(value)

    def named_values(self) -> list[tuple[str, tuple[Value, ...]]]:
        """Each column of which the check names values, with those values."""
        return [(self.where.column, self.where.values)] if self.where else []

    def renamed(self, new: Mapping[str, str]) -> Self:
        where = self.where and replace(self.where, column=new[self.where.column])
        return replace(self, column=new[self.column], where=where)

    def check(self, features: Mapping[str, Feature]) -> None:
        for name in self.columns:
            feature = features.get(name)
            is_column = feature and feature.formula is None and feature.window is None
            require(is_column, f"{name!r} is not one of the columns")
        for name, values in self.named_values():
            _check_values(features[name], values)
        if isinstance(self, Sign | Equation | DateOrder):
            for name in (self.column, *self.inputs):
                require(features[name].kind == "number", f"{name!r} is not a number column")
        require(self.column not in self.inputs, f"it compares {self.column!r} with itself")
        require(0 <= (self.broken or 0) < 2**63, "its broken rows are not a count")


class Present(CheckBase, frozen=True, tag="present"):
    """The value is not missing."""

    @property
    def claim(self) -> str:
        return f"{self.column} is not missing"

    @property
    def problem(self) -> str:
        return "is missing"

    def contrast(self, row: Row) -> str:
        return "it must have a value"


class OneOf(CheckBase, frozen=True, tag="one-of"):
    """The value is among ``values``, or is missing if that is allowed."""

    values: tuple[Value, ...] = ()
    or_missing: bool = False

    @property
    def is_abridged(self) -> bool:
        """Whether its sentence only counts the values."""
        return len(self.values) > _MOST_NAMED

    @property
    def _allowed(self) -> str:
        if not self.is_abridged:
            return _alternatives([*self.values, None] if self.or_missing else self.values)
        known = f"one of {len(self.values):,} known values"
        return f"{known}, or missing" if self.or_missing else known

    @property
    def claim(self) -> str:
        return f"{self.column} is {self._allowed}"

    @property
    def problem(self) -> str:
        return f"is not {self._allowed}"

    def contrast(self, row: Row) -> str:
        return f"it must be {self._allowed}"

    def named_values(self) -> list[tuple[str, tuple[Value, ...]]]:
        return [(self.column, self.values), *super().named_values()]

    def check(self, features: Mapping[str, Feature]) -> None:
        super().check(features)
        require(self.values or self.or_missing, f"it allows no value of {self.column!r}")


class Sign(CheckBase, frozen=True, tag="sign"):
    """The value is positive, or else ``negative``. With ``or_zero``, it may also be zero."""

    negative: bool = False
    or_zero: bool = False

    @property
    def _allowed(self) -> str:
        own, other = ("negative", "positive") if self.negative else ("positive", "negative")
        return f"not {other}" if self.or_zero else own

    @property
    def claim(self) -> str:
        return f"{self.column} is {self._allowed}"

    @property
    def problem(self) -> str:
        if self.or_zero:
            return "is positive" if self.negative else "is negative"
        return f"is not {self._allowed}"

    def contrast(self, row: Row) -> str:
        if self.or_zero:
            return f"it must not be {'positive' if self.negative else 'negative'}"
        return f"it must be {self._allowed}"


class Equation(CheckBase, frozen=True, tag="equation"):
    """The value is within ``tolerance`` of the ``formula``."""

    formula: Formula
    tolerance: float

    @property
    def inputs(self) -> tuple[str, ...]:
        return formula_inputs(self.formula)

    @property
    def gap(self) -> Formula:
        return Operation("-", self.column, self.formula)

    @property
    def decimals(self) -> int:
        """The decimals of the column, of whose last the tolerance is about half, or 1.5."""
        return max(0, -math.floor(math.log10(2 * self.tolerance) + 1e-9))

    @property
    def claim(self) -> str:
        tolerance = np.format_float_positional(self.tolerance, trim="-")
        return f"{formula_text(self.column)} = {formula_text(self.formula)}, to within {tolerance}"

    @property
    def problem(self) -> str:
        return f"is not {formula_text(self.formula)}"

    def _shown(self, value: Any) -> str:
        text = f"{value:.{self.decimals}f}"
        return text if float(text) == value and len(text) < 20 else number_text(value)

    def contrast(self, row: Row) -> str:
        with np.errstate(all="ignore"):
            value = calculate(self.formula, {name: np.float64(row[name]) for name in self.inputs})
        shown = self._shown(round(float(value), self.decimals) + 0.0)
        linear = linear_terms(self.formula)
        if linear and len(linear[0]) > 1 and set(linear[0].values()) <= {1.0, -1.0}:
            return f"its parts add up to {shown}"
        return f"{formula_text(self.formula)} is {shown}"

    def renamed(self, new: Mapping[str, str]) -> Self:
        return replace(super().renamed(new), formula=with_inputs(self.formula, new))

    def check(self, features: Mapping[str, Feature]) -> None:
        check_formula(self.gap)
        super().check(features)
        require(within(SCALE_RANGE, self.tolerance), "its tolerance is outside 1e-100 to 1e100")


class DateOrder(CheckBase, frozen=True, tag="order"):
    """The date is not before the ``earlier`` one.

    ``by_day`` is for dates without a time of day, which stand for the whole of their day.
    """

    earlier: str
    by_day: bool = False

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.earlier,)

    @property
    def _start(self) -> str:
        return f"the day of {self.earlier}" if self.by_day else self.earlier

    @property
    def claim(self) -> str:
        return f"{self.column} is not before {self._start}"

    @property
    def problem(self) -> str:
        return f"is before {self._start}"

    def _shown(self, value: Any) -> str:
        return value_text(value)

    def contrast(self, row: Row) -> str:
        return f"it must not be before {self.earlier}, which is {value_text(row[self.earlier])}"

    def renamed(self, new: Mapping[str, str]) -> Self:
        return replace(super().renamed(new), earlier=new[self.earlier])


class Lookup(CheckBase, frozen=True, tag="lookup"):
    """The ``key`` settles the value, as the ``pairs`` list it. A key that is not listed passes."""

    key: str
    pairs: tuple[tuple[Value, Value], ...]

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.key,)

    @property
    def keys_by_value(self) -> dict[Value, list[Value]]:
        keys: dict[Value, list[Value]] = {}
        for key, value in self.pairs:
            keys.setdefault(value, []).append(key)
        return keys

    @property
    def claim(self) -> str:
        key, value = map(quoted, self.pairs[0])
        more = f", and so on for {len(self.pairs):,} values" if self.pairs[1:] else ""
        return f"{self.key} settles {self.column}: {key} has {value}{more}"

    @property
    def problem(self) -> str:
        return f"does not match {self.key}"

    def contrast(self, row: Row) -> str:
        if isinstance(given := row[self.key], float):
            key, value = min(self.pairs, key=lambda pair: abs(float(pair[0]) - given))
        else:
            key, value = given, dict(self.pairs)[given]
        return f"{self.key} {quoted(key)} has {quoted(value)}"

    def named_values(self) -> list[tuple[str, tuple[Value, ...]]]:
        own = [(self.key, tuple(dict(self.pairs))), (self.column, tuple(self.keys_by_value))]
        return [*own, *super().named_values()]

    def renamed(self, new: Mapping[str, str]) -> Self:
        return replace(super().renamed(new), key=new[self.key])

    def check(self, features: Mapping[str, Feature]) -> None:
        require(self.pairs, "it lists no pairs")
        require_distinct(f"the keys of {self.key!r}", (key for key, _ in self.pairs))
        super().check(features)


# A rule file names each by its tag.
Check: TypeAlias = Present | OneOf | Sign | Equation | DateOrder | Lookup


def uncounted(checks: Iterable[Check]) -> tuple[Check, ...]:
    """The checks without their counts of training rows."""
    return tuple(replace(check, broken=None) for check in checks)
