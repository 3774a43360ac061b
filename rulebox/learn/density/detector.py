"""The box paper's method as a scikit-learn outlier detector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rulebox.learn.arrays import Floats
from rulebox.learn.boxes.shape import BoxShape
from rulebox.learn.density.clusters import FITTINGS, KERNELS, BoxMaker, Density
from rulebox.learn.density.search import (
    SEARCH,
    Evolution,
    Fitness,
    count_modes,
    fixed_bandwidths,
    search_bandwidths,
)
from rulebox.learn.encoding import EncodedRows, FitData
from rulebox.learn.estimator import RuleDetector
from rulebox.learn.parameters import (
    Settings,
    check_choice,
    check_count,
    checked_settings,
    is_number,
)
from rulebox.learn.pipeline import FittedShape, learn_rules
from rulebox.learn.training import NORMAL, Learned, Training
from rulebox.rules import InputError

# Rounding moves a bound by up to this many scales, so less growth could leave a box empty.
_LEAST_GROWTH = 0.25
_MOST_GROWTH = 1e6
# There can be a box for each row, so the work grows with the square of the rows.
_SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class _DensityShape(BoxShape):
    """The paper's boxes. Each is kept, even if others hold all its rows."""

    growth: float | None
    attributes: Mapping[str, Any]

    def finish(self, thresholds: Floats, names: Sequence[str]) -> Learned:
        growth = self.growth or max(self.choose_growth(float(thresholds[0])), _LEAST_GROWTH)
        # Rounding can make two boxes the same.
        regions = dict.fromkeys(self.write(*self.round_boxes(growth), names))
        attributes = {**self.attributes, "growth_": float(growth)}
        return Learned([(NORMAL, box) for box in regions], attributes=attributes)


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
    independent : bool, default=False
        Whether to take the rows as independent, even if they resemble their neighbours. Such rows
        are otherwise calibrated and tested on later blocks, as with ``time``.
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

    bandwidths_: dict[str, float]
    modes_: dict[str, int]
    growth_: float
    history_: list[dict[str, Any]]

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
        independent: bool = False,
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
        self.independent = independent
        self.random_state = random_state

    def _learn(self, training: Training, time: Any) -> Learned:
        self._check_parameters()
        settings = replace(
            checked_settings(self), least_threshold=_LEAST_GROWTH, sample_rows=_SAMPLE_ROWS
        )
        fit = partial(self._fit_shape, training.given_names)
        return learn_rules(fit, training, settings, time)

    def _fit_shape(
        self, names: Sequence[str], data: FitData, settings: Settings, final: FittedShape | None
    ) -> "_DensityShape":
        """A refit keeps the modes of the ``final`` fit, as a search would take too long."""
        maker = BoxMaker(data.rows, data.encoding, self.fitting)
        if isinstance(final, _DensityShape):
            attributes = final.attributes
        else:
            attributes = self._choose_modes(maker, data.outliers, names, settings.seed)
        boxes = maker.boxes(tuple(attributes["modes_"][name] for name in data.encoding.numbers))
        no_walls = np.full(len(data.encoding.limit), np.inf)
        return _DensityShape(boxes, no_walls, data, settings.coverage, settings.growth, attributes)

    def _choose_modes(
        self, maker: BoxMaker, outliers: EncodedRows, names: Sequence[str], seed: int
    ) -> dict[str, Any]:
        """The attributes ``bandwidths_``, ``history_`` and ``modes_``."""
        densities = {
            name: Density(maker.rows.numbers[:, at], maker.encoding.spread[at], self.kernel)
            for at, name in enumerate(maker.encoding.numbers)
        }

        def as_given(by_name: Mapping[str, Any]) -> dict[str, Any]:
            return {name: by_name[name] for name in names if name in by_name}

        bandwidths, history = fixed_bandwidths(self.bandwidth, as_given(densities)), []
        searches = isinstance(self.bandwidth, str) and self.bandwidth == SEARCH
        if searches and densities and len(maker.rows) > 1:
            random = np.random.default_rng(seed)
            evolution = Evolution(
                self.population_size, self.mutation_rate, self.patience, self.max_generations
            )
            fitness = Fitness(maker, outliers, random)
            history = search_bandwidths(densities, fitness, evolution, random)
            for generation in history:
                generation["bandwidths"] = as_given(generation["bandwidths"])
            bandwidths = dict(history[-1]["bandwidths"])
        modes = as_given(dict(zip(densities, count_modes(densities, bandwidths), strict=True)))
        return {"bandwidths_": bandwidths, "history_": history, "modes_": modes}

    def _check_parameters(self) -> None:
        if self.growth is not None:
            _check_range("growth", self.growth, _LEAST_GROWTH, _MOST_GROWTH)
        check_choice("fitting", self.fitting, FITTINGS)
        check_choice("kernel", self.kernel, tuple(KERNELS))
        check_count("population_size", self.population_size, 2)
        _check_range("mutation_rate", self.mutation_rate, 0, 1)
        check_count("patience", self.patience)
        check_count("max_generations", self.max_generations)


def _check_range(name: str, value: Any, least: float, most: float) -> None:
    if not (is_number(value) and least <= value <= most):
        raise InputError(f"{name} is a number from {least:g} to {most:,.0f}, not {value!r}")
