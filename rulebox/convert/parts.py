"""One view of an estimator's class and attributes, whether it is live or was read as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rulebox.rules.errors import InputError
from rulebox.rules.features import CATEGORY_TYPES
from rulebox.rules.regions import Value

T = TypeVar("T")

_REQUIRED: Any = object()


@dataclass(eq=False, repr=False, slots=True)
class Record:
    """What a pickle says about an object: a dotted name, arguments and state. It has no behaviour.

    A class or function that is only named, and not called, has no ``arguments``.
    """

    name: str
    arguments: tuple[object, ...] | None = None
    state: object = None


@dataclass(frozen=True)
class Part:
    """An estimator, or a part of one. A file can hold anything, so each read checks a type."""

    path: str
    attributes: Mapping[str, object] = field(repr=False)

    @classmethod
    def of(cls, thing: object) -> "Part":
        if not isinstance(thing, Record):
            path = f"{type(thing).__module__}.{type(thing).__qualname__}"
            return cls(path, getattr(thing, "__dict__", {}))
        return cls(thing.name, thing.state if isinstance(thing.state, dict) else {})

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def key(self) -> str:
        """The package and class. The private modules between them move from release to release."""
        return f"{self.path.partition('.')[0]}.{self.name}"

    def damaged(self, attribute: str) -> InputError:
        return InputError(
            f"the {self.name} has no valid {attribute!r}: it is damaged, or from a release that "
            "rulebox cannot read; fit and save it again"
        )

    def unfitted(self) -> InputError:
        return InputError(f"the {self.name} is not fitted; call fit before converting or saving it")

    def require_fitted(self, attribute: str) -> None:
        if attribute not in self.attributes:
            raise self.unfitted()

    def get(self, attribute: str, kind: type[T], default: T = _REQUIRED) -> T:
        value = plain(self.attributes.get(attribute))
        value = default if value is None else value
        if not isinstance(value, kind):
            raise self.damaged(attribute)
        return value

    def flag(self, attribute: str) -> bool:
        return bool(self.get(attribute, int, 0))

    def numbers(self, attribute: str, length: int) -> list[float]:
        array: NDArray[Any] = self.get(attribute, np.ndarray)
        if array.shape != (length,) or array.dtype.kind not in "iuf":
            raise self.damaged(attribute)
        return [float(number) for number in array.tolist()]

    def values(self, attribute: str, array: object = None) -> list[Value | None]:
        """The plain values in an attribute, or in an ``array`` that the attribute lists."""
        array = self.attributes.get(attribute) if array is None else array
        if not isinstance(array, np.ndarray) or array.ndim != 1:
            raise self.damaged(attribute)
        values: list[Any] = [plain(value) for value in array.tolist()]
        if array.dtype.kind not in "biufUOT" or not all(map(is_plain, values)):
            raise InputError(
                f"the {self.name}'s {attribute!r} holds values that are not text, numbers or "
                "booleans; convert them and fit it again"
            )
        return values


def plain(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def is_plain(value: object) -> bool:
    return value is None or type(value) in CATEGORY_TYPES
