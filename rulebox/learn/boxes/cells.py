"""Cells of one class, each of which gets a box, and the conditions that those boxes share.

k-means cuts too many cells, and they are then merged twice, both times by likelihood. Whole cells
merge while that loses little, so a simple table keeps one. Then each column is taken alone, and
cells merge there while their values are much the same. Such cells have one condition on it.

A cell is held as totals that add up when cells merge: for each number column a weight, a sum and a
sum of squares, and then the weight of each category. All are shares of the class's rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr

from rulebox.learn.arrays import Floats, Positions
from rulebox.learn.encoding import EncodedRows, Encoding, coordinates, standardise
from rulebox.learn.kmeans import cut_cells

# More rows than this no longer change the cells.
_MOST_ROWS = 2_500
# One far value would otherwise get a cell to itself.
_FURTHEST = 5.0
# Cutting a flat column, a flag or a lone category gains exactly the entropy of the cut, so cells
# must gain this many times theirs, and so many nats a row. Among n rows, _DOUBT / n more.
_ENTROPY_PRICE, _CELL_PRICE, _DOUBT = 1.1, 0.01, 10.0
# Cells are compared on ranks, so that a long tail is no reason to cut. This share of the values
# themselves is mixed in, so that a dense core and a thin spread still differ.
_VALUE_SHARE = 0.3
_LEAST_RANK_VARIANCE = 1e-4
# A valley holds at most this share of the rows, and each of its sides at least the next.
_MOST_INSIDE, _LEAST_BESIDE, _FEWEST_BESIDE = 0.005, 0.02, 8
# Its width as a share of the column's. Among few rows it must be wider: so wide that a flat column
# has one this rarely.
_LEAST_WIDTH, _CHANCE = 0.12, 1e-4
# The distance between the sides' means, over the sum of their spreads. A flat column has 1.73 at
# any cut, and a bell or a long tail has less.
_LEAST_SEPARATION = 2.0
# A column with valleys weighs this much in k-means, to which it would look like any other.
_VALLEY_WEIGHT = 2.0
_TINY = 1e-300


@dataclass(frozen=True)
class Totals:
    """The layout of the totals of one table's cells, which lie along the last axis."""

    encoding: Encoding

    @cached_property
    def columns(self) -> Positions:
        """The column that each total belongs to."""
        encoding = self.encoding
        of_levels = encoding.level_columns[encoding.is_category]
        return np.concatenate([np.tile(np.arange(len(encoding.numbers)), 3), of_levels])

    @cached_property
    def _category_starts(self) -> Positions:
        """Where each category column starts among the weights of the categories."""
        return np.unique(self.columns[3 * len(self.encoding.numbers) :], return_index=True)[1]

    def count(
        self, rows: EncodedRows, cells: Positions, values: Floats, blur: Floats | float
    ) -> Floats:
        """``values`` stand for the rows' numbers, and each has the variance ``blur``."""
        member = (cells == np.arange(cells.max() + 1)[:, None]).astype(np.float64)
        numbers = [~np.isnan(values), np.nan_to_num(values), np.nan_to_num(values**2 + blur)]
        levels = self.encoding.count_levels(rows, cells)[:, self.encoding.is_category]
        return np.hstack([*(member @ each for each in numbers), levels]) / len(rows)

    def split(self, totals: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The weight, mean and variance of each number column, and the weight of each category."""
        width = len(self.encoding.numbers)
        weight, first, second = (totals[..., at * width : (at + 1) * width] for at in range(3))
        divisor = np.maximum(weight, _TINY)
        mean = first / divisor
        return weight, mean, np.maximum(second / divisor - mean**2, 0), totals[..., 3 * width :]

    def join(self, weight: Floats, mean: Floats, variance: Floats, levels: Floats) -> Floats:
        return np.hstack([weight, weight * mean, weight * (variance + mean**2), levels])

    def misfit(self, totals: Floats) -> Floats:
        """For each column, minus the log likelihood of the cell's rows, up to a constant."""
        weight, _, variance, levels = self.split(totals)
        of_numbers = weight * np.log(variance + _TINY) / 2
        if not self.encoding.categories:
            return of_numbers
        spread = np.add.reduceat(entr(levels), self._category_starts, axis=-1)
        of_categories = spread - entr(np.add.reduceat(levels, self._category_starts, axis=-1))
        return np.concatenate([of_numbers, of_categories], axis=-1)

    def pool(self, totals: Floats, owners: Positions) -> Floats:
        """In each column, give every cell the totals of all the cells with its owner."""
        owner = owners[:, self.columns]
        return np.asarray(((owner[:, None] == owner) * totals).sum(axis=1))

    def chance(self, rows: int) -> Floats:
        """For each column, about the most that chance lets one more cell gain."""
        parameters = np.bincount(self.columns, minlength=len(self.encoding.names)) - 1
        return np.asarray(parameters / (2 * rows))


def choose_cells(rows: EncodedRows, encoding: Encoding, most: int) -> Positions:
    """Each row's cell: at most ``most`` of them, and no more than pay."""
    if most == 1:
        return np.zeros(len(rows), dtype=np.intp)
    layout, sample = Totals(encoding), rows[:_MOST_ROWS]
    values = standardise(sample, encoding)
    groups = _number_groups(values)
    points = coordinates(rows, encoding).clip(-_FURTHEST, _FURTHEST)
    points[:, np.flatnonzero(groups.any(axis=0))] *= _VALLEY_WEIGHT
    cells = cut_cells(points, most, _MOST_ROWS)
    ranks, blur = _blend_ranks(values, encoding.whole / encoding.spread)
    totals = layout.count(sample, cells[:_MOST_ROWS], ranks + groups, blur)
    shares = np.bincount(cells[:_MOST_ROWS]) / len(sample)
    price = _CELL_PRICE + _DOUBT / len(sample) + layout.chance(len(sample)).sum()

    def cost(totals: Floats, shares: Floats) -> Floats:
        return np.asarray(
            layout.misfit(totals).sum(axis=-1) + _ENTROPY_PRICE * entr(shares) + price
        )

    merged, apart = np.arange(len(shares)), cost(totals, shares)
    best, least = merged, apart.sum()
    first, second = np.triu_indices(len(shares), 1)
    while len(shares) > 1:
        together = cost(totals[first] + totals[second], shares[first] + shares[second])
        pair = np.argmin(together - apart[first] - apart[second])
        kept, gone = first[pair], second[pair]
        totals[kept] += totals[gone]
        shares[kept] += shares[gone]
        apart[kept] = together[pair]
        others = np.arange(len(shares)) != gone
        totals, shares, apart = totals[others], shares[others], apart[others]
        first, second = first[second < len(shares)], second[second < len(shares)]
        merged = np.where(merged == gone, kept, merged - (merged > gone))
        if apart.sum() <= least:
            best, least = merged, apart.sum()
    return np.asarray(best[cells])


def _number_groups(values: Floats) -> Floats:
    """In each column, number the groups that valleys part, as for three sizes of a part."""
    numbers = np.zeros_like(values)
    for at, column in enumerate(np.sort(values, axis=0).T):
        present = column[~np.isnan(column)]
        if not len(steps := np.diff(np.unique(present))):
            continue
        least = max(_FEWEST_BESIDE, int(_LEAST_BESIDE * len(present)))
        if len(groups := _cut_at_valleys(present, least, float(np.median(steps)))) > 1:
            numbers[:, at] = np.searchsorted([group[-1] for group in groups], values[:, at])
    return numbers


def _cut_at_valleys(ordered: Floats, least: int, step: float) -> list[Floats]:
    """Values usually lie a ``step`` apart, and one unused value makes no valley."""
    inside = int(_MOST_INSIDE * len(ordered))
    middle = ordered[least - 1 : len(ordered) - least + 1]
    if len(middle) < inside + 2:
        return [ordered]
    widths = middle[inside + 1 :] - middle[: -inside - 1] - 2 * step
    start = int(widths.argmax())
    by_chance = 1 - (_CHANCE / len(middle)) ** (1 / (len(middle) - 1))
    if widths[start] <= max(_LEAST_WIDTH, by_chance) * (middle[-1] - middle[0]):
        return [ordered]
    cut = least + start + int(np.diff(middle[start : start + inside + 2]).argmax())
    low, high = ordered[:cut], ordered[cut:]
    if high.mean() - low.mean() <= _LEAST_SEPARATION * (low.std() + high.std() + step):
        return [ordered]
    return [*_cut_at_valleys(low, least, step), *_cut_at_valleys(high, least, step)]


def _blend_ranks(values: Floats, step: Floats) -> tuple[Floats, Floats]:
    """Values between 0 and 1, and the variance that ties and whole steps hide in each."""
    absent = np.isnan(values)
    present = np.maximum(len(values) - absent.sum(axis=0), 1)
    highest, tied = np.empty((2, *values.shape))
    for at, column in enumerate(values.T):
        _, places, counts = np.unique(column, return_inverse=True, return_counts=True)
        highest[:, at], tied[:, at] = counts.cumsum()[places], counts[places]
    ends = np.outer([0.05, 0.95], present).astype(np.intp)
    low, high = np.nan_to_num(np.take_along_axis(np.sort(values, axis=0), ends, axis=0))
    unit = _VALUE_SHARE / np.maximum(high - low + step, 1e-9)
    rank_unit = (1 - _VALUE_SHARE) / present
    blend = rank_unit * (2 * highest - tied + 1) / 2 + unit * (np.clip(values, low, high) - low)
    width = rank_unit * tied + unit * step
    return blend, width**2 / 12 + _LEAST_RANK_VARIANCE


@dataclass(frozen=True)
class Merges:
    """For each column, every step from a condition for each cell down to one for all.

    ``owners`` is steps by cells by columns, and holds the first cell with the same condition.
    ``losses`` is the likelihood that each step loses, in nats a row.
    """

    owners: Positions
    losses: Floats

    def count_conditions(self, price: float) -> Positions:
        """How many conditions each column keeps, if each must gain more than the price."""
        return np.asarray(1 + (self.losses > price).sum(axis=0))

    def owners_at(self, price: float) -> Positions:
        steps = len(self.owners) - self.count_conditions(price)
        return np.asarray(self.owners[steps, :, np.arange(len(steps))].T)


def merge_columns(totals: Floats, layout: Totals, rows: int) -> Merges:
    """Merge the two most alike cells in each column, until one is left."""
    totals, cells = totals.copy(), np.arange(len(totals))[:, None]
    first, second = np.triu_indices(len(totals), 1)
    parts, width = np.arange(totals.shape[1]), len(layout.encoding.names)
    owners, losses = [np.tile(cells, width)], np.empty((len(totals) - 1, width))
    for step in range(len(losses)):
        apart = np.where(owners[-1] == cells, layout.misfit(totals), -np.inf)
        loss = layout.misfit(totals[first] + totals[second]) - apart[first] - apart[second]
        pair = loss.argmin(axis=0)
        kept, gone = first[pair], second[pair]
        totals[kept[layout.columns], parts] += totals[gone[layout.columns], parts]
        owners.append(np.where(owners[-1] == gone, kept, owners[-1]))
        losses[step] = loss.min(axis=0)
    # Among many categories, cells differ by chance alone.
    is_category = np.arange(width) >= len(layout.encoding.numbers)
    losses -= is_category * layout.chance(rows)
    return Merges(np.array(owners), np.maximum.accumulate(losses))
