"""Moving and reshaping spheres so that real rows lie nearer to them than other rows do.

Nobody has examples of the unknown, so two kinds of row stand in for it: the rows of the other
known classes, and synthetic outliers made by displacing real rows. Known outliers replace half of
those. The loss is a smooth count of the pairs in which a stand-in is nearer than a real row, which
is one minus the AUROC.
"""

from dataclasses import dataclass, replace

import numpy as np

from rulebox.learn.arrays import Adam, Floats, Positions

STEPS = 100
BATCH = 256
PAIRS_PER_ROW = 16
FIRST_STEP_SIZE = 0.07
# Slope of the pair loss, and sharpness of the minimum over spheres, in log squared distance.
LOSS_SLOPE = 2.5
SHARPNESS = 5.0
# Added to squared distances, in units of the typical one: a row on a centre gains no more.
NEAR_ENOUGH = 0.1
OTHER_CLASS_WEIGHT = 0.5
# Ties a class's spheres to where they began, less with the square of its row count.
PULL = 5.0


@dataclass(frozen=True)
class Spheres:
    """A centre, weights and a class code for each sphere, one sphere to a row.

    A weight here multiplies a squared difference, so it is the square of a rule's weight.
    """

    centres: Floats
    weights: Floats
    classes: Positions

    def squared_distances(self, rows: Floats) -> Floats:
        """Rows by spheres, by matrix products: quick, but only for rows scaled to about 1."""
        pulled = self.weights * self.centres
        constants = (pulled * self.centres).sum(axis=1)
        if (absent := np.isnan(rows)).any():
            rows, constants = np.where(absent, 0.0, rows), ~absent @ (pulled * self.centres).T
        expanded = rows**2 @ self.weights.T - 2 * rows @ pulled.T + constants
        return np.asarray(np.maximum(expanded, 0.0))

    def nearest_own(self, rows: Floats, codes: Positions) -> tuple[Positions, Floats]:
        """For each scaled row, the nearest sphere of its own class and its squared distance."""
        nearest, distances = np.empty(len(rows), dtype=np.intp), np.empty(len(rows))
        for code in np.unique(codes):
            own, members = np.flatnonzero(self.classes == code), codes == code
            theirs = Spheres(self.centres[own], self.weights[own], self.classes[own])
            to_own = theirs.squared_distances(rows[members])
            nearest[members], distances[members] = own[to_own.argmin(axis=1)], to_own.min(axis=1)
        return nearest, distances


def tune(
    start: Spheres,
    rows: Floats,
    codes: Positions,
    outliers: Floats,
    random: np.random.Generator,
) -> Spheres:
    """Take Adam steps on every centre and log weight, keeping the spheres' mean log volume."""
    typical = float(np.median(start.nearest_own(rows, codes)[1]))
    if len(rows) <= rows.shape[1] or typical < 1e-14:
        # Too few rows to learn a weight per feature, or most rows already lie on a centre.
        return start
    weights = start.weights / typical
    widths = 1 / np.sqrt(weights * rows.shape[1])
    sizes = np.bincount(codes)
    n_classes = np.count_nonzero(sizes)
    pull = PULL / (n_classes * sizes[start.classes, None] ** 2)
    # Classes are drawn equally often, or a rare one would only ever be pushed away.
    batches = random.choice(len(rows), (STEPS, BATCH), p=1 / (n_classes * sizes[codes]))

    # moves[0] shifts the centres, in widths; moves[1] is added to the log weights.
    moves, adam = np.zeros((2, *weights.shape)), Adam(0.1, 0.01, 1e-8)
    for step, batch in enumerate(batches, start=1):
        spheres = Spheres(
            start.centres + widths * moves[0], weights * np.exp(moves[1]), start.classes
        )
        synthetic = _displace(rows[batch], rows, random)
        if len(outliers):
            synthetic[: BATCH // 2] = outliers[random.integers(len(outliers), size=BATCH // 2)]
        by_centre, by_log_weight = loss_gradient(spheres, rows[batch], codes[batch], synthetic)
        gradient = np.stack([by_centre * widths, by_log_weight]) + pull * moves
        moves -= FIRST_STEP_SIZE * (1 - step / (STEPS + 1)) * adam.direction(gradient)
    return replace(
        start,
        centres=start.centres + widths * moves[0],
        weights=start.weights * np.exp(moves[1] - moves[1].mean()),
    )


def loss_gradient(
    spheres: Spheres,
    real: Floats,
    codes: Positions,
    synthetic: Floats,
) -> tuple[Floats, Floats]:
    """Differentiate the pair loss by the centres and by the log weights."""
    points = np.vstack([real, synthetic])
    distances = spheres.squared_distances(points) + NEAR_ENOUGH
    to_real, to_synthetic = np.split(distances, 2)
    own = codes[:, None] == spheres.classes
    near, near_shares = _soft_nearest(np.where(own, to_real, np.inf))

    synthetic_near, synthetic_shares = _soft_nearest(to_synthetic)
    pulled, pushed = _pair_slopes(near, synthetic_near)
    on_real, on_synthetic = pulled * near_shares, -pushed * synthetic_shares
    if not own.all():
        rival_near, rival_shares = _soft_nearest(np.where(own, np.inf, to_real))
        pulled, pushed = _pair_slopes(near, rival_near)
        on_real += OTHER_CLASS_WEIGHT * (pulled * near_shares - pushed * rival_shares)

    # The chain rule through sum(weight * (point - centre)**2), expanded into matrix products.
    slopes = (np.vstack([on_real, on_synthetic]) / distances).T
    total, first, second = slopes.sum(axis=1, keepdims=True), slopes @ points, slopes @ points**2
    centres, weights = spheres.centres, spheres.weights
    return (
        2 * weights * (total * centres - first),
        weights * (second - 2 * centres * first + total * centres**2),
    )


def _displace(real: Floats, rows: Floats, random: np.random.Generator) -> Floats:
    """Add the difference of two rows, which follows the data's correlations as new classes do.

    Every second difference has its signs shuffled, to break those correlations as faults do.
    """
    ends = rows[random.integers(len(rows), size=(2, len(real)))]
    shifts = ends[0] - ends[1]
    shifts[::2] *= random.choice([-1.0, 1.0], shifts[::2].shape)
    return np.asarray(real + shifts)


def _soft_nearest(
    distances: Floats,
) -> tuple[Floats, Floats]:
    """Give a smooth minimum of each row's log distances, and each sphere's share in it."""
    least = distances.min(axis=1, keepdims=True)
    closeness = (least / distances) ** SHARPNESS
    total = closeness.sum(axis=1, keepdims=True)
    return (np.log(least) - np.log(total) / SHARPNESS).ravel(), closeness / total


def _pair_slopes(near: Floats, far: Floats) -> tuple[Floats, Floats]:
    """Give, as columns, how hard the loss pulls in each real row and pushes out each stand-in."""
    partners = (np.arange(len(near))[:, None] + np.arange(PAIRS_PER_ROW)) % len(far)
    slopes = (1 + np.tanh(LOSS_SLOPE * (near[:, None] - far[partners]) / 2)) / (2 * partners.size)
    pushes = np.bincount(partners.ravel(), slopes.ravel()).astype(np.float64)
    return slopes.sum(axis=1, keepdims=True), pushes[:, None]
