"""The paper's genetic algorithm, on chromosomes whose genes run from 0 (lower bound) to 1."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rulebox.learn.arrays import Floats

_BLEND_RANGE = (-0.5, 1.5)
_MUTATION_POWER = 4


@dataclass(frozen=True)
class Generation:
    """The survivors, one chromosome to a row, the fittest first."""

    chromosomes: Floats
    fitness: Floats


@dataclass(frozen=True)
class Evolution:
    population_size: int
    mutation_rate: float
    patience: int
    max_generations: int

    def run(
        self, fitness: Callable[[Floats], float], genes: int, random: np.random.Generator
    ) -> Iterator[Generation]:
        """Yield the random first population, then each generation bred from it."""
        size = self.population_size
        chromosomes = random.random((size, genes))
        current = survivors(chromosomes, np.array([*map(fitness, chromosomes)]), size)
        yield current
        stalled = 0
        for _ in range(self.max_generations):
            mothers, fathers = (roulette(current, (size + 1) // 2, random) for _ in range(2))
            children = crossover(mothers, fathers, random)[:size]
            children = mutate(children, self.mutation_rate, random)
            best = current.fitness[0]
            current = survivors(
                np.vstack([current.chromosomes, children]),
                np.append(current.fitness, [*map(fitness, children)]),
                size,
            )
            yield current
            stalled = 0 if current.fitness[0] > best else stalled + 1
            if stalled == self.patience:
                return


def roulette(generation: Generation, count: int, random: np.random.Generator) -> Floats:
    """Draw parents with chances in proportion to their fitness."""
    total = generation.fitness.sum()
    return random.choice(
        generation.chromosomes, count, p=generation.fitness / total if total else None
    )


def crossover(mothers: Floats, fathers: Floats, random: np.random.Generator) -> Floats:
    """Arithmetic crossover: two children for each pair, who may lie beyond their parents."""
    shift = random.uniform(*_BLEND_RANGE, mothers.shape) * (mothers - fathers)
    return np.clip(np.vstack([fathers + shift, mothers - shift]), 0, 1)


def mutate(genes: Floats, rate: float, random: np.random.Generator) -> Floats:
    """Mäkinen-Périaux-Toivanen mutation: mostly a small step, and never past a bound."""
    draw = random.random(genes.shape)
    room = np.where(draw < genes, -genes, 1 - genes)
    share = np.divide(draw - genes, room, out=np.zeros_like(room), where=room != 0)
    step = room * share**_MUTATION_POWER
    return np.where(random.random(genes.shape) < rate, genes + step, genes)


def survivors(chromosomes: Floats, fitness: Floats, size: int) -> Generation:
    """The fittest. Among equals, larger genes win: wider bandwidths make fewer boxes."""
    order = np.lexsort((-chromosomes.sum(axis=1), -fitness))[:size]
    return Generation(chromosomes[order], fitness[order])
