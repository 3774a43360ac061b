"""The ROC curve of a score, and the area under it."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from rulebox.report.shares import Estimate


@dataclass(frozen=True)
class Curve:
    false_rate: NDArray[np.float64]
    true_rate: NDArray[np.float64]
    area: Estimate


def roc_curve(
    scores: NDArray[np.float64], positive: NDArray[np.bool_], weights: NDArray[np.float64]
) -> Curve:
    """How well higher scores pick out the positive rows. A tie counts as half right."""
    cuts, rank = np.unique(-scores, return_inverse=True)
    true_sums, false_sums = (
        np.append(0.0, np.bincount(rank[rows], weights[rows], len(cuts)).cumsum())
        for rows in (positive, ~positive)
    )
    true_rate, false_rate = true_sums / true_sums[-1], false_sums / false_sums[-1]
    area = min(float(np.trapezoid(true_rate, false_rate)), 1.0)
    counts = int(positive.sum()), int((~positive).sum())
    low, high = (_bound(area, end, *counts) for end in (0.0, 1.0))
    return Curve(false_rate, true_rate, Estimate(area, low, high))


def _bound(area: float, end: float, positives: int, negatives: int) -> float:
    """One end of Newcombe's score interval, which keeps a width even at an area of 1."""
    z, others = NormalDist().inv_cdf(0.975), (positives + negatives) / 2 - 1
    inside, outside = area, end
    for _ in range(40):
        guess = (inside + outside) / 2
        spread = 1 + others * ((1 - guess) / (2 - guess) + guess / (1 + guess))
        error = math.sqrt(guess * (1 - guess) * spread / (positives * negatives))
        inside, outside = (guess, outside) if abs(guess - area) <= z * error else (inside, guess)
    return inside
