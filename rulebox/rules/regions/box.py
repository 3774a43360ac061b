"""A box: conditions, and nothing else."""

from typing import ClassVar, Literal

from rulebox.rules.conditions import Condition
from rulebox.rules.regions.shape import Shape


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
