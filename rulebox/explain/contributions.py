"""A row's score, split into a baseline and what each feature adds to it."""

import numpy as np

from rulebox.engine.columns import Columns
from rulebox.engine.evaluator import evaluator, with_derived
from rulebox.explain.checks import by_row, objects, plain_values
from rulebox.rules import Frozen, RuleSet, Value


class Contribution(Frozen, frozen=True, gc=False):
    """What one feature adds to a row's score. ``value`` is None where it is missing."""

    feature: str
    value: Value | None
    amount: float


class RowScore(Frozen, frozen=True, gc=False):
    """The score that decides a row: ``baseline`` plus the ``contributions``, up to rounding.

    Attributes
    ----------
    label : bool, int, float or str
        The class that a higher score speaks for.
    value : float
    cutoff : float or None
        None where each class has a score, and the largest wins.
    baseline : float
        The score before any feature is looked at.
    contributions : tuple of Contribution
        From the feature that pushes hardest towards the row's answer to the one most against it.
    rivals : tuple of (label, score)
        The other classes' scores, with the largest first.
    """

    label: Value
    value: float
    cutoff: float | None
    baseline: float
    contributions: tuple[Contribution, ...]
    rivals: tuple[tuple[Value, float], ...]

    @property
    def by_size(self) -> list[Contribution]:
        """The contributions with the largest first, whichever way they push."""
        return sorted(self.contributions, key=lambda each: -abs(each.amount))


def row_scores(rules: RuleSet, rows: Columns) -> list[RowScore | None]:
    """None for a row that has no score, and for every row of a model without one."""
    found: list[RowScore | None] = [None] * rows.rows
    run, program, scoring = evaluator(rules).run, evaluator(rules).program, rules.scoring
    if scoring is None:
        return found
    outputs = [program.has_score, program.direction, *(each.total for each in program.sums)]
    has_score, signs, sums = np.hsplit(run(rows, outputs, np.float64), [1, 2])
    ranked = np.argsort(-sums, axis=1, kind="stable")
    whole = with_derived(rules.derived_features, rows)
    labels = [each.label for each in scoring.sums]
    for position, (label, baseline) in enumerate(zip(labels, scoring.baselines, strict=True)):
        if not len(group := np.flatnonzero((has_score[:, 0] == 1) & (ranked[:, 0] == position))):
            continue
        parts = program.sums[position].contributions
        # Ranked before the division, as the main reason is.
        added = run(rows.take(group), [*parts.values()], np.float64)
        order = np.argsort(-signs[group] * added, axis=1, kind="stable")
        values = np.empty(added.shape, dtype=object)
        for at, name in enumerate(parts):
            values[:, at] = plain_values(whole[name][group])
        fields = [np.take_along_axis(f, order, axis=1) for f in (values, added / scoring.divisor)]
        made = by_row(Contribution, [objects(parts)[order], *fields], np.ones(added.shape, bool))
        for row, contributions in zip(group.tolist(), made, strict=True):
            own = sums[row].tolist()
            rivals = tuple((labels[at], own[at]) for at in ranked[row, 1:])
            found[row] = RowScore(
                label, own[position], scoring.cutoff, baseline, contributions, rivals
            )
    return found
