"""How many boxes a class needs: more only if they hold unseen rows in much less volume."""

from itertools import islice

import numpy as np
from scipy.special import logsumexp

from rulebox.learn.boxes.encoding import Encoding, Rows, coordinates
from rulebox.learn.boxes.growing import GrowingBoxes
from rulebox.learn.boxes.shaping import cell_boxes
from rulebox.learn.kmeans import partitions

# Doubling the boxes must cut the log volume by this much, times the root of the column count.
_PRICE = 0.04
# With n rows the price is higher by this over the root of n, as the volumes are less sure.
_DOUBT = 0.6
_ROWS_PER_BOX = 10
_MOST_ROWS = 3_000
_FOLDS = 3
_COVERAGES = (0.5, 0.75, 0.9)
_PROBES = 48


def count_boxes(rows: Rows, encoding: Encoding, allowed: range, seed: int, *, priced: bool) -> int:
    """Choose by cross-validation among one class's rows, which come in random order."""
    counts = _candidates(allowed[0], min(allowed[-1], len(rows) // _ROWS_PER_BOX))
    if len(counts) == 1:
        return counts[0]
    rows = rows[:_MOST_ROWS]
    fold = np.arange(len(rows)) % _FOLDS
    held_out = [rows[fold == at] for at in range(_FOLDS)]
    fits = [_boxes_by_count(rows[fold != at], counts, encoding) for at in range(_FOLDS)]
    volumes = []
    for boxes in zip(*fits, strict=True):
        entries = np.concatenate([b.first_entry(r) for b, r in zip(boxes, held_out, strict=True)])
        growths = np.quantile(np.clip(entries, -10, 10), _COVERAGES)
        volumes.append(np.mean([_log_volume(b, g, encoding, seed) for b in boxes for g in growths]))
    price = _PRICE + _DOUBT / np.sqrt(len(rows)) if priced else 0.0
    costs = np.array(volumes) / np.sqrt(len(encoding.names)) + price * np.log2(counts)
    return counts[int(costs.argmin())]


def _candidates(least: int, most: int) -> list[int]:
    """Every count up to eight, and then steps of a quarter."""
    counts = [least]
    while counts[-1] < most:
        counts.append(min(most, max(counts[-1] + 1, counts[-1] * 5 // 4)))
    return counts


def _boxes_by_count(rows: Rows, counts: list[int], encoding: Encoding) -> list[GrowingBoxes]:
    cells = list(islice(partitions(coordinates(rows, encoding)), counts[-1]))
    return [cell_boxes(rows, cells[:count][-1], encoding) for count in counts]


def _log_volume(boxes: GrowingBoxes, growth: float, encoding: Encoding, seed: int) -> float:
    """The volume of the union, with overlaps measured by random points in each box."""
    random = np.random.default_rng(seed)
    negated_low, high = np.hsplit(boxes.base + growth * boxes.scale, 2)
    low, width = -negated_low, np.maximum(high + negated_low, 1e-3 * encoding.spread)
    points = low[:, None] + width[:, None] * random.random((_PROBES, len(encoding.numbers)))
    holds = np.stack(
        [((points >= a) & (points <= b)).all(axis=2) for a, b in zip(low, high, strict=True)], -1
    )
    log_volumes = np.log(width).sum(axis=1)
    for span in encoding.level_slices.values():
        admitted = boxes.level_entry[:, span] <= growth
        log_volumes += np.log(np.maximum(admitted.sum(axis=1), 1))
        drawn = (admitted[:, None] * random.random((_PROBES, admitted.shape[1]))).argmax(axis=2)
        holds &= admitted.T[drawn]
    own_share = (1 / np.maximum(holds.sum(axis=2), 1)).mean(axis=1)
    return float(logsumexp(log_volumes + np.log(own_share)))
