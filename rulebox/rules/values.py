"""The plain values and the immutable records that a rule set is made of."""

from typing import Literal, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

Value: TypeAlias = bool | int | float | str
Metric: TypeAlias = Literal["euclidean", "manhattan"]
Floats: TypeAlias = NDArray[np.float64]


class Frozen(
    msgspec.Struct,
    frozen=True,
    omit_defaults=True,
    repr_omit_defaults=True,
    forbid_unknown_fields=True,
):
    """An immutable part of a rule set. Field order is key order in the rule file."""
