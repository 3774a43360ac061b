"""What a learner is given, what it gives back, and the rule set made from the two."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulebox.engine.columns import Columns
from rulebox.engine.evaluator import evaluator
from rulebox.learn.arrays import Mask, Positions
from rulebox.measure.statistics import (
    data_hash,
    row_hashes,
    support_counts,
    with_figures,
)
from rulebox.rules import (
    Check,
    Coverage,
    Feature,
    Provenance,
    Region,
    Regions,
    Rule,
    RuleSet,
    Value,
    Vote,
    formula_inputs,
    listed,
    with_same_evidence,
)

NORMAL, OUTLIER = "normal", "outlier"
# Among class codes, the answer for a rejected row and the truth of one whose class is new.
UNKNOWN = -1
_PATTERN_ROWS = 1_000


@dataclass(frozen=True)
class Derived:
    """A column of a `Training` that was computed from real columns, by its ``feature``.

    A relation ``explains`` one of them. A sum that is exact in most rows has a ``tolerance``, by
    which rounding can move it.
    """

    feature: Feature
    explains: str | None = None
    tolerance: float = 0.0

    @property
    def inputs(self) -> tuple[str, ...]:
        assert self.feature.formula is not None
        return formula_inputs(self.feature.formula)


@dataclass(frozen=True)
class Dates:
    """A table's date columns, by name. They give the time only if rows depend on their order."""

    columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    def __getitem__(self, rows: Positions | Mask | slice) -> "Dates":
        return Dates({name: column[rows] for name, column in self.columns.items()})


@dataclass(frozen=True)
class Training:
    """Every row given to ``fit``. ``codes`` holds each row's position in ``classes``.

    For a detector the classes are NORMAL and OUTLIER, so known outliers have code 1.
    ``given_names`` are the real columns in the user's order, which ``columns`` need not keep. The
    ``derived`` ones are in ``columns`` too. The ``broken`` rows are rejected by a check, and
    ``positions`` are the rows' places in the table in which the checks were found. If the columns
    ``are_chosen``, a command has already left out the unfit ones, unless the user asked for them.
    """

    columns: Columns
    classes: tuple[Value, ...]
    codes: Positions
    given_names: tuple[str, ...]
    one_class: bool = False
    derived: Mapping[str, Derived] = field(default_factory=dict)
    times: NDArray[Any] | None = None
    dates: Dates = field(default_factory=Dates)
    broken: Mask | None = None
    positions: Positions | None = None
    are_chosen: bool = False

    @property
    def breaks_a_check(self) -> Mask:
        return np.zeros(len(self.codes), dtype=bool) if self.broken is None else self.broken

    @property
    def names(self) -> tuple[str, ...]:
        """The order of the features in a rule."""
        return (*self.given_names, *self.derived)

    @property
    def is_normal(self) -> Mask:
        """The rows that the rules should accept."""
        return self.codes < len(self.labels)

    @property
    def labels(self) -> tuple[Value, ...]:
        """The leading classes, which get rules. Rows of any other are known outliers."""
        return self.classes[:1] if self.one_class else self.classes

    def select(self, names: Iterable[str]) -> "Training":
        """The same rows, with only some of the given columns."""
        columns = self.columns.select(names)
        return dataclasses.replace(self, columns=columns, given_names=columns.names)

    def take(self, rows: Positions | slice) -> "Training":
        columns, times = self.columns.take(rows), None if self.times is None else self.times[rows]
        return dataclasses.replace(
            self,
            columns=columns,
            codes=self.codes[rows],
            times=times,
            dates=self.dates[rows],
            broken=None if self.broken is None else self.broken[rows],
            positions=None if self.positions is None else self.positions[rows],
        )


@dataclass(frozen=True)
class Remark:
    """A note whose columns and figures can differ between groups, and yet be said once for all.

    ``wording`` is a format string. Its fields are ``columns``, ``subject`` and, in turn, each of
    the ``figures``.
    """

    wording: str
    columns: Sequence[str] = ()
    figures: Sequence[float] = ()
    subject: str = ""

    def __str__(self) -> str:
        return join_remarks([self])


def join_remarks(notes: Sequence[Remark]) -> str:
    """Remarks of one wording and subject, with all their columns and the range of each figure."""
    names = list(dict.fromkeys(name for note in notes for name in note.columns))
    columns = listed(names)
    if any(len(note.columns) < len(names) for note in notes):
        columns = f"some of {columns}"
    figures = map(_FigureRange, zip(*(note.figures for note in notes), strict=True))
    return notes[0].wording.format(*figures, columns=columns, subject=notes[0].subject)


@dataclass(frozen=True)
class _FigureRange:
    values: Sequence[float]

    def __format__(self, spec: str) -> str:
        low, high = format(min(self.values), spec), format(max(self.values), spec)
        return low if low == high else f"{low} to {high}"


@dataclass(frozen=True)
class Learned:
    """Labelled regions in the user's units and order of columns. Earlier ones win ties.

    ``set_aside`` holds the positions of the rows that ``contamination`` set aside. The ``derived``
    features follow the columns. ``attributes`` are for the estimator to keep, by name. Rules with
    windows or an ``alarm`` know their ``time`` column, and the ``times`` of the training rows.
    """

    regions: Sequence[tuple[Value, Region]]
    overlap: Literal["margin", "nearest", "vote"] = "margin"
    vote: Vote | None = None
    penalty: float = 1.0
    coverage: Coverage | None = None
    notes: tuple[str | Remark, ...] = ()
    set_aside: Positions | None = None
    derived: tuple[Feature, ...] = ()
    alarm: tuple[int, int] | None = None
    time: tuple[str, ...] = ()
    times: tuple[NDArray[Any], ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    checks: tuple[Check, ...] = ()

    def with_notes(self, *notes: str | Remark) -> "Learned":
        return dataclasses.replace(self, notes=(*self.notes, *notes))


def number_names(columns: Columns) -> tuple[str, ...]:
    return tuple(name for name in columns.names if columns[name].dtype != object)


def date_names(columns: Columns) -> list[str]:
    return [name for name, role in columns.for_checks.items() if role == "date"]


def without_check_columns(columns: Columns) -> Columns:
    """The columns without the dates and keys, which only checks may use."""
    return columns.select(name for name in columns.names if name not in columns.for_checks)


def in_fixed_order(columns: Columns) -> Columns:
    """Sorted by the pattern of their values, which new names or units do not change.

    Learners draw random numbers column by column, and break ties by position. In this order, a
    file with its columns moved gives the same rules.
    """
    return columns.select(sorted(columns.names, key=lambda name: (_pattern(columns[name]), name)))


def _pattern(column: NDArray[Any]) -> list[int]:
    values = column[:_PATTERN_ROWS]
    if column.dtype != object:
        return list(np.unique(values, return_inverse=True)[1].tolist())
    codes: dict[object, int] = {}
    return [codes.setdefault(value, len(codes)) for value in values.tolist()]


def bare_rules(learned: Learned, training: Training) -> RuleSet:
    """Enough of the rule set to tell which rows it accepts."""
    return RuleSet(
        provenance=Provenance("", "open-set"),
        rejected_label=-1,
        features=(*training.columns.select(training.given_names).features(), *learned.derived),
        body=Regions(
            tuple(
                Rule(at + 1, training.classes.index(label), region)
                for at, (label, region) in enumerate(learned.regions)
            ),
            learned.overlap,
        ),
    )


def build_rules(
    learned: Learned, training: Training, rejected_label: Value, provenance: Provenance
) -> RuleSet:
    """The rule set, with the support, statistics and provenance of its training rows."""
    columns = training.columns
    features = (*columns.features(), *learned.derived)
    if any(feature.window for feature in features):
        columns = evaluator(bare_rules(learned, training)).add_windows(columns, learned.times)
    bare = RuleSet(
        provenance=replace(
            provenance,
            rows=columns.rows,
            data_hash=data_hash(row_hashes(columns)),
            reference="every row given to fit",
            coverage=learned.coverage,
            notes=tuple(map(str, learned.notes)),
        ),
        rejected_label=rejected_label,
        penalty=learned.penalty,
        time=learned.time,
        alarm=learned.alarm,
        checks=learned.checks,
        features=features,
        body=Regions(
            tuple(Rule(at + 1, *pair) for at, pair in enumerate(learned.regions)),
            learned.overlap,
            learned.vote,
        ),
    )
    supports = support_counts(bare, columns, training.classes, training.codes)
    # A key's commonest values may be customers, so they stay out of rules that do not use it.
    idle = training.columns.for_checks.keys() - {feature.name for feature in bare.used_features}
    described = [feature for feature in features if feature.name not in idle]
    return with_figures(bare, columns, supports, described=described)


def rename_normal(rules: RuleSet, name: Value) -> RuleSet:
    """A detector's rules with its class under the user's own name."""
    rejected = "not outlier" if name == OUTLIER else OUTLIER
    names: dict[Value, Value] = {NORMAL: name, OUTLIER: rejected}
    renamed = tuple(
        replace(rule, label=name, support=tuple((names[old], n) for old, n in rule.support))
        for rule in rules.rules
    )
    return with_same_evidence(rules, body=rules.body.with_rules(renamed), rejected_label=rejected)
