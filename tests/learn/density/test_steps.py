from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy.signal import find_peaks
from scipy.stats import gaussian_kde

from rulebox.engine.columns import infer_columns
from rulebox.learn.boxes.encoding import learn_encoding
from rulebox.learn.boxes.rounding import rounded
from rulebox.learn.density.clusters import MISSING, natural_clusters
from rulebox.learn.density.combinations import FITTINGS, BoxMaker
from rulebox.learn.density.fitness import TICKS_PER_SCALE, Contest
from rulebox.learn.density.folds import held_out_folds
from rulebox.learn.density.growth import HeldOut
from rulebox.learn.density.modes import KERNELS, MOST_MODES, Density


def encoded(X):
    columns = infer_columns(np.asarray(X, dtype=float))
    usable = np.ones(columns.rows, dtype=bool)
    encoding = learn_encoding(columns, usable)
    return encoding.encode(columns, np.zeros(columns.rows, dtype=np.intp), usable), encoding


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


@pytest.mark.parametrize("fitting", FITTINGS)
def test_held_out_rows_are_judged_by_rounded_boxes(fitting):
    X = np.random.default_rng(3).normal(size=(300, 3)) * [1, 3, 700]
    rows, encoding = encoded(np.c_[X[:, 0], X[:, 1:].round()])
    maker = BoxMaker(rows, encoding, fitting)
    held_out = HeldOut(maker, (2, 6, 3), 0.9, np.random.default_rng(0))
    folds = [
        (BoxMaker(rows[train], encoding, fitting).boxes((2, 6, 3)), rows[held])
        for train, held in held_out_folds(rows, 300, np.random.default_rng(0))
    ]
    for growth in (0.25, 1.3, 2.6):
        direct = [rounded(boxes, growth, encoding).first_entry(held) for boxes, held in folds]
        assert held_out.accepted(growth).tolist() == (np.concatenate(direct) <= 0).tolist()


def test_folds_stop_once_enough_rows_are_held_out():
    rows, _ = encoded(np.arange(100)[:, None])
    folds = held_out_folds(rows, 50, np.random.default_rng(0))
    assert [(len(train), len(held)) for train, held in folds] == [(80, 20), (80, 20), (80, 10)]
    assert all(set(train).isdisjoint(held) for train, held in folds)
    assert all(set(one[1]).isdisjoint(other[1]) for one, other in pairwise(folds))


def test_copies_of_a_row_share_a_fold_unless_the_row_is_common():
    values = np.r_[np.repeat(np.arange(1, 41), 2), np.zeros(20)]
    for train, held in held_out_folds(encoded(values[:, None])[0], 100, np.random.default_rng(0)):
        assert set(values[train]) & set(values[held]) == {0}
