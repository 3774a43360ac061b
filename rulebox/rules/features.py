"""The columns that a rule set reads, and the conditions that a rule may put on one."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal, TypeAlias, assert_never

from msgspec.structs import replace

from rulebox.rules import limits
from rulebox.rules.errors import InputError, concerning, listed, require, require_distinct
from rulebox.rules.formula import Formula, check_formula, formula_inputs
from rulebox.rules.values import Frozen, Value, number_text, quoted

CategoryType: TypeAlias = Literal["text", "integer", "float", "boolean"]
CATEGORY_TYPES: dict[type, CategoryType] = {
    str: "text",
    int: "integer",
    float: "float",
    bool: "boolean",
}

QUANTILE_LEVELS = (0.0, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1.0)

# The usual ways to write a boolean as text.
TRUTHS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}

_CODE = re.compile(r"-?(inf|[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?)")


class Reference(Frozen, frozen=True):
    """Statistics of one feature over the training rows, or over those given as a reference.

    ``quantiles`` are taken at ``QUANTILE_LEVELS``. ``rejection_rate`` is the share of all those
    rows that were rejected with this feature as the main reason.
    """

    missing_rate: float = 0.0
    rejection_rate: float | None = None
    sd: float | None = None
    quantiles: tuple[float, ...] = ()
    counts: tuple[tuple[Value, int], ...] = ()

    @property
    def median(self) -> float:
        return self.quantiles[QUANTILE_LEVELS.index(0.5)]


class Tidying(Frozen, frozen=True, dict=True):
    """How a column's cells become its values. Every target does this before anything else.

    ``missing`` cells mean no value, and ``spellings`` gives the value of other cells. ``trim``
    drops the spaces round a text category first. ``from_text`` says that a column of numbers or
    booleans may be stored as text, which is always trimmed, and may carry a ``unit``. The cells of
    a ``date`` are dates, timestamps or ISO text, and its value is whole seconds since 1970.
    """

    missing: tuple[str, ...] = ()
    trim: bool = False
    spellings: tuple[tuple[str, Value], ...] = ()
    from_text: bool = False
    unit: str | None = None
    date: bool = False

    @cached_property
    def codes(self) -> tuple[float, ...]:
        """The numbers that mean no value, in a column that is not of text categories."""
        return tuple(dict.fromkeys(float(cell) for cell in self.missing if _CODE.fullmatch(cell)))

    @cached_property
    def words(self) -> tuple[str, ...]:
        """The cells that mean no value and are not numbers."""
        return tuple(cell for cell in self.missing if not _CODE.fullmatch(cell))

    @cached_property
    def meanings(self) -> dict[str, Value | None]:
        """The value of each cell that does not stand for itself."""
        return {**dict(self.spellings), **dict.fromkeys(self.missing)}

    def category(self, cell: str) -> str | None:
        """The text category that a cell holds, or None if it is missing."""
        # Only spaces, which is all that TRIM removes in every dialect.
        text = cell.strip(" ") if self.trim else cell
        value = self.meanings.get(text, text)
        return str(value) if value else None

    def joined(self, other: "Tidying") -> "Tidying":
        """The tidying that does all that this one and the other do."""
        return Tidying(
            missing=tuple(dict.fromkeys((*self.missing, *other.missing))),
            trim=self.trim or other.trim,
            spellings=tuple(dict((*self.spellings, *other.spellings)).items()),
            from_text=self.from_text or other.from_text,
            unit=self.unit or other.unit,
            date=self.date or other.date,
        )

    def facts(self) -> list[str]:
        """What it does, in words."""
        facts = [f"{cell!r} means no value" for cell in self.missing]
        if self.trim:
            facts.append("spaces round a cell do not count")
        # Two encodings of one accent look the same unless they are spelt out.
        facts += [f"{cell!a} means {value!a}" for cell, value in self.spellings]
        if self.from_text:
            facts.append("values may be stored as text")
        if self.unit:
            facts.append(f"a number may carry {self.unit!r}")
        if self.date:
            facts.append("dates, timestamps and ISO text all count, to the second")
        return facts

    def check(self, feature: "Feature") -> None:
        values = [value for _, value in self.spellings]
        if feature.formula is not None:
            problem = "belongs on the columns of its formula"
        elif "" in (*self.meanings, self.unit):
            problem = "holds an empty text"
        elif self.date and (feature.kind != "number" or self.from_text or self.codes):
            problem = "has date, which is for a number feature without from_text or codes"
        elif feature.category_type == "text":
            if self.from_text or self.unit:
                problem = "has from_text or a unit, which are for numbers"
            elif not all(type(value) is str and self.category(value) == value for value in values):
                problem = "has a spelling whose value is not a tidy text"
            else:
                return
        elif self.trim:
            problem = "has trim, which is for text categories"
        elif (values or self.unit) and not self.from_text:
            problem = "needs from_text for its spellings or its unit"
        elif any(isinstance(value, str) or not abs(value) <= limits.MAX_VALUE for value in values):
            problem = "has a spelling whose value is not a number"
        elif feature.category_type == "boolean" and not {0, 1}.isdisjoint(self.codes):
            problem = "takes false or true for a missing value"
        else:
            return
        raise InputError(f"the tidying of {feature.name!r} {problem}")


class Window(Frozen, frozen=True):
    """A statistic ``of`` a number feature, over the last ``rows`` rows of a row's series.

    The movement is the mean size of the steps between those rows.
    """

    of: str
    statistic: Literal["mean", "movement"]
    rows: int

    @property
    def terms(self) -> int:
        """How many values, or steps, are added up."""
        return self.rows if self.statistic == "mean" else self.rows - 1

    @property
    def name(self) -> str:
        subject = f"({self.of})" if re.search(" [-+*/] ", self.of) else self.of
        return f"{self.statistic} of {subject} over {self.rows} rows"

    def deed(self, amount: str) -> str:
        """What the feature has done, such as ``has averaged 31.2 over 10 rows``."""
        if self.statistic == "mean":
            return f"has averaged {amount} over {self.rows} rows"
        return f"has moved {amount} a row over {self.rows} rows"

    @property
    def stillness(self) -> str:
        return f"has not moved for {self.rows} rows"


class Feature(Frozen, frozen=True):
    """A column of numbers, or of categories that all have one type.

    A derived feature has a ``formula`` over number columns, and needs no column of its own. A
    ``window`` is made before the rules run, and to them it is one more column.
    ``reason_text`` is the user's own wording for every reason that blames the feature.
    """

    name: str
    kind: Literal["number", "category"]
    category_type: CategoryType | None = None
    reference: Reference | None = None
    formula: Formula | None = None
    tidying: Tidying | None = None
    window: Window | None = None
    reason_text: str | None = None

    @property
    def is_date(self) -> bool:
        return self.tidying is not None and self.tidying.date

    @property
    def quantiles(self) -> tuple[float, ...]:
        """Those of its reference, if it has any."""
        return self.reference.quantiles if self.reference else ()

    def check(self) -> None:
        name = self.name
        require(type(name) is str and name, f"a feature needs a name, not {name!r}")
        require(
            (self.kind == "category") == (self.category_type is not None),
            f"feature {name!r} must have a category type exactly when it is a category",
        )
        if (text := self.reason_text) is not None:
            most = limits.MAX_REASON_LENGTH
            require(
                type(text) is str and text.strip() and len(text) <= most and "\0" not in text,
                f"the reason for {name!r} must be a text of 1 to {most:,} characters, without NUL",
            )
        if self.tidying is not None:
            self.tidying.check(self)
        if (reference := self.reference) is not None:
            rates = (reference.missing_rate, reference.rejection_rate or 0.0)
            require(
                all(0 <= rate <= 1 for rate in rates)
                and 0 <= (reference.sd or 0.0) <= 2 * limits.MAX_VALUE
                and len(reference.quantiles) in (0, len(QUANTILE_LEVELS))
                and all(abs(quantile) <= limits.MAX_VALUE for quantile in reference.quantiles)
                and all(0 <= count < 2**63 for _, count in reference.counts),
                f"the reference statistics of feature {name!r} are not valid",
            )


def check_features(features: Sequence[Feature]) -> None:
    """Refuse features that are not valid, each alone or beside the others."""
    most = limits.MAX_FEATURES
    require(
        1 <= len(features) <= most, f"a rule set has 1 to {most:,} features, not {len(features):,}"
    )
    require_distinct("feature names", (feature.name for feature in features))
    columns = [each for each in features if each.formula is None and each.window is None]
    require(list(features[: len(columns)]) == columns, "derived features come after the others")
    numbers = {each.name for each in columns if each.kind == "number"}
    sources = {each.name for each in features if each.kind == "number" and each.window is None}
    for feature in features:
        feature.check()
        if feature.formula is not None:
            with concerning(f"the formula of {feature.name!r}"):
                require(feature.kind == "number", "it must be a number feature")
                check_formula(feature.formula)
                absent = [name for name in formula_inputs(feature.formula) if name not in numbers]
                require(not absent, f"it needs the number columns {listed(absent)}")
        if (window := feature.window) is not None:
            require(
                window.of in sources
                and (feature.kind, feature.formula, feature.tidying) == ("number", None, None)
                and 2 <= window.rows <= limits.MAX_WINDOW_ROWS,
                f"the window {feature.name!r} must be over 2 to {limits.MAX_WINDOW_ROWS} rows of a "
                "number feature, and have no formula or tidying",
            )


def derived_feature(name: str, formula: Formula) -> Feature:
    return Feature(name, "number", formula=formula)


class Interval(Frozen, frozen=True, cache_hash=True, tag="interval"):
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


def requirement_text(condition: Condition, number: Callable[[float], str] = number_text) -> str:
    """What a condition asks of its feature, such as ``4.1 to 6`` or ``at most 2, or missing``."""
    match condition:
        case Missing():
            return "missing"
        case Interval():
            text = _interval_text(condition, number)
        case Categories():
            text = _categories_text(condition)
        case _:
            assert_never(condition)
    return f"{text}, or missing" if condition.or_missing else text


def _categories_text(categories: Categories) -> str:
    if not categories.values:
        return "any value"
    names = ", ".join(map(quoted, categories.values))
    if len(categories.values) == 1:
        return f"not {names}" if categories.excluded else names
    return f"none of {names}" if categories.excluded else f"one of {names}"


def _interval_text(interval: Interval, number: Callable[[float], str]) -> str:
    def bound_text(bound: float, is_limit: bool) -> str:
        return f"{number(bound)} (limit)" if is_limit else number(bound)

    if interval.low is None:
        if interval.high is None:
            return "any number"
        return f"at most {bound_text(interval.high, interval.high_is_limit)}"
    low = bound_text(interval.low, interval.low_is_limit)
    if interval.high is None:
        return f"at least {low}"
    high = bound_text(interval.high, interval.high_is_limit)
    return f"exactly {low}" if low == high else f"{low} to {high}"


def without_rejection_rate(feature: Feature) -> Feature:
    if feature.reference is None:
        return feature
    return replace(feature, reference=replace(feature.reference, rejection_rate=None))
