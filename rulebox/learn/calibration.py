"""From held-out scores to the threshold that gives a coverage, and the estimate to report."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from rulebox.rules.provenance import Acceptance, Coverage
from rulebox.rules.regions import Value
from rulebox.rules.statistics import wilson_interval


def conformal_threshold(scores: NDArray[np.float64], coverage: float) -> float:
    """The held-out score that a new row stays at or below with probability ``coverage``.

    With too few rows for that, this is the largest score: see `rows_needed`.
    """
    rank = min(math.ceil((len(scores) + 1) * _exact(coverage)), len(scores))
    return float(np.partition(scores, rank - 1)[rank - 1])


def rows_needed(coverage: float) -> int:
    """The fewest held-out rows that can support a coverage: 19 for 0.95."""
    return math.ceil(_exact(coverage) / (1 - _exact(coverage)))


def _exact(share: float) -> Fraction:
    # As a float, 0.95 / 0.05 falls just short of 19.
    return Fraction(str(float(share)))


def shortfall_notes(rows: int, coverage: float) -> tuple[str, ...]:
    if rows >= rows_needed(coverage):
        return ()
    return (
        f"A coverage of {100 * coverage:g}% needs at least {rows_needed(coverage):,} rows to "
        f"calibrate on. With {rows:,}, the rules may accept fewer new rows than that.",
    )


def estimate_coverage(
    requested: float,
    accepted: NDArray[np.bool_],
    classes: Sequence[Value] = (),
    codes: NDArray[np.intp] | None = None,
) -> Coverage:
    """Summarise which held-out rows were accepted; ``codes`` gives their places in classes."""
    by_class = tuple(
        Acceptance(label, *_share(accepted[codes == code]))
        for code, label in enumerate(classes)
        if np.any(codes == code)
    )
    return Coverage(float(requested), *_share(accepted), by_class)


def _share(accepted: NDArray[np.bool_]) -> tuple[int, float, float, float]:
    hits, rows = int(accepted.sum()), len(accepted)
    low, high = wilson_interval(hits, rows)
    return rows, round(hits / max(rows, 1), 6), round(low, 6), round(high, 6)
