"""A sphere: a limit on the weighted distance from a centre."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import compress
from typing import ClassVar, Literal, Self

import numpy as np
from msgspec.structs import replace

from rulebox.engine import expression as ex
from rulebox.rules import limits
from rulebox.rules.conditions import Condition
from rulebox.rules.errors import listed, require
from rulebox.rules.features import Feature
from rulebox.rules.regions.lowered import (
    BEYOND,
    OUT_OF_RANGE,
    TINY,
    Guard,
    Lowered,
    Scope,
    first_of,
    greatest,
    least,
)
from rulebox.rules.regions.shape import Axes, Parameter, Scaling, Shape
from rulebox.rules.values import Floats, Metric
from rulebox.rules.wording import number_text

# A sphere's surface is irrational, so values on it are moved inwards to this many digits of the
# sphere's reach. They can then be printed, and typed back in, exactly.
_DIGITS = 4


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
        )

    def renamed(self, new: Mapping[str, str]) -> Self:
        optional = tuple(new[name] for name in self.may_be_missing)
        return replace(super().renamed(new), may_be_missing=optional)

    def lower(self, scope: Scope, position: int, rule_id: int) -> "LoweredSphere":
        return LoweredSphere(scope, position, rule_id, self)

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

    def nearest_inside(self, axes: Axes, points: Floats, units: Floats) -> Floats:
        _, centre, weights, radius, _ = axes
        offsets = np.abs(points - centre) * weights
        keep = _kept_euclidean if self.metric == "euclidean" else _kept_manhattan
        kept = keep(offsets, 1 / (weights * units), self.threshold * (1 - 1e-9))
        surface = centre + np.sign(points - centre) * kept / weights
        return np.where(kept < offsets, _rounded_towards(surface, centre, radius / weights), points)

    def in_raw_units(self, scaling: Scaling) -> Self:
        """Wider by a bound on the rounding, or it would lose the rows that set its radius."""
        centre, weights = scaling.undo(self.centre), scaling.weights(self.weights)
        parts = zip(centre, weights, scaling.shifts, strict=True)
        size = self.radius + sum(w * (abs(c) + shift) for c, w, shift in parts if w)
        radius = self.radius + size * scaling.rounding
        threshold = radius * radius if self.metric == "euclidean" else radius
        return replace(self, threshold=threshold, centre=centre, weights=weights)


class LoweredSphere(Lowered):
    sum: ex.Distance
    guard: Guard

    def __init__(self, scope: Scope, position: int, rule_id: int, sphere: Sphere) -> None:
        super().__init__(scope, position, rule_id, sphere.conditions)
        self.sphere = sphere
        optional = frozenset(sphere.may_be_missing)
        self.sum = ex.Distance(
            *scope.weighted(sphere.centre, sphere.weights), sphere.metric, optional
        )
        self.guard = scope.guard(self.sum.features, optional)
        guarded = first_of([(self.guard.in_range, self.sum)], BEYOND)
        self.total = ex.Step(f"distance_{rule_id}", guarded)
        self._near: ex.Expression = ex.AtMost(self.total, ex.Number(sphere.threshold))
        self._require(self._near)

    @cached_property
    def margin(self) -> ex.Expression:
        score = ex.Score(self.total, self.sphere.radius, self.sphere.metric == "euclidean")
        # A root can round a distance just past the threshold back onto the surface.
        outside = least([score, ex.Number(-TINY)])
        branches = [
            (self._near, score),
            (self.guard.in_range, outside),
            (self.guard.incomplete, ex.Number(-self._penalty)),
        ]
        return self._joint_margin(first_of(branches, OUT_OF_RANGE))

    @cached_property
    def terms(self) -> list[ex.Expression]:
        whole = self.sum
        parts = zip(whole.features, whole.centre, whole.weights, strict=True)
        optional = whole.may_be_missing
        return [ex.Distance((f,), (c,), (w,), whole.metric, optional & {f}) for f, c, w in parts]

    @property
    def largest_term(self) -> ex.Expression:
        return greatest(self.terms)

    def _joint_reason(self, worst_term: ex.Expression) -> ex.Expression:
        reasons = self.guard.far_reasons
        largest = [ex.Equal(term, worst_term) for term in self.terms]
        branches = tuple(zip(largest, reasons, strict=True))[:-1]
        far = ex.ByLargestTerm(branches, reasons[-1], self.sum) if branches else reasons[-1]
        return first_of([(self.guard.in_range, far)], self.guard.reason)


def _kept_euclidean(offsets: Floats, prices: Floats, threshold: float) -> Floats:
    """The offsets within the threshold that give up least, at a price for each unit given up.

    At the optimum each is ``min(offset, level * price)`` for one level. The sum of their squares
    is the least, over k, of the sum with all but k offsets capped, so the level is the greatest
    that any k allows.
    """
    order = np.argsort(offsets / prices, axis=1)
    squares = np.square(np.take_along_axis(offsets, order, axis=1))
    capped = np.square(prices)[order][:, ::-1].cumsum(axis=1)[:, ::-1]
    level = ((threshold - _sums_before(squares)) / capped).max(axis=1, keepdims=True)
    return np.asarray(np.minimum(offsets, np.sqrt(level) * prices))


def _kept_manhattan(offsets: Floats, prices: Floats, threshold: float) -> Floats:
    """The same for a plain sum: the dearest offsets are kept until the threshold is spent."""
    order = np.lexsort((offsets, np.broadcast_to(-prices, offsets.shape)))
    left = threshold - _sums_before(np.take_along_axis(offsets, order, axis=1))
    return np.clip(np.take_along_axis(left, np.argsort(order), axis=1), 0.0, offsets)


def _sums_before(terms: Floats) -> Floats:
    sums = np.zeros_like(terms)
    np.cumsum(terms[:, :-1], axis=1, out=sums[:, 1:])
    return sums


def _rounded_towards(values: Floats, centre: Floats, reach: Floats) -> Floats:
    places: Floats = _DIGITS - 1 - np.floor(np.log10(np.where(reach, reach, 1.0)))
    # Powers of ten above 1 are exact and those below are not, so only the first kind is used.
    up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
    steps = values * up / down
    below, above = np.floor(steps) * down / up, np.ceil(steps) * down / up
    return np.where(values > centre, np.fmax(below, centre), np.fmin(above, centre))
