"""The questions that every kind of region answers.

A region is its conditions, each on one feature, and one joint test over its axes. `Shape` answers
for the conditions, so a kind adds only what concerns its joint test. ``names`` is always the rule
set's feature names, in order, since a kind may store one number for each.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from rulebox.rules.conditions import Condition, Interval
from rulebox.rules.features import Feature
from rulebox.rules.regions.lowered import Lowered, Scope
from rulebox.rules.values import Floats, Frozen, Metric


class Axes(NamedTuple):
    """The number features that a region tests jointly, and a point well inside it.

    From ``centre``, the region reaches ``radius / weight`` along each. A move of that size changes
    the margin by 1 at most. A missing value of those in ``may_be_missing`` counts as the centre.
    """

    names: list[str]
    centre: Floats
    weights: Floats
    radius: float
    may_be_missing: tuple[str, ...] = ()


_NO_AXES = Axes([], np.empty(0), np.empty(0), 0.0)


class Parameter(NamedTuple):
    """One setting of a joint test, for one feature or for all.

    ``exact`` is the stored number, where ``value`` is only computed from it.
    """

    feature: str | None
    name: str
    value: float | str
    exact: float | None = None


class Scaling(NamedTuple):
    """Scalers before a model, with one entry for each feature.

    ``undo`` takes a scaled point to raw units, and ``shifts`` is the size of all that the scalers
    add and subtract. ``rounding`` bounds their relative error.
    """

    undo: Callable[[Sequence[float]], tuple[float, ...]]
    slopes: Sequence[float]
    shifts: Sequence[float]
    rounding: float

    def weights(self, scaled: Sequence[float]) -> tuple[float, ...]:
        return tuple(w * slope if w else 0.0 for w, slope in zip(scaled, self.slopes, strict=True))


class Shape(Frozen, frozen=True):
    noun: ClassVar[str]
    plural: ClassVar[str]
    # A sentence on what such a region cannot see.
    blind_spot: ClassVar[str]
    # What `feature_importance` measures when all rules are of this kind.
    ranked_by: ClassVar[Literal["width", "centres", "usage"]] = "usage"

    if TYPE_CHECKING:

        @property
        def conditions(self) -> tuple[Condition, ...]:
            """A field of each kind, which chooses its place in the file."""

    @property
    def scored_as(self) -> int | None:
        """The outcome of the rule set's score that the region stands for, if any."""
        return None

    # Which features do you use? Are you valid?

    def axes(self, names: Sequence[str]) -> Axes:
        return _NO_AXES

    def features(self, names: Sequence[str]) -> list[str]:
        return [condition.feature for condition in self.conditions] + self.axes(names).names

    def check(self, features: Sequence[Feature]) -> None:
        """Raise an InputError if the joint test is not valid."""

    def with_conditions(self, conditions: Iterable[Condition]) -> Self:
        return replace(self, conditions=tuple(conditions))

    def rearranged(self, names: Sequence[str], new_names: Sequence[str]) -> Self:
        """The same region in a rule set whose features are ``new_names``."""
        return self

    def renamed(self, new: Mapping[str, str]) -> Self:
        return self.with_conditions(replace(c, feature=new[c.feature]) for c in self.conditions)

    # What is your expression?

    def lower(self, scope: Scope, position: int, rule_id: int) -> Lowered:
        return Lowered(scope, position, rule_id, self.conditions)

    @property
    def norm(self) -> Metric | None:
        """The metric of the distance from a centre, if the region has one."""
        return None

    # How do you read?

    @property
    def reading(self) -> str:
        """A sentence or two on how to read any region like this one."""
        raise NotImplementedError

    @property
    def joint_test(self) -> str:
        """What the `parameters` must satisfy, exactly, to follow "It accepts a row when"."""
        return ""

    def parameters(self, names: Sequence[str]) -> list[Parameter]:
        return []

    # How far do you reach?

    def reach(self, names: Sequence[str], feature: str) -> tuple[float, float] | None:
        """An interval, or the chord through the centre. None if no number passes."""
        for condition in self.conditions:
            if condition.feature == feature:
                return condition.span if isinstance(condition, Interval) else None
        axes = self.axes(names)
        if feature not in axes.names:
            return -math.inf, math.inf
        at = axes.names.index(feature)
        centre, half = float(axes.centre[at]), axes.radius / float(axes.weights[at])
        return centre - half, centre + half

    def section(self) -> Floats:
        """The corners of a cut through the centre along two axes, where the reach counts as 1."""
        return np.array([(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0)])

    # What is the nearest point inside you?

    def nearest_inside(self, axes: Axes, points: Floats, units: Floats) -> Floats:
        """Rows by axes: points that pass the joint test, moved by the fewest ``units`` in all."""
        return points

    # What are you behind this scaler?

    def in_raw_units(self, scaling: Scaling) -> Self:
        """The joint test before the scalers. The conditions are moved separately, and exactly."""
        return self
