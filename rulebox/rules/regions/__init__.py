"""The kinds of region that a rule can accept. Each is one module, which answers `Shape`."""

from typing import TypeAlias

from rulebox.rules.conditions import Categories, Condition, Interval, Missing, admits_missing
from rulebox.rules.regions.box import Box
from rulebox.rules.regions.shape import Axes, Parameter, Scaling, Shape
from rulebox.rules.regions.sphere import Sphere
from rulebox.rules.values import Frozen, Metric, Value

# The table of kinds. A rule file names each by its tag.
Region: TypeAlias = Box | Sphere

__all__ = [
    "Axes",
    "Box",
    "Categories",
    "Condition",
    "Frozen",
    "Interval",
    "Metric",
    "Missing",
    "Parameter",
    "Region",
    "Scaling",
    "Shape",
    "Sphere",
    "Value",
    "admits_missing",
]
