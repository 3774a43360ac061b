"""From held-out distances to the thresholds that give a coverage, and the estimate to report.

Distances are rows by classes, and infinite where no threshold would admit the row.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from rulebox.learn.arrays import Floats, Mask, Positions
from rulebox.learn.parameters import Settings
from rulebox.learn.training import Remark
from rulebox.measure.shares import stored_share
from rulebox.rules import Acceptance, Coverage, Value, listed

# The last few distances of a fit are too unsteady to compare two fits by.
_UNSTEADY_ROWS = 10
# A row this many times as far as any fitted one is in a state that the fit never saw. Rules that
# stretched to it would accept anything.
_MOST_STRETCH = 5
# However many rows are out of reach, the others keep this share of the misses that were allowed:
# stretching to the very last of them would gain little.
_LEAST_MISSES = 0.25
# Equal rows can differ by this share of their distance, once it has been through `align`.
_ROUNDING = 1e-9


def align(held: Floats, own: Floats, final: Floats) -> Floats:
    """Put the distances of rows held out from a refit on the scale of the final fit.

    A refit can choose other cells, so a row keeps its rank among the distances of the fitted rows:
    the refit's ``own``, and the ``final`` ones. Beyond those it keeps its lead over them.
    """
    own, final = _reachable(own.min(axis=1)), _reachable(final.min(axis=1))
    knots, first, ties = np.unique(own, return_index=True, return_counts=True)
    steady = first < len(own) - _UNSTEADY_ROWS
    if not steady.any() or not len(final):
        return held
    ranks = (first + ties / 2)[steady] / len(own) * len(final) - 0.5
    shifts = np.interp(ranks, np.arange(len(final)), final) - knots[steady]
    return np.asarray(held + np.interp(held, knots[steady], shifts))


def _reachable(distances: Floats) -> Floats:
    return np.sort(distances[distances < np.inf])


def within_reach(held: Floats, own: Floats) -> Floats:
    """The held-out distances, with infinity for those that no rule should stretch to."""
    nearest = _reachable(held.min(axis=1))
    usual = nearest[len(nearest) // 2] if len(nearest) else 0.0
    furthest = max(_reachable(own.min(axis=1)).max(initial=1), usual)
    return np.where(held > _MOST_STRETCH * furthest, np.inf, held)


def find_thresholds(
    distances: Floats, codes: Positions, settings: Settings, spare: int = 0
) -> Floats:
    """Each class's threshold, as if there were ``spare`` fewer rows. -inf without any row."""
    shared = _find_threshold(distances.min(axis=1), settings.coverage, spare)
    thresholds = np.full(distances.shape[1], shared)
    if settings.radii == "per-class":
        for code in np.unique(codes):
            own = distances[codes == code, code]
            # A class too small to calibrate alone gets no less than the shared threshold.
            least = shared if len(own) < rows_needed(settings.coverage) else -np.inf
            thresholds[code] = max(least, _find_threshold(own, settings.coverage, spare))
    return np.asarray(thresholds * (1 + _ROUNDING * np.sign(thresholds)))


def _find_threshold(distances: Floats, coverage: float, spare: int) -> float:
    """Rows that are out of reach count as misses, and the others make up for them."""
    if not len(reachable := _reachable(distances)):
        return -np.inf
    rank = conformal_rank(max(1, len(distances) - spare), coverage)
    return float(reachable[min(rank, conformal_rank(len(reachable), most_coverage(coverage))) - 1])


def most_coverage(coverage: float) -> float:
    """The most that is asked of some rows, to make up for others that cannot be accepted."""
    return 1 - _LEAST_MISSES * (1 - coverage)


def conformal_rank(rows: int, coverage: float) -> int:
    """How many held-out rows to accept, so that a new one passes with probability ``coverage``.

    With too few rows for that, all of them: see `rows_needed`.
    """
    return min(math.ceil((rows + 1) * _exact(coverage)), rows)


def rows_needed(coverage: float) -> int:
    """The fewest held-out rows that can support a coverage: 19 for 0.95."""
    return math.ceil(_exact(coverage) / (1 - _exact(coverage)))


def _exact(share: float) -> Fraction:
    # As a float, 0.95 / 0.05 falls just short of 19.
    return Fraction(str(float(share)))


def calibration_notes(
    codes: Positions, labels: Sequence[Value], settings: Settings, *, in_time: bool = False
) -> tuple[str | Remark, ...]:
    """Say where the rows of these classes were too few to calibrate on."""
    needed = rows_needed(settings.coverage)
    sizes = np.bincount(codes, minlength=len(labels))
    small = [label for label, size in zip(labels, sizes, strict=True) if size < needed]
    if settings.radii == "per-class" and small and len(codes) >= needed:
        return (
            f"A class needs {needed:,} rows to calibrate a radius of its own. With fewer, "
            f"{listed(small)} got at least the shared radius, and may be accepted less often.",
        )
    if len(codes) >= needed:
        return ()
    wording = (
        "A coverage of {:g}% needs at least {:,} rows to calibrate on, and only {subject} count. "
        "With {:,} of those, the rules may accept fewer new rows than was asked for."
    )
    subject = "those in the later half of the history" if in_time else "held-out rows"
    figures = 100 * settings.coverage, needed, len(codes)
    return (Remark(wording, figures=figures, subject=subject),)


def estimate_coverage(
    requested: float,
    accepted: Mask,
    classes: Sequence[Value] = (),
    codes: Positions | None = None,
    own: Mask | None = None,
) -> Coverage:
    """Summarise which held-out rows were accepted; ``codes`` gives their places in classes.

    Those rows met refits, and the final rules can differ from all of them. So the interval also
    allows for ``own``, the training rows that the final rules accept: new rows may do as well as
    those, and cannot be expected to do better.
    """
    by_class = tuple(
        Acceptance(label, *stored_share(accepted[codes == code]))
        for code, label in enumerate(classes)
        if len(classes) > 1 and np.any(codes == code)
    )
    rows, estimate, low, high = stored_share(accepted)
    if own is not None:
        # Laplace's rule, since a few rows that all pass do not show that every row will.
        share = round((int(own.sum()) + 1) / (len(own) + 2), 6)
        low, high = min(low, stored_share(own)[2]), max(high, share)
    return Coverage(float(requested), rows, estimate, low, high, by_class)
