"""The regions that a rule can accept, in the user's own units."""

import math
from typing import Literal, TypeAlias

import msgspec

Value: TypeAlias = bool | int | float | str
Metric: TypeAlias = Literal["euclidean", "manhattan"]


class Frozen(
    msgspec.Struct,
    frozen=True,
    omit_defaults=True,
    repr_omit_defaults=True,
    forbid_unknown_fields=True,
):
    """An immutable part of a rule set. Field order is key order in the rule file."""


class Interval(Frozen, frozen=True, tag="interval"):
    """``low <= value <= high``, where None leaves a side open.

    A side's scale is the distance that counts as one unit of margin. A side marked as a limit
    stands at a specification limit that the user gave.
    """

    feature: str
    low: float | None = None
    high: float | None = None
    low_scale: float = 1.0
    high_scale: float = 1.0
    or_missing: bool = False
    low_is_limit: bool = False
    high_is_limit: bool = False


class Categories(Frozen, frozen=True, tag="categories"):
    """The value is one of ``values`` or, when ``excluded``, is present and none of them."""

    feature: str
    values: tuple[Value, ...]
    excluded: bool = False
    or_missing: bool = False


class Missing(Frozen, frozen=True, tag="missing"):
    """The value is missing."""

    feature: str


Condition: TypeAlias = Interval | Categories | Missing


class Box(Frozen, frozen=True, tag="box"):
    """Rows that meet every condition. A feature has at most one."""

    conditions: tuple[Condition, ...]


class Sphere(Frozen, frozen=True, tag="sphere"):
    """Rows whose weighted distance from the centre is at most ``threshold``.

    ``centre`` and ``weights`` have one entry for each feature of the rule set, and a weight of
    zero leaves the feature unused. With ``u = (value - centre) * weight``, the distance is the sum
    of ``u * u`` (Euclidean, so the threshold is the squared radius) or of ``abs(u)`` (Manhattan).
    """

    metric: Metric
    threshold: float
    centre: tuple[float, ...]
    weights: tuple[float, ...]

    @property
    def radius(self) -> float:
        return math.sqrt(self.threshold) if self.metric == "euclidean" else self.threshold


Region: TypeAlias = Box | Sphere


def admits_missing(condition: Condition) -> bool:
    return isinstance(condition, Missing) or condition.or_missing
