"""Slacks, distances and scores in SQL, operation for operation as numpy computes them."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rulebox.export.source_text import is_short, offset
from rulebox.export.sql_layout import WIDEST, block, case
from rulebox.rules import MAX_VALUE, Operator
from rulebox.rules import expression as ex


@dataclass(frozen=True)
class Arithmetic:
    """A double is always subtracted first, so that an integer column never overflows."""

    columns: Mapping[str, str]
    double: Callable[[float], str]
    underflow_raises: bool
    is_missing: Callable[[str], str]

    def slack(self, slack: ex.Slack) -> str:
        if slack.upper:
            gap = f"{self.double(slack.bound)} - {self.columns[slack.feature]}"
        else:
            gap = self._gap(slack.feature, slack.bound)
        if slack.scale == 1:
            return f"({gap})"
        scaled = f"({gap}) / {self.double(slack.scale)}"
        if not slack.unscaled_below:
            return scaled
        return case([(f"abs({gap}) < {self.double(slack.unscaled_below)}", gap)], scaled)

    def sum(self, node: ex.Distance | ex.Dot) -> str:
        metric = node.metric if isinstance(node, ex.Distance) else None
        centre = node.centre if isinstance(node, ex.Distance) else node.origin
        parts = zip(node.features, centre, node.weights, strict=True)
        terms = [self._term(*part, metric) for part in parts]
        optional = node.may_be_missing if isinstance(node, ex.Distance) else ()
        for at, name in enumerate(node.features):
            if name in optional:
                terms[at] = case([(self.is_missing(name), self.double(0.0))], terms[at])
        total = ex.fold_pairwise(terms, lambda left, right: f"({left}\n+ {right})")
        return block("(", total[1:-1]) if len(terms) > 1 else total

    def score(self, score: ex.Score, distance: str) -> str:
        length = f"sqrt({distance})" if score.squared else distance
        if not score.radius:
            return f"({self.double(0.0)} - {length})"
        ratio = f"{length} / {self.double(score.radius)}"
        if not score.squared:
            ratio = self._unless_zero(ratio, length, math.ulp(0.0), lambda x: x / score.radius)
        return f"({self.double(1.0)} - {ratio})"

    def scaled(self, sql: str, size: str, op: Operator, constant: float) -> str:
        """A product or a quotient of a constant and of a value whose magnitude is ``size``."""
        operation = ex.OPERATIONS[op]
        return self._unless_zero(sql, size, math.ulp(0.0), lambda x: operation(x, constant))

    def _gap(self, feature: str, centre: float) -> str:
        return offset(self.columns[feature], centre, self.double(abs(centre)))

    def _term(self, feature: str, centre: float, weight: float, metric: str | None) -> str:
        gap = self._gap(feature, centre)
        u = f"({gap})" if weight == 1 else f"(({gap}) * {self.double(weight)})"
        term = {"euclidean": f"{u} * {u}", "manhattan": f"abs{u}", None: u}[metric]

        def value(gap: float) -> float:
            return (gap * weight) * (gap * weight) if metric == "euclidean" else gap * weight

        return self._unless_zero(term, f"abs({gap})", math.ulp(centre) / 2 or math.ulp(0.0), value)

    def _unless_zero(
        self, sql: str, operand: str, smallest: float, value: Callable[[float], float]
    ) -> str:
        """Skip a product that would round to zero, if ``operand`` can be small enough for that."""
        if not self.underflow_raises or value(smallest):
            return sql
        vanishes = f"{operand} <= {self.double(_last_zero(value))}"
        return f"CASE WHEN {vanishes} THEN {self.double(0.0)} ELSE {sql} END"


def all_finite(columns: Sequence[str]) -> list[str]:
    """Rule out NaN among values that are otherwise in range. A sum is quicker than a test each."""
    tests = []
    for start in range(0, len(columns), WIDEST):
        group = columns[start : start + WIDEST]
        terms = ["0e0", *group] if len(group) > 1 else group
        if is_short(terms):
            tests.append(f"isfinite({' + '.join(terms)})")
        else:
            tests.append(block("isfinite(", "\n+ ".join(terms)))
    return tests


def _last_zero(value: Callable[[float], float]) -> float:
    """The largest float at which a growing function is zero. Floats sort as their bits do."""

    def number(bits: int) -> float:
        return float(struct.unpack("d", struct.pack("q", bits))[0])

    low, high = 0, struct.unpack("q", struct.pack("d", MAX_VALUE))[0]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if value(number(middle)) else (middle, high)
    return number(low)
