"""One bandwidth for each number column: given, by Silverman's rule, or by a genetic search.

The search asks for a fitness hundreds of times, so that avoids making boxes. How far a row lies
from a cluster is worked out once, as a 16-bit number of ticks, and a box's entry is the greatest of
its clusters' lines in those tables. Category columns have no bandwidth and take no part.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.learn.arrays import Floats
from rulebox.learn.density.clusters import BY_INSTANCES, MISSING, BoxMaker, Density, Modes
from rulebox.learn.encoding import EncodedRows
from rulebox.learn.folds import deal_folds
from rulebox.learn.parameters import is_number
from rulebox.rules import InputError, listed

_BLEND_RANGE = (-0.5, 1.5)
_MUTATION_POWER = 4

Ticks = NDArray[np.int16]

TICKS_PER_SCALE = 128
# About 128 scales. The difference of two such numbers still fits in 16 bits.
_FAR = 2**14 - 1
_MOST_TRAINING_ROWS = 600
_HELD_OUT_ROWS = 200
_OUTLIER_ROWS = 200
# Synthetic outliers reach this share of a column's range past each end.
_SURROUND = 0.1

SEARCH, SILVERMAN = "search", "silverman"
# The bounds of a gene, as multiples of Silverman's bandwidth.
_LOWER, _UPPER = 0.25, 4.0
# A bandwidth is rounded to a level, so that modes are counted once for each.
_LEVELS_PER_DOUBLING = 8

Densities = Mapping[str, Density]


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


class Fitness:
    """Without known outliers, it uses rows drawn uniformly around the normal ones."""

    def __init__(
        self, maker: BoxMaker, known_outliers: EncodedRows, random: np.random.Generator
    ) -> None:
        rows = maker.rows
        outliers = (
            known_outliers[random.permutation(len(known_outliers))[:_OUTLIER_ROWS]].numbers
            if len(known_outliers)
            else _uniform_rows(maker, random)
        )
        self._folds, wanted = [], _HELD_OUT_ROWS
        for train, held in deal_folds(rows.classes):
            if wanted > 0:
                refit = BoxMaker(rows[train[:_MOST_TRAINING_ROWS]], maker.encoding, maker.fitting)
                self._folds.append(Contest(refit, rows[held[:wanted]].numbers, outliers))
                wanted -= len(held)
        self._known: dict[Modes, float] = {}

    def __call__(self, modes: Modes) -> float:
        if modes not in self._known:
            wins, pairs = np.sum([fold.wins_and_pairs(modes) for fold in self._folds], axis=0)
            self._known[modes] = float(wins / pairs)
        return self._known[modes]


def _uniform_rows(maker: BoxMaker, random: np.random.Generator) -> Floats:
    low, high = np.hsplit(np.nan_to_num(maker.rows.sides.max(axis=0), neginf=0), 2)
    shares = random.uniform(-_SURROUND, 1 + _SURROUND, (_OUTLIER_ROWS, len(low)))
    return np.asarray(shares * (high + low) - low)


@dataclass(frozen=True)
class _Distances:
    """Clusters by rows: how far each row is below the mean, above it, and from it either way.

    ``own`` is how far each training row is above the mean of its own cluster.
    """

    below: Ticks
    above: Ticks
    apart: Ticks
    own: Ticks


class Contest:
    """One fold's held-out rows and the outliers, ranked by the boxes of the other rows."""

    def __init__(self, maker: BoxMaker, normal: Floats, outliers: Floats) -> None:
        self._maker = maker
        self._normal_rows = len(normal)
        self._columns = np.vstack([normal, outliers]).T.copy()
        self._distances: dict[tuple[int, int], _Distances] = {}

    def wins_and_pairs(self, modes: Modes) -> tuple[float, int]:
        """In how many pairs the normal row enters a box before the outlier. A tie counts half."""
        entries = self.entries(modes)
        normal, outliers = np.sort(entries[: self._normal_rows]), entries[self._normal_rows :]
        twice = normal.searchsorted(outliers, "left") + normal.searchsorted(outliers, "right")
        return int(twice.sum()) / 2, len(normal) * len(outliers)

    def entries(self, modes: Modes) -> Ticks:
        """The growth, in ticks, at which each row first falls inside a box."""
        combinations = self._maker.combinations(modes)
        tables = [self._table(*pair) for pair in enumerate(modes)]
        entries = np.full((len(combinations), self._columns.shape[1]), -_FAR, dtype=np.int16)
        in_every_box = entries[0].copy()
        if self._maker.fitting == BY_INSTANCES:
            own = np.column_stack([table.own for table in tables])
            lows, highs = (combinations.greatest(side).T[:, :, None] for side in (-own, own))
            for table, picks, low, high in zip(
                tables, combinations.clusters, lows, highs, strict=True
            ):
                np.maximum(entries, table.below.take(picks, axis=0) - low, out=entries)
                np.maximum(entries, table.above.take(picks, axis=0) - high, out=entries)
        else:
            varies = np.ptp(combinations.clusters, axis=1)
            for table, picks, differs in zip(tables, combinations.clusters, varies, strict=True):
                if differs:
                    np.maximum(entries, table.apart.take(picks, axis=0), out=entries)
                else:
                    np.maximum(in_every_box, table.apart[picks[0]], out=in_every_box)
        return np.asarray(np.maximum(entries.min(axis=0), in_every_box))

    def _table(self, at: int, count: int) -> _Distances:
        if (at, count) not in self._distances:
            clusters, column = self._maker.clusters(at, count), self._columns[at]
            above = _ticks((column - clusters.mean[:, None]) / clusters.scale[:, None])
            sides = np.array([-above, above])
            sides[:, MISSING] = _FAR
            sides[:, :, np.isnan(column)] = -_FAR if MISSING in clusters.of_row else _FAR
            own = self._maker.rows.numbers[:, at] - clusters.mean[clusters.of_row]
            self._distances[at, count] = _Distances(
                sides[0], sides[1], sides.max(axis=0), _ticks(own / clusters.scale[clusters.of_row])
            )
        return self._distances[at, count]


def _ticks(scales: Floats) -> Ticks:
    ticks = np.rint(scales * TICKS_PER_SCALE).clip(-_FAR, _FAR)
    return np.where(np.isnan(ticks), 0, ticks).astype(np.int16)


def fixed_bandwidths(asked: Any, densities: Densities) -> dict[str, float]:
    """Check the ``bandwidth`` parameter. A column that it does not set gets Silverman's."""
    if isinstance(asked, str) and asked in (SEARCH, SILVERMAN):
        given = {}
    elif isinstance(asked, Mapping):
        given = dict(asked)
    elif isinstance(asked, list | tuple) or np.ndim(asked) == 1:
        if len(asked) != len(densities):
            raise InputError(
                f"bandwidth has {len(asked)} values, but the number columns are "
                f"{listed(densities)}; give one for each, or a dict by name"
            )
        given = dict(zip(densities, asked, strict=True))
    else:
        given = dict.fromkeys(densities, _checked(asked))
    if strangers := [name for name in given if name not in densities]:
        raise InputError(
            f"there is a bandwidth for {listed(strangers)}, which is not a number column; "
            f"choose from {listed(densities)}"
        )
    return {name: _checked(given.get(name, each.silverman)) for name, each in densities.items()}


def _checked(bandwidth: Any) -> float:
    if not (is_number(bandwidth) and 0 < bandwidth < np.inf):
        raise InputError(
            f"bandwidth is {SEARCH!r}, {SILVERMAN!r}, a positive number, or a list or dict of "
            f"positive numbers, not {bandwidth!r}"
        )
    return float(bandwidth)


def count_modes(densities: Densities, bandwidths: Mapping[str, float]) -> Modes:
    return tuple(density.modes(bandwidths[name]) for name, density in densities.items())


def search_bandwidths(
    densities: Densities,
    fitness: Callable[[Modes], float],
    evolution: Evolution,
    random: np.random.Generator,
) -> list[dict[str, Any]]:
    """A record of each generation. The last one holds the best bandwidths."""
    silverman = np.array([density.silverman for density in densities.values()])

    def decode(genes: Floats) -> dict[str, float]:
        levels = np.rint(_LEVELS_PER_DOUBLING * np.log2(_LOWER + genes * (_UPPER - _LOWER)))
        bandwidths = silverman * 2 ** (levels / _LEVELS_PER_DOUBLING)
        return dict(zip(densities, bandwidths.tolist(), strict=True))

    generations = evolution.run(
        lambda genes: fitness(count_modes(densities, decode(genes))), len(densities), random
    )
    return [
        {
            "generation": number,
            "best_auc": float(generation.fitness[0]),
            "mean_auc": float(generation.fitness.mean()),
            "bandwidths": decode(generation.chromosomes[0]),
        }
        for number, generation in enumerate(generations)
    ]
