"""What a pipeline does to one column, and the exact float at which a comparison then flips.

Each stage repeats scikit-learn's arithmetic operation for operation, since a bound is found by
asking where the rounded result changes side.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rulebox.rules import MAX_VALUE, Floats, Value

Array: TypeAlias = NDArray[Any]

# What a stage gives for a value on which scikit-learn raises an error.
REFUSED = math.inf

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_TOP = int(np.float64(MAX_VALUE).view(np.int64))


def as_key(value: Value | None) -> Value | None:
    """One object for every NaN, so that a dict finds it."""
    return value if value == value else math.nan


def is_number(value: Value | None) -> TypeGuard[int | float]:
    return isinstance(value, int | float) and abs(value) <= MAX_VALUE


def to_float32(values: ArrayLike) -> Floats:
    return np.asarray(values, dtype=np.float32).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Precision:
    """What the columns of one scaler or curve share. ``is_float32`` is None if it does not say.

    One that ``casts`` rounds its own numbers to the type of the table before it uses them.
    """

    is_float32: bool | None = None
    casts: bool = False


@dataclass(frozen=True)
class Rescale:
    """``(value - centre) / divisor * factor + offset``, then clipped. It never decreases.

    ``middle`` lies among the training values, for a scaler that knows them but does not centre.
    A ``narrow`` one works in float32. With ``is_at_mean``, the centre is the training mean.
    """

    centre: float = 0.0
    divisor: float = 1.0
    factor: float = 1.0
    offset: float = 0.0
    clip: tuple[float, float] | None = None
    middle: float = 0.0
    precision: Precision | None = None
    narrow: bool = False
    is_at_mean: bool = False

    def apply(self, values: Array) -> Array:
        if self.narrow:
            return self._apply_in_float32(values)
        scaled = (values - self.centre) / self.divisor * self.factor + self.offset
        return scaled if self.clip is None else np.clip(scaled, *self.clip)

    def _apply_in_float32(self, values: Array) -> Array:
        centre, divisor = self.centre, self.divisor
        if self.precision and self.precision.casts:
            centre, divisor = to_float32([centre, divisor])
        values = to_float32(to_float32(to_float32(values) - centre) / divisor)
        values = to_float32(to_float32(values * self.factor) + self.offset)
        # An infinity would be taken for REFUSED, and with it the whole of an outer bin.
        return to_float32(np.clip(values, *self.clip or (-_LARGEST_FLOAT32, _LARGEST_FLOAT32)))

    def undo(self, values: Array) -> Array:
        """The inverse, within rounding and without the clipping."""
        return (values - self.offset) / self.factor * self.divisor + self.centre


@dataclass(frozen=True)
class Impute:
    """Put ``fill`` in place of the ``placeholders``.

    A fill that is ``stored`` is an entry of a sparse matrix, even if it is zero.
    """

    placeholders: tuple[Value | None, ...]
    fill: Value | None
    stored: bool = False

    def apply(self, values: Array) -> Array:
        filled = values.copy()
        filled[_among(values, self.placeholders)] = self.fill
        return filled


@dataclass(frozen=True)
class Indicate:
    """1 for the ``placeholders``, else 0."""

    placeholders: tuple[Value | None, ...]

    def apply(self, values: Array) -> Array:
        return _among(values, self.placeholders).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Encode:
    """A number for each category. ``narrow`` says that it is held in less than a float64."""

    codes: Mapping[Value | None, float]
    unseen: float
    narrow: bool

    def apply(self, values: Array) -> Array:
        return np.array([self.codes.get(as_key(v), self.unseen) for v in values.tolist()], float)


@dataclass(frozen=True)
class Pick:
    """One column of a one-hot encoding."""

    code: int

    def apply(self, values: Array) -> Array:
        return np.equal(values, self.code).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Bin:
    """How many ``edges`` a value reaches. One that ``nudges`` first raises the value a little."""

    edges: Floats
    nudges: bool = False

    def apply(self, values: Array) -> Array:
        moved = np.nan_to_num(values)
        if self.nudges:
            moved = moved + (1e-8 + 1e-5 * np.abs(moved))
        return np.where(np.isnan(values), REFUSED, np.searchsorted(self.edges, moved, "right"))


@dataclass(frozen=True, eq=False)
class Monotone:
    """A function that never falls, such as a logarithm. Below ``lowest`` it gives ``outside``.

    If that is None, it keeps the value that it has at ``lowest``. ``narrow`` means in float32.
    """

    function: Callable[[Array], Array]
    precision: Precision
    lowest: float = -math.inf
    outside: float | None = math.nan
    narrow: bool = False

    def apply(self, values: Array) -> Array:
        if self.narrow:
            values = values.clip(-_LARGEST_FLOAT32, _LARGEST_FLOAT32).astype(np.float32)
        found = self.function(np.maximum(values, self.lowest)).astype(values.dtype).astype(float)
        if self.outside is None:
            return found
        return np.where(values < self.lowest, self.outside, found)


@dataclass(frozen=True)
class Narrow:
    """Round to float32, as most trees do before they compare."""

    def apply(self, values: Array) -> Array:
        return to_float32(values)


@dataclass(frozen=True)
class Flush:
    """Zero for values of up to this size."""

    size: float

    def apply(self, values: Array) -> Array:
        return np.where(np.abs(values) <= self.size, 0.0, values)


@dataclass(frozen=True)
class Absent:
    """NaN for a ``value`` that the model itself takes for missing."""

    value: float

    def apply(self, values: Array) -> Array:
        return np.where(values == self.value, np.nan, values)


Stage: TypeAlias = (
    Rescale | Impute | Indicate | Encode | Pick | Bin | Monotone | Narrow | Flush | Absent
)


@dataclass(frozen=True, eq=False)
class Mix:
    """``offset`` plus each of some columns times its weight, such as a principal component."""

    name: str
    columns: Sequence["TracedColumn"]
    weights: Sequence[float]
    offset: float


@dataclass(frozen=True)
class TracedColumn:
    """A column as some step sees it: the input at ``source``, or a mix, after ``stages``."""

    source: int | Mix
    stages: tuple[Stage, ...] = ()
    sparse: bool = False

    def then(self, *stages: Stage) -> "TracedColumn":
        return replace(self, stages=(*self.stages, *stages))

    def stacked(self, sparse: bool) -> "TracedColumn":
        """As a ColumnTransformer gives it. Once dense, a filled zero is like any other."""
        if sparse:
            return replace(self, sparse=True)
        stages = (
            replace(stage, stored=False) if isinstance(stage, Impute) else stage
            for stage in self.stages
        )
        return replace(self, stages=tuple(stages), sparse=False)

    def without_placeholders(self) -> "TracedColumn":
        """What becomes of a value that no stage takes for missing or refuses."""
        is_constant, stages = isinstance(self.reader, Indicate), list[Stage]()
        for stage in self.stages:
            if isinstance(stage, Impute | Indicate):
                stages.append(replace(stage, placeholders=()))
            elif isinstance(stage, Monotone):
                stages.append(replace(stage, outside=None))
            elif is_constant or not isinstance(stage, Absent):
                stages.append(stage)
        return replace(self, stages=tuple(stages))

    def apply(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            for stage in self.stages:
                values = stage.apply(values)
        return values

    def apply_checked(self, values: Array) -> tuple[Array, NDArray[np.bool_]]:
        """What `apply` gives for some numbers, and whether scikit-learn takes each at all."""
        taken = values != REFUSED
        with np.errstate(all="ignore"):
            for stage in self.stages:
                # Of the logarithm of zero, only the boosters that compare in float64 make sense.
                if not isinstance(stage, Flush | Absent):
                    taken &= values != -math.inf
                values = stage.apply(values)
                taken &= values != REFUSED
        return values, taken

    def has(self, *kinds: type) -> bool:
        return any(isinstance(stage, kinds) for stage in self.stages)

    @property
    def reader(self) -> Stage | None:
        """The first stage that looks at the value itself, which shows what kind it must be."""
        return next((stage for stage in self.stages if not isinstance(stage, Impute)), None)


def _among(values: Array, placeholders: tuple[Value | None, ...]) -> NDArray[np.bool_]:
    found = np.zeros(len(values), dtype=bool)
    for placeholder in placeholders:
        found |= values == placeholder if placeholder == placeholder else values != values
    return found


def last_passing(passes: Callable[[Floats], NDArray[np.bool_]], count: int) -> Floats:
    """For each of ``count`` tests that hold up to some value and not beyond, that value.

    It is +inf if the test holds for all values within ±1e50, and -inf if for none.
    """
    # Floats are ordered as their bit patterns are, so 64 halvings end on two neighbours.
    low, high = np.full(count, -_TOP), np.full(count, _TOP)
    none, every = ~passes(_floats(low)), passes(_floats(high))
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        passed = passes(_floats(middle))
        low, high = np.where(passed, middle, low), np.where(passed, high, middle)
    return np.select([none, every], [-np.inf, np.inf], _floats(low))


def last_at_most(rising: Callable[[Floats], Floats], ceilings: Floats) -> Floats:
    """For each ceiling, the last value at which a function that never falls is within it."""
    return last_passing(lambda values: rising(values) <= ceilings, len(ceilings))


def cutoff_where(holds: Callable[[Floats], NDArray[np.bool_]]) -> dict[str, Any]:
    """The ``cutoff`` above which a test of a score holds; ``strict`` if that is shorter."""
    last = float(last_passing(lambda scores: ~holds(scores), 1).clip(-MAX_VALUE, MAX_VALUE)[0])
    first = min(math.nextafter(last, math.inf), MAX_VALUE)
    strict = len(repr(last)) < len(repr(first))
    return {"cutoff": (last if strict else first) + 0.0, "strict": strict}


def _floats(ranks: NDArray[np.int64]) -> Floats:
    return np.copysign(np.abs(ranks).view(np.float64), ranks)
