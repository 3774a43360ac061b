"""Rows to try, with the rules' own answers, and the tally of a target's answers against them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulebox.audit.verify.results import Check, Difference
from rulebox.rules import Columns, Feature, RuleSet, evaluator, is_missing

_MOST_DIFFERENCES = 10
_BLANKS = {None: math.nan, "float": math.nan, "text": ""}


@dataclass(frozen=True)
class Trial:
    """Where ``blank`` is set, a row's missing values are sent as NaN or "", and not as NULL."""

    rules: RuleSet
    columns: Columns
    origins: NDArray[np.object_]
    blank: NDArray[np.bool_]

    @classmethod
    def of(cls, rules: RuleSet, columns: Columns, origins: Sequence[str]) -> "Trial":
        return cls(rules, columns, np.array(origins, dtype=object), np.zeros(len(origins), bool))

    def __len__(self) -> int:
        return self.columns.rows

    def take(self, rows: NDArray[Any] | slice) -> "Trial":
        return Trial(self.rules, self.columns.take(rows), self.origins[rows], self.blank[rows])

    def followed_by(self, other: "Trial") -> "Trial":
        names = [feature.name for feature in self.rules.used_features]
        arrays = {name: np.concatenate([self.columns[name], other.columns[name]]) for name in names}
        return Trial(
            self.rules,
            Columns(arrays, len(self) + len(other)),
            np.concatenate([self.origins, other.origins]),
            np.concatenate([self.blank, other.blank]),
        )

    def cells(self, feature: Feature) -> list[Any]:
        """One feature's values, as a target receives them."""
        column = self.columns[feature.name]
        cells, missing = column.astype(object), is_missing(column)
        cells[missing] = None
        cells[missing & self.blank] = _BLANKS.get(feature.category_type)
        return list(cells)

    def records(self) -> list[dict[str, Any]]:
        features = self.rules.used_features
        names = [feature.name for feature in features]
        rows = zip(range(len(self)), *map(self.cells, features), strict=True)
        return [dict(zip(names, row[1:], strict=True)) for row in rows]

    def expected(self, answers: Sequence[str]) -> dict[str, list[Any]]:
        """Some of accepted, label, rule and reason. The last two cost far more."""
        if {"rule", "reason"}.isdisjoint(answers):
            ask = {"accepted": self.rules.accepts, "label": self.rules.predict}
            return {answer: ask[answer](self.columns).tolist() for answer in answers}
        decisions = evaluator(self.rules).decide(self.columns)
        return {answer: getattr(decisions, answer).tolist() for answer in answers}


class Trials(NamedTuple):
    """Rows for filters, and rows for labels and reasons, which cost more and can be fewer."""

    filtered: Trial
    scored: Trial


@dataclass
class Tally:
    target: str
    subject: str
    on_progress: Callable[[], None]
    rows: int = 0
    mismatches: int = 0
    differences: list[Difference] = field(default_factory=list)

    def add(
        self,
        trial: Trial,
        found: Mapping[str, Sequence[Any]],
        expected: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        expected = expected or trial.expected(list(found))
        wrong: dict[int, str] = {}
        for answer, values in found.items():
            for at, (value, wanted) in enumerate(zip(values, expected[answer], strict=True)):
                if value != wanted:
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


@dataclass
class Findings:
    advance: Callable[[int, int | None], None]
    tallies: dict[tuple[str, str], Tally] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stale_views: list[str] = field(default_factory=list)
    unfit_columns: list[str] = field(default_factory=list)

    def tally(self, target: str, subject: str) -> Tally:
        return self.tallies.setdefault((target, subject), Tally(target, subject, self._report))

    def _report(self) -> None:
        self.advance(sum(tally.rows for tally in self.tallies.values()), None)
