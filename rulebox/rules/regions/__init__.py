"""The kinds of region that a rule can accept. Each is one module, which answers `Shape`."""

from typing import TypeAlias

from rulebox.rules.regions.box import Box
from rulebox.rules.regions.scored import LoweredScore, Scored
from rulebox.rules.regions.shape import Axes, Parameter, Scaling, Shape
from rulebox.rules.regions.sphere import Sphere

# The table of kinds. A rule file names each by its tag.
Region: TypeAlias = Box | Sphere | Scored
