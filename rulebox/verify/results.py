"""The tally of each target's answers against those of the rules, and its summary."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from rulebox.engine.evaluator import evaluator
from rulebox.export.hard_rows.rows import TrialRows
from rulebox.rules import Value, counted, printable

if TYPE_CHECKING:
    import pandas


ACCEPTS_NOTHING = "The rules accept none of their own training rows; fit them again."
_SHOWN_DIFFERENCES = 5
_SHOWN_VALUES = 30

_MOST_DIFFERENCES = 10


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One row on which a target and the rules disagree.

    Attributes
    ----------
    row : mapping
        The row's values, by feature.
    origin : str
        Where the row came from, such as ``"rule 2, width at its upper bound"`` or ``"row 17"``.
    answer : str
        The first answer that differs, such as ``"accepted"``, ``"label"`` or ``"value"``.
    expected, found
        That answer from the rules, and from the target.
    """

    row: Mapping[str, Value | None]
    origin: str
    answer: str
    expected: Value
    found: object


@dataclass(frozen=True, kw_only=True)
class Check:
    """One target, run on some rows.

    Attributes
    ----------
    target : str
        Such as ``"Python 3.11.7"``, ``"SQLite 3.40.1"`` or ``"Source model"``.
    subject : str
        What it ran: a SQL form, Python functions or the model's ``predict``.
    rows, mismatches : int
        The rows compared, and those that got another answer, or none.
    differences : tuple of Difference
        The first few mismatches.
    """

    target: str
    subject: str
    rows: int
    mismatches: int
    differences: tuple[Difference, ...]


@dataclass(frozen=True, kw_only=True)
class Verification:
    """The result of `verify_exports`.

    Attributes
    ----------
    checks : tuple of Check
    hard_rows : int
        The rows that were made from the rules.
    boundaries, flipped : int
        The bounds, surfaces and borders between labels that have a row on each side, and those
        whose two rows get different answers. The rest lie inside another rule of the same label,
        or behind a check.
    source_compared : bool
        Whether the rules were compared with the model that they came from.
    warnings : tuple of str
        What could change answers on other rows, such as a column's type.
    notes : tuple of str
        What was not checked, and why.
    stale_views : tuple of str
        The installed view that was read, if it carries the hash of another rule set.
    unfit_columns : tuple of str
        A sentence for each column of the table whose type cannot hold the rules' categories, or
        whose cells cannot be read or were changed as they were loaded.
    dialects : tuple of str
        Those in which some SQL was run.
    accepts_nothing : bool
        Whether the rules state a coverage, yet accept none of their own training rows.
    has_source : bool
        Whether the rules were converted from another library's model.
    """

    checks: tuple[Check, ...]
    hard_rows: int
    boundaries: int
    flipped: int
    source_compared: bool
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    stale_views: tuple[str, ...] = ()
    unfit_columns: tuple[str, ...] = ()
    dialects: tuple[str, ...] = ()
    accepts_nothing: bool = False
    has_source: bool = False

    @property
    def mismatches(self) -> int:
        """The mismatches of all checks together."""
        return sum(check.mismatches for check in self.checks)

    @property
    def passed(self) -> bool:
        """Whether every target agreed on every row, and nothing else is at fault."""
        return not (
            self.mismatches or self.stale_views or self.unfit_columns or self.accepts_nothing
        )

    @property
    def verdict(self) -> str:
        """The last line of the summary, with each cause of a failure."""
        if self.passed:
            return "Passed: no row differs."
        causes = []
        if failed := sum(check.mismatches > 0 for check in self.checks):
            mismatches = counted(self.mismatches, "mismatch", "mismatches")
            causes.append(f"{mismatches} in {failed} of {counted(len(self.checks), 'check')}.")
        if self.stale_views:
            ending = "." if failed else ", though no row differs."
            causes.append(f"The view {', '.join(self.stale_views)} is stale{ending}")
        if self.accepts_nothing:
            causes.append(ACCEPTS_NOTHING)
        return printable(" ".join(["FAILED:", *causes, *self.unfit_columns]))

    def __repr__(self) -> str:
        return (
            f"<Verification {'passed' if self.passed else 'FAILED'}: checks={len(self.checks)}, "
            f"mismatches={self.mismatches}, warnings={len(self.warnings)}>"
        )

    def __str__(self) -> str:
        return summary(self)

    def __bool__(self) -> bool:
        # Otherwise `assert verify_exports(model)` could never fail.
        return self.passed

    def to_pandas(self) -> "pandas.DataFrame":
        """One row for each check."""
        import pandas

        return pandas.DataFrame(
            [(check.target, check.subject, check.rows, check.mismatches) for check in self.checks],
            columns=["target", "subject", "rows", "mismatches"],
        )


def summary(result: Verification) -> str:
    paragraphs = [
        f"Made {counted(result.hard_rows, 'hard row')}. The answer flips at {result.flipped:,} of "
        f"{counted(result.boundaries, 'boundary', 'boundaries')}.",
        _counts(result.checks),
        *(_differences(check) for check in result.checks if check.mismatches),
    ]
    remarks = [f"Warning: {text}" for text in result.warnings]
    remarks += [f"Note: {text}" for text in result.notes]
    if result.has_source and not result.source_compared:
        remarks.append(
            "Note: The source model was not compared, because a model file is read and never run. "
            "To compare its saved answers, add DATA --predictions COL or --scores COL."
        )
    return "\n\n".join(filter(None, [*paragraphs, "\n".join(remarks), result.verdict]))


def _counts(checks: tuple[Check, ...]) -> str:
    lines = [("Target", "Ran", "Rows", "Mismatches")]
    lines += [(c.target, printable(c.subject), f"{c.rows:,}", f"{c.mismatches:,}") for c in checks]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(line, "<<>>", widths, strict=True)
        )
        for line in lines
    )


def _differences(check: Check) -> str:
    shown = check.differences[:_SHOWN_DIFFERENCES]
    lines = [f"{check.target}, {printable(check.subject)}:", *map(_difference, shown)]
    if not shown:
        lines.append(f"  It lost or repeated {counted(check.mismatches, 'row')}.")
    elif check.mismatches > len(shown):
        lines.append(f"  and {check.mismatches - len(shown):,} more")
    return "\n".join(lines)


def _difference(difference: Difference) -> str:
    # In a wide row, the feature that was moved must not be among those cut.
    names = sorted(difference.row, key=lambda name: f", {name} " not in difference.origin)
    values = [f"{printable(name)}={difference.row[name]!r}" for name in names[:_SHOWN_VALUES]]
    if len(names) > _SHOWN_VALUES:
        values.append(f"and {len(names) - _SHOWN_VALUES:,} more")
    if difference.answer == "accepted":
        wrong, right = ("rejected", "accept") if difference.expected else ("accepted", "reject")
        problem = f"{wrong}, but the rules {right} it"
    else:
        problem = f"the {difference.answer} is {difference.found!r}, not {difference.expected!r}"
    return f"  {printable(difference.origin)}: {problem}\n    {', '.join(values)}"


class Trials(NamedTuple):
    """Rows for filters, and rows for labels and reasons, which cost more and can be fewer."""

    filtered: TrialRows
    scored: TrialRows


@dataclass
class RunningCheck:
    target: str
    subject: str
    on_progress: Callable[[], None]
    rows: int = 0
    mismatches: int = 0
    differences: list[Difference] = field(default_factory=list)
    largest_gap: float = 0.0

    def add(
        self,
        trial: TrialRows,
        found: Mapping[str, Sequence[Any]],
        expected: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        expected = expected or trial.expected(list(found))
        wrong: dict[int, str] = {}
        tolerances = evaluator(trial.rules).program.tolerances
        for answer, values in found.items():
            for at, (value, wanted) in enumerate(zip(values, expected[answer], strict=True)):
                if value != wanted and not _is_close(value, wanted, tolerances.get(answer)):
                    wrong.setdefault(at, answer)
        self.rows += len(trial)
        self.mismatches += len(wrong)
        self.on_progress()
        self.differences += [
            Difference(
                row=trial.take(slice(at, at + 1)).records()[0],
                origin=trial.origins[at],
                answer=wrong[at],
                expected=expected[wrong[at]][at],
                found=found[wrong[at]][at],
            )
            for at in sorted(wrong)[: _MOST_DIFFERENCES - len(self.differences)]
        ]

    def check(self) -> Check:
        return Check(
            target=self.target,
            subject=self.subject,
            rows=self.rows,
            mismatches=self.mismatches,
            differences=tuple(self.differences),
        )


def _is_close(found: object, wanted: object, tolerance: float | None) -> bool:
    if tolerance and isinstance(found, float) and isinstance(wanted, float):
        return math.isclose(found, wanted, rel_tol=tolerance, abs_tol=tolerance)
    return False


@dataclass
class Findings:
    advance: Callable[[int, int | None], None]
    tallies: dict[tuple[str, str], RunningCheck] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stale_views: list[str] = field(default_factory=list)
    unfit_columns: list[str] = field(default_factory=list)

    def tally(self, target: str, subject: str) -> RunningCheck:
        return self.tallies.setdefault(
            (target, subject), RunningCheck(target, subject, self._report)
        )

    def _report(self) -> None:
        self.advance(sum(tally.rows for tally in self.tallies.values()), None)
