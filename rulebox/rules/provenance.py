"""Where a rule set came from, and its task. Nothing here changes the answer for tidy values."""

from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import Any, Literal

from msgspec import field

from rulebox.rules.values import Frozen, Value

IMITATION = "Imitation"
RECOUNTED = "every row given to recount"
# What files write for a missing number, in lower case. Not "-", which accountants write for zero.
MISSING_MARKS = frozenset({"na", "n/a", "#n/a", "n.a.", "<na>", "nan", "null", "none", "?", r"\n"})


class Task(Enum):
    """What a rule set's answers mean."""

    # One class is normal, and any other row is an outlier.
    DETECT = auto()
    # Of a classifier's classes one is accepted, and the adverse one is the rejection.
    FILTER = auto()
    # Every ordinary row gets a class.
    CLASSIFY = auto()
    # A row gets a class, or is rejected as unknown.
    CLASSIFY_WITH_UNKNOWN = auto()
    # Every ordinary row gets a number.
    REGRESS = auto()


class Acceptance(Frozen, frozen=True):
    """The share of ``rows`` held-out rows of one class that was accepted, with a 95% interval."""

    label: Value
    rows: int
    estimate: float
    low: float
    high: float


class FalseIncidents(Frozen, frozen=True):
    """The ``count`` of unbroken alarms to expect on as many rows as were tested, in ``weeks``."""

    count: int
    weeks: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.count < 2**63 or not (self.weeks is None or self.weeks > 1e-100):
            raise ValueError("false incidents are a count, over a positive number of weeks")


class Coverage(Frozen, frozen=True):
    """The share of future normal rows asked for, and the held-out estimate for each class.

    ``by_group`` has an entry for each machine or product that has rules of its own.
    ``recounted`` figures come from rows given later, which need not have been held out. With
    ``by_block``, each row was tried on rules learned from the rows before its block of time.
    """

    requested: float
    rows: int
    estimate: float
    low: float
    high: float
    by_class: tuple[Acceptance, ...] = ()
    by_group: tuple[Acceptance, ...] = ()
    recounted: bool = False
    by_block: tuple[Acceptance, ...] = ()
    false_incidents: FalseIncidents | None = None

    @property
    def noun(self) -> str:
        if self.by_block:
            return "later row"
        return "recounted row" if self.recounted else "held-out row"


class Answers(Frozen, frozen=True):
    """Held-out ``rows`` to which a ``rule`` gave its ``label``, and the model gave ``source``."""

    rule: int
    label: Value
    source: Value
    rows: int

    def __post_init__(self) -> None:
        if not 0 < self.rows < 2**63:
            raise ValueError("its rows are not a count")

    @property
    def agree(self) -> bool:
        return self.label == self.source


class Reading(Frozen, frozen=True):
    """What `fit` was told about a table's cells, so that later tables are read alike.

    ``missing`` cells mean no value, ``decimal`` is the decimal mark, and ``units`` gives the unit
    that is written on the cells of a column. With ``separators``, some number had a decimal comma
    or groups of thousands. What the rules themselves do is each feature's `Tidying`.
    """

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    units: dict[str, str] = field(default_factory=dict)
    separators: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ",") or not all(self.units.values()):
            raise ValueError("a decimal mark is '.' or ',', and a unit is not empty")


class Note(Enum):
    """A kind of note that code looks for. Its name is its id, and its value the stored wording.

    A rule file keeps a note as its sentence, and the hash covers that. So these wordings belong to
    the format: `of` is their one reader, and to change one is to lose the notes of older files.
    """

    CUTOFF_SET = "The cut-off is not the model's own: it was set to {cutoff}."
    ADVERSE = "{label} is the adverse class: {meaning}"
    RECOUNTED_ON_TRAINING_ROWS = (
        "The rules were recounted on the rows that they were learned from, so expect them to "
        "accept fewer new rows than that."
    )
    RECOUNTED_WITHOUT_LABELS = (
        "The rules were recounted without labels, so the rows inside each are counted under its "
        "own class, whatever they truly are."
    )
    GIVEAWAY = (
        "{column} may give the answer away: alone, it tells the prediction on {right} of {rows} "
        "rows, so it could be {suspicion}. Unless the model was given it, leave it out (--ignore) "
        "and imitate again."
    )

    def text(self, **values: str) -> str:
        return self.value.format(**values)

    @classmethod
    def of(cls, stored: str) -> "Note | None":
        """The kind of a stored note, or None for one that is only there to be read."""
        any_value: defaultdict[str, str] = defaultdict(lambda: "*")
        for kind in cls:
            if fnmatchcase(stored, kind.value.format_map(any_value)):
                return kind
        return None


def only_notes(notes: Iterable[str], *kinds: Note) -> tuple[str, ...]:
    return tuple(note for note in notes if Note.of(note) in kinds)


def without_notes(notes: Iterable[str], *kinds: Note) -> tuple[str, ...]:
    return tuple(note for note in notes if Note.of(note) not in kinds)


class Provenance(Frozen, frozen=True):
    """The method, its settings and the data behind a rule set.

    ``method`` is the estimator's class name. A closed-set model, such as a tree, rejects no
    ordinary row. ``reference`` says which rows the features' statistics describe. ``notes`` are
    sentences that a reader of the rules should see, such as "3 incomplete rows were left out."

    ``measured_on`` is a digest of the rules that support, coverage and rejection rates were
    measured on. ``edits`` has a sentence for each change made since the rules were learned.
    ``fidelity`` compares an imitation with its model, on held-out rows. ``reference_rows`` counts
    the rows that the user gave as a reference, which the statistics then describe instead.
    """

    method: str
    task: Literal["one-class", "open-set", "closed-set", "regression"]
    parameters: dict[str, Any] = field(default_factory=dict)
    rows: int | None = None
    data_hash: str | None = None
    reference: str | None = None
    coverage: Coverage | None = None
    notes: tuple[str, ...] = ()
    edits: tuple[str, ...] = ()
    measured_on: str | None = None
    reading: Reading | None = None
    fidelity: tuple[Answers, ...] = ()
    reference_rows: int | None = None

    def __post_init__(self) -> None:
        if self.reference_rows is not None and not 0 < self.reference_rows < 2**63:
            raise ValueError("its reference rows are not a count")

    @property
    def described_rows(self) -> int:
        """How many rows the features' statistics describe."""
        return self.reference_rows or self.rows or 0

    @property
    def described_noun(self) -> str:
        """What one of those rows is called."""
        return "reference row" if self.reference_rows else "training row"

    @property
    def is_imitation(self) -> bool:
        return self.method == IMITATION

    @property
    def is_stale(self) -> bool:
        """Whether the rules were edited and not measured since."""
        return bool(self.edits) and self.measured_on is None

    def without_figures(self, *edits: str) -> "Provenance":
        """What is still true after these edits."""
        # Listing what stays, and not what goes, withholds any figure that is added later.
        return Provenance(
            self.method,
            self.task,
            self.parameters,
            self.rows,
            self.data_hash,
            self.reference,
            notes=only_notes(self.notes, Note.ADVERSE, Note.CUTOFF_SET),
            edits=(*self.edits, *edits),
            reading=self.reading,
            reference_rows=self.reference_rows,
        )
