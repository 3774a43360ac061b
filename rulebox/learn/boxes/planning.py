"""What is settled once for all folds: how many boxes each class gets, and on which columns."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rulebox.learn.arrays import Floats, Mask, column_means
from rulebox.learn.boxes.cells import Mixture
from rulebox.learn.boxes.encoding import Encoding, Rows
from rulebox.learn.boxes.fitting import Cutter, Layout, Plan
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.learn.boxes.rivals import FAR, Batch, Contest
from rulebox.learn.boxes.valleys import group_spreads
from rulebox.learn.parameters import Settings
from rulebox.rules import InputError, counted

# The conditions that tell a class's boxes apart, in all; or so many for each, if more are allowed.
_OWN_CONDITIONS = 40
_OWN_CONDITIONS_PER_BOX = 5
# Under a budget too small for every column, they may still take this share of it.
_OWN_SHARE = 0.6
# What a further condition and a further box must add to the area under the ROC curve. With n rows
# a box must add _DOUBT / n more, as the area is then less sure.
_CONDITION_PRICE = 0.0003
_BOX_PRICE = 0.002
_DOUBT = 1.5
# Among several classes, what tells a class's boxes apart also tells it from the others. So every
# column that helps may differ from box to box, and the prices are this share of the above.
_PRICE_AMONG_CLASSES = 0.15
# Rows that enter before this growth are accepted in any case, so their order earns nothing.
_SURELY_ACCEPTED = 1.0
_FOLDS = 3
_ENOUGH_HELD_OUT = 600
_ROWS_PER_BOX = 10
_MOST_ROWS = 3_000
# Boxes are compared on this many rivals, or on fewer if that makes too many values.
_RIVALS = 3_000
_MOST_VALUES = 200_000
_FEWEST_RIVALS = 100
# This share of a class's spread comes from all the classes together, and more for a tiny class.
_SHARED_SPREAD = 0.3
_BORROWED_ROWS = 1.0


def make_plan(rows: Rows, outliers: Rows, encoding: Encoding, settings: Settings) -> Plan:
    """The plan that suits the rows or, if that is over the budget, an even share for each class."""
    codes = np.unique(rows.classes).tolist()
    planners = [_Planner(code, rows, outliers, encoding, settings) for code in codes]
    layouts = {planner.code: planner.layout(None) for planner in planners}
    common = _common_columns(rows, encoding, list(layouts.values()))
    size = sum(each.conditions for each in layouts.values()) - (len(codes) - 1) * common.sum()
    budget = settings.max_conditions
    if budget is not None and size > budget:
        _check_budget(budget, len(codes), int(encoding.limited.sum()))
        shares = [len(share) for share in np.array_split(np.arange(budget), len(codes))]
        layouts = {p.code: p.layout(share) for p, share in zip(planners, shares, strict=True)}
        common &= _common_columns(rows, encoding, list(layouts.values()))
    return Plan(layouts, common, outliers, encoding, settings)


def _check_budget(budget: int, classes: int, limits: int) -> None:
    if budget < (least := classes * max(1, limits)):
        needs = f"a condition for each of the {counted(limits, 'limit')}" if limits else "one"
        who = f"each of the {classes:,} classes needs" if classes > 1 else "the rules need"
        raise InputError(f"max_conditions must be at least {least:,}, not {budget}: {who} {needs}")


def _common_columns(rows: Rows, encoding: Encoding, layouts: list[Layout]) -> Mask:
    """The columns that every class checks, and that tell no classes or cells apart."""
    common = np.logical_and.reduce([each.checked & ~each.telling for each in layouts])
    if len(layouts) == 1:
        return np.asarray(common)
    mixture, classes = Mixture(rows, encoding), np.unique(rows.classes, return_inverse=True)[1]
    return np.asarray(common & (mixture.gains(classes) < mixture.chance_gain(classes)))


class _Planner:
    """Tries boxes for one class, and judges them by how much later its rivals enter them."""

    def __init__(
        self, code: int, rows: Rows, outliers: Rows, encoding: Encoding, settings: Settings
    ) -> None:
        self.code = code
        self._settings = settings
        members = rows[rows.classes == code]
        self._alone = len(members) == len(rows)
        if not self._alone:
            encoding = replace(encoding, spread=_class_spread(members, encoding))
            outliers = rows[rows.classes != code]
        narrowing, groups = group_spreads(members, encoding)
        self._encoding = replace(encoding, spread=encoding.spread * narrowing)
        self._rows, self._outliers = members[:_MOST_ROWS], outliers
        fewest = min(groups, settings.max_rules)
        self._counts = _counts(fewest, min(settings.max_rules, len(members) // _ROWS_PER_BOX))
        self._cutter = Cutter(self._rows, self._encoding, settings.coverage)

    def layout(self, budget: int | None) -> Layout:
        every = np.ones(len(self._encoding.names), dtype=bool)
        own = max(_OWN_CONDITIONS, _OWN_CONDITIONS_PER_BOX * self._settings.max_rules)
        own = own if self._alone else len(every) * self._settings.max_rules
        counts = self._counts
        if budget is not None:
            spare = max(budget - len(every), int(_OWN_SHARE * budget))
            own = min(own, spare, budget - int(self._encoding.limited.sum()))
            counts = [count for count in counts if count <= own] or [1]
        layouts = []
        for count in counts:
            boxes, telling = self._cutter.boxes(count, own // count, every)
            layout = Layout(count if telling.any() else 1, telling, every, self._encoding)
            layouts.append(layout if budget is None else self._filled(layout, boxes, budget))
        if len(layouts) == 1:
            return layouts[0]
        sizes = np.array([[each.conditions, each.count] for each in layouts])
        prices = _CONDITION_PRICE, _BOX_PRICE + _DOUBT / len(self._rows)
        costs = sizes @ prices * (1.0 if self._alone else _PRICE_AMONG_CLASSES)
        costs += np.mean(list(self._trials(layouts)), axis=0)
        return layouts[int(costs.argmin())]

    def _trials(self, layouts: list[Layout]) -> Iterator[list[float]]:
        """For each fold, how often each layout confuses rows that it has not seen with rivals."""
        fold = np.arange(len(self._rows)) % _FOLDS
        for at in range(min(_FOLDS, math.ceil(_ENOUGH_HELD_OUT * _FOLDS / len(fold)))):
            cutter = Cutter(self._rows[fold != at], self._encoding, self._settings.coverage)
            batch = self._batch(self._rows[fold == at], _RIVALS // _FOLDS)
            fits = (layout.fit(cutter, layout.checked)[0] for layout in layouts)
            yield [_confusions(boxes.first_entry(batch.rows), batch) for boxes in fits]

    def _batch(self, rows: Rows, most: int) -> Batch:
        size = np.clip(_MOST_VALUES // len(self._encoding.names), _FEWEST_RIVALS, most)
        random = np.random.default_rng(self._settings.seed)
        return Contest(rows, self._outliers, self._encoding).against_outliers(size, random)

    def _filled(self, layout: Layout, boxes: GrowingBoxes, budget: int) -> Layout:
        """Spend what is left on shared conditions, each time the one that rejects most rivals."""
        checked = layout.telling | self._encoding.limited
        room = budget - replace(layout, checked=checked).conditions
        if room >= np.sum(~checked):
            return layout
        batch = self._batch(self._rows, _RIVALS // _FOLDS)
        entries = boxes.opened(~checked, self._encoding).first_entry(batch.rows)
        by_column = self._cutter.box.column_entries(batch.rows, self._encoding)
        while room > 0:
            free = np.flatnonzero(~checked)
            costs = [_confusions(np.maximum(entries, by_column[at]), batch) for at in free]
            # A fifth at a time while many are left, so that a wide table takes few rounds.
            best = free[np.argsort(costs, kind="stable")[: max(1, room // 5)]]
            checked[best], room = True, room - len(best)
            entries = np.maximum(entries, by_column[best].max(axis=0))
        return replace(layout, checked=checked)


def _confusions(entries: Floats, batch: Batch) -> float:
    """One minus the area under the ROC curve: how often a rival enters before an own row."""
    own, rivals = np.split(np.clip(entries, _SURELY_ACCEPTED, FAR), [batch.owned])
    own = np.sort(own)
    before = (own.searchsorted(rivals, "left") + own.searchsorted(rivals, "right")) / 2
    return float(batch.weights[batch.owned :] @ (1 - before / len(own)))


def _counts(least: int, most: int) -> list[int]:
    """Every count up to eight, and then steps of a quarter."""
    counts = [least]
    while counts[-1] < most:
        counts.append(min(most, max(counts[-1] + 1, counts[-1] * 5 // 4)))
    return counts


def _class_spread(members: Rows, encoding: Encoding) -> Floats:
    squares = (members.numbers - column_means(members.numbers, 0.0)) ** 2
    own = (1 - _SHARED_SPREAD) * len(members) / (len(members) + _BORROWED_ROWS)
    return np.asarray(own * np.sqrt(column_means(squares, 0.0)) + (1 - own) * encoding.spread)
