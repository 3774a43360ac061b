from itertools import combinations

import numpy as np
import pytest
from scipy.signal import find_peaks
from scipy.stats import gaussian_kde

from rulebox.engine.columns import infer_columns
from rulebox.learn.density.clusters import (
    FITTINGS,
    KERNELS,
    MISSING,
    MOST_MODES,
    BoxMaker,
    Density,
    natural_clusters,
)
from rulebox.learn.density.search import TICKS_PER_SCALE, Contest
from rulebox.learn.encoding import learn_encoding


def encoded(X):
    columns = infer_columns(np.asarray(X, dtype=float))
    encoding = learn_encoding(columns, slice(None))
    return encoding.encode(columns, np.zeros(columns.rows, dtype=np.intp)), encoding


def modes(values, bandwidth, kernel="gaussian"):
    return Density(np.asarray(values, dtype=float), 1.0, kernel).modes(bandwidth)


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel_has_the_bandwidth_as_its_deviation(kernel):
    weights = KERNELS[kernel]
    bandwidths = (np.arange(len(weights)) - len(weights) // 2) / 8
    assert np.average(bandwidths**2, weights=weights) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("kernel", KERNELS)
def test_groups_are_modes_until_the_bandwidth_bridges_them(kernel):
    values = np.repeat([0.0, 10, 20], [30, 50, 30])
    assert modes(values, 1, kernel) == 3
    assert modes(values, 40, kernel) == 1


def test_two_gaussians_part_at_two_deviations():
    assert [modes([0, gap], 1) for gap in (1.9, 2.1)] == [1, 2]


def test_binned_modes_match_an_exact_density_estimate():
    random = np.random.default_rng(0)
    misses = []
    for _ in range(40):
        values, bandwidth = random.normal(size=60), random.uniform(0.1, 0.6)
        exact = gaussian_kde(values, bandwidth / values.std(ddof=1))(np.linspace(-5, 5, 2001))
        misses.append(abs(modes(values, bandwidth) - len(find_peaks(exact)[0])))
    assert max(misses) <= 1
    assert sum(misses) <= 4


def test_modes_never_outnumber_the_values():
    # Two overlapping uniform kernels and a third apart: the steps are no extra modes.
    assert modes([0, 1, 9], 1, "uniform") == 2
    assert modes([1, 2, 2, np.nan], 1e-300) == 2
    assert modes([7, 7], 0.1) == modes([np.nan], 0.1) == 1
    assert modes(np.arange(1000), 0.01) == MOST_MODES


def squares(groups):
    return sum(((group - group.mean()) ** 2).sum() for group in groups)


@pytest.mark.parametrize("offset", [0, 1e12])
def test_clusters_are_the_best_of_all_breaks(offset):
    values = np.random.default_rng(1).exponential(size=12)
    found = natural_clusters(values + offset, 4, 1.0, by_density=False).of_row
    ordered = np.sort(values)
    best = min(squares(np.split(ordered, cuts)) for cuts in combinations(range(1, 12), 3))
    assert squares(values[found == number] for number in (1, 2, 3, 4)) == pytest.approx(best)


def test_a_cluster_has_its_mean_and_a_deviation_above_the_floor():
    clusters = natural_clusters(np.array([50, 1, np.nan, 3, 50, 5]), 2, 4.0, by_density=False)
    assert clusters.of_row.tolist() == [2, 1, MISSING, 1, 2, 1]
    assert clusters.mean[1:] == pytest.approx([3, 50])
    assert clusters.scale[1:] == pytest.approx([2, 0.4])


def test_density_widens_a_dense_cluster_and_narrows_a_sparse_one():
    values = np.r_[np.tile([-1.0, 1], 30), np.tile([99.0, 101], 19), 199, 201]
    plain, fitted = (natural_clusters(values, 3, 1.0, by_density=on).scale for on in (False, True))
    first, second, third = (fitted / plain)[1:]
    assert first == 2
    assert second == pytest.approx(38 / plain[2] / (100 / plain[1:].sum()))
    assert third == 0.5


DIAGONAL = [[0, 0], [1, 2], [5, 4], [100, 100], [102, 106]]


def test_only_occupied_combinations_become_boxes_and_the_fullest_is_first():
    boxes = BoxMaker(*encoded(DIAGONAL), 2).boxes((2, 2))
    assert boxes.base == pytest.approx(np.array([[-2, -2, 2, 2], [-101, -103, 101, 103]]))


def test_fit_one_starts_from_the_extremes_of_its_rows():
    boxes = BoxMaker(*encoded(DIAGONAL), 1).boxes((2, 2))
    assert boxes.base.tolist() == [[0, 0, 5, 4], [-100, -100, 102, 106]]


def test_the_product_of_the_clusters_is_never_built():
    rows, encoding = encoded(np.random.default_rng(0).normal(size=(30, 200)))
    assert len(BoxMaker(rows, encoding, 2).boxes((5,) * 200)) == 30


@pytest.mark.parametrize("fitting", FITTINGS)
def test_the_search_ranks_rows_as_the_boxes_do(fitting):
    random = np.random.default_rng(2)
    X = random.normal(size=(160, 4))
    X[random.random(160) < 0.2, 1] = np.nan
    rows, encoding = encoded(X)
    maker = BoxMaker(rows[:100], encoding, fitting)
    contest = Contest(maker, rows[100:130].numbers, rows[130:].numbers)
    for counts in [(1, 1, 1, 1), (3, 2, 1, 5)]:
        exact = maker.boxes(counts).first_entry(rows[100:])
        assert contest.entries(counts) / TICKS_PER_SCALE == pytest.approx(exact, abs=0.01)
        wins, pairs = contest.wins_and_pairs(counts)
        assert wins / pairs == pytest.approx((exact[:30, None] < exact[30:]).mean(), abs=0.005)
