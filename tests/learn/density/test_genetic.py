import numpy as np
import pytest

from rulebox.learn.density.search import (
    Evolution,
    Generation,
    crossover,
    mutate,
    roulette,
    survivors,
)


def seeded():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("fitness", "shares"), [([0.6, 0.3, 0.1], [0.6, 0.3, 0.1]), ([0.0, 0, 0], [1 / 3] * 3)]
)
def test_roulette_draws_in_proportion_to_fitness(fitness, shares):
    drawn = roulette(Generation(np.arange(3)[:, None], np.array(fitness)), 20_000, seeded())
    assert np.bincount(drawn[:, 0]) / 20_000 == pytest.approx(shares, abs=0.01)


def test_children_reach_half_the_gap_beyond_their_parents():
    children = crossover(np.full((5000, 1), 0.4), np.full((5000, 1), 0.6), seeded())
    assert (children.min(), children.max()) == pytest.approx((0.3, 0.7), abs=0.001)
    assert children[:5000] + children[5000:] == pytest.approx(1)


def test_children_stay_within_the_bounds():
    children = crossover(np.zeros((100, 2)), np.ones((100, 2)), seeded())
    assert (children.min(), children.max()) == (0, 1)


def test_mutation_follows_the_published_formula():
    genes = np.linspace(0, 1, 50)
    expected = [
        t - t * ((t - r) / t) ** 4 if r < t else t + (1 - t) * ((r - t) / (1 - t)) ** 4
        for t, r in zip(genes, seeded().random(50), strict=True)
    ]
    assert mutate(genes, 1, seeded()) == pytest.approx(expected)


def test_the_rate_is_the_share_of_genes_that_mutate():
    assert (mutate(np.full(20_000, 0.5), 0.1, seeded()) != 0.5).mean() == pytest.approx(0.1, 0.1)


def test_the_fittest_survive_and_wider_bandwidths_break_ties():
    kept = survivors(np.array([[0.9], [0.1], [0.2], [0.3]]), np.array([0.5, 0.8, 0.7, 0.7]), 2)
    assert kept.chromosomes.tolist() == [[0.1], [0.3]]


def test_the_search_stops_after_its_patience_without_gain():
    generations = list(Evolution(7, 0.1, 5, 100).run(lambda genes: 0.5, 3, seeded()))
    assert [len(generation.chromosomes) for generation in generations] == [7] * 6


def test_the_search_climbs_and_never_loses_its_best():
    def fitness(genes):
        return 1 - np.abs(genes - [0.2, 0.9, 0.5]).max()

    best = [each.fitness[0] for each in Evolution(20, 0.1, 50, 30).run(fitness, 3, seeded())]
    assert len(best) == 31
    assert best == sorted(best)
    assert best[0] < 0.99 < best[-1]
