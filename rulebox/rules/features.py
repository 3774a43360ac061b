"""The columns that a rule set reads, and what they looked like when it was made."""

from typing import Literal, TypeAlias

from rulebox.rules.formula import Formula
from rulebox.rules.values import Frozen, Value

CategoryType: TypeAlias = Literal["text", "integer", "float", "boolean"]
CATEGORY_TYPES: dict[type, CategoryType] = {
    str: "text",
    int: "integer",
    float: "float",
    bool: "boolean",
}

QUANTILE_LEVELS = (0.0, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1.0)


class Reference(Frozen, frozen=True):
    """Statistics of one feature over the rows that ``Provenance.reference`` describes.

    ``quantiles`` are taken at ``QUANTILE_LEVELS``. ``rejection_rate`` is the share of all those
    rows that were rejected with this feature as the main reason.
    """

    missing_rate: float = 0.0
    rejection_rate: float | None = None
    sd: float | None = None
    quantiles: tuple[float, ...] = ()
    counts: tuple[tuple[Value, int], ...] = ()


class Feature(Frozen, frozen=True):
    """A column of numbers, or of categories that all have one type.

    A derived feature has a ``formula`` over number columns, and needs no column of its own.
    """

    name: str
    kind: Literal["number", "category"]
    category_type: CategoryType | None = None
    reference: Reference | None = None
    formula: Formula | None = None


def derived_feature(name: str, formula: Formula) -> Feature:
    return Feature(name, "number", formula=formula)
