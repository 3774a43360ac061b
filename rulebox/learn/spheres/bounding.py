"""The sphere paper's training step: one bounding sphere for each class."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from rulebox.engine.interpreter import sum_pairwise
from rulebox.learn.arrays import Floats, Positions
from rulebox.rules import THRESHOLD_RANGE, WEIGHT_RANGE, Metric, Sphere


@dataclass(frozen=True)
class BoundingSpheres:
    """Class means in the user's units, with min-max scaling held as an origin and weights.

    A class's reach is the distance of its farthest row, squared for the Euclidean metric.
    """

    metric: Metric
    origin: Floats
    weights: Floats
    classes: Positions
    centres: Floats
    reaches: Floats

    def scaled(self, rows: Floats) -> Floats:
        scaled = rows - self.origin
        return np.multiply(scaled, self.weights, out=scaled)

    def distances(self, scaled: Floats) -> Floats:
        """Rows by classes, to within rounding. Only the search for a softening uses these."""
        metric = "sqeuclidean" if self.metric == "euclidean" else "cityblock"
        return np.asarray(cdist(scaled, self.scaled(self.centres), metric))

    def thresholds(self, softening: float) -> Floats:
        softened = self.reaches * (1 + softening) ** (2 if self.metric == "euclidean" else 1)
        return np.where(softened > 0, np.clip(softened, *THRESHOLD_RANGE), 0.0)

    def regions(self, softening: float) -> list[Sphere]:
        weights = tuple(self.weights.tolist())
        pairs = zip(self.thresholds(softening).tolist(), self.centres.tolist(), strict=True)
        return [Sphere(self.metric, limit, tuple(centre), weights) for limit, centre in pairs]


def bound_classes(rows: Floats, codes: Positions, metric: Metric) -> BoundingSpheres:
    spans = np.ptp(rows, axis=0)
    weights = 1 / np.where(spans * WEIGHT_RANGE[1] > 2, spans, 1.0)
    classes = np.unique(codes)
    centres, reaches = [], []
    for code in classes:
        members = rows[codes == code]
        # The mean of equal values can round to a number that is none of them.
        centres.append(np.clip(members.mean(axis=0), members.min(axis=0), members.max(axis=0)))
        # Summed as the rules sum it, so the row that sets a radius is inside it.
        terms = ((members - centres[-1]) * weights).T
        reaches.append(sum_pairwise(terms**2 if metric == "euclidean" else np.abs(terms)).max())
    origin = rows.min(axis=0)
    return BoundingSpheres(metric, origin, weights, classes, np.array(centres), np.array(reaches))
