"""How far a regressor's values lie from the true ones: overall, by decile and by group."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulebox.measure.groups import NO_GROUP, Grouping, pool_rare
from rulebox.measure.rows import Rows
from rulebox.measure.shares import FALSE_CONCERNS, Effect
from rulebox.rules import Floats, InputError, Value

# Errors are often skewed, and the interval of a mean of fewer is then too narrow to rely on.
FEWEST_ERRORS = 30
_DECILES = 10
# Up to this, the variance of the squared errors is finite.
_LARGEST = 1e50


class Mean(NamedTuple):
    """A mean of so many ``rows``, and its standard ``error``."""

    value: float
    error: float
    rows: int

    @classmethod
    def of(cls, values: Floats) -> "Mean":
        if (rows := len(values)) < 2:
            return cls(float(values.sum()), math.inf, rows)
        return cls(float(values.mean()), float(values.std(ddof=1)) / math.sqrt(rows), rows)

    def less(self, other: "Mean") -> "Mean":
        """The difference from the mean of other rows."""
        error = math.hypot(self.error, other.error)
        return Mean(self.value - other.value, error, min(self.rows, other.rows))

    @property
    def interval(self) -> tuple[float, float]:
        reach = self._reach(0.05)
        return self.value - reach, self.value + reach

    def effect(self, unit: float, comparisons: int = 1, *, either_way: bool = False) -> Effect:
        """The mean as a defect, in such units. Only one above zero is, unless ``either_way``."""
        size, unit = abs(self.value) if either_way else self.value, max(unit, 1 / _LARGEST)
        is_clear = self.rows >= FEWEST_ERRORS and size > self._reach(FALSE_CONCERNS / comparisons)
        return Effect(size / unit, (size + self._reach(0.05)) / unit, is_clear)

    def _reach(self, chance: float) -> float:
        from scipy.special import stdtrit

        return self.error * float(stdtrit(max(self.rows - 1, 1), 1 - chance / 2))


@dataclass(frozen=True)
class Residuals:
    """Each row's predicted and true value, with NaN for none, and its group in each column."""

    predicted: Floats
    truths: Floats
    groups: Mapping[Grouping, NDArray[np.object_]]

    @classmethod
    def of(cls, predicted: Floats, rows: Rows, groupings: Sequence[Grouping] = ()) -> "Residuals":
        labels = [None] * len(predicted) if rows.labels is None else rows.labels.tolist()
        for label in labels:
            if label is not None and not (
                isinstance(label, int | float) and abs(label) <= _LARGEST
            ):
                raise InputError(
                    f"a regressor's labels are its true values, within ±1e50, but one is {label!r}"
                )
        given = () if rows.groups is None else rows.groups.T
        groups = {
            each: np.array([NO_GROUP if g is None else g for g in each.groups_of(values)], object)
            for each, values in zip(groupings, given, strict=True)
        }
        return cls(np.clip(predicted, -_LARGEST, _LARGEST), np.array(labels, float), groups)

    @classmethod
    def concatenate(cls, parts: Sequence["Residuals"]) -> "Residuals":
        return cls(
            np.concatenate([part.predicted for part in parts]),
            np.concatenate([part.truths for part in parts]),
            {g: np.concatenate([part.groups[g] for part in parts]) for g in parts[0].groups},
        )

    def take(self, at: NDArray[Any]) -> "Residuals":
        return Residuals(self.predicted[at], self.truths[at], {})

    @cached_property
    def judged(self) -> "Residuals":
        """The rows that have both values."""
        return self.take(~np.isnan(self.truths - self.predicted))

    @cached_property
    def errors(self) -> Floats:
        """The true value less the predicted one, in the `judged` rows."""
        return self.judged.truths - self.judged.predicted

    @cached_property
    def bias(self) -> Mean:
        return Mean.of(self.errors)

    @cached_property
    def absolute(self) -> Mean:
        return Mean.of(np.abs(self.errors))

    @cached_property
    def squared(self) -> Mean:
        return Mean.of(self.errors**2)

    @property
    def rmse(self) -> float:
        return math.sqrt(self.squared.value)

    @property
    def explained(self) -> float | None:
        """R squared, unless every true value is the same."""
        truths = self.judged.truths
        return 1 - self.squared.value / float(truths.var()) if np.ptp(truths) else None

    def with_constant(self, value: float) -> "Residuals":
        """The judged rows, as if each were given this value."""
        return Residuals(np.full(len(self.errors), value), self.judged.truths, {})

    @cached_property
    def gains(self) -> tuple[Mean, Mean]:
        """How much less the squared and the absolute errors are than those of the best constant."""
        truths = self.judged.truths
        squared = (truths - truths.mean()) ** 2 - self.errors**2
        return Mean.of(squared), Mean.of(np.abs(truths - np.median(truths)) - np.abs(self.errors))

    @cached_property
    def deciles(self) -> list["Residuals"]:
        """Up to ten parts of the judged rows, by rising prediction. Ties stay together."""
        predicted = self.judged.predicted
        least = max(len(predicted) // _DECILES, FEWEST_ERRORS)
        order = np.argsort(predicted, kind="stable")
        rising, cuts = predicted[order], [0]
        while cuts[-1] + 2 * least <= len(order):
            cut = int(rising.searchsorted(rising[cuts[-1] + least - 1], "right"))
            if cut + least > len(order):
                break
            cuts.append(cut)
        return [self.judged.take(part) for part in np.split(order, cuts[1:])]

    def by_group(self, grouping: Grouping, private: bool) -> dict[Value, NDArray[np.intp]]:
        """The positions of each group's rows."""
        names = self.groups[grouping].tolist()
        name_of = pool_rare(Counter(names), private)
        members: dict[Value, list[int]] = {}
        for at, name in enumerate(names):
            members.setdefault(name_of[name], []).append(at)
        order = grouping.in_order({group: len(rows) for group, rows in members.items()})
        return {group: np.array(members[group]) for group in order}

    def without(self, at: NDArray[np.intp]) -> "Residuals":
        return Residuals(np.delete(self.predicted, at), np.delete(self.truths, at), {})


class AbsoluteChange(NamedTuple):
    """The mean absolute error of two models, on the labelled rows to which both give a value."""

    old: float
    new: float
    change: Mean

    @classmethod
    def of(cls, old: Residuals, new: Residuals) -> "AbsoluteChange | None":
        shared = ~np.isnan(old.truths + old.predicted + new.predicted)
        was, now = (np.abs(each.take(shared).errors) for each in (old, new))
        return cls(float(was.mean()), float(now.mean()), Mean.of(now - was)) if len(was) else None

    @property
    def verdict(self) -> str:
        low, high = self.change.interval
        if self.change.rows < FEWEST_ERRORS or low <= 0 <= high:
            return "no clear change"
        return "worse" if low > 0 else "better"
