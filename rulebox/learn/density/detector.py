"""The box paper's method as a scikit-learn outlier detector."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rulebox.learn.boxes.encoding import Rows, learn_encoding
from rulebox.learn.boxes.rounding import rounded, written
from rulebox.learn.calibration import estimate_coverage, shortfall_notes
from rulebox.learn.density.bandwidths import (
    SEARCH,
    count_modes,
    fixed_bandwidths,
    search_bandwidths,
)
from rulebox.learn.density.combinations import FITTINGS, BoxMaker, Modes
from rulebox.learn.density.fitness import Fitness
from rulebox.learn.density.genetic import Evolution
from rulebox.learn.density.growth import LEAST_GROWTH, HeldOut
from rulebox.learn.density.modes import KERNELS, Density
from rulebox.learn.estimator import RuleDetector
from rulebox.learn.parameters import (
    check_choice,
    check_count,
    checked_settings,
    is_number,
)
from rulebox.learn.screening import wild_notes, wild_rows, without_identifiers
from rulebox.learn.training import NORMAL, Learned, Training
from rulebox.rules import InputError, counted

_MOST_GROWTH = 1e6


class DensityBoxDetector(RuleDetector):
    """The density-based hyperrectangles of Kim and Choi (2022), with their genetic search.

    Each number column is cut into as many clusters as its density has modes, and each combination
    of clusters that holds a training row becomes a box. That can be nearly a box for each row:
    for rules that people will read, use `BoxDetector`.

    Parameters
    ----------
    coverage : float, default=0.95
        The share of future normal rows to accept. Unused when ``growth`` is given.
    growth : float, optional
        How many standard deviations each interval reaches out, at least 0.25. Calibrated
        unless given.
    fitting : {1, 2, 3}, default=2
        The paper's fitting function. A box grows from the extremes of its own rows (1), or from
        its clusters' means (2), or from those means and faster where a cluster is dense (3).
    kernel : {"gaussian", "uniform", "triangular", "cosine"}, default="gaussian"
    bandwidth : "search", "silverman", float, list or dict, default="search"
        The kernel's standard deviation, in each column's own units. "search" runs the genetic
        algorithm. Anything else turns it off: Silverman's rule, one number for all number
        columns, a list with one for each, or a dict by name with Silverman's rule for the rest.
    population_size : int, default=20
        Chromosomes in each generation of the search.
    mutation_rate : float, default=0.1
        The chance that a gene of a child mutates.
    patience : int, default=5
        The search stops after this many generations without gain.
    max_generations : int, default=100
        It stops after this many in any case.
    random_state : int, RandomState or None, default=0
        Seeds the search and the folds.

    Attributes
    ----------
    rules_ : RuleSet
        The boxes, starting with the one made from the most rows.
    bandwidths_ : dict of str to float
        By number column. Pass it as ``bandwidth`` to get the same boxes without the search.
    modes_ : dict of str to int
        How many clusters each number column was cut into.
    growth_ : float
    history_ : list of dict
        For each ``generation``, from the random one numbered 0: its ``best_auc``, its
        ``mean_auc`` and its best ``bandwidths``. The AUC is of held-out training rows against the
        rows marked by ``is_outlier`` or, without any, uniform random rows. Empty without a search.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from rulebox import DensityBoxDetector
    >>> X, y = load_iris(return_X_y=True)
    >>> DensityBoxDetector().fit(X[y == 0]).predict(X[[0, 50, 100]])
    array([ 1, -1, -1])
    """

    _takes_time = False

    def __init__(
        self,
        *,
        coverage: float = 0.95,
        growth: float | None = None,
        fitting: int = 2,
        kernel: str = "gaussian",
        bandwidth: Any = SEARCH,
        population_size: int = 20,
        mutation_rate: float = 0.1,
        patience: int = 5,
        max_generations: int = 100,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.coverage = coverage
        self.growth = growth
        self.fitting = fitting
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.population_size = population_size
        self.mutation_rate = mutation_rate
        self.patience = patience
        self.max_generations = max_generations
        self.random_state = random_state

    def _learn(self, training: Training) -> Learned:
        self._check_parameters()
        # Two streams, so that the folds of the calibration do not depend on the search.
        for_search, for_growth = np.random.default_rng(checked_settings(self).seed).spawn(2)

        is_normal = training.codes == 0
        normal, unused_notes = without_identifiers(training.columns.take(is_normal), self.coverage)
        wild = wild_rows(normal, training.codes[is_normal])
        encoding = learn_encoding(normal, ~wild)
        rows = encoding.encode(training.columns, training.codes, np.ones_like(is_normal))
        maker = BoxMaker(rows[np.flatnonzero(is_normal)[~wild]], encoding, self.fitting)

        modes = self._choose_modes(maker, rows[~is_normal], training.given_names, for_search)
        boxes = maker.boxes(modes)
        held_out = HeldOut(maker, modes, self.coverage, for_growth)
        if self.growth is None:
            self.growth_, accepted = held_out.calibrate(boxes)
            estimate = estimate_coverage(self.coverage, accepted) if len(accepted) else None
            growth_notes = shortfall_notes(len(accepted), self.coverage)
        else:
            self.growth_, estimate = float(self.growth), None
            accepted = held_out.accepted(self.growth_)
            growth_notes = (
                f"The growth was set to {self.growth_:g}, not calibrated to a coverage. It "
                f"accepted {accepted.sum():,} of {counted(len(accepted), 'held-out row')}.",
            )
        # Rounding can make two boxes the same.
        boxes = rounded(boxes, self.growth_, encoding)
        regions = dict.fromkeys(written(boxes, encoding, training.given_names))
        return Learned(
            [(NORMAL, box) for box in regions],
            coverage=estimate,
            notes=(*unused_notes, *wild_notes(wild), *growth_notes),
        )

    def _choose_modes(
        self, maker: BoxMaker, outliers: Rows, names: Sequence[str], random: np.random.Generator
    ) -> Modes:
        densities = {
            name: Density(maker.rows.numbers[:, at], maker.encoding.spread[at], self.kernel)
            for at, name in enumerate(maker.encoding.numbers)
        }

        def as_given(by_name: Mapping[str, Any]) -> dict[str, Any]:
            return {name: by_name[name] for name in names if name in by_name}

        self.bandwidths_ = fixed_bandwidths(self.bandwidth, as_given(densities))
        self.history_: list[dict[str, Any]] = []
        searches = isinstance(self.bandwidth, str) and self.bandwidth == SEARCH
        if searches and densities and len(maker.rows) > 1:
            evolution = Evolution(
                self.population_size, self.mutation_rate, self.patience, self.max_generations
            )
            fitness = Fitness(maker, outliers, random)
            self.history_ = search_bandwidths(densities, fitness, evolution, random)
            for generation in self.history_:
                generation["bandwidths"] = as_given(generation["bandwidths"])
            self.bandwidths_ = dict(self.history_[-1]["bandwidths"])
        modes = count_modes(densities, self.bandwidths_)
        self.modes_ = as_given(dict(zip(densities, modes, strict=True)))
        return modes

    def _check_parameters(self) -> None:
        if self.growth is not None:
            _check_range("growth", self.growth, LEAST_GROWTH, _MOST_GROWTH)
        check_choice("fitting", self.fitting, FITTINGS)
        check_choice("kernel", self.kernel, tuple(KERNELS))
        check_count("population_size", self.population_size, 2)
        _check_range("mutation_rate", self.mutation_rate, 0, 1)
        check_count("patience", self.patience)
        check_count("max_generations", self.max_generations)


def _check_range(name: str, value: Any, least: float, most: float) -> None:
    if not (is_number(value) and least <= value <= most):
        raise InputError(f"{name} is a number from {least:g} to {most:,.0f}, not {value!r}")
