"""Moving bounds by gradient steps, so that a box's own rows enter it before its rivals do."""

from dataclasses import replace

import numpy as np

from rulebox.learn.arrays import Floats, Mask, Positions
from rulebox.learn.boxes.encoding import Encoding
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.learn.boxes.rivals import FAR, Batch, Contest, confusion
from rulebox.learn.optimiser import Adam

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


class _Ties:
    """Which boxes hold the same condition, and so must move it together.

    ``owners`` gives, for each box and column, the first box with that very condition.
    """

    def __init__(self, owners: Positions, encoding: Encoding) -> None:
        self._sides = owners[:, encoding.side_columns]
        self._levels = np.column_stack([owners[:, encoding.level_columns], owners[:, :1]])
        alone = _totals(np.ones(owners.shape), owners) == 1
        self.own_sides: Mask = encoding.sides_of(alone)
        self.own_levels: Mask = encoding.levels_of(alone)

    def of_sides(self, gradient: Floats) -> Floats:
        return _totals(gradient, self._sides)

    def of_levels(self, gradient: Floats) -> Floats:
        return _totals(gradient, self._levels)


def _totals(values: Floats, owners: Positions) -> Floats:
    groups = owners * owners.shape[1] + np.arange(owners.shape[1])
    return np.asarray(np.bincount(groups.ravel(), values.ravel())[groups], dtype=np.float64)


def tuned(
    boxes: GrowingBoxes, owners: Positions, contest: Contest, random: np.random.Generator
) -> GrowingBoxes:
    """Adam on a smooth share of the pairs of an own row and a rival that are in the wrong order."""
    size = min(_BATCH_ROWS, _MOST_WORK // max(1, boxes.base.size))
    if size < _LEAST_BATCH_ROWS:
        return boxes
    ties = _Ties(owners, contest.encoding)
    count, sides = boxes.base.shape
    shapes = [(2, count, sides), (2, 1, sides), boxes.level_entry.shape, (count, 1)]
    moves = [np.zeros(shape) for shape in shapes]
    optimisers = [Adam(0.2, 0.05, _LEAST_GRADIENT) for _ in moves]
    evidence = np.sqrt((len(contest.outliers) or len(contest.own)) / 20)
    pulls = (_OUTLIER_PULLS if len(contest.outliers) else _CLASS_PULLS) / evidence
    for step in range(1, _STEPS + 1):
        gradients = _gradients(boxes, _moved(boxes, moves, ties), contest.draw(size, random), ties)
        rate = _RATE * min(1.0, 2 - 2 * step / (_STEPS + 1))
        for move, adam, gradient, pull in zip(moves, optimisers, gradients, pulls, strict=True):
            move -= rate * adam.direction(gradient + pull * move)
    return _moved(boxes, moves, ties)


def _moved(boxes: GrowingBoxes, moves: Moves, ties: _Ties) -> GrowingBoxes:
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
    entries = np.clip(boxes.entries(rows), -FAR, FAR)
    is_own = boxes.classes[:, None] == rows.classes
    rivals = np.flatnonzero(batch.weights)
    row = np.concatenate([np.arange(owned), rivals])
    own_box = np.where(is_own, entries, np.inf)[:, :owned].argmin(axis=0)
    box = np.concatenate([own_box, np.where(is_own, np.inf, entries)[:, rivals].argmin(axis=0)])
    entry = entries[box, row]
    force = _forces(entry[:owned], entry[owned:], batch.weights[rivals], batch.weights[0] > 0)

    excess = np.clip((rows.sides[row] - boxes.base[box]) / boxes.scale[box], -FAR, FAR)
    levels = (box[:, None], rows.levels[row])
    shares = np.hstack([excess, np.clip(boxes.level_entry[levels], -FAR, FAR)])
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
    slopes = confusion(own[:, None], rivals)[1] * weights / len(own)
    forces = np.concatenate([slopes.sum(axis=1), -slopes.sum(axis=0)])
    if own_are_rivals:
        slope = confusion(own, rivals[: len(own)], _OWN_CLASS_WIDTH)[1]
        forces[: 2 * len(own)] += np.concatenate([slope, -slope]) / len(own)
    return forces
