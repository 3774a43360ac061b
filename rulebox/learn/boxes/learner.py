"""The box learner: a growing box for each cell of each class, within a budget of conditions."""

from dataclasses import dataclass, replace

import numpy as np

from rulebox.learn.arrays import Floats, Mask, Positions, column_means
from rulebox.learn.boxes.cells import Merges, Totals, choose_cells, merge_columns
from rulebox.learn.boxes.growing import GrowingBoxes, join_boxes, level_entries
from rulebox.learn.boxes.shape import BoxShape, find_walls
from rulebox.learn.boxes.tuning import Rivals, misranked_share, tune_boxes
from rulebox.learn.encoding import EncodedRows, Encoding, FitData, standardise
from rulebox.learn.parameters import Settings
from rulebox.learn.pipeline import FittedShape
from rulebox.rules import InputError, counted

_ROWS_PER_BOX = 20
# What one more condition must add to the log likelihood of a row. Among several classes, what
# tells a class's boxes apart also tells it from the others.
_CONDITION_PRICE = 0.02
_PRICE_AMONG_CLASSES = 0.005
# This share of a cell's variance is that of all the cells, and no scale is less than the next
# share of its column's spread.
_POOLED = 0.15
_LEAST_SCALE = 0.1
# A whole number's scale is at least this, so that a rare flag enters at a growth of 4. Otherwise
# the growth would have to reach its rows, and every other column would pay for that.
_LEAST_STEPS = 0.25
# This share of a class's spread comes from all the classes together.
_SHARED_SPREAD = 0.3
# A range that few rows use starts to grow later: by this much for each e-fold fewer.
_DELAY = 0.4
# Beyond any usual growth: where a category enters a cell that surely does not have it.
_LATEST_LEVEL = 8.0
# Under a budget too small for every column, those that tell boxes apart may take this share of it.
_SPLIT_SHARE = 0.4
# Up to this budget, that share cannot tell boxes apart in two columns.
_SINGLE_BOX_BUDGET = 9
_RIVALS_FOR_COLUMNS = 1_000


@dataclass(frozen=True)
class _ClassBoxes:
    """``owners`` gives, for each box and column, the first box with that very condition."""

    boxes: GrowingBoxes
    owners: Positions

    @property
    def conditions(self) -> Positions:
        """How many different conditions each column has."""
        is_first = self.owners == np.arange(len(self.owners))[:, None]
        return np.asarray((is_first & self.boxes.checked).sum(axis=0))


def fit_boxes(data: FitData, settings: Settings, final: FittedShape | None = None) -> BoxShape:
    """Each class gets the boxes that suit it or, if that is over the budget, an even share."""
    rows, encoding, budget = data.rows, data.encoding, settings.max_conditions
    codes = np.unique(rows.classes).tolist()
    parts = [_fit_class(data, code, settings, None) for code in codes]
    common = _common_columns(rows, encoding, parts)
    size = sum(part.conditions.sum() for part in parts) - (len(codes) - 1) * common.sum()
    if budget is not None and size > budget:
        _check_budget(budget, len(codes), int(encoding.limited.sum()))
        shares = map(len, np.array_split(np.arange(budget), len(codes)))
        parts = [_fit_class(data, c, settings, n) for c, n in zip(codes, shares, strict=True)]
        common = _common_columns(rows, encoding, parts)
    boxes = join_boxes([part.boxes for part in parts])
    starts = np.searchsorted(boxes.classes, codes)
    owners = np.vstack([part.owners + start for part, start in zip(parts, starts, strict=True)])
    if common.any():
        whole = _fit_cells(rows, encoding, np.zeros(len(rows), dtype=np.intp), None)
        boxes = boxes.with_conditions_of(whole.boxes, common, encoding)
        owners[:, common] = 0
    if len(codes) > 1 or len(data.outliers):
        rivals = Rivals(rows, data.outliers, encoding)
        boxes = tune_boxes(boxes, owners, rivals, np.random.default_rng(settings.seed))
    walls = find_walls(rows.sides, encoding.whole, settings.coverage)
    return BoxShape(boxes, walls, data, settings.coverage)


def _check_budget(budget: int, classes: int, limits: int) -> None:
    if budget < (least := classes * max(1, limits)):
        needs = f"a condition for each of the {counted(limits, 'limit')}" if limits else "one"
        who = f"each of the {classes:,} classes needs" if classes > 1 else "the rules need"
        raise InputError(f"max_conditions must be at least {least:,}, not {budget}: {who} {needs}")


def _common_columns(rows: EncodedRows, encoding: Encoding, parts: list[_ClassBoxes]) -> Mask:
    """The columns on which several classes can have one condition, as they tell none apart."""
    if len(parts) == 1:
        return np.zeros(len(encoding.names), dtype=bool)
    layout, classes = Totals(encoding), np.unique(rows.classes, return_inverse=True)[1]
    totals = layout.count(rows, classes, standardise(rows, encoding), _LEAST_SCALE**2)
    gains = layout.misfit(totals.sum(axis=0)) - layout.misfit(totals).sum(axis=0)
    by_chance = np.log(len(rows)) * (len(parts) - 1) * layout.chance(len(rows))
    single = np.logical_and.reduce([part.conditions == 1 for part in parts])
    return np.asarray(single & (gains <= by_chance))


def _fit_class(data: FitData, code: int, settings: Settings, budget: int | None) -> _ClassBoxes:
    members, encoding, rivals = data.rows[data.rows.classes == code], data.encoding, data.outliers
    price = _CONDITION_PRICE
    if len(members) < len(data.rows):
        encoding = replace(encoding, spread=_class_spread(members, encoding))
        rivals, price = data.rows[data.rows.classes != code], _PRICE_AMONG_CLASSES
    most = min(settings.max_rules, len(members) // _ROWS_PER_BOX)
    if budget is not None and budget <= min(len(encoding.names), _SINGLE_BOX_BUDGET):
        most = 1
    cells = choose_cells(members, encoding, max(1, most))
    fitted = _fit_cells(members, encoding, cells, budget, price)
    if budget is None or fitted.conditions.sum() <= budget:
        return fitted
    checked = _choose_columns(fitted, Rivals(members, rivals, encoding), budget, settings.seed)
    return replace(fitted, boxes=fitted.boxes.checking(checked, encoding))


def _class_spread(members: EncodedRows, encoding: Encoding) -> Floats:
    """A tiny class borrows more, as if it had one more row."""
    squares = (members.numbers - column_means(members.numbers, 0.0)) ** 2
    own = (1 - _SHARED_SPREAD) * len(members) / (len(members) + 1)
    return np.asarray(own * np.sqrt(column_means(squares, 0.0)) + (1 - own) * encoding.spread)


def _fit_cells(
    rows: EncodedRows,
    encoding: Encoding,
    cells: Positions,
    budget: int | None,
    price: float = _CONDITION_PRICE,
) -> _ClassBoxes:
    """Each range is a mean and a standard deviation, of the cells that share it."""
    layout = Totals(encoding)
    totals = layout.count(rows, cells, standardise(rows, encoding), 0.0)
    weight, mean, variance, levels = layout.split(totals)
    present = np.maximum(weight.sum(axis=0), 1 / len(rows))
    floor = np.maximum(_LEAST_SCALE, _LEAST_STEPS * encoding.whole / encoding.spread)
    least = np.where(encoding.varies, floor, 1.0) ** 2
    pooled = (weight * variance).sum(axis=0) / present
    # Added, as columns held at one floor would tie in the growth at which their rows enter.
    variance = (1 - _POOLED) * variance + _POOLED * pooled + least
    totals = layout.join(weight, mean, variance, levels)

    merges = merge_columns(totals, layout, len(rows))
    if budget is not None:
        price = _raise_price(merges, price, budget, encoding.limited)
    owners = merges.owners_at(price)
    weight, mean, variance, levels = layout.split(layout.pool(totals, owners))

    scale = np.tile(np.sqrt(np.maximum(variance, least)) * encoding.spread, 2)
    centre = column_means(rows.numbers, 0.0) + mean * encoding.spread
    delay = -_DELAY * np.log(np.maximum(weight, 1 / len(rows)) / present)
    base = np.hstack([-centre, centre]) - np.tile(delay, 2) * scale
    entries = _enter_levels(rows, encoding, levels * len(rows))
    classes = np.full(len(base), rows.classes[0])
    return _ClassBoxes(GrowingBoxes(base, scale, entries, owners >= 0, classes), owners)


def _enter_levels(rows: EncodedRows, encoding: Encoding, categories: Floats) -> Floats:
    """A category that a cell lacks enters later, the more rows of it chance would have given.

    ``categories`` counts the rows behind each cell's conditions. Gaps are counted for the class.
    """
    overall = encoding.count_levels(rows, np.zeros(len(rows), dtype=np.intp))[0] / len(rows)
    counts = np.tile(overall * len(rows), (len(categories), 1))
    counts[:, encoding.is_category] = categories
    entries = level_entries(counts, overall, encoding)
    for span in encoding.level_slices.values():
        expected = np.outer(counts[:, span].sum(axis=1), overall[span])
        late = np.maximum(entries[:, span], np.minimum(np.sqrt(2 * expected), _LATEST_LEVEL))
        entries[:, span] = np.where(counts[:, span] == 0, late, entries[:, span])
    return entries


def _raise_price(merges: Merges, price: float, budget: int, limited: Mask) -> float:
    """The least price at which all the columns fit the budget, or the split ones their share."""
    for candidate in np.unique(np.maximum(merges.losses, price)).tolist():
        price, counts = candidate, merges.count_conditions(candidate)
        split, needed = counts[counts > 1].sum(), counts[(counts > 1) | limited].sum()
        if counts.sum() <= budget or (split <= _SPLIT_SHARE * budget and needed <= budget):
            break
    return price


def _choose_columns(fitted: _ClassBoxes, rivals: Rivals, budget: int, seed: int) -> Mask:
    """Spend what is left on the columns with one condition that reject most rivals."""
    encoding = rivals.encoding
    checked = (fitted.conditions > 1) | encoding.limited
    room = budget - int(fitted.conditions[checked].sum())
    batch = rivals.draw_with_outliers(_RIVALS_FOR_COLUMNS, np.random.default_rng(seed))
    entries = fitted.boxes.checking(checked, encoding).first_entry(batch.rows)
    by_column = fitted.boxes.column_entries(batch.rows, encoding)
    while room > 0:
        free = np.flatnonzero(~checked)
        costs = [misranked_share(np.maximum(entries, by_column[at]), batch) for at in free]
        # A fifth at a time while many are left, so that a wide table takes few rounds.
        best = free[np.argsort(costs, kind="stable")[: max(1, room // 5)]]
        checked[best], room = True, room - len(best)
        entries = np.maximum(entries, by_column[best].max(axis=0))
    return checked
