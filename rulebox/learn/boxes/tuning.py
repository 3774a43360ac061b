"""Moving bounds by gradient steps, so that a box's own rows enter it before its rivals do."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from rulebox.learn.arrays import Adam, Floats, Mask, Positions
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.learn.encoding import EncodedRows, Encoding, as_sides

# The class of synthetic outliers, which no box owns.
_SYNTHETIC = -1
# Entries beyond this are as far out, or as far in, as matters.
_FAR = 30.0
# Rows that enter before this growth are accepted in any case, so their order earns nothing.
_SURELY_ACCEPTED = 1.0
# A rival that enters this long after an own row is mostly told apart from it.
_WIDTH = 0.5
# Twenty outliers are blurred by this share of each column's spread, and more of them by less.
_BLUR = 0.3
# Synthetic outliers stand for the faults and classes that nobody has shown. They weigh this
# much beside those.
_SYNTHETIC_WEIGHT_BESIDE_OUTLIERS = 0.3
_SYNTHETIC_WEIGHT_BESIDE_CLASSES = 0.2
# A synthetic outlier is an own row, moved by a share of the gap between two others and by noise
# in each column. The first follows the columns that move together. A share of its categories come
# from another row.
_SYNTHETIC_SHIFT = 0.5
_SYNTHETIC_NOISE = 0.3
_SYNTHETIC_SWAPS = 0.3

_STEPS = 40
_RATE = 0.1
_BATCH_ROWS = 128
# A step compares at most this many sides with rows. Boxes too large for that stay as fitted.
_MOST_WORK = 2**22
_LEAST_BATCH_ROWS = 16
# The pull of each kind of move toward the fitted boxes, with twenty rivals. It weakens as the root
# of their number. Known outliers are like those to come; other classes are less like the unknown.
_OUTLIER_PULLS = np.array([0.006, 0.006, 0.006, 0.006])
_CLASS_PULLS = np.array([0.06, 0.2, 0.06, 0.2])
# A side stretches about its bound at this growth, so that stretching and shifting differ.
_PIVOT = 1.5
_STRETCH = 0.5
# Sides that a row enters this close to its last one share the gradient.
_SOFTNESS = 0.15
_OWN_CLASS_WIDTH = 0.25
# Gradients well below this move nothing, so bounds that already do their job stay put.
_LEAST_GRADIENT = 2.5e-4

# Four kinds of move: a shift and a stretch of each side of each box; the same, shared by all the
# boxes; a shift of each level of each box; and a shift of all of a box's own conditions.
Moves = list[Floats]


@dataclass(frozen=True)
class Batch:
    """Rows of which the first ``owned`` have boxes. ``weights`` weighs each row as a rival."""

    rows: EncodedRows
    owned: int
    weights: Floats


@dataclass(frozen=True)
class Rivals:
    """Rows of the classes that have boxes, and known outliers, which may be none."""

    own: EncodedRows
    outliers: EncodedRows
    encoding: Encoding

    def draw(self, size: int, random: np.random.Generator) -> Batch:
        """Own rows and their rivals: the known outliers if there are any, or else each other."""
        if len(self.outliers):
            return self.draw_with_outliers(size, random)
        own = self.own[_draw_positions(len(self.own), size, random)]
        count, share = size // 2, _SYNTHETIC_WEIGHT_BESIDE_CLASSES
        synthetic = replace(
            self._blur(own[:count], 1.0, random), classes=np.full(count, _SYNTHETIC)
        )
        weights = np.repeat([(1 - share) / size, share / count], [size, count])
        return Batch(own + synthetic, size, weights)

    def draw_with_outliers(self, size: int, random: np.random.Generator) -> Batch:
        """Known outliers, if any, are blurred, or a few would be learnt by heart."""
        own = self.own[_draw_positions(len(self.own), size, random)]
        rows, weights = own + self._displace(own, random), [0, 1 / size]
        if len(self.outliers):
            outliers = self.outliers[_draw_positions(len(self.outliers), size, random)]
            rows += self._blur(outliers, _BLUR * (20 / len(self.outliers)) ** 0.25, random)
            share = _SYNTHETIC_WEIGHT_BESIDE_OUTLIERS
            weights = [0, share / size, (1 - share) / size]
        return Batch(rows, size, np.repeat(weights, size))

    def _displace(self, own: EncodedRows, random: np.random.Generator) -> EncodedRows:
        first, second = (own[random.permutation(len(own))] for _ in range(2))
        shift = _SYNTHETIC_SHIFT * np.nan_to_num(first.numbers - second.numbers)
        numbers = self._blur(own, _SYNTHETIC_NOISE, random).numbers + shift
        is_category = ~np.isin(list(self.encoding.levels), self.encoding.numbers)
        swapped = is_category & (random.random(own.levels.shape) < _SYNTHETIC_SWAPS)
        levels = np.where(swapped, first.levels, own.levels)
        return EncodedRows(as_sides(numbers), levels, np.full(len(own), _SYNTHETIC))

    def _blur(self, rows: EncodedRows, share: float, random: np.random.Generator) -> EncodedRows:
        noise = share * self.encoding.spread * random.standard_normal(rows.numbers.shape)
        return replace(rows, sides=as_sides(rows.numbers + noise))


def _draw_positions(count: int, size: int, random: np.random.Generator) -> Positions:
    """Draw at random, with no position twice until all have been drawn."""
    return np.resize(random.choice(count, min(count, size), replace=False), size)


def _confusion(own: Floats, rivals: Floats, width: float = _WIDTH) -> tuple[Floats, Floats]:
    """A smooth "the rival enters first", and its slope in the own row's entry."""
    confused = expit((own - rivals) / width)
    return confused, confused * (1 - confused) / width


def misranked_share(entries: Floats, batch: Batch) -> float:
    """One minus the area under the ROC curve: how often a rival enters before an own row."""
    own, rivals = np.split(np.clip(entries, _SURELY_ACCEPTED, _FAR), [batch.owned])
    own = np.sort(own)
    before = (own.searchsorted(rivals, "left") + own.searchsorted(rivals, "right")) / 2
    return float(batch.weights[batch.owned :] @ (1 - before / len(own)))


class _Ties:
    """Which boxes hold the same condition, and so must move it together.

    ``owners`` gives, for each box and column, the first box with that very condition.
    """

    def __init__(self, owners: Positions, encoding: Encoding) -> None:
        self._sides = owners[:, encoding.side_columns]
        self._levels = owners[:, encoding.level_columns]
        alone = _totals(np.ones(owners.shape), owners) == 1
        self.own_sides: Mask = alone[:, encoding.side_columns]
        self.own_levels: Mask = alone[:, encoding.level_columns]

    def of_sides(self, gradient: Floats) -> Floats:
        return _totals(gradient, self._sides)

    def of_levels(self, gradient: Floats) -> Floats:
        return _totals(gradient, self._levels)


def _totals(values: Floats, owners: Positions) -> Floats:
    groups = owners * owners.shape[1] + np.arange(owners.shape[1])
    return np.asarray(np.bincount(groups.ravel(), values.ravel())[groups], dtype=np.float64)


def tune_boxes(
    boxes: GrowingBoxes, owners: Positions, rivals: Rivals, random: np.random.Generator
) -> GrowingBoxes:
    """Adam on a smooth share of the pairs of an own row and a rival that are in the wrong order."""
    size = min(_BATCH_ROWS, _MOST_WORK // max(1, boxes.base.size))
    if size < _LEAST_BATCH_ROWS:
        return boxes
    ties = _Ties(owners, rivals.encoding)
    count, sides = boxes.base.shape
    shapes = [(2, count, sides), (2, 1, sides), boxes.level_entry.shape, (count, 1)]
    moves = [np.zeros(shape) for shape in shapes]
    optimisers = [Adam(0.2, 0.05, _LEAST_GRADIENT) for _ in moves]
    evidence = np.sqrt((len(rivals.outliers) or len(rivals.own)) / 20)
    pulls = (_OUTLIER_PULLS if len(rivals.outliers) else _CLASS_PULLS) / evidence
    for step in range(1, _STEPS + 1):
        gradients = _gradients(
            boxes, _move_boxes(boxes, moves, ties), rivals.draw(size, random), ties
        )
        rate = _RATE * min(1.0, 2 - 2 * step / (_STEPS + 1))
        for move, adam, gradient, pull in zip(moves, optimisers, gradients, pulls, strict=True):
            move -= rate * adam.direction(gradient + pull * move)
    return _move_boxes(boxes, moves, ties)


def _move_boxes(boxes: GrowingBoxes, moves: Moves, ties: _Ties) -> GrowingBoxes:
    own, shared, levels, whole = moves
    shift, stretch = own + shared
    shift += whole * ties.own_sides
    scale = boxes.scale * np.exp(_STRETCH * stretch)
    return replace(
        boxes,
        base=boxes.base + ((_PIVOT + shift) * boxes.scale - _PIVOT * scale),
        scale=scale,
        level_entry=boxes.level_entry - levels - whole * ties.own_levels,
    )


def _gradients(start: GrowingBoxes, boxes: GrowingBoxes, batch: Batch, ties: _Ties) -> Moves:
    """Each row pulls on the first box of its own class, and pushes on the first of any other."""
    rows, owned = batch.rows, batch.owned
    entries = np.clip(boxes.entries(rows), -_FAR, _FAR)
    is_own = boxes.classes[:, None] == rows.classes
    rivals = np.flatnonzero(batch.weights)
    row = np.concatenate([np.arange(owned), rivals])
    own_box = np.where(is_own, entries, np.inf)[:, :owned].argmin(axis=0)
    box = np.concatenate([own_box, np.where(is_own, np.inf, entries)[:, rivals].argmin(axis=0)])
    entry = entries[box, row]
    force = _forces(entry[:owned], entry[owned:], batch.weights[rivals], batch.weights[0] > 0)

    excess = np.clip((rows.sides[row] - boxes.base[box]) / boxes.scale[box], -_FAR, _FAR)
    levels = (box[:, None], rows.levels[row])
    shares = np.hstack([excess, np.clip(boxes.level_entry[levels], -_FAR, _FAR)])
    shares = np.exp((shares - entry[:, None]) / _SOFTNESS)
    shares *= (force / shares.sum(axis=1))[:, None]
    side_shares, level_shares = np.hsplit(shares, [excess.shape[1]])

    by_box = (box == np.arange(len(boxes))[:, None]).astype(np.float64)
    shift = -(by_box @ side_shares) * start.scale / boxes.scale
    stretch = -_STRETCH * by_box @ (side_shares * np.clip(excess - _PIVOT, -3, 3))
    level_shift = np.zeros(boxes.level_entry.shape)
    np.add.at(level_shift, levels, -level_shares)
    whole = (shift * ties.own_sides).sum(axis=1) + (level_shift * ties.own_levels).sum(axis=1)
    return [
        np.array([ties.of_sides(shift), ties.of_sides(stretch)]),
        np.array([shift, stretch]).sum(axis=1, keepdims=True),
        ties.of_levels(level_shift),
        whole[:, None],
    ]


def _forces(own: Floats, rivals: Floats, weights: Floats, own_are_rivals: bool) -> Floats:
    """The slope of the loss in each entry. Among classes, a row should also enter its own first."""
    slopes = _confusion(own[:, None], rivals)[1] * weights / len(own)
    forces = np.concatenate([slopes.sum(axis=1), -slopes.sum(axis=0)])
    if own_are_rivals:
        slope = _confusion(own, rivals[: len(own)], _OWN_CLASS_WIDTH)[1]
        forces[: 2 * len(own)] += np.concatenate([slope, -slope]) / len(own)
    return forces
