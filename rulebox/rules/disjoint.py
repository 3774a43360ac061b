"""Whether their conditions keep rules of different labels from accepting the same row."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from rulebox.rules.conditions import Categories, Condition, Interval, admits_missing
from rulebox.rules.ruleset import RuleSet


def labels_are_disjoint(rules: RuleSet) -> bool:
    if rules.scoring is not None:
        return True
    boxes = [rule.region for rule in rules.rules]
    conditions: dict[str, dict[int, Condition]] = defaultdict(dict)
    for position, box in enumerate(boxes):
        for condition in box.conditions:
            conditions[condition.feature][position] = condition
    axes = {name: _Axis(len(boxes), by_box) for name, by_box in conditions.items()}
    positions = {label: at for at, label in enumerate(rules.labels)}
    labels = np.array([positions[rule.label] for rule in rules.rules])
    for position, box in enumerate(boxes):
        rivals = np.flatnonzero(labels[:position] != labels[position])
        for condition in box.conditions:
            rivals = rivals[axes[condition.feature].meets(position, rivals)]
        if len(rivals):
            return False
    return True


class _Axis:
    """What every box admits of one feature: a range of numbers, and a set of other outcomes."""

    def __init__(self, count: int, conditions: dict[int, Condition]) -> None:
        named = {v for c in conditions.values() if isinstance(c, Categories) for v in c.values}
        self._low = np.full(count, -np.inf)
        self._high = np.full(count, np.inf)
        # One column for each named category, one for any other category, and one for missing.
        self._outcomes = np.ones((count, len(named) + 2), dtype=bool)
        for position, condition in conditions.items():
            self._outcomes[position] = False
            self._outcomes[position, -1] = admits_missing(condition)
            if isinstance(condition, Interval):
                self._low[position], self._high[position] = condition.span
                continue
            self._low[position] = np.nan
            if isinstance(condition, Categories):
                listed = np.array([*map(set(condition.values).__contains__, named), False])
                self._outcomes[position, :-1] = listed != condition.excluded

    def meets(self, box: int, others: NDArray[np.intp]) -> NDArray[np.bool_]:
        low = np.maximum(self._low[others], self._low[box])
        high = np.minimum(self._high[others], self._high[box])
        shared = (self._outcomes[others] & self._outcomes[box]).any(axis=1)
        return np.asarray((low <= high) | shared)
