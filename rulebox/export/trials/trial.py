"""Rows to try, with the rules' own answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.rules import Columns, Feature, RuleSet, evaluator, is_missing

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
        """Some of accepted, label and score, and of rule and reason, which cost far more."""
        run = evaluator(self.rules)
        if {"rule", "reason", "score"}.isdisjoint(answers):
            ask = {"accepted": run.accepts, "label": run.predict}
            return {answer: ask[answer](self.columns).tolist() for answer in answers}
        decisions = run.decide(self.columns)
        found = {answer: getattr(decisions, answer).tolist() for answer in answers}
        if "score" in found:
            found["score"] = [None if math.isnan(score) else score for score in found["score"]]
        return found
