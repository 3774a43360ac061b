"""Linear relations between number columns, such as ``pressure - 0.82 * flow``."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from rulebox.learn.arrays import Floats, Positions, spread_out
from rulebox.learn.calibration import Fold
from rulebox.learn.kmeans import cell_means
from rulebox.learn.regression import MOST_UNEXPLAINED, Regression, short_regressions
from rulebox.learn.screening import number_names, wild_rows
from rulebox.learn.timing.blocks import block_numbers, later_folds
from rulebox.learn.training import Training
from rulebox.rules import MAX_VALUE

MOST_COLUMNS = 1_000
_MOST_RELATIONS = 100
_FEWEST_ROWS, _MOST_ROWS = 20, 10_000
# Columns are left out, the emptiest first, until this share of the rows is complete.
_LEAST_COMPLETE = 0.5
_MOST_LEVERAGE = 0.5


@dataclass(frozen=True)
class Relation:
    """Columns with their coefficients, whose sum hardly varies within a class.

    The first column has coefficient 1, and the sum keeps the share ``unexplained`` of its variance.
    The coefficients were fitted to ``rows``, which therefore obey better than new rows will.
    Adding ``optimism`` gives each the sum that it would have, had it been left out of that fit.
    """

    terms: dict[str, float]
    unexplained: float
    rows: Positions
    optimism: Floats

    @property
    def column(self) -> str:
        return next(iter(self.terms))


def find_relations(training: Training) -> list[Relation]:
    """The tightest first. Known outliers and wild rows take no part."""
    rows, names, values = _complete_sample(training)
    classes = np.unique(training.codes[rows], return_inverse=True)[1]
    if len(rows) - classes.max(initial=0) < _FEWEST_ROWS:
        return []
    centred = values - cell_means(values, classes)[classes]
    varies = centred.std(axis=0) > 1e-12 * np.abs(values).max(axis=0)
    names = [name for name, kept in zip(names, varies, strict=True) if kept]
    values, centred = values[:, varies], centred[:, varies]
    # A flag can shift a relation, but a band round a flag itself would read as nonsense.
    measured = ((values > values.min(axis=0)) & (values < values.max(axis=0))).any(axis=0)
    fits = islice(short_regressions(centred, measured), _MOST_RELATIONS)
    times = None if training.times is None else training.times[rows]
    later = [] if times is None else later_folds(times, classes)
    blocks = block_numbers(times, classes) if times is not None and later else None
    return [
        Relation(
            {names[at]: float(c) for at, c in zip(fit.columns, fit.coefficients, strict=True)},
            fit.unexplained,
            rows,
            _optimism(fit, centred) if blocks is None else _block_optimism(fit, centred, blocks),
        )
        for fit in fits
        if not later or _holds_later(centred[:, fit.columns], later)
    ]


def _complete_sample(training: Training) -> tuple[Positions, list[str], Floats]:
    rows = spread_out(np.flatnonzero(training.codes < len(training.labels)), _MOST_ROWS)
    table = training.columns.select(number_names(training.columns)).take(rows)
    tame = ~wild_rows(table, training.codes[rows])
    rows, values = rows[tame], table.numbers()[tame]
    present = np.abs(values) <= MAX_VALUE
    fullest = np.argsort(-present.sum(axis=0), kind="stable")
    complete_so_far = np.logical_and.accumulate(present[:, fullest], axis=1).sum(axis=0)
    kept = np.sort(fullest[complete_so_far >= _LEAST_COMPLETE * len(rows)])
    complete = present[:, kept].all(axis=1)
    return rows[complete], [table.names[at] for at in kept], values[np.ix_(complete, kept)]


def _holds_later(values: Floats, folds: list[Fold]) -> bool:
    """Whether the others predict the first column in later blocks better than its mean does."""
    errors, alone = 0.0, 0.0
    for train, held in folds:
        errors += np.sum(_residuals(values, train, held) ** 2)
        alone += np.sum(_residuals(values[:, :1], train, held) ** 2)
    return errors < MOST_UNEXPLAINED * alone


def _block_optimism(fit: Regression, centred: Floats, blocks: Positions) -> Floats:
    """A row's neighbours would stand in for it, so its whole block is left out."""
    values = centred[:, fit.columns]
    optimism = -values @ fit.coefficients
    for block in np.unique(blocks):
        own = blocks == block
        optimism[own] += _residuals(values, np.flatnonzero(~own), np.flatnonzero(own))
    return optimism


def _residuals(values: Floats, train: Positions, held: Positions) -> Floats:
    """What is left of the first column in the held rows, by a regression on the training rows."""
    shifted = (values - values[train].mean(axis=0)) / values.std(axis=0)
    slopes = np.linalg.lstsq(shifted[train, 1:], shifted[train, 0], rcond=1e-9)[0]
    return np.asarray((shifted[held, 0] - shifted[held, 1:] @ slopes) * values[:, 0].std())


def _optimism(fit: Regression, centred: Floats) -> Floats:
    """Left out of a regression, a row's residual grows by ``1 / (1 - leverage)``."""
    basis = np.linalg.qr(centred[:, fit.columns[1:]])[0]
    leverage = np.minimum((basis**2).sum(axis=1), _MOST_LEVERAGE)
    return np.asarray(centred[:, fit.columns] @ fit.coefficients * leverage / (1 - leverage))
