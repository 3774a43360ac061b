"""What a verification found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rulebox.rules import Value

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One row on which a target and the rules disagree.

    Attributes
    ----------
    row : mapping
        The row's values, by feature.
    origin : str
        Where the row came from, such as ``"rule 2, width at its upper bound"`` or ``"row 17"``.
    answer : {"accepted", "label", "rule", "reason"}
        The first answer that differs.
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
        whose two rows get different answers. The rest lie inside another rule of the same label.
    source_compared : bool
        Whether the rules were compared with the model that they came from.
    warnings : tuple of str
        What could change answers on other rows, such as a column's type.
    notes : tuple of str
        What was not checked, and why.
    stale_views : tuple of str
        The installed view that was read, if it carries the hash of another rule set.
    unfit_columns : tuple of str
        A sentence for each column of the table whose type cannot hold the rules' categories.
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

    @property
    def mismatches(self) -> int:
        """The mismatches of all checks together."""
        return sum(check.mismatches for check in self.checks)

    @property
    def passed(self) -> bool:
        """Whether every target agreed on every row, no view is stale and no column unfit."""
        return not (self.mismatches or self.stale_views or self.unfit_columns)

    def __repr__(self) -> str:
        return (
            f"<Verification {'passed' if self.passed else 'FAILED'}: checks={len(self.checks)}, "
            f"mismatches={self.mismatches}, warnings={len(self.warnings)}>"
        )

    def __str__(self) -> str:
        from rulebox.audit.verify.summary import summary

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
