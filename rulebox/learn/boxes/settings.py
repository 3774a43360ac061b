"""The parameters that the two box estimators share."""

from dataclasses import dataclass
from typing import Any

from rulebox.learn.parameters import check_contamination, check_coverage


@dataclass(frozen=True)
class Settings:
    """``limits`` is as the user gave it, since it can only be checked against the columns."""

    coverage: float
    most_boxes: int
    contamination: float
    limits: Any
    random_state: Any

    def __post_init__(self) -> None:
        check_coverage(self.coverage)
        check_contamination(self.contamination)
