from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from rulebox.learn.spheres import tuning
from rulebox.learn.spheres.tuning import Spheres


def loss(spheres, real, codes, synthetic):
    def nearest(rows, among):
        squares = ((rows[:, None] - spheres.centres) ** 2 * spheres.weights).sum(axis=2)
        logs = np.log(squares + tuning.NEAR_ENOUGH)
        return -logsumexp(-tuning.SHARPNESS * logs, b=among, axis=1) / tuning.SHARPNESS

    def misordered(near, far, slope):
        gaps = [near - np.roll(far, -shift) for shift in range(tuning.PAIRS_PER_ROW)]
        return np.logaddexp(0, slope * np.array(gaps)).mean() / slope

    own = codes[:, None] == spheres.classes
    near = nearest(real, own)
    return misordered(
        near, nearest(synthetic, 1), tuning.LOSS_SLOPE
    ) + tuning.OTHER_CLASS_WEIGHT * misordered(near, nearest(real, ~own), tuning.LOSS_SLOPE)


def test_the_gradient_matches_finite_differences():
    random = np.random.default_rng(0)
    spheres = Spheres(random.normal(size=(4, 3)), random.random((4, 3)), np.array([0, 0, 1, 1]))
    batch = random.normal(size=(20, 3)), np.arange(20) % 2, random.normal(size=(20, 3))
    by_centre, by_log_weight = tuning.loss_gradient(spheres, *batch)
    step = 1e-7 * random.normal(size=(4, 3))
    moved = replace(spheres, centres=spheres.centres + step)
    reshaped = replace(spheres, weights=spheres.weights * np.exp(step))
    for changed, gradient in ((moved, by_centre), (reshaped, by_log_weight)):
        change = loss(changed, *batch) - loss(spheres, *batch)
        assert change == pytest.approx((gradient * step).sum(), rel=1e-4)
