"""The regions that a rule can accept: boxes and spheres."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import compress
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from msgspec.structs import replace

from rulebox.rules import limits
from rulebox.rules.errors import listed, require
from rulebox.rules.features import Condition, Feature, Interval
from rulebox.rules.values import Floats, Frozen, Metric, number_text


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
    """Conditions, each on one feature. A subclass may add one joint test over its axes.

    ``names`` is always the rule set's feature names, in order.
    """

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

    @property
    def norm(self) -> Metric | None:
        """The metric of the distance from a centre, if the region has one."""
        return None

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

    def in_raw_units(self, scaling: Scaling) -> Self:
        """The joint test before the scalers. The conditions are moved separately, and exactly."""
        return self


class Box(Shape, frozen=True, tag="box"):
    """Rows that meet every condition. A feature has at most one."""

    conditions: tuple[Condition, ...]

    noun: ClassVar[str] = "box"
    plural: ClassVar[str] = "boxes"
    blind_spot: ClassVar[str] = (
        "A box checks each feature on its own, so it passes an odd combination of values that "
        "are each in range."
    )
    ranked_by: ClassVar[Literal["width", "centres", "usage"]] = "width"

    @property
    def reading(self) -> str:
        return "A box accepts a row that meets all its conditions, bounds included."


class Sphere(Shape, frozen=True, tag="sphere"):
    """Rows whose weighted distance from the centre is at most ``threshold``.

    ``centre`` and ``weights`` have one entry for each feature of the rule set, and a weight of
    zero leaves the feature unused. With ``u = (value - centre) * weight``, the distance is the sum
    of ``u * u`` (Euclidean, so the threshold is the squared radius) or of ``abs(u)`` (Manhattan).

    A row must also meet the ``conditions``, which are on features outside the distance. A missing
    value adds nothing to the distance if its feature is in ``may_be_missing``, and else rejects.
    """

    metric: Metric
    threshold: float
    centre: tuple[float, ...]
    weights: tuple[float, ...]
    conditions: tuple[Condition, ...] = ()
    may_be_missing: tuple[str, ...] = ()

    noun: ClassVar[str] = "sphere"
    plural: ClassVar[str] = "spheres"
    blind_spot: ClassVar[str] = (
        "A sphere adds up all its features, so one odd value can pass if the others are "
        "typical, and many small oddities can fail together."
    )
    ranked_by: ClassVar[Literal["width", "centres", "usage"]] = "centres"

    @property
    def radius(self) -> float:
        return math.sqrt(self.threshold) if self.metric == "euclidean" else self.threshold

    @property
    def norm(self) -> Metric:
        return self.metric

    def axes(self, names: Sequence[str]) -> Axes:
        weights = np.array(self.weights)
        used = weights != 0
        chosen = list(compress(names, self.weights))
        return Axes(
            chosen, np.array(self.centre)[used], weights[used], self.radius, self.may_be_missing
        )

    def check(self, features: Sequence[Feature]) -> None:
        limits.check_vector("the centre", self.centre, len(features), limits.MAX_VALUE)
        limits.check_vector("the weights", self.weights, len(features), math.inf)
        used = list(filter(None, self.weights))
        require(used, "a sphere must use at least one feature")
        kinds = {feature.kind for feature in compress(features, self.weights)}
        require(kinds == {"number"}, "a sphere cannot use a category feature")
        names = {feature.name for feature in compress(features, self.weights)}
        both = names.intersection(condition.feature for condition in self.conditions)
        require(not both, f"{listed(sorted(both))} cannot both have a condition and a weight")
        require(names.issuperset(self.may_be_missing), "only a weighted feature may be missing")
        in_range = limits.within(limits.WEIGHT_RANGE, min(used), max(used))
        require(in_range, "a weight must be zero or from 1e-75 to 1e75")
        in_range = not self.threshold or limits.within(limits.THRESHOLD_RANGE, self.threshold)
        require(
            type(self.threshold) is float and in_range,
            "the threshold must be a plain float, zero or from 1e-200 to 1e200",
        )

    def rearranged(self, names: Sequence[str], new_names: Sequence[str]) -> Self:
        centre, weights = (dict(zip(names, v, strict=True)) for v in (self.centre, self.weights))
        return replace(
            self,
            centre=tuple(centre.get(name, 0.0) for name in new_names),
            weights=tuple(weights.get(name, 0.0) for name in new_names),
            may_be_missing=tuple(name for name in self.may_be_missing if name in new_names),
        )

    def renamed(self, new: Mapping[str, str]) -> Self:
        optional = tuple(new[name] for name in self.may_be_missing)
        return replace(super().renamed(new), may_be_missing=optional)

    @property
    def reading(self) -> str:
        total = (
            "square the results, add them up and take the square root"
            if self.metric == "euclidean"
            else "add up the results without their signs"
        )
        return (
            "A sphere accepts a row whose distance from its centre is at most its radius. For the "
            f"distance, take (value − centre) × weight for each feature, {total}. All its "
            "features count together: it has no range for any one of them."
        )

    @property
    def joint_test(self) -> str:
        radius = number_text(self.radius)
        if self.metric == "euclidean" and Fraction(radius) ** 2 != Fraction(repr(self.threshold)):
            radius = (
                f"√{number_text(self.threshold)} (about {number_text(float(f'{self.radius:.4g}'))})"
            )
        return f"its distance from the centre is at most the radius, {radius}"

    def parameters(self, names: Sequence[str]) -> list[Parameter]:
        return [
            Parameter(None, "metric", self.metric),
            Parameter(None, "radius", self.radius, self.threshold),
            *(
                Parameter(feature, name, value)
                for name, vector in (("centre", self.centre), ("weight", self.weights))
                for feature, value in compress(zip(names, vector, strict=True), self.weights)
            ),
            *(Parameter(name, "missing", "adds nothing") for name in self.may_be_missing),
        ]

    def section(self) -> Floats:
        angles = np.linspace(0, 2 * np.pi, 120 if self.metric == "euclidean" else 4, endpoint=False)
        return np.column_stack([np.cos(angles), np.sin(angles)])

    def in_raw_units(self, scaling: Scaling) -> Self:
        """Wider by a bound on the rounding, or it would lose the rows that set its radius."""
        centre, weights = scaling.undo(self.centre), scaling.weights(self.weights)
        parts = zip(centre, weights, scaling.shifts, strict=True)
        size = self.radius + sum(w * (abs(c) + shift) for c, w, shift in parts if w)
        radius = self.radius + size * scaling.rounding
        threshold = radius * radius if self.metric == "euclidean" else radius
        return replace(self, threshold=threshold, centre=centre, weights=weights)


# A rule file names each by its tag.
Region: TypeAlias = Box | Sphere
