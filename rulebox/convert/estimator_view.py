"""One view of an estimator's class and attributes, whether it is live or was read as data."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rulebox.rules import CATEGORY_TYPES, InputError, Value, limits

T = TypeVar("T")

_REQUIRED: Any = object()
_RELEASE = re.compile(r"(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?")
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")


@dataclass(eq=False, repr=False, slots=True)
class Record:
    """What a pickle says about an object: a dotted name, arguments and state. It has no behaviour.

    A class or function that is only named, and not called, has no ``arguments``.
    """

    name: str
    arguments: tuple[object, ...] | None = None
    state: object = None


@dataclass(frozen=True)
class EstimatorView:
    """An estimator, or a part of one. A file can hold anything, so each read checks a type."""

    path: str
    attributes: Mapping[str, object] = field(repr=False)

    @classmethod
    def of(cls, thing: object) -> "EstimatorView":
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

    def holding(self, **attributes: object) -> "EstimatorView":
        """A view under the same name of other values, such as the parts of an attribute."""
        return EstimatorView(self.path, attributes)

    def with_names(self, names: Sequence[str]) -> "EstimatorView":
        """A model that keeps the names of its columns, if any, elsewhere than scikit-learn's do."""
        return self.holding(feature_names_in_=np.array(names, object)) if names else self.holding()

    def is_older_than(self, *release: int) -> bool:
        """By the scikit-learn that saved the estimator, or else by the one that runs it."""
        running = getattr(sys.modules.get("sklearn"), "__version__", "")
        found = _RELEASE.match(self.get("_sklearn_version", str, running))
        return found is not None and tuple(map(int, found.groups("0"))) < release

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
        value = as_python(self.attributes.get(attribute))
        value = default if value is None else value
        if not isinstance(value, kind):
            raise self.damaged(attribute)
        return value

    def number(self, attribute: str) -> float:
        value = as_python(self.attributes.get(attribute))
        if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
            return float(value)
        raise self.damaged(attribute)

    @property
    def width(self) -> int:
        """How many columns the estimator was fitted on."""
        self.require_fitted("n_features_in_")
        width = self.get("n_features_in_", int)
        if not 0 <= width < 2**63:
            raise self.damaged("n_features_in_")
        return width

    def flag(self, attribute: str) -> bool:
        return bool(self.get(attribute, int, 0))

    def numbers(self, attribute: str, length: int) -> list[float]:
        array: NDArray[Any] = self.get(attribute, np.ndarray)
        if array.shape != (length,) or array.dtype.kind not in "iuf":
            raise self.damaged(attribute)
        return [float(number) for number in array.tolist()]

    def matrix(self, attribute: str, width: int | None) -> NDArray[np.float64]:
        """One or more rows of numbers, each ``width`` long if that is given."""
        self.require_fitted(attribute)
        array = np.atleast_2d(self.get(attribute, np.ndarray | float))  # type: ignore[arg-type]
        is_sound = array.ndim == 2 and array.size and array.dtype.kind in "iuf"
        if not is_sound or width not in (None, array.shape[1]):
            raise self.damaged(attribute)
        return array.astype(np.float64)

    def views(self, attribute: str) -> list["EstimatorView"]:
        """The estimators that an attribute lists, row by row."""
        self.require_fitted(attribute)
        members = self.attributes[attribute]
        members = members.ravel().tolist() if isinstance(members, np.ndarray) else members
        if not isinstance(members, list):
            raise self.damaged(attribute)
        if len(members) > limits.MAX_TERMS:
            raise InputError(
                f"the {self.name} has {len(members):,} parts, past the limit of "
                f"{limits.MAX_TERMS:,}; fit a smaller one, or use rulebox imitate"
            )
        return [*map(EstimatorView.of, members)]

    def positions(self, attribute: str, listed: object, count: int) -> list[int]:
        """Positions among ``count`` columns or categories, which the attribute lists."""
        listed = listed.tolist() if isinstance(listed, np.ndarray) else listed
        if not isinstance(listed, list):
            raise self.damaged(attribute)
        positions: list[Any] = [as_python(position) for position in listed]
        if not all(type(position) is int and 0 <= position < count for position in positions):
            raise self.damaged(attribute)
        return positions

    def each(self, attribute: str, count: int) -> list[object]:
        """An attribute with an entry for each column, or None for each if it is not set."""
        entries = self.attributes.get(attribute)
        entries = entries.tolist() if isinstance(entries, np.ndarray) else entries
        entries = [None] * count if entries is None else entries
        if not isinstance(entries, list) or len(entries) != count:
            raise self.damaged(attribute)
        return entries

    def values(self, attribute: str, array: object = None) -> list[Value | None]:
        """The plain values in an attribute, or in an ``array`` that the attribute lists."""
        array = self.attributes.get(attribute) if array is None else array
        if not isinstance(array, np.ndarray) or array.ndim != 1:
            raise self.damaged(attribute)
        values: list[Any] = [as_python(value) for value in array.tolist()]
        if array.dtype.kind not in "biufUOT" or not all(map(is_plain, values)):
            raise InputError(
                f"the {self.name}'s {attribute!r} holds values that are not valid text, numbers "
                "or booleans; convert them and fit it again"
            )
        return values


def state_of(thing: Any) -> EstimatorView:
    """For an object that wraps compiled code: what its pickle holds, whether or not it is live."""
    view = EstimatorView.of(thing)
    state = view.attributes if isinstance(thing, Record) else thing.__getstate__()
    return EstimatorView(view.path, state if isinstance(state, dict) else {})


def as_python(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def is_plain(value: object) -> bool:
    """Whether a rule file can hold the value."""
    if isinstance(value, str) and _HALF_A_CHARACTER.search(value):
        return False
    return value is None or type(value) in CATEGORY_TYPES
