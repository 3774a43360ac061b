"""Where a rule set came from. Nothing here changes an answer."""

from typing import Any, Literal

from msgspec import field

from rulebox.rules.values import Frozen, Value

RECOUNTED = "every row given to recount"


class Acceptance(Frozen, frozen=True):
    """The share of ``rows`` held-out rows of one class that was accepted, with a 95% interval."""

    label: Value
    rows: int
    estimate: float
    low: float
    high: float


class Coverage(Frozen, frozen=True):
    """The share of future normal rows asked for, and the held-out estimate for each class.

    ``by_group`` has an entry for each machine or product that has rules of its own.
    ``recounted`` figures come from rows given later, which need not have been held out.
    """

    requested: float
    rows: int
    estimate: float
    low: float
    high: float
    by_class: tuple[Acceptance, ...] = ()
    by_group: tuple[Acceptance, ...] = ()
    recounted: bool = False

    @property
    def noun(self) -> str:
        return "recounted row" if self.recounted else "held-out row"


class Provenance(Frozen, frozen=True):
    """The method, its settings and the data behind a rule set.

    ``method`` is the estimator's class name. A closed-set model, such as a tree, rejects no
    ordinary row. ``reference`` says which rows the features' statistics describe. ``notes`` are
    sentences that a reader of the rules should see, such as "3 incomplete rows were left out."

    ``measured_on`` is a digest of the rules that support, coverage and rejection rates were
    measured on. ``edits`` has a sentence for each change made since the rules were learned.
    """

    method: str
    task: Literal["one-class", "open-set", "closed-set"]
    parameters: dict[str, Any] = field(default_factory=dict)
    rows: int | None = None
    data_hash: str | None = None
    reference: str | None = None
    coverage: Coverage | None = None
    notes: tuple[str, ...] = ()
    edits: tuple[str, ...] = ()
    measured_on: str | None = None

    @property
    def is_stale(self) -> bool:
        """Whether the rules were edited and not measured since."""
        return bool(self.edits) and self.measured_on is None
