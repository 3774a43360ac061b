"""What a rule may ask of one feature, in the user's own units."""

import math
from typing import TypeAlias

from rulebox.rules import limits
from rulebox.rules.errors import InputError, require, require_distinct
from rulebox.rules.features import CATEGORY_TYPES, Feature
from rulebox.rules.values import Frozen, Value


class Interval(Frozen, frozen=True, tag="interval"):
    """``low <= value <= high``, where None leaves a side open.

    A side's scale is the distance that counts as one unit of margin. A side marked as a limit
    stands at a specification limit that the user gave. ``low_margin`` and ``high_margin`` are the
    margins of a value on each bound: a value that meets the condition is measured from that many
    scales beyond the bound. They keep the rows of a flag or a count from all tying at zero.
    """

    feature: str
    low: float | None = None
    high: float | None = None
    low_scale: float = 1.0
    high_scale: float = 1.0
    or_missing: bool = False
    low_is_limit: bool = False
    high_is_limit: bool = False
    low_margin: float = 0.0
    high_margin: float = 0.0

    @property
    def span(self) -> tuple[float, float]:
        """The bounds, with an infinity for an open side."""
        low, high = self.low, self.high
        return -math.inf if low is None else low, math.inf if high is None else high

    def check(self, feature: Feature) -> None:
        bounds = [bound for bound in (self.low, self.high) if bound is not None]
        scales = (self.low_scale, self.high_scale)
        margins = (self.low_margin, self.high_margin)
        if feature.kind != "number":
            problem = "needs a number feature"
        elif any(type(number) is not float for number in (*bounds, *scales, *margins)):
            problem = "must hold plain floats"
        elif not all(abs(bound) <= limits.MAX_VALUE for bound in bounds):
            problem = "has a bound beyond ±1e50"
        elif bounds != sorted(bounds):
            problem = "has its low bound above its high bound"
        elif not limits.within(limits.SCALE_RANGE, *scales):
            problem = "has a scale outside 1e-100 to 1e100"
        elif not all(0 <= margin <= limits.MAX_BOUND_MARGIN for margin in margins):
            problem = "has a margin on a bound outside 0 to 1,000"
        else:
            return
        raise InputError(f"the interval on {feature.name!r} {problem}")


class Categories(Frozen, frozen=True, tag="categories"):
    """The value is one of ``values`` or, when ``excluded``, is present and none of them.

    One that ``selects`` says which rows its rule is for, such as those of one machine. The rule is
    never the nearest to another row, while that row has a rule of its own.
    """

    feature: str
    values: tuple[Value, ...]
    excluded: bool = False
    or_missing: bool = False
    selects: bool = False

    def check(self, feature: Feature) -> None:
        where = f"the categories of {feature.name!r}"
        require(feature.kind == "category", f"{where} need a category feature")
        require(self.values or self.excluded, f"{where} are empty")
        require_distinct(where, self.values)
        for value in self.values:
            of_type = CATEGORY_TYPES.get(type(value)) == feature.category_type
            require(of_type, f"{where} are of type {feature.category_type}, unlike {value!r}")
            if isinstance(value, str):
                require(value, f"{where} include the empty string, which counts as missing")
                continue
            most = limits.MAX_VALUE if isinstance(value, float) else limits.MAX_WHOLE_CATEGORY - 1
            require(abs(value) <= most, f"{where} include {value}, too large to compare exactly")


class Missing(Frozen, frozen=True, tag="missing"):
    """The value is missing."""

    feature: str

    def check(self, feature: Feature) -> None:
        """A feature of any kind can be missing."""


Condition: TypeAlias = Interval | Categories | Missing


def admits_missing(condition: Condition) -> bool:
    return isinstance(condition, Missing) or condition.or_missing


def selects(condition: Condition) -> bool:
    return isinstance(condition, Categories) and condition.selects
