"""One bandwidth for each number column: given, by Silverman's rule, or searched for."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rulebox.learn.arrays import Floats
from rulebox.learn.density.combinations import Modes
from rulebox.learn.density.genetic import Evolution
from rulebox.learn.density.modes import Density
from rulebox.learn.parameters import is_number
from rulebox.rules import InputError, listed

SEARCH, SILVERMAN = "search", "silverman"
# The bounds of a gene, as multiples of Silverman's bandwidth.
_LOWER, _UPPER = 0.25, 4.0
# A bandwidth is rounded to a level, so that modes are counted once for each.
_LEVELS_PER_DOUBLING = 8

Densities = Mapping[str, Density]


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
