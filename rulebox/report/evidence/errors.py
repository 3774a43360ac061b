"""The errors of two models on the same rows, and whether they truly differ."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import is_missing
from rulebox.files.tables.rows import Rows
from rulebox.measure.shares import Estimate, share
from rulebox.measure.statistics import data_hash, row_hashes
from rulebox.report.evidence.tally import AnswerKey
from rulebox.report.wording import is_detector
from rulebox.rules import RuleSet, Value

_Z_95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class ErrorChange:
    """One kind of error, among the ``rows`` that can suffer it, which ``noun`` names.

    ``old`` and ``new`` count each model's errors, and ``added`` those that only the new one makes.
    """

    name: str
    noun: str
    rows: int
    old: int
    new: int
    added: int

    @property
    def removed(self) -> int:
        return self.old - self.new + self.added

    @property
    def rates(self) -> tuple[Estimate, Estimate]:
        return share(self.old, self.rows), share(self.new, self.rows)

    @property
    def change(self) -> float:
        return (self.new - self.old) / max(self.rows, 1)

    @property
    def interval(self) -> tuple[float, float]:
        """95%, for paired shares: Wald's with one row added each way (Bonett and Price)."""
        rows = self.rows + 2
        up, down = (self.added + 1) / rows, (self.removed + 1) / rows
        half = _Z_95 * math.sqrt((up + down - (up - down) ** 2) / rows)
        return max(up - down - half, -1.0), min(up - down + half, 1.0)

    @property
    def verdict(self) -> Literal["better", "worse", "no clear change", "not measured"]:
        low, high = self.interval
        if not self.rows:
            return "not measured"
        return "worse" if low > 0 else "better" if high < 0 else "no clear change"


@dataclass(frozen=True)
class Judged:
    """One model's answers to labelled rows, as masks over all rows."""

    known: NDArray[np.bool_]
    accepted: NDArray[np.bool_]
    same_class: NDArray[np.bool_]

    @classmethod
    def of(cls, rules: RuleSet, rows: Rows, target: Value | None) -> "Judged":
        assert rows.labels is not None
        key, labels = AnswerKey(rules, target), rows.labels.tolist()
        expected = {label: key.expected(label) for label in set(labels) - {None}}
        right: Any = np.array([expected.get(k, rules.rejected_label) for k in labels], dtype=object)
        answers: Any = rules.predict(rows.columns).astype(object)
        return cls(right != rules.rejected_label, answers != rules.rejected_label, answers == right)


def compare_errors(
    old: RuleSet, old_rows: Rows, new: RuleSet, new_rows: Rows, target: Value | None
) -> list[ErrorChange]:
    """Both are held to one standard: a row should be accepted if either model knows its class."""
    assert new_rows.labels is not None
    labelled = ~is_missing(new_rows.labels)
    was, now = Judged.of(old, old_rows, target), Judged.of(new, new_rows, target)
    known = was.known | now.known
    if not known.any():
        AnswerKey(new, target).check(set(new_rows.labels[labelled].tolist()))

    def count(name: str, noun: str, among: Any, before: Any, after: Any) -> ErrorChange:
        masks = among, among & before, among & after, among & after & ~before
        return ErrorChange(name, noun, *(int(np.count_nonzero(mask)) for mask in masks))

    tasks = {old.provenance.task, new.provenance.task}
    if tasks == {"closed-set"}:
        wrong = (~(each.same_class & each.accepted) for each in (was, now))
        return [count("Wrong answers", "row", labelled, *wrong)]
    detecting = "one-class" in tasks or (is_detector(old) and old.labels == new.labels)
    normal, strange = ("normal row", "faulty row") if detecting else ("known row", "unknown row")
    missed = "Missed faults" if detecting else "Missed unknowns"
    changes = [
        count("False alarms", normal, known, ~was.accepted, ~now.accepted),
        count(missed, strange, labelled & ~known, was.accepted, now.accepted),
    ]
    if not detecting:
        wrong = (each.accepted & ~each.same_class for each in (was, now))
        changes.append(count("Wrong classes", normal, known, *wrong))
    return changes


def learned_from(rules: RuleSet, rows: Rows, target: Value | None) -> bool:
    """Whether these rows, or those of them that it should accept, are the model's training rows."""
    hashes = row_hashes(rows.columns)
    parts = [hashes]
    if rows.labels is not None:
        parts += [hashes[~is_missing(rows.labels)], hashes[Judged.of(rules, rows, target).known]]
    return rules.provenance.data_hash in [*map(data_hash, parts)]
